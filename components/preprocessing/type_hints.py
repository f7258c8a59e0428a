"""Says what a column that was read as text looks like, so that a message can name the real cause.

The patterns here are for numbers and dates that the readers in tables/csv do not take.
"""

import re
from collections.abc import Sequence

from ..system.wording import quoted
from ..tables.csv.literals import MAX_VALUE_LENGTH

_CHECKED_CELLS = 300  # About so many, as they are matched in Python.

_AMOUNT = r"[-+−]?(?:[A-Z]{0,3}[$€£¥₹₩₽]|[^\W\d]{1,3}\.?(?=\s?[\d,.]*\d[.,]\d\d$))?\s?\.?\d+(?:[.,'’]\d+)*(?!\d)"
_UNIT = r"(?:\s?[^\d\s_-]{1,10}(?: [^\d\s]{1,6})?)?"
_MONTH = r"(?:jan|f[eé][bv]|m[aä]r|a[pvb]r|ma[iy]|ju[nli]|a[ou][gû]|se[pt]|o[ck]t|nov|d[eéi][cz]|ene|ago)[^\W\d]*\.?"
_YEAR = r"(?:1[6-9]|20)\d\d"
# In turn: 31.01.2024; 2024-01-31 and 01/2024; 31 janvier 2024; 2024-W05 and Q1 2024; 2024_01_31 and 31Jan2024.
_DATES = (
    rf"\d\d?[-/.] ?\d\d?[-/.] ?(?:{_YEAR}|\d\d)\b(?![-/.]\d).*",
    rf"{_YEAR}(?:[-/]\d\d?|[-/.] ?\d\d?[-/.] ?\d\d?)(?:[\sT_.].*)?|\d\d?[-/.]{_YEAR}",
    rf"(?:\w+,? )?(?:\d\d?\S{{0,2}}[-/ ](?:de )?{_MONTH}|{_MONTH}[-/ ]\d\d)(?:\W.*\d.*|\d\d)?",
    rf"{_YEAR}(?:[- ]?[QWHM]\d.{{0,3}}|\d{{4}}[T _]\d.*|\s?[年년].*)|[QWH]\d\d?[-/ ]\d{{2,4}}",
    rf"{_YEAR}(?:_[01]\d_[0-3]\d.*|[01]\d[0-3]\d-[0-2]\d[0-5]\d(?:\d\d)?)|\d\d?{_MONTH}{_YEAR}.*",
)
# These start like amounts, and name things.
_CODES = (
    r"0\d+|\d{16,}",  # Padded or very long digits.
    r"\d{3,}[- ]\d{4,}|\d+[- ]\d{6,}|\d+[-/ ]0\d{2,}",  # 555-0123, 12-3456789, 2024/007.
    r"\d+[A-Z]+\d*|\d{4} [A-Z]{2}",  # 85123A, 1012 AB.
    r"\d+(?:\.\d+){3}|\d+\.\d\d?\.\d+",  # A network address, a version.
    r"\d+ [A-Z][a-z]{2}.*|.*@.*|\d+\.[a-z]{2,4}",  # 12 Main St, an e-mail address, 1042.jpg.
)
# An amount or a range of amounts, such as "<5", "about 3 kg" or "10-20"; or a ratio such as 16:9.
_NUMBERS = (
    rf"(?!(?:{'|'.join(_CODES)})$)(?:[<>≤≥~≈]=?\s?|(?:about|approx\.?|ca\.?|over|under|up to) )?"
    rf"\(?{_AMOUNT}{_UNIT}(?:\s?(?:[-–/:±x ]|to|(?<=\D))\s?{_AMOUNT}{_UNIT})?\)?",
    r"\d+(?::\d+)+",
)
_DATE = re.compile("|".join(_DATES), re.IGNORECASE)
_NUMBER = re.compile("|".join(_NUMBERS))
_HINTS = {
    "dates": "dates in a format that Rowmill does not read, such as {cell}. Write them like 2024-01-31",
    "numbers": "numbers with something that Rowmill does not read, such as {cell}. Write them as plain numbers",
    "lists": "lists, such as {cell}. Give each item a column of its own",
}


def type_hint(cells: Sequence[str]) -> str:
    """Words to follow "it looks like", if most of a column's distinct cells are nearly lists, dates or numbers.

    They start with "lists", "dates" or "numbers", quote a cell, and end in advice with no full stop. Otherwise empty.
    """
    step = max(1, len(cells) // _CHECKED_CELLS)
    cells = [cell.strip() for cell in cells[::step]]
    list_cells = _list_like(cells)
    if len(list_cells) * 2 > len(cells):
        return _hint("lists", list_cells + cells)
    for kind, pattern in (("dates", _DATE), ("numbers", _NUMBER)):
        matching = [cell for cell in cells if len(cell) < MAX_VALUE_LENGTH and pattern.fullmatch(cell)]
        if len(matching) * 2 > len(cells):
            return _hint(kind, matching + cells)
    return ""


def _list_like(cells: Sequence[str]) -> list[str]:
    """The cells that are in brackets, or have separators between numbers or between items that recur.

    `detect_list_format` asks whether a model can read cells as lists, which also holds for classes like `tools|saws`.
    """
    items_by_cell = {cell: re.split(r"\s*(?:[;|]|,(?!\d{3}\b)|, )\s*", cell[:1000]) for cell in cells}
    all_items = [item for items in items_by_cell.values() for item in items]
    do_items_recur = len(set(all_items)) * 2 < len(all_items)
    list_cells = []
    for cell, items in items_by_cell.items():
        has_brackets = cell[:1] + cell[-1:] in ("[]", "{}")
        are_tags = len(items) > 1 and do_items_recur and not re.search(r"\d,\d|, \d{4}\b", cell)
        min_numbers = 2
        if cell.count(",") == 1 and ", " not in cell:  # It may be a decimal comma.
            min_numbers = 3
        are_numbers = len(items) >= min_numbers and not re.search(r"[^-\d.,;|() ]", cell)
        if has_brackets or are_tags or are_numbers:
            list_cells.append(cell)
    return list_cells


def _hint(kind: str, cells: Sequence[str]) -> str:
    """The hint for `kind`. Its example is the first cell that is no plain number, as those are read anyway."""
    example = next((cell for cell in cells if not re.fullmatch(r"-?[\d.]+", cell)), cells[0])
    return _HINTS[kind].format(cell=quoted(example))
