"""Finds the embedding rows for text categories and for the items of a bag, as TensorFlow operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft

from ...formats.matching import FINGERPRINT_MODULUS, foldings_of, loosely_matched_inputs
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
from ...records.matching import loose_key_arrays

# Starts a loose key, so that keys and values can share a table. Cells are stripped, and so none starts with it.
_KEY_PREFIX = " "


def folding_lookup(fitted: Preprocessing) -> Any:
    """The lookup that normalizes characters for loose matching in all columns, or None if no column needs it."""
    if not loosely_matched_inputs(fitted):
        return None
    return tft.make_and_track_object(lambda: matching.folding_table(foldings_of(fitted)), "foldings").lookup


def text_category_rows(
    fitted: Preprocessing, raw: Mapping[str, Any], folding: tokens.Lookup
) -> list[tuple[list[str], Any]]:
    """For each group of text features that are looked up together, their names and their cells' embedding rows.

    The rows count from each category's first, and have the shape (features, rows).
    """
    categories = {category.feature: category for category in fitted.categories}
    features = [feature for feature in fitted.inputs if feature.kind == "bytes" and feature.name in categories]

    def lookup_kind(feature: Feature) -> object:
        category = categories[feature.name]
        hash_size = category.size if category.method == "hash" else 0
        return hash_size, isinstance(raw[feature.name], tf.SparseTensor)

    groups = []
    for group in group_features(features, lookup_kind):
        names = [feature.name for feature in group]
        group_categories = [categories[name] for name in names]
        cells = tf.strings.strip(as_columns(stack_dense([raw[name] for name in names], 1, "", tf.string)))
        if group_categories[0].method == "hash":
            groups.append((names, _hashed_rows(group_categories, cells, folding)))
        else:
            groups.append((names, _vocabulary_rows(group_categories, cells, folding)))
    return groups


def item_rows(bag: TokenBag, name: str, items: tf.RaggedTensor, folding: tokens.Lookup) -> tf.RaggedTensor:
    """The bag's embedding row for each item that is not empty. `name` is the model's input."""
    known, known_rows = _entries(bag.values, PADDING_ROW)
    vocabulary = _tracked_lookup(
        lambda: lists.text_tensor(known), known_rows, UNKNOWN_ITEM_ROW, f"vocabulary_of_{name}"
    )
    texts = lists.as_texts(items).values
    rows = matching.with_near_matches(
        vocabulary(texts), texts, UNKNOWN_ITEM_ROW, folding, lambda keys, _: vocabulary(_KEY_PREFIX + keys)
    )
    return lists.filter_items(items.with_values(rows), rows != PADDING_ROW)


def _entries(vocabulary: Sequence[str], blank_row: int) -> tuple[pa.BinaryArray, np.ndarray]:
    """A table's texts, which are a blank cell, the values and the prefixed loose keys, and their embedding rows."""
    keys, indexes = loose_key_arrays(vocabulary)
    texts = [pa.array(["", *vocabulary], pa.binary()), pc.binary_replace_slice(keys, 0, 0, _KEY_PREFIX)]
    rows = np.concatenate([[blank_row], FIRST_VALUE_ROW + np.arange(len(vocabulary)), FIRST_VALUE_ROW + indexes])
    return pa.concat_arrays(texts), rows


def _tracked_lookup(make_keys: Callable[[], Any], values: np.ndarray, default: int, name: str) -> tokens.Lookup:
    """The lookup of a table that is saved with the graph. Its keys must be made in the table's own graph."""
    return tft.make_and_track_object(lambda: tokens.lookup_table(make_keys(), values, default), name).lookup


def _vocabulary_rows(categories: Sequence[CategoricalInput], cells: Any, folding: tokens.Lookup) -> Any:
    """Looks up `cells`, with the shape (columns, rows), in their columns' vocabularies.

    Two tables serve any number of columns. One gives each text an id, and one maps id × columns + column to the row.
    """
    column_count = len(categories)
    name = f"vocabulary_{categories[0].first_row}"
    column_texts, column_rows = zip(*(_entries(category.values, MISSING_ROW) for category in categories), strict=True)
    texts, ids = dictionary_encode(pa.concat_arrays(column_texts))
    pairs = ids * column_count + np.repeat(np.arange(column_count), list(map(len, column_rows)))
    id_of = _tracked_lookup(lambda: lists.text_tensor(texts), np.arange(len(texts)), -1, name)
    row_of = _tracked_lookup(lambda: pairs, np.concatenate(column_rows), UNKNOWN_ROW, f"{name}_rows")

    def rows_of_keys(keys: Any, indices: Any) -> Any:
        return row_of(id_of(_KEY_PREFIX + keys) * column_count + indices[:, 0])

    exact_rows = row_of(id_of(cells) * column_count + np.arange(column_count)[:, None])
    return matching.with_near_matches(exact_rows, cells, UNKNOWN_ROW, folding, rows_of_keys)


def _hashed_rows(categories: Sequence[CategoricalInput], cells: Any, folding: tokens.Lookup) -> Any:
    """Hashes `cells`, shaped (columns, rows). One that loosely matches a known value gets that value's bucket."""
    column_count = len(categories)
    buckets = tf.strings.to_hash_bucket_fast(cells, categories[0].size)
    known_keys = []
    known_buckets = []
    for column, category in enumerate(categories):
        known_keys += [fingerprint * column_count + column for fingerprint in category.fingerprints]
        known_buckets += category.buckets
    if known_keys:
        name = f"fingerprints_{categories[0].first_row}"
        bucket_of = _tracked_lookup(lambda: np.array(known_keys), np.array(known_buckets), -1, name)
        keys = tf.reshape(matching.loose_keys_of(tf.reshape(cells, [-1]), folding), [column_count, -1])
        fingerprints = tf.strings.to_hash_bucket_fast(keys, FINGERPRINT_MODULUS)
        matched = bucket_of(fingerprints * column_count + np.arange(column_count)[:, None])
        buckets = tf.where(matched < 0, buckets, matched)
    return tf.where(cells == "", tf.constant(MISSING_ROW, tf.int64), buckets + FIRST_VALUE_ROW)
