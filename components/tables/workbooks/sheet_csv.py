"""Copies a sheet as CSV, so that its table is found as in any CSV, and it can share a folder with CSV files."""

import csv
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import numpy as np

from ...system import events
from ...system.errors import DataError
from ...system.wording import counted, format_list
from .. import names
from ..options import ReadOptions
from .book import DURATION, NUMBER, TEXT, MergedRange, SheetFindings, cell_name
from .facts import NUMERAL, SheetFacts
from .grid import FAR_ROWS, Grid, Row
from .merges import fill_merges, find_grouped_header, join_names

_HEAD_ROWS = 100  # The header is looked for in so many.
# The copy has every cell of the rectangle. Past this size, that must not be nearly all empty.
_MAX_SPARSE_CELLS = 20_000_000
_MIN_FILLED_SHARE = 0.01
_NUMERAL = re.compile(NUMERAL)
_THREE_DECIMALS = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\de])")
_DECIMAL_COMMA = re.compile(r"\D{0,4}[\d.\s]*\d(,\d+|\.\d{3}\.\d{3})\D{0,8}")  # Text like 1,5 or 1.234.567.
_LINE_BREAK = re.compile(r"\r\n?|\n")


def write_csv(grid: Grid, options: ReadOptions, name: str, file: TextIO) -> SheetFacts:
    """Writes the sheet of the workbook `name`. Raises `DataError` if it is too sparse, or lacks a formula's result."""
    if grid.stray:
        addresses = format_list(itertools.starmap(cell_name, grid.stray))
        events.warn(f"{name}: skipped {counted(len(grid.stray), 'stray cell')} far from the table: {addresses}.")
    texts = (text for _, cells in grid.rows() for kind, text in cells.values() if kind == TEXT)
    has_decimal_commas = any(map(_DECIMAL_COMMA.fullmatch, texts))
    merges = [merge._replace(right=min(merge.right, grid.columns.stop - 1)) for merge in grid.findings.merges]
    rows = grid.rows()
    if merges:
        rows = fill_merges(rows, merges, grid.cells_by_column)
    head = _with_joined_header(list(itertools.islice(rows, _HEAD_ROWS)), grid, merges, options)
    _refuse_unsaved_formulas(head, grid.findings, options, name)
    max_rows = max(_MAX_SPARSE_CELLS, grid.cells_by_column.total() / _MIN_FILLED_SHARE) // max(len(grid.columns), 1)
    rows = _with_empty_rows(itertools.chain(head, rows))
    allowed_rows = itertools.islice(rows, int(max_rows))
    facts = _write_rows(allowed_rows, grid.columns, options.decimal or ".", has_decimal_commas, file)
    for number, _ in rows:
        raise DataError(
            f"{name}: the sheet is over 99% empty, and by {cell_name(number, grid.columns[-1])} it spans over "
            f"{_MAX_SPARSE_CELLS:,} cells, which is the limit. Delete the cells that are no part of the table."
        )
    return facts


def _with_joined_header(head: list[Row], grid: Grid, merges: list[MergedRange], options: ReadOptions) -> list[Row]:
    """The first rows, with a grouped header's names in its first row. Its other rows are left with no cells."""
    if options.header is not True and options.header in (0, 1):
        return head
    unskipped = [(number, cells) for number, cells in head if number > (options.skip_lines or 0)]
    header = find_grouped_header(unskipped, merges, grid.cells_by_column)
    if not header:
        return head
    replaced = {number: join_names(header) for number, _ in header}
    if options.header in (None, True):  # Otherwise the CSV's reader takes as many rows as are stated.
        replaced |= {number: {} for number, _ in header[1:]}
    return [(number, replaced.get(number, cells)) for number, cells in head]


def _refuse_unsaved_formulas(head: Sequence[Row], findings: SheetFindings, options: ReadOptions, name: str) -> None:
    """Formulas above the header, or in a dropped column, need no result."""
    header_row, header = max(head, key=lambda row: len(row[1]), default=(0, {}))
    for column, rows in sorted(findings.unsaved.items()):
        _, column_name = header.get(column, (TEXT, ""))
        in_table = [row for row in rows if row >= header_row]
        if not in_table or names.find(column_name, options.drop):
            continue
        cells = format_list((cell_name(row, column) for row in in_table), 3)
        if column_name:
            cells += f", in column {column_name!r}"
        raise DataError(
            f"{name} has formulas with no stored result: {cells}. Open the workbook in a spreadsheet program, "
            "recalculate and save it. Or add the column to data.drop."
        )


def _with_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Adds the empty rows between those that have cells, since each gets a prediction. A long gap becomes one row."""
    expected = 1
    for number, cells in rows:
        gap = range(expected, number)
        if len(gap) > FAR_ROWS:
            gap = gap[:1]
        yield from ((empty, {}) for empty in gap)
        if cells:
            yield number, cells
        expected = number + 1


def _write_rows(rows: Iterable[Row], columns: range, decimal: str, has_commas: bool, file: TextIO) -> SheetFacts:
    """`has_commas` says that some text in the sheet has a decimal comma."""
    writer = csv.writer(file)
    last_lines: defaultdict[int, dict[int, int]] = defaultdict(dict)  # By the kind of cell, and then by position.
    last_numerals = {}
    last_codes = {}
    shifts = [(0, 0)]
    next_line = 1
    for number, cells in rows:
        line = next_line
        next_line += 1
        if number - line != shifts[-1][1]:
            shifts.append((line, number - line))
        record = [""] * len(columns)
        for column, (kind, text) in cells.items():
            position = column - columns.start
            if kind == TEXT:
                if "\n" in text or "\r" in text:
                    next_line += len(_LINE_BREAK.findall(text))
                numeral = _NUMERAL.fullmatch(text)
                if numeral:
                    last_numerals[position] = line
                if numeral and numeral[1]:
                    last_codes[position] = line
            elif kind in (NUMBER, DURATION):
                last_lines[kind][position] = line
                if has_commas and kind == NUMBER:  # The point in 1.234 would pass for a thousands separator.
                    text = _THREE_DECIMALS.sub(r"\g<0>0", text)
                text = text.replace(".", decimal)
            record[position] = text
        writer.writerow(record)
    return SheetFacts(last_lines[NUMBER], last_lines[DURATION], last_numerals, last_codes, *np.array(shifts).T.copy())
