"""The histogram that the report draws. TFDV's ten equal buckets give hours false spikes, and amounts a single bar."""

import math
from typing import Any

import numpy as np

from ..formats.statistics import LOG_HISTOGRAM, PLAIN_HISTOGRAM

_BARS, _MOST_BARS, _MOST_STEPS = 20, 32, 2000
_NARROW = 0.2  # A bulk that takes less of the whole range than this would be lost in it.


def histogram_edges(ordered: np.ndarray) -> tuple[np.ndarray, bool]:
    """The bars' edges for sorted finite values that are not all the same, and whether they grow by a factor."""
    low, high = ordered[0], ordered[-1]
    first, most, last = ordered[(np.array([0.01, 0.9, 0.99]) * (len(ordered) - 1)).round().astype(int)]
    step = _grid_step(ordered)
    is_short = step and (high - low) / step < _MOST_BARS
    if not is_short and low >= 0 and 0 < most - low < _NARROW * (high - low):
        positive = ordered[np.searchsorted(ordered, 0, "right") :]
        start = step or positive[len(positive) // 200]
        if high > 30 * positive[len(positive) // 10]:
            # On a grid the bars double, so that each holds twice as many of its points as the one before.
            doubling = start * 2.0 ** np.arange(math.log2(high / start) + 1) - step / 1000
            edges = doubling if step else np.geomspace(start, high, _BARS + 1)
            edges = edges[max(np.searchsorted(edges, low, "right") - 1, 0) :]
            return np.r_[[low] * bool(low < edges[0]), edges], True
    if not is_short and 0 < last - first < _NARROW * (high - low):
        low, high = first, last
    if not step:
        return np.linspace(low, high, _BARS + 1), False
    points = round((high - low) / step) + 1  # Each bar takes the same number of the grid's points, if it can.
    widths = range(math.ceil(points / _MOST_BARS), max(points // (_BARS // 2), 1) + 1)
    width = min(widths[:1000], key=lambda one: (-points % one) / one)
    return low + step * (width * np.arange(math.ceil(points / width) + 1) - 0.5), False


def _grid_step(ordered: np.ndarray) -> float:
    """The distance between neighbours if the values lie on a grid, as integers and days do. Otherwise 0."""
    gaps, length = np.diff(ordered), ordered[-1] - ordered[0]
    least = gaps[gaps > 0].min()
    if length / least > _MOST_STEPS:
        return float(least == 1 and (ordered == ordered.round()).all())
    step = length / round(length / least)
    return step if np.abs(gaps / step - (gaps / step).round()).max() < 0.01 else 0.0


def add_histogram(described: Any, ordered: np.ndarray) -> None:
    if ordered[0] == ordered[-1] or not math.isfinite(ordered[-1] - ordered[0]):
        return
    edges, is_log = histogram_edges(ordered)
    ends = np.r_[np.searchsorted(ordered, edges[:-1]), np.searchsorted(ordered, edges[-1], "right")]
    histogram = described.custom_stats.add(name=LOG_HISTOGRAM if is_log else PLAIN_HISTOGRAM).histogram
    shown = edges.clip(ordered[ends[0]], ordered[ends[-1] - 1]).tolist()
    for low, high, count in zip(shown, shown[1:], np.diff(ends).tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)
