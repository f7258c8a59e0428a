"""Text and lists as bags of tokens, in core TensorFlow operations. docs/weights.md states the same rules in words."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..formats.preprocessing import FIRST_VALUE_ROW, MAX_TEXT_BYTES, PADDING_ROW, UNKNOWN_ITEM_ROW, TokenBag
from .lists import filter_items

Lookup = Callable[[Any], Any]  # A hash table's `lookup` method.


def lookup_table(keys: Any, values: Any, default: Any) -> tf.lookup.StaticHashTable:
    """A constant hash table that gives `default` for any other key."""
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def character_table(characters: dict[str, str]) -> tf.lookup.StaticHashTable:
    """Maps a code point to the text that replaces it in a word. Any other code point becomes a space."""
    return lookup_table(tf.constant([ord(" "), *map(ord, characters)], tf.int64), [" ", *characters.values()], " ")


def row_table(values: list[str]) -> tf.lookup.StaticHashTable:
    """Maps a token to its row of the bag's embedding. Empty text is padding."""
    rows = tf.constant([PADDING_ROW, *range(FIRST_VALUE_ROW, FIRST_VALUE_ROW + len(values))], tf.int64)
    return lookup_table(["", *values], rows, UNKNOWN_ITEM_ROW)


def code_points(cells: Any) -> tf.RaggedTensor:
    """The code points in each cell's first `MAX_TEXT_BYTES`. Invalid UTF-8 and a character cut in two give U+FFFD."""
    return tf.strings.unicode_decode(tf.strings.substr(cells, 0, MAX_TEXT_BYTES), "UTF-8")


def words_of(cells: Any, characters: Lookup) -> tf.RaggedTensor:
    """Each cell's words, after its characters are replaced through a `character_table`."""
    codes = code_points(cells)
    folded = codes.with_values(characters(tf.cast(codes.values, tf.int64)))
    return tf.strings.split(tf.strings.reduce_join(folded, 1))


def bigrams_of(words: tf.RaggedTensor) -> tf.RaggedTensor:
    """Each row's pairs of adjacent words, joined by a space."""
    return tf.strings.ngrams(words, 2, " ")


def trigrams_of(words: tf.RaggedTensor) -> tf.RaggedTensor:
    """The character trigrams of each row's words: `#<ca`, `#cat` and `#at>` for cat."""
    trigrams = tf.strings.ngrams(tf.strings.unicode_split(words.values, "UTF-8"), 3, "", ("<", ">"), 1)
    splits = tf.gather(trigrams.row_splits, words.row_splits)
    return tf.RaggedTensor.from_row_splits("#" + trigrams.values, splits, validate=False)


def distinct_per_row(rows: tf.RaggedTensor) -> tf.RaggedTensor:
    """Each row's distinct integers, in the order of their first appearance. They must be below 2^32."""
    keys = tf.unique(rows.value_rowids() * 2**32 + rows.values).y
    return tf.RaggedTensor.from_value_rowids(keys % 2**32, keys // 2**32, rows.nrows(), validate=False)


def text_rows(cells: Any, characters: Lookup, vocabulary: Lookup) -> tf.RaggedTensor:
    """Each cell's distinct embedding rows: of its known words, its bigrams, and the trigrams of its unknown words."""
    words = words_of(cells, characters)
    word_rows = words.with_values(vocabulary(words.values))
    bigrams = bigrams_of(words)
    trigrams = trigrams_of(filter_items(words, word_rows.values == UNKNOWN_ITEM_ROW))
    bigram_rows = bigrams.with_values(vocabulary(bigrams.values))
    trigram_rows = trigrams.with_values(vocabulary(trigrams.values))
    rows = tf.concat([word_rows, bigram_rows, trigram_rows], 1)
    return distinct_per_row(filter_items(rows, rows.values >= FIRST_VALUE_ROW))


def custom_rows(tokens: tf.RaggedTensor, bag: TokenBag) -> tf.RaggedTensor:
    """The embedding rows for the integers that a user's function gives, which `bag.values` lists in rising order."""
    known = tf.constant(bag.values, tf.int64)
    index = tf.minimum(tf.searchsorted(known, tokens.values, out_type=tf.int64), len(bag.values) - 1)
    is_known = tf.gather(known, index) == tokens.values
    rows = tokens.with_values(tf.where(is_known, index + FIRST_VALUE_ROW, tf.constant(UNKNOWN_ITEM_ROW, tf.int64)))
    if bag.pooling == "text":
        return distinct_per_row(filter_items(rows, is_known))
    return rows


def padded(rows: tf.RaggedTensor, bag: TokenBag) -> Any:
    """Cuts or pads each row to `bag.width` tokens."""
    return rows.to_tensor(tf.constant(PADDING_ROW, tf.int64), shape=[None, bag.width])
