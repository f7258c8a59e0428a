"""An exported model, asked column by column. The Evaluator and `predict` both get their answers here."""

import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.preprocessing import Preprocessing
from ..formats.upgrade import complete_signature
from ..preprocessing.lists import join_items, split_large_batches, stored_items, text_tensor
from ..records.features import Feature
from ..records.rows import Rows, Slots
from ..storage import files, staging
from ..system.devices import prepare_cuda
from ..system.errors import DataError
from .signatures import RAW_SIGNATURE, output_name, signature_keywords

_ROWS_AT_ONCE = 12_000  # A call has a high fixed cost, and a usual chunk of a CSV is a little smaller.
_opening = threading.Lock()


class ServedModel:
    def __init__(self, folder: str) -> None:
        prepare_cuda()
        if not files.exists(os.path.join(folder, "saved_model.pb")):
            raise DataError(f"{folder} is gone. Run the pipeline again to rebuild it.")
        self.fitted = Preprocessing.load(os.path.join(folder, "assets.extra"))
        self.folder, self._loaded, self._loading = folder, None, threading.Lock()
        self._keywords = signature_keywords([feature.name for feature in self.fitted.inputs])

    def __reduce__(self) -> tuple[Any, ...]:
        return load_model, (self.folder,)

    def input_mismatch(self, slots: Slots) -> str:
        """Why rows with these features cannot be answered, if they cannot. One that is absent counts as missing."""
        for feature in self.fitted.inputs:
            given = slots.by_name.get(feature.name, feature)
            if feature.name in self.fitted.lists:  # Any spelling will do.
                fits = bool(given.type == "text" or given.is_list or given.shape)
            else:
                fits = len({(one.size, one.type == "text", one.is_list) for one in (given, feature)}) == 1
            if not fits:
                has, needs = (f"{'a list' if one.is_list else one.size} of type {one.type}" for one in (given, feature))
                return f"{feature.name!r} has {has}, and the model needs {needs}"
        return ""

    @property
    def loaded(self) -> Any:
        if self._loaded is None:
            with self._loading, tf.device("/CPU:0"):
                self._loaded = self._loaded or tf.saved_model.load(staging.for_lifetime_of(self, self.folder))
        return self._loaded

    @property
    def complete_signature_name(self) -> str:
        """The signature that takes every input, each in full precision."""
        return complete_signature(self.loaded.signatures) or RAW_SIGNATURE

    def columns(self, rows: Rows, slots: Slots) -> Iterator[dict[str, Any]]:
        """That signature's inputs by feature, for one part of the rows after another."""
        count = -(-len(rows) // _ROWS_AT_ONCE)
        parts = map(rows.take, np.array_split(np.arange(len(rows)), count)) if count > 1 else [rows]
        for part in split_large_batches(parts if len(rows) else [], self.fitted):
            with tf.device("/CPU:0"):
                found = {one.name: self._column(part, slots, one) for one in self.fitted.inputs}
            yield found

    def arguments(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        return {self._keywords.get(name, name): tf.convert_to_tensor(values) for name, values in columns.items()}

    def ask(self, columns: Mapping[str, Any], signature: str = "") -> dict[str, np.ndarray]:
        """A signature's outputs, by default the fullest one's."""
        with tf.device("/CPU:0"):
            outputs = self.loaded.signatures[signature or self.complete_signature_name](**self.arguments(columns))
        return {name: values.numpy() for name, values in outputs.items()}

    def predict_batches(self, parts: Iterable[Mapping[str, Any]]) -> list[np.ndarray]:
        """For each label, its values in its own units or the probabilities of its classes, a row for each row."""
        labels, answers = self.fitted.labels, list(map(self.ask, parts))
        names = (output_name("probabilities" if label.classes else "prediction", label, labels) for label in labels)
        return [np.concatenate([one[name].reshape(len(one[name]), -1) for one in answers]) for name in names]

    def answer(self, rows: Rows, slots: Slots) -> list[np.ndarray]:
        return self.predict_batches(self.columns(rows, slots))

    def _column(self, rows: Rows, slots: Slots, feature: Feature) -> Any:
        form, given = self.fitted.lists.get(feature.name), slots.by_name.get(feature.name)
        if not given:
            spec = column_spec(feature, self.fitted)
            missing = tf.constant("" if spec.dtype == tf.string else np.nan, spec.dtype)
            return tf.fill([len(rows), *spec.shape[1:]], missing)
        if form and (given.is_list or given.shape):
            cells = join_items(stored_items(rows, slots, feature.name), form)
            return tf.where(rows.present(slots, feature.name).any(axis=0), cells, "")
        return _tensor(rows, slots, given if form else feature, self.fitted.dtypes.get(feature.name, "float32"))


def column_spec(feature: Feature, fitted: Preprocessing, name: str | None = None) -> tf.TensorSpec:
    """How the model takes this input. A list comes spelled as text."""
    if feature.name in fitted.lists:
        return tf.TensorSpec([None], tf.string, name)
    if feature.type in ("text", "date"):
        return tf.TensorSpec([None, *feature.shape], tf.string, name)
    return tf.TensorSpec([None, *feature.shape], fitted.dtypes.get(feature.name, "float32"), name)


_opened = functools.lru_cache(maxsize=2)(ServedModel)
clear_model_cache = _opened.cache_clear


def load_model(folder: str) -> ServedModel:
    """The one that this process's workers share."""
    with _opening:
        return _opened(folder)


def cached_model(folder: str) -> ServedModel:
    """The one that an earlier call gave, unless the folder has been written anew since."""
    graph = os.path.join(folder, "saved_model.pb")
    with _opening:
        return _kept(folder, files.exists(graph) and files.modified(graph))


@functools.lru_cache(maxsize=4)
def _kept(folder: str, _modified: float) -> ServedModel:
    return ServedModel(folder)


def _tensor(rows: Rows, slots: Slots, feature: Feature, dtype: str) -> Any:
    """`dtype` is that of a number."""
    if feature.type not in ("text", "date") and dtype != "string":
        return tf.constant(rows.numbers(slots, feature.name).T.astype(dtype).reshape(-1, *feature.shape))
    at, present = slots[feature.name], rows.present(slots, feature.name)
    if feature.type == "date":
        cells = pa.array(np.nan_to_num(rows.numbers(slots, feature.name)[0]).astype("datetime64[s]").astype("S19"))
    elif feature.type != "text":
        is_whole = slots.by_name[feature.name].kind == "int64"
        whole = rows.ints[at] if is_whole else np.nan_to_num(rows.floats[at]).astype(np.int64)
        cells = pa.array(whole.ravel()).cast(pa.string())
    else:
        cells = rows.texts.slice(at.start * len(rows), feature.size * len(rows))
    cut = text_tensor(cells, present.ravel())
    return tf.reshape(tf.transpose(tf.reshape(cut, present.shape)), [-1, *feature.shape]) if feature.shape else cut
