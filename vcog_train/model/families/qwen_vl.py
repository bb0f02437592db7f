"""Qwen2-VL, Qwen2.5-VL and Qwen3-VL: images keep their own size, and positions have three axes (M-RoPE)."""

from collections.abc import Sequence

import torch
from PIL import Image
from transformers import PreTrainedConfig, PreTrainedModel, ProcessorMixin
from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures
from transformers.utils import ModelOutput

from vcog_train.model.families.protocol import Grid, VisionShape


class QwenVL:
    language = "model.language_model"
    vision: tuple[str, ...] = ("model.visual",)
    end_of_turn = "<|im_end|>"
    uses_qwen_vl_utils = True

    def __init__(self, title: str, lmms_backend: str | None) -> None:
        self.title, self.lmms_backend = title, lmms_backend

    def part_of(self, module: str) -> str | None:
        if module.startswith("model.visual.blocks."):
            return "vision"
        return "merger" if module.startswith("model.visual.") and "merger" in module else None

    def vision_shape(self, config: PreTrainedConfig) -> VisionShape:
        vision = config.vision_config
        width = getattr(vision, "embed_dim", vision.hidden_size)  # Qwen2-VL's `hidden_size` is that of the output
        return VisionShape(width, vision.depth, vision.spatial_merge_size**2)

    def set_image_size(self, processor: ProcessorMixin, config: PreTrainedConfig, size: int | None) -> None:
        """Images with more pixels than a square of this side are scaled down."""
        if size is None:
            return
        images = processor.image_processor
        step = images.patch_size * images.merge_size
        side = max(1, round(size / step)) * step
        # A hair over the square: at exactly side * side, rounding error costs some images a row and a column.
        most = side * (side + 1)
        images.size = type(images.size)(shortest_edge=min(images.size.shortest_edge, side * side), longest_edge=most)

    def placeholder(self, processor: ProcessorMixin, size: tuple[int, int]) -> tuple[list[int], Grid]:
        inputs = processor(text=[processor.image_token], images=[Image.new("RGB", size)])
        _, rows, columns = (int(n) // processor.image_processor.merge_size for n in inputs["image_grid_thw"][0])
        return [int(token) for token in inputs["input_ids"][0]], (rows, columns)

    def positions(self, length: int, images: Sequence[tuple[int, Grid]]) -> torch.Tensor:
        """Equals the model's slower `get_rope_index`."""
        parts, done, position = [], 0, 0
        for start, (rows, columns) in images:
            parts.append(torch.arange(position, position + start - done).expand(3, -1))
            position += start - done
            index = torch.arange(rows * columns)
            parts.append(torch.stack([torch.zeros_like(index), index // columns, index % columns]) + position)
            position, done = position + max(rows, columns), start + rows * columns
        return torch.cat([*parts, torch.arange(position, position + length - done).expand(3, -1)], dim=1)

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions  # [3, batch, length]

    def pixel_inputs(self, processor: ProcessorMixin, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return dict(processor.image_processor(images=images, return_tensors="pt"))

    def encode(self, model: PreTrainedModel, inputs: dict[str, torch.Tensor], count: int) -> list[torch.Tensor]:
        """Qwen3-VL has several layers of features, since it also feeds its first decoder layers."""
        output = model.get_image_features(**inputs, return_dict=True)
        layers = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        return [torch.stack(image) for image in zip(*layers, strict=True)]

    def encoder_output(self, features: torch.Tensor) -> ModelOutput:
        deep = [(layer,) for layer in features[1:]]
        return BaseModelOutputWithDeepstackFeatures(pooler_output=(features[0],), deepstack_features=deep)
