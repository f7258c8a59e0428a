"""The `rowmill` command. Each command parses, calls one function and prints; heavy imports are deferred."""

import dataclasses
import gc
import os
import signal
import sys
import time
from typing import Annotated, Any

import typer

from . import history_commands
from .command import (
    Data,
    Json,
    Label,
    Overrides,
    Root,
    RunId,
    StoreConfig,
    TaskFlag,
    Verbose,
    command,
    config_of,
    logged,
    of_the_store,
    store_of,
)
from .kubeflow import commands as kubeflow_commands

app = typer.Typer(
    help="Rows in, weights out: CSV to TFRecords, a Keras model and its weights as CSV, on TFX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    with command(as_json) as screen:
        from . import local
        from .screen import run_summary

        project = os.path.dirname(data) if data.lower().endswith((".yaml", ".yml")) else None
        record = local.run(config_of(data, overrides, label, task), root, until, not no_cache, verbose, project)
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
    schema: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also writes the data's schema, and pins it in the config.")
    ] = None,
    task: TaskFlag = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes a commented config that holds every guess."""
    with command(as_json) as screen, logged(verbose):
        from ..components import files
        from ..components.errors import ConfigError
        from .starter import starter_config

        if not files.is_local(output):
            raise ConfigError(f"A config is a local file, and {output} is not. Give another file with -o.")
        if os.path.exists(output):
            raise ConfigError(f"{output} exists. Remove it, or give another file with -o.")
        config, folder = config_of(data, overrides, label, task), os.path.dirname(os.path.abspath(output))
        extras: dict[str, Any] = {"schema": schema} if schema else {}
        text, document = starter_config(config, folder, **extras)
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
    with command(as_json) as screen, logged(verbose):
        began, config = time.perf_counter(), config_of(data, overrides)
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
    with command(as_json) as screen, logged(verbose):
        from .inspection import inspect_table, inspection_lines

        found = inspect_table(config_of(data, overrides), records)
        screen.result(found, inspection_lines(found))


@app.command()
def predict(
    run: RunId,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, folder or glob of CSV or TFRecords.", show_default=False)
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The CSV to write.", show_default=False)
    ],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copies this column to the output. May be repeated.")
    ] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes a prediction for each row of the data, in order."""
    with command(as_json) as screen, logged(verbose):
        from ..components import files
        from .prediction import predict_file
        from .runs import find_model_run

        store = store_of(root, config, of_the_store(overrides))
        found = find_model_run(run, store.root, store.metadata)
        extras: dict[str, Any] = {"keep": keep} if keep else {}
        rows = predict_file(found, data, output, overrides or (), **extras)
        document = {"run_id": found.run_id, "rows": rows, "path": files.absolute(output)}
        screen.result(document, [f"Wrote {rows:,} predictions of run {found.run_id} to {output}"])


for _function in history_commands.COMMANDS:
    app.command()(_function)
app.add_typer(kubeflow_commands.app, name="kubeflow")


@app.command()
def doctor(root: Root = None, as_json: Json = False, verbose: Verbose = False) -> None:
    """Shows versions and GPUs, and what to mend."""
    with command(as_json) as screen, logged(verbose):
        from .doctor import doctor_lines, examine
        from .store import default_root

        found = examine(default_root(root))
        screen.result(found, doctor_lines(found))
    if not found["ok"]:
        raise typer.Exit(1)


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
