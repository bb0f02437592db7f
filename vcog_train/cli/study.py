"""`vcog study`"""

import logging
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from vcog_train.chat import Sample
from vcog_train.cli.arguments import Arguments
from vcog_train.cli.eval import score_model
from vcog_train.cli.train import train
from vcog_train.config import NANO
from vcog_train.data_prep.prepare import check_settings
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.splits import TESTED
from vcog_train.errors import UserError
from vcog_train.evaluation.protocols import as_shown
from vcog_train.evaluation.responders.controls import CONTROLS
from vcog_train.evaluation.responders.opening import open_responder, resolve_responder
from vcog_train.evaluation.runner import require_own
from vcog_train.files import exclusive, require_unused
from vcog_train.model.allocator import release_freed_memory
from vcog_train.remote.client import is_api_model
from vcog_train.runs.resolving import resolve_model, result
from vcog_train.studies import lmms_eval
from vcog_train.studies.record import ScoredCell, StudyRecord, earlier_cells, joined, require_own_tables, write_table
from vcog_train.studies.specification import EVALS, RUNS, Cell, load_study
from vcog_train.studies.table import tabulate
from vcog_train.training.lineage import Parent, inherit_data
from vcog_train.workflows.export import export
from vcog_train.workflows.report import kept_puzzles

log = logging.getLogger(__name__)

_SECONDS_FOR_A_TABLE = 600  # studies may run side by side in one folder, and take turns only to write their tables


def run(arguments: Arguments) -> None:
    arguments.expect(least=1, most=1, required=["output"])
    name, output = Path(arguments.words[0]).stem, arguments.output
    study, cells = load_study(arguments.words[0], arguments.without("output"))
    harness = study.lmms_eval and lmms_eval.Harness.open(study, cells)
    if not any((output / part).is_dir() for part in (RUNS, EVALS, lmms_eval.FOLDER)):
        require_unused(output)
    require_own_tables(output, name)
    _check(cells, output, scores_puzzles=not harness)
    if harness:
        scored = _score_elsewhere(harness, cells, output)
    else:
        _score(cells, output)
    with exclusive(output, patience=_SECONDS_FOR_A_TABLE):
        record = StudyRecord.find(output, name)
        if harness:
            table, listed = harness.tabulate(scored, record.table if record else None, output), []
        else:
            study, cells = joined(study, cells, earlier_cells(study, record, output) if record else [])
            table, lines = tabulate(study, cells, output, kept_puzzles)
            listed = list(map(ScoredCell.of, cells, lines))
        write_table(table, listed, output, name)
    log.info("\n%s", table.markdown())
    log.info("Written to %s.md, .csv and .tex. Next: vcog report %s output=FILE.html", output / name, output)


def _check(cells: Sequence[Cell], output: Path, scores_puzzles: bool) -> None:
    """Whatever can be known to fail without training or asking a model."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError(f"a study runs in one process. Launch its runs with output={output / RUNS}/MODEL-seedN first")
    for cell in cells:
        require_own(output / cell.folder)
        if cell.training and (cell.training.model in CONTROLS or is_api_model(cell.training.model)):
            raise UserError(
                f"the study trains its model '{cell.row.model}', and {cell.training.model} cannot be trained: "
                f"add it with also={cell.training.model}, or choose the other rows with only="
            )
    firsts = [cell for cell in cells if cell.seed == cells[0].seed]  # a seed changes nothing that is checked here
    trained = {recipe: inherit_data(recipe) for recipe in dict.fromkeys(c.training for c in firsts if c.training)}
    selected = cache(select)
    for recipe, _ in trained.values():
        check_settings(recipe.data)
        selected(recipe.data)
    for cell in firsts if scores_puzzles else ():
        recipe = cell.scoring
        data = trained[cell.training][0].data if cell.training and not cell.has_source else recipe.data
        splits = selected(data.model_copy(update={"think": False})).splits
        for puzzle in (puzzle for split in TESTED for puzzle in splits[split][:1]):
            as_shown(Sample.shuffled(puzzle, recipe.seed), recipe.eval)  # refuses a source without descriptions
        if not (cell.training and recipe.model == NANO):  # which does not exist yet
            open_responder(recipe, resolve_responder(recipe))
    if trained:
        from vcog_train.distributed import start_ranks
        from vcog_train.training.job import open_base

        for recipe, parent in trained.values():
            if recipe.model != NANO:
                resolved = (parent or Parent.find(recipe)).resolved
                open_base(recipe, resolved.base, start_ranks(), resolved.revision)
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
        recipe = cell.scoring
        if cell.training:
            recipe = recipe.model_copy(update={"model": str(_trained(cell, output))})
        score_model(recipe, {}, cell.has_source, output / cell.folder)


def _score_elsewhere(harness: lmms_eval.Harness, cells: Sequence[Cell], output: Path) -> list[lmms_eval.Scored]:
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
