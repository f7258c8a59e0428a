"""The whole SchemaGen step: infers a schema from statistics."""

import math
import os
from collections.abc import Sequence
from typing import Any

from ..formats.schema import SCHEMA_FILE, write_schema
from ..formats.statistics import read_statistics


def infer_schema(statistics: str, splits: Sequence[str], folder: str) -> None:
    """Writes to `folder` a `schema.pbtxt` that all the `splits` satisfy, from the folder of their `statistics`."""
    import tensorflow_data_validation as tfdv

    loaded = (read_statistics(statistics, name) for name in splits)
    described = [split for split in loaded if split]
    schema = tfdv.infer_schema(described[0])
    for split in described[1:]:
        schema = tfdv.update_schema(schema, split)
    custom_stats: dict[str, list[dict[str, Any]]] = {}
    for split in described:
        for feature in split.datasets[0].features:
            by_name = {custom.name: custom for custom in feature.custom_stats}
            custom_stats.setdefault(feature.path.step[0], []).append(by_name)
    for feature in schema.feature:
        _apply_exact_counts(feature, custom_stats[feature.name])
    write_schema(schema, os.path.join(folder, SCHEMA_FILE))


def _apply_exact_counts(feature: Any, custom_stats: list[dict[str, Any]]) -> None:
    """Corrects the presence and the shape of a schema's feature. `custom_stats` has each split's, by name.

    A sample can miss the one row that lacks a feature, and a fixed shape would then fail to parse that row.
    """
    if not all("shape" in split for split in custom_stats):  # The statistics are a stock StatisticsGen's.
        return
    shape = [int(size) for size in custom_stats[0]["shape"].str.split(",")]
    is_always_present = all("exact_missing" in split and not split["exact_missing"].num for split in custom_stats)
    feature.ClearField("shape_type")
    if is_always_present:  # The statistics take a vector of NaNs for absent, though its record has it.
        feature.presence.min_fraction = 1
    else:
        feature.presence.ClearField("min_fraction")
    if shape == [-1]:  # A list. The lengths in a sample bind no other row.
        return
    if is_always_present:
        for size in shape:
            feature.shape.dim.add(size=size)
    else:
        feature.value_count.min = feature.value_count.max = math.prod(shape)
