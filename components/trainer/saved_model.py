"""Exports the model with its transform as a SavedModel that answers in the label's own units and names."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from ..formats.preprocessing import Decision, Label, Preprocessing
from ..models import lists
from ..models.labels import encode_label, raw_label
from ..models.signatures import (
    BULK_SIGNATURE,
    EXACT_SIGNATURE,
    EXAMPLES_SIGNATURE,
    FULL_SIGNATURE,
    LABELS_SIGNATURE,
    RAW_SIGNATURE,
    keywords,
    output_name,
)
from ..models.transform_graph import DTYPES, TransformGraph, Values, alike, stacked
from ..records.features import Feature
from ..system import files, staging
from ..system.private.keras_parts import keep_in_archive
from .warm_up import write_warm_up

_STAND_IN = "rowmill_input_"
_ISO_DATE = r"^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:Z|([-+])(\d\d):?(\d\d)?)?)?$"


def export(model: keras.Model, network: Any, graph: TransformGraph, fitted: Preprocessing, folder: str) -> None:
    """`network` is `model` as a `tf.function`. `fitted` is the graph's preprocessing, with the model's decisions."""
    inputs, labels = fitted.inputs, fitted.labels
    exact = fitted.precision.exact
    needed = {name: exact[name] for name in fitted.precision.needed}
    codes = {
        one.feature: one.values for one in fitted.categories if one.feature in exact and one.method == "vocabulary"
    }
    wanted = keyword = keywords([feature.name for feature in inputs])
    if not all(name == own and name.isascii() for name, own in wanted.items()):
        # TensorFlow exports only plain ASCII names. It orders inputs by name, so the stand-ins keep that order.
        keyword = {name: f"{_STAND_IN}{at:06d}" for at, name in enumerate(sorted(wanted, key=wanted.__getitem__))}

    def answer(prepared: dict[str, Any], dtypes: Mapping[str, str]) -> dict[str, Any]:
        outputs = network(prepared)
        return {
            output_name(kind, label, labels): values
            for label, own in zip(labels, tf.split(outputs, [label.outputs for label in labels], 1), strict=True)
            for kind, values in _in_own_terms(own, label, dtypes.get(label.feature.name, "float32")).items()
        }

    def values_of(columns: dict[str, Any], group: list[Feature]) -> Values:
        own = [columns[keyword[one.name]] for one in group]
        if fitted.is_stored_list(group[0]):
            return _from_json(own[0], group[0], fitted)
        return _from_columns(own, group, codes.get(group[0].name))

    def of_columns(taken: list[Feature], dtypes: Mapping[str, str]) -> tuple[Any, Any]:
        """A function from these columns to the network's inputs, and their specs."""

        def prepare(columns: dict[str, Any]) -> dict[str, Any]:
            return graph.model_inputs(graph.apply([values_of(columns, group) for group in alike(taken, way)]))

        def way(one: Feature) -> object:
            is_special = one.type == "date" or one.name in codes or fitted.is_stored_list(one)
            return one.name if is_special else specs[keyword[one.name]].dtype

        specs = {}
        for one in taken:
            is_list = one.name in fitted.lists
            dtype = "string" if is_list or one.type in ("text", "date") else dtypes.get(one.name, "float32")
            specs[keyword[one.name]] = tf.TensorSpec([None, *(() if is_list else one.shape)], dtype, keyword[one.name])
        return prepare, specs

    def answering(prepare: Any, dtypes: Mapping[str, str]) -> Any:
        return lambda columns: answer(prepare(columns), dtypes)

    def from_examples(examples: Any) -> dict[str, Any]:
        parsed = tf.io.parse_example(examples, {one.name: tf.io.VarLenFeature(DTYPES[one.kind]) for one in inputs})
        groups = alike(inputs, lambda one: fitted.is_stored_list(one) and one.name)
        given = [_from_sparse([parsed[one.name] for one in own], own, fitted) for own in groups]
        return answer(graph.model_inputs(graph.apply(given)), needed)

    def in_bulk(examples: Any) -> dict[str, Any]:
        return {name: one[:, None] if one.shape.rank == 1 else one for name, one in parsing(examples).items()}

    def labels_of(examples: Any) -> dict[str, Any]:
        return _labels_for_tfma(examples, labels, needed)

    serialized = tf.TensorSpec([None], tf.string, "examples")
    parsing = tf.function(from_examples, input_signature=[serialized], autograph=False)
    # Neither a loaded signature nor TF Serving's REST API lets a caller leave out an input that has a default.
    required = [one for one in inputs if one.name not in fitted.optional]
    raw = {RAW_SIGNATURE: (required, needed)}
    raw |= {EXACT_SIGNATURE: (required, exact)} if exact else {}
    raw |= {FULL_SIGNATURE: (inputs, exact)} if fitted.optional else {}
    preparing = {name: of_columns(*own) for name, own in raw.items()}
    fullest, (prepare, specs) = list(preparing.items())[-1]
    preparing[fullest] = (prepare := tf.function(prepare, input_signature=[specs], autograph=False)), specs
    signatures = {name: (answering(function, raw[name][1]), own) for name, (function, own) in preparing.items()}
    signatures |= {EXAMPLES_SIGNATURE: (parsing, serialized), BULK_SIGNATURE: (in_bulk, serialized)}
    signatures |= {LABELS_SIGNATURE: (labels_of, serialized)}
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(graph.resources)
    for name, (function, spec) in signatures.items():
        traced = function if function is parsing else tf.function(function, input_signature=[spec], autograph=False)
        archive.add_endpoint(name, traced, [spec])
    keep_in_archive(archive, prepare=prepare, network=network)  # To explain an answer takes the two halves.
    with staging.for_writing(folder) as local:
        archive.write_out(local, verbose=False)
        if keyword is not wanted:
            _restore_names(local, raw, wanted, keyword)
    fitted.save(os.path.join(folder, "assets.extra"))
    named = {
        name: {one.name: preparing[name][1][keyword[one.name]] for one in taken} for name, (taken, _) in raw.items()
    }
    write_warm_up(named, fitted, folder)


def _restore_names(folder: str, signatures: Iterable[str], wanted: dict[str, str], used: dict[str, str]) -> None:
    """Gives Python callers each input's `wanted` keyword, and TF Serving its exact name, in place of the one `used`."""
    path = os.path.join(folder, "saved_model.pb")
    saved = saved_model_pb2.SavedModel.FromString(files.read(path))
    (meta_graph,) = saved.meta_graphs
    for inputs in (meta_graph.signature_def[signature].inputs for signature in signatures):
        for name, stand_in in used.items():
            if stand_in in inputs:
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


def _in_own_terms(outputs: Any, label: Label, dtype: str) -> dict[str, Any]:
    if label.task == "regression":
        values = tf.cast(outputs, tf.float64) * np.array(label.scales) + np.array(label.means)
        return {"prediction": tf.reshape(tf.cast(values, dtype), [-1, *label.feature.shape])}
    probabilities = tf.concat([1 - outputs, outputs], 1) if label.task == "binary" else outputs
    classes = tf.constant(label.classes, tf.int64 if isinstance(label.classes[0], int) else None)
    return {"prediction": tf.gather(classes, _decided(probabilities, label.decision)), "probabilities": probabilities}


def _decided(probabilities: Any, decision: Decision | None) -> Any:
    """As `metrics.decisions.decide`."""
    if not decision:
        return tf.argmax(probabilities, 1)
    exact = tf.cast(probabilities, tf.float64)
    if decision.factors:
        return tf.argmax(exact * np.array(decision.factors), 1)
    is_flagged = exact[:, decision.positive] > np.float64(decision.threshold)
    return tf.where(is_flagged, decision.positive, 1 - decision.positive)


def _labels_for_tfma(examples: Any, labels: list[Label], needed: Collection[str]) -> dict[str, Any]:
    """Each label as a value or a class's index, and a weight of 0 for a row whose label is missing or unknown."""
    spec = {label.feature.name: tf.io.VarLenFeature(DTYPES[label.feature.kind]) for label in labels}
    parsed, outputs, counts = tf.io.parse_example(examples, spec), {}, tf.constant(True)
    for label in labels:
        encoded = encode_label(label, raw := raw_label(label, parsed[label.feature.name]))
        is_sound = tf.math.is_finite(encoded)
        values = tf.cast(
            tf.where(is_sound, encoded if label.classes else raw, 0),
            tf.int64 if label.classes else tf.float64 if label.feature.name in needed else tf.float32,
        )
        outputs[output_name("tfma_label", label, labels)], counts = values, counts & tf.reduce_all(is_sound, 1)
    return outputs | {"tfma_weight": tf.cast(counts, tf.float32)[:, None]}


def _from_columns(columns: list[Any], features: list[Feature], codes: list[int] | None) -> Values:
    """A date or a feature with `codes` comes alone. A float32 that is one of the codes, rounded, stands for it."""
    feature, names = features[0], [one.name for one in features]
    values = tf.reshape(tf.stack(columns), [len(names), -1, feature.size])
    if feature.type == "text":
        return Values(names, values, tf.reduce_any(values != "", 2))
    if feature.type == "date":
        present = tf.strings.strip(columns[0]) != ""
        seconds, remainder = _seconds(columns[0], present, feature.name), tf.where(present, 0.0, np.nan)
        return Values(names, seconds[None, :, None], present[None], remainder[None, :, None])
    if values.dtype == tf.string:
        is_given = (digits := tf.strings.strip(values)) != ""
        whole = tf.strings.to_number(tf.where(is_given, digits, "0"), tf.int64)
        return Values(names, whole, tf.reduce_any(is_given, 2), tf.where(is_given, 0.0, np.nan))
    present = tf.reduce_any(~tf.math.is_nan(values), 2)
    if feature.kind == "float":
        return Values(names, values, present)
    rounded = tf.where(tf.abs(values) < 2.0**63, tf.round(values), 0)
    whole = tf.cast(rounded, tf.int64)
    if codes and values.dtype == tf.float32:
        place = tf.searchsorted(known := np.array(codes, np.float32), values[0, :, 0])
        place = tf.minimum(place, len(codes) - 1)[None, :, None]
        whole = tf.where(tf.gather(known, place) == values, tf.gather(np.array(codes, np.int64), place), whole)
    return Values(names, whole, present, tf.cast(values - rounded, tf.float32))


def _from_json(column: Any, feature: Feature, fitted: Preprocessing) -> Values:
    items = lists.split(column, fitted.lists[feature.name])
    items = items if feature.kind == "bytes" else lists.as_numbers(items, DTYPES[feature.kind])
    return Values([feature.name], items, (column != "")[None])


def _from_sparse(parsed: list[Any], features: list[Feature], fitted: Preprocessing) -> Values:
    feature, names = features[0], [one.name for one in features]
    if fitted.is_stored_list(feature):
        items = lists.ragged(parsed[0])
        return Values(names, items, items.row_lengths()[None] > 0)
    values = stacked(parsed, feature.size, {"float": np.nan, "int64": 0, "bytes": ""}[feature.kind], parsed[0].dtype)
    if feature.kind != "int64":
        return Values(names, values, tf.reduce_any(values != "" if feature.kind == "bytes" else values == values, 2))
    present = ~tf.math.is_nan(stacked(parsed, feature.size, np.nan, tf.float32)[:, :, 0])
    return Values(names, values, present, tf.where(present, 0.0, np.nan)[:, :, None] * tf.ones(feature.size))


def _seconds(dates: Any, present: Any, name: str) -> Any:
    """UTC seconds of ISO 8601 dates. Any other text fails the request."""
    dates = tf.where(present, tf.strings.strip(dates), "1970-01-01")
    spaced = tf.strings.regex_replace(dates, _ISO_DATE, r"\1 \2 \3 0\4 0\5 0\6 \71 0\8 0\9")
    message = f"{name} should hold ISO 8601 dates, like 2024-01-31 or 2024-01-31T10:30:00Z"
    with tf.control_dependencies(
        [tf.debugging.Assert(tf.reduce_all(tf.strings.regex_full_match(dates, _ISO_DATE)), [message])]
    ):
        parts = tf.strings.to_number(tf.reshape(tf.compat.v1.string_split(spaced).values, [-1, 9]), tf.float64)
    year, month, day, hour, minute, second, sign, zone_hours, zone_minutes = tf.unstack(
        tf.cast(parts, tf.int64), axis=1
    )
    days, clock = _days(year, month, day), hour * 3600 + minute * 60 + second
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (days < _days(year + month // 12, month % 12 + 1, 1))
    exists &= (minute < 60) & (second <= 60) & (clock <= 86400) & (zone_hours <= 14) & (zone_minutes < 60)
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(exists), [message])]):
        return days * 86400 + clock - sign * (zone_hours * 3600 + zone_minutes * 60)


def _days(year: Any, month: Any, day: Any) -> Any:
    """Since 1970."""
    year -= tf.cast(month < 3, tf.int64)  # Counting from March puts the leap day last.
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469
