"""Parses a column's cells by its type and format, and finds those that the sample did not foresee."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import NO_TEXT, binary_buffers
from . import literals
from .column_formats import ACCOUNTING_ZEROS, UNIX_TICKS, rewrite_plainly
from .dates import read_dates
from .literals import is_among, matching
from .numbers import CODE, INTEGER, MAX_EXACT_INTEGER, ONE_DECIMAL, ZERO_ENDED, ZERO_LED, read_code_bits, read_numbers

FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.

# The bits of `ColumnFormat.checks`. In the sample, such a cell would have had a say in the format. So it is evidence.
CODE_BITS = ZERO_LED | ZERO_ENDED | ONE_DECIMAL
ODD_VALUES = 1 << 3  # Cells with a digit that cannot be read.
ODD_WORDS = 1 << 4  # Those with none.
DASHES = 1 << 5  # A spreadsheet's zeros.
CLOCKS = 1 << 6  # Durations like 38:30.
FROM_2030 = 1 << 7  # Two-digit years from 30 to 68, which Excel puts in one century and POSIX in the next.
FROM_2000 = 1 << 8  # Those from 00 to 68.
BARE_NUMBERS = 1 << 9  # Among percentages, numbers with no sign. They count as cells that cannot be read.

CLOCK_PATTERN = r"^\s*[-−+]?\d+:\d\d\s*$"
_FIRST_UNCLEAR_YEAR = {FROM_2030: "2030", FROM_2000: "2000"}
# Unix times are taken up to the year 2286, so that seconds and milliseconds overlap only in early 1970.
MAX_UNIX_SECONDS = 10**10
MIN_UNIX_SECONDS = 10**8  # A column of smaller numbers holds years, or a spreadsheet's days.


@dataclass
class ParsedCells:
    """Each array has one entry for each cell. A mask that is None marks no cell."""

    values: np.ndarray  # float64 with NaN for missing, or int64. Empty for text.
    present: np.ndarray  # For floats, go by NaN in `values` instead.
    bad: np.ndarray | None = None  # Cells that cannot be read.
    needs_wider_type: np.ndarray | None = None  # Cells with which the format must be inferred again.
    texts: pa.BinaryArray = field(default_factory=lambda: NO_TEXT)  # Only for text.


def read_cells(cells: pa.BinaryArray, column: ColumnFormat) -> ParsedCells:
    """Parses the cells as the column's type. Booleans become 0 and 1, and dates and times become seconds."""
    if column.undecided:
        parsed = read_cells(cells, replace(column, undecided=False))
        return replace(parsed, bad=None, needs_wider_type=np.ones(len(cells), bool))
    if column.type == "text":
        if not column.missing:
            return ParsedCells(np.empty(0), _is_filled(cells), texts=cells)
        return ParsedCells(np.empty(0), ~is_among(cells, column.missing, any_case=False), texts=cells)

    plain = rewrite_plainly(cells, column)
    values, is_read = _parse(plain, column)
    # A missing marker may be readable itself: a date such as 1900-01-01, or a cell that the format rewrites.
    has_date_marker = column.type == "date" and any(word[:1].isdigit() for word in column.missing)
    if has_date_marker or (column.form and column.form != "accounting"):
        is_read &= ~is_among(cells, column.missing, any_case=True)
    if column.checks & BARE_NUMBERS and column.unit:
        is_read &= ~lacks_percent_sign(cells, values, column)
    parsed = ParsedCells(values, is_read)

    if not is_read.all():
        unread = ~is_read & _is_filled(plain)
        if unread.any():
            unread &= ~is_among(cells, column.missing, any_case=True)
        if unread.any():
            parsed.needs_wider_type = unread & _fits_wider_type(plain, column)
            parsed.bad = unread & ~parsed.needs_wider_type
    if column.checks:
        _apply_checks(parsed, cells, plain, column)
    if column.type in ("float", "empty"):
        values[~is_read] = np.nan
    return check_numbers(parsed, column)


def _apply_checks(parsed: ParsedCells, cells: pa.BinaryArray, plain: pa.BinaryArray, column: ColumnFormat) -> None:
    """Marks the cells that the column's `checks` look for as evidence, in `parsed` itself."""
    checks = column.checks
    if parsed.bad is None and not checks & ~(ODD_VALUES | ODD_WORDS):
        return
    is_evidence = np.zeros(len(cells), bool)
    if checks & CODE_BITS:
        is_evidence |= (read_code_bits(cells, column.decimal) & (checks & CODE_BITS)) > 0
    if checks & CLOCKS:
        is_evidence |= matching(cells, CLOCK_PATTERN)
    if checks & (FROM_2030 | FROM_2000):
        is_evidence |= has_unclear_century(plain, parsed.values, column, checks & (FROM_2030 | FROM_2000))
    is_evidence &= parsed.present
    if checks & DASHES:
        is_evidence |= is_among(cells, ACCOUNTING_ZEROS, any_case=False)
    if parsed.bad is not None:
        has_digit = matching(cells, r"[\d０-９]")
        if checks & ODD_VALUES:
            is_evidence |= parsed.bad & has_digit
        if checks & ODD_WORDS:
            is_evidence |= parsed.bad & ~has_digit
        parsed.bad &= ~is_evidence
    if parsed.needs_wider_type is not None:
        is_evidence |= parsed.needs_wider_type
    parsed.needs_wider_type = is_evidence


def has_unclear_century(plain: pa.BinaryArray, seconds: np.ndarray, column: ColumnFormat, check: int) -> np.ndarray:
    """Which dates have a two-digit year that `check` looks for. `seconds` are their values by default."""
    is_late = seconds >= np.datetime64(_FIRST_UNCLEAR_YEAR[check], "s").astype(np.int64)
    if not is_late.any():
        return is_late
    _, century_earlier = read_dates(plain, column.orders[0], ColumnFormat.latest_year - 100)
    return is_late & (century_earlier != seconds)


def lacks_percent_sign(cells: pa.BinaryArray, values: np.ndarray, column: ColumnFormat) -> np.ndarray:
    """Which numbers have no percent sign, but for 0 and those that mean missing, which need no scale."""
    return ~matching(cells, "%") & ~np.isin(values, (0, *column.missing_numbers))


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
    if column.form in UNIX_TICKS:
        return _parse_unix_times(cells, column)
    order = "time" if column.type == "time" else column.orders[0]
    is_read, seconds = read_dates(cells, order, column.latest_year)
    for other_order in column.orders[1:]:  # A date that fits only some of the possible orders tells them apart.
        is_read &= read_dates(cells, other_order)[0]
    return seconds, is_read


def _parse_unix_times(cells: pa.BinaryArray, column: ColumnFormat) -> tuple[np.ndarray, np.ndarray]:
    """Reads numbers in the column's unit of time, and any other cells as dates."""
    ticks = UNIX_TICKS[column.form]
    numbers = read_numbers(cells, column.decimal)
    sizes = np.abs(numbers.floats)
    is_time = numbers.is_number & (sizes < float(MAX_UNIX_SECONDS * ticks))
    # What would be an odd moment in early 1970 is rather a time in a coarser unit.
    is_early = is_time & (sizes >= MIN_UNIX_SECONDS) & (sizes < MAX_UNIX_SECONDS * ticks / 1000)
    is_time[is_early] = sizes[is_early] % (60 * ticks) == 0

    is_date, seconds = read_dates(cells, column.orders[0], column.latest_year)
    seconds[is_time] = numbers.floats[is_time] // ticks
    is_exact = is_time & (numbers.kinds == INTEGER)
    seconds[is_exact] = numbers.integers[is_exact] // ticks
    return seconds, is_time | is_date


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
