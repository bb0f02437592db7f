"""A run's puzzles, and its account of them: where they came from, what is held out, and what is seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vcog_train.config import Recipe
from vcog_train.data_prep.curriculum import Curriculum, avoided_templates, check_curriculum, held_out_puzzles
from vcog_train.data_prep.prepare import check_settings
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import Selection, select
from vcog_train.data_prep.splits import SPLITS, TESTED
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.inheriting import Parent, Settled
from vcog_train.runs.layout import DATA
from vcog_train.runs.record import DataRecord, RunRecord, SeenRecord
from vcog_train.suites import RAVEN_SPLIT
from vcog_train.suites.mars import mars_rules

if TYPE_CHECKING:
    from vcog_train.data_prep.rearranged import Rearranger
    from vcog_train.training.workload import CellData, TrainingData


def select_for_training(settled: Settled) -> Selection:
    data = settled.recipe.data
    check_settings(data)
    check_curriculum(data)
    if settled.recipe.perception.enabled:
        from vcog_train.data_prep.cells import check_cells

        check_cells(settled.recipe)
    selection = select(data, settled.given_data, [split for split in SPLITS if split != RAVEN_SPLIT])
    splits = selection.splits
    if not splits["train"] and not data.curriculum.enabled:
        if not (splits["validation"] or splits["test"]):
            raise UserError(f"{data.source} holds only RAVEN puzzles, which are tests unless data.split=official")
        raise UserError(f"every template in {data.source} is held out. To train on them anyway, use data.split=none")
    return selection


def training_data(recipe: Recipe, parent: Parent, selection: Selection, prepared: Prepared) -> "TrainingData":
    from vcog_train.training.workload import TrainingData

    manifest, generator = prepared.manifest, recipe.data.generator
    held_out = [name for split in TESTED for name in manifest.templates.get(split, ())]
    before = Seen.read(parent.resolved.record, parent.resolved.run) if parent.resolved.record else Seen()
    train, validation = prepared.puzzles("train"), prepared.puzzles("validation")
    cells = None
    if recipe.perception.enabled:
        cells, before = _cell_data(recipe, train, validation, parent.generation, before)
    rearranger = _rearranger(recipe, train, prepared, parent.generation) if recipe.train.rearranged_share else None
    curriculum = Curriculum.of(recipe, prepared, parent.generation) if recipe.data.curriculum.enabled else None
    if curriculum:
        held_out += mars_rules().keys() & curriculum.avoided
        before |= Seen(frozenset(curriculum.mars_templates), (), (generator,), curriculum.avoided)

    def seen(trained: Sequence[Puzzle]) -> SeenRecord:
        rearranged = Seen(rearranger.templates(trained)) if rearranger else Seen()
        return (before | Seen.of(trained) | rearranged).to_record()

    generates = curriculum is not None or (cells is not None and recipe.perception.source_share < 1)
    record = DataRecord(
        source=manifest.source,
        counts=manifest.counts,
        benchmarks=manifest.benchmarks,
        fingerprint=selection.fingerprint,
        raven_on_hub=_raven_on_hub(parent, selection),
        exposure=sorted(selection.exposure | (generator.exposure if generates else set())),
    )
    worded = _wording(recipe)
    return TrainingData(
        train=[*map(worded, train)],
        validation=[*map(worded, validation)],
        folder=prepared.folder,
        record=record,
        held_out=held_out,
        seen=seen,
        curriculum=(lambda number, done: worded(curriculum.puzzle(number, done))) if curriculum else None,
        variant=(lambda puzzle, number: worded(rearranger.puzzle(puzzle, number))) if rearranger else None,
        cells=cells,
    )


def _cell_data(
    recipe: Recipe, train: Sequence[Puzzle], validation: Sequence[Puzzle], generation: int, before: Seen
) -> tuple["CellData", Seen]:
    """A puzzle counts as seen once any of its cells is."""
    from vcog_train.data_prep.cells import Cells
    from vcog_train.training.workload import CellData

    cells = Cells.of(recipe, train, validation, generation)
    seen = before | Seen.of(cells.puzzles)
    return CellData(cells.samples, cells.rehearsal, cells.source_count, cells.validation(), seen.to_record()), seen


def _rearranger(recipe: Recipe, train: Sequence[Puzzle], prepared: Prepared, generation: int) -> "Rearranger":
    from vcog_train.data_prep.rearranged import Rearranger

    data, seed = recipe.data, f"{generation}/{recipe.seed}"
    avoided, share = avoided_templates(data, prepared), recipe.train.rearranged_share
    return Rearranger.of(train, held_out_puzzles(prepared), avoided, share, seed, data.contrast)


def _wording(recipe: Recipe) -> Callable[[Puzzle], Puzzle]:
    """Puts the solver's reasoning into the recipe's form. Prepared data has the usual one, and serves for all."""
    from vcog_train.symbolic.explain import USUAL, Form, explain
    from vcog_train.symbolic.scenes import Symbols

    settings = recipe.train
    form = Form(
        by_slot=settings.element_order == "slot",
        short_constants="constants" in settings.shorten,
        short_options="options" in settings.shorten,
        first_cell=settings.first_cell,
        labels=settings.values == "labels",
    )

    def worded(puzzle: Puzzle) -> Puzzle:
        if form == USUAL or recipe.data.reasoning != "solver" or puzzle.scenes is None:
            return puzzle
        return replace(puzzle, reasoning=explain(Symbols.from_json(puzzle.scenes), recipe.data.contrast, form))

    return worded


def is_same_data(selection: Selection, run: Path, record: RunRecord) -> bool:
    if record.data.fingerprint == selection.fingerprint:
        return True
    if record.format > 1 or not selection.everything:
        return False
    # Format 1 split sources in another way. Such a run goes on with its own copy, if the source still has its puzzles.
    offered = [*selection.all(), *(puzzle for puzzle in selection.everything if puzzle.sketch)]
    contents = {puzzle.content for puzzle in offered}
    return all(puzzle.content in contents for puzzle in Prepared.open(run / DATA).stream("train"))


def _raven_on_hub(parent: Parent, selection: Selection) -> str | None:
    if RAVEN_SPLIT in selection.left_on_hub:
        return selection.data.source
    record, run = parent.resolved.record, parent.resolved.run
    if record and run and selection.origin and selection.origin.folder == run / DATA:
        return record.data.raven_on_hub  # a run that takes over its parent's puzzles is tested on the same
    return None
