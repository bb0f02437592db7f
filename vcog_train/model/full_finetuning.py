"""Full fine-tuning: every weight is trained, and the result is saved as an ordinary `transformers` model."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from transformers import PreTrainedConfig, PreTrainedModel, ProcessorMixin

from vcog_train import compat
from vcog_train.files import write_bytes
from vcog_train.model.kernels.inference import patch_embeddings
from vcog_train.model.provenance import forget_origins
from vcog_train.model.quiet import quiet_transformers

WEIGHTS = "model.safetensors"


def make_trainable(model: PreTrainedModel) -> PreTrainedModel:
    for layer, forward in patch_embeddings(list(model.modules())).items():
        compat.replace_forward(layer, forward)
    return model.requires_grad_(True)


def save_full_model(
    config: PreTrainedConfig, processor: ProcessorMixin, weights: Mapping[str, torch.Tensor], folder: Path
) -> None:
    """`weights` holds the unsharded parameters by name. The model's own save writes on rank 0 only."""
    with quiet_transformers():
        config.save_pretrained(folder)
        processor.save_pretrained(folder)
    forget_origins(folder)
    tensors = {name: weight.detach().cpu().contiguous() for name, weight in weights.items()}
    write_bytes(folder / WEIGHTS, save(tensors, {"format": "pt"}))


@torch.no_grad()
def restore_full_model(model: PreTrainedModel, folder: Path) -> None:
    tensors = load_file(folder / WEIGHTS)
    for name, parameter in model.named_parameters():
        parameter.copy_(tensors[name])
