"""Finds a column of dates that the rows are in the order of, and the periods to hold out at its end."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...records.features import Feature
from ...records.row_sample import RowSample, ranks
from ..options import SECONDS, SplitOptions
from ..periods import format_time
from .sampling import TimeSummary

_STRETCHES = 20  # The table is cut into so many runs of rows.
_MIN_ROWS = 3 * _STRETCHES  # A stretch needs a few rows to have a spread.
_MAX_SPREAD = 3 / _STRETCHES  # Sorted rows have 1 / _STRETCHES, and shuffled ones 1.
_UNIX_SECONDS = (631_152_000, 2_208_988_800)  # The years 1990 to 2040.

# The latest rows teach the most, so eval and test each take the least share that gives them enough rows.
_MIN_SHARE = 0.05
_MAX_SHARE = 0.1
_ENOUGH_ROWS = 300
# Rows of one time stay together, so with few distinct times eval and test may grow until train has only this share.
_MIN_TRAIN_SHARE = 0.5
_ROUNDING = 1.2  # A period is whole days, or else hours or minutes, unless that makes it larger by this factor.

_LATE_SHARE = 0.03  # Of either split's rows. So many may lie in the other's period, as late arrivals and typos do.
_MIN_LATER_ROWS = 5  # Fewer could all be late by chance.


@dataclass(frozen=True)
class HeldOutPeriods:
    """Test ends at the `newest` time, and eval where test begins. The lengths are in the column's units."""

    feature: Feature
    has_missing: bool
    newest: int
    test_length: int
    eval_length: int

    def cutoffs(self, shift: int = 0) -> dict[str, str]:
        """The first time of eval and of test, moved by `shift`, as the config has them."""
        test_from = self.newest + 1 - self.test_length + shift
        eval_from = test_from - self.eval_length
        return {"eval_from": format_time(self.feature, eval_from), "test_from": format_time(self.feature, test_from)}

    def fixed_split(self, stated: SplitOptions) -> SplitOptions:
        """The split by time, with fixed cut-offs."""
        update = {"time": self.feature.name, **self.cutoffs()}
        if self.has_missing:
            update["undated"] = "train"
        return stated.model_copy(update=update)

    def rolling_split(self, stated: SplitOptions) -> SplitOptions | None:
        """The same, with periods that follow the newest row. None for numbers like 20260131, which have no lengths."""
        if self.feature.type != "date" and are_compact_dates(np.array([self.newest])):
            return None
        lengths = {"eval_last": self._format(self.eval_length), "test_last": self._format(self.test_length)}
        return self.fixed_split(stated).model_copy(update={"eval_from": None, "test_from": None, **lengths})

    def _format(self, length: int) -> str:
        if self.feature.type != "date":
            return str(length)
        unit = next(unit for unit in "dhms" if length % SECONDS[unit] == 0)
        return f"{length // SECONDS[unit]}{unit}"


def find_time(sample: RowSample, columns: Collection[str]) -> str | None:
    """Of these columns, the one of dates or Unix times that the rows are most closely in the order of."""
    disorder = {}
    for name, times in _time_columns(sample, columns).items():
        if is_in_order(times):
            steps = np.diff(times)
            disorder[name] = min(np.mean(steps < 0), np.mean(steps > 0))  # The share that go against the order.
    return min(disorder, key=disorder.__getitem__, default=None)


def find_later_time(train: RowSample, held_out: RowSample, columns: Collection[str]) -> str | None:
    """Of these columns, the one of dates or Unix times in which the held-out rows most clearly follow training's."""
    train_times = _time_columns(train, columns)
    overlap = {}
    for name, times in _time_columns(held_out, train_times).items():
        if is_later(train_times[name], times):
            overlap[name] = np.mean(times < train_times[name].max())
    return min(overlap, key=overlap.__getitem__, default=None)


def is_later(train: np.ndarray, held_out: np.ndarray) -> bool:
    """Whether the held-out times come after training's, but for a shared moment and a few late arrivals."""
    if len(train) < _MIN_ROWS or len(held_out) < _MIN_LATER_ROWS:
        return False
    end = np.quantile(train, 1 - _LATE_SHARE, method="lower")
    start = np.quantile(held_out, _LATE_SHARE, method="higher")
    return bool(start >= end and np.median(held_out) > end)


def latest_part(times: np.ndarray, table_rows: int) -> float | None:
    """The first time of an eval period at the end of these sampled `times`. None if it would leave train too little."""
    cutoff = np.sort(times)[-_held_out_count(times, table_rows)]
    if np.mean(times < cutoff) < _MIN_TRAIN_SHARE:
        return None
    return float(cutoff)


def are_compact_dates(values: np.ndarray) -> bool:
    """Whether all the numbers are dates written as 20260131 is."""
    if not np.all((values >= 1900_00_00) & (values < 2100_00_00)):  # This comes first, as infinity has no month.
        return False
    months = values // 100 % 100
    days = values % 100
    return bool(np.all((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)))


def is_in_order(values: np.ndarray) -> bool:
    """Whether a typical stretch of the values covers little of their range.

    That holds for a log with the oldest or the newest row first, for late arrivals, and for files out of turn.
    """
    if len(values) < _MIN_ROWS:
        return False
    value_ranks = ranks(values)
    spreads = [stretch.std() for stretch in np.array_split(value_ranks, _STRETCHES)]
    return bool(np.median(spreads) < _MAX_SPREAD * value_ranks.std())


def choose_periods(feature: Feature, summary: TimeSummary, table_rows: int) -> HeldOutPeriods | None:
    """The periods to hold out. None if the rows are not in order, or have too few times to leave most for train."""
    times = summary.sampled
    if not is_in_order(times):
        return None
    ordered = np.sort(times)
    wanted = _held_out_count(times, table_rows)
    units = [1]
    if feature.type == "date":
        units = [SECONDS[unit] for unit in "dhms"]
    end = int(summary.newest) + 1
    lengths = []
    for _ in ("test", "eval"):
        if len(ordered) < wanted:
            return None
        lengths.append(_period_length(ordered, wanted, end, units))
        end -= lengths[-1]
        ordered = ordered[ordered < end]
    if len(ordered) < _MIN_TRAIN_SHARE * len(times):
        return None
    return HeldOutPeriods(feature, summary.has_missing, int(summary.newest), *lengths)


def _held_out_count(times: np.ndarray, table_rows: int) -> int:
    """How many of the sampled times a held-out period should have."""
    share = np.clip(_ENOUGH_ROWS / table_rows, _MIN_SHARE, _MAX_SHARE)
    return math.ceil(share * len(times))


def _period_length(ordered: np.ndarray, wanted: int, end: int, units: list[int]) -> int:
    """The length of a period that stops before `end` and holds the last `wanted` of the sorted times.

    It is rounded up to the first of the `units` that does not add too many rows.
    """
    first = ordered[-wanted]
    max_rows = _ROUNDING * np.count_nonzero(ordered >= first)
    lengths = (math.ceil((end - first) / unit) * unit for unit in units)
    return next(length for length in lengths if np.count_nonzero(ordered >= end - length) <= max_rows)


def _time_columns(sample: RowSample, columns: Collection[str]) -> dict[str, np.ndarray]:
    """Those of the columns in which most rows have a time, each with its times."""
    times_by_column = {}
    for name in columns:
        feature = sample.slots.by_name[name]
        if feature.type not in ("date", "integer", "float") or not feature.is_scalar:
            continue
        times = sample.numbers(name)
        times = times[~np.isnan(times)]
        is_mostly_filled = 2 * len(times) > len(sample.rows)
        if is_mostly_filled and _holds_times(feature, times):
            times_by_column[name] = times
    return times_by_column


def _holds_times(feature: Feature, values: np.ndarray) -> bool:
    """Whether a column holds dates, numbers such as 20260131, or Unix times in seconds, ms, µs or ns."""
    if feature.type == "date" or are_compact_dates(values):
        return True
    first, last = _UNIX_SECONDS
    return any(first * unit <= values.min() and values.max() <= last * unit for unit in (1, 1e3, 1e6, 1e9))
