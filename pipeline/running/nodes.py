"""Runs the graph's nodes one at a time, and keeps the run's record up to date. Importing this loads TFX."""

import contextlib
import re
import time

import tensorflow as tf

from ...components.storage import downloads, files, links, staging
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.private.tfx_parts import compile_for_run
from ..config.sections import Config
from ..config.steps import EXTEND
from ..store import baselines, runs
from ..store.outputs import note_outputs
from ..store.record import Run, StepNote, StepRecord
from ..store.root import Store, string_property
from . import attachments, preflight
from .graph import build_graph
from .launcher import WHY, launch_node

_BLESSINGS = ("ModelBlessing", "InfraBlessing")


class NodeRunner:
    """The graph, compiled for one run. Its nodes share nothing but artifacts and the store."""

    def __init__(self, config: Config, run: Run, store: Store, until: str | None = None) -> None:
        self._config, self._run, self._store = config, run, store
        self._graph = build_graph(config, store, until, pushes=not run.reproduction)
        self.order = list(self._graph.nodes)
        require_tensorflow(store.root)
        self._compiled = compile_for_run(self._graph.pipeline, run.run_id)
        nodes = self._graph.nodes.items()
        run.edges = [[source, name] for name, node in nodes for source in sorted(one.id for one in node.upstream_nodes)]

    def run(self, name: str) -> None:
        """Repeating it changes nothing."""
        run, store = self._run, self._store
        if not self._graph.is_step(name):
            launch_node(self._compiled, name, run, store)
            return
        if any(step["name"] == name for step in run.steps):
            return
        # A file may have been edited since the run began. What counts is what the step is about to read.
        for key, file in attachments.attached_files(self._config.stated, name).items():
            if key != EXTEND and file["sha256"] != run.attached[key]["sha256"]:
                run.attached[key] = file
        run.unfinished_step = name
        runs.save_run(run, store)
        events.emit(events.StepStarted(name))
        began = time.perf_counter()
        keeping = downloads.caching_downloads() if name == "ExampleGen" else contextlib.nullcontext()
        with events.gathered_notes() as notes, preflight.checking_step(name, self._config, run, self.order), keeping:
            execution = launch_node(self._compiled, name, run, store)
        run.unfinished_step, seconds = "", round(time.perf_counter() - began, 3)
        if not execution:
            events.note("Skipped, as its condition does not hold.")
            return
        note_outputs(run, name, execution, store)
        if name in self._graph.gates and not (run.reproduction or run.reasons):
            run.reasons += self._refusals(name)
        cached = execution.last_known_state == execution.CACHED
        why = "" if cached else string_property(execution, WHY)
        said = [StepNote(text=note.text, warning=note.warning) for note in notes]
        run.steps.append(StepRecord(name=name, seconds=seconds, cached=cached, why=why, notes=said))
        runs.save_run(run, store)
        events.emit(events.StepFinished(name, seconds, cached))

    def _refusals(self, step: str) -> list[str]:
        made = self._store.artifacts(one["artifact_id"] for one in self._run.outputs.values() if one["step"] == step)
        refused = (one for one in made if one.type in _BLESSINGS and not baselines.is_blessed(one))
        return [
            f"{step} did not bless the model. {string_property(one, 'blessing_message')}".strip() for one in refused
        ]


def require_tensorflow(root: str) -> None:
    """Refuses a root that TensorFlow can reach neither itself nor through local copies."""
    scheme = root.partition("://")[0]
    if not files.is_local(root) and not staging.is_needed(root) and scheme not in tf.io.gfile.get_registered_schemes():
        raise ConfigError(f"{root}: TensorFlow has no file system for {scheme}://. Give a folder, gs:// or s3://.")
    if not files.is_local(root) and re.search(links.GLOB_SIGN, root):
        raise ConfigError(f"{root}: TensorFlow takes a URL with *, ? or [ for a glob. Give a --root without them.")
