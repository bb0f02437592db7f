"""What a run says as it starts."""

import torch

from vcog_train.config import Recipe
from vcog_train.runs.record import RunRecord
from vcog_train.suites.exposure import exposure_notes
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.methods import method_of
from vcog_train.training.workload import Workload


def summary(work: Workload, memory_plan: MemoryPlan, record: RunRecord, model: torch.nn.Module) -> str:
    lines = [
        f"Model: {record.base.name} ({work.base.config.model_type}, {record.dtype}) on "
        f"{record.world_size} x {record.device} ({record.backend})"
    ]
    if record.perception:
        lines.insert(0, "Stage 2 of 2: puzzles")
    if record.parent:
        lines.append(f"Starts from: {record.parent.name}")
    lines += [_trained_part(work.recipe, model), describe_updates(work, memory_plan)]
    lines += exposure_notes(record.data.exposure)
    lines.append(work.lengths.report)
    if work.lengths.supervised_text is not None:
        lines.append(f"Supervised text of {work.lengths.first.puzzle.id}:\n{work.lengths.supervised_text}")
    return "\n".join(lines) + "\n"


def describe_updates(work: Workload, memory_plan: MemoryPlan) -> str:
    recipe, stream = work.recipe, work.stream
    is_cached = recipe.caches_features or work.keeps_recent_features
    text = (
        f"Updates: {stream.steps} of {stream.batch_size} puzzles; {method_of(recipe).describe(recipe, memory_plan)}; "
        f"feature cache {'on' if is_cached else 'off'}; "
        f"activation checkpointing {'on' if memory_plan.checkpointing else 'off'}"
    )
    if stream.curriculum:
        stored = int(stream.total * stream.share)
        text += (
            f"\nCurriculum: {stream.total - stored:,} generated puzzles, and {stored:,} samples of the training split"
        )
    if stream.rehearsals:
        text += f"\nRehearsals: {stream.rehearsals} in each update"
    if stream.variant:
        text += f"\nRearranged: {recipe.train.rearranged_share:.0%} of the samples of the training split"
    return text


def _trained_part(recipe: Recipe, model: torch.nn.Module) -> str:
    trained = {name: p.numel() for name, p in model.named_parameters() if p.requires_grad}
    count = f"{sum(trained.values()):,} trainable parameters"
    if recipe.full_finetuning:
        return f"Full fine-tuning: {count}"
    kinds = ", ".join(dict.fromkeys(name.partition(".lora_")[0].rpartition(".")[2] for name in trained))
    targets = " and ".join(recipe.lora.targets)
    frozen = f". Frozen in the adapter: {' and '.join(recipe.lora.frozen)}" if recipe.lora.frozen else ""
    return f"LoRA: rank {recipe.lora.rank} on {len(trained) // 2} layers of {targets} ({kinds}): {count}{frozen}"
