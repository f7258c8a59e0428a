"""Records a cached run without loading TFX or TensorFlow, as a copy of the executions of the name's last launch.

The same config, attached files, code and libraries give the same graph and parameters. So while each node's result is
what it was, the next has the same inputs and the same key. What else a node reads is worked out again by the
launcher's own functions: the data's hashes, the effort, the serving model's inputs, the resolvers' choices and the
outputs' state. At the first difference, TFX's launcher goes on from that node.
"""

import contextlib
import ctypes
import functools
import json
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ml_metadata.proto import metadata_store_pb2

from ...components.example_gen.step import identify_examples
from ...components.executors.manifests import fingerprint
from ...components.executors.span_cache import using_span_cache
from ...components.formats.document import Document
from ...components.system import events
from ...components.system.errors import RowmillError
from ..config.recorded import config_for_record
from ..config.steps import RESOLVERS
from ..store import runs
from ..store.executions import RUN_CONTEXT, executions_of, step_of
from ..store.outputs import INPUT_FILES
from ..store.record import Run
from . import cache_keys, comparisons, lifecycle, reuse
from .context import RunContext
from .known_hashes import StoredDigests
from .parameters import complete_parameters

_CONTEXT = "rowmill_last_launch"  # One for each name.

_Recording = Callable[[], Any]  # Stores a node's execution, and returns it.


class _LastLaunch(Document):
    """The last run of a name for which TFX built the graph."""

    run_id: str = ""
    setup: str = ""  # See `setup_hash`.
    parameters: dict[str, dict[str, str]] = {}  # By node, in the order in which they run, as the graph gave them.


def setup_hash(context: RunContext, until: str | None) -> str:
    """The hash of all that is settled when a run starts, and that its graph and its steps' keys are made from."""
    config = context.config
    stated = config.model_dump(mode="json", exclude_unset=True, exclude={"beam": {"args"}})
    configs = json.dumps([stated, config_for_record(config, with_defaults=True)])  # As text, for the keys' order.
    run = context.run
    versions = cache_keys.library_versions(cache_keys.LIBRARIES)
    return fingerprint([configs, until, run.root, run.attached, run.environment, versions, _source_stamps()])


def remember_launch(setup: str, parameters: dict[str, dict[str, Any]], context: RunContext) -> None:
    """Makes this run the one that the next of its name may repeat.

    Only TFX knows what the user's own steps depend on, and only TensorFlow whether a required GPU is usable. A database
    would be queried twice.
    """
    config = context.config
    run = context.run
    if config.graph.extend or config.train.device == "gpu" or config.data.database or run.reproduction:
        return
    launch = _LastLaunch(run_id=run.run_id, setup=setup, parameters=parameters)
    context.store.save_text(_CONTEXT, run.name, "launch", launch.text())


def repeat_last_launch(setup: str, context: RunContext) -> bool:
    """Records the nodes that are cached as they were in the last launch. True if that leaves none to run."""
    run = context.run
    store = context.store
    launch = _LastLaunch.parse(store.text(_CONTEXT, run.name, "launch"))
    if not run.cache or run.reproduction or launch.setup != setup:
        return False
    earlier = runs.load_run(launch.run_id, store)
    if earlier.status not in ("succeeded", "rejected") or earlier.attached != run.attached:
        return False
    run.edges = earlier.edges
    executions = {step_of(execution, store): execution for execution in executions_of(earlier.run_id, store)}
    for name, parameters in launch.parameters.items():
        if name not in executions:
            return False
        node = _RepeatedNode(name, executions[name], earlier, context)
        if name in RESOLVERS:
            if not node.resolves_alike():
                return False
            node.copy_execution(executions[name].last_known_state, {}, [])
            continue
        recording = node.find_cached(parameters)
        if not recording:
            return False
        lifecycle.record_step(name, recording, context)
        if run.reasons:
            break
    return True


@functools.cache  # A process keeps the code that it has loaded, whatever becomes of the files.
def _source_stamps() -> dict[str, tuple[int, int]]:
    """The size and time of each of Rowmill's files. Unlike a hash, they show an edit that was undone."""
    stamps = {}
    for package in (Path(__file__).parents[1], Path(__file__).parents[2] / "components"):
        for path in package.rglob("*.*"):
            if "__pycache__" not in path.parts:
                status = path.stat()
                stamps[str(path)] = (status.st_size, status.st_mtime_ns)
    return stamps


class _RepeatedNode:
    """A node's `execution` in the `earlier` run, all of whose inputs the present run has too."""

    def __init__(self, name: str, execution: Any, earlier: Run, context: RunContext) -> None:
        self._name = name
        self._execution = execution
        self._earlier = earlier
        self._context = context
        self._events = context.store.client.get_events_by_execution_ids([execution.id])
        self._contexts = context.store.client.get_contexts_by_execution(execution.id)

    def resolves_alike(self) -> bool:
        """Whether this resolver would choose the same artifacts."""
        chosen = comparisons.resolve(self._name, self._context)
        return self._has_outputs(artifact for channel in chosen.values() for artifact in channel)

    def find_cached(self, parameters: dict[str, str]) -> _Recording | None:
        """None unless this step would take the same outputs from the cache. It says nothing until it is recorded."""
        context = self._context
        key = cache_keys.last_key(self._name, context.run, context.store)
        if not key or key.sha256 not in [stored.name for stored in self._contexts]:
            return None
        completed = dict(parameters)
        try:
            with events.withheld_notes() as notes:
                has_key = self._has_key(key, completed)
        except (RowmillError, OSError):  # The launcher meets it too, and records it as the step's.
            return None
        if not has_key:
            return None
        cached = reuse.look_up_and_claim(key, context.run, context.store)
        if not cached.execution or not self._has_outputs(cached.artifacts):
            return None
        if INPUT_FILES in completed:
            parameters = parameters | {INPUT_FILES: completed[INPUT_FILES]}

        def record() -> Any:
            for note in notes:
                events.emit(note)
            reuse.show_notes(cached.outputs)
            cache_keys.save_as_last(key, self._name, completed, context.run, context.store)
            execution = self.copy_execution(self._execution.CACHED, parameters, cached.artifacts)
            reuse.record_spans(reuse.span_ids(cached.execution, context.store), execution, context.store)
            return execution

        return record

    def copy_execution(self, state: int, parameters: dict[str, str], outputs: list[Any]) -> Any:
        """Stores an execution in the present run with the same events and contexts. `outputs` are stored again."""
        store = self._context.store
        execution = metadata_store_pb2.Execution(
            name=str(uuid.uuid4()), type_id=self._execution.type_id, last_known_state=state
        )
        for name, value in parameters.items():
            execution.custom_properties[name].string_value = value
        checked = {artifact.id: artifact for artifact in outputs}  # Their manifests have the files' present times.
        uses = []
        for event in self._events:
            if event.path.steps[0].key != reuse.SPAN:
                copied = metadata_store_pb2.Event(artifact_id=event.artifact_id, type=event.type, path=event.path)
                uses.append((checked.get(event.artifact_id), copied))
        contexts = [stored for stored in self._contexts if stored.type != RUN_CONTEXT]
        contexts.append(store.context(RUN_CONTEXT, self._context.run.run_id))
        execution.id, _, _ = store.client.put_execution(execution, uses, contexts, force_reuse_context=True)
        return execution

    def _has_key(self, key: cache_keys.CacheKey, parameters: dict[str, str]) -> bool:
        """Whether the step's key would be the same. It completes the `parameters`, as the launcher does."""
        run = self._context.run
        earlier = self._earlier
        effort = earlier.resolved_config["train"]["effort"]
        if "train_options" in parameters and effort == "normal" and not _has_gpu_driver():
            run.resolved_config["train"]["effort"] = effort  # Only TensorFlow could say more.
        complete_parameters(self._name, parameters, self._context)
        if "train_options" in parameters:
            return run.resolved_config["train"]["effort"] == effort
        if self._name == "ExampleGen":
            with using_span_cache(StoredDigests(self._context.known_hashes)):
                return fingerprint(identify_examples(parameters)) == fingerprint(key.identity)
        if self._name == "ExampleValidator":
            return (run.withheld, run.dormant) == (earlier.withheld, earlier.dormant)
        return True

    def _has_outputs(self, artifacts: Iterable[Any]) -> bool:
        output_ids = {event.artifact_id for event in self._events if event.type != event.INPUT}
        return output_ids == {artifact.id for artifact in artifacts}


def _has_gpu_driver() -> bool:
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False
