"""Fits the numeric and categorical model inputs that each column of single values or vectors becomes."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...formats.matching import FINGERPRINT_MODULUS
from ...formats.preprocessing import CategoricalInput, NumericInput
from ...records.features import Feature
from ...records.logarithm import signed_exp, signed_log
from ...records.matching import loose_keys
from ...records.series_keys import find_series_key, key_candidates
from ...records.summaries import ValueCounts, nonzero_scales
from ...system import events
from ...system.errors import DataError
from ...tables import names
from ..options import FeatureOptions, TransformOptions
from .analysis import TrainingSummary
from .labels import MAX_COMPARED_VALUES, find_look_alikes
from .rounding import rounding_matters
from .sample import TrainingSample, is_skewed, outlier_bounds

SMALL_VOCABULARY = 100  # Up to this many distinct values are all kept, however rare.
_DEFAULT_MIN_COUNT = 5  # The rows that a value needs in a larger vocabulary.
_DEFAULT_HASH_SIZE = 1000
_DEFAULT_BUCKETS = 10
_MAX_CODED_COLUMNS = 64  # More columns of small integers than this are counts or pixels.
_MIN_ROWS_PER_SERIES = 5  # On average, for a series' key to be learned as a category.
_YEARLY_PARTS = ("month", "week", "day")
_CONSTANT_WARNING = "Every training row has the same value in {}, so the model leaves it out."


def common_values(counts: ValueCounts, max_size: int, min_count: int | None) -> list[Any]:
    """Up to `max_size` values that have enough rows, by falling count and then in rising order."""
    if not min_count and len(counts) > SMALL_VOCABULARY:
        min_count = _DEFAULT_MIN_COUNT
    return counts.commonest(max_size, min_count or 1)


def _unknown_share(counts: ValueCounts, known: list[Any], cells: float) -> float:
    """The Good-Turing estimate: the share of the `cells` whose value would be unknown had that cell been new."""
    known_counts = counts.among(known)
    min_count = 1
    if 0 < len(known) < len(counts):
        min_count = known_counts.min()
    return max(0.0, 1 - int(known_counts[known_counts > min_count].sum()) / max(cells, 1))


class ColumnFitter:
    """`fit` appends to `numbers` and `categories`. `time` is the column of a split by time."""

    def __init__(
        self, summary: TrainingSummary, sample: TrainingSample, options: TransformOptions, time: str | None = None
    ) -> None:
        self._summary = summary
        self._sample = sample
        self._options = options
        self._time = time
        self._lags: list[NumericInput] = []
        self.numbers: list[NumericInput] = []
        self.categories: list[CategoricalInput] = []
        self.clipped: list[str] = []  # The features that have outliers.
        self.unknown_shares: dict[str, float] = {}  # By feature, what to expect of new rows like these.
        self.warnings = defaultdict[str, list[str]](list)  # For each message, the columns to put in its `{}`.

    def fit(self, methods: Mapping[str, FeatureOptions], ids: Collection[str] = (), limit: int = 0) -> None:
        """Fits these columns in order. One that is constant or empty gets a warning and no input.

        Integers among the `ids` are categories too. `limit` is the size of a vocabulary that states none.
        """
        limit = limit or self._options.base_vocabulary
        codes = self._integer_codes(methods) | self._series_codes(methods)
        for name in ids:
            if methods[name].method == "auto" and name not in codes:
                codes[name] = sorted(self._common_values(name, limit)[0])
        for name, column in methods.items():
            feature = self._sample.slots.by_name[name]
            if column.method == "hash":
                self._add_hashes(name, column.size or _DEFAULT_HASH_SIZE)
            elif column.method == "buckets":
                self._add_buckets(feature, column.size or _DEFAULT_BUCKETS)
            elif column.method == "vocabulary":
                self._add_vocabulary(feature, column.size or limit)
            elif rounding_matters(self._sample.integers(feature), np.float64):
                self._add_long_integers(feature, column, codes.get(name, []))
            elif column.method == "auto":
                self._add_automatic(feature, codes.get(name, []))
            else:
                self.numbers += self._scaled(feature, column.method)
        self._drop_redundant_seasons()

    def _common_values(self, name: str, max_size: int) -> tuple[list[Any], ValueCounts]:
        """A counted column's vocabulary, and the counts of all its values. It records the share of unknown ones."""
        counts = self._summary.counts(name)
        values = common_values(counts, max_size, self._options.min_count)
        cells = counts.counts.sum()
        if not self._summary.counters[name].is_exact:
            cells = self._summary.rows * self._sample.rows.present(self._sample.slots, name).mean()
        self.unknown_shares[name] = _unknown_share(counts, values, float(cells))
        return values, counts

    def _integer_codes(self, methods: Mapping[str, FeatureOptions]) -> dict[str, list[int]]:
        """The values of each integer column that has few enough to be a category as well as a number."""
        codes = {}
        for name, column in methods.items():
            if column.method != "auto":
                continue
            values = self._sample.codes(self._sample.slots.by_name[name])
            if values:
                codes[name] = values
        if len(codes) > _MAX_CODED_COLUMNS:
            return {}
        return codes

    def _series_codes(self, methods: Mapping[str, FeatureOptions]) -> dict[str, list[int]]:
        """The values of the integer columns that identify a time series. They are categories even if they are many."""
        sample = self._sample
        candidates = key_candidates(sample.slots.by_name[name] for name in methods if name != self._time)
        integer_features = {feature.name: feature for feature in candidates if feature.type == "integer"}
        if not (self._time and integer_features):
            return {}
        max_values = min(self._options.base_vocabulary, len(sample.rows) // _MIN_ROWS_PER_SERIES)
        codes = {}
        for name in find_series_key(sample.rows, sample.slots, candidates, self._time):
            if name in integer_features:
                values = np.unique(sample.integers(integer_features[name])).tolist()
                if 2 < len(values) <= max_values:
                    codes[name] = values
        return codes

    def _add_long_integers(self, feature: Feature, column: FeatureOptions, codes: list[int]) -> None:
        """Integers that a float64 cannot tell apart become a category if they repeat, and are otherwise refused."""
        integers = self._sample.integers(feature)
        distinct = codes or np.unique(integers).tolist()
        must_be_number = column.method != "auto" and names.find(feature.name, self._options.columns)
        if must_be_number or (not codes and len(distinct) > len(integers) / 2):
            raise DataError(
                f"The integers in {feature.name!r}, such as {distinct[0]}, are too long to tell apart as numbers. "
                "Subtract an offset from them, or add the column to features.exclude."
            )
        self.categories.append(CategoricalInput(feature.name, "vocabulary", len(distinct), distinct))

    def _add_automatic(self, feature: Feature, codes: list[int]) -> None:
        """The method `auto`: robust z-scores, and a category too for any `codes` and for a date's calendar parts."""
        name = feature.name
        numbers = self._scaled(feature, "z_score")
        if not numbers:
            return
        if codes:
            self.categories.append(CategoricalInput(name, "vocabulary", len(codes), codes))
        is_date_or_time = feature.type in ("date", "time")
        if is_date_or_time:
            for part, values in self._sample.date_parts(feature, is_forecast=bool(self._time)).items():
                self.categories.append(CategoricalInput(name, "vocabulary", len(values), values, part=part))

        is_image = len(feature.shape) > 1
        stays_in_range = self._options.time and (feature.type == "date" or name == self._time)
        for number in numbers:
            if number.method == "z_score":
                if not (is_date_or_time or is_image):
                    number = self._made_robust(number)
                if number.method == "z_score" and stays_in_range:
                    number = self._clipped_to_training_range(number)
            self.numbers.append(number)

    def _drop_redundant_seasons(self) -> None:
        """Removes the time column's month, week and day if a lag of the label already has the yearly seasonality."""
        time = self._time
        yearly = [
            category for category in self.categories if category.feature == time and category.part in _YEARLY_PARTS
        ]
        if time and yearly and any(self._sample.lag_has_seasonality(lag, time) for lag in self._lags):
            self.categories = [category for category in self.categories if category not in yearly]
            events.note(f"The lags have the seasons, so the month, week and day of {time!r} are no model inputs.")

    def _scaled(self, feature: Feature, method: Any) -> list[NumericInput]:
        """A number for each element, then an `is_missing` flag for each element that some training row lacks."""
        name = feature.name
        raw = self._summary.moments(name)
        if raw.infinite.any():
            self.warnings["Infinite values count as missing in {}."].append(name)
        if not raw.count.any():
            self.warnings["No training row has a value in {}, so the model leaves it out."].append(name)
            return []
        if (raw.low >= raw.high).all() and (raw.count == self._summary.rows).all():
            self.warnings[_CONSTANT_WARNING].append(name)
            return []

        moments = raw
        if method == "log":
            moments = self._summary.logs[name]
        if len(feature.shape) > 1:  # An image has one scale: a corner that is nearly always blank must not be blown up.
            moments = moments.pooled()
        fills = moments.mean
        if method == "log":
            fills = signed_exp(fills)
        if method == "none":
            means = np.zeros(feature.size)
            scales = np.ones(feature.size)
        elif method == "min_max":
            means = np.where(moments.count > 0, moments.low, 0)
            scales = moments.high - moments.low
        else:
            means = moments.mean
            scales = moments.deviation

        constants = zip(fills.tolist(), means.tolist(), nonzero_scales(scales).tolist(), strict=True)
        numbers = [NumericInput(name, element, method, *values) for element, values in enumerate(constants)]
        incomplete = np.flatnonzero(raw.count < self._summary.rows).tolist()
        return numbers + [NumericInput(name, element, "is_missing") for element in incomplete]

    def _made_robust(self, number: NumericInput) -> NumericInput:
        """Takes the logarithm of a long tail, and clips what lies far outside the rest."""
        if self._time and self._sample.is_lag_of_label(number.feature, number.element):
            self._lags.append(number)
            return number  # A lag keeps the label's own scale, and its peaks are not outliers.
        values = self._sample.finite(number.feature, number.element)
        bounds = outlier_bounds(values)
        if not bounds:
            return number

        moments = self._summary.moments(number.feature)
        extremes = np.array([moments.low[number.element], moments.high[number.element]])
        takes_log = is_skewed(values[(values >= bounds[0]) & (values <= bounds[1])])
        if takes_log:
            values = signed_log(values)
            extremes = signed_log(extremes)
            bounds = outlier_bounds(values) or bounds
        has_outliers = extremes[0] < bounds[0] or extremes[1] > bounds[1]
        if has_outliers:
            self.clipped.append(number.feature)
        if takes_log or has_outliers:
            values = np.clip(values, *bounds)
            mean = float(values.mean())
            number = dataclasses.replace(number, fill=mean, mean=mean, scale=float(values.std()))
        if takes_log:
            number = dataclasses.replace(number, method="log", fill=float(signed_exp(number.mean)))
        low = (bounds[0] - number.mean) / number.scale
        high = (bounds[1] - number.mean) / number.scale
        return dataclasses.replace(number, low=low, high=high)

    def _clipped_to_training_range(self, number: NumericInput) -> NumericInput:
        """Makes a later time count as training's last. Beyond its rows, a network runs off in a straight line."""
        moments = self._summary.moments(number.feature)
        low = float(moments.low[number.element] - number.mean) / number.scale
        high = float(moments.high[number.element] - number.mean) / number.scale
        return dataclasses.replace(number, low=low, high=high)

    def _add_buckets(self, feature: Feature, count: int) -> None:
        """Up to `count` buckets between the sample's quantiles. The bounds are float32 unless that would round them."""
        values = self._sample.integers(feature)
        if not rounding_matters(values, np.float32):
            values = self._sample.finite(feature.name).astype(np.float32)
        bounds = np.zeros(1)
        if len(values):
            bounds = np.unique(np.quantile(values, np.arange(1, count) / count, method="higher"))
        self.categories.append(CategoricalInput(feature.name, "buckets", len(bounds) + 1, bounds.tolist()))

    def _add_vocabulary(self, feature: Feature, max_size: int) -> None:
        """The commonest values: texts by falling count, and numbers in rising order."""
        name = feature.name
        values, counts = self._common_values(name, max_size)
        if not values:
            warning = "Hardly any value repeats in {}, so the model leaves it out (features.min_count)."
            self.warnings[warning].append(name)
            return
        if len(counts) == 1 and counts.counts[0] == self._summary.rows:
            self.warnings[_CONSTANT_WARNING].append(name)
            return
        if feature.type != "text":
            values.sort()
        elif len(counts) <= MAX_COMPARED_VALUES:
            pair = find_look_alikes(counts.as_dict())
            if pair:
                events.warn(
                    f"In {name!r}, {pair[0]!a} and {pair[1]!a} count as different. If they mean the same, fix the data."
                )
        self.categories.append(CategoricalInput(name, "vocabulary", len(values), values))

    def _add_hashes(self, name: str, size: int) -> None:
        """The model keeps no text, but for each common value a fingerprint of its loose key, and its bucket."""
        from ...preprocessing.matching import hashes_of  # It loads TensorFlow.

        counts = ValueCounts.of(self._sample.rows.text(self._sample.slots[name].start)).decoded()
        values = counts.commonest(self._options.base_vocabulary)
        known = {key: values[index] for key, index in loose_keys(values).items()}
        self.unknown_shares[name] = _unknown_share(counts, list(known.values()), float(counts.counts.sum()))
        fingerprints = hashes_of(list(known), FINGERPRINT_MODULUS)
        buckets = dict(sorted(zip(fingerprints, hashes_of(list(known.values()), size), strict=True)))
        alphabet = "".join(sorted(set("".join(known))))
        self.categories.append(
            CategoricalInput(
                name, "hash", size, fingerprints=list(buckets), buckets=[*buckets.values()], alphabet=alphabet
            )
        )
