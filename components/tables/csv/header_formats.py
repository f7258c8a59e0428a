"""Headers whose names are not one row of words: a survey's, groups over names, and a series of numbers."""

import itertools
import re

from ..options import ReadOptions
from ..table import TableNeeds
from .edges import TEXT, EdgeRow, has_training_category

_QUESTION = re.compile(r"\w\s?[?？]($|\s)")
_ANSWER_KINDS = ("Response", "Open-Ended Response", "Other (please specify)")  # In SurveyMonkey's second row.
_TIME_AXIS = re.compile(r"time([ _]period)?|years?", re.IGNORECASE)
_DIMENSION = re.compile(r".+ \((Codes|Labels)\)")  # As Eurostat marks each name that is no value.
_FRACTION = re.compile(r"[.,]\d")
_YEAR = re.compile(r"(18|19|20)\d\d")
_FAR_YEAR = re.compile(r"(1[5-9]|2[0-4])\d\d")  # Where a long history starts, or a projection ends.
_MIN_STEPPED_NUMBERS = 4  # Fewer rise in equal steps by chance.


def has_years(rows: list[EdgeRow], columns: list[int]) -> bool | None:
    """Whether the first row names these columns with years in order. None for one or two that may be values."""
    years = [rows[0].cells[column] for column in columns]
    usual_years = list(filter(_YEAR.fullmatch, years))
    is_long_series = len(set(usual_years)) >= _MIN_STEPPED_NUMBERS and all(map(_FAR_YEAR.fullmatch, years))
    if not years or not (usual_years == years or is_long_series):
        return False
    steps = _steps(list(dict.fromkeys(years)))
    below = list(itertools.chain.from_iterable(_cells_below(rows, columns)))
    is_in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    if not is_in_order or sum(bool(_YEAR.fullmatch(cell)) for cell in below) * 2 > len(below):
        return False
    if any(re.fullmatch(r"\d{4}", cell) for cell in below):
        return len(set(years)) > 2 or bool(steps & {-1, 1})
    is_bare_pair = len(rows[0].filled) == len(years) == 2 and not steps & {-1, 1}  # Such as 1850,2000.
    return (bool(steps) and not is_bare_pair) or any(map(_FRACTION.search, below)) or None


def has_steps(rows: list[EdgeRow], columns: list[int]) -> bool:
    """Whether the first row numbers these columns in equal steps, as wavelengths do, and no row below does."""
    cells = [rows[0].cells[column] for column in columns]
    steps = _steps(cells)
    below = _cells_below(rows, columns)
    if len(steps) != 1 or 0 in steps or any(_steps(numbers) == steps for numbers in below if len(numbers) > 2):
        return False
    is_long = len(cells) >= _MIN_STEPPED_NUMBERS
    if cells[:2] == ["0", "1"]:  # pandas numbers the columns that have no names.
        return is_long or any(map(_FRACTION.search, itertools.chain.from_iterable(below)))
    return is_long and len(rows[0].filled) > len(cells)


def _cells_below(rows: list[EdgeRow], columns: list[int]) -> list[list[str]]:
    """For each row below the first that is no copy of it, its filled cells in these columns."""
    below = [row.cells for row in rows if len(row.cells) == len(rows[0].cells) and row.cells != rows[0].cells]
    return [[cells[column] for column in columns if cells[column]] for cells in below]


def _steps(cells: list[str]) -> set[int]:
    """The differences between neighbours. Empty unless all the cells are small whole numbers."""
    if not all(re.fullmatch(r"\d{1,4}", cell) for cell in cells):
        return set()
    return {second - first for first, second in itertools.pairwise(map(int, cells))}


def group_names(top: EdgeRow, second: EdgeRow) -> list[str]:
    """Names such as `2023 - Units`, if only both rows together tell the columns apart. Else none."""
    groups = top.cells[:1]
    for cell in top.cells[1:]:
        groups.append(cell or groups[-1])
    if len(top.cells) != len(second.cells) or second.follows_empty_line or len(set(groups[1:]) - {""}) < 2:
        return []
    joined = []
    for group, cell, name in zip(groups, top.cells, second.cells, strict=True):
        if group and name and name != group:
            joined.append(f"{group} - {name}")
        else:
            joined.append(name or cell)
    named = list(filter(None, joined))
    if len(named) == len(set(named)) > max(len(set(top.filled)), len(set(second.filled))):
        return joined
    return []


def names_row_labels(header: EdgeRow, column_names: list[str], row: EdgeRow) -> bool:
    """Whether a row below a cross table's header only names its first columns, as `Country` does below `Year`.

    pandas writes such a row below groups too, whose `column_names` differ from the `header`'s cells.
    """
    count = len(row.filled)
    if row.values or row.cells[:count] != row.filled or not count < len(row.cells) == len(header.cells):
        return False
    if all(map(_DIMENSION.fullmatch, row.filled)):
        return True
    are_periods = TEXT not in header.kinds[count:]
    if are_periods and all(map(_TIME_AXIS.fullmatch, header.cells[:count])):
        return True
    return column_names != header.cells and not any(column_names[:count])


def count_survey_rows(rows: list[EdgeRow], options: ReadOptions, needs: TableNeeds) -> int:
    """How many rows a survey's header at the top has: questions over answers, or codes over questions. Else 0."""
    if len(rows) < 3 or options.header in (0, 1):
        return 0
    top, second, *below = rows
    if len(top.filled) < 2 or len(top.cells) != len(second.cells) or not _is_second_header(top, second, below):
        return 0
    # A tick box's header is also its answer, so the names that training had count for more than its categories.
    joined_names = set(survey_names(top, second)) - set(top.cells)
    if has_training_category(second, top.cells, needs) and joined_names.isdisjoint(needs.trained or ()):
        return 0
    if options.header:
        return min(options.header, len(rows))
    if below[0].cells[0].startswith('{"ImportId"'):  # Qualtrics writes a third row.
        return 3
    return 2


def survey_names(questions: EdgeRow, answers: EdgeRow) -> list[str]:
    """A survey's column names. The further columns of a question are named for it and their answers."""
    column_names = []
    last_question = ""
    for question, answer in zip(questions.cells, answers.cells, strict=True):
        last_question = question or last_question
        if answer and not question:
            column_names.append(f"{last_question} - {answer}")
        else:
            column_names.append(question)
    return column_names


def _is_second_header(top: EdgeRow, row: EdgeRow, below: list[EdgeRow]) -> bool:
    """Whether `row`, which follows `top`, is the second row of a survey's header and no respondent's answers."""
    if not top.cells[0] or top.values or len(row.values) * 2 > len(row.filled):
        return False
    answers = [other.cells for other in below if other.cells != row.cells] or [row.cells]
    columns = list(itertools.zip_longest(*answers, fillvalue=""))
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
    is_unlike_data = len(unlisted_choices) > 1 and len(unique) == len(row.filled) and not row.values
    repeats_one_word = lacks_respondent_id and len(set(unlisted_choices)) == 1
    return is_unlike_data and (top_has_questions or repeats_one_word)
