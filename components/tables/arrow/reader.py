"""Reads ranges of typed files as batches of rows.

Values of the column's own type are copied. Any others are written as text and read as a CSV's cells would be, so that
a declared type, a string that is a date and a file with another schema all follow one set of rules.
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
from .parts import ArrowBatch, FilePart, rows_between
from .stored import NUMBERS, stored_as
from .values import as_cells, floats, integers, is_valid, list_items, to_plain

# A shard reports at most this many of a column's cells that do not fit its type.
_MAX_EVIDENCE = 1000
# The years 1 to 9999, in seconds since 1970. Databases write infinity as a date beyond them.
_FIRST_DATE = -62_135_596_800
_LAST_DATE = 253_402_300_799
_REMEDY = "Fix the value, list it in data.missing, or set the column's type in data.columns."

# Evidence about a column that is not a cell. Its key in `ReadFindings.evidence` is one of these and the column's name.
HAS_GAP = "\0gap\0"  # Whole doubles have a missing value.
HAS_FRACTION = "\0fraction\0"  # Doubles are not all whole.
LENGTH_VARIES = "\0length\0"  # Lists cannot be read as vectors.


@dataclass(frozen=True)
class RowRange(FileRange):
    """The rows from `start` to `end` of a part. `line` numbers the part, so that no two ranges are equal."""

    part: FilePart = field(compare=False)

    @property
    def size(self) -> int:
        """Its share of the part's bytes."""
        return max(1, self.part.size * (self.end - self.start) // self.part.rows)


@dataclass(frozen=True)
class TypedFile:
    """What a reader needs to know of one file."""

    name: str
    unit: str  # What a row's number counts: "line" or "row".
    partition: Mapping[str, str]  # The columns that come from the names of its folders, with their values.
    renamed: Mapping[str, str]  # By the table's name for a column, the file's, where they differ.


@dataclass(frozen=True)
class ArrowReader:
    """A `TableReader` of Parquet, Arrow and JSON Lines. It has a feature for each column, in the same order."""

    files: list[TypedFile]
    columns: list[ColumnFormat]
    features: list[Feature]
    # Columns of doubles that were all whole so far. They are integers if they have a missing value.
    whole_doubles: frozenset[str] = frozenset()

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.features)

    def stored_names(self, file: int) -> set[str]:
        """The columns to read from a file, as it names them."""
        typed_file = self.files[file]
        return {typed_file.renamed.get(column.name, column.name) for column in self.columns} - set(typed_file.partition)

    def batches(self, span: FileRange) -> Iterator[ArrowBatch]:
        """The range's rows with the types that the file gives them, under the table's names."""
        assert isinstance(span, RowRange)
        file = self.files[span.file]
        for batch in rows_between(span.part, self.stored_names(span.file), span.start, span.end):
            arrays = {}
            for column in self.columns:
                stored_name = file.renamed.get(column.name, column.name)
                if stored_name in file.partition:
                    arrays[column.name] = pa.repeat(pa.scalar(file.partition[stored_name], pa.string()), len(batch))
                elif stored_name in batch.arrays:
                    arrays[column.name] = to_plain(batch.arrays[stored_name])
            yield replace(batch, arrays=arrays)

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        """The range's valid rows, in order. Bad rows, and values that need a wider type, go to `findings`."""
        for batch in self.batches(span):
            yield self.to_rows(self.files[span.file], batch, findings)

    def to_rows(self, file: TypedFile, batch: ArrowBatch, findings: ReadFindings) -> Rows:
        """Converts one of `batches` to the columns' types, and leaves out its bad rows."""
        count = len(batch)
        totals = self.slots.totals
        rows = Rows(
            np.empty((totals["float"], count)),
            np.empty((totals["int64"], count), np.int64),
            np.empty((totals["int64"], count), bool),
            NO_TEXT,
            np.empty((totals["bytes"], count), bool),
            batch.lines,
        )
        texts = [NO_TEXT]
        bad_rows = dict(batch.bad)
        for column, feature in zip(self.columns, self.features, strict=True):
            array = batch.arrays.get(column.name)
            if array is None:
                array = pa.nulls(count)
            converter = _ColumnConverter(column, column.name in self.whole_doubles, findings)
            cells, text = converter.convert(array)
            for row, problem in converter.problems.items():
                reason = f"in column {column.name!r}, {problem}"
                bad_rows.setdefault(row, BadRow(file.name, int(batch.lines[row]), reason, _REMEDY, unit=file.unit))
            slot = self.slots[column.name]
            if feature.slot_kind == "float":
                rows.floats[slot] = cells.values
            elif feature.slot_kind == "int64":
                rows.ints[slot] = cells.values
                rows.has_int[slot] = cells.present
            else:
                rows.has_text[slot] = cells.present
                texts.append(text)
        rows.texts = pa.concat_arrays(texts)
        if not bad_rows:
            return rows
        for row in sorted(bad_rows):
            findings.reject(bad_rows[row])
        return rows.take(np.delete(np.arange(count), list(bad_rows)))


@dataclass
class _ColumnConverter:
    """Converts one column of one batch to the column's type."""

    column: ColumnFormat
    is_whole_double: bool
    findings: ReadFindings
    problems: dict[int, str] = field(default_factory=dict)  # By row, why its value cannot be read.

    def convert(self, array: pa.Array) -> tuple[ParsedCells, pa.BinaryArray]:
        """The numbers, with a row for each slot of a vector, and the cells of a column of text or of lists."""
        if not (self.column.is_list or self.column.shape):
            return self._scalars(array)
        items, bounds = list_items(array)
        cells, text = self._scalars(items)
        problems_by_item = self.problems
        self.problems = {}
        for item, problem in problems_by_item.items():
            row = int(np.searchsorted(bounds, item, "right")) - 1
            self.problems[row] = problem
        if self.column.shape:
            return self._vectors(cells, np.diff(bounds), is_valid(array)), NO_TEXT
        return ParsedCells(np.empty(0), is_valid(array)), self._lists(cells, text, bounds)

    def _lists(self, items: ParsedCells, text: pa.BinaryArray, bounds: np.ndarray) -> pa.BinaryArray:
        """Packs the items between `bounds` into a cell for each row. Only a list of floats keeps its missing items."""
        is_text = self.column.type == "text"
        if self.column.type in ("float", "empty") or items.present.all():
            return list_cells(text if is_text else items.values, bounds)
        self._count_skipped("missing list item", ~items.present)
        kept_bounds = np.concatenate([[0], np.cumsum(items.present)])[bounds]
        if is_text:
            return list_cells(text.filter(pa.array(items.present)), kept_bounds)
        return list_cells(items.values[items.present], kept_bounds)

    def _vectors(self, items: ParsedCells, lengths: np.ndarray, is_given: np.ndarray) -> ParsedCells:
        """Arranges the items as (vector size, rows). A list of another length is a missing vector."""
        size = math.prod(self.column.shape)
        is_float = self.column.type == "float"
        fits = lengths == size
        if self.column.settled:
            for row in np.flatnonzero(~fits & (lengths > 0)).tolist():
                self.problems[row] = f"the list has {lengths[row]:,} items, and {size:,} are expected"
        elif (is_given & ~fits).any() or not (is_float or items.present.all()):
            self.findings.evidence[LENGTH_VARIES + self.column.name] = []
        values = np.full((len(lengths), size), np.nan if is_float else 0)
        values[fits] = items.values[np.repeat(fits, lengths)].reshape(-1, size)
        return ParsedCells(values.T, fits)

    def _scalars(self, array: pa.Array) -> tuple[ParsedCells, pa.BinaryArray]:
        """Converts an array of single values. Also returns them as text, if they had to be read that way."""
        column = self.column
        kind = stored_as(array.type).kind
        text = NO_TEXT
        if self.is_whole_double and kind == "empty":
            cells = self._whole_doubles(np.full(len(array), np.nan))
        elif self.is_whole_double and kind in NUMBERS:
            cells = self._whole_doubles(floats(array))
        elif column.type == "float" and (kind in NUMBERS or kind == "boolean"):
            cells = check_floats(ParsedCells(floats(array), np.empty(0, bool)), column)
        elif column.type == kind or (column.type == "integer" and kind == "boolean"):
            cells = self._integers(array)
        else:
            text = as_cells(array)
            cell_format = column
            if kind not in ("string", "bytes") and column.type != "text":
                # `as_cells` writes numbers and dates plainly, whatever the strings of other files look like.
                cell_format = replace(column, decimal=".", unit="", form="", orders=("",))
            cells = read_cells(text, cell_format)

        if cells.needs_wider_type is not None and cells.needs_wider_type.any():
            evidence = self.findings.evidence.setdefault(column.name, [])
            misfits = np.flatnonzero(cells.needs_wider_type)[: _MAX_EVIDENCE - len(evidence)]
            evidence += text.take(misfits).to_pylist()
        if cells.bad is not None and cells.bad.any():
            self._record_problems(array, np.flatnonzero(cells.bad), kind)
        return cells, text

    def _record_problems(self, array: pa.Array, bad_indexes: np.ndarray, kind: str) -> None:
        problem = f"not {self.column.expected}"
        if self.column.type == "float" and kind in NUMBERS:
            problem = "too large for a float32"
        bad_cells = as_cells(array.take(bad_indexes)).to_pylist()
        for index, cell in zip(bad_indexes.tolist(), bad_cells, strict=True):
            self.problems[index] = f"{quoted(cell)} is {problem}"

    def _integers(self, array: pa.Array) -> ParsedCells:
        """Copies integers, booleans, dates or times. The column's missing markers and infinite dates become missing."""
        column = self.column
        if column.type == "empty":
            return ParsedCells(np.full(len(array), np.nan), np.zeros(len(array), bool))
        cells = ParsedCells(integers(array).astype(np.int64, copy=False), is_valid(array))
        if column.type == "integer" and column.missing_numbers:
            cells.present &= ~np.isin(cells.values, column.missing_numbers)
        if column.type == "date":
            is_date, marker_seconds = read_dates(pa.array(column.missing, pa.binary()), "")
            cells.present &= ~np.isin(cells.values, marker_seconds[is_date])
            is_infinite = cells.present & ((cells.values < _FIRST_DATE) | (cells.values > _LAST_DATE))
            cells.present &= ~is_infinite
            self._count_skipped("infinite date", is_infinite)
        return cells

    def _whole_doubles(self, values: np.ndarray) -> ParsedCells:
        """Converts doubles that were all whole in the sample, and reports a value that would change the column's type.

        A fraction makes floats of an integer column, and a missing value makes integers of a float column.
        """
        column = self.column
        evidence = self.findings.evidence
        has_gaps = np.isnan(values).any()
        cells = check_floats(ParsedCells(values, np.empty(0, bool)), column)
        is_whole = are_whole(values)
        if column.type == "float":
            if is_whole and has_gaps:
                evidence[HAS_GAP + column.name] = []
            elif not is_whole and evidence:  # By itself, a fraction is no reason to read the rows again.
                evidence[HAS_FRACTION + column.name] = []
            return cells
        if is_whole:
            return ParsedCells(np.nan_to_num(values).astype(np.int64), ~np.isnan(values))
        evidence[HAS_FRACTION + column.name] = []
        return ParsedCells(np.zeros(len(values), np.int64), np.zeros(len(values), bool))

    def _count_skipped(self, kind: str, is_skipped: np.ndarray) -> None:
        count = int(is_skipped.sum())
        if count:
            self.findings.skipped[kind] = self.findings.skipped.get(kind, 0) + count


def are_whole(values: np.ndarray) -> bool:
    """Whether all but the NaNs are integers that a float64 holds exactly."""
    return not ((np.abs(values) > 2.0**53) | (np.floor(values) < values)).any()
