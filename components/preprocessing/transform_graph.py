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

DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}  # By a feature's kind.
LABEL = "rowmill_label"  # The graph's output for the first label.
WEIGHT = "rowmill_weight"  # The graph's output for the sample weight.
# An input that no Example holds: what to add to each integer feature. The graph's integer inputs parse from Examples,
# yet serving takes floats, and an age that was whole in training may be 34.5 or NaN there.
REMAINDERS = "rowmill_remainders"


@dataclass(frozen=True)
class FeatureGroup:
    """Features of one kind and size, which go through each operation together so that a wide table traces quickly.

    `values` has the shape (features, rows, size). `present` has the shape (features, rows), and says whether a row has
    any value. Where it has none, floats are NaN, text is empty, and integers have NaN in `remainder`, which is shaped
    as `values`. A stored list is a group by itself, and its `values` are ragged, with the shape (rows, items).
    """

    names: Sequence[str]
    values: Any
    present: Any
    remainder: Any = None


def group_features(features: Iterable[Feature], key: Callable[[Feature], object]) -> list[list[Feature]]:
    """Groups the features that agree in their kind, their shape and the `key`, in the order of first appearance."""
    groups: dict[object, list[Feature]] = {}
    for feature in features:
        groups.setdefault((feature.kind, feature.shape, key(feature)), []).append(feature)
    return list(groups.values())


def target_names(preprocessing: Preprocessing) -> list[str]:
    """The names of the graph's outputs that are not model inputs: each label's, then any sample weight's."""
    names = [LABEL]
    names += [f"{LABEL}_{number}" for number in range(2, len(preprocessing.labels) + 1)]
    if preprocessing.weight:
        names.append(WEIGHT)
    return names


def integer_inputs(preprocessing: Preprocessing) -> list[Feature]:
    """The features that `REMAINDERS` has columns for, in order. A user's function gets no remainders."""
    if preprocessing.is_custom:
        return []
    return [
        feature
        for feature in preprocessing.inputs
        if feature.kind == "int64" and feature.name not in preprocessing.lists
    ]


class SavedTransform:
    """The graph and the fitted preprocessing, loaded from the folder of a `TransformGraph` artifact."""

    def __init__(self, folder: str) -> None:
        self.loaded_from = staging.for_lifetime_of(self, folder)
        output = tft.TFTransformOutput(self.loaded_from)
        self.preprocessing = Preprocessing.load(folder)
        self.resources = tf.Module()  # The graph's tables, which an export must track.
        self._transform, self.resources.loaded = load_graph(output.transform_savedmodel_dir)
        self._feature_spec = output.raw_feature_spec()

    def apply(self, groups: Sequence[FeatureGroup]) -> dict[str, Any]:
        """The graph's outputs by name. Features that no group has, such as the label in serving, count as missing."""
        row_count = tf.shape(groups[0].present, tf.int64)[1]
        raw: dict[str, Any] = {}
        for group in groups:
            raw |= self._raw_tensors(group, row_count)
        integers = integer_inputs(self.preprocessing)
        if integers:
            raw[REMAINDERS] = _remainders(groups, integers, row_count)
        for name, spec in self._feature_spec.items():
            if name not in raw:
                raw[name] = _all_missing(spec, row_count)
        return self._transform(raw)

    def _raw_tensors(self, group: FeatureGroup, row_count: Any) -> dict[str, Any]:
        """Each feature of the group as the dense or sparse tensor that parsing Examples would give."""
        if isinstance(group.values, tf.RaggedTensor):
            return {group.names[0]: group.values.to_sparse()}
        count = len(group.names)
        size = group.values.shape[2]
        matrices = tf.unstack(self._filled_values(group), count)
        flat_values = tf.unstack(tf.reshape(group.values, [count, -1]), count)
        present = tf.unstack(group.present, count)
        indices = _all_indices(row_count, size)
        dense_shape = tf.stack([row_count, size])
        # The built-in graph takes NaN or empty text for a missing input, and so needs no gaps in its sparse tensors.
        gapless = set()
        if not self.preprocessing.is_custom:
            gapless = {feature.name for feature in self.preprocessing.inputs}

        tensors = {}
        for index, name in enumerate(group.names):
            spec = self._feature_spec[name]
            if isinstance(spec, tf.io.FixedLenFeature):
                tensors[name] = matrices[index]
                if list(spec.shape) != [size]:
                    tensors[name] = tf.reshape(matrices[index], [-1, *spec.shape])
            elif name in gapless:
                tensors[name] = tf.SparseTensor(indices, flat_values[index], dense_shape)
            else:
                kept = tf.where(tf.repeat(present[index], size))[:, 0]
                kept_indices = tf.gather(indices, kept)
                tensors[name] = tf.SparseTensor(kept_indices, tf.gather(flat_values[index], kept), dense_shape)
        return tensors

    def _filled_values(self, group: FeatureGroup) -> Any:
        """The group's values, with the training mean in place of a missing number if a user's function takes them."""
        fills = self.preprocessing.fills
        if group.names[0] not in fills:
            return group.values
        means = np.array([fills[name] for name in group.names])[:, None]
        if not group.values.dtype.is_floating:
            means = means.round()
        return tf.where(group.present[:, :, None], group.values, means.astype(group.values.dtype.as_numpy_dtype))

    def model_inputs(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """Turns the graph's outputs into the model's inputs, each with the shape (rows, columns).

        They are `numbers` as float32 and `categories` as int32, each left out if it has no columns, and each bag's
        embedding rows as int32.
        """
        fitted = self.preprocessing
        inputs = {}
        if fitted.numbers:
            names = ["numbers"]
            if fitted.is_custom:
                names = list(dict.fromkeys(number.feature for number in fitted.numbers))
            inputs["numbers"] = tf.concat([tf.cast(_as_matrix(outputs[name]), tf.float32) for name in names], 1)
        if fitted.categories and fitted.is_custom:
            inputs["categories"] = tf.cast(self._custom_categories(outputs), tf.int32)
        elif fitted.categories:
            inputs["categories"] = tf.cast(outputs["categories"], tf.int32)
        for name, bag in fitted.named_bags.items():
            if fitted.is_custom:
                rows = padded(custom_rows(to_ragged(outputs[bag.feature]), bag), bag)
            else:
                rows = outputs[name]
            inputs[name] = tf.cast(rows, tf.int32)
        return inputs

    def _custom_categories(self, outputs: Mapping[str, Any]) -> Any:
        """The embedding rows for the indexes that a user's function gives. An index out of range is unknown."""
        columns = []
        for category in self.preprocessing.categories:
            index = _as_matrix(outputs[category.feature])[:, category.element]
            is_known = (index >= 0) & (index < category.size)
            row = tf.where(is_known, index + FIRST_VALUE_ROW, tf.constant(UNKNOWN_ROW, tf.int64))
            columns.append(category.first_row + row)
        return tf.stack(columns, 1)


def _as_matrix(tensor: Any) -> Any:
    return tf.reshape(tensor, [-1, tensor.shape[1:].num_elements()])


def _remainders(groups: Sequence[FeatureGroup], integers: Sequence[Feature], row_count: Any) -> tf.SparseTensor:
    """The `REMAINDERS` input: a column for each value of the `integers`, in their order."""
    groups = [group for group in groups if group.remainder is not None]
    starts = start_offsets((name, group.remainder.shape[2]) for group in groups for name in group.names)
    matrix = tf.concat([as_columns(group.remainder) for group in groups], 0)
    order = [starts[feature.name] + element for feature in integers for element in range(feature.size)]
    remainders = tf.reshape(tf.transpose(tf.gather(matrix, order)), [-1])
    return tf.SparseTensor(_all_indices(row_count, len(order)), remainders, [row_count, len(order)])


def _all_missing(spec: Any, row_count: Any) -> Any:
    """A batch of a feature that no row has. One of fixed length cannot be missing, and is zero."""
    if isinstance(spec, tf.io.FixedLenFeature):
        return tf.zeros([row_count, *spec.shape], spec.dtype)
    return tf.SparseTensor(tf.zeros([0, 2], tf.int64), tf.zeros([0], spec.dtype), [row_count, 0])


def _all_indices(row_count: Any, size: int) -> Any:
    """The indices of a sparse tensor of the shape (row_count, size) that has no gaps."""
    positions = tf.range(row_count * size)
    return tf.stack([positions // size, positions % size], 1)


def start_offsets(sizes: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Where each name's values start, if runs of these sizes are laid end to end."""
    starts = {}
    offset = 0
    for name, size in sizes:
        starts[name] = offset
        offset += size
    return starts


def as_columns(values: Any) -> Any:
    """Reshapes (features, rows, size) to (features × size, rows)."""
    count, _, size = values.shape
    if size != 1:
        values = tf.transpose(values, [0, 2, 1])
    return tf.reshape(values, [count * size, -1])


def stack_dense(tensors: Sequence[Any], size: int, missing: Any, dtype: Any) -> Any:
    """Stacks batches that are all dense or all sparse into the shape (features, rows, size), with `missing` in gaps."""
    count = len(tensors)
    if not isinstance(tensors[0], tf.SparseTensor):
        return tf.cast(tf.reshape(tf.stack(tensors), [count, -1, size]), dtype)
    # The batches become one tall sparse tensor, so that a single operation makes them all dense.
    row_count = tensors[0].dense_shape[0]
    values = [tensor.values for tensor in tensors]
    ends = tf.cumsum(tf.concat(tf.shape_n(values), 0))  # `tf.repeat` would take far longer to trace.
    row_shifts = row_count * tf.searchsorted(ends, tf.range(ends[-1]), "right", tf.int64)
    indices = tf.concat([tensor.indices for tensor in tensors], 0)
    indices += tf.stack([row_shifts, tf.zeros_like(row_shifts)], 1)
    joined = tf.SparseTensor(indices, tf.cast(tf.concat(values, 0), dtype), [count * row_count, size])
    return tf.reshape(to_dense(joined, size, tf.constant(missing, dtype)), [count, -1, size])


def to_dense(tensor: Any, size: int, missing: Any) -> Any:
    """A dense or sparse batch with the shape (rows, size), holding `missing` where a sparse one has nothing."""
    if not isinstance(tensor, tf.SparseTensor):
        return tf.reshape(tensor, [-1, size])
    widened = tf.SparseTensor(tensor.indices, tensor.values, [tensor.dense_shape[0], size])
    return tf.ensure_shape(tf.sparse.to_dense(widened, missing, validate_indices=False), [None, size])
