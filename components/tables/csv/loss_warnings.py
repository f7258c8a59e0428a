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


def first_cell(values: pa.BinaryArray, where: np.ndarray) -> bytes:
    return values[int(where.argmax())].as_py()


def codes_warning(name: str, values: pa.BinaryArray, read: ParsedNumbers) -> list[Note]:
    """As numbers, the versions 3.1 and 3.10 are one."""
    order = np.flatnonzero(read.findings == FLOAT)
    order = order[np.argsort(read.floats[order], kind="stable")]
    for at in np.flatnonzero(read.floats[order[1:]] == read.floats[order[:-1]])[:100]:
        short, long = sorted((values[one].as_py().strip() for one in order[at : at + 2]), key=len)
        if re.fullmatch(rb"\d+\.\d+", short) and long.rstrip(b"0") == short.rstrip(b"0") and long != short:
            text = f"{name!r} is read as numbers, which merges {quoted(short)} and {quoted(long)}."
            return [Note(f"{text} If it holds codes, set its type to text in data.columns.", warning=True)]
    return []


def float32_warning(name: str, exact: np.ndarray) -> list[Note]:
    with np.errstate(over="ignore"):
        stored = exact.astype(np.float32)
    # Neighbours that differ only in the noise of a float64 are the same value.
    is_apart = ~np.isclose(exact[1:], exact[:-1], 1e-14, 0)
    merged = np.flatnonzero(is_apart & (stored[1:] == stored[:-1]) & np.isfinite(stored[1:]))
    if len(merged) * 100 <= len(exact):  # Among many thousands of measurements, a few always fall together.
        return []
    pair = f"{float(exact[merged[0]])!r} and {float(exact[merged[0] + 1])!r}"
    text = f"TFRecords hold floats as float32, which merges distinct values of {name!r}, such as {pair}."
    return [Note(f"{text} Subtract an offset from the column, or read it as text (data.columns).", warning=True)]


def century_warning(column: ColumnFormat, values: pa.BinaryArray, sound: np.ndarray, seconds: np.ndarray) -> list[Note]:
    """Birthdays in 55 are not in 2055. The clock decides only this warning, and never a value."""
    this_year, years = datetime.date.today().year, 1970 + seconds // 31_556_952
    ahead = sound & (years >= this_year + 10)
    if column.latest_year != ColumnFormat.latest_year or not ahead.any():
        return []
    if not (ahead := ahead & (read_dates(values, column.orders[0], this_year)[1] != seconds)).any():
        return []
    year = str(np.datetime64(int(seconds[ahead][0]), "s"))[:4]
    text = f"In {column.name!r}, {quoted(first_cell(values, ahead))} is read as {year}, decades ahead."
    return [Note(f"{text} If such dates lie in the past, set data.latest_year to {this_year}.", warning=True)]
