"""Which steps a run would take from the cache. It makes the launcher's keys, and changes nothing in the store."""

import json
from dataclasses import dataclass, field
from typing import Any

from ....components.executors.span_cache import using_span_cache
from ....components.storage import files
from ....components.tables.digests import digests
from ...config.steps import RESOLVERS, STEPS
from ...running import cache_keys, comparisons, reuse
from ...running.context import RunContext
from ...running.graph import PipelineGraph
from ...running.known_hashes import StoredDigests
from ...running.parameters import complete_parameters
from ...store.outputs import INPUT_FILES, record_outputs
from ...store.runs import stored_summaries


@dataclass
class CachedSteps:
    """What a run would find in the cache."""

    outputs: dict[str, reuse.StoredChannels] = field(default_factory=dict)  # By node, of those that need not run.
    why_run: dict[str, str] = field(default_factory=dict)  # By step, of the others.
    new_share: float = 1.0  # Of the data's bytes, those that must be converted.


class _KnownDigests(StoredDigests):
    """Hashes a file only if that can find it in the cache: if its stamp is unknown, and a run has read its size."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context.known_hashes)
        self._sizes = {file["bytes"] for run in stored_summaries(context.store) for file in run.inputs}

    def unknown_digest(self, path: str) -> str:
        if files.size(path) in self._sizes:
            return digests([path])[0]
        return super().unknown_digest(path)


def parameters_of(step: str, graph: PipelineGraph, context: RunContext) -> dict[str, Any]:
    """The execution properties that a built-in step would get, once the run's `paths` have its inputs."""
    parameters = graph.parameters(step)
    complete_parameters(step, parameters, context)
    return parameters


def look_up_steps(graph: PipelineGraph, context: RunContext) -> CachedSteps:
    """A step after one that runs counts as running, though it is cached if that one's outputs come out as before."""
    lookup = CachedSteps()
    for name, node in graph.nodes.items():
        waits_for = [source.id for source in node.upstream_nodes if source.id not in lookup.outputs]
        if name in RESOLVERS and not waits_for:
            lookup.outputs[name] = comparisons.resolve(name, context)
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
            _look_up(node, parameters_of(name, graph, context), lookup, context)
    return lookup


def _look_up(node: Any, parameters: dict[str, Any], lookup: CachedSteps, context: RunContext) -> None:
    """Adds the step's stored outputs to the `lookup` and to the run's record, or else why there are none."""
    run = context.run
    store = context.store
    inputs = {}
    for name, channel in node.inputs.items():
        inputs[name] = lookup.outputs[channel.producer_component_id].get(channel.output_key, [])
    with using_span_cache(_KnownDigests(context)):
        key = cache_keys.built_in_key(node.executor_spec.executor_class, inputs, node.outputs, parameters)
    cached = reuse.look_up(key, store)
    if cached.execution:
        lookup.outputs[node.id] = cached.outputs
        record_outputs(run, node.id, cached.execution, store)
        return

    lookup.why_run[node.id] = cached.why_missed or cache_keys.describe_change(key, node.id, parameters, run, store)
    if node.id != "ExampleGen":
        return
    run.inputs = json.loads(parameters[INPUT_FILES])
    if context.config.data.window and not cached.why_missed:
        converted = cache_keys.converted_alike(key, run, store)
        new_bytes = sum(file["bytes"] for file in run.inputs if file["sha256"] not in converted)
        lookup.new_share = new_bytes / max(sum(file["bytes"] for file in run.inputs), 1)
