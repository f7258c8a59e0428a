"""Checks every row against a pinned schema."""

import math
from collections import Counter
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

_ACCEPTS = {schema_pb2.FLOAT: ("float", "int64"), schema_pb2.INT: ("int64",), schema_pb2.BYTES: ("bytes",)}
_WORDS = {"float": "decimal numbers", "int64": "integers", "bytes": "text"}


def read_pinned_schema(path: str) -> Any:
    try:
        schema = read_schema(path)
    except ValueError as error:
        where = f"{path}, line {str(error)[:200].rstrip('.')}"
        raise ConfigError(f"{where}. Mend the schema (evaluate.pinned_schema).") from None
    if not schema.feature:
        raise ConfigError(f"{path} lists no feature. `rowmill init --schema` writes a schema (evaluate.pinned_schema).")
    return schema


@dataclass(frozen=True)
class _Rule:
    values: list[bytes] | None = None
    low: float = -math.inf
    high: float = math.inf


@dataclass
class _Breaches:
    missing: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    seen: dict[str, list[Any]] = field(default_factory=dict)  # A few of the values that are outside.

    def note(self, name: str, count: int, values: list[Any]) -> None:
        self.outside[name] += count
        self.seen[name] = sorted({*self.seen.get(name, ()), *values})[:5]


@dataclass(frozen=True)
class _CheckShard:
    slots: Slots
    rules: dict[str, _Rule]

    def __call__(self, path: str) -> _Breaches:
        breaches = _Breaches()
        for rows in read_rows(path, self.slots):
            for name, rule in self.rules.items():
                breaches.missing[name] += int((~rows.present(self.slots, name).any(axis=0)).sum())
                if rule != _Rule() and len(outside := self._outside(rows, name, rule)):
                    breaches.note(name, len(outside), outside.unique().slice(0, 5).to_pylist())
        return breaches

    def _outside(self, rows: Rows, name: str, rule: _Rule) -> pa.Array:
        if rule.values is None:
            is_list = self.slots.by_name[name].is_list
            values = rows.items(self.slots, name)[0].to_numpy() if is_list else rows.numbers(self.slots, name).ravel()
            return pa.array(values[(values < rule.low) | (values > rule.high)])
        cells = rows.lists(self.slots, name).flatten()
        allowed = {*rule.values, b""}  # Spaces around a category do not count.
        strange = [value for value in cells.unique().to_pylist() if allowed.isdisjoint((value, value.strip()))]
        return cells.filter(pc.is_in(cells, pa.array(strange, cells.type)))


def check_schema(schema: Any, examples: str, statistics: Mapping[str, Any], workers: Workers) -> list[Anomaly]:
    """Columns, types, shapes, gaps, vocabularies and ranges are checked exactly, and all else by TFDV on the sample."""
    table = ExamplesMetadata.load_or_infer(examples)
    features, pinned = {feature.name: feature for feature in table.features}, {one.name: one for one in schema.feature}
    anomalies = list(_columns(features, pinned))
    wanted = [name for name in pinned if name in features and name not in {one.feature for one in anomalies}]
    wanted = [name for name in wanted if not pinned[name].deprecated]
    rules = {name: _rule(pinned[name], schema, features[name]) for name in wanted}
    work = _CheckShard(Slots([features[name] for name in wanted]), rules)
    total, rows, paths = _Breaches(), table.whole.rows, table.whole.paths(examples)
    for breaches in workers.map("Checking", work, paths, [files.size(path) for path in paths]) if rules else ():
        total.missing += breaches.missing
        for name, values in breaches.seen.items():
            total.note(name, breaches.outside[name], values)
    for name, rule in rules.items():
        presence, missing = pinned[name].presence, total.missing[name]
        least = presence.min_fraction
        if missing and (rows - missing < least * rows or (missing == rows and presence.min_count)):
            allowed = "none" if least == 1 else f"at most {1 - least:.1%}" if least else "not all"
            text = f"{name!r} is missing in {counted(missing, 'row')} of {rows:,}, and the schema allows {allowed}."
            anomalies.append(Anomaly("train", name, "FEATURE_TYPE_LOW_FRACTION_PRESENT", text))
        if total.outside[name] > (1 - _least_mass(pinned[name])) * (rows - missing):
            anomalies.append(_outside(name, rule, total))
    return anomalies + list(_by_tfdv(schema, [features[name] for name in wanted], statistics))


def _least_mass(pinned: Any) -> float:
    return pinned.distribution_constraints.min_domain_mass if pinned.HasField("distribution_constraints") else 1.0


def _columns(features: dict[str, Feature], pinned: dict[str, Any]) -> Iterator[Anomaly]:
    for name in (name for name in features if name not in pinned):
        yield Anomaly("train", name, "SCHEMA_NEW_COLUMN", f"The data has a column {name!r}, which the schema lacks.")
    for name, own in ((name, own) for name, own in pinned.items() if not own.deprecated):
        if not (feature := features.get(name)):
            yield Anomaly("train", name, "SCHEMA_MISSING_COLUMN", f"The data lacks the schema's column {name!r}.")
        elif feature.kind not in (accepted := _ACCEPTS.get(own.type, tuple(_WORDS))):
            text = f"{name!r} holds {_WORDS[feature.kind]}, and the schema says {_WORDS[accepted[0]]}."
            yield Anomaly("train", name, "UNEXPECTED_DATA_TYPE", text)
        elif feature.is_list:
            if own.HasField("shape"):
                text = f"{name!r} holds lists of varying length, and the schema gives it a shape."
                yield Anomaly("train", name, "INVALID_FEATURE_SHAPE", text)
        else:
            size = math.prod(dimension.size for dimension in own.shape.dim)
            count = own.value_count
            least, most = (size, size) if own.HasField("shape") else (count.min, count.max or math.inf)
            if not least <= feature.size <= most:
                text = f"{name!r} has {counted(feature.size, 'value')} in a row, and the schema says {least or most}."
                yield Anomaly("train", name, "INVALID_FEATURE_SHAPE", text)


def _rule(pinned: Any, schema: Any, feature: Feature) -> _Rule:
    kind = pinned.WhichOneof("domain_info")
    if kind in ("domain", "string_domain") and feature.kind == "bytes":
        named = [domain for domain in schema.string_domain if domain.name == pinned.domain]
        if kind == "domain" and not named:
            raise ConfigError(f"evaluate.pinned_schema: there is no string_domain {pinned.domain!r}. Add it.")
        values = (named[0] if kind == "domain" else pinned.string_domain).value
        return _Rule([value.encode() for value in values] or None)
    if kind in ("int_domain", "float_domain") and feature.kind != "bytes":
        domain = getattr(pinned, kind)
        low = domain.min if domain.HasField("min") else -math.inf
        return _Rule(None, low, domain.max if domain.HasField("max") else math.inf)
    return _Rule()


def _outside(name: str, rule: _Rule, total: _Breaches) -> Anomaly:
    count = counted(total.outside[name], "value")
    if rule.values is not None:
        text = f"{name!r} has {count} that the schema does not list: {format_list(map(quoted, total.seen[name]))}."
        return Anomaly("train", name, "ENUM_TYPE_UNEXPECTED_STRING_VALUES", text)
    seen = format_list(f"{np.float32(value):g}" for value in total.seen[name])
    text = f"{name!r} has {count} outside the schema's range of {rule.low:g} to {rule.high:g}, such as {seen}."
    kind = "FLOAT_TYPE_BIG_FLOAT" if total.seen[name][-1] > rule.high else "FLOAT_TYPE_SMALL_FLOAT"
    return Anomaly("train", name, kind, text)


_CHECKED_EXACTLY = (
    *("SCHEMA_", "UNEXPECTED_DATA_TYPE", "INVALID_FEATURE_SHAPE", "FEATURE_TYPE_LOW_FRACTION_PRESENT"),
    *("FEATURE_TYPE_LOW_NUMBER_VALUES", "FEATURE_TYPE_HIGH_NUMBER_VALUES", "FEATURE_TYPE_NOT_PRESENT"),
    *("FEATURE_TYPE_NO_VALUES", "ENUM_TYPE_UNEXPECTED_STRING_VALUES", "INT_TYPE_BIG_INT", "INT_TYPE_SMALL_INT"),
    *("FLOAT_TYPE_BIG_FLOAT", "FLOAT_TYPE_SMALL_FLOAT"),
)


def _by_tfdv(schema: Any, features: list[Feature], statistics: Mapping[str, Any]) -> Iterator[Anomaly]:
    import tensorflow_data_validation as tfdv

    wanted, lists = {one.name for one in features}, {one.name for one in features if one.is_list}
    for split, own in statistics.items():
        found = tfdv.validate_statistics(own, schema)
        infos = [*found.anomaly_info.values(), *([found.dataset_anomaly_info] if split == "train" else [])]
        for info in sorted(infos, key=lambda info: list(info.path.step)):
            name = "".join(info.path.step)
            for reason in info.reason if name in wanted or not name else ():
                kind = anomalies_pb2.AnomalyInfo.Type.Name(reason.type)
                if not kind.startswith(_CHECKED_EXACTLY) or (name in lists and kind.endswith("_NUMBER_VALUES")):
                    where = f"In {name!r} of the {split} split" if name else f"In the {split} split"
                    yield Anomaly(split, name, kind, f"{where}: {reason.description.rstrip('.')}.")
