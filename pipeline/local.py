"""Runs the graph on this machine, one node after another."""

import os
from collections.abc import Mapping
from typing import Any

from ..components import files
from ..components.example_gen.inputs import input_files
from . import nodes, provenance
from .config import STEPS, Config, step_named
from .config_file import load_config
from .runs import Run
from .store import Store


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
    last = step_named(until) if until else STEPS[-1]
    input_files(config.data, config.split)  # Wrong paths are refused before the slow imports.
    store = nodes.store_of(config, root)
    config = nodes.with_start_resolved(config, store)
    record = nodes.new_run(config, store, cache=cache, git=provenance.git_state(os.fspath(project or ".")))
    run_nodes(config, record, store, last, verbose)
    return record


def run_nodes(config: Config, record: Run, store: Store, last: str, verbose: bool) -> None:
    with nodes.attending(record, store, verbose):
        pipeline = nodes.compile_graph(config, record, store, last)
        if config.train.device == "gpu" and STEPS.index(last) >= STEPS.index("Trainer"):
            from ..components.trainer.devices import check_device

            check_device("gpu")
        for node_id in nodes.node_order(pipeline):
            nodes.run_node(pipeline, node_id, config, record, store)
            if record.reasons:
                break
        nodes.finish(record, store)
