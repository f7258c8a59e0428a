"""The span cache that the launcher gives a step. Each entry is an artifact with an execution of its own."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.types import standard_artifacts

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest, fingerprint
from ...components.executors.span_cache import SpanBuildResult, SpanCacheEntry, SpanCacheKey
from ...components.storage import files
from ...components.system.private.tfx_parts import Launcher
from ..store.baselines import REPRODUCTION
from ..store.root import manifest_of
from . import reuse
from .context import RunContext
from .recovery import FOLDERS

_SPAN = "span"  # The channel by which a step's execution has its spans as inputs, and the folder that holds them.
_KEY_CONTEXT = "rowmill_part_key"


class StoreSpanCache:
    """A `SpanCache` for one launch of one step, whose entries are kept in the root and found through the store."""

    def __init__(self, launcher: Launcher, step: str, context: RunContext) -> None:
        self._launcher = launcher
        self._step = step
        self._run = context.run
        self._store = context.store
        self._known_hashes = context.known_hashes
        self._used_ids: list[int] = []  # Of the spans' artifacts.
        self.code_key: object = None  # What the step's own key says of its code and libraries. The launcher sets it.

    def digests(self, paths: Sequence[str]) -> list[str]:
        """The digests of data files, in order. A file that has not changed since the last run is not read."""
        beam_args = list(getattr(self._launcher.spec, "beam_pipeline_args", ()))
        return self._known_hashes.digests(paths, beam_args)

    def get_or_build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        """The entry that was stored under `key`, or else what `build` writes to the empty folder that it is given."""
        key_context = self._key_context(key)
        stored = self._claim_stored(key, key_context)
        if not stored:
            artifact = self._build(key, build, key_context)
        elif _has_labels(stored, key):
            artifact = stored
        else:  # The same bytes, under another span's name.
            artifact = self._build(key, lambda folder: _link_files(stored, folder), key_context)
        self._used_ids.append(artifact.id)
        return SpanCacheEntry(artifact.uri, manifest_of(artifact).hashes, is_new=not stored)

    def find(self, key: SpanCacheKey) -> str | None:
        """The folder of the entry that was stored under `key`, or None."""
        stored = self._claim_stored(key, self._key_context(key))
        if not stored:
            return None
        return stored.uri

    def adopt_spans_of(self, execution_id: int) -> None:
        """Takes the spans of an earlier execution, whose outputs this one reuses, as the ones that were used."""
        events = self._store.client.get_events_by_execution_ids([execution_id])
        inputs = [event for event in events if event.type == event.INPUT]
        self._used_ids = [event.artifact_id for event in inputs if event.path.steps[0].key == _SPAN]
        reuse.claim(self._store.artifacts(self._used_ids), self._run, self._store)

    def record_as_inputs(self, execution_id: int) -> None:
        """Makes the spans that were used inputs of the step's execution, unless they are already."""
        recorded = {event.artifact_id for event in self._store.client.get_events_by_execution_ids([execution_id])}
        new_ids = [artifact_id for artifact_id in dict.fromkeys(self._used_ids) if artifact_id not in recorded]
        events = []
        for index, artifact_id in enumerate(new_ids):
            event = metadata_store_pb2.Event(artifact_id=artifact_id, execution_id=execution_id)
            event.type = event.INPUT
            event.path.steps.add(key=_SPAN)
            event.path.steps.add(index=index)
            events.append(event)
        if events:
            self._store.client.put_events(events)

    def _key_context(self, key: SpanCacheKey) -> Any:
        return self._store.context(_KEY_CONTEXT, fingerprint([self.code_key, key.kind, key.identity]))

    def _claim_stored(self, key: SpanCacheKey, key_context: Any) -> Any:
        """An intact artifact with this key, claimed for this run, or None. The latest with its labels goes first."""
        if not key_context.id or not self._run.cache:
            return None
        # Read now and not at the start: a concurrent run may have built the span, and `gc` may have freed it.
        artifacts = self._store.client.get_artifacts_by_context(key_context.id)
        artifacts.sort(key=lambda artifact: (not _has_labels(artifact, key), -artifact.id))
        for artifact in artifacts:
            is_usable = reuse.may_reuse([artifact], self._store) and not reuse.why_damaged([artifact])
            if is_usable and reuse.claim([artifact], self._run, self._store):
                return artifact
        return None

    def _build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult], key_context: Any) -> Any:
        """Runs `build` as an execution of its own, and returns the artifact, which is stored under `key_context`."""
        store = self._store
        execution = self._launcher.begin_part(f"{self._step}.{_SPAN}")
        folder = store.path(self._run.name, self._step, _SPAN, str(execution.id))
        reuse.set_aside(folder, self._run)
        execution.custom_properties[FOLDERS].string_value = json.dumps([folder.removeprefix(store.root + "/")])
        store.client.put_executions([execution])
        files.remove(folder)
        artifact = self._new_artifact(key, folder, build(folder))
        self._launcher.finish_part(execution, _SPAN, artifact)
        if not key_context.id:
            store.put(key_context)
            key_context = store.context(_KEY_CONTEXT, key_context.name)
        attribution = metadata_store_pb2.Attribution(artifact_id=artifact.id, context_id=key_context.id)
        store.client.put_attributions_and_associations([attribution], [])
        return artifact.mlmd_artifact

    def _new_artifact(self, key: SpanCacheKey, folder: str, result: SpanBuildResult) -> Any:
        manifest = ArtifactManifest.of(folder, result.hashes)
        values: dict[str, int | str] = {
            **result.properties,
            **key.labels,
            properties.MANIFEST: manifest.text(),
            properties.CONTENT_HASH: manifest.content_hash(),
            "run_id": self._run.run_id,
        }
        if self._run.reproduction:
            values[REPRODUCTION] = 1
        artifact = getattr(standard_artifacts, key.kind)()
        properties.set_properties(artifact, values)
        artifact.uri = folder
        return artifact


def _has_labels(artifact: Any, key: SpanCacheKey) -> bool:
    stored = artifact.custom_properties
    for name, value in key.labels.items():
        if name not in stored or value not in (stored[name].int_value, stored[name].string_value):
            return False
    return True


def _link_files(artifact: Any, folder: str) -> SpanBuildResult:
    """Builds a span in `folder` from the files and the properties of another span's `artifact`."""
    hashes = manifest_of(artifact).hashes
    for name in hashes:
        files.link_or_copy(os.path.join(artifact.uri, name), os.path.join(folder, name))
    values = {}
    for name, value in {**artifact.properties, **artifact.custom_properties}.items():
        if name not in ("name", "state"):
            values[name] = getattr(value, value.WhichOneof("value"))
    return SpanBuildResult(values, hashes)
