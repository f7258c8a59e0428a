"""Counts how a request's rows differ from training's, with the code that does so for a file.

That code costs a tenth of a millisecond for a column, and far more for a list, which is much beside the model's own
call. So a column in which a quick look finds nothing odd is only counted.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import ListForm
from ..records.features import Feature
from ..records.rows import NO_TEXT, Rows, Slots
from .differences import Differences
from .expectations import Expectation
from .given_rows import Columns
from .given_values import FIRST_DAY, LAST_DAY

_Look = Callable[[np.ndarray], bool]  # True only if no value is missing, unknown, far out or a misfit.
_INTEGER = re.compile(r"-?[0-9]{1,15}")
_DECIMAL = re.compile(r"-?[0-9]{1,9}(\.[0-9]{1,20})?(e[-+]?[012]?[0-9])?")
_CLOCK = re.compile(rb"(\d\d):(\d\d)(?::(\d\d))?")


class Comparer:
    def __init__(self, expected: Sequence[Expectation]) -> None:
        self._expected = [(expectation, _quick_look(expectation)) for expectation in expected]

    def odd_columns(self, columns: Columns, always: Collection[str] = ()) -> list[tuple[Expectation, Differences]]:
        """The differences of each input that may have any, and of the inputs named in `always`."""
        compared = []
        for expectation, is_ordinary in self._expected:
            name = expectation.feature.name
            if name in columns and len(columns[name]) and (name in always or not is_ordinary(columns[name])):
                differences = Differences()
                differences.add(expectation, *_as_rows(expectation, columns[name]))
                compared.append((expectation, differences))
        return compared


def _quick_look(expected: Expectation) -> _Look:
    feature, values = expected.feature, expected.vocabulary.values if expected.vocabulary else None
    if expected.form:
        return _look_at_lists(expected.form, values, _INTEGER if feature.kind == "int64" else _DECIMAL)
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


def _look_at_lists(form: ListForm, values: Sequence[str] | None, number: re.Pattern[str]) -> _Look:
    known = None if values is None else set(values)

    def is_ordinary(cell: bytes) -> bool:
        items = _plain_items(cell, form)
        if items is None or (known is not None and not known.issuperset(items)):
            return False
        if form.length and len(items) != form.length:
            return False
        return not form.has_numbers or all(map(number.fullmatch, items))

    return lambda cells: all(map(is_ordinary, cells.flat))


def _plain_items(cell: bytes, form: ListForm) -> list[str] | None:
    """None for an empty cell, or one whose spelling takes the model's own reader."""
    try:
        if not form.brackets:
            return [item.strip().decode() for item in cell.split(form.separator.strip().encode() or None)] or None
        items = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return items if isinstance(items, list) and all(isinstance(item, str) for item in items) else None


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
