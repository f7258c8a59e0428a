"""Reads a span of a CSV file as batches of typed rows.

A chunk of plain lines takes a shortcut. Whatever is unusual about a chunk, from a line break in a cell to a bad cell,
sends it through the tokenizer instead, which knows each row's line.
"""

import codecs
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat, Feature
from ...records.kernels import readonly_view
from ...records.rows import NO_TEXT, Rows, Slots, binary_buffers, gather_cells
from ...system.errors import DataError
from ...system.wording import quoted
from ..options import MAX_COLUMNS, MAX_ROW_BYTES
from ..table import BadRow, FileRange, ReadFindings
from ..utf8 import check_utf8
from .cells import ParsedCells, check_numbers, read_cells
from .grammar import COMMENTED, EMPTY, MISPLACED_QUOTE, UNCLOSED, VALID, CsvRecords, Dialect, count_lines, tokenize
from .layout import CsvLayout, too_long
from .literals import is_among, looks_like_value
from .numbers import NOT_A_NUMBER, read_numbers
from .plain_lines import AS_CELL, AS_FLOAT, AS_INTEGER, NO_MARK, PADDING_BYTES, ParsedLines, parse_lines
from .ranges import whole_lines

_MOST_EVIDENCE = 1000
_USUAL_DELIMITERS = ",;\t|:^~\x01\x1f"  # No number has one.
_QUOTE_REMEDY = "Double the quotes inside the cell, or set data.escape or data.quote."


@dataclass(frozen=True)
class AlignedFile:
    layout: CsvLayout
    positions: dict[str, int]  # Where each of the table's columns is in this file. An unnamed one may be absent.
    has_unsound_bytes: bool
    keeps_empty_rows: bool  # A row of separators alone is a row all the same.


@dataclass(frozen=True)
class TokenizedChunk:
    """The sound rows of a chunk, as cells."""

    data: np.ndarray
    records: CsvRecords
    kept: np.ndarray  # Their indexes among the records.
    line: int
    bad: list[BadRow]

    def cells(self, positions: Sequence[int]) -> pa.BinaryArray:
        """The columns at `positions`, in turn. Position -1, and any past a row's end, gives an empty cell."""
        cells, places = self.records.cells, np.array(positions, np.int64)[:, None]
        indexes = places + self.records.first_cells[self.kept]
        widths = self.records.widths[self.kept]
        if places.min(initial=0) < 0 or places.max(initial=0) >= widths.min(initial=MAX_COLUMNS):
            indexes[(places < 0) | (places >= widths)] = len(cells)
            cells = pa.concat_arrays([cells, pa.array([b""])])
        return cells.take(_arrow_indexes(indexes.ravel()))

    def text(self, record: int) -> str:
        raw = self.data[self.records.starts[record] : self.records.starts[record + 1]].tobytes()
        return raw.decode(errors="backslashreplace").rstrip("\r\n")


def _arrow_indexes(indexes: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(indexes), [None, pa.py_buffer(indexes)])


def read_chunks(
    file: AlignedFile,
    span: FileRange,
    chunk_bytes: int,
    skipped: dict[str, int],
    shortcut: Callable[[bytearray, int, int], Rows | None] | None = None,
) -> Iterator[TokenizedChunk | Rows]:
    """Cuts a span at records. `shortcut` is offered each chunk's whole lines first, with their size and first line."""
    source = file.layout.source
    at, line, wanted, buffer = span.start, span.line, chunk_bytes, bytearray()
    with source.open() as stream:
        while at < span.end:
            wanted = min(wanted, span.end - at)
            if len(buffer) < wanted + PADDING_BYTES:
                buffer = bytearray(wanted + PADDING_BYTES)
            stream.seek(at)
            if stream.readinto(memoryview(buffer)[:wanted]) < wanted:  # type: ignore[attr-defined]
                raise DataError(f"{source.name} shrank while it was read. Run again once nothing writes to it.")
            final, text = at + wanted == span.end, buffer
            if source.code_page:
                buffer[wanted : wanted + PADDING_BYTES] = bytes(PADDING_BYTES)
                text = source.as_utf8(memoryview(buffer)[: wanted + PADDING_BYTES], line)
            size = len(text) - PADDING_BYTES if source.code_page else wanted
            used = size if final else whole_lines(text, size)
            if used and shortcut and (rows := shortcut(text, used, line)) is not None:
                yield rows
                lines = len(rows)
            else:
                data = readonly_view(text)[:size]
                records = tokenize(data, file.layout.dialect, final)
                if not len(records):
                    if wanted >= MAX_ROW_BYTES:
                        raise too_long(source.name, line, count_lines(data) > 1)
                    wanted = min(4 * wanted, MAX_ROW_BYTES)
                    continue
                yield _sort_records(file, data, records, line, skipped)
                used, lines = int(records.starts[-1]), int(records.lines[-1])
            at, line, wanted = at + wanted - source.stored_size(text[used:size]), line + lines, chunk_bytes


def _sort_records(
    file: AlignedFile, data: np.ndarray, records: CsvRecords, line: int, skipped: dict[str, int]
) -> TokenizedChunk:
    layout, findings, widths = file.layout, records.findings, records.widths
    name, width = layout.source.name, len(layout.names)
    if file.keeps_empty_rows and width > 1:
        findings = np.where(
            (findings == EMPTY) & (max(layout.least_width, 2) <= widths) & (widths <= width), VALID, findings
        )
    repeats = _repeated_headers(layout, records)
    kinds = {"empty row": findings == EMPTY, "comment line": findings == COMMENTED, "repeated header": repeats}
    for kind, where in kinds.items():
        if count := int(where.sum()):
            skipped[kind] = skipped.get(kind, 0) + count
    ignored = np.any(list(kinds.values()), axis=0)
    unsound = np.zeros(len(records), bool)
    at = 0
    while file.has_unsound_bytes and (found := check_utf8(data[at : records.starts[-1]])[2]) >= 0:
        record = np.searchsorted(records.starts, at + found, "right") - 1
        unsound[record], at = True, records.starts[record + 1]
    sound = (findings == VALID) & (layout.least_width <= widths) & (widths <= width) & ~unsound
    chunk = TokenizedChunk(data, records, np.flatnonzero(sound & ~ignored), line, [])
    for record in np.flatnonzero(~sound & ~ignored):
        first_line, lines = line + int(records.lines[record]), records.lines[record + 1] - records.lines[record]
        text = chunk.text(record)
        if findings[record] == UNCLOSED or (findings[record] == MISPLACED_QUOTE and lines > 1):
            # Where such a row ends is unknown, so it cannot be rejected alone.
            reason, remedy = "a quote never closes", ""
        elif findings[record] == MISPLACED_QUOTE:
            reason, remedy = "a quoted cell has a stray quote in it", _QUOTE_REMEDY
        elif unsound[record]:
            reason, remedy = "the text is not UTF-8, as the rest of the file is", "Mend it, or set data.encoding."
        else:
            reason = f"{width} cells expected and {widths[record]} found"
            comment = ", or set data.comment to '#'" if text.startswith("#") else ", or check data.delimiter"
            pad = " If its last cells are empty and left off, set data.pad_rows to true." * int(widths[record] < width)
            remedy = f"Mend the line{comment}.{pad}"
        chunk.bad.append(BadRow(name, first_line, reason, remedy, text))
    return chunk


def _repeated_headers(layout: CsvLayout, records: CsvRecords) -> np.ndarray:
    repeats = np.zeros(len(records), bool)
    words = [(len(cell), at) for at, cell in enumerate(layout.header) if cell and not looks_like_value(cell)]
    if not words or len(layout.header) == 1:
        return repeats
    position = max(words)[1]
    candidates = np.flatnonzero((records.widths == len(layout.header)) & (records.findings == VALID))
    cells = records.cells.take(_arrow_indexes(records.first_cells[candidates] + position))
    for record in candidates[is_among(cells, (layout.header[position],), any_case=False)]:
        repeats[record] = tuple(cell.strip() for cell in records.row(record)) == layout.header
    return repeats


@dataclass(frozen=True)
class CsvReader:
    files: list[AlignedFile]
    columns: list[ColumnFormat]
    features: list[Feature]  # The columns, less the empty ones with no name.
    chunk_bytes: int

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.features)

    @cached_property
    def _groups(self) -> dict[ColumnFormat, list[str]]:
        """The columns by spelling: a wide table is read in a few calls, not in one for each column."""
        groups = defaultdict(list)
        for column in self.columns:
            groups[column.spelling].append(column.name)
        return dict(groups)

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        file = self.files[span.file]
        for chunk in read_chunks(file, span, self.chunk_bytes, findings.skipped, self._shortcut(file)):
            yield chunk if isinstance(chunk, Rows) else self.typed(file, chunk, findings)

    def typed(self, file: AlignedFile, chunk: TokenizedChunk, findings: ReadFindings) -> Rows:
        count, name = len(chunk.kept), file.layout.source.name
        lines = chunk.line + chunk.records.lines[chunk.kept]
        read, faults = {}, dict[int, BadRow]()
        for spelling, names in self._groups.items():
            cells = chunk.cells([file.positions.get(column, -1) for column in names])
            result = read_cells(cells, spelling)
            read[spelling] = (result, cells)
            if result.needs_wider_type is not None:
                telling = result.needs_wider_type.reshape(len(names), -1)
                for at in np.flatnonzero(telling.any(axis=1)):
                    seen = findings.evidence.setdefault(names[at], [])
                    places = at * count + np.flatnonzero(telling[at])[: _MOST_EVIDENCE - len(seen)]
                    seen += cells.take(places).to_pylist()
            for cell in () if result.bad is None else np.flatnonzero(result.bad):
                if (row := int(cell) % count) not in faults:
                    reason, remedy = _bad_cell(names[cell // count], cells[cell].as_py(), spelling)
                    faults[row] = BadRow(name, int(lines[row]), reason, remedy, chunk.text(chunk.kept[row]))
        for bad in sorted([*chunk.bad, *faults.values()], key=lambda bad: bad.line):
            if not bad.remedy:
                raise DataError(
                    f"{name}, line {bad.line:,}: {bad.reason}. Close it, set data.escape if quotes are escaped, "
                    "or set data.quote to none if they are ordinary text."
                )
            findings.reject(bad)
        rows = self._assemble(read, lines)
        return rows.take(np.delete(np.arange(count), list(faults))) if faults else rows

    def _shortcut(self, file: AlignedFile) -> Callable[[bytearray, int, int], Rows | None] | None:
        layout, dialect = file.layout, file.layout.dialect
        is_absent = any(column.name not in file.positions for column in self.columns)
        is_read_twice = len(set(file.positions.values())) < len(file.positions)
        is_unusual = dialect.delimiter not in _USUAL_DELIMITERS or dialect.quote not in ("", '"', "'")
        if is_unusual or dialect.skip_spaces or file.has_unsound_bytes or is_absent or is_read_twice:
            return None
        marks = [mark.encode() for mark in (dialect.escape, dialect.comment) if mark not in ("", dialect.quote)]
        if layout.header and not any(_betrays_header(column, file) for column in self.columns):
            word = max(layout.header, key=lambda cell: (not looks_like_value(cell), len(cell)))
            marks.append(max(word.split(dialect.quote or "\n"), key=len).encode())
        plan, totals, runs = np.zeros((len(layout.names), 3), np.int64), Counter[int](), {}
        for spelling, names in self._groups.items():
            how, first = _way_to_read(spelling), totals[_way_to_read(spelling)]
            decimal = NO_MARK if spelling.decimal in ("", dialect.delimiter) else ord(spelling.decimal)
            for slot, name in enumerate(names, first):
                plan[file.positions[name]] = how, slot, decimal
            totals[how] += len(names)
            runs[spelling] = slice(first, totals[how])

        def read_lines(buffer: bytearray, size: int, line: int) -> Rows | None:
            has_mark = buffer.find(b"\xef", 0, size) >= 0 and buffer.find(codecs.BOM_UTF8, 0, size) >= 0
            if has_mark or any(buffer.find(mark, 0, size) >= 0 for mark in marks):
                return None
            if not (parsed := parse_lines(data := readonly_view(buffer), size, dialect, plan)):
                return None
            read = {spelling: _read_run(data, parsed, plan, spelling, run, dialect) for spelling, run in runs.items()}
            if any(
                where is not None and where.any()
                for own, _ in read.values()
                for where in (own.bad, own.needs_wider_type)
            ):
                return None
            rows = self._assemble(read, np.arange(line, line + parsed.floats.shape[1]))
            return None if _may_have_empty_row(rows) else rows

        return read_lines

    @cached_property
    def _places(self) -> dict[ColumnFormat, tuple[str, list[int]]]:
        """For each group that is kept, its kind and its slots."""
        places = {}
        for spelling, names in self._groups.items():
            if kept := [name for name in names if name in self.slots.by_name]:
                places[spelling] = (self.slots.by_name[kept[0]].kind, [self.slots[name].start for name in kept])
        return places

    def _assemble(self, read: dict[ColumnFormat, tuple[ParsedCells, pa.Array]], lines: np.ndarray) -> Rows:
        count = len(lines)

        def gather(kind: str, part: str, dtype: type) -> np.ndarray:
            groups = [(spelling, slots) for spelling, (own, slots) in self._places.items() if own == kind]
            if len(groups) == 1 and groups[0][0].type != "empty":
                return getattr(read[groups[0][0]][0], part).reshape(len(groups[0][1]), count)
            whole: np.ndarray = np.empty((self.slots.totals[kind], count), dtype)
            for spelling, slots in groups:
                whole[slots] = getattr(read[spelling][0], part)[: len(slots) * count].reshape(len(slots), count)
            return whole

        texts = {spelling: slots for spelling, (kind, slots) in self._places.items() if kind == "bytes"}
        if len(texts) > 1:
            order = sorted((slot, at, key) for key in texts for at, slot in enumerate(texts[key]))
            cells = pa.concat_arrays([read[key][1].slice(at * count, count) for _, at, key in order])
        else:
            cells = next((read[spelling][1] for spelling in texts), NO_TEXT)
        ints = gather("int64", "values", np.int64), gather("int64", "present", bool)
        return Rows(gather("float", "values", np.float64), *ints, cells, gather("bytes", "present", bool), lines)


def _way_to_read(column: ColumnFormat) -> int:
    return (
        AS_CELL if column.unit or column.form else {"float": AS_FLOAT, "integer": AS_INTEGER}.get(column.type, AS_CELL)
    )


def _read_run(
    data: np.ndarray, parsed: ParsedLines, plan: np.ndarray, spelling: ColumnFormat, run: slice, dialect: Dialect
) -> tuple[ParsedCells, pa.Array]:
    """The columns of one spelling, which have this `run` of slots."""

    def cells_at(spans: np.ndarray) -> pa.Array:
        cells = gather_cells(data, spans)
        return pc.replace_substring(cells, dialect.quote * 2, dialect.quote) if parsed.has_doubled_quotes else cells

    if (how := _way_to_read(spelling)) == AS_CELL:
        return read_cells(cells := cells_at(parsed.spans[run]), spelling), cells
    values = (parsed.floats if how == AS_FLOAT else parsed.ints)[run]
    found = ParsedCells(values.ravel(), np.empty(0, bool) if how == AS_FLOAT else parsed.has_int[run].ravel())
    ways, slots, _ = plan[parsed.odd[:, 2]].T
    if (is_own := (ways == how) & (run.start <= slots) & (slots < run.stop)).any():
        odd = read_cells(cells_at(parsed.odd[is_own, :2]), spelling)
        if any(where is not None and where.any() for where in (odd.bad, odd.needs_wider_type)):
            return odd, NO_TEXT
        places = (slots[is_own] - run.start) * values.shape[1] + parsed.odd[is_own, 3]
        found.values[places] = odd.values
        if how == AS_INTEGER:
            found.present[places] = odd.present
    return check_numbers(found, spelling), NO_TEXT


def _betrays_header(column: ColumnFormat, file: AlignedFile) -> bool:
    """Whether a repeated header would be a bad cell in this column, and so need no search of its own."""
    cell = (*file.layout.header, "")[min(file.positions[column.name], len(file.layout.header))]
    return column.type != "text" and not looks_like_value(cell) and cell.lower() not in column.missing


def _may_have_empty_row(rows: Rows) -> bool:
    unproved = ~rows.has_int.any(axis=0)
    if unproved.any():
        unproved &= np.isnan(rows.floats).all(axis=0)
    if unproved.any() and len(rows.texts):
        offsets, data = binary_buffers(rows.texts)
        starts_with_ink = data.take(offsets[:-1], mode="clip") > 32 if len(data) else False
        unproved &= ~(rows.has_text.ravel() & starts_with_ink).reshape(-1, len(rows)).any(axis=0)
    return bool(unproved.any())


def _bad_cell(name: str, cell: bytes, column: ColumnFormat) -> tuple[str, str]:
    remedy = "Mend the cell, list it in data.missing, or set the column's type in data.columns."
    if (
        column.type == "float"
        and read_numbers(pa.array([cell]), column.decimal, column.unit).findings[0] != NOT_A_NUMBER
    ):
        return f"in column {name!r}, {quoted(cell)} is too large for a float32", remedy
    return f"in column {name!r}, {quoted(cell)} is not {column.expected}", remedy
