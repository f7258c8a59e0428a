"""Reads one Python value as a model's input. Each `read_` function raises `ValueError` with what is wrong.

Numbers and dates that come as text go through the CSV reader's own parser, so they mean what they would in a file.
"""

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
from ..tables.csv.numbers import parse_decimal
from ..validation.units import detect_cell_format

# The start of the year 1 and the end of 9999, in seconds since 1970. ISO 8601 has four digits for the year.
_FIRST_SECOND = -62_135_596_800
_LAST_SECOND = 253_402_300_799
# No number or date has more characters.
_MAX_VALUE_LENGTH = 80
_PLAIN_NUMBER = re.compile(NUMBER_PATTERN, re.ASCII)
_DIGITS = re.compile(r"[-+]?[0-9]{1,19}")
_EXACT = decimal.Context(_MAX_VALUE_LENGTH)


def describe_value(value: Any) -> str:
    """A value as a message shows it: a short quotation, or else its kind in JSON's words."""
    if isinstance(value, str | bytes):
        return quoted(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float) and 1e300 <= abs(value) < math.inf:  # It may be beyond every float.
        return "so large a number"
    if isinstance(value, numbers.Real):
        return f"{value:.10g}"
    if isinstance(value, Mapping):
        return "an object"
    if _is_list(value):
        return "a list"
    return f"a {type(value).__name__}"


def iso_date(seconds: float) -> bytes:
    """Seconds since 1970 as the model takes a date, like `2024-01-31T10:30:00`, clipped to the years 1 to 9999."""
    return str(np.datetime64(int(min(max(seconds, _FIRST_SECOND), _LAST_SECOND)), "s")).encode()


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


def _is_plain_number(text: str) -> bool:
    return len(text) <= _MAX_VALUE_LENGTH and bool(_PLAIN_NUMBER.fullmatch(text))  # The pattern takes quadratic time.


def text_parser(*formats: ColumnFormat) -> Callable[[str], float]:
    """A function that parses text as a CSV's cell, by the first of the `formats` that fits. NaN is missing."""

    @functools.lru_cache(maxsize=1024)
    def parse_short(text: str) -> float:
        for column in _formats_to_try(text, formats):
            cells = read_cells(pa.array([text.encode()], pa.binary()), dataclasses.replace(column, settled=True))
            if cells.bad is not None and cells.bad[0]:
                continue
            return float(cells.values[0]) if cells.present[0] else math.nan
        raise ValueError(f"{quoted(text)} is not {formats[0].expected}")

    def parse(text: str) -> float:
        if len(text) > _MAX_VALUE_LENGTH:  # It is refused all the same, and only its start is needed to say so.
            text = text[:_MAX_VALUE_LENGTH] + "…"
        return parse_short(text)

    return parse


def _formats_to_try(text: str, formats: Sequence[ColumnFormat]) -> Iterator[ColumnFormat]:
    """The `formats`, and then that of a number with the text's own unit, which the caller checks."""
    yield from formats
    trained = formats[0]
    if trained.type != "float":
        return
    unit = unit_of(text, trained)
    if unit:
        yield dataclasses.replace(trained, unit=unit, form=detect_cell_format(text, trained).form)


def unit_of(value: Any, trained: ColumnFormat) -> str | None:
    """The unit that a number is written with. Empty for a bare number, None if it is missing or has no digits."""
    if not isinstance(value, str):
        is_missing_marker = isinstance(value, int | float) and value in trained.missing_numbers
        if is_missing_marker or _is_missing(value):
            return None
        return ""
    if _is_plain_number(value):
        return None if value in trained.missing else ""
    if len(value) > _MAX_VALUE_LENGTH or not any(map(str.isdigit, value)):
        return None
    return detect_cell_format(value, trained).unit


def canonical_word(word: str) -> str:
    """The same text for `True` and `true`, and for `1`, `01` and `1.0`."""
    if _is_plain_number(word):
        return str(decimal.Decimal(word).normalize(_EXACT))
    return word.lower()


def read_number(value: Any, column: ColumnFormat, parse: Callable[[str], float]) -> float:
    """A number, a boolean or a time of day as a float, with NaN for missing. `parse` is a `text_parser`."""
    if isinstance(value, str | datetime.time):
        text = str(value)
        if column.type == "float" and column.decimal == "." and _is_plain_number(text):
            value = parse_decimal(text)
        else:
            value = parse(text)
    elif _is_missing(value):
        return math.nan
    elif not isinstance(value, int | float | np.number | np.bool_ | decimal.Decimal):
        raise ValueError(f"{describe_value(value)} is not {column.expected}")
    if abs(value) >= FLOAT32_OVERFLOW and abs(value) != math.inf:
        raise ValueError(f"{describe_value(value)} is too large for a float32")
    if column.type == "boolean" and value not in (0, 1) and not math.isnan(value):
        raise ValueError(f"{describe_value(value)} is not {column.expected}")
    if value in column.missing_numbers:
        return math.nan
    return float(value)


def read_digits(value: Any, missing: Sequence[str]) -> bytes:
    """The digits of a code that is too long for a float64. Empty if it is missing, or one of the `missing` markers."""
    if _is_missing(value):
        return b""
    if isinstance(value, str):
        if value.strip().lower() in ("", *map(str.lower, missing)):
            return b""
        is_exact = bool(_DIGITS.fullmatch(value.strip()))
    elif isinstance(value, float):
        is_exact = abs(value) < 2**53 and value.is_integer()
    else:
        is_exact = isinstance(value, numbers.Integral)
    if is_exact and -(2**63) <= int(value) < 2**63:
        return b"%d" % int(value)
    raise ValueError(f"{describe_value(value)} is not an exact integer. Send a long code as a string of digits")


def read_date(value: Any, parse: Callable[[str], float], takes_numbers: bool = False) -> bytes:
    """A date in ISO 8601, or empty if it is missing. `parse` is a `text_parser`.

    `takes_numbers` says that training's dates were numbers, such as Unix times.
    """
    if _is_missing(value):
        return b""
    if takes_numbers and isinstance(value, numbers.Real):
        value = str(value).removesuffix(".0")
    if not isinstance(value, str | datetime.date | np.datetime64):
        raise ValueError(f"{describe_value(value)} is not a date. Write it like 2024-01-31 or 2024-01-31T10:30:00Z")
    seconds = parse(str(value))
    if math.isnan(seconds):
        return b""
    return iso_date(seconds)


def read_text(value: Any, missing: frozenset[str], categories: Mapping[str, str]) -> bytes:
    """Text in UTF-8. Empty if it is missing, or one of the `missing` markers.

    A boolean, a number or a date becomes the category of training's that means the same, if there is one. `categories`
    has each under its own text and under its `canonical_word`.
    """
    if isinstance(value, str):
        return b"" if value.strip() in missing else value.encode()
    if _is_missing(value):
        return b""
    if isinstance(value, bool | np.bool_):
        word = str(value).lower()
        return categories.get(word, word).encode()
    if isinstance(value, numbers.Real | decimal.Decimal | datetime.date):  # A code that has come as a number.
        word = str(value).removesuffix(".0")
        category = categories.get(word) or categories.get(canonical_word(word), word)
        return category.encode()
    if isinstance(value, bytes):
        return value
    raise ValueError(f"{describe_value(value)} is not text")


def read_list(value: Any, list_format: ListFormat, read_cell: Callable[[Any], bytes]) -> bytes:
    """A list as one cell of text in training's format. What is no list is such a cell already, for `read_cell`."""
    if not _is_list(value):
        return read_cell(value)
    items = [read_text(item, frozenset(), {}).decode() for item in _flatten(value)]
    if not list_format.brackets:
        return list_format.separator.join(items).encode()
    inside = list_format.separator.join(json.dumps(item, ensure_ascii=False) for item in items)
    return f"[{inside}]".encode()


def read_vector(value: Any, readers: Sequence[Callable[[Any], Any]]) -> list[Any]:
    """A list, which may be nested, with one element for each of the `readers`. If it is missing, so is each element."""
    if _is_missing(value):
        return [readers[0](None)] * len(readers)
    if _is_list(value):
        items = _flatten(value)
        if len(items) == len(readers):
            return [read(item) for read, item in zip(readers, items, strict=True)]
    raise ValueError(f"{describe_value(value)} is not a list of {len(readers):,} values")


def _flatten(values: Any) -> list[Any]:
    items = []
    for value in values:
        if _is_list(value):
            items += _flatten(value)
        else:
            items.append(value)
    return items
