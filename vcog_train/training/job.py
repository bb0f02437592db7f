"""Fine-tuning, from checked data to a finished run."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError

import torch

from vcog_train.config import Recipe
from vcog_train.errors import Stopped, UserError
from vcog_train.model.adapters import add_lora, continue_adapter
from vcog_train.model.allocator import release_freed_memory
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.full_finetuning import make_trainable
from vcog_train.model.kernels.fused import fuse_lora
from vcog_train.model.provenance import require_same_base
from vcog_train.runs.inheriting import Parent
from vcog_train.runs.layout import ADAPTER, DATA, FULL_MODEL, RESUME
from vcog_train.runs.record import RunRecord
from vcog_train.training import zero
from vcog_train.training.folder import RunFolder
from vcog_train.training.initial import InitialWeights
from vcog_train.training.lineage import with_lineage
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.methods import method_of
from vcog_train.training.monitor import Monitor
from vcog_train.training.record import changes, new_record, outcome
from vcog_train.training.summary import summary
from vcog_train.training.trainer import PackTrainer
from vcog_train.training.workload import TrainingData, Workload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job(Workload):
    """All that a method makes its trainer from."""

    memory_plan: MemoryPlan
    model: torch.nn.Module
    features: FeatureCache | None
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
        record = record.model_copy(update={"started": earlier.started, "first_format": earlier.first_format})

    model, features = _load(work, memory_plan, parent.resolved.adapter)
    log.info("%s", summary(work, memory_plan, record, model))
    _distribute(work, model)

    monitor = Monitor(folder, recipe, work.stream, record.started)
    job = Job(
        **vars(work),
        memory_plan=memory_plan,
        model=model,
        features=features,
        monitor=monitor,
        record=record,
        is_resumed=is_resumed,
    )
    trainer = method.trainer(job)
    if not is_resumed:
        folder.begin(record, {DATA: data.folder, **initial.copies})
    checkpoint = folder.newest_checkpoint() if is_resumed else None
    with monitor.watching():
        _train(trainer, checkpoint)
        _finish(trainer, record)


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


def _load(work: Workload, memory_plan: MemoryPlan, adapter: Path | None) -> tuple[torch.nn.Module, FeatureCache | None]:
    recipe, base, ranks = work.recipe, work.base, work.ranks
    device = torch.device("cpu") if ranks.zero_stage == 3 else ranks.device
    with ranks.together():  # one machine's download may take longer than the model's collectives would wait
        dtype = torch.float32 if recipe.full_finetuning else work.dtype  # in bf16, small updates would be rounded away
        model = base.load(dtype, device, quantize=recipe.train.quantize == "4bit")
    features = None
    if recipe.caches_features:
        for name in base.family.vision:
            model.get_submodule(name).to(ranks.device)
        features = FeatureCache(model, base.processor, base.family)
        features.fill(work.lengths.images, ranks)
        for name in base.family.vision:  # the tower has done its work
            model.set_submodule(name, torch.nn.Identity())
        release_freed_memory()
    if memory_plan.checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(recipe.seed)
    if recipe.full_finetuning:
        return make_trainable(model), None
    tuned = add_lora(model, base.family, recipe.lora)
    if adapter:
        with ranks.together():
            continue_adapter(tuned, adapter)
    if ranks.zero_stage != 3:
        fuse_lora(tuned)
    return tuned, features


def _distribute(work: Workload, model: torch.nn.Module) -> None:
    batch_size, ranks = work.recipe.train.batch_size, work.ranks
    if batch_size < ranks.size:
        log.warning("train.batch_size=%d leaves some of the %d ranks without work.", batch_size, ranks.size)
    if ranks.zero_stage == 3:
        zero.shard(model, work.dtype, ranks.device)


def _train(trainer: PackTrainer, checkpoint: Path | None) -> None:
    monitor, ranks = trainer.monitor, trainer.ranks
    if checkpoint and ranks.zero_stage:
        with ranks.together():
            zero.require_own_shard(checkpoint / RESUME, ranks.rank)
    with zero.loading_safely() if trainer.is_deepspeed_enabled else nullcontext():
        try:
            trainer.train(resume_from_checkpoint=str(checkpoint / RESUME) if checkpoint else None)
        except UnpicklingError:
            raise UserError(f"{checkpoint} holds more than tensors and plain values, so it was not loaded") from None
    if monitor.stop_signal:
        step = trainer.state.global_step
        raise Stopped(f"Stopped and saved at step {step}. The same command resumes.", monitor.stop_signal)


def _finish(trainer: PackTrainer, record: RunRecord) -> None:
    record = record.model_copy(update={"outcome": outcome(trainer)})
    trainer.record = record
    trainer.folder.write_record(record)
    with trainer.saved(FULL_MODEL if trainer.recipe.full_finetuning else ADAPTER):  # this rename finishes the run
        pass
    trainer.folder.prune(None)
