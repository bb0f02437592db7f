"""What DeepSpeed needs beyond what `Trainer` gives it. The launcher chooses the stage; the recipe chooses the rest."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch


def override_launcher(bf16: bool) -> None:
    """A launcher's saved configuration must not change the precision, the accumulation or the clipping."""
    for name in ("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "ACCELERATE_GRADIENT_CLIPPING"):
        os.environ.pop(name, None)
    if "ACCELERATE_MIXED_PRECISION" in os.environ:
        os.environ["ACCELERATE_MIXED_PRECISION"] = "bf16" if bf16 else "no"


def config(bf16: bool) -> dict[str, Any]:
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
        "checkpoint": {"use_node_local_storage": True},
    }


def shard(model: Any, dtype: torch.dtype) -> None:
    """For ZeRO-3: move the weights to the ranks' devices a slice each, so that no device ever holds them all."""
    import deepspeed

    deepspeed.zero.Init(module=_parameters_to(model, dtype), dtype=dtype)


def _parameters_to(model: Any, dtype: torch.dtype) -> Any:
    for parameter in model.parameters():  # not the buffers: rotary frequencies must stay in fp32
        parameter.data = parameter.data.to(dtype)
    return model


def full_weights(trained: Mapping[str, torch.nn.Parameter]) -> dict[str, torch.Tensor]:
    """The optimiser's fp32 weights, gathered from all ranks."""
    from deepspeed.utils import safe_get_full_fp32_param

    return {name: safe_get_full_fp32_param(parameter).detach().cpu().clone() for name, parameter in trained.items()}


def save(engine: Any, folder: Path) -> None:
    engine.save_checkpoint(str(folder), exclude_frozen_parameters=True)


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
