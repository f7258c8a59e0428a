"""Runs the graph's nodes one at a time, and keeps the run's record up to date. Importing this loads TFX."""

import contextlib
import datetime
import re
import time
from typing import Any

import tensorflow as tf

from ...components.example_gen.step import why_too_old
from ...components.storage import downloads, files, links, staging
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.private.tfx_parts import compile_for_run
from ..config.steps import EXTEND
from ..store.baselines import is_blessed
from ..store.outputs import record_outputs
from ..store.record import StepNote, StepRecord
from ..store.root import string_property
from . import attachments, preflight
from .context import RunContext
from .graph import build_graph
from .launcher import WHY_NOT_CACHED, launch_node

_BLESSING_TYPES = ("ModelBlessing", "InfraBlessing")


class NodeRunner:
    """The graph up to the step `until`, compiled for one run. Its nodes share nothing but artifacts and the store."""

    def __init__(self, context: RunContext, until: str | None = None) -> None:
        run = context.run
        self._context = context
        self._graph = build_graph(context.config, context.store, until, pushes=not run.reproduction)
        self.order = list(self._graph.nodes)  # The names of the nodes, in the order in which to run them.
        require_tensorflow(context.store.root)
        self._compiled = compile_for_run(self._graph.pipeline, run.run_id)
        run.edges = []
        for name, node in self._graph.nodes.items():
            sources = sorted(upstream.id for upstream in node.upstream_nodes)
            run.edges += [[source, name] for source in sources]

    def run(self, name: str) -> None:
        """Runs one node, and adds it to the record if it is a step. Repeating it changes nothing."""
        is_recorded = any(step["name"] == name for step in self._context.run.steps)
        if not self._graph.is_step(name):
            launch_node(self._compiled, name, self._context)
        elif not is_recorded:
            self._run_step(name)

    def _run_step(self, name: str) -> None:
        run = self._context.run
        self._refresh_attachments(name)
        run.unfinished_step = name
        self._context.save()
        events.emit(events.StepStarted(name))
        started = time.perf_counter()
        with events.gathered_notes() as notes:
            execution = self._launch(name)
        seconds = round(time.perf_counter() - started, 3)
        run.unfinished_step = ""
        if not execution:
            events.note("Skipped, as its condition does not hold.")
            return
        record_outputs(run, name, execution, self._context.store)
        if name == "ExampleGen" and not run.reproduction:
            self._check_age()
        if name in self._graph.gates and not run.reproduction and not run.reasons:
            run.reasons += self._gate_failures(name)
        step = StepRecord(
            name=name,
            seconds=seconds,
            cached=execution.last_known_state == execution.CACHED,
            why="",
            notes=[StepNote(text=note.text, warning=note.warning) for note in notes],
        )
        if not step["cached"]:
            step["why"] = string_property(execution, WHY_NOT_CACHED)
        run.steps.append(step)
        self._context.save()
        events.emit(events.StepFinished(name, seconds, step["cached"]))

    def _launch(self, step: str) -> Any:
        context = self._context
        with preflight.checking_step(step, context.config, context.run, self.order), contextlib.ExitStack() as stack:
            if step == "ExampleGen":
                stack.enter_context(downloads.caching_downloads())
            return launch_node(self._compiled, step, context)

    def _refresh_attachments(self, step: str) -> None:
        """Records the step's files again if they were edited since the run began. What counts is what it reads."""
        recorded = self._context.run.attached
        for key, file in attachments.attached_files(self._context.config, step).items():
            is_already_loaded = key == EXTEND
            if not is_already_loaded and file["sha256"] != recorded[key]["sha256"]:
                recorded[key] = file

    def _check_age(self) -> None:
        """Applies `data.max_age`. No step can, as the verdict changes with the clock and must not be cached."""
        run = self._context.run
        reason = why_too_old(self._context.config.data, datetime.datetime.fromisoformat(run.started).timestamp())
        if reason:
            run.reasons.append(reason)

    def _gate_failures(self, step: str) -> list[str]:
        """A sentence for each blessing among the outputs of a user's step that says no."""
        outputs = [output for output in self._context.run.outputs.values() if output["step"] == step]
        failures = []
        for artifact in self._context.store.artifacts(output["artifact_id"] for output in outputs):
            if artifact.type in _BLESSING_TYPES and not is_blessed(artifact):
                message = string_property(artifact, "blessing_message")
                failures.append(f"{step} did not bless the model. {message}".strip())
        return failures


def require_tensorflow(root: str) -> None:
    """Refuses a root that TensorFlow can reach neither itself nor through local copies."""
    if files.is_local(root):
        return
    scheme = root.partition("://")[0]
    if not staging.is_needed(root) and scheme not in tf.io.gfile.get_registered_schemes():
        raise ConfigError(f"{root}: TensorFlow has no file system for {scheme}://. Give a folder, gs:// or s3://.")
    if re.search(links.GLOB_SIGN, root):
        raise ConfigError(f"{root}: TensorFlow takes a URL with *, ? or [ for a glob. Give a --root without them.")
