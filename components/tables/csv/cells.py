"""Parses a column's cells by its type and format."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import binary_buffers
from . import literals
from .column_formats import rewrite_plainly
from .dates import read_dates
from .literals import is_among
from .numbers import CODE, INTEGER, MAX_EXACT_INTEGER, read_numbers

FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.


@dataclass
class ParsedCells:
    """Each array has one entry for each cell. A mask that is None marks no cell."""

    values: np.ndarray  # float64 with NaN for missing, or int64. Empty for text.
    present: np.ndarray  # For floats, go by NaN in `values` instead.
    bad: np.ndarray | None = None  # Cells that cannot be read.
    needs_wider_type: np.ndarray | None = None  # Cells that show the inferred type to be too narrow.


def read_cells(cells: pa.BinaryArray, column: ColumnFormat) -> ParsedCells:
    """Parses the cells as the column's type. Booleans become 0 and 1, and dates and times become seconds."""
    if column.type == "text":
        if not column.missing:
            return ParsedCells(np.empty(0), _is_filled(cells))
        return ParsedCells(np.empty(0), ~is_among(cells, column.missing, any_case=False))

    plain = rewrite_plainly(cells, column)
    values, is_read = _parse(plain, column)
    # A missing marker may be readable itself: a date such as 1900-01-01, or a cell that the format rewrites.
    has_date_marker = column.type == "date" and any(word[:1].isdigit() for word in column.missing)
    if has_date_marker or (column.form and column.form != "accounting"):
        is_read &= ~is_among(cells, column.missing, any_case=True)
    parsed = ParsedCells(values, is_read)

    if not is_read.all():
        unread = ~is_read & _is_filled(plain)
        if unread.any():
            unread &= ~is_among(cells, column.missing, any_case=True)
        if unread.any():
            parsed.needs_wider_type = unread & _fits_wider_type(plain, column)
            parsed.bad = unread & ~parsed.needs_wider_type
    if column.type in ("float", "empty"):
        values[~is_read] = np.nan
        return check_floats(parsed, column)
    return check_numbers(parsed, column)


def check_numbers(cells: ParsedCells, column: ColumnFormat) -> ParsedCells:
    """Applies the column's missing numbers and, for floats, float32's range. Changes and returns `cells`."""
    if column.type == "float":
        return check_floats(cells, column)
    if column.type == "integer" and column.missing_numbers:
        cells.present &= ~np.isin(cells.values, column.missing_numbers)
    return cells


def check_floats(cells: ParsedCells, column: ColumnFormat) -> ParsedCells:
    """Turns the column's missing numbers into NaN, and marks as bad what a float32 cannot hold, in `cells` itself."""
    values = cells.values
    if column.missing_numbers:
        values[np.isin(values, column.missing_numbers)] = np.nan
    # fmax and fmin skip NaN, and allocate nothing.
    if values.size and max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) >= FLOAT32_OVERFLOW:
        bad = np.isfinite(values) & (np.abs(values) >= FLOAT32_OVERFLOW)
        if cells.bad is not None:
            bad |= cells.bad
        cells.bad = bad
    return cells


def _is_filled(cells: pa.BinaryArray) -> np.ndarray:
    offsets, _ = binary_buffers(cells)
    return np.diff(offsets) > 0


def _parse(cells: pa.BinaryArray, column: ColumnFormat) -> tuple[np.ndarray, np.ndarray]:
    """The values of cells that are written plainly, and which cells could be read."""
    if column.type == "float":
        numbers = read_numbers(cells, column.decimal, column.unit)
        return numbers.floats, numbers.is_number
    if column.type == "integer":
        return _parse_integers(cells, column)
    if column.type == "boolean":
        return _parse_booleans(cells, column)
    if column.type == "empty":
        return np.zeros(len(cells)), np.zeros(len(cells), bool)
    order = "time" if column.type == "time" else column.orders[0]
    is_read, seconds = read_dates(cells, order, column.latest_year)
    for other_order in column.orders[1:]:  # A date that fits only some of the possible orders tells them apart.
        is_read &= read_dates(cells, other_order)[0]
    return seconds, is_read


def _parse_integers(cells: pa.BinaryArray, column: ColumnFormat) -> tuple[np.ndarray, np.ndarray]:
    numbers = read_numbers(cells, column.decimal, column.unit, floats=False)
    values = numbers.integers
    is_read = numbers.kinds == INTEGER
    if column.settled and not is_read.all():  # Declared an integer, 12.0 and 007 are 12 and 7.
        floats = read_numbers(cells, column.decimal, column.unit).floats
        is_whole = ~is_read & numbers.is_number & (np.abs(floats) < MAX_EXACT_INTEGER) & (floats == np.round(floats))
        values[is_whole] = floats[is_whole]
        is_read |= is_whole | ((numbers.kinds == CODE) & (values != 0))
    return values, is_read


def _parse_booleans(cells: pa.BinaryArray, column: ColumnFormat) -> tuple[np.ndarray, np.ndarray]:
    true_words: tuple[str, ...] = literals.TRUE
    false_words: tuple[str, ...] = literals.FALSE
    if column.settled:
        true_words += literals.ALSO_TRUE
        false_words += literals.ALSO_FALSE
    is_true = is_among(cells, true_words, any_case=True)
    is_false = is_among(cells, false_words, any_case=True)
    return is_true.astype(np.int64), is_true | is_false


def _fits_wider_type(cells: pa.BinaryArray, column: ColumnFormat) -> np.ndarray:
    """Which cells the column could hold if its type were inferred again: a fraction among integers, say."""
    if column.settled or column.type in ("float", "time"):
        return np.zeros(len(cells), bool)
    if column.type == "integer":
        by_mark = [read_numbers(cells, mark, column.unit, floats=False).is_number for mark in ".,"]
        return np.any(by_mark, axis=0)
    if column.type == "date":
        return np.any([read_dates(cells, order)[0] for order in column.orders], axis=0)
    return np.ones(len(cells), bool)
