"""Decodes framed `tf.train.Example` records into a batch of rows, trusting no length that it reads.

The kernels fill a `batch`: the arrays `floats`, `ints`, `has_int` and `has_text` of `Rows`, and in place of its texts
`text_bounds`, which has the start and the end of each cell in the records' bytes.
"""

import numpy as np

from ..system.private.numba_parts import bits_float, inlined, kernel, load8
from .fast_decode import decode_prefixes, expected_layout
from .framing import FOOTER, HEADER
from .lists import count_items
from .lookup import build_index, find
from .rows import FIRST_SLOT, ITEM_KIND, KIND, SIZE, Arrays, Rows, Slots, gather_cells
from .wire import BYTES, FIELD_1_TAG, FIELD_2_TAG, FLOAT, LENGTH_PREFIXED, next_field, next_varint

# What is wrong with a record.
VALID = 0
MALFORMED = 1  # It is no `tf.train.Example`.
OTHER_KIND = 2  # A feature holds another kind of list than expected.
OTHER_LENGTH = 3  # A feature has another number of values than expected.
UNLISTED = 4  # It has a feature that is not known.

_MIN_FAST_PATH_RECORDS = 100  # For fewer, finding their layout takes longer than it saves.
_IGNORED = 0  # In place of the kind of a feature that is known, and not wanted.


class RecordDecodeError(Exception):
    """Record `index` of the batch has the `problem`. `feature` is the feature's index in the slots, or else -1."""

    def __init__(self, index: int, problem: int, feature: int) -> None:
        super().__init__(index, problem, feature)
        self.index = index
        self.problem = problem
        self.feature = feature


@inlined
def _read_values(
    data: np.ndarray, position: int, end: int, kind: int, first_slot: int, size: int, row: int, batch: Arrays
) -> int:
    """Reads a list of `size` values into the slots from `first_slot`, and returns the problem or `VALID`.

    An empty list is a missing value.
    """
    floats, ints, has_int, text_bounds, has_text = batch
    slot = first_slot
    while position < end:
        tag, start, position = next_field(data, position, end)
        if tag >> 3 != 1 or (kind == FLOAT and (position - start) % 4 != 0):
            return MALFORMED
        if kind == BYTES:
            if slot == first_slot + size:
                return OTHER_LENGTH
            text_bounds[slot, row, 0] = start
            text_bounds[slot, row, 1] = position
            has_text[slot, row] = True
            slot += 1
            continue
        while start < position:
            if slot == first_slot + size:
                return OTHER_LENGTH
            if kind == FLOAT:
                floats[slot, row] = bits_float(load8(data, start))  # The frame's footer makes up the eight bytes.
                start += 4
            else:
                ints[slot, row], start = next_varint(data, start, position)
                has_int[slot, row] = True
            slot += 1
        if start > position:
            return MALFORMED
    if slot == first_slot or slot == first_slot + size:
        return VALID
    return OTHER_LENGTH


@inlined
def _read_feature(
    data: np.ndarray, position: int, end: int, table: np.ndarray, feature: int, row: int, batch: Arrays
) -> int:
    """Reads the `tf.train.Feature` at `data[position:end]` into `batch`, and returns the problem or `VALID`."""
    _, _, _, text_bounds, has_text = batch
    kind = table[feature, KIND]
    first_slot = table[feature, FIRST_SLOT]
    item_kind = table[feature, ITEM_KIND]
    tag, list_start, list_end = next_field(data, position, end)
    if tag < 0 or list_end != end:
        return MALFORMED
    if tag != (item_kind or kind) << 3 | LENGTH_PREFIXED:
        if list_end > list_start:
            return OTHER_KIND
        return VALID  # An empty list of any kind is a missing value.
    if not item_kind:
        return _read_values(data, list_start, list_end, kind, first_slot, table[feature, SIZE], row, batch)
    # A list of varying length stays serialized, as one cell.
    if count_items(data, list_start, list_end, item_kind) < 0:
        return MALFORMED
    text_bounds[first_slot, row, 0] = list_start
    text_bounds[first_slot, row, 1] = list_end
    has_text[first_slot, row] = True
    return VALID


@kernel
def _decode(
    data: np.ndarray,
    frames: Arrays,
    resume_positions: np.ndarray,
    table: np.ndarray,
    name_index: Arrays,
    batch: Arrays,
    refuse_unlisted: bool,
) -> tuple[int, int, int]:
    """Reads each record's entries from where the fast path stopped. Returns the fields of a `RecordDecodeError`."""
    starts, ends = frames
    for row in range(len(starts)):
        features_end = starts[row] + HEADER
        record_end = ends[row] - FOOTER
        while features_end < record_end:  # Protobuf lets a message come in several parts.
            tag, features_start, features_end = next_field(data, features_end, record_end)
            if tag != FIELD_1_TAG:
                return row, MALFORMED, -1
            entry_end = max(features_start, resume_positions[row])
            while entry_end < features_end:
                tag, position, entry_end = next_field(data, entry_end, features_end)
                if tag != FIELD_1_TAG:
                    return row, MALFORMED, -1
                name_start = name_end = value_start = value_end = position
                while position < entry_end:
                    tag, start, position = next_field(data, position, entry_end)
                    if tag == FIELD_1_TAG:
                        name_start = start
                        name_end = position
                    elif tag == FIELD_2_TAG:
                        value_start = start
                        value_end = position
                    else:
                        return row, MALFORMED, -1
                feature = find(name_index, data, name_start, name_end)
                if feature < 0 and refuse_unlisted:
                    return row, UNLISTED, -1
                if feature < 0 or table[feature, KIND] == _IGNORED or value_start == value_end:
                    continue
                problem = _read_feature(data, value_start, value_end, table, feature, row, batch)
                if problem != VALID:
                    return row, problem, feature
    return 0, VALID, -1


class ExampleDecoder:
    """Reads the features in `slots` and skips the rest. With `others`, it skips those alone and refuses the rest."""

    def __init__(self, slots: Slots, others: Slots | None = None) -> None:
        self._slots = slots
        self._refuse_unlisted = others is not None
        known = slots
        if others is not None:
            known = Slots([*slots.features, *others.features])
        self._table = known.table.copy()
        self._table[len(slots.features) :, KIND] = _IGNORED
        self._name_index = build_index([feature.name for feature in known.features])
        self._layout: Arrays = ()

    def decode(self, data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Rows:
        """A row for each frame `data[starts[i] : ends[i]]`. Raises `RecordDecodeError` for the first that is wrong."""
        count = len(starts)
        totals = self._slots.totals
        floats = np.full((totals["float"], count), np.nan)
        ints = np.zeros((totals["int64"], count), np.int64)
        has_int = np.zeros((totals["int64"], count), bool)
        text_bounds = np.zeros((totals["bytes"], count, 2), np.int32)
        has_text = np.zeros((totals["bytes"], count), bool)
        batch = (floats, ints, has_int, text_bounds, has_text)
        frames = (starts, ends)
        cursors = np.zeros((2, count), np.int64)
        if count >= _MIN_FAST_PATH_RECORDS:
            if not self._layout:
                longest = (ends - starts).argmax()  # It is the least likely to lack a feature.
                record = data[starts[longest] + HEADER : ends[longest] - FOOTER].tobytes()
                self._layout = expected_layout(record, self._slots, may_skip=not self._refuse_unlisted)
            decode_prefixes(data, frames, self._layout, batch, cursors)
        row, problem, feature = _decode(
            data, frames, cursors[0], self._table, self._name_index, batch, self._refuse_unlisted
        )
        if problem != VALID:
            raise RecordDecodeError(row, problem, feature)
        return Rows(floats, ints, has_int, gather_cells(data, text_bounds), has_text)
