"""What every typed format gives: a file's columns, and its rows in parts that can each be read alone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from ...system.errors import DataError
from ..table import BadRow
from .stored import StoredType, leaf_arrays, leaves, stored_as

# Limits on a batch, which bound a worker's memory. No result depends on them.
_BATCH_ROWS = 1 << 14
_BATCH_BYTES = 1 << 24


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


class FilePart(Protocol):
    """Neighbouring rows of one file, which can only be read from the first. Small enough to send to a worker."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """The bytes of the file that it takes."""

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        """Its rows in order, with those of the columns `names` that it has."""


@dataclass
class FileContents:
    """A file's parts in order, and its columns."""

    parts: list[FilePart]
    # For each column and each way that it is stored, the index of the first part that has it so.
    columns: dict[str, dict[StoredType, int]]
    duplicates: Sequence[str] = ()  # Names that several columns have.

    @classmethod
    def of(cls, parts: list[FilePart], schema: pa.Schema) -> "FileContents":
        """For a file whose parts all have one schema."""
        is_from_pandas = b"pandas" in (schema.metadata or {})
        columns: dict[str, dict[StoredType, int]] = {}
        duplicates = []
        for name, arrow_type in leaves(schema):
            if name in columns:
                duplicates.append(name)
            columns[name] = {stored_as(arrow_type, hides_integers=is_from_pandas): 0}
        return cls(parts, columns, duplicates)

    def extend(self, following: "FileContents") -> None:
        """Adds the parts and columns of the next piece of the same file."""
        for name, first_parts in following.columns.items():
            for stored, part in first_parts.items():
                self.columns.setdefault(name, {}).setdefault(stored, len(self.parts) + part)
        self.parts += following.parts
        self.duplicates = [*self.duplicates, *following.duplicates]


def batch_rows(columns: int, row_bytes: float) -> int:
    """How many rows to hold at once. A value takes at least 8 bytes once it is read."""
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(8 * columns, row_bytes, 1))))


def rows_between(part: FilePart, names: Collection[str], start: int, end: int) -> Iterator[ArrowBatch]:
    """The part's rows from `start` up to `end`. Those before them are read and thrown away."""
    position = 0
    for batch in part.batches(names):
        if len(batch) and position + len(batch) > start:
            yield batch.slice(start - position, end - position)
        position += len(batch)
        if position >= end:
            return


def unreadable_file(name: str, format: str, error: Exception, advice: str = "") -> Exception:
    """The `DataError` to raise for a library's error. One from the operating system is returned as it is."""
    if getattr(error, "errno", None):
        return error
    reason = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return DataError(f"{name} cannot be read as {format}: {reason}. Copy or write the file again.{advice}")
