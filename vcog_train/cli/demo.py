"""`vcog demo`: the ordinary commands one after another. Each reuses finished work, so the demo resumes too."""

import logging
import time
from pathlib import Path
from typing import Any

from vcog_train.cli.arguments import Arguments
from vcog_train.cli.eval import score_model
from vcog_train.cli.train import train
from vcog_train.config import load_recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.predictions import read_predictions
from vcog_train.files import contents, require_unused
from vcog_train.model.allocator import release_freed_memory
from vcog_train.workflows.export import export
from vcog_train.workflows.report import report

log = logging.getLogger(__name__)

_TESTS = {"generated": "Unseen puzzles", "generated_ood": "Held-out layout"}


def run(arguments: Arguments) -> None:
    arguments.expect()
    started = time.perf_counter()
    recipe = load_recipe(arguments.settings.get("recipe", "demo"), arguments.without("recipe"))
    if recipe.data.source != "generated":
        raise UserError("the demo runs on generated puzzles. For another source, use `vcog train` and `vcog eval`")
    output = Path(recipe.output or "runs/demo")
    before, tuned, after, exported = (output / name for name in ("before", "run", "after", "export"))
    if not before.exists():
        require_unused(output)

    log.info("[1/4] Scoring %s before training", recipe.model)
    old = score_model(recipe, {}, True, before)
    release_freed_memory()  # each step loads the model for itself
    log.info("\n[2/4] Training")
    train(recipe, tuned)
    release_freed_memory()
    log.info("\n[3/4] Scoring it again on the same puzzles")
    new = score_model(recipe.model_copy(update={"model": str(tuned)}), {}, False, after)
    release_freed_memory()
    log.info("\n[4/4] Exporting")
    if not contents(exported):
        export(tuned, exported)
    report([before, after], output / "report.html")

    first = read_predictions(after)[0]
    log.info("\nThe tuned model's reply to the first test puzzle, whose answer is %s:\n%s", first.answer, first.reply)
    log.info("\n%s\n", _table(old["benchmarks"], new["benchmarks"]))
    minutes = (time.perf_counter() - started) / 60
    log.info("That took %.1f minutes. Open %s to see every puzzle with its replies.", minutes, output / "report.html")


def _table(before: dict[str, Any], after: dict[str, Any]) -> str:
    def cell(score: dict[str, Any] | None) -> str:
        if score is None:
            return "-"
        low, high = score["interval"]
        return f"{score['accuracy']:.1%} ({100 * low:.0f}-{100 * high:.0f})"

    rows = {
        "Accuracy (95% interval)": [f"{_TESTS[name]}, {after[name]['total']}" for name in after],
        "Chance": [f"{result['chance']:.1%}" for result in after.values()],
        "Options alone, no matrix": [cell(result["options_only"]) for result in after.values()],
        "Before": [cell(before[name]) for name in after],
        "Before, by letter likelihood": [cell(before[name].get("letter_likelihood")) for name in after],
        "After": [cell(result) for result in after.values()],
    }
    return "\n".join(f"{title:30}" + "".join(f"{text:>24}" for text in cells) for title, cells in rows.items())
