"""Weights that other trainers tune beside LoRA and save in a file of their own, such as ms-swift's vit.safetensors."""

import zipfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from transformers import PreTrainedModel

from vcog_train.errors import UserError, first_line
from vcog_train.runs.model_files import NOT_WEIGHTS, PICKLED_FILES, WEIGHT_FILES

_FULL_MODEL_FILES = ("model.safetensors", "model-*-of-*", "pytorch_model.bin", "pytorch_model-*-of-*")
_CONVERT = (
    'python -c "import sys, torch, safetensors.torch as s; '
    "s.save_file({k: v.clone() for k, v in torch.load(sys.argv[1], 'cpu', weights_only=True).items()}, sys.argv[2])\""
)
# The prefixes of parameters' names before transformers 4.52, and now.
_OLD_PREFIXES = (
    ("", "model."),
    ("model.", "model.language_model."),
    ("language_model.model.", "model.language_model."),
    ("language_model.lm_head.", "lm_head."),
)


def extra_files(adapter: Path) -> list[Path]:
    """The safetensors files of tuned weights beside an adapter. Weights in any other form are refused."""
    files = []
    for path in sorted(filter(Path.is_file, adapter.iterdir())):
        if _is_any(path, [*NOT_WEIGHTS, "adapter_model.safetensors"]):
            continue
        if _is_any(path, _FULL_MODEL_FILES):
            raise UserError(
                f"{adapter} holds an adapter and also a whole model's {path.name}, which may have the adapter merged "
                "in: put the one that you mean in a folder of its own"
            )
        if _is_any(path, WEIGHT_FILES) and _shapes(path):
            files.append(path)
        converted = path.with_suffix(".safetensors")
        if _is_any(path, PICKLED_FILES) and not converted.is_file() and not _is_empty_pickle(path):
            raise UserError(
                f"{path} may hold weights that were tuned with the adapter, and pickled files are never loaded. If it "
                f"does not, move it away. If it does, run in that folder: {_CONVERT} {path.name} {converted.name}"
            )
    return files


def extra_places(model: PreTrainedModel, adapter: Path) -> dict[Path, dict[str, torch.Tensor]]:
    """For each file and key, the one tensor of the model that it replaces. The model needs no storage for this."""
    tensors = model.state_dict(keep_vars=True)
    places: dict[Path, dict[str, torch.Tensor]] = {}
    taken: dict[str, str] = {}
    for path in extra_files(adapter):
        misfit = f"{path}, beside the adapter, does not fit this {model.config.model_type} model"
        for key, shape in _shapes(path).items():
            names = _names_now(key) & tensors.keys()
            if len(names) != 1:
                raise UserError(
                    f"{misfit}: {key} names {'several' if names else 'none'} of its weights. "
                    "If the file is no part of the adapter, move it away"
                )
            (name,) = names
            if shape != list(tensors[name].shape):
                raise UserError(f"{misfit}: {key} is {shape} in the file and {list(tensors[name].shape)} in the model")
            if name in taken:
                raise UserError(f"{path} and {taken[name]} both hold {name}: keep only the adapter's own file")
            taken[name] = path.name
            places.setdefault(path, {})[key] = tensors[name]
    return places


@torch.no_grad()
def load_extra_weights(model: PreTrainedModel, adapter: Path) -> None:
    """Overwrites the model's own weights, so it serves no other adapter afterwards."""
    filled: dict[int, str] = {}
    for path, places in extra_places(model, adapter).items():
        with safe_open(path, "pt") as file:
            for key, place in places.items():
                tensor = file.get_tensor(key).to(place)
                if id(place) in filled and not torch.equal(place, tensor):
                    raise UserError(f"{path} has different {key} and {filled[id(place)]}, which this model ties")
                filled[id(place)] = key
                place.copy_(tensor)


def _names_now(key: str) -> set[str]:
    """Trainers save the names that parameters have inside PEFT's wrappers."""
    name = key.removeprefix("base_model.model.").replace(".base_layer.", ".")
    return {name, *(new + name.removeprefix(old) for old, new in _OLD_PREFIXES if name.startswith(old))}


def _shapes(path: Path) -> dict[str, list[int]]:
    try:
        with safe_open(path, "pt") as file:
            return {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise UserError(f"{path}, beside the adapter, is corrupt: {first_line(error)}") from None


def _is_empty_pickle(path: Path) -> bool:
    """Trainers write their file even if only LoRA was tuned. `torch.save` makes a zip, with tensors under data/."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return False
    return any(name.endswith("/data.pkl") for name in names) and not any(fnmatch(name, "*/data/*") for name in names)


def _is_any(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)
