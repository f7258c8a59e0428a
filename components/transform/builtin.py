"""The built-in preprocessing as TensorFlow operations, with its fitted constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from ..formats.preprocessing import FIRST_VALUE, MISSING, UNKNOWN, Bag, Category, Label, Preprocessing
from ..models import lists, tokens
from ..models.labels import encode_label, raw_label
from ..models.transform_graph import REMAINDERS, dense, integer_inputs, target_names
from ..records.date_parts import date_part
from ..records.features import Feature


def preprocess(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """`numbers` (rows, n) as float32, `categories` (rows, c) as int64, each bag's `tokens` as int64, and the labels."""
    outputs = encode_targets(fitted, raw)
    ints = integer_inputs(fitted)
    floats = [feature for feature in fitted.inputs if feature.kind == "float" and feature.name not in fitted.lists]
    items = {one.name: _items(raw[one.name], one, fitted) for one in fitted.inputs if one.name in fitted.lists}
    forms = {name: form for name, form in fitted.lists.items() if form.has_numbers}
    first: dict[str, int] = {}
    matrix: Any = None
    if ints or floats or forms:
        # All numeric features go through each operation together: a wide table would otherwise take minutes to trace.
        parts = []
        if floats:
            parts.append(tf.cast(tf.concat([dense(raw[f.name], f.size, np.nan) for f in floats], 1), tf.float64))
        if ints:
            remainders = dense(raw[REMAINDERS], sum(feature.size for feature in ints), 0.0)
            parts.append(tf.concat([_doubles(raw[f.name], f) for f in ints], 1) + tf.cast(remainders, tf.float64))
        matrix = tf.concat(parts + [lists.numbers_of(items[name], form) for name, form in forms.items()], 1)
        sizes = {one.name: one.size for one in floats + ints} | {name: form.size for name, form in forms.items()}
        first = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    if fitted.numbers:
        outputs["numbers"] = _numbers(fitted, matrix, first)
    if fitted.categories:
        columns = []
        for category in fitted.categories:
            name = category.feature
            if name not in first:
                columns.append(_text_rows(category, _stripped(raw[name])))
            else:
                whole = dense(raw[name], 1, 0)[:, 0] if raw[name].dtype == tf.int64 else None
                columns.append(_number_rows(category, matrix[:, first[name]], whole))
        outputs["categories"] = tf.stack(columns, 1) + np.array([category.first_row for category in fitted.categories])
    for name, bag in fitted.named_bags.items():
        outputs[name] = _bag_rows(bag, name, raw[bag.feature], items.get(bag.feature))
    return outputs


def _items(tensor: Any, feature: Feature, fitted: Preprocessing) -> Any:
    if fitted.is_stored_list(feature):
        return lists.ragged(tensor)
    return lists.split(dense(tensor, 1, "")[:, 0], fitted.lists[feature.name])


def _bag_rows(bag: Bag, name: str, tensor: Any, items: Any) -> Any:
    vocabulary = tft.make_and_track_object(lambda: tokens.row_table(bag.values), f"vocabulary_of_{name}").lookup
    if bag.pooling == "sum":
        return tokens.padded(tokens.item_rows(items, vocabulary), bag)
    cells = dense(tensor, 1, "")[:, 0] if items is None else tf.strings.reduce_join(items, 1, separator=" ")
    characters = tft.make_and_track_object(lambda: tokens.character_table(bag.characters), f"characters_of_{name}")
    return tokens.padded(tokens.text_rows(cells, characters.lookup, vocabulary), bag)


def encode_targets(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    targets = [_target(label, raw[label.feature.name]) for label in fitted.labels]
    if weight := fitted.weight:
        shares = _doubles(raw[weight.feature.name], weight.feature) / weight.mean
        targets.append(tf.cast(tf.where(tf.math.is_finite(shares) & (shares > 0), shares, 0), tf.float32))
    return dict(zip(target_names(fitted), targets, strict=True))


def _target(label: Label, tensor: Any) -> Any:
    """The scaled label, NaN if missing; or the class, -1 if missing or unknown. The shape is (rows, size)."""
    encoded = encode_label(label, raw_label(label, tensor))
    if label.classes:
        return tf.cast(tf.where(tf.math.is_nan(encoded), np.float64(-1), encoded), tf.int64)
    return tf.cast(encoded, tf.float32)


def _doubles(tensor: Any, feature: Feature) -> Any:
    return dense(tf.cast(tensor, tf.float64), feature.size, np.float64("nan"))


def _stripped(tensor: Any) -> Any:
    return tf.strings.strip(dense(tensor, 1, "")[:, 0])


def _numbers(fitted: Preprocessing, matrix: Any, first: dict[str, int]) -> Any:
    places = [first[number.feature] + number.element for number in fitted.numbers]
    values = matrix if places == list(range(matrix.shape[1])) else tf.gather(matrix, places, axis=1)
    fills, means, scales = np.array([(number.fill, number.mean, number.scale) for number in fitted.numbers]).T
    methods = np.array([number.method for number in fitted.numbers])
    is_finite = tf.math.is_finite(values)
    values = tf.where(is_finite, values, fills)
    if (methods == "log").any():
        values = tf.where(methods == "log", tf.sign(values) * tf.math.log1p(tf.abs(values)), values)
    if (methods == "is_missing").any():
        values = tf.where(methods == "is_missing", tf.cast(~is_finite, tf.float64), values)
    values = (values - means) / scales
    if any(number.low is not None for number in fitted.numbers):
        bounds = [(-np.inf, np.inf) if number.low is None else (number.low, number.high) for number in fitted.numbers]
        lows, highs = np.array(bounds).T
        values = tf.minimum(tf.maximum(values, lows), highs)
    return tf.cast(values, tf.float32)


def _table(values: list[str], first: int, default: int, name: str) -> Any:
    def create() -> Any:
        rows = tf.range(first, first + len(values), dtype=tf.int64)
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(values, rows), default)

    return tft.make_and_track_object(create, name)


def _position(ordered: np.ndarray, values: Any) -> Any:
    """Each value's index in `ordered`, or -1."""
    index = tf.minimum(tf.searchsorted(ordered, values, out_type=tf.int64), len(ordered) - 1)
    return tf.where(tf.gather(ordered, index) == values, index, tf.constant(-1, tf.int64))


def _text_rows(category: Category, text: Any) -> Any:
    if category.method == "hash":
        hashed = tf.strings.to_hash_bucket_fast(text, category.size) + FIRST_VALUE
        return tf.where(text == "", tf.constant(MISSING, tf.int64), hashed)
    return _table(["", *category.values], MISSING, UNKNOWN, f"vocabulary_{category.first_row}").lookup(text)


def _number_rows(category: Category, doubles: Any, integers: Any) -> Any:
    """`integers` has an integer feature's exact values. They are used if the category's values are integers too."""
    is_finite = tf.math.is_finite(doubles)
    is_exact = integers is not None and all(isinstance(value, int) for value in category.values)
    known = np.array(category.values, np.int64 if is_exact else np.float32)
    values = integers if is_exact else tf.cast(doubles, tf.float32)
    if category.method == "buckets":
        rows = tf.searchsorted(known, values, "right", tf.int64) + FIRST_VALUE
    else:
        index = _position(known, date_part(values, category.part) if category.part else values)
        if is_exact and not category.part:
            index = tf.where(doubles == tf.cast(integers, tf.float64), index, -1)  # Serving may give it a fraction.
        rows = tf.where(index < 0, tf.constant(UNKNOWN, tf.int64), index + FIRST_VALUE)
    return tf.where(is_finite, rows, tf.constant(MISSING, tf.int64))
