"""Which steps a run would take from the cache. It makes the launcher's keys, and changes nothing in the store."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tfx.dsl.components.common import resolver

from ....components.executors.base import Channels
from ....components.executors.manifests import fingerprint
from ....components.executors.span_cache import ScratchSpanCache, using_span_cache
from ....components.storage import files
from ....components.tables.digests import digests
from ...config.steps import RESOLVERS, STEPS
from ...running import cache_keys, reuse
from ...running.context import RunContext
from ...running.graph import PipelineGraph
from ...running.launcher import complete_parameters
from ...store.executions import artifact_uses
from ...store.outputs import INPUT_FILES
from ...store.runs import stored_summaries

_PIPELINE_CONTEXT = "pipeline"  # TFX's own type for the context of a name.


@dataclass
class CacheLookup:
    """What a run would find in the cache."""

    outputs: dict[str, Channels] = field(default_factory=dict)  # By node, of those that would not have to run.
    why_run: dict[str, str] = field(default_factory=dict)  # By step, of the others.
    new_share: float = 1.0  # Of the data's bytes, those that must be converted.


class _KnownDigests(ScratchSpanCache):
    """Hashes a file only if that can find it in the cache: if its stamp is unknown, and a run has read its size."""

    def __init__(self, context: RunContext) -> None:
        super().__init__("")
        self._known_hashes = context.known_hashes
        self._sizes = {file["bytes"] for run in stored_summaries(context.store) for file in run.inputs}

    def digests(self, paths: Sequence[str]) -> list[str]:  # type: ignore[override]
        by_path = {path: self._known_hashes.stored_digest(path) for path in paths}
        doubtful = [path for path in paths if not by_path[path] and files.size(path) in self._sizes]
        by_path |= zip(doubtful, digests(doubtful), strict=True)
        return [by_path[path] or f"new {path}" for path in paths]


def parameters_of(node: Any, context: RunContext) -> dict[str, Any]:
    """The execution properties that a built-in step would get, once the run's `paths` have its inputs."""
    parameters = {name: value for name, value in node.exec_properties.items() if value is not None}
    complete_parameters(node.id, parameters, context)
    return parameters


def look_up_steps(graph: PipelineGraph, context: RunContext) -> CacheLookup:
    """A step after one that runs counts as running, though it is cached if that one's outputs come out as before."""
    lookup = CacheLookup()
    for name, node in graph.nodes.items():
        waits_for = [source.id for source in node.upstream_nodes if source.id not in lookup.outputs]
        if name in RESOLVERS and not waits_for:
            lookup.outputs[name] = _resolve(node, lookup, context)
        elif not graph.is_step(name):
            continue
        elif not context.run.cache:
            lookup.why_run[name] = "the cache is turned off"
        elif not context.store.exists:
            lookup.why_run[name] = ""
        elif name not in STEPS:
            lookup.why_run[name] = "your own steps are not looked up"
        elif waits_for:
            lookup.why_run[name] = ""
        elif context.config.data.database:
            lookup.why_run[name] = "unless the database gives the same rows as before"
        else:
            _look_up(node, lookup, context)
    return lookup


def _look_up(node: Any, lookup: CacheLookup, context: RunContext) -> None:
    """Adds the step's stored outputs to the `lookup`, or else why there are none."""
    run = context.run
    store = context.store
    executor = node.executor_spec.executor_class
    parameters = parameters_of(node, context)
    inputs = {key: _produced(channel, lookup) for key, channel in node.inputs.items()}
    info = SimpleNamespace(input_dict=inputs, output_dict=node.outputs, exec_properties=parameters)
    with using_span_cache(_KnownDigests(context)):
        key = cache_keys.key_of(executor, info, run)

    key_context = store.client.get_context_by_type_and_name(cache_keys.KEY_CONTEXT, fingerprint(dict(key)))
    executions = []
    if key_context:
        executions = store.client.get_executions_by_context(key_context.id)
    why_missed = ""
    for execution in sorted(executions, key=lambda execution: -execution.id):
        stored = {use.key: use.artifact for use in artifact_uses([execution.id], store) if use.is_output}
        if execution.last_known_state != execution.COMPLETE or not reuse.may_reuse(list(stored.values()), store):
            continue
        outputs = {name: _as_artifact(artifact, node.outputs[name]) for name, artifact in stored.items()}
        problem = reuse.why_damaged(list(stored.values())) or executor.why_stale(outputs)
        if not problem:
            lookup.outputs[node.id] = {name: [artifact] for name, artifact in outputs.items()}
            run.paths |= {name: artifact.uri for name, artifact in outputs.items()}
            return
        why_missed = why_missed or problem

    data_files = json.loads(parameters.get(INPUT_FILES, "[]"))
    data = [file["sha256"] for file in data_files]
    lookup.why_run[node.id] = why_missed or cache_keys.describe_change(key, node.id, data, run, store)
    if data_files and context.config.data.window and not why_missed:
        converted = cache_keys.converted_alike(key, run, store)
        new_bytes = sum(file["bytes"] for file in data_files if file["sha256"] not in converted)
        lookup.new_share = new_bytes / max(sum(file["bytes"] for file in data_files), 1)


def _resolve(node: Any, lookup: CacheLookup, context: RunContext) -> Channels:
    """What a built-in resolver would choose. A channel that no node feeds has all the name's artifacts of its type."""
    client = context.store.client
    pipeline = client.get_context_by_type_and_name(_PIPELINE_CONTEXT, context.run.name)
    artifacts = []
    if pipeline:
        artifacts = [stored for stored in client.get_artifacts_by_context(pipeline.id) if stored.state == stored.LIVE]
    inputs = {}
    for key, channel in node.raw_inputs.items():
        if channel.producer_component_id:
            inputs[key] = _produced(channel, lookup)
        else:
            inputs[key] = [_as_artifact(stored, channel) for stored in artifacts if stored.type == channel.type_name]
    strategy = node.exec_properties[resolver.RESOLVER_STRATEGY_CLASS](**node.exec_properties[resolver.RESOLVER_CONFIG])
    return strategy.resolve_artifacts(client, inputs)


def _produced(channel: Any, lookup: CacheLookup) -> list[Any]:
    return lookup.outputs[channel.producer_component_id].get(channel.output_key, [])


def _as_artifact(stored: Any, channel: Any) -> Any:
    """An artifact of ML Metadata as the TFX class that the channel holds."""
    artifact = channel.type()
    artifact.set_mlmd_artifact(stored)
    return artifact
