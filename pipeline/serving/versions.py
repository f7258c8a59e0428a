"""The model that serves now, and following a serving folder from one version to the next."""

import gc
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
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
from ...components.system.memory import release_memory
from ...components.validation.training import required_inputs
from ..commands.serve import ServeTarget
from .row_costs import RowCosts
from .watching import ValueCounter

# How often a serving folder on disk is listed.
_POLL_SECONDS_ON_DISK = 0.5
# The same for one in a bucket, where each listing is a request.
_POLL_SECONDS_IN_BUCKET = 10.0
# How often a load that failed is tried again, as in TF Serving.
_RETRIES = 5
# How long after the last try, as in TF Serving.
_RETRY_SECONDS = 60
# How many of the versions that served before are still listed in the status.
_MAX_ENDED_VERSIONS = 10


class LoadedVersion:
    """A version that is loaded and warm. A request keeps the one that it began with."""

    def __init__(self, folder: str, number: int | None = None, run_id: str | None = None) -> None:
        model = ServedModel(folder)
        self.number = number
        self.run_id = run_id
        self.predictor = Predictor(model)
        self.checker = RowChecker(model.fitted)
        self.value_counter = ValueCounter(model.fitted)
        self.required = {feature.name for feature in required_inputs(model.fitted)}
        self.costs = RowCosts(model.fitted)
        self.signatures = _read_signatures(folder)

        # By the name that a client asks for, the signature that is called. It must have every required input.
        self.called_signatures = {name: name for name in self.signatures if name in model.loaded.signatures}
        for name in self.called_signatures:
            if name not in EXAMPLE_SIGNATURES and not self.required.issubset(self.signatures[name].inputs):
                self.called_signatures[name] = model.complete_signature_name
                self.signatures[name] = self.signatures[model.complete_signature_name]

        for name in dict.fromkeys(self.called_signatures.values()):  # The first call of each is slow.
            row = {key: missing_values(info, 1) for key, info in self.signatures[name].inputs.items()}
            with self.predictor.ignoring_user_errors():
                model.call_signature(row, name)


def _read_signatures(folder: str) -> dict[str, Any]:
    """A SavedModel's `SignatureDef`s by name. They are copies, so that the rest of the graph can be freed."""
    (graph,) = saved_model_pb2.SavedModel.FromString(files.read(os.path.join(folder, SAVED_MODEL_FILE))).meta_graphs
    return {name: type(proto).FromString(proto.SerializeToString()) for name, proto in graph.signature_def.items()}


def missing_values(info: Any, rows: int) -> np.ndarray:
    """So many rows of missing values, for the signature's input that the `TensorInfo` describes."""
    dtype = tf.as_dtype(info.dtype)
    shape = [rows, *(axis.size for axis in info.tensor_shape.dim[1:])]
    missing = b"" if dtype == tf.string else np.nan
    return np.full(shape, missing, dtype.as_numpy_dtype)


class _FailedLoad(NamedTuple):
    listing: object  # The version's files with their sizes and times, as a copy may still be finished.
    tries: int  # With these files.
    time: float  # Of the last.


class ModelSource:
    """Holds the `current` model: one SavedModel, or the highest version of a serving folder that loads."""

    def __init__(self, target: ServeTarget) -> None:
        self.name = target.name
        self.folder = target.folder
        self.ended: list[int] = []  # The last few versions that served.
        self.failures = 0
        self._target = target
        self._version: PushedVersion | None = None
        self._failed: dict[int, _FailedLoad] = {}
        self._has_garbage = False

    def start(self) -> None:
        """Loads the first model, or raises `RowmillError`."""
        if not self._target.follows:
            self.current = LoadedVersion(self.folder, self._target.number, self._target.run_id)
        elif not version_folders(self.folder):
            raise ConfigError(f"{self.folder} holds no version. Push a model there first, with `rowmill run`.")
        elif not self.refresh():
            raise DataError(f"No version in {self.folder} loads. Push one again, with `rowmill promote RUN`.")

    def refresh(self) -> bool:
        """Swaps in the highest version that loads, unless that is serving already. Returns whether it did."""
        # Listing every version's files, as `version_folders` does, would keep an idle server busy.
        names = filter(str.isdecimal, files.subfolders(self.folder))
        for name in sorted(names, key=int, reverse=True):
            number = int(name)
            folder = os.path.join(self.folder, name)
            if self._version and number == self._version.number and PushedVersion.at(folder) == self._version:
                return False
            listing = [(path, files.size(path), files.modified(path)) for path in files.walk(folder)]
            if not listing:
                continue
            failure = self._failed.get(number)
            tries = 0
            if failure and failure.listing == listing:
                if failure.tries > _RETRIES or time.monotonic() <= failure.time + _RETRY_SECONDS:
                    continue
                tries = failure.tries
            if self._swap_in(folder):
                self._failed.pop(number, None)
                return True
            self._failed[number] = _FailedLoad(listing, tries + 1, time.monotonic())
        return False

    def _swap_in(self, folder: str) -> bool:
        """Makes the version in `folder` the current one, or warns and returns False if it does not load."""
        try:
            version = PushedVersion.at(folder)
            if not version.is_whole():
                raise DataError("some of its files are missing or cut short")
            loaded = LoadedVersion(folder, version.number, self._target.run_id_of(version))
        except Exception as error:  # TensorFlow, protobuf and each file system have their own.
            reason = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            warning = f"{folder} does not load: {reason}."
            if self._version:
                warning += f" Version {self._version.number} goes on serving."
            events.warn(warning)
            self.failures += 1
            return False
        if self._version:
            self.ended = [*self.ended, self._version.number][-_MAX_ENDED_VERSIONS:]
            self._note_garbage()
            weakref.finalize(self.current, self._note_garbage)  # A long request holds it past the first collection.
        self.current = loaded
        self._version = version
        of_run = f", of run {loaded.run_id}" if loaded.run_id else ""
        events.note(f"Serving version {version.number}{of_run}.")
        return True

    def _note_garbage(self) -> None:
        self._has_garbage = True

    @contextmanager
    def following(self) -> Iterator[None]:
        """Within this context, a thread refreshes the model, if the target is a serving folder."""
        stopped = threading.Event()
        if self._target.follows:
            threading.Thread(target=self._poll, args=(stopped,), daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _poll(self, stopped: threading.Event) -> None:
        seconds = _POLL_SECONDS_ON_DISK if files.is_local(self.folder) else _POLL_SECONDS_IN_BUCKET
        last_error = ""  # One that lasts gets one warning.
        while not stopped.wait(seconds):
            if self._has_garbage:
                self._has_garbage = False
                gc.collect()  # A loaded graph is full of cycles.
                release_memory()
            try:
                self.refresh()
                last_error = ""
            except Exception as error:
                if type(error).__name__ != last_error:
                    last_error = type(error).__name__
                    events.warn(f"{self.folder} cannot be read ({last_error}). The loaded version goes on serving.")
