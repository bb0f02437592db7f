"""Fits a recipe to the machine: how many packs make an update, and whether activations are checkpointed."""

import math
from dataclasses import dataclass
from functools import partial

import torch

from vcog_train.config import Recipe
from vcog_train.distributed import Ranks
from vcog_train.model.families import lora_modules
from vcog_train.model.loading import Base
from vcog_train.model.memory import Costs, Memory

# Enough tokens for large matrix products. Neither figure is tuned.
PACK_TOKENS = {"cpu": 2048, "cuda": 8192}
_ZERO3_GATHERED = 10**9  # DeepSpeed's limit on the parameters that it holds whole at a time


@dataclass(frozen=True)
class Lengths:
    """Of the largest sample."""

    tokens: int
    targets: int
    image_tokens: int


@dataclass(frozen=True)
class MemoryPlan:
    packs_per_update: int  # on each rank
    checkpointing: bool
    pack_tokens: int = 0  # GRPO fills its packs up to this, counting each reply with its prompt
    decoded_rows: int = 0  # GRPO's replies at a time


def plan(recipe: Recipe, base: Base, dtype: torch.dtype, ranks: Ranks, lengths: Lengths, memory: Memory) -> MemoryPlan:
    """Raises `UserError` if not even one sample fits."""
    settings, on_gpu = recipe.train, ranks.device.type == "cuda"
    weights, tower = _weight_bytes(recipe, base, dtype, ranks)
    held = weights if recipe.caches_features else weights + tower
    sample_bytes = partial(activation_bytes, recipe, base, dtype, ranks.device, lengths)

    checkpointing = settings.activation_checkpointing
    if checkpointing == "auto":  # small packs cost less time than running every layer twice
        checkpointing = sample_bytes(False) > memory.spare(held)
    remedies = ["a smaller model", "a smaller image_size"]
    remedies += ["train.quantize=4bit"] * (settings.quantize == "none" and ranks.zero_stage != 3)
    can_shard = ranks.size > 1 and settings.quantize == "none" and on_gpu and settings.method == "sft"
    remedies += ["ZeRO-3"] * (can_shard and ranks.zero_stage != 3)
    remedies += ["train.precision=bf16"] * (dtype == torch.float32)
    remedies += ["train.activation_checkpointing=true"] * (not checkpointing)
    group = recipe.grpo.group_size * (settings.method == "grpo")
    remedies += ["a smaller grpo.group_size or grpo.max_new_tokens"] * bool(group)
    row_bytes = _decoding_bytes(base, dtype, lengths)
    needed = max(weights + tower, held + sample_bytes(checkpointing), held + group * row_bytes)
    memory.require(needed, f"Training {base.name}", f"Use a larger machine, or {' or '.join(remedies)}")

    fitting = memory.spare(held) // sample_bytes(checkpointing)
    per_rank = math.ceil(settings.batch_size / ranks.size)
    if group:  # replies are written first and trained on afterwards, so each of the two has all of the memory
        wanted = max(PACK_TOKENS[ranks.device.type], group * lengths.tokens)
        tokens = settings.pack_tokens or int(min(fitting * lengths.tokens, wanted))
        rows = max(group, min(per_rank * group, int(memory.spare(held) // row_bytes)))
        return MemoryPlan(per_rank * group, checkpointing, tokens, rows)
    usual = min(fitting, PACK_TOKENS[ranks.device.type] // lengths.tokens)
    per_pack = max(1, settings.pack_tokens // lengths.tokens if settings.pack_tokens else usual)
    return MemoryPlan(math.ceil(per_rank / per_pack), checkpointing)


def activation_bytes(
    recipe: Recipe, base: Base, dtype: torch.dtype, device: torch.device, lengths: Lengths, checkpointing: bool
) -> float:
    """The most that one sample takes between the start of its forward pass and the end of its backward pass."""
    costs = Costs(base.config.get_text_config(), dtype.itemsize)
    as_products = device.type == "cpu" and dtype == torch.bfloat16  # see `model.products`
    scores = (lengths.tokens // 2 + 64) * as_products
    per_token = costs.training(checkpointing, recipe.lora.dropout > 0, scores)
    seeing = lengths.image_tokens * _vision_bytes(base, dtype, checkpointing) * recipe.tunes_vision
    return lengths.tokens * per_token + lengths.targets * costs.logits + seeing


def _decoding_bytes(base: Base, dtype: torch.dtype, lengths: Lengths) -> float:
    """For one reply: its keys and values, room to copy some of them, and four rows of logits in fp32."""
    text = base.config.get_text_config()
    return 1.5 * lengths.tokens * Costs(text, dtype.itemsize).decoding + 16 * text.vocab_size


def _weight_bytes(recipe: Recipe, base: Base, dtype: torch.dtype, ranks: Ranks) -> tuple[float, float]:
    """On each rank: the language model with LoRA and its optimiser, and the vision tower."""
    model, family = base.outline, base.family
    tower = sum(p.numel() for name in family.vision for p in model.get_submodule(name).parameters())
    if recipe.full_finetuning:  # in fp32: the weight, its gradient and Adam's two moments
        state = 16 * sum(p.numel() for p in model.parameters())
        return state / (ranks.size if ranks.zero_stage == 3 else 1), 0
    projections = sum(model.get_submodule(name).weight.numel() for name in lora_modules(family, model, ["language"]))
    rest = sum(p.numel() for p in model.parameters()) - tower - projections
    frozen = rest * dtype.itemsize + projections * (0.52 if recipe.train.quantize == "4bit" else dtype.itemsize)
    targets = map(model.get_submodule, lora_modules(family, model, recipe.lora.targets))
    each = 20 if recipe.train.method == "grpo" and recipe.grpo.beta else 16  # the starting adapter is kept too
    lora = each * sum(recipe.lora.rank * (layer.in_features + layer.out_features) for layer in targets)
    weights = frozen + lora
    if ranks.zero_stage == 3:
        weights = min(weights, weights / ranks.size + _ZERO3_GATHERED * dtype.itemsize)
    return weights, tower * dtype.itemsize


def _vision_bytes(base: Base, dtype: torch.dtype, checkpointing: bool) -> float:
    """Per image token, when the tower is trained."""
    vision = base.config.vision_config
    width = getattr(vision, "embed_dim", vision.hidden_size)
    depth = getattr(vision, "depth", None) or vision.num_hidden_layers
    patches = (getattr(base.config, "scale_factor", None) or vision.spatial_merge_size) ** 2
    return patches * width * dtype.itemsize * (depth + 48 if checkpointing else 24 * depth)
