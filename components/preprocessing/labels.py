"""The one rule that turns a label's raw values into what a model learns. Transform, Evaluator and TFMA all use it."""

from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf

from ..formats.preprocessing import FittedLabel
from ..records.rows import Rows, Slots
from ..tables import names
from .transform_graph import to_dense


def encode_label(label: FittedLabel, values: Any) -> Any:
    """The z-score, or the class's index, as float64. It is NaN where the label is missing or unknown.

    `values` has the shape (rows, size): text, int64 for classes that are integers, or else float64. Where the label is
    missing it holds `_missing_value`.
    """
    if not label.classes:
        return (values - np.array(label.means)) / np.array(label.scales)
    if label.feature.type == "text":
        cells = tf.strings.strip(values[:, 0])
    else:
        cells = values[:, 0] + 0  # The sum turns -0.0 into 0.0.
    # `tf.unique` numbers values in the order of their first appearance, so the classes in front get their own indexes.
    class_count = len(label.classes)
    indexes = tf.unique(tf.concat([tf.constant(label.classes, cells.dtype), cells], 0)).idx[class_count:]
    return tf.where(indexes < class_count, tf.cast(indexes, tf.float64), np.float64("nan"))[:, None]


def _missing_value(label: FittedLabel) -> Any:
    """The value that marks a missing label: empty text, NaN, or an integer that is not a class.

    Integer classes cannot use NaN, because a float64 does not tell 2^53 from 2^53 + 1.
    """
    if label.feature.type == "text":
        return ""
    if label.classes and label.feature.kind == "int64":
        unused_integers = set(range(len(label.classes) + 1)) - set(label.classes)
        return np.int64(min(unused_integers))
    return np.float64("nan")


def encoded_labels(rows: Rows, slots: Slots, label: FittedLabel, column: str = "") -> np.ndarray:
    """What `encode_label` gives for a batch's label, or for another `column` of its type, without TensorFlow."""
    name = column or label.feature.name
    if not label.classes:
        return (rows.numbers(slots, name).T - label.means) / label.scales
    values, codes = distinct_labels(rows, slots, name, label)
    index_by_class = {value: index for index, value in enumerate(label.classes)}
    indexes = np.array([index_by_class.get(value, np.nan) for value in values], np.float64)[codes]
    return np.where(rows.present(slots, name)[0], indexes, np.nan)[:, None]


def distinct_labels(rows: Rows, slots: Slots, name: str, label: FittedLabel) -> tuple[list[Any], np.ndarray]:
    """The distinct values of a column of the label's type, and each row's index among them."""
    slot = slots[name].start
    if label.feature.type == "text":
        encoded = rows.text(slot).dictionary_encode()
        values = [cell.strip().decode(errors="replace") for cell in encoded.dictionary.to_pylist()]
        return values, encoded.indices.to_numpy()
    cells = rows.ints[slot] if slots.by_name[name].kind == "int64" else rows.floats[slot]
    if label.feature.kind == "float":  # As the records held it.
        cells = cells.astype(np.float32)
    distinct, codes = np.unique(cells, return_inverse=True)
    return distinct.tolist(), codes


def labelled_rows(rows: Rows, slots: Slots, labels: list[FittedLabel]) -> tuple[Rows, np.ndarray]:
    """The rows in which every label is present and known, and their encoded labels side by side."""
    targets = np.concatenate([encoded_labels(rows, slots, label) for label in labels], axis=1)
    is_valid = np.isfinite(targets).all(axis=1)
    if is_valid.all():
        return rows, targets
    return rows.take(np.flatnonzero(is_valid)), targets[is_valid]


def class_indexes(rows: Rows, slots: Slots, label: FittedLabel) -> tuple[np.ndarray, list[str]]:
    """For rows of any file, each one's class index, and the values that are no class, quoted.

    The index of those is the number of classes, and that of a missing label is NaN. Text that differs from one class
    only in letter case, Unicode form or a final point is that class.
    """
    name = label.feature.name
    values, codes = distinct_labels(rows, slots, name, label)
    index_by_class: dict[Any, float] = {value: index for index, value in enumerate(label.classes)}
    if label.feature.type == "text" and not index_by_class.keys() >= set(values):
        index_by_class = _look_alike_indexes(values, label.classes) | {"": np.nan} | index_by_class
    unknown_index = len(label.classes)
    indexes = np.array([index_by_class.get(value, unknown_index) for value in values], np.float64)[codes]
    indexes[~rows.present(slots, name)[0]] = np.nan
    return indexes, [repr(values[code]) for code in np.unique(codes[indexes == unknown_index])]


def _look_alike_key(text: str) -> str:
    """Equal for two ways to write one class. Single letters stay apart, as `a` and `A` may both be classes."""
    if len(text) == 1:
        return text
    return names.fold_case(text).removesuffix(".")


def _look_alike_indexes(values: list[str], classes: list[str]) -> dict[str, float]:
    """For each of the `values` that looks like exactly one class, that one's index."""
    keys = [_look_alike_key(name) for name in classes]
    counts = Counter(keys)
    index_by_key = {key: index for index, key in enumerate(keys) if counts[key] == 1}
    return {value: index_by_key[_look_alike_key(value)] for value in values if _look_alike_key(value) in index_by_key}


def raw_label(label: FittedLabel, tensor: Any) -> Any:
    """Turns a label parsed from Examples, dense or sparse, into the tensor that `encode_label` takes."""
    missing = _missing_value(label)
    if isinstance(missing, float):
        tensor = tf.cast(tensor, tf.float64)
    return to_dense(tensor, label.feature.size, missing)
