"""What the page says of each column: how it was read and used, what is missing, and its distribution."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ...components.formats.anomalies import AnomalyReport
from ...components.formats.examples import ExamplesMetadata
from ...components.formats.preprocessing import Preprocessing
from ...components.formats.statistics import LOG_HISTOGRAM, PLAIN_HISTOGRAM
from ...components.formats.training import TrainingReport
from ...components.records.features import ColumnFormat, Feature
from ..config.dotted_keys import value_at
from ..store.record import Run
from .artifacts import Artifacts
from .wording import cell, clipped, plain

_MOST_CARDS, _CARDS_IF_WIDE, _GROUP, _MOST_LISTED = 36, 12, 100, 3000
_TOP_VALUES = 5
_METHODS = {"z_score": "standardised", "min_max": "scaled to 0–1", "log": "logarithm", "none": "as it is"}
_METHODS |= {"is_missing": "missing flag", "hash": "hashed"}


@dataclass
class Card:
    name: str
    type: str
    spelling: str = ""
    role: str = ""  # `label`, `weight` or `unused`, and empty for an input.
    use: str = ""
    missing: float | None = None  # The share of all rows.
    has_anomaly: bool = False
    facts: list[tuple[str, str]] = field(default_factory=list)
    shares: list[tuple[str, float]] = field(default_factory=list)  # The commonest values.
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
        """The bins or the shares, as a path in a box of 100 by 100."""
        heights = [] if self.is_constant else self.heights
        width, top = 100 / max(len(heights), 10 * (not self.bins)), max(heights, default=0)
        return "".join(
            f"M{(at + 0.05) * width:.3g} 100v-{max(100 * height / top, 2):.0f}h{0.9 * width:.3g}V100z"
            for at, height in enumerate(heights)
            if height
        )


def columns(stored: Artifacts) -> dict[str, Any] | None:
    """`cards` for all columns, or for the few that matter most; then `groups` that list them all."""
    if not (table := stored.document("examples", ExamplesMetadata)):
        return None
    statistics, fitted = stored.statistics(), stored.if_kept("transform_graph", Preprocessing)
    anomalies, training = stored.if_kept("anomalies", AnomalyReport), stored.if_kept("model_run", TrainingReport)
    spellings = {one.name: one for one in table.spellings}
    faulty = {one.feature for one in anomalies.anomalies} if anomalies else set()
    roles, uses = _roles(stored.run, table, fitted), _uses(fitted)
    rows, gaps, found = sum(stored.run.rows.values()), [split.missing for split in table.splits.values()], []
    for feature in table.features:
        name, shape = feature.name, "×".join(map(str, feature.shape))
        column = Card(name, feature.type + (f" × {shape}" if shape else ""), has_anomaly=name in faulty)
        column.spelling, column.use = _spelling(feature, spellings.get(name)), ", ".join(uses.get(name, ()))
        is_left_out = fitted and not column.use and not fitted.is_custom
        column.role = roles.get(name) or ("unused" if feature.unused or is_left_out else "")
        column.use = column.use or (feature.unused if column.role == "unused" else "")
        if rows and None not in gaps:
            column.missing = sum(own[name] for own in gaps if own) / rows
        if name in table.ids or (feature.type == "text" and column.role == "unused"):
            column.facts = [("cells", "not shown")]
        elif name in statistics and statistics[name].HasField("num_stats"):
            _describe_numbers(column, statistics[name], feature.type)
        elif name in statistics:
            _describe_text(column, statistics[name].string_stats)
        found.append(column)
    is_wide, importance = len(found) > _MOST_CARDS, training.importance if training else {}

    def place(column: Card) -> tuple[bool, bool, float]:
        interest = importance.get(column.name, -math.inf) if importance else -max(column.heights, default=1)
        return column.role != "label", not column.has_anomaly, -interest if is_wide else 0

    cards = sorted(found, key=place)
    listed = found[:_MOST_LISTED] if is_wide else []
    counts = {stat.name: int(stat.num) for one in list(statistics.values())[:1] for stat in one.custom_stats}
    return {
        "count": len(found),
        "described": counts.get("sampled_rows"),
        "is_sampled": counts.get("sampled_rows") != counts.get("exact_rows"),
        "constant": sum(column.is_constant for column in found),
        "with_gaps": sum(bool(column.missing) for column in found),
        "is_ranked": bool(importance),
        "cards": cards[:_CARDS_IF_WIDE] if is_wide else cards,
        "groups": [(start + 1, listed[start : start + _GROUP]) for start in range(0, len(listed), _GROUP)],
        "unlisted": len(found) - len(listed) if is_wide else 0,
    }


def _roles(run: Run, table: ExamplesMetadata, fitted: Preprocessing | None) -> dict[str, str]:
    if not fitted:
        given = value_at(run.config, "data.label") or []
        wanted = {str(name).casefold() for name in (given if isinstance(given, list) else [given])}
        return {one.name: "label" for one in table.features if one.name.casefold() in wanted}
    roles = {label.feature.name: "label" for label in fitted.labels}
    return roles | ({fitted.weight.feature.name: "weight"} if fitted.weight else {})


def _uses(fitted: Preprocessing | None) -> dict[str, dict[str, None]]:
    """By feature, what the transform makes of it. A user's own function does not say."""
    uses = defaultdict[str, dict[str, None]](dict)
    for parts in (fitted.numbers, fitted.categories) if fitted and not fitted.is_custom else ():
        for part in parts:
            method = "calendar parts" if getattr(part, "part", "") else _METHODS.get(part.method, part.method)
            uses[part.feature][method] = None
    if fitted and not fitted.is_custom:
        for name, form in fitted.lists.items():
            if name in uses:
                uses[name] = {f"a vector of {form.length:,}" if form.length else "summaries of a list": None}
        for bag in fitted.bags:
            uses[bag.feature][f"a bag of {len(bag.values):,} {'tokens' if bag.pooling == 'text' else 'items'}"] = None
    return uses


def _spelling(feature: Feature, read: ColumnFormat | None) -> str:
    remarks = [f"packed from {feature.columns[0]} to {feature.columns[-1]}"] if feature.columns else []
    if read:
        remarks += ["decimal comma" * (read.decimal == ","), read.unit and f"in {read.unit}"]
        if feature.type == "date" and read.orders[0]:
            remarks.append(f"order {read.orders[0]}")
    return ", ".join(filter(None, remarks))


def _describe_text(column: Card, stats: Any) -> None:
    if total := stats.common_stats.tot_num_values:
        top = stats.top_values[: _TOP_VALUES + (stats.unique == _TOP_VALUES + 1)]
        column.shares = [(clipped(one.value), one.frequency / total) for one in top]
        column.rest = (total - sum(one.frequency for one in top)) / total
        column.facts = [("distinct", f"{stats.unique:,}")]


def _describe_numbers(column: Card, described: Any, kind: str) -> None:
    stats = described.num_stats
    buckets = [bucket for one in stats.histograms if one.type == one.STANDARD for bucket in one.buckets]
    if not (total := sum(bucket.sample_count for bucket in buckets)):
        return
    if stats.min == stats.max:
        column.shares = [(str(bool(stats.min)).lower() if kind == "boolean" else cell(stats.min, kind), 1.0)]
        column.facts = [("always", column.shares[0][0])]
        return
    if kind in ("boolean", "integer") and stats.max - stats.min == 1:
        names = ("false", "true") if kind == "boolean" else (cell(stats.min, kind), cell(stats.max, kind))
        column.shares = list(zip(names, (stats.max - stats.mean, stats.mean - stats.min), strict=True))
        column.facts = [("distinct", "2")]
        return
    if drawn := next((one for one in described.custom_stats if one.name in (PLAIN_HISTOGRAM, LOG_HISTOGRAM)), None):
        bars = drawn.histogram.buckets
        column.ends = cell(bars[0].low_value, kind), cell(bars[-1].high_value, kind)
        column.bins, column.is_log = [bar.sample_count / total for bar in bars], drawn.name == LOG_HISTOGRAM
        column.beyond = max(0.0, round(1 - sum(column.bins), 4))
    else:
        _draw_tfdv_buckets(column, stats, buckets, kind)
    column.facts = [("median", cell(stats.median, kind))]
    if kind not in ("date", "time") and math.isfinite(stats.mean) and math.isfinite(stats.std_dev):
        column.facts += [("mean", cell(stats.mean, kind)), ("sd", plain(stats.std_dev, 3))]
    elif math.inf in (-stats.min, stats.max):
        column.facts.append(("has", "infinite values"))


def _draw_tfdv_buckets(column: Card, stats: Any, buckets: list[Any], kind: str) -> None:
    """For the statistics of the first release, and of a stock StatisticsGen."""
    total = sum(bucket.sample_count for bucket in buckets)
    bounds = [bound for one in buckets for bound in (one.low_value, one.high_value) if math.isfinite(bound)] or [0.0]
    column.ends = cell(min(bounds), kind), cell(max(bounds), kind)
    column.bins = [bucket.sample_count / total for bucket in buckets]
    if kind == "integer" and stats.max - stats.min < len(buckets):
        column.bins = _by_integer(buckets, stats.min, stats.max, total)
    # TFDV works the buckets out from 1,000 quantiles, which leaves up to one quantile's share in an empty one.
    column.bins = [share if share > max(0.5 / total, 1 / 1000) else 0.0 for share in column.bins]


def _by_integer(buckets: list[Any], low: float, high: float, total: float) -> list[float]:
    """A bin for each integer, where TFDV's buckets are narrower than one and would leave gaps."""
    shares = [0.0] * (round(high - low) + 1)
    for bucket in buckets:
        shares[min(math.floor(bucket.high_value - low + 1e-6), len(shares) - 1)] += bucket.sample_count / total
    return shares
