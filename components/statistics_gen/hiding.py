"""Takes the cells of ids and names out of statistics, which are shared more widely than the data."""

from collections.abc import Collection
from typing import Any

from ..formats.statistics import CELLS_HIDDEN
from ..tables import names

_COUNTS = ("common_stats", "unique")  # The fields of a feature's statistics that show no value.


def hide_cells(statistics: Any, columns: Collection[str]) -> None:
    """Leaves only the counts of these columns in a `DatasetFeatureStatisticsList`."""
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
