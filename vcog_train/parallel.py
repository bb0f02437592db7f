"""An ordered map over all cores that holds only a few chunks at a time."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK = 16
MAX_WORKERS = 16
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Generator[Result, None, None]:
    """`count` is about how many items there are: a few are not worth starting processes for."""
    workers, items = min(available_cores(), MAX_WORKERS, count // (4 * CHUNK)), iter(items)
    if workers < 2:
        yield from map(function, items)
        return
    # Forking a process that has loaded torch can deadlock, and spawning runs a user's script again. loky does neither.
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD) as pool:
        pending: deque[Future[list[Result]]] = deque()
        while chunk := list(islice(items, CHUNK)):
            pending.append(pool.submit(_map_chunk, function, chunk))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _map_chunk(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
