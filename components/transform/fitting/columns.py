"""Fits the numbers and categories that each input column becomes."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...formats.preprocessing import CategoricalInput, NumericInput
from ...records.features import Feature
from ...records.logarithm import signed_exp, signed_log
from ...records.series_keys import find_series_key, key_candidates
from ...records.summaries import Moments, nonzero_scales
from ...system import events
from ...system.errors import DataError
from ...tables import names
from ..options import FeatureOptions, TransformOptions
from .analysis import TrainingSummary
from .labels import look_alikes
from .rounding import rounding_matters
from .sample import TrainingSample, is_skewed, outlier_bounds

_MOST_CODED_COLUMNS = 64  # More columns of small integers than this are counts or pixels.
_ROWS_FOR_EACH_KEY = 5
_CONSTANT = "Every training row has the same value in {}, so the model leaves it out."


class ColumnFitter:
    def __init__(
        self, summary: TrainingSummary, sample: TrainingSample, options: TransformOptions, time: str | None = None
    ) -> None:
        """`time` is the column of a split by time."""
        self._summary, self._sample, self._options, self._time = summary, sample, options, time
        self.numbers: list[NumericInput] = []
        self.categories: list[CategoricalInput] = []
        self.clipped: list[str] = []
        self._lags: list[NumericInput] = []
        self.doubts = defaultdict[str, list[str]](list)  # Warnings, with the columns that each is about.

    def fit(self, methods: Mapping[str, FeatureOptions]) -> None:
        features = self._sample.slots.by_name
        automatic = [features[name] for name, own in methods.items() if own.method == "auto"]
        codes = {feature.name: found for feature in automatic if (found := self._sample.codes(feature))}
        codes = codes if len(codes) <= _MOST_CODED_COLUMNS else {}
        codes |= self._key_codes(key_candidates(features[name] for name in methods if name != self._time))
        for name, own in methods.items():
            if own.method in ("vocabulary", "hash", "buckets"):
                self.categories += self._categories(features[name], own)
                continue
            if rounding_matters(integers := self._integers(features[name]), np.float64):
                distinct = np.unique(integers).tolist()
                is_stated = own.method != "auto" and names.find(name, self._options.columns)
                if not is_stated and len(distinct) <= len(integers) / 2:
                    self.categories.append(CategoricalInput(name, "vocabulary", len(distinct), distinct))
                    continue
                raise DataError(
                    f"The integers in {name!r}, such as {distinct[0]}, are too long to tell apart as numbers. "
                    "Subtract an offset from them, or add the column to features.exclude."
                )
            numbers = self._numbers(features[name], "z_score" if own.method == "auto" else own.method)
            if own.method == "auto" and numbers:
                if name in codes:
                    self.categories.append(CategoricalInput(name, "vocabulary", len(codes[name]), codes[name]))
                if features[name].type in ("date", "time"):
                    parts = self._sample.date_parts(features[name], is_forecast=bool(self._time))
                    for part, values in parts.items():
                        self.categories.append(CategoricalInput(name, "vocabulary", len(values), values, part=part))
                elif len(features[name].shape) < 2:
                    numbers = [self._tamed(number) if number.method == "z_score" else number for number in numbers]
                if self._options.time and (features[name].type == "date" or name == self._time):
                    numbers = [self._held(number) if number.method == "z_score" else number for number in numbers]
            self.numbers += numbers
        yearly = [one for one in self.categories if one.feature == self._time and one.part in ("month", "week", "day")]
        if yearly and any(self._sample.has_season_in(lag, yearly[0].feature) for lag in self._lags):
            self.categories = [one for one in self.categories if one not in yearly]
            events.note(f"The lags have the seasons, so the month, week and day of {self._time!r} are no model inputs.")

    def _key_codes(self, candidates: list[Feature]) -> dict[str, list[int]]:
        """The integers that name a series are categories, however many there are."""
        sample, integers = self._sample, {one.name: one for one in candidates if one.type == "integer"}
        key = find_series_key(sample.rows, sample.slots, candidates, self._time) if self._time and integers else []
        found = {name: np.unique(self._integers(integers[name])).tolist() for name in key if name in integers}
        most = min(self._options.max_vocabulary, len(sample.rows) // _ROWS_FOR_EACH_KEY)
        return {name: values for name, values in found.items() if 2 < len(values) <= most}

    def _held(self, number: NumericInput) -> NumericInput:
        """A later moment counts as the last one of training. Beyond its rows, a network runs off in a straight line."""
        moments = self._summary.moments(self._sample.slots, number.feature)
        low, high = (float(ends[number.element] - number.mean) / number.scale for ends in (moments.low, moments.high))
        return dataclasses.replace(number, low=low, high=high)

    def _integers(self, feature: Feature) -> np.ndarray:
        """The sample's exact values, if it is a column of single integers."""
        rows, slot = self._sample.rows, self._sample.slots[feature.name].start
        is_integer = feature.type == "integer" and not feature.shape
        return rows.ints[slot][rows.has_int[slot]] if is_integer else np.empty(0, np.int64)

    def _numbers(self, feature: Feature, method: Any) -> list[NumericInput]:
        summary = self._summary
        own = summary.moments(self._sample.slots, feature.name)
        moments: Moments = summary.logs[feature.name] if method == "log" else own
        if own.infinite.any():
            self.doubts["Infinite values count as missing in {}."].append(feature.name)
        if not own.count.any():
            self.doubts["No training row has a value in {}, so the model leaves it out."].append(feature.name)
            return []
        if (own.low >= own.high).all() and (own.count == summary.rows).all():
            self.doubts[_CONSTANT].append(feature.name)
            return []
        if len(feature.shape) > 1:  # An image has one scale: a corner that is nearly always blank must not be blown up.
            moments = moments.pooled()
        fills = signed_exp(moments.mean) if method == "log" else moments.mean
        means, scales = {
            "none": (np.zeros(feature.size), np.ones(feature.size)),
            "min_max": (np.where(moments.count > 0, moments.low, 0), moments.high - moments.low),
        }.get(method, (moments.mean, moments.deviation))
        constants = zip(fills.tolist(), means.tolist(), nonzero_scales(scales).tolist(), strict=True)
        numbers = [NumericInput(feature.name, element, method, *values) for element, values in enumerate(constants)]
        return numbers + [
            NumericInput(feature.name, int(element), "is_missing")
            for element in np.flatnonzero(own.count < summary.rows)
        ]

    def _tamed(self, number: NumericInput) -> NumericInput:
        """Takes the logarithm of a long tail, and clips what lies far outside the rest."""
        values = self._sample.finite(number.feature, number.element)
        bounds = outlier_bounds(values)
        # A lag of the label keeps the label's own scale, and its peaks are no outliers.
        if self._time and self._sample.follows_label(number.feature, number.element):
            self._lags.append(number)
        if not bounds or number in self._lags[-1:]:
            return number
        exact = self._summary.moments(self._sample.slots, number.feature)
        extremes = np.array([exact.low[number.element], exact.high[number.element]])
        if takes_log := is_skewed(values[(values >= bounds[0]) & (values <= bounds[1])]):
            values, extremes = signed_log(values), signed_log(extremes)
            bounds = outlier_bounds(values) or bounds
        has_outliers = extremes[0] < bounds[0] or extremes[1] > bounds[1]
        if has_outliers:
            self.clipped.append(number.feature)
        if takes_log or has_outliers:
            values = np.clip(values, *bounds)
            mean = float(values.mean())
            fill = float(signed_exp(mean)) if takes_log else mean
            method: Any = "log" if takes_log else "z_score"
            number = dataclasses.replace(number, method=method, fill=fill, mean=mean, scale=float(values.std()))
        low, high = ((bound - number.mean) / number.scale for bound in bounds)
        return dataclasses.replace(number, low=low, high=high)

    def _categories(self, feature: Feature, own: FeatureOptions) -> list[CategoricalInput]:
        name = feature.name
        if own.method == "hash":
            return [CategoricalInput(name, "hash", own.size or 1000)]
        if own.method == "buckets":
            is_exact, count = rounding_matters(integers := self._integers(feature), np.float32), own.size or 10
            sample = integers if is_exact else self._sample.finite(name).astype(np.float32)
            bounds = np.quantile(sample, np.arange(1, count) / count, method="higher") if len(sample) else np.zeros(1)
            bounds = np.unique(bounds)
            return [CategoricalInput(name, "buckets", len(bounds) + 1, bounds.tolist())]
        counts = self._summary.tallies[name].counts()
        least = self._options.min_count or (1 if len(counts) <= 100 else 5)
        commonest = sorted((value for value in counts if counts[value] >= least), key=lambda one: (-counts[one], one))
        values: list[Any] = commonest[: own.size or self._options.max_vocabulary]
        if not values:
            self.doubts["Hardly any value repeats in {}, so the model leaves it out (features.min_count)."].append(name)
            return []
        if len(counts) == 1 and counts[values[0]] == self._summary.rows:
            self.doubts[_CONSTANT].append(name)
            return []
        if feature.type != "text":
            values = sorted(values)
        elif pair := look_alikes(counts):
            events.warn(
                f"In {name!r}, {pair[0]!a} and {pair[1]!a} count as different. If they mean the same, mend the data."
            )
        return [CategoricalInput(name, "vocabulary", len(values), values)]
