"""The histogram that the report draws. TFDV's ten equal buckets give hours false spikes, and amounts a single bar."""

import math
from typing import Any

import numpy as np

from ..formats.statistics import LOG_HISTOGRAM, PLAIN_HISTOGRAM

_BARS = 20
_MAX_BARS = 32  # For values on a grid, whose bars must fit its points.
_MAX_GRID_STEPS = 2000  # A finer grid counts only if it is the whole numbers.
_NARROW_SHARE = 0.2  # A bulk that takes less of the whole range than this would be lost in it.
_MIN_LOG_RATIO = 30  # For a log scale, the largest value is over this many times the lowest decile above 0.


def histogram_edges(ordered: np.ndarray) -> tuple[np.ndarray, bool]:
    """The bars' edges for sorted finite values that are not all the same, and whether they are on a log scale.

    Where a few outliers would squeeze the rest into one bar, the edges leave them out.
    """
    low = ordered[0]
    high = ordered[-1]
    step = _grid_step(ordered)
    has_few_points = step and (high - low) / step < _MAX_BARS
    if not has_few_points:
        indexes = (np.array([0.01, 0.9, 0.99]) * (len(ordered) - 1)).round().astype(int)
        percentile_1, percentile_90, percentile_99 = ordered[indexes]
        narrow_width = _NARROW_SHARE * (high - low)
        if low >= 0 and 0 < percentile_90 - low < narrow_width:
            positive = ordered[np.searchsorted(ordered, 0, "right") :]
            if high > _MIN_LOG_RATIO * positive[len(positive) // 10]:
                return _log_edges(positive, low, step), True
        if 0 < percentile_99 - percentile_1 < narrow_width:
            low = percentile_1
            high = percentile_99
    if step:
        return _grid_edges(low, high, step), False
    return np.linspace(low, high, _BARS + 1), False


def _log_edges(positive: np.ndarray, low: float, step: float) -> np.ndarray:
    """Edges that grow by a factor. `positive` has the sorted values above 0, and `low` is the least of all values."""
    high = positive[-1]
    if step:  # On a grid the bars double, so that each holds twice as many of its points as the one before.
        edges = step * 2.0 ** np.arange(math.log2(high / step) + 1) - step / 1000
    else:
        edges = np.geomspace(positive[len(positive) // 200], high, _BARS + 1)
    first = max(np.searchsorted(edges, low, "right") - 1, 0)
    if low < edges[first]:
        return np.r_[low, edges[first:]]
    return edges[first:]


def _grid_edges(low: float, high: float, step: float) -> np.ndarray:
    """Edges halfway between the points of a grid. Each bar takes the same number of points, if it can."""
    points = round((high - low) / step) + 1
    widths = range(math.ceil(points / _MAX_BARS), max(points // (_BARS // 2), 1) + 1)

    def unfilled_share_of_last_bar(width: int) -> float:
        return (-points % width) / width

    width = min(widths[:1000], key=unfilled_share_of_last_bar)
    return low + step * (width * np.arange(math.ceil(points / width) + 1) - 0.5)


def _grid_step(ordered: np.ndarray) -> float:
    """The distance between neighbours if the sorted values lie on a grid, as integers and days do. Otherwise 0."""
    gaps = np.diff(ordered)
    length = ordered[-1] - ordered[0]
    smallest_gap = gaps[gaps > 0].min()
    if length / smallest_gap > _MAX_GRID_STEPS:
        if smallest_gap == 1 and (ordered == ordered.round()).all():
            return 1.0
        return 0.0
    step = length / round(length / smallest_gap)
    steps_in_gaps = gaps / step
    if np.abs(steps_in_gaps - steps_in_gaps.round()).max() < 0.01:
        return step
    return 0.0


def add_histogram(described: Any, ordered: np.ndarray) -> None:
    """Adds the histogram of sorted finite values to a `FeatureNameStatistics`, unless they are all the same."""
    if ordered[0] == ordered[-1] or not math.isfinite(ordered[-1] - ordered[0]):
        return
    edges, is_log = histogram_edges(ordered)
    bounds = np.r_[np.searchsorted(ordered, edges[:-1]), np.searchsorted(ordered, edges[-1], "right")]
    histogram = described.custom_stats.add(name=LOG_HISTOGRAM if is_log else PLAIN_HISTOGRAM).histogram
    shown_edges = edges.clip(ordered[bounds[0]], ordered[bounds[-1] - 1]).tolist()
    for low, high, count in zip(shown_edges, shown_edges[1:], np.diff(bounds).tolist(), strict=False):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)
