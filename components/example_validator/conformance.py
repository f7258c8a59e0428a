"""Checks every row against a pinned schema."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2

from ..formats.anomalies import Anomaly
from ..formats.examples import ExamplesMetadata
from ..formats.schema import read_schema
from ..records.features import Feature
from ..records.reading import read_rows
from ..records.rows import Rows, Slots
from ..storage import files
from ..system.errors import ConfigError
from ..system.wording import counted, format_list, quoted
from ..workers.tasks import Workers

# By a schema's type, the kinds of feature that meet it. The first is its own.
_ACCEPTED_KINDS = {schema_pb2.FLOAT: ("float", "int64"), schema_pb2.INT: ("int64",), schema_pb2.BYTES: ("bytes",)}
_KIND_WORDS = {"float": "decimal numbers", "int64": "integers", "bytes": "text"}
# How many of the values outside a domain a message shows.
_MAX_EXAMPLES = 5
# Prefixes of the anomalies that are checked here on every row. TFDV's reports of them, on the sample, are dropped.
_CHECKED_EXACTLY = (
    "SCHEMA_",
    "UNEXPECTED_DATA_TYPE",
    "INVALID_FEATURE_SHAPE",
    "FEATURE_TYPE_LOW_FRACTION_PRESENT",
    "FEATURE_TYPE_LOW_NUMBER_VALUES",
    "FEATURE_TYPE_HIGH_NUMBER_VALUES",
    "FEATURE_TYPE_NOT_PRESENT",
    "FEATURE_TYPE_NO_VALUES",
    "ENUM_TYPE_UNEXPECTED_STRING_VALUES",
    "INT_TYPE_BIG_INT",
    "INT_TYPE_SMALL_INT",
    "FLOAT_TYPE_BIG_FLOAT",
    "FLOAT_TYPE_SMALL_FLOAT",
)


def read_pinned_schema(path: str) -> Any:
    """The `Schema` proto in a text file. Raises `ConfigError` if it does not parse or lists no feature."""
    try:
        schema = read_schema(path)
    except ValueError as error:
        where = f"{path}, line {str(error)[:200].rstrip('.')}"
        raise ConfigError(f"{where}. Fix the schema (evaluate.pinned_schema).") from None
    if not schema.feature:
        raise ConfigError(f"{path} lists no feature. `rowmill init --schema` writes a schema (evaluate.pinned_schema).")
    return schema


@dataclass(frozen=True)
class _Domain:
    """The values that a column may have: a list of texts, or a range of numbers. By default, any."""

    values: list[bytes] | None = None
    low: float = -math.inf
    high: float = math.inf

    def values_outside(self, rows: Rows, slots: Slots, name: str) -> pa.Array:
        if self == _Domain():
            return pa.array([], pa.float64())
        if self.values is not None:
            cells = rows.lists(slots, name).flatten()
            allowed = {*self.values, b""}  # Spaces around a category do not count.
            unknown = [value for value in cells.unique().to_pylist() if allowed.isdisjoint((value, value.strip()))]
            return cells.filter(pc.is_in(cells, pa.array(unknown, cells.type)))
        if slots.by_name[name].is_list:
            numbers = rows.items(slots, name)[0].to_numpy()
        else:
            numbers = rows.numbers(slots, name).ravel()
        return pa.array(numbers[(numbers < self.low) | (numbers > self.high)])


@dataclass
class _Violations:
    """The rows that lack a column, and its values outside the domain."""

    missing: int = 0
    outside: int = 0
    examples: list[Any] = field(default_factory=list)  # A few of those values, sorted.

    def add(self, missing: int, outside: int, examples: list[Any]) -> None:
        self.missing += missing
        self.outside += outside
        self.examples = sorted({*self.examples, *examples})[:_MAX_EXAMPLES]


def _count_violations(slots: Slots, domains: dict[str, _Domain], path: str) -> dict[str, _Violations]:
    """By column, those in one TFRecord file."""
    violations = {name: _Violations() for name in domains}
    for rows in read_rows(path, slots):
        for name, domain in domains.items():
            missing = int((~rows.present(slots, name).any(axis=0)).sum())
            outside = domain.values_outside(rows, slots, name)
            violations[name].add(missing, len(outside), outside.unique().slice(0, _MAX_EXAMPLES).to_pylist())
    return violations


def check_schema(schema: Any, examples: str, statistics: Mapping[str, Any], workers: Workers) -> list[Anomaly]:
    """How the records in the folder `examples` break a `Schema` proto.

    Columns, types, shapes, missing cells, vocabularies and ranges are checked on every row. TFDV checks all else on the
    `statistics`, which are by split, and None for an empty one.
    """
    table = ExamplesMetadata.load_or_infer(examples)
    features = {feature.name: feature for feature in table.features}
    pinned = {column.name: column for column in schema.feature}
    anomalies = list(_check_columns(features, pinned))
    failed = {anomaly.feature for anomaly in anomalies}  # Every column that the data lacks is among them.
    to_read = [features[name] for name, column in pinned.items() if not column.deprecated and name not in failed]
    domains = {feature.name: _domain(pinned[feature.name], schema, feature) for feature in to_read}

    violations = {name: _Violations() for name in domains}
    if to_read:
        paths = table.whole.paths(examples)
        work = functools.partial(_count_violations, Slots(to_read), domains)
        for in_shard in workers.map("Checking", work, paths, [files.size(path) for path in paths]):
            for name, counts in in_shard.items():
                violations[name].add(counts.missing, counts.outside, counts.examples)

    rows = table.whole.rows
    for name, counts in violations.items():
        anomalies += _check_presence(pinned[name], counts.missing, rows)
        allowed_share = 1 - pinned[name].distribution_constraints.min_domain_mass  # The proto's default mass is 1.
        if counts.outside > allowed_share * (rows - counts.missing):
            anomalies.append(_domain_anomaly(name, domains[name], counts))
    return anomalies + list(_check_with_tfdv(schema, to_read, statistics))


def _check_columns(features: dict[str, Feature], pinned: dict[str, Any]) -> Iterator[Anomaly]:
    """Finds new and absent columns, and those of another type or shape."""
    for name in features:
        if name not in pinned:
            text = f"The data has a column {name!r}, which the schema lacks."
            yield Anomaly("train", name, "SCHEMA_NEW_COLUMN", text)
    for name, column in pinned.items():
        if column.deprecated:
            continue
        accepted = _ACCEPTED_KINDS.get(column.type, tuple(_KIND_WORDS))
        if name not in features:
            yield Anomaly("train", name, "SCHEMA_MISSING_COLUMN", f"The data lacks the schema's column {name!r}.")
        elif features[name].kind not in accepted:
            text = f"{name!r} holds {_KIND_WORDS[features[name].kind]}, and the schema says {_KIND_WORDS[accepted[0]]}."
            yield Anomaly("train", name, "UNEXPECTED_DATA_TYPE", text)
        else:
            yield from _check_shape(features[name], column)


def _check_shape(feature: Feature, pinned: Any) -> Iterator[Anomaly]:
    name = feature.name
    if feature.is_list:
        if pinned.HasField("shape"):
            text = f"{name!r} holds lists of varying length, and the schema gives it a shape."
            yield Anomaly("train", name, "INVALID_FEATURE_SHAPE", text)
        return
    min_size = pinned.value_count.min
    max_size = pinned.value_count.max or math.inf
    if pinned.HasField("shape"):
        min_size = max_size = math.prod(dimension.size for dimension in pinned.shape.dim)
    if not min_size <= feature.size <= max_size:
        text = f"{name!r} has {counted(feature.size, 'value')} in a row, and the schema says {min_size or max_size}."
        yield Anomaly("train", name, "INVALID_FEATURE_SHAPE", text)


def _check_presence(pinned: Any, missing: int, rows: int) -> Iterator[Anomaly]:
    min_share = pinned.presence.min_fraction
    is_too_rare = rows - missing < min_share * rows
    is_wrongly_empty = missing == rows and pinned.presence.min_count
    if not missing or not (is_too_rare or is_wrongly_empty):
        return
    if min_share == 1:
        allowed = "none"
    elif min_share:
        allowed = f"at most {1 - min_share:.1%}"
    else:
        allowed = "not all"
    text = f"{pinned.name!r} is missing in {counted(missing, 'row')} of {rows:,}, and the schema allows {allowed}."
    yield Anomaly("train", pinned.name, "FEATURE_TYPE_LOW_FRACTION_PRESENT", text)


def _domain(pinned: Any, schema: Any, feature: Feature) -> _Domain:
    """What the schema's feature `pinned` allows. A domain that is for another type than the data's allows anything."""
    kind = pinned.WhichOneof("domain_info")
    if kind in ("domain", "string_domain") and feature.kind == "bytes":
        texts = pinned.string_domain
        if kind == "domain":
            texts = next((domain for domain in schema.string_domain if domain.name == pinned.domain), None)
        if texts is None:
            raise ConfigError(f"evaluate.pinned_schema: there is no string_domain {pinned.domain!r}. Add it.")
        return _Domain([value.encode() for value in texts.value] or None)
    if kind in ("int_domain", "float_domain") and feature.kind != "bytes":
        numbers = getattr(pinned, kind)
        low = numbers.min if numbers.HasField("min") else -math.inf
        high = numbers.max if numbers.HasField("max") else math.inf
        return _Domain(None, low, high)
    return _Domain()


def _domain_anomaly(name: str, domain: _Domain, violations: _Violations) -> Anomaly:
    count = counted(violations.outside, "value")
    examples = violations.examples
    if domain.values is not None:
        text = f"{name!r} has {count} that the schema does not list: {format_list(map(quoted, examples))}."
        return Anomaly("train", name, "ENUM_TYPE_UNEXPECTED_STRING_VALUES", text)
    numbers = format_list(f"{np.float32(value):g}" for value in examples)
    text = f"{name!r} has {count} outside the schema's range of {domain.low:g} to {domain.high:g}, such as {numbers}."
    if examples[-1] > domain.high:
        return Anomaly("train", name, "FLOAT_TYPE_BIG_FLOAT", text)
    return Anomaly("train", name, "FLOAT_TYPE_SMALL_FLOAT", text)


def _check_with_tfdv(schema: Any, features: list[Feature], statistics: Mapping[str, Any]) -> Iterator[Anomaly]:
    """What TFDV finds in the `features` and in the training split as a whole, apart from what was checked exactly."""
    import tensorflow_data_validation as tfdv

    names = {feature.name for feature in features}
    lists = {feature.name for feature in features if feature.is_list}
    for split, of_split in statistics.items():
        if not of_split:
            continue
        result = tfdv.validate_statistics(of_split, schema)
        infos = list(result.anomaly_info.values())
        if split == "train":
            infos.append(result.dataset_anomaly_info)
        for info in sorted(infos, key=lambda info: list(info.path.step)):
            name = "".join(info.path.step)
            if name and name not in names:
                continue
            where = f"In {name!r} of the {split} split" if name else f"In the {split} split"
            for reason in info.reason:
                kind = anomalies_pb2.AnomalyInfo.Type.Name(reason.type)
                is_list_length = name in lists and kind.endswith("_NUMBER_VALUES")  # Only TFDV checks that.
                if is_list_length or not kind.startswith(_CHECKED_EXACTLY):
                    yield Anomaly(split, name, kind, f"{where}: {reason.description.rstrip('.')}.")
