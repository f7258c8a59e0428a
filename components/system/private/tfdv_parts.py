"""TFDV's statistics without Beam. Its public functions start a pipeline for each call."""

from typing import Any


def statistics_of(batch: Any) -> Any:
    """A `DatasetFeatureStatisticsList` for an Arrow batch."""
    from tensorflow_data_validation.statistics import stats_impl, stats_options

    return stats_impl.generate_statistics_in_memory(batch, stats_options.StatsOptions())
