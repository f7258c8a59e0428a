"""What every typed format gives: a file's columns, and its rows in parts that can each be read alone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from ...system.errors import DataError
from ..table import BadRow
from .stored import StoredType, leaf_arrays, leaves, stored_as

_BATCH_ROWS, _BATCH_BYTES = 1 << 14, 1 << 24


@dataclass
class ArrowBatch:
    """A column that is absent is null in every row."""

    arrays: dict[str, pa.Array]
    lines: np.ndarray  # Each row's number in its file, from 1. In JSON Lines, its line.
    bad: dict[int, BadRow] = field(default_factory=dict)  # By index. Such a row holds nulls.

    @classmethod
    def of(cls, batch: pa.RecordBatch, names: Collection[str], line: int) -> "ArrowBatch":
        arrays = {name: array for name, array in leaf_arrays(batch.schema.names, batch.columns) if name in names}
        return cls(arrays, np.arange(line, line + batch.num_rows))

    def __len__(self) -> int:
        return len(self.lines)

    def slice(self, start: int, end: int) -> "ArrowBatch":
        if start <= 0 and end >= len(self):
            return self
        start = max(start, 0)
        arrays = {name: array[start:end] for name, array in self.arrays.items()}
        bad = {row - start: one for row, one in self.bad.items() if start <= row < end}
        return ArrowBatch(arrays, self.lines[start:end], bad)


class FilePart(Protocol):
    """Neighbouring rows of one file, which can only be read from the first. Small enough to send to a worker."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """The bytes of the file that it takes."""

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        """Its rows, with those of the columns `names` that it has."""


@dataclass
class FileContents:
    parts: list[FilePart]
    # For each column and each way that it is stored, the index of the first part that has it so.
    columns: dict[str, dict[StoredType, int]]
    twice: Sequence[str] = ()  # Names that several columns have.

    @classmethod
    def of(cls, parts: list[FilePart], schema: pa.Schema) -> "FileContents":
        columns, twice, is_from_pandas = dict[str, dict[StoredType, int]](), [], b"pandas" in (schema.metadata or {})
        for name, kind in leaves(schema):
            twice += [name] * (name in columns)
            columns[name] = {stored_as(kind, is_from_pandas): 0}
        return cls(parts, columns, twice)

    def extend(self, other: "FileContents") -> None:
        for name, ways in other.columns.items():
            for stored, part in ways.items():
                self.columns.setdefault(name, {}).setdefault(stored, len(self.parts) + part)
        self.parts += other.parts
        self.twice = [*self.twice, *other.twice]


def batch_rows(columns: int, row_bytes: float) -> int:
    """How many rows to hold at once. No result depends on it."""
    return int(max(1, min(_BATCH_ROWS, _BATCH_BYTES // max(8 * columns, row_bytes, 1))))


def rows_between(part: FilePart, names: Collection[str], start: int, end: int) -> Iterator[ArrowBatch]:
    at = 0
    for batch in part.batches(names):
        if len(batch) and at + len(batch) > start:
            yield batch.slice(start - at, end - at)
        if (at := at + len(batch)) >= end:
            return


def with_constants(batch: ArrowBatch, constants: Mapping[str, str]) -> ArrowBatch:
    added = {name: pa.repeat(pa.scalar(value, pa.string()), len(batch)) for name, value in constants.items()}
    return ArrowBatch(batch.arrays | added, batch.lines, batch.bad)


def damaged(name: str, format: str, error: Exception, advice: str = "") -> Exception:
    """What to raise for a library's error. One that the system reports stays as it is."""
    if getattr(error, "errno", None):
        return error
    reason = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return DataError(f"{name} cannot be read as {format}: {reason}. Copy or write the file again.{advice}")
