"""Adds LoRA to a model, and saves and loads it as an ordinary PEFT adapter."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from transformers import PreTrainedModel

from vcog_train import compat
from vcog_train.config import Lora
from vcog_train.errors import UserError, first_line
from vcog_train.files import digest_of, file_digest, write_bytes, write_json
from vcog_train.model.extra_weights import extra_files, load_extra_weights
from vcog_train.model.families import Family, lora_modules

WEIGHTS = "adapter_model.safetensors"
CONFIG = "adapter_config.json"

# Module paths before transformers 4.52.
_OLD_NAMES = {
    "base_model.model.visual.": "base_model.model.model.visual.",
    "base_model.model.model.layers.": "base_model.model.model.language_model.layers.",
}


def add_lora(model: PreTrainedModel, family: Family, lora: Lora) -> PeftModel:
    names = lora_modules(family, model, lora.parts)
    # As a pattern, because PEFT shortens a long list of names to suffixes, which other tools match more widely.
    pattern = "|".join(sorted({re.sub(r"(layers|blocks)\\\.\d+", r"\1\\.\\d+", re.escape(name)) for name in names}))
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=pattern)
    model = get_peft_model(model, config)
    for module in model.modules():
        if isinstance(module, LoraLayer):
            compat.keep_lora_input_dtype(module)
    return model


def freeze(tuned: PeftModel, layers: Collection[str], merged: Collection[str]) -> dict[str, torch.Tensor]:
    """Stops training LoRA on `layers`, and returns its weights, which every save must still hold.

    Those among `merged` become plain linear layers again, so that they cost no more than the pretrained ones.
    """
    model, held = tuned.get_base_model(), dict[str, torch.Tensor]()
    for name in layers:
        layer = model.get_submodule(name).requires_grad_(False)
        own = layer.named_parameters(f"base_model.model.{name}")
        held |= {key: weight.detach().cpu().clone() for key, weight in own if ".lora_" in key}
        if name in merged:
            base, down, up, scale = compat.lora_weights(layer)
            base.weight.data = torch.addmm(base.weight.float(), up, down, alpha=scale).to(base.weight.dtype)
            model.set_submodule(name, base)
    return held


def save_adapter(
    model: PeftModel, weights: Mapping[str, torch.Tensor], base: str, revision: str | None, folder: Path
) -> None:
    """`weights` holds LoRA's parameters by name, gathered if they were sharded. Merged layers' are among them."""
    tensors = {_stored_name(name): weight.detach() for name, weight in weights.items()}
    assert len(tensors) == len(weights) and all(tensor.numel() for tensor in tensors.values())
    config = model.peft_config["default"].to_dict()
    auto_mapping = {"base_model_class": type(model.get_base_model()).__name__}
    auto_mapping["parent_library"] = type(model.get_base_model()).__module__
    config |= {"base_model_name_or_path": base, "revision": revision, "inference_mode": True}
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / CONFIG, json.loads(json.dumps(config | {"auto_mapping": auto_mapping}, default=sorted)))
    write_bytes(folder / WEIGHTS, save({k: v.cpu().contiguous() for k, v in tensors.items()}, {"format": "pt"}))


def _stored_name(parameter: str) -> str:
    """PEFT's files leave out the adapter's name."""
    return parameter.replace(".default.weight", ".weight")


@torch.no_grad()
def restore_adapter(tuned: PeftModel, folder: Path) -> None:
    """Gives the layers that are being trained the weights of a checkpoint."""
    tensors = read_adapter(folder)
    for name, parameter in tuned.named_parameters():
        if parameter.requires_grad:
            parameter.copy_(tensors[_stored_name(name)])


def adapter_digest(folder: Path) -> str:
    if not (folder / WEIGHTS).is_file():
        raise UserError(f"{folder} has no {WEIGHTS} (pickled .bin files are never loaded)")
    config = json.loads((folder / CONFIG).read_bytes())
    settings = {key: value for key, value in config.items() if key != "base_model_name_or_path"}
    return digest_of([file_digest(folder / WEIGHTS), settings, *map(file_digest, extra_files(folder))])


def changes_base(folder: Path) -> bool:
    """Whether the adapter has more than LoRA's matrices. What it then puts into a model stays when it is unloaded."""
    return bool(extra_files(folder)) or any(".lora_" not in key for key in read_adapter(folder))


def read_adapter(folder: Path) -> dict[str, torch.Tensor]:
    try:
        tensors = load_file(folder / WEIGHTS)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{folder / WEIGHTS} is missing or corrupt: {error}") from None
    for old, new in _OLD_NAMES.items():
        tensors = {new + key.removeprefix(old) if key.startswith(old) else key: value for key, value in tensors.items()}
    return tensors


def load_adapter(model: PreTrainedModel, folder: Path) -> PeftModel:
    tensors = read_adapter(folder)
    load_extra_weights(model, folder)
    try:
        config = LoraConfig.from_pretrained(str(folder))
        config.inference_mode = True
        tuned = PeftModel(model, config)
    except (ValueError, TypeError) as error:
        raise UserError(f"{_misfit(model, folder)}: {first_line(error)}") from None
    return _load_strictly(tuned, tensors, folder).eval()


def continue_adapter(tuned: PeftModel, folder: Path, new_layers: Collection[str] = ()) -> None:
    """Gives the LoRA layers from `add_lora`, but for `new_layers`, the weights of an adapter of their shape."""
    if extra := extra_files(folder):
        raise UserError(f"a run saves LoRA alone, so it cannot go on from the weights in {extra[0]}: move that away")
    prefixes = tuple(f"base_model.model.{name}." for name in new_layers)
    own = get_peft_model_state_dict(tuned, save_embedding_layers=False)
    _load_strictly(tuned, {key: own[key] for key in own if key.startswith(prefixes)} | read_adapter(folder), folder)


def _load_strictly(tuned: PeftModel, tensors: dict[str, torch.Tensor], folder: Path) -> PeftModel:
    """Keys and shapes must match exactly. PEFT alone would warn and give the base model."""
    misfit = _misfit(tuned, folder)
    expected = get_peft_model_state_dict(tuned, save_embedding_layers=False)
    for key in sorted(expected.keys() | tensors.keys()):
        if key not in tensors or key not in expected or tensors[key].shape != expected[key].shape:
            tuned.unload()
            given, wanted = (list(side[key].shape) if key in side else "absent" for side in (tensors, expected))
            raise UserError(f"{misfit}: {key} is {given} in the adapter and {wanted} in the model")
    set_peft_model_state_dict(tuned, tensors)
    return tuned


def _misfit(model: PreTrainedModel | PeftModel, folder: Path) -> str:
    return f"the adapter in {folder} does not fit this {model.config.model_type} model"
