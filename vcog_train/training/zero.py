"""What DeepSpeed needs beyond what `Trainer` gives it. The launcher chooses the stage; the recipe chooses the rest."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from vcog_train import compat
from vcog_train.errors import UserError

if TYPE_CHECKING:
    from deepspeed import DeepSpeedEngine


def config(bf16: bool, one_disk: bool) -> dict[str, object]:
    from accelerate.utils import DeepSpeedPlugin

    sharding = DeepSpeedPlugin().deepspeed_config["zero_optimization"]
    # The default buckets take 1 GB each on every rank, for gradients that are a fraction of that.
    buckets: dict[str, object] = {"reduce_bucket_size": 20_000_000, "allgather_bucket_size": 20_000_000}
    return {
        "zero_optimization": buckets | sharding,
        "bf16": {"enabled": bf16},
        "data_types": {"grad_accum_dtype": "fp32"},
        "train_batch_size": "auto",
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "gradient_clipping": "auto",
        "zero_force_ds_cpu_optimizer": False,
        "checkpoint": {"use_node_local_storage": not one_disk},  # on one disk, all nodes would write the same file
    }


def shard(model: torch.nn.Module, dtype: torch.dtype, device: torch.device) -> None:
    """For ZeRO-3: move the weights to the ranks' devices a slice each, so that no device ever holds them all."""
    import deepspeed

    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    for buffer in model.buffers():  # unsharded and in their own precision: rotary frequencies must stay in fp32
        buffer.data = buffer.data.to(device)
    deepspeed.zero.Init(module=model, dtype=dtype)


def full_weights(trained: Mapping[str, torch.nn.Parameter]) -> dict[str, torch.Tensor]:
    """The optimiser's fp32 weights, gathered from all ranks."""
    from deepspeed.utils import safe_get_full_fp32_param

    return {name: safe_get_full_fp32_param(parameter).detach().cpu().clone() for name, parameter in trained.items()}


def save(engine: "DeepSpeedEngine", folder: Path, write: Callable[[object, Path], None], is_writer: bool) -> None:
    tag = compat.save_zero_checkpoint(engine, folder, write)
    if is_writer:
        compat.make_zero_checkpoint_local(folder, tag, torch.distributed.get_world_size())


def require_own_shard(folder: Path, rank: int) -> None:
    if not compat.has_zero_shard(folder, rank):
        raise UserError(f"{folder} holds other ranks' state, not that of rank {rank}: give each machine its old rank")


@contextmanager
def loading_safely() -> Iterator[None]:
    """DeepSpeed would unpickle anything in a checkpoint. Here it gets tensors and its own few plain classes."""
    with (
        compat.environment({"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1"}),
        torch.serialization.safe_globals([*compat.zero_checkpoint_classes()]),
    ):
        yield
