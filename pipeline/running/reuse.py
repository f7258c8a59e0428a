"""Finds the stored outputs that a step can reuse, and makes room for new ones. Artifacts are ML Metadata's."""

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ml_metadata.proto import metadata_store_pb2

from ...components.executors import properties
from ...components.formats.pushed import PushedVersion
from ...components.formats.record_fields import RecordFields
from ...components.storage import files
from ...components.system import events
from ..store.baselines import REPRODUCTION
from ..store.executions import RUN_CONTEXT, artifact_uses
from ..store.record import Run
from ..store.root import Store, manifest_of, string_property
from .cache_keys import KEY_CONTEXT, CacheKey

NOTES = "notes"  # A custom property of a step's first output: what the step said, to be shown again on a cache hit.
SPAN = "span"  # The channel by which a step's execution has its spans as inputs, and the folder that holds them.
_FREED = "gc freed its earlier output"

StoredChannels = dict[str, list[Any]]


@dataclass(frozen=True)
class CacheLookup:
    """What the cache has for one key."""

    execution: Any = None  # The one that made the outputs. None for a miss.
    outputs: StoredChannels = field(default_factory=dict)
    why_missed: str = ""  # Empty if there was no earlier result with this key.

    @property
    def artifacts(self) -> list[Any]:
        """Those of all the channels."""
        return list(itertools.chain.from_iterable(self.outputs.values()))


def look_up(key: CacheKey, store: Store) -> CacheLookup:
    """The outputs of the latest execution with this key that can be reused. It changes nothing in the store."""
    key_context = store.client.get_context_by_type_and_name(KEY_CONTEXT, key.sha256)
    if not key_context:
        return CacheLookup()
    why_missed = ""
    executions = store.client.get_executions_by_context(key_context.id)
    for execution in sorted(executions, key=lambda execution: -execution.id):
        if execution.last_known_state != execution.COMPLETE:
            continue
        found = CacheLookup(execution)
        for use in artifact_uses([execution.id], store):
            if use.is_output:
                found.outputs.setdefault(use.key, []).append(use.artifact)
        if not may_reuse(found.artifacts, store):
            continue
        problem = why_damaged(found.artifacts) or _why_stale(found.outputs)
        if not problem:
            return found
        why_missed = why_missed or problem
    return CacheLookup(why_missed=why_missed)


def look_up_and_claim(key: CacheKey, run: Run, store: Store) -> CacheLookup:
    """As `look_up`, if the run may use the cache. It claims what it finds, and the spans that went into it."""
    if not run.cache and run.reproduction:
        return CacheLookup(why_missed="a reproduction runs every step")
    if not run.cache:
        return CacheLookup(why_missed="the cache was turned off")
    found = look_up(key, store)
    if not found.execution:
        return found
    if not claim([artifact.id for artifact in found.artifacts], run, store):
        return CacheLookup(why_missed=_FREED)
    claim(span_ids(found.execution, store), run, store)
    return found


def may_reuse(artifacts: Sequence[Any], store: Store) -> bool:
    """False if any lies in another root, or was made by a reproduction."""
    return all(
        artifact.uri.startswith(store.root + "/") and REPRODUCTION not in artifact.custom_properties
        for artifact in artifacts
    )


def why_damaged(artifacts: Sequence[Any]) -> str:
    """Why the artifacts are no longer as they were made, or "" if they are."""
    if any(artifact.state != artifact.LIVE for artifact in artifacts):
        return _FREED
    for artifact in artifacts:
        manifest = manifest_of(artifact).verified(artifact.uri)
        if not manifest:
            return f"files of its earlier output were deleted or changed, in {artifact.uri}"
        artifact.custom_properties[properties.MANIFEST].string_value = manifest.text()  # So a copy is hashed once.
    return ""


def _why_stale(outputs: StoredChannels) -> str:
    """Why a Trainer's or a Pusher's outputs cannot be reused although their files are intact, or ""."""
    for model_run in outputs.get("model_run", ()):
        facts = RecordFields.parse(string_property(model_run, properties.RECORD)).training
        if facts and facts["ended_by_user"]:  # Whoever starts it again wants it to go on.
            return "endless training was started again"
    for pushed in outputs.get("pushed_model", ()):
        model_hash = string_property(pushed, properties.SUBJECT)
        if not model_hash:  # The model was not blessed.
            continue
        folder = string_property(pushed, "pushed_destination")
        if not folder:
            return "the model had not been pushed"
        version = PushedVersion.at(folder)
        if version.model != model_hash or not version.is_whole():
            return "the pushed copy is gone or damaged"
    return ""


def claim(artifact_ids: Sequence[int], run: Run, store: Store) -> bool:
    """Keeps the artifacts from `gc` while the run lives. False if `gc` has been quicker.

    `gc` marks artifacts and then asks which the live runs have. This does the reverse, so one of the two yields.
    """
    if not artifact_ids:
        return True
    context_id = store.context(RUN_CONTEXT, run.run_id).id
    claims = [metadata_store_pb2.Attribution(artifact_id=number, context_id=context_id) for number in artifact_ids]
    store.client.put_attributions_and_associations(claims, [])
    return all(current.state == current.LIVE for current in store.artifacts(artifact_ids))


def store_notes(notes: Iterable[events.Note], first_artifact: Any) -> None:
    """Keeps what a step said of its outputs with the first of them, for `show_notes`."""
    lasting = [
        {"text": note.text, "warning": note.warning, "alert": isinstance(note, events.Alert)}
        for note in notes
        if not isinstance(note, events.TransientNote)
    ]
    first_artifact.custom_properties[NOTES].string_value = json.dumps(lasting)


def show_notes(outputs: StoredChannels) -> None:
    """Shows again what a step said when it made these outputs."""
    if outputs:
        first_artifact = outputs[min(outputs)][0]
        for note in json.loads(string_property(first_artifact, NOTES) or "[]"):
            if note.get("alert"):
                events.alert(note["text"])
            else:
                events.emit(events.Note(note["text"], note["warning"]))


def span_ids(execution: Any, store: Store) -> list[int]:
    """The ids of the spans' artifacts that an execution has as inputs."""
    stored = store.client.get_events_by_execution_ids([execution.id])
    return [event.artifact_id for event in stored if event.type == event.INPUT and event.path.steps[0].key == SPAN]


def record_spans(artifact_ids: Iterable[int], execution: Any, store: Store) -> None:
    """Makes these spans inputs of a step's execution."""
    inputs = []
    for index, artifact_id in enumerate(dict.fromkeys(artifact_ids)):
        event = metadata_store_pb2.Event(artifact_id=artifact_id, execution_id=execution.id)
        event.type = event.INPUT
        event.path.steps.add(key=SPAN)
        event.path.steps.add(index=index)
        inputs.append(event)
    if inputs:
        store.client.put_events(inputs)


def set_aside(folder: str, run: Run) -> None:
    """Moves any files in a new output's `folder` next to it.

    Each store numbers its folders from 1, so another store may have used this one.
    """
    paths = files.by_name(folder)
    if not any(files.size(path) for path in paths.values()):
        return
    aside = f"{folder.removesuffix('/value')}.before-{run.run_id}"
    if files.is_local(folder):
        files.rename(folder, aside)
    else:
        for name, path in paths.items():
            files.rename(path, os.path.join(aside, name).rstrip("/"))
    text = f"{folder} held files that this store does not know. They are now in {aside}"
    events.emit(events.TransientNote(text, warning=True))
