"""What a column's name says about whether it holds ids."""

import re

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "index", "idx", "row", "rowid", "rownum", "serial"}
_NUMBER_WORDS = {"no", "nr", "num", "number"}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_named_as_id(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id")


def is_named_as_number(name: str) -> bool:
    """Like `invoice_no`, which is an id if its values hardly repeat."""
    return bool(set(re.findall("[a-z]+", name.lower())[-1:]) & _NUMBER_WORDS)
