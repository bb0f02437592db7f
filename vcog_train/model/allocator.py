"""When freed memory goes back to the system."""

import ctypes
import gc
import platform
import sys

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a quarter of a CPU step."""
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(trim_threshold, 2**31 - 1)
        _GLIBC.mallopt(mmap_threshold, 2**28)


def release_freed_memory() -> None:
    """Between one model and the next, and now and then in a long job, whose packs leave gaps of every size."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
