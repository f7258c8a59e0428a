"""`rowmill run`."""

import dataclasses
import os
from typing import Annotated

import typer

from ..display.failures import on_screen
from .flags import Data, Json, Label, Overrides, Root, TaskFlag, Verbose, config_of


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
    with on_screen(as_json) as screen:
        from ..commands.run import run as run_pipeline
        from ..display.runs import run_summary

        project = os.path.dirname(data) if data.lower().endswith((".yaml", ".yml")) else None
        record = run_pipeline(config_of(data, overrides, label, task), root, until, not no_cache, verbose, project)
        screen.result(dataclasses.asdict(record), run_summary(record))
    if record.status == "rejected":
        raise typer.Exit(3)
