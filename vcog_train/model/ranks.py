"""The processes of one job, and the little that they tell each other outside the model."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from vcog_train.errors import UserError, first_line

Value = TypeVar("Value")

STEP_TIMEOUT = timedelta(minutes=5)  # for the model's own collectives
_WAIT_TIMEOUT = timedelta(days=1)  # a rank may wait while another downloads a model or asks a teacher


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    on_this_machine: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    zero_stage: int | None = None
    # Gloo even beside GPUs: it makes no GPU wait, and it notices a dead peer at once.
    group: Any = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def backend(self) -> str:
        return f"zero{self.zero_stage}" if self.zero_stage is not None else "ddp" if self.size > 1 else "single"

    def gather(self, value: Value) -> list[Value]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value, self.group)
        return values

    def wait(self) -> None:
        self.gather(None)

    def sharing(self, folder: Path) -> list[int]:
        """The ranks for which `folder` is the same place as for this one. The first of them looks after it."""
        if self.size == 1:
            return [0]
        job = self.gather(uuid.uuid4().hex)[0]
        probes = [folder / f".probe-{job}-{rank}" for rank in range(self.size)]
        folder.mkdir(parents=True, exist_ok=True)
        probes[self.rank].touch()
        self.wait()
        sharers = [rank for rank, probe in enumerate(probes) if probe.exists()]
        self.wait()
        probes[self.rank].unlink()
        return sharers

    @contextmanager
    def together(self) -> Iterator[None]:
        """No rank goes past this block until all are through it, and one rank's refusal becomes everyone's."""
        try:
            yield
        except (UserError, OSError) as error:
            self.gather(error)
            raise
        for problem in filter(None, self.gather(None)):
            raise problem


@cache
def start_ranks() -> Ranks:
    """Join the job that `accelerate launch` or `torchrun` started, if any."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    deepspeed = os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true"
    if os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true":
        raise UserError("FSDP is not supported: use one of `vcog configs`, such as zero3")
    on_gpu = torch.cuda.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true"
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    elif size > 1 and not deepspeed:
        os.environ["ACCELERATE_USE_CPU"] = "true"  # without it, Accelerate runs unsynchronised copies
    if size == 1 and not deepspeed:
        return Ranks(device=device)
    stage = _zero_stage() if deepspeed else None
    if "RANK" not in os.environ:
        raise UserError("DeepSpeed needs a launcher: use `accelerate launch --config_file ...`")
    dist.init_process_group("nccl" if on_gpu else "gloo", timeout=STEP_TIMEOUT)
    group = dist.new_group(backend="gloo", timeout=_WAIT_TIMEOUT)
    return Ranks(dist.get_rank(), size, int(os.environ.get("LOCAL_WORLD_SIZE", size)), device, stage, group)


def _zero_stage() -> int:
    from accelerate.utils import DeepSpeedPlugin

    try:
        return int(DeepSpeedPlugin().zero_stage)
    except (ValueError, ImportError) as error:
        raise UserError(f"cannot use this DeepSpeed configuration: {first_line(error)}") from None
