"""Finds the column that a user means by a name."""

import unicodedata
from collections.abc import Collection

from ..system.errors import NoColumnError
from ..system.wording import did_you_mean, format_list


def normalize(name: str) -> str:
    """The name without what may differ between equal names: letter case, how accents are stored, and padding."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def find(name: str, among: Collection[str]) -> str | None:
    """`name` itself, or the one name that differs from it only in letter case or in how accents are stored."""
    if name in among:
        return name
    wanted = normalize(name)
    matches = [candidate for candidate in among if normalize(candidate) == wanted]
    if len(matches) == 1:
        return matches[0]
    return None


def require(name: str, among: Collection[str], key: str) -> str:
    """`find`, for a name that the config key `key` gave. Raises `NoColumnError` if there is no such column."""
    match = find(name, among)
    if match is not None:
        return match
    message = f"{key}: there is no column {name!r}.{did_you_mean(name, among, quote=True)}"
    if among:
        message += f" The columns are {format_list(among)}."
    error = NoColumnError(message)
    error.key = key
    error.name = name
    raise error
