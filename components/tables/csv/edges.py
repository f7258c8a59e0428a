"""The rows near a file's start or end, as text, for finding its header and footer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...system.wording import counted, format_list, quoted
from .. import names
from ..table import TableNeeds
from .grammar import COMMENTED, EMPTY, VALID, CsvRecords
from .literals import FALSE, MAX_VALUE_LENGTH, TRUE, TYPED_MISSING, UNIT_SIGN

AMOUNT_START = re.compile(r"[-$€£]?\d")  # How a number with a unit, a duration or a month starts.

_UNIT = rf"({UNIT_SIGN.pattern})?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME_OF_DAY = r"([t, :]+\d[-+\d:., a-z]*)?"
_VALUE_PATTERNS = (
    rf"[-+−(]?\s?{_UNIT}\s?[-−]?(\d[\d.,'’\s]*|[.,]\d+)(e[-+]?\d+)?\s?{_UNIT}[-)]?",  # A number.
    r"[-+]?inf(inity)?",
    rf"\d+[-/.]\d+[-/.]\d+{_TIME_OF_DAY}",  # Three groups of digits, as in a timestamp or a phone number.
    # A date that names its month. One that the date reader does not take is no header either.
    rf"([a-z]+,? )?(\d+[-/ ]?{_MONTH}[-/ ,]*\d+|{_MONTH} \d+[a-z]*,? \d+){_TIME_OF_DAY}",
    r"\d+:\d\d[\d:.]*( ?[ap]m)?",  # A time or a duration.
    *TRUE,
    *FALSE,
)
_VALUE = re.compile("|".join(_VALUE_PATTERNS), re.IGNORECASE)

# Rows are looked at in Python, so only this many. A wide table stops earlier, once it has the minimum.
_MAX_ROWS = 400
_MAX_CELLS = 20_000
_MIN_ROWS = 12


@dataclass(frozen=True)
class EdgeRow:
    """A record that is neither empty nor a comment."""

    index: int  # Among the records.
    cells: list[str]  # Without the spaces around them.
    follows_empty_line: bool
    starts_with_hash: bool
    is_valid: bool  # Its quotes are in order.

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


def read_edge_rows(records: CsvRecords, data: bytes, indexes: range) -> list[EdgeRow]:
    """The first few hundred rows among the records at `indexes`, in that order. `data` is the records' bytes."""
    rows: list[EdgeRow] = []
    cell_count = 0
    for index in indexes:
        if records.statuses[index] in (EMPTY, COMMENTED):
            continue
        row = EdgeRow(
            index,
            [cell.strip() for cell in records.row(index)],
            follows_empty_line=index > 0 and records.statuses[index - 1] == EMPTY,
            starts_with_hash=data[records.starts[index]] == ord("#"),
            is_valid=records.statuses[index] == VALID,
        )
        rows.append(row)
        cell_count += len(row.cells)
        if len(rows) >= _MAX_ROWS or (len(rows) >= _MIN_ROWS and cell_count > _MAX_CELLS):
            break
    return rows


def has_training_category(row: EdgeRow, columns: Sequence[str], needs: TableNeeds) -> bool:
    """Whether the row has a cell for each of `columns`, and one of them is a category that training saw there."""
    if len(row.cells) != len(columns):
        return False
    cell_by_column = dict(zip(columns, row.cells, strict=True))
    for name, categories in needs.known.items():
        column = names.find(name, cell_by_column)
        if column and cell_by_column[column] in categories:
            return True
    return False


def describe_skipped_rows(rows: list[EdgeRow], side: str) -> str:
    """`skipped 2 rows above the table: 'Sales', '2024'`, where `side` is above or below."""
    shown = format_list((quoted(" ".join(row.filled)) for row in rows), 3)
    return f"skipped {counted(len(rows), 'row')} {side} the table: {shown}"


def looks_like_value(cell: str) -> bool:
    """Whether a cell seems to be a number, date, time or boolean. Good enough to tell a header from data."""
    return len(cell) < MAX_VALUE_LENGTH and _VALUE.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or a word such as NA."""
    return cell.lower() in TYPED_MISSING


def is_value(cell: str) -> bool:
    """Whether the cell is a number, date, time or boolean, and not a missing one."""
    return not is_missing(cell) and looks_like_value(cell)


def is_text(cell: str) -> bool:
    """Whether the cell is neither missing nor a number, date, time or boolean."""
    return not is_missing(cell) and not looks_like_value(cell)


def count_values(row: EdgeRow, columns: frozenset[int]) -> int:
    """How many of the row's cells in these columns are numbers, dates, times or booleans."""
    return sum(is_value(cell) for column, cell in enumerate(row.cells) if column in columns)


def count_texts(row: EdgeRow, columns: frozenset[int]) -> int:
    """How many of the row's cells in these columns are neither values nor missing."""
    return sum(is_text(cell) for column, cell in enumerate(row.cells) if column in columns)
