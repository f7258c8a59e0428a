"""Reads ranges of typed files as batches of rows.

Values of the column's own type are copied. Any others are written as text and read as a CSV's cells would be, so that
a declared type, a string that is a date and a file with another schema all follow one set of rules.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows, Slots, list_cells
from ...system.wording import quoted
from ..csv.cells import ParsedCells, check_floats, read_cells
from ..csv.column_formats import NUMERIC_DATE_FORMATS
from ..csv.dates import read_dates
from ..csv.literals import fully_matching
from ..table import BadRow, FileRange, ReadFindings
from . import spark_vectors
from .parts import ITEM_BYTES, ArrowBatch, Decoders, FilePart
from .sizes import Sizes, content_sizes, short_batches
from .stored import NUMBERS, stored_as
from .strings import CODE
from .values import FIRST_DATE, LAST_DATE, as_cells, floats, integers, is_valid, list_items, to_plain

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
    decoders: Decoders
    vectors: Collection[str]  # The columns of Spark's vectors.

    def stored_names(self, columns: Iterable[ColumnFormat]) -> dict[str, str]:
        """By the table's name for each column, the file's."""
        return {column.name: self.renamed.get(column.name, column.name) for column in columns}

    def fields(self, stored_names: Iterable[str]) -> set[str]:
        """What to read for these columns: each itself, a Spark vector's fields, or nothing for a folder's key."""
        fields = set(stored_names).difference(self.partition)
        vectors = fields.intersection(self.vectors)
        return (fields - vectors).union(*map(spark_vectors.field_names, vectors))

    def content_sizes(self, batch: ArrowBatch, name: str, sparse_item_bytes: int = ITEM_BYTES) -> Sizes:
        """The `content_sizes` that a column of a stored batch has once it is unpacked."""
        if name in self.vectors:
            return spark_vectors.vector_sizes(batch, name) * sparse_item_bytes
        if name in batch.arrays:
            return content_sizes(batch.arrays[name])
        return 0

    def unpack(self, batch: ArrowBatch, stored_names: Mapping[str, str]) -> ArrowBatch:
        """A stored batch with plain arrays, under the table's names, which are the keys of `stored_names`."""
        arrays = {}
        bad_rows = dict(batch.bad)
        for name, stored_name in stored_names.items():
            if stored_name in self.partition:
                arrays[name] = pa.repeat(pa.scalar(self.partition[stored_name], pa.string()), len(batch))
            elif stored_name in self.vectors:
                arrays[name], invalid_rows = spark_vectors.to_lists(batch, stored_name)
                reason = f"in column {name!r}, the vector's type, size, indices and values do not agree"
                for row in invalid_rows:
                    bad_rows[row] = BadRow(self.name, int(batch.lines[row]), reason, "Fix the value.", unit=self.unit)
            elif stored_name in self.decoders:
                arrays[name] = self.decoders[stored_name](to_plain(batch.arrays[stored_name]))
            elif stored_name in batch.arrays:
                arrays[name] = to_plain(batch.arrays[stored_name])
        return ArrowBatch(arrays, batch.lines, bad_rows)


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

    def batches(self, row_range: FileRange) -> Iterator[ArrowBatch]:
        """The range's rows with the types that the file gives them, under the table's names."""
        assert isinstance(row_range, RowRange)
        file = self.files[row_range.file]
        stored_names = file.stored_names(self.columns)
        position = 0
        for stored in row_range.part.batches(file.fields(stored_names.values())):
            if position + len(stored) > row_range.start:  # The rows before it are read and thrown away.
                batch = stored.slice(row_range.start - position, row_range.end - position)
                sizes = {name: file.content_sizes(batch, name) for name in stored_names.values()}
                for short_batch in short_batches(batch, sizes, f"{file.name}, {file.unit}"):
                    yield file.unpack(short_batch, stored_names)
            position += len(stored)
            if position >= row_range.end:
                return

    def read(self, file_range: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        """The range's valid rows, in order. Bad rows, and values that need a wider type, go to `findings`."""
        for batch in self.batches(file_range):
            yield self.to_rows(self.files[file_range.file], batch, findings)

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
            array = batch.arrays.get(column.name) or pa.nulls(count)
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
        item_rows = np.searchsorted(bounds, list(self.problems), "right") - 1
        self.problems = dict(zip(item_rows.tolist(), self.problems.values(), strict=True))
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
        if self.is_whole_double and (kind in NUMBERS or kind == "empty"):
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
                cell_format = replace(column, decimal=".", unit="", orders=("",), checks=0)
                if column.form not in NUMERIC_DATE_FORMATS:
                    cell_format = replace(cell_format, form="")
            cells = read_cells(text, cell_format)
            if kind == "string" and column.type in ("integer", "float") and not column.settled:
                is_code = fully_matching(text, CODE)  # In the sample, one would have kept the column as text.
                if cells.needs_wider_type is not None:
                    is_code = is_code | cells.needs_wider_type
                cells.needs_wider_type = is_code

        if cells.needs_wider_type is not None and cells.needs_wider_type.any():
            self.findings.add_evidence(column, text.filter(pa.array(cells.needs_wider_type)))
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
            is_infinite = cells.present & ((cells.values < FIRST_DATE) | (cells.values > LAST_DATE))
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
