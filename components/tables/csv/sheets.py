"""Gives the columns of a sheet's copy the types that the sheet itself knows."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from ...system.events import Note
from ...system.wording import format_list
from ..options import ColumnOptions, ReadOptions
from ..workbooks.facts import NUMERAL
from .chunks import AlignedFile
from .literals import fully_matching, without_missing

_DURATION = r"-?\d+:\d\d(?::\d\d(?:[.,]\d+)?)?"


def with_sheet_types(
    options: ReadOptions, files: Sequence[AlignedFile], sample: Mapping[str, pa.Array]
) -> tuple[ReadOptions, list[Note]]:
    """The options with a type for each column of durations, or of text that looks like numbers; and notes on those.

    A stated type stands. A sheet that stores no number as one shows nothing by storing some as text.
    """
    numbers, durations, numerals, codes = set[str](), set[str](), set[str](), set[str]()
    for file in files:
        sheet = file.layout.source.sheet
        if sheet:
            numbers |= _columns_with(sheet.last_numbers, file)
            durations |= _columns_with(sheet.last_durations, file)
            codes |= _columns_with(sheet.last_codes, file)
            if max(sheet.last_numbers.values(), default=0) >= file.layout.line:
                numerals |= _columns_with(sheet.last_numerals, file)

    columns = dict(options.columns)
    kept_as_text = []
    for name, cells in sample.items():
        stated = columns.get(name, ColumnOptions())
        if stated.type or stated.duration:
            continue
        is_all_text = name in numerals and name not in numbers
        if name in codes or (is_all_text and _share_matching(cells, NUMERAL) == 1):
            columns[name] = stated.model_copy(update={"type": "text"})
            kept_as_text.append(name)
        elif name in durations and _share_matching(cells, _DURATION) > 1 / 2:
            columns[name] = stated.model_copy(update={"duration": options.duration or "h:mm"})
    notes = []
    if kept_as_text:
        text = "Stored as text, so read as text, though they look like numbers"
        notes.append(Note(f"{text}: {format_list(kept_as_text)} (data.columns).", warning=True))
    return options.model_copy(update={"columns": columns}), notes


def _columns_with(last_lines: Mapping[int, int], file: AlignedFile) -> set[str]:
    """The columns that have such a cell below the header."""
    return {name for name, position in file.positions.items() if last_lines.get(position, 0) >= file.layout.line}


def _share_matching(cells: pa.Array, pattern: str) -> float:
    """Of the cells that are not missing, those that match."""
    present = without_missing(cells)
    return fully_matching(present, f" *{pattern} *").sum() / max(len(present), 1)
