"""The `rowmill` command. Each command parses, calls one function and prints; heavy imports are deferred."""

import contextlib
import dataclasses
import gc
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from .config import Config
    from .screen import Screen

app = typer.Typer(
    help="Rows in, weights out: CSV to TFRecords, a Keras model and its weights as CSV, on TFX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Task(str, Enum):
    regression = "regression"
    classification = "classification"


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A file, folder or glob of CSV or TFRecords, or a YAML config.", show_default=False
    ),
]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")]
TaskFlag = Annotated[Task | None, typer.Option("--task", help="Settles the task, which is otherwise inferred.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Overrides a config key; the value is YAML.")
]
Root = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where runs are kept. Default: $ROWMILL_ROOT, or ./rowmill-runs.")
]
Json = Annotated[bool, typer.Option("--json", help="Prints one JSON document on standard output.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Shows the libraries' logs.")]


@app.command()
def run(
    data: Data,
    label: Label = None,
    task: TaskFlag = None,
    until: Annotated[str | None, typer.Option(metavar="STEP", help="Stops after this step.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Runs every step, even if nothing changed.")] = False,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Runs the pipeline, from the data to a model and its weights."""
    with _command(as_json) as screen:
        from . import local
        from .screen import run_summary

        record = local.run(_config(data, overrides, label, task), root, until, not no_cache, verbose)
        screen.result(dataclasses.asdict(record), run_summary(record))
    if record.status == "rejected":
        raise typer.Exit(3)


@app.command()
def init(
    data: Data,
    label: Label = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The config to write.")
    ] = "rowmill.yaml",
    task: TaskFlag = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes a commented config that holds every guess."""
    with _command(as_json) as screen, _logged(verbose):
        from ..components import files
        from ..components.errors import ConfigError
        from .starter import starter_config

        if os.path.exists(output):
            raise ConfigError(f"{output} exists. Remove it, or give another file with -o.")
        text, document = starter_config(_config(data, overrides, label, task), os.path.dirname(os.path.abspath(output)))
        files.write(output, text.encode())
        screen.result(
            {"path": os.path.abspath(output), "config": document}, [f"Wrote {output}. Next: rowmill run {output}"]
        )


@app.command()
def convert(
    data: Data,
    out_dir: Annotated[
        str, typer.Argument(metavar="OUT_DIR", help="The folder for the TFRecords.", show_default=False)
    ],
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Converts to TFRecords alone. No split, packing or compression unless set."""
    with _command(as_json) as screen, _logged(verbose):
        began, config = time.perf_counter(), _config(data, overrides)
        from .conversion import convert_table, skip_unused_imports
        from .screen import duration, rows_line

        skip_unused_imports(config, out_dir)
        done = convert_table(config, out_dir)
        rows = rows_line({name: split["rows"] for name, split in done["splits"].items()}, done["rejected_rows"])
        facts = {"rows": rows, "files": sum(len(split["files"]) for split in done["splits"].values()), **done["paths"]}
        heading = f"Converted to {out_dir} in {duration(time.perf_counter() - began)}"
        screen.result(done, [heading, *(f"  {name:<8}{text}" for name, text in facts.items())])


@app.command()
def inspect(
    data: Data,
    records: Annotated[int, typer.Option("--records", "-n", min=0, help="How many records to show.")] = 3,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Shows the count, schema and first records of TFRecords, or how a CSV would be read."""
    with _command(as_json) as screen, _logged(verbose):
        from .inspection import inspect_table, inspection_lines

        found = inspect_table(_config(data, overrides), records)
        screen.result(found, inspection_lines(found))


@app.command()
def predict(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's id, a unique start of it, or `latest`.", show_default=False)
    ],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, folder or glob of CSV or TFRecords.", show_default=False)
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The CSV to write.", show_default=False)
    ],
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes a prediction for each row of the data, in order."""
    with _command(as_json) as screen, _logged(verbose):
        from .prediction import predict_file
        from .runs import find_model_run

        found = find_model_run(run, root)
        rows = predict_file(found, data, output, overrides or ())
        document = {"run_id": found.run_id, "rows": rows, "path": os.path.abspath(output)}
        screen.result(document, [f"Wrote {rows:,} predictions of run {found.run_id} to {output}"])


@app.command()
def doctor(root: Root = None, as_json: Json = False, verbose: Verbose = False) -> None:
    """Shows versions and GPUs, and what to mend."""
    with _command(as_json) as screen, _logged(verbose):
        from .config import default_root
        from .doctor import doctor_lines, examine

        found = examine(default_root(root))
        screen.result(found, doctor_lines(found))
    if not found["ok"]:
        raise typer.Exit(1)


def _config(data: str, overrides: list[str] | None, label: str | None = None, task: Task | None = None) -> "Config":
    import json

    from .config_file import load_config

    flags = {"data.label": label, "model.task": task and task.value}
    settings = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value is not None]
    source: Any = data if data.lower().endswith((".yaml", ".yml")) else {"data": {"path": data}}
    return load_config(source, [*(overrides or ()), *settings])


@contextlib.contextmanager
def _command(as_json: bool) -> Iterator["Screen"]:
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
        else:
            last = str(error).strip().splitlines()[-1:] or [""]
            details = f" The details are in {log}" if (log := getattr(error, "log", None)) else ""
            screen.fail(f"{type(error).__name__}: {last[0][:300]}\nThis is a fault in Rowmill.{details}", 1)
        raise typer.Exit(1) from None


@contextlib.contextmanager
def _logged(verbose: bool) -> Iterator[None]:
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


def main() -> None:
    gc.set_threshold(200_000, 20, 100)  # By default, searching for cycles takes a fifth of the time of the imports.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except SystemExit as ending:
        sys.stdout.flush()
        sys.stderr.flush()
        # Unloading TensorFlow and Beam takes seconds, prints noise, and waits for workers that Ctrl-C left running.
        os._exit(ending.code if isinstance(ending.code, int) else 1)
