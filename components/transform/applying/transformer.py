"""Applies a fitted transform to batches of rows: through its saved graph, or through the same operations directly."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...formats.preprocessing import Preprocessing
from ...preprocessing.direct import DirectInputs, can_skip_graph
from ...preprocessing.labels import encoded_labels
from ...preprocessing.lists import stored_items, text_tensor
from ...preprocessing.transform_graph import DTYPES, FeatureGroup, SavedTransform, group_features, target_names
from ...records.features import Feature
from ...records.rows import Rows, Slots
from ...records.sampling import sample_batches
from ...storage import files

# From a batch to its float32 matrix, laid out as in a block, and the graph's outputs by name if the graph was run.
BatchFunction = Callable[[Rows], tuple[np.ndarray, dict[str, Any]]]

# The outputs that a user's bags are fitted on are held in memory, so their rows and their records' bytes have a limit.
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_BYTES = 20_000_000
_load_lock = threading.Lock()


class BatchTransformer(NamedTuple):
    """A fitted transform that is ready to apply to batches decoded with `slots`."""

    fitted: Preprocessing
    slots: Slots  # All the features that training reads.
    apply: BatchFunction


def load_transformer(folder: str, needs_outputs: bool = False) -> BatchTransformer:
    """The transformer for the `TransformGraph` artifact in `folder`, which this process's workers share.

    With `needs_outputs` it always runs the graph, and so gives the graph's outputs too.
    """
    with _load_lock:
        return _load(folder, needs_outputs)


def unload_transformer() -> None:
    """Frees the transformer that `load_transformer` keeps."""
    _load.cache_clear()


@functools.lru_cache(maxsize=1)
def _load(folder: str, needs_outputs: bool) -> BatchTransformer:
    fitted = Preprocessing.load(folder)
    if needs_outputs or not can_skip_graph(fitted):
        apply = _graph_function(folder, makes_matrix=True)
    else:
        apply = _direct_function(fitted)
    return BatchTransformer(fitted, Slots(fitted.features), apply)


def sample_outputs(folder: str, train_paths: Sequence[str], train_rows: int) -> list[dict[str, Any]]:
    """The outputs of the graph in `folder` for a sample of the training rows, batch by batch."""
    slots = Slots(Preprocessing.load(folder).features)
    apply = _graph_function(folder, makes_matrix=False)
    share = min(_MAX_SAMPLE_ROWS / train_rows, _MAX_SAMPLE_BYTES / sum(map(files.size, train_paths)))
    return [apply(batch)[1] for batch in sample_batches(train_paths, slots, share) if len(batch)]


def _graph_function(folder: str, makes_matrix: bool) -> BatchFunction:
    """Runs the saved graph. No matrix can be made until a user's bags are fitted, so a placeholder then stands in."""
    with tf.device("/CPU:0"):
        graph = SavedTransform(folder)
    fitted = graph.preprocessing
    slots = Slots(fitted.features)
    input_names = {feature.name for feature in fitted.inputs}
    stored_lists = [feature for feature in slots.features if fitted.is_stored_list(feature)]
    others = [feature for feature in slots.features if not fitted.is_stored_list(feature)]
    feature_groups = group_features(others, lambda feature: feature.name in input_names)

    # The batch's arrays, its text cells, and each stored list's items. It is traced once, for any number of rows.
    signature = [tf.TensorSpec([None, None], dtype) for dtype in (tf.float32, tf.int64, tf.bool)]
    signature.append(tf.TensorSpec([None], tf.string))
    signature += [tf.RaggedTensorSpec([None, None], DTYPES[feature.kind]) for feature in stored_lists]

    @tf.function(input_signature=signature, autograph=False)
    def transform(floats: Any, ints: Any, has_int: Any, texts: Any, *list_items: Any) -> tuple[Any, Any]:
        cells = tf.reshape(texts, [slots.totals["bytes"], tf.shape(floats)[1]])
        by_kind = {"float": (floats, ~tf.math.is_nan(floats)), "int64": (ints, has_int), "bytes": (cells, cells != "")}
        groups = [_gather_group(features, slots, *by_kind[features[0].kind]) for features in feature_groups]
        for feature, items in zip(stored_lists, list_items, strict=True):
            groups.append(FeatureGroup([feature.name], items, items.row_lengths()[None] > 0))
        outputs = graph.apply(groups)
        if not makes_matrix:
            return tf.zeros([1, 1]), outputs
        targets = [outputs[name] for name in target_names(fitted)]
        parts = [*graph.model_inputs(outputs).values(), *targets]
        return tf.concat([tf.cast(part, tf.float32) for part in parts], 1), outputs

    def apply(rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
        with tf.device("/CPU:0"):
            items = [stored_items(rows, slots, feature.name) for feature in stored_lists]
            matrix, outputs = transform(
                rows.floats.astype(np.float32), rows.ints, rows.has_int, text_tensor(rows.texts), *items
            )
        return matrix.numpy(), outputs

    with tf.device("/CPU:0"):
        transform.get_concrete_function()  # Workers would otherwise race to trace it.
    return apply


def _gather_group(features: Sequence[Feature], slots: Slots, matrix: Any, present: Any) -> FeatureGroup:
    """Takes features of one kind and size from that kind's `matrix` and `present`, both shaped (slots, rows)."""
    indexes = np.array([range(slots[feature.name].start, slots[feature.name].stop) for feature in features])
    values = tf.transpose(tf.gather(matrix, indexes), [0, 2, 1])
    present = tf.transpose(tf.gather(present, indexes), [0, 2, 1])
    remainder = None
    if features[0].kind == "int64":
        remainder = tf.where(present, 0.0, np.nan)
    return FeatureGroup([feature.name for feature in features], values, tf.reduce_any(present, 2), remainder)


def _direct_function(fitted: Preprocessing) -> BatchFunction:
    """Computes the graph's matrix without TensorFlow."""
    slots = Slots(fitted.features)
    direct_inputs = DirectInputs(fitted)

    def apply(rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
        parts = list(direct_inputs(rows, slots).values())
        for label in fitted.labels:
            encoded = encoded_labels(rows, slots, label)
            if label.classes:
                encoded[np.isnan(encoded)] = -1
            parts.append(encoded)
        if fitted.weight:
            weights = rows.numbers(slots, fitted.weight.feature.name).T / fitted.weight.mean
            parts.append(np.where(np.isfinite(weights) & (weights > 0), weights, 0))
        with np.errstate(over="ignore"):
            return np.concatenate([part.T for part in parts], dtype=np.float32).T, {}

    return apply
