"""Works out the features of TFRecords that come with no description, from a sample of their records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from .features import Feature, FeatureType

# Each feature's type and values, by name. A feature with no values has no type.
ParsedExample = dict[str, tuple[FeatureType | None, Any]]

_TYPES: dict[str, FeatureType] = {"bytes_list": "text", "float_list": "float", "int64_list": "integer"}


@cache
def _example_class() -> Any:
    """`tf.train.Example`, declared here because TensorFlow takes seconds to import."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    declaration = """
        name: "rowmill_example.proto" syntax: "proto3"
        message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
        message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
        message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
        message_type {
            name: "Lists"
            field { name: "bytes_list" number: 1 type: TYPE_MESSAGE type_name: "Bytes" }
            field { name: "float_list" number: 2 type: TYPE_MESSAGE type_name: "Floats" }
            field { name: "int64_list" number: 3 type: TYPE_MESSAGE type_name: "Ints" }
        }
        message_type {
            name: "Entry"
            field { name: "key" number: 1 type: TYPE_STRING }
            field { name: "value" number: 2 type: TYPE_MESSAGE type_name: "Lists" }
        }
        message_type {
            name: "Features"
            field { name: "feature" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Entry" }
        }
        message_type { name: "Example" field { name: "features" number: 1 type: TYPE_MESSAGE type_name: "Features" } }
    """
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(declaration, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def parse_example(record: bytes) -> ParsedExample | None:
    """Each feature's type and values, with no type where it has no values. None if the record is no Example."""
    from google.protobuf.message import DecodeError

    try:
        example = _example_class().FromString(record)
    except (DecodeError, UnicodeDecodeError):
        return None
    parsed: ParsedExample = {}
    for entry in example.features.feature:
        parsed[entry.key] = (None, ())
        for descriptor, value_list in entry.value.ListFields():
            if len(value_list.value):
                parsed[entry.key] = (_TYPES[descriptor.name], value_list.value)
                break
    return parsed


@dataclass
class FeatureSurvey:
    """The types and lengths seen for each feature, in the order first seen."""

    seen: dict[str, list[tuple[FeatureType, int]]] = field(default_factory=dict)

    def add(self, examples: Iterable[ParsedExample]) -> None:
        """Takes note of the features of these results of `parse_example`."""
        for example in examples:
            for name, (value_type, values) in example.items():
                variants = self.seen.setdefault(name, [])
                if value_type and (value_type, len(values)) not in variants:
                    variants.append((value_type, len(values)))

    def features(self) -> list[Feature]:
        """The features, sorted by name, as a writer's map has no order of its own.

        Each has the type first seen, or float if it never had a value. One whose length varies is a list.
        """
        features = []
        for name, variants in sorted(self.seen.items()):
            if not variants:
                features.append(Feature(name, "float"))
                continue
            first_type, _ = variants[0]
            lengths = [length for value_type, length in variants if value_type == first_type]
            if len(lengths) > 1:
                features.append(Feature(name, first_type, is_list=True))
            elif lengths[0] == 1:
                features.append(Feature(name, first_type))
            else:
                features.append(Feature(name, first_type, shape=(lengths[0],)))
        return features
