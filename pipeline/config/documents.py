"""A config as plain nested data, before it is checked. Only this folder uses it; others get a `Config`."""

import copy
from collections.abc import Mapping
from typing import Any

ConfigDocument = dict[str, Any]  # By section, then by key, as in the YAML.


def with_values(document: Mapping[str, Any], values: Mapping[str, object]) -> ConfigDocument:
    """A copy of `document` with `values` set. Their keys are dotted, as `data.path` and `data.tables.stores` are."""
    changed = copy.deepcopy(dict(document))
    for key, value in values.items():
        *parents, name = key.split(".", 2)
        section = changed
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value
    return changed
