"""records/matching.py's rule in core TensorFlow operations, which is all that TF Serving has."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..records.matching import FINAL_ZEROS, LEADING_ZEROS
from .tokens import Lookup, code_points, lookup_table


def folding_table(foldings: dict[str, str]) -> tf.lookup.StaticHashTable:
    """From a code point to what it folds to. Any other becomes U+FFFD, which no key has."""
    return lookup_table(tf.constant(list(map(ord, foldings)), tf.int64), list(foldings.values()), "\ufffd")


def loose_keys_of(cells: Any, folding: Lookup) -> Any:
    """The key of each of a vector of cells."""
    distinct, places = tf.unique(cells)
    codes = code_points(distinct)
    characters = codes.with_values(folding(tf.cast(codes.values, tf.int64)))
    keys = tf.strings.strip(tf.strings.reduce_join(characters, 1))
    keys = tf.strings.regex_replace(keys, LEADING_ZEROS, r"\1\2")
    keys = tf.strings.regex_replace(keys, FINAL_ZEROS, r"\1")
    return tf.gather(keys, places)


def with_near_matches(rows: Any, cells: Any, unknown: int, folding: Lookup, rows_of: Callable[[Any, Any], Any]) -> Any:
    """Looks again where `rows`, which is shaped as `cells`, is `unknown`. Cells that matched exactly cost nothing.

    `rows_of` takes those cells' keys and their places in `cells`.
    """
    places = tf.where(rows == unknown)
    keys = loose_keys_of(tf.gather_nd(cells, places), folding)
    return tf.tensor_scatter_nd_update(rows, places, rows_of(keys, places))
