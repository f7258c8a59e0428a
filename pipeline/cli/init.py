"""`rowmill init`."""

import os
from typing import Annotated

import typer

from ..display.failures import on_screen
from ..display.library_logs import logged
from .flags import Data, Json, Label, Overrides, Root, TaskFlag, Verbose, config_of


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
    with on_screen(as_json) as screen, logged(verbose):
        from ..commands.init import write_config

        document = write_config(config_of(data, overrides, label, task), output, schema)
        screen.result(
            {"path": os.path.abspath(output), "config": document}, [f"Wrote {output}. Next: rowmill run {output}"]
        )
