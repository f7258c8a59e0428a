"""Reads a config from YAML, with overrides."""

import copy
import csv
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ...components.system.errors import ConfigError
from .checking import check_config
from .sections import Config
from .settings import Settings
from .steps import FUNCTIONS


class _Loader(yaml.SafeLoader):
    """YAML that leaves `no`, `on`, `007`, `12:30` and `2024-01-31` as the column names and cells that they are."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and (key.value in seen or seen.add(key.value)):  # type: ignore[func-returns-value]
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][\d_]*)",
    "float": r"-?((0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def load_config(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()) -> Config:
    """Reads and checks a YAML file or a mapping. `overrides` are `key.path=value`, as `--set` takes them.

    Paths in a file are relative to that file, and all others to the current folder. Raises `RowmillError`.
    """
    if isinstance(source, Mapping):
        document, origin, base = copy.deepcopy(dict(source)), "", "."
    else:
        origin = os.fspath(source)
        document, base = _read(origin), os.path.dirname(origin)
    document = {key: value for key, value in document.items() if value is not None}
    _anchor(document, base)
    for override in overrides:
        _override(document, override)
    _anchor(document, ".")
    return check_config(document, origin, [override.partition("=")[0] for override in overrides])


def _read(path: str) -> Settings:
    try:
        with open(path, "rb") as file:
            document = yaml.load(file, _Loader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(f"{where}: {getattr(error, 'problem', 'this is not UTF-8 text')}. Mend the YAML.") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} should hold sections such as `data:`. `rowmill init` writes an example.")
    return document


def _override(document: Settings, override: str) -> None:
    path, equals, text = override.partition("=")
    if not equals or not path:
        raise ConfigError(f"--set {override}: write it as key.path=value, such as train.epochs=5.")
    try:
        value = text if len(text) == 1 and not text.isalnum() and text != "~" else yaml.load(text, _Loader)
    except yaml.YAMLError:
        raise ConfigError(f"--set {override}: the value is not YAML. Put it in quotes.") from None
    *sections, key = next(csv.reader([path], delimiter="."))  # A name with a point in it goes in double quotes.
    for at, section in enumerate(sections):
        inner = document.get(section)
        if isinstance(inner, str) and at == 2 and sections[1] == "columns":
            document[section] = {"type" if sections[0] == "data" else "method": inner}
        elif not isinstance(inner, dict):
            document[section] = {}
        document = document[section]
    document[key] = value


def _anchor(document: Settings, base: str) -> None:
    def anchored(path: Any) -> Any:
        if isinstance(path, os.PathLike):
            path = os.fspath(path)
        if not isinstance(path, str) or not path or "://" in path:
            return path
        return os.path.abspath(os.path.join(base, os.path.expanduser(path)))

    def section(name: str) -> Settings:
        return found if isinstance(found := document.get(name), dict) else {}

    data, split, train = map(section, ("data", "split", "train"))
    if "path" in data:
        data["path"] = anchored(data["path"])
    elif isinstance(split.get("files"), dict):
        split["files"] = {name: anchored(path) for name, path in split["files"].items()}
    for name, key in (one.split(".") for one in (*FUNCTIONS, "evaluate.pinned_schema", "export.path", "metadata.path")):
        given = section(name).get(key)
        if given and (f"{name}.{key}" not in FUNCTIONS or re.search(r"\.py(:\w+)?$", str(given))):
            section(name)[key] = anchored(given)
    start = train.get("start_from")  # Anything that is no path names a run.
    if start and (re.search(r"/|\.csv$", str(start)) or os.path.exists(anchored(str(start)))):
        train["start_from"] = anchored(start)
