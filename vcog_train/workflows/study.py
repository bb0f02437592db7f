"""A study: train what it needs, score every cell, and write its table."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.config import NANO, Overrides, Recipe
from vcog_train.data_prep.prepare import check_settings
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.splits import TESTED
from vcog_train.errors import UserError
from vcog_train.evaluation.folder import require_own
from vcog_train.evaluation.protocols import as_shown
from vcog_train.evaluation.responders.opening import has_weights, open_responder, resolve_responder
from vcog_train.files import StrPath, exclusive, require_unused
from vcog_train.model.allocator import release_freed_memory
from vcog_train.runs.inheriting import inherit
from vcog_train.runs.layout import result
from vcog_train.runs.resolving import resolve_model
from vcog_train.studies import lmms_eval
from vcog_train.studies.formats import Table
from vcog_train.studies.lmms_table import TaskRow, tabulate_tasks
from vcog_train.studies.record import ScoredCell, StudyRecord, earlier_cells, joined, require_own_tables, write_table
from vcog_train.studies.specification import EVALS, RUNS, Cell, load_study, recipe_settings, require_distinct
from vcog_train.studies.table import ScoreRow, tabulate
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.export import export
from vcog_train.workflows.report import kept_puzzles
from vcog_train.workflows.settings import reads, require_effect
from vcog_train.workflows.train import check_model, train

log = logging.getLogger(__name__)

_SECONDS_FOR_A_TABLE = 600  # studies may run side by side in one folder, and take turns only to write their tables


@dataclass(frozen=True)
class StudyResult:
    """`print` shows its table, which is also in `folder` as NAME.md, .csv and .tex. As a path, it is that folder."""

    name: str
    folder: Path
    rows: Sequence[ScoreRow] | Sequence[TaskRow] = field(repr=False)  # the latter from lmms-eval
    table: Table = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return self.table.markdown()


def study(name: StrPath, output: StrPath, settings: Overrides | None = None) -> StudyResult:
    """Run a bundled study or a YAML file. Runs, evaluations and rows that `output` already has are kept.

    `settings` are `seeds`, `only`, `also`, `recipe`, `lmms_eval.` keys, and recipe settings for every cell.

    >>> import vcog_train as vcog
    >>> result = vcog.study("table8", "study", {"model": "solver", "data.source": SOURCE, "seeds": [0]})
    >>> result.rows[0].score.accuracy
    1.0
    """
    file, folder, stem = os.fspath(name), Path(output).expanduser(), Path(name).stem
    design, cells = load_study(file, settings or {})
    require_distinct(cells)
    _require_read(file, settings or {})
    harness = lmms_eval.Harness.open(design, cells) if design.lmms_eval else None
    if not any((folder / part).is_dir() for part in (RUNS, EVALS, lmms_eval.FOLDER)):
        require_unused(folder)
    require_own_tables(folder, stem)
    _check(cells, folder, scores_puzzles=not harness)
    if harness:
        scored = _score_tasks(harness, cells, folder)
    else:
        _score(cells, folder)
    with exclusive(folder, patience=_SECONDS_FOR_A_TABLE):
        earlier = StudyRecord.find(folder, stem)
        if harness:
            table, task_rows = tabulate_tasks(harness, scored, earlier.table if earlier else None, folder)
            write_table(table, [], folder, stem)
            return StudyResult(stem, folder, task_rows, table)
        design, cells = joined(design, cells, earlier_cells(design, earlier, folder) if earlier else [])
        table, rows, lines = tabulate(design, cells, folder, kept_puzzles)
        write_table(table, list(map(ScoredCell.of, cells, lines)), folder, stem)
        return StudyResult(stem, folder, rows, table)


def _require_read(name: str, settings: Overrides) -> None:
    """By some cell of the full study, so that a command stays valid when only= is added to it."""
    design, cells = load_study(name, {**settings, "only": ()})
    trained = {cell.row.model: cell.training for cell in cells if cell.training}.values()
    for key, value in recipe_settings(settings).items():
        if key == "output":
            raise UserError("a study's folder is given as its own argument, and not among its settings")
        is_scored_with = reads("eval", key) and (not design.lmms_eval or key in ("model", "base"))
        if is_scored_with and any(key in cell.scoring_keys for cell in cells):
            continue
        if not (trained and reads("train", key)):
            reason = "trains no model" if reads("train", key) and not is_scored_with else "has no cell that takes it"
            raise UserError(f"{key} has no effect, since the study {name} {reason}")
        refusals = [_refusal(inherit(recipe, loads_model=False).recipe, {key: value}) for recipe in trained]
        if all(refusals):
            raise UserError(refusals[0])


def _refusal(recipe: Recipe, settings: Overrides) -> str | None:
    try:
        require_effect(recipe, settings)
    except UserError as error:
        return str(error)
    return None


def _check(cells: Sequence[Cell], output: Path, scores_puzzles: bool) -> None:
    """Whatever can be known to fail without training or asking a model."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError(f"a study runs in one process. Launch its runs with output={output / RUNS}/MODEL-seedN first")
    for cell in cells:
        require_own(output / cell.folder)
        if cell.training and not has_weights(cell.training.model):
            raise UserError(
                f"the study trains its model '{cell.row.model}', and {cell.training.model} cannot be trained: "
                f"add it with also={cell.training.model}, or choose the other rows with only="
            )
    firsts = [cell for cell in cells if cell.seed == cells[0].seed]  # a seed changes nothing that is checked here
    trained = {recipe: inherit(recipe) for recipe in dict.fromkeys(c.training for c in firsts if c.training)}
    selected = cache(select)
    for settled in trained.values():
        check_settings(settled.recipe.data)
        selected(settled.recipe.data, settled.given_data)
    for cell in firsts if scores_puzzles else ():
        recipe = cell.scoring
        data, given = recipe.data, frozenset(recipe.data.model_fields_set)
        if cell.training and not cell.has_source:
            data, given = trained[cell.training].recipe.data, trained[cell.training].given_data
        splits = selected(data.model_copy(update={"think": False}), given).splits
        for puzzle in (puzzle for split in TESTED for puzzle in splits[split][:1]):
            as_shown(Sample.shuffled(puzzle, recipe.seed), recipe.eval)  # refuses a source without descriptions
        if not (cell.training and recipe.model == NANO):  # which does not exist yet
            open_responder(recipe, resolve_responder(recipe))
    for settled in trained.values():
        check_model(settled)
    for place, cell in {output / cell.run: cell for cell in cells}.items():
        if cell.training and result(place):
            train(cell.training, place)  # refuses a finished run of other settings, and changes nothing
    release_freed_memory()


def _in_turn(cells: Sequence[Cell]) -> Iterator[Cell]:
    # Untrained models first: they meet a protocol's or a test set's faults before any time goes into training.
    for number, cell in enumerate(sorted(cells, key=lambda cell: (bool(cell.training), cell.seed)), 1):
        log.info("\n[%d/%d] %s", number, len(cells), cell.folder.name)
        yield cell
        release_freed_memory()


def _score(cells: Sequence[Cell], output: Path) -> None:
    for cell in _in_turn(cells):
        if cell.training:
            source = cell.scoring.data.source if cell.has_source else None
            evaluate(_trained(cell, output), source, output / cell.folder, recipe=cell.scoring)
        else:
            evaluate(output=output / cell.folder, recipe=cell.scoring)


def _score_tasks(harness: lmms_eval.Harness, cells: Sequence[Cell], output: Path) -> list[lmms_eval.Scored]:
    def merge(run: Path, folder: Path) -> None:
        export(run, folder, merge=True)
        release_freed_memory()

    scored = []
    # Decoding is greedy and lmms-eval shuffles nothing, so only training has seeds.
    for cell in _in_turn([cell for cell in cells if cell.training or cell.seed == cells[0].seed]):
        resolved = resolve_model(str(_trained(cell, output)) if cell.training else cell.scoring.model)
        scored += harness.score(cell, resolved, merge, output)
    return scored


def _trained(cell: Cell, output: Path) -> Path:
    place = (output / cell.run).resolve()
    if cell.training and not result(place):
        train(cell.training, place)
        release_freed_memory()
    return place
