"""The built-in preprocessing as TensorFlow operations, with its fitted constants."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    NumericInput,
    Preprocessing,
    TokenBag,
)
from ...preprocessing import lists, tokens
from ...preprocessing.direct import scaling_constants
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
from .text_categories import folding_lookup, item_rows, text_category_rows


@dataclass(frozen=True)
class _NumericBatch:
    """A batch's numeric features. Each matrix has the shape (values, rows), or is None if it has no features."""

    doubles: Any  # NaN is missing.
    double_starts: Mapping[str, int]  # Each feature's first row in `doubles`.
    integers: Any  # The exact values of the integer features that are categories.
    integer_starts: Mapping[str, int]


def preprocess(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """The graph's outputs for a batch of parsed features.

    They are `numbers` as float32, `categories` and each bag's tokens as int64, each with the shape (rows, columns),
    and the outputs of `encode_targets`.
    """
    items = {}
    for feature in fitted.inputs:
        if feature.name in fitted.lists:
            items[feature.name] = _list_items(raw[feature.name], feature, fitted)
    outputs = encode_targets(fitted, raw)
    numeric = _numeric_batch(fitted, raw, items)
    folding = folding_lookup(fitted)
    if fitted.numbers:
        outputs["numbers"] = _numbers(fitted, numeric)
    if fitted.categories:
        outputs["categories"] = _categories(fitted, raw, numeric, folding)
    for name, bag in fitted.named_bags.items():
        outputs[name] = _bag_rows(bag, name, raw[bag.feature], items.get(bag.feature), folding)
    return outputs


def _list_items(tensor: Any, feature: Feature, fitted: Preprocessing) -> Any:
    if fitted.is_stored_list(feature):
        return lists.to_ragged(tensor)
    return lists.split_items(to_dense(tensor, 1, "")[:, 0], fitted.lists[feature.name])


def _numeric_batch(fitted: Preprocessing, raw: Mapping[str, Any], items: Mapping[str, Any]) -> _NumericBatch:
    """Stacks the floats, then the integers with their remainders, then the numbers that come from lists."""
    floats = [feature for feature in fitted.inputs if feature.kind == "float" and feature.name not in fitted.lists]
    matrices, starts = _stack_features(raw, floats, np.nan, tf.float64)
    integers = integer_inputs(fitted)
    if integers:
        offset = _total_rows(matrices)
        matrix, integer_starts = _integers_with_remainders(raw, integers)
        starts |= {name: offset + start for name, start in integer_starts.items()}
        matrices.append(matrix)
    for name, list_format in fitted.lists.items():
        if list_format.has_numbers:
            starts[name] = _total_rows(matrices)
            matrix = tf.transpose(lists.list_numbers(items[name], list_format))
            matrices.append(tf.ensure_shape(matrix, [list_format.size, None]))

    categorical = {category.feature for category in fitted.categories}
    codes = [feature for feature in integers if feature.name in categorical]
    code_matrices, code_starts = _stack_features(raw, codes, 0, tf.int64)
    return _NumericBatch(_concat_rows(matrices), starts, _concat_rows(code_matrices), code_starts)


def _integers_with_remainders(raw: Mapping[str, Any], integers: Sequence[Feature]) -> tuple[Any, dict[str, int]]:
    """The integers plus the fractions that serving split off them, as float64, and each feature's first row."""
    sizes = {feature.name: feature.size for feature in integers}
    matrices, starts = _stack_features(raw, integers, np.nan, tf.float64)
    remainders = tf.transpose(to_dense(raw[REMAINDERS], sum(sizes.values()), 0.0))
    remainder_starts = start_offsets(sizes.items())
    order = [remainder_starts[name] + element for name in starts for element in range(sizes[name])]
    remainders = _take_rows(remainders, order)
    return tf.concat(matrices, 0) + tf.cast(remainders, tf.float64), starts


def _stack_features(
    raw: Mapping[str, Any], features: Sequence[Feature], missing: Any, dtype: Any
) -> tuple[list[Any], dict[str, int]]:
    """A matrix of the shape (values, rows) for each group of like features, and each one's first row among them all."""

    def tensor_kind(feature: Feature) -> object:
        return isinstance(raw[feature.name], tf.SparseTensor), raw[feature.name].shape.rank

    matrices = []
    sizes = []
    for group in group_features(features, tensor_kind):
        tensors = [raw[feature.name] for feature in group]
        matrices.append(as_columns(stack_dense(tensors, group[0].size, missing, dtype)))
        sizes += [(feature.name, feature.size) for feature in group]
    return matrices, start_offsets(sizes)


def _total_rows(matrices: Sequence[Any]) -> int:
    return sum(matrix.shape[0] for matrix in matrices)


def _concat_rows(matrices: Sequence[Any]) -> Any:
    if not matrices:
        return None
    return tf.concat(matrices, 0)


def _take_rows(matrix: Any, indexes: list[int]) -> Any:
    """`tf.gather`, skipped if it would change nothing."""
    if indexes == list(range(matrix.shape[0])):
        return matrix
    return tf.gather(matrix, indexes)


def _numbers(fitted: Preprocessing, numeric: _NumericBatch) -> Any:
    """Numbers with the same method go through each operation together, and are then put in the model's order."""
    groups = defaultdict[str, list[int]](list)
    for index, number in enumerate(fitted.numbers):
        groups[number.method].append(index)
    matrices = [tf.cast(_scaled([fitted.numbers[i] for i in group], numeric), tf.float32) for group in groups.values()]
    order = np.argsort(np.concatenate(list(groups.values())))
    return tf.transpose(_take_rows(tf.concat(matrices, 0), order.tolist()))


def _scaled(numbers: Sequence[NumericInput], numeric: _NumericBatch) -> Any:
    """These `numbers`, which share a method, as float64 with the shape (numbers, rows)."""
    method = numbers[0].method
    values = _take_rows(numeric.doubles, [numeric.double_starts[number.feature] + number.element for number in numbers])
    if method == "is_missing":
        return tf.where(tf.math.is_finite(values), np.float64(0), np.float64(1))
    fills, means, scales, lows, highs = scaling_constants(numbers).T[:, :, None]
    if method != "offset":
        values = tf.where(tf.math.is_finite(values), values, fills)
    if method == "log":
        values = tf.sign(values) * tf.math.log1p(abs(values))
    values = (values - means) / scales
    if np.isfinite(lows).any():
        values = tf.minimum(tf.maximum(values, lows), highs)
    return values


def _categories(fitted: Preprocessing, raw: Mapping[str, Any], numeric: _NumericBatch, folding: tokens.Lookup) -> Any:
    """Each category's row of the shared embedding. Text is looked up in groups, and then put in the model's order."""
    text_groups = text_category_rows(fitted, raw, folding)
    matrices = [matrix for _, matrix in text_groups]
    text_positions = start_offsets((name, 1) for names, _ in text_groups for name in names)
    next_position = len(text_positions)
    order = []
    for category in fitted.categories:
        name = category.feature
        if name in text_positions:
            order.append(text_positions[name])
        else:
            integers = None
            if name in numeric.integer_starts:
                integers = numeric.integers[numeric.integer_starts[name]]
            doubles = numeric.doubles[numeric.double_starts[name]]
            matrices.append(_numeric_category_rows(category, doubles, integers)[None])
            order.append(next_position)
            next_position += 1
    first_rows = np.array([[category.first_row] for category in fitted.categories])
    return tf.transpose(_take_rows(tf.concat(matrices, 0), order) + first_rows)


def _numeric_category_rows(category: CategoricalInput, doubles: Any, integers: Any) -> Any:
    """Each value's embedding row, counted from the category's first, for buckets, numeric codes or a calendar part.

    `doubles` is a float64 vector with NaN for missing. `integers` has an integer feature's exact values, or is None.
    They are used if the category's values are integers too.
    """
    is_finite = tf.math.is_finite(doubles)
    is_exact = integers is not None and all(isinstance(value, int) for value in category.values)
    if is_exact:
        known = np.array(category.values, np.int64)
        values = integers
    else:
        known = np.array(category.values, np.float32)
        values = tf.cast(doubles, tf.float32)

    if category.method == "buckets":
        rows = tf.searchsorted(known, values, "right", tf.int64) + FIRST_VALUE_ROW
    else:
        if category.part:
            values = date_part(values, category.part)
        index = _index_in(known, values)
        if is_exact and not category.part:
            index = tf.where(doubles == tf.cast(integers, tf.float64), index, -1)  # Serving may give it a fraction.
        rows = tf.where(index < 0, tf.constant(UNKNOWN_ROW, tf.int64), index + FIRST_VALUE_ROW)
    return tf.where(is_finite, rows, tf.constant(MISSING_ROW, tf.int64))


def _index_in(sorted_values: np.ndarray, values: Any) -> Any:
    """Each value's index in `sorted_values`, or -1."""
    index = tf.minimum(tf.searchsorted(sorted_values, values, out_type=tf.int64), len(sorted_values) - 1)
    return tf.where(tf.gather(sorted_values, index) == values, index, tf.constant(-1, tf.int64))


def _bag_rows(bag: TokenBag, name: str, tensor: Any, items: Any, folding: tokens.Lookup) -> Any:
    """The padded embedding rows for the model's input `name`. `items` are the feature's if it has lists, or None."""
    if bag.pooling == "sum":
        return tokens.padded(item_rows(bag, name, items, folding), bag)
    vocabulary = tft.make_and_track_object(lambda: tokens.row_table(bag.values), f"vocabulary_of_{name}")
    if items is None:
        cells = to_dense(tensor, 1, "")[:, 0]
    else:
        cells = tf.strings.reduce_join(items, 1, separator=" ")
    characters = tft.make_and_track_object(lambda: tokens.character_table(bag.characters), f"characters_of_{name}")
    return tokens.padded(tokens.text_rows(cells, characters.lookup, vocabulary.lookup), bag)


def encode_targets(fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """Each encoded label, and any sample weight over its training mean, under the `target_names`.

    Each has the shape (rows, size). A missing or negative weight is 0.
    """
    targets = [_encode_target(label, raw[label.feature.name]) for label in fitted.labels]
    if fitted.weight:
        feature = fitted.weight.feature
        weights = to_dense(tf.cast(raw[feature.name], tf.float64), feature.size, np.float64("nan")) / fitted.weight.mean
        targets.append(tf.cast(tf.where(tf.math.is_finite(weights) & (weights > 0), weights, 0), tf.float32))
    return dict(zip(target_names(fitted), targets, strict=True))


def _encode_target(label: FittedLabel, tensor: Any) -> Any:
    """The z-score as float32, NaN if missing; or the class's index as int64, -1 if missing or unknown."""
    encoded = encode_label(label, raw_label(label, tensor))
    if label.classes:
        return tf.cast(tf.where(tf.math.is_nan(encoded), np.float64(-1), encoded), tf.int64)
    return tf.cast(encoded, tf.float32)
