"""Works out the features of TFRecords that come with no description, from a sample of their records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from .features import Feature, FeatureType

_TYPES: dict[str, FeatureType] = {"bytes_list": "text", "float_list": "float", "int64_list": "integer"}
_UNSEEN: tuple[FeatureType, int] = ("float", 1)


@cache
def _example_class() -> Any:
    """`tf.train.Example`, declared here because TensorFlow takes seconds to import."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="rowmill_example.proto", syntax="proto3")

    def declare(name: str, *fields: tuple[str, int | str, bool]) -> None:
        message = file.message_type.add(name=name)
        for number, (field_name, holds, repeated) in enumerate(fields, 1):
            kind: dict[str, Any] = {"type": holds} if isinstance(holds, int) else {"type": 11, "type_name": holds}
            message.field.add(name=field_name, number=number, label=3 if repeated else 1, **kind)

    scalar = descriptor_pb2.FieldDescriptorProto
    declare("Bytes", ("value", scalar.TYPE_BYTES, True))
    declare("Floats", ("value", scalar.TYPE_FLOAT, True))
    declare("Ints", ("value", scalar.TYPE_INT64, True))
    declare("Lists", ("bytes_list", "Bytes", False), ("float_list", "Floats", False), ("int64_list", "Ints", False))
    declare("Entry", ("key", scalar.TYPE_STRING, False), ("value", "Lists", False))
    declare("Features", ("feature", "Entry", True))
    declare("Example", ("features", "Features", False))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def parse_example(record: bytes) -> dict[str, tuple[FeatureType | None, Any]] | None:
    """Each feature's type and values, with no type where it has no values. None if the record is no Example."""
    from google.protobuf.message import DecodeError

    try:
        example = _example_class().FromString(record)
    except (DecodeError, UnicodeDecodeError):
        return None
    parsed: dict[str, tuple[FeatureType | None, Any]] = {}
    for entry in example.features.feature:
        lists = [(_TYPES[kind.name], held.value) for kind, held in entry.value.ListFields() if len(held.value)]
        parsed[entry.key] = lists[0] if lists else (None, ())
    return parsed


@dataclass
class FeatureSurvey:
    """The types and lengths seen for each feature, in the order first seen."""

    seen: dict[str, list[tuple[FeatureType, int]]] = field(default_factory=dict)

    def add(self, examples: Iterable[dict[str, tuple[FeatureType | None, Any]]]) -> None:
        for example in examples:
            for name, (kind, values) in example.items():
                forms = self.seen.setdefault(name, [])
                if kind and (kind, len(values)) not in forms:
                    forms.append((kind, len(values)))

    def features(self) -> list[Feature]:
        """The features by name, each of the type first seen: a writer's map has no order of its own."""
        features = []
        for name, forms in sorted(self.seen.items()):
            kind, size = forms[0] if forms else _UNSEEN
            varies = sum(other == kind for other, _ in forms) > 1
            features.append(Feature(name, kind, () if varies or size == 1 else (size,), is_list=varies))
        return features
