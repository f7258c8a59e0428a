"""Whether a column holds ids, by its values and its name."""

import re
from collections.abc import Callable

import numpy as np

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "index", "idx", "row", "rowid", "rownum", "serial"}
_NUMBER_WORDS = {"no", "nr", "num", "number"}
_MIN_ROWS = 30  # Fewer show nothing about a column.
_COMMON_ROWS = 5  # A value with so many rows can be learned.
_MIN_DISTINCT_SHARE = 0.95  # A few rows may have been exported twice.
_MAX_RANGE_PER_ROW = 1.05  # A running number may have a few gaps.


def split_words(name: str) -> list[str]:
    """The ASCII words of a column's name, in lower case: `userID_2` gives `user` and `id`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_named_as_id(name: str) -> bool:
    """Whether the name is like `user_id`, `rowKey` or `id_user`."""
    words = split_words(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id")


def is_named_as_number(name: str) -> bool:
    """Whether the name is like `invoice_no`, which is an id if its values hardly repeat."""
    words = re.findall("[a-z]+", name.lower())
    return bool(words) and words[-1] in _NUMBER_WORDS


def are_mostly_unique(counts: np.ndarray) -> bool:
    """Whether values repeat too little to be categories. `counts` has the number of rows of each distinct value."""
    rows = counts.sum()
    if rows < _MIN_ROWS or len(counts) < rows / 2:
        return False
    rows_with_common_values = counts[counts >= _COMMON_ROWS].sum()
    return bool(rows_with_common_values <= rows / 5)


def are_integer_ids(name: str, values: np.ndarray, table_rows: int, shows_trend: Callable[[], bool]) -> bool:
    """Whether a sample's integers hardly repeat, and number the table's rows or are named as ids.

    One of those two signs is not enough if `shows_trend` says that a numeric label follows them.
    """
    if len(values) < _MIN_ROWS or len(np.unique(values)) < _MIN_DISTINCT_SHARE * len(values):
        return False
    has_id_name = is_named_as_id(name) or is_named_as_number(name)
    is_running_number = int(values.max()) - int(values.min()) < _MAX_RANGE_PER_ROW * table_rows
    if has_id_name and is_running_number:
        return True
    return (has_id_name or is_running_number) and not shows_trend()
