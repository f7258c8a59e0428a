"""The tables with which the transform graph and the weights' programs match a category that is written differently.

A value's loose key is its text after the character foldings of records/matching.py. Values with the same key match.
"""

from ..records.matching import foldings_for, loose_key_arrays, loose_keys
from ..records.rows import binary_buffers
from .preprocessing import FIRST_VALUE_ROW, CategoricalInput, Preprocessing, TokenBag

# A key's fingerprint is its hash modulo this. A wrong match is then rare, and Octave's doubles can compute it.
FINGERPRINT_MODULUS = 2**40


def rows_by_key(part: CategoricalInput | TokenBag) -> dict[str, int]:
    """For each loose key that only one value has, that value's embedding row, counted from the input's first."""
    return {key: FIRST_VALUE_ROW + index for key, index in loose_keys(part.values).items()}


def loosely_matched_inputs(fitted: Preprocessing) -> list[CategoricalInput | TokenBag]:
    """The text categories and the bags of categories, if loose matching is on. Words are folded in their own way."""
    if not fitted.matches_loosely:
        return []
    texts = {feature.name for feature in fitted.inputs if feature.type == "text"}
    categories = [category for category in fitted.categories if category.feature in texts]
    return [*categories, *(bag for bag in fitted.bags if bag.pooling == "sum")]


def alphabet_of(part: CategoricalInput | TokenBag) -> set[str]:
    """The characters that occur in an input's loose keys."""
    if isinstance(part, CategoricalInput) and part.method == "hash":
        return set(part.alphabet)
    keys, _ = loose_key_arrays(part.values)
    offsets, text = binary_buffers(keys)
    return set(text[: offsets[-1]].tobytes().decode())


def foldings_of(fitted: Preprocessing) -> dict[str, str]:
    """For each character that can be in a matching cell, what it folds to. Some fold to themselves."""
    alphabet = set[str]().union(*map(alphabet_of, loosely_matched_inputs(fitted)))
    return foldings_for(alphabet)
