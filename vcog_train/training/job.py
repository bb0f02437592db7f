"""Fine-tuning, supervised or by GRPO, from checked samples to a finished run."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from vcog_train.chat import Prompt, Sample
from vcog_train.config import NANO, Recipe
from vcog_train.distributed import Ranks
from vcog_train.errors import Stopped, UserError
from vcog_train.model.adapters import add_lora, continue_adapter
from vcog_train.model.allocator import release_freed_memory
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.full_finetuning import make_trainable
from vcog_train.model.kernels.fused import fuse_lora
from vcog_train.model.loading import Base, choose_dtype
from vcog_train.model.memory import Memory
from vcog_train.model.provenance import content_digest, require_same_base
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.resolving import ADAPTER, FULL_MODEL, INITIAL, RESUME, RUN_FORMAT, first_format
from vcog_train.training import zero
from vcog_train.training.batches import Batches
from vcog_train.training.folder import RunFolder
from vcog_train.training.grpo.policy import Policy
from vcog_train.training.grpo.rollouts import Rollouts
from vcog_train.training.grpo.trainer import GroupTrainer
from vcog_train.training.lengths import SampleLengths, survey
from vcog_train.training.lineage import Parent
from vcog_train.training.memory_plan import Lengths, MemoryPlan, plan
from vcog_train.training.monitor import Monitor, require_wandb
from vcog_train.training.record import changes, new_record, outcome, summary
from vcog_train.training.stream import Stream
from vcog_train.training.trainer import PackTrainer

log = logging.getLogger(__name__)

_SHORT_SAMPLE = Lengths(tokens=256, targets=8, image_tokens=20)


@dataclass(frozen=True)
class TrainingData:
    train: Sequence[Puzzle]
    validation: Sequence[Puzzle]
    folder: Path  # the prepared folder, of which the run keeps a copy
    facts: dict[str, Any]  # for the run's record
    held_out: Sequence[str]  # the templates of its test splits
    seen: Callable[[Sequence[Puzzle]], dict[str, Any]]  # the record's account of what the weights will have seen
    curriculum: Callable[[int, float], Puzzle] | None = None


def open_base(recipe: Recipe, name: str, ranks: Ranks, revision: str | None = None) -> Base:
    """All the checks that need neither the data nor the weights."""
    if recipe.train.quantize == "4bit" and ranks.zero_stage == 3:
        raise UserError("train.quantize=4bit cannot be sharded by ZeRO-3: use ZeRO-2 or DDP")
    if recipe.train.quantize == "4bit" and recipe.full_finetuning:
        raise UserError("train.quantize=4bit freezes the weights, so the model cannot be trained whole")
    if recipe.train.optimizer == "muon" and ranks.zero_stage is not None:
        raise UserError(
            "train.optimizer=muon needs whole matrices, which ZeRO splits: use DDP or train.optimizer=adamw"
        )
    if recipe.train.method == "grpo" and ranks.zero_stage == 3:
        raise UserError("GRPO needs the whole model on each rank to write replies: use ZeRO-2 or DDP, not ZeRO-3")
    with ranks.together():
        if recipe.train.wandb and ranks.is_main:
            require_wandb()
        base = Base.open(name, recipe.image_size, revision)
    _plan(recipe, base, ranks, _SHORT_SAMPLE)
    if base.is_local:  # a download waits until the data is known to be good
        with ranks.together():
            _ = base.weight_files
    return base


def fine_tune(
    recipe: Recipe, base: Base, parent: Parent, data: TrainingData, folder: RunFolder, earlier: dict[str, Any] | None
) -> dict[str, Any]:
    ranks, settings = folder.ranks, recipe.train
    dtype = choose_dtype(settings.precision, ranks.device)
    prompt = Prompt(**earlier["prompt"]) if earlier else parent.prompt(recipe)
    tokenizer = Tokenizer(base.processor, base.family)
    stream = Stream.of(recipe, data.train, data.curriculum)
    validation = [Sample.shuffled(puzzle, recipe.seed) for puzzle in data.validation]
    measured = survey(stream, validation, prompt, tokenizer, recipe)
    fitted = _plan(recipe, base, ranks, measured.largest)
    with ranks.together():
        record = new_record(recipe, base, data.facts, prompt, dtype, ranks) | asdict(fitted)
        record |= data.seen([sample.puzzle for sample in stream.first_epoch()])
        record = parent.passed_on(record | {"held_out_templates": data.held_out})
        record["base"]["content"] = content_digest(base)
        record["first_format"] = first_format(earlier) if earlier else RUN_FORMAT
        if parent.resolved.adapter and parent.resolved.record:
            require_same_base(parent.resolved.record["base"], base)
    ranks.require_same({f"the adapter of model={recipe.model}": (record["parent"] or {}).get("adapter")})
    ranks.require_same({f"the weights of model={recipe.model}": base.fingerprint, "train.precision": record["dtype"]})
    record["started"] = ranks.gather(record["started"])[0]
    if earlier:
        folder.refuse_changes(changes(earlier, record))
        record["started"] = earlier["started"]

    model, cache = _load(recipe, base, parent.resolved.adapter, dtype, ranks, measured, fitted)
    log.info("%s", summary(recipe, record, model, stream, measured))
    if settings.batch_size < ranks.size:
        log.warning("train.batch_size=%d leaves some of the %d ranks without work.", settings.batch_size, ranks.size)
    if ranks.zero_stage == 3:
        zero.shard(model, dtype, ranks.device)
    monitor = Monitor(folder, recipe, stream, str(record["started"]))
    batches: Batches | Rollouts
    checks: Batches | Rollouts
    if settings.method == "grpo":
        policy = Policy(model, recipe, prompt, tokenizer, cache, fitted)
        batches = Rollouts(stream.update, stream.steps, policy, ranks)
        checks = Rollouts(*_in_updates(validation, settings.batch_size * recipe.grpo.group_size), policy, ranks)
        if not earlier:
            start = time.perf_counter()
            batches.require_signal()
            monitor.head_start = time.perf_counter() - start
    else:
        checked, count = _in_updates(validation, settings.batch_size)
        shared = (fitted.packs_per_update, prompt, tokenizer, cache, ranks)
        batches = Batches(stream.update, stream.steps, *shared)
        checks = Batches(checked, count, *shared)
    if not earlier:
        folder.begin(record, {"data": data.folder} | ({INITIAL: base.folder} if recipe.model == NANO else {}))
    kind = GroupTrainer if settings.method == "grpo" else PackTrainer
    return _train(kind(model, base, dtype, batches, checks, monitor, record), resuming=bool(earlier))


def _in_updates(samples: Sequence[Sample], size: int) -> tuple[Callable[[int], Sequence[Sample]], int]:
    return lambda step: samples[step * size :][:size], math.ceil(len(samples) / size)


def _train(trainer: PackTrainer, resuming: bool) -> dict[str, Any]:
    monitor, folder, ranks = trainer.monitor, trainer.folder, trainer.ranks
    checkpoint = folder.newest_checkpoint() if resuming else None
    if checkpoint and ranks.zero_stage:
        with ranks.together():
            zero.require_own_shard(checkpoint / RESUME, ranks.rank)
    with monitor.watching(), zero.loading_safely() if trainer.is_deepspeed_enabled else nullcontext():
        try:
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint / RESUME))
        except UnpicklingError:
            raise UserError(f"{checkpoint} holds more than tensors and plain values, so it was not loaded") from None
        if monitor.stop_signal:
            step = trainer.state.global_step
            raise Stopped(f"Stopped and saved at step {step}. The same command resumes.", monitor.stop_signal)
        trainer.record |= outcome(trainer, monitor.stream)
        folder.write_record(trainer.record)
        with trainer.saved(FULL_MODEL if trainer.recipe.full_finetuning else ADAPTER):  # this rename finishes the run
            pass
    folder.prune(None)
    return trainer.record


def _plan(recipe: Recipe, base: Base, ranks: Ranks, lengths: Lengths) -> MemoryPlan:
    dtype = choose_dtype(recipe.train.precision, ranks.device)
    with ranks.together():
        own = plan(recipe, base, dtype, ranks, lengths, Memory.of(ranks.device, ranks.on_this_machine))
    return max(ranks.gather(own), key=lambda each: (each.checkpointing, each.packs_per_update, -each.pack_tokens))


def _load(
    recipe: Recipe,
    base: Base,
    adapter: Path | None,
    dtype: torch.dtype,
    ranks: Ranks,
    measured: SampleLengths,
    fitted: MemoryPlan,
) -> tuple[Any, FeatureCache | None]:
    device = torch.device("cpu") if ranks.zero_stage == 3 else ranks.device
    with ranks.together():  # one machine's download may take longer than the model's collectives would wait
        stored = torch.float32 if recipe.full_finetuning else dtype  # in bf16, small updates would be rounded away
        model, cache = base.load(stored, device, quantize=recipe.train.quantize == "4bit"), None
    if recipe.caches_features:
        for name in base.family.vision:
            model.get_submodule(name).to(ranks.device)
        cache = FeatureCache(model, base.processor, base.family)
        cache.fill(measured.images, ranks)
        for name in base.family.vision:  # the tower has done its work
            model.set_submodule(name, torch.nn.Identity())
        release_freed_memory()
    if fitted.checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(recipe.seed)
    if recipe.full_finetuning:
        return make_trainable(model), None
    model = add_lora(model, base.family, recipe.lora)
    if adapter:
        with ranks.together():
            continue_adapter(model, adapter)
    if ranks.zero_stage != 3:
        fuse_lora(model)
    return model, cache
