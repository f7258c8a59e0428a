"""Reads a range of a CSV file as batches of typed rows.

A chunk of plain lines takes a fast path. Whatever is unusual about a chunk, from a line break in a cell to a bad cell,
sends it through the tokenizer instead, which knows each row's line.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows, Slots
from ...system.errors import DataError
from ...system.wording import quoted
from ..table import BadRow, FileRange, ReadFindings
from .cells import ParsedCells, read_cells
from .chunks import AlignedFile, PlainChunk, TokenizedChunk, read_chunks
from .fast_path import FastPath
from .numbers import read_numbers


@dataclass(frozen=True)
class CsvReader:
    """The `TableReader` of a `CsvTable`."""

    files: list[AlignedFile]
    columns: list[ColumnFormat]  # Those in the files.
    keys: list[ColumnFormat]  # Those from the names of Hive folders.
    features: list[Feature]  # All of them, less the empty ones with no name.
    chunk_bytes: int

    @cached_property
    def slots(self) -> Slots:
        """The features of the rows that it reads."""
        return Slots(self.features)

    @cached_property
    def _groups(self) -> dict[ColumnFormat, list[str]]:
        """The columns' names by format. Each group is parsed at once, so that a wide table takes only a few calls."""
        groups = defaultdict(list)
        for column in self.columns:
            groups[replace(column, name="")].append(column.name)
        return dict(groups)

    @cached_property
    def _slots_by_kind(self) -> dict[str, dict[ColumnFormat, list[int]]]:
        """For each array of `Rows`, the groups and keys that go into it, and the slots of their columns."""
        slots_by_kind: dict[str, dict[ColumnFormat, list[int]]] = {"float": {}, "int64": {}, "bytes": {}}
        for group, names in (self._groups | {key: [key.name] for key in self.keys}).items():
            kept = [name for name in names if name in self.slots.by_name]
            if kept:
                kind = self.slots.by_name[kept[0]].kind
                slots_by_kind[kind][group] = [self.slots[name].start for name in kept]
        return slots_by_kind

    def read(self, file_range: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        """The range's valid rows, one batch for each chunk. All else goes to `findings`."""
        file = self.files[file_range.file]
        fast_path = FastPath(file, self._groups)
        for chunk in read_chunks(file, file_range, self.chunk_bytes, findings.skipped, fast_path.read):
            if isinstance(chunk, PlainChunk):
                yield self._assemble(file, chunk.groups, chunk.lines)
            else:
                yield self.parse(chunk, findings)

    def parse(self, chunk: TokenizedChunk, findings: ReadFindings) -> Rows:
        """Parses a chunk's cells by their columns' formats. Rows with a bad cell are rejected through `findings`."""
        file = chunk.file
        row_count = len(chunk.kept)
        groups = {}
        bad_rows: dict[int, BadRow] = {}
        for group, names in self._groups.items():
            cells = chunk.columns(names)
            parsed = groups[group] = read_cells(cells, group)
            if parsed.needs_wider_type is not None:
                is_evidence = parsed.needs_wider_type.reshape(len(names), row_count)
                for column in np.flatnonzero(is_evidence.any(axis=1)):
                    marked = cells.take(column * row_count + np.flatnonzero(is_evidence[column]))
                    findings.add_evidence(replace(group, name=names[column]), marked)
            if parsed.bad is None:
                continue
            for index in np.flatnonzero(parsed.bad):
                column, row = divmod(int(index), row_count)
                if row not in bad_rows:
                    reason = _bad_cell_reason(names[column], cells[index].as_py(), group)
                    remedy = "Fix the cell, list it in data.missing, or set the column's type in data.columns."
                    bad_rows[row] = chunk.bad_row(chunk.kept[row], reason, remedy)
        for bad in sorted([*chunk.bad, *bad_rows.values()], key=lambda bad: bad.line):
            if not bad.remedy:
                raise DataError(
                    f"{bad.file}, line {bad.line:,}: {bad.reason}. Close it, set data.escape if quotes are escaped, "
                    "or set data.quote to none if they are ordinary text."
                )
            findings.reject(bad)
        rows = self._assemble(file, groups, chunk.line + chunk.records.lines[chunk.kept])
        if bad_rows:
            return rows.take(np.delete(np.arange(row_count), list(bad_rows)))
        return rows

    def _assemble(self, file: AlignedFile, groups: dict[ColumnFormat, ParsedCells], lines: np.ndarray) -> Rows:
        """Puts the groups' columns and the file's keys in the order of the slots."""
        row_count = len(lines)
        groups = groups | {key: _repeat_key(file, key, row_count) for key in self.keys}
        values = {group: parsed.values for group, parsed in groups.items()}
        present = {group: parsed.present for group, parsed in groups.items()}
        if file.layout.source.sheet:
            lines = file.layout.source.sheet.rows(lines)
        return Rows(
            self._stack(values, "float", np.float64, row_count),
            self._stack(values, "int64", np.int64, row_count),
            self._stack(present, "int64", bool, row_count),
            self._stack_texts(groups, row_count),
            self._stack(present, "bytes", bool, row_count),
            lines,
        )

    def _stack(self, arrays: dict[ColumnFormat, np.ndarray], kind: str, dtype: type, row_count: int) -> np.ndarray:
        """One matrix with the shape (slots, rows), from the flat arrays of the groups of one `kind`."""
        slots_by_group = self._slots_by_kind[kind]
        if len(slots_by_group) == 1:  # It needs no copy.
            ((group, slots),) = slots_by_group.items()
            return arrays[group][: len(slots) * row_count].reshape(len(slots), row_count)
        matrix: np.ndarray = np.empty((self.slots.totals[kind], row_count), dtype)
        for group, slots in slots_by_group.items():  # A group of empty columns may have fewer slots than columns.
            matrix[slots] = arrays[group][: len(slots) * row_count].reshape(len(slots), row_count)
        return matrix

    def _stack_texts(self, groups: dict[ColumnFormat, ParsedCells], row_count: int) -> pa.Array:
        """The cells of all text columns, one slot after another."""
        slots_by_group = self._slots_by_kind["bytes"]
        if len(slots_by_group) == 1:
            return groups[next(iter(slots_by_group))].texts
        cells_by_slot = {}
        for group, slots in slots_by_group.items():
            for column, slot in enumerate(slots):
                cells_by_slot[slot] = groups[group].texts.slice(column * row_count, row_count)
        return pa.concat_arrays([NO_TEXT, *(cells_by_slot[slot] for slot in sorted(cells_by_slot))])


def _repeat_key(file: AlignedFile, key: ColumnFormat, row_count: int) -> ParsedCells:
    """The file's value of a Hive key, for each row."""
    cell = pa.array([file.keys[key.name]], pa.binary())
    parsed = read_cells(cell, replace(key, settled=True))
    if parsed.bad is not None and parsed.bad.any():
        raise DataError(
            f"{file.layout.source.name}: its folder gives {key.name!r} the value {quoted(cell[0].as_py())}, which is "
            f"not {key.expected}. Rename the folder, list the value in data.missing, or set the column's type in "
            "data.columns."
        )
    texts = pa.repeat(cell[0], row_count * len(parsed.texts))
    return ParsedCells(parsed.values.repeat(row_count), parsed.present.repeat(row_count), texts=texts)


def _bad_cell_reason(name: str, cell: bytes, column: ColumnFormat) -> str:
    if column.type == "float" and read_numbers(pa.array([cell]), column.decimal, column.unit).is_number[0]:
        return f"in column {name!r}, {quoted(cell)} is too large for a float32"
    return f"in column {name!r}, {quoted(cell)} is not {column.expected}"
