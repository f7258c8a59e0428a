"""`ColumnProfile`, the description of a column that every check reads, and how it is made from TFDV's statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..formats.preprocessing import CategoricalInput, ListFormat
from ..records.features import Feature
from ..records.matching import KnownValues, loose_key, loose_keys

if TYPE_CHECKING:
    from ..preprocessing.matching import KnownFingerprints

# Fewer values, or fewer distinct ones, say too little about a distribution.
MIN_VALUES = 10
# With fewer spans, the typical change from one to the next is not known.
MIN_SPANS = 4
# Every 2.5% from 5% to 95%. The outermost values say more about outliers than about a column.
QUANTILE_LEVELS = np.linspace(0.05, 0.95, 37)
# In a column with more distinct texts, one that was seen only once is taken for noise.
_FEW_CATEGORIES = 20
# Stands for the deviation of the logarithms of rare values. They fill few buckets, which hide how much they vary.
_RARE_VALUES_DEVIATION = 1.5
_SECONDS_OF_A_DAY = 86_400


@dataclass(frozen=True)
class Vocabulary:
    """The categories that a model knows, or for a list the items."""

    values: list[Any]
    unknown_share: float  # The share of cells that data like training's has outside `values`.
    matches_loosely: bool = False  # The model reads a text that nearly matches one of the `values` as that value.
    hashed: CategoricalInput | None = None  # A hashed category has no `values`, and knows the fingerprints of some.

    @cached_property
    def known(self) -> "KnownValues | KnownFingerprints":
        """The look-up table, for `values` that are text."""
        if self.hashed:
            from ..preprocessing.matching import KnownFingerprints  # It loads TensorFlow.

            return KnownFingerprints(self.hashed)
        return KnownValues(self.values, self.matches_loosely)

    def has_codes(self, codes: np.ndarray) -> np.ndarray:
        """For `values` that are numbers, whether each of the `codes` is one, in the codes' own precision."""
        known = self._sorted_codes.astype(codes.dtype, copy=False)
        return known.take(np.searchsorted(known, codes), mode="clip") == codes

    @cached_property
    def _sorted_codes(self) -> np.ndarray:
        return np.sort(self.values)

    @cached_property
    def _loose_keys(self) -> dict[str, int]:
        return loose_keys(self.values)

    def correction_of(self, text: str) -> str | None:
        """The one value that `text` misspells, by the rule of loose matching or by a final point, if there is one."""
        for candidate in (text, text.removesuffix(".")):
            index = self._loose_keys.get(loose_key(candidate))
            if index is not None:
                return self.values[index]
        return None


@dataclass(frozen=True)
class ValueRange:
    """Limits around a column's numbers in training. Each array has the lows and the highs, with the shape (2, size)."""

    bulk: np.ndarray  # Where nearly all values lay.
    near: np.ndarray  # Just outside all values.
    far: np.ndarray  # Well outside the bulk. A value beyond these is an outlier.
    outlier_share: float  # The share of outliers in data like training's.
    had_no_outliers: bool
    extreme: tuple[float, float]  # Even one value beyond these is worth a warning.
    mean: float

    @property
    def largest_fraction(self) -> float:
        """In a column of percentages, values that are all this small were written as shares of 1."""
        return min(float(np.abs(self.near).max()) / 100, abs(self.mean) / 10)


@dataclass(frozen=True, eq=False)
class Histogram:
    """A quantile histogram of a column's numbers. The arrays have one element for each bucket, in rising order."""

    lows: np.ndarray
    highs: np.ndarray
    shares: np.ndarray  # They add up to 1.
    mean: float = 0.0
    deviation: float = 0.0

    @property
    def is_empty(self) -> bool:
        return len(self.shares) == 0

    @property
    def low(self) -> float:
        return float(self.lows[0])

    @property
    def high(self) -> float:
        return float(self.highs[-1])

    @cached_property
    def quantiles(self) -> np.ndarray:
        """The values at the `QUANTILE_LEVELS`. The first and the last bound the bulk."""
        if self.is_empty:
            return self.highs
        return self.highs[np.searchsorted(np.cumsum(self.shares), QUANTILE_LEVELS * self.shares.sum())]

    @cached_property
    def median(self) -> float:
        return float(np.median(self.quantiles))

    @cached_property
    def distinct(self) -> int:
        """A lower bound on the number of distinct values."""
        return len(np.union1d(self.lows, self.highs))

    @cached_property
    def nonzero(self) -> "Histogram":
        """The buckets that do not end at 0. They keep their shares, which may then add up to less than 1."""
        is_kept = self.highs != 0
        return Histogram(self.lows[is_kept], self.highs[is_kept], self.shares[is_kept])


_NO_HISTOGRAM = Histogram(np.empty(0), np.empty(0), np.empty(0))


class Magnitude(NamedTuple):
    """How large a column's numbers are, on a log scale. A change of units adds to the `level`."""

    level: float  # The mean logarithm of the numbers other than 0.
    error: float  # Its standard error.


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """What one column was like in a set of rows. `profile_table` and `training.training_profiles` make these."""

    feature: Feature
    missing: float | None  # The share of its cells. Only a model with no stored profile may not know it.

    # What a model keeps of its training rows.
    vocabulary: Vocabulary | None = None
    range: ValueRange | None = None
    list_format: ListFormat | None = None
    has_malformed_lists: bool = False  # Some cells were not the list of numbers that the others were.

    # What statistics tell. They are of a sample.
    kind: Literal["numbers", "text", "bytes"] = "bytes"
    rows: int = 0  # Of the whole table.
    sampled_rows: int = 0
    count: int = 0  # The sampled rows that have a value.
    histogram: Histogram = _NO_HISTOGRAM
    text_shares: Mapping[str, float] = field(default_factory=dict)  # Of the texts that can be told from noise.
    distinct: int = 0  # For numbers, a lower bound.

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def present(self) -> float:
        """The share of its cells that are not known to be missing."""
        return 1 - (self.missing or 0.0)

    @cached_property
    def magnitude(self) -> Magnitude:
        """Only for a column whose histogram has numbers other than 0."""
        nonzero = self.histogram.nonzero
        logs = np.log(np.abs(nonzero.quantiles))
        nonzero_share = nonzero.shares.sum()
        deviation = logs.std()
        if len(nonzero.shares) < MIN_VALUES and nonzero_share <= 0.5:
            deviation = _RARE_VALUES_DEVIATION
        return Magnitude(float(logs.mean()), float(deviation / np.sqrt(max(self.count * nonzero_share, 1))))

    def format(self, value: float) -> str:
        """A value as messages show it. An `int` is a code, and keeps all its digits."""
        is_time_of_day = self.feature.type == "time" and 0 <= value < _SECONDS_OF_A_DAY
        if self.feature.type == "date" or is_time_of_day:
            day, _, clock = str(np.datetime64(round(value), "s")).partition("T")
            if self.feature.type == "time":
                return clock
            return f"{day} {clock}".removesuffix(" 00:00:00")
        if isinstance(value, int):
            return str(value)
        if 1e5 <= abs(value) < 1e16:
            return f"{value:.0f}"
        return f"{round(value, 12) + 0.0:.5g}"  # Adding 0 turns -0 into 0.


@dataclass(frozen=True, eq=False)
class TableProfile:
    """The number of rows of a span or a table, and its columns by name."""

    rows: int
    columns: Mapping[str, ColumnProfile]


def profile_table(
    dataset: Any, types: Mapping[str, Any] | None = None, names: Mapping[str, str] | None = None
) -> TableProfile:
    """Profiles a `DatasetFeatureStatistics`.

    `names` has new names for any of its features, and `types` their types by those names, where they are known.
    """
    exact_rows = (stat.num for column in dataset.features for stat in column.custom_stats if stat.name == "exact_rows")
    columns = []
    for column in dataset.features:
        name = column.path.step[0]
        columns.append(_profile_column(column, (names or {}).get(name, name), dataset.num_examples, types or {}))
    return TableProfile(int(next(exact_rows, dataset.num_examples)), {column.name: column for column in columns})


def _profile_column(column: Any, name: str, sampled_rows: int, types: Mapping[str, Any]) -> ColumnProfile:
    """`column` is a `FeatureNameStatistics`. Rowmill's StatisticsGen adds counts over all rows as custom statistics."""
    field_name = column.WhichOneof("stats") or "num_stats"
    stats = getattr(column, field_name)
    custom = {stat.name: stat.num for stat in column.custom_stats}
    count = stats.common_stats.num_non_missing
    if "exact_missing" in custom:
        missing = custom["exact_missing"] / custom["exact_rows"]
    else:
        missing = 1 - count / sampled_rows
    feature = Feature(name, types.get(name) or _stored_type(column, field_name))
    rows = int(custom.get("exact_rows", sampled_rows))
    profile = ColumnProfile(feature, missing, rows=rows, sampled_rows=sampled_rows, count=count)

    if field_name == "string_stats":
        return replace(profile, kind="text", text_shares=_text_shares(stats), distinct=stats.unique)
    if field_name != "num_stats":
        return profile
    if custom.get("cells_hidden"):  # Ids have their counts alone.
        return replace(profile, kind="numbers")
    histogram = _finest_histogram(column)
    if histogram.is_empty:  # A vector of floats is written even if every value is missing.
        return replace(profile, kind="numbers", count=0, missing=1.0)
    return replace(profile, kind="numbers", histogram=histogram, distinct=histogram.distinct)


def _stored_type(column: Any, field_name: str) -> Literal["text", "integer", "float"]:
    if field_name != "num_stats":
        return "text"
    if column.type == column.INT:
        return "integer"
    return "float"


def _text_shares(stats: Any) -> dict[str, float]:
    return {
        bucket.label: bucket.sample_count / stats.common_stats.tot_num_values
        for bucket in stats.rank_histogram.buckets
        if bucket.sample_count > 1 or stats.unique <= _FEW_CATEGORIES
    }


def _finest_histogram(column: Any) -> Histogram:
    """Rowmill's own quantile histogram, or else TFDV's deciles, without the buckets that are not finite."""
    stats = column.num_stats
    candidates = [*(stat.histogram for stat in column.custom_stats), *stats.histograms]
    buckets = next((histogram.buckets for histogram in candidates if histogram.type == histogram.QUANTILES), ())
    table = np.array([(bucket.low_value, bucket.high_value, bucket.sample_count) for bucket in buckets]).reshape(-1, 3)
    lows, highs, counts = table[np.isfinite(table).all(axis=1)].T
    return Histogram(lows, highs, counts / (counts.sum() or 1), stats.mean, stats.std_dev)
