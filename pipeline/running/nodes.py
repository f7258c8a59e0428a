"""Has TFX compile the graph, and launches its nodes one at a time. Importing this loads TFX."""

import contextlib
import gc
import re
from typing import Any

import tensorflow as tf

from ...components.storage import downloads, files, links, staging
from ...components.system.errors import ConfigError
from ...components.system.memory import release_memory
from ...components.system.private.tfx_parts import compile_for_run
from ..config.steps import EXTEND
from . import attachments, lifecycle, preflight
from .context import RunContext
from .graph import build_graph
from .launcher import launch_node

_YOUNG_GENERATIONS = 1  # They hold a step's traced graphs. A full collection would take half a second.


class NodeRunner:
    """The graph up to the step `until`, compiled for one run. Its nodes share nothing but artifacts and the store."""

    def __init__(self, context: RunContext, until: str | None = None) -> None:
        run = context.run
        self._context = context
        self.graph = build_graph(context.config, context.store, until, pushes=not run.reproduction)
        self.order = list(self.graph.nodes)  # The names of the nodes, in the order in which to run them.
        require_tensorflow(context.store.root)
        self._compiled = compile_for_run(self.graph.pipeline, run.run_id)
        run.edges = []
        for name, node in self.graph.nodes.items():
            sources = sorted(upstream.id for upstream in node.upstream_nodes)
            run.edges += [[source, name] for source in sources]

    def run(self, name: str) -> None:
        """Runs one node, and adds it to the record if it is a step. Repeating it changes nothing."""
        run = self._context.run
        if not self.graph.is_step(name):
            launch_node(self._compiled, name, self._context)
        elif all(step["name"] != name for step in run.steps):
            self._refresh_attachments(name)
            lifecycle.record_step(name, lambda: self._launch(name), self._context, name in self.graph.gates)
            # The next step has other threads and allocators, and would not reuse what this one leaves.
            gc.collect(_YOUNG_GENERATIONS)
            release_memory()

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


def require_tensorflow(root: str) -> None:
    """Refuses a root that TensorFlow can reach neither itself nor through local copies."""
    if files.is_local(root):
        return
    scheme = root.partition("://")[0]
    if not staging.is_needed(root) and scheme not in tf.io.gfile.get_registered_schemes():
        raise ConfigError(f"{root}: TensorFlow has no file system for {scheme}://. Give a folder, gs:// or s3://.")
    if re.search(links.GLOB_SIGN, root):
        raise ConfigError(f"{root}: TensorFlow takes a URL with *, ? or [ for a glob. Give a --root without them.")
