"""A schema as TensorFlow Metadata's text format. These protobuf classes do not load TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from ..storage import files
from .examples import ExamplesMetadata

SCHEMA_FILE = "schema.pbtxt"
FEATURE_TYPES = {"float": schema_pb2.FLOAT, "int64": schema_pb2.INT, "bytes": schema_pb2.BYTES}


def schema_of(table: ExamplesMetadata, domains: Mapping[str, Sequence[str]] | None = None) -> Any:
    """A feature that some row lacks has a count of values in place of a shape. A list has neither."""
    schema = schema_pb2.Schema()
    for feature in table.features:
        own = schema.feature.add(name=feature.name, type=FEATURE_TYPES[feature.kind])
        has_gaps = any(split.missing is None or split.missing[feature.name] for split in table.splits.values())
        if feature.is_list:
            if not has_gaps:
                own.presence.min_fraction = own.presence.min_count = 1
        elif has_gaps:
            own.value_count.min = own.value_count.max = feature.size
        else:
            own.presence.min_fraction = own.presence.min_count = 1
            for size in feature.shape or (1,):
                own.shape.dim.add(size=size)
        if values := (domains or {}).get(feature.name):
            own.string_domain.value.extend(values)
    return schema


def write_schema(schema: Any, path: str, heading: str = "") -> None:
    files.write(path, (heading + text_format.MessageToString(schema)).encode())


def read_schema(path: str) -> Any:
    """Raises `ValueError`, whose message starts with the line's number."""
    try:
        return text_format.Parse(files.read(path).decode("utf-8-sig"), schema_pb2.Schema())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from None
