"""TFDV's statistics, where stock components keep them."""

import os
from typing import Any

from tensorflow_metadata.proto.v0 import statistics_pb2

from ..storage import files

# The names of Rowmill's custom statistics. A numeric feature has one of the two histograms.
PLAIN_HISTOGRAM = "report_histogram"
LOG_HISTOGRAM = "report_log_histogram"
CELLS_HIDDEN = "cells_hidden"  # Marks a column of ids or names, of which there are only counts.


def statistics_file(folder: str, split: str) -> str:
    """The path of a split's statistics in an ExampleStatistics artifact."""
    return os.path.join(folder, f"Split-{split}", "FeatureStats.pb")


def write_statistics(statistics: Any, folder: str, split: str) -> None:
    """Writes a split's `DatasetFeatureStatisticsList`. Equal statistics give equal bytes."""
    files.write(statistics_file(folder, split), statistics.SerializeToString(deterministic=True))


def read_statistics(folder: str, split: str) -> Any:
    """A `DatasetFeatureStatisticsList` of one dataset, or None if the split is absent or has no rows."""
    path = statistics_file(folder, split)
    if not files.exists(path):
        return None
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path))
    if not statistics.datasets or not statistics.datasets[0].num_examples:
        return None
    return statistics


def span_folder(folder: str, index: int) -> str:
    """The folder, in a window's statistics, for those of its span `index`. It has the one split `all`."""
    return os.path.join(folder, f"Span-{index}")
