"""How far a column has moved between two sets of rows."""

import math
from dataclasses import dataclass

import numpy as np

from ..system.wording import quoted
from .profiles import ColumnProfile


@dataclass(frozen=True)
class Drift:
    feature: str
    distance: float  # A share of the rows, from 0 to 1.
    noise: float  # What two samples of these sizes from one source rarely exceed.
    is_numeric: bool
    how: str

    @property
    def kind(self) -> str:
        """In TFDV's terms."""
        return f"COMPARATOR_{'JENSEN_SHANNON_DIVERGENCE' if self.is_numeric else 'L_INFTY'}_HIGH"


def measure_drift(before: ColumnProfile, now: ColumnProfile) -> Drift:
    gaps = 1 - before.present, 1 - now.present
    moves = [(abs(gaps[0] - gaps[1]), f"it was missing in {gaps[0]:.0%} of the rows and now is in {gaps[1]:.0%}")]
    distance, how = max([*moves, values_moved(before, now)] if before.count and now.count else moves)
    noise = 2 * math.sqrt(sum(1 / (side.count or now.sampled) for side in (before, now)))
    return Drift(now.name, round(distance, 6), noise, now.kind == "numbers", how)


def values_moved(before: ColumnProfile, now: ColumnProfile) -> tuple[float, str]:
    """The distance between the values that are there, and how they differ."""
    if before.kind != now.kind:
        return 1.0, "it has changed between numbers and text"
    return _numbers(before, now) if before.buckets.size and now.buckets.size else _categories(before, now)


def _numbers(before: ColumnProfile, now: ColumnProfile) -> tuple[float, str]:
    """The Kolmogorov-Smirnov distance, as far as the histograms prove it."""
    sides, distance = (before.buckets, now.buckets), 0.0
    for (_, highs, shares), (other_lows, _, other_shares) in (sides, sides[::-1]):
        perhaps_below = np.r_[0, np.cumsum(other_shares)][np.searchsorted(other_lows, highs, "right")]
        distance = max(distance, float((np.cumsum(shares) - perhaps_below).max()))
    if now.type in ("date", "time"):
        ranges = [f"from {now.spelled(lows[0])} to {now.spelled(highs[-1])}" for lows, highs, _ in sides]
        return distance, "it went {}, and now goes {}".format(*ranges)
    moments = "a mean of {0.mean:.6g} and a deviation of {0.deviation:.6g}"
    return distance, f"it had {moments.format(before)}, and now has {moments.format(now)}"


def _categories(before: ColumnProfile, now: ColumnProfile) -> tuple[float, str]:
    """The share of rows that would have to change value. Values too rare to be told from noise count as one."""
    old, new = before.shares, now.shares
    common = sorted({value for side in (old, new) for value, share in side.items() if share >= 0.01})
    changes = {value: new.get(value, 0) - old.get(value, 0) for value in common}
    if not changes:
        return 0.0, ""
    most = max(changes, key=lambda value: abs(changes[value]))
    distance = (sum(map(abs, changes.values())) + abs(sum(changes.values()))) / 2
    return distance, f"{quoted(most)} was {old.get(most, 0):.0%} of its values and now is {new.get(most, 0):.0%}"
