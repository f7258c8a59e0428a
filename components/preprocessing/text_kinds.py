"""What some distinct cells of a text column show it to be: lists, prose or names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..formats.preprocessing import NUMBER_PATTERN, ListFormat
from ..tables.identifiers import is_named_as_id, split_words

# Scripts that put no spaces between words, and emoji. Three of their characters say about as much as a word.
_UNSPACED = "\u0e00-\u0eff\u0f00-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s\\d!-@\\[-`{{-~{_UNSPACED}]+")
_PROSE = {"title", "text", "review", "comment", "description", "desc", "subject", "message", "summary", "query", "note"}
_PROSE |= {"headline", "body", "product", "item", "memo", "remark", "feedback", "question", "answer", "content"}
_PEOPLE = {"name", "fullname", "surname", "author", "customer", "person", "contact", "owner", "employee", "address"}
_NULLS = {"", "null", "NULL", "None", "nan", "NaN"}
_ONE_NUMBER = r"\D{0,3}(\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|[\d. ]+,\d+)\D{0,3}"  # With thousands, or a decimal comma.
_SEPARATORS, _FEW_CELLS, _FEW_WORDS, _LONGEST = "|;,", 20, 3, 2000


def detect_list_format(cells: Sequence[str], are_distinct: bool) -> ListFormat | None:
    """How the cells spell lists, if they do. `are_distinct` says that too few repeat for them to be categories."""
    form = likeliest_list_format(cells)
    texts = [cell[1:-1] if form.brackets else cell for cell in cells]
    lists = [[item.strip(" []()") for item in text[:_LONGEST].split(form.separator.strip() or None)] for text in texts]
    items = [item for one in lists for item in one if item not in _NULLS]
    if not items or _share([len(one) > 1 for one in lists]) < 0.05:
        return None
    is_varied = len(set(map(len, lists))) > 1
    if _share([bool(re.fullmatch(NUMBER_PATTERN, item)) for item in items]) >= 0.9:
        joined = [cell for cell in cells if "," in cell]
        if not form.brackets and _share([bool(re.fullmatch(_ONE_NUMBER, cell)) for cell in joined]) > 0.8:
            return None
        if not form.brackets and form.separator == " " and _share(["." in item for item in items]) < 0.5:
            return None  # Telephone numbers.
        return form if are_distinct or len(cells) > _FEW_CELLS or (is_varied and _moving(lists) >= 0.3) else None
    if form.brackets:
        return form if form.separator != " " or all(item[0] in "'\"" or item[-1] in "'\"" for item in items) else None
    if form.separator == " " or sum(len(item.split()) for item in items) > 4 * len(items):
        return None
    counts = Counter(items)
    if form.separator == ",":  # "Portland, OR" and "Smith, John" keep each part in its place.
        is_mixed = _share([counts[item] >= 3 for item in items]) >= 0.5 if are_distinct else len(cells) > len(counts)
        return form if is_mixed and _moving(lists) >= 0.5 and any(len(one) > 2 for one in lists) else None
    recur = _share([counts[item] >= 3 for item in items]) >= 0.3
    return form if (recur if are_distinct else _moving(lists) >= 0.3) else None


def likeliest_list_format(cells: Sequence[str]) -> ListFormat:
    """How the cells are spelled, supposing that they are lists."""
    brackets = _share([cell[0] + cell[-1] in ("[]", "{}", "()") for cell in cells]) >= 0.9
    bare = [re.sub(r""""(\\.|[^"\\])*"|'[^']*\'""", "", cell[:_LONGEST]) for cell in cells] if brackets else cells
    counts = {separator: sum(separator in cell for cell in bare) for separator in _SEPARATORS}
    # Items may have commas of their own, so the rarer signs go first.
    common = (separator for separator, count in counts.items() if count > max(counts.values()) / 3)
    spaced = not brackets or any(" " in cell.strip("[]{}() ") or cell[1:-1] == " " for cell in bare)
    return ListFormat(next(common, " " if spaced else ","), brackets)


def _moving(lists: Sequence[Sequence[str]]) -> float:
    """The share of the items that also come in another place of a list."""
    places = defaultdict[str, set[int]](set)
    for one in lists:
        for at, item in enumerate(one):
            places[item].add(at)
    return _share([len(places[item]) > 1 for one in lists for item in one])


def why_not_prose(name: str, cells: Sequence[str], least_words: float = 2) -> str:
    """What cells look like, such as `names`, if they are no text to learn from. Otherwise empty."""
    cells = [cell[:_LONGEST] for cell in cells]
    lengths = [len(cell.split()) + len(re.findall(f"[{_UNSPACED}]", cell)[1:]) / 3 for cell in cells]
    hints = {form for word in split_words(name) for form in (word, word.removesuffix("s"))}
    length, is_named_as_prose = sum(lengths) / len(cells), bool(hints & _PROSE)
    is_named_as_people = any({word, word.removesuffix("s")} & _PEOPLE for word in split_words(name)[-1:])
    words = [_WORD.findall(cell) for cell in cells]
    counts = Counter(word for one in words for word in {word.casefold() for word in one})
    digits = _share([bool(re.fullmatch(r"[!-~]*\d[!-~]*", part)) for cell in cells for part in cell.split()])
    is_short = length < (1.2 if is_named_as_prose and least_words <= 2 else least_words)
    if is_short or is_named_as_id(name) or len(counts) <= _FEW_WORDS or (digits > 0.6 and length < 5):
        return "an id"
    capitals = _share([word[0].isupper() for one in words for word in one])
    if not is_named_as_prose and (length <= 7 if is_named_as_people else length <= 4.5 and capitals >= 0.8):
        return "names"
    recurring = sum(count for count in counts.values() if count >= 3)
    return "" if recurring > counts.total() / 10 else "text whose words hardly repeat"


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / max(len(flags), 1)
