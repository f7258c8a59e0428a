"""Applies `data.rename` to a file's columns, and proposes entries for it when columns vanish and others appear."""

import difflib
import json
import re
from collections.abc import Callable, Collection, Mapping

from ..system.errors import DataError
from . import names

# Similarity in name and in values each count from 0 to 1. Together they must reach this for a pair to be proposed.
_MIN_SIMILARITY = 0.8
# Any two names have a few letters in common, so a similarity below this counts as none.
_CHANCE_SIMILARITY = 0.7
# A shorter name is no sign of an abbreviation.
_MIN_ABBREVIATION = 3
# With more pairs of a vanished and a new column, the file is another table.
_MAX_PAIRS = 10_000


def new_names(columns: Collection[str], rename: Mapping[str, str], file: str) -> dict[str, str]:
    """Maps each of a file's `columns` to its name after `rename`. Raises `DataError` if two would get one name."""
    targets = {column: rename[old] for old, column in names.match(rename, columns).items()}
    sources: dict[str, str] = {}
    for column in columns:
        name = targets.get(column, column)
        first = sources.setdefault(name, column)
        if first != column:
            raise DataError(
                f"{file} has both {first!r} and {column!r}, and data.rename would call both {name!r}. "
                "Remove one from the file, or change data.rename."
            )
    return {column: name for name, column in sources.items()}


def current_names(earlier: Collection[str], current: Collection[str], rename: Mapping[str, str]) -> dict[str, str]:
    """Maps those of an `earlier` table's columns that the `current` one still has to their names there."""
    matches = names.match(earlier, current)
    lost = [name for name in earlier if name not in matches]
    for old, name in names.match(rename, lost).items():
        target = names.find(rename[old], current)
        if target and target not in matches.values():
            matches[name] = target
    return matches


def pair_renamed(
    gone: Collection[str], new: Collection[str], value_similarity: Callable[[str, str], float] = lambda old, name: 0
) -> dict[str, str]:
    """For each of the `new` columns that seems to be one of the `gone` ones, that one's name.

    `value_similarity` takes a gone column and a new one. It gives 1 for the same values, and -1 to rule the pair out.
    """
    if len(gone) * len(new) > _MAX_PAIRS:
        return {}
    scores = {(old, name): _name_similarity(old, name) + value_similarity(old, name) for old in gone for name in new}
    pairs: dict[str, str] = {}
    for old, name in sorted(scores, key=scores.__getitem__, reverse=True):
        is_free = name not in pairs and old not in pairs.values()
        if is_free and scores[old, name] >= _MIN_SIMILARITY:
            pairs[name] = old
    return {name: pairs[name] for name in new if name in pairs}


def _name_similarity(first: str, second: str) -> float:
    """1 if they differ only in punctuation or one abbreviates the other, and 0 if they are unrelated."""
    shorter, longer = sorted((re.sub(r"\W", "", names.normalize(name)) for name in (first, second)), key=len)
    if len(shorter) >= _MIN_ABBREVIATION and longer.startswith(shorter):
        return 1.0
    ratio = difflib.SequenceMatcher(None, shorter, longer).ratio()
    if ratio < _CHANCE_SIMILARITY:
        return 0.0
    return ratio


def rename_advice(pairs: Mapping[str, str], stated: Mapping[str, str]) -> str:
    """A sentence with the whole `data.rename` to paste: the `stated` entries, and the `pairs` of `pair_renamed`."""
    rename = {old: pairs.get(name, name) for old, name in stated.items() if old != name}
    rename |= pairs
    setting = json.dumps(rename, ensure_ascii=False)  # YAML reads JSON.
    return f"If columns were renamed, keep their earlier names with `data.rename: {setting}`."
