"""Decodes framed `tf.train.Example` records into a batch of rows, trusting no length that it reads."""

import numpy as np

from ..system.private.numba_parts import bits_float, inlined, kernel, load8
from .fast_decode import decode_prefixes, expected_layout
from .framing import FOOTER, HEADER
from .lists import count_items
from .lookup import build_index, find
from .rows import Arrays, Rows, Slots, gather_cells
from .wire import BYTES, FLOAT, next_field, next_varint

VALID, MALFORMED, OTHER_KIND, OTHER_LENGTH, UNLISTED = 0, 1, 2, 3, 4
_MIN_FAST_PATH_RECORDS = 100  # Records. For fewer, finding their order takes longer than it saves.
IGNORED = 0  # In place of a feature's kind: known, and not wanted.


class RecordDecodeError(Exception):
    """Record `index` of the batch has the `fault`, in the feature at `feature` in the slots where that applies."""

    def __init__(self, index: int, fault: int, feature: int) -> None:
        super().__init__(index, fault, feature)
        self.index, self.problem, self.feature = index, fault, feature


@inlined
def _values(data: np.ndarray, at: int, end: int, kind: int, first: int, size: int, row: int, batch: Arrays) -> int:
    """Reads one list into the slots from `first`. An empty list is a missing value."""
    floats, ints, has_int, spans, has_text = batch
    slot = first
    while at < end:
        tag, start, at = next_field(data, at, end)
        if tag >> 3 != 1 or (kind == FLOAT and (at - start) % 4 != 0):
            return MALFORMED
        if kind == BYTES:
            if slot == first + size:
                return OTHER_LENGTH
            spans[slot, row, 0], spans[slot, row, 1], has_text[slot, row] = start, at, True
            slot += 1
            continue
        while start < at:
            if slot == first + size:
                return OTHER_LENGTH
            if kind == FLOAT:
                floats[slot, row] = bits_float(load8(data, start))  # The frame's footer makes up the eight bytes.
                start += 4
            else:
                ints[slot, row], start = next_varint(data, start, at)
                has_int[slot, row] = True
            slot += 1
        if start > at:
            return MALFORMED
    return VALID if slot == first or slot == first + size else OTHER_LENGTH


@kernel
def _decode(
    data: np.ndarray,
    frames: Arrays,
    resumed: np.ndarray,
    table: np.ndarray,
    index: Arrays,
    batch: Arrays,
    refuse_unlisted: bool,
) -> tuple[int, int, int]:
    (starts, ends), (_, _, _, spans, has_text) = frames, batch
    for row in range(len(starts)):
        outer, record_end = starts[row] + HEADER, ends[row] - FOOTER
        while outer < record_end:
            tag, at, outer = next_field(data, outer, record_end)
            if tag != 0x0A:
                return row, MALFORMED, -1
            at = max(at, resumed[row])
            while at < outer:
                tag, part, at = next_field(data, at, outer)
                if tag != 0x0A:
                    return row, MALFORMED, -1
                name = name_end = value = value_end = part
                while part < at:
                    tag, start, part = next_field(data, part, at)
                    if tag == 0x0A:
                        name, name_end = start, part
                    elif tag == 0x12:
                        value, value_end = start, part
                    else:
                        return row, MALFORMED, -1
                feature = find(index, data, name, name_end)
                if feature < 0 and refuse_unlisted:
                    return row, UNLISTED, -1
                if feature < 0 or table[feature, 0] == IGNORED or value == value_end:
                    continue
                kind, first, size = table[feature, 0], table[feature, 1], table[feature, 2]
                tag, start, end = next_field(data, value, value_end)
                if tag < 0 or end != value_end:
                    return row, MALFORMED, feature
                listed = table[feature, 5]
                if tag != (listed or kind) << 3 | 2:
                    if end > start:
                        return row, OTHER_KIND, feature
                    continue
                if listed:
                    if count_items(data, start, end, listed) < 0:
                        return row, MALFORMED, feature
                    spans[first, row, 0], spans[first, row, 1], has_text[first, row] = start, end, True
                    continue
                fault = _values(data, start, end, kind, first, size, row, batch)
                if fault:
                    return row, fault, feature
    return 0, VALID, -1


class ExampleDecoder:
    """Reads the features in `slots`. Others are skipped, or, if `others` lists those to skip, refused."""

    def __init__(self, slots: Slots, others: Slots | None = None) -> None:
        self._slots, self._refuse_unlisted = slots, others is not None
        known = Slots([*slots.features, *others.features]) if others else slots
        self._table, self._index = known.table.copy(), build_index([feature.name for feature in known.features])
        self._table[len(slots.features) :, 0] = IGNORED
        self._order: Arrays = ()

    def decode(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Rows:
        """Decodes the frames at `data[starts[i] : ends[i]]`. Raises `RecordDecodeError`."""
        count, totals = len(starts), self._slots.totals
        floats = np.full((totals["float"], count), np.nan)
        ints, has_int = np.zeros((totals["int64"], count), np.int64), np.zeros((totals["int64"], count), bool)
        spans, has_text = np.zeros((totals["bytes"], count, 2), np.int32), np.zeros((totals["bytes"], count), bool)
        batch = floats, ints, has_int, spans, has_text
        frames, cursors = (starts, ends), np.zeros((2, count), np.int64)
        if count >= _MIN_FAST_PATH_RECORDS:
            if not self._order:
                fullest = (ends - starts).argmax()
                record = data[starts[fullest] + HEADER : ends[fullest] - FOOTER].tobytes()
                self._order = expected_layout(record, self._slots, not self._refuse_unlisted)
            decode_prefixes(data, frames, self._order, batch, cursors)
        row, fault, feature = _decode(data, frames, cursors[0], self._table, self._index, batch, self._refuse_unlisted)
        if fault:
            raise RecordDecodeError(row, fault, feature)
        return Rows(floats, ints, has_int, gather_cells(data, spans), has_text)
