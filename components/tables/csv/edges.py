"""The rows near a file's start or end, as text, and the questions that are asked of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...system.wording import counted, format_list, quoted
from .. import names
from ..table import TableNeeds
from .grammar import COMMENTED, EMPTY, VALID, CsvRecords
from .literals import TYPED_MISSING, looks_like_value

AMOUNT = re.compile(r"[-$€£]?\d")  # How a number with a unit, a duration or a month starts.


@dataclass(frozen=True)
class EdgeRow:
    index: int  # Among the records.
    cells: list[str]
    after_gap: bool
    is_marked: bool  # It starts with #.
    is_sound: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def is_known(row: EdgeRow, columns: Sequence[str], needs: TableNeeds) -> bool:
    """Whether the row fits the table, and has a category that training saw in the same column."""
    cells = dict(zip(columns, row.cells, strict=False)) if len(row.cells) == len(columns) else {}
    return any(cells[found] in seen for name, seen in needs.known.items() if (found := names.find(name, cells)))


def say_skipped(rows: list[EdgeRow], side: str) -> str:
    shown = format_list((quoted(" ".join(row.filled)) for row in rows), 3)
    return f"skipped {counted(len(rows), 'row')} {side} the table: {shown}"


def edge_rows(records: CsvRecords, data: bytes, indexes: range) -> list[EdgeRow]:
    """The first records with something in them, as many as are quick to look at."""
    rows: list[EdgeRow] = []
    cells = 0
    for index in indexes:
        if records.findings[index] in (EMPTY, COMMENTED):
            continue
        after_gap = index > 0 and records.findings[index - 1] == EMPTY
        is_marked = data[records.starts[index]] == ord("#")
        is_sound = records.findings[index] == VALID
        rows.append(EdgeRow(index, [cell.strip() for cell in records.row(index)], after_gap, is_marked, is_sound))
        cells += len(rows[-1].cells)
        if len(rows) >= 400 or (len(rows) >= 12 and cells > 20_000):
            break
    return rows


def is_value(cell: str) -> bool | None:
    """True for a number, date or boolean, False for other text, None for nothing."""
    return None if cell.lower() in TYPED_MISSING else looks_like_value(cell)


def count_typed(row: EdgeRow, typed: frozenset[int], values: bool) -> int:
    """How many of a row's cells in typed columns are values, or are text."""
    return sum(is_value(cell) is values for index, cell in enumerate(row.cells) if index in typed)
