"""The `rowmill` command. Each command parses, calls one function and prints; heavy imports are deferred."""

import gc as collector
import os
import signal
import sys
from importlib import metadata
from typing import Annotated

import typer

from ...components.storage import links
from . import convert, diff, doctor, gc, init, inspect, kubeflow, lineage, predict, report, reproduce, run, runs, show
from .evaluate import evaluate
from .rollback import promote, rollback
from .serve import serve
from .tag import tag

app = typer.Typer(
    help="Rows in, weights out: a table to TFRecords, a Keras model and its weights as CSV, on TFX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = (  # In the order of the help.
    run.run, init.init, convert.convert, inspect.inspect, predict.predict, evaluate, runs.runs, show.show,
    lineage.lineage, diff.diff, reproduce.reproduce, gc.gc, report.report, doctor.doctor, serve, rollback, promote, tag,
)  # fmt: skip
for _command in _COMMANDS:
    app.command()(_command)
app.add_typer(kubeflow.app, name="kubeflow")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"rowmill {metadata.version('rowmill')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Prints Rowmill's version.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    """Declares the flags that need no command."""


def main() -> None:
    """Runs the command that the arguments name, and ends the process."""
    # By default, searching for cycles takes a fifth of the time of the imports.
    collector.set_threshold(200_000, 20, 100)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except SystemExit as ending:
        links.remove_links()
        sys.stdout.flush()
        sys.stderr.flush()
        # Unloading TensorFlow and Beam takes seconds, prints noise, and waits for workers that Ctrl-C left running.
        if isinstance(ending.code, int):
            os._exit(ending.code)
        os._exit(1)
