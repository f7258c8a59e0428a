"""Counts how a request's rows differ from training's, with the code that does so for a file.

That code costs up to a tenth of a millisecond for a column, and tens of milliseconds to split a list, which is much
beside the model's own call. So a column that passes a quick test is skipped, and plainly written lists are split in
Python.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import ListFormat
from ..records.features import Feature
from ..records.rows import NO_TEXT, Rows, Slots
from ..validation.counts import ColumnCounts
from ..validation.profiles import ColumnProfile
from .batches import split_by_size
from .given_rows import InputColumns
from .given_values import iso_date

# Takes one input's values. It is true only if none is missing, unknown or an outlier.
_QuickTest = Callable[[np.ndarray], bool]
# Items that are sure to be read as numbers. Any other takes the model's own reader.
_INTEGER = re.compile(rb"-?[0-9]{1,15}")
_DECIMAL = re.compile(rb"-?[0-9]{1,9}(\.[0-9]{1,20})?(e[-+]?[012]?[0-9])?")
# An item in brackets that is not null, nested or escaped.
_PLAIN_ITEM = re.compile(rb"""(?P<quote>["']?)(?!null|NULL|None)(?P<item>[^"'\\\[\]{}():]+)(?P=quote)""")
_CLOCK = re.compile(rb"(\d\d):(\d\d)(?::(\d\d))?")
_LIST_BATCH_BYTES = 1 << 18  # Split at once. Each item then takes an object of its own.


class RequestCounter:
    """Makes the `ColumnCounts` of a request's inputs, for the inputs that have these training `profiles`."""

    def __init__(self, profiles: Sequence[ColumnProfile]) -> None:
        self._inputs = [(profile.name, profile, _quick_test(profile)) for profile in profiles]

    def count_unusual(
        self, columns: InputColumns, always: Collection[str] = ()
    ) -> list[tuple[ColumnProfile, ColumnCounts]]:
        """The profile and the counts of each input that may have unusual values, and of those named in `always`."""
        counted = []
        for name, profile, is_ordinary in self._inputs:
            values = columns.get(name)
            if values is None or not len(values):
                continue
            if name in always or not is_ordinary(values):
                counted.append((profile, _count(profile, values)))
        return counted


def _count(profile: ColumnProfile, values: np.ndarray) -> ColumnCounts:
    counts = ColumnCounts()
    if not profile.list_format:
        counts.add(profile, *_as_rows(profile, values))
        return counts
    for batch in split_by_size({profile.name: values}, 1, _LIST_BATCH_BYTES):
        cells = batch.columns[profile.name]
        plain_counts = _count_plain_lists(profile, profile.list_format, cells)
        if plain_counts:
            counts.merge(plain_counts)
        else:
            counts.add(profile, *_as_rows(profile, cells))
    return counts


def _quick_test(profile: ColumnProfile) -> _QuickTest:
    feature = profile.feature
    if profile.list_format:
        return lambda _: False
    if feature.type == "text" and profile.vocabulary:
        words = {word.encode() for word in profile.vocabulary.values}
        return lambda cells: words.issuperset(cells.flat)
    if feature.type == "text":
        return lambda cells: all(map(bytes.strip, cells.flat))

    lows, highs = np.array([[-math.inf], [math.inf]])
    if profile.range:
        lows, highs = profile.range.far
    low = float(lows[0])
    high = float(highs[0])
    if feature.type == "date" and not profile.vocabulary:  # ISO 8601 dates sort as text.
        first = iso_date(low)
        last = iso_date(high)
        return lambda cells: all(first <= cell <= last for cell in cells.flat)
    if feature.shape:
        return lambda numbers: _are_between(numbers.reshape(len(numbers), -1), lows, highs)
    codes = set(profile.vocabulary.values) if profile.vocabulary else None

    def are_ordinary(numbers: np.ndarray) -> bool:
        if numbers.dtype == object:  # The digits of long codes.
            return False
        given = numbers.tolist()
        return all(low <= number <= high for number in given) and (codes is None or codes.issuperset(given))

    return are_ordinary


def _are_between(numbers: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> bool:
    return numbers.dtype != object and bool(((numbers >= lows) & (numbers <= highs)).all())


def _count_plain_lists(profile: ColumnProfile, list_format: ListFormat, cells: np.ndarray) -> ColumnCounts | None:
    """None if a cell may be malformed, or is written so that it takes the model's own reader."""
    number = _INTEGER if profile.feature.kind == "int64" else _DECIMAL
    filled = [cell for cell in cells.flat if cell.strip()]
    occurrences = Counter[bytes]()
    for cell in filled:
        items = _split_plain_list(cell.strip(), list_format)
        if items is None:
            return None
        if list_format.length and len(items) != list_format.length:
            return None
        if list_format.has_numbers and not all(map(number.fullmatch, items)):
            return None
        occurrences.update(item for item in items if item)
    counts = ColumnCounts(cells=cells.size, present=len(filled))
    if profile.vocabulary and occurrences:
        distinct = pa.array(list(occurrences), pa.binary())
        counts.add_items(distinct, np.array(list(occurrences.values())), profile.vocabulary)
    return counts


def _split_plain_list(cell: bytes, list_format: ListFormat) -> list[bytes] | None:
    """The items, as the model splits them. None if one in brackets is null, nested or escaped, or holds a separator."""
    separator = list_format.separator.strip().encode() or None  # None splits at any run of white space.
    if not list_format.brackets:
        return [item.strip() for item in cell.split(separator)]
    if not (cell.startswith(b"[") and cell.endswith(b"]")):
        return None
    inside = cell[1:-1]
    if not inside.strip():
        return []
    items = []
    for piece in inside.split(separator):
        match = _PLAIN_ITEM.fullmatch(piece.strip())
        if not match:
            return None
        items.append(match["item"].strip())
    return items


def _as_rows(profile: ColumnProfile, values: np.ndarray) -> tuple[Rows, Slots]:
    """One of a signature's inputs, of the shape (rows, ...), as a table's reader would give it."""
    by_slot = values.reshape(len(values), -1).T
    shape = values.shape[1:]
    no_slots = np.empty((0, len(values)))
    rows = Rows(no_slots, no_slots.astype(np.int64), no_slots.astype(bool), NO_TEXT, no_slots.astype(bool))
    if values.dtype != object:
        rows.floats = by_slot.astype(np.float64)
        return rows, Slots([Feature(profile.name, "float", shape)])

    cells = [cell.strip() for cell in by_slot.flat]
    present = np.array([bool(cell) for cell in cells]).reshape(by_slot.shape)
    if profile.list_format or profile.feature.type == "text":
        rows.texts = pa.array(cells, pa.binary())
        rows.has_text = present
        return rows, Slots([Feature(profile.name, "text", shape)])

    parse = _seconds_since_epoch if profile.feature.type == "date" else int  # Or else the digits of a long code.
    rows.ints = np.array([parse(cell) if cell else 0 for cell in cells], np.int64).reshape(by_slot.shape)
    rows.has_int = present
    return rows, Slots([Feature(profile.name, "integer", shape)])


def _seconds_since_epoch(date: bytes) -> int:
    """Parses an ISO 8601 date that the model has accepted, and ignores its zone. NumPy would refuse a leap second."""
    start_of_month = int(np.datetime64(date[:7].decode(), "s").astype(np.int64))
    start_of_day = start_of_month + 86_400 * (int(date[8:10]) - 1)
    clock = _CLOCK.match(date, len("2024-01-31T"))
    if not clock:
        return start_of_day
    hours, minutes, seconds = map(int, clock.groups(b"0"))
    return start_of_day + 3600 * hours + 60 * minutes + seconds
