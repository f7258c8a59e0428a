"""Whether a column holds ids, by its values and its name."""

import re
from collections.abc import Callable

import numpy as np

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "index", "idx", "row", "rowid", "rownum", "serial"}
_NUMBER_WORDS = {"no", "nr", "num", "number"}
_LEAST_ROWS = 30  # Fewer show nothing about a column.
_COMMON_ROWS = 5  # A value with so many rows can be learned.
_DISTINCT_SHARE = 0.95  # A few rows may have been exported twice.
_MOST_GAPS = 1.05  # A running number's range, for each row.


def split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_named_as_id(name: str) -> bool:
    words = split_words(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id")


def is_named_as_number(name: str) -> bool:
    """Like `invoice_no`, which is an id if its values hardly repeat."""
    return bool(set(re.findall("[a-z]+", name.lower())[-1:]) & _NUMBER_WORDS)


def are_mostly_unique(counts: np.ndarray) -> bool:
    """Whether values with these counts of rows repeat too little to be categories."""
    rows = counts.sum()
    if rows < _LEAST_ROWS or len(counts) < rows / 2:
        return False
    return bool(counts[counts >= _COMMON_ROWS].sum() <= rows / 5)


def are_integer_ids(name: str, values: np.ndarray, table_rows: int, shows_trend: Callable[[], bool]) -> bool:
    """Whether a sample's integers hardly repeat, and number the table's rows or are named as ids.

    One of those two signs is not enough if `shows_trend` says that a measured label follows them.
    """
    if len(values) < _LEAST_ROWS or len(np.unique(values)) < _DISTINCT_SHARE * len(values):
        return False
    is_named = is_named_as_id(name) or is_named_as_number(name)
    numbers_the_rows = int(values.max()) - int(values.min()) < _MOST_GAPS * table_rows
    if is_named and numbers_the_rows:
        return True
    return (is_named or numbers_the_rows) and not shows_trend()
