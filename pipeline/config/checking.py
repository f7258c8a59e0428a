"""Checks a config, and explains a wrong key in a sentence."""

import re
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from ...components.formats.upgrade import RETIRED_KEYS
from ...components.system.errors import ConfigError
from ...components.system.options import Options
from ...components.system.wording import nearest
from .dotted_keys import Settings, with_values
from .sections import Config


def check_config(document: Settings, origin: str = "", overridden: Sequence[str] = ()) -> Config:
    """An error names the file `origin`, unless its key is one of those `overridden`."""
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        # A value that fits no member of a union has an error for each, and the deepest is the most telling.
        errors = [error for error in invalid.errors() if error["loc"][:2] == invalid.errors()[0]["loc"][:2]]
        error = max(errors, key=lambda error: len(error["loc"]))
        is_from_file = origin and not ".".join(_follow(error["loc"])[0]).startswith(tuple(overridden))
        raise ConfigError((f"{origin}: " if is_from_file else "") + _explain(error)) from None


def _explain(error: Any) -> str:
    keys, model = _follow(error["loc"])
    key = ".".join(keys) or "the config"
    given = text if len(text := repr(error["input"])) <= 200 else text[:200] + "…"
    if key in ("metadata", "beam") or key.startswith("kubeflow.secrets"):  # Its value may hold a password.
        given = f"a {type(error['input']).__name__}"
    if key in RETIRED_KEYS:
        return f"{key} has been retired. {RETIRED_KEYS[key]}"
    if error["type"] == "extra_forbidden":
        valid = [".".join([*keys[:-1], name]) for name in model.model_fields]
        elsewhere = [name for name, _ in config_keys() if name.endswith(f".{keys[-1]}") and "<" not in name]
        return f"{key} is not a config key. Did you mean {elsewhere[0] if elsewhere else nearest(key, valid)}?"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}."
    if key.startswith("beam.args"):  # Its value may hold a password.
        return "beam.args should be a list of texts, such as [--runner=PortableRunner]."
    if error["type"] == "missing":
        return f"{key} is not set. Add it."
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} should hold keys and their values, and holds {given}."
    if error["type"] == "string_pattern_mismatch":
        return f"{key} should be up to 63 letters, digits, points and dashes, and is {given}."
    return f"{key} {error['msg'].removeprefix('Input ').removeprefix('Value ')}, and is {given}."


def _section_in(annotation: Any) -> tuple[Any, bool]:
    """The section that a field holds, if any, and whether it holds one for each of the user's names."""
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, Options):
        return annotation, False
    for member in typing.get_args(annotation):
        if (found := _section_in(member))[0]:
            return found[0], found[1] or typing.get_origin(annotation) is dict
    return None, False


def _follow(location: tuple[Any, ...]) -> tuple[list[str], Any]:
    """The keys in an error's location, without pydantic's names for members of unions, and the last key's section."""
    keys: list[str] = []
    owner: Any = Config
    section: Any = Config
    takes_name = False
    for part in map(str, location):
        if re.match(r"(dict|literal|list|function-\w+)\[|\[key\]$|constrained-\w+$", part) or (
            section is None and part in ("bool", "int", "float", "str")
        ):
            continue
        keys.append(part)
        if takes_name or section is None:
            takes_name = False
            continue
        owner = section
        section, takes_name = (
            _section_in(section.model_fields[part].annotation) if part in section.model_fields else (None, False)
        )
    return keys, owner


def config_keys(section: Any = Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key with its pydantic field, such as `data.columns.<name>.type`."""
    for name, field in section.model_fields.items():
        inner, by_name = _section_in(field.annotation)
        if inner is None or by_name:
            yield prefix + name, field
        if inner:
            yield from config_keys(inner, f"{prefix}{name}.{'<name>.' if by_name else ''}")


def with_overrides(config: Config, values: Settings) -> Config:
    """The config with some `section.key`s set."""
    return check_config(with_values(config.stated, values))
