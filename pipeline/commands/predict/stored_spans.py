"""Lets a prediction's query read the past spans that runs have converted."""

from collections.abc import Callable
from typing import Any

from ....components.executors.span_cache import SpanBuildResult, SpanCache, SpanCacheEntry, SpanCacheKey
from ...running import reuse
from ...running.cache_keys import SPAN_KEY_CONTEXT, code_versions, span_key_hash
from ...store.root import Store, manifest_of

_EXAMPLE_GEN = "rowmill.components.example_gen.window.executor"  # Importing it would load TFX.


class StoredSpans(SpanCache):
    """A `SpanCache` that reads the entries in a root, and writes nothing there. Any other is built in its `folder`."""

    def __init__(self, folder: str, store: Store) -> None:
        super().__init__(folder)
        self._store = store
        self._versions = code_versions(_EXAMPLE_GEN)

    def get_or_build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        artifact = self._stored(key)
        if artifact:
            return SpanCacheEntry(artifact.uri, manifest_of(artifact).hashes, is_new=False)
        return super().get_or_build(key, build)

    def find(self, key: SpanCacheKey) -> str | None:
        artifact = self._stored(key)
        if not artifact:
            return None
        return artifact.uri

    def _stored(self, key: SpanCacheKey) -> Any:
        context = self._store.client.get_context_by_type_and_name(SPAN_KEY_CONTEXT, span_key_hash(key, self._versions))
        if not context:
            return None
        for artifact in self._store.client.get_artifacts_by_context(context.id):
            if reuse.may_reuse([artifact], self._store) and not reuse.why_damaged([artifact]):
                return artifact
        return None
