"""Where a step keeps the parts of its work that outlast one execution, such as each span of a window."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ..tables.digests import digests
from .manifests import ArtifactManifest

ArtifactProperties = Mapping[str, int | str]


@dataclass(frozen=True)
class SpanCacheKey:
    kind: Literal["Examples", "ExampleStatistics"]
    identity: object  # As JSON: all that the part depends on besides the step's code.
    labels: ArtifactProperties  # Properties that say which part it is. Its files do not depend on them.


@dataclass(frozen=True)
class SpanBuildResult:
    properties: ArtifactProperties = field(default_factory=dict)
    hashes: Mapping[str, str] = field(default_factory=dict)  # Of the files that were hashed as they were written.


@dataclass(frozen=True)
class SpanCacheEntry:
    folder: str
    hashes: Mapping[str, str]  # Of all its files.
    is_new: bool


class SpanCache(Protocol):
    def get_or_build(self, wanted: SpanCacheKey, make: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        """One that was made before, or else what `make` writes to the empty folder that it is given."""

    def digests(self, paths: Sequence[str]) -> list[str]:
        """Of data files. It may remember that of a file which cannot have changed."""


@dataclass
class ScratchSpanCache:
    """For a runner that keeps no parts: each is made anew, in a scratch folder."""

    folder: str
    count: int = 0

    def get_or_build(self, wanted: SpanCacheKey, make: Callable[[str], SpanBuildResult]) -> SpanCacheEntry:
        self.count += 1
        made = make(folder := os.path.join(self.folder, str(self.count)))
        return SpanCacheEntry(folder, ArtifactManifest.of(folder, made.hashes).hashes, True)

    digests = staticmethod(digests)


_lent: contextvars.ContextVar[SpanCache | None] = contextvars.ContextVar("shelf", default=None)


@contextlib.contextmanager
def using_span_cache(shelf: SpanCache) -> Iterator[None]:
    """TFX passes an executor only text and artifacts, so a launcher hands over its shelf this way."""
    token = _lent.set(shelf)
    try:
        yield
    finally:
        _lent.reset(token)


def current_span_cache(scratch: str) -> SpanCache:
    return _lent.get() or ScratchSpanCache(os.path.join(scratch, "parts"))
