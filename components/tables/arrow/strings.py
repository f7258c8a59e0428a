"""Tells whether a column of strings holds text or quoted numbers, since its writer could have stored numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..csv.dates import read_dates
from ..csv.literals import fully_matching
from ..options import DATE_ORDERS

PLAIN_VALUE = r"(?i)([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false|)"  # As a program writes it, or empty.
INTEGER = r"(0|-?[1-9]\d{0,18})?"
CODE = r"\d+[eE]\d+|\+\d{7,}|0\d+(\.\d+)?"  # No program writes a number so: 2E5, +4930123456, 038.9.
BIGQUERY_TIMESTAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)? UTC"
_NUMERAL = r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?"
_COMMA_LIST = r"\d+(,\d+)*"
_THOUSANDS = r"0|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|[1-9]\d{0,2}"
# Integers that all have the same number of digits, and at least this many, are taken for codes such as postcodes.
_MIN_CODE_DIGITS = 5


def all_match(cells: pa.BinaryArray, pattern: str) -> bool:
    """Whether the pattern matches the whole of every cell."""
    return bool(fully_matching(cells, pattern).all())


def look_like_numbers(cells: pa.BinaryArray) -> bool:
    """Whether all cells are plain values, or most have nothing but digits, signs, marks and an exponent."""
    return fully_matching(cells, _NUMERAL).sum() * 2 > len(cells) or all_match(cells, PLAIN_VALUE)


def have_one_width(integers: pa.BinaryArray) -> bool:
    """Whether the cells are all equally long, and as long as a postcode or longer."""
    widths = np.unique(pc.binary_length(integers))
    return len(widths) == 1 and widths[0] >= _MIN_CODE_DIGITS


def would_lose_as_numbers(distinct: pa.BinaryArray, has_decimal_mark: bool) -> bool:
    """Whether the cells have codes such as 2E5, both 1.1 and 1.10, or lists such as 1,10 beside 1,2.

    Commas are no sign of lists if the config `has_decimal_mark`.
    """
    if fully_matching(distinct, CODE).any():
        return True
    fractions = distinct.filter(pa.array(fully_matching(distinct, r"\d+\.\d*[1-9]0*")))
    if len(pc.ascii_rtrim(fractions.view(pa.string()), "0").unique()) < len(fractions):
        return True
    numerals = distinct.filter(pa.array(fully_matching(distinct, _NUMERAL)))
    if has_decimal_mark or not all_match(numerals, _COMMA_LIST):
        return False
    number_patterns = (r"\d+", _THOUSANDS, *(rf"\d+,\d{{{places}}}" for places in range(2, 10)))
    return not any(all_match(numerals, pattern) for pattern in number_patterns)


def are_dates_or_times(distinct: pa.BinaryArray) -> bool:
    """Whether most cells are dates, or all are times of day."""
    is_date = np.any([read_dates(distinct, order)[0] for order in ("", *DATE_ORDERS)], axis=0)
    return bool(is_date.sum() * 2 > len(distinct) or read_dates(distinct, "time")[0].all())
