"""Reads a config from YAML, with overrides."""

import copy
import csv
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ...components.system.errors import ConfigError
from ...components.system.wording import clipped, format_bytes
from .checking import MAX_SHOWN_CHARACTERS, check_config
from .documents import ConfigDocument
from .paths import make_paths_absolute
from .sections import Config
from .yaml_reading import MAX_BYTES, MAX_LEVELS, YamlLimitError, parse_yaml

# What a message leaves out of an override: a URL's user and query, and whatever follows `password=`.
_SECRET = re.compile(r"(?<=://).*[@?].*|password\s*=.*", re.IGNORECASE | re.DOTALL)


def load_config(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """Reads and checks a YAML file or a mapping. `overrides` are `key.path=value`, as `--set` takes them.

    Paths in a file are relative to that file, and all others to the current folder. Raises `RowmillError`.
    """
    if isinstance(source, Mapping):
        origin = ""
        document = copy.deepcopy(dict(source))
    else:
        origin = os.fspath(source)
        document = _read_file(origin)
    document = {key: value for key, value in document.items() if value is not None}
    make_paths_absolute(document, os.path.dirname(origin))
    for override in overrides:
        _apply_override(document, override)
    make_paths_absolute(document, ".")
    overridden_keys = [override.partition("=")[0] for override in overrides]
    return check_config(document, origin, overridden_keys)


def _read_file(path: str) -> ConfigDocument:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path} is over {format_bytes(MAX_BYTES)}, which no config may be. Check the path.")
    try:
        document = parse_yaml(text)
    except yaml.YAMLError as error:
        place = path
        mark = getattr(error, "problem_mark", None)
        if mark:
            place += f", line {mark.line + 1}"
        problem = getattr(error, "problem", "this is not UTF-8 text")
        raise ConfigError(f"{place}: {problem}. Fix the YAML.") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} should hold sections such as `data:`. `rowmill init` writes an example.")
    return document


def _apply_override(document: ConfigDocument, override: str) -> None:
    """Sets one `key.path=value` in `document`, and makes the sections that lead to it."""
    path, equals, text = override.partition("=")
    flag = "--set " + clipped(_SECRET.sub("…", override), MAX_SHOWN_CHARACTERS)
    if not equals or not path or path.count(".") >= MAX_LEVELS or re.search(r"[\0\r\n]", path):
        raise ConfigError(f"{flag}: write it as key.path=value, such as train.epochs=5.")
    value = _parse_value(text, flag)
    *parents, key = next(csv.reader([path], delimiter="."))  # A name with a point in it goes in double quotes.
    section = document
    for depth, name in enumerate(parents):
        child = section.get(name)
        is_column_shorthand = isinstance(child, str) and depth == 2 and parents[1] == "columns"  # As `zip: text`.
        if is_column_shorthand and parents[0] == "data":
            section[name] = {"type": child}
        elif is_column_shorthand:
            section[name] = {"method": child}
        elif not isinstance(child, dict):
            section[name] = {}
        section = section[name]
    section[key] = value


def _parse_value(text: str, flag: str) -> Any:
    """An override's value. It is YAML, but a lone sign other than YAML's null, such as `|`, stands for itself."""
    if len(text) == 1 and not text.isalnum() and text != "~":
        return text
    try:
        return parse_yaml(text)
    except YamlLimitError as error:
        raise ConfigError(f"{flag}: {error.problem}. Give a plainer value.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{flag}: the value is not YAML. Put it in quotes.") from None
