"""Makes the paths in a config absolute, before it is checked. Values of a wrong type are left for the check."""

import os
import re
from typing import Any

from ...components.formats.weights import holds_weights
from ...components.storage.file_systems import refuse_credentials
from ...components.system.errors import ConfigError
from ...components.tables.sql.options import SQLITE_PREFIX
from .documents import ConfigDocument
from .metadata import TLS_FILES
from .references import is_path
from .steps import FUNCTION_KEYS

_DATABASE_URL = re.compile(r"(sqlite|postgres(ql)?)(\+\w+)?://")
_FUNCTION_IN_FILE = re.compile(r"\.py(:\w+)?$")  # Any other function is in a module that is imported.
_SINGLE_PATH_KEYS = (*FUNCTION_KEYS, *TLS_FILES, "evaluate.pinned_schema", "export.path", "metadata.path")


def make_paths_absolute(document: ConfigDocument, base: str) -> None:
    """Changes `document` in place. Its relative paths start from the folder `base`."""
    data = _section(document, "data")
    split = _section(document, "split")
    if data.get("path") is not None:
        data["path"] = absolute_path(data["path"], base)
    elif isinstance(split.get("files"), dict):  # With a data.path, they are relative to that.
        split["files"] = {name: absolute_path(path, base) for name, path in split["files"].items()}
    for path in (_section(document, "kubeflow").get("root"), *_section(split, "files").values()):
        refuse_credentials(str(path))
    if isinstance(data.get("tables"), dict):
        data["tables"] = {name: absolute_path(path, base) for name, path in data["tables"].items()}
    if isinstance(data.get("database"), str):
        data["database"] = _absolute_database_url(data["database"], base)
    for key in _SINGLE_PATH_KEYS:
        section_name, name = key.split(".")
        section = _section(document, section_name)
        value = section.get(name)
        is_module = key in FUNCTION_KEYS and not _FUNCTION_IN_FILE.search(str(value))
        if value and not is_module:
            section[name] = absolute_path(value, base)
    train = _section(document, "train")
    if train.get("start_from") and is_path(str(train["start_from"]), holds_weights, base=base):
        train["start_from"] = absolute_path(train["start_from"], base)


def absolute_path(path: Any, base: str = ".") -> Any:
    """`path` as seen from the folder `base`, with `~` expanded. A URL, or a value that is no path, is unchanged."""
    if isinstance(path, os.PathLike):
        path = os.fspath(path)
    if type(path) is int:  # YAML reads a folder called 2024 as a number.
        path = str(path)
    if not isinstance(path, str) or not path:
        return path
    if _DATABASE_URL.match(path):
        raise ConfigError("A database's URL is no path. Give it as data.database in a config, with data.query.")
    if "://" in path:
        refuse_credentials(path)
        return path
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _section(document: ConfigDocument, name: str) -> dict[str, Any]:
    section = document.get(name)
    if isinstance(section, dict):
        return section
    return {}


def _absolute_database_url(url: str, base: str) -> str:
    path = url.removeprefix(SQLITE_PREFIX)
    if not url.startswith(SQLITE_PREFIX) or not path:
        return url
    # As in SQLAlchemy, an absolute path makes four slashes. Other tools write it with three.
    if not os.path.exists(absolute_path(path, base)) and os.path.isfile(f"/{path}"):
        path = f"/{path}"
    return SQLITE_PREFIX + absolute_path(path, base)
