"""A model whose every weight is trained, saved as an ordinary `transformers` model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from vcog_train.files import write_bytes
from vcog_train.model.kernels.inference import patch_embeddings
from vcog_train.model.provenance import forget_origins

WEIGHTS = "model.safetensors"


def make_trainable(model: Any) -> Any:
    for layer, forward in patch_embeddings(list(model.modules())).items():
        layer.forward = forward
    return model.requires_grad_(True)


def save_full_model(config: Any, processor: Any, weights: Mapping[str, torch.Tensor], folder: Path) -> None:
    """`weights` holds the whole parameters by name. The model's own save writes on rank 0 only."""
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    forget_origins(folder)
    tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
    write_bytes(folder / WEIGHTS, save(tensors, {"format": "pt"}))


@torch.no_grad()
def restore_full_model(model: Any, folder: Path) -> None:
    tensors = load_file(folder / WEIGHTS)
    for name, parameter in model.named_parameters():
        parameter.copy_(tensors[name])
