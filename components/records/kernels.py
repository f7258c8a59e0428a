"""What the kernels (loops that Numba compiles) share: read-only views of their input, and copying and comparing bytes.

Two idioms recur in kernels. An index is made `np.uint64` to spare Numba's check for negative indexes. A constant
argument is made `np.int64`, as Numba would otherwise compile the called kernel again for each literal value.
"""

from typing import Any

import numpy as np

from ..system.private.numba_parts import inlined, load8, store8


def readonly_view(buffer: Any, dtype: Any = np.uint8) -> np.ndarray:
    """A read-only array over `buffer`, or an empty one for None.

    Numba compiles a kernel once for writable input and once for read-only input, so kernels always get the latter.
    """
    if buffer is None:
        buffer = b""
    array = np.frombuffer(buffer, dtype)
    array.flags.writeable = False
    return array


@inlined
def copy_bytes(source: np.ndarray, start: int, count: int, target: np.ndarray, target_start: int) -> int:
    """Copies `count` bytes, and returns where they end in `target`. Up to 8 bytes after that are overwritten too."""
    if start + count + 8 <= len(source):
        store8(target, target_start, load8(source, start))
        step = 8
        while step < count:
            store8(target, target_start + step, load8(source, start + step))
            step += 8
    else:
        for step in range(count):
            target[target_start + step] = source[start + step]
    return target_start + count


@inlined
def same_bytes(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, count: int) -> bool:
    """Whether the `count` bytes at these two places are equal."""
    step = 0
    while step + 8 <= count:
        if load8(left, left_start + step) != load8(right, right_start + step):
            return False
        step += 8
    while step < count:
        if left[left_start + step] != right[right_start + step]:
            return False
        step += 1
    return True
