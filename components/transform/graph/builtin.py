"""The built-in preprocessing as TensorFlow operations, with its fitted constants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from ...formats.preprocessing import (
    FIRST_VALUE_ROW,
    MISSING_ROW,
    UNKNOWN_ROW,
    CategoricalInput,
    FittedLabel,
    Preprocessing,
    TokenBag,
)
from ...preprocessing import lists, tokens
from ...preprocessing.labels import encode_label, raw_label
from ...preprocessing.transform_graph import (
    REMAINDERS,
    as_columns,
    group_features,
    integer_inputs,
    stack_dense,
    start_offsets,
    target_names,
    to_dense,
)
from ...records.date_parts import date_part
from ...records.features import Feature
from .scaling import scalings_of
from .text_categories import folding_of, item_rows, text_rows

_AS_NUMPY = SimpleNamespace(
    isfinite=tf.math.is_finite,
    where=tf.where,
    sign=tf.sign,
    log1p=tf.math.log1p,
    minimum=tf.minimum,
    maximum=tf.maximum,
)


@dataclass(frozen=True)
class Numeric:
    """A batch's numeric features. The matrices have the shape (values, rows), and each has its features' first rows."""

    doubles: Any  # NaN is missing.
    first: Mapping[str, int]
    integers: Any  # The exact values of those features that are integers.
    first_integer: Mapping[str, int]


def preprocess(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """`numbers` (rows, n) as float32, `categories` (rows, c) as int64, each bag's `tokens` as int64, and the labels."""
    items = {one.name: _items(raw[one.name], one, fitted) for one in fitted.inputs if one.name in fitted.lists}
    outputs, numeric = encode_targets(fitted, raw), _numeric(fitted, raw, items)
    folding = folding_of(fitted)
    if fitted.numbers:
        outputs["numbers"] = _numbers(fitted, numeric)
    if fitted.categories:
        outputs["categories"] = _categories(fitted, raw, numeric, folding)
    for name, bag in fitted.named_bags.items():
        outputs[name] = _bag_rows(bag, name, raw[bag.feature], items.get(bag.feature), folding)
    return outputs


def _categories(fitted: Preprocessing, raw: Mapping[str, Any], numeric: Numeric, folding: tokens.Lookup) -> Any:
    texts = text_rows(fitted, raw, folding)
    place = start_offsets((name, 1) for names, _ in texts for name in names)
    parts, order = [matrix for _, matrix in texts], []
    for category in fitted.categories:
        if (name := category.feature) not in place:
            integers = numeric.integers[numeric.first_integer[name]] if name in numeric.first_integer else None
            parts.append(number_rows(category, numeric.doubles[numeric.first[name]], integers)[None])
        order.append(place.get(name, len(place) + len(parts) - len(texts) - 1))
    first_rows = np.array([[category.first_row] for category in fitted.categories])
    return tf.transpose(_taken(tf.concat(parts, 0), order) + first_rows)


def _columns(raw: Mapping[str, Any], features: Sequence[Feature], missing: Any, dtype: Any) -> tuple[list[Any], Any]:
    """Matrices with the shape (values, rows), and each feature's first row among them all."""
    groups = group_features(
        features, lambda one: (isinstance(raw[one.name], tf.SparseTensor), raw[one.name].shape.rank)
    )
    parts = [as_columns(stack_dense([raw[one.name] for one in own], own[0].size, missing, dtype)) for own in groups]
    return parts, start_offsets((one.name, one.size) for own in groups for one in own)


def _numeric(fitted: Preprocessing, raw: Mapping[str, Any], items: Mapping[str, Any]) -> Numeric:
    floats = [feature for feature in fitted.inputs if feature.kind == "float" and feature.name not in fitted.lists]
    parts, first = _columns(raw, floats, np.nan, tf.float64)
    if ints := integer_inputs(fitted):
        given = start_offsets((one.name, one.size) for one in ints)  # In `REMAINDERS`.
        sizes, (own, own_first) = {one.name: one.size for one in ints}, _columns(raw, ints, np.nan, tf.float64)
        remainders = tf.transpose(to_dense(raw[REMAINDERS], sum(sizes.values()), 0.0))
        remainders = _taken(remainders, [given[name] + at for name in own_first for at in range(sizes[name])])
        first |= {name: sum(part.shape[0] for part in parts) + at for name, at in own_first.items()}
        parts.append(tf.concat(own, 0) + tf.cast(remainders, tf.float64))
    for name, form in fitted.lists.items():
        if form.has_numbers:
            first[name] = sum(part.shape[0] for part in parts)
            parts.append(tf.ensure_shape(tf.transpose(lists.list_numbers(items[name], form)), [form.size, None]))
    coded = {category.feature for category in fitted.categories}
    exact, first_exact = _columns(raw, [one for one in ints if one.name in coded], 0, tf.int64)
    return Numeric(tf.concat(parts, 0) if parts else None, first, tf.concat(exact, 0) if exact else None, first_exact)


def _taken(matrix: Any, places: list[int]) -> Any:
    return matrix if places == list(range(matrix.shape[0])) else tf.gather(matrix, places)


def _items(tensor: Any, feature: Feature, fitted: Preprocessing) -> Any:
    if fitted.is_stored_list(feature):
        return lists.to_ragged(tensor)
    return lists.split_items(to_dense(tensor, 1, "")[:, 0], fitted.lists[feature.name])


def _bag_rows(bag: TokenBag, name: str, tensor: Any, items: Any, folding: tokens.Lookup) -> Any:
    if bag.pooling == "sum":
        return tokens.padded(item_rows(bag, name, items, folding), bag)
    vocabulary = tft.make_and_track_object(lambda: tokens.row_table(bag.values), f"vocabulary_of_{name}").lookup
    cells = to_dense(tensor, 1, "")[:, 0] if items is None else tf.strings.reduce_join(items, 1, separator=" ")
    characters = tft.make_and_track_object(lambda: tokens.character_table(bag.characters), f"characters_of_{name}")
    return tokens.padded(tokens.text_rows(cells, characters.lookup, vocabulary), bag)


def encode_targets(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    targets = [_target(label, raw[label.feature.name]) for label in fitted.labels]
    if weight := fitted.weight:
        shares = _doubles(raw[weight.feature.name], weight.feature) / weight.mean
        targets.append(tf.cast(tf.where(tf.math.is_finite(shares) & (shares > 0), shares, 0), tf.float32))
    return dict(zip(target_names(fitted), targets, strict=True))


def _target(label: FittedLabel, tensor: Any) -> Any:
    """The scaled label, NaN if missing; or the class, -1 if missing or unknown. The shape is (rows, size)."""
    encoded = encode_label(label, raw_label(label, tensor))
    if label.classes:
        return tf.cast(tf.where(tf.math.is_nan(encoded), np.float64(-1), encoded), tf.int64)
    return tf.cast(encoded, tf.float32)


def _doubles(tensor: Any, feature: Feature) -> Any:
    return to_dense(tf.cast(tensor, tf.float64), feature.size, np.float64("nan"))


def _numbers(fitted: Preprocessing, numeric: Numeric) -> Any:
    scalings = scalings_of(fitted.numbers, numeric.first)
    parts = [tf.cast(one.apply(_taken(numeric.doubles, one.inputs), _AS_NUMPY), tf.float32) for one in scalings]
    order = np.argsort(np.concatenate([one.outputs for one in scalings]))
    return tf.transpose(_taken(tf.concat(parts, 0), order.tolist()))


def _position(ordered: np.ndarray, values: Any) -> Any:
    """Each value's index in `ordered`, or -1."""
    index = tf.minimum(tf.searchsorted(ordered, values, out_type=tf.int64), len(ordered) - 1)
    return tf.where(tf.gather(ordered, index) == values, index, tf.constant(-1, tf.int64))


def number_rows(category: CategoricalInput, doubles: Any, integers: Any) -> Any:
    """`integers` has an integer feature's exact values. They are used if the category's values are integers too."""
    is_finite = tf.math.is_finite(doubles)
    is_exact = integers is not None and all(isinstance(value, int) for value in category.values)
    known = np.array(category.values, np.int64 if is_exact else np.float32)
    values = integers if is_exact else tf.cast(doubles, tf.float32)
    if category.method == "buckets":
        rows = tf.searchsorted(known, values, "right", tf.int64) + FIRST_VALUE_ROW
    else:
        index = _position(known, date_part(values, category.part) if category.part else values)
        if is_exact and not category.part:
            index = tf.where(doubles == tf.cast(integers, tf.float64), index, -1)  # Serving may give it a fraction.
        rows = tf.where(index < 0, tf.constant(UNKNOWN_ROW, tf.int64), index + FIRST_VALUE_ROW)
    return tf.where(is_finite, rows, tf.constant(MISSING_ROW, tf.int64))
