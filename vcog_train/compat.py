"""All that we use of torch, transformers, PEFT, bitsandbytes and DeepSpeed beyond what they document.

A new release may change any of it without notice. tests/model/test_compat.py then fails, so run that file before
raising a bound in pyproject.toml. A speed-up whose private call is gone steps aside.
"""

import importlib.util
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import torch

from vcog_train.process import owns_process

if TYPE_CHECKING:
    from deepspeed import DeepSpeedEngine
    from peft.tuners.lora import LoraLayer
    from transformers import TrainingArguments

Forward = Callable[[torch.Tensor], torch.Tensor]
Value = TypeVar("Value")


@contextmanager
def _entries(target: MutableMapping[str, Value], values: Mapping[str, Value]) -> Iterator[None]:
    before = {name: target[name] for name in values if name in target}
    target.update(values)
    try:
        yield
    finally:
        for name in values:
            target.pop(name, None)
        target.update(before)


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Some settings of these libraries exist only as environment variables. None unsets one for the block."""
    with _entries(os.environ, {name: value or "" for name, value in values.items()}):
        for name, value in values.items():
            if value is None:
                del os.environ[name]
        yield


# torch


def cpu_has_bf16() -> bool:
    probe = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return probe is not None and probe()


@cache
def onednn_has_bf16() -> bool:
    probe = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", None)
    return probe is not None and torch.backends.mkldnn.is_available() and probe()


def onednn_can_pack() -> bool:
    return hasattr(torch.ops.mkldnn, "_reorder_linear_weight") and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def packed_linear(layer: torch.nn.Linear, with_gelu: bool) -> Forward:
    """The layer, and perhaps a tanh GELU after it, on a copy of its weight in oneDNN's own layout."""
    weight, bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach()), layer.bias
    activation, algorithm = ("gelu", "tanh") if with_gelu else ("none", "")
    return lambda states: torch.ops.mkldnn._linear_pointwise(states, weight, bias, activation, [], algorithm)


def replace_forward(module: torch.nn.Module, forward: Forward) -> None:
    """On this one module, which keeps its class, its parameters and its hooks."""
    module.forward = forward


def is_forward_replaced(module: torch.nn.Module) -> bool:
    return "forward" in vars(module)


def restore_forward(module: torch.nn.Module) -> Forward:
    """Returns the replacement."""
    return vars(module).pop("forward")


# transformers


def linear_and_tanh_gelu(mlp: torch.nn.Module) -> tuple[torch.nn.Module, torch.nn.Module] | None:
    """The first two layers of an MLP like SigLIP's, where nothing else reads the first one's output."""
    linear, activation = getattr(mlp, "fc1", None), getattr(mlp, "activation_fn", None)
    if linear is None or activation is None or type(activation).__name__ != "GELUTanh":
        return None
    return linear, activation


def forbid_data_parallel(arguments: "TrainingArguments") -> None:
    """Trainer would use DataParallel in one process that sees several GPUs."""
    arguments._n_gpu = min(arguments.n_gpu, 1)


class TrainerHooks:
    """Goes before `Trainer` among a class's bases, and turns Trainer's private hooks into these three methods."""

    def end_step(self) -> None:
        """After the callbacks have said whether to log, evaluate and save, and before any of it is done."""
        raise NotImplementedError

    def write_checkpoint(self) -> None:
        raise NotImplementedError

    def load_weights(self, resume_folder: Path) -> None:
        raise NotImplementedError

    def _maybe_log_save_evaluate(self, *args: object, **kwargs: object) -> None:
        self.end_step()
        super()._maybe_log_save_evaluate(*args, **kwargs)  # type: ignore[misc]

    def _save_checkpoint(self, model: torch.nn.Module, trial: object) -> None:
        self.write_checkpoint()

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: torch.nn.Module | None = None) -> None:
        self.load_weights(Path(resume_from_checkpoint))

    def _load_rng_state(self, checkpoint: str | None) -> None:
        """Our checkpoints hold none, since each pack seeds its own dropout."""


# PEFT


class LoraWeights(NamedTuple):
    base: torch.nn.Linear
    down: torch.Tensor  # [rank, in]
    up: torch.Tensor  # [out, rank]
    scale: float


def lora_weights(layer: "LoraLayer") -> LoraWeights:
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return LoraWeights(layer.base_layer, down, up, layer.scaling["default"])


def is_plain_lora(layer: "LoraLayer | torch.nn.Module") -> bool:
    """Whether it computes `base(x) + scale * up(down(x))`, dropout aside, on a base that is not quantised."""
    from peft.tuners.lora import Linear

    if type(layer) is not Linear:
        return False
    lora: LoraLayer = layer
    is_active = not (lora.disable_adapters or lora.merged)
    has_extras = bool(lora.lora_variant) or lora.lora_B["default"].bias is not None
    return type(lora.base_layer) is torch.nn.Linear and is_active and not has_extras


def has_lora_dropout(layer: "LoraLayer") -> bool:
    return not isinstance(layer.lora_dropout["default"], torch.nn.Identity)


def keep_lora_input_dtype(layer: "LoraLayer") -> None:
    """PEFT would copy each input to its weights' fp32, only for autocast to turn the copy back into bf16."""
    layer.cast_input_dtype_enabled = False


# bitsandbytes


def import_bitsandbytes_offline() -> None:
    """PEFT imports it wherever it is installed, and on some CPUs it then asks the Hub for a kernel to run."""
    if "bitsandbytes" in sys.modules or not importlib.util.find_spec("bitsandbytes"):
        return
    logger = logging.getLogger("bitsandbytes")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it reports the kernel that it could not get
    try:
        with _entries(sys.modules, {"kernels": None}):  # type: ignore[misc]  # None makes an import fail
            importlib.import_module("bitsandbytes")
    finally:
        if not owns_process():
            logger.setLevel(level)


def keep_four_bit_layout(model: torch.nn.Module) -> None:
    """In eval mode on some CPUs, bitsandbytes would repack its weights for a coarser kernel that has no backward."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False  # type: ignore[assignment]


# DeepSpeed


def init_deepspeed() -> None:
    """On a CPU it would compile an extension that only its inference engine uses."""
    import deepspeed

    with _entries(vars(importlib.import_module("deepspeed.comm.torch")), {"build_shm_op": lambda: None}):
        deepspeed.init_distributed()


def local_numel(parameter: torch.nn.Parameter) -> int:
    """How many of its elements this rank holds: all, or under ZeRO-3 a shard."""
    return getattr(parameter, "ds_tensor", parameter).numel()


def save_zero_checkpoint(engine: "DeepSpeedEngine", folder: Path, write: Callable[[object, Path], None]) -> str:
    """Saves with `write` in place of `torch.save`, and returns the name of the subfolder that it made."""
    tag = f"global_step{engine.global_steps}"
    with _entries(vars(engine.checkpoint_engine), {"save": lambda state_dict, path: write(state_dict, Path(path))}):
        engine.save_checkpoint(str(folder), tag, save_latest=False, exclude_frozen_parameters=True)
    return tag


def make_zero_checkpoint_local(folder: Path, tag: str, world_size: int) -> None:
    """Lets a machine resume from its own disk, where DeepSpeed expects one that all machines share."""
    (folder / "latest").write_text(tag)  # DeepSpeed would write it on the first machine only, and needs it on each
    # A rank reads only its own shard, but not unless the other machines' seem to be there too.
    shard = next((folder / tag).glob("*_optim_states.pt"))
    for rank in range(world_size):
        shard.with_name(re.sub(r"pp_rank_\d+", f"pp_rank_{rank}", shard.name)).touch()


def has_zero_shard(folder: Path, rank: int) -> bool:
    return any(shard.stat().st_size for shard in folder.glob(f"*/*pp_rank_{rank}_*_optim_states.pt"))


def zero_checkpoint_classes() -> list[type]:
    """What DeepSpeed pickles into a checkpoint besides tensors and plain values."""
    from deepspeed.runtime.fp16.loss_scaler import LossScaler
    from deepspeed.runtime.zero.config import ZeroStageEnum
    from deepspeed.utils.tensor_fragment import fragment_address

    return [LossScaler, ZeroStageEnum, fragment_address]
