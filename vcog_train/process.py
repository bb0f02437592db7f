"""Whether this process is ours. Only then may we set its signal handlers, its allocator or others' logging."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_OWNED = ContextVar("owned", default=False)


@contextmanager
def owning_process() -> Iterator[None]:
    """For the command line. A notebook or another program that calls us keeps its process as it is."""
    token = _OWNED.set(True)
    try:
        yield
    finally:
        _OWNED.reset(token)


def owns_process() -> bool:
    return _OWNED.get()
