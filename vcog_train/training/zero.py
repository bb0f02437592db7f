"""What DeepSpeed needs beyond what `Trainer` gives it. The launcher chooses the stage; the recipe chooses the rest."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from vcog_train.errors import UserError


def override_launcher(bf16: bool) -> None:
    """A launcher's saved configuration must not change the precision, the accumulation or the clipping."""
    for name in ("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "ACCELERATE_GRADIENT_CLIPPING"):
        os.environ.pop(name, None)
    if "ACCELERATE_MIXED_PRECISION" in os.environ:
        os.environ["ACCELERATE_MIXED_PRECISION"] = "bf16" if bf16 else "no"


def config(bf16: bool, one_disk: bool) -> dict[str, Any]:
    from accelerate.utils import DeepSpeedPlugin

    sharding = DeepSpeedPlugin().deepspeed_config["zero_optimization"]
    os.environ.pop("ACCELERATE_DEEPSPEED_CONFIG_FILE", None)
    os.environ.pop("ACCELERATE_CONFIG_DS_FIELDS", None)
    # The default buckets take 1 GB each on every rank, for gradients that are a fraction of that.
    buckets = {"reduce_bucket_size": 20_000_000, "allgather_bucket_size": 20_000_000}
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


def shard(model: Any, dtype: torch.dtype, device: torch.device) -> None:
    """For ZeRO-3: move the weights to the ranks' devices a slice each, so that no device ever holds them all."""
    import deepspeed

    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    for buffer in model.buffers():  # whole and in their own precision: rotary frequencies must stay in fp32
        buffer.data = buffer.data.to(device)
    deepspeed.zero.Init(module=model, dtype=dtype)


def full_weights(trained: Mapping[str, torch.nn.Parameter]) -> dict[str, torch.Tensor]:
    """The optimiser's fp32 weights, gathered from all ranks."""
    from deepspeed.utils import safe_get_full_fp32_param

    return {name: safe_get_full_fp32_param(parameter).detach().cpu().clone() for name, parameter in trained.items()}


def save(engine: Any, folder: Path, write: Callable[[Any, Path], None], is_writer: bool) -> None:
    tag = f"global_step{engine.global_steps}"
    with patch.object(engine.checkpoint_engine, "save", lambda state_dict, path: write(state_dict, Path(path))):
        engine.save_checkpoint(str(folder), tag, save_latest=False, exclude_frozen_parameters=True)
    if is_writer:
        (folder / "latest").write_text(tag)  # DeepSpeed would write it on the first machine only, and needs it on each
        # A rank reads only its own shard, but not unless the other machines' seem to be there too.
        shard = next((folder / tag).glob("*_optim_states.pt"))
        for rank in range(engine.world_size):
            shard.with_name(re.sub(r"pp_rank_\d+", f"pp_rank_{rank}", shard.name)).touch()


def require_own_shard(folder: Path, rank: int) -> None:
    if not any(shard.stat().st_size for shard in folder.glob(f"*/*pp_rank_{rank}_*_optim_states.pt")):
        raise UserError(f"{folder} holds other ranks' state, not that of rank {rank}: give each machine its old rank")


@contextmanager
def loading_safely() -> Iterator[None]:
    """DeepSpeed would unpickle anything in a checkpoint. Here it gets tensors and its own few plain records."""
    from deepspeed.runtime.fp16.loss_scaler import LossScaler
    from deepspeed.runtime.zero.config import ZeroStageEnum
    from deepspeed.utils.tensor_fragment import fragment_address

    with (
        patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"),
        torch.serialization.safe_globals([LossScaler, ZeroStageEnum, fragment_address]),
    ):
        yield
