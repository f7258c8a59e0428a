"""Exports the model with its transform as a SavedModel that predicts in the label's own units and class names."""

import os
import re
from collections.abc import Collection
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from ...formats.preprocessing import DecisionRule, FittedLabel, Preprocessing
from ...inference.served import column_spec
from ...inference.signatures import (
    BULK_SIGNATURE,
    EXAMPLES_SIGNATURE,
    LABELS_SIGNATURE,
    RAW_SIGNATURE,
    output_name,
    quantile_names,
    signature_keywords,
)
from ...preprocessing.labels import encode_label, raw_label
from ...preprocessing.transform_graph import DTYPES, SavedTransform
from ...storage import files, staging
from ...system.private.keras_parts import keep_in_archive
from .signature_inputs import from_columns, from_examples
from .warm_up import write_warm_up

_PLACEHOLDER_PREFIX = "rowmill_input_"  # For the inputs, while a column's name cannot be exported.


def export(model: keras.Model, network: Any, graph: SavedTransform, fitted: Preprocessing, folder: str) -> None:
    """Writes the SavedModel to `folder`, with signatures for columns, for Examples, for BulkInferrer and for TFMA.

    `network` is `model` as a `tf.function`. `fitted` is the graph's preprocessing, with the model's decision rules.
    """
    labels = fitted.labels
    keywords = signature_keywords([feature.name for feature in fitted.inputs])
    exported_names = _exportable_names(keywords)
    specs = {feature.name: column_spec(feature, fitted, exported_names[feature.name]) for feature in fitted.inputs}
    columns_spec = {exported_names[name]: spec for name, spec in specs.items()}
    examples_spec = tf.TensorSpec([None], tf.string, "examples")

    @tf.function(input_signature=network.input_signature, autograph=False)
    def predict(inputs: dict[str, Any]) -> dict[str, Any]:
        predictions = {}
        if fitted.offset:
            inputs = inputs | {"numbers": _with_checked_exposures(inputs["numbers"], fitted.offset.feature)}
        by_label = tf.split(network(inputs), [label.outputs + len(label.quantiles) for label in labels], 1)
        for label, outputs in zip(labels, by_label, strict=True):
            dtype = fitted.dtypes.get(label.feature.name, "float32")
            for kind, values in _decode_outputs(outputs, label, dtype).items():
                predictions[output_name(kind, label, labels)] = values
        return predictions

    @tf.function(input_signature=[columns_spec], autograph=False)
    def prepare(columns: dict[str, Any]) -> dict[str, Any]:
        groups = from_columns({name: columns[exported_names[name]] for name in specs}, fitted)
        return graph.model_inputs(graph.apply(groups))

    def predict_columns(columns: dict[str, Any]) -> dict[str, Any]:
        return predict(prepare(columns))

    @tf.function(input_signature=[examples_spec], autograph=False)
    def predict_examples(examples: Any) -> dict[str, Any]:
        return predict(graph.model_inputs(graph.apply(from_examples(examples, fitted))))

    def predict_in_bulk(examples: Any) -> dict[str, Any]:
        predictions = dict(predict_examples(examples))
        for name, values in predictions.items():
            if values.shape.rank == 1:  # BulkInferrer cannot take a string output of rank 1.
                predictions[name] = values[:, None]
        return predictions

    def parse_labels(examples: Any) -> dict[str, Any]:
        return _labels_for_tfma(examples, labels, fitted.dtypes)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(graph.resources)
    archive.add_endpoint(RAW_SIGNATURE, predict_columns, [columns_spec])
    archive.add_endpoint(EXAMPLES_SIGNATURE, predict_examples, [examples_spec])
    archive.add_endpoint(BULK_SIGNATURE, predict_in_bulk, [examples_spec])
    archive.add_endpoint(LABELS_SIGNATURE, parse_labels, [examples_spec])
    # Explaining a prediction takes `prepare` and `network`. Predicting a table may call `predict` without `prepare`.
    keep_in_archive(archive, prepare=prepare, network=network, predict=predict)
    with staging.for_writing(folder) as local:
        archive.write_out(local, verbose=False)
        if exported_names is not keywords:
            _restore_names(local, keywords, exported_names)
    fitted.save(os.path.join(folder, "assets.extra"))
    write_warm_up(specs, fitted, folder)


def _exportable_names(keywords: dict[str, str]) -> dict[str, str]:
    """By column, its name if all are plain ASCII keywords, as TensorFlow's export needs. Otherwise a placeholder."""
    if all(name == keyword and name.isascii() for name, keyword in keywords.items()):
        return keywords
    # TensorFlow orders inputs by name, so the placeholders keep the keywords' order.
    ordered = sorted(keywords, key=keywords.__getitem__)
    return {name: f"{_PLACEHOLDER_PREFIX}{index:06d}" for index, name in enumerate(ordered)}


def _restore_names(folder: str, keywords: dict[str, str], placeholders: dict[str, str]) -> None:
    """Replaces each placeholder in a SavedModel: by the column's keyword for Python, and its name for TF Serving."""
    path = os.path.join(folder, "saved_model.pb")
    saved = saved_model_pb2.SavedModel.FromString(files.read(path))
    (meta_graph,) = saved.meta_graphs
    inputs = meta_graph.signature_def[RAW_SIGNATURE].inputs
    for name, placeholder in placeholders.items():
        inputs[name].CopyFrom(inputs[placeholder])
        del inputs[placeholder]

    keyword_of = {placeholder: keywords[name] for name, placeholder in placeholders.items()}
    object_graph = text_format.MessageToString(meta_graph.object_graph_def)
    object_graph = re.sub(f'"({_PLACEHOLDER_PREFIX}\\d+)"', lambda match: f'"{keyword_of[match[1]]}"', object_graph)
    meta_graph.object_graph_def.Clear()
    text_format.Parse(object_graph, meta_graph.object_graph_def)
    files.write(path, saved.SerializeToString())
    files.remove(os.path.join(folder, "fingerprint.pb"))  # It is optional, and now describes other bytes.


def _with_checked_exposures(numbers: Any, name: str) -> Any:
    """The `numbers`, by way of a check that fails the request unless their last column can be an exposure."""
    is_valid = tf.reduce_all(tf.math.is_finite(numbers[:, -1]) & (numbers[:, -1] >= 0))
    with tf.control_dependencies([tf.debugging.Assert(is_valid, [f"{name} should hold exposures of 0 or more"])]):
        return tf.identity(numbers)


def _decode_outputs(outputs: Any, label: FittedLabel, dtype: str) -> dict[str, Any]:
    """A label's `prediction` and any quantiles in its own units as `dtype`, or a class's name and `probabilities`."""
    if label.task == "regression":
        values = tf.cast(outputs, tf.float64) * np.array(label.scales) + np.array(label.means)
        if label.never_negative:
            values = tf.maximum(values, np.float64(0))
        values = tf.cast(values, dtype)
        quantiles = {name: values[:, index] for index, name in enumerate(quantile_names(label), label.outputs)}
        return {"prediction": tf.reshape(values[:, : label.outputs], [-1, *label.feature.shape]), **quantiles}
    probabilities = outputs
    if label.task == "binary":
        probabilities = tf.concat([1 - outputs, outputs], 1)
    if isinstance(label.classes[0], int):
        classes = tf.constant(label.classes, tf.int64)
    else:
        classes = tf.constant(label.classes)
    prediction = tf.gather(classes, _predicted_classes(probabilities, label.decision))
    return {"prediction": prediction, "probabilities": probabilities}


def _predicted_classes(probabilities: Any, rule: DecisionRule | None) -> Any:
    """Each row's class index: `metrics.decisions.predicted_classes` in TensorFlow operations."""
    if not rule:
        return tf.argmax(probabilities, 1)
    probabilities = tf.cast(probabilities, tf.float64)
    if rule.factors:
        return tf.argmax(probabilities * np.array(rule.factors), 1)
    is_flagged = probabilities[:, rule.positive] > np.float64(rule.threshold)
    return tf.where(is_flagged, rule.positive, 1 - rule.positive)


def _labels_for_tfma(examples: Any, labels: list[FittedLabel], in_float64: Collection[str]) -> dict[str, Any]:
    """Each label as a value or a class's index, and a weight of 0 for a row whose label is missing or unknown."""
    spec = {label.feature.name: tf.io.VarLenFeature(DTYPES[label.feature.kind]) for label in labels}
    parsed = tf.io.parse_example(examples, spec)
    outputs = {}
    has_all_labels = tf.constant(True)
    for label in labels:
        raw = raw_label(label, parsed[label.feature.name])
        encoded = encode_label(label, raw)
        is_valid = tf.math.is_finite(encoded)
        if label.classes:
            values = tf.cast(tf.where(is_valid, encoded, 0), tf.int64)
        elif label.feature.name in in_float64:
            values = tf.where(is_valid, raw, 0)
        else:
            values = tf.cast(tf.where(is_valid, raw, 0), tf.float32)
        outputs[output_name("tfma_label", label, labels)] = values
        has_all_labels &= tf.reduce_all(is_valid, 1)
    return outputs | {"tfma_weight": tf.cast(has_all_labels, tf.float32)[:, None]}
