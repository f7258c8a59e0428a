"""`rowmill run`."""

import dataclasses
import os
from typing import Annotated

from typer import Option

from ...components.system.devices import hide_gpus
from .flags import Data, Flags, Label, Result, TaskFlag, command, flag, is_config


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
        from ..commands.dry_run.command import plan_run

        plan = plan_run(config, flags.root, until, not no_cache, flags.verbose)
        refusal = [f"refused: {reason}" for reason in plan.reasons]
        return Result(dataclasses.asdict(plan), plan.lines(), 3 if refusal else 0, refusal)
    project = None
    if is_config(data):
        project = os.path.dirname(data)
    record = run_pipeline(config, flags.root, until, not no_cache, flags.verbose, project)
    exit_code = 3 if record.status == "rejected" else 0
    return Result(dataclasses.asdict(record), run_summary(record), exit_code, refusal_lines(record))
