"""The ordinary workflows one after another. Each reuses finished work, so the demo resumes too."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from vcog_train.config import Overrides, Recipe
from vcog_train.errors import UserError
from vcog_train.evaluation.result import Evaluation
from vcog_train.files import StrPath, contents, require_unused
from vcog_train.model.allocator import release_freed_memory
from vcog_train.reporting.before_after import before_and_after
from vcog_train.runs.inheriting import inherit
from vcog_train.runs.run import Run
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.export import export
from vcog_train.workflows.report import report
from vcog_train.workflows.settings import recipe_for, require_effect
from vcog_train.workflows.train import train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoResult:
    """`print` shows the scores before and after training."""

    before: Evaluation
    after: Evaluation
    run: Run = field(repr=False)
    export: Path = field(repr=False)
    report: Path = field(repr=False)

    def __str__(self) -> str:
        return before_and_after(self.before.predictions, self.after.predictions)


def demo(
    output: StrPath | None = None, settings: Overrides | None = None, *, recipe: Recipe | StrPath = "demo"
) -> DemoResult:
    """Score a model on generated puzzles, tune it, score it again, and export it, by default into runs/demo.

    >>> import vcog_train as vcog
    >>> quick = {"image_size": 56, "data.limit": 2, "train.max_steps": 1, "eval.max_new_tokens": 2}
    >>> quick |= {"perception.count": 8, "perception.validation_count": 0}
    >>> vcog.demo("demo", {"model": MODEL, **quick}).report.name
    'report.html'
    """
    chosen = recipe_for("demo", recipe, settings)
    if chosen.data.source != "generated":
        raise UserError("the demo runs on generated puzzles. For another source, use `vcog train` and `vcog eval`")
    folder = Path(output or chosen.output or "runs/demo").expanduser()
    if not (folder / "before").exists():
        require_unused(folder)
    require_effect(inherit(chosen, loads_model=False).recipe, settings)

    log.info("[1/4] Scoring %s before training", chosen.model)
    # A tuned model needs no instructions. Without them an untuned one would seem worse than it is.
    instructed = {"prompt.system": None} if chosen.prompt.system == "" else {}
    before = evaluate(output=folder / "before", settings=instructed, recipe=chosen)
    release_freed_memory()  # each step loads the model for itself
    log.info("\n[2/4] Training")
    run = train(chosen, folder / "run")
    release_freed_memory()
    log.info("\n[3/4] Scoring it again on the same puzzles")
    after = evaluate(run, output=folder / "after", recipe=chosen)
    release_freed_memory()
    log.info("\n[4/4] Exporting")
    if not contents(folder / "export"):
        export(run, folder / "export")
    labels = {"before": "Untuned", "after": "Tuned"}
    page = report([before, after], folder / "report.html", title="Before and after the demo's training", labels=labels)
    return DemoResult(before, after, run, folder / "export", page)
