"""TFDV's statistics, where stock components keep them."""

import os
from typing import Any

from tensorflow_metadata.proto.v0 import statistics_pb2

from ..storage import files

PLAIN_HISTOGRAM, LOG_HISTOGRAM = "report_histogram", "report_log_histogram"  # A number has one, as a custom statistic.
CELLS_HIDDEN = "cells_hidden"  # The custom statistic of a column of ids or names, of which there are only counts.


def statistics_file(folder: str, split: str) -> str:
    return os.path.join(folder, f"Split-{split}", "FeatureStats.pb")


def write_statistics(statistics: Any, folder: str, split: str) -> None:
    files.write(statistics_file(folder, split), statistics.SerializeToString(deterministic=True))


def read_statistics(folder: str, split: str) -> Any:
    """A `DatasetFeatureStatisticsList` of one dataset, or None if the split is absent or has no rows."""
    path = statistics_file(folder, split)
    found = statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path) if files.exists(path) else b"")
    return found if found.datasets and found.datasets[0].num_examples else None


def span_folder(folder: str, index: int) -> str:
    """Where a window's statistics keep those of its span `index`, whose rows are described as the one split `all`."""
    return os.path.join(folder, f"Span-{index}")
