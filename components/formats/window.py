"""Which spans a window was made of: `window.json`, beside the `table.json` of its `Examples` artifact."""

from dataclasses import dataclass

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


class Window(Document):
    FILE = "window.json"

    spans: list[Span]  # The oldest first.
    missing: list[str] = []  # The days or numbers between them that have no span.
    cutoffs: dict[str, float] = {}  # Of a time split: where eval and test begin, in seconds or the column's numbers.
