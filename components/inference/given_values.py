"""Reads one value as a program has it. Each `read_` function raises `ValueError` with what is wrong."""

import dataclasses
import datetime
import decimal
import functools
import json
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import NUMBER_PATTERN, ListFormat
from ..records.features import ColumnFormat
from ..system.wording import quoted
from ..tables.csv.cells import FLOAT32_OVERFLOW, read_cells
from ..validation.units import spelling_of

FIRST_DAY, LAST_DAY = -62_135_596_800, 253_402_300_799  # The years 1 to 9999, in seconds.
_LONGEST_VALUE = 80  # No number or date has more characters.
_PLAIN_NUMBER = re.compile(NUMBER_PATTERN, re.ASCII)
_DIGITS = re.compile(r"[-+]?[0-9]{1,19}")
_EXACT = decimal.Context(_LONGEST_VALUE)


def shown(value: Any) -> str:
    if isinstance(value, str | bytes):
        return quoted(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, numbers.Real):
        return f"{value:.10g}" if not isinstance(value, int) or abs(value) < 1e300 else "so large a number"
    return "an object" if isinstance(value, Mapping) else "a list" if _is_list(value) else f"a {type(value).__name__}"


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_missing(value: Any) -> bool:
    """None, NaN, and pandas's NA and NaT."""
    return (
        value is None
        or (isinstance(value, float | np.floating) and value != value)
        or (isinstance(value, decimal.Decimal) and value.is_nan())
        or type(value).__name__ in ("NAType", "NaTType")
    )


def text_reader(*spellings: ColumnFormat) -> Callable[[str], float]:
    """Reads text by the first spelling that fits, as in a CSV. NaN is missing."""

    @functools.lru_cache(maxsize=1024)
    def read(text: str) -> float:
        for column in _readings(text, spellings):
            cells = read_cells(pa.array([text.encode()], pa.binary()), dataclasses.replace(column, settled=True))
            if cells.bad is None or not cells.bad[0]:
                return float(cells.values[0]) if cells.present[0] else math.nan
        raise ValueError(f"{quoted(text)} is not {spellings[0].expected}")

    return lambda text: read(text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…")


def _readings(text: str, spellings: Sequence[ColumnFormat]) -> Iterator[ColumnFormat]:
    """The `spellings`, and then that of a number with a unit of its own, which the caller checks."""
    yield from spellings
    trained = spellings[0]
    if trained.type == "float" and (unit := unit_of(text, trained)):
        yield dataclasses.replace(trained, unit=unit, form=spelling_of(text, trained).form)


def unit_of(value: Any, trained: ColumnFormat) -> str | None:
    """Empty for a bare number. None for a missing one, or for text without digits."""
    if not isinstance(value, str):
        is_marker = isinstance(value, int | float) and value in trained.missing_numbers
        return None if is_marker or _is_missing(value) else ""
    if _is_plain_number(value):
        return None if value in trained.missing else ""
    if len(value) > _LONGEST_VALUE or not any(map(str.isdigit, value)):
        return None
    return spelling_of(value, trained).unit


def _is_plain_number(text: str) -> bool:
    return len(text) <= _LONGEST_VALUE and bool(_PLAIN_NUMBER.fullmatch(text))  # The pattern takes quadratic time.


def meaning(word: str) -> str:
    """The same for `True` and `true`, and for `1`, `01` and `1.0`."""
    return str(decimal.Decimal(word).normalize(_EXACT)) if _is_plain_number(word) else word.lower()


def read_number(value: Any, column: ColumnFormat, read: Callable[[str], float]) -> float:
    if isinstance(value, str | datetime.time):
        is_plain = column.type == "float" and column.decimal == "." and _is_plain_number(str(value))
        value = float(str(value)) if is_plain else read(str(value))
    elif _is_missing(value):
        return math.nan
    elif not isinstance(value, int | float | np.number | np.bool_ | decimal.Decimal):
        raise ValueError(f"{shown(value)} is not {column.expected}")
    if FLOAT32_OVERFLOW <= abs(value) != math.inf:
        raise ValueError(f"{shown(value)} is too large for a float32")
    if column.type == "boolean" and value == value and value not in (0, 1):
        raise ValueError(f"{shown(value)} is not {column.expected}")
    return math.nan if value in column.missing_numbers else float(value)


def read_digits(value: Any, missing: Sequence[str]) -> bytes:
    """A code that is too long for a float64."""
    if _is_missing(value) or (isinstance(value, str) and value.strip().lower() in ("", *map(str.lower, missing))):
        return b""
    is_whole = isinstance(value, numbers.Integral) or (
        isinstance(value, float) and abs(value) < 2**53 and value.is_integer()
    )
    if (is_whole or (isinstance(value, str) and _DIGITS.fullmatch(value.strip()))) and -(2**63) <= int(value) < 2**63:
        return b"%d" % int(value)
    raise ValueError(f"{shown(value)} is not an exact integer. Send a long code as a string of digits")


def read_date(value: Any, read: Callable[[str], float]) -> bytes:
    if _is_missing(value):
        return b""
    if not isinstance(value, str | datetime.date | np.datetime64):
        raise ValueError(f"{shown(value)} is not a date. Write it like 2024-01-31 or 2024-01-31T10:30:00Z")
    if math.isnan(seconds := read(str(value))):
        return b""
    return str(np.datetime64(int(min(max(seconds, FIRST_DAY), LAST_DAY)), "s")).encode()


def read_text(value: Any, missing: frozenset[str], words: Mapping[str, str]) -> bytes:
    """`words` are training's categories, by themselves and by their `meaning`, for a value that is no text."""
    if isinstance(value, str):
        return b"" if value.strip() in missing else value.encode()
    if _is_missing(value):
        return b""
    if isinstance(value, bool | np.bool_):
        return words.get(word := str(value).lower(), word).encode()
    if isinstance(value, numbers.Real | decimal.Decimal | datetime.date):  # A code that has come as a number.
        return (words.get(word := str(value).removesuffix(".0")) or words.get(meaning(word), word)).encode()
    if isinstance(value, bytes):
        return value
    raise ValueError(f"{shown(value)} is not text")


def read_list(value: Any, form: ListFormat, text: Callable[[Any], bytes]) -> bytes:
    if not _is_list(value):
        return text(value)
    items = [read_text(item, frozenset(), {}).decode() for item in _flattened(value)]
    if form.brackets:
        return f"[{form.separator.join(json.dumps(item, ensure_ascii=False) for item in items)}]".encode()
    return form.separator.join(items).encode()


def read_vector(value: Any, readers: Sequence[Callable[[Any], Any]]) -> list[Any]:
    if _is_missing(value):
        return [readers[0](None)] * len(readers)
    if not _is_list(value) or len(items := _flattened(value)) != len(readers):
        raise ValueError(f"{shown(value)} is not a list of {len(readers):,} values")
    return [read(item) for read, item in zip(readers, items, strict=True)]


def _flattened(values: Any) -> list[Any]:
    return [item for value in values for item in (_flattened(value) if _is_list(value) else [value])]
