"""Which columns move by their nature, so that their drift means nothing. Their values decide, never their names."""

import itertools
import re
import statistics
from collections.abc import Sequence

import numpy as np

from ..validation.drift import compare_values
from ..validation.profiles import QUANTILE_LEVELS, ColumnProfile, Histogram

# Fewer values may all differ by chance.
_MIN_UNIQUE_VALUES = 30
# Two sets of rows have other values if this share of the rows would have to change.
_REPLACED_SHARE = 0.8
# How many of its largest earlier steps a counter may advance by, as over days that were skipped.
_MAX_STEPS = 10
# By what factor the rows for each value may differ between two stretches of one counter. A change of units exceeds it.
_MAX_PACE_FACTOR = 1.5
# How far a counter's quantiles may lie from a straight line, as a share of its range.
_MAX_UNEVENNESS = 0.15
# How many times its own length may lie between two stretches of one counter.
_MAX_GAP = 3
# Counts and ranges come from a sample, so they need agree only within this share.
_TOLERANCE = 0.05
# The last values of quarters, weekdays, months, hours, days of the month, weeks and days of the year.
_CYCLE_ENDS = {4, 5, 6, 7, 12, 23, 24, 28, 29, 30, 31, 52, 53, 365, 366}
_DAYS_OF_A_MONTH = 31
_YEARS = range(1900, 2200)
# Months and weekdays in English, and periods such as 2026-03, 2026-W10 or Q1.
_PERIOD = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(19|20)\d\d[-/ ]?[mqw]?\d\d?|q[1-4]",
    re.IGNORECASE,
)


def moves_by_nature(spans: Sequence[ColumnProfile], rows: int) -> bool:
    """Whether a column is a date, a part of the calendar, a running number or an id, and continues as one.

    `spans` is the column in successive sets of rows. The last is the one to check, and has `rows` rows.
    """
    now = spans[-1]
    earlier = [column for column in spans[:-1] if column.count]
    if now.feature.type == "date":
        return True
    if now.feature.type == "text":
        return all(map(_names_periods, [*earlier[-1:], now])) or _changes_every_span(earlier)
    if now.feature.type != "integer" or not earlier:
        return False
    if any(column.histogram.is_empty for column in (*earlier, now)):
        return False
    if _is_row_number(earlier[-1], now, rows) or _is_calendar_period(earlier, now):
        return True
    if len(earlier) == 1:
        return _is_same_counter(earlier[0], now)
    return _changes_every_span(earlier) and _is_within_reach([column.histogram for column in earlier], now.histogram)


def _names_periods(column: ColumnProfile) -> bool:
    return bool(column.text_shares) and all(map(_PERIOD.fullmatch, column.text_shares))


def _changes_every_span(spans: Sequence[ColumnProfile]) -> bool:
    """Whether most spans have other values than the one before, as with order numbers or the days of a week's rows."""
    distances = [compare_values(before, after).distance for before, after in itertools.pairwise(spans)]
    return bool(distances) and statistics.median(distances) >= _REPLACED_SHARE


def _is_row_number(before: ColumnProfile, now: ColumnProfile, rows: int) -> bool:
    """Whether the column numbers its `rows` rows, from whatever start."""
    return _may_be_unique(before) and _may_be_unique(now) and _length(now.histogram) < (1 + _TOLERANCE) * rows


def _may_be_unique(column: ColumnProfile) -> bool:
    """Whether each bucket spans enough integers for none of its values to repeat."""
    histogram = column.histogram
    integers = histogram.highs - histogram.lows + 1
    has_room = integers >= (1 - _TOLERANCE) * histogram.shares * column.count
    return column.count >= _MIN_UNIQUE_VALUES and bool(has_room.all())


def _is_calendar_period(earlier: Sequence[ColumnProfile], now: ColumnProfile) -> bool:
    """Whether the column is like a day's month or year: one value in most spans, and still in the same calendar."""
    if statistics.median_low(column.distinct for column in earlier) > 1 or now.distinct > 2:
        return False
    earlier_high = max(column.histogram.high for column in earlier)
    low = min(column.histogram.low for column in (*earlier, now))
    high = max(earlier_high, now.histogram.high)
    if int(low) in _YEARS and int(high) in _YEARS:
        return True
    is_in_cycle = low >= 0 and high <= max(_CYCLE_ENDS)
    return is_in_cycle and now.histogram.high <= earlier_high + _DAYS_OF_A_MONTH


def _is_within_reach(earlier: Sequence[Histogram], now: Histogram) -> bool:
    """Whether a counter can have reached `now`: by steps like its earlier ones, or by starting its cycle again."""
    lowest = min(histogram.low for histogram in earlier)
    highest = max(histogram.high for histogram in earlier)
    if highest <= max(_CYCLE_ENDS):
        lowest = min(lowest, 0)
    step = max(after.median - before.median for before, after in itertools.pairwise(earlier))
    return lowest <= now.low and now.high <= highest + _MAX_STEPS * max(step, 1)


def _is_same_counter(before: ColumnProfile, now: ColumnProfile) -> bool:
    """Whether two columns are stretches of one counter, which has continued or begun again."""
    old = before.histogram
    new = now.histogram
    if not (_is_evenly_spread(old) and _is_evenly_spread(new)):
        return False
    rows_per_value = [before.rows / _length(old), now.rows / _length(new)]
    if max(rows_per_value) > _MAX_PACE_FACTOR * min(rows_per_value):
        return False
    follows = old.quantiles[-1] <= new.quantiles[0] and new.low - old.high <= _MAX_GAP * _length(old)
    was_appended_to = abs(new.low - old.low) <= _TOLERANCE * _length(old) and new.high > old.high
    has_begun_again = old.high in _CYCLE_ENDS and new.low <= 1 and new.high < old.low
    return bool(follows or was_appended_to or has_begun_again)


def _length(histogram: Histogram) -> float:
    """The number of integers in its range."""
    return histogram.high - histogram.low + 1


def _is_evenly_spread(histogram: Histogram) -> bool:
    """Whether the quantiles are near a uniform distribution's. Rounding to integers may add 0.5."""
    uniform = histogram.low - 0.5 + _length(histogram) * QUANTILE_LEVELS
    return bool(np.abs(histogram.quantiles - uniform).max() <= _MAX_UNEVENNESS * _length(histogram) + 0.5)
