"""How far each column has moved between two sets of TFDV statistics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_FEW_VALUES = 20


@dataclass(frozen=True)
class Drift:
    feature: str
    distance: float  # A share of the rows, from 0 to 1.
    noise: float  # What two samples of these sizes from one source rarely exceed.
    is_numeric: bool
    how: str


def measure_drift(before: Any, now: Any) -> list[Drift]:
    """Takes two `DatasetFeatureStatistics`. Columns that only one has are left out."""
    earlier, found = {feature.path.step[0]: feature for feature in before.features}, []
    for feature in now.features:
        if (other := earlier.get(name := feature.path.step[0])) is None:
            continue
        kind, earlier_kind = (one.WhichOneof("stats") or "num_stats" for one in (feature, other))
        sides = getattr(other, earlier_kind), getattr(feature, kind)
        counts = [side.common_stats.num_non_missing for side in sides]
        gaps = [1 - count / dataset.num_examples for count, dataset in zip(counts, (before, now), strict=True)]
        moves = [(abs(gaps[0] - gaps[1]), f"it was missing in {gaps[0]:.0%} of the rows and now is in {gaps[1]:.0%}")]
        if all(counts) and kind != earlier_kind:
            moves.append((1.0, "it has changed between numbers and text"))
        elif all(counts) and kind in ("num_stats", "string_stats"):
            moves.append(_numbers(other, feature) if kind == "num_stats" else _categories(*sides))
        distance, how = max(moves)
        noise = 2 * math.sqrt(sum(1 / (count or now.num_examples) for count in counts))
        found.append(Drift(name, round(distance, 6), noise, kind == "num_stats", how))
    return found


def _buckets(feature: Any) -> np.ndarray:
    """The lows, highs and shares of the finest quantile histogram's buckets."""
    histograms = [*(custom.histogram for custom in feature.custom_stats), *feature.num_stats.histograms]
    buckets = next((one.buckets for one in histograms if one.type == one.QUANTILES), ())
    table = np.array([(one.low_value, one.high_value, one.sample_count) for one in buckets]).reshape(-1, 3).T
    return table / np.array([1, 1, table[2].sum() or 1])[:, None]


def _numbers(before: Any, now: Any) -> tuple[float, str]:
    """The Kolmogorov-Smirnov distance, as far as the histograms prove it."""
    sides, distance = (_buckets(before), _buckets(now)), 0.0
    for (_, highs, shares), (other_lows, _, other_shares) in (sides, sides[::-1]) if all(map(np.size, sides)) else ():
        surely_below, perhaps_below = (highs <= highs[:, None]) @ shares, (other_lows <= highs[:, None]) @ other_shares
        distance = max(distance, float((surely_below - perhaps_below).max()))
    moments = "a mean of {0.num_stats.mean:.6g} and a deviation of {0.num_stats.std_dev:.6g}"
    return distance, f"it had {moments.format(before)}, and now has {moments.format(now)}"


def _categories(before: Any, now: Any) -> tuple[float, str]:
    """The share of rows that would have to change value. Values too rare to be told from noise count as one."""
    shares = [
        {
            one.label: one.sample_count / side.common_stats.tot_num_values
            for one in side.rank_histogram.buckets
            if one.sample_count > 1 or side.unique <= _FEW_VALUES
        }
        for side in (before, now)
    ]
    common = sorted({value for side in shares for value in side if side[value] >= 0.01})
    changes = {value: shares[1].get(value, 0) - shares[0].get(value, 0) for value in common}
    if not changes:
        return 0.0, ""
    most = max(changes, key=lambda value: abs(changes[value]))
    distance = (sum(map(abs, changes.values())) + abs(sum(changes.values()))) / 2
    return distance, f"{most!r} was {shares[0].get(most, 0):.0%} of its values and now is {shares[1].get(most, 0):.0%}"
