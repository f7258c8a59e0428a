"""What a sample of the training rows shows about a column: an id, a code, a skew, outliers, a leak."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from ...formats.preprocessing import FittedLabel, NumericInput
from ...preprocessing.type_hints import type_hint
from ...records.date_parts import DATE_PARTS, date_part
from ...records.features import Feature
from ...records.logarithm import signed_log
from ...records.rows import Rows, Slots
from ...tables.identifiers import are_integer_ids, are_mostly_unique

_LEAST_ROWS = 30  # Fewer show nothing about a column.
_MOST_CODES, _ROWS_FOR_EACH_CODE = 128, 25
_LEAK_ROWS, _LEAK_ERROR = 20_000, 0.02
_FOLLOWING, _SAME_SEASON, _NEARLY_A_YEAR = 0.75, 0.75, 350 * 86_400
# The seconds that a part needs to come round. Each day of the month has too few dates in less than a year.
_CYCLES = {
    "month": _NEARLY_A_YEAR,
    "week": _NEARLY_A_YEAR,
    "day": _NEARLY_A_YEAR,
    "weekday": 6 * 86_400,
    "hour": 23 * 3600,
}
_LEAST_SHARED_VALUES = 3
_RECURRING_ERRORS = 3  # Standard errors of a correlation.


def holds_lists(feature: Feature) -> bool:
    """Whether it is stored as items that are no vector."""
    return feature.is_list or bool(feature.type == "text" and feature.shape)


@dataclass(frozen=True)
class TrainingSample:
    rows: Rows
    slots: Slots
    labels: list[FittedLabel]
    table_rows: int  # In all splits.

    def finite(self, name: str, element: int = 0) -> np.ndarray:
        feature, slot = self.slots.by_name[name], self.slots[name].start + element
        if feature.kind == "int64":
            return self.rows.ints[slot][self.rows.has_int[slot]].astype(np.float64)
        return self.rows.floats[slot][np.isfinite(self.rows.floats[slot])]

    def why_uninformative(self, feature: Feature) -> str:
        """What a column looks like, such as `an id`, if its values say nothing about other rows. Otherwise empty."""
        slot = self.slots[feature.name].start
        if holds_lists(feature):
            return ""
        if feature.type == "text":
            cells = self.rows.text(slot).take(np.flatnonzero(self.rows.has_text[slot]))
            counts = cells.value_counts().field("counts").to_numpy()
            if not are_mostly_unique(counts):
                return ""
            has_words = pc.mean(pc.count_substring(cells.slice(0, 1000), " ")).as_py() >= 1
            texts = [cell.decode(errors="replace") for cell in cells.slice(0, 1000).unique().to_pylist()]
            return type_hint(texts) or ("free text" if has_words else "an id")
        if feature.type != "integer" or feature.shape:
            return ""
        values = self.rows.ints[slot][self.rows.has_int[slot]]
        is_id = are_integer_ids(feature.name, values, self.table_rows, lambda: self._shows_trend(feature))
        return "an id" if is_id else ""

    def _shows_trend(self, feature: Feature) -> bool:
        """A running number is a time or a position if a measured label follows it. A class that does is sorting."""
        return any(
            label.task == "regression" and self._unexplained(feature, label, 10) < 0.8
            for label in self.labels
            if not label.feature.shape
        )

    def codes(self, feature: Feature) -> list[int]:
        """The values of a column of integers that has few enough for each to be learned on its own."""
        if feature.type != "integer" or feature.shape:
            return []
        values = self.finite(feature.name)
        distinct = np.unique(values)
        fits = 2 < len(distinct) <= min(_MOST_CODES, len(values) / _ROWS_FOR_EACH_CODE)
        return [int(value) for value in distinct] if fits and np.abs(distinct).max() <= 2**24 else []

    def date_parts(self, feature: Feature, is_forecast: bool = False) -> dict[str, list[int]]:
        """The parts of the calendar that come round in a column, with the values of each.

        For a forecast, a part must tell something of later rows. Otherwise it only names days to learn by heart.
        """
        seconds = self.finite(feature.name).astype(np.int64)
        moments, parts = len(np.unique(seconds)), dict[str, list[int]]()
        for part in {"date": DATE_PARTS, "time": ("hour",)}.get(feature.type, ()):
            values = np.unique(date_part(seconds, part))
            if not 1 < len(values) <= len(seconds) / 5 or (len(values) >= moments and parts):
                continue
            if is_forecast and feature.type == "date" and not self._recurs(feature.name, part):
                continue
            parts[part] = values.tolist()
        return parts

    def _recurs(self, date: str, part: str) -> bool:
        """Whether the rows cover a part's cycle, or the label follows it alike in their earlier and later half."""
        if np.ptp(self.finite(date)) >= _CYCLES[part]:
            return True
        if not self._ranks:
            return False
        seconds = self._comparable(self.slots.by_name[date])
        is_dated = np.isfinite(seconds)
        seconds, labels = seconds[is_dated], next(iter(self._ranks.values()))[is_dated]
        values = date_part(seconds.astype(np.int64), part)
        is_later = seconds > np.median(seconds)
        shared = np.intersect1d(values[is_later], values[~is_later])
        means = np.array(
            [[labels[half & (values == value)].mean() for value in shared] for half in (is_later, ~is_later)]
        )
        if len(shared) < _LEAST_SHARED_VALUES or not means.std(axis=1).all():
            return False
        return bool(np.corrcoef(means)[0, 1] * np.sqrt(len(shared) - 1) > _RECURRING_ERRORS)

    def follows_label(self, name: str, element: int) -> bool:
        """Whether a measured label is nearly a straight line in this number."""
        label = self.labels[0]
        if label.classes or label.feature.shape or self.slots.by_name[name].slot_kind == "bytes":
            return False
        pair = np.array(
            [self.rows.numbers(self.slots, one)[at] for one, at in ((name, element), (label.feature.name, 0))]
        )
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        return pair.shape[1] >= _LEAST_ROWS and pair.std(axis=1).all() and np.corrcoef(pair)[0, 1] ** 2 > _FOLLOWING

    def has_season_in(self, lag: NumericInput, date: str) -> bool:
        """Whether the lag is a year old, or its means for each week of the year follow the label's.

        A model would then learn from the week only what went differently in the one or two years that it has seen.
        """
        columns = (date, 0), (lag.feature, lag.element), (self.labels[0].feature.name, 0)
        found = np.array([self.rows.numbers(self.slots, name)[at] for name, at in columns])
        seconds, *sides = found[:, np.isfinite(found).all(axis=0)]
        if len(seconds) and seconds.min() - np.nanmin(found[0]) > _NEARLY_A_YEAR:  # It had to wait for a year's rows.
            return True
        groups = np.unique(date_part(seconds.astype(np.int64), "week"), return_inverse=True)[1]
        means = np.array([np.bincount(groups, side) / np.bincount(groups) for side in sides])
        return means.shape[1] > 3 and means.std(axis=1).all() and np.corrcoef(means)[0, 1] > _SAME_SEASON

    def leaked_labels(self, feature: Feature) -> list[str]:
        """The labels that this column gives away by itself."""
        return [
            label.feature.name
            for label in self.labels
            if not (feature.shape or feature.is_list or label.feature.shape)
            and self._unexplained(feature, label) < _LEAK_ERROR
        ]

    @cached_property
    def _shuffled(self) -> np.ndarray:
        """Sorted data would otherwise put equal labels side by side wherever a column has ties."""
        return np.random.RandomState(0).permutation(len(self.rows))[:_LEAK_ROWS]

    def _comparable(self, feature: Feature) -> np.ndarray:
        if feature.type == "text":
            cells = self.rows.text(self.slots[feature.name].start).take(self._shuffled)
            return cells.dictionary_encode().indices.to_numpy()
        return self.rows.numbers(self.slots, feature.name)[0, self._shuffled]

    @cached_property
    def _ranks(self) -> dict[str, np.ndarray]:
        ranks = {}
        for label in (label for label in self.labels if not label.feature.shape):
            values = self._comparable(label.feature)
            ranks[label.feature.name] = np.searchsorted(np.sort(values), values).astype(np.float64)
        return ranks

    def _unexplained(self, feature: Feature, label: FittedLabel, least: int = _LEAST_ROWS) -> float:
        """The error of guessing a row's label from its neighbour in this column's order, as a share of chance's."""
        ranks = self._ranks[label.feature.name]
        steps = np.diff(ranks[np.argsort(self._comparable(feature), kind="stable")])
        if label.task == "regression":
            return float(np.mean(steps**2) / (2 * ranks.var())) if len(ranks) >= least and ranks.var() else 1.0
        shares = np.unique(ranks, return_counts=True)[1] / max(len(ranks), 1)
        needed = len(shares) - 1  # Even a copy of the label changes class this often.
        by_chance = len(steps) * (1 - np.sum(shares**2)) - needed
        return (np.count_nonzero(steps) - needed) / by_chance if by_chance >= least / 2 else 1.0


def outlier_bounds(values: np.ndarray) -> tuple[float, float] | None:
    """Bounds that lie well outside the bulk of the values, if they have a bulk."""
    if len(values) < _LEAST_ROWS:
        return None
    outside = max(1, len(values) // 200)
    low, high = np.partition(values, [outside, len(values) - 1 - outside])[[outside, -1 - outside]]
    return (float(low - 2 * (high - low)), float(high + 2 * (high - low))) if low < high else None


def is_skewed(values: np.ndarray) -> bool:
    """Whether the values have a long tail that their logarithms lack."""

    def skew(numbers: np.ndarray) -> float:
        centred = (numbers - numbers.mean()) / (numbers.std() or 1)
        return abs(float(np.mean(centred * centred * centred)))

    return len(values) >= _LEAST_ROWS and (own := skew(values)) > 2 and skew(signed_log(values)) < own / 2
