"""Everything that differs between the model families that can be trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures

from vcog_train.errors import UserError

PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")

Grid = tuple[int, int]  # an image's rows and columns of tokens


@dataclass(frozen=True)
class Qwen:
    """Qwen2-VL, Qwen2.5-VL and Qwen3-VL: images keep their own size, and positions have three axes (M-RoPE)."""

    language = "model.language_model"
    vision = ("model.visual",)
    end_of_turn = "<|im_end|>"

    def part_of(self, module: str) -> str | None:
        if module.startswith("model.visual.blocks."):
            return "vision"
        return "merger" if module.startswith("model.visual.") and "merger" in module else None

    def set_image_size(self, processor: Any, config: Any, size: int | None) -> None:
        """Images with more pixels than a square of this side are scaled down."""
        if size is None:
            return
        images = processor.image_processor
        step = images.patch_size * images.merge_size
        side = max(1, round(size / step)) * step
        # A hair over the square: at exactly side * side, rounding error costs some images a row and a column.
        most = side * (side + 1)
        images.size = type(images.size)(shortest_edge=min(images.size.shortest_edge, side * side), longest_edge=most)

    def placeholder(self, processor: Any, size: tuple[int, int]) -> tuple[list[int], Grid]:
        """The tokens that stand for an image of this size. The processor itself is asked, so it cannot disagree."""
        inputs = processor(text=[processor.image_token], images=[Image.new("RGB", size)])
        _, rows, columns = (int(n) // processor.image_processor.merge_size for n in inputs["image_grid_thw"][0])
        return [int(token) for token in inputs["input_ids"][0]], (rows, columns)

    def positions(self, length: int, images: Sequence[tuple[int, Grid]]) -> torch.Tensor:
        """[3, length], given each image's first index and grid. Equals the model's slower `get_rope_index`."""
        parts, done, position = [], 0, 0
        for start, (rows, columns) in images:
            parts.append(torch.arange(position, position + start - done).expand(3, -1))
            position += start - done
            index = torch.arange(rows * columns)
            parts.append(torch.stack([index * 0, index // columns, index % columns]) + position)
            position, done = position + max(rows, columns), start + rows * columns
        return torch.cat([*parts, torch.arange(position, position + length - done).expand(3, -1)], dim=1)

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions  # [3, batch, length]

    def pixel_inputs(self, processor: Any, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return dict(processor.image_processor(images=images, return_tensors="pt"))

    def encode(self, model: Any, inputs: dict[str, torch.Tensor], count: int) -> list[torch.Tensor]:
        """One [layers, tokens, hidden] tensor per image. Qwen3-VL also feeds its first decoder layers."""
        output = model.get_image_features(**inputs, return_dict=True)
        layers = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        return [torch.stack(image) for image in zip(*layers, strict=True)]

    def encoder_output(self, features: torch.Tensor) -> Any:
        deep = [(layer,) for layer in features[1:]]
        return BaseModelOutputWithDeepstackFeatures(pooler_output=(features[0],), deepstack_features=deep)


@dataclass(frozen=True)
class SmolVLM:
    """SmolVLM and SmolVLM2: every image is scaled to one square size, and positions are plain."""

    language = "model.text_model"
    vision = ("model.vision_model", "model.connector")
    end_of_turn = "<end_of_utterance>"

    def part_of(self, module: str) -> str | None:
        if module.startswith("model.vision_model.encoder."):
            return "vision"
        return "merger" if module.startswith("model.connector.") else None

    def set_image_size(self, processor: Any, config: Any, size: int | None) -> None:
        images = processor.image_processor
        step, most = config.vision_config.patch_size * config.scale_factor, config.vision_config.image_size
        size = size or images.max_image_size["longest_edge"]
        if size % step or size > most:
            raise UserError(f"image_size={size} does not suit this model: use a multiple of {step} up to {most}")
        images.do_image_splitting = False
        images.size = type(images.size)(longest_edge=size)
        images.max_image_size = {"longest_edge": size}
        processor.image_seq_len = (size // step) ** 2

    def placeholder(self, processor: Any, size: tuple[int, int]) -> tuple[list[int], Grid]:
        inputs = processor(text=[processor.image_token], images=[[Image.new("RGB", size)]], add_special_tokens=False)
        side = math.isqrt(processor.image_seq_len)
        return [int(token) for token in inputs["input_ids"][0]], (side, side)

    def positions(self, length: int, images: Sequence[tuple[int, Grid]]) -> torch.Tensor:
        return torch.arange(length)[None]

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions[0]  # [batch, length]

    def pixel_inputs(self, processor: Any, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return {"pixel_values": processor.image_processor(images=[images], return_tensors="pt")["pixel_values"]}

    def encode(self, model: Any, inputs: dict[str, torch.Tensor], count: int) -> list[torch.Tensor]:
        features = model.get_image_features(**inputs, return_dict=True).pooler_output[0]
        return list(features.reshape(count, 1, -1, features.shape[-1]))

    def encoder_output(self, features: torch.Tensor) -> Any:
        return BaseModelOutputWithPooling(pooler_output=(features[0],))


Family = Qwen | SmolVLM

FAMILIES: dict[str, Family] = {
    "qwen2_vl": Qwen(),
    "qwen2_5_vl": Qwen(),
    "qwen3_vl": Qwen(),
    "idefics3": SmolVLM(),
    "smolvlm": SmolVLM(),
}


def lora_modules(family: Family, model: torch.nn.Module, parts: Sequence[str]) -> list[str]:
    """Full names, since the usual short ones also match Qwen2.5-VL's and SmolVLM's vision towers."""

    def part_of(name: str) -> str | None:
        if name.startswith(f"{family.language}."):
            return "language" if name.endswith(PROJECTIONS) else None
        return family.part_of(name)

    linear = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    return [name for name in linear if part_of(name) in parts]
