"""Finds where a table's rows end, above any totals and notes."""

import re

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ..options import MAX_ROW_BYTES, ReadOptions
from ..table import TableNeeds
from .edges import (
    AMOUNT_START,
    EdgeRow,
    count_values,
    describe_skipped_rows,
    has_training_category,
    is_value,
    looks_like_value,
    read_edge_rows,
)
from .grammar import tokenize
from .layout import CsvLayout

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|totaal:?|totale:?", re.IGNORECASE)
_NOTE_START = re.compile(
    r"\W*(sources?|notes?|quelle|generated|exported|created|printed|copyright|end of|total)\b"
    r"|[#*©`\x1a]|\W*\d+ (rows?|records?)\b",
    re.IGNORECASE,
)
_HORIZONTAL_RULE = re.compile(r"[-_=*~─—]{4,}|___|===")
_MAX_FOOTER_ROWS = 19  # That are looked at, above the last horizontal rule or the end of the file.


def find_footer(
    layout: CsvLayout, start: int, line: int, options: ReadOptions, needs: TableNeeds
) -> tuple[int, list[Note]]:
    """The offset at which the table's rows end, and a warning if any rows below that are skipped.

    `start` and `line` are those of a record near the end of the file.
    """
    source = layout.source
    if source.size - start > 2 * MAX_ROW_BYTES or options.skip_footer == 0:
        return source.size, []
    tail = source.read(start)
    records = tokenize(readonly_view(tail), layout.dialect, True)
    rows = read_edge_rows(records, tail, range(len(records) - 1, -1, -1))[::-1]
    footer = []
    if options.skip_footer:
        if options.skip_footer > len(rows):
            raise DataError(f"{source.name}: data.skip_footer is larger than the last {len(rows)} rows. Lower it.")
        footer = rows[-options.skip_footer :]
    elif len(layout.names) > 1:
        footer = rows[_footer_start(rows, layout, needs) :]
    if not footer:
        return source.size, []
    first_record = footer[0].index
    where = f"{source.name}, line {line + records.lines[first_record]:,}"
    note = Note(f"{where}: {describe_skipped_rows(footer, 'below')} (data.skip_footer).", warning=True)
    return start + int(records.starts[first_record]), [note]


def _footer_start(rows: list[EdgeRow], layout: CsvLayout, needs: TableNeeds) -> int:
    """The index of the footer's first row among the file's last `rows`; `len(rows)` if there is no footer."""
    rule = _closing_rule(rows, layout, needs)
    first = rule
    for index in reversed(range(max(rule - _MAX_FOOTER_ROWS, 1), rule)):
        row = rows[index]
        may_be_footer = row.is_valid and _may_be_footer(row, rows[:index], layout)
        if not may_be_footer or has_training_category(row, layout.names, needs):
            break
        if _starts_footer(row, layout):
            first = index
    return first


def _closing_rule(rows: list[EdgeRow], layout: CsvLayout, needs: TableNeeds) -> int:
    """The index of the first line like ______ with no data below it, whatever the notes there; else `len(rows)`."""
    rule = len(rows)
    for index in reversed(range(1, len(rows))):
        row = rows[index]
        if _is_data(row, layout) or has_training_category(row, layout.names, needs):
            break
        has_only_first_cell = row.filled == row.cells[:1]
        if has_only_first_cell and _HORIZONTAL_RULE.fullmatch(row.cells[0]):
            rule = index
    return rule


def _is_data(row: EdgeRow, layout: CsvLayout) -> bool:
    if len(row.filled) < 2 or len(row.cells) < layout.min_width or _TOTAL.fullmatch(row.filled[0]):
        return False
    return not layout.typed_columns or count_values(row, layout.typed_columns) > 0


def _may_be_footer(row: EdgeRow, above: list[EdgeRow], layout: CsvLayout) -> bool:
    """Whether the row could be a total or a note, and does not start as the rows `above` it do."""
    if not row.filled:
        return False
    first_cell = row.filled[0]
    if _TOTAL.fullmatch(first_cell):
        has_sums = bool(layout.typed_columns) or any(map(AMOUNT_START.match, row.cells))
        return has_sums and not any(first_cell in other.cells for other in above)
    if looks_like_value(first_cell) or any(other.cells[0] == first_cell for other in above):
        return False
    if row.cells[0] and len(row.filled) == 1:
        return True
    has_table_width = max(layout.min_width, 2) <= len(row.cells) <= len(layout.names)
    is_note = bool(_NOTE_START.match(first_cell) or row.follows_empty_line)
    return is_note and not has_table_width and not any(map(is_value, row.cells[2:]))


def _starts_footer(row: EdgeRow, layout: CsvLayout) -> bool:
    """Tells a note from a last row that was cut short, or that has only its first cell."""
    first_cell = row.filled[0]
    if row.follows_empty_line or _NOTE_START.match(first_cell) or _TOTAL.fullmatch(first_cell):
        return True
    if 0 in layout.typed_columns:  # Two words are a note where a value belongs.
        return " " in first_cell
    return len(row.cells) == 1 and first_cell.count(" ") > 2
