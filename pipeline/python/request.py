"""The config that a call of `pipeline.run` means. Frames and functions in it become files in the root."""

import datetime
import json
import numbers
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...components.executors.manifests import fingerprint
from ...components.storage import files, outputs
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import counted
from ...components.tables import names
from ...components.tables.frames import ArrowFrame, column_name, conversion_advice, describe_type, is_frame
from ..commands.run import check_run_config
from ..config.checking import with_overrides
from ..config.dotted_keys import Settings
from ..config.loading import load_config
from ..config.sections import Config
from ..config.steps import FUNCTION_KEYS
from ..store import python_inputs
from ..store.root import Store
from .arguments import ArgumentError
from .functions import import_path, source_of

_PATH = "data.path"
_NO_LABEL = "Say which column to predict, with label='COLUMN'."
Overrides = Mapping[str, Any] | Sequence[str] | None
Place = Callable[[str, Any], str]  # Gives the text that stands for a frame or a function, at a config key.


class RunRequest:
    """Making one checks the config, and writes nothing."""

    def __init__(self, source: Any, label: Any, overrides: Overrides = None, until: str | None = None) -> None:
        self.notes: list[events.Note] = []
        self.folder: str | None = None  # Of the config file.
        self._frames: dict[str, Any] = {}  # By config key, as are the next.
        self._sources: dict[str, tuple[str, str]] = {}  # A file's text, and the function's name.
        self._texts = [] if isinstance(overrides, Mapping) else list(overrides or ())
        self._values = _by_key(overrides) if isinstance(overrides, Mapping) else {}
        if label is not None:
            self._values["data.label"] = _labels(label, source)
        if isinstance(source, Mapping) and source and all(map(_is_column, source.values())):
            raise ArgumentError(f"pipeline.run was given a dict of columns. {conversion_advice({})}")
        is_path = isinstance(source, str | os.PathLike)
        may_be_data = is_path and not os.fspath(source).lower().endswith((".yaml", ".yml"))
        # Alone, a file of any name is a config, as data needs a label.
        is_data = is_frame(source) or (may_be_data and bool(self._values or self._texts))
        self._source = {"data": {"path": source}} if is_data else source
        if is_path and not is_data:
            self.folder = os.path.dirname(source)
        try:
            self._config = self._loaded(self._note)
        except ConfigError as error:
            if may_be_data and not is_data:
                raise ConfigError(f"{_NO_LABEL} Without that, the file is read as a config: {error}") from None
            raise ConfigError(re.sub(r"^--set ", "overrides: ", str(error))) from None
        if self._config.data.label is None:
            raise ConfigError(_NO_LABEL)
        check_run_config(self._config, until)

    def stored(self, root: str | os.PathLike[str] | None) -> Config:
        """The config to run, whose frames and functions are now in `root`."""
        if not self._frames and not self._sources:
            return self._config
        config = self._config
        frames = {key: self._frame(key, frame) for key, frame in self._frames.items()}
        settings = _meant_by(frames[_PATH], config) if _PATH in frames else {}
        name = config.name or (_name_for(frames, config) if frames else config.history)
        files.configure(config.beam.args)
        store = Store(root, config.metadata.stated)
        outputs.check_folder(store.root, "Choose another folder with root=.")
        paths = {key: python_inputs.store_input(frame.write, ".parquet", name, store) for key, frame in frames.items()}
        for key, (text, function) in self._sources.items():
            path = python_inputs.store_input(lambda file, text=text: file.write(text.encode()), ".py", name, store)  # type: ignore[misc]
            paths[key] = f"{path}:{function}"
        config = with_overrides(self._loaded(lambda key, value: paths.get(key) or self._note(key, value)), settings)
        return config.model_copy(update={"name": name}) if frames else config

    def _frame(self, key: str, value: Any) -> ArrowFrame:
        frame = ArrowFrame.of(value, self._config.data.drop if key == _PATH else ())
        if not frame.columns or (key == _PATH and not len(frame)):
            shape = f"{counted(len(frame), 'row')} and {counted(len(frame.columns), 'column')}"
            raise DataError(f"The frame is empty: it has {shape}. Check the filter or the join that made it.")
        if key == _PATH and not isinstance(self._config.data.pack, dict):
            for label in self._config.data.labels:
                names.require(label, frame.columns, "label")
        self.notes += frame.notes
        return frame

    def _loaded(self, place: Place) -> Config:
        source, texts = self._source, list(self._texts)
        for key, value in self._values.items():
            texts.append(f"{key}={_json(key, _placed(key, value, place))}")
        for at, text in enumerate(self._texts):
            key, _, value = text.partition("=")
            texts[at] = f"{key}={_json(key, found)}" if (found := _placed(key, value, place)) != value else text
        if isinstance(source, Config):
            if not texts and _placed("", source.stated, place) == source.stated:
                return source
            source = source.stated
        return load_config(_placed("", source, place) if isinstance(source, Mapping) else source, texts)

    def _note(self, key: str, value: Any) -> str:
        """Remembers what is to be stored, and gives a stand-in with which the rest of the config can be checked."""
        if is_frame(value):
            self._frames[key] = value
            return "frame.parquet"
        if path := import_path(value):
            return path
        self._sources[key] = source_of(value, key), value.__name__
        return "cell.py"


def _is_column(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, Mapping | str)


def _placed(key: str, value: Any, place: Place) -> Any:
    if key in FUNCTION_KEYS and callable(function := _in_notebook(value)):
        return place(key, function)
    if key == _PATH or key.startswith("data.tables."):
        if is_frame(value):
            return place(key, value)
        if remedy := not isinstance(value, list | dict) and conversion_advice(value):
            raise ArgumentError(f"{key} should be a path or a frame, and is {describe_type(value)}. {remedy}")
    if isinstance(value, Mapping) and key.count(".") < 2:
        return {name: _placed(f"{key}.{name}".lstrip("."), one, place) for name, one in value.items()}
    return value


def _in_notebook(value: Any) -> Any:
    """The function that `name` or `__main__:name` means where there is no file, and otherwise `value`."""
    main = sys.modules["__main__"]
    if isinstance(value, str) and not hasattr(main, "__file__"):
        found = getattr(main, value.removeprefix("__main__:"), None)
        return found if isinstance(found, FunctionType) and not import_path(found) else value
    return value


def _by_key(overrides: Mapping[str, Any]) -> Settings:
    """A whole section is set key by key, so that it adds to what is there."""
    values: Settings = {}
    for key, value in overrides.items():
        if not isinstance(key, str) or "=" in key:
            raise ArgumentError(f"overrides: {key!r} is no config key. Write them as {{'train.epochs': 5}}.")
        is_section = key in Config.model_fields and isinstance(value, Mapping)
        values |= _by_key({f"{key}.{name}": one for name, one in value.items()}) if is_section else {key: value}
    return values


def _json(key: str, value: Any) -> str:
    """JSON is YAML, once the characters that YAML takes for line ends or refuses are escaped."""

    def plain(one: Any) -> Any:
        if isinstance(one, os.PathLike):
            return os.fspath(one)
        if isinstance(one, datetime.date):
            return one.isoformat()
        if isinstance(one, range) or (hasattr(one, "tolist") and getattr(one, "ndim", 2) < 2):
            return list(one) if isinstance(one, range) else one.tolist()
        raise TypeError(f"it is or holds {describe_type(one)}")

    try:
        text = json.dumps(value, ensure_ascii=False, default=plain)
    except (TypeError, ValueError) as error:
        remedy = "Write it as in a YAML config: text, numbers, lists and dicts."
        raise ArgumentError(f"overrides: {key} cannot be recorded, as {error}. {remedy}") from None
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _labels(label: Any, source: Any) -> list[str]:
    """A tuple is one column if the frame's columns have levels, and otherwise several."""
    has_levels = getattr(getattr(source, "columns", None), "nlevels", 1) > 1
    is_several = isinstance(label, list) or describe_type(label) == "a pandas Index"
    listed = list(label) if is_several or (isinstance(label, tuple) and not has_levels) else [label]
    if not listed or any(isinstance(one, bool) or not isinstance(one, str | numbers.Real | tuple) for one in listed):
        raise ArgumentError(
            f"pipeline.run: label should be the name of a column, or a list of names, and is {describe_type(label)}. "
            "Values go in the frame, as in pipeline.run(X.assign(y=y), label='y')."
        )
    return [column_name(one) for one in listed]


def _meant_by(frame: ArrowFrame, config: Config) -> Settings:
    """Numbers in a categorical are categories, which Parquet cannot say. The user's own keys come first."""
    labels = [names.find(label, frame.columns) for label in config.data.labels]
    settings: Settings = {}
    if all(label in frame.numeric_categoricals for label in labels) and not config.model.task:
        settings["model.task"] = "classification"
    own_roles = filter(None, [config.train.sample_weight, config.split.time])
    stated = [*config.data.columns, *config.data.drop, *config.features.columns, *own_roles]
    if coded := [name for name in frame.numeric_categoricals if name not in labels and not names.find(name, stated)]:
        own = config.stated.get("data", {}).get("columns", {})
        settings["data.columns"] = own | {name: {"type": "text"} for name in coded}
    return settings


def _name_for(frames: Mapping[str, ArrowFrame], config: Config) -> str:
    """Frames have no name of their own. Those with the same columns and label share a history, whatever their rows."""
    columns = fingerprint({key: sorted(frame.columns) for key, frame in frames.items()})[:6]
    stem = config.model_copy(update={"data": config.data.model_copy(update={"path": "frame"})}).history
    return f"{stem.encode()[:53].decode(errors='ignore')}-{columns}"
