"""What a column of text nearly is, so that a message can name the real cause."""

import re
from collections.abc import Sequence

from ..system.wording import quoted

_AMOUNT = r"[-+−]?(?:[A-Z]{0,3}[$€£¥₹₩₽]|[^\W\d]{1,3}\.?(?=\s?[\d,.]*\d[.,]\d\d$))?\s?\.?\d+(?:[.,'’]\d+)*(?!\d)"
_UNIT = r"(?:\s?[^\d\s_-]{1,10}(?: [^\d\s]{1,6})?)?"
_MONTH = r"(?:jan|f[eé][bv]|m[aä]r|a[pvb]r|ma[iy]|ju[nli]|a[ou][gû]|se[pt]|o[ck]t|nov|d[eéi][cz]|ene|ago)[^\W\d]*\.?"
_YEAR = r"(?:1[6-9]|20)\d\d"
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
_NUMBERS = (
    rf"(?!(?:{'|'.join(_CODES)})$)(?:[<>≤≥~≈]=?\s?|(?:about|approx\.?|ca\.?|over|under|up to) )?"
    rf"\(?{_AMOUNT}{_UNIT}(?:\s?(?:[-–/:±x ]|to|(?<=\D))\s?{_AMOUNT}{_UNIT})?\)?",
    r"\d+(?::\d+)+",
)
# The first kind that most cells fit.
_KINDS = {"dates": re.compile("|".join(_DATES), re.IGNORECASE), "numbers": re.compile("|".join(_NUMBERS))}
_REMEDIES = {
    "dates": "dates in a spelling that Rowmill does not read, such as {cell}. Write them like 2024-01-31",
    "numbers": "numbers with something that Rowmill does not read, such as {cell}. Write them as plain numbers",
    "lists": "lists, such as {cell}. Give each item a column of its own",
}


def type_hint(cells: Sequence[str]) -> str:
    """For distinct cells that are nearly numbers, dates or lists, words to follow "it looks like". Otherwise empty."""
    cells = [cell.strip() for cell in cells[:: max(1, len(cells) // 300)]]
    kinds = {
        kind: [cell for cell in cells if len(cell) < 60 and shape.fullmatch(cell)] for kind, shape in _KINDS.items()
    }
    for kind, alike in {"lists": _lists(cells), **kinds}.items():
        if len(alike) * 2 > len(cells):
            odd = (cell for cell in (alike + cells) if not re.fullmatch(r"-?[\d.]+", cell))
            return _REMEDIES[kind].format(cell=quoted(next(odd, alike[0])))
    return ""


def _lists(cells: Sequence[str]) -> list[str]:
    """Brackets show a list. So do separators, between items that are numbers or that come again and again."""
    split = {cell: re.split(r"\s*(?:[;|]|,(?!\d{3}\b)|, )\s*", cell[:1000]) for cell in cells}
    items = [item for parts in split.values() for item in parts]
    recur = len(set(items)) * 2 < len(items)
    return [
        cell
        for cell, parts in split.items()
        if cell[:1] + cell[-1:] in ("[]", "{}")
        or (len(parts) > 1 and recur and not re.search(r"\d,\d|, \d{4}\b", cell))
        or (len(parts) > 1 + (cell.count(",") == 1 and ", " not in cell) and not re.search(r"[^-\d.,;|() ]", cell))
    ]
