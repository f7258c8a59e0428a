"""Which spans a window was made of: `window.json`, beside the `table.json` of its `Examples` artifact."""

import os
import re
import sys
from dataclasses import dataclass, field
from typing import ClassVar

from typing_extensions import TypedDict

from ..records.features import Feature, FeatureType
from .document import Document


@dataclass(frozen=True)
class Span:
    """One part of a window's data, such as one day's."""

    name: str  # Of its file or folder, without the extensions: `2026-03-01`, `dt=2026-03-01`, `span-9`.
    number: int  # The `span` property: the number in its name, or as in TFX its date's days since 1970.
    day: str  # The date in its name as `2026-03-01`, or empty.
    sha256: str  # Of its files' bytes, whatever their names.
    rows: int
    columns: list[str]  # The window's features that it has, even if they are empty there.
    shards: list[str]  # The window's files that hold its rows, in any split. No file holds rows of two spans.
    unhashed: list[str] = field(default_factory=list)  # As in `ExamplesMetadata`.

    def is_named(self, given: str) -> bool:
        """Whether the user's text `given` is this span's name, with any extensions, or its date or its number."""
        return is_named(given, self.name, self.day, self.number)


class SpanFacts(TypedDict):
    """What a run's record says of one span."""

    name: str
    rows: int
    cached: bool  # Its files were not converted in this run.
    sha256: str


class SpanSample(Document):
    """Describes a sample of a span's rows, from all its splits, which is in the file `RECORDS` beside this one."""

    FILE = "sample.json"
    RECORDS: ClassVar[str] = "sample.tfrecord"

    features: list[Feature]
    rows: int  # In the whole span.
    missing: dict[str, int]  # By feature, how many rows of the whole span have no value.
    period: tuple[float, float] | None = None  # The first and the last value of `split.time`.


class SpanCopy(Document):
    """Describes a span's rows as Parquet files, for a query. Records keep only 32 bits of a float."""

    FILE = "copy.json"

    parts: list[str] = []  # The files in order, relative to this one's folder.
    cells: dict[str, str] = {}  # By column, its name in the files.
    rows_per_group: int = sys.maxsize


@dataclass(frozen=True)
class WindowQuery:
    """The query whose result a window's shards hold. The spans' `rows`, `columns` and samples are from before it."""

    sql: str
    used: dict[str, FeatureType]  # The spans' columns that bear on the model, with their types.
    ids: list[str]  # As in `ExamplesMetadata`, of the spans' columns.
    passed_on: tuple[str, ...] = ()  # Those of `used` that only a `*` takes.


class Window(Document):
    """The spans that an `Examples` artifact was assembled from."""

    FILE = "window.json"

    spans: list[Span]  # The oldest first.
    missing: list[str] = []  # The days or numbers between them that have no span.
    query: WindowQuery | None = None


def is_named(given: str, name: str, day: str, number: int) -> bool:
    """Whether the user's text `given` means the span with this name, date and number. It may have extensions."""
    without_extensions = re.sub(r"(\.[A-Za-z]\w*)*/?$", "", given)
    return without_extensions == name or given in (name, day or str(number))


def sample_folder(folder: str, index: int) -> str:
    """The folder, in a window's examples, for the `SpanSample` of its span `index`."""
    return os.path.join(folder, f"Sample-{index}")
