"""Reads dates as UTC seconds since 1970, and times of day as seconds since midnight.

A date with no zone is taken as UTC. Fractions of a second are dropped. Each kernel reads `data` from `position`, and
never at or past `end`, which is the end of the cell.
"""

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.kernels import readonly_view
from ...records.rows import binary_buffers
from ...system.private.numba_parts import kernel
from .literals import trim_cell
from .numbers import LOWER_CASE_BIT, NINE, ZERO

_NO_ORDER = 0  # Only dates that need none are read: those that start with the year, or name their month.
_DAY_FIRST = 1
_MONTH_FIRST = 2
_YEAR_FIRST = 3
_TIME_ONLY = 4
_ORDERS = {"": _NO_ORDER, "dmy": _DAY_FIRST, "mdy": _MONTH_FIRST, "ymd": _YEAR_FIRST, "time": _TIME_ONLY}

_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_WORD_BYTES = 10  # Each of `_WORDS` is padded to this length.
_WORDS = readonly_view(
    "".join(word.ljust(_WORD_BYTES) for word in f"{_MONTH_NAMES} {_WEEKDAY_NAMES} utc gmt".split()).encode()
)
# Counted from 1, the words are the months, then the weekdays, then the names of UTC.
_LAST_MONTH = 12
_LAST_WEEKDAY = 19
_MONTH_NAME = -1  # In place of a count of digits.

_MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAY_SECONDS = 86400
_EPOCH_DAY = 719469  # 1 January 1970, counted from 1 March of the year 0 as day 1.
SPACE, PLUS, COMMA, DASH, POINT, SLASH, COLON = b" +,-./:"
LETTER_A, LETTER_M, LETTER_P, LETTER_T, LETTER_Z = b"amptz"


@kernel
def _peek(data: np.ndarray, position: int, end: int) -> int:
    """The byte at `position`, or 0 past the cell's end."""
    if position < end:
        return np.int64(data[position])
    return 0


@kernel
def _read_digits(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    """The value and the count of the digits at `position`. The value is that of the first nine."""
    value = count = 0
    while ZERO <= _peek(data, position + count, end) <= NINE:
        if count < 9:
            value = value * 10 + np.int64(data[position + count]) - ZERO
        count += 1
    return value, count


@kernel
def _read_word(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    """Which of `_WORDS` the letters at `position` are or abbreviate, from 1, or 0; and how many letters there are."""
    count = 0
    while LETTER_A <= _peek(data, position + count, end) | LOWER_CASE_BIT <= LETTER_Z:
        count += 1
    if 3 <= count < _WORD_BYTES:
        for word in range(len(_WORDS) // _WORD_BYTES):
            same = 0
            while same < count and data[position + same] | LOWER_CASE_BIT == _WORDS[_WORD_BYTES * word + same]:
                same += 1
            if same == count:
                return word + 1, count
    return 0, count


@kernel
def _skip_spaces(data: np.ndarray, position: int, end: int) -> int:
    while _peek(data, position, end) == SPACE:
        position += 1
    return position


@kernel
def _read_utc_offset(data: np.ndarray, position: int, end: int) -> tuple[bool, int]:
    """Whether the rest of the cell is nothing or an offset such as `+05:30`, `-0800` or `+01`; and its seconds."""
    sign = _peek(data, position, end)
    if sign != PLUS and sign != DASH:
        return position == end, 0
    hours, digits = _read_digits(data, position + 1, end)
    position += 1 + digits
    minutes = 0
    if digits == 4:
        minutes = hours % 100
        hours //= 100
    elif _peek(data, position, end) == COLON:
        minutes, minute_digits = _read_digits(data, position + 1, end)
        if minute_digits != 2:
            return False, 0
        position += 3
    is_valid = position == end and digits > 0 and digits != 3 and hours <= 14 and minutes < 60
    seconds = hours * 3600 + minutes * 60
    if sign == DASH:
        return is_valid, -seconds
    return is_valid, seconds


@kernel
def _read_time(data: np.ndarray, position: int, end: int) -> tuple[bool, int]:
    """Whether the rest of the cell is like `10:30`, `10.30.05`, `1:30:05.25 PM` or `10:30+05:30`; and its seconds."""
    hour, digits = _read_digits(data, position, end)
    separator = _peek(data, position + digits, end)
    minute, minute_digits = _read_digits(data, position + digits + 1, end)
    if not (1 <= digits <= 2 and (separator == COLON or separator == POINT) and minute_digits == 2):
        return False, 0
    position += digits + 3

    second = 0
    if _peek(data, position, end) == separator:
        second, digits = _read_digits(data, position + 1, end)
        if digits != 2:
            return False, 0
        position += 3
        following = _peek(data, position, end)
        if separator == COLON and (following == POINT or following == COMMA):  # A fraction of a second.
            position += 1 + _read_digits(data, position + 1, end)[1]
    elif separator == POINT:  # 10.30 is a number.
        return False, 0

    position = _skip_spaces(data, position, end)
    if position + 2 < end and data[position] == 0xE2 and data[position + 1] == 0x80 and data[position + 2] == 0xAF:
        position += 3  # Newer systems put a narrow space before PM.
    letter = _peek(data, position, end) | LOWER_CASE_BIT
    if (letter == LETTER_A or letter == LETTER_P) and _peek(data, position + 1, end) | LOWER_CASE_BIT == LETTER_M:
        if not 1 <= hour <= 12:
            return False, 0
        hour %= 12
        if letter == LETTER_P:
            hour += 12
        position = _skip_spaces(data, position + 2, end)

    word, letters = _read_word(data, position, end)
    if word > _LAST_WEEKDAY or (letters == 1 and data[position] | LOWER_CASE_BIT == LETTER_Z):  # UTC, GMT or Z.
        position += letters
    seconds = hour * 3600 + minute * 60 + second
    has_valid_end, utc_offset = _read_utc_offset(data, position, end)
    return has_valid_end and minute < 60 and second <= 60 and seconds <= _DAY_SECONDS, seconds - utc_offset


@kernel
def _read_field(data: np.ndarray, position: int, end: int) -> tuple[int, int, int]:
    """A day, month or year: its value, its count of digits (`_MONTH_NAME`, or 0 for nothing), and where it ends."""
    value, digits = _read_digits(data, position, end)
    if digits:
        position += digits
        if _read_word(data, position, end)[1] == 2:
            suffix = (data[position] | LOWER_CASE_BIT) * 256 + (data[position + 1] | LOWER_CASE_BIT)
            if suffix == 0x7374 or suffix == 0x6E64 or suffix == 0x7264 or suffix == 0x7468:  # st, nd, rd or th.
                position += 2
        return value, digits, position
    word, letters = _read_word(data, position, end)
    if 1 <= word <= _LAST_MONTH:
        return word, _MONTH_NAME, position + letters
    return word, 0, position + letters


@kernel
def _read_separator(data: np.ndarray, position: int, end: int) -> tuple[int, int]:
    """The comma, dash, point or slash between two fields of a date, or 0; and where the next field starts."""
    separator = _peek(data, position, end)
    if COMMA <= separator <= SLASH:
        return separator, _skip_spaces(data, position + 1, end)
    return 0, _skip_spaces(data, position, end)


@kernel
def _days_since_epoch(year: int, month: int, day: int) -> tuple[bool, int]:
    """Whether the Gregorian calendar has this day, and its number. `month` is from 1 to 12."""
    month_days = _MONTH_DAYS[month - 1]
    if month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0):
        month_days += 1
    if year < 1 or not 1 <= day <= month_days:
        return False, 0
    if month < 3:  # Counting years from March puts the leap day last.
        year -= 1
    days_before_year = 365 * year + year // 4 - year // 100 + year // 400
    months_since_march = (month + 9) % 12
    days_before_month = (153 * months_since_march + 2) // 5  # Every five months have 153 days.
    return True, days_before_year + days_before_month + day - _EPOCH_DAY


@kernel
def _read_date(data: np.ndarray, position: int, end: int, order: int, latest_year: int) -> tuple[bool, int]:
    """Whether the cell is a date, with or without a weekday before it and a time after it; and its seconds."""
    word, letters = _read_word(data, position, end)
    if _LAST_MONTH < word <= _LAST_WEEKDAY:
        position = _read_separator(data, position + letters, end)[1]
    first, first_digits, position = _read_field(data, position, end)
    separator, position = _read_separator(data, position, end)
    second, second_digits, position = _read_field(data, position, end)
    second_separator, position = _read_separator(data, position, end)
    third, third_digits, position = _read_field(data, position, end)
    is_month_named = first_digits == _MONTH_NAME or second_digits == _MONTH_NAME
    if not is_month_named and (separator == 0 or separator == COMMA or separator != second_separator):
        return False, 0

    year = third
    year_digits = third_digits
    month = second
    if first_digits == 4 or (order == _YEAR_FIRST and not is_month_named):
        year = first
        year_digits = first_digits
        day = third
        day_digits = third_digits
    elif first_digits == _MONTH_NAME or (order == _MONTH_FIRST and not is_month_named):
        month = first
        day = second
        day_digits = second_digits
    elif is_month_named or order == _DAY_FIRST:
        day = first
        day_digits = first_digits
    else:
        return False, 0
    has_valid_lengths = 1 <= day_digits <= 2 and second_digits <= 2 and (year_digits == 2 or year_digits == 4)
    if not (has_valid_lengths and 1 <= month <= 12):
        return False, 0
    if year_digits == 2:
        if separator == POINT and not is_month_named and min(first_digits, second_digits) < 2:
            return False, 0  # 1.2.10 is a version.
        year = latest_year - (latest_year - year) % 100

    is_day, days = _days_since_epoch(year, month, day)
    if not is_day or position == end:
        return is_day, days * _DAY_SECONDS
    before_time = data[position]
    if not (
        before_time == SPACE or before_time == COMMA or before_time == COLON or before_time | LOWER_CASE_BIT == LETTER_T
    ):
        return False, 0
    is_time, seconds = _read_time(data, _skip_spaces(data, position + 1, end), end)
    return is_time, days * _DAY_SECONDS + seconds


@kernel
def _read_dates(
    offsets: np.ndarray, data: np.ndarray, order: int, latest_year: int, is_valid: np.ndarray, seconds: np.ndarray
) -> None:
    for cell in range(len(is_valid)):
        start, end = trim_cell(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
        if order == _TIME_ONLY:
            is_valid[cell], seconds[cell] = _read_time(data, start, end)
        else:
            is_valid[cell], seconds[cell] = _read_date(data, start, end, order, latest_year)


def read_dates(
    cells: pa.BinaryArray, order: str, latest_year: int = ColumnFormat.latest_year
) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are valid, and their seconds, which mean nothing for the other cells.

    `order` is dmy, mdy or ymd; "" for only dates that need no order; or "time" for times of day. A year of two digits
    is one of the hundred that end with `latest_year`.
    """
    is_valid = np.empty(len(cells), bool)
    seconds = np.empty(len(cells), np.int64)
    _read_dates(*binary_buffers(cells), _ORDERS[order], latest_year, is_valid, seconds)
    return is_valid, seconds
