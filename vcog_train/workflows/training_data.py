"""A run's puzzles, and its account of them: where they came from, what is held out, and what is seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vcog_train.config import Recipe
from vcog_train.data_prep.curriculum import Curriculum, check_curriculum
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
    from vcog_train.training.workload import TrainingData


def select_for_training(settled: Settled) -> Selection:
    data = settled.recipe.data
    check_settings(data)
    check_curriculum(data)
    selection = select(data, settled.given_data, [split for split in SPLITS if split != RAVEN_SPLIT])
    splits = selection.splits
    if not splits["train"] and not data.curriculum.enabled:
        if not (splits["validation"] or splits["test"]):
            raise UserError(f"{data.source} holds only RAVEN puzzles, which are never trained on")
        raise UserError(f"every template in {data.source} is held out. To train on them anyway, use data.split=none")
    return selection


def training_data(recipe: Recipe, parent: Parent, selection: Selection, prepared: Prepared) -> "TrainingData":
    from vcog_train.training.workload import TrainingData

    manifest, generator = prepared.manifest, recipe.data.generator
    held_out = [name for split in TESTED for name in manifest.templates.get(split, ())]
    before = Seen.read(parent.resolved.record, parent.resolved.run) if parent.resolved.record else Seen()
    curriculum = Curriculum.of(recipe, prepared, parent.generation) if recipe.data.curriculum.enabled else None
    if curriculum:
        held_out += mars_rules().keys() & curriculum.avoided
        before |= Seen(frozenset(curriculum.mars_templates), (), (generator,), curriculum.avoided)

    def seen(trained: Sequence[Puzzle]) -> SeenRecord:
        return (before | Seen.of(trained)).to_record()

    record = DataRecord(
        source=manifest.source,
        counts=manifest.counts,
        benchmarks=manifest.benchmarks,
        fingerprint=selection.fingerprint,
        raven_on_hub=_raven_on_hub(parent, selection),
        resembles_raven=selection.resembles_raven or (curriculum is not None and generator.resembles_raven),
    )
    train, validation = prepared.puzzles("train"), prepared.puzzles("validation")
    streamed = curriculum.puzzle if curriculum else None
    return TrainingData(train, validation, prepared.folder, record, held_out, seen, streamed)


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
