# mypy: disable-error-code="assignment, return-value"
"""Turns lists of varying length into cells of bytes, and back.

A cell is the serialized `BytesList`, `FloatList` or `Int64List`, so records take and give it as it is.
"""

import numpy as np

from ..system.private.numba_parts import bits_float, float_bits, kernel, store8
from .kernels import copy_bytes
from .wire import BYTES, FLOAT, next_field, next_varint, open_field, put_varint, varint_size

Items = tuple[np.ndarray, np.ndarray, np.ndarray]  # float32s; int64s or the offsets of texts; the bytes of texts.


@kernel
def count_items(data: np.ndarray, at: int, end: int, kind: int) -> int:
    """How many items a cell has, or -1 if it is malformed."""
    count = 0
    while at < end:
        tag, start, at = next_field(data, at, end)
        if tag >> 3 != 1 or (kind == FLOAT and (at - start) % 4 != 0):
            return -1
        if kind == BYTES:
            count += 1
        elif kind == FLOAT:
            count += (at - start) // 4
        else:
            while start < at:
                start, count = next_varint(data, start, at)[1], count + 1
            if start > at:
                return -1
    return count


@kernel
def find_bounds(offsets: np.ndarray, data: np.ndarray, kind: int, bounds: np.ndarray) -> None:
    """Cell i has the items from `bounds[i]` to `bounds[i + 1]`."""
    bounds[0] = 0
    for cell in range(len(offsets) - 1):
        bounds[cell + 1] = bounds[cell] + count_items(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]), kind)


@kernel
def unpack(data: np.ndarray, at: int, end: int, kind: int, items: Items) -> None:
    """Reads the items of the cells that lie end to end in `data[at:end]`."""
    floats, ints, text = items
    item = ints[0] = 0
    while at < end:
        _, start, at = next_field(data, at, end)
        if kind == BYTES:
            ints[item + 1] = copy_bytes(data, start, at - start, text, ints[item])
            item += 1
        while kind != BYTES and start < at:
            if kind == FLOAT:
                word = 0
                for byte in range(4):
                    word |= np.int64(data[start + byte]) << 8 * byte
                floats[item], start = bits_float(np.uint64(word)), start + 4
            else:
                ints[item], start = next_varint(data, start, at)
            item += 1


@kernel
def pack(bounds: np.ndarray, kind: int, items: Items, offsets: np.ndarray, out: np.ndarray) -> None:
    """Writes a cell for each pair of neighbouring `bounds`."""
    floats, ints, text = items
    at = offsets[0] = 0
    for cell in range(len(bounds) - 1):
        first, last = bounds[cell], bounds[cell + 1]
        if kind != BYTES and last > first:
            size = 0
            for item in range(first, last):
                size += 4 if kind == FLOAT else varint_size(ints[item])
            at = open_field(out, at, np.int64(1), size)
        for item in range(first, last):
            if kind == BYTES:
                size = ints[item + 1] - ints[item]
                at = copy_bytes(text, ints[item], size, out, open_field(out, at, np.int64(1), size))
            elif kind == FLOAT:
                store8(out, at, float_bits(floats[item]))
                at += 4
            else:
                at = put_varint(out, at, ints[item])
        offsets[cell + 1] = at
