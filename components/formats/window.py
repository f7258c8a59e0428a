"""Which spans a window was made of: `window.json`, beside the `table.json` of its `Examples` artifact."""

import os
import re
from dataclasses import dataclass, field
from typing import ClassVar

from typing_extensions import TypedDict

from ..records.features import Feature
from .document import Document


@dataclass(frozen=True)
class Span:
    name: str  # Of its file or folder, without the extensions: `2026-03-01`, `dt=2026-03-01`, `span-9`.
    number: int  # The `span` property: the number in its name, or as in TFX its date's days since 1970.
    day: str  # The date in its name as `2026-03-01`, or empty.
    sha256: str  # Of its files' bytes, whatever their names.
    rows: int
    columns: list[str]  # The window's features that it has, even if they are empty there.
    shards: list[str]  # The window's files that hold its rows, in any split. No file holds rows of two spans.
    unhashed: list[str] = field(default_factory=list)  # As in `Examples`.

    def is_named(self, given: str) -> bool:
        return is_named(given, self.name, self.day, self.number)


class SpanFacts(TypedDict):
    """In the record of a run."""

    name: str
    rows: int
    cached: bool  # Its files were not converted in this run.
    sha256: str


class SpanSample(Document):
    """Describes the rows in `RECORDS` beside it, which are drawn from all of a span's splits. The counts are exact."""

    FILE = "sample.json"
    RECORDS: ClassVar[str] = "sample.tfrecord"

    features: list[Feature]
    rows: int
    missing: dict[str, int]
    period: tuple[float, float] | None = None  # The first and the last value of `split.time`.


class Window(Document):
    FILE = "window.json"

    spans: list[Span]  # The oldest first.
    missing: list[str] = []  # The days or numbers between them that have no span.
    cutoffs: dict[str, float] = {}  # Of a time split: where eval and test begin, in seconds or the column's numbers.


def is_named(given: str, name: str, day: str, number: int) -> bool:
    """Whether the user means this span: by its name, with any extensions, or by its date or its number."""
    return re.sub(r"(\.[A-Za-z]\w*)*/?$", "", given) == name or given in (name, day or str(number))


def sample_folder(folder: str, index: int) -> str:
    """Where a window keeps a `SpanSample` of its span `index`."""
    return os.path.join(folder, f"Sample-{index}")
