"""TFDV's statistics of a column of single finite numbers or of texts. TFDV's own sketches take ten times as long."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import statistics_pb2

from ..formats.statistics import CELLS_HIDDEN
from ..records.features import Feature
from ..records.summaries import ValueCounts
from ..tables import names

_BUCKETS = 10  # As in TFDV's histograms.
_TOP_VALUES = 20  # This and the next are TFDV's defaults.
_RANKED_VALUES = 1000
_MAX_TEXT_BYTES = 1024  # TFDV shows a placeholder for a longer value.
_FINE_QUANTILES = 50  # Deciles are too coarse to measure drift by.
_COUNTS = ("common_stats", "unique")  # The fields of a feature's statistics that show no value.


def describe_numbers(feature: Feature, ordered: np.ndarray, rows: int) -> Any:
    """A `FeatureNameStatistics`. `ordered` has the sorted values, at least one, of so many `rows`."""
    count = len(ordered)
    described = statistics_pb2.FeatureNameStatistics(type="FLOAT" if feature.kind == "float" else "INT")
    described.path.step.append(feature.name)
    _fill_common(described.num_stats.common_stats, count, rows)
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
    _fill_histogram(numbers.histograms.add(), "QUANTILES", deciles, np.full(_BUCKETS, count / _BUCKETS))
    return described


def describe_texts(feature: Feature, cells: pa.BinaryArray, rows: int) -> Any:
    """A `FeatureNameStatistics` of the `cells` that so many `rows` have. None for none, long ones or bad UTF-8."""
    counted = ValueCounts.of(cells)
    try:
        table = pa.table({"count": counted.counts, "value": counted.values.cast(pa.string())})
    except pa.ArrowInvalid:
        return None
    lengths = pc.binary_length(cells).to_numpy()
    if not len(cells) or lengths.max() > _MAX_TEXT_BYTES:
        return None
    described = statistics_pb2.FeatureNameStatistics(type="STRING")
    described.path.step.append(feature.name)
    texts = described.string_stats
    _fill_common(texts.common_stats, len(cells), rows)
    texts.unique = len(counted)
    texts.avg_length = lengths.mean()
    ranked = table.take(pc.select_k_unstable(table, _RANKED_VALUES, [("count", "descending"), ("value", "descending")]))
    for rank, (count, value) in enumerate(zip(*ranked.to_pydict().values(), strict=True)):
        texts.rank_histogram.buckets.add(low_rank=rank, high_rank=rank, label=value, sample_count=count)
        if rank < _TOP_VALUES:
            texts.top_values.add(value=value, frequency=count)
    return described


def _fill_common(common: Any, count: int, rows: int) -> None:
    common.num_non_missing = count
    common.num_missing = rows - count
    common.tot_num_values = count
    common.min_num_values = common.max_num_values = common.avg_num_values = 1
    _fill_histogram(
        common.num_values_histogram, "QUANTILES", np.ones(_BUCKETS + 1), np.full(_BUCKETS, count / _BUCKETS)
    )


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


def hide_cells(statistics: Any, columns: Collection[str]) -> None:
    """Leaves only the counts of these columns of ids and names, as statistics are shared more widely than the data."""
    for feature in statistics.datasets[0].features:
        if not names.find(feature.path.step[0], columns):
            continue
        described = getattr(feature, feature.WhichOneof("stats"))
        for field, _ in described.ListFields():
            if field.name not in _COUNTS:
                described.ClearField(field.name)
        counts = [custom for custom in feature.custom_stats if not custom.HasField("histogram")]
        feature.ClearField("custom_stats")
        feature.custom_stats.extend(counts)
        feature.custom_stats.add(name=CELLS_HIDDEN, num=1)
