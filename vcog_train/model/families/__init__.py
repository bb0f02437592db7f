"""The model families that can be trained. To add one, implement `Family` in a file here and list it in `FAMILIES`."""

from collections.abc import Sequence

import torch

from vcog_train.model.families.protocol import Family, Grid
from vcog_train.model.families.qwen_vl import QwenVL
from vcog_train.model.families.smolvlm import SmolVLM

__all__ = ["FAMILIES", "Family", "Grid", "lora_modules", "supported_families"]

# By the `model_type` in a model's config.json.
FAMILIES: dict[str, Family] = {
    "qwen2_vl": QwenVL("Qwen2-VL", lmms_backend="qwen2_vl"),
    "qwen2_5_vl": QwenVL("Qwen2.5-VL", lmms_backend="qwen2_5_vl"),
    "qwen3_vl": QwenVL("Qwen3-VL", lmms_backend="qwen3_vl"),
    "idefics3": SmolVLM(),
    "smolvlm": SmolVLM(),
}

_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


def supported_families() -> str:
    *others, last = dict.fromkeys(family.title for family in FAMILIES.values())
    return f"{', '.join(others)} and {last}"


def lora_modules(family: Family, model: torch.nn.Module, parts: Sequence[str]) -> list[str]:
    """Full names, since the usual short ones also match Qwen2.5-VL's and SmolVLM's vision towers."""

    def part_of(name: str) -> str | None:
        if name.startswith(f"{family.language}."):
            return "language" if name.endswith(_PROJECTIONS) else None
        return family.part_of(name)

    linear = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    return [name for name in linear if part_of(name) in parts]
