"""Says which of training's categories an example may show. Whoever reads the server's OpenAPI page sees them."""

from collections.abc import Sequence
from typing import Any

from ..tables.identifiers import is_named_as_id, split_words

_MAX_SHOWN_VALUES = 12  # More values than the months are a list of somebody's customers, staff or products.
_LONGEST_WORD = 20  # Longer runs of letters are more often names or keys than words.
_LARGEST_CODE = 9999  # Years fit, and postcodes, accounts and phones do not.
# A first name or a login is spelled just like a town or a colour, so here the column's name breaks the tie.
_PERSON_WORDS = frozenset(
    {"name", "surname", "firstname", "lastname", "username", "nickname", "login", "user", "person", "contact"}
    | {"agent", "author", "owner", "manager", "employee", "staff", "assignee", "rep", "salesperson", "by"}
    | {"customer", "client", "patient", "doctor", "nurse", "student", "teacher", "driver", "member", "player"}
    | {"seller", "buyer", "sender", "recipient", "operator", "reviewer", "password"}
)


def can_be_shown(name: str, values: Sequence[Any]) -> bool:
    """Whether a column's values are few, and each is a plain word or a small number. One odd value hides them all."""
    if len(values) > _MAX_SHOWN_VALUES or not all(map(_is_plain, values)):
        return False
    return not is_named_as_id(name) and _PERSON_WORDS.isdisjoint(word.removesuffix("s") for word in split_words(name))


def _is_plain(value: Any) -> bool:
    """Addresses, full names and codes have spaces, marks or digits. A script without case runs a name together."""
    if not isinstance(value, str):
        return abs(value) <= _LARGEST_CODE
    if value.isdecimal():
        return len(value) <= 2
    has_one_case = value.islower() or value.isupper() or value.istitle()
    return value.isalpha() and has_one_case and len(value) <= _LONGEST_WORD
