"""What a sample of the training rows shows about a column: ids, codes, seasonality, skew, outliers, label leakage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...formats.preprocessing import FittedLabel, NumericInput
from ...preprocessing.type_hints import type_hint
from ...records.date_parts import DATE_PARTS, date_part
from ...records.features import Feature
from ...records.logarithm import signed_log
from ...records.rows import Rows, Slots
from ...records.summaries import ValueCounts
from ...tables.identifiers import are_integer_ids, are_mostly_unique
from .analysis import text_counts

MAX_CODES = 128  # More distinct integers than this are amounts.
EXACT_IN_FLOAT32 = 2**24  # A float32 holds every integer up to this.
_MIN_ROWS = 30  # Fewer show nothing about a column.
_MIN_ROWS_PER_CODE = 25  # On average, for each code to be learned on its own.
_MIN_ROWS_PER_DATE_PART = 5  # On average, for each value of a part such as the month.
_MAX_COMPARED_ROWS = 20_000  # Comparing a column with the label sorts this many rows.
_MAX_LEAK_ERROR = 0.02  # A column leaks the label if it leaves less than this share of chance's error.
_MAX_TREND_ERROR = 0.8  # A label follows a running number if that leaves less than this share of chance's error.
_MIN_LAG_R2 = 1 - 0.5**2  # A number is a lag of the label if a line through it halves the label's standard deviation.
_MIN_SEASON_CORRELATION = 0.75  # Between a lag's and the label's weekly means, for the lag to carry the seasonality.
_MIN_SHARED_VALUES = 3  # Any two points have a correlation of 1 or -1.
_MIN_CORRELATION_ERRORS = 3  # A correlation counts if it is this many standard errors above 0.

_HOUR = 3600
_DAY = 24 * _HOUR
_NEARLY_A_YEAR = 50 * 7 * _DAY  # A year's rows may lack a week at each end.
# The seconds from a cycle's first value to its last. Each day of the month has too few dates in less than a year.
_CYCLE_SECONDS = {
    "month": _NEARLY_A_YEAR,
    "week": _NEARLY_A_YEAR,
    "day": _NEARLY_A_YEAR,
    "weekday": 6 * _DAY,
    "hour": 23 * _HOUR,
}
_PARTS_BY_TYPE = {"date": DATE_PARTS, "time": ("hour",)}


def holds_lists(feature: Feature) -> bool:
    """Whether the feature is stored as a list of varying length, or as several texts. A numeric vector is not."""
    return feature.is_list or bool(feature.type == "text" and feature.shape)


@dataclass(frozen=True)
class TrainingSample:
    """Some labelled training rows, in their stored order."""

    rows: Rows
    slots: Slots
    labels: list[FittedLabel]
    table_rows: int  # In all splits.

    def finite(self, name: str, element: int = 0) -> np.ndarray:
        """The values of one element of a numeric feature, without the missing and the infinite."""
        slot = self.slots[name].start + element
        if self.slots.by_name[name].kind == "int64":
            return self.rows.ints[slot][self.rows.has_int[slot]].astype(np.float64)
        return self.rows.floats[slot][np.isfinite(self.rows.floats[slot])]

    def integers(self, feature: Feature) -> np.ndarray:
        """The exact values of a column of single integers, without the missing. Empty for any other column."""
        if feature.type != "integer" or feature.shape:
            return np.empty(0, np.int64)
        slot = self.slots[feature.name].start
        return self.rows.ints[slot][self.rows.has_int[slot]]

    def text_counts(self, name: str) -> ValueCounts:
        """The `text_counts` of a column, which several checks ask for."""
        if name not in self._text_counts:
            self._text_counts[name] = text_counts(self.rows, self.slots, name)
        return self._text_counts[name]

    @cached_property
    def _text_counts(self) -> dict[str, ValueCounts]:
        return {}

    def why_uninformative(self, feature: Feature) -> str:
        """What a column looks like, such as `an id`, if its values say nothing about other rows. Otherwise empty."""
        if holds_lists(feature) or feature.shape:
            return ""
        if feature.type == "text":
            return self._describe_unique_text(feature)
        if feature.type != "integer":
            return ""
        if are_integer_ids(feature.name, self.integers(feature), self.table_rows, lambda: self._shows_trend(feature)):
            return "an id"
        return ""

    def _describe_unique_text(self, feature: Feature) -> str:
        counts = self.text_counts(feature.name)
        if not are_mostly_unique(counts.counts):
            return ""
        cells = counts.values[:1000].to_pylist()
        has_spaces = sum(cell.count(" ") for cell in cells) >= len(cells)
        return type_hint(cells) or ("free text" if has_spaces else "an id")

    def _shows_trend(self, feature: Feature) -> bool:
        """Whether a regression label follows a running number, which is then a time or a position and not an id.

        Classes that follow one only show that the table was sorted by them.
        """
        labels = [label for label in self.labels if label.task == "regression" and not label.feature.shape]
        return any(self._neighbour_error(feature, label, min_rows=10) < _MAX_TREND_ERROR for label in labels)

    def codes(self, feature: Feature) -> list[int]:
        """The sorted values of an integer column with few enough to be learned as categories. Otherwise empty."""
        values = self.integers(feature).astype(np.float64)
        distinct = np.unique(values)
        are_few = 2 < len(distinct) <= min(MAX_CODES, len(values) / _MIN_ROWS_PER_CODE)
        if not are_few or np.abs(distinct).max() > EXACT_IN_FLOAT32:
            return []
        return [int(value) for value in distinct]

    def date_parts(self, feature: Feature, is_forecast: bool = False) -> dict[str, list[int]]:
        """The parts of the calendar, such as the month, that repeat in a date or time column, with their values.

        For a forecast, a part must say something about later rows. Otherwise it only names days to memorize.
        """
        seconds = self.finite(feature.name).astype(np.int64)
        distinct_times = len(np.unique(seconds))
        parts: dict[str, list[int]] = {}
        for part in _PARTS_BY_TYPE.get(feature.type, ()):
            values = np.unique(date_part(seconds, part))
            if not 1 < len(values) <= len(seconds) / _MIN_ROWS_PER_DATE_PART:
                continue
            if parts and len(values) >= distinct_times:  # It would only give each time a second name.
                continue
            if is_forecast and feature.type == "date" and not self._recurs(feature.name, part):
                continue
            parts[part] = values.tolist()
        return parts

    def _recurs(self, date: str, part: str) -> bool:
        """Whether the rows cover a part's whole cycle, or the label follows it alike in their two halves in time."""
        if np.ptp(self.finite(date)) >= _CYCLE_SECONDS[part]:
            return True
        if not self._label_ranks:
            return False
        seconds = self._sortable_values(self.slots.by_name[date])
        has_date = np.isfinite(seconds)
        seconds = seconds[has_date]
        ranks = next(iter(self._label_ranks.values()))[has_date]
        values = date_part(seconds.astype(np.int64), part)
        is_later = seconds > np.median(seconds)
        shared = np.intersect1d(values[is_later], values[~is_later])
        if len(shared) < _MIN_SHARED_VALUES:
            return False
        later_means = [ranks[is_later & (values == value)].mean() for value in shared]
        earlier_means = [ranks[~is_later & (values == value)].mean() for value in shared]
        correlation = _correlation(np.array([later_means, earlier_means]))
        return bool(correlation * np.sqrt(len(shared) - 1) > _MIN_CORRELATION_ERRORS)

    def is_lag_of_label(self, name: str, element: int) -> bool:
        """Whether the first label is a single number that is nearly a straight line in this element of a feature."""
        label = self.labels[0]
        if label.classes or label.feature.shape or self.slots.by_name[name].slot_kind == "bytes":
            return False
        pair = np.array([self._numbers(name, element), self._numbers(label.feature.name)])
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        return pair.shape[1] >= _MIN_ROWS and _correlation(pair) ** 2 > _MIN_LAG_R2

    def lag_has_seasonality(self, lag: NumericInput, date: str) -> bool:
        """Whether the lag is a year old, or its means for each week of the year follow the label's.

        A model would then learn from the week only what went differently in the one or two years that it has seen.
        """
        all_seconds = self._numbers(date)
        label_values = self._numbers(self.labels[0].feature.name)
        columns = np.array([all_seconds, self._numbers(lag.feature, lag.element), label_values])
        seconds, lags, labels = columns[:, np.isfinite(columns).all(axis=0)]
        starts_a_year_late = len(seconds) and seconds.min() - np.nanmin(columns[0]) > _NEARLY_A_YEAR
        if starts_a_year_late:
            return True
        _, weeks = np.unique(date_part(seconds.astype(np.int64), "week"), return_inverse=True)
        weekly_means = np.array([np.bincount(weeks, lags), np.bincount(weeks, labels)]) / np.bincount(weeks)
        return weekly_means.shape[1] > 3 and _correlation(weekly_means) > _MIN_SEASON_CORRELATION

    def leaked_labels(self, feature: Feature) -> list[str]:
        """The names of the labels that this column predicts almost perfectly by itself."""
        if feature.shape or feature.is_list:
            return []
        labels = [label for label in self.labels if not label.feature.shape]
        return [label.feature.name for label in labels if self._neighbour_error(feature, label) < _MAX_LEAK_ERROR]

    def _numbers(self, name: str, element: int = 0) -> np.ndarray:
        return self.rows.numbers(self.slots, name)[element]

    @cached_property
    def random_order(self) -> np.ndarray:
        """Row indexes in random order. Sorted data would put equal labels side by side wherever a column has ties."""
        return np.random.RandomState(0).permutation(len(self.rows))

    @property
    def _compared_rows(self) -> np.ndarray:
        return self.random_order[:_MAX_COMPARED_ROWS]

    def _sortable_values(self, feature: Feature) -> np.ndarray:
        """A number for each of the `_compared_rows`: the feature's value, or a code for its text."""
        if feature.type == "text":
            cells = self.rows.text(self.slots[feature.name].start).take(self._compared_rows)
            return cells.dictionary_encode().indices.to_numpy()
        return self._numbers(feature.name)[self._compared_rows]

    @cached_property
    def _label_ranks(self) -> dict[str, np.ndarray]:
        """For each label that is not a vector, the rank of each of the `_compared_rows`. Ties share the lowest."""
        ranks = {}
        for label in self.labels:
            if not label.feature.shape:
                values = self._sortable_values(label.feature)
                ranks[label.feature.name] = np.searchsorted(np.sort(values), values).astype(np.float64)
        return ranks

    def _neighbour_error(self, feature: Feature, label: FittedLabel, min_rows: int = _MIN_ROWS) -> float:
        """The error of guessing a row's label from its neighbour in this column's order, as a share of chance's.

        It is near 0 if the column determines the label, and 1 if it says nothing or the rows are too few to tell.
        """
        ranks = self._label_ranks[label.feature.name]
        steps = np.diff(ranks[np.argsort(self._sortable_values(feature), kind="stable")])
        if label.task == "regression":
            if len(ranks) < min_rows or not ranks.var():
                return 1.0
            return float(np.mean(steps**2) / (2 * ranks.var()))
        shares = np.unique(ranks, return_counts=True)[1] / max(len(ranks), 1)
        unavoidable_changes = len(shares) - 1  # Even a copy of the label changes class this often.
        changes_by_chance = len(steps) * (1 - np.sum(shares**2)) - unavoidable_changes
        if changes_by_chance < min_rows / 2:
            return 1.0
        return (np.count_nonzero(steps) - unavoidable_changes) / changes_by_chance


def _correlation(pair: np.ndarray) -> float:
    """Pearson's correlation of the two rows of `pair`, or 0 if either is constant."""
    if not pair.std(axis=1).all():
        return 0.0
    return np.corrcoef(pair)[0, 1]


def outlier_bounds(values: np.ndarray) -> tuple[float, float] | None:
    """The range without the lowest and highest 0.5% of the values, widened by twice its width on each side.

    At least one value is left out at each end. None if the values are too few, or the middle ones are all equal.
    """
    if len(values) < _MIN_ROWS:
        return None
    tail = max(1, len(values) // 200)
    ends = [tail, len(values) - 1 - tail]
    low, high = np.partition(values, ends)[ends]
    if low >= high:
        return None
    return float(low - 2 * (high - low)), float(high + 2 * (high - low))


def is_skewed(values: np.ndarray) -> bool:
    """Whether the values have a long tail: a skewness above 2, which taking their logarithms at least halves."""
    if len(values) < _MIN_ROWS:
        return False
    skewness = _absolute_skewness(values)
    return skewness > 2 and _absolute_skewness(signed_log(values)) < skewness / 2


def _absolute_skewness(values: np.ndarray) -> float:
    scores = (values - values.mean()) / (values.std() or 1)
    return abs(float(np.mean(scores * scores * scores)))
