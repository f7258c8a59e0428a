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
    """The `Schema` of converted records. `domains` has the values that a text feature may take, by its name.

    A feature that some row lacks has a count of values in place of a shape. A list has neither.
    """
    domains = domains or {}
    schema = schema_pb2.Schema()
    for feature in table.features:
        entry = schema.feature.add(name=feature.name, type=FEATURE_TYPES[feature.kind])
        may_be_missing = any(split.missing is None or split.missing[feature.name] for split in table.splits.values())
        if not may_be_missing:
            entry.presence.min_fraction = 1
            entry.presence.min_count = 1
        if may_be_missing and not feature.is_list:
            entry.value_count.min = feature.size
            entry.value_count.max = feature.size
        elif not feature.is_list:
            for size in feature.shape or (1,):
                entry.shape.dim.add(size=size)
        if domains.get(feature.name):
            entry.string_domain.value.extend(domains[feature.name])
    return schema


def write_schema(schema: Any, path: str, heading: str = "") -> None:
    """Writes a `Schema` as text, after the comment lines in `heading`."""
    files.write(path, (heading + text_format.MessageToString(schema)).encode())


def read_schema(path: str) -> Any:
    """Reads a `Schema` from text. Raises `ValueError`, whose message starts with the line's number."""
    try:
        return text_format.Parse(files.read(path).decode("utf-8-sig"), schema_pb2.Schema())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from None
