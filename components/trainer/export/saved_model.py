"""Exports the model with its transform as a SavedModel that answers in the label's own units and names."""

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
    signature_keywords,
)
from ...preprocessing.labels import encode_label, raw_label
from ...preprocessing.transform_graph import DTYPES, SavedTransform
from ...storage import files, staging
from ...system.private.keras_parts import keep_in_archive
from .signature_inputs import from_columns, from_examples
from .warm_up import write_warm_up

_STAND_IN = "rowmill_input_"


def export(model: keras.Model, network: Any, graph: SavedTransform, fitted: Preprocessing, folder: str) -> None:
    """`network` is `model` as a `tf.function`. `fitted` is the graph's preprocessing, with the model's decisions."""
    labels = fitted.labels
    wanted = signature_keywords([feature.name for feature in fitted.inputs])
    keyword = _exportable(wanted)
    specs = {feature.name: column_spec(feature, fitted, keyword[feature.name]) for feature in fitted.inputs}
    by_keyword = {keyword[name]: spec for name, spec in specs.items()}
    serialized = tf.TensorSpec([None], tf.string, "examples")

    def answer(prepared: dict[str, Any]) -> dict[str, Any]:
        answers = {}
        by_label = tf.split(network(prepared), [label.outputs for label in labels], 1)
        for label, outputs in zip(labels, by_label, strict=True):
            for kind, values in _in_own_terms(outputs, label, fitted.dtypes.get(label.feature.name, "float32")).items():
                answers[output_name(kind, label, labels)] = values
        return answers

    @_traced(by_keyword)
    def prepare(columns: dict[str, Any]) -> dict[str, Any]:
        given = from_columns({name: columns[keyword[name]] for name in specs}, fitted)
        return graph.model_inputs(graph.apply(given))

    @_traced(by_keyword)
    def of_columns(columns: dict[str, Any]) -> dict[str, Any]:
        return answer(prepare(columns))

    @_traced(serialized)
    def of_examples(examples: Any) -> dict[str, Any]:
        return answer(graph.model_inputs(graph.apply(from_examples(examples, fitted))))

    @_traced(serialized)
    def in_bulk(examples: Any) -> dict[str, Any]:
        answers = of_examples(examples)
        return {name: values[:, None] if values.shape.rank == 1 else values for name, values in answers.items()}

    @_traced(serialized)
    def labels_of(examples: Any) -> dict[str, Any]:
        return _labels_for_tfma(examples, labels, fitted.dtypes)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(graph.resources)
    archive.add_endpoint(RAW_SIGNATURE, of_columns, [by_keyword])
    archive.add_endpoint(EXAMPLES_SIGNATURE, of_examples, [serialized])
    archive.add_endpoint(BULK_SIGNATURE, in_bulk, [serialized])
    archive.add_endpoint(LABELS_SIGNATURE, labels_of, [serialized])
    keep_in_archive(archive, prepare=prepare, network=network)  # To explain an answer takes the two halves.
    with staging.for_writing(folder) as local:
        archive.write_out(local, verbose=False)
        if keyword is not wanted:
            _restore_names(local, wanted, keyword)
    fitted.save(os.path.join(folder, "assets.extra"))
    write_warm_up({RAW_SIGNATURE: specs}, fitted, folder)


def _traced(spec: Any) -> Any:
    return tf.function(input_signature=[spec], autograph=False)


def _exportable(wanted: dict[str, str]) -> dict[str, str]:
    """`wanted` itself, or a stand-in for each keyword: TensorFlow exports only plain ASCII names."""
    if all(name == keyword and name.isascii() for name, keyword in wanted.items()):
        return wanted
    # It orders inputs by name, so the stand-ins keep that order.
    return {name: f"{_STAND_IN}{at:06d}" for at, name in enumerate(sorted(wanted, key=wanted.__getitem__))}


def _restore_names(folder: str, wanted: dict[str, str], used: dict[str, str]) -> None:
    """Gives Python callers each input's `wanted` keyword, and TF Serving its exact name, in place of the one `used`."""
    path = os.path.join(folder, "saved_model.pb")
    saved = saved_model_pb2.SavedModel.FromString(files.read(path))
    (meta_graph,) = saved.meta_graphs
    inputs = meta_graph.signature_def[RAW_SIGNATURE].inputs
    for name, stand_in in used.items():
        inputs[name].CopyFrom(inputs[stand_in])
        del inputs[stand_in]
    keyword = {stand_in: wanted[name] for name, stand_in in used.items()}
    objects = text_format.MessageToString(meta_graph.object_graph_def)
    meta_graph.object_graph_def.Clear()
    text_format.Parse(
        re.sub(f'"({_STAND_IN}\\d+)"', lambda found: f'"{keyword[found[1]]}"', objects), meta_graph.object_graph_def
    )
    files.write(path, saved.SerializeToString())
    files.remove(os.path.join(folder, "fingerprint.pb"))  # It is optional, and now describes other bytes.


def _in_own_terms(outputs: Any, label: FittedLabel, dtype: str) -> dict[str, Any]:
    if label.task == "regression":
        values = tf.cast(outputs, tf.float64) * np.array(label.scales) + np.array(label.means)
        if label.never_negative:
            values = tf.maximum(values, np.float64(0))
        return {"prediction": tf.reshape(tf.cast(values, dtype), [-1, *label.feature.shape])}
    probabilities = tf.concat([1 - outputs, outputs], 1) if label.task == "binary" else outputs
    classes = tf.constant(label.classes, tf.int64 if isinstance(label.classes[0], int) else None)
    return {"prediction": tf.gather(classes, _decided(probabilities, label.decision)), "probabilities": probabilities}


def _decided(probabilities: Any, decision: DecisionRule | None) -> Any:
    """As `metrics.decisions.decide`."""
    if not decision:
        return tf.argmax(probabilities, 1)
    exact = tf.cast(probabilities, tf.float64)
    if decision.factors:
        return tf.argmax(exact * np.array(decision.factors), 1)
    is_flagged = exact[:, decision.positive] > np.float64(decision.threshold)
    return tf.where(is_flagged, decision.positive, 1 - decision.positive)


def _labels_for_tfma(examples: Any, labels: list[FittedLabel], in_float64: Collection[str]) -> dict[str, Any]:
    """Each label as a value or a class's index, and a weight of 0 for a row whose label is missing or unknown."""
    spec = {label.feature.name: tf.io.VarLenFeature(DTYPES[label.feature.kind]) for label in labels}
    parsed = tf.io.parse_example(examples, spec)
    outputs, counts = {}, tf.constant(True)
    for label in labels:
        raw = raw_label(label, parsed[label.feature.name])
        encoded = encode_label(label, raw)
        is_valid = tf.math.is_finite(encoded)
        if label.classes:
            values = tf.cast(tf.where(is_valid, encoded, 0), tf.int64)
        else:
            values = tf.cast(tf.where(is_valid, raw, 0), tf.float64 if label.feature.name in in_float64 else tf.float32)
        outputs[output_name("tfma_label", label, labels)] = values
        counts &= tf.reduce_all(is_valid, 1)
    return outputs | {"tfma_weight": tf.cast(counts, tf.float32)[:, None]}
