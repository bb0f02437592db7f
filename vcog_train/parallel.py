"""Ordered maps over worker processes, which hold only a few results at a time."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK = 16
MAX_WORKERS = 16
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

_function: Callable[[Any], Any]  # in a worker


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
    chunks = iter(lambda: list(islice(items, CHUNK)), [])
    with closing(in_workers(partial(_map_chunk, function), chunks, workers)) as results:
        for chunk in results:
            yield from chunk


def in_workers(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Each worker is sent `function` once, and keeps two items ahead."""
    # Forking a process that has loaded torch can deadlock, and spawning runs a user's script again. loky does neither.
    from loky import ProcessPoolExecutor, wrap_non_picklable_objects

    sent = (os.getpid(), wrap_non_picklable_objects(function))
    with ProcessPoolExecutor(workers, initializer=_start_worker, initargs=sent, env=_ONE_THREAD) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(_call, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _call(item: object) -> object:
    return _function(item)


def _map_chunk(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def _start_worker(parent: int, function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent may finish an update before it stops
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
