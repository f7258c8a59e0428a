"""Reads a config from YAML, with overrides."""

import copy
import csv
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ...components.system.errors import ConfigError
from ...components.system.wording import format_bytes
from ...components.tables.sql.options import SQLITE_PREFIX
from .checking import check_config
from .dotted_keys import Settings
from .metadata import TLS_FILES
from .sections import Config
from .steps import FUNCTION_KEYS

# With every alias written out, as an alias of aliases multiplies: a few hundred bytes can stand for gigabytes.
_MOST_BYTES, _MOST_VALUES, _MOST_LEVELS = 2_000_000, 100_000, 32
_SECRET = re.compile(r"(?<=://).*[@?].*|password\s*=.*", re.IGNORECASE | re.DOTALL)
_DATABASE = re.compile(r"(sqlite|postgres(ql)?)(\+\w+)?://")


class _LimitError(yaml.MarkedYAMLError):
    def __init__(self, problem: str, event: Any) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _Loader(yaml.SafeLoader):
    """YAML that leaves `no`, `on`, `007`, `12:30` and `2024-01-31` as the column names and cells that they are."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._values = self._bytes = self._level = self._deepest = 0
        self._anchored: dict[str, tuple[int, int, int]] = {}  # What each stands for: values, bytes and levels.

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, values, size, deepest = self.peek_event(), self._values, self._bytes, self._deepest
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in self.anchors and event.anchor not in self._anchored:
                raise _LimitError(f"the alias {event.anchor} is inside itself", event)
            self._count(event, *self._anchored.get(event.anchor or "", (0, 0, 0)))
            return super().compose_node(parent, index)
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), 1)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if event.anchor:
            self._anchored[event.anchor] = self._values - values, self._bytes - size, self._deepest - self._level
        self._deepest = max(self._deepest, deepest)
        return node

    def _count(self, event: Any, values: int, size: int, levels: int) -> None:
        self._values, self._bytes = self._values + values, self._bytes + size
        self._deepest = max(self._deepest, self._level + levels)
        if self._deepest > _MOST_LEVELS:
            raise _LimitError(f"it is nested over {_MOST_LEVELS} levels deep", event)
        if self._values > _MOST_VALUES or self._bytes > _MOST_BYTES:
            limits = f"{_MOST_VALUES:,} values or {format_bytes(_MOST_BYTES)}"
            raise _LimitError(f"with any aliases written out, it has over {limits}", event)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):  # As for `!!int x`, or an integer of 5,000 digits.
            problem = f"this value cannot be read as {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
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
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise ConfigError(f"{path} is over {format_bytes(_MOST_BYTES)}, which no config may be. Check the path.")
        document = yaml.load(text, _Loader)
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
    shown = _SECRET.sub("…", override)
    flag = "--set " + (shown if len(shown) <= 200 else shown[:200] + "…")
    if not equals or not path or path.count(".") >= _MOST_LEVELS or re.search(r"[\0\r\n]", path):
        raise ConfigError(f"{flag}: write it as key.path=value, such as train.epochs=5.")
    try:
        value = text if len(text) == 1 and not text.isalnum() and text != "~" else yaml.load(text, _Loader)
    except _LimitError as error:
        raise ConfigError(f"{flag}: {error.problem}. Give a plainer value.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{flag}: the value is not YAML. Put it in quotes.") from None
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
        if isinstance(path, str) and _DATABASE.match(path):
            raise ConfigError("A database's URL is no path. Give it as data.database in a config, with data.query.")
        if not isinstance(path, str) or not path or "://" in path:
            return path
        return os.path.abspath(os.path.join(base, os.path.expanduser(path)))

    def section(name: str) -> Settings:
        return found if isinstance(found := document.get(name), dict) else {}

    data, split, train = map(section, ("data", "split", "train"))
    if data.get("path") is not None:
        data["path"] = anchored(data["path"])
    elif isinstance(split.get("files"), dict):
        split["files"] = {name: anchored(path) for name, path in split["files"].items()}
    if isinstance(data.get("tables"), dict):
        data["tables"] = {name: anchored(path) for name, path in data["tables"].items()}
    if (
        isinstance(url := data.get("database"), str)
        and url.startswith(SQLITE_PREFIX)
        and (file := url.removeprefix(SQLITE_PREFIX))
    ):
        # As in SQLAlchemy, an absolute path makes four slashes. Other tools write it with three.
        is_absolute = not os.path.exists(anchored(file)) and os.path.isfile(f"/{file}")
        data["database"] = SQLITE_PREFIX + anchored(f"/{file}" if is_absolute else file)
    paths = *FUNCTION_KEYS, *TLS_FILES, "evaluate.pinned_schema", "export.path", "metadata.path"
    for name, key in (one.split(".") for one in paths):
        given = section(name).get(key)
        if given and (f"{name}.{key}" not in FUNCTION_KEYS or re.search(r"\.py(:\w+)?$", str(given))):
            section(name)[key] = anchored(given)
    if start := train.get("start_from"):  # A bare word names a run, unless weights lie under that name.
        places = (path := anchored(str(start)), os.path.join(path, "weights.csv"))
        if re.search(r"/|\.csv$", str(start)) or any(map(os.path.isfile, places)):
            train["start_from"] = anchored(start)
