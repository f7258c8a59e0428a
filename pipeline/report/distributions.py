"""One column's card, and its distribution from TFDV's statistics."""

import math
from dataclasses import dataclass, field
from typing import Any

from ...components.formats.statistics import LOG_HISTOGRAM, PLAIN_HISTOGRAM
from ...components.system.wording import clipped
from .wording import format_cell, format_trimmed

# How many of a text column's most common values fit on a card.
_TOP_VALUES = 5
# The bars of a few values are as narrow as if there were this many, so that they do not look like a histogram.
_VALUE_SLOTS = 10
# The lowest bar, as a percentage of the tallest, so that it still shows.
_MIN_BAR_HEIGHT = 2
# TFDV works its buckets out from this many quantiles, which leaves up to one quantile's share in an empty bucket.
_TFDV_QUANTILES = 1000


@dataclass
class ColumnCard:
    """What the page shows of one column. It has either `shares` of a few values, or a histogram in `bins`."""

    name: str
    type: str
    format: str = ""  # What was special about how it was written.
    role: str = ""  # `label`, `weight` or `unused`, and empty for an input.
    use: str = ""  # What the transform makes of it, or why it is unused.
    missing: float | None = None  # The share of all rows.
    has_anomaly: bool = False
    facts: list[tuple[str, str]] = field(default_factory=list)  # Such as ("median", "4.5").
    shares: list[tuple[str, float]] = field(default_factory=list)  # The most common values.
    rest: float = 0.0  # The share of all other values.
    bins: list[float] = field(default_factory=list)  # The shares of equal steps from one of `ends` to the other.
    ends: tuple[str, str] | None = None
    is_log: bool = False  # Then the steps are equal factors.
    beyond: float = 0.0  # The share of values outside the `ends`.

    @property
    def heights(self) -> list[float]:
        return self.bins or [share for _, share in self.shares]

    @property
    def is_constant(self) -> bool:
        return not self.bins and self.heights == [1]

    @property
    def outline(self) -> str:
        """The bins or the shares as bars: an SVG path in a box of 100 by 100."""
        if self.is_constant:
            return ""
        width = 100 / (len(self.bins) or _VALUE_SLOTS)
        tallest = max(self.heights, default=0)
        path = ""
        for index, share in enumerate(self.heights):
            if share:
                height = max(100 * share / tallest, _MIN_BAR_HEIGHT)
                path += f"M{(index + 0.05) * width:.3g} 100v-{height:.0f}h{0.9 * width:.3g}V100z"
        return path


def describe_text(card: ColumnCard, stats: Any) -> None:
    """Fills the card from TFDV's `StringStatistics`."""
    total = stats.common_stats.tot_num_values
    if not total:
        return
    shown = _TOP_VALUES
    if stats.unique == _TOP_VALUES + 1:  # One more takes no more room than `all others` would.
        shown += 1
    top = stats.top_values[:shown]
    card.shares = [(clipped(entry.value), entry.frequency / total) for entry in top]
    card.rest = (total - sum(entry.frequency for entry in top)) / total
    card.facts = [("distinct", f"{stats.unique:,}")]


def describe_numbers(card: ColumnCard, feature_stats: Any, column_type: str) -> None:
    """Fills the card from TFDV's `FeatureNameStatistics` of a numeric column."""
    stats = feature_stats.num_stats
    standard = [histogram for histogram in stats.histograms if histogram.type == histogram.STANDARD]
    buckets = [bucket for histogram in standard for bucket in histogram.buckets]
    total = sum(bucket.sample_count for bucket in buckets)
    if not total:
        return
    if stats.min == stats.max:
        value = _format_value(stats.min, column_type)
        card.shares = [(value, 1.0)]
        card.facts = [("always", value)]
        return
    if column_type in ("boolean", "integer") and stats.max - stats.min == 1:  # The mean gives the two shares exactly.
        card.shares = [
            (_format_value(stats.min, column_type), stats.max - stats.mean),
            (_format_value(stats.max, column_type), stats.mean - stats.min),
        ]
        card.facts = [("distinct", "2")]
        return

    histograms = [stat for stat in feature_stats.custom_stats if stat.name in (PLAIN_HISTOGRAM, LOG_HISTOGRAM)]
    if histograms:
        _draw_histogram(card, histograms[0], total, column_type)
    else:
        _draw_tfdv_buckets(card, stats, buckets, column_type)
    card.facts = [("median", format_cell(stats.median, column_type))]
    if column_type not in ("date", "time") and math.isfinite(stats.mean) and math.isfinite(stats.std_dev):
        card.facts += [("mean", format_cell(stats.mean, column_type)), ("sd", format_trimmed(stats.std_dev, 3))]
    elif stats.min == -math.inf or stats.max == math.inf:
        card.facts.append(("has", "infinite values"))


def _format_value(value: float, column_type: str) -> str:
    if column_type == "boolean":
        return str(bool(value)).lower()
    return format_cell(value, column_type)


def _draw_histogram(card: ColumnCard, stat: Any, total: float, column_type: str) -> None:
    """From the custom statistic that Rowmill's StatisticsGen adds for this page."""
    bars = stat.histogram.buckets
    card.ends = format_cell(bars[0].low_value, column_type), format_cell(bars[-1].high_value, column_type)
    card.bins = [bar.sample_count / total for bar in bars]
    card.is_log = stat.name == LOG_HISTOGRAM
    card.beyond = max(0.0, round(1 - sum(card.bins), 4))


def _draw_tfdv_buckets(card: ColumnCard, stats: Any, buckets: list[Any], column_type: str) -> None:
    """For statistics that have only TFDV's own histogram, as a stock StatisticsGen's do."""
    total = sum(bucket.sample_count for bucket in buckets)
    bounds = [bound for bucket in buckets for bound in (bucket.low_value, bucket.high_value)]
    finite = [bound for bound in bounds if math.isfinite(bound)]
    card.ends = format_cell(min(finite, default=0.0), column_type), format_cell(max(finite, default=0.0), column_type)
    if column_type == "integer" and stats.max - stats.min < len(buckets):
        shares = _shares_by_integer(buckets, stats.min, stats.max, total)
    else:
        shares = [bucket.sample_count / total for bucket in buckets]
    max_empty_share = max(0.5 / total, 1 / _TFDV_QUANTILES)
    card.bins = [share if share > max_empty_share else 0.0 for share in shares]


def _shares_by_integer(buckets: list[Any], low: float, high: float, total: float) -> list[float]:
    """A bin for each integer, where TFDV's buckets are narrower than one and would leave gaps."""
    shares = [0.0] * (round(high - low) + 1)
    for bucket in buckets:
        index = min(math.floor(bucket.high_value - low + 1e-6), len(shares) - 1)
        shares[index] += bucket.sample_count / total
    return shares
