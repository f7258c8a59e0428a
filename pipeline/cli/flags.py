"""The flags that commands share, and the frame in which every command runs."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Exit, Option

from ...components.storage import files
from ...components.system import events
from ..config.references import ROLES, qualify_reference
from ..display.failures import on_screen
from ..display.library_logs import logged
from ..store.damage import naming_damage

if TYPE_CHECKING:
    from ..config.sections import Config
    from ..store.record import Run
    from ..store.root import Store


class Task(str, Enum):
    regression = "regression"
    classification = "classification"


def argument(metavar: str, help: str) -> Any:
    """A positional argument."""
    return Argument(metavar=metavar, help=help, show_default=False)


def flag(name: str, metavar: str, help: str) -> Any:
    """A flag that takes a value. `name` may be followed by the short form, as in `--output -o`."""
    return Option(*name.split(), metavar=metavar, help=help)


Data = Annotated[str, argument("DATA", "A file, folder or glob of CSV, Parquet, JSON Lines or TFRecords, or a config.")]
RunId = Annotated[str, argument("RUN", "A run's id, its start or its end, a tag, `latest`, `serving` or `blessed`.")]
Label = Annotated[list[str] | None, flag("--label", "COLUMN", "The column to predict. Repeat it for several.")]
TaskFlag = Annotated[Task | None, Option("--task", help="Settles the task, which is otherwise inferred.")]
_SHARED = {  # By the name of the field of `Flags`.
    "name": flag("--name", "NAME", "Whose runs RUN is among, if the root has several names."),
    "config": flag("--config", "FILE", "A config, whose `metadata` names the store."),
    "overrides": flag("--set", "KEY=VALUE", "Overrides a config key; the value is YAML."),
    "root": flag("--root", "DIR", "Where runs are kept. Default: $ROWMILL_ROOT, else --config's, else ./rowmill-runs."),
    "as_json": Option("--json", help="Prints one JSON document on standard output."),
    "verbose": Option("--verbose", "-v", help="Shows the libraries' logs."),
    "quiet": Option("--quiet", "-q", help="Prints nothing but trouble, and the document of --json."),
}

# The `--set` values that say where the runs are, as opposed to how a command should treat the data.
_LOCATING_OVERRIDES = ("metadata.", "metadata=", "beam.args=", "name=")


@dataclasses.dataclass(frozen=True)
class Flags:
    """The values of the shared flags. A flag that a command does not take has its default."""

    name: str | None = None
    config: str | None = None
    overrides: list[str] | None = None
    root: str | None = None
    as_json: bool = False
    verbose: bool = False
    quiet: bool = False

    def config_for_data(self, data: str, label: list[str] | None = None, task: Task | None = None) -> "Config":
        """The config that the DATA argument stands for, with `--set`, `--label` and `--task` applied."""
        overrides = list(self.overrides or ())
        if label:
            overrides.append(f"data.label={json.dumps(label, ensure_ascii=False)}")
        if task:
            overrides.append(f"model.task={task.value}")
        if is_config(data):
            return _load(data, overrides)
        return _load({"data": {"path": data}}, overrides)

    def given_config(self, only_location: bool = False) -> "Config | None":
        """The config of `--config` and `--set`, if either is given.

        With `only_location`, the `--set` values that do not say where the runs are do not count.
        """
        overrides = self.overrides or []
        if only_location:
            overrides = [override for override in overrides if override.startswith(_LOCATING_OVERRIDES)]
        if not self.config and not overrides:  # Checking a config takes a while.
            return None
        return _load(self.config or {}, overrides)

    def root_for(self, config: "Config | None") -> str | None:
        """The root of `--root`, the environment or `config`, in that order. None stands for the default."""
        root = self.root or os.environ.get("ROWMILL_ROOT")
        if not root and config:
            return config.kubeflow.root
        return root or None

    def store(self, only_location: bool = False) -> "Store":
        """Opens the store, and warns if its last run died of a signal, which that run could not say itself."""
        from ..store.root import Store
        from ..store.runs import last_crash_message

        config = self.given_config(only_location)
        store = Store(self.root_for(config), config.metadata if config else None)
        death = last_crash_message(store)
        if death:
            events.warn(death)
        return store

    def model_run(self, reference: str) -> "Run":
        """The run whose model a RUN or a pushed folder stands for. A folder's path needs no root."""
        from ..store.model_runs import find_model_run

        if "/" in reference:
            return find_model_run(reference)
        store = self.store(only_location=True)
        return find_model_run(reference, store.root, store.metadata)

    def run_name(self) -> str | None:
        """The name of `--name`, or else the name that the runs of `--config` have."""
        if self.name:
            return self.name
        config = self.given_config(only_location=True)
        if config and (config.name or config.data.label):
            return config.resolved_name
        return None

    def export_path(self) -> str | None:
        """The serving folder that `--config` or `--set` names."""
        config = self.given_config()
        if not config:
            return None
        return config.export.path

    def qualified(self, run: str) -> str:
        """The RUN argument with its name in front. A config's name applies only to `serving` and `blessed`."""
        if run in ROLES:
            return qualify_reference(run, self.run_name())
        return qualify_reference(run, self.name)


def _load(source: Any, overrides: list[str]) -> "Config":
    """Loads a config, and lets its `beam.args` say how buckets are reached."""
    from ..config.loading import load_config

    config = load_config(source, overrides)
    files.configure(config.beam.args)
    return config


def is_config(data: str) -> bool:
    """Whether the DATA argument names a config, and not a table."""
    return data.lower().endswith((".yaml", ".yml"))


class Result(NamedTuple):
    """What a command prints."""

    document: Any  # With --json.
    lines: list[str]  # Without it.
    exit_code: int = 0
    refusal: Sequence[str] = ()  # For standard error: why the exit code is not 0.


def command(*shared: str, logs: bool = False) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Makes a command of a function that takes `Flags` and then its own arguments.

    The command gains `--json`, and the flags of the `shared` fields. With `logs`, what libraries print is diverted.
    A command that takes a `RunId` also gains `--name`, and gets each RUN with that name in front.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., None]:
        _, *parameters = inspect.signature(function).parameters.values()
        run_arguments = [parameter.name for parameter in parameters if parameter.annotation is RunId]
        flag_names = {*shared, "as_json"}
        if run_arguments:
            flag_names.add("name")
        shared_parameters = [
            parameter.replace(annotation=Annotated[parameter.annotation, _SHARED[name]])
            for name, parameter in inspect.signature(Flags).parameters.items()
            if name in flag_names
        ]

        @functools.wraps(function)
        def run_command(**values: Any) -> None:
            flags = Flags(**{name: values.pop(name) for name in flag_names})
            with on_screen(flags.as_json, flags.quiet) as screen, naming_damage(), contextlib.ExitStack() as stack:
                if logs or flags.quiet:
                    stack.enter_context(logged(flags.verbose))
                for name in run_arguments:
                    values[name] = flags.qualified(values[name])
                result = function(flags, **values)
                screen.result(result.document, result.lines)
                screen.refuse(result.refusal)
            raise Exit(result.exit_code)

        run_command.__signature__ = inspect.Signature([*parameters, *shared_parameters])  # type: ignore[attr-defined]
        return run_command

    return decorate


on_data = command("overrides", "root", "verbose", logs=True)
on_store = command("config", "overrides", "root")
