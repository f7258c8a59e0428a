"""Finds where a table's rows end, above any totals and notes."""

import re

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ..options import MAX_ROW_BYTES, ReadOptions
from ..table import TableNeeds
from .edges import AMOUNT, EdgeRow, count_typed, edge_rows, is_known, is_value, say_skipped
from .grammar import tokenize
from .layout import CsvLayout
from .literals import looks_like_value

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|totaal:?|totale:?", re.IGNORECASE)
_NOTE = re.compile(
    r"\W*(sources?|notes?|quelle|generated|exported|created|printed|copyright|end of|total)\b"
    r"|[#*©`\x1a]|\W*\d+ (rows?|records?)\b",
    re.IGNORECASE,
)
_RULE = re.compile(r"[-_=*~─—]{4,}|___|===")


def find_footer(
    file: CsvLayout, start: int, line: int, options: ReadOptions, needs: TableNeeds
) -> tuple[int, list[Note]]:
    """Where the rows end, given a record's `start` and `line` near the end of the file."""
    size = file.source.size
    if size - start > 2 * MAX_ROW_BYTES or options.skip_footer == 0:
        return size, []
    tail = file.source.as_utf8(file.source.read(start), line)
    records = tokenize(readonly_view(tail), file.dialect, True)
    rows = edge_rows(records, tail, range(len(records) - 1, -1, -1))[::-1]
    first = len(rows)
    if options.skip_footer:
        if options.skip_footer > len(rows):
            raise DataError(f"{file.source.name}: data.skip_footer is larger than the last {len(rows)} rows. Lower it.")
        first -= options.skip_footer
    elif len(file.names) > 1:
        first = _last_rule(rows, file, needs)
        for at in range(first - 1, max(first - 20, 0), -1):
            row = rows[at]
            if not row.is_sound or not _may_be_footer(row, rows[:at], file) or is_known(row, file.names, needs):
                break
            if _starts_footer(row, file):
                first = at
    if first == len(rows):
        return size, []
    where = f"{file.source.name}, line {line + records.lines[rows[first].index]:,}"
    note = Note(f"{where}: {say_skipped(rows[first:], 'below')} (data.skip_footer).", warning=True)
    return start + file.source.stored_size(tail[: records.starts[rows[first].index]]), [note]


def _last_rule(rows: list[EdgeRow], file: CsvLayout, needs: TableNeeds) -> int:
    """Where a line like ______ has no row of data below it, whatever the notes there look like; or else the end."""
    first = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        row = rows[at]
        fits = len(row.filled) > 1 and file.least_width <= len(row.cells) and not _TOTAL.fullmatch(row.filled[0])
        if (fits and (not file.typed or count_typed(row, file.typed, True))) or is_known(row, file.names, needs):
            break
        if row.filled == row.cells[:1] and _RULE.fullmatch(row.cells[0]):
            first = at
    return first


def _may_be_footer(row: EdgeRow, above: list[EdgeRow], file: CsvLayout) -> bool:
    if not row.filled:
        return False
    lead = row.filled[0]
    if _TOTAL.fullmatch(lead):
        has_sums = bool(file.typed) or any(map(AMOUNT.match, row.cells))
        return has_sums and not any(lead in other.cells for other in above)
    if looks_like_value(lead) or any(other.cells[0] == lead for other in above):
        return False
    if row.cells[0] and len(row.filled) == 1:
        return True
    fits = max(file.least_width, 2) <= len(row.cells) <= len(file.names)
    is_note = bool(_NOTE.match(lead) or row.after_gap)
    return is_note and not fits and not any(map(is_value, row.cells[2:]))


def _starts_footer(row: EdgeRow, file: CsvLayout) -> bool:
    """Tells a note from a last row that was cut short, or that has only its first cell."""
    lead = row.filled[0]
    is_sentence = " " in lead and (0 in file.typed or (len(row.cells) == 1 and lead.count(" ") > 2))
    return bool(row.after_gap or _NOTE.match(lead) or _TOTAL.fullmatch(lead) or is_sentence)
