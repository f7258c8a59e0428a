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

from ...components.storage import files
from ...components.system import events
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


Data = Annotated[str, argument("DATA", "A file, folder or glob of CSV, Parquet, JSON Lines or TFRecords, or a config.")]
RunId = Annotated[str, argument("RUN", "A run's id, a unique start of it, `latest`, `serving` or `blessed`.")]
Label = Annotated[list[str] | None, flag("--label", "COLUMN", "The column to predict. Repeat it for several.")]
TaskFlag = Annotated[Task | None, Option("--task", help="Settles the task, which is otherwise inferred.")]
_SHARED = {  # By the name of the field of `Flags`.
    "name": flag("--name", "NAME", "Whose runs RUN is among, if the root has several names."),
    "config": flag("--config", "FILE", "A config, whose `metadata` names the store."),
    "overrides": flag("--set", "KEY=VALUE", "Overrides a config key; the value is YAML."),
    "root": flag("--root", "DIR", "Where runs are kept. Default: $ROWMILL_ROOT, else --config's, else ./rowmill-runs."),
    "as_json": Option("--json", help="Prints one JSON document on standard output."),
    "verbose": Option("--verbose", "-v", help="Shows the libraries' logs."),
}


@dataclasses.dataclass(frozen=True)
class Flags:
    """The values of the shared flags. One that a command does not take has its default."""

    name: str | None = None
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

    def stated(self, sets_more: bool = False) -> "Config | None":
        """That of `--config` and `--set`. With `sets_more`, only those overrides count that lead to the runs."""
        starts = ("metadata.", "metadata=", "beam.args=", "name=") if sets_more else ""
        overrides = [one for one in self.overrides or () if one.startswith(starts)]
        if not self.config and not overrides:  # Checking a config takes a while.
            return None
        from ..config.loading import load_config

        config = load_config(self.config or {}, overrides)
        files.configure(config.beam.args)
        return config

    def root_of(self, config: "Config | None") -> str | None:
        return self.root or os.environ.get("ROWMILL_ROOT") or (config.kubeflow.root if config else None)

    def store(self, sets_more: bool = False) -> "Store":
        """Opens the store, and tells if its last run died of a signal, which that run could not do itself."""
        from ..store.root import Store
        from ..store.runs import last_death

        given = self.stated(sets_more)
        store = Store(self.root_of(given), given.metadata.stated if given else None)
        if death := last_death(store):
            events.warn(death)
        return store

    def history(self) -> str | None:
        """The name of `--name`, or else that of the runs of `--config`."""
        given = None if self.name else self.stated(sets_more=True)
        return given.history if given and (given.name or given.data.label) else self.name

    def run_id(self, given: str) -> str:
        """The RUN with its name in front. A config's name settles only `serving` and `blessed`."""
        from ..store.runs import ROLES, with_name

        return with_name(given, self.history() if given in ROLES else self.name)


def is_config(data: str) -> bool:
    return data.lower().endswith((".yaml", ".yml"))


class Result(NamedTuple):
    document: Any  # Printed with --json, and the lines without it.
    lines: list[str]
    exit_code: int = 0


def command(*shared: str, logs: bool = False) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Makes a command of a function that takes `Flags` and then its own arguments.

    The command gains `--json`, and the flags of the `shared` fields. With `logs`, what libraries print is diverted.
    One that takes a `RunId` also gains `--name`, and gets each RUN with that name in front.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., None]:
        _, *own = inspect.signature(function).parameters.values()
        run_ids = [parameter.name for parameter in own if parameter.annotation is RunId]
        added = [
            parameter.replace(annotation=Annotated[parameter.annotation, _SHARED[name]])
            for name, parameter in inspect.signature(Flags).parameters.items()
            if name in (*shared, "as_json") or (name == "name" and run_ids)
        ]

        @functools.wraps(function)
        def framed(**values: Any) -> None:
            flags = Flags(**{parameter.name: values.pop(parameter.name) for parameter in added})
            with on_screen(flags.as_json) as screen, logged(flags.verbose) if logs else contextlib.nullcontext():
                result = function(flags, **values | {name: flags.run_id(values[name]) for name in run_ids})
                screen.result(result.document, result.lines)
            raise Exit(result.exit_code)

        framed.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return framed

    return decorate


on_data = command("overrides", "root", "verbose", logs=True)
on_store = command("config", "overrides", "root")
