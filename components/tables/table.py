"""What the tables of all sources have in common: spans of files, read as batches of rows."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..records.features import ColumnFormat, Feature
from ..records.rows import Rows, Slots, binary_buffers
from ..system.errors import DataError
from ..system.events import Note
from ..system.wording import counted, format_list
from .sources import SourceFile

_SHARD_BYTES, _MOST_SHARD_BYTES = 32_000_000, 400_000_000
_MEASURED_ROWS, _MEASURED_BYTES = 1 << 15, 1 << 21
_FLOAT_BYTES, _INTEGER_BYTES = 8, 2  # In a usual CSV. At the least, a number takes one.


@dataclass(frozen=True)
class TableNeeds:
    """What the caller knows of the columns before the table is opened."""

    labels: Sequence[str] = ()
    unused: Sequence[str] = ()  # Kept in the records, but no model input.
    trained: Mapping[str, ColumnFormat] | None = None  # For prediction: read these columns alone, as these types.
    shards: int | None = None
    added_bytes: int = 0  # That the caller holds for each row of a shard, such as its predictions.
    # Of the `trained` names, those under which a CSV column is read once more, each with that column's name.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Training's categories, by column. A row that has one of them is no title, header or footer.
    known: Mapping[str, Collection[str]] = field(default_factory=dict)
    code_page: str | None = None  # The encoding that training stated, for a file that is not Unicode.
    # The table is one span of a window. A doubt about its dates or decimal marks is left open.
    is_part: bool = False
    shares_options: bool = False  # They serve several tables, so `drop` and `columns` may name columns that it lacks.
    optional: Collection[str] = ()  # Of the `trained` names, those that the files may lack. They are then left out.
    # The model's vectors, whose `columns` are among the `trained`. A column of lists may hold one whole, by its name.
    vectors: Sequence[Feature] = ()


@dataclass(frozen=True)
class FileRange:
    """Whole records of one file."""

    file: int
    start: int
    end: int
    line: int  # Of the first record. In TFRecords, its number.

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class BadRow:
    file: str
    line: int
    reason: str
    remedy: str
    text: str = ""
    unit: str = "line"  # What `line` counts. A binary file has rows.

    def error(self, allowed: int) -> DataError:
        escape = (
            f"That is more bad rows than the {allowed:,} that data.max_bad_rows allows."
            if allowed
            else "Or set data.max_bad_rows to send such rows to a rejects file."
        )
        return DataError(f"{self.file}, {self.unit} {self.line:,}: {self.reason}. {self.remedy} {escape}")


@dataclass
class ReadFindings:
    """All that reading finds besides rows."""

    reject: Callable[[BadRow], None]
    skipped: dict[str, int] = field(default_factory=dict)  # Such as empty rows, by kind.
    # By column, cells that its inferred type does not fit. Once there are any, the rows are not to be used.
    evidence: dict[str, list[bytes]] = field(default_factory=dict)


def merge_evidence(parts: Iterable[dict[str, list[bytes]]]) -> dict[str, list[bytes]]:
    evidence: dict[str, list[bytes]] = {}
    for part in parts:
        for column, cells in part.items():
            kept = evidence.setdefault(column, [])
            kept += cells[: max(10, 10_000 - len(kept))]
    return evidence


def skipped_line_notes(parts: Iterable[Mapping[str, int]]) -> list[Note]:
    """A note that counts the lines that were no rows, if there were any."""
    skipped = sum(map(Counter, parts), Counter[str]())
    return [Note(f"Skipped {format_list(counted(count, kind) for kind, count in sorted(skipped.items()))}.")] * bool(
        skipped
    )


class TableReader(Protocol):
    """Small enough to send to every worker."""

    @property
    def slots(self) -> Slots: ...

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]: ...


class Table(Protocol):
    reader: TableReader
    sources: list[SourceFile]
    shards: list[list[list[FileRange]]]  # For each group of files, for each shard, its spans.
    columns: list[ColumnFormat]  # Empty for TFRecords.

    @property
    def row_count(self) -> int:
        """The bad rows included."""

    @property
    def dropped(self) -> Collection[str]:
        """The columns that it has, and leaves out for `data.drop`."""

    def notes(self) -> list[Note]: ...

    def sample(self) -> list[tuple[Rows, int]]:
        """Some rows, and the bytes of input that each batch came from."""

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers again with the `evidence` of a whole pass. Returns whether the rows must be read again."""


def shard_count(size: int) -> int:
    """It depends on the data alone. Small inputs get smaller shards, so that they keep several workers busy."""
    return max(1, -(-size // _SHARD_BYTES), min(16, size // 4_000_000))


def count_shards(head: Iterable[Rows], slots: Slots, rows: int, stored_bytes: int, needs: TableNeeds) -> int:
    """By the size that the rows would have as CSV, judged by the first of them. So it is the same in every format.

    Only where later rows are far longer does the size of the files count.
    """
    if needs.shards:
        return needs.shards
    sizes = np.zeros((2, 0), np.int64)  # For each row, its least and its usual bytes.
    for batch in head:
        lengths = np.diff(binary_buffers(batch.texts)[0]).reshape(batch.has_text.shape) * batch.has_text
        text = sum(slots.totals.values()) + needs.added_bytes + lengths.sum(axis=0)
        floats, ints = (~np.isnan(batch.floats)).sum(axis=0), batch.has_int.sum(axis=0)
        sizes = np.hstack([sizes, [text + floats + ints, text + _FLOAT_BYTES * floats + _INTEGER_BYTES * ints]])
        if len(sizes[0]) >= _MEASURED_ROWS or sizes[0].sum() >= _MEASURED_BYTES:
            break
    measured = min(int(np.searchsorted(np.cumsum(sizes[0]), _MEASURED_BYTES)) + 1, _MEASURED_ROWS, len(sizes[0]))
    least, usual = (int(total) * rows // max(measured, 1) for total in sizes[:, :measured].sum(axis=1))
    count = 1 if shard_count(least) == 1 else shard_count(usual)
    return max(1, min(max(count, stored_bytes // _MOST_SHARD_BYTES), rows))


def split_evenly(bodies: Sequence[tuple[int, int, int]], count: int | None) -> list[list[tuple[int, int, int]]]:
    """Cuts `(file, start, end)` ranges, laid end to end, into `count` parts of the same size, each a list of such."""
    ends = list(itertools.accumulate(end - start for _, start, end in bodies))
    total = ends[-1] if ends else 0
    count = count or shard_count(total)
    parts: list[list[tuple[int, int, int]]] = [[] for _ in range(count)]
    part = 0
    for (file, start, end), body_end in zip(bodies, ends, strict=True):
        while start < end:
            while total * (part + 1) // count <= body_end - (end - start):
                part += 1
            stop = min(end, end - (body_end - total * (part + 1) // count))
            parts[part].append((file, start, stop))
            start = stop
    return parts
