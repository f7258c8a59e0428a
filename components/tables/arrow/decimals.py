"""Gives decimals and float32s the values that their text has, since a row's split follows from those values."""

import numpy as np
import pyarrow as pa

from ...records.kernels import readonly_view
from ...records.rows import binary_array
from ...system.private.numba_parts import double_bits, kernel

_POWERS = np.array([float(10**power) for power in range(23)])  # A float64 holds these exactly.


@kernel
def _shorten(singles: np.ndarray, out: np.ndarray) -> None:
    """Leaves NaN where the powers of ten that it would need are not exact."""
    for at in range(len(singles)):
        value = np.float64(singles[at])
        out[at] = value if value == 0 or np.isinf(value) else np.nan
        if 1e-12 < abs(value) < 1e22:
            twos = np.int64(double_bits(abs(value)) >> np.uint64(52)) - 1023
            # The power of ten of the first digit is `tens`, or one more.
            tens = twos * 1233 >> 12
            for places in range(4 - tens, 10 - tens):
                scale = _POWERS[abs(places)]
                near = np.rint(value * scale) / scale if places >= 0 else np.rint(value / scale) * scale
                if np.float32(near) == singles[at]:
                    out[at] = near
                    break


def shortest_doubles(singles: np.ndarray) -> np.ndarray:
    """For each float32, the float64 of the shortest decimal that stands for it: 0.1, and not 0.10000000149."""
    _shorten(singles, doubles := np.empty(len(singles)))
    if (rest := np.isnan(doubles) & ~np.isnan(singles)).any():
        doubles[rest] = pa.array(singles[rest]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return doubles


@kernel
def _spell(words: np.ndarray, scale: int, work: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Each row of `words` is an integer in two's complement, as 32-bit words from the lowest."""
    at = offsets[0] = 0
    for row in range(len(words)):
        is_negative, top = words[row, -1] >> 31 == 1, -1
        carry = np.int64(is_negative)
        for word in range(len(work)):
            carry += np.int64(words[row, word]) ^ (0xFFFFFFFF * is_negative)
            work[word], carry = carry & 0xFFFFFFFF, carry >> 32
            top = word if work[word] else top
        first, digits = at, 0
        while top >= 0 or digits <= max(scale, 0):  # From the last digit to the first.
            rest = 0
            for word in range(top, -1, -1):
                rest = rest << 32 | work[word]
                work[word], rest = rest // 10, rest % 10
            top -= top >= 0 and work[top] == 0
            for _ in range(-scale if not digits else 0):
                out[at], at = ord("0"), at + 1
            out[at], at, digits = ord("0") + rest, at + 1, digits + 1
            if digits == scale:
                out[at], at = ord("."), at + 1
        if is_negative:
            out[at], at = ord("-"), at + 1
        for step in range((at - first) // 2):
            out[first + step], out[at - 1 - step] = out[at - 1 - step], out[first + step]
        offsets[row + 1] = at


def decimal_cells(array: pa.Array) -> pa.BinaryArray:
    """Decimals as text, with arbitrary numbers for nulls. pyarrow 10 has no such cast, and rounds badly to floats."""
    width, scale = array.type.bit_width // 32, array.type.scale
    words = readonly_view(array.buffers()[1], np.uint32)[array.offset * width : (array.offset + len(array)) * width]
    offsets, out = np.empty(len(array) + 1, np.int32), np.empty(len(array) * (10 * width + abs(scale) + 3), np.uint8)
    _spell(words.reshape(-1, width), scale, np.empty(width, np.int64), offsets, out)
    return binary_array(offsets, out)
