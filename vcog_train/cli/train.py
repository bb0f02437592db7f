"""`vcog train`"""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from vcog_train.cli.arguments import Arguments
from vcog_train.config import NANO, Recipe, load_recipe
from vcog_train.data_prep.curriculum import Curriculum, check_curriculum
from vcog_train.data_prep.prepare import check_settings, describe, prepare_cached
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import Selection, select
from vcog_train.errors import UserError
from vcog_train.model.runs import INITIAL, RUN_RECORD, locate, result

log = logging.getLogger(__name__)


def run(arguments: Arguments) -> None:
    arguments.expect()
    recipe = load_recipe(arguments.recipe_name, arguments.without("recipe"))
    output = Path(recipe.output or f"runs/{Path(arguments.recipe_name).stem}-seed{recipe.seed}")
    train(recipe, output)

    from vcog_train.model.ranks import end_ranks

    end_ranks()
    log.info("Next: vcog eval model=%s output=DIR, and vcog export %s output=DIR", output, output)


def train(recipe: Recipe, output: Path) -> None:
    """Cheap checks come first, so that a mistake is reported before torch is even imported."""
    check_settings(recipe.data)
    check_curriculum(recipe.data)
    if recipe.base:
        raise UserError("base= is for evaluating an adapter. The model to train is model=")
    selection = select(recipe.data)
    _check_trainable(selection)
    recipe = recipe.model_copy(update={"data": selection.data, "output": str(output)})

    from vcog_train.model.ranks import start_ranks
    from vcog_train.train.folder import RunFolder, binding_settings
    from vcog_train.train.nano import save_nano
    from vcog_train.train.sft import TrainingData, fine_tune, open_base

    ranks = start_ranks()
    ranks.require_same(binding_settings(recipe) | {"the puzzles of data.source": selection.fingerprint})
    with RunFolder.hold(output, ranks) as folder, TemporaryDirectory() as scratch:
        earlier = folder.earlier(recipe, selection.fingerprint)
        name = recipe.model
        if name == NANO:
            name = str(folder.path / INITIAL if earlier else save_nano(recipe.nano, recipe.seed, Path(scratch)))
        elif (Path(name) / RUN_RECORD).is_file() and not (located := locate(name)).adapter:
            name = located.base
        same_name = earlier and earlier["recipe"]["model"] == recipe.model
        base = open_base(recipe, name, ranks, earlier["base"]["revision"] if earlier and same_name else None)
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
        data = TrainingData(prepared.puzzles("train"), prepared.puzzles("validation"), prepared.folder, facts)
        if recipe.data.curriculum.enabled:
            curriculum = Curriculum.of(recipe.data, prepared)
            data = replace(data, curriculum=curriculum.puzzle, curriculum_templates=curriculum.mars_templates)
        record = fine_tune(recipe, base, data, folder, earlier)
    loss = "" if record["validation_loss"] is None else f", validation loss {record['validation_loss']:.4f}"
    log.info("Finished: %.2f puzzles a second%s. Weights: %s", record["puzzles_per_second"], loss, result(output))


def _check_trainable(selection: Selection) -> None:
    data, splits = selection.data, selection.splits
    if not splits["train"] and not data.curriculum.enabled:
        if not (splits["validation"] or splits["test"]):
            raise UserError(f"{data.source} holds only RAVEN puzzles, which are never trained on")
        raise UserError(f"every template in {data.source} is held out. To train on them anyway, use data.split=none")
