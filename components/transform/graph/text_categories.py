"""Finds the embedding's rows for text categories and for the items of a bag, as TensorFlow operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from ...formats.matching import FINGERPRINT_MODULUS, foldings_of, loosely_matched_inputs, rows_by_key
from ...formats.preprocessing import (
    FIRST_VALUE_ROW,
    MISSING_ROW,
    PADDING_ROW,
    UNKNOWN_ITEM_ROW,
    UNKNOWN_ROW,
    CategoricalInput,
    Preprocessing,
    TokenBag,
)
from ...preprocessing import lists, matching, tokens
from ...preprocessing.transform_graph import as_columns, group_features, stack_dense
from ...records.features import Feature
from ...records.lookup import dictionary_encode

# Leads a loose key, so that keys and values can share a table. Cells are stripped, and so none starts with it.
_KEY_MARK = " "


def folding_of(fitted: Preprocessing) -> Any:
    """The lookup that folds characters for all the model's columns, or None if no column needs it."""
    if not loosely_matched_inputs(fitted):
        return None
    return tft.make_and_track_object(lambda: matching.folding_table(foldings_of(fitted)), "foldings").lookup


def text_rows(fitted: Preprocessing, raw: Mapping[str, Any], folding: tokens.Lookup) -> list[tuple[list[str], Any]]:
    """Groups of text features, each with its cells' rows within their categories, in the shape (features, rows)."""
    categories = {category.feature: category for category in fitted.categories}
    features = [feature for feature in fitted.inputs if feature.kind == "bytes" and feature.name in categories]

    def way(feature: Feature) -> object:
        category = categories[feature.name]
        buckets = category.size if category.method == "hash" else 0
        return buckets, isinstance(raw[feature.name], tf.SparseTensor)

    groups = []
    for group in group_features(features, way):
        names = [feature.name for feature in group]
        cells = tf.strings.strip(as_columns(stack_dense([raw[name] for name in names], 1, "", tf.string)))
        find_rows = _hashed if categories[names[0]].method == "hash" else _looked_up
        groups.append((names, find_rows([categories[name] for name in names], cells, folding)))
    return groups


def item_rows(bag: TokenBag, name: str, items: tf.RaggedTensor, folding: tokens.Lookup) -> tf.RaggedTensor:
    """The bag's row for each item that is not empty. `name` is the model's input."""

    def create() -> Any:
        rows = _rows_by_word(bag, PADDING_ROW)
        return tokens.lookup_table(list(rows), tf.constant(list(rows.values()), tf.int64), UNKNOWN_ITEM_ROW)

    vocabulary = tft.make_and_track_object(create, f"vocabulary_of_{name}").lookup
    texts = lists.as_texts(items).values
    rows = matching.with_near_matches(
        vocabulary(texts), texts, UNKNOWN_ITEM_ROW, folding, lambda keys, _: vocabulary(_KEY_MARK + keys)
    )
    return lists.filter_items(items.with_values(rows), rows != PADDING_ROW)


def _rows_by_word(part: CategoricalInput | TokenBag, blank_row: int) -> dict[str, int]:
    """The row of a blank cell, of each value, and of each marked key."""
    values = {value: row for row, value in enumerate(part.values, FIRST_VALUE_ROW)}
    keys = {_KEY_MARK + key: row for key, row in rows_by_key(part).items()}
    return {"": blank_row} | values | keys


def _table(keys: Callable[[], Any], values: np.ndarray, default: int, name: str) -> tokens.Lookup:
    return tft.make_and_track_object(lambda: tokens.lookup_table(keys(), values, default), name).lookup


def _looked_up(categories: Sequence[CategoricalInput], cells: Any, folding: tokens.Lookup) -> Any:
    """One table numbers the words of all the columns, and another gives the row for such a number in a column."""
    count, name = len(categories), f"vocabulary_{categories[0].first_row}"
    by_column = [_rows_by_word(category, MISSING_ROW) for category in categories]
    words, numbers = dictionary_encode(pa.array([word for rows in by_column for word in rows], pa.binary()))
    pairs = numbers * count + np.repeat(np.arange(count), list(map(len, by_column)))
    number_of = _table(lambda: lists.text_tensor(words), np.arange(len(words)), -1, name)
    row_of = _table(
        lambda: pairs, np.array([row for rows in by_column for row in rows.values()]), UNKNOWN_ROW, f"{name}_rows"
    )

    def rows_of_keys(keys: Any, places: Any) -> Any:
        return row_of(number_of(_KEY_MARK + keys) * count + places[:, 0])

    exact = row_of(number_of(cells) * count + np.arange(count)[:, None])
    return matching.with_near_matches(exact, cells, UNKNOWN_ROW, folding, rows_of_keys)


def _hashed(categories: Sequence[CategoricalInput], cells: Any, folding: tokens.Lookup) -> Any:
    """A cell whose key is a known value's gets that value's bucket, and any other its own."""
    count = len(categories)
    buckets = tf.strings.to_hash_bucket_fast(cells, categories[0].size)
    pairs = [key * count + column for column, category in enumerate(categories) for key in category.fingerprints]
    if pairs:
        known = np.array([bucket for category in categories for bucket in category.buckets])
        bucket_of = _table(lambda: np.array(pairs), known, -1, f"fingerprints_{categories[0].first_row}")
        keys = tf.reshape(matching.loose_keys_of(tf.reshape(cells, [-1]), folding), [count, -1])
        matched = bucket_of(
            tf.strings.to_hash_bucket_fast(keys, FINGERPRINT_MODULUS) * count + np.arange(count)[:, None]
        )
        buckets = tf.where(matched < 0, buckets, matched)
    return tf.where(cells == "", tf.constant(MISSING_ROW, tf.int64), buckets + FIRST_VALUE_ROW)
