"""Which columns move by their nature, so that their drift means nothing. Their values decide, never their names."""

import itertools
import re
import statistics
from collections.abc import Sequence

import numpy as np

from ..validation.drift import values_moved
from ..validation.profiles import ColumnProfile

# Fewer values may all differ by chance.
_LEAST_VALUES = 30
# Two sets of rows have other values if this share of the rows would have to change.
_REPLACED = 0.8
# How many of its largest earlier steps a counter may go on by, as over days that were skipped.
_MOST_STEPS = 10
# By what factor the rows for each value may differ between two stretches of one counter. A change of units exceeds it.
_SAME_PACE = 1.5
# How far a counter's quantiles may lie from a straight line, as a share of its range.
_EVEN = 0.15
# How many times its own length may lie between two stretches of one counter.
_MOST_GAP = 3
# The last values of quarters, weekdays, months, hours, days of the month, weeks and days of the year.
_CYCLE_ENDS = {4, 5, 6, 7, 12, 23, 24, 28, 29, 30, 31, 52, 53, 365, 366}
_YEARS = range(1900, 2200)
# Months and weekdays in English, and periods such as 2026-03, 2026-W10 or Q1.
_PERIOD = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(19|20)\d\d[-/ ]?[mqw]?\d\d?|q[1-4]",
    re.IGNORECASE,
)


def moves_by_nature(sides: Sequence[ColumnProfile], rows: int) -> bool:
    """Whether this is a date, a part of the calendar, a running number or an id, and goes on as one.

    `sides` is the column in successive sets of rows, of which the last is judged and has `rows` rows.
    """
    now = sides[-1]
    earlier = [side for side in sides[:-1] if side.count]
    if now.type == "date":
        return True
    if now.type == "text":
        return _names_periods([*earlier[-1:], now]) or _never_stays(earlier)
    if now.type != "integer" or not earlier or not all(side.buckets.size for side in (*earlier, now)):
        return False
    if _are_all_different(earlier[-1]) and _are_all_different(now) and _length(now) < 1.05 * rows:
        return True  # The rows are numbered, from whatever start.
    if _is_one_period(earlier, now):
        return True
    if len(earlier) == 1:
        return _counts_on(earlier[0], now)
    return _never_stays(earlier) and _is_within_reach(earlier, now)


def _names_periods(sides: Sequence[ColumnProfile]) -> bool:
    return all(side.shares and all(map(_PERIOD.fullmatch, side.shares)) for side in sides)


def _never_stays(spans: Sequence[ColumnProfile]) -> bool:
    """Whether most spans have other values than the one before, as with order numbers or the days of a week's rows."""
    distances = [values_moved(*pair)[0] for pair in itertools.pairwise(spans)]
    return bool(distances) and statistics.median(distances) >= _REPLACED


def _are_all_different(column: ColumnProfile) -> bool:
    """As far as the quantiles tell: no value needs to repeat."""
    lows, highs, shares = column.buckets
    return column.count >= _LEAST_VALUES and bool((highs - lows + 1 >= 0.95 * shares * column.count).all())


def _is_one_period(earlier: Sequence[ColumnProfile], now: ColumnProfile) -> bool:
    """Whether the column is like a day's month or year: one value in most spans, and still in the same calendar."""
    if statistics.median_low(side.distinct for side in earlier) > 1 or now.distinct > 2:
        return False
    sides = (*earlier, now)
    if all(int(side.low) in _YEARS and int(side.high) in _YEARS for side in sides):
        return True
    is_in_cycle = all(side.low >= 0 and side.high <= max(_CYCLE_ENDS) for side in sides)
    return is_in_cycle and now.high <= max(side.high for side in earlier) + 31  # A month of days.


def _is_within_reach(earlier: Sequence[ColumnProfile], now: ColumnProfile) -> bool:
    """Whether a counter can have got there: by steps like its earlier ones, or by starting its cycle again."""
    lowest = min(side.low for side in earlier)
    highest = max(side.high for side in earlier)
    if highest <= max(_CYCLE_ENDS):
        lowest = min(lowest, 0)
    step = max(after.median - before.median for before, after in itertools.pairwise(earlier))
    return lowest <= now.low and now.high <= highest + _MOST_STEPS * max(step, 1)


def _counts_on(before: ColumnProfile, now: ColumnProfile) -> bool:
    """With one set of rows to go by: whether both are stretches of one counter, which has gone on or begun again."""
    if not (_is_even(before) and _is_even(now)):
        return False
    rows_before, rows_now = before.rows / _length(before), now.rows / _length(now)
    if max(rows_before, rows_now) > _SAME_PACE * min(rows_before, rows_now):
        return False
    follows = before.quantiles[-1] <= now.quantiles[0] and now.low - before.high <= _MOST_GAP * _length(before)
    was_appended_to = abs(now.low - before.low) <= 0.05 * _length(before) and now.high > before.high
    has_begun_again = before.high in _CYCLE_ENDS and now.low <= 1 and now.high < before.low
    return bool(follows or was_appended_to or has_begun_again)


def _length(column: ColumnProfile) -> float:
    return column.high - column.low + 1


def _is_even(column: ColumnProfile) -> bool:
    line = column.low - 0.5 + _length(column) * np.linspace(0.05, 0.95, len(column.quantiles))
    return bool(np.abs(column.quantiles - line).max() <= _EVEN * _length(column) + 0.5)
