"""Warns where reading a column as numbers or dates may lose what its cells meant."""

import datetime
import re

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...system.events import Note
from ...system.wording import quoted
from .dates import read_dates
from .numbers import FLOAT, ParsedNumbers

_IF_CODES = "If it holds codes, set its type to text in data.columns."
# These two are looked at in Python, so only so many.
_MAX_CHECKED_PAIRS = 100
_MAX_CHECKED_CELLS = 2000
_YEAR_SECONDS = 31_556_952  # The Gregorian calendar's mean.
_FAR_AHEAD_YEARS = 10  # A nearer date may be a real plan or deadline.


def first_cell(cells: pa.BinaryArray, mask: np.ndarray) -> bytes:
    """The first of the cells for which `mask` is true."""
    return cells[int(mask.argmax())].as_py()


def merged_codes_warning(name: str, cells: pa.BinaryArray, numbers: ParsedNumbers) -> list[Note]:
    """A warning if two distinct cells differ only in trailing zeros, as the versions 3.1 and 3.10 do. Else empty."""
    order = np.flatnonzero(numbers.kinds == FLOAT)
    order = order[np.argsort(numbers.floats[order], kind="stable")]
    equals_next = numbers.floats[order[1:]] == numbers.floats[order[:-1]]
    for rank in np.flatnonzero(equals_next)[:_MAX_CHECKED_PAIRS]:
        pair = [cells[index].as_py().strip() for index in order[rank : rank + 2]]
        short, long = sorted(pair, key=len)
        if re.fullmatch(rb"\d+\.\d+", short) and long.rstrip(b"0") == short.rstrip(b"0") and long != short:
            text = f"{name!r} is read as numbers, which merges {quoted(short)} and {quoted(long)}."
            return [Note(f"{text} {_IF_CODES}", warning=True)]
    return []


def leading_zero_warning(name: str, cells: pa.BinaryArray) -> list[Note]:
    """A warning if a cell in a column of numbers starts like 007. Else empty."""
    padded = re.search(rb"(?m)^0\d.*", b"\n".join(cells[:_MAX_CHECKED_CELLS].to_pylist()))
    if not padded:
        return []
    text = f"{name!r} is read as numbers, so {quoted(padded[0])} loses its leading zero."
    return [Note(f"{text} {_IF_CODES}", warning=True)]


def float32_warning(name: str, exact: np.ndarray) -> list[Note]:
    """A warning if float32 merges over 1% of `exact`, the column's distinct values in ascending order. Else empty."""
    with np.errstate(over="ignore"):
        stored = exact.astype(np.float32)
    # Neighbours that differ only in a float64's rounding error are the same value.
    differs_from_next = ~np.isclose(exact[1:], exact[:-1], rtol=1e-14, atol=0)
    merged = np.flatnonzero(differs_from_next & (stored[1:] == stored[:-1]) & np.isfinite(stored[1:]))
    if len(merged) * 100 <= len(exact):  # Among many thousands of measurements, a few always fall together.
        return []
    pair = f"{float(exact[merged[0]])!r} and {float(exact[merged[0] + 1])!r}"
    text = f"TFRecords hold floats as float32, which merges distinct values of {name!r}, such as {pair}."
    return [Note(f"{text} Subtract an offset from the column, or read it as text (data.columns).", warning=True)]


def century_warning(
    column: ColumnFormat, cells: pa.BinaryArray, is_valid: np.ndarray, seconds: np.ndarray
) -> list[Note]:
    """A warning if a year of two digits is read as far in the future, as a birthday in 55 is. Else empty.

    `is_valid` and `seconds` are what `read_dates` gave. The clock decides only this warning, and never a value.
    """
    this_year = datetime.date.today().year
    is_far_ahead = is_valid & (1970 + seconds // _YEAR_SECONDS >= this_year + _FAR_AHEAD_YEARS)
    if column.latest_year != ColumnFormat.latest_year or not is_far_ahead.any():
        return []
    _, seconds_if_past = read_dates(cells, column.orders[0], this_year)
    is_suspect = is_far_ahead & (seconds_if_past != seconds)  # Only years of two digits move.
    if not is_suspect.any():
        return []
    year = str(np.datetime64(int(seconds[is_suspect][0]), "s"))[:4]
    text = f"In {column.name!r}, {quoted(first_cell(cells, is_suspect))} is read as {year}, decades ahead."
    return [Note(f"{text} If such dates lie in the past, set data.latest_year to {this_year}.", warning=True)]
