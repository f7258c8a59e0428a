"""Reads and compares nested JSON data, such as a recorded config, by dotted keys such as `train.epochs`."""

import json
from collections.abc import Mapping
from typing import Any

Changes = dict[str, list[Any]]  # By dotted key, the value before and the value after.
_SHA256_DIGITS = 64
_SHOWN_DIGITS = 12  # Enough to tell two hashes apart by eye.


def flatten_keys(nested: Any, prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. Lists are values, and an empty mapping leaves no key."""
    if not isinstance(nested, Mapping):
        return {prefix: nested}
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if prefix:
            key = f"{prefix}.{key}"
        flat |= flatten_keys(value, key)
    return flat


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    """The dotted keys whose values differ, each with both values. A missing value counts as None."""
    old = flatten_keys(before)
    new = flatten_keys(after)
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def format_value(value: Any) -> str:
    """A value as a message shows it: `unset` for None, text as it is, a hash shortened, and anything else as JSON."""
    if value is None:
        return "unset"
    if isinstance(value, str):
        text = value
    else:
        text = json.dumps(value, ensure_ascii=False)
    if len(text) == _SHA256_DIGITS and text.isalnum():
        return text[:_SHOWN_DIGITS]
    return text
