# mypy: disable-error-code="assignment, return-value"
"""Turns lists of varying length into cells of bytes, and back.

A cell is the serialized `BytesList`, `FloatList` or `Int64List`, so records take and give it as it is.
"""

import numpy as np

from ..system.private.numba_parts import bits_float, float_bits, kernel, store8
from .kernels import copy_bytes
from .wire import BYTES, FLOAT, next_field, next_varint, open_field, put_varint, varint_size

# The items of many lists, end to end: float32s; int64s, or else the offsets of texts; and the bytes of texts.
Items = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def count_items(data: np.ndarray, position: int, end: int, kind: int) -> int:
    """How many items the cell at `data[position:end]` has, or -1 if it is malformed."""
    count = 0
    while position < end:
        tag, start, position = next_field(data, position, end)
        if tag >> 3 != 1 or (kind == FLOAT and (position - start) % 4 != 0):
            return -1
        if kind == BYTES:
            count += 1
        elif kind == FLOAT:
            count += (position - start) // 4
        else:
            while start < position:
                _, start = next_varint(data, start, position)
                count += 1
            if start > position:
                return -1
    return count


@kernel
def find_bounds(offsets: np.ndarray, data: np.ndarray, kind: int, bounds: np.ndarray) -> None:
    """Fills `bounds`, so that cell i has the items from `bounds[i]` to `bounds[i + 1]`."""
    bounds[0] = 0
    for cell in range(len(offsets) - 1):
        bounds[cell + 1] = bounds[cell] + count_items(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]), kind)


@kernel
def unpack(data: np.ndarray, position: int, end: int, kind: int, items: Items) -> None:
    """Fills `items` from the cells that lie end to end in `data[position:end]`."""
    floats, ints, text = items
    ints[0] = 0
    item = 0
    while position < end:
        _, start, position = next_field(data, position, end)
        if kind == BYTES:
            ints[item + 1] = copy_bytes(data, start, position - start, text, ints[item])
            item += 1
            continue
        while start < position:
            if kind == FLOAT:
                word = 0
                for byte in range(4):
                    word |= np.int64(data[start + byte]) << 8 * byte
                floats[item] = bits_float(np.uint64(word))
                start += 4
            else:
                ints[item], start = next_varint(data, start, position)
            item += 1


@kernel
def pack(bounds: np.ndarray, kind: int, items: Items, offsets: np.ndarray, out: np.ndarray) -> None:
    """Writes to `out` a cell of the items from each of the `bounds` to the next, and fills the cells' `offsets`."""
    floats, ints, text = items
    offsets[0] = 0
    position = 0
    for cell in range(len(bounds) - 1):
        first = bounds[cell]
        last = bounds[cell + 1]
        if kind == BYTES:
            for item in range(first, last):
                size = ints[item + 1] - ints[item]
                position = open_field(out, position, np.int64(1), size)
                position = copy_bytes(text, ints[item], size, out, position)
        elif last > first and kind == FLOAT:
            position = open_field(out, position, np.int64(1), 4 * (last - first))
            for item in range(first, last):
                store8(out, position, float_bits(floats[item]))
                position += 4
        elif last > first:
            size = 0
            for item in range(first, last):
                size += varint_size(ints[item])
            position = open_field(out, position, np.int64(1), size)
            for item in range(first, last):
                position = put_varint(out, position, ints[item])
        offsets[cell + 1] = position
