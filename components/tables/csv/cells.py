"""Reads a column's cells by its type and spelling."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import binary_buffers
from . import column_formats, literals
from .dates import read_dates
from .literals import is_among
from .numbers import CODE, INTEGER, NOT_A_NUMBER, read_numbers

FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.


@dataclass
class ParsedCells:
    values: np.ndarray  # float64 with NaN for missing, or int64. Empty for text.
    present: np.ndarray
    bad: np.ndarray | None = None  # Cells that cannot be read.
    needs_wider_type: np.ndarray | None = None  # Cells that show the inferred type to be too narrow.


def read_cells(cells: pa.BinaryArray, column: ColumnFormat) -> ParsedCells:
    if column.type == "text":
        if not column.missing:
            return ParsedCells(np.empty(0), np.diff(binary_buffers(cells)[0]) > 0)
        return ParsedCells(np.empty(0), ~is_among(cells, column.missing, any_case=False))
    written, cells = cells, column_formats.plain(cells, column)
    if column.type == "float":
        read = read_numbers(cells, column.decimal, column.unit)
        values, sound = read.floats, read.findings != NOT_A_NUMBER
    elif column.type == "integer":
        values, sound = _integers(cells, column)
    elif column.type == "boolean":
        extra = column.settled
        values = is_among(cells, literals.TRUE + literals.ALSO_TRUE * extra, any_case=True)
        sound = values | is_among(cells, literals.FALSE + literals.ALSO_FALSE * extra, any_case=True)
        values = values.astype(np.int64)
    elif column.type == "empty":
        values, sound = np.zeros(len(cells)), np.zeros(len(cells), bool)
    else:
        sound, values = read_dates(cells, "time" if column.type == "time" else column.orders[0], column.latest_year)
        for order in column.orders[1:]:
            sound &= read_dates(cells, order)[0]
    result = ParsedCells(values, sound)
    is_dated = column.type == "date" and any(word[:1].isdigit() for word in column.missing)  # Such as 1900-01-01.
    if is_dated or (column.form and column.form != "accounting"):
        sound &= ~is_among(written, column.missing, any_case=True)
    if not sound.all():
        unread = ~sound & (np.diff(binary_buffers(cells)[0]) > 0)
        if unread.any():
            unread &= ~is_among(written, column.missing, any_case=True)
        if unread.any():
            result.needs_wider_type = _telling(cells, column, unread)
            result.bad = unread & ~result.needs_wider_type
    if column.type in ("float", "empty"):
        values[~sound] = np.nan
        return check_floats(result, column)
    return check_numbers(result, column)


def check_numbers(cells: ParsedCells, column: ColumnFormat) -> ParsedCells:
    """Applies the column's missing numbers, and float32's range."""
    if column.missing_numbers and column.type == "integer":
        cells.present &= ~np.isin(cells.values, column.missing_numbers)
    return check_floats(cells, column) if column.type == "float" else cells


def check_floats(cells: ParsedCells, column: ColumnFormat) -> ParsedCells:
    """Applies the column's missing numbers, and marks as bad what a float32 cannot hold."""
    values = cells.values
    if column.missing_numbers:
        values[np.isin(values, column.missing_numbers)] = np.nan
    if values.size and max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) >= FLOAT32_OVERFLOW:
        too_large = np.isfinite(values) & (np.abs(values) >= FLOAT32_OVERFLOW)
        cells.bad = too_large if cells.bad is None else cells.bad | too_large
    return cells


def _integers(cells: pa.BinaryArray, column: ColumnFormat) -> tuple[np.ndarray, np.ndarray]:
    read = read_numbers(cells, column.decimal, column.unit, floats=False)
    values, sound = read.integers, read.findings == INTEGER
    if column.settled and not sound.all():  # Declared an integer, 12.0 and 007 are 12 and 7.
        floats = read_numbers(cells, column.decimal, column.unit).floats
        whole = ~sound & (read.findings != NOT_A_NUMBER) & (np.abs(floats) < 2.0**53) & (floats == np.round(floats))
        values[whole] = floats[whole]
        sound |= whole | ((read.findings == CODE) & (values != 0))
    return values, sound


def _telling(cells: pa.BinaryArray, column: ColumnFormat, unread: np.ndarray) -> np.ndarray:
    if column.settled or column.type in ("float", "time"):
        return np.zeros_like(unread)
    if column.type == "integer":
        point, comma = (read_numbers(cells, mark, column.unit, floats=False).findings != NOT_A_NUMBER for mark in ".,")
        return unread & (point | comma)
    if column.type == "date":
        return unread & np.any([read_dates(cells, order)[0] for order in column.orders], axis=0)
    return unread
