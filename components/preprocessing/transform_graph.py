"""Feeds the saved tensorflow-transform graph and arranges its outputs for the model, in training and in serving."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from ..formats.preprocessing import FIRST_VALUE_ROW, UNKNOWN_ROW, Preprocessing
from ..records.features import Feature
from ..storage import staging
from ..system.private.tft_parts import load_graph
from .lists import to_ragged
from .tokens import custom_rows, padded

DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}
LABEL, WEIGHT = "rowmill_label", "rowmill_weight"
# An input that no Example holds: what to add to each integer feature. The graph's integer inputs parse from Examples,
# yet serving takes floats, and an age that was whole in training may be 34.5 or NaN there.
REMAINDERS = "rowmill_remainders"


@dataclass(frozen=True)
class FeatureGroup:
    """Features of one kind and size, which go through each operation together. A wide table would trace slowly else.

    `values` has the shape (features, rows, size), and `present`, which says if a row has any, (features, rows). Where
    it has none, floats are NaN, text is empty, and integers have NaN as their `remainder`, which is shaped as `values`.
    A stored list comes alone, and its `values` are ragged, with the shape (rows, items).
    """

    names: Sequence[str]
    values: Any
    present: Any
    remainder: Any = None


def group_features(features: Iterable[Feature], key: Callable[[Feature], object]) -> list[list[Feature]]:
    """Groups the features that agree in their kind, their shape and the `key`."""
    groups: dict[object, list[Feature]] = {}
    for feature in features:
        groups.setdefault((feature.kind, feature.shape, key(feature)), []).append(feature)
    return list(groups.values())


def target_names(preprocessing: Preprocessing) -> list[str]:
    """The graph's outputs that are no model input: one for each label, and the sample weight."""
    further = (f"{LABEL}_{number}" for number, _ in enumerate(preprocessing.further_labels, 2))
    return [LABEL, *further, *([WEIGHT] if preprocessing.weight else [])]


def integer_inputs(preprocessing: Preprocessing) -> list[Feature]:
    """The features that `REMAINDERS` has columns for, in order."""
    inputs = [] if preprocessing.is_custom else preprocessing.inputs
    return [feature for feature in inputs if feature.kind == "int64" and feature.name not in preprocessing.lists]


class SavedTransform:
    def __init__(self, folder: str) -> None:
        self.loaded_from = staging.for_lifetime_of(self, folder)
        output = tft.TFTransformOutput(self.loaded_from)
        self.preprocessing = Preprocessing.load(folder)
        self.resources = tf.Module()
        self._transform, self.resources.loaded = load_graph(output.transform_savedmodel_dir)
        self._spec = output.raw_feature_spec()

    def apply(self, given: Sequence[FeatureGroup]) -> dict[str, Any]:
        """The graph's outputs. Features that are not `given`, such as the label in serving, count as missing."""
        rows, raw = tf.shape(given[0].present, tf.int64)[1], dict[str, Any]()
        for group in given:
            raw |= self._fed(group, rows)
        if integers := integer_inputs(self.preprocessing):
            groups = [group for group in given if group.remainder is not None]
            first = start_offsets((name, group.remainder.shape[2]) for group in groups for name in group.names)
            matrix = tf.concat([as_columns(group.remainder) for group in groups], 0)
            places = [first[one.name] + at for one in integers for at in range(one.size)]
            remainders = tf.reshape(tf.transpose(tf.gather(matrix, places)), [-1])
            raw[REMAINDERS] = tf.SparseTensor(_everywhere(rows, len(places)), remainders, [rows, len(places)])
        return self._transform(
            raw | {name: _absent(spec, rows) for name, spec in self._spec.items() if name not in raw}
        )

    def _fed(self, given: FeatureGroup, rows: Any) -> dict[str, Any]:
        if isinstance(given.values, tf.RaggedTensor):
            return {given.names[0]: given.values.to_sparse()}
        fitted, count, size, fed = self.preprocessing, len(given.names), given.values.shape[2], {}
        values = given.values
        if given.names[0] in fitted.fills:
            means = np.array([fitted.fills[name] for name in given.names])[:, None]
            means = means if values.dtype.is_floating else means.round()
            values = tf.where(given.present[:, :, None], values, means.astype(values.dtype.as_numpy_dtype))
        matrices, flat = tf.unstack(values, count), tf.unstack(tf.reshape(given.values, [count, -1]), count)
        present, everywhere, shape = tf.unstack(given.present, count), _everywhere(rows, size), tf.stack([rows, size])
        # The built-in graph knows a missing input by its mark, and so needs no gap in its tensor.
        marked = set() if fitted.is_custom else {feature.name for feature in fitted.inputs}
        for at, name in enumerate(given.names):
            if isinstance(spec := self._spec[name], tf.io.FixedLenFeature):
                fed[name] = matrices[at] if list(spec.shape) == [size] else tf.reshape(matrices[at], [-1, *spec.shape])
            elif name in marked:
                fed[name] = tf.SparseTensor(everywhere, flat[at], shape)
            else:
                kept = tf.where(tf.repeat(present[at], size))[:, 0]
                fed[name] = tf.SparseTensor(tf.gather(everywhere, kept), tf.gather(flat[at], kept), shape)
        return fed

    def model_inputs(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """`numbers` as float32 and `categories` as int32, each left out if it has no columns, and the bags' rows."""
        fitted, inputs = self.preprocessing, {}

        def matrix(name: str) -> Any:
            return tf.reshape(outputs[name], [-1, outputs[name].shape[1:].num_elements()])

        if fitted.numbers:
            names = dict.fromkeys(number.feature for number in fitted.numbers) if fitted.is_custom else ["numbers"]
            inputs["numbers"] = tf.concat([tf.cast(matrix(name), tf.float32) for name in names], 1)
        if fitted.categories and fitted.is_custom:
            columns = []
            for category in fitted.categories:
                index = matrix(category.feature)[:, category.element]
                is_known = (index >= 0) & (index < category.size)
                columns.append(
                    category.first_row + tf.where(is_known, index + FIRST_VALUE_ROW, tf.constant(UNKNOWN_ROW, tf.int64))
                )
            inputs["categories"] = tf.cast(tf.stack(columns, 1), tf.int32)
        elif fitted.categories:
            inputs["categories"] = tf.cast(outputs["categories"], tf.int32)
        for name, bag in fitted.named_bags.items():
            rows = padded(custom_rows(to_ragged(outputs[bag.feature]), bag), bag) if fitted.is_custom else outputs[name]
            inputs[name] = tf.cast(rows, tf.int32)
        return inputs


def _absent(spec: Any, rows: Any) -> Any:
    if isinstance(spec, tf.io.FixedLenFeature):
        return tf.zeros([rows, *spec.shape], spec.dtype)
    return tf.SparseTensor(tf.zeros([0, 2], tf.int64), tf.zeros([0], spec.dtype), [rows, 0])


def _everywhere(rows: Any, size: int) -> Any:
    """The indices of a sparse batch that lacks nothing."""
    places = tf.range(rows * size)
    return tf.stack([places // size, places % size], 1)


def start_offsets(sizes: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Where each name's run starts, if runs of these sizes are laid end to end."""
    first, at = {}, 0
    for name, size in sizes:
        first[name], at = at, at + size
    return first


def as_columns(values: Any) -> Any:
    """From the shape (features, rows, size) to (features × size, rows)."""
    count, _, size = values.shape
    return tf.reshape(values if size == 1 else tf.transpose(values, [0, 2, 1]), [count * size, -1])


def stack_dense(tensors: Sequence[Any], size: int, missing: Any, dtype: Any) -> Any:
    """`dense` for several batches that are all dense or all sparse, with the shape (features, rows, size)."""
    count = len(tensors)
    if not isinstance(tensors[0], tf.SparseTensor):
        return tf.cast(tf.reshape(tf.stack(tensors), [count, -1, size]), dtype)
    rows, values = tensors[0].dense_shape[0], [tensor.values for tensor in tensors]
    shifts = tf.repeat(tf.range(count, dtype=tf.int64) * rows, tf.concat(tf.shape_n(values), 0))
    indices = tf.concat([tensor.indices for tensor in tensors], 0) + tf.stack([shifts, tf.zeros_like(shifts)], 1)
    joined = tf.SparseTensor(indices, tf.cast(tf.concat(values, 0), dtype), [count * rows, size])
    return tf.reshape(to_dense(joined, size, tf.constant(missing, dtype)), [count, -1, size])


def to_dense(tensor: Any, size: int, missing: Any) -> Any:
    """A dense or sparse batch with the shape (rows, size), holding `missing` where a sparse one has nothing."""
    if not isinstance(tensor, tf.SparseTensor):
        return tf.reshape(tensor, [-1, size])
    filled = tf.SparseTensor(tensor.indices, tensor.values, [tensor.dense_shape[0], size])
    return tf.ensure_shape(tf.sparse.to_dense(filled, missing, validate_indices=False), [None, size])
