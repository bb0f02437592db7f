"""Fills in a run's record, and compares it with that of the job which it resumes."""

import importlib.metadata
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from vcog_train.config import Recipe
from vcog_train.remote.public import stored_recipe
from vcog_train.runs.record import BaseRecord, MemoryPlanRecord, Outcome, RunRecord
from vcog_train.runs.shown import Shown

if TYPE_CHECKING:
    from vcog_train.training.memory_plan import MemoryPlan
    from vcog_train.training.trainer import PackTrainer
    from vcog_train.training.workload import TrainingData, Workload


def public_recipe(recipe: Recipe) -> Recipe:
    """As a run stores it: with no server's address, and with the teacher under its public name."""
    return Recipe.model_validate(stored_recipe(recipe))


def new_record(work: "Workload", memory_plan: "MemoryPlan", base_name: str, data: "TrainingData") -> RunRecord:
    import torch

    from vcog_train.model.provenance import content_digest

    recipe, base, ranks = work.recipe, work.base, work.ranks
    libraries = ["vcog-train", "torch", "transformers", "peft", "accelerate"]
    if ranks.zero_stage is not None:
        libraries.append("deepspeed")
    if recipe.train.quantize != "none":
        libraries.append("bitsandbytes")
    return RunRecord(
        started=datetime.now(UTC).isoformat(),
        recipe=public_recipe(recipe),
        base=BaseRecord(
            name=base_name, revision=base.revision, fingerprint=base.fingerprint, content=content_digest(base)
        ),
        prompt=work.prompt,
        shown=Shown.commonest(sample.puzzle for sample in work.stream.first_epoch()),
        data=data.record,
        versions={name: importlib.metadata.version(name) for name in libraries},
        dtype=str(work.dtype).removeprefix("torch."),
        device=torch.cuda.get_device_name(ranks.device) if ranks.device.type == "cuda" else "cpu",
        backend=ranks.backend,
        world_size=ranks.size,
        memory_plan=MemoryPlanRecord(**asdict(memory_plan)),
        seen=data.seen([sample.puzzle for sample in work.stream.first_epoch()]),
        held_out_templates=list(data.held_out),
        parent=None,
    )


def changes(earlier: RunRecord, now: RunRecord) -> list[str]:
    compared: dict[str, tuple[object, object]] = {"dtype": (earlier.dtype, now.dtype)}
    # Without ZeRO the optimiser's state is the same on every rank, so their number is free to change.
    if earlier.backend.startswith("zero") or now.backend.startswith("zero"):
        compared |= {"backend": (earlier.backend, now.backend), "world_size": (earlier.world_size, now.world_size)}
    found = [f"{name} was {old} and is now {new}" for name, (old, new) in compared.items() if old != new]
    if earlier.base.fingerprint != now.base.fingerprint:
        found.append(f"the weights of model={now.base.name} are not those that it started from")
    return found


def outcome(trainer: "PackTrainer") -> Outcome:
    from vcog_train.compat import local_numel

    totals, stream = trainer.state.log_history[-1], trainer.monitor.stream
    held = sum(local_numel(p) for p in trainer.model.parameters())
    moments = sum(p.numel() for p in trainer.optimizer.state)
    return Outcome(
        steps=stream.steps,
        puzzles_seen=stream.total,
        puzzles_per_second=stream.total / totals["seconds"],
        validation_loss=totals.get("validation_loss"),
        validation_reward=totals.get("validation_reward"),
        validation_accuracy=totals.get("validation_accuracy"),
        wrapper=type(trainer.model_wrapped).__name__,
        parameters_per_rank=trainer.ranks.gather(held),
        optimised_per_rank=trainer.ranks.gather(moments),
    )
