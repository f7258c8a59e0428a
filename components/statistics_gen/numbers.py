"""TFDV's statistics of a column of single finite numbers, from one sort. TFDV's own sketches take ten times as long."""

import itertools
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..records.features import Feature

_BUCKETS, _FINE_QUANTILES = 10, 50


def describe_numbers(feature: Feature, ordered: np.ndarray, rows: int) -> Any:
    """A `FeatureNameStatistics`. `ordered` has the values that are there among so many `rows`, at least one."""
    found, count = statistics_pb2.FeatureNameStatistics(type=feature.kind.upper().removesuffix("64")), len(ordered)
    found.path.step.append(feature.name)
    numbers, common = found.num_stats, found.num_stats.common_stats
    common.num_non_missing = common.tot_num_values = count
    common.num_missing, common.min_num_values, common.max_num_values, common.avg_num_values = rows - count, 1, 1, 1
    _fill(common.num_values_histogram, "QUANTILES", np.ones(_BUCKETS + 1), np.full(_BUCKETS, count / _BUCKETS))
    numbers.mean, numbers.std_dev, numbers.num_zeros = ordered.mean(), ordered.std(), count - np.count_nonzero(ordered)
    numbers.min, numbers.median, numbers.max = ordered[0], ordered[count // 2], ordered[-1]
    edges = np.linspace(ordered[0], ordered[-1], _BUCKETS + 1 if ordered[0] < ordered[-1] else 2)
    _fill(numbers.histograms.add(), "STANDARD", edges, np.diff([*np.searchsorted(ordered, edges[:-1]), count]))
    deciles = ordered[np.minimum(np.arange(_BUCKETS + 1) * count // _BUCKETS, count - 1)]
    _fill(numbers.histograms.add(), "QUANTILES", deciles, np.full(_BUCKETS, count / _BUCKETS))
    return found


def _fill(histogram: Any, kind: str, edges: np.ndarray, counts: np.ndarray) -> None:
    histogram.type = getattr(histogram, kind)
    for (low, high), count in zip(itertools.pairwise(edges.tolist()), counts.tolist(), strict=True):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def add_fine_quantiles(described: Any, ordered: np.ndarray) -> None:
    """Deciles are too coarse to measure drift by."""
    highs = np.unique(ordered[np.linspace(0, len(ordered) - 1, _FINE_QUANTILES + 1).astype(int)])
    histogram = described.custom_stats.add(name="fine_quantiles").histogram
    histogram.type = histogram.QUANTILES
    for start, end in itertools.pairwise([0, *np.searchsorted(ordered, highs, "right").tolist()]):
        histogram.buckets.add(low_value=ordered[start], high_value=ordered[end - 1], sample_count=end - start)
