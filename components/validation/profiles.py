"""What TFDV's statistics say of each column, in a form that is quick to compare."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

_FEW_VALUES = 20
_LEVELS = np.linspace(0.05, 0.95, 37)  # The outermost values say more about outliers than about a column.


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    type: str  # The feature's, or else empty.
    kind: str  # `numbers`, `text` or `bytes`.
    count: int  # The sampled rows that have a value.
    sampled: int
    present: float  # The share of all rows that have one.
    # Of numbers: the lows, highs and shares of the finest quantile histogram's buckets.
    buckets: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    mean: float = 0.0
    deviation: float = 0.0
    shares: Mapping[str, float] = field(default_factory=dict)  # Of the texts that can be told from noise.
    unique: int = 0
    rows: int = 0  # Of which it is a sample.

    @property
    def low(self) -> float:
        return float(self.buckets[0, 0])

    @property
    def high(self) -> float:
        return float(self.buckets[1, -1])

    @cached_property
    def quantiles(self) -> np.ndarray:
        """From 5% to 95%, with the median in the middle."""
        return _quantiles(*self.buckets[1:])

    @property
    def median(self) -> float:
        return float(np.median(self.quantiles))

    @cached_property
    def distinct(self) -> int:
        """For numbers, a lower bound."""
        return self.unique or len(np.unique(self.buckets[:2]))

    @cached_property
    def magnitude(self) -> tuple[float, float] | None:
        """The mean logarithm of the numbers other than 0, and its standard error. A change of units adds to it."""
        _, highs, shares = self.buckets[:, self.buckets[1] != 0]
        if not len(highs):
            return None
        logs = np.log(np.abs(_quantiles(highs, shares)))
        # Rare values fill few buckets, which hide how much they vary.
        spread = logs.std() if len(highs) >= 10 or shares.sum() > 0.5 else 1.5
        return float(logs.mean()), float(spread / np.sqrt(max(self.count * shares.sum(), 1)))

    def spelled(self, value: float) -> str:
        if self.type not in ("date", "time"):
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
        moment = str(np.datetime64(round(value), "s"))
        return moment[11:] if self.type == "time" else moment.removesuffix("T00:00:00").replace("T", " ")


@dataclass(frozen=True, eq=False)
class TableProfile:
    rows: int
    columns: Mapping[str, ColumnProfile]


def profile_table(dataset: Any, types: Mapping[str, str] | None = None) -> TableProfile:
    """Takes a `DatasetFeatureStatistics`, and the features' types by name."""
    columns = [_column(feature, dataset.num_examples, types or {}) for feature in dataset.features]
    exact = (one.num for feature in dataset.features for one in feature.custom_stats if one.name == "exact_rows")
    return TableProfile(int(next(exact, dataset.num_examples)), {column.name: column for column in columns})


def _column(feature: Any, sampled: int, types: Mapping[str, str]) -> ColumnProfile:
    own = getattr(feature, which := feature.WhichOneof("stats") or "num_stats")
    name, count = feature.path.step[0], own.common_stats.num_non_missing
    exact = {one.name: one.num for one in feature.custom_stats}
    present = 1 - exact["exact_missing"] / exact["exact_rows"] if "exact_missing" in exact else count / sampled
    kind = {"num_stats": "numbers", "string_stats": "text"}.get(which, "bytes")
    known = name, types.get(name, ""), kind, count, sampled, present
    if kind == "text":
        shares = {
            one.label: one.sample_count / own.common_stats.tot_num_values
            for one in own.rank_histogram.buckets
            if one.sample_count > 1 or own.unique <= _FEW_VALUES
        }
        return ColumnProfile(*known, shares=shares, unique=own.unique)
    if kind == "bytes" or exact.get("cells_hidden"):  # Ids have their counts alone.
        return ColumnProfile(*known)
    histograms = [*(custom.histogram for custom in feature.custom_stats), *own.histograms]
    buckets = next((one.buckets for one in histograms if one.type == one.QUANTILES), ())
    table = np.array([(one.low_value, one.high_value, one.sample_count) for one in buckets]).reshape(-1, 3).T
    table = table[:, np.isfinite(table).all(axis=0)]
    if not table.size:  # A vector of floats is written even if every value is missing.
        return ColumnProfile(name, types.get(name, ""), kind, 0, sampled, 0.0)
    table[2] /= table[2].sum() or 1
    return ColumnProfile(*known, table, own.mean, own.std_dev, rows=int(exact.get("exact_rows", sampled)))


def _quantiles(highs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return highs[np.searchsorted(np.cumsum(shares), _LEVELS * shares.sum())] if len(highs) else highs
