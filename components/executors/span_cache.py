"""The span cache, in which a step keeps its work on each span of a window, so that a new day costs only that day."""

import contextlib
import contextvars
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..tables.digests import digests
from .manifests import ArtifactManifest

ArtifactProperties = Mapping[str, int | str]


@dataclass(frozen=True)
class SpanCacheKey:
    """Says which entry a step wants."""

    kind: Literal["Examples", "ExampleStatistics"]  # The entry's artifact type.
    identity: object  # As JSON: all that its files depend on besides the step's code.
    labels: ArtifactProperties  # Properties that say which span it is of. Its files do not depend on them.


@dataclass(frozen=True)
class SpanBuildResult:
    """What a step reports when it has written a new entry."""

    properties: ArtifactProperties = field(default_factory=dict)  # To set on the entry's artifact.
    hashes: Mapping[str, str] = field(default_factory=dict)  # By name, of the files that it hashed while writing.


@dataclass(frozen=True)
class SpanCacheEntry:
    """The stored result for one span."""

    folder: str
    hashes: Mapping[str, str]  # By name, of all its files.
    is_new: bool  # It was built just now.


class SpanCache:
    """Keeps nothing: it builds every entry anew, below a scratch `folder`. The launcher's subclass has a store."""

    def __init__(self, folder: str = "") -> None:
        self._folder = folder
        self._numbers = itertools.count(1)

    def get_or_build(self, key: SpanCacheKey, build: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        """The entry for `key`. If there is none, `build` is called with an empty folder to write it to."""
        folder = os.path.join(self._folder, str(next(self._numbers)))
        result = build(folder)
        return SpanCacheEntry(folder, ArtifactManifest.of(folder, result.hashes).hashes, is_new=True)

    def find(self, key: SpanCacheKey) -> str | None:
        """The folder of the entry for `key`, or None. It does not count as used."""
        return None

    def digests(self, paths: Sequence[str]) -> list[str]:
        """The hash of each data file. It may be remembered for a file that cannot have changed."""
        return digests(paths)


_current: contextvars.ContextVar[SpanCache | None] = contextvars.ContextVar("span_cache", default=None)


@contextlib.contextmanager
def using_span_cache(cache: SpanCache) -> Iterator[None]:
    """Makes `cache` the `current_span_cache`. TFX itself passes an executor only text and artifacts."""
    token = _current.set(cache)
    try:
        yield
    finally:
        _current.reset(token)


def current_span_cache(scratch: str) -> SpanCache:
    """The launcher's cache, or under a stock TFX runner one that lasts only as long as the folder `scratch`."""
    return _current.get() or SpanCache(os.path.join(scratch, "parts"))
