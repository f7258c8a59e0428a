"""Finds the totals and notes below a table's body. Refuses where they could as well be data."""

import math
import re
from dataclasses import dataclass

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted
from ..options import MAX_ROW_BYTES, ReadOptions
from ..table import TableNeeds
from .edges import AMOUNT, DATE, TEXT, EdgeRow, ambiguity_error, has_training_category, quote_rows, read_edge_rows
from .grammar import EMPTY, tokenize
from .layout import CsvLayout
from .ranges import RecordPosition

_TOTAL = re.compile(r"((grand |sub)?tota(le?|al|ls)|sum(me)?|(ins)?gesamt)( g[eé]n[eé]ral| \(.*\))?:?", re.IGNORECASE)
_TOTAL_WORD = re.compile(r"\b(tota(le?|al|ls)|(ins)?gesamt)\b", re.IGNORECASE)
_NOTE_WORD = r"\W*(sources?|(foot)?notes?|quelle|generated|exported|created|printed|copyright|total|rows|end of)\b"
# What no name or category starts with: a rule, a sign, a footnote's mark, a count of rows, a heading with a colon.
_NOTE_MARK = (
    r"[-_=*~─—]{4,}$|___|===|[©`\x1a]|\*+ |[(\[]?\w[)\]] |\[\w\]$|\W*\d+ (rows?|records?)\b"
    rf"|(foot)?notes$|{_NOTE_WORD}.{{0,20}}:"
)
_MAX_SHAPED_NOTES = 20  # Rows below an empty line, among which notes can have the body's shape.
_MEANS = ("mean", "average", "median")
_MIN_SENTENCE_WORDS = 3
_MIN_UNLABELLED_PARTS = 5  # A row can be the sum of fewer by chance.
_SUM_TOLERANCE = 0.005  # The parts may be rounded.


def find_footer(
    layout: CsvLayout, start: RecordPosition, options: ReadOptions, needs: TableNeeds
) -> tuple[int, list[Note]]:
    """The offset at which the table's rows end, somewhere below `start`, and a note on any rows below that."""
    source = layout.source
    if source.size - start.offset > 2 * MAX_ROW_BYTES or options.skip_footer == 0:
        return source.size, []
    tail = source.read(start.offset)
    records = tokenize(readonly_view(tail), layout.dialect, True)
    rows = read_edge_rows(records, reversed(range(len(records))), start.line, layout.body.width, options.missing)[::-1]
    has_all_rows = bool(rows) and start.offset == layout.start and (records.statuses[: rows[0].index] == EMPTY).all()
    rows = [row for row in rows if tail[records.starts[row.index]] != ord("#") or not layout.is_comment(row)]
    footer = []
    if options.skip_footer:
        if options.skip_footer > len(rows):
            raise DataError(f"{source.name}: data.skip_footer is larger than the last {len(rows)} rows. Lower it.")
        footer = rows[-options.skip_footer :]
    elif len(layout.names) > 1:
        footer = _FooterSearch(rows, has_all_rows, layout, needs).find(options.max_bad_rows > 0)
    if not footer:
        return source.size, []
    text = f"skipped {counted(len(footer), 'row')} below the table: {quote_rows(footer)} (data.skip_footer)."
    lacks_predictions = needs.trained is not None
    note = Note(f"{source.where(footer[0].line)}: {text}", warning=lacks_predictions)
    return start.offset + int(records.starts[footer[0].index]), [note]


@dataclass(frozen=True)
class _FooterSearch:
    """Compares a file's last `rows` with its body. Methods take a row by its index."""

    rows: list[EdgeRow]
    has_all_rows: bool  # The `rows` start where the table's do.
    layout: CsvLayout
    needs: TableNeeds

    def find(self, allows_bad_rows: bool) -> list[EdgeRow]:
        """The rows that are no data. Raises `DataError` if some could as well be, unless they would be rejected."""
        rows = self.rows
        end = len(rows)
        while end > 1 and not self._is_body_row(rows[end - 1]):
            end -= 1
        gaps = [index for index in range(1, end) if rows[index].follows_empty_line]
        if len(gaps) == 1 and end - gaps[0] <= _MAX_SHAPED_NOTES and not self._is_body_row(rows[gaps[0]]):
            end = gaps[0]
        for start in range(end, len(rows)):
            is_note = self._starts_footer(start)
            footer = rows[start:]
            if not is_note and self._are_scattered_words(footer):
                is_note = self._are_unlike_rows(start)
            elif is_note is False:
                continue
            if is_note and not any(self._may_be_data(row, footer) for row in footer[1:]):
                return footer
            if allows_bad_rows and not any(map(self._is_readable, footer)):
                break
            raise ambiguity_error(self.layout.source, footer, "totals or notes", "skip_footer", len(footer), 0)
        return []

    def _is_readable(self, row: EdgeRow) -> bool:
        return self.layout.has_row_width(row) and not self.layout.body.words(row)

    def _are_scattered_words(self, rows: list[EdgeRow]) -> bool:
        """Whether several rows have no value of the body's, and are not all readable."""
        is_data = (self.layout.body.fitting(row) or self._is_body_row(row) or not row.is_valid for row in rows)
        return len(rows) > 1 and not any(is_data) and not all(map(self._is_readable, rows))

    def _are_unlike_rows(self, start: int) -> bool:
        """Whether the rows from `start` on are far emptier than any above, and most lack the first cell of those."""
        above, below = self.rows[:start], self.rows[start:]
        are_emptier = 2 * max(len(row.filled) for row in below) <= min(len(row.filled) for row in above)
        lack_first_cell = 2 * sum(not row.cells[0] for row in below) > len(below)
        return are_emptier and lack_first_cell and all(row.cells[0] for row in above)

    def _is_marked(self, row: EdgeRow) -> bool:
        """Whether the row starts as notes do, and the table's rows do not."""
        upper_half = self.rows[: (len(self.rows) + 1) // 2]
        if row.cells[0].startswith("[") and any(other.cells[0].startswith("[") for other in upper_half):
            return False  # In a column of lists, [3] is one.
        return _starts_with(_NOTE_MARK, row) and not _starts_with(_NOTE_MARK, self.rows[0])

    def _is_body_row(self, row: EdgeRow) -> bool:
        """Whether the row is certainly data."""
        if has_training_category(row, self.layout.names, self.needs):
            return True
        is_announced = self._is_marked(row) or (row.follows_empty_line and _starts_with(_NOTE_WORD, row))
        is_summary = _TOTAL.fullmatch(row.cells[0]) or row.cells[0].lower() in _MEANS
        if is_announced or is_summary or not row.cells[0] or _footnote_mark(row) or self._is_named_sum(row):
            return False
        return self.layout.body.has_shape(row) and 0 not in self.layout.body.words(row)

    def _is_named_sum(self, row: EdgeRow) -> bool:
        """Whether the row holds the sums, and is the first with a name such as `Europe total` in that column."""
        for column, cell in enumerate(row.cells):
            cells_above = (
                other.cells[column] for other in self.rows if other.line < row.line and column < len(other.cells)
            )
            if _TOTAL_WORD.search(cell) and not any(map(_TOTAL_WORD.search, cells_above)):
                return bool(self._holds_sums(self.rows.index(row), _MIN_UNLABELLED_PARTS))
        return False

    def _starts_footer(self, index: int) -> bool | None:
        """Whether a row below the body is a total or a note, and not an odd row of data. None if that is unclear."""
        row, above, body = self.rows[index], self.rows[:index], self.layout.body
        if not row.filled or not row.is_valid:
            return False
        if self._is_named_sum(row):
            return True
        label = row.filled[0]
        is_apart = row.follows_empty_line and not above[-1].follows_empty_line
        is_misplaced = 0 in body.words(row) and not re.fullmatch(r"#\S*", label)  # A word where a value belongs.
        if _footnote_mark(row):
            return self._starts_footnotes(index, is_apart)
        if not row.cells[0] and row.values == row.filled:
            return all(other.cells[0] for other in above) and bool(self._holds_sums(index, _MIN_UNLABELLED_PARTS))
        if label in row.values or any(label in other.cells for other in above):
            return False
        if _TOTAL.fullmatch(label) and len(row.filled) > 1:
            return is_misplaced or is_apart or label.endswith(":") or self._holds_sums(index, min(len(row.values), 2))
        has_width = self.layout.has_row_width(row)
        if is_apart and len(row.filled) > 1 and has_width and _starts_with(_NOTE_WORD, row) and row.values:
            return None
        if (has_width and body.fitting(row)) or len(row.values) > 2:
            # A closing balance or a mean, or else a row whose first cell is wrong.
            is_summary = label.lower() in _MEANS or (is_misplaced and (is_apart or body.typed[0] & {DATE, AMOUNT}))
            if is_summary or self._is_marked(row):
                return None
            return False
        return self._is_note(index, is_apart, is_misplaced)

    def _starts_footnotes(self, index: int, is_apart: bool) -> bool | None:
        """Whether a row with a mark and a sentence is the first footnote. A label and its text look the same."""
        row = self.rows[index]
        if _footnote_mark(row) not in ("1", "a", "*"):
            return False
        if not self._is_readable(row):
            return True
        if not is_apart or not any(map(_footnote_mark, self.rows[:index])):
            return is_apart
        marks = [other.cells[0] for other in self.rows[index:]]
        if row.cells[0] in [other.cells[0] for other in self.rows[1:index]] or len(set(marks)) < len(marks):
            return False
        return None

    def _has_category(self, index: int) -> bool:
        """Whether the row has the body's shape, and past its first cell a text that a row above has too."""
        row = self.rows[index]
        above = [other.cells for other in self.rows[:index] if len(other.cells) == len(row.cells)]
        texts = [column for column, kind in enumerate(row.kinds) if column and kind == TEXT]
        recurs = any(cells[column] == row.cells[column] for cells in above for column in texts)
        return recurs and self.layout.body.has_shape(row)

    def _is_note(self, index: int, is_apart: bool, is_misplaced: bool) -> bool | None:
        """Whether a row with none of the body's values is a note. None if that is unclear."""
        row, above = self.rows[index], self.rows[:index]
        if self._has_category(index):
            return False
        has_width = self.layout.has_row_width(row)
        words = len(row.cells[0].split())
        is_sentence = words > max(_MIN_SENTENCE_WORDS, 2 * max(len(other.cells[0].split()) for other in above))
        is_phrase = row.cells[0].endswith((".", ":")) or _starts_with(_NOTE_WORD, row)
        is_remark = len(row.filled) == 1 and _starts_with(r".*[^\W\d]:? [^\W\d]|.*: ", row)
        if self._is_marked(row) or (is_misplaced and (is_apart or is_remark or (row.values and not has_width))):
            return True
        if not has_width:  # It may be a row that was cut short.
            return is_sentence or (is_apart and len(row.values) < 2) or _starts_with(_NOTE_WORD, row)
        # It may be a row whose other cells are missing.
        if (len(row.filled) > 1 and self._is_readable(row)) or not (is_apart or is_sentence):
            return False
        is_followed_by_text = not all(map(self._is_readable, self.rows[index + 1 :]))
        if is_phrase or is_followed_by_text or (is_apart and words >= _MIN_SENTENCE_WORDS):
            return True
        return None

    def _may_be_data(self, row: EdgeRow, footer: list[EdgeRow]) -> bool:
        """Whether one of the footer's rows could be a row of this table, or of another."""
        if has_training_category(row, self.layout.names, self.needs):
            return True
        if _TOTAL.fullmatch(row.cells[0]) or self._is_marked(row):
            return False
        is_numbered = row.cells[0].isdigit() and row.values == row.filled[:-1] == row.cells[:1]
        if is_numbered:  # Footnotes are numbered from 1, and the last ids are not.
            return self._is_readable(row) and all(other.cells[0] != "1" for other in footer)
        are_names = len(row.filled) > 1 and all(len(cell.split()) < _MIN_SENTENCE_WORDS for cell in row.filled)
        is_row = self._is_readable(row) and (bool(self.layout.body.fitting(row)) or are_names)
        return is_row or (len(row.values) > 1 and 0 not in self.layout.body.words(row))

    def _holds_sums(self, index: int, min_parts: int) -> bool | None:
        """True if the row holds the sums of the rows above, False if it is too small for that, and else None."""
        row = self.rows[index]
        above = [other for other in self.rows[:index] if len(other.cells) == len(row.cells)]
        columns = [column for column in self.layout.body.fitting(row) if row.kinds[column] != DATE]
        verdict: bool | None = False
        if all(len(other.filled) > len(row.filled) for other in above):  # It may hold means.
            verdict = None
        for column in columns:
            cells = [row.cells[column], *(other.cells[column] for other in above)]
            # A mark that three digits do not follow is the decimal mark.
            marks = [mark for mark in ".," if re.search(rf"\d[{mark}](?!\d{{3}}\b)\d", " ".join(cells))]
            for decimal in marks or ".,":
                total, *amounts = (_amount(cell, decimal) for cell in cells)
                parts = list(filter(None, amounts))
                is_sum = math.isclose(total, sum(parts), rel_tol=_SUM_TOLERANCE)
                if not self.has_all_rows:  # No ordinary row outweighs the last few hundred together.
                    is_sum = abs(total) >= sum(map(abs, parts))
                if is_sum and len(parts) >= max(min_parts, 1):
                    return True
                may_cancel = not self.has_all_rows and min(parts, default=0) < 0
                if may_cancel or abs(total) > max(map(abs, parts), default=math.inf):
                    verdict = None
        return verdict


def _starts_with(pattern: str, row: EdgeRow) -> bool:
    return re.match(pattern, row.cells[0], re.IGNORECASE) is not None


def _footnote_mark(row: EdgeRow) -> str:
    """`1` for a row that has a mark such as 1 or (1), and a sentence. Empty for any other row."""
    mark = re.fullmatch(r"[(\[]?(\d\d?|[a-z]|\*+)[.)\]]?", row.cells[0])
    if mark and len(row.filled) == 2 and len(row.cells[1].split()) >= _MIN_SENTENCE_WORDS:
        return mark[1]
    return ""


def _amount(cell: str, decimal: str) -> float:
    """The number in a cell, without its unit and its groups' separators; 0 if there is none."""
    digits = re.sub(rf"[^\d{decimal}]", "", cell).replace(decimal, ".")
    if not re.fullmatch(r"\d*\.?\d+", digits):
        return 0
    if re.search(r"[-−(]", cell):
        return -float(digits)
    return float(digits)
