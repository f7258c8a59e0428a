"""Finds a column of dates that the rows are in the order of, and the periods to hold out at its end."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...records.features import Feature
from ...records.row_sample import RowSample, ranks
from ..options import SECONDS
from .ids import is_single

_STRETCHES = 20  # The table is cut into so many runs of rows.
_LEAST_ROWS = 3 * _STRETCHES
_MOST_SPREAD = 3 / _STRETCHES  # Sorted rows have 1 / _STRETCHES, and shuffled ones 1.
_UNIX_SECONDS = (631_152_000, 2_208_988_800)  # The years 1990 to 2040.

# The latest rows teach the most, so eval and test each take the least share that gives them enough rows.
_LEAST_SHARE = 0.05
_MOST_SHARE = 0.1
_ENOUGH_ROWS = 300
_LEAST_TRAINED = 0.5  # Rows of one moment stay together, so with few moments eval and test may grow up to this.
_ROUNDING = 1.2  # A period is whole days, or else hours or minutes, unless that makes it larger by this factor.


@dataclass(frozen=True)
class HeldOutPeriods:
    """Test ends at the `newest` moment, and eval where test begins. The lengths are in the column's units."""

    newest: int
    test_length: int
    eval_length: int

    @property
    def test_from(self) -> int:
        return self.newest + 1 - self.test_length

    @property
    def eval_from(self) -> int:
        return self.test_from - self.eval_length


def find_time(sample: RowSample, columns: Collection[str]) -> str | None:
    """Of these columns, the one of dates or Unix times that the rows are most closely in the order of."""
    disorder = {}
    for name in columns:
        feature = sample.slots.by_name[name]
        if feature.type not in ("date", "integer", "float") or not is_single(feature):
            continue
        moments = sample.numbers(name)
        moments = moments[~np.isnan(moments)]
        is_mostly_filled = 2 * len(moments) > len(sample.rows)
        if is_mostly_filled and _holds_moments(feature, moments) and is_in_order(moments):
            disorder[name] = min(np.mean(np.diff(moments) < 0), np.mean(np.diff(moments) > 0))
    return min(disorder, key=disorder.__getitem__, default=None)


def are_compact_dates(values: np.ndarray) -> bool:
    """Whether all are like 20260131."""
    years, months, days = values // 10_000, values // 100 % 100, values % 100
    return bool(np.all((years >= 1900) & (years < 2100) & (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)))


def is_in_order(values: np.ndarray) -> bool:
    """Whether a typical stretch of the values covers little of their range.

    That holds for a log with the oldest or the newest row first, for late arrivals, and for files out of turn.
    """
    if len(values) < _LEAST_ROWS:
        return False
    places = ranks(values)
    spreads = [stretch.std() for stretch in np.array_split(places, _STRETCHES)]
    return bool(np.median(spreads) < _MOST_SPREAD * places.std())


def choose_periods(feature: Feature, moments: np.ndarray, newest: float, table_rows: int) -> HeldOutPeriods | None:
    """From a uniform sample of the `moments`. None if there are too few distinct ones to leave most rows for train."""
    ordered = np.sort(moments)
    share = np.clip(_ENOUGH_ROWS / table_rows, _LEAST_SHARE, _MOST_SHARE)
    wanted = math.ceil(share * len(ordered))
    units = [SECONDS[unit] for unit in "dhms"] if feature.type == "date" else [1]
    end, lengths = int(newest) + 1, []
    for _ in ("test", "eval"):
        if len(ordered) < wanted:
            return None
        lengths.append(_length(ordered, wanted, end, units))
        end -= lengths[-1]
        ordered = ordered[ordered < end]
    if len(ordered) < _LEAST_TRAINED * len(moments):
        return None
    return HeldOutPeriods(int(newest), *lengths)


def _length(ordered: np.ndarray, wanted: int, end: int, units: list[int]) -> int:
    """Of a period that stops before `end` and holds the last `wanted` moments, in the largest unit that suits."""
    first = ordered[-wanted]
    most = _ROUNDING * np.count_nonzero(ordered >= first)
    lengths = (math.ceil((end - first) / unit) * unit for unit in units)
    return next(length for length in lengths if np.count_nonzero(ordered >= end - length) <= most)


def _holds_moments(feature: Feature, values: np.ndarray) -> bool:
    if feature.type == "date" or are_compact_dates(values):
        return True
    first, last = _UNIX_SECONDS
    return any(first * unit <= values.min() and values.max() <= last * unit for unit in (1, 1e3, 1e6, 1e9))
