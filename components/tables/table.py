"""What the tables of all sources have in common: ranges of files, read as batches of rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from ..records.features import ColumnFormat, Feature
from ..records.rows import Rows, Slots, binary_buffers
from ..system.errors import DataError
from ..system.events import Note
from ..system.wording import counted, format_list
from .sources import SourceFile

_SHARD_BYTES = 32_000_000  # A shard's usual size, as CSV.
_MAX_SHARD_BYTES = 400_000_000  # Of the stored files. It matters where later rows are far longer than the first.
# A small input gets up to this many smaller shards, so that it keeps several workers busy.
_MAX_SMALL_SHARDS = 16
_SMALL_SHARD_BYTES = 4_000_000
# The size of a row is estimated from the first rows, up to either of these limits.
_MEASURED_ROWS = 1 << 15
_MEASURED_BYTES = 1 << 21
# What a number takes in a usual CSV. At the least, it takes one byte.
_FLOAT_BYTES = 8
_INTEGER_BYTES = 2
# A column's evidence has this many cells as they come, so that rows can be counted. After them it takes only new ones.
COUNTED_EVIDENCE = 1000
_MAX_READ_EVIDENCE = 2000  # For each column, in one read,
_MAX_TABLE_EVIDENCE = 10_000  # and in a whole pass.
_MAX_FORMAT_LENGTH = 60  # A longer cell is no number or date.
# The evidence of an `undecided` column has this cell, to show that the column's distinct cells have been gathered.
GATHERED = b""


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
    # The table is one span of a window. An ambiguous date order or decimal mark is left for the other spans to decide.
    is_part: bool = False
    skims: bool = False  # Only a few shards will be read, so row counts and line numbers may be estimates.
    shares_options: bool = False  # The options serve several tables, so they may name columns that this one lacks.
    optional: Collection[str] = ()  # Of the `trained` names, those that the files may lack. They are then left out.
    # The model's vectors, whose `columns` are among the `trained`. A column of lists may hold one whole, by its name.
    vectors: Sequence[Feature] = ()


@dataclass(frozen=True)
class FileRange:
    """Whole records of one file."""

    file: int  # Its index among the table's `sources`.
    start: int  # In CSV and TFRecords, `start` and `end` are byte offsets.
    end: int
    line: int  # Of the first record. In TFRecords, its number.

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be read."""

    file: str
    line: int
    reason: str  # A clause, with no full stop.
    remedy: str  # A sentence.
    text: str = ""  # The row as it was written.
    unit: str = "line"  # What `line` counts. A binary file has rows.

    def error(self, allowed: int) -> DataError:
        """The error to raise if this row is one more than the `allowed` number of bad rows."""
        if allowed:
            limit = f"That is more bad rows than the {allowed:,} that data.max_bad_rows allows."
        else:
            limit = "Or set data.max_bad_rows to send such rows to a rejects file."
        return DataError(f"{self.file}, {self.unit} {self.line:,}: {self.reason}. {self.remedy} {limit}")


@dataclass
class ReadFindings:
    """All that reading finds besides rows."""

    reject: Callable[[BadRow], None]  # Called for each bad row.
    skipped: dict[str, int] = field(default_factory=dict)  # Counts of lines that are no rows, by kind: "empty row".
    # By column, cells that its inferred type does not fit. Once there are any, the rows are not to be used.
    evidence: dict[str, list[bytes]] = field(default_factory=dict)

    def add_evidence(self, column: ColumnFormat, cells: pa.BinaryArray) -> None:
        """Adds cells that the column's format does not fit, or any cells of an `undecided` column."""
        kept = self.evidence.setdefault(column.name, [])
        if not column.undecided:
            counted_cells = cells[: max(COUNTED_EVIDENCE - len(kept), 0)]
            kept += counted_cells.to_pylist()
        elif GATHERED not in kept:
            kept.append(GATHERED)
        distinct = cells.unique()
        if len(kept) >= _MAX_READ_EVIDENCE:  # Only a cell of a new length can still be added.
            _, first_of_length = np.unique(np.diff(binary_buffers(distinct)[0]), return_index=True)
            distinct = distinct.take(first_of_length)
        _add_new_cells(kept, distinct.to_pylist(), _MAX_READ_EVIDENCE)


def _add_new_cells(kept: list[bytes], cells: Iterable[bytes], limit: int) -> None:
    """Adds the cells that `kept` lacks. Past `limit`, only a short one of a new length, which may have a new format."""
    known = set(kept)
    lengths = set(map(len, kept))
    for cell in cells:
        is_new_length = len(cell) not in lengths and len(cell) < _MAX_FORMAT_LENGTH
        if is_new_length or (len(kept) < limit and cell not in known):
            kept.append(cell)
            known.add(cell)
            lengths.add(len(cell))


def merge_evidence(parts: Iterable[dict[str, list[bytes]]]) -> dict[str, list[bytes]]:
    """Joins the `ReadFindings.evidence` of several reads, in order, keeping a bounded number of cells a column."""
    evidence: dict[str, list[bytes]] = {}
    for part in parts:
        for column, cells in part.items():
            kept = evidence.setdefault(column, [])
            kept += cells[: max(COUNTED_EVIDENCE - len(kept), 0)]
            _add_new_cells(kept, cells, _MAX_TABLE_EVIDENCE)
    return evidence


def skipped_line_notes(parts: Iterable[Mapping[str, int]]) -> list[Note]:
    """A note that sums the `ReadFindings.skipped` of several reads. Empty if they skipped nothing."""
    skipped = sum(map(Counter, parts), Counter[str]())
    if not skipped:
        return []
    counts = [counted(count, kind) for kind, count in sorted(skipped.items())]
    return [Note(f"Skipped {format_list(counts)}.")]


class TableReader(Protocol):
    """Reads ranges of a table's files. It is small enough to send to every worker."""

    @property
    def slots(self) -> Slots:
        """The features of the rows that it reads."""

    def read(self, file_range: FileRange, findings: ReadFindings, /) -> Iterator[Rows]:
        """The range's valid rows in batches, in the file's order. All else goes to `findings`."""


class Table(Protocol):
    """Opened files with the same columns, whose types are inferred from a sample."""

    reader: TableReader
    sources: list[SourceFile]
    shards: list[list[list[FileRange]]]  # For each group of files, for each shard, its ranges.
    columns: list[ColumnFormat]  # Empty for TFRecords.

    @property
    def row_count(self) -> int:
        """The number of rows, bad ones included."""

    @property
    def dropped(self) -> Collection[str]:
        """The columns that it has, and leaves out for `data.drop`."""

    def notes(self) -> list[Note]:
        """What was detected and guessed, to show to the user."""

    def sample(self) -> list[tuple[Rows, int]]:
        """Some rows, and the bytes of input that each batch came from."""

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers again with the `evidence` of a whole pass. Returns whether the rows must be read again."""


def _shard_count(size: int) -> int:
    """How many shards `size` bytes of CSV get. It depends on the data alone, never on the workers."""
    full_shards = -(-size // _SHARD_BYTES)  # Rounded up.
    small_shards = min(_MAX_SMALL_SHARDS, size // _SMALL_SHARD_BYTES)
    return max(1, full_shards, small_shards)


def count_shards(head: Iterable[Rows], slots: Slots, row_count: int, stored_bytes: int, needs: TableNeeds) -> int:
    """How many shards a table gets, given its first batches `head`, unless `needs.shards` states that.

    The count follows from the size that the rows would have as CSV, so it is the same in every format. Only where later
    rows are far longer than the first does the files' size, `stored_bytes`, count.
    """
    if needs.shards:
        return needs.shards
    min_sizes, usual_sizes = _csv_row_sizes(head, slots, needs.added_bytes)
    rows_within_bytes = int(np.searchsorted(np.cumsum(min_sizes), _MEASURED_BYTES)) + 1
    measured_rows = min(rows_within_bytes, _MEASURED_ROWS, len(min_sizes))

    def shards_for(row_sizes: np.ndarray) -> int:
        return _shard_count(int(row_sizes[:measured_rows].sum()) * row_count // max(measured_rows, 1))

    # A table that would fit one shard with its numbers at their shortest gets one. Otherwise their usual width counts.
    count = 1
    if shards_for(min_sizes) > 1:
        count = shards_for(usual_sizes)
    count = max(count, stored_bytes // _MAX_SHARD_BYTES)
    return max(1, min(count, row_count))


def _csv_row_sizes(batches: Iterable[Rows], slots: Slots, added_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the first rows, the bytes that it would take as CSV: at the least, and usually."""
    separators = sum(slots.totals.values())
    min_sizes = np.zeros(0, np.int64)
    usual_sizes = np.zeros(0, np.int64)
    for batch in batches:
        cell_sizes = np.diff(binary_buffers(batch.texts)[0]).reshape(batch.has_text.shape)
        text_bytes = separators + added_bytes + cell_sizes.sum(axis=0, where=batch.has_text)
        floats = (~np.isnan(batch.floats)).sum(axis=0)
        integers = batch.has_int.sum(axis=0)
        min_sizes = np.append(min_sizes, text_bytes + floats + integers)
        usual_sizes = np.append(usual_sizes, text_bytes + _FLOAT_BYTES * floats + _INTEGER_BYTES * integers)
        if len(min_sizes) >= _MEASURED_ROWS or min_sizes.sum() >= _MEASURED_BYTES:
            break
    return min_sizes, usual_sizes


def split_evenly(ranges: Sequence[tuple[int, int, int]], count: int | None) -> list[list[tuple[int, int, int]]]:
    """Cuts `(file, start, end)` ranges, laid end to end, into `count` parts of the same size, each a list of such.

    With no `count`, the ranges are of bytes, and there is one part for each shard that they need. A part may be empty.
    """
    total = sum(end - start for _, start, end in ranges)
    count = count or _shard_count(total)
    part_ends = [total * (part + 1) // count for part in range(count)]
    parts: list[list[tuple[int, int, int]]] = [[] for _ in range(count)]
    part = 0
    position = 0  # Of `start`, in the ranges laid end to end.
    for file, start, end in ranges:
        while start < end:
            while part_ends[part] <= position:
                part += 1
            size = min(end - start, part_ends[part] - position)
            parts[part].append((file, start, start + size))
            start += size
            position += size
    return parts
