"""What training and fast decoding need to know of a model family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from PIL import Image
from transformers import PreTrainedConfig, PreTrainedModel, ProcessorMixin
from transformers.utils import ModelOutput

Grid = tuple[int, int]  # an image's rows and columns of tokens


@dataclass(frozen=True)
class VisionShape:
    width: int
    depth: int
    patches_per_token: int


class Family(Protocol):
    title: str  # in messages
    language: str  # the path of the language model among the modules
    vision: tuple[str, ...]  # the paths of the vision tower and of all else between pixels and image tokens
    end_of_turn: str
    lmms_backend: str | None  # lmms-eval's `--model`, if it has one for the family
    uses_qwen_vl_utils: bool  # whether its users prepare images with that package, which a model card then shows

    def part_of(self, module: str) -> str | None:
        """`vision` or `merger` for a module that these values of `lora.targets` select."""

    def vision_shape(self, config: PreTrainedConfig) -> VisionShape:
        """For the memory plan."""

    def set_image_size(self, processor: ProcessorMixin, config: PreTrainedConfig, size: int | None) -> None:
        """Applies the setting `image_size` to the processor, or raises `UserError`."""

    def placeholder(self, processor: ProcessorMixin, size: tuple[int, int]) -> tuple[list[int], Grid]:
        """The tokens that stand for an image of this size. Ask the processor itself, so that it cannot disagree."""

    def positions(self, length: int, images: Sequence[tuple[int, Grid]]) -> torch.Tensor:
        """[axes, length] for one sample, given each image's first index and grid."""

    def position_ids(self, positions: torch.Tensor) -> torch.Tensor:
        """[axes, batch, length] -> the shape that the model takes."""

    def pixel_inputs(self, processor: ProcessorMixin, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        """The model's arguments for these images, all in one row of tokens."""

    def encode(self, model: PreTrainedModel, inputs: dict[str, torch.Tensor], count: int) -> list[torch.Tensor]:
        """One [layers, tokens, hidden] tensor for each of the `count` images in `pixel_inputs`."""

    def encoder_output(self, features: torch.Tensor) -> ModelOutput:
        """Features from `encode`, joined along their tokens, as the model takes them in place of pixels."""
