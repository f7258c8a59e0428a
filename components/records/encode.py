"""Encodes a batch of rows as framed `tf.train.Example` records.

The wire format nests five length-prefixed messages:
Example{1: Features{1: entry{1: name, 2: Feature{1|2|3: List{1: values}}}}}, where numbers are packed.
"""

import numpy as np

from .compiled import copy, float_bits, kernel, store8
from .framing import FOOTER, HEADER, seal
from .rows import Rows, Slots, buffers

BYTES, FLOAT, INT64 = 1, 2, 3


@kernel
def _varint_size(value: int) -> int:
    if value < 0:
        return 10
    size = 1
    while value > 127:
        value >>= 7
        size += 1
    return size


@kernel
def _put_varint(out: np.ndarray, at: int, value: int) -> int:
    rest = np.uint64(value)
    while rest > np.uint64(127):
        out[at] = (rest & np.uint64(127)) | np.uint64(128)
        rest >>= np.uint64(7)
        at += 1
    out[at] = rest
    return at + 1


@kernel
def _open_field(out: np.ndarray, at: int, number: int, length: int) -> int:
    out[at] = number << 3 | 2
    return _put_varint(out, at + 1, length)


@kernel
def _wrapped(length: int) -> int:
    return 1 + _varint_size(length) + length


@kernel
def _open_feature(out: np.ndarray, at: int, names: np.ndarray, name: int, length: int, kind: int, size: int) -> int:
    """Writes all that comes before a list of `size` bytes."""
    feature = _wrapped(size)
    at = _open_field(out, at, 1, _wrapped(length) + _wrapped(feature))
    at = copy(names, name, length, out, _open_field(out, at, 1, length))
    return _open_field(out, _open_field(out, at, 2, feature), kind, size)


@kernel
def _open_scalar(out: np.ndarray, at: int, names: np.ndarray, name: int, length: int, kind: int, size: int) -> int:
    """Writes all that comes before one value of `size` bytes, in two stores when every length fits in a byte."""
    if length + size > 119:
        return _open_field(out, _open_feature(out, at, names, name, length, kind, _wrapped(size)), 1, size)
    store8(out, at, np.uint64(0x0A | (length + size + 8) << 8 | 0x0A << 16 | length << 24))
    at = copy(names, name, length, out, at + 4)
    store8(
        out, at, np.uint64(0x12 | (size + 4) << 8 | (kind << 3 | 2) << 16 | (size + 2) << 24 | 0x0A << 32 | size << 40)
    )
    return at + 6


@kernel
def _encode(
    table: np.ndarray,
    names: np.ndarray,
    floats: np.ndarray,
    ints: np.ndarray,
    has_int: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    has_text: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> int:
    rows, end, prefix = floats.shape[1], 0, 2
    for row in chosen:
        # The features are written behind a guess at the size of their length: that of the row before.
        body = at = end + HEADER + prefix
        for feature in range(len(table)):
            kind, first, size = table[feature, 0], table[feature, 1], table[feature, 2]
            name, length = table[feature, 3], table[feature, 4]
            if size == 1:
                if kind == FLOAT:
                    if not np.isnan(floats[first, row]):
                        at = _open_scalar(out, at, names, name, length, kind, 4)
                        store8(out, at, float_bits(np.float32(floats[first, row])))
                        at += 4
                elif kind == INT64:
                    if has_int[first, row]:
                        at = _open_scalar(out, at, names, name, length, kind, _varint_size(ints[first, row]))
                        at = _put_varint(out, at, ints[first, row])
                elif has_text[first, row]:
                    start = np.int64(offsets[first * rows + row])
                    count = offsets[first * rows + row + 1] - start
                    at = copy(text, start, count, out, _open_scalar(out, at, names, name, length, kind, count))
            elif kind == FLOAT:
                at = _open_feature(out, at, names, name, length, kind, _wrapped(4 * size))
                at = _open_field(out, at, 1, 4 * size)
                for slot in range(first, first + size):
                    store8(out, at, float_bits(np.float32(floats[slot, row])))
                    at += 4
            elif kind == INT64:
                if has_int[first, row]:
                    count = 0
                    for slot in range(first, first + size):
                        count += _varint_size(ints[slot, row])
                    at = _open_field(out, _open_feature(out, at, names, name, length, kind, _wrapped(count)), 1, count)
                    for slot in range(first, first + size):
                        at = _put_varint(out, at, ints[slot, row])
            elif has_text[first, row]:
                count = 0
                for cell in range(first * rows + row, (first + size) * rows, rows):
                    count += _wrapped(np.int64(offsets[cell + 1] - offsets[cell]))
                at = _open_feature(out, at, names, name, length, kind, count)
                for cell in range(first * rows + row, (first + size) * rows, rows):
                    count = np.int64(offsets[cell + 1] - offsets[cell])
                    at = copy(text, np.int64(offsets[cell]), count, out, _open_field(out, at, 1, count))
        count = at - body
        shift = 1 + _varint_size(count) - prefix
        if shift > 0:
            for byte in range(at - 1, body - 1, -1):
                out[byte + shift] = out[byte]
        elif shift < 0:
            for byte in range(body, at):
                out[byte + shift] = out[byte]
        prefix += shift
        _open_field(out, end + HEADER, 1, count)
        end = seal(out, end, at + shift)
    return end


class Encoder:
    """Encodes batches into one buffer, which each call overwrites: fresh memory costs more than the encoding."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._buffer = np.empty(0, np.uint8)
        # A feature's five headers take up to 6 bytes each, and a value up to 10.
        self._most_per_row = HEADER + FOOTER + 6 + len(slots.names) + 30 * len(slots.features)
        self._most_per_row += 10 * sum(slots.totals.values())

    def encode(self, rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
        """The framed records of the `chosen` rows, each chosen once at most. A missing value leaves its feature out."""
        chosen = np.arange(len(rows)) if chosen is None else chosen
        offsets, text = buffers(rows.texts)
        most = len(chosen) * self._most_per_row + len(text) + 16
        if most > len(self._buffer):
            self._buffer = np.empty(most + most // 8, np.uint8)
        arrays = (rows.floats, rows.ints, rows.has_int, offsets, text, rows.has_text)
        return self._buffer[: _encode(self._slots.table, self._slots.names, *arrays, chosen, self._buffer)]
