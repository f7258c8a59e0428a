"""Checks a config, and explains a wrong key in a sentence."""

import contextlib
import fnmatch
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ...components.formats.upgrade import RETIRED_KEYS
from ...components.system.errors import ConfigError
from ...components.system.options import Options
from ...components.system.wording import clipped, close_match
from .documents import with_values
from .sections import Config

MAX_SHOWN_CHARACTERS = 200  # Of a wrong value, so that the message stays readable.


def check_config(document: Mapping[str, Any], origin: str = "", overridden: Sequence[str] = ()) -> Config:
    """The `Config` of plain nested data, with its paths as they are given. Raises `ConfigError` for a wrong key.

    The error names the file `origin`, unless its key is one of those `overridden`.
    """
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        error = _most_specific(invalid.errors())
    keys = _keys_of(error, document)
    message = _explain(error, keys)
    if origin and not ".".join(keys).startswith(tuple(overridden)):
        message = f"{origin}: {message}"
    raise ConfigError(message)


def with_overrides(config: Config, values: Mapping[str, object]) -> Config:
    """A checked copy of `config` with `values` set. Their keys have the form `section.key`."""
    return check_config(with_values(config.stated, values))


def config_keys(section: type[Options] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key, such as `data.columns.<name>.type`, with its pydantic field."""
    for name, field in section.model_fields.items():
        nested, placeholder = next(_sections_in(field.annotation), (None, ""))
        if not nested or placeholder:
            yield prefix + name, field
        if nested:
            yield from config_keys(nested, f"{prefix}{name}.{placeholder}")


def _sections_in(annotation: Any, placeholder: str = "") -> Iterator[tuple[type[Options], str]]:
    """The sections in a field's type, each with `<name>.` if the field holds one for each name that the user gives."""
    members = typing.get_args(annotation)
    if not members and isinstance(annotation, type) and issubclass(annotation, Options):
        yield annotation, placeholder
    if typing.get_origin(annotation) is dict:
        placeholder = "<name>."
    for member in members:
        yield from _sections_in(member, placeholder)


def _most_specific(errors: Sequence[Any]) -> Any:
    """The deepest error of the first wrong key. A value that fits no member of a union has an error for each."""
    first_key = errors[0]["loc"][:2]
    of_first_key = [error for error in errors if error["loc"][:2] == first_key]
    return max(of_first_key, key=lambda error: len(error["loc"]))


def _keys_of(error: Any, document: Any) -> list[str]:
    """The keys that lead to a pydantic error. Its location also names members of unions, which the document lacks."""
    keys = []
    for part in error["loc"]:
        if isinstance(document, Mapping | list):
            with contextlib.suppress(LookupError, TypeError):
                document = document[part]
                keys.append(str(part))
    if error["type"] == "missing":
        keys.append(error["loc"][-1])
    return keys


def _explain(error: Any, keys: list[str]) -> str:
    """The message for a pydantic error at the path `keys`."""
    key = ".".join(keys) or "the config"
    may_hold_password = key in ("metadata", "beam") or key.startswith("kubeflow.secrets")
    if may_hold_password:
        given = f"a {type(error['input']).__name__}"
    else:
        given = clipped(repr(error["input"]), MAX_SHOWN_CHARACTERS)
    if key in RETIRED_KEYS:
        return f"{key} has been retired. {RETIRED_KEYS[key]}"
    if error["type"] == "extra_forbidden":
        return f"{key} is not a config key. {_advice_for_unknown(keys)}"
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


def _advice_for_unknown(keys: list[str]) -> str:
    """Offers a key of the same name in another section, or else a close match in this one."""
    *parents, name = keys
    neighbours = []
    for key, _ in config_keys():
        if key.endswith(f".{name}") and "<name>" not in key:
            return f"Did you mean {key}?"
        parts = key.replace("<name>", "*").split(".")
        if len(parts) >= len(keys) and all(map(fnmatch.fnmatchcase, parents, parts)):
            neighbours.append(parts[len(parents)])
    match = close_match(name, neighbours)
    if match:
        return f"Did you mean {'.'.join([*parents, match])}?"
    return "Remove it, or look up the valid keys in docs/config.md."
