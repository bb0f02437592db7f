"""When freed memory goes back to the system."""

import ctypes
import gc
import platform
import sys

from vcog_train.process import owns_process

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and faulting it in again takes a quarter of a CPU step.

    This cannot be undone, so it is only for a process of our own.
    """
    if owns_process() and (mallopt := getattr(_GLIBC, "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_THRESHOLD, 2**28)


def release_freed_memory() -> None:
    """Between one model and the next, and now and then in a long job, whose packs leave gaps of every size."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if malloc_trim := getattr(_GLIBC, "malloc_trim", None):
        malloc_trim(0)
