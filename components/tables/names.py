"""Finds the column that a user means by a name."""

import unicodedata
from collections.abc import Collection

from ..system.errors import NoColumnError
from ..system.wording import format_list, nearest


def normalize(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def find(name: str, among: Collection[str]) -> str | None:
    """`name` itself, or the one name that differs from it only in letter case or in how accents are stored."""
    if name in among:
        return name
    wanted = normalize(name)
    alike = [other for other in among if normalize(other) == wanted]
    return alike[0] if len(alike) == 1 else None


def require(name: str, among: Collection[str], key: str) -> str:
    """`find`, for a name that the config key `key` gave."""
    if (found := find(name, among)) is not None:
        return found
    hint = f" Did you mean {nearest(name, among)!r}? The columns are {format_list(among)}." if among else ""
    error = NoColumnError(f"{key}: there is no column {name!r}.{hint}")
    error.key, error.name = key, name
    raise error
