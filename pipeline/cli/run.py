"""`rowmill run`."""

import dataclasses
import os
from typing import Annotated

from typer import Option

from .flags import Data, Flags, Label, Result, TaskFlag, command, flag, is_config


@command("overrides", "root", "verbose")
def run(
    flags: Flags,
    data: Data,
    label: Label = None,
    task: TaskFlag = None,
    until: Annotated[str | None, flag("--until", "STEP", "Stops after this step.")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Runs every step, even if nothing changed.")] = False,
) -> Result:
    """Runs the pipeline, from the data to a model and its weights."""
    from ..commands.run import run as run_pipeline
    from ..display.runs import run_summary

    project = os.path.dirname(data) if is_config(data) else None
    record = run_pipeline(flags.config_of(data, label, task), flags.root, until, not no_cache, flags.verbose, project)
    return Result(dataclasses.asdict(record), run_summary(record), 3 if record.status == "rejected" else 0)
