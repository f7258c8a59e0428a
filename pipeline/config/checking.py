"""Checks a config, and explains a wrong key in a sentence."""

import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ...components.formats.upgrade import RETIRED_KEYS
from ...components.system.errors import ConfigError
from ...components.system.options import Options
from ...components.system.wording import close_match
from .documents import with_values
from .sections import Config

_MAX_SHOWN_CHARACTERS = 200  # Of a wrong value, so that the message stays readable.
# What pydantic puts in an error's location to say which member of a union it tried.
_UNION_MEMBER = re.compile(r"(dict|literal|list|function-\w+)\[|\[key\]$|constrained-\w+$")
_SCALAR_MEMBERS = ("bool", "int", "float", "str")


@dataclass(frozen=True)
class _Nested:
    """The section that a field holds, if it holds one."""

    section: type[Options] | None = None
    is_by_name: bool = False  # It holds one for each name that the user gives, as `data.columns` does.


def check_config(document: Mapping[str, Any], origin: str = "", overridden: Sequence[str] = ()) -> Config:
    """The `Config` of plain nested data, with its paths as they are given. Raises `ConfigError` for a wrong key.

    The error names the file `origin`, unless its key is one of those `overridden`.
    """
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        error = _most_specific(invalid.errors())
    keys, section = _locate(error["loc"])
    message = _explain(error, keys, section)
    if origin and not ".".join(keys).startswith(tuple(overridden)):
        message = f"{origin}: {message}"
    raise ConfigError(message)


def with_overrides(config: Config, values: Mapping[str, object]) -> Config:
    """A checked copy of `config` with `values` set. Their keys have the form `section.key`."""
    return check_config(with_values(config.stated, values))


def config_keys(section: type[Options] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key, such as `data.columns.<name>.type`, with its pydantic field."""
    for name, field in section.model_fields.items():
        nested = _nested_in(field.annotation)
        if nested.section is None:
            yield prefix + name, field
        elif nested.is_by_name:
            yield prefix + name, field
            yield from config_keys(nested.section, f"{prefix}{name}.<name>.")
        else:
            yield from config_keys(nested.section, f"{prefix}{name}.")


def shortened(text: str) -> str:
    """A user's value, cut to a length that a message can show."""
    if len(text) <= _MAX_SHOWN_CHARACTERS:
        return text
    return text[:_MAX_SHOWN_CHARACTERS] + "…"


def _most_specific(errors: Sequence[Any]) -> Any:
    """The deepest error of the first wrong key. A value that fits no member of a union has an error for each."""
    first_key = errors[0]["loc"][:2]
    of_first_key = [error for error in errors if error["loc"][:2] == first_key]
    return max(of_first_key, key=lambda error: len(error["loc"]))


def _explain(error: Any, keys: list[str], section: type[Options]) -> str:
    """The message for a pydantic error at the path `keys`, whose last key lies in `section`."""
    key = ".".join(keys) or "the config"
    may_hold_password = key in ("metadata", "beam") or key.startswith("kubeflow.secrets")
    if may_hold_password:
        given = f"a {type(error['input']).__name__}"
    else:
        given = shortened(repr(error["input"]))
    if key in RETIRED_KEYS:
        return f"{key} has been retired. {RETIRED_KEYS[key]}"
    if error["type"] == "extra_forbidden":
        return f"{key} is not a config key. {_advice_for_unknown(keys, section)}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}."
    if key.startswith("beam.args"):  # Its value may hold a password too.
        return "beam.args should be a list of texts, such as [--runner=PortableRunner]."
    if error["type"] == "missing":
        return f"{key} is not set. Add it."
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} should hold keys and their values, and holds {given}."
    if error["type"] == "string_pattern_mismatch":
        return f"{key} should be up to 63 letters, digits, points and dashes, and is {given}."
    requirement = error["msg"].removeprefix("Input ").removeprefix("Value ")
    return f"{key} {requirement}, and is {given}."


def _advice_for_unknown(keys: list[str], section: type[Options]) -> str:
    """Offers a key of the same name in another section, or else a close match in this one."""
    *parents, name = keys
    for key, _ in config_keys():
        if key.endswith(f".{name}") and "<name>" not in key:
            return f"Did you mean {key}?"
    # Only the last parts are compared, as the shared section would make any two keys look alike.
    match = close_match(name, section.model_fields)
    if match:
        return f"Did you mean {'.'.join([*parents, match])}?"
    return "Remove it, or look up the valid keys in docs/config.md."


def _nested_in(annotation: Any) -> _Nested:
    members = typing.get_args(annotation)
    if not members and isinstance(annotation, type) and issubclass(annotation, Options):
        return _Nested(annotation)
    for member in members:
        nested = _nested_in(member)
        if nested.section:
            return _Nested(nested.section, nested.is_by_name or typing.get_origin(annotation) is dict)
    return _Nested()


def _locate(location: Sequence[object]) -> tuple[list[str], type[Options]]:
    """The config keys in the location of a pydantic error, and the section that the last of them lies in."""
    keys: list[str] = []
    section: type[Options] = Config
    below = _Nested(Config)  # What the keys so far lead to.
    for part in map(str, location):
        if _UNION_MEMBER.match(part) or (below.section is None and part in _SCALAR_MEMBERS):
            continue
        keys.append(part)
        if below.section is None or below.is_by_name:  # The part is a list's index, or a name of the user's.
            below = _Nested(below.section)
            continue
        section = below.section
        below = _Nested()
        if part in section.model_fields:
            below = _nested_in(section.model_fields[part].annotation)
    return keys, section
