"""Applies a fitted transform to batches of rows: through its saved graph, or through the same operations directly."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...formats.preprocessing import MISSING_ROW, CategoricalInput, Preprocessing
from ...preprocessing.labels import label_values
from ...preprocessing.lists import stored_items, text_tensor
from ...preprocessing.transform_graph import FeatureGroup, SavedTransform, group_features, target_names
from ...records.features import Feature
from ...records.matching import KnownValues
from ...records.reading import read_rows, sampled
from ...records.rows import Rows, Slots
from ...storage import files
from ..graph.builtin import encode_targets, number_rows
from ..graph.scaling import scalings_of

_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 20_000_000
_loading = threading.Lock()


class BatchTransformer(NamedTuple):
    fitted: Preprocessing
    slots: Slots  # All the features that training reads.
    apply: Callable[[Rows], tuple[np.ndarray, dict[str, Any]]]  # The rows as a block holds them, and any outputs.


def load_transformer(folder: str, needs_outputs: bool = False) -> BatchTransformer:
    """The one that this process's workers share, for the `SavedTransform` in `folder`."""
    with _loading:
        return _loaded(folder, needs_outputs)


@functools.lru_cache(maxsize=1)
def _loaded(folder: str, needs_outputs: bool) -> BatchTransformer:
    fitted = Preprocessing.load(folder)
    is_plain = not (
        fitted.is_custom or fitted.bags or fitted.lists or any(one.method == "hash" for one in fitted.categories)
    )
    apply = _directly(fitted) if is_plain and not needs_outputs else _through_graph(folder, True)
    return BatchTransformer(fitted, Slots(fitted.features), apply)


unload = _loaded.cache_clear


def sample_outputs(folder: str, train: Sequence[str], rows: int) -> list[dict[str, Any]]:
    """The graph's outputs for a sample of the `rows` in the `train` shards, batch by batch."""
    slots, apply = Slots(Preprocessing.load(folder).features), _through_graph(folder, False)
    share = min(_SAMPLE_ROWS / rows, _SAMPLE_BYTES / sum(map(files.size, train)))
    batches = (part for at, path in enumerate(train) for part in read_rows(path, slots, sampled(at, share)))
    return [apply(batch)[1] for batch in batches if len(batch)]


def _traced(
    function: Callable[..., Any], arguments_of: Callable[[Rows], Any], executor: str = ""
) -> Callable[[Rows], Any]:
    """`function` gives a matrix and outputs. It is traced on the first batch, for any number of rows."""
    traced, lock = list[Any](), threading.Lock()

    def spec_of(value: Any) -> Any:
        if isinstance(value, tf.RaggedTensor):
            return tf.RaggedTensorSpec([None, None], value.dtype)
        return tf.TensorSpec([None] * len(value.shape), value.dtype)

    def apply(rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
        with tf.device("/CPU:0"):
            arguments = [one if tf.is_tensor(one) else tf.constant(one) for one in arguments_of(rows)]
            with lock:
                if not traced:
                    traced.append(
                        tf.function(function, autograph=False).get_concrete_function(*map(spec_of, arguments))
                    )
            with tf.experimental.function_executor_type(executor):
                matrix, outputs = traced[0](*arguments)
        return np.asarray(memoryview(matrix)), outputs

    return apply


def _joined(parts: Sequence[Any]) -> Any:
    return tf.concat([tf.cast(part, tf.float32) for part in parts], 1)


def _through_graph(folder: str, makes_rows: bool) -> Callable[[Rows], Any]:
    """Until a user's bags are fitted there are no rows to make."""
    with tf.device("/CPU:0"):
        graph = SavedTransform(folder)
    fitted, slots = graph.preprocessing, Slots(graph.preprocessing.features)
    stored, inputs = list(filter(fitted.is_stored_list, slots.features)), {one.name for one in fitted.inputs}
    groups = group_features((one for one in slots.features if one not in stored), lambda one: one.name in inputs)

    def arguments_of(rows: Rows) -> list[Any]:
        items = (stored_items(rows, slots, one.name) for one in stored)
        return [rows.floats.astype(np.float32), rows.ints, rows.has_int, text_tensor(rows.texts), *items]

    def transform(floats: Any, ints: Any, has_int: Any, texts: Any, *items: Any) -> tuple[Any, Any]:
        cells = tf.reshape(texts, [slots.totals["bytes"], tf.shape(floats)[1]])
        matrices = {"float": (floats, ~tf.math.is_nan(floats)), "int64": (ints, has_int), "bytes": (cells, cells != "")}
        given = [_values(group, slots, *matrices[group[0].kind]) for group in groups]
        given += [
            FeatureGroup([one.name], own, own.row_lengths()[None] > 0) for one, own in zip(stored, items, strict=True)
        ]
        outputs = graph.apply(given)
        if not makes_rows:
            return tf.zeros([1, 1]), outputs
        return _joined(
            [*graph.model_inputs(outputs).values(), *(outputs[name] for name in target_names(fitted))]
        ), outputs

    return _traced(transform, arguments_of)


def _values(group: Sequence[Feature], slots: Slots, matrix: Any, has: Any) -> FeatureGroup:
    places = np.array([range(slots[one.name].start, slots[one.name].stop) for one in group])
    values, has = (tf.transpose(tf.gather(one, places), [0, 2, 1]) for one in (matrix, has))
    remainder = tf.where(has, 0.0, np.nan) if group[0].kind == "int64" else None
    return FeatureGroup([one.name for one in group], values, tf.reduce_any(has, 2), remainder)


def _directly(fitted: Preprocessing) -> Callable[[Rows], Any]:
    """Skips what is slow in the graph: a tensor for each column, and a TensorFlow string for each cell."""
    slots, categories = Slots(fitted.features), dict(enumerate(fitted.categories, len(fitted.numbers)))
    first = {one.name: slots[one.name].start + slots.totals["float"] * (one.kind == "int64") for one in fitted.inputs}
    scalings = scalings_of(fitted.numbers, first)
    words = {at: one for at, one in categories.items() if slots.by_name[one.feature].kind == "bytes"}
    known = {at: KnownValues(category.values, fitted.matches_loosely) for at, category in words.items()}
    coded = {at: one for at, one in categories.items() if at not in words}
    rest, apply_rest = [*coded, *range(sum(fitted.widths[:2]), sum(fitted.widths))], _rest(fitted, list(coded.values()))

    def apply(rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
        doubles = np.concatenate([rows.floats, np.where(rows.has_int, rows.ints, np.nan)])
        columns = np.empty((sum(fitted.widths), len(rows)), np.float32)
        with np.errstate(over="ignore"):
            for scaling in scalings:
                columns[scaling.outputs] = scaling.apply(doubles[scaling.inputs], np)
        for at, category in words.items():  # What is not found gets the row before MISSING, which is UNKNOWN.
            columns[at] = known[at].find(rows.text(slots[category.feature].start)) + category.first_row + MISSING_ROW
        columns[rest] = apply_rest(rows)[0].T
        return columns.T, {}

    return apply


def _rest(fitted: Preprocessing, coded: Sequence[CategoricalInput]) -> Callable[[Rows], Any]:
    """The categories that come from numbers, the labels and the weight."""
    slots, targets = Slots(fitted.features), [one.name for one in fitted.features[len(fitted.inputs) :]]
    exact = {one.feature: slots[one.feature].start for one in coded if slots.by_name[one.feature].kind == "int64"}

    def arguments_of(rows: Rows) -> list[Any]:
        doubles = np.concatenate([rows.floats[:0], *(rows.numbers(slots, one.feature) for one in coded)])
        weights = [rows.numbers(slots, fitted.weight.feature.name).T] if fitted.weight else []
        labels = (label_values(rows, slots, label) for label in fitted.labels)
        return [doubles, rows.ints[[exact[one.feature] for one in coded if one.feature in exact]], *labels, *weights]

    def transform(doubles: Any, ints: Any, *raw: Any) -> tuple[Any, Any]:
        integers = iter(tf.unstack(ints, sum(one.feature in exact for one in coded)))
        found = [
            number_rows(one, doubles[at], next(integers) if one.feature in exact else None)[:, None] + one.first_row
            for at, one in enumerate(coded)
        ]
        return _joined([*found, *encode_targets(fitted, dict(zip(targets, raw, strict=True))).values()]), {}

    return _traced(transform, arguments_of, "SINGLE_THREADED_EXECUTOR")  # Waking other threads would take longer.
