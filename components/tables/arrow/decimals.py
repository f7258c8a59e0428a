"""Gives decimals and float32s the values that their text has, since a row's split follows from those values."""

import numpy as np
import pyarrow as pa

from ...records.kernels import readonly_view
from ...records.rows import binary_array
from ...system.private.numba_parts import double_bits, kernel

# The powers of ten that a float64 holds exactly.
_POWERS = np.array([float(10**power) for power in range(23)])


def shortest_doubles(singles: np.ndarray) -> np.ndarray:
    """For each float32, the float64 of the shortest decimal that stands for it: 0.1, and not 0.10000000149."""
    doubles = np.empty(len(singles))
    _shorten(singles, doubles)
    unsolved = np.isnan(doubles) & ~np.isnan(singles)
    if unsolved.any():
        doubles[unsolved] = pa.array(singles[unsolved]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return doubles


@kernel
def _shorten(singles: np.ndarray, out: np.ndarray) -> None:
    """Rounds each float32 to more and more digits, until the result converts back to it.

    Leaves NaN where the powers of ten that it would need are not exact.
    """
    for index in range(len(singles)):
        value = np.float64(singles[index])
        if value == 0 or np.isinf(value):
            out[index] = value
            continue
        out[index] = np.nan
        if 1e-12 < abs(value) < 1e22:
            binary_exponent = np.int64(double_bits(abs(value)) >> np.uint64(52)) - 1023
            # 1233 / 4096 is about log10(2). The first digit's power of ten is this, or one more.
            exponent = binary_exponent * 1233 >> 12
            for places in range(4 - exponent, 10 - exponent):
                scale = _POWERS[abs(places)]
                if places >= 0:
                    rounded = np.rint(value * scale) / scale
                else:
                    rounded = np.rint(value / scale) * scale
                if np.float32(rounded) == singles[index]:
                    out[index] = rounded
                    break


def decimal_cells(array: pa.Array) -> pa.BinaryArray:
    """Decimals as text, with arbitrary numbers for nulls. pyarrow 10 has no such cast, and rounds badly to floats."""
    width = array.type.bit_width // 32
    scale = array.type.scale
    words = readonly_view(array.buffers()[1], np.uint32)[array.offset * width : (array.offset + len(array)) * width]
    max_cell_bytes = 10 * width + abs(scale) + 3  # Ten digits a word, zeros for the scale, and "-0.".
    offsets = np.empty(len(array) + 1, np.int32)
    text = np.empty(len(array) * max_cell_bytes, np.uint8)
    _write_decimals(words.reshape(-1, width), scale, np.empty(width, np.int64), offsets, text)
    return binary_array(offsets, text)


@kernel
def _write_decimals(words: np.ndarray, scale: int, magnitude: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Writes each row of `words`, divided by `10**scale`, to `out`, and where each ends to `offsets`.

    A row is an integer in two's complement, as 32-bit words from the lowest. `magnitude` is scratch space for one.
    """
    end = 0
    offsets[0] = 0
    for row in range(len(words)):
        # Take the absolute value. `top` is its highest word that is not zero.
        is_negative = words[row, -1] >> 31 == 1
        flipped_bits = 0
        if is_negative:
            flipped_bits = 0xFFFFFFFF
        carry = np.int64(is_negative)
        top = -1
        for word in range(len(magnitude)):
            carry += np.int64(words[row, word]) ^ flipped_bits
            magnitude[word] = carry & 0xFFFFFFFF
            carry >>= 32
            if magnitude[word]:
                top = word

        # Write the text backwards, dividing by ten for each digit.
        start = end
        for _ in range(-scale):
            out[end] = ord("0")
            end += 1
        digits = 0
        while top >= 0 or digits <= max(scale, 0):
            remainder = 0
            for word in range(top, -1, -1):
                remainder = remainder << 32 | magnitude[word]
                magnitude[word] = remainder // 10
                remainder %= 10
            if top >= 0 and magnitude[top] == 0:
                top -= 1
            out[end] = ord("0") + remainder
            end += 1
            digits += 1
            if digits == scale:
                out[end] = ord(".")
                end += 1
        if is_negative:
            out[end] = ord("-")
            end += 1

        for step in range((end - start) // 2):
            out[start + step], out[end - 1 - step] = out[end - 1 - step], out[start + step]
        offsets[row + 1] = end
