"""Keeps a sheet's rows in a scratch file, and finds which of its rows and columns hold the table."""

import itertools
import marshal
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

from ..options import MAX_COLUMNS
from .book import ERROR, TEXT, Book, Cell, PlacedCell, SheetFindings

Row = tuple[int, dict[int, Cell]]  # Its number, and its cells by column.

# A lone cell is stray if it lies past this many empty rows or columns, and the sheet has only a few such cells.
FAR_ROWS = 100
_FAR_COLUMNS = 20
_MAX_STRAY_CELLS = 10
_MAX_PROSE_ROWS = 100


class Grid:
    """A sheet's cells, without its stray ones. Its cost follows their number, wherever they lie."""

    def __init__(self, book: Book, sheet: str, spool: IO[bytes]) -> None:
        self._spool = spool
        spool.seek(0)
        self.row_count = 0  # Of the rows that have a cell.
        self.cells_by_column = Counter[int]()
        self._last_rows: dict[int, int] = {}  # By column.
        self.stray: list[tuple[int, int]] = []  # Each such cell's row and column.
        self.findings = SheetFindings()
        self._store(book.cells(sheet, self.findings))
        if len(self.stray) > _MAX_STRAY_CELLS:
            self.stray = []
        self.cells_by_column -= Counter(column for _, column in self.stray)
        far_cells = self._far_right_cells()
        self.cells_by_column -= Counter(column for _, column in far_cells)
        self.stray = sorted(self.stray + far_cells)
        if len(self.columns) > MAX_COLUMNS:
            raise ValueError(f"it has over {MAX_COLUMNS:,} columns, which is the limit")

    def _store(self, cells: Iterable[PlacedCell]) -> None:
        previous = 0
        table_end = 0
        for number, placed in itertools.groupby(cells, operator.itemgetter(0)):
            if number <= previous:
                raise ValueError(f"row {number:,} is out of order")
            previous = number
            row = {column: cell for _, column, cell in placed if cell[1] or cell[0] == ERROR}
            if not row:
                continue
            is_far = table_end > 0 and number - table_end > FAR_ROWS
            if is_far and len(row) == 1 and row.keys() != self.cells_by_column.keys():
                self.stray.append((number, next(iter(row))))
            else:
                table_end = number
                self._last_rows.update(dict.fromkeys(row, number))
            self.cells_by_column.update(row.keys())
            self.row_count += 1
            marshal.dump(marshal.dumps((number, row)), self._spool)  # As bytes, a row is loaded in one read.

    def _far_right_cells(self) -> list[tuple[int, int]]:
        columns = sorted(self.cells_by_column)
        for index in range(max(1, len(columns) - _MAX_STRAY_CELLS), len(columns)):
            are_lone = all(self.cells_by_column[column] == 1 for column in columns[index:])
            if are_lone and columns[index] - columns[index - 1] > _FAR_COLUMNS:
                return [(self._last_rows.get(column, 0), column) for column in columns[index:]]
        return []

    @property
    def columns(self) -> range:
        """From the first column that has a cell to the last."""
        return range(min(self.cells_by_column, default=0), max(self.cells_by_column, default=-1) + 1)

    def is_prose(self) -> bool:
        """Whether it is empty, or a page of notes: a few lines, most of them text, with nothing beside them."""
        if self.row_count > _MAX_PROSE_ROWS:
            return False
        rows = [list(cells.values()) for _, cells in self.rows()]
        texts = sum(cells[0][0] == TEXT for cells in rows)
        return not rows or (2 * texts > len(rows) and sum(len(cells) > 1 for cells in rows) < 2)

    def rows(self) -> Iterator[Row]:
        """The rows that have a cell, in order. Only one such iterator can be in use at a time."""
        self._spool.seek(0)
        for _ in range(self.row_count):
            number, cells = marshal.loads(marshal.load(self._spool))
            for row, column in self.stray:
                if row == number:
                    del cells[column]
            if cells:
                yield number, cells
