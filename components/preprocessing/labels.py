"""The one rule that turns a label's raw values into what a model learns. Transform, Evaluator and TFMA all use it."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..formats.preprocessing import FittedLabel
from ..records.rows import Rows, Slots
from .lists import text_tensor
from .transform_graph import to_dense


def encode_label(label: FittedLabel, values: Any) -> Any:
    """The z-score, or the class's index, as float64. It is NaN where the label is missing or unknown.

    `values` has the shape (rows, size): text, int64 for classes that are integers, or else float64. Where it is
    missing it holds `missing_label_value`.
    """
    if not label.classes:
        return (values - np.array(label.means)) / np.array(label.scales)
    cells = tf.strings.strip(values[:, 0]) if label.feature.type == "text" else values[:, 0] + 0  # No -0.0.
    # Values are numbered in the order of their first appearance, so the classes get their own indexes.
    count = len(label.classes)
    places = tf.unique(tf.concat([tf.constant(label.classes, cells.dtype), cells], 0)).idx[count:]
    return tf.where(places < count, tf.cast(places, tf.float64), np.float64("nan"))[:, None]


def missing_label_value(label: FittedLabel) -> Any:
    """A float64 could not tell 2^53 from 2^53 + 1, so among integer classes it is an integer that is none of them."""
    if label.feature.type == "text":
        return ""
    if label.classes and label.feature.kind == "int64":
        return np.int64(min(set(range(len(label.classes) + 1)) - set(label.classes)))
    return np.float64("nan")


def label_values(rows: Rows, slots: Slots, label: FittedLabel, column: str = "") -> Any:
    """A batch's values of the label, or of another `column` like it, as `encode_label` takes them."""
    name = column or label.feature.name
    at, missing = slots[name], missing_label_value(label)
    if isinstance(missing, str):
        return text_tensor(rows.text(at.start))[:, None]
    if isinstance(missing, float):
        return tf.constant(rows.numbers(slots, name).T)
    if slots.by_name[name].kind == "float":
        return tf.constant(np.nan_to_num(rows.floats[at], nan=missing).astype(np.int64).T)
    return tf.constant(np.where(rows.has_int[at], rows.ints[at], missing).T)


def encoded_labels(rows: Rows, slots: Slots, label: FittedLabel, column: str = "") -> np.ndarray:
    with tf.device("/CPU:0"):
        return encode_label(label, label_values(rows, slots, label, column)).numpy()


def labelled_rows(rows: Rows, slots: Slots, labels: list[FittedLabel]) -> tuple[Rows, np.ndarray]:
    """The rows that have usable labels, and those labels."""
    targets = np.concatenate([encoded_labels(rows, slots, label) for label in labels], axis=1)
    is_sound = np.isfinite(targets).all(axis=1)
    return (rows, targets) if is_sound.all() else (rows.take(np.flatnonzero(is_sound)), targets[is_sound])


def raw_label(label: FittedLabel, tensor: Any) -> Any:
    """A parsed feature, dense or sparse, as `encode_label` takes it."""
    missing = missing_label_value(label)
    return to_dense(tf.cast(tensor, tf.float64) if isinstance(missing, float) else tensor, label.feature.size, missing)
