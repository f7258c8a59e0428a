"""An exported SavedModel, called column by column. The Evaluator, `predict` and `serve` all predict through it."""

import functools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import Preprocessing
from ..formats.pushed import WEIGHTS_FOLDER
from ..formats.upgrade import complete_signature
from ..preprocessing.direct import DirectInputs, can_skip_graph
from ..preprocessing.lists import join_items, split_large_batches, stored_items, text_tensor
from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..storage import files, staging
from ..system.devices import prepare_cuda
from ..system.errors import DataError
from ..validation.profiles import ColumnProfile
from ..validation.training import training_profiles
from .signatures import RAW_SIGNATURE, output_name, quantile_names, signature_keywords

# The most rows in one call. A call has a high fixed cost, and a usual chunk of a CSV is a little smaller.
_BATCH_ROWS = 12_000
# The same without the transform graph, whose fixed cost is most of it. Larger batches fall out of the caches.
_NETWORK_ROWS = 4096
_cache_lock = threading.Lock()


class ServedModel:
    """The SavedModel in `folder`, on the CPU. Its preprocessing, `fitted`, is read at once, and its graph when used."""

    def __init__(self, folder: str) -> None:
        prepare_cuda()
        if not files.exists(os.path.join(folder, "saved_model.pb")):
            raise DataError(f"{folder} is gone. Run the pipeline again to rebuild it.")
        self.fitted = Preprocessing.load(os.path.join(folder, "assets.extra"))
        self.folder = folder
        self._loaded = None
        self._load_lock = threading.Lock()
        self._keywords = signature_keywords([feature.name for feature in self.fitted.inputs])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets only the folder, and loads the model once."""
        return cached_model, (self.folder,)

    @functools.cached_property
    def profiles(self) -> list[ColumnProfile]:
        """What each of the inputs that affect its predictions was like in training."""
        return training_profiles(self.fitted)

    def input_mismatch(self, slots: Slots) -> str:
        """Why rows with these features cannot be predicted, or empty if they can. An absent one counts as missing."""
        for feature in self.fitted.inputs:
            given = slots.by_name.get(feature.name, feature)
            if feature.name in self.fitted.lists:  # It may come as text, as a list or as a vector.
                fits = bool(given.type == "text" or given.is_list or given.shape)
            else:
                fits = _layout(given) == _layout(feature)
            if not fits:
                return f"{feature.name!r} has {given.description}, and the model needs {feature.description}"
        return ""

    @property
    def loaded(self) -> Any:
        """What `tf.saved_model.load` gives."""
        if self._loaded is None:
            with self._load_lock, tf.device("/CPU:0"):
                if self._loaded is None:
                    self._loaded = tf.saved_model.load(staging.for_lifetime_of(self, self.folder, (WEIGHTS_FOLDER,)))
        return self._loaded

    @property
    def complete_signature_name(self) -> str:
        """The signature that takes every input, each in full precision."""
        return complete_signature(self.loaded.signatures) or RAW_SIGNATURE

    def input_batches(self, rows: Rows, slots: Slots) -> Iterator[dict[str, Any]]:
        """The rows as the complete signature's tensors, by feature, in order and in batches that suit one call."""
        if not len(rows):
            return
        count = math.ceil(len(rows) / _BATCH_ROWS)
        batches: Iterable[Rows] = [rows]
        if count > 1:
            batches = map(rows.take, np.array_split(np.arange(len(rows)), count))
        for batch in split_large_batches(batches, self.fitted):
            with tf.device("/CPU:0"):
                tensors = {feature.name: self._input_tensor(batch, slots, feature) for feature in self.fitted.inputs}
            yield tensors

    def arguments(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Arrays by feature, as a signature's keyword arguments."""
        return {self._keywords.get(name, name): tf.convert_to_tensor(values) for name, values in columns.items()}

    def call_signature(self, columns: Mapping[str, Any], signature: str = "") -> dict[str, np.ndarray]:
        """A signature's outputs by name, by default the complete one's."""
        with tf.device("/CPU:0"):
            outputs = self.loaded.signatures[signature or self.complete_signature_name](**self.arguments(columns))
        return {name: values.numpy() for name, values in outputs.items()}

    def predict_batches(self, batches: Iterable[Mapping[str, Any]]) -> list[np.ndarray]:
        """For each label, an array of (rows, outputs): its values and quantiles, or its classes' probabilities.

        With no batches the list is empty.
        """
        return self._by_label([self.call_signature(batch) for batch in batches])

    @property
    def skips_graph(self) -> bool:
        """Whether `predict_rows` computes the network's inputs as Transform did in training, without the graph."""
        return can_skip_graph(self.fitted) and hasattr(self.loaded, "predict")

    def predict_rows(self, rows: Rows, slots: Slots) -> list[np.ndarray]:
        """As `predict_batches`, for the rows of a table."""
        if not self.skips_graph or not len(rows):
            return self.predict_batches(self.input_batches(rows, slots))
        inputs = self._direct_inputs(rows, slots)
        count = math.ceil(len(rows) / _NETWORK_ROWS)
        results = []
        for parts in zip(*(np.array_split(matrix, count) for matrix in inputs.values()), strict=True):
            with tf.device("/CPU:0"):
                results.append(self.loaded.predict(dict(zip(inputs, map(tf.constant, parts), strict=True))))
        return self._by_label(results)

    @functools.cached_property
    def _direct_inputs(self) -> DirectInputs:
        """It shares the profiles' look-up tables, so that a batch's cells are looked up once."""
        texts = [profile for profile in self.profiles if profile.feature.type == "text"]
        known: dict[str, Any] = {profile.name: profile.vocabulary.known for profile in texts if profile.vocabulary}
        return DirectInputs(self.fitted, known)

    def _by_label(self, results: list[dict[str, Any]]) -> list[np.ndarray]:
        if not results:
            return []
        labels = self.fitted.labels
        predictions = []
        for label in labels:
            name = output_name("probabilities" if label.classes else "prediction", label, labels)
            parts = [np.concatenate([result[key] for result in results]) for key in (name, *quantile_names(label))]
            predictions.append(np.hstack([part.reshape(len(part), -1) for part in parts]))
        return predictions

    def _input_tensor(self, rows: Rows, slots: Slots, feature: Feature) -> Any:
        given = slots.by_name.get(feature.name)
        if not given:
            spec = column_spec(feature, self.fitted)
            missing = "" if spec.dtype == tf.string else np.nan
            return tf.fill([len(rows), *spec.shape[1:]], tf.constant(missing, spec.dtype))
        dtype = self.fitted.dtypes.get(feature.name, "float32")
        list_format = self.fitted.lists.get(feature.name)
        if not list_format:
            return _tensor(rows, slots, feature, dtype)
        if given.is_list or given.shape:
            cells = join_items(stored_items(rows, slots, feature.name), list_format)
            return tf.where(rows.present(slots, feature.name).any(axis=0), cells, "")
        return _tensor(rows, slots, given, dtype)


def _layout(feature: Feature) -> tuple[int, bool, bool]:
    """What two features must share for one to stand in for the other."""
    return feature.size, feature.type == "text", feature.is_list


def _tensor(rows: Rows, slots: Slots, feature: Feature, dtype: str) -> Any:
    """A feature's values, with the shape (rows, *feature.shape). `dtype` is that in which the model takes a number."""
    name = feature.name
    if feature.type not in ("text", "date") and dtype != "string":
        return tf.constant(rows.numbers(slots, name).T.astype(dtype).reshape(-1, *feature.shape))
    if feature.type == "text":
        cells = rows.texts.slice(slots[name].start * len(rows), feature.size * len(rows))
    elif feature.type == "date":
        cells = pa.array(np.nan_to_num(rows.numbers(slots, name)[0]).astype("datetime64[s]").astype("S19"))
    elif slots.by_name[name].kind == "int64":  # Long codes go as their digits, here and below.
        cells = pa.array(rows.ints[slots[name]].ravel()).cast(pa.string())
    else:
        cells = pa.array(np.nan_to_num(rows.floats[slots[name]]).astype(np.int64).ravel()).cast(pa.string())
    present = rows.present(slots, name)
    texts = text_tensor(cells, present.ravel())
    if not feature.shape:
        return texts
    by_row = tf.transpose(tf.reshape(texts, present.shape))
    return tf.reshape(by_row, [-1, *feature.shape])


def column_spec(feature: Feature, fitted: Preprocessing, name: str | None = None) -> tf.TensorSpec:
    """The shape and the dtype in which the model takes this input. A list comes as one cell of text."""
    if feature.name in fitted.lists:
        return tf.TensorSpec([None], tf.string, name)
    if feature.type in ("text", "date"):
        return tf.TensorSpec([None, *feature.shape], tf.string, name)
    return tf.TensorSpec([None, *feature.shape], fitted.dtypes.get(feature.name, "float32"), name)


def cached_model(folder: str) -> ServedModel:
    """The model that an earlier call gave, unless the folder has been written anew since."""
    graph = os.path.join(folder, "saved_model.pb")
    with _cache_lock:
        modified = files.modified(graph) if files.exists(graph) else None
        return _model_as_of(folder, modified)


@functools.lru_cache(maxsize=4)
def _model_as_of(folder: str, _modified: float | None) -> ServedModel:
    return ServedModel(folder)


clear_model_cache = _model_as_of.cache_clear
