"""Loads a model and readies it for one stage: what is trained, what is frozen, and where image features come from."""

from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import PreTrainedModel

from vcog_train.config import Part
from vcog_train.model.adapters import add_lora, continue_adapter, freeze
from vcog_train.model.allocator import release_freed_memory
from vcog_train.model.decoding.greedy import Features
from vcog_train.model.families import lora_modules
from vcog_train.model.feature_cache import FeatureCache
from vcog_train.model.full_finetuning import make_trainable, restore_full_model
from vcog_train.model.kernels.fused import fuse_lora
from vcog_train.model.recent_features import RecentFeatures
from vcog_train.runs.inheriting import Parent
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.workload import Workload


@dataclass(frozen=True)
class Tunable:
    model: torch.nn.Module
    frozen: dict[str, torch.Tensor]  # the adapter's weights that are not trained. The model may no longer hold them
    features: Features | None  # None if the tower encodes each pack


def load_tunable(
    work: Workload, memory_plan: MemoryPlan, parent: Parent, start: Path | None, keeps_recent_features: bool
) -> Tunable:
    """`start` holds weights that this run has saved, which take the place of the parent's."""
    recipe, base, ranks = work.recipe, work.base, work.ranks
    device = torch.device("cpu") if ranks.zero_stage == 3 else ranks.device
    with ranks.together():  # one machine's download may take longer than the model's collectives would wait
        dtype = torch.float32 if recipe.full_finetuning else work.dtype  # in bf16, small updates would be rounded away
        model = base.load(dtype, device, quantize=recipe.train.quantize == "4bit")
    if memory_plan.checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(recipe.seed)
    if recipe.full_finetuning:
        if start:
            restore_full_model(model, start)
        return Tunable(make_trainable(model), {}, None)

    def layers(parts: set[Part]) -> list[str]:
        return lora_modules(base.family, base.meta_model, sorted(parts))

    tuned, lora = add_lora(model, base.family, recipe.lora), recipe.lora
    with ranks.together():
        if start:
            continue_adapter(tuned, start)
        elif parent.resolved.adapter and parent.resolved.record:
            new_parts = set(lora.parts) - set(parent.resolved.record.recipe.lora.parts)
            continue_adapter(tuned, parent.resolved.adapter, layers(new_parts))
    frozen = freeze(tuned, layers(set(lora.frozen)), merged=layers(set(lora.frozen) - {"language"}))
    features = RecentFeatures(model, work.tokenizer) if keeps_recent_features else _cached_features(work, model)
    if ranks.zero_stage != 3:
        fuse_lora(tuned)
    return Tunable(tuned, frozen, features)


def _cached_features(work: Workload, model: PreTrainedModel) -> FeatureCache | None:
    base, ranks = work.base, work.ranks
    if not work.recipe.caches_features:
        return None
    for name in base.family.vision:
        model.get_submodule(name).to(ranks.device).eval()
    features = FeatureCache(model, base.processor, base.family)
    features.fill(work.lengths.images, ranks)
    for name in base.family.vision:  # the tower has done its work
        model.set_submodule(name, torch.nn.Identity())
    release_freed_memory()
    return features
