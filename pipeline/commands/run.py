"""Runs the graph on this machine, one node after another."""

import os
from collections.abc import Sequence

from ...components.example_gen.step import input_files
from ...components.storage import files
from ...components.system import events
from ..config.sections import Config
from ..config.steps import step_named
from ..display.library_logs import diverted
from ..running import lifecycle, provenance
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
    store = Store(root, config.metadata.stated)
    config = lifecycle.with_start_resolved(config, store)
    record = lifecycle.new_run(config, store, cache=cache, git=provenance.git_state(os.fspath(project or ".")))
    record.warnings += warnings
    run_nodes(config, record, store, until, verbose)
    return record


def check_run_config(config: Config, until: str | None) -> None:
    """What can be refused without opening a file."""
    config.check_runnable()
    if until and not config.graph.extend:
        step_named(until)


def run_nodes(config: Config, record: Run, store: Store, until: str | None, verbose: bool) -> None:
    with diverted(record.paths["log"], verbose), lifecycle.active_run(record, store):
        events.emit(events.Progress("Loading TFX", 0, 0, ""))
        from ...components.system.gpus import check_device
        from ..running.nodes import NodeRunner

        nodes = NodeRunner(config, record, store, until)
        if config.train.device == "gpu" and "Trainer" in nodes.order:
            check_device("gpu")
        for name in nodes.order:
            nodes.run(name)
            if record.reasons:
                break
        lifecycle.finish(record, store)
