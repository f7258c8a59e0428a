"""Detects how to read one CSV file: its dialect, its columns' names, and where its rows start."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list, quoted
from ..options import MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions
from ..sources import SourceFile
from ..table import TableNeeds
from .dialect import commonest_width, detect_dialect
from .edges import (
    EdgeRow,
    describe_skipped_rows,
    has_training_category,
    is_missing,
    is_value,
    looks_like_value,
    read_edge_rows,
)
from .grammar import CsvRecords, Dialect, count_lines, tokenize
from .header import HeaderPosition, find_header, find_survey_header, is_data_below_header, survey_names

# The layout is detected from this much of the file's start, or more if that has too few lines.
_HEAD_BYTES = 1 << 18
_MIN_HEAD_LINES = 10
_MAX_EXPECTED_NAMES = 20  # Each is looked for in the whole first row.
_MAX_CHECKED_COMMENTS = 200  # They are looked at in Python.
# A column is typed if this share of its cells are values, below a few cells of text that may be titles and names.
_MIN_VALUE_SHARE = 0.7
_MAX_LEADING_TEXTS = 3
_EXCEL_DELIMITER_LINE = re.compile(rb'"?sep=([\t -~])"?[,;]*(\r\n?|\n)', re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # Such as #DIV/0!


@dataclass(frozen=True)
class CsvLayout:
    """How to read one CSV file."""

    source: SourceFile
    dialect: Dialect
    names: tuple[str, ...]  # One for each cell of a row, all distinct.
    unnamed: frozenset[str]  # The names that Rowmill made up.
    header: tuple[str, ...]  # The header's cells as written; empty if there is none.
    typed_columns: frozenset[int]  # Those that seem to hold numbers, dates or booleans.
    start: int  # The offset at which the rows start.
    line: int  # The line on which they start.
    skipped_lines: int  # Above the header.
    header_rows: int
    min_width: int  # A row may leave off the cells after so many.
    notes: Sequence[Note]


@dataclass(frozen=True)
class _Head:
    """The start of a file, below any byte-order mark, `sep=` line and `data.skip_lines`."""

    data: bytes
    offset: int  # In the file.
    dialect: Dialect
    records: CsvRecords
    lines: list[int]  # Of each record and of what follows them, counted from 1 at the top of the file.
    rows: list[EdgeRow]


def read_layout(source: SourceFile, options: ReadOptions, needs: TableNeeds) -> CsvLayout | None:
    """How to read one file, or None if it is empty."""
    head = _read_head(source, options)
    rows = head.rows
    if not rows:
        return None
    width = _table_width(head)
    typed = _typed_columns(rows, width)
    position, is_survey = _locate_header(rows, width, typed, options, needs)
    first = position.first_row
    data_rows = rows[first + position.rows :]
    notes = _header_notes(source.name, head, position, options, needs)

    header: list[str] = []
    given_names = [""] * width
    if position.rows:
        if not rows[first].is_valid:
            where = f"{source.name}, line {head.lines[rows[first].index]}"
            raise DataError(f"{where}: the header has a stray or unclosed quote. Fix it, or set data.quote.")
        header = given_names = rows[first].cells
        if is_survey:
            given_names = survey_names(header, rows[first + 1].cells)
        given_names = _fit_header(given_names, data_rows, width, source.name, notes)
    min_width = _min_width(given_names, data_rows, width, options)
    if options.pad_rows is None and min_width < len(given_names):
        notes.append(_short_rows_note(source.name, given_names, min_width, data_rows))
    column_names, unnamed = _name_columns(given_names, source.name, notes)

    dialect = head.dialect
    if options.comment is None and _has_comments(head, rows[:first], data_rows, width, typed):
        dialect = replace(dialect, comment="#")
    first_record = _first_data_record(rows, position, needs)
    return CsvLayout(
        source,
        dialect,
        column_names,
        unnamed,
        tuple(header),
        typed,
        start=head.offset + int(head.records.starts[first_record]),
        line=head.lines[first_record],
        skipped_lines=head.lines[rows[first].index] - 1,
        header_rows=position.rows,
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
    """The file's start, tokenized in the dialect that it shows. It has no rows only if the file has none."""
    data = _read_head_bytes(source, options)
    is_whole_file = len(data) == source.size
    offset, delimiter = _skip_preamble(data, options)
    first_line = 1 + count_lines(readonly_view(data[:offset]))
    data = data[offset:]
    dialect = detect_dialect(data, is_whole_file, options, delimiter)
    records = tokenize(readonly_view(data), dialect, is_whole_file)
    if len(records) and records.widths.max() > MAX_COLUMNS:
        raise DataError(f"{source.name} has over {MAX_COLUMNS:,} columns, which is the limit. Check data.delimiter.")
    lines = (first_line + records.lines).tolist()
    rows = read_edge_rows(records, data, range(len(records)))
    if not rows and not is_whole_file:
        has_quote = bool(dialect.quote) and dialect.quote.encode() in data
        raise row_too_long_error(source.name, lines[-1], has_quote)
    return _Head(data, offset, dialect, records, lines, rows)


def _read_head_bytes(source: SourceFile, options: ReadOptions) -> bytes:
    """Enough of the file's start to detect its layout."""
    data = source.read(0, _HEAD_BYTES)
    min_lines = _MIN_HEAD_LINES + (options.skip_lines or 0)
    while count_lines(readonly_view(data)) < min_lines and len(data) < min(source.size, MAX_ROW_BYTES):
        data = source.read(0, 4 * len(data))
    ends_in_long_quoted_cell = data.count(b'"') % 2 == 1 and b'"' not in data[len(data) // 2 :]
    if ends_in_long_quoted_cell and len(data) < source.size:
        return source.read(0, MAX_ROW_BYTES)
    return data


def _skip_preamble(data: bytes, options: ReadOptions) -> tuple[int, str | None]:
    """The offset below any byte-order mark, `sep=` line and `data.skip_lines`; and the delimiter that `sep=` gives."""
    offset = 0
    delimiter = None
    if data.startswith(codecs.BOM_UTF8):
        offset = len(codecs.BOM_UTF8)
    delimiter_line = _EXCEL_DELIMITER_LINE.match(data, offset)
    if delimiter_line:
        offset = delimiter_line.end()
        delimiter = delimiter_line[1].decode()
    if options.skip_lines:
        line_breaks = list(itertools.islice(re.finditer(rb"\r\n?|\n", data), options.skip_lines))
        if len(line_breaks) < options.skip_lines:
            return len(data), delimiter
        offset = line_breaks[-1].end()
    return offset, delimiter


def _without_hash_rows(rows: list[EdgeRow]) -> list[EdgeRow]:
    """The rows that cannot be comments; or all of them, if each starts with #."""
    return [row for row in rows if not row.starts_with_hash] or rows


def _table_width(head: _Head) -> int:
    """The commonest number of cells in the first rows."""
    is_counted = np.zeros(len(head.records), bool)
    is_counted[[row.index for row in _without_hash_rows(head.rows)]] = True
    return commonest_width(head.records, is_counted)


def _typed_columns(rows: list[EdgeRow], width: int) -> frozenset[int]:
    """The indexes of the columns that hold mostly numbers, dates or booleans."""
    body = _without_hash_rows([row for row in rows if len(row.cells) == width and row.is_valid])
    if len(body) > 1:  # The first may be the header.
        body = body[1:]
    typed = set()
    for index, column in enumerate(zip(*(row.cells for row in body), strict=True)):
        are_values = [looks_like_value(cell) for cell in column if not is_missing(cell)]
        if True not in are_values:
            continue
        leading_texts = are_values.index(True)
        is_mostly_values = sum(are_values) > _MIN_VALUE_SHARE * (len(are_values) - leading_texts)
        if is_mostly_values and leading_texts <= _MAX_LEADING_TEXTS:
            typed.add(index)
    return frozenset(typed)


def _locate_header(
    rows: list[EdgeRow], width: int, typed: frozenset[int], options: ReadOptions, needs: TableNeeds
) -> tuple[HeaderPosition, bool]:
    """Where the table starts, and whether its header is a survey's.

    In a file to predict for, a row that has one of training's categories is data, however it looks.
    """
    expected = [needs.aliases.get(name, name) for name in needs.trained or needs.labels][:_MAX_EXPECTED_NAMES]
    position = find_header(rows, width, typed, options, expected)
    first = position.first_row
    may_skip_rows = options.skip_lines is None
    survey = find_survey_header(rows, first if may_skip_rows else 0, options)
    if survey and not is_data_below_header(rows[survey.first_row], rows[survey.first_row + 1], needs):
        return survey, True
    has_guessed_units = position.rows > 1 and options.header is None
    if has_guessed_units and has_training_category(rows[first + 1], rows[first].cells, needs):
        position = HeaderPosition(first, 1)
    elif not position.rows and may_skip_rows:
        numbered = [f"col{column}" for column in range(width)]
        for index, row in enumerate(rows[:first]):
            if has_training_category(row, numbered, needs):
                return HeaderPosition(index, 0), False
    return position, position == survey


def _header_notes(
    file_name: str, head: _Head, position: HeaderPosition, options: ReadOptions, needs: TableNeeds
) -> list[Note]:
    """Notes on the rows that are skipped above and below the header, and on a header that looks like data."""
    notes = []
    first = position.first_row
    if first:
        may_be_data = needs.trained is not None and not position.rows
        skipped = describe_skipped_rows(head.rows[:first], "above")
        notes.append(Note(f"{file_name}: {skipped} (data.skip_lines).", warning=may_be_data))
    for row in head.rows[first + 1 : first + position.rows]:
        text = f"skipped {quoted(' '.join(row.filled))} as a second header row (data.header)."
        notes.append(Note(f"{file_name}, line {head.lines[row.index]}: {text}", warning=True))
    if position.rows and options.header is None:
        header = head.rows[first].cells
        if sum(map(looks_like_value, header)) * 2 > len(header):
            text = "the first row is taken for a header, though it is mostly values (data.header)."
            notes.append(Note(f"{file_name}: {text}", warning=True))
    return notes


def _short_rows_note(file_name: str, given_names: list[str], min_width: int, data_rows: list[EdgeRow]) -> Note:
    left_off = format_list(map(repr, given_names[min_width:]))
    are_all_short = all(len(row.cells) < len(given_names) for row in data_rows)
    text = f"most rows end before {left_off}, which they leave missing (data.pad_rows)."
    return Note(f"{file_name}: {text}", warning=are_all_short)


def _first_data_record(rows: list[EdgeRow], position: HeaderPosition, needs: TableNeeds) -> int:
    """The index of the record at which reading starts."""
    if position.rows:
        last_header_row = rows[position.first_row + position.rows - 1]
        return last_header_row.index + 1
    if needs.trained and position.first_row == 0:  # Empty rows at the top get predictions too.
        return 0
    return rows[position.first_row].index


def _has_comments(
    head: _Head, titles: list[EdgeRow], data_rows: list[EdgeRow], width: int, typed: frozenset[int]
) -> bool:
    """Whether lines that start with # are comments, and not rows whose first cell is a colour or a hashtag."""
    if not data_rows:
        return False
    first_bytes = readonly_view(head.data)[head.records.starts[:-1]]
    hash_records = np.flatnonzero(first_bytes == ord("#"))
    among_data = hash_records[hash_records >= data_rows[0].index][:_MAX_CHECKED_COMMENTS]
    if not len(among_data):
        return 0 in typed and any(row.starts_with_hash for row in titles)
    for index in among_data:
        cells = head.records.row(index)
        is_lone_remark = cells[0].startswith("# ") and not any(cells[1:])
        is_unlike_data = len(cells) != width or 0 in typed or is_lone_remark
        if not is_unlike_data or _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return False
    return True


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
    are_names = are_distinct and (len(first_cells) > 1 or not is_value(first_cells[0]))
    some_row_fits_header = any(len(row.cells) == len(header) and len(row.filled) >= 2 for row in data_rows)
    if (are_numbered and len(first_cells) > 2) or (are_names and not some_row_fits_header):
        text = "the header is one name short, so the first column is taken for row names (data.header)."
        notes.append(Note(f"{file_name}: {text}", warning=not are_numbered and any(map(is_value, first_cells))))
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
