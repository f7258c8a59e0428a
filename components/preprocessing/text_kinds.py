"""Tells from some distinct cells of a text column whether it holds lists, prose or names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..formats.preprocessing import NUMBER_PATTERN, ListFormat
from ..tables.identifiers import is_named_as_id, split_words

# Scripts that put no spaces between words, and emoji. Three of their characters say about as much as a word.
_UNSPACED = "\u0e00-\u0eff\u0f00-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s\\d!-@\\[-`{{-~{_UNSPACED}]+")
# Words in a column's name that suggest prose, and those that suggest people's names.
_PROSE_HINTS = {"title", "text", "review", "comment", "description", "desc", "subject", "message", "summary", "query"}
_PROSE_HINTS |= {"note", "headline", "body", "product", "item", "memo", "remark", "feedback", "question", "answer"}
_PROSE_HINTS |= {"content"}
_PERSON_HINTS = {"name", "fullname", "surname", "author", "customer", "person", "contact", "owner", "employee"}
_PERSON_HINTS |= {"address"}
_NULLS = {"", "null", "NULL", "None", "nan", "NaN"}
# One number with thousands separators or a decimal comma, which would otherwise pass for a list.
_NUMBER_WITH_COMMAS = r"\D{0,3}(\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|[\d. ]+,\d+)\D{0,3}"
_QUOTED_TEXT = r""""(\\.|[^"\\])*"|'[^']*\'"""
_SEPARATORS = "|;,"  # Items may contain commas, so the rarer signs go first.
_FEW_CELLS = 20  # Up to this many distinct cells that repeat can be learned as categories.
_FEW_WORDS = 3  # A column with no more distinct words than this is not prose.
_MAX_CELL_LENGTH = 2000  # Only so many characters of a cell are examined.
_RECURRING_COUNT = 3  # An item or a word recurs if it is seen this often.


def detect_list_format(cells: Sequence[str], are_distinct: bool) -> ListFormat | None:
    """The format in which the cells write lists, or None if they do not.

    `cells` are distinct and not empty. `are_distinct` says that too few rows repeat a cell for it to be a category.
    """
    list_format = likeliest_list_format(cells)
    lists = [_split_roughly(cell, list_format) for cell in cells]
    items = [item for cell_items in lists for item in cell_items if item not in _NULLS]
    if not items or _share([len(cell_items) > 1 for cell_items in lists]) < 0.05:
        return None

    if _share([bool(re.fullmatch(NUMBER_PATTERN, item)) for item in items]) >= 0.9:
        are_lists = _are_number_lists(cells, lists, items, list_format, are_distinct)
    elif list_format.brackets:
        # Words in brackets with only spaces between them are a list only if they are in quotes.
        are_lists = list_format.separator != " " or all(item[0] in "'\"" or item[-1] in "'\"" for item in items)
    else:
        are_lists = _are_tag_lists(lists, items, list_format.separator, are_distinct)
    return list_format if are_lists else None


def _split_roughly(cell: str, list_format: ListFormat) -> list[str]:
    """A cell's items, without regard to quotes."""
    if list_format.brackets:
        cell = cell[1:-1]
    return [item.strip(" []()") for item in cell[:_MAX_CELL_LENGTH].split(list_format.separator.strip() or None)]


def _are_number_lists(
    cells: Sequence[str], lists: list[list[str]], items: list[str], list_format: ListFormat, are_distinct: bool
) -> bool:
    """Whether cells of numeric items are lists, and not single numbers, telephone numbers or a few categories."""
    if not list_format.brackets:
        with_commas = [cell for cell in cells if "," in cell]
        if _share([bool(re.fullmatch(_NUMBER_WITH_COMMAS, cell)) for cell in with_commas]) > 0.8:
            return False
        if list_format.separator == " " and _share(["." in item for item in items]) < 0.5:
            return False  # Telephone numbers.
    if are_distinct or len(cells) > _FEW_CELLS:
        return True
    lengths_vary = len(set(map(len, lists))) > 1
    return lengths_vary and _moving_share(lists) >= 0.3


def _are_tag_lists(lists: list[list[str]], items: list[str], separator: str, are_distinct: bool) -> bool:
    """Whether cells of text without brackets are lists of short items, and not prose or names in several parts."""
    are_items_long = sum(len(item.split()) for item in items) > 4 * len(items)
    if separator == " " or are_items_long:
        return False
    counts = Counter(items)
    recurring_share = _share([counts[item] >= _RECURRING_COUNT for item in items])
    if separator != ",":
        if are_distinct:
            return recurring_share >= 0.3
        return _moving_share(lists) >= 0.3

    # Commas need more evidence. "Portland, OR" and "Smith, John" keep each part in its position.
    if are_distinct:
        are_items_shared = recurring_share >= 0.5
    else:
        are_items_shared = len(lists) > len(counts)
    return are_items_shared and _moving_share(lists) >= 0.5 and max(map(len, lists)) > 2


def likeliest_list_format(cells: Sequence[str]) -> ListFormat:
    """The separator and brackets that the cells use, supposing that they are lists. No cell may be empty."""
    has_brackets = _share([cell[0] + cell[-1] in ("[]", "{}", "()") for cell in cells]) >= 0.9
    if has_brackets:
        cells = [re.sub(_QUOTED_TEXT, "", cell[:_MAX_CELL_LENGTH]) for cell in cells]
    counts = {separator: sum(separator in cell for cell in cells) for separator in _SEPARATORS}
    for separator, count in counts.items():
        if count > max(counts.values()) / 3:
            return ListFormat(separator, has_brackets)
    if not has_brackets or any(" " in cell.strip("[]{}() ") or cell[1:-1] == " " for cell in cells):
        return ListFormat(" ", has_brackets)
    return ListFormat(",", has_brackets)


def _moving_share(lists: Sequence[Sequence[str]]) -> float:
    """The share of the items that also occur at another position of some list."""
    positions = defaultdict[str, set[int]](set)
    for items in lists:
        for position, item in enumerate(items):
            positions[item].add(position)
    return _share([len(positions[item]) > 1 for items in lists for item in items])


def why_not_prose(name: str, cells: Sequence[str], min_words: float = 2) -> str:
    """What the cells of the column `name` look like, such as `names`, if they are not prose. Otherwise empty.

    Prose has at least `min_words` in a cell on average, and words that recur.
    """
    cells = [cell[:_MAX_CELL_LENGTH] for cell in cells]
    mean_words = sum(map(_word_count, cells)) / len(cells)
    is_named_as_prose = _has_hint(split_words(name), _PROSE_HINTS)
    if is_named_as_prose and min_words <= 2:
        min_words = 1.2
    words_by_cell = [_WORD.findall(cell) for cell in cells]
    cells_with_word = Counter[str]()
    for words in words_by_cell:
        cells_with_word.update({word.casefold() for word in words})

    has_digit = [bool(re.fullmatch(r"[!-~]*\d[!-~]*", part)) for cell in cells for part in cell.split()]
    are_codes = _share(has_digit) > 0.6 and mean_words < 5
    if mean_words < min_words or is_named_as_id(name) or len(cells_with_word) <= _FEW_WORDS or are_codes:
        return "an id"

    if _has_hint(split_words(name)[-1:], _PERSON_HINTS):
        are_names = mean_words <= 7
    else:
        capitalized_share = _share([word[0].isupper() for words in words_by_cell for word in words])
        are_names = mean_words <= 4.5 and capitalized_share >= 0.8
    if are_names and not is_named_as_prose:
        return "names"

    recurring = sum(count for count in cells_with_word.values() if count >= _RECURRING_COUNT)
    if recurring > cells_with_word.total() / 10:
        return ""
    return "text whose words hardly repeat"


def _word_count(cell: str) -> float:
    """The words between spaces, and a third of a word for each further character of a script without spaces."""
    return len(cell.split()) + len(re.findall(f"[{_UNSPACED}]", cell)[1:]) / 3


def _has_hint(words: Sequence[str], hints: set[str]) -> bool:
    """Whether any of the words is among the hints, or is the plural of a hint."""
    return any(word in hints or word.removesuffix("s") in hints for word in words)


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / max(len(flags), 1)
