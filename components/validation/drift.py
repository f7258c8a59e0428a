"""How far a column's distribution has moved between two sets of rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..system.wording import quoted
from .profiles import ColumnProfile, Histogram

# Texts that are rarer than this in both sets of rows cannot be told from noise, and count as one value.
_MIN_COMMON_SHARE = 0.01


class Shift(NamedTuple):
    """One way in which a column has changed."""

    distance: float  # A share of the rows, from 0 to 1.
    description: str  # A clause.


@dataclass(frozen=True)
class Drift:
    """A column's largest `Shift`: that of its values, or that of its share of missing cells."""

    feature: str
    distance: float
    sampling_noise: float  # A distance that two samples of these sizes from one source rarely exceed.
    is_numeric: bool
    description: str

    @property
    def kind(self) -> str:
        """The name of this anomaly in TFDV's `AnomalyInfo.Type`."""
        if self.is_numeric:
            return "COMPARATOR_JENSEN_SHANNON_DIVERGENCE_HIGH"
        return "COMPARATOR_L_INFTY_HIGH"

    def describe(self, since: str) -> str:
        """A clause. `since` is empty, or names the earlier data and starts with a space."""
        return f"{self.feature!r} has drifted by {self.distance:.2f}{since}: {self.description}"


def measure_drift(before: ColumnProfile, now: ColumnProfile) -> Drift:
    """The drift between two profiles from statistics. The distance is the same in both directions."""
    missing_before = 1 - before.present
    missing_now = 1 - now.present
    shift = Shift(
        abs(missing_before - missing_now),
        f"it was missing in {missing_before:.0%} of the rows and now is in {missing_now:.0%}",
    )
    if before.count and now.count:
        shift = max(shift, compare_values(before, now))
    noise = 2 * math.sqrt(1 / (before.count or now.sampled_rows) + 1 / (now.count or now.sampled_rows))
    return Drift(now.name, round(shift.distance, 6), noise, now.kind == "numbers", shift.description)


def compare_values(before: ColumnProfile, now: ColumnProfile) -> Shift:
    """How the values that are not missing have changed."""
    if before.kind != now.kind:
        return Shift(1.0, "it has changed between numbers and text")
    if before.histogram.is_empty or now.histogram.is_empty:
        return _compare_categories(before, now)
    return _compare_numbers(before, now)


def _compare_numbers(before: ColumnProfile, now: ColumnProfile) -> Shift:
    """The distance is Kolmogorov and Smirnov's, as far as the histograms prove it."""
    old = before.histogram
    new = now.histogram
    distance = max(0.0, _largest_lead(old, new), _largest_lead(new, old))
    if now.feature.type in ("date", "time"):
        old_range = f"from {now.format(old.low)} to {now.format(old.high)}"
        new_range = f"from {now.format(new.low)} to {now.format(new.high)}"
        return Shift(distance, f"it went {old_range}, and now goes {new_range}")
    moments = "a mean of {0.mean:.6g} and a deviation of {0.deviation:.6g}"
    return Shift(distance, f"it had {moments.format(old)}, and now has {moments.format(new)}")


def _largest_lead(first: Histogram, second: Histogram) -> float:
    """The most by which the share of `first` below some value is sure to exceed that of `second`."""
    surely_below = np.cumsum(first.shares)
    started_buckets = np.searchsorted(second.lows, first.highs, "right")
    perhaps_below = np.r_[0, np.cumsum(second.shares)][started_buckets]
    return float((surely_below - perhaps_below).max())


def _compare_categories(before: ColumnProfile, now: ColumnProfile) -> Shift:
    """The distance is the total variation: the share of rows that would have to change value."""
    old = before.text_shares
    new = now.text_shares
    common = {value for value, share in (*old.items(), *new.items()) if share >= _MIN_COMMON_SHARE}
    if not common:
        return Shift(0.0, "")
    changes = {value: new.get(value, 0) - old.get(value, 0) for value in sorted(common)}
    change_of_rare = -sum(changes.values())
    distance = (sum(map(abs, changes.values())) + abs(change_of_rare)) / 2
    top = max(changes, key=lambda value: abs(changes[value]))
    return Shift(distance, f"{quoted(top)} was {old.get(top, 0):.0%} of its values and now is {new.get(top, 0):.0%}")
