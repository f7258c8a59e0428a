"""Runs the graph on this machine, one node after another."""

import os
from collections.abc import Mapping
from typing import Any

from ...components.example_gen.step import input_files
from ...components.system import events, files
from ..config.loading import load_config
from ..config.sections import Config
from ..config.steps import step_named
from ..display.library_logs import diverted
from ..running import lifecycle, provenance
from ..store.record import Run
from ..store.root import Store


def run(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    until: str | None = None,
    cache: bool = True,
    verbose: bool = False,
    project: str | os.PathLike[str] | None = None,
) -> Run:
    """Runs the graph up to the step `until`, and returns the run's record. Raises `RowmillError`.

    While it runs, all that this process prints goes to the run's log, and with `verbose` to the screen as well. The
    record has the git commit of the folder `project`: by default the config file's folder, or else the current one.
    """
    if project is None and isinstance(config, str | os.PathLike):
        project = os.path.dirname(config)
    config = config if isinstance(config, Config) else load_config(config)
    config.check_runnable()
    files.configure(config.beam.args)
    if until and not config.graph.extend:
        step_named(until)
    input_files(config.data, config.split)  # Wrong paths are refused before the slow imports.
    store = Store(root, config.metadata.stated)
    config = lifecycle.with_start_resolved(config, store)
    record = lifecycle.new_run(config, store, cache=cache, git=provenance.git_state(os.fspath(project or ".")))
    run_nodes(config, record, store, until, verbose)
    return record


def run_nodes(config: Config, record: Run, store: Store, until: str | None, verbose: bool) -> None:
    with diverted(record.paths["log"], verbose), lifecycle.attending(record, store):
        events.emit(events.Progress("Loading TFX", 0, 0, ""))
        from ...components.system.gpus import check_device
        from ..running.nodes import Nodes

        nodes = Nodes(config, record, store, until)
        if config.train.device == "gpu" and "Trainer" in nodes.order:
            check_device("gpu")
        for name in nodes.order:
            nodes.run(name)
            if record.reasons:
                break
        lifecycle.finish(record, store)
