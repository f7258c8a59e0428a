"""The span cache that the launcher gives a step. Each entry is an artifact with an execution of its own."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.types import standard_artifacts

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.executors.span_cache import SpanBuildResult, SpanCache, SpanCacheEntry, SpanCacheKey
from ...components.storage import files
from ...components.system.private.tfx_parts import Launcher
from ..store.baselines import REPRODUCTION
from ..store.root import manifest_of
from . import reuse
from .cache_keys import SPAN_KEY_CONTEXT, span_key_hash
from .context import RunContext
from .recovery import FOLDERS


class StoreSpanCache(SpanCache):
    """A `SpanCache` for one launch of one step, whose entries are kept in the root and found through the store."""

    def __init__(self, launcher: Launcher, step: str, context: RunContext) -> None:
        super().__init__()
        self._launcher = launcher
        self._step = step
        self._run = context.run
        self._store = context.store
        self._known_hashes = context.known_hashes
        self.used_ids: list[int] = []  # Of the spans' artifacts.
        self.versions: object = None  # What the step's own key says of its code and libraries. The launcher sets it.

    def digests(self, paths: Sequence[str]) -> list[str]:
        beam_args = list(getattr(self._launcher.spec, "beam_pipeline_args", ()))
        return self._known_hashes.digests(paths, beam_args)

    def get_or_build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        key_context = self._key_context(key)
        stored = self._claim_stored(key, key_context)
        if not stored:
            artifact = self._build(key, build, key_context)
        elif _has_labels(stored, key):
            artifact = stored
        else:  # The same bytes, under another span's name.
            artifact = self._build(key, lambda folder: _link_files(stored, folder), key_context)
        self.used_ids.append(artifact.id)
        return SpanCacheEntry(artifact.uri, manifest_of(artifact).hashes, is_new=not stored)

    def find(self, key: SpanCacheKey) -> str | None:
        stored = self._claim_stored(key, self._key_context(key))
        if not stored:
            return None
        return stored.uri

    def _key_context(self, key: SpanCacheKey) -> Any:
        return self._store.context(SPAN_KEY_CONTEXT, span_key_hash(key, self.versions))

    def _claim_stored(self, key: SpanCacheKey, key_context: Any) -> Any:
        """An intact artifact with this key, claimed for this run, or None. The latest with its labels goes first."""
        if not key_context.id or not self._run.cache:
            return None
        # Read now and not at the start: a concurrent run may have built the span, and `gc` may have freed it.
        artifacts = self._store.client.get_artifacts_by_context(key_context.id)
        artifacts.sort(key=lambda artifact: (not _has_labels(artifact, key), -artifact.id))
        for artifact in artifacts:
            is_usable = reuse.may_reuse([artifact], self._store) and not reuse.why_damaged([artifact])
            if is_usable and reuse.claim([artifact.id], self._run, self._store):
                return artifact
        return None

    def _build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult], key_context: Any) -> Any:
        """Runs `build` as an execution of its own, and returns the artifact, which is stored under `key_context`."""
        store = self._store
        execution = self._launcher.begin_part(f"{self._step}.{reuse.SPAN}")
        folder = store.path(self._run.name, self._step, reuse.SPAN, str(execution.id))
        reuse.set_aside(folder, self._run)
        execution.custom_properties[FOLDERS].string_value = json.dumps([folder.removeprefix(store.root + "/")])
        store.client.put_executions([execution])
        files.remove(folder)
        artifact = self._new_artifact(key, folder, build(folder))
        self._launcher.finish_part(execution, reuse.SPAN, artifact)
        if not key_context.id:
            store.put(key_context)
            key_context = store.context(SPAN_KEY_CONTEXT, key_context.name)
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
