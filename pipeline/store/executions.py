"""A run's executions in ML Metadata, and the artifacts that they read and wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .root import Store

RUN_CONTEXT = "pipeline_run"  # TFX's own type for the context of a run.
WHY_NOT_CACHED = "rowmill_why"  # A custom property of an execution.


@dataclass(frozen=True)
class ArtifactUse:
    """One artifact that one execution read or wrote."""

    execution_id: int
    is_output: bool
    key: str  # The name of the channel.
    artifact: Any


def executions_of(run_id: str, store: Store) -> list[Any]:
    """All the executions that the run has registered so far, failed ones too."""
    context = store.context(RUN_CONTEXT, run_id)
    if not context.id:
        return []
    return store.client.get_executions_by_context(context.id)


def has_succeeded(execution: Any) -> bool:
    """Whether the execution ran to its end, or reused the outputs of one that did."""
    return execution.last_known_state in (execution.COMPLETE, execution.CACHED)


def step_of(execution: Any, store: Store) -> str:
    """The name of the node that an execution belongs to."""
    names = {context.type: context.name for context in store.client.get_contexts_by_execution(execution.id)}
    return names["node"].removeprefix(names["pipeline"] + ".")


def artifact_uses(execution_ids: Sequence[int], store: Store) -> list[ArtifactUse]:
    """The inputs and outputs of these executions, in the order of the executions' ids and then the artifacts'."""
    if not execution_ids:
        return []
    events = store.client.get_events_by_execution_ids(execution_ids)
    events = [event for event in events if event.type in (event.INPUT, event.OUTPUT) and event.path.steps]
    events.sort(key=lambda event: (event.execution_id, event.artifact_id))
    artifacts = {artifact.id: artifact for artifact in store.artifacts(event.artifact_id for event in events)}
    return [
        ArtifactUse(
            event.execution_id, event.type == event.OUTPUT, event.path.steps[0].key, artifacts[event.artifact_id]
        )
        for event in events
    ]
