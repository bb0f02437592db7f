"""Runs the stage in a subfolder that is laid out as a run, so that it resumes as one and can be given as `model=`."""

import gc
import logging
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from vcog_train.errors import Stopped, UserError
from vcog_train.model.allocator import release_freed_memory
from vcog_train.runs.inheriting import Parent
from vcog_train.runs.layout import DATA, PERCEPTION, checkpoints, result
from vcog_train.runs.record import MemoryPlanRecord, PerceptionRecord, RunRecord, read_run
from vcog_train.runs.seal import damage
from vcog_train.training.folder import RunFolder
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.monitor import Monitor
from vcog_train.training.perception.samples import Stage
from vcog_train.training.perception.trainer import CellTrainer, accuracy_in
from vcog_train.training.record import outcome
from vcog_train.training.tunable import load_tunable

log = logging.getLogger(__name__)


def perceive(
    stage: Stage, memory_plan: MemoryPlan, parent: Parent, run: RunFolder, record: RunRecord
) -> tuple[Path, PerceptionRecord]:
    """Trains whatever is left of the stage of the `run` with this `record`. Returns its weights and its result."""
    folder, ranks = replace(run, path=run.path / PERCEPTION), run.ranks
    if not all(ranks.gather(folder.is_finished)):
        _train(stage, memory_plan, parent, folder, record)
        gc.collect()  # the trainer and its model refer to each other, and the next stage loads its own
        release_freed_memory()
    with ranks.together():
        weights, finished = result(folder.path), read_run(folder.path).perception
        assert weights and finished
        if problem := damage(weights, resuming=False):
            raise UserError(f"{weights} is damaged ({problem}): delete it, and the same command trains it again")
    log.info("Perception: %s\n", finished)
    return weights, finished


def _train(stage: Stage, memory_plan: MemoryPlan, parent: Parent, folder: RunFolder, record: RunRecord) -> None:
    ranks, stream = folder.ranks, stage.stream
    log.info("Stage 1 of 2: perception\n%s\n", stage.describe(memory_plan))
    is_resumed = all(ranks.gather(bool(checkpoints(folder.path))))
    with ranks.together():
        started = read_run(folder.path).started if is_resumed else datetime.now(UTC).isoformat()
    own = {"memory_plan": MemoryPlanRecord(**asdict(memory_plan)), "seen": stream.data.seen, "perception": None}
    record = record.model_copy(update=own | {"started": ranks.gather(started)[0]})

    tunable = load_tunable(stage.work, memory_plan, parent, None, stage.keeps_recent_features)
    monitor = Monitor(folder, stage.work.recipe, stream, record.started)
    trainer = CellTrainer(stage, memory_plan, tunable, monitor, record)
    if not is_resumed:
        folder.begin(record, {DATA: folder.path.parent / DATA})
    with monitor.watching():
        trainer.run(folder.newest_checkpoint() if is_resumed else None)
        totals = trainer.state.log_history[-1]
        finished = PerceptionRecord(
            cells=stream.total,
            source_cells=stream.data.source_count,
            steps=stream.steps,
            seconds=totals["seconds"],
            accuracy=accuracy_in(totals),
        )
        no_puzzles = outcome(trainer).model_copy(update={"puzzles_seen": 0, "puzzles_per_second": 0.0})
        trainer.finish(record.model_copy(update={"perception": finished, "outcome": no_puzzles}))
    if number := monitor.pending_signal():
        raise Stopped("Stopped and saved after the perception stage. The same command resumes.", number)
