"""Infers a schema from statistics."""

import math
import os
from collections.abc import Sequence

from .. import files


def infer_schema(statistics: str, splits: Sequence[str], folder: str) -> None:
    """Writes `schema.pbtxt`, which every split satisfies."""
    import tensorflow_data_validation as tfdv
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import statistics_pb2

    paths = (os.path.join(statistics, f"Split-{name}", "FeatureStats.pb") for name in splits)
    loaded = [statistics_pb2.DatasetFeatureStatisticsList.FromString(files.read(path)) for path in paths]
    first, *others = [found for found in loaded if found.datasets and found.datasets[0].num_examples]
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
        feature.ClearField("shape_type")
        if all("exact_missing" in custom and not custom["exact_missing"].num for custom in exact[feature.name]):
            for size in shape:
                feature.shape.dim.add(size=size)
        else:
            feature.presence.ClearField("min_fraction")
            feature.value_count.min = feature.value_count.max = math.prod(shape)
    files.write(os.path.join(folder, "schema.pbtxt"), text_format.MessageToString(schema).encode())
