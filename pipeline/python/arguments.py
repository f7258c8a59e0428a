"""Refuses a wrong call of a public function, and says how to write it."""

import inspect
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...components.system.errors import ConfigError
from ...components.system.wording import format_list, nearest
from ...components.tables.frames import conversion_advice, describe_type, is_frame
from ..config.checking import config_keys
from ..config.dotted_keys import flatten_keys
from ..config.sections import Config
from ..store.record import Run


class ArgumentError(ConfigError, TypeError):
    """A public function was called wrongly."""


_PATH = str | os.PathLike
_FLAG = numbers.Integral | np.bool_ | None
_RUN_ID = "a run's id, or 'latest'"
# By parameter, or by function and parameter: what it may be, and that in words.
_WANTED: dict[str, tuple[Any, str]] = {
    "root": (_PATH | None, "the path of the folder that keeps the runs"),
    "project": (_PATH | None, "the path of a folder"),
    "output": (_PATH | None, "the path of the page to write"),
    "until": (str | None, "the name of a step, such as 'Transform'"),
    "cache": (_FLAG, "True or False"),
    "verbose": (_FLAG, "True or False"),
    "run": (Run | str, f"what pipeline.run returned, {_RUN_ID}"),
    "rollback.run": (Run | str | None, "what pipeline.run returned, or a run's id"),
    "reason": (str, "a sentence"),
    "name": (str | None, "the name of the runs"),
    "read_weights.run": (Run | _PATH, f"what pipeline.run returned, the path of a weights.csv, {_RUN_ID}"),
    "write_report.run": (Run, "what pipeline.run returned; for an earlier run, use `rowmill report RUN`"),
    "create_pipeline.config": (Config, "what pipeline.load_config returned"),
    "run.config": (Config | Mapping | _PATH, "a pandas or Polars DataFrame, an Arrow table, a path or a config"),
    "run.overrides": (Mapping | Sequence | None, "a dict such as {'train.epochs': 5}"),
    "explain": (numbers.Integral, "the number of reasons to give"),
    "query": (_FLAG, "True or False"),
    "tables": (Mapping | None, "a dict of frames or paths, by the tables' names"),
    "predict.frame": ((), "a pandas or Polars DataFrame, or an Arrow table"),
    "load_config.source": (Mapping | _PATH, "the path of a YAML file, or a dict"),
    "load_config.overrides": (Iterable, "a list such as ['train.epochs=5']"),
}
_TAKE_FRAMES = ("run.config", "predict.frame")


def check_call(function: Callable[..., Any], arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
    signature, called = inspect.signature(function), function.__name__
    for name in named:
        if name not in signature.parameters:
            raise ArgumentError(f"pipeline.{called} has no argument {name!r}. {_instead(name, signature.parameters)}")
    try:
        given = signature.bind(*arguments, **named).arguments
    except TypeError as error:
        raise ArgumentError(f"pipeline.{called}: {error}. It takes {_spelled(signature)}.") from None
    for name, value in given.items():
        if problem := _problem(f"{called}.{name}", value):
            raise ArgumentError(f"pipeline.{called}: {name} {problem}")


def _problem(parameter: str, value: Any) -> str:
    kinds, wanted = _WANTED.get(parameter) or _WANTED.get(parameter.partition(".")[2]) or (object, "")
    takes_frames = parameter in _TAKE_FRAMES
    if not isinstance(value, kinds) and not (takes_frames and is_frame(value)):
        remedy = conversion_advice(value) if takes_frames else ""
        if parameter == "run.root" and hasattr(value, "shape"):
            remedy = "The label is a column of the frame, as in pipeline.run(X.assign(y=y), label='y')."
        if parameter == "predict.frame" and isinstance(value, _PATH):
            remedy = "For a file, use `rowmill predict RUN FILE -o OUT`, or read it into a frame."
        return f"should be {wanted}, and is {describe_type(value)}. {remedy}".strip()
    if isinstance(value, _PATH) and not (isinstance(text := os.fspath(value), str) and "\0" not in text):
        return f"should be {wanted or 'a name'}, and is {text!r}."
    is_listed = parameter.endswith(".overrides") and not (parameter == "run.overrides" and isinstance(value, Mapping))
    if is_listed and isinstance(value, Collection) and not all(map(_is_override, value)):
        return f"should be {wanted}, and is {repr(value)[:100]}."
    for name, table in value.items() if parameter == "predict.tables" and value else ():
        if not (is_frame(table) or isinstance(table, _PATH)):
            return f"should be {wanted}, and {name} is {describe_type(table)}. {conversion_advice(table)}".strip()
    if parameter == "load_config.source" and isinstance(value, Mapping):
        for key, one in flatten_keys(value).items():
            if is_frame(one) or callable(one):
                return f"has {describe_type(one)} as {key}. Give this dict to pipeline.run itself, which stores that."
    return ""


def _is_override(value: object) -> bool:
    return isinstance(value, str) and "=" in value


def _instead(name: str, parameters: Collection[str]) -> str:
    if "label" in parameters:
        if name in ("target", "y", "labels"):
            return "Name the column to predict with label=."
        if name in ("data", "frame", "df", "path", "X"):
            return "Give the data first, with no keyword."
        keys = [key for key, _ in config_keys() if "<" not in key and name in (key, key.rpartition(".")[2])]
        if keys:
            return f"Set it with overrides={{{keys[0]!r}: ...}}."
    if not parameters:
        return "It takes none."
    return f"Did you mean {nearest(name, parameters)}? It takes {format_list(parameters)}."


def _spelled(signature: inspect.Signature) -> str:
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(inspect.Signature(plain)) if plain else "no argument"
