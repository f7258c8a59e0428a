"""Expands globs."""

import glob
import os
import re

from .files import _below, _matching, is_local


def split_glob(pattern: str) -> tuple[str, str]:
    """The start of a path that stands for itself, and the glob that follows, if any.

    A folder that exists stands for itself whatever its name, as paths are made absolute before they are matched.
    """
    parts = pattern.split("/")
    for at, part in enumerate(parts):
        if re.search(r"[*?\[]", part) and not _is_folder("/".join(parts[: at + 1])):
            return "/".join([*parts[:at], ""]), "/".join(parts[at:])
    return pattern, ""


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) if is_local(path) else bool(_below(path, 1))


def expand_glob(pattern: str) -> list[str]:
    """The files and folders that a glob names. `**/` stands for any number of folders, none included."""
    start, rest = split_glob(pattern)
    pattern = glob.escape(start) + rest
    if is_local(pattern):
        return sorted(glob.glob(pattern, recursive=True))
    spellings = {pattern.rstrip("/"), pattern.rstrip("/").replace("/**/", "/")}
    found = {path for one in spellings for path in _matching(one) if not path.endswith("/")}
    if "**" not in pattern:
        depth = pattern.rstrip("/").count("/") + 1
        found |= {"/".join(path.split("/")[:depth]) for path in _matching(pattern.rstrip("/") + "/**")}
    return sorted(found)
