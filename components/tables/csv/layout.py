"""How to read one CSV file: its dialect, its columns' names, and where its rows start."""

import codecs
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list, quoted
from ..options import MAX_COLUMNS, MAX_ROW_BYTES, ReadOptions
from ..sources import SourceFile
from ..table import TableNeeds
from . import dialect as dialects
from .edges import EdgeRow, edge_rows, is_known, is_value, say_skipped
from .grammar import CsvRecords, Dialect, count_lines, tokenize
from .header import find_start, find_survey, is_row_below_header, with_answers
from .literals import looks_like_value

_HEAD_BYTES = 1 << 18


@dataclass(frozen=True)
class CsvLayout:
    source: SourceFile
    dialect: Dialect
    names: tuple[str, ...]  # One for each cell of a row, all distinct.
    unnamed: frozenset[str]  # The names that Rowmill made up.
    header: tuple[str, ...]  # The header's cells as written; empty if there is none.
    typed: frozenset[int]  # The columns that seem to hold numbers, dates or booleans.
    start: int  # Where the rows start, and on which line.
    line: int
    skipped_lines: int
    header_rows: int
    least_width: int  # A row may leave off the cells after so many.
    notes: Sequence[Note]


def read_layout(source: SourceFile, options: ReadOptions, needs: TableNeeds) -> CsvLayout | None:
    """How to read one file, or None if it is empty."""
    head, start, delimiter = _head(source, options)
    final = start + len(head) == source.size
    line = 1 + count_lines(readonly_view(source.read(0, start)))
    head = source.as_utf8(head, line)
    dialect = dialects.detect(head, final, options, delimiter)
    records = tokenize(readonly_view(head), dialect, final)
    if len(records) and records.widths.max() > MAX_COLUMNS:
        raise DataError(f"{source.name} has over {MAX_COLUMNS:,} columns, which is the limit. Check data.delimiter.")
    rows = edge_rows(records, head, range(len(records)))
    if not rows:
        if final:
            return None
        has_quote = bool(dialect.quote) and dialect.quote.encode() in head
        raise too_long(source.name, line + int(records.lines[-1]), has_quote)
    unmarked = [row.index for row in rows if not row.is_marked] or [row.index for row in rows]
    width = dialects.commonest_width(records, np.isin(np.arange(len(records)), unmarked))
    body = [row for row in rows if len(row.cells) == width and row.is_sound]
    typed = _typed_columns([row for row in body if not row.is_marked] or body)
    expected = [needs.aliases.get(name, name) for name in needs.trained or needs.labels][:20]
    first, header_rows = find_start(rows, width, typed, options, expected)
    survey = find_survey(rows, first + 1 if options.skip_lines is None else 1, options)
    if survey and not is_row_below_header(rows[survey[0]], rows[survey[0] + 1], needs):
        first, header_rows = survey
    elif header_rows > 1 and options.header is None and is_known(rows[first + 1], rows[first].cells, needs):
        header_rows = 1
    elif not header_rows and options.skip_lines is None:
        numbered = [f"col{at}" for at in range(width)]
        first = next((at for at in range(first) if is_known(rows[at], numbered, needs)), first)
    data = rows[first + header_rows :]
    notes, lines = [], (line + records.lines).tolist()
    if first:
        may_be_rows = needs.trained is not None and not header_rows
        notes.append(Note(f"{source.name}: {say_skipped(rows[:first], 'above')} (data.skip_lines).", may_be_rows))
    for row in rows[first + 1 : first + header_rows]:
        text = f"skipped {quoted(' '.join(row.filled))} as a second header row (data.header)."
        notes.append(Note(f"{source.name}, line {lines[row.index]}: {text}", warning=True))
    if options.comment is None and _has_comments(rows[:first], data, records, head, width, typed):
        dialect = dataclasses.replace(dialect, comment="#")
    header = rows[first].cells if header_rows else []
    top = lines[rows[first].index]
    if header_rows and not rows[first].is_sound:
        fault = "the header has a stray or unclosed quote"
        raise DataError(f"{source.name}, line {top}: {fault}. Mend it, or set data.quote.")
    if options.header is None and sum(map(looks_like_value, header)) * 2 > len(header):
        text = "the first row is taken for a header, though it is mostly values (data.header)."
        notes.append(Note(f"{source.name}: {text}", warning=True))
    given = with_answers(header, rows[first + 1].cells) if survey == (first, header_rows) else header
    given = _fit_header(given, data, width, source.name, notes) if header else [""] * width
    least = _least_width(given, data, width, options)
    if options.pad_rows is None and least < len(given):
        text = (
            f"most rows end before {format_list(map(repr, given[least:]))}, which they leave missing (data.pad_rows)."
        )
        notes.append(Note(f"{source.name}: {text}", warning=all(len(row.cells) < len(given) for row in data)))
    column_names, unnamed = _name_columns(given, source.name, notes)
    begins = rows[first + header_rows - 1].index + 1 if header_rows else rows[first].index
    if needs.trained and not first + header_rows:  # A prediction answers empty rows too.
        begins = 0
    place = (start + source.stored_size(head[: records.starts[begins]]), lines[begins], top - 1, header_rows)
    return CsvLayout(source, dialect, column_names, unnamed, tuple(header), typed, *place, least, notes)


def too_long(name: str, line: int, quoted_cell: bool) -> DataError:
    limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
    if quoted_cell:
        return DataError(
            f"{name}, line {line:,}: a quote never closes within {limit}. "
            "Close it, or set data.quote to none if quotes are ordinary text in this file."
        )
    return DataError(f"{name}, line {line:,}: the row is longer than {limit}. Check that this is a CSV file.")


def _head(source: SourceFile, options: ReadOptions) -> tuple[bytes, int, str | None]:
    """Enough of the file to judge it by, where that starts, and the delimiter of Excel's `sep=` line."""
    head = source.read(0, _HEAD_BYTES)
    while count_lines(readonly_view(head)) < 10 + (options.skip_lines or 0) and len(head) < min(
        source.size, MAX_ROW_BYTES
    ):
        head = source.read(0, 4 * len(head))
    if len(head) < source.size and head.count(b'"') % 2 and b'"' not in head[len(head) // 2 :]:
        head = source.read(0, MAX_ROW_BYTES)  # One quoted cell may be longer than all that was read.
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = re.compile(rb'"?sep=([\t -~])"?[,;]*(\r\n?|\n)', re.IGNORECASE).match(head, start)
    if options.skip_lines:
        breaks = [found.end() for found in itertools.islice(re.finditer(rb"\r\n?|\n", head), options.skip_lines)]
        start = breaks[-1] if len(breaks) == options.skip_lines else len(head)
    elif hint:
        start = hint.end()
    return head[start:], start, hint[1].decode() if hint else None


def _typed_columns(body: list[EdgeRow]) -> frozenset[int]:
    typed = set()
    for index, column in enumerate(zip(*(row.cells for row in body[1:] or body), strict=True)):
        kinds = [kind for cell in column if (kind := is_value(cell)) is not None]
        from_first_value = list(itertools.dropwhile(lambda kind: not kind, kinds))
        leading_text = len(kinds) - len(from_first_value)
        if from_first_value and leading_text <= 3 and sum(from_first_value) > 0.7 * len(from_first_value):
            typed.add(index)
    return frozenset(typed)


def _has_comments(
    above: list[EdgeRow], data: list[EdgeRow], records: CsvRecords, head: bytes, width: int, typed: frozenset[int]
) -> bool:
    """Whether lines that start with # are comments, and not rows whose first cell is a colour or a hashtag."""
    if not data:
        return False
    marked = np.flatnonzero(readonly_view(head)[records.starts[:-1]] == ord("#"))
    rows = [records.row(index) for index in marked[marked >= data[0].index][:200]]
    if not rows:
        return 0 in typed and any(row.is_marked for row in above)
    spreadsheet_error = re.compile(r"#(N/A|[A-Z/0]+[!?])")
    return all(
        not spreadsheet_error.fullmatch(row[0])
        and (len(row) != width or 0 in typed or (row[0].startswith("# ") and not any(row[1:])))
        for row in rows
    )


def _fit_header(header: list[str], data: list[EdgeRow], width: int, file: str, notes: list[Note]) -> list[str]:
    """The names, for as many cells as the rows have if the difference is only in empty or unnamed columns."""
    body = [row for row in data if len(row.cells) == width]
    if re.match(r"#\s+\S", header[0]) and not re.match(r"#\s+of\b", header[0]):  # NumPy's savetxt marks its header.
        header = [header[0][1:].strip(), *header[1:]]
    elif header[0] == "#" and len(header) == width + 1:
        header = header[1:]
    if len(header) > width and not any(header[width:]):
        return header[:width]
    if len(header) < width and body:
        if not any(cell for row in body for cell in row.cells[len(header) :]):
            return header + [""] * (width - len(header))
        # R writes its row names, which are all different, with no name above them.
        leads = [row.cells[0] for row in body]
        is_numbered = leads == [str(at + 1) for at in range(len(leads))]
        is_named = all(leads) and len(set(leads)) == len(leads) and (len(leads) > 1 or not is_value(leads[0]))
        is_throughout = all(len(row.cells) != len(header) or len(row.filled) < 2 for row in data)
        if len(header) == width - 1 and ((is_numbered and len(leads) > 2) or (is_named and is_throughout)):
            text = "the header is one name short, so the first column is taken for row names (data.header)."
            notes.append(Note(f"{file}: {text}", warning=not is_numbered and any(map(is_value, leads))))
            return ["", *header]
    return header


def _least_width(given: list[str], data: list[EdgeRow], width: int, options: ReadOptions) -> int:
    """How few cells a row may have. Some programs write no separators for the empty cells that end a row."""
    if options.pad_rows is not None:
        return 1 if options.pad_rows else len(given)
    widths = Counter(len(row.cells) for row in data)
    short = [size for size, count in widths.items() if size < len(given) and count > 1 and count * 2 > len(data)]
    has_shown_end = widths[len(given)] or (width > 1 and width * 2 >= len(given) and all(given))
    return short[0] if short and has_shown_end else len(given)


def _name_columns(given: list[str], file: str, notes: list[Note]) -> tuple[tuple[str, ...], frozenset[str]]:
    written, taken, chosen, unnamed, renamed = set(given), set[str](), [], set(), []
    for index, cell in enumerate(given):
        name = base = cell or f"col{index}"
        for copy in itertools.count(2):
            if name not in taken and (name == cell or name not in written):
                break
            name = f"{base}_{copy}"
        if not cell:
            unnamed.add(name)
        elif name != cell:
            renamed.append(f"{cell!r} in column {index + 1} is now {name!r}")
        taken.add(name)
        chosen.append(name)
    if renamed:
        notes.append(Note(f"{file}: columns share a name, so {format_list(renamed, 3)}.", warning=True))
    return tuple(chosen), frozenset(unnamed)
