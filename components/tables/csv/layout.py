"""Detects how to read one CSV file: its dialect, its columns' names, and where its rows start."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ..encodings import is_utf8
from ..options import MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions
from ..renaming import new_names
from ..sources import SourceFile
from ..table import TableNeeds
from .dialect import body_width, detect_dialect, is_markup
from .edges import EdgeRow, TableBody, find_body, looks_like_value, quote_rows, read_edge_rows
from .grammar import CsvRecords, Dialect, count_lines, tokenize
from .header import HeaderSearch

# The layout is detected from this much of the file's start, or more if that has too few lines.
_HEAD_BYTES = 1 << 18
_MIN_HEAD_LINES = 10
_EXCEL_DELIMITER_LINE = re.compile(rb'"?sep=([\t -~])"?[,;]*(\r\n?|\n)', re.IGNORECASE)


@dataclass(frozen=True)
class CsvLayout:
    """How to read one CSV file."""

    source: SourceFile
    dialect: Dialect
    names: tuple[str, ...]  # One for each cell of a row, all distinct, after `data.rename`.
    unnamed: frozenset[str]  # The names that Rowmill made up.
    header: tuple[str, ...]  # The header's cells as written; empty if there is none.
    body: TableBody
    finds_comments: bool  # No setting says what a comment is, so each line that starts with # is looked at.
    start: int  # The offset at which the rows start.
    line: int  # The line on which they start.
    skipped_lines: int  # Above the header.
    header_rows: int
    min_width: int  # A row may leave off the cells after so many.
    notes: Sequence[Note]

    def has_row_width(self, row: EdgeRow) -> bool:
        """Whether it has as many cells as a row may have."""
        return self.min_width <= len(row.cells) <= len(self.names)

    def is_comment(self, row: EdgeRow) -> bool:
        """Whether a line that starts with # is a comment. The answer is the same wherever the line lies."""
        return self.finds_comments and self.body.is_comment(row, self.has_row_width(row))


@dataclass(frozen=True)
class _Head:
    """The start of a file, below any byte-order mark, `sep=` line and `data.skip_lines`."""

    data: bytes
    offset: int  # In the file.
    line: int  # Counted from 1 at the top of the file.
    dialect: Dialect
    records: CsvRecords


def read_layout(source: SourceFile, options: ReadOptions, needs: TableNeeds) -> CsvLayout | None:
    """How to read one file, or None if it is empty."""
    head = _read_head(source, options)
    records = head.records
    width = body_width(records, head.data)
    rows = read_edge_rows(records, range(len(records)), head.line, width, options.missing)
    if not rows and head.offset + len(head.data) < source.size:
        has_quote = bool(head.dialect.quote) and head.dialect.quote.encode() in head.data
        raise row_too_long_error(source.name, head.line + int(records.lines[-1]), has_quote)
    if not rows:
        return None
    body = find_body(rows, width)
    if options.comment is None:
        rows = _without_comments(rows, body, head)
    header_rows, given_names = HeaderSearch(rows, body, source, options, needs).find()
    top = rows[header_rows.start]
    data_rows = rows[header_rows.stop :]
    notes = _header_notes(source, rows, header_rows)

    header: tuple[str, ...] = ()
    first_record = top.index
    if header_rows:
        where = source.where(top.line)
        if not top.is_valid:
            raise DataError(f"{where}: the header has a stray or unclosed quote. Fix it, or set data.quote.")
        header = tuple(top.cells)
        given_names = _fit_header(given_names, data_rows, width, source.name, notes)
        first_record = rows[header_rows[-1]].index + 1
        if not is_utf8(head.data[records.starts[top.index] : records.starts[first_record]]):
            raise DataError(f"{where}: the header is not {source.encoding}. Fix it, or set data.encoding.")
    elif needs.trained and not header_rows.start:  # Empty rows at the top get predictions too.
        first_record = 0
    given_names = given_names or [""] * width
    min_width = _min_width(given_names, data_rows, width, options)
    if options.pad_rows is None and min_width < len(given_names):
        left_off = format_list(map(repr, given_names[min_width:]))
        text = f"{source.name}: most rows end before {left_off}, which they leave missing (data.pad_rows)."
        notes.append(Note(text, warning=all(len(row.cells) < len(given_names) for row in data_rows)))
    column_names, unnamed = _name_columns(given_names, source.name, notes)
    renamed = new_names(column_names, options.rename, source.name)
    return CsvLayout(
        source,
        head.dialect,
        tuple(renamed.values()),
        frozenset(renamed[name] for name in unnamed),
        header,
        body,
        finds_comments=options.comment is None,
        start=head.offset + int(records.starts[first_record]),
        line=head.line + int(records.lines[first_record]),
        skipped_lines=top.line - 1,
        header_rows=len(header_rows),
        min_width=min_width,
        notes=notes,
    )


def row_too_long_error(name: str, line: int, has_open_quote: bool) -> DataError:
    """The error for a row of the file `name` that is longer than `MAX_ROW_BYTES`."""
    limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
    if has_open_quote:
        return DataError(
            f"{name}, line {line:,}: a quote never closes within {limit}. "
            "Close it, or set data.quote to none if quotes are ordinary text in this file."
        )
    return DataError(f"{name}, line {line:,}: the row is longer than {limit}. Check that this is a CSV file.")


def _read_head(source: SourceFile, options: ReadOptions) -> _Head:
    """Enough of the file's start to detect its layout, tokenized in the dialect that it shows."""
    data = source.read(0, _HEAD_BYTES)
    skip_lines = options.skip_lines or 0
    while count_lines(readonly_view(data)) < _MIN_HEAD_LINES + skip_lines:
        if len(data) >= min(source.size, MAX_ROW_BYTES):
            break
        data = source.read(0, 4 * len(data))
    ends_in_long_quoted_cell = data.count(b'"') % 2 == 1 and b'"' not in data[len(data) // 2 :]
    if ends_in_long_quoted_cell:
        data = source.read(0, MAX_ROW_BYTES)
    is_whole_file = len(data) == source.size

    rest = data.removeprefix(codecs.BOM_UTF8)
    delimiter = None
    delimiter_line = _EXCEL_DELIMITER_LINE.match(rest)
    if delimiter_line:
        delimiter = delimiter_line[1].decode()
        rest = rest[delimiter_line.end() :]
    if skip_lines:
        rest = b"".join(data.splitlines(keepends=True)[skip_lines:])
    offset = len(data) - len(rest)

    if source.sheet:
        dialect = Dialect(comment=(options.comment or "").replace("none", ""))
    elif not options.delimiter and is_markup(rest):
        raise DataError(f"{source.name} is an HTML or XML file. Save the table as CSV, or as a real workbook.")
    else:
        dialect = detect_dialect(rest, is_whole_file, options, delimiter)
    records = tokenize(readonly_view(rest), dialect, is_whole_file)
    if len(records) and records.widths.max() > MAX_COLUMNS:
        raise DataError(f"{source.name} has over {MAX_COLUMNS:,} columns, which is the limit. Check data.delimiter.")
    return _Head(rest, offset, 1 + count_lines(readonly_view(data[:offset])), dialect, records)


def _without_comments(rows: list[EdgeRow], body: TableBody, head: _Head) -> list[EdgeRow]:
    """The rows that are no comments. The last comment at the top stays if it has a name for each column."""

    def is_comment(row: EdgeRow) -> bool:
        starts_with_hash = head.data[head.records.starts[row.index]] == ord("#")
        return starts_with_hash and body.is_comment(row, len(row.cells) == body.width)

    leading = list(itertools.takewhile(is_comment, rows))
    kept = [row for row in rows if not is_comment(row)]
    if leading and len(set(leading[-1].filled) - {"#"}) == body.width and not (kept and body.foreign(kept[0])):
        return [leading[-1], *kept]
    return kept or rows


def _header_notes(source: SourceFile, rows: list[EdgeRow], header_rows: range) -> list[Note]:
    """Notes on the rows that are skipped above and below the header's first."""
    notes = []
    above = rows[: header_rows.start]
    if above:
        text = f"skipped {counted(len(above), 'row')} above the table: {quote_rows(above)}"
        notes.append(Note(f"{source.name}: {text} (data.skip_lines)."))
    further = rows[header_rows.start + 1 : header_rows.stop]
    if further:
        verdict = "is no data, but a second header row"
        if len(further) > 1:
            verdict = "are no data, but further header rows"
        notes.append(Note(f"{source.where(further[0].line)}: {quote_rows(further)} {verdict} (data.header)."))
    return notes


def _fit_header(
    header: list[str], data_rows: list[EdgeRow], width: int, file_name: str, notes: list[Note]
) -> list[str]:
    """The names, for as many cells as the rows have if the difference is only in empty or unnamed columns."""
    if re.match(r"#\s+\S", header[0]) and not re.match(r"#\s+of\b", header[0]):  # NumPy's savetxt marks its header.
        header = [header[0][1:].strip(), *header[1:]]
    elif header[0] == "#" and len(header) == width + 1:
        header = header[1:]
    if len(header) > width and not any(header[width:]):
        return header[:width]
    full_rows = [row for row in data_rows if len(row.cells) == width]
    if len(header) >= width or not full_rows:
        return header
    if not any(any(row.cells[len(header) :]) for row in full_rows):
        return header + [""] * (width - len(header))
    if len(header) < width - 1:
        return header

    # R writes its row names, which are all different, with no name above them.
    first_cells = [row.cells[0] for row in full_rows]
    are_numbered = first_cells == [str(number + 1) for number in range(len(first_cells))]
    are_distinct = all(first_cells) and len(set(first_cells)) == len(first_cells)
    are_names = are_distinct and (len(first_cells) > 1 or not looks_like_value(first_cells[0]))
    some_row_fits_header = any(len(row.cells) == len(header) and len(row.filled) >= 2 for row in data_rows)
    if (are_numbered and len(first_cells) > 2) or (are_names and not some_row_fits_header):
        notes.append(Note(f"{file_name}: the header is one name short, so the first column is taken for row names."))
        return ["", *header]
    return header


def _min_width(given_names: list[str], data_rows: list[EdgeRow], width: int, options: ReadOptions) -> int:
    """How few cells a row may have. Some programs write no separators for the empty cells that end a row."""
    full_width = len(given_names)
    if options.pad_rows:
        return 1
    if options.pad_rows is not None or not data_rows:
        return full_width
    rows_by_width = Counter(len(row.cells) for row in data_rows)
    usual_width, usual_rows = rows_by_width.most_common(1)[0]
    are_most_short = usual_width < full_width and usual_rows > 1 and usual_rows * 2 > len(data_rows)
    is_header_plausible = width > 1 and width * 2 >= full_width and all(given_names)
    if are_most_short and (rows_by_width[full_width] or is_header_plausible):
        return usual_width
    return full_width


def _name_columns(given_names: list[str], file_name: str, notes: list[Note]) -> tuple[tuple[str, ...], frozenset[str]]:
    """A distinct name for each column, and those of the names that stand for an empty one: `col0`, `col1`."""
    in_header = set(given_names)
    chosen: dict[str, None] = {}  # An ordered set.
    unnamed = set()
    renamed = []
    for index, given in enumerate(given_names):
        name = stem = given or f"col{index}"
        copy_number = 2
        while name in chosen or (name != given and name in in_header):
            name = f"{stem}_{copy_number}"
            copy_number += 1
        chosen[name] = None
        if not given:
            unnamed.add(name)
        elif name != given:
            renamed.append(f"{given!r} in column {index + 1} is now {name!r}")
    if renamed:
        notes.append(Note(f"{file_name}: columns share a name, so {format_list(renamed, 3)}.", warning=True))
    return tuple(chosen), frozenset(unnamed)
