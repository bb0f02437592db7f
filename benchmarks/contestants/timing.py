"""What all contestants share. Imports nothing of vcog-train, since a peer may run in an environment of its own."""

import gc
import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch


def read_job() -> dict[str, Any]:
    return json.loads(Path(sys.argv[1]).read_text())


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def report(**result: Any) -> None:
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else on_cpu
    Path(sys.argv[1]).with_suffix(".result").write_text(json.dumps(result | {"peak_gib": peak / 2**30}))


def sweep(attempt: Callable[[int], dict[str, Any]], sizes: list[int]) -> dict[int, float]:
    """Seconds for the last update at each batch size that fits. The updates before it warm the kernels up."""
    seconds = {}
    for size in sizes:
        with suppress(torch.OutOfMemoryError):
            seconds[size] = attempt(size)["updates"][-1]
        gc.collect()
        torch.cuda.empty_cache()
    return seconds


def timed_training(trainer: Any) -> dict[str, Any]:
    """Trains with a `transformers.Trainer`, and returns each update's seconds and loss."""
    from transformers import TrainerCallback

    times = []

    class Clock(TrainerCallback):
        def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
            times.append(now())

        on_step_end = on_train_begin

    trainer.add_callback(Clock())
    trainer.train()
    losses = [float(entry["loss"]) for entry in trainer.state.log_history if "loss" in entry]
    return {"updates": [end - start for start, end in pairwise(times)], "losses": losses}
