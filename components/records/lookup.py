"""Finds byte strings in a fixed list, by a hash table: features' names in a record, and cells in a vocabulary.

An `index` is the table, and the offsets and the bytes of the strings. The table uses linear probing, and each of its
rows has two words: a string's first 8 bytes, and its length above its number in the list. A free row holds -1.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..system.private.numba_parts import inlined, kernel, load8
from .kernels import same_bytes
from .rows import Arrays, binary_buffers, gather_cells

_NUMBER_BITS = 0xFFFFFFFF


@inlined
def _load_word(data: np.ndarray, start: int, end: int) -> np.uint64:
    """The first 8 bytes of `data[start:end]`, padded with zeros, as a little-endian word."""
    count = min(end - start, 8)
    if start + 8 <= len(data):
        half_shift = np.uint64(4 * count)  # One shift by 64 bits would be undefined.
        return load8(data, start) & ~(~np.uint64(0) << half_shift << half_shift)
    word = np.uint64(0)
    for step in range(count):
        word |= np.uint64(data[start + step]) << np.uint64(8 * step)
    return word


@inlined
def _probe(index: Arrays, data: np.ndarray, start: int, end: int) -> np.uint64:
    """The row of the table that has `data[start:end]`, or else the free row where it would go."""
    table, offsets, text = index
    size = end - start
    first_word = _load_word(data, start, end)
    state = first_word
    for position in range(start + 8, end, 8):
        state = (state ^ state >> np.uint64(29)) * np.uint64(0xD6E8FEB86659FD93) + _load_word(data, position, end)
    row_mask = np.uint64(len(table) - 1)
    row = (state ^ state >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32) & row_mask
    while True:
        entry = table[row, 1]
        may_match = np.uint64(table[row, 0]) == first_word and entry >> 32 == size
        if entry < 0:
            return row
        if may_match and (size <= 8 or same_bytes(data, start, text, np.int64(offsets[entry & _NUMBER_BITS]), size)):
            return row
        row = (row + np.uint64(1)) & row_mask


@inlined
def find(index: Arrays, data: np.ndarray, start: int, end: int) -> int:
    """The number of `data[start:end]` among the strings of the `index`, or -1."""
    table, _, _ = index
    row = _probe(index, data, start, end)
    return np.int64(np.int32(table[row, 1]))  # The low 32 bits, with their sign.


@kernel
def _fill(index: Arrays, codes: np.ndarray, firsts: np.ndarray) -> int:
    """Puts the index's strings in its table, and returns how many are distinct.

    `codes` gets each string's place among the distinct ones, and `firsts` where each of those first appears.
    """
    table, offsets, text = index
    count = 0
    for number in range(np.uint64(len(codes))):
        start = np.int64(offsets[number])
        end = np.int64(offsets[number + np.uint64(1)])
        row = _probe(index, text, start, end)
        is_new = table[row, 1] < 0
        first = np.int64(number) if is_new else table[row, 1] & _NUMBER_BITS
        # Every string is stored as if it were new, and a repeat then corrects its code. That needs no branch.
        table[row, 0] = _load_word(text, start, end)
        table[row, 1] = (end - start) << 32 | first
        firsts[np.uint64(count)] = number
        codes[number] = count
        codes[number] = codes[np.uint64(first)]
        count += is_new
    return count


def _index_cells(cells: pa.BinaryArray) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """The index of the cells, with the `codes` and the `firsts` of `_fill`."""
    table_rows = 2 << len(cells).bit_length()  # A power of two, so that the table is under half full.
    index = (np.full((table_rows, 2), -1), *binary_buffers(cells))
    codes, firsts = np.empty((2, len(cells)), np.int64)
    count = _fill(index, codes, firsts)
    return index, codes, firsts[:count]


def build_index(words: Sequence[str] | pa.BinaryArray) -> Arrays:
    """An index for `find` and `look_up`. A word's number is where it first is in `words`."""
    if not isinstance(words, pa.Array):
        words = pa.array(words, pa.binary())
    index, _, _ = _index_cells(words)
    return index


def dictionary_encode(cells: pa.BinaryArray) -> tuple[pa.BinaryArray, np.ndarray]:
    """The values in the order of their first appearance, and each cell's number among them. Faster than Arrow's way."""
    index, codes, firsts = _index_cells(cells)
    _, offsets, text = index
    bounds = np.stack([offsets[firsts], offsets[firsts + 1]], 1)
    return gather_cells(text, bounds), codes


@inlined
def is_space(byte: int) -> bool:
    """Whether a byte is ASCII white space."""
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13)


@kernel
def _look_up(index: Arrays, offsets: np.ndarray, data: np.ndarray, numbers: np.ndarray) -> None:
    for cell in range(np.uint64(len(numbers))):
        start = np.int64(offsets[cell])
        end = np.int64(offsets[cell + np.uint64(1)])
        while start < end and is_space(data[np.uint64(start)]):
            start += 1
        while start < end and is_space(data[np.uint64(end - 1)]):
            end -= 1
        numbers[cell] = find(index, data, start, end)


def look_up(cells: pa.BinaryArray, index: Arrays) -> np.ndarray:
    """Each cell's number in the `index`, or -1, as int32. ASCII white space around a cell does not count."""
    offsets, data = binary_buffers(cells)
    numbers = np.empty(len(cells), np.int32)
    _look_up(index, offsets, data, numbers)
    return numbers
