"""TFDV's statistics of a column of single finite numbers, from one sort. TFDV's own sketches take ten times as long."""

import itertools
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..records.features import Feature

_BUCKETS = 10  # As in TFDV's histograms.
_FINE_QUANTILES = 50  # Deciles are too coarse to measure drift by.


def describe_numbers(feature: Feature, ordered: np.ndarray, rows: int) -> Any:
    """A `FeatureNameStatistics`. `ordered` has the sorted values, at least one, of so many `rows`."""
    count = len(ordered)
    described = statistics_pb2.FeatureNameStatistics(type="FLOAT" if feature.kind == "float" else "INT")
    described.path.step.append(feature.name)
    equal_counts = np.full(_BUCKETS, count / _BUCKETS)

    common = described.num_stats.common_stats
    common.num_non_missing = count
    common.num_missing = rows - count
    common.tot_num_values = count
    common.min_num_values = common.max_num_values = common.avg_num_values = 1
    _fill_histogram(common.num_values_histogram, "QUANTILES", np.ones(_BUCKETS + 1), equal_counts)

    numbers = described.num_stats
    numbers.mean = ordered.mean()
    numbers.std_dev = ordered.std()
    numbers.num_zeros = count - np.count_nonzero(ordered)
    numbers.min = ordered[0]
    numbers.median = ordered[count // 2]
    numbers.max = ordered[-1]

    buckets = _BUCKETS
    if ordered[0] == ordered[-1]:
        buckets = 1
    edges = np.linspace(ordered[0], ordered[-1], buckets + 1)
    counts = np.diff([*np.searchsorted(ordered, edges[:-1]), count])
    _fill_histogram(numbers.histograms.add(), "STANDARD", edges, counts)
    deciles = ordered[np.minimum(np.arange(_BUCKETS + 1) * count // _BUCKETS, count - 1)]
    _fill_histogram(numbers.histograms.add(), "QUANTILES", deciles, equal_counts)
    return described


def _fill_histogram(histogram: Any, histogram_type: str, edges: np.ndarray, counts: np.ndarray) -> None:
    histogram.type = getattr(histogram, histogram_type)
    for (low, high), count in zip(itertools.pairwise(edges.tolist()), counts.tolist(), strict=True):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def _fine_quantiles(ordered: np.ndarray) -> np.ndarray:
    return np.unique(ordered[np.linspace(0, len(ordered) - 1, _FINE_QUANTILES + 1).astype(int)])


def add_fine_quantiles(described: Any, ordered: np.ndarray) -> None:
    """Adds a histogram of the sorted values' quantiles to a `FeatureNameStatistics`. Equal values share a bucket.

    If most are 0, the others get quantiles of their own. Their size would otherwise be known from a few, the largest.
    """
    highs = _fine_quantiles(ordered)
    nonzero = ordered[ordered != 0]
    if 0 < len(nonzero) < len(ordered) / 2:
        highs = np.union1d(highs, [*_fine_quantiles(nonzero), *nonzero[nonzero < 0][-1:]])
    ends = np.searchsorted(ordered, highs, "right").tolist()
    histogram = described.custom_stats.add(name="fine_quantiles").histogram
    histogram.type = histogram.QUANTILES
    for start, end in itertools.pairwise([0, *ends]):
        histogram.buckets.add(low_value=ordered[start], high_value=ordered[end - 1], sample_count=end - start)
