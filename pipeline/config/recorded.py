"""A config as a run's record holds it, and back."""

from collections.abc import Mapping
from typing import Any

from ...components.formats.upgrade import without_retired_keys
from .checking import check_config
from .documents import with_values
from .sections import Config

_DEPLOYMENT_SECTIONS = ("metadata", "kubeflow")  # They say where a run went, and change no result.


def config_for_record(config: Config, with_defaults: bool = False) -> dict[str, Any]:
    """The config as JSON data. Beam's arguments are left out, because they can hold passwords and tokens."""
    return config.model_dump(mode="json", exclude_defaults=not with_defaults, exclude={"beam": {"args"}})


def config_from_record(
    name: str, stated: Mapping[str, Any], resolved: Mapping[str, Any], overrides: Mapping[str, object]
) -> Config:
    """The config of a run called `name`, from its record's `config` and `resolved_config`, without `metadata`.

    A default that has changed since the run gets the value that it had then. `overrides` are by `section.key`.
    """
    document = without_retired_keys(stated) | {"name": name}
    document.pop("metadata", None)
    resolved_then = without_retired_keys(resolved)
    resolved_now = check_config(document).model_dump(mode="json")
    former_defaults = {}
    for section, values_now in resolved_now.items():
        if not isinstance(values_now, dict) or section in _DEPLOYMENT_SECTIONS:
            continue
        for key, value_then in resolved_then.get(section, {}).items():
            if key in values_now and values_now[key] != value_then:
                former_defaults[f"{section}.{key}"] = value_then
    return check_config(with_values(document, {**former_defaults, **overrides}))
