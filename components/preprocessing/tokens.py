"""Text and lists as bags of tokens, in core TensorFlow operations. docs/weights.md states the same rules in words."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..formats.preprocessing import FIRST_VALUE_ROW, MAX_TEXT_BYTES, PADDING_ROW, UNKNOWN_ITEM_ROW, TokenBag
from .lists import filter_items

Lookup = Callable[[Any], Any]


def lookup_table(keys: Any, values: Any, default: Any) -> tf.lookup.StaticHashTable:
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def character_table(characters: dict[str, str]) -> tf.lookup.StaticHashTable:
    """From a code point to what stands for it in a word. Any other becomes a space."""
    return lookup_table(tf.constant([32, *map(ord, characters)], tf.int64), [" ", *characters.values()], " ")


def row_table(values: list[str]) -> tf.lookup.StaticHashTable:
    """From a token to its row of the bag's embedding."""
    rows = tf.constant([PADDING_ROW, *range(FIRST_VALUE_ROW, FIRST_VALUE_ROW + len(values))], tf.int64)
    return lookup_table(["", *values], rows, UNKNOWN_ITEM_ROW)


def code_points(cells: Any) -> tf.RaggedTensor:
    """Bytes that are no UTF-8 give U+FFFD, as does a character that the limit cuts in two."""
    return tf.strings.unicode_decode(tf.strings.substr(cells, 0, MAX_TEXT_BYTES), "UTF-8")


def words_of(cells: Any, characters: Lookup) -> tf.RaggedTensor:
    codes = code_points(cells)
    folded = codes.with_values(characters(tf.cast(codes.values, tf.int64)))
    return tf.strings.split(tf.strings.reduce_join(folded, 1))


def bigrams_of(words: tf.RaggedTensor) -> tf.RaggedTensor:
    return tf.strings.ngrams(words, 2, " ")


def trigrams_of(words: tf.RaggedTensor) -> tf.RaggedTensor:
    """`#<ca`, `#cat` and `#at>` for cat."""
    grams = tf.strings.ngrams(tf.strings.unicode_split(words.values, "UTF-8"), 3, "", ("<", ">"), 1)
    splits = tf.gather(grams.row_splits, words.row_splits)
    return tf.RaggedTensor.from_row_splits("#" + grams.values, splits, validate=False)


def distinct_per_row(rows: tf.RaggedTensor) -> tf.RaggedTensor:
    """Each row's integers, which are below 2^32, in the order of their first appearance."""
    keys = tf.unique(rows.value_rowids() * 2**32 + rows.values).y
    return tf.RaggedTensor.from_value_rowids(keys % 2**32, keys // 2**32, rows.nrows(), validate=False)


def text_rows(cells: Any, characters: Lookup, vocabulary: Lookup) -> tf.RaggedTensor:
    """The embedding's rows for each cell's known words, pairs of words, and trigrams of the words that are unknown."""
    words = words_of(cells, characters)
    known = words.with_values(vocabulary(words.values))
    others = bigrams_of(words), trigrams_of(filter_items(words, known.values == UNKNOWN_ITEM_ROW))
    rows = tf.concat([known, *(one.with_values(vocabulary(one.values)) for one in others)], 1)
    return distinct_per_row(filter_items(rows, rows.values >= FIRST_VALUE_ROW))


def custom_rows(tokens: tf.RaggedTensor, bag: TokenBag) -> tf.RaggedTensor:
    """The embedding's rows for the integers that a user's function gives, which `bag.values` lists in rising order."""
    known = tf.constant(bag.values, tf.int64)
    index = tf.minimum(tf.searchsorted(known, tokens.values, out_type=tf.int64), len(bag.values) - 1)
    is_known = tf.gather(known, index) == tokens.values
    rows = tokens.with_values(tf.where(is_known, index + FIRST_VALUE_ROW, tf.constant(UNKNOWN_ITEM_ROW, tf.int64)))
    return distinct_per_row(filter_items(rows, is_known)) if bag.pooling == "text" else rows


def padded(rows: tf.RaggedTensor, bag: TokenBag) -> Any:
    """The first `bag.width` of each row."""
    return rows.to_tensor(tf.constant(PADDING_ROW, tf.int64), shape=[None, bag.width])
