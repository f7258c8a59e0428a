"""A config as plain nested data, as YAML and a run's record hold it, addressed and compared by dotted keys."""

import json
from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]  # Unchecked: a stored one may be of another release.
Changes = dict[str, list[Any]]  # By dotted key, the value before and the value after.


def flatten_keys(document: Any, prefix: str = "") -> Settings:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    if not isinstance(document, Mapping):
        return {prefix: document}
    parts = (flatten_keys(value, f"{prefix}.{key}" if prefix else key) for key, value in document.items())
    return {key: value for part in parts for key, value in part.items()}


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    """A missing value is None."""
    old, new = flatten_keys(before), flatten_keys(after)
    return {key: [old.get(key), new.get(key)] for key in {**old, **new} if old.get(key) != new.get(key)}


def format_value(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:12] if len(text) == 64 and text.isalnum() else text


def value_at(document: Settings, key: str) -> Any:
    section, name = key.split(".")
    return document.get(section, {}).get(name)


def with_values(document: Settings, values: Settings) -> Settings:
    """A config's document with some `section.key`s set."""
    changed = dict(document)
    for key, value in values.items():
        section, name = key.split(".")
        changed[section] = {**changed.get(section, {}), name: value}
    return changed
