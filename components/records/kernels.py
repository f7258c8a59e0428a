"""What the compiled loops share: read-only views of their input, and copying and comparing bytes."""

from typing import Any

import numpy as np

from ..system.private.numba_parts import inlined, load8, store8


def readonly_view(buffer: Any, dtype: Any = np.uint8) -> np.ndarray:
    """A read-only array over `buffer`. Kernels always get their input so, or each would be compiled twice."""
    array = np.frombuffer(b"" if buffer is None else buffer, dtype)
    array.flags.writeable = False
    return array


@inlined
def copy_bytes(source: np.ndarray, start: int, count: int, target: np.ndarray, at: int) -> int:
    """Copies `count` bytes, and returns where they end. `target` must have eight bytes to spare."""
    if start + count + 8 <= len(source):
        store8(target, at, load8(source, start))
        step = 8
        while step < count:
            store8(target, at + step, load8(source, start + step))
            step += 8
    else:
        for step in range(count):
            target[at + step] = source[start + step]
    return at + count


@inlined
def same_bytes(left: np.ndarray, start: int, right: np.ndarray, other: int, count: int) -> bool:
    step = 0
    while step + 8 <= count:
        if load8(left, start + step) != load8(right, other + step):
            return False
        step += 8
    while step < count:
        if left[start + step] != right[other + step]:
            return False
        step += 1
    return True
