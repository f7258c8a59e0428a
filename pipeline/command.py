"""What all commands share: their flags, and how they end."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from .config import Config
    from .screen import Screen
    from .store import Store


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
    import json

    from ..components import files
    from .config_file import load_config

    flags = {"data.label": label or None, "model.task": task and task.value}
    settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value is not None]
    source: Any = data if data.lower().endswith((".yaml", ".yml")) else {"data": {"path": data}}
    config = load_config(source, [*(overrides or ()), *settings])
    files.configure(config.beam.args)
    return config


def store_of(root: str | None, config: str | None = None, overrides: list[str] | None = None) -> "Store":
    """The store that a command's flags point at. Checking a config takes a while, so it is done only if need be."""
    from .store import Store

    if not config and not overrides:
        return Store(root)
    from ..components import files
    from .config_file import load_config

    given = load_config(config or {}, overrides or ())
    files.configure(given.beam.args)
    return Store(root or os.environ.get("ROWMILL_ROOT") or given.kubeflow.root, given.metadata.stated)


def of_the_store(overrides: list[str] | None) -> list[str]:
    """Those that say how to reach the store and the root."""
    return [one for one in overrides or () if one.startswith(("metadata.", "metadata=", "beam.args="))]


@contextlib.contextmanager
def command(as_json: bool) -> Iterator["Screen"]:
    """Shows a command's events, and turns its exceptions into one line and an exit code."""
    from ..components import events
    from ..components.errors import RowmillError, is_disk_full
    from .screen import Screen

    screen = Screen(as_json)
    try:
        with events.listening(screen.show):
            yield screen
    except KeyboardInterrupt:
        screen.fail("Interrupted. Finished steps are kept for the next run.", 130, "interrupted")
        raise typer.Exit(130) from None
    except RowmillError as error:
        screen.fail(str(error), error.exit_code)
        raise typer.Exit(error.exit_code) from None
    except Exception as error:
        if is_disk_full(error):
            screen.fail("The disk is full. Free some space and run again; no half-written file was kept.", 1)
        elif isinstance(error, OSError) and error.filename:
            screen.fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.", 1)
        elif failures := getattr(error, "exception_details", None):  # Of Beam's file systems, by URL.
            url, why = next(iter(failures.items()))
            reason = " ".join(str(why).split())[:200].rstrip(".")
            screen.fail(f"{url}: {reason}. Check the address, the credentials and the network.", 1)
        else:
            last = str(error).strip().splitlines()[-1:] or [""]
            details = f" The details are in {log}" if (log := getattr(error, "log", None)) else ""
            screen.fail(f"{type(error).__name__}: {last[0][:300]}\nThis is a fault in Rowmill.{details}", 1)
        raise typer.Exit(1) from None


@contextlib.contextmanager
def logged(verbose: bool) -> Iterator[None]:
    """For commands with no run folder: the log is kept only if there is a fault of ours to report."""
    from .noise import diverted

    descriptor, path = tempfile.mkstemp(".log", "rowmill-")
    os.close(descriptor)
    is_needed = False
    try:
        with diverted(path, verbose):
            yield
    except Exception as error:
        is_needed = hasattr(error, "log")
        raise
    finally:
        if not is_needed:
            os.remove(path)
