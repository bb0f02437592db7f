"""Fine-tuning, from checked data to a finished run."""

import logging
from dataclasses import dataclass

import torch

from vcog_train.config import Recipe
from vcog_train.model.provenance import require_same_base
from vcog_train.runs.inheriting import Parent
from vcog_train.runs.layout import DATA
from vcog_train.runs.record import RunRecord
from vcog_train.training import zero
from vcog_train.training.folder import RunFolder
from vcog_train.training.initial import InitialWeights
from vcog_train.training.lineage import with_lineage
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.methods import method_of
from vcog_train.training.monitor import Monitor
from vcog_train.training.perception.samples import Stage
from vcog_train.training.perception.stage import perceive
from vcog_train.training.record import changes, new_record, outcome
from vcog_train.training.summary import summary
from vcog_train.training.tunable import Tunable, load_tunable
from vcog_train.training.workload import TrainingData, Workload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job(Workload):
    """All that a method makes its trainer from."""

    memory_plan: MemoryPlan
    tunable: Tunable
    monitor: Monitor
    record: RunRecord
    is_resumed: bool


def fine_tune(
    recipe: Recipe,
    initial: InitialWeights,
    parent: Parent,
    data: TrainingData,
    folder: RunFolder,
    earlier: RunRecord | None,
) -> None:
    """`earlier` is the record of the unfinished run in `folder`, if this job resumes one."""
    method, is_resumed = method_of(recipe), earlier is not None
    prompt = earlier.prompt if earlier else method.prompt(recipe, parent.resolved.prompt)
    work = Workload.of(recipe, folder.ranks, initial.base, prompt, data)
    memory_plan = work.plan_memory()

    record = _agreed_record(work, memory_plan, initial, parent, data)
    if earlier:
        folder.refuse_changes(changes(earlier, record))
        kept = {"started": earlier.started, "first_format": earlier.first_format, "perception": earlier.perception}
        record = record.model_copy(update=kept)
    checkpoint = folder.newest_checkpoint() if is_resumed else None
    copies, start = {DATA: data.folder, **initial.copies}, None

    if data.cells and checkpoint:
        start = checkpoint  # it holds what the first stage tuned too
    elif data.cells:
        stage = Stage.of(work, data.cells)
        stage_plan = stage.plan_memory()
        if not is_resumed:
            folder.begin(record, copies)
        start, perception = perceive(stage, stage_plan, parent, folder, record)
        record = record.model_copy(update={"perception": perception})
        folder.write_record(record)

    tunable = load_tunable(work, memory_plan, parent, start, work.keeps_recent_features)
    log.info("%s", summary(work, memory_plan, record, tunable.model))
    _distribute(work, tunable.model)

    monitor = Monitor(folder, recipe, work.stream, record.started)
    job = Job(
        **vars(work), memory_plan=memory_plan, tunable=tunable, monitor=monitor, record=record, is_resumed=is_resumed
    )
    trainer = method.trainer(job)
    if not is_resumed and not data.cells:
        folder.begin(record, copies)
    with monitor.watching():
        trainer.run(checkpoint)
        trainer.finish(record.model_copy(update={"outcome": outcome(trainer)}))


def _agreed_record(
    work: Workload, memory_plan: MemoryPlan, initial: InitialWeights, parent: Parent, data: TrainingData
) -> RunRecord:
    """The same on all ranks, once they are known to start from the same weights."""
    ranks, model = work.ranks, work.recipe.model
    with ranks.together():
        record = with_lineage(new_record(work, memory_plan, initial.name, data), parent)
        if parent.resolved.adapter and parent.resolved.record:
            require_same_base(parent.resolved.record.base, work.base)
    ranks.require_same({f"the adapter of model={model}": record.parent.adapter if record.parent else None})
    ranks.require_same({f"the weights of model={model}": record.base.fingerprint, "train.precision": record.dtype})
    return record.model_copy(update={"started": ranks.gather(record.started)[0]})


def _distribute(work: Workload, model: torch.nn.Module) -> None:
    batch_size, ranks = work.recipe.train.batch_size, work.ranks
    if batch_size < ranks.size:
        log.warning("train.batch_size=%d leaves some of the %d ranks without work.", batch_size, ranks.size)
    if ranks.zero_stage == 3:
        zero.shard(model, work.dtype, ranks.device)
