"""Finds a table's header: below any title, with or without a row of units, or as a survey writes it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from .. import names
from ..options import ReadOptions
from ..table import TableNeeds
from .edges import AMOUNT, EdgeRow, count_typed, is_known, is_value

_QUESTION = re.compile(r"\w\s?[?？]($|\s)")
_ANSWER_KINDS = ("Response", "Open-Ended Response", "Other (please specify)")


def is_row_below_header(top: EdgeRow, second: EdgeRow, needs: TableNeeds) -> bool:
    """A tick box's header is also its answer, so the names that training had count for more than its categories."""
    joined = set(with_answers(top.cells, second.cells)) - set(top.cells)
    return is_known(second, top.cells, needs) and joined.isdisjoint(needs.trained or ())


def find_start(
    rows: list[EdgeRow], width: int, typed: frozenset[int], options: ReadOptions, expected: Sequence[str]
) -> tuple[int, int]:
    """The table's first row, and how many rows its header has."""
    stated = None if options.header is None else min(int(options.header), len(rows))
    if options.skip_lines is None and stated != 0 and (found := _header_over_values(rows, width, typed)):
        return found[0], found[1] if stated is None else min(stated, len(rows) - found[0])
    first = 0
    may_skip = options.skip_lines is None
    while may_skip and first + 1 < len(rows) and _is_title(rows[first], rows[first + 1], width, typed):
        first += 1
    if stated is not None:
        return first, min(stated, len(rows) - first)
    return first, int(_is_header(rows[first], rows[first + 1 :], typed, expected))


def _header_over_values(rows: list[EdgeRow], width: int, typed: frozenset[int]) -> tuple[int, int] | None:
    """Looks above the first row of data for rows that have text where the data has values."""
    usual = Counter(len(row.filled) for row in rows if len(row.cells) == width).most_common(1)
    enough = min(usual[0][0], max(3, usual[0][0] / 2)) if usual else 0

    def is_data(row: EdgeRow) -> bool:
        full = len(row.cells) == width and len(row.filled) >= enough and not row.is_marked
        return full and count_typed(row, typed, True) > count_typed(row, typed, False)

    def may_be_header(row: EdgeRow) -> bool:
        texts, filled = count_typed(row, typed, False), len(row.filled)
        is_wide = filled * 2 >= width or len(row.cells) == width
        return is_wide and texts > count_typed(row, typed, True) and (filled >= min(width, 2) or texts == len(typed))

    above = list(itertools.takewhile(lambda row: not is_data(row), rows))
    headers = [at for at, row in enumerate(above) if may_be_header(row)]
    last_if_whole = [at for at in headers[-1:] if len(rows[at].cells) == width]
    headers = [at for at in headers if not rows[at].is_marked] or last_if_whole
    if not headers or len(above) == len(rows):
        return None
    block = [headers[-1]]
    while block[0] - 1 in headers and not rows[block[0]].after_gap:
        block.insert(0, block[0] - 1)
    fullest = max(headers, key=lambda at: (abs(len(rows[at].cells) - width) <= 1, len(rows[at].filled), at in block))
    if len(rows[fullest].filled) * 2 < enough and _is_header(rows[len(above)], rows[len(above) + 1 :], typed, ()):
        return None  # A title above a header of years.
    count = 1
    while fullest + count < len(above) and _is_units(rows[fullest + count], rows[len(above) :], typed):
        count += 1
    return fullest, count


def _is_units(row: EdgeRow, data: list[EdgeRow], typed: frozenset[int]) -> bool:
    """Tells a row of units or of further names from a row of data with a bad cell."""
    if set(row.filled) == {"-"} and len(row.filled) < len(row.cells):  # A dash stands for no unit.
        return True
    texts = [cell for index, cell in enumerate(row.cells) if index in typed and is_value(cell) is False]
    others = [(at, cell) for at, cell in enumerate(row.cells) if at not in typed and is_value(cell) is not None]
    recurs = any(other.cells[at : at + 1] == [cell] for at, cell in others for other in data)
    if not texts or count_typed(row, typed, True) or recurs:
        return False
    return len(set(texts)) > 1 or (not others and len(row.filled) < len(row.cells)) or texts[0][0] in "[("


def _is_title(row: EdgeRow, following: EdgeRow, width: int, typed: frozenset[int]) -> bool:
    if row.is_marked and (len(row.cells) != width or 0 in typed or row.cells[0].startswith("# ")):
        return True
    if len(row.filled) > 1:
        stands_apart = len(row.cells) * 2 < width or following.after_gap
        return stands_apart and len(row.cells) != width and not count_typed(row, typed, True)
    if not row.cells[0] or is_value(row.cells[0]):
        return not row.filled and len(row.cells) != width
    return width > 2 or len(row.cells) < width or (width == 2 and following.after_gap)


def _is_header(row: EdgeRow, below: list[EdgeRow], typed: frozenset[int], expected: Sequence[str]) -> bool:
    below = [other for other in below if other.cells != row.cells] or below  # Concatenated files repeat their header.
    if not below:
        return not any(is_value(cell) for cell in row.cells)
    texts = [cell for cell in row.cells if not is_value(cell)]
    has_row_names = len(texts) > 1 and all(len(other.cells) == len(texts) + 1 for other in below) and texts == row.cells
    if has_row_names or count_typed(row, typed, False) or any(names.find(name, texts) for name in expected):
        return True
    columns = itertools.zip_longest(*(other.cells for other in below), fillvalue="")
    pairs = list(zip(row.cells, columns, strict=False))
    recurring = sum(cell in column for cell, column in pairs if cell)
    if not typed:  # All is text, and names do not come again as values.
        is_measured = any(AMOUNT.match(cell) and _shape(cell) == _shape(column[0]) for cell, column in pairs)
        return recurring * 2 < len(row.filled) and not is_measured
    numbers = [cell for index, cell in enumerate(row.cells) if index in typed and cell]
    if not numbers:
        return bool(texts) and not recurring and len(row.filled) >= len(row.cells) - 1 and not row.cells[0]
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        return False
    if all(re.fullmatch(r"\d{1,4}", cell) for cell in numbers):
        steps = {second - first for first, second in itertools.pairwise(map(int, numbers))}
        if steps == {1} and numbers[0] == "0":  # pandas numbers its columns when they have no names.
            return not all(re.fullmatch(r"\d*", cell) for cell in below[0].cells[1:]) or len(numbers) > 3
        is_year = re.compile(r"(19|20)\d\d").fullmatch
        years_below = all(is_year(cell) for cell in below[0].cells if is_value(cell))
        return all(map(is_year, numbers)) and (min(steps) > 0 or max(steps) < 0) and not years_below
    is_date = re.compile(r"\d+[-/]\d+[-/]\d+").fullmatch  # A column for each day.
    return any(is_date(cell) and column[0] and not is_date(column[0]) for cell, column in pairs)


def _shape(cell: str) -> str:
    """What `5 kg` and `12.5 kg` share."""
    return re.sub(r"\d[\d.,]*", "0", cell)


def find_survey(rows: list[EdgeRow], before: int, options: ReadOptions) -> tuple[int, int] | None:
    """Where a survey's header starts, and its rows: questions over kinds of answer, or codes over questions."""
    if options.header is not None and int(options.header) < 2:
        return None
    for at in range(min(before, len(rows) - 2)):
        top, second, below = rows[at], rows[at + 1], rows[at + 2 :]
        if len(top.filled) > 1 and len(top.cells) == len(second.cells) and _is_second_header(top, second, below):
            has_third = below[0].cells[0].startswith('{"ImportId"')  # Qualtrics.
            return at, min(int(options.header or 2 + has_third), len(rows) - at)
    return None


def _is_second_header(top: EdgeRow, row: EdgeRow, below: list[EdgeRow]) -> bool:
    values = sum(bool(is_value(cell)) for cell in row.cells)
    if not top.cells[0] or any(map(is_value, top.cells)) or values * 2 > len(row.filled):
        return False
    below = [other for other in below if other.cells != row.cells] or below
    columns = list(itertools.zip_longest(*(other.cells for other in below), fillvalue=""))
    new = [(cell, column) for cell, column in zip(row.cells, columns, strict=False) if cell and cell not in column]
    lacks_id, has_questions = not row.cells[0] and all(columns[0]), any(map(_QUESTION.search, top.cells))
    if sum(cell in _ANSWER_KINDS for cell, _ in new) + lacks_id > 1:
        return True
    if len(top.filled) < len(top.cells):  # A question with several columns stands above the first alone.
        under_gaps = [cell for name, cell in zip(top.cells, row.cells, strict=True) if not name]
        return has_questions and lacks_id and all(under_gaps)
    asked = sum(bool(_QUESTION.search(cell)) and not any(map(_QUESTION.search, column)) for cell, column in new)
    no_choices = [cell for cell, column in new if len(set(column)) * 4 <= len(column)]  # Others pick from a few.
    is_apart = len(no_choices) > 1 and len(new) == len(row.filled) and not values
    is_one_word = lacks_id and len(set(no_choices)) == 1
    return asked >= max(2, len(row.filled) / 2) or (is_apart and (has_questions or is_one_word))


def with_answers(questions: list[str], answers: list[str]) -> list[str]:
    """A survey's names. The further columns of a question are named for it and their answers."""
    given, question = [], ""
    for own, answer in zip(questions, answers, strict=True):
        question = own or question
        given.append(own or (answer and f"{question} - {answer}"))
    return given
