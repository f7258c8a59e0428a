"""`rowmill run`."""

import dataclasses
import os
from typing import Annotated

from typer import Option

from ...components.system.devices import hide_gpus
from .flags import Data, Flags, Label, Result, TaskFlag, command, flag, is_config

_EXIT_CODES = {"rejected": 3}  # By status.


@command("overrides", "root", "verbose", "quiet")
def run(
    flags: Flags,
    data: Data,
    label: Label = None,
    task: TaskFlag = None,
    until: Annotated[str | None, flag("--until", "STEP", "Stops after this step.")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Runs every step, even if nothing changed.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Shows the plan and its cost, and stores nothing.")] = False,
) -> Result:
    """Runs the pipeline, from the data to a model and its weights."""
    from ..commands.run import run as run_pipeline
    from ..display.runs import refusal_lines, run_summary

    config = flags.config_for_data(data, label, task)
    if config.train.device == "cpu":
        hide_gpus()
    if dry_run:
        from ...components.storage.scratch import temporary_folder
        from ..commands.dry_run.command import plan_run

        with temporary_folder() as scratch:
            plan = plan_run(config, flags.root, until, not no_cache, flags.verbose, scratch)
        refusal = [f"refused: {reason}" for reason in plan.reasons]
        return Result(dataclasses.asdict(plan), plan.lines(), _EXIT_CODES.get(plan.status, 0), refusal)
    project = None
    if is_config(data):
        project = os.path.dirname(data)
    record = run_pipeline(config, flags.root, until, not no_cache, flags.verbose, project)
    return Result(
        dataclasses.asdict(record), run_summary(record), _EXIT_CODES.get(record.status, 0), refusal_lines(record)
    )
