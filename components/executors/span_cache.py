"""Where a step keeps the parts of its work that outlast one execution, such as each span of a window."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ..tables.digests import digests
from .manifests import Manifest

Properties = Mapping[str, int | str]


@dataclass(frozen=True)
class Wanted:
    kind: Literal["Examples", "ExampleStatistics"]
    identity: object  # As JSON: all that the part depends on besides the step's code.
    labels: Properties  # Properties that say which part it is. Its files do not depend on them.


@dataclass(frozen=True)
class Made:
    properties: Properties = field(default_factory=dict)
    hashes: Mapping[str, str] = field(default_factory=dict)  # Of the files that were hashed as they were written.


@dataclass(frozen=True)
class Part:
    folder: str
    hashes: Mapping[str, str]  # Of all its files.
    is_new: bool


class Shelf(Protocol):
    def part(self, wanted: Wanted, make: Callable[[str], Made]) -> Part:
        """One that was made before, or else what `make` writes to the empty folder that it is given."""

    def digests(self, paths: Sequence[str]) -> list[str]:
        """Of data files. It may remember that of a file which cannot have changed."""


@dataclass
class Forgetful:
    """For a runner that keeps no parts: each is made anew, in a scratch folder."""

    folder: str
    count: int = 0

    def part(self, wanted: Wanted, make: Callable[[str], Made]) -> Part:
        self.count += 1
        made = make(folder := os.path.join(self.folder, str(self.count)))
        return Part(folder, Manifest.of(folder, made.hashes).hashes, True)

    digests = staticmethod(digests)


_lent: contextvars.ContextVar[Shelf | None] = contextvars.ContextVar("shelf", default=None)


@contextlib.contextmanager
def lending(shelf: Shelf) -> Iterator[None]:
    """TFX passes an executor only text and artifacts, so a launcher hands over its shelf this way."""
    token = _lent.set(shelf)
    try:
        yield
    finally:
        _lent.reset(token)


def lent(scratch: str) -> Shelf:
    return _lent.get() or Forgetful(os.path.join(scratch, "parts"))
