"""Finds a table's header above its body, and the titles and details around it. Refuses where it cannot tell."""

import re
from dataclasses import dataclass

from ...system.errors import DataError
from .. import names
from ..options import ReadOptions
from ..sources import SourceFile
from ..table import TableNeeds
from .edges import AMOUNT, DATE, MISSING, TEXT, EdgeRow, TableBody, ambiguity_error, has_training_category
from .header_formats import count_survey_rows, group_names, has_steps, has_years, names_row_labels, survey_names

_UNIT_MARK = re.compile(r"[\[(].*[\])]|units?:?|einheit|unité|unidad|\d{4} ?= ?100", re.IGNORECASE)
_MAX_UNIT_LENGTH = 3  # Of one with no such mark.
_MAX_EXPECTED_NAMES = 20  # Each is looked for in a whole row.
_MAX_SHAPED_DETAILS = 10  # Rows above a header, from the first that has the body's shape.
_MIN_TABLE_ROWS = 5  # So many rows of values are a table of their own, and no details.


@dataclass(frozen=True)
class HeaderSearch:
    """Compares a file's first `rows` with its `body`. Methods take a row by its index."""

    rows: list[EdgeRow]
    body: TableBody
    source: SourceFile
    options: ReadOptions
    needs: TableNeeds

    def find(self) -> tuple[range, list[str]]:
        """The header's rows, with any units and details, and its names. With no header, both are empty.

        The range starts where the table does. Raises `DataError` if a row could as well be data as not.
        """
        rows = self.rows
        first = 0
        if self.options.skip_lines is None:
            first = self._find_start()
        for index in range(first + 1):
            count = count_survey_rows(rows[index:], self.options, self.needs)
            if count:
                return range(index, index + count), survey_names(rows[index], rows[index + 1])
        joined = self._group_names(first)
        end = first
        if self.options.header is not None:
            end = min(first + self.options.header, len(rows))
        elif joined or self._is_header(first):
            end = self._end_of_details(first)
        self._refuse_data_above(first, has_header=end > first)
        if end == first:
            return range(first, first), []
        if joined and end > first + 1:
            return self._with_row_labels(range(first, end), joined)
        return self._with_row_labels(range(first, end), rows[first].cells)

    def _with_row_labels(self, header: range, column_names: list[str]) -> tuple[range, list[str]]:
        """The header with the next row, if that only names the first columns."""
        rows, end = self.rows, header.stop
        if self.options.header is not None or end + 1 >= len(rows) or self._recurs(end, 0):
            return header, column_names
        row = rows[end]
        is_known = has_training_category(row, column_names, self.needs)
        if is_known or not names_row_labels(rows[header.start], column_names, row):
            return header, column_names
        return range(header.start, end + 1), row.filled + column_names[len(row.filled) :]

    def _ambiguous_start(self, unclear: list[EdgeRow], start: int, other_start: int) -> DataError:
        skip, other_skip = (self.rows[index].line - 1 for index in (start, other_start))
        return ambiguity_error(self.source, unclear, "no part of the table below", "skip_lines", skip, other_skip)

    def _find_start(self) -> int:
        """The header's first row, or else the first row of data."""
        rows, body = self.rows, self.body
        plain = (index for index, row in enumerate(rows) if body.has_shape(row) and not (body.words(row) or row.is_key))
        first_data = next((index for index in plain if not self._count_names(index)), 0)
        if self.options.header != 0:
            candidates = [index for index in range(first_data) if self._count_names(index)]
            # Details can have the body's shape. Then the long run starts below another row of names.
            for index in range(first_data + 1, min(first_data + _MAX_SHAPED_DETAILS, len(rows) // 2 + 1)):
                foreign = body.foreign(rows[index])
                stands_out = rows[index].follows_empty_line or (foreign and not candidates)
                is_only_text = all(body.stray_texts[column] <= 1 for column in foreign)
                is_copy = any(rows[index].filled[-1:] == row.filled[-1:] for row in rows[:index])
                if stands_out and is_only_text and not is_copy and self._count_names(index):
                    return index
            if candidates:
                return self._best_header(candidates)
        while first_data and not self._is_title(first_data - 1):
            first_data -= 1
        return first_data

    def _best_header(self, candidates: list[int]) -> int:
        """The row that names the most columns; of equals, the first that no gap or value sets apart from the last."""
        rows, body = self.rows, self.body
        block = last = candidates[-1]
        while block and not rows[block].follows_empty_line and len(rows[block - 1].cells) == len(rows[block].cells):
            if block - 1 not in candidates and body.fitting(rows[block - 1]):
                break
            block -= 1

        def rank(index: int) -> tuple[int, ...]:
            row = rows[index]
            has_width = abs(len(row.cells) - body.width) <= 1 and not row.is_key
            count = self._count_names(index)
            is_near = index >= block and bool(body.words(row))
            is_varied = len(set(row.filled[1:])) > 1
            return has_width, self._has_known_name(row), len(row.filled), is_varied, count, is_near

        best = max(candidates, key=rank)
        # In a narrow table, a key and its value fill a row as the header does.
        is_tied = body.width <= 2 and last > best and rank(last) == rank(best) and body.has_shape(rows[last + 1])
        is_unit = all(len(cell) <= _MAX_UNIT_LENGTH for cell in rows[last].cells) or _has_unit_mark(rows[last])
        may_be_row = self.options.max_bad_rows or not any(map(_is_name, body.words(rows[last]).values()))
        if is_tied and not is_unit and not may_be_row and self.options.header is None:
            raise self._ambiguous_start(rows[best:last], last, best)
        if best and self._group_names(best - 1):
            return best - 1
        return best

    def _is_title(self, index: int) -> bool:
        """Whether a row above the first that has the body's shape is set apart from it, or is far emptier."""
        row, following = self.rows[index : index + 2]
        numbered = [f"col{column}" for column in range(self.body.width)]
        has_values = row.values == row.filled or (len(row.cells) == self.body.width and self.body.fitting(row))
        if has_values or not row.cells[0] or has_training_category(row, numbered, self.needs):
            return False
        return row.is_key or following.follows_empty_line or len(row.filled) * 2 <= len(following.filled)

    def _refuse_data_above(self, first: int, has_header: bool) -> None:
        """Raises `DataError` if the rows above `first`, which are to be skipped, could hold data."""
        body = self.body
        above = self.rows[:first]
        plain = [index for index, row in enumerate(above) if not (body.foreign(row) or row.is_key)]
        shaped = [index for index in plain if body.has_shape(above[index]) and not self._count_names(index)]
        headed = [index for index in plain if index and self._count_names(index - 1)]
        unclear = [index for index in headed if index in shaped or 0 in body.fitting(above[index])]
        is_apart = self.rows[first].follows_empty_line
        if len(shaped) > 1 or (shaped and not is_apart):  # One alone above a gap, with no header, is a detail.
            unclear = shaped
        has_clear_header = has_header and (body.width > 2 or body.typed)
        if not is_apart and not has_clear_header and first - 1 in plain and len(above[-1].cells) == body.width:
            unclear = [first - 1]  # A title, or a row whose other cells are missing.
        other_table = [index for index, row in enumerate(above) if len(row.values) * 2 > len(row.filled)]
        if unclear or len(other_table) >= _MIN_TABLE_ROWS:
            raise self._ambiguous_start([above[index] for index in unclear or other_table], first, 0)

    def _has_known_name(self, row: EdgeRow) -> bool:
        """Whether the row names a column that the config or the model knows."""
        known = [*(self.needs.trained or self.needs.labels), *self.options.columns][:_MAX_EXPECTED_NAMES]
        known += list(self.options.rename)[:_MAX_EXPECTED_NAMES]
        texts = set(row.cells).difference(row.values)
        return any(names.find(self.needs.aliases.get(name, name), texts) for name in known)

    def _recurs(self, index: int, column: int) -> bool:
        """Whether a cell comes again further down, as a category or a marker does. Copies of its row do not count."""
        cells = self.rows[index].cells
        below = (row.cells for row in self.rows[index + 1 :] if len(row.cells) == len(cells))
        return any(other[column] == cells[column] and other != cells for other in below)

    def _new_words(self, index: int) -> dict[int, str]:
        words = self.body.words(self.rows[index])
        return {column: word for column, word in words.items() if not self._recurs(index, column)}

    def _count_names(self, index: int) -> int:
        """How many typed columns the row names; 0 if it is too empty for a header, or holds as many values."""
        row, body = self.rows[index], self.body
        fitting = body.fitting(row)
        count = sum(not self._recurs(index, column) for column in body.foreign(row))
        if has_years(self.rows[index:], fitting):
            count += len(fitting)
        elif count <= len(fitting):
            return 0
        is_wide = len(row.filled) * 2 >= body.width or len(row.cells) == body.width
        is_full = len(row.filled) >= body.min_filled or (len(row.filled) > 1 and count * 2 >= len(body.typed))
        names_all = count >= len([column for column in body.typed if column or row.cells[0]])
        if is_wide and (is_full or names_all):
            return count
        return 0

    def _group_names(self, index: int) -> list[str]:
        if index + 2 >= len(self.rows) or not self._count_names(index + 1):
            return []
        return group_names(self.rows[index], self.rows[index + 1])

    def _is_header(self, index: int) -> bool:
        """Whether the table's first row names its columns."""
        row, *below = self.rows[index:]
        # R writes no name above its row names.
        lacks_one_name = all(len(other.cells) == len(row.cells) + 1 > 2 for other in below)
        if not below or (lacks_one_name and not row.values):
            return not row.values
        fitting = self.body.fitting(row)
        if self._count_names(index) or self._has_known_name(row) or has_steps(self.rows[index:], fitting):
            return True
        recurring = sum(self._recurs(index, column) for column, cell in enumerate(row.cells) if cell)
        if not self.body.typed:
            if re.match(r"# (?!of\b)", row.cells[0]) and self.options.comment is None:
                raise ambiguity_error(self.source, [row], "a comment", "comment", "'#'", "none")
            has_values_like_below = row.kinds == below[0].kinds and not {MISSING, TEXT}.issuperset(row.kinds)
            return recurring * 2 < len(row.filled) and not has_values_like_below
        words = {word for word in self._new_words(index).values() if word[0] != "#"}
        if not fitting or len(words) > 1:  # It may name all but a first column of row numbers.
            return bool(words) or (not row.cells[0] and all(row.cells[1:]) and not recurring)
        may_have_years = len(row.filled) > 1 and has_years(self.rows[index:], fitting) is None
        if (words or may_have_years) and not recurring:
            raise ambiguity_error(self.source, [row], "the header", "header", "true", "false")
        return False

    def _end_of_details(self, header: int) -> int:
        """The first row of data, below any further names, units and details."""
        body = self.body
        end = unclear_end = header + 1
        if self._group_names(header):
            end += 1
        for index in range(end, len(self.rows) - 1):
            row = self.rows[index]
            labels = [column for column, kind in enumerate(row.kinds) if column not in body.typed and kind != MISSING]
            is_known = has_training_category(row, self.rows[header].cells, self.needs)
            if is_known or row.cells == self.rows[header].cells or any(self._recurs(index, label) for label in labels):
                break
            words = self._new_words(index)
            variety = len({row.cells[column] for column in body.foreign(row)})
            has_gaps = len(row.filled) < len(row.cells)
            is_rule = not "".join(row.cells).strip("-=+") and (has_gaps or "---" in max(row.cells, key=len))
            has_key = 0 in words and _is_name(words[0]) and body.width > 1
            fitting = body.fitting(row)
            are_years = len(fitting) > 1 and has_years(self.rows[index:], fitting)
            is_named_unit = (words and variety > 2) or (variety and _has_unit_mark(row))
            is_bare_unit = not labels and any(map(_is_name, words.values())) and (variety > 1 or has_gaps)
            if (are_years and not row.cells[0]) or (not fitting and (is_rule or is_named_unit or is_bare_unit)):
                end = index + 1
            elif are_years or (has_key and body.typed[0] & {DATE, AMOUNT}) or (len(words) > 1 and not fitting):
                unclear_end = index + 1
            elif fitting or not words:
                break
        if unclear_end > end and not self.options.max_bad_rows:
            unclear = self.rows[end:unclear_end]
            raise ambiguity_error(
                self.source, unclear, "units or details", "header", unclear_end - header, end - header
            )
        return end


def _is_name(cell: str) -> bool:
    """Whether a word among values is no code, such as A5 or #1003, which the column may hold too."""
    return not re.search(r"#|\d", cell)


def _has_unit_mark(row: EdgeRow) -> bool:
    return any(map(_UNIT_MARK.fullmatch, row.cells))
