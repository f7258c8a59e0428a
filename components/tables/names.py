"""Finds the column that a user means by a name."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from ..system.errors import NoColumnError
from ..system.wording import did_you_mean, format_list

# Names that are this alike, or that differ in one letter, are taken for a typo. `close_match` takes far less.
_TYPO_SIMILARITY = 0.8


def fold_case(name: str) -> str:
    """The name without its letter case, its padding, and how its accents are stored."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def normalize(name: str) -> str:
    """`fold_case`, without spaces and underscores. Between digits they stay as one, so that `q1_1` is not `q11`."""
    separated = re.sub(r"[\s_]+", "_", fold_case(name))
    return re.sub(r"(?<!\d)_|_(?!\d)", "", separated)


def find(name: str, among: Collection[str]) -> str | None:
    """`name` itself, or else the one name that differs from it only in case, or else in spaces and underscores too."""
    return match([name], among).get(name)


def match(wanted: Collection[str], among: Collection[str]) -> dict[str, str]:
    """`find` for each of the `wanted` names that has a match. No name in `among` serves two of them."""
    matches = {name: name for name in wanted if name in among}
    for key in (fold_case, normalize):
        unmatched = _group((name for name in wanted if name not in matches), key)
        if not unmatched:
            break
        taken = set(matches.values())
        candidates = _group((name for name in among if name not in taken), key)
        for shared, group in unmatched.items():
            if len(group) == len(candidates[shared]) == 1:
                matches[group[0]] = candidates[shared][0]
    return matches


def _group(names: Iterable[str], key: Callable[[str], str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        groups[key(name)].append(name)
    return groups


def check_absent(listed: Collection[str], among: Collection[str], labels: Collection[str], key: str) -> list[str]:
    """A warning for each name that the config key `key` has `listed` to leave out, and that no column has yet.

    Raises `NoColumnError` for one that looks like a typo of a column which would then stay in. The `labels` do not.
    """
    left_out = {find(name, among) for name in (*listed, *labels)}
    warnings = []
    for name in listed:
        if find(name, among):
            continue
        for column in among:
            if column not in left_out and _is_typo(normalize(name), normalize(column)):
                advice = "If it is another column that is still to come, take it out until it has."
                raise _no_column(name, key, f" Did you mean {column!r}? {advice}")
        warnings.append(f"{key}: there is no column {name!r} yet. It is left out when it comes.")
    return warnings


def _is_typo(first: str, second: str) -> bool:
    """Names that differ only in their numbers, as do `lag_1` and `lag_7`, are of different columns."""
    if re.sub(r"\d+", "#", first) == re.sub(r"\d+", "#", second):
        return False
    matcher = difflib.SequenceMatcher(None, first, second)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    return max(len(first), len(second)) - shared <= 1 or matcher.ratio() >= _TYPO_SIMILARITY


def require(name: str, among: Collection[str], key: str) -> str:
    """`find`, for a name that the config key `key` gave. Raises `NoColumnError` if there is no such column."""
    column = find(name, among)
    if column is not None:
        return column
    advice = did_you_mean(name, among, quote=True)
    if among:
        advice += f" The columns are {format_list(among)}."
    raise _no_column(name, key, advice)


def _no_column(name: str, key: str, advice: str) -> NoColumnError:
    error = NoColumnError(f"{key}: there is no column {name!r}.{advice}")
    error.key = key
    error.name = name
    return error
