"""Finds byte strings in a fixed list, by a hash table: features' names in a record, and cells in a vocabulary."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import inlined, kernel, load8
from .kernels import same_bytes
from .rows import Arrays, binary_buffers, gather_cells

_LOW = 0xFFFFFFFF


@inlined
def _word(data: np.ndarray, at: int, end: int) -> np.uint64:
    """Up to eight bytes."""
    count = min(end - at, 8)
    if at + 8 <= len(data):
        half = np.uint64(4 * count)
        return load8(data, at) & ~(~np.uint64(0) << half << half)
    word = np.uint64(0)
    for step in range(count):
        word |= np.uint64(data[at + step]) << np.uint64(8 * step)
    return word


@inlined
def _place(index: Arrays, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The row of the table that has the string, or the free one that would."""
    table, offsets, text = index
    first, mask = _word(data, start, end), np.uint64(len(table) - 1)
    mixed = first
    for at in range(start + 8, end, 8):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xD6E8FEB86659FD93) + _word(data, at, end)
    place = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & mask
    while True:
        entry, size = table[place, 1], end - start
        is_alike = np.uint64(table[place, 0]) == first and entry >> 32 == size
        if entry < 0 or (
            is_alike and (size <= 8 or same_bytes(data, start, text, np.int64(offsets[entry & _LOW]), size))
        ):
            return place
        place = place + np.uint64(1) & mask


@inlined
def find(index: Arrays, data: np.ndarray, start: int, end: int) -> int:
    """The number of `data[start:end]` among the strings of the `index`, or -1."""
    return np.int64(np.int32(index[0][_place(index, data, start, end), 1]))


@kernel
def _fill(index: Arrays, codes: np.ndarray, firsts: np.ndarray) -> int:
    """A row of the table holds a string's first eight bytes, and then its length and its number."""
    (table, offsets, text), count = index, 0
    for number in range(np.uint64(len(codes))):
        start, end = np.int64(offsets[number]), np.int64(offsets[number + np.uint64(1)])
        place = _place(index, text, start, end)
        is_new = table[place, 1] < 0
        first = np.int64(number) if is_new else table[place, 1] & _LOW
        table[place, 0], table[place, 1] = _word(text, start, end), end - start << 32 | first
        codes[number], firsts[np.uint64(count)] = count, number
        codes[number], count = codes[np.uint64(first)], count + is_new
    return count


def _indexed(cells: pa.BinaryArray) -> tuple[Arrays, np.ndarray, np.ndarray]:
    index = np.full((2 << len(cells).bit_length(), 2), -1), *binary_buffers(cells)
    codes, firsts = np.empty((2, len(cells)), np.int64)
    return index, codes, firsts[: _fill(index, codes, firsts)]


def build_index(words: Sequence[str]) -> Arrays:
    return _indexed(pa.array(words, pa.binary()))[0]


def dictionary_encode(cells: pa.BinaryArray) -> tuple[pa.BinaryArray, np.ndarray]:
    """The values in the order of their first appearance, and each cell's number among them. Faster than Arrow's way."""
    (_, offsets, text), codes, firsts = _indexed(cells)
    return gather_cells(text, np.stack([offsets[firsts], offsets[firsts + 1]], 1)), codes


@inlined
def is_space(byte: int) -> bool:
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13)


@kernel
def _look_up(index: Arrays, offsets: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    for cell in range(np.uint64(len(out))):
        start, end = np.int64(offsets[cell]), np.int64(offsets[cell + np.uint64(1)])
        while start < end and is_space(data[np.uint64(start)]):
            start += 1
        while start < end and is_space(data[np.uint64(end - 1)]):
            end -= 1
        out[cell] = find(index, data, start, end)


def look_up(cells: pa.BinaryArray, index: Arrays) -> np.ndarray:
    """Each cell's number in the `index`, or -1. ASCII white space around a cell does not count."""
    _look_up(index, *binary_buffers(cells), out := np.empty(len(cells), np.int32))
    return out
