"""The loose matching of records/matching.py in core TensorFlow operations, which are all that TF Serving has."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.matching import FINGERPRINT_MODULUS
from ..formats.preprocessing import CategoricalInput
from ..records.matching import FINAL_ZEROS, LEADING_ZEROS, foldings_for
from ..records.rows import Rows
from .lists import text_tensor
from .tokens import Lookup, code_points, lookup_table


def folding_table(foldings: dict[str, str]) -> tf.lookup.StaticHashTable:
    """Maps a code point to its normalized text. Any other code point becomes U+FFFD, which no key contains."""
    return lookup_table(tf.constant(list(map(ord, foldings)), tf.int64), list(foldings.values()), "\ufffd")


def loose_keys_of(cells: Any, folding: Lookup) -> Any:
    """Each cell's loose key: its characters folded, and spaces and padding zeros removed. `cells` is a vector."""
    distinct, indexes = tf.unique(cells)
    codes = code_points(distinct)
    characters = codes.with_values(folding(tf.cast(codes.values, tf.int64)))
    keys = tf.strings.strip(tf.strings.reduce_join(characters, 1))
    keys = tf.strings.regex_replace(keys, LEADING_ZEROS, r"\1\2")
    keys = tf.strings.regex_replace(keys, FINAL_ZEROS, r"\1")
    return tf.gather(keys, indexes)


def hashes_of(texts: Any, modulus: int) -> list[int]:
    """Each text's hash, as the graph computes it."""
    return tf.strings.to_hash_bucket_fast(tf.convert_to_tensor(texts, tf.string), modulus).numpy().tolist()


class KnownFingerprints:
    """As `KnownValues`, for a hashed category, of whose common values the model has only the fingerprints."""

    def __init__(self, category: CategoricalInput) -> None:
        self._fingerprints = [*category.fingerprints, *hashes_of([""], FINGERPRINT_MODULUS)]
        self._folding = folding_table(foldings_for(category.alphabet))

    def find(self, cells: pa.BinaryArray) -> np.ndarray:
        """For each cell: 0 if it is known or blank, or else -1."""
        keys = loose_keys_of(text_tensor(cells), self._folding.lookup)
        fingerprints = tf.strings.to_hash_bucket_fast(keys, FINGERPRINT_MODULUS).numpy()
        return np.where(np.isin(fingerprints, self._fingerprints), 0, -1)

    def find_in(self, rows: Rows, slot: int) -> np.ndarray:
        """As `find`, for one text slot of a batch, with 0 for a missing cell."""
        return self.find(rows.text(slot)) * rows.has_text[slot]


def with_near_matches(
    rows: Any, cells: Any, unknown_row: int, folding: Lookup, rows_of_keys: Callable[[Any, Any], Any]
) -> Any:
    """Looks up by their loose keys the cells that had no exact match. Cells that matched exactly cost nothing.

    `rows` has the embedding row of each of the `cells`, or `unknown_row`. `rows_of_keys` takes the unmatched cells'
    keys and their indices in `cells`, and returns their embedding rows.
    """
    unmatched = tf.where(rows == unknown_row)
    keys = loose_keys_of(tf.gather_nd(cells, unmatched), folding)
    return tf.tensor_scatter_nd_update(rows, unmatched, rows_of_keys(keys, unmatched))
