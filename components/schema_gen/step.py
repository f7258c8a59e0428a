"""The whole SchemaGen step: infers a schema from statistics."""

import math
import os
from collections.abc import Sequence

from ..formats.schema import SCHEMA_FILE, write_schema
from ..formats.statistics import read_statistics


def infer_schema(statistics: str, splits: Sequence[str], folder: str) -> None:
    """Writes `schema.pbtxt`, which every split satisfies."""
    import tensorflow_data_validation as tfdv

    first, *others = filter(None, (read_statistics(statistics, name) for name in splits))
    schema = tfdv.infer_schema(first)
    for other in others:
        schema = tfdv.update_schema(schema, other)
    # A sample can miss the one row that lacks a feature, and a fixed shape would then fail to parse that row.
    exact: dict[str, list[dict]] = {}
    for found in (first, *others):
        for feature in found.datasets[0].features:
            exact.setdefault(feature.path.step[0], []).append({custom.name: custom for custom in feature.custom_stats})
    for feature in schema.feature:
        if not all("shape" in custom for custom in exact[feature.name]):
            continue
        shape = [int(size) for size in exact[feature.name][0]["shape"].str.split(",")]
        is_whole = all("exact_missing" in custom and not custom["exact_missing"].num for custom in exact[feature.name])
        feature.ClearField("shape_type")
        if is_whole:  # The statistics take a vector of NaNs for absent, though its record has it.
            feature.presence.min_fraction = 1
        else:
            feature.presence.ClearField("min_fraction")
        if shape == [-1]:  # A list. The lengths in a sample bind no other row.
            continue
        if is_whole:
            for size in shape:
                feature.shape.dim.add(size=size)
        else:
            feature.value_count.min = feature.value_count.max = math.prod(shape)
    write_schema(schema, os.path.join(folder, SCHEMA_FILE))
