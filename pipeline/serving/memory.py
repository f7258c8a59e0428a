"""Gives memory that requests and old versions have freed back to the system."""

import ctypes
import threading
import time

import pyarrow as pa

_RELEASE_SECONDS = 2
# glibc gives a block of this size back when it is freed. Left alone, it raises the size to that of the largest so far,
# and then keeps up to 64 MiB for each thread.
_LARGE_BLOCK_BYTES = 4 << 20
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_releasing_memory() -> None:
    """From now until the process ends, a thread does so every few seconds. Without glibc, nothing happens."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    libc.mallopt(_M_TRIM_THRESHOLD, _LARGE_BLOCK_BYTES)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own allocator keeps freed memory while it is idle.

    def release() -> None:
        while True:
            time.sleep(_RELEASE_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=release, daemon=True).start()
