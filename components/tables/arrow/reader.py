"""Reads spans of typed files as batches of rows.

Values of the column's own type are copied. Any others are spelled as text and read as a CSV's cells would be, so that
a declared type, a string that is a date and a file with another schema all follow the one set of rules.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows, Slots, list_cells
from ...system.wording import quoted
from ..csv.cells import ParsedCells, check_floats, read_cells
from ..csv.dates import read_dates
from ..table import BadRow, FileRange, ReadFindings
from .parts import ArrowBatch, FilePart, rows_between, with_constants
from .stored import NUMBERS, stored_as
from .values import as_cells, floats, integers, is_valid, list_items, to_plain

_MOST_EVIDENCE = 1000
_FIRST_DATE, _LAST_DATE = -62_135_596_800, 253_402_300_799  # The years 1 to 9999. Databases write infinity beyond.
_REMEDY = "Mend the value, list it in data.missing, or set the column's type in data.columns."
# Evidence that is no cell. It is filed under the column's name after one of these.
HAS_GAP, HAS_FRACTION, VARIES = "\0gap\0", "\0fraction\0", "\0length\0"


@dataclass(frozen=True)
class RowRange(FileRange):
    """The rows from `start` to `end` of a part. `line` numbers the part, so that no two spans are equal."""

    part: FilePart = field(compare=False)

    @property
    def size(self) -> int:
        return max(1, self.part.size * (self.end - self.start) // self.part.rows)


@dataclass(frozen=True)
class TypedFile:
    name: str
    unit: str  # What a row's number counts: lines or rows.
    constants: Mapping[str, str]  # Its partition.
    renamed: Mapping[str, str]  # Of the columns that it names otherwise than the table does.


@dataclass(frozen=True)
class ArrowReader:
    files: list[TypedFile]
    columns: list[ColumnFormat]
    features: list[Feature]
    # Columns of doubles that were all whole so far. They are integers if they have a gap.
    whole: frozenset[str] = frozenset()

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.features)

    def stored_names(self, file: int) -> set[str]:
        """The columns to read from a file."""
        own = self.files[file]
        return {own.renamed.get(column.name, column.name) for column in self.columns} - set(own.constants)

    def batches(self, span: FileRange) -> Iterator[ArrowBatch]:
        """The span's rows with the types that the file gives them, under the table's names."""
        assert isinstance(span, RowRange)
        file = self.files[span.file]
        stored = {column.name: file.renamed.get(column.name, column.name) for column in self.columns}
        constants = {name: value for name, value in file.constants.items() if name in stored.values()}
        for batch in rows_between(span.part, self.stored_names(span.file), span.start, span.end):
            found = with_constants(batch, constants).arrays
            yield replace(batch, arrays={name: to_plain(found[own]) for name, own in stored.items() if own in found})

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        for batch in self.batches(span):
            yield self.typed(self.files[span.file], batch, findings)

    def typed(self, file: TypedFile, batch: ArrowBatch, findings: ReadFindings) -> Rows:
        count, totals, faults = len(batch), self.slots.totals, dict(batch.bad)
        rows = Rows(
            np.empty((totals["float"], count)),
            np.empty((totals["int64"], count), np.int64),
            np.empty((totals["int64"], count), bool),
            NO_TEXT,
            np.empty((totals["bytes"], count), bool),
            batch.lines,
        )
        texts = [NO_TEXT]
        for column, feature in zip(self.columns, self.features, strict=True):
            array, at = batch.arrays.get(column.name), self.slots[column.name]
            read = _Reading(column, column.name in self.whole, findings)
            cells, text = read.of(pa.nulls(count) if array is None else array)
            for row, reason in read.faults.items():
                where = file.name, int(batch.lines[row])
                faults.setdefault(row, BadRow(*where, f"in column {column.name!r}, {reason}", _REMEDY, unit=file.unit))
            if feature.slot_kind == "float":
                rows.floats[at] = cells.values
            elif feature.slot_kind == "int64":
                rows.ints[at], rows.has_int[at] = cells.values, cells.present
            else:
                rows.has_text[at] = cells.present
                texts.append(text)
        rows.texts = pa.concat_arrays(texts)
        for row in sorted(faults):
            findings.reject(faults[row])
        return rows.take(np.delete(np.arange(count), list(faults))) if faults else rows


@dataclass
class _Reading:
    """Of one column of one batch."""

    column: ColumnFormat
    is_whole: bool
    findings: ReadFindings
    faults: dict[int, str] = field(default_factory=dict)  # By row.

    def of(self, array: pa.Array) -> tuple[ParsedCells, pa.BinaryArray]:
        """The values, with a row for each slot, and the cells of text or of lists."""
        if not (self.column.is_list or self.column.shape):
            return self._scalars(array)
        items, bounds = list_items(array)
        cells, text = self._scalars(items)
        self.faults = {int(np.searchsorted(bounds, at, "right")) - 1: reason for at, reason in self.faults.items()}
        if self.column.shape:
            return self._vectors(cells, np.diff(bounds), is_valid(array)), NO_TEXT
        values = text if self.column.type == "text" else cells.values
        if self.column.type not in ("float", "empty") and not cells.present.all():  # Only floats can mark a gap.
            self._skip("missing list item", ~cells.present)
            values = values.filter(pa.array(cells.present)) if values is text else values[cells.present]
            bounds = np.concatenate([[0], np.cumsum(cells.present)])[bounds]
        return ParsedCells(np.empty(0), is_valid(array)), list_cells(values, bounds)

    def _skip(self, kind: str, where: np.ndarray) -> None:
        if count := int(where.sum()):
            self.findings.skipped[kind] = self.findings.skipped.get(kind, 0) + count

    def _vectors(self, cells: ParsedCells, lengths: np.ndarray, is_given: np.ndarray) -> ParsedCells:
        size, is_float = math.prod(self.column.shape), self.column.type == "float"
        fits = lengths == size
        if self.column.settled:
            for row in np.flatnonzero(~fits & (lengths > 0)).tolist():
                self.faults[row] = f"the list has {lengths[row]:,} items, and {size:,} are expected"
        elif (is_given & ~fits).any() or not (is_float or cells.present.all()):
            self.findings.evidence[VARIES + self.column.name] = []
        values = np.full((len(lengths), size), np.nan if is_float else 0)
        values[fits] = cells.values[np.repeat(fits, lengths)].reshape(-1, size)
        return ParsedCells(values.T, fits)

    def _scalars(self, array: pa.Array) -> tuple[ParsedCells, pa.BinaryArray]:
        column, kind, text = self.column, stored_as(array.type).kind, NO_TEXT
        if self.is_whole and kind in (*NUMBERS, "empty"):
            cells = self._whole(floats(array) if kind != "empty" else np.full(len(array), np.nan))
        elif column.type == "float" and kind in (*NUMBERS, "boolean"):
            cells = check_floats(ParsedCells(floats(array), np.empty(0, bool)), column)
        elif column.type == kind or (column.type, kind) == ("integer", "boolean"):
            cells = self._integers(array)
        else:
            # Whatever the strings of other files look like, a number is spelled plainly.
            is_text = kind in ("string", "bytes") or column.type == "text"
            spelling = column if is_text else replace(column, decimal=".", unit="", form="", orders=("",))
            cells = read_cells(text := as_cells(array), spelling)
        if cells.needs_wider_type is not None and cells.needs_wider_type.any():
            seen = self.findings.evidence.setdefault(column.name, [])
            seen += text.take(np.flatnonzero(cells.needs_wider_type)[: _MOST_EVIDENCE - len(seen)]).to_pylist()
        if cells.bad is not None and cells.bad.any():
            is_large = column.type == "float" and kind in NUMBERS
            fault = "too large for a float32" if is_large else f"not {column.expected}"
            bad = np.flatnonzero(cells.bad)
            written = as_cells(array.take(bad)).to_pylist()
            self.faults = {row: f"{quoted(cell)} is {fault}" for row, cell in zip(bad.tolist(), written, strict=True)}
        return cells, text

    def _integers(self, array: pa.Array) -> ParsedCells:
        column = self.column
        if column.type == "empty":
            return ParsedCells(np.full(len(array), np.nan), np.zeros(len(array), bool))
        cells = ParsedCells(integers(array).astype(np.int64, copy=False), is_valid(array))
        if column.type == "integer" and column.missing_numbers:
            cells.present &= ~np.isin(cells.values, column.missing_numbers)
        if column.type == "date":
            sound, seconds = read_dates(pa.array(column.missing, pa.binary()), "")
            cells.present &= ~np.isin(cells.values, seconds[sound])
            is_endless = cells.present & ((cells.values < _FIRST_DATE) | (cells.values > _LAST_DATE))
            cells.present &= ~is_endless
            self._skip("infinite date", is_endless)
        return cells

    def _whole(self, values: np.ndarray) -> ParsedCells:
        column, evidence, has_gaps = self.column, self.findings.evidence, np.isnan(values).any()
        cells = check_floats(ParsedCells(values, np.empty(0, bool)), column)
        if not are_whole(values):
            if column.type == "integer" or evidence:  # For floats it is no reason to read the rows again.
                evidence[HAS_FRACTION + column.name] = []
        elif column.type == "integer":
            return ParsedCells(np.nan_to_num(values).astype(np.int64), ~np.isnan(values))
        elif has_gaps:
            evidence[HAS_GAP + column.name] = []
        return (
            cells
            if column.type == "float"
            else ParsedCells(np.zeros(len(values), np.int64), np.zeros(len(values), bool))
        )


def are_whole(values: np.ndarray) -> bool:
    """Whether all but the NaNs are integers that a float64 holds exactly."""
    return not ((np.abs(values) > 2.0**53) | (np.floor(values) < values)).any()
