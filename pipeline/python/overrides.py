"""Turns the Python values of `pipeline.run`'s `overrides` and `label` into what a config holds."""

import datetime
import json
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

from ...components.tables.frames import column_name, describe_type
from ..config.sections import Config
from .arguments import ArgumentError

# JSON may hold these characters as they are, but YAML takes them for line ends or refuses them.
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def by_dotted_key(overrides: Mapping[str, Any]) -> dict[str, object]:
    """The overrides with each whole section split into its keys, so that it adds to the config's own section."""
    values: dict[str, object] = {}
    for key, value in overrides.items():
        if not isinstance(key, str) or "=" in key:
            raise ArgumentError(f"overrides: {key!r} is no config key. Write them as {{'train.epochs': 5}}.")
        if key in Config.model_fields and isinstance(value, Mapping):
            values |= by_dotted_key({f"{key}.{name}": item for name, item in value.items()})
        else:
            values[key] = value
    return values


def as_yaml(key: str, value: Any) -> str:
    """The value of the config key `key` as one line of YAML. Raises `ArgumentError` if YAML cannot hold it."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=_as_plain_value)
    except (TypeError, ValueError) as error:
        advice = "Write it as in a YAML config: text, numbers, lists and dicts."
        raise ArgumentError(f"overrides: {key} cannot be recorded, as {error}. {advice}") from None
    return _NOT_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _as_plain_value(value: Any) -> Any:
    """A path, a date, a range, or a NumPy scalar or vector, in types that JSON has."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist") and getattr(value, "ndim", 2) < 2:
        return value.tolist()
    raise TypeError(f"it is or holds {describe_type(value)}")


def label_names(label: Any, source: Any) -> list[str]:
    """The columns that `label` names. A tuple is several, unless the frame `source` has levels of columns."""
    has_levels = getattr(getattr(source, "columns", None), "nlevels", 1) > 1
    is_list = isinstance(label, list) or describe_type(label) == "a pandas Index"
    labels = [label]
    if is_list or (isinstance(label, tuple) and not has_levels):
        labels = list(label)
    if not labels or not all(map(_can_name_a_column, labels)):
        raise ArgumentError(
            f"pipeline.run: label should be the name of a column, or a list of names, and is {describe_type(label)}. "
            "Values go in the frame, as in pipeline.run(X.assign(y=y), label='y')."
        )
    return [column_name(name) for name in labels]


def _can_name_a_column(value: Any) -> bool:
    return isinstance(value, str | numbers.Real | tuple) and not isinstance(value, bool)
