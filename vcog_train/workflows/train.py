"""Training, from a recipe to a finished run."""

import logging
from functools import partial
from pathlib import Path
from typing import Literal, overload

from vcog_train.config import Overrides, Recipe
from vcog_train.data_prep.prepare import describe, prepare_cached
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import Selection
from vcog_train.files import StrPath
from vcog_train.runs.binding import binding_settings
from vcog_train.runs.inheriting import Parent, Settled, inherit
from vcog_train.runs.layout import DATA
from vcog_train.runs.run import Run
from vcog_train.training.methods import method_of
from vcog_train.workflows.dry_run import DryRun, rehearse
from vcog_train.workflows.settings import recipe_for, require_effect
from vcog_train.workflows.training_data import is_same_data, select_for_training, training_data

log = logging.getLogger(__name__)


@overload
def train(
    recipe: Recipe | StrPath = ...,
    output: StrPath | None = ...,
    settings: Overrides | None = ...,
    *,
    dry_run: Literal[False] = ...,
) -> Run: ...
@overload
def train(
    recipe: Recipe | StrPath = ...,
    output: StrPath | None = ...,
    settings: Overrides | None = ...,
    *,
    dry_run: Literal[True],
) -> DryRun: ...
@overload
def train(
    recipe: Recipe | StrPath = ..., output: StrPath | None = ..., settings: Overrides | None = ..., *, dry_run: bool
) -> Run | DryRun: ...
def train(
    recipe: Recipe | StrPath = "vcog",
    output: StrPath | None = None,
    settings: Overrides | None = None,
    *,
    dry_run: bool = False,
) -> Run | DryRun:
    """Train `recipe`, with `settings` over it, into `output` (by default, runs/RECIPE-seedN).

    The same call resumes a run that was interrupted, and leaves a finished one as it is. With `dry_run`, it returns
    the resolved recipe, the splits, the memory plan and one sample, and trains nothing.

    >>> import vcog_train as vcog
    >>> settings = {"model": MODEL, "data.source": SOURCE, "train.max_steps": 2, "train.batch_size": 2}
    >>> vcog.train("vcog", settings=settings, dry_run=True).splits
    {'train': 10, 'validation': 3, 'test': 7}
    >>> run = vcog.train("vcog", "runs/first", settings)
    >>> run.weights.name, run.record.outcome.steps
    ('adapter', 2)
    """
    # Cheap checks come first, so that a mistake is reported before torch is even imported.
    typed = recipe_for("train", recipe, settings)
    method_of(typed).check(typed)
    settled = inherit(typed, fetch_adapter=not dry_run)
    require_effect(settled.recipe, settings)
    selection = select_for_training(settled)

    name = "vcog" if isinstance(recipe, Recipe) else Path(recipe).stem
    folder = Path(output or typed.output or f"runs/{name}-seed{typed.seed}").expanduser()
    final = settled.recipe.model_copy(update={"data": selection.data, "output": str(folder)})
    if dry_run:
        return rehearse(final, settled.parent, selection)
    return _train(final, settled.parent, selection, folder)


def check_model(settled: Settled) -> None:
    """Refuses a model that cannot be trained on this machine, without fetching its weights or reading the data."""
    from vcog_train.distributed import start_ranks
    from vcog_train.training.initial import initial_weights, is_random
    from vcog_train.training.workload import check_backend, check_machine

    recipe, ranks = settled.recipe, start_ranks()
    check_backend(recipe, ranks)
    if not is_random(recipe):  # making it would take longer than such a check should
        with initial_weights(recipe, settled.parent, ranks) as initial:
            check_machine(recipe, initial.base, ranks)


def _train(recipe: Recipe, parent: Parent, selection: Selection, output: Path) -> Run:
    from vcog_train.distributed import start_ranks
    from vcog_train.training.folder import RunFolder
    from vcog_train.training.initial import initial_weights
    from vcog_train.training.job import fine_tune
    from vcog_train.training.lineage import parent_changes
    from vcog_train.training.workload import check_backend, check_machine

    ranks = start_ranks()
    ranks.require_same(binding_settings(recipe) | {"the puzzles of data.source": selection.fingerprint})
    check_backend(recipe, ranks)
    with RunFolder.hold(output, ranks) as folder:
        earlier = folder.earlier(recipe, partial(is_same_data, selection, output))
        if earlier:
            with ranks.together():
                folder.refuse_changes(parent_changes(earlier, parent))
        with initial_weights(recipe, parent, ranks, earlier, folder.path) as initial:
            if earlier and all(ranks.gather(folder.is_finished)):
                if earlier.base.fingerprint != initial.base.fingerprint:
                    change = f"the weights of model={recipe.model} are not those that it was trained from"
                    folder.refuse_changes([change])
                log.info("%s already holds this run, finished. Nothing was changed.", output)
                return Run.open(output)
            check_machine(recipe, initial.base, ranks)
            with ranks.together():
                prepared = Prepared.open(output / DATA) if earlier else prepare_cached(selection)
            advice = "the data that they prepared: run `vcog prepare` once, and copy it to each"
            ranks.require_same({advice: prepared.manifest.files})
            log.info("%s", describe(prepared))
            data = training_data(recipe, parent, selection, prepared)
            fine_tune(recipe, initial, parent, data, folder, earlier)
    run = Run.open(output)
    log.info("Finished: %s. Weights: %s", run.record.outcome, output / run.weights.name)
    return run
