"""The model that answers now, and following a serving folder from one version to the next."""

import ctypes
import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from ...components.formats.pushed import SAVED_MODEL_FILE, PushedVersion, version_folders
from ...components.inference.predictor import Predictor
from ...components.inference.row_checker import RowChecker
from ...components.inference.served import ServedModel
from ...components.inference.signatures import EXAMPLE_SIGNATURES
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ...components.validation.training import required_inputs
from ..commands.serve import ServeTarget
from .watching import ValueCounter

_SECONDS_ON_DISK, _SECONDS_IN_BUCKET = 0.5, 10.0
_RETRIES, _RETRY_SECONDS = 5, 60  # Of a load that failed, as in TF Serving.


class LoadedVersion:
    """A version that is ready to answer. A request keeps the one that it began with."""

    def __init__(self, folder: str, number: int | None = None, run_id: str | None = None) -> None:
        self.number, self.run_id, self.predictor = number, run_id, Predictor(model := ServedModel(folder))
        (graph,) = saved_model_pb2.SavedModel.FromString(files.read(os.path.join(folder, SAVED_MODEL_FILE))).meta_graphs
        # A copy, so that the rest of the graph can be freed.
        self.signatures = {
            name: type(one).FromString(one.SerializeToString()) for name, one in graph.signature_def.items()
        }
        self.checker = RowChecker(model.fitted)
        self.required = {feature.name for feature in required_inputs(model.fitted)}
        # By the name that a client asks for, the signature that answers. Only one with every required input may.
        self.answering = {name: name for name in self.signatures if name in model.loaded.signatures}
        for name in self.answering:
            if name not in EXAMPLE_SIGNATURES and not self.required.issubset(self.signatures[name].inputs):
                self.answering[name], self.signatures[name] = (
                    model.complete_signature_name,
                    self.signatures[model.complete_signature_name],
                )
        self.counts, self.width = ValueCounter(model.fitted), sum(one.size for one in model.fitted.inputs)
        for name in dict.fromkeys(self.answering.values()):
            with self.predictor.on_made_up_rows():
                model.ask({key: blank(info, 1) for key, info in self.signatures[name].inputs.items()}, name)


def blank(info: Any, rows: int) -> np.ndarray:
    """Missing values for the signature's input that `info` describes."""
    dtype, shape = tf.as_dtype(info.dtype), [rows, *(axis.size for axis in info.tensor_shape.dim[1:])]
    return np.full(shape, b"" if dtype == tf.string else np.nan, dtype.as_numpy_dtype)


class _Failure(NamedTuple):
    state: object  # Of the version's files, as a copy may still be finished.
    tries: int
    time: float

    def is_worth_trying(self, state: object) -> bool:
        return state != self.state or (self.tries <= _RETRIES and time.monotonic() > self.time + _RETRY_SECONDS)


class ModelSource:
    """Holds the `current` model: one SavedModel, or the highest version of a serving folder that loads."""

    def __init__(self, target: ServeTarget) -> None:
        self._target, self.name, self.folder = target, target.name, target.folder
        self.ended: list[int] = []  # The last few that served.
        self.failures = 0
        self._version: PushedVersion | None = None
        self._failed: dict[int, _Failure] = {}

    def start(self) -> None:
        if not self._target.follows:
            self.current = LoadedVersion(self.folder, self._target.number, self._target.run_id)
        elif not version_folders(self.folder):
            raise ConfigError(f"{self.folder} holds no version. Push a model there first, with `rowmill run`.")
        elif not self.refresh():
            raise DataError(f"No version in {self.folder} loads. Push one again, with `rowmill promote RUN`.")

    def refresh(self) -> bool:
        """Swaps in the highest version that loads, unless that is serving already. Returns whether it did."""
        for number, folder in reversed(version_folders(self.folder).items()):
            if self._version and number == self._version.number and PushedVersion.at(folder) == self._version:
                return False
            state = [(path, files.size(path), files.modified(path)) for path in files.walk(folder)]
            if not (failure := self._failed.get(number, _Failure(None, 0, 0))).is_worth_trying(state):
                continue
            if self._swap(folder):
                self._failed.pop(number, None)
                return True
            self._failed[number] = _Failure(state, 1 + failure.tries * (state == failure.state), time.monotonic())
        return False

    def _swap(self, folder: str) -> bool:
        try:
            if not (version := PushedVersion.at(folder)).is_whole():
                raise DataError("some of its files are missing or cut short")
            loaded = LoadedVersion(folder, version.number, version.run_id or self._target.run_ids.get(version.model))
        except Exception as error:  # TensorFlow, protobuf and each file system have their own.
            why = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            staying = f" Version {self._version.number} goes on serving." if self._version else ""
            events.warn(f"{folder} does not load: {why}.{staying}")
            self.failures += 1
            return False
        self.ended = [*self.ended[-9:], self._version.number] if self._version else []
        self.current, self._version = loaded, version
        events.note(f"Serving version {version.number}" + (f", of run {loaded.run_id}." if loaded.run_id else "."))
        return True

    @contextmanager
    def followed(self) -> Iterator[None]:
        stopped = threading.Event()
        if self._target.follows:
            threading.Thread(target=self._follow, args=(stopped,), daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _follow(self, stopped: threading.Event) -> None:
        has_swapped, trouble = False, ""
        while not stopped.wait(_SECONDS_ON_DISK if files.is_local(self.folder) else _SECONDS_IN_BUCKET):
            if has_swapped:  # By now, the requests that began with the old one have ended.
                _free_memory()
            try:
                has_swapped, trouble = self.refresh(), ""
            except Exception as error:
                if trouble != (trouble := type(error).__name__):
                    events.warn(f"{self.folder} cannot be read ({trouble}). The loaded version goes on serving.")


def _free_memory() -> None:
    """A loaded graph is full of cycles, and glibc keeps what is freed unless it is told."""
    gc.collect()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
