"""Encodes a batch of rows as framed `tf.train.Example` records, whose format is in wire.py.

The kernels take a `batch`, which is `Rows.arrays`, and a `table`, which is `Slots.table`. They write a tile of rows at
a time, feature by feature, and `cursors[i]` is where the record of the tile's row i goes on.
"""

import numpy as np

from ..system.private.numba_parts import float_bits, inlined, kernel, store8
from .framing import FOOTER, HEADER, write_frame
from .kernels import copy_bytes
from .rows import FIRST_SLOT, ITEM_KIND, KIND, NAME_LENGTH, NAME_START, SIZE, Arrays, Rows, Slots
from .wire import (
    BYTES,
    FLOAT,
    INT64,
    MAX_SHORT_BYTES,
    SHORT_OVERHEAD,
    field_size,
    open_field,
    put_varint,
    scalar_templates,
    varint_size,
)

_TILE = 64  # Rows that are encoded together, while their records stay in the processor's cache.
_MAX_RECORD_OVERHEAD = HEADER + 6 + FOOTER  # The frame, and the tag and the length of the Features message.
_SPARE_BYTES = 16  # Stores are 8 bytes wide, and may run past the last record.

Name = tuple[np.ndarray, int, int]  # A feature's name: `Slots.names`, its start in them, and its length.


@kernel
def _entry_size(name_length: int, list_size: int) -> int:
    """The bytes that a feature takes in a record, if its list takes `list_size`."""
    return field_size(field_size(name_length) + field_size(field_size(list_size)))


@inlined
def _scalar_entry_size(name_length: int, value_size: int) -> int:
    """The bytes that a feature takes in a record, if it has one value of `value_size` bytes."""
    if name_length + value_size <= MAX_SHORT_BYTES:
        return name_length + value_size + SHORT_OVERHEAD
    return _entry_size(name_length, field_size(value_size))


@inlined
def _has_vector(kind: int, first_slot: int, row: int, has_int: np.ndarray, has_text: np.ndarray) -> bool:
    """Whether a row's vector is written. One of floats always is, with NaN for what is missing."""
    if kind == FLOAT:
        return True
    if kind == INT64:
        return has_int[first_slot, row]
    return has_text[first_slot, row]


@kernel
def _vector_size(kind: int, first_slot: int, size: int, row: int, ints: np.ndarray, offsets: np.ndarray) -> int:
    """The bytes of a row's `size` values, counting each one's tag and length if they are text."""
    if kind == FLOAT:
        return 4 * size
    total = 0
    for slot in range(first_slot, first_slot + size):
        if kind == INT64:
            total += varint_size(ints[slot, row])
        else:
            cell = slot * ints.shape[1] + row
            total += field_size(np.int64(offsets[cell + 1] - offsets[cell]))
    return total


@kernel
def _measure(table: np.ndarray, batch: Arrays, sizes: np.ndarray) -> None:
    """Adds the bytes of each row's entries to `sizes`. Multiplying by presence keeps the loops free of branches."""
    floats, ints, has_int, offsets, _, has_text = batch
    row_count = len(sizes)
    for feature in range(len(table)):
        kind = table[feature, KIND]
        slot = table[feature, FIRST_SLOT]
        name_length = table[feature, NAME_LENGTH]
        if table[feature, ITEM_KIND]:
            bounds = offsets[slot * row_count :]
            for row in range(row_count):
                sizes[row] += _entry_size(name_length, np.int64(bounds[row + 1] - bounds[row])) * has_text[slot, row]
        elif table[feature, SIZE] > 1:
            for row in range(row_count):
                if _has_vector(kind, slot, row, has_int, has_text):
                    list_size = _vector_size(kind, slot, table[feature, SIZE], row, ints, offsets)
                    if kind != BYTES:  # Numbers are packed into one field.
                        list_size = field_size(list_size)
                    sizes[row] += _entry_size(name_length, list_size)
        elif kind == FLOAT:
            entry_size = _scalar_entry_size(name_length, 4)
            for row in range(row_count):
                sizes[row] += entry_size * (not np.isnan(floats[slot, row]))
        elif kind == INT64:
            for row in range(row_count):
                sizes[row] += _scalar_entry_size(name_length, varint_size(ints[slot, row])) * has_int[slot, row]
        else:
            bounds = offsets[slot * row_count :]
            for row in range(row_count):
                value_size = np.int64(bounds[row + 1] - bounds[row])
                sizes[row] += _scalar_entry_size(name_length, value_size) * has_text[slot, row]


@kernel
def _open_entry(out: np.ndarray, position: int, name: Name, kind: int, list_size: int) -> int:
    """Writes all of an entry that comes before its list's `list_size` bytes, and returns where they go."""
    names, name_start, name_length = name
    feature_size = field_size(list_size)
    position = open_field(out, position, np.int64(1), field_size(name_length) + field_size(feature_size))
    position = open_field(out, position, np.int64(1), name_length)
    position = copy_bytes(names, name_start, name_length, out, position)
    position = open_field(out, position, np.int64(2), feature_size)
    return open_field(out, position, kind, list_size)


@inlined
def _open_scalar_entry(out: np.ndarray, position: int, name: Name, kind: int, size: int, template: np.ndarray) -> int:
    """Writes all of an entry that comes before its one value of `size` bytes, and returns where that goes.

    `template` has the words of `scalar_templates`, each followed by what a byte of value adds to it.
    """
    _, _, name_length = name
    if name_length + size > MAX_SHORT_BYTES:
        position = _open_entry(out, position, name, kind, field_size(size))
        return open_field(out, position, np.int64(1), size)
    prefix_size = name_length + SHORT_OVERHEAD
    store8(out, position, template[0] + template[1] * np.uint64(size))
    store8(out, position + 8, template[2] + template[3] * np.uint64(size))
    for word in range(2, (prefix_size + 7) >> 3):
        store8(out, position + 8 * word, template[2 * word] + template[2 * word + 1] * np.uint64(size))
    return position + prefix_size


@inlined
def _write_vector(
    out: np.ndarray, position: int, name: Name, kind: int, first_slot: int, size: int, row: int, batch: Arrays
) -> int:
    """Writes the entry of one row's vector of `size` values, and returns where it ends."""
    floats, ints, _, offsets, text, _ = batch
    values_size = _vector_size(kind, first_slot, size, np.int64(row), ints, offsets)
    if kind == BYTES:
        position = _open_entry(out, position, name, kind, values_size)
    else:  # Numbers are packed into one field.
        position = _open_entry(out, position, name, kind, field_size(values_size))
        position = open_field(out, position, np.int64(1), values_size)
    for slot in range(first_slot, first_slot + size):
        if kind == FLOAT:
            store8(out, position, float_bits(np.float32(floats[slot, row])))
            position += 4
        elif kind == INT64:
            position = put_varint(out, position, ints[slot, row])
        else:
            cell = slot * floats.shape[1] + np.int64(row)
            length = np.int64(offsets[cell + 1] - offsets[cell])
            position = open_field(out, position, np.int64(1), length)
            position = copy_bytes(text, np.int64(offsets[cell]), length, out, position)
    return position


@inlined
def _write_feature(
    out: np.ndarray, cursors: np.ndarray, layout: Arrays, feature: int, tile: np.ndarray, batch: Arrays
) -> None:
    """Appends one feature to the record of each row in `tile` that has it, and moves that row's cursor on."""
    table, names, templates = layout
    floats, ints, has_int, offsets, text, has_text = batch
    kind = table[feature, KIND]
    slot = table[feature, FIRST_SLOT]
    name = (names, table[feature, NAME_START], table[feature, NAME_LENGTH])
    template = templates[feature]
    if table[feature, SIZE] > 1:
        for index, row in enumerate(tile):
            if _has_vector(kind, slot, row, has_int, has_text):
                cursors[index] = _write_vector(out, cursors[index], name, kind, slot, table[feature, SIZE], row, batch)
    elif kind == FLOAT:
        values = floats[slot]
        for index, row in enumerate(tile):
            if not np.isnan(values[row]):
                position = _open_scalar_entry(out, cursors[index], name, kind, np.int64(4), template)
                store8(out, position, float_bits(np.float32(values[row])))
                cursors[index] = position + 4
    elif kind == INT64:
        integers = ints[slot]
        is_present = has_int[slot]
        for index, row in enumerate(tile):
            if is_present[row]:
                position = _open_scalar_entry(out, cursors[index], name, kind, varint_size(integers[row]), template)
                cursors[index] = put_varint(out, position, integers[row])
    else:
        starts = offsets[slot * floats.shape[1] :]
        stops = starts[1:]
        is_present = has_text[slot]
        item_kind = table[feature, ITEM_KIND]
        for index, row in enumerate(tile):
            if is_present[row]:
                length = np.int64(stops[row] - starts[row])
                if item_kind:  # The cell is a serialized list already.
                    position = _open_entry(out, cursors[index], name, item_kind, length)
                else:
                    position = _open_scalar_entry(out, cursors[index], name, kind, length, template)
                cursors[index] = copy_bytes(text, np.int64(starts[row]), length, out, position)


@kernel
def _encode(
    layout: Arrays, batch: Arrays, chosen: np.ndarray, sizes: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> int:
    """Writes the frames of the `chosen` rows to `out`, and returns where they end. `sizes` come from `_measure`.

    A store may run up to eight bytes past a row's end, into frame bytes that are written last.
    """
    table, _, _ = layout
    end = 0
    for first in range(0, len(chosen), _TILE):
        tile = chosen[first : first + _TILE]
        start = end
        for index, row in enumerate(tile):
            cursors[index] = open_field(out, end + HEADER, np.int64(1), sizes[row])
            end = cursors[index] + sizes[row] + FOOTER
        for feature in range(len(table)):
            _write_feature(out, cursors, layout, feature, tile, batch)
        for index in range(len(tile)):
            start = write_frame(out, start, cursors[index])
    return end


class ExampleEncoder:
    """Encodes batches into one buffer, which each call overwrites: fresh memory costs more than the encoding."""

    def __init__(self, slots: Slots) -> None:
        names = [feature.name.encode() for feature in slots.features]
        words = scalar_templates(names, slots.table[:, KIND]).view("<u8")
        templates = words.transpose(0, 2, 1).reshape(len(words), -1).copy()
        self._table = slots.table
        self._layout = (slots.table, slots.names, templates)
        self._buffer = np.empty(0, np.uint8)
        self._cursors = np.empty(_TILE, np.int64)
        self._measured: Rows | None = None
        self._sizes = np.empty(0, np.int64)

    def encode(self, rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
        """The framed records of the rows at the int64 indexes `chosen`, or of all, as uint8.

        The result is valid until the next call. A missing value leaves its feature out of the record.
        """
        if chosen is None:
            chosen = np.arange(len(rows))
        if rows is not self._measured:  # A batch comes once for each split.
            self._measured = rows
            self._sizes = np.zeros(len(rows), np.int64)
            _measure(self._table, rows.arrays, self._sizes)
        needed = int(self._sizes[chosen].sum()) + len(chosen) * _MAX_RECORD_OVERHEAD + _SPARE_BYTES
        if needed > len(self._buffer):
            self._buffer = np.empty(needed + needed // 8, np.uint8)
        end = _encode(self._layout, rows.arrays, chosen.view(np.uint64), self._sizes, self._cursors, self._buffer)
        return self._buffer[:end]
