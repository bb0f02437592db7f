"""SmolVLM and SmolVLM2: every image is scaled to one square size, and positions are plain."""

import math
from collections.abc import Sequence

import torch
from PIL import Image
from transformers import PreTrainedConfig, PreTrainedModel, ProcessorMixin
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import ModelOutput

from vcog_train.errors import UserError
from vcog_train.model.families.protocol import Grid, VisionShape


class SmolVLM:
    title = "SmolVLM"
    language = "model.text_model"
    vision: tuple[str, ...] = ("model.vision_model", "model.connector")
    end_of_turn = "<end_of_utterance>"
    lmms_backend: str | None = None
    uses_qwen_vl_utils = False

    def part_of(self, module: str) -> str | None:
        if module.startswith("model.vision_model.encoder."):
            return "vision"
        return "merger" if module.startswith("model.connector.") else None

    def vision_shape(self, config: PreTrainedConfig) -> VisionShape:
        vision = config.vision_config
        return VisionShape(vision.hidden_size, vision.num_hidden_layers, config.scale_factor**2)

    def set_image_size(self, processor: ProcessorMixin, config: PreTrainedConfig, size: int | None) -> None:
        images = processor.image_processor
        step, most = config.vision_config.patch_size * config.scale_factor, config.vision_config.image_size
        size = size or images.max_image_size["longest_edge"]
        if size % step or size > most:
            raise UserError(f"image_size={size} does not suit this model: use a multiple of {step} up to {most}")
        images.do_image_splitting = False
        images.size = type(images.size)(longest_edge=size)
        images.max_image_size = {"longest_edge": size}
        processor.image_seq_len = (size // step) ** 2

    def placeholder(self, processor: ProcessorMixin, size: tuple[int, int]) -> tuple[list[int], Grid]:
        inputs = processor(text=[processor.image_token], images=[[Image.new("RGB", size)]], add_special_tokens=False)
        side = math.isqrt(processor.image_seq_len)
        return [int(token) for token in inputs["input_ids"][0]], (side, side)

    def positions(self, length: int, images: Sequence[tuple[int, Grid]]) -> torch.Tensor:
        return torch.arange(length)[None]

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        return positions[0]  # [batch, length]

    def pixel_inputs(self, processor: ProcessorMixin, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return {"pixel_values": processor.image_processor(images=[images], return_tensors="pt")["pixel_values"]}

    def encode(self, model: PreTrainedModel, inputs: dict[str, torch.Tensor], count: int) -> list[torch.Tensor]:
        features = model.get_image_features(**inputs, return_dict=True).pooler_output[0]
        return list(features.reshape(count, 1, -1, features.shape[-1]))

    def encoder_output(self, features: torch.Tensor) -> ModelOutput:
        return BaseModelOutputWithPooling(pooler_output=(features[0],))
