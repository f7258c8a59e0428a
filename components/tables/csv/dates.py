"""Reads dates as UTC seconds since 1970, and times of day as seconds since midnight.

A date with no zone is taken as UTC. Fractions of a second are dropped.
"""

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.kernels import readonly_view
from ...records.rows import binary_buffers
from ...system.private.numba_parts import kernel
from .literals import trim_cell

# With the order "", only dates that need none are read: those that start with the year, or name their month.
_ORDERS = {"": 0, "dmy": 1, "mdy": 2, "ymd": 3, "time": 4}
_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = readonly_view("".join(word.ljust(10) for word in f"{_MONTH_NAMES} {_WEEKDAY_NAMES} utc gmt".split()).encode())
_MONTH_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
SPACE, PLUS, COMMA, DASH, POINT, SLASH, COLON = b" +,-./:"


@kernel
def _peek(data: np.ndarray, at: int, end: int) -> int:
    return np.int64(data[at]) if at < end else 0


@kernel
def _number(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value and the count of the digits at `at`."""
    value = count = 0
    while 48 <= _peek(data, at + count, end) <= 57:
        value = value * 10 + np.int64(data[at + count]) - 48 if count < 9 else value
        count += 1
    return value, count


@kernel
def _word(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """Which of `_WORDS` the letters at `at` spell or abbreviate, from 1, or 0; and how many letters there are."""
    count = 0
    while 97 <= _peek(data, at + count, end) | 32 <= 122:
        count += 1
    if 3 <= count <= 9:
        for word in range(len(_WORDS) // 10):
            same = 0
            while same < count and data[at + same] | 32 == _WORDS[10 * word + same]:
                same += 1
            if same == count:
                return word + 1, count
    return 0, count


@kernel
def _skip(data: np.ndarray, at: int, end: int, byte: int) -> int:
    while _peek(data, at, end) == byte:
        at += 1
    return at


@kernel
def _time(data: np.ndarray, at: int, end: int) -> tuple[bool, int]:
    """Reads all of `10:30`, `10.30.05`, `1:30:05.25 PM` or `10:30:05+05:30`."""
    hour, digits = _number(data, at, end)
    mark = _peek(data, at + digits, end)
    minute, minute_digits = _number(data, at + digits + 1, end)
    if not (1 <= digits <= 2 and (mark == COLON or mark == POINT) and minute_digits == 2):
        return False, 0
    at, second = at + digits + 3, 0
    if _peek(data, at, end) == mark:
        second, digits = _number(data, at + 1, end)
        if digits != 2:
            return False, 0
        at += 3
        if mark == COLON and (_peek(data, at, end) == POINT or _peek(data, at, end) == COMMA):
            at += 1 + _number(data, at + 1, end)[1]
    elif mark == POINT:
        return False, 0
    at = _skip(data, at, end, SPACE)
    if _peek(data, at, end) == 0xE2 and _peek(data, at + 1, end) == 0x80 and _peek(data, at + 2, end) == 0xAF:
        at += 3  # Newer systems put a narrow space before PM.
    letter = _peek(data, at, end) | 32
    if (letter == 97 or letter == 112) and _peek(data, at + 1, end) | 32 == 109:
        if not 1 <= hour <= 12:
            return False, 0
        hour, at = hour % 12 + 12 * (letter == 112), _skip(data, at + 2, end, SPACE)
    word, letters = _word(data, at, end)
    if word > 19 or (letters == 1 and data[at] | 32 == 122):
        at += letters
    seconds = hour * 3600 + minute * 60 + second
    sound = minute < 60 and second <= 60 and seconds <= 86400
    sign = _peek(data, at, end)
    if sign == PLUS or sign == DASH:
        hours, digits = _number(data, at + 1, end)
        at, minutes = at + 1 + digits, 0
        if digits == 4:
            hours, minutes = hours // 100, hours % 100
        elif _peek(data, at, end) == COLON and _number(data, at + 1, end)[1] == 2:
            at, minutes = at + 3, _number(data, at + 1, end)[0]
        sound = sound and digits > 0 and digits != 3 and hours <= 14 and minutes < 60
        seconds -= (hours * 3600 + minutes * 60) * (1 if sign == PLUS else -1)
    return sound and at == end, seconds


@kernel
def _part(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """A day, month or year: its value, its digits (-1 for a month's name, 0 for nothing), and where it ends."""
    value, digits = _number(data, at, end)
    if digits:
        at += digits
        if _word(data, at, end)[1] == 2:
            ending = (data[at] | 32) * 256 + (data[at + 1] | 32)
            at += 2 * (ending == 0x7374 or ending == 0x6E64 or ending == 0x7264 or ending == 0x7468)  # st nd rd th
        return value, digits, at
    month, letters = _word(data, at, end)
    return month, -1 if 1 <= month <= 12 else 0, at + letters


@kernel
def _gap(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The mark between two parts of a date, or 0, and where the next part starts."""
    mark = _peek(data, at, end)
    is_mark = COMMA <= mark <= SLASH
    return mark if is_mark else 0, _skip(data, at + is_mark, end, SPACE)


@kernel
def _date(data: np.ndarray, at: int, end: int, order: int, latest_year: int) -> tuple[bool, int]:
    word, letters = _word(data, at, end)
    if 12 < word <= 19:
        at = _gap(data, at + letters, end)[1]
    first, first_digits, at = _part(data, at, end)
    mark, at = _gap(data, at, end)
    second, second_digits, at = _part(data, at, end)
    second_mark, at = _gap(data, at, end)
    third, third_digits, at = _part(data, at, end)
    named = first_digits < 0 or second_digits < 0
    if not named and (mark <= COMMA or mark != second_mark):
        return False, 0
    if first_digits == 4 or (order == 3 and not named):
        year, month, day, year_digits, short = first, second, third, first_digits, third_digits
    elif first_digits < 0 or (order == 2 and not named):
        year, month, day, year_digits, short = third, first, second, third_digits, second_digits
    elif named or order == 1:
        year, month, day, year_digits, short = third, second, first, third_digits, first_digits
    else:
        return False, 0
    if not (1 <= short <= 2 and (year_digits == 2 or year_digits == 4) and 1 <= month <= 12 and second_digits <= 2):
        return False, 0
    if year_digits == 2:
        if mark == POINT and not named and min(first_digits, second_digits) < 2:
            return False, 0  # 1.2.10 is a version.
        year = latest_year - (latest_year - year) % 100
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (year >= 1 and 1 <= day <= _MONTH_DAYS[month - 1] + (month == 2 and is_leap)):
        return False, 0
    year -= month < 3  # Counting from March puts the leap day last.
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469
    if at == end:
        return True, days * 86400
    if not (data[at] == SPACE or data[at] == COMMA or data[at] == COLON or data[at] | 32 == 116):
        return False, 0
    sound, seconds = _time(data, _skip(data, at + 1, end, SPACE), end)
    return sound, days * 86400 + seconds


@kernel
def _read_all(
    offsets: np.ndarray, data: np.ndarray, order: int, latest_year: int, sound: np.ndarray, seconds: np.ndarray
) -> None:
    for cell in range(len(sound)):
        start, end = trim_cell(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
        sound[cell], seconds[cell] = (
            _time(data, start, end) if order == 4 else _date(data, start, end, order, latest_year)
        )


def read_dates(
    cells: pa.BinaryArray, order: str, latest_year: int = ColumnFormat.latest_year
) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are dates in `order`, or times of day if it is "time", and their seconds."""
    sound, seconds = np.empty(len(cells), bool), np.empty(len(cells), np.int64)
    _read_all(*binary_buffers(cells), _ORDERS[order], latest_year, sound, seconds)
    return sound, seconds
