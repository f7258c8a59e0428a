"""Gives memory back to the system, once a step, a request or an old model has freed it."""

import ctypes
import threading
import time

import pyarrow as pa

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_RELEASE_SECONDS = 2
# glibc gives a block of this size back when it is freed. Left alone, it raises the size to that of the largest so far,
# and then keeps up to 64 MiB for each thread.
_LARGE_BLOCK_BYTES = 4 << 20
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def release_memory() -> None:
    """Gives back what Arrow's allocator and glibc's hold free now."""
    pa.default_memory_pool().release_unused()
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def keep_releasing_memory() -> None:
    """From now until the process ends, a thread calls `release_memory` every few seconds."""
    if not _IS_GLIBC:
        return
    _LIBC.mallopt(_M_TRIM_THRESHOLD, _LARGE_BLOCK_BYTES)
    _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own allocator keeps freed memory while it is idle.
    threading.Thread(target=_release_forever, daemon=True).start()


def _release_forever() -> None:
    while True:
        time.sleep(_RELEASE_SECONDS)
        release_memory()
