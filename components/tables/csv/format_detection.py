"""Tells from a column's distinct cells whether it has one of the rarer `forms`, and whether to warn of it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...system.events import Note
from ...system.wording import format_list, quoted
from . import column_formats
from .literals import UNIT_SIGN

_CURRENCY = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|Rs\.?|Rp|kr\.?"
_WITH_UNIT = re.compile(
    rf"[-+−(]?(?P<before>{UNIT_SIGN.pattern}|{_CURRENCY})?\s?-?(?:\d(?:[\d.,'’\s]*\d)?|[.,]\d+)(?P<gap>\s?)"
    r"(?P<after>(?:(?:sq|cu|fl)\.? )?(?:[^\W\d_]|[°℃℉㎡‰])(?:[^\W\d_]|[/·.]){0,11}[23]?)?"
    rf"\s?(?P<sign>{UNIT_SIGN.pattern})?\)?"
)
_NO_UNITS = {"st", "nd", "rd", "th", "am", "pm", "AM", "PM", "a.m.", "p.m.", "年", "년", "月", "월"}
_CAPITAL_UNITS = {"KB", "MB", "GB", "TB", "MW", "W", "V"}  # Other capitals right after digits are codes: 12A.
_SCALES = {word for words in column_formats.SCALES.values() for word in words}
_DOTTED_MONTH = re.compile(rb" *((1[89]|20)\d\d\.(0[1-9]|1[012]?)|(0[1-9]|1[012])\.(19|20)\d\d) *")
_FEW = 8  # So many values that repeat, such as 36 months and 60 months, or 4K and 8K, are categories.


def decoded(values: pa.BinaryArray, most: int = 500) -> list[str]:
    """Cells from all over `values`."""
    chosen = values if len(values) <= most else values.take(np.linspace(0, len(values) - 1, most).astype(np.int64))
    return [cell.decode(errors="replace") for cell in chosen.to_pylist()]


def may_be_values(cells: Sequence[str]) -> bool:
    """Spares a column of words or sentences any further look."""
    return sum(len(cell) < 60 and bool(re.search(r"\d", cell)) for cell in cells) * 2 > len(cells)


def is_accounting(dashes: Sequence[str], as_written: Callable[[], pa.BinaryArray]) -> bool:
    """A spreadsheet writes 0 as a dash with the currency's sign, or with spaces in place of the digits."""
    if any(UNIT_SIGN.search(dash) for dash in dashes):
        return True
    distinct = as_written().unique()
    cells = [cell for cell in decoded(distinct, 20_000) if cell.strip()]
    padded = {cell for cell in cells if re.fullmatch(r"\s+[-–]\s+", cell)}
    amounts = [cell for cell in cells if re.search(r"\d", cell)]
    if not padded or not all(re.search(r"\S\s$|\)$", cell) for cell in amounts):
        return False
    return len(set(map(len, cells))) > 1 or not amounts  # In a table that is lined up, a dash means missing.


def number_forms(cells: Sequence[str], trained: ColumnFormat | None) -> tuple[list[tuple[str, str]], list[str]]:
    """The forms that are worth trying, each with its unit, and the units that the cells have."""
    if not trained and all(re.fullmatch(r"\d+0s", cell) for cell in cells):  # Decades.
        return [], []
    found = [match for cell in cells if (match := _WITH_UNIT.fullmatch(cell.strip()))]
    words = Counter(match["after"] for match in found if match["after"])
    signs = Counter(sign for match in found if (sign := match["before"] or match["sign"]))
    sign = next(iter(signs), "")
    has_fraction = any(re.search(r"\d[.,]\d", match[0]) for match in found)
    is_spaced = any(match["gap"] for match in found if match["after"])
    units = list({column_formats.singular(unit): unit for unit, _ in reversed((words + signs).most_common())}.values())[
        ::-1
    ]
    candidates = (
        [(trained.form, trained.unit)] if trained and trained.form in ("unit", *column_formats.DURATIONS) else []
    )
    if any(re.search("[０-９]", cell) for cell in cells):
        candidates.append(("wide", ""))
    suffixes = {word.removesuffix(".") for word in words}
    if suffixes and suffixes <= _SCALES and len(signs) < 2:
        # Alone, m is metres, a K that stands apart is kelvins, and 12B is a flat.
        letters = "".join(suffixes)
        is_clear = letters in ("k", "K", "M") or (letters == "B" and has_fraction)
        is_count = len(letters) > 1 and (has_fraction or not suffixes <= set("BbTm"))
        if sign or is_count or (is_clear and not is_spaced) or (trained and trained.form == "scaled"):
            candidates.append(("scaled", sign))
    are_letters = all(re.fullmatch("[A-Z]{1,2}|[a-f]", word) and word not in _CAPITAL_UNITS for word in words)
    if (words and are_letters and not (has_fraction or is_spaced)) or set(words) & _NO_UNITS:
        units = []
    if len(units) == 1 and not UNIT_SIGN.fullmatch(units[0]) and (words + signs).total() * 2 > len(cells):
        candidates.append(("unit", units[0]))
    if len(units) != 1 or any(":" in cell or re.search(r"\d\D+\d+\D", cell) for cell in cells):
        candidates.append(("m:ss", "seconds"))
    return candidates, units if len(found) >= 0.9 * len(cells) and len(units) <= _FEW else []


def are_categories(cells: Sequence[str], weights: np.ndarray) -> bool:
    few = len(cells) <= _FEW and weights.sum() >= 2 * len(cells)
    return few and not any(re.search(r"\d[.,]\d", cell) for cell in cells)


def are_dotted_months(values: pa.BinaryArray) -> bool:
    """2019.01 to 2019.12, or 01.2019 to 12.2019, are numbers by chance alone."""
    if len(values) < 4 or not _DOTTED_MONTH.fullmatch(values[0].as_py()):
        return False
    return len(values) < 5000 and all(map(_DOTTED_MONTH.fullmatch, values.to_pylist()))


def are_seasons(cells: Sequence[str]) -> bool:
    """2011-12, 2012-13 are pairs of years."""
    pairs = [re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", cell.strip()) for cell in cells]
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)


def notes(column: ColumnFormat, cells: Sequence[str], is_stated: bool) -> list[Note]:
    """What to say of a form that was guessed, with a cell as the example."""
    for form, pattern, warning, text in _NOTES:
        cell = next((cell for cell in cells if re.search(pattern, cell.strip())), None) if form == column.form else None
        if cell is not None and not (warning and is_stated):
            return [Note(f"In {column.name!r}, {text.format(cell=quoted(cell.strip()), unit=column.unit)}", warning)]
    return []


_AS_TEXT = "set its type to text in data.columns."
# The first that fits: a form, a pattern for the example, whether it is a warning, and the text.
_NOTES = (
    (
        "accounting",
        column_formats.DASH,
        False,
        "{cell} is a spreadsheet's 0. If it means missing, list it in data.missing.",
    ),
    ("scaled", "[A-Za-z]", False, "suffixes as in {cell} mean thousands, millions or billions. If not, " + _AS_TEXT),
    ("unit", "", False, "the unit of cells like {cell} is dropped. To keep it, " + _AS_TEXT),
    (
        "m:ss",
        r"^-?\d+:\d\d$",
        True,
        "{cell} is read as minutes and seconds. If it has hours, set data.duration to h:mm.",
    ),
    ("m:ss", "", False, "durations like {cell} are read as seconds (data.duration)."),
    (
        "months",
        r"^[A-Za-z.]+-([0-2]\d|3[01])$",
        True,
        "{cell} is read as a month and a year. If it is a day, " + _AS_TEXT,
    ),
    ("months", "", False, "{cell} is read as the first day of that month. To keep it as a category, " + _AS_TEXT),
)


def mixed_units(name: str, units: Sequence[str]) -> Note:
    text = f"{name!r} is text because its numbers have different units: {format_list(units)}."
    return Note(f"{text} Write them all in one unit.", warning=True)
