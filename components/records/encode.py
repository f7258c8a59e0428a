"""Encodes a batch of rows as framed `tf.train.Example` records.

The wire format nests five length-prefixed messages:
Example{1: Features{1: entry{1: name, 2: Feature{1|2|3: List{1: values}}}}}, where numbers are packed.
"""

import numpy as np

from ..system.private.numba_parts import float_bits, inlined, kernel, store8
from .framing import FOOTER, HEADER, seal
from .kernels import copy_bytes
from .rows import Arrays, Rows, Slots
from .wire import BYTES, FLOAT, INT64, SHORT, open_field, put_varint, scalar_templates, varint_size, wrapped

_TILE = 64  # Rows that are encoded together, a feature at a time, while their records stay in the processor's cache.


@kernel
def _feature_size(name_length: int, list_size: int) -> int:
    return wrapped(wrapped(name_length) + wrapped(wrapped(list_size)))


@kernel
def _open_feature(out: np.ndarray, at: int, names: np.ndarray, name: int, length: int, kind: int, size: int) -> int:
    """Writes all that comes before a list of `size` bytes."""
    feature = wrapped(size)
    at = open_field(out, at, np.int64(1), wrapped(length) + wrapped(feature))
    at = copy_bytes(names, name, length, out, open_field(out, at, np.int64(1), length))
    return open_field(out, open_field(out, at, np.int64(2), feature), kind, size)


@inlined
def _scalar_size(name_length: int, size: int) -> int:
    return name_length + size + 10 if name_length + size <= SHORT else _feature_size(name_length, wrapped(size))


@inlined
def _open_scalar(
    out: np.ndarray, at: int, names: np.ndarray, name: int, length: int, kind: int, size: int, template: np.ndarray
) -> int:
    """Writes all that comes before one value of `size` bytes."""
    if length + size > SHORT:
        return open_field(out, _open_feature(out, at, names, name, length, kind, wrapped(size)), np.int64(1), size)
    store8(out, at, template[0] + template[1] * np.uint64(size))
    store8(out, at + 8, template[2] + template[3] * np.uint64(size))
    for word in range(2, (length + 17) >> 3):
        store8(out, at + 8 * word, template[2 * word] + template[2 * word + 1] * np.uint64(size))
    return at + length + 10


@kernel
def _vector_size(kind: int, first: int, size: int, row: int, ints: np.ndarray, offsets: np.ndarray) -> int:
    """The bytes of a vector's values, with their own headers if they are text."""
    if kind == FLOAT:
        return 4 * size
    count = 0
    for slot in range(first, first + size):
        if kind == INT64:
            count += varint_size(ints[slot, row])
        else:
            cell = slot * ints.shape[1] + row
            count += wrapped(np.int64(offsets[cell + 1] - offsets[cell]))
    return count


@kernel
def _measure(table: np.ndarray, batch: Arrays, sizes: np.ndarray) -> None:
    """Adds up the size of every row's features."""
    floats, ints, has_int, offsets, _, has_text = batch
    rows = len(sizes)
    for feature in range(len(table)):
        kind, first, size, length = table[feature, 0], table[feature, 1], table[feature, 2], table[feature, 4]
        if table[feature, 5]:
            own = offsets[first * rows :]
            for row in range(rows):
                sizes[row] += _feature_size(length, np.int64(own[row + 1] - own[row])) * has_text[first, row]
        elif size > 1:
            for row in range(rows):
                if kind == FLOAT or (has_int[first, row] if kind == INT64 else has_text[first, row]):
                    count = _vector_size(kind, first, size, row, ints, offsets)
                    sizes[row] += _feature_size(length, count if kind == BYTES else wrapped(count))
        elif kind == FLOAT:
            whole = _scalar_size(length, 4)
            for row in range(rows):
                sizes[row] += whole * (not np.isnan(floats[first, row]))
        elif kind == INT64:
            for row in range(rows):
                sizes[row] += _scalar_size(length, varint_size(ints[first, row])) * has_int[first, row]
        else:
            own = offsets[first * rows :]
            for row in range(rows):
                sizes[row] += _scalar_size(length, np.int64(own[row + 1] - own[row])) * has_text[first, row]


@kernel
def _encode(
    layout: Arrays, batch: Arrays, chosen: np.ndarray, sizes: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> int:
    """A store may run up to eight bytes past a row's end, into frame bytes that are written last."""
    table, names, templates = layout
    floats, ints, has_int, offsets, text, has_text = batch
    rows, end = floats.shape[1], 0
    for tile in range(0, len(chosen), _TILE):
        these, start = chosen[tile : tile + _TILE], end
        for index, row in enumerate(these):
            cursors[index] = open_field(out, end + HEADER, np.int64(1), sizes[row])
            end = cursors[index] + sizes[row] + FOOTER
        for feature in range(len(table)):
            kind, first, size = table[feature, 0], table[feature, 1], table[feature, 2]
            name, length, template = table[feature, 3], table[feature, 4], templates[feature]
            if table[feature, 5]:
                starts, stops, present = offsets[first * rows :], offsets[first * rows + 1 :], has_text[first]
                for index, row in enumerate(these):
                    if present[row]:
                        count = np.int64(stops[row] - starts[row])
                        at = _open_feature(out, cursors[index], names, name, length, table[feature, 5], count)
                        cursors[index] = copy_bytes(text, np.int64(starts[row]), count, out, at)
            elif size > 1:
                for index, row in enumerate(these):
                    if kind != FLOAT and not (has_int[first, row] if kind == INT64 else has_text[first, row]):
                        continue
                    count = _vector_size(kind, first, size, np.int64(row), ints, offsets)
                    whole = count if kind == BYTES else wrapped(count)
                    at = _open_feature(out, cursors[index], names, name, length, kind, whole)
                    at = at if kind == BYTES else open_field(out, at, np.int64(1), count)
                    for slot in range(first, first + size):
                        if kind == FLOAT:
                            store8(out, at, float_bits(np.float32(floats[slot, row])))
                            at += 4
                        elif kind == INT64:
                            at = put_varint(out, at, ints[slot, row])
                        else:
                            cell = slot * rows + np.int64(row)
                            count = np.int64(offsets[cell + 1] - offsets[cell])
                            at = open_field(out, at, np.int64(1), count)
                            at = copy_bytes(text, np.int64(offsets[cell]), count, out, at)
                    cursors[index] = at
            elif kind == FLOAT:
                values = floats[first]
                for index, row in enumerate(these):
                    if not np.isnan(values[row]):
                        at = _open_scalar(out, cursors[index], names, name, length, kind, np.int64(4), template)
                        store8(out, at, float_bits(np.float32(values[row])))
                        cursors[index] = at + 4
            elif kind == INT64:
                numbers, present = ints[first], has_int[first]
                for index, row in enumerate(these):
                    if present[row]:
                        count = varint_size(numbers[row])
                        at = _open_scalar(out, cursors[index], names, name, length, kind, count, template)
                        cursors[index] = put_varint(out, at, numbers[row])
            else:
                starts, stops, present = offsets[first * rows :], offsets[first * rows + 1 :], has_text[first]
                for index, row in enumerate(these):
                    if present[row]:
                        count = np.int64(stops[row] - starts[row])
                        at = _open_scalar(out, cursors[index], names, name, length, kind, count, template)
                        cursors[index] = copy_bytes(text, np.int64(starts[row]), count, out, at)
        for index in range(len(these)):
            start = seal(out, start, cursors[index])
    return end


class ExampleEncoder:
    """Encodes batches into one buffer, which each call overwrites: fresh memory costs more than the encoding."""

    def __init__(self, slots: Slots) -> None:
        words = scalar_templates([one.name.encode() for one in slots.features], slots.table[:, 0]).view("<u8")
        self._layout = slots.table, slots.names, words.transpose(0, 2, 1).reshape(len(words), -1).copy()
        self._buffer, self._cursors = np.empty(0, np.uint8), np.empty(_TILE, np.int64)
        self._measured: Rows | None = None

    def encode(self, rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
        """The framed records of the `chosen` rows. A missing value leaves its feature out."""
        chosen = np.arange(len(rows)) if chosen is None else chosen
        if rows is not self._measured:  # A batch comes once for each split.
            self._measured, self._sizes = rows, np.zeros(len(rows), np.int64)
            _measure(self._layout[0], rows.arrays, self._sizes)
        most = int(self._sizes[chosen].sum()) + len(chosen) * (HEADER + 6 + FOOTER) + 16
        if most > len(self._buffer):
            self._buffer = np.empty(most + most // 8, np.uint8)
        end = _encode(self._layout, rows.arrays, chosen.view(np.uint64), self._sizes, self._cursors, self._buffer)
        return self._buffer[:end]
