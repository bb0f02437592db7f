"""Fits a recipe to the machine: how many packs make an update, and whether activations are checkpointed."""

import math
from dataclasses import dataclass
from functools import partial

import torch

from vcog_train.config import Recipe
from vcog_train.distributed import Ranks
from vcog_train.model.families import lora_modules
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.memory import Costs, Memory

# Enough tokens for large matmuls. Neither figure is tuned.
PACK_TOKENS = {"cpu": 2048, "cuda": 8192}
_ZERO3_GATHERED = 10**9  # DeepSpeed's limit on the parameters that it keeps gathered at a time


@dataclass(frozen=True)
class Lengths:
    """Of the largest sample."""

    tokens: int
    targets: int
    image_tokens: int


@dataclass(frozen=True)
class MemoryPlan:
    packs_per_update: int  # the micro-batches on each rank
    checkpointing: bool
    pack_tokens: int = 0  # GRPO fills its packs up to this, counting each reply with its prompt
    decoded_rows: int = 0  # GRPO's replies at a time


def plan_memory(
    recipe: Recipe, base: PretrainedVLM, dtype: torch.dtype, ranks: Ranks, lengths: Lengths, memory: Memory
) -> MemoryPlan:
    """Raises `UserError` if not even one sample fits."""
    settings = recipe.train
    weights, tower = _weight_bytes(recipe, base, dtype, ranks)
    held = weights if recipe.caches_features else weights + tower
    sample_bytes = partial(activation_bytes, recipe, base, dtype, ranks.device, lengths)

    checkpointing = settings.activation_checkpointing
    if checkpointing == "auto":  # small packs cost less time than running every layer twice
        checkpointing = sample_bytes(False) > memory.spare(held)
    group = recipe.grpo.group_size if settings.method == "grpo" else 0
    row_bytes = _reply_bytes(base, dtype, lengths)
    needed = max(weights + tower, held + sample_bytes(checkpointing), held + group * row_bytes)
    remedies = _remedies(recipe, dtype, ranks, checkpointing)
    memory.require(needed, f"Training {base.name}", f"Use a larger machine, or {' or '.join(remedies)}")

    fitting = memory.spare(held) // sample_bytes(checkpointing)
    per_rank = math.ceil((settings.batch_size + recipe.rehearsals) / ranks.size)
    if group:  # replies are written first and trained on afterwards, so each of the two has all of the memory
        wanted = max(PACK_TOKENS[ranks.device.type], group * lengths.tokens)
        tokens = settings.pack_tokens or int(min(fitting * lengths.tokens, wanted))
        rows = max(group, min(per_rank * group, int(memory.spare(held) // row_bytes)))
        return MemoryPlan(per_rank * group, checkpointing, tokens, rows)
    usual = min(fitting, PACK_TOKENS[ranks.device.type] // lengths.tokens)
    per_pack = max(1, settings.pack_tokens // lengths.tokens if settings.pack_tokens else usual)
    return MemoryPlan(math.ceil(per_rank / per_pack), checkpointing)


def _remedies(recipe: Recipe, dtype: torch.dtype, ranks: Ranks, checkpointing: bool) -> list[str]:
    settings = recipe.train
    remedies = ["a smaller model", "a smaller image_size"]
    if settings.quantize == "none" and ranks.zero_stage != 3:
        remedies.append("train.quantize=4bit")
        if ranks.size > 1 and ranks.device.type == "cuda" and settings.method == "sft":
            remedies.append("ZeRO-3")
    if dtype == torch.float32:
        remedies.append("train.precision=bf16")
    if not checkpointing:
        remedies.append("train.activation_checkpointing=true")
    if settings.method == "grpo":
        remedies.append("a smaller grpo.group_size or grpo.max_new_tokens")
    return remedies


def activation_bytes(
    recipe: Recipe, base: PretrainedVLM, dtype: torch.dtype, device: torch.device, lengths: Lengths, checkpointing: bool
) -> float:
    """The most that one sample takes between the start of its forward pass and the end of its backward pass."""
    costs = Costs(base.config.get_text_config(), dtype.itemsize)
    keeps_scores = device.type == "cpu" and dtype == torch.bfloat16  # see `model.kernels.matmul_attention`
    scores = lengths.tokens // 2 + 64 if keeps_scores else 0
    per_token = costs.training(checkpointing, recipe.lora.dropout > 0, scores)
    vision = lengths.image_tokens * _vision_bytes(base, dtype, checkpointing) if recipe.tunes_vision else 0
    return lengths.tokens * per_token + lengths.targets * costs.logits + vision


def _reply_bytes(base: PretrainedVLM, dtype: torch.dtype, lengths: Lengths) -> float:
    """For one reply: its KV cache, space to copy some of it, and four rows of logits in fp32."""
    text = base.config.get_text_config()
    return 1.5 * lengths.tokens * Costs(text, dtype.itemsize).kv_cache + 16 * text.vocab_size


def _weight_bytes(recipe: Recipe, base: PretrainedVLM, dtype: torch.dtype, ranks: Ranks) -> tuple[float, float]:
    """On each rank: the language model with LoRA and its optimiser, and the vision tower."""
    model, family = base.meta_model, base.family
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


def _vision_bytes(base: PretrainedVLM, dtype: torch.dtype, checkpointing: bool) -> float:
    """Per image token, when the tower is trained."""
    shape = base.family.vision_shape(base.config)
    states = shape.depth + 48 if checkpointing else 24 * shape.depth
    return shape.patches_per_token * shape.width * dtype.itemsize * states
