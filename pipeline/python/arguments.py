"""Refuses a wrong call of a public function, and says how to write it.

pydantic checks each argument against the table below, and the function still gets the caller's own object.
`validate_call` would pass on converted copies, and could not resolve annotations that name pandas or Polars lazily.
"""

import functools
import inspect
import numbers
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, InstanceOf, TypeAdapter, ValidationError

from ...components.system.errors import ConfigError
from ...components.system.wording import did_you_mean, format_list
from ...components.tables.frames import conversion_advice, describe_type, is_frame
from ..config.checking import config_keys
from ..config.dotted_keys import flatten_keys
from ..config.sections import Config
from ..store.record import Run


class ArgumentError(ConfigError, TypeError):
    """A public function was called wrongly."""


def _require_frame(value: Any) -> Any:
    if not is_frame(value):
        raise ValueError("not a frame")
    return value


def _require_equals_sign(text: str) -> str:
    if "=" not in text:
        raise ValueError("not KEY=VALUE")
    return text


# `InstanceOf` converts nothing, and unlike pydantic's `str` it accepts a file name that is not valid Unicode.
_TEXT: Any = InstanceOf[str]
_PATH: Any = _TEXT | InstanceOf[os.PathLike]
_INTEGER: Any = InstanceOf[numbers.Integral]
_FLAG: Any = _INTEGER | InstanceOf[np.bool_] | None
_MAPPING: Any = InstanceOf[Mapping]
_RUN: Any = InstanceOf[Run]
_CONFIG: Any = InstanceOf[Config]
_FRAME: Any = Annotated[Any, AfterValidator(_require_frame)]
_OVERRIDE: Any = Annotated[_TEXT, AfterValidator(_require_equals_sign)]
# An iterator comes first and is not looked into, as that would use it up.
_OVERRIDE_LIST: Any = Annotated[
    InstanceOf[Iterator] | list[_OVERRIDE] | Annotated[dict, Field(max_length=0)], Field(union_mode="left_to_right")
]
_RUN_ID = "a run's id, or 'latest'"

# By `function.parameter`, or by `parameter` for every function: the accepted type, and that in words.
_PARAMETERS: dict[str, tuple[Any, str]] = {
    "root": (_PATH | None, "the path of the folder that keeps the runs"),
    "project": (_PATH | None, "the path of a folder"),
    "output": (_PATH | None, "the path of the page to write"),
    "until": (_TEXT | None, "the name of a step, such as 'Transform'"),
    "cache": (_FLAG, "True or False"),
    "verbose": (_FLAG, "True or False"),
    "dry_run": (_FLAG, "True or False"),
    "run": (_RUN | _PATH, f"what pipeline.run returned, a pushed folder, {_RUN_ID}"),
    "promote.run": (_RUN | _TEXT, f"what pipeline.run returned, {_RUN_ID}"),
    "rollback.run": (_RUN | _TEXT | None, "what pipeline.run returned, or a run's id"),
    "reason": (_TEXT, "a sentence"),
    "name": (_TEXT | None, "the name of the runs"),
    "read_weights.run": (_RUN | _PATH, f"what pipeline.run returned, the path of a weights.csv, {_RUN_ID}"),
    "dataset.run": (_RUN | _PATH, f"what pipeline.run returned, a folder that `rowmill convert` wrote, {_RUN_ID}"),
    "dataset.split": (_TEXT, "'train', 'eval' or 'test'"),
    "batch_size": (_INTEGER | None, "a number of rows"),
    "folder": (_PATH, "the path of a folder"),
    "write_report.run": (_RUN, "what pipeline.run returned; for an earlier run, use `rowmill report RUN`"),
    "create_pipeline.config": (_CONFIG, "what pipeline.load_config returned"),
    "run.config": (
        _CONFIG | _MAPPING | _PATH | _FRAME,
        "a pandas or Polars DataFrame, an Arrow table, a path or a config",
    ),
    "run.overrides": (_MAPPING | Sequence[_OVERRIDE] | None, "a dict such as {'train.epochs': 5}"),
    "explain": (_INTEGER, "the number of reasons to give"),
    "query": (_FLAG, "True or False"),
    "tables": (Mapping[Any, _FRAME | _PATH] | None, "a dict of frames or paths, by the tables' names"),
    "predict.frame": (_FRAME, "a pandas or Polars DataFrame, or an Arrow table"),
    "evaluate.run": (
        _RUN | _PATH | Annotated[Sequence[_RUN | _PATH], Field(min_length=1)],
        f"what pipeline.run returned, a pushed folder, {_RUN_ID}, or a list of such",
    ),
    "evaluate.data": (_FRAME | _PATH, "a pandas or Polars DataFrame, an Arrow table or a path"),
    "evaluate.overrides": (_MAPPING | Sequence[_OVERRIDE] | None, "a dict such as {'evaluate.slices': ['region']}"),
    "load_config.source": (_MAPPING | _PATH, "the path of a YAML file, or a dict"),
    "load_config.overrides": (_OVERRIDE_LIST, "a list such as ['train.epochs=5']"),
}
_UNCHECKED = (Any, "a name")  # For any other parameter, such as `label`, which its function checks.
_MAX_SHOWN_CHARACTERS = 100  # Of a wrong list of overrides, so that the message stays short.


def check_call(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Raises `ArgumentError` if `function(*arguments, **keywords)` is a wrong call. It does not make the call."""
    signature = inspect.signature(function)
    caller = f"pipeline.{function.__name__}"
    for name in keywords:
        if name not in signature.parameters:
            raise ArgumentError(f"{caller} has no argument {name!r}.{_keyword_advice(name, signature.parameters)}")
    try:
        values = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise ArgumentError(f"{caller}: {error}. It takes {_format_signature(signature)}.") from None
    for name, value in values.items():
        problem = _find_problem(f"{function.__name__}.{name}", value)
        if problem:
            raise ArgumentError(f"{caller}: {name} {problem}")


def _find_problem(parameter: str, value: Any) -> str:
    """What is wrong with a value for `function.parameter`, as words that follow its name. Empty if nothing is."""
    _, expected = _expected(parameter)
    try:
        _adapter(parameter).validate_python(value)
    except ValidationError as error:
        return f"should be {expected}, and {_describe_wrong_value(parameter, value, error)}".strip()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if not isinstance(text, str) or "\0" in text:
            return f"should be {expected}, and is {text!r}."
    if parameter == "load_config.source" and isinstance(value, Mapping):
        for key, setting in flatten_keys(value).items():
            if is_frame(setting) or callable(setting):
                advice = "Give this dict to pipeline.run itself, which stores that."
                return f"has {describe_type(setting)} as {key}. {advice}"
    return ""


def _expected(parameter: str) -> tuple[Any, str]:
    """The entry of `_PARAMETERS` that applies to `function.parameter`."""
    name = parameter.partition(".")[2]
    return _PARAMETERS.get(parameter) or _PARAMETERS.get(name, _UNCHECKED)


@functools.cache
def _adapter(parameter: str) -> TypeAdapter[Any]:
    accepted_type, _ = _expected(parameter)
    return TypeAdapter(accepted_type)


def _describe_wrong_value(parameter: str, value: Any, error: ValidationError) -> str:
    """`is a list.`, and advice for the common mistakes. pydantic's own text has a line for each member of a union."""
    if parameter.endswith(".overrides") and isinstance(value, Collection):
        return f"is {repr(value)[:_MAX_SHOWN_CHARACTERS]}."
    if parameter.endswith(".tables") and isinstance(value, Mapping):
        name = error.errors()[0]["loc"][0]
        table = error.errors()[0]["input"]
        return f"{name} is {describe_type(table)}. {conversion_advice(table)}"
    advice = ""
    if parameter == "run.root" and hasattr(value, "shape"):
        advice = "The label is a column of the frame, as in pipeline.run(X.assign(y=y), label='y')."
    elif parameter == "predict.frame" and isinstance(value, str | os.PathLike):
        advice = "For a file, use `rowmill predict RUN FILE -o OUT`, or read it into a frame."
    elif parameter in ("run.config", "predict.frame", "evaluate.data"):
        advice = conversion_advice(value)
    return f"is {describe_type(value)}. {advice}"


def _keyword_advice(name: str, parameters: Collection[str]) -> str:
    """What to write in place of an unknown keyword, with a leading space."""
    if "label" in parameters:  # The function is `run`.
        if name in ("target", "y", "labels"):
            return " Name the column to predict with label=."
        if name in ("data", "frame", "df", "path", "X"):
            return " Give the data first, with no keyword."
        for key, _ in config_keys():
            has_placeholder = "<" in key
            if not has_placeholder and name in (key, key.rpartition(".")[2]):
                return f" Set it with overrides={{{key!r}: ...}}."
    if not parameters:
        return " It takes none."
    return f"{did_you_mean(name, parameters)} It takes {format_list(parameters)}."


def _format_signature(signature: inspect.Signature) -> str:
    """`(run, root=None)`, without annotations."""
    if not signature.parameters:
        return "no argument"
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(parameters))
