"""`vcog train`"""

import logging
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vcog_train.cli.arguments import Arguments
from vcog_train.config import NANO, Recipe, load_recipe
from vcog_train.data_prep.curriculum import Curriculum, check_curriculum
from vcog_train.data_prep.prepare import check_settings, describe, prepare_cached
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import Selection, select
from vcog_train.data_prep.splits import SPLITS, TESTED
from vcog_train.errors import UserError
from vcog_train.puzzles.names import mars_rules
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.resolving import INITIAL, result
from vcog_train.training.lineage import Parent, inherit_data

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect()
    recipe = load_recipe(arguments.recipe_name, arguments.without("recipe"))
    output = Path(recipe.output or f"runs/{Path(arguments.recipe_name).stem}-seed{recipe.seed}")
    train(recipe, output, arguments.settings)

    from vcog_train.distributed import end_ranks

    end_ranks()
    log.info("Next: vcog eval model=%s output=DIR, and vcog export %s output=DIR", output, output)


def train(recipe: Recipe, output: Path, typed: Collection[str] = ()) -> None:
    """Cheap checks come first, so that a mistake is reported before torch is even imported."""
    if recipe.train.method == "grpo":
        _check_grpo(recipe)
    asked = recipe.data.model_fields_set
    recipe, parent = inherit_data(recipe)
    _check_used(recipe, typed)
    check_settings(recipe.data)
    check_curriculum(recipe.data)
    selection = _select(recipe, asked)

    from vcog_train.distributed import start_ranks
    from vcog_train.training.folder import RunFolder, binding_settings
    from vcog_train.training.job import TrainingData, fine_tune, open_base
    from vcog_train.training.nano import save_nano

    ranks = start_ranks()
    with ranks.together():
        if parent is None:
            parent = Parent.find(recipe)
            if (inherited := parent.with_split(recipe)).data != recipe.data:
                recipe, selection = inherited, _select(inherited, asked)
    recipe = parent.with_model(recipe).model_copy(update={"data": selection.data, "output": str(output)})
    ranks.require_same(binding_settings(recipe) | {"the puzzles of data.source": selection.fingerprint})
    with RunFolder.hold(output, ranks) as folder, TemporaryDirectory() as scratch:
        earlier = folder.earlier(recipe, partial(_is_same_data, selection, output))
        name, revision = parent.resolved.base, parent.resolved.revision
        if name == NANO:
            name = str(folder.path / INITIAL if earlier else save_nano(recipe.nano, recipe.seed, Path(scratch)))
        if earlier:
            with ranks.together():
                folder.refuse_changes(parent.changes(earlier))
            revision = earlier["base"]["revision"] if earlier["base"]["name"] == name else revision
        base = open_base(recipe, name, ranks, revision)
        if earlier and all(ranks.gather(folder.is_finished)):
            if earlier["base"]["fingerprint"] != base.fingerprint:
                folder.refuse_changes([f"the weights of model={recipe.model} are not those that it was trained from"])
            log.info("%s already holds this run, finished. Nothing was changed.", output)
            return
        with ranks.together():
            prepared = Prepared.open(output / "data") if earlier else prepare_cached(selection)
        advice = "the data that they prepared: run `vcog prepare` once, and copy it to each"
        ranks.require_same({advice: prepared.manifest["files"]})
        log.info("%s", describe(prepared))
        facts = {key: prepared.manifest[key] for key in ("source", "counts", "benchmarks")}
        facts["fingerprint"] = selection.fingerprint
        facts["raven_on_hub"] = (
            selection.data.source if "raven" in selection.left_on_hub else _raven_of(parent, selection)
        )
        facts["resembles_raven"] = selection.resembles_raven or (
            recipe.data.curriculum.enabled and recipe.data.generator.resembles_raven
        )
        held_out = [name for split in TESTED for name in prepared.manifest["templates"].get(split, ())]
        before = Seen.read(parent.resolved.record, parent.resolved.run) if parent.resolved.record else Seen()
        curriculum = Curriculum.of(recipe, prepared, parent.generation) if recipe.data.curriculum.enabled else None
        if curriculum:
            held_out += mars_rules().keys() & curriculum.avoided
            before |= Seen(frozenset(curriculum.mars_templates), (), (recipe.data.generator,), curriculum.avoided)

        def seen(trained: Sequence[Puzzle]) -> dict[str, Any]:
            stored = (before | Seen.of(trained)).to_record().model_dump(mode="json")
            return {key: stored.pop(key) for key in ("templates", "never_streamed")} | {"seen": stored}

        stored = (prepared.puzzles("train"), prepared.puzzles("validation"), prepared.folder)
        data = TrainingData(*stored, facts, held_out, seen, curriculum.puzzle if curriculum else None)
        record = fine_tune(recipe, base, parent, data, folder, earlier)
    found = {name: record.get(f"validation_{name}") for name in ("loss", "reward", "accuracy")}
    scores = "".join(f", validation {name} {value:.4f}" for name, value in found.items() if value is not None)
    log.info("Finished: %.2f puzzles a second%s. Weights: %s", record["puzzles_per_second"], scores, result(output))


def _check_used(recipe: Recipe, typed: Collection[str]) -> None:
    data = recipe.data
    needs = {
        "lora.": (not recipe.full_finetuning, "a model that is not trained whole"),
        "nano.": (recipe.model == NANO, "model=nano"),
        "grpo.": (recipe.train.method == "grpo", "recipe=vcog_grpo"),
        "data.curriculum.": (data.curriculum.enabled, "data.curriculum.enabled=true"),
        "data.generator.": (
            data.curriculum.enabled or data.source == "generated",
            "a curriculum or data.source=generated",
        ),
    }
    for section, (is_read, what) in needs.items():
        for key in typed:
            if key.startswith(section) and key != "data.curriculum.enabled" and not is_read:
                raise UserError(f"{key} would have no effect: it needs {what}")


def _check_grpo(recipe: Recipe) -> None:
    if recipe.full_finetuning:
        raise UserError(
            "GRPO trains a LoRA adapter on a model that knows the format, so not with model=nano or train.whole=true: "
            "train with `vcog train recipe=nano` or `recipe=vcog` first, and give that run as model="
        )
    if "model" not in recipe.model_fields_set:
        raise UserError("GRPO starts from a model that knows the format: give a run of `vcog train` as model=")
    if recipe.lora.dropout:
        raise UserError("with lora.dropout, GRPO would train another model than the one that wrote the replies")
    if not (recipe.grpo.answer_weight or recipe.grpo.format_weight or recipe.grpo.claims_weight):
        raise UserError("grpo.answer_weight, grpo.format_weight and grpo.claims_weight are all 0: nothing is rewarded")


def _select(recipe: Recipe, asked: Collection[str]) -> Selection:
    """A prepared folder must agree with what was `asked`, and wins over what was only inherited."""
    selection = select(recipe.data, asked, [split for split in SPLITS if split != "raven"])
    _check_trainable(selection)
    return selection


def _raven_of(parent: Parent, selection: Selection) -> str | None:
    """A run that takes over its parent's puzzles is tested on the same."""
    record, run = parent.resolved.record, parent.resolved.run
    is_parents = run and selection.origin and selection.origin.folder == run / "data"
    return record["data"].get("raven_on_hub") if record and is_parents else None


def _is_same_data(selection: Selection, run: Path, record: dict[str, Any]) -> bool:
    if record["data"]["fingerprint"] == selection.fingerprint:
        return True
    if record["format"] > 1 or not selection.everything:
        return False
    # Format 1 dealt sources in another way. Such a run goes on with its own copy, if the source still has its puzzles.
    offered = [*selection.all(), *(puzzle for puzzle in selection.everything if puzzle.sketch)]
    contents = {puzzle.content for puzzle in offered}
    return all(puzzle.content in contents for puzzle in Prepared.open(run / "data").stream("train"))


def _check_trainable(selection: Selection) -> None:
    data, splits = selection.data, selection.splits
    if not splits["train"] and not data.curriculum.enabled:
        if not (splits["validation"] or splits["test"]):
            raise UserError(f"{data.source} holds only RAVEN puzzles, which are never trained on")
        raise UserError(f"every template in {data.source} is held out. To train on them anyway, use data.split=none")
