"""Reads a range of a CSV file in chunks of whole records, and separates the valid records from the bad ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.kernels import readonly_view
from ...system.errors import DataError
from ..encodings import find_invalid_utf8
from ..options import MAX_COLUMNS, MAX_ROW_BYTES
from ..table import BadRow, FileRange
from .cells import ParsedCells
from .edges import EdgeRow, looks_like_value
from .grammar import COMMENTED, EMPTY, MISPLACED_QUOTE, SPACE, UNCLOSED, VALID, CsvRecords, count_lines, tokenize
from .layout import CsvLayout, row_too_long_error
from .literals import is_among
from .plain_lines import PADDING_BYTES
from .ranges import whole_lines_size


@dataclass(frozen=True)
class AlignedFile:
    """One file of a table, with its columns matched to the table's."""

    layout: CsvLayout
    positions: dict[str, int]  # Where each of the table's columns is in this file. An unnamed one may be absent.
    keys: dict[str, str]  # Its values of the Hive keys.
    has_invalid_utf8: bool
    keeps_empty_rows: bool  # A row of separators alone is a row all the same.


@dataclass(frozen=True)
class PlainChunk:
    """A chunk that the fast path has parsed."""

    groups: dict[ColumnFormat, ParsedCells]  # For each format, the cells of its columns, one column after another.
    lines: np.ndarray


@dataclass(frozen=True)
class TokenizedChunk:
    """A chunk's records, split into cells but not yet parsed."""

    file: AlignedFile
    data: np.ndarray
    records: CsvRecords
    kept: np.ndarray  # The indexes of the records that are valid rows.
    line: int  # Of the first record.
    bad: list[BadRow]  # One with no remedy has no known end, so it cannot be rejected alone.

    def columns(self, names: Sequence[str]) -> pa.BinaryArray:
        """The `cells` of the table's columns with these names. They are empty where the file lacks a column."""
        return self.cells([self.file.positions.get(name, -1) for name in names])

    def cells(self, positions: Sequence[int]) -> pa.BinaryArray:
        """The valid rows' cells, one column after another. Position -1, and any past a row's end, gives empty cells."""
        cells = self.records.cells
        columns = np.array(positions, np.int64)[:, None]
        indexes = columns + self.records.first_cells[self.kept]
        widths = self.records.widths[self.kept]
        if columns.min(initial=0) < 0 or columns.max(initial=0) >= widths.min(initial=MAX_COLUMNS):
            indexes[(columns < 0) | (columns >= widths)] = len(cells)
            cells = pa.concat_arrays([cells, pa.array([b""])])
        return cells.take(indexes.ravel())

    def bad_row(self, record: int, reason: str, remedy: str) -> BadRow:
        """One record as it was written, and where the user finds it."""
        source = self.file.layout.source
        line = self.line + int(self.records.lines[record])
        written = self.data[self.records.starts[record] : self.records.starts[record + 1]].tobytes()
        text = written.decode(errors="backslashreplace").rstrip("\r\n")
        if source.sheet:
            return BadRow(source.name, int(source.sheet.rows(line)), reason, remedy, text, "row")
        return BadRow(source.name, line, reason, remedy, text)


def read_chunks(
    file: AlignedFile,
    file_range: FileRange,
    chunk_bytes: int,
    skipped: dict[str, int],
    fast_path: Callable[[bytearray, int, int], PlainChunk | None] = lambda *_: None,
) -> Iterator[TokenizedChunk | PlainChunk]:
    """Yields each chunk as `fast_path` reads it, or tokenized if that gives up.

    Lines that are no rows are counted in `skipped`. A chunk's `data` is valid only until the next chunk is read.
    """
    source = file.layout.source
    offset = file_range.start
    line = file_range.line
    size = chunk_bytes
    buffer = bytearray()
    with source.open() as stream:
        while offset < file_range.end:
            size = min(size, file_range.end - offset)
            if len(buffer) < size + PADDING_BYTES:
                buffer = bytearray(size + PADDING_BYTES)
            stream.seek(offset)
            if stream.readinto(memoryview(buffer)[:size]) < size:  # type: ignore[attr-defined]
                raise DataError(f"{source.name} shrank while it was read. Run again once nothing writes to it.")
            is_final = offset + size == file_range.end
            lines_size = size if is_final else whole_lines_size(buffer, size)
            plain = lines_size and fast_path(buffer, lines_size, line)
            if plain:
                yield plain
                offset += lines_size
                line += len(plain.lines)
            else:
                data = readonly_view(buffer)[:size]
                records = tokenize(data, file.layout.dialect, is_final)
                if not len(records):  # One record is longer than the chunk.
                    if size >= MAX_ROW_BYTES:
                        raise row_too_long_error(source.name, line, has_open_quote=count_lines(data) > 1)
                    size = min(4 * size, MAX_ROW_BYTES)
                    continue
                yield _classify_records(file, data, records, line, skipped)
                offset += int(records.starts[-1])
                line += int(records.lines[-1])
            size = chunk_bytes


def _find_comments(layout: CsvLayout, data: np.ndarray, records: CsvRecords) -> np.ndarray:
    """Which records are comments. A row like `#ff0000,1` is ruled out without a look in Python."""
    is_comment = records.statuses == COMMENTED
    starts = records.starts[:-1]
    is_unlike_row = (records.widths != len(layout.names)) | (data.take(starts + 1, mode="clip") == SPACE)
    is_one_line = np.diff(records.lines) <= 1
    for record in np.flatnonzero((data[starts] == ord("#")) & is_unlike_row & is_one_line & ~is_comment):
        is_comment[record] = layout.is_comment(EdgeRow(record, 0, [cell.strip() for cell in records.row(record)]))
    return is_comment


def _classify_records(
    file: AlignedFile, data: np.ndarray, records: CsvRecords, line: int, skipped: dict[str, int]
) -> TokenizedChunk:
    """Sorts the records into valid rows, bad rows, and lines that are no rows, which it counts in `skipped`."""
    layout = file.layout
    statuses = records.statuses
    widths = records.widths
    has_right_width = (layout.min_width <= widths) & (widths <= len(layout.names))
    if file.keeps_empty_rows and len(layout.names) > 1:
        statuses = np.where((statuses == EMPTY) & has_right_width & (widths >= 2), VALID, statuses)

    skipped_by_kind = {
        "empty row": statuses == EMPTY,
        "comment line": _find_comments(layout, data, records),
        "repeated header": _find_repeated_headers(layout, records),
    }
    is_row = np.ones(len(records), bool)
    for kind, is_skipped in skipped_by_kind.items():
        if is_skipped.any():
            skipped[kind] = skipped.get(kind, 0) + int(is_skipped.sum())
            is_row &= ~is_skipped

    is_decodable = np.ones(len(records), bool)
    if file.has_invalid_utf8:
        invalid_offsets = find_invalid_utf8(data[: records.starts[-1]])
        is_decodable[np.searchsorted(records.starts, invalid_offsets, "right") - 1] = False

    is_valid = (statuses == VALID) & has_right_width & is_decodable
    chunk = TokenizedChunk(file, data, records, np.flatnonzero(is_row & is_valid), line, [])
    for record in np.flatnonzero(is_row & ~is_valid):
        reason, remedy = _why_invalid(chunk, record, widths[record], is_decodable[record])
        chunk.bad.append(chunk.bad_row(record, reason, remedy))
    return chunk


def _why_invalid(chunk: TokenizedChunk, record: int, width: int, is_decodable: bool) -> tuple[str, str]:
    """Why a record with `width` cells is no valid row, and the remedy."""
    status = chunk.records.statuses[record]
    first_line, next_line = chunk.records.lines[record : record + 2]
    if status == UNCLOSED or (status == MISPLACED_QUOTE and next_line - first_line > 1):
        return "a quote never closes", ""
    if status == MISPLACED_QUOTE:
        remedy = "Double the quotes inside the cell, or set data.escape or data.quote."
        return "a quoted cell has a stray quote in it", remedy
    if not is_decodable:
        encoding = chunk.file.layout.source.encoding.replace("utf", "UTF")
        return f"the text is not {encoding}", "Fix that line, or set data.encoding."
    expected = len(chunk.file.layout.names)
    remedy = "Fix the line, or check data.delimiter."
    if chunk.data[chunk.records.starts[record]] == ord("#"):
        remedy = "Fix the line, or set data.comment to '#'."
    if width < expected:
        remedy += " If its last cells are empty and left off, set data.pad_rows to true."
    return f"{expected} cells expected and {width} found", remedy


def _find_repeated_headers(layout: CsvLayout, records: CsvRecords) -> np.ndarray:
    """Which records are the header again, as in concatenated files."""
    is_header = np.zeros(len(records), bool)
    header = layout.header
    word_positions = [position for position, cell in enumerate(header) if cell and not looks_like_value(cell)]
    if not word_positions or len(header) == 1:
        return is_header
    # One column is compared for all records at once, and only its few matches are compared whole.
    longest = max(word_positions, key=lambda position: (len(header[position]), position))
    candidates = np.flatnonzero((records.widths == len(header)) & (records.statuses == VALID))
    cells = records.cells.take(records.first_cells[candidates] + longest)
    for record in candidates[is_among(cells, (header[longest],), any_case=False)]:
        is_header[record] = tuple(cell.strip() for cell in records.row(record)) == header
    return is_header
