"""The processes of one job, and the little that they tell each other outside the model."""

import logging
import os
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import torch
import torch.distributed as dist

from vcog_train import compat
from vcog_train.errors import UserError, first_line
from vcog_train.files import PROBE
from vcog_train.process import owns_process

log = logging.getLogger(__name__)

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
    group: dist.ProcessGroup | None = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def backend(self) -> str:
        return f"zero{self.zero_stage}" if self.zero_stage is not None else "ddp" if self.size > 1 else "single"

    def gather(self, value: Value) -> list[Value]:
        if self.size == 1:
            return [value]
        values = [value] * self.size  # each is overwritten
        dist.all_gather_object(values, value, self.group)
        return values

    def wait(self) -> None:
        self.gather(None)

    def require_same(self, facts: Mapping[str, object]) -> None:
        """Ranks that were given different work would hang, or average gradients that do not belong together."""
        first, *others = self.gather(facts)
        if differing := [name for name in first if any(other.get(name) != first[name] for other in others)]:
            raise UserError(f"the machines of this job differ in {' and '.join(differing)}")

    def sharing(self, folder: Path) -> list[int]:
        """The ranks for which `folder` is the same place as for this one. The first of them looks after it."""
        if self.size == 1:
            return [0]
        job = self.gather(uuid.uuid4().hex)[0]
        probes = [folder / f"{PROBE}{job}-{rank}" for rank in range(self.size)]
        with self.together():
            folder.mkdir(parents=True, exist_ok=True)
            probes[self.rank].touch()
        sharers = [rank for rank, probe in enumerate(probes) if probe.exists()]
        self.wait()
        probes[self.rank].unlink()
        return sharers

    @contextmanager
    def together(self) -> Iterator[None]:
        """No rank goes past this block until all are through it, and one rank's refusal becomes everyone's.

        The block must hold no collective: a rank that failed before it would leave the others waiting there.
        """
        try:
            yield
        except (UserError, OSError) as error:
            self.gather(error)
            raise
        outcomes: list[Exception | None] = self.gather(None)
        if errors := [outcome for outcome in outcomes if outcome is not None]:
            raise errors[0]


@cache
def start_ranks() -> Ranks:
    """Join the job that `accelerate launch` or `torchrun` started, if any."""
    size, device = int(os.environ.get("WORLD_SIZE", 1)), _own_device()
    if _is_set("ACCELERATE_USE_FSDP"):
        raise UserError("FSDP is not supported: use one of `vcog configs`, such as zero3")
    with deepspeed_on(device):
        stage = _zero_stage() if _is_set("ACCELERATE_USE_DEEPSPEED") else None
    if "RANK" not in os.environ:
        if stage or size > 1:
            raise UserError("DeepSpeed and WORLD_SIZE need a launcher: use `accelerate launch --config_file ...`")
        if under_accelerate() and "MASTER_ADDR" in os.environ:
            log.warning('Accelerate started one process only. For more, add --config_file "$(vcog configs ddp)".')
    if size == 1 and not stage:
        return Ranks(device=device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=STEP_TIMEOUT)
    group = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=_WAIT_TIMEOUT))
    if stage:
        with deepspeed_on(device):
            compat.init_deepspeed()
    if owns_process():
        _hide_false_alarms()
    return Ranks(dist.get_rank(), size, int(os.environ.get("LOCAL_WORLD_SIZE", size)), device, stage, group)


def end_ranks() -> None:
    """For a job that went well. After a failure this could wait for a rank that is gone."""
    if dist.is_initialized():
        start_ranks().wait()
        start_ranks.cache_clear()
        dist.destroy_process_group()


def deepspeed_on(device: torch.device) -> AbstractContextManager[None]:
    """Around whatever may import DeepSpeed, as Accelerate does wherever it is installed. It would guess the device."""
    return compat.environment({"DS_ACCELERATOR": os.environ.get("DS_ACCELERATOR", device.type)})


def under_accelerate() -> bool:
    return "ACCELERATE_MIXED_PRECISION" in os.environ


def _hide_false_alarms() -> None:
    """The libraries' remarks to each other, some of which come once for each layer of each step."""
    warnings.filterwarnings("ignore", r"`(torch\.distributed\.\w+|broadcast_buffers)` is deprecated", FutureWarning)
    logging.getLogger("accelerate.accelerator").addFilter(lambda entry: "steps mismatch" not in entry.getMessage())


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("true", "1")


def _own_device() -> torch.device:
    if not torch.cuda.is_available() or _is_set("ACCELERATE_USE_CPU"):
        return torch.device("cpu")
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if processes > gpus:
        raise UserError(f"{processes} processes were started on a machine with {gpus} GPUs: lower --num_processes")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    return device


def _zero_stage() -> int:
    from accelerate.utils import DeepSpeedPlugin

    try:
        stage = int(DeepSpeedPlugin().zero_stage)
    except (ValueError, ImportError) as error:
        raise UserError(f"cannot use this DeepSpeed configuration: {first_line(error)}") from None
    if stage not in (2, 3):
        raise UserError(f"ZeRO stage {stage} is not supported: use stage 2 or 3, or DDP")
    return stage
