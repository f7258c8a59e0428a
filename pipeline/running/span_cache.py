"""The shelf that the launcher lends a step. Each part is an artifact with an execution of its own, found by its key."""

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
from ..store.record import Run
from ..store.root import Store, string_property
from . import reuse
from .known_hashes import KnownHashes
from .recovery import FOLDERS

PART = "span"  # The channel by which a step's execution has its parts as inputs, and the folder that holds them.
_KEY_CONTEXT = "rowmill_part_key"


class StoreShelf:
    def __init__(self, launcher: Launcher, step: str, run: Run, store: Store) -> None:
        self._launcher, self._step, self._run, self._store = launcher, step, run, store
        self.code: object = None  # What the step's own key says of its code and libraries.
        self.used: list[int] = []  # The parts' artifacts.
        self.hashes = KnownHashes(run, store, list(getattr(launcher.spec, "beam_pipeline_args", ())))

    def digests(self, paths: Sequence[str]) -> list[str]:
        return self.hashes.digests(paths)

    def get_or_build(self, wanted: SpanCacheKey, make: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        key = self._store.context(_KEY_CONTEXT, fingerprint([self.code, wanted.kind, wanted.identity]))
        stored = self._store.client.get_artifacts_by_context(key.id) if key.id and self._run.cache else []
        stored.sort(key=lambda one: (not _has_labels(one, wanted), -one.id))
        usable = (one for one in stored if reuse.may_serve([one], self._store) and not reuse.damage([one]))
        found: Any = next((one for one in usable if reuse.claim([one], self._run, self._store)), None)
        artifact = found
        if not found:
            artifact = self._made(wanted, make, key)
        elif not _has_labels(found, wanted):  # The same bytes, under another name.
            artifact = self._made(wanted, lambda folder: _linked(found, folder), key)
        self.used.append(artifact.id)
        return SpanCacheEntry(
            artifact.uri, ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).hashes, not found
        )

    def _made(self, wanted: SpanCacheKey, make: Callable[[str], SpanBuildResult], key: Any) -> Any:
        store, run = self._store, self._run
        execution = self._launcher.begin_part(f"{self._step}.{PART}")
        folder = store.path(run.name, self._step, PART, str(execution.id))
        reuse.set_aside(folder, run)
        execution.custom_properties[FOLDERS].string_value = json.dumps([folder.removeprefix(store.root + "/")])
        store.client.put_executions([execution])
        files.remove(folder)
        made = make(folder)
        manifest, artifact = ArtifactManifest.of(folder, made.hashes), getattr(standard_artifacts, wanted.kind)()
        hashes = {properties.MANIFEST: manifest.text(), properties.CONTENT_HASH: manifest.content_hash()}
        properties.set_properties(artifact, {**made.properties, **wanted.labels, **hashes, "run_id": run.run_id})
        if run.reproduction:
            properties.set_properties(artifact, {REPRODUCTION: 1})
        artifact.uri = folder
        self._launcher.finish_part(execution, PART, artifact)
        if not key.id:
            store.put(key)
            key = store.context(_KEY_CONTEXT, key.name)
        link = metadata_store_pb2.Attribution(artifact_id=artifact.id, context_id=key.id)
        store.client.put_attributions_and_associations([link], [])
        return artifact.mlmd_artifact

    def adopt(self, execution_id: int) -> None:
        """Takes the parts of an earlier execution, whose outputs this one reuses."""
        events = self._store.client.get_events_by_execution_ids([execution_id])
        self.used = [one.artifact_id for one in events if one.type == one.INPUT and one.path.steps[0].key == PART]
        reuse.claim(self._store.artifacts(self.used), self._run, self._store)

    def record(self, execution_id: int) -> None:
        """Makes the parts that were used inputs of the step's execution, once."""
        known = {one.artifact_id for one in self._store.client.get_events_by_execution_ids([execution_id])}
        events = []
        for index, artifact_id in enumerate(one for one in dict.fromkeys(self.used) if one not in known):
            events.append(event := metadata_store_pb2.Event(artifact_id=artifact_id, execution_id=execution_id))
            event.type = event.INPUT
            event.path.steps.add(key=PART)
            event.path.steps.add(index=index)
        if events:
            self._store.client.put_events(events)


def _has_labels(artifact: Any, wanted: SpanCacheKey) -> bool:
    own = artifact.custom_properties
    return all(
        name in own and value in (own[name].int_value, own[name].string_value) for name, value in wanted.labels.items()
    )


def _linked(artifact: Any, folder: str) -> SpanBuildResult:
    hashes = ArtifactManifest.parse(string_property(artifact, properties.MANIFEST)).hashes
    for name in hashes:
        files.link_or_copy(os.path.join(artifact.uri, name), os.path.join(folder, name))
    given = {**artifact.properties, **artifact.custom_properties}
    kept = {
        name: getattr(value, value.WhichOneof("value"))
        for name, value in given.items()
        if name not in ("name", "state")
    }
    return SpanBuildResult(kept, hashes)
