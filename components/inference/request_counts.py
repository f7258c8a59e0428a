"""Counts how a request's rows differ from training's, with the code that does so for a file.

That code costs up to a tenth of a millisecond for a column, and tens of milliseconds to split a list, which is much
beside the model's own call. So a column in which a quick look finds nothing odd is passed over, and plainly spelled
lists are split in Python.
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
from ..validation.training import Expectation
from .given_rows import InputColumns
from .given_values import FIRST_DAY, LAST_DAY

_Look = Callable[[np.ndarray], bool]  # True only if no value is missing, unknown or far out.
_INTEGER = re.compile(rb"-?[0-9]{1,15}")
_DECIMAL = re.compile(rb"-?[0-9]{1,9}(\.[0-9]{1,20})?(e[-+]?[012]?[0-9])?")
_PLAIN_ITEM = re.compile(rb"""(?P<quote>["']?)(?!null|NULL|None)(?P<item>[^"'\\\[\]{}():]+)(?P=quote)""")
_CLOCK = re.compile(rb"(\d\d):(\d\d)(?::(\d\d))?")


class RequestCounter:
    def __init__(self, expected: Sequence[Expectation]) -> None:
        self._expected = [(expectation, _quick_look(expectation)) for expectation in expected]

    def odd_columns(
        self, columns: InputColumns, always: Collection[str] = ()
    ) -> list[tuple[Expectation, ColumnCounts]]:
        """The differences of each input that may have any, and of the inputs named in `always`."""
        compared = []
        for expectation, is_ordinary in self._expected:
            name = expectation.feature.name
            if name in columns and len(columns[name]) and (name in always or not is_ordinary(columns[name])):
                compared.append((expectation, _compare(expectation, columns[name])))
        return compared


def _compare(expected: Expectation, values: np.ndarray) -> ColumnCounts:
    differences = _compare_plain_lists(expected, expected.form, values) if expected.form else None
    if differences is None:
        differences = ColumnCounts()
        differences.add(expected, *_as_rows(expected, values))
    return differences


def _quick_look(expected: Expectation) -> _Look:
    feature, values = expected.feature, expected.vocabulary.values if expected.vocabulary else None
    if expected.form:
        return lambda _: False
    if feature.type == "text" and values is not None:
        words = {word.encode() for word in values}
        return lambda cells: words.issuperset(cells.flat)
    if feature.type == "text":
        return lambda cells: all(map(bytes.strip, cells.flat))
    lows, highs = expected.range.far if expected.range else np.array([[-math.inf], [math.inf]])
    if feature.type == "date" and values is None:
        first, last = (
            str(np.datetime64(int(end), "s")).encode() for end in np.clip([*lows, *highs], FIRST_DAY, LAST_DAY)
        )
        return lambda cells: all(first <= cell <= last for cell in cells.flat)
    if feature.shape:
        return lambda numbers: _are_between(numbers.reshape(len(numbers), -1), lows, highs)
    low, high, codes = float(lows[0]), float(highs[0]), None if values is None else set(values)

    def look(numbers: np.ndarray) -> bool:
        if numbers.dtype == object:  # The digits of long codes.
            return False
        given = numbers.tolist()
        return all(low <= number <= high for number in given) and (codes is None or codes.issuperset(given))

    return look


def _are_between(numbers: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> bool:
    return numbers.dtype != object and bool(((numbers >= lows) & (numbers <= highs)).all())


def _compare_plain_lists(expected: Expectation, form: ListFormat, cells: np.ndarray) -> ColumnCounts | None:
    """None if a cell may be a misfit, or is spelled so that it takes the model's own reader."""
    number = _INTEGER if expected.feature.kind == "int64" else _DECIMAL
    filled, counts = [cell for cell in cells.flat if cell.strip()], Counter[bytes]()
    for cell in filled:
        items = _plain_items(cell.strip(), form)
        if items is None or (form.length and len(items) != form.length):
            return None
        if form.has_numbers and not all(map(number.fullmatch, items)):
            return None
        counts.update(item for item in items if item)
    differences = ColumnCounts(cells=cells.size, present=len(filled))
    if expected.vocabulary and counts:
        distinct = pa.array(list(counts), pa.binary())
        differences.add_items(distinct, np.array(list(counts.values())), expected.vocabulary)
    return differences


def _plain_items(cell: bytes, form: ListFormat) -> list[bytes] | None:
    """As `lists.split` gives them. None if an item in brackets is null, nested or escaped, or holds a separator."""
    separator = form.separator.strip().encode() or None
    if not form.brackets:
        return [item.strip() for item in cell.split(separator)]
    if not (cell.startswith(b"[") and cell.endswith(b"]")):
        return None
    pieces = cell[1:-1].split(separator) if cell[1:-1].strip() else []
    matches = [_PLAIN_ITEM.fullmatch(piece.strip()) for piece in pieces]
    items = [match["item"].strip() for match in matches if match]
    return items if len(items) == len(pieces) else None


def _as_rows(expected: Expectation, values: np.ndarray) -> tuple[Rows, Slots]:
    """One of a signature's inputs, as a table's reader would give it."""
    feature, by_slot = expected.feature, values.reshape(len(values), -1).T
    none, shape = np.empty((0, len(values))), values.shape[1:]
    rows = Rows(none, none.astype(np.int64), none.astype(bool), NO_TEXT, none.astype(bool))
    if values.dtype != object:
        rows.floats = by_slot.astype(np.float64)
        return rows, Slots([Feature(feature.name, "float", shape)])
    cells = [cell.strip() for cell in by_slot.flat]
    present = np.array([bool(cell) for cell in cells]).reshape(by_slot.shape)
    if expected.form or feature.type == "text":
        rows.texts, rows.has_text = pa.array(cells, pa.binary()), present
        return rows, Slots([Feature(feature.name, "text", shape)])
    read = _seconds if feature.type == "date" else int
    rows.ints = np.array([read(cell) if cell else 0 for cell in cells], np.int64).reshape(by_slot.shape)
    rows.has_int = present
    return rows, Slots([Feature(feature.name, "integer", shape)])


def _seconds(date: bytes) -> int:
    """Of an ISO 8601 date that the model has taken, whatever its zone. NumPy would refuse a leap second."""
    month = int(np.datetime64(date[:7].decode(), "s").astype(np.int64))
    clock = _CLOCK.match(date, len("2024-01-31T"))
    hours, minutes, seconds = map(int, clock.groups(b"0")) if clock else (0, 0, 0)
    return month + 86_400 * (int(date[8:10]) - 1) + 3600 * hours + 60 * minutes + seconds
