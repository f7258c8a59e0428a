"""The config that a call of `pipeline.run` means. Frames and functions in it become files in the root."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...components.executors.manifests import fingerprint
from ...components.storage import files, outputs
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import counted
from ...components.tables import names
from ...components.tables.frames import ArrowFrame, conversion_advice, describe_type, is_frame
from ..commands.run import check_run_config
from ..config.checking import with_overrides
from ..config.dotted_keys import flatten_keys
from ..config.loading import load_config
from ..config.sections import Config
from ..config.steps import FUNCTION_KEYS, LOSS, names_file
from ..store import python_inputs
from ..store.root import Store
from .arguments import ArgumentError
from .functions import import_path, source_of
from .overrides import as_yaml, by_dotted_key, label_names

_DATA_PATH = "data.path"
_NO_LABEL = "Say which column to predict, with label='COLUMN'."
# A run's generated name is at most 60 bytes: a start, a hyphen, and some digits of a hash.
_NAME_START_BYTES = 53
_NAME_HASH_DIGITS = 6

Overrides = Mapping[str, Any] | Sequence[str] | None


class RunRequest:
    """The arguments of `pipeline.run`. Creating one checks the config, and writes nothing. Then call `stored`."""

    def __init__(self, source: Any, label: Any, overrides: Overrides = None, until: str | None = None) -> None:
        self.notes: list[events.Note] = []  # On converting the frames. `stored` adds them.
        self.folder: str | None = None  # Of the config file, if there is one.
        self._objects: dict[str, Any] = {}  # Each frame and function, by the made-up path that stands for it.
        texts = self._override_texts(overrides, label, source)
        if isinstance(source, Mapping) and source and all(map(_is_column, source.values())):
            raise ArgumentError(f"pipeline.run was given a dict of columns. {conversion_advice({})}")

        is_path = isinstance(source, str | os.PathLike)
        may_be_data = is_path and not os.fspath(source).lower().endswith((".yaml", ".yml"))
        # Given alone, a file of any name is a config, as data needs a label.
        is_data = is_frame(source) or (may_be_data and bool(texts))
        if is_data:
            source = {"data": {"path": source}}
        elif is_path:
            self.folder = os.path.dirname(source)
        try:
            self._config = self._load_config(source, texts)
        except ConfigError as error:
            if may_be_data and not is_data:
                raise ConfigError(f"{_NO_LABEL} Without that, the file is read as a config: {error}") from None
            raise ConfigError(re.sub(r"^--set ", "overrides: ", str(error))) from None

        # By config key. One that an override has replaced is in neither.
        self._frames: dict[str, Any] = {}
        self._functions: dict[str, tuple[str, str]] = {}  # A source file's text, and the function's name.
        for key, value in flatten_keys(self._config.stated).items():
            given = self._objects.get(str(value))
            if is_frame(given):
                self._frames[key] = given
            elif given is not None:
                self._functions[key] = (source_of(given, key), given.__name__)
        if self._config.data.label is None:
            raise ConfigError(_NO_LABEL)
        check_run_config(self._config, until)

    @property
    def warnings(self) -> list[str]:
        """The text of those `notes` that are warnings."""
        return [note.text for note in self.notes if note.warning]

    def stored(self, root: str | os.PathLike[str] | None) -> Config:
        """Writes the frames and functions to `root`, and returns the config to run, which names those files."""
        if not self._frames and not self._functions:
            return self._config
        frames = {key: self._convert_frame(key, frame) for key, frame in self._frames.items()}
        name = _run_name(frames, self._config)
        files.configure(self._config.beam.args)
        store = Store(root, self._config.metadata)
        outputs.check_folder(store.root, "Choose another folder with root=.")
        values: dict[str, object] = {}
        for key, frame in frames.items():
            values[key] = python_inputs.store_input(frame.write, ".parquet", name, store)
        for key, (source, function_name) in self._functions.items():
            values[key] = f"{_store_source(source, name, store)}:{function_name}"
        if _DATA_PATH in frames:
            values |= _implied_overrides(frames[_DATA_PATH], self._config)
        config = with_overrides(self._config, values)
        if frames:
            return config.model_copy(update={"name": name})
        return config

    def _convert_frame(self, key: str, value: Any) -> ArrowFrame:
        """The frame at a config key, in Arrow. Its notes are added to `self.notes`.

        Every frame needs a column. The one at `data.path` also needs a row, and the labels.
        """
        data = self._config.data
        is_main = key == _DATA_PATH
        frame = ArrowFrame.of(value, data.drop if is_main else ())
        if not frame.columns or (is_main and not len(frame)):
            shape = f"{counted(len(frame), 'row')} and {counted(len(frame.columns), 'column')}"
            raise DataError(f"The frame is empty: it has {shape}. Check the filter or the join that made it.")
        has_named_vectors = isinstance(data.pack, dict)  # One of them may be the label, and is no column yet.
        if is_main and not has_named_vectors:
            for label in data.labels:
                names.require(label, [*frame.columns, *data.rename.values()], "label")
        self.notes += frame.notes
        return frame

    def _override_texts(self, overrides: Overrides, label: Any, source: Any) -> list[str]:
        """The overrides and then the label, each as `KEY=VALUE`."""
        texts = []
        values: dict[str, object] = {}
        if isinstance(overrides, Mapping):
            values = by_dotted_key(overrides)
        elif overrides:
            for text in overrides:
                key, _, value = text.partition("=")
                texts.append(f"{key}={self._as_plain_data(key, value)}")  # It may name a function of the notebook.
        if label is not None:
            values["data.label"] = label_names(label, source)
        return texts + [f"{key}={as_yaml(key, self._as_plain_data(key, value))}" for key, value in values.items()]

    def _load_config(self, source: Any, overrides: list[str]) -> Config:
        if isinstance(source, Config):
            if not overrides and self._as_plain_data("", source.stated) == source.stated:
                return source
            source = source.stated
        return load_config(self._as_plain_data("", source), overrides)

    def _as_plain_data(self, key: str, value: Any) -> Any:
        """The value at a dotted key, with a path in place of each frame and function. The config's own key is empty."""
        if key in FUNCTION_KEYS:
            if key != LOSS or names_file(key, value):  # A cell's function must not take the place of `poisson`.
                value = _notebook_function(value) or value
            if callable(value):
                return import_path(value) or self._made_up_path(value, "cell.py")
        if key == _DATA_PATH or key.startswith("data.tables."):
            if is_frame(value):
                return self._made_up_path(value, "frame.parquet")
            if not isinstance(value, list | dict) and conversion_advice(value):
                problem = f"{key} should be a path or a frame, and is {describe_type(value)}."
                raise ArgumentError(f"{problem} {conversion_advice(value)}")
        if isinstance(value, Mapping) and key.count(".") < 2:  # None lies deeper than `data.tables.NAME`.
            return {name: self._as_plain_data(f"{key}.{name}".lstrip("."), item) for name, item in value.items()}
        return value

    def _made_up_path(self, value: Any, file_name: str) -> str:
        """Stands for a frame or a function until it is stored, so that the rest of the config can be checked."""
        path = f"/unstored/{len(self._objects)}/{file_name}"
        self._objects[path] = value
        return path


def _is_column(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, Mapping | str)


def _store_source(source: str, name: str, store: Store) -> str:
    return python_inputs.store_input(lambda file: file.write(source.encode()), ".py", name, store)


def _notebook_function(value: Any) -> FunctionType | None:
    """The function that the text `name` or `__main__:name` means in a notebook, if one of its cells defined it."""
    main = sys.modules["__main__"]
    if not isinstance(value, str) or hasattr(main, "__file__"):
        return None
    function = getattr(main, value.removeprefix("__main__:"), None)
    if isinstance(function, FunctionType) and not import_path(function):
        return function
    return None


def _implied_overrides(frame: ArrowFrame, config: Config) -> dict[str, object]:
    """The keys that say that a categorical of numbers holds categories, which Parquet cannot. The user's keys win."""
    labels = [names.find(label, frame.columns) for label in config.data.labels]
    overrides: dict[str, object] = {}
    if all(label in frame.numeric_categoricals for label in labels) and not config.model.task:
        overrides["model.task"] = "classification"

    configured = [*config.data.columns, *config.data.drop, *config.features.columns]
    configured += [name for name in (config.train.sample_weight, config.model.offset, config.split.time) if name]
    as_text = [name for name in frame.numeric_categoricals if name not in labels and not names.find(name, configured)]
    if as_text:
        stated_columns = config.stated.get("data", {}).get("columns", {})
        overrides["data.columns"] = stated_columns | {name: {"type": "text"} for name in as_text}
    return overrides


def _run_name(frames: Mapping[str, ArrowFrame], config: Config) -> str:
    """The run's `name`. A frame has no file name to give, so frames with the same columns and label share one."""
    if config.name or not frames:
        return config.resolved_name
    data = config.data.model_copy(update={"path": "frame"})
    start = config.model_copy(update={"data": data}).resolved_name
    start = start.encode()[:_NAME_START_BYTES].decode(errors="ignore")
    columns_hash = fingerprint({key: sorted(frame.columns) for key, frame in frames.items()})
    return f"{start}-{columns_hash[:_NAME_HASH_DIGITS]}"
