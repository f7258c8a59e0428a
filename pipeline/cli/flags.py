"""The flags that commands share, and the config and the store that they name."""

import json
import os
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...components.system import files

if TYPE_CHECKING:
    from ..config.sections import Config
    from ..store.root import Store


class Task(str, Enum):
    regression = "regression"
    classification = "classification"


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A file, folder or glob of CSV or TFRecords, or a YAML config.", show_default=False
    ),
]
Label = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="The column to predict. Repeat it for several.")
]
TaskFlag = Annotated[Task | None, typer.Option("--task", help="Settles the task, which is otherwise inferred.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Overrides a config key; the value is YAML.")
]
Root = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where runs are kept. Default: $ROWMILL_ROOT, or ./rowmill-runs.")
]
RunId = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, a unique start of it, or `latest`.", show_default=False)
]
StoreConfig = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="A config that names the store, in `metadata`.")
]
Json = Annotated[bool, typer.Option("--json", help="Prints one JSON document on standard output.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Shows the libraries' logs.")]


def config_of(
    data: str, overrides: list[str] | None, label: list[str] | None = None, task: Task | None = None
) -> "Config":
    from ..config.loading import load_config

    flags = {"data.label": label or None, "model.task": task and task.value}
    settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value is not None]
    source: Any = data if data.lower().endswith((".yaml", ".yml")) else {"data": {"path": data}}
    config = load_config(source, [*(overrides or ()), *settings])
    files.configure(config.beam.args)
    return config


def store_of(root: str | None, config: str | None = None, overrides: list[str] | None = None) -> "Store":
    """The store that a command's flags point at. Checking a config takes a while, so it is done only if need be."""
    from ..store.root import Store

    if not config and not overrides:
        return Store(root)
    from ..config.loading import load_config

    given = load_config(config or {}, overrides or ())
    files.configure(given.beam.args)
    return Store(root or os.environ.get("ROWMILL_ROOT") or given.kubeflow.root, given.metadata.stated)


def of_the_store(overrides: list[str] | None) -> list[str]:
    """Those that say how to reach the store and the root."""
    return [one for one in overrides or () if one.startswith(("metadata.", "metadata=", "beam.args="))]
