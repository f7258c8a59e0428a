"""The flags that commands share, and the frame in which every command runs."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Exit, Option

from ...components.system import files
from ..display.failures import on_screen
from ..display.library_logs import logged

if TYPE_CHECKING:
    from ..config.sections import Config
    from ..store.root import Store


class Task(str, Enum):
    regression = "regression"
    classification = "classification"


def argument(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help, show_default=False)


def flag(name: str, metavar: str, help: str) -> Any:
    """One that takes a value. `name` may be followed by the short form, as in `--output -o`."""
    return Option(*name.split(), metavar=metavar, help=help)


Data = Annotated[str, argument("DATA", "A file, folder or glob of CSV or TFRecords, or a YAML config.")]
RunId = Annotated[str, argument("RUN", "A run's id, a unique start of it, or `latest`.")]
Label = Annotated[list[str] | None, flag("--label", "COLUMN", "The column to predict. Repeat it for several.")]
TaskFlag = Annotated[Task | None, Option("--task", help="Settles the task, which is otherwise inferred.")]
_SHARED = {  # By the name of the field of `Flags`.
    "config": flag("--config", "FILE", "A config that names the store, in `metadata`."),
    "overrides": flag("--set", "KEY=VALUE", "Overrides a config key; the value is YAML."),
    "root": flag("--root", "DIR", "Where runs are kept. Default: $ROWMILL_ROOT, or ./rowmill-runs."),
    "as_json": Option("--json", help="Prints one JSON document on standard output."),
    "verbose": Option("--verbose", "-v", help="Shows the libraries' logs."),
}


@dataclasses.dataclass(frozen=True)
class Flags:
    """The values of the shared flags. One that a command does not take has its default."""

    config: str | None = None
    overrides: list[str] | None = None
    root: str | None = None
    as_json: bool = False
    verbose: bool = False

    def config_of(self, data: str, label: list[str] | None = None, task: Task | None = None) -> "Config":
        from ..config.loading import load_config

        given = {"data.label": label, "model.task": task and task.value}
        settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items() if value]
        source: Any = data if is_config(data) else {"data": {"path": data}}
        config = load_config(source, [*(self.overrides or ()), *settings])
        files.configure(config.beam.args)
        return config

    def store(self, sets_more: bool = False) -> "Store":
        """With `sets_more`, only those overrides count that say how to reach the store and the root."""
        from ..store.root import Store

        starts = ("metadata.", "metadata=", "beam.args=") if sets_more else ""
        overrides = [one for one in self.overrides or () if one.startswith(starts)]
        if not self.config and not overrides:  # Checking a config takes a while.
            return Store(self.root)
        from ..config.loading import load_config

        given = load_config(self.config or {}, overrides)
        files.configure(given.beam.args)
        return Store(self.root or os.environ.get("ROWMILL_ROOT") or given.kubeflow.root, given.metadata.stated)


def is_config(data: str) -> bool:
    return data.lower().endswith((".yaml", ".yml"))


class Result(NamedTuple):
    document: Any  # Printed with --json, and the lines without it.
    lines: list[str]
    exit_code: int = 0


def command(*shared: str, logs: bool = False) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Makes a command of a function that takes `Flags` and then its own arguments.

    The command gains `--json`, and the flags of the `shared` fields. With `logs`, what libraries print is diverted.
    """
    added = [
        parameter.replace(annotation=Annotated[parameter.annotation, _SHARED[name]])
        for name, parameter in inspect.signature(Flags).parameters.items()
        if name in (*shared, "as_json")
    ]

    def decorate(function: Callable[..., Result]) -> Callable[..., None]:
        @functools.wraps(function)
        def framed(**values: Any) -> None:
            flags = Flags(**{parameter.name: values.pop(parameter.name) for parameter in added})
            with on_screen(flags.as_json) as screen, logged(flags.verbose) if logs else contextlib.nullcontext():
                result = function(flags, **values)
                screen.result(result.document, result.lines)
            raise Exit(result.exit_code)

        _, *own = inspect.signature(function).parameters.values()
        framed.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return framed

    return decorate


on_data = command("overrides", "root", "verbose", logs=True)
on_store = command("config", "overrides", "root")
