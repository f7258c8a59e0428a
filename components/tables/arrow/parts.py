"""What every typed format gives: a file's columns, and its rows in parts that can each be read alone."""

import abc
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from ...system.errors import DataError
from ..sources import SourceFile
from ..table import BadRow
from .periods import FREQUENCY, period_frequencies, period_starts
from .stored import StoredType, is_list, leaf_arrays, leaves, stored_as

# Limits on a batch, which bound a worker's memory. No result depends on them.
_BATCH_ROWS = 1 << 14
BATCH_BYTES = 1 << 24
# What a number and an item of a list take in memory, once they are read.
VALUE_BYTES = 8
ITEM_BYTES = 8
# Keys in the metadata of a query's result. That of a schema says that each column has its true type, and that of a
# field of strings that it stands for values of several types.
TYPED_KEY = b"rowmill.typed"
CELLS_KEY = b"rowmill.cells"

# For each column that is stored as counts of some unit, what turns its plain array into timestamps or durations.
Decoders = dict[str, Callable[[pa.Array], pa.Array]]


@dataclass
class ArrowBatch:
    """Some rows of a file, as an array for each column. A column that is absent is null in every row."""

    arrays: dict[str, pa.Array]
    lines: np.ndarray  # Each row's number in its file, from 1. In JSON Lines, its line.
    bad: dict[int, BadRow] = field(default_factory=dict)  # By index in the batch. Such a row holds nulls.

    @classmethod
    def of(cls, batch: pa.RecordBatch, names: Collection[str], first_row: int) -> "ArrowBatch":
        """The columns `names` of a record batch, in which a nested field has a dotted name."""
        arrays = {name: array for name, array in leaf_arrays(batch.schema.names, batch.columns) if name in names}
        return cls(arrays, np.arange(first_row, first_row + batch.num_rows))

    def __len__(self) -> int:
        return len(self.lines)

    def slice(self, start: int, end: int) -> "ArrowBatch":
        """The rows from `start` up to `end`. Either may lie outside the batch."""
        if start <= 0 and end >= len(self):
            return self
        start = max(start, 0)
        arrays = {name: array[start:end] for name, array in self.arrays.items()}
        bad = {row - start: bad_row for row, bad_row in self.bad.items() if start <= row < end}
        return ArrowBatch(arrays, self.lines[start:end], bad)


@dataclass(eq=False)
class FilePart(abc.ABC):
    """Neighbouring rows of one file, which can only be read from the first. Small enough to send to a worker."""

    source: SourceFile
    blocks: range  # The numbers of its row groups, its record batches or its bytes.
    first_row: int  # As in `ArrowBatch.lines`.
    rows: int
    size: int  # The bytes of the file that it takes.

    @abc.abstractmethod
    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        """Its rows in order, with those of the columns `names` that it has."""

    @classmethod
    def join_blocks(
        cls, source: SourceFile, row_counts: Sequence[int], sizes: Sequence[int], min_size: int
    ) -> list["FilePart"]:
        """A file's blocks as parts, in which their `sizes` add up to `min_size`, since each part opens the file."""
        total_rows = sum(row_counts)
        parts: list[FilePart] = []
        start = rows = size = 0
        first_row = 1
        for end, (block_rows, block_size) in enumerate(zip(row_counts, sizes, strict=True), 1):
            rows += block_rows
            size += block_size
            if rows and (size >= min_size or end == len(sizes)):
                parts.append(cls(source, range(start, end), first_row, rows, source.size * rows // total_rows))
                start = end
                first_row += rows
                rows = size = 0
        return parts


@dataclass
class FileContents:
    """A file's parts in order, none of them empty, and its columns."""

    parts: list[FilePart]
    # For each column and each way that it is stored, the index of the first part that has it so.
    columns: dict[str, dict[StoredType, int]]
    duplicates: Sequence[str] = ()  # Names that several columns have.
    is_typed: bool = False  # The writer knew each value's type, so a string is never a quoted number.
    decoders: Decoders = field(default_factory=dict)
    vectors: set[str] = field(default_factory=set)  # The columns of Spark's vectors.
    # What the metadata show that the values unpack to at least: by column, and under "" for no one column.
    min_bytes: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: list[FilePart], schema: pa.Schema, min_bytes: Mapping[str, int]) -> "FileContents":
        """For a file whose parts all have one schema."""
        metadata = schema.metadata or {}
        columns = {name: {stored_as(arrow_type, b"pandas" in metadata): 0} for name, arrow_type in leaves(schema)}
        for column in schema:
            if CELLS_KEY in (column.metadata or {}):
                columns[column.name] = {StoredType("cells"): 0}
        duplicates = [name for name, count in Counter(name for name, _ in leaves(schema)).items() if count > 1]
        contents = cls(parts, columns, duplicates, TYPED_KEY in metadata, min_bytes=min_bytes)
        contents.mark_periods(schema)
        return contents

    def mark_periods(self, schema: pa.Schema) -> None:
        """Lists as dates the columns of integers that `schema` shows to be pandas' Periods."""
        arrow_types = dict(leaves(schema))
        for name, frequency in period_frequencies(schema).items():
            stored = StoredType("date", is_list(arrow_types[name]))
            if not FREQUENCY.fullmatch(frequency):
                stored = StoredType("unusable", description=f"pandas' Periods of the frequency {frequency!r}")
            self.columns[name] = {stored: 0}
            self.decoders[name] = partial(period_starts, frequency=frequency)


def batch_rows(columns: int, row_bytes: float) -> int:
    """How many rows to hold at once."""
    return int(max(1, min(_BATCH_ROWS, BATCH_BYTES // max(VALUE_BYTES * columns, row_bytes, 1))))


def unreadable_file(name: str, format: str, error: Exception, advice: str = "") -> Exception:
    """The `DataError` to raise for a library's error. One from the operating system is returned as it is."""
    if getattr(error, "errno", None):
        return error
    reason = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return DataError(f"{name} cannot be read as {format}: {reason}. Copy or write the file again.{advice}")
