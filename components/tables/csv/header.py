"""Finds a table's header: below any title, with or without a row of units, or as a survey writes it.

`width` is the table's usual number of cells, and `typed` has the indexes of its columns of numbers, dates or booleans.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .. import names
from ..options import ReadOptions
from ..table import TableNeeds
from .edges import (
    AMOUNT_START,
    EdgeRow,
    count_texts,
    count_values,
    has_training_category,
    is_missing,
    is_text,
    is_value,
)

_QUESTION = re.compile(r"\w\s?[?？]($|\s)")
_ANSWER_KINDS = ("Response", "Open-Ended Response", "Other (please specify)")  # In SurveyMonkey's second row.
_YEAR = re.compile(r"(19|20)\d\d")
_THREE_NUMBERS = re.compile(r"\d+[-/]\d+[-/]\d+")


class HeaderPosition(NamedTuple):
    """Where a table starts, among the file's first rows."""

    first_row: int  # The header's index, or that of the first row of data if there is no header.
    rows: int  # How many rows the header has; 0 if there is none.


def find_header(
    rows: list[EdgeRow], width: int, typed: frozenset[int], options: ReadOptions, expected: Sequence[str]
) -> HeaderPosition:
    """Where the table starts among the file's first `rows`. `expected` has names that a header would have."""
    may_skip_rows = options.skip_lines is None
    detected = None
    if may_skip_rows and options.header != 0:
        detected = _header_above_values(rows, width, typed)
    first = 0
    if detected:
        first = detected.first_row
    elif may_skip_rows:
        while first + 1 < len(rows) and _is_title(rows[first], rows[first + 1], width, typed):
            first += 1
    if options.header is not None:
        return HeaderPosition(first, min(int(options.header), len(rows) - first))
    if detected:
        return detected
    return HeaderPosition(first, int(_is_header(rows[first], rows[first + 1 :], typed, expected)))


def _header_above_values(rows: list[EdgeRow], width: int, typed: frozenset[int]) -> HeaderPosition | None:
    """Looks above the first row of data for rows that have text where the data has values."""
    min_filled = _min_filled_cells(rows, width)

    def is_data(row: EdgeRow) -> bool:
        is_full = len(row.cells) == width and len(row.filled) >= min_filled and not row.starts_with_hash
        return is_full and count_values(row, typed) > count_texts(row, typed)

    above = list(itertools.takewhile(lambda row: not is_data(row), rows))
    data = rows[len(above) :]
    candidates = _header_candidates(above, width, typed)
    if not candidates or not data:
        return None

    last_block = [candidates[-1]]  # The last candidate, and those that lie right above it.
    while last_block[0] - 1 in candidates and not rows[last_block[0]].follows_empty_line:
        last_block.insert(0, last_block[0] - 1)

    def rank(index: int) -> tuple[bool, int, bool]:
        has_table_width = abs(len(rows[index].cells) - width) <= 1
        return has_table_width, len(rows[index].filled), index in last_block

    best = max(candidates, key=rank)
    if len(rows[best].filled) * 2 < min_filled and _is_header(data[0], data[1:], typed, ()):
        return None  # A title above a header of years.
    unit_rows = itertools.takewhile(lambda row: _is_units(row, data, typed), above[best + 1 :])
    return HeaderPosition(best, 1 + len(list(unit_rows)))


def _min_filled_cells(rows: list[EdgeRow], width: int) -> float:
    """How many filled cells show a row of data: half the usual number, but three if rows usually have as many."""
    counts = Counter(len(row.filled) for row in rows if len(row.cells) == width)
    if not counts:
        return 0
    usual = counts.most_common(1)[0][0]
    return min(usual, max(3, usual / 2))


def _header_candidates(rows: list[EdgeRow], width: int, typed: frozenset[int]) -> list[int]:
    """The indexes of the rows that are wide enough for a header, and have mostly text in the typed columns."""
    candidates = []
    for index, row in enumerate(rows):
        texts = count_texts(row, typed)
        filled = len(row.filled)
        is_wide = filled * 2 >= width or len(row.cells) == width
        has_enough_names = filled >= min(width, 2) or texts == len(typed)
        if is_wide and has_enough_names and texts > count_values(row, typed):
            candidates.append(index)
    uncommented = [index for index in candidates if not rows[index].starts_with_hash]
    if uncommented:
        return uncommented
    # The last comment may be the header, if it has a name for each column.
    return [index for index in candidates[-1:] if len(rows[index].cells) == width]


def _is_units(row: EdgeRow, data: list[EdgeRow], typed: frozenset[int]) -> bool:
    """Tells a row of units or of further names from a row of data with a bad cell."""
    has_empty_cell = len(row.filled) < len(row.cells)
    if set(row.filled) == {"-"} and has_empty_cell:  # A dash stands for no unit.
        return True
    units = [cell for column, cell in enumerate(row.cells) if column in typed and is_text(cell)]
    if not units or count_values(row, typed):
        return False
    untyped = {column: cell for column, cell in enumerate(row.cells) if column not in typed and not is_missing(cell)}
    for column, cell in untyped.items():
        if any(other.cells[column : column + 1] == [cell] for other in data):  # The data has the same category.
            return False
    return len(set(units)) > 1 or (not untyped and has_empty_cell) or units[0].startswith(("[", "("))


def _is_title(row: EdgeRow, following: EdgeRow, width: int, typed: frozenset[int]) -> bool:
    """Whether a row at the top of the file is a title or a comment, and no part of the table."""
    has_other_width = len(row.cells) != width
    if row.starts_with_hash and (has_other_width or 0 in typed or row.cells[0].startswith("# ")):
        return True
    if len(row.filled) > 1:
        stands_apart = len(row.cells) * 2 < width or following.follows_empty_line
        return stands_apart and has_other_width and not count_values(row, typed)
    if not row.cells[0] or is_value(row.cells[0]):
        return not row.filled and has_other_width
    # It has text in its first cell, and nothing else.
    return width > 2 or len(row.cells) < width or (width == 2 and following.follows_empty_line)


def _without_copies(rows: list[EdgeRow], header: EdgeRow) -> list[EdgeRow]:
    """The rows that differ from `header`, which concatenated files repeat; or all of them if none does."""
    return [row for row in rows if row.cells != header.cells] or rows


def _columns(rows: list[EdgeRow]) -> list[tuple[str, ...]]:
    """The rows' cells by column. Short rows give empty cells."""
    return list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))


def _is_header(row: EdgeRow, below: list[EdgeRow], typed: frozenset[int], expected: Sequence[str]) -> bool:
    """Whether the table's first row names its columns. `expected` has names that a header would have."""
    below = _without_copies(below, row)
    texts = [cell for cell in row.cells if not is_value(cell)]
    is_all_text = len(texts) == len(row.cells)
    if not below:
        return is_all_text
    # R writes no name above its row names.
    lacks_one_name = is_all_text and len(texts) > 1 and all(len(other.cells) == len(texts) + 1 for other in below)
    if lacks_one_name or count_texts(row, typed) or any(names.find(name, texts) for name in expected):
        return True

    cells_with_columns = list(zip(row.cells, _columns(below), strict=False))
    recurring = sum(cell in column for cell, column in cells_with_columns if cell)
    if not typed:  # All is text, and names do not come again as values.
        has_amount_like_below = any(
            AMOUNT_START.match(cell) and _mask_numbers(cell) == _mask_numbers(column[0])
            for cell, column in cells_with_columns
        )
        return recurring * 2 < len(row.filled) and not has_amount_like_below

    values = [cell for column, cell in enumerate(row.cells) if column in typed and cell]
    if not values:  # It may name all but a first column of row numbers.
        lacks_only_first = not row.cells[0] and len(row.filled) >= len(row.cells) - 1
        return lacks_only_first and bool(texts) and not recurring
    if len(values) < 2 or len(set(values)) < len(values):
        return False
    if all(re.fullmatch(r"\d{1,4}", cell) for cell in values):
        return _are_numbered_names(values, below[0])
    # There may be a column for each day.
    return any(
        _THREE_NUMBERS.fullmatch(cell) and column[0] and not _THREE_NUMBERS.fullmatch(column[0])
        for cell, column in cells_with_columns
    )


def _are_numbered_names(integers: list[str], next_row: EdgeRow) -> bool:
    """Whether a row of integers names its columns: as 0, 1, 2, or as years in order."""
    steps = {second - first for first, second in itertools.pairwise(map(int, integers))}
    if steps == {1} and integers[0] == "0":  # pandas numbers its columns when they have no names.
        has_integers_below = all(re.fullmatch(r"\d*", cell) for cell in next_row.cells[1:])
        return not has_integers_below or len(integers) > 3
    are_in_order = min(steps) > 0 or max(steps) < 0
    has_years_below = all(_YEAR.fullmatch(cell) for cell in next_row.cells if is_value(cell))
    return all(map(_YEAR.fullmatch, integers)) and are_in_order and not has_years_below


def _mask_numbers(cell: str) -> str:
    """The cell with each number replaced by 0, so that `5 kg` and `12.5 kg` are equal."""
    return re.sub(r"\d[\d.,]*", "0", cell)


def find_survey_header(rows: list[EdgeRow], latest_start: int, options: ReadOptions) -> HeaderPosition | None:
    """A header of several rows, at or above the row `latest_start`: questions over answers, or codes over questions."""
    if options.header is not None and int(options.header) < 2:
        return None
    for index in range(min(latest_start + 1, len(rows) - 2)):
        top, second, *below = rows[index:]
        if len(top.filled) > 1 and len(top.cells) == len(second.cells) and _is_second_header(top, second, below):
            header_rows = 2
            if options.header:
                header_rows = int(options.header)
            elif below[0].cells[0].startswith('{"ImportId"'):  # Qualtrics writes a third row.
                header_rows = 3
            return HeaderPosition(index, min(header_rows, len(rows) - index))
    return None


def _is_second_header(top: EdgeRow, row: EdgeRow, below: list[EdgeRow]) -> bool:
    """Whether `row`, which follows `top`, is the second row of a survey's header and no respondent's answers."""
    value_count = sum(map(is_value, row.cells))
    if not top.cells[0] or any(map(is_value, top.cells)) or value_count * 2 > len(row.filled):
        return False
    columns = _columns(_without_copies(below, row))
    # The row's cells that never come again in their columns, each with its column.
    unique = [(cell, column) for cell, column in zip(row.cells, columns, strict=False) if cell and cell not in column]
    lacks_respondent_id = not row.cells[0] and all(columns[0])
    top_has_questions = any(map(_QUESTION.search, top.cells))

    answer_kinds = sum(cell in _ANSWER_KINDS for cell, _ in unique)
    if answer_kinds > 1 or (answer_kinds == 1 and lacks_respondent_id):
        return True
    if len(top.filled) < len(top.cells):  # A question with several columns stands above the first alone.
        under_gaps = [cell for name, cell in zip(top.cells, row.cells, strict=True) if not name]
        return top_has_questions and lacks_respondent_id and all(under_gaps)

    questions = [cell for cell, column in unique if _QUESTION.search(cell) and not any(map(_QUESTION.search, column))]
    if len(questions) >= max(2, len(row.filled) / 2):
        return True
    # In these columns every other row picks from a few choices, and this row does not.
    unlisted_choices = [cell for cell, column in unique if len(set(column)) * 4 <= len(column)]
    is_unlike_data = len(unlisted_choices) > 1 and len(unique) == len(row.filled) and not value_count
    repeats_one_word = lacks_respondent_id and len(set(unlisted_choices)) == 1
    return is_unlike_data and (top_has_questions or repeats_one_word)


def survey_names(questions: list[str], answers: list[str]) -> list[str]:
    """A survey's column names. The further columns of a question are named for it and their answers."""
    column_names = []
    last_question = ""
    for question, answer in zip(questions, answers, strict=True):
        if question:
            last_question = question
            column_names.append(question)
        elif answer:
            column_names.append(f"{last_question} - {answer}")
        else:
            column_names.append("")
    return column_names


def is_data_below_header(top: EdgeRow, second: EdgeRow, needs: TableNeeds) -> bool:
    """Whether training shows that `second` is a row of data, and not the second row of a survey's header.

    A tick box's header is also its answer, so the names that training had count for more than its categories.
    """
    joined_names = set(survey_names(top.cells, second.cells)) - set(top.cells)
    return has_training_category(second, top.cells, needs) and joined_names.isdisjoint(needs.trained or ())
