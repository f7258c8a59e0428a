"""Runs the graph on this machine, one node after another."""

import os
from collections.abc import Sequence

from ...components.example_gen.step import input_files
from ...components.storage import files
from ...components.system import events
from ..config.sections import Config
from ..config.steps import step_named
from ..display.library_logs import diverted
from ..running import lifecycle, repeats
from ..running.context import RunContext
from ..running.start import start_run
from ..store import provenance
from ..store.record import Run
from ..store.root import Store


def run(
    config: Config,
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
    project: str | os.PathLike[str] | None = None,
    warnings: Sequence[str] = (),
) -> Run:
    """Runs the graph up to the step `until`, and returns the run's record, which starts with these `warnings`.

    While it runs, all that this process prints goes to the run's log, and with `verbose` to the screen as well. The
    record has the git commit of the folder `project`, by default the current one.
    """
    check_run_config(config, until)
    files.configure(config.beam.args)
    input_files(config.data, config.split)  # Wrong paths are refused before the slow imports.
    git = provenance.git_state(os.fspath(project or "."))
    context = start_run(config, Store(root, config.metadata), cache=cache, git=git)
    context.run.warnings += warnings
    run_nodes(context, until, verbose)
    return context.run


def check_run_config(config: Config, until: str | None) -> None:
    """Raises `ConfigError` for whatever can be refused without opening a file."""
    config.check_runnable()
    if until and not config.graph.extend:
        step_named(until)


def run_nodes(context: RunContext, until: str | None, verbose: bool) -> None:
    """Runs a started run's nodes up to the step `until`, or until a gate says no, and ends the run."""
    record = context.run
    with diverted(record.paths["log"], verbose), lifecycle.active_run(record, context.store):
        setup = repeats.setup_hash(context, until)
        if not repeats.repeat_last_launch(setup, context):
            _launch_nodes(context, until, setup)
        lifecycle.finish(record, context.store)


def _launch_nodes(context: RunContext, until: str | None, setup: str) -> None:
    events.emit(events.Progress("Loading TFX", 0, 0, ""))
    from ...components.system.gpus import gpus_for
    from ..running.nodes import NodeRunner

    runner = NodeRunner(context, until)
    if context.config.train.device == "gpu" and "Trainer" in runner.order:
        gpus_for("gpu", context.config.train.mirror)  # It refuses before any work if none is usable.
    repeats.remember_launch(setup, {name: runner.graph.parameters(name) for name in runner.order}, context)
    for name in runner.order:
        runner.run(name)
        if context.run.reasons:
            break
