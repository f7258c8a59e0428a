"""Feeds the saved tensorflow-transform graph and arranges its outputs for the model, in training and in serving."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from ..formats.preprocessing import FIRST_VALUE, UNKNOWN, Preprocessing
from ..records.features import Feature
from ..system.links import literal
from ..system.private.tft_parts import load_graph
from .lists import ragged
from .tokens import custom_rows, padded

DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}
LABEL, WEIGHT = "rowmill_label", "rowmill_weight"
# An input that no Example holds: what to add to each integer feature. The graph's integer inputs parse from Examples,
# yet serving takes floats, and an age that was whole in training may be 34.5 or NaN there.
REMAINDERS = "rowmill_remainders"


@dataclass(frozen=True)
class Values:
    """A feature of a batch: `values` with the shape (rows, size), and which rows have any, with the shape (rows,).

    A stored list's `values` are ragged.
    """

    values: Any
    present: Any
    remainder: Any = None


def target_names(preprocessing: Preprocessing) -> list[str]:
    """The graph's outputs that are no model input: one for each label, and the sample weight."""
    further = (f"{LABEL}_{number}" for number, _ in enumerate(preprocessing.further_labels, 2))
    return [LABEL, *further, *([WEIGHT] if preprocessing.weight else [])]


def integer_inputs(preprocessing: Preprocessing) -> list[Feature]:
    """The features that `REMAINDERS` has columns for, in order."""
    inputs = [] if preprocessing.is_custom else preprocessing.inputs
    return [feature for feature in inputs if feature.kind == "int64" and feature.name not in preprocessing.lists]


class TransformGraph:
    def __init__(self, folder: str) -> None:
        output = tft.TFTransformOutput(literal(folder))
        self.preprocessing = Preprocessing.load(folder)
        self.resources = tf.Module()
        self._transform, self.resources.loaded = load_graph(output.transform_savedmodel_dir)
        self._spec = output.raw_feature_spec()

    def apply(self, given: Mapping[str, Values]) -> dict[str, Any]:
        """The graph's outputs. Features that are not `given`, such as the label in serving, count as missing."""
        rows = tf.shape(next(iter(given.values())).present, tf.int64)[0]
        fills = self.preprocessing.fills
        raw = {name: _fed(given.get(name), spec, rows, fills.get(name)) for name, spec in self._spec.items()}
        remainders = [given[feature.name].remainder for feature in integer_inputs(self.preprocessing)]
        if remainders and remainders[0] is not None:
            raw[REMAINDERS] = _fed(
                Values(tf.concat(remainders, 1), tf.ones([rows], bool)), self._spec[REMAINDERS], rows
            )
        return self._transform(raw)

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
                    category.first_row + tf.where(is_known, index + FIRST_VALUE, tf.constant(UNKNOWN, tf.int64))
                )
            inputs["categories"] = tf.cast(tf.stack(columns, 1), tf.int32)
        elif fitted.categories:
            inputs["categories"] = tf.cast(outputs["categories"], tf.int32)
        for name, bag in fitted.named_bags.items():
            rows = padded(custom_rows(ragged(outputs[bag.feature]), bag), bag) if fitted.is_custom else outputs[name]
            inputs[name] = tf.cast(rows, tf.int32)
        return inputs


def _fed(given: Values | None, spec: Any, rows: Any, fill: list[float] | None = None) -> Any:
    if isinstance(spec, tf.io.FixedLenFeature):
        if given is None:
            return tf.zeros([rows, *spec.shape], spec.dtype)
        values = given.values
        if fill is not None:
            means = fill if spec.dtype.is_floating else [round(mean) for mean in fill]
            values = tf.where(given.present[:, None], values, tf.constant(means, spec.dtype))
        return tf.reshape(values, [-1, *spec.shape])
    if given is None:
        return tf.SparseTensor(tf.zeros([0, 2], tf.int64), tf.zeros([0], spec.dtype), [rows, 0])
    if isinstance(given.values, tf.RaggedTensor):
        return given.values.to_sparse()
    size = given.values.shape[1]
    indices = tf.where(tf.broadcast_to(given.present[:, None], [rows, size]))
    return tf.SparseTensor(indices, tf.gather_nd(given.values, indices), [rows, size])


def dense(tensor: Any, size: int, missing: Any) -> Any:
    """A dense or sparse batch with the shape (rows, size), holding `missing` where a sparse one has nothing."""
    if not isinstance(tensor, tf.SparseTensor):
        return tf.reshape(tensor, [-1, size])
    filled = tf.SparseTensor(tensor.indices, tensor.values, [tensor.dense_shape[0], size])
    return tf.ensure_shape(tf.sparse.to_dense(filled, missing, validate_indices=False), [None, size])
