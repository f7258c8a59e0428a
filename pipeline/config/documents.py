"""A config as plain nested data, before it is checked. Only this folder uses it; others get a `Config`."""

from collections.abc import Mapping
from typing import Any

ConfigDocument = dict[str, Any]  # By section, then by key, as in the YAML.


def with_values(document: Mapping[str, Any], values: Mapping[str, object]) -> ConfigDocument:
    """A copy of `document` with `values` set. Their keys have the form `section.key`."""
    changed = dict(document)
    for key, value in values.items():
        section, name = key.split(".")
        changed[section] = {**changed.get(section, {}), name: value}
    return changed
