"""What type inference works with: one column's distinct cells, and a guess of its format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ....records.features import ColumnFormat
from ....system.events import Note
from ....system.wording import quoted
from ...options import ColumnOptions
from ...table import COUNTED_EVIDENCE
from ..column_formats import FORMAT_NOTES, rewrite_plainly
from ..literals import MAX_VALUE_LENGTH

# A sample is cut into this many parts, and those that have the most of some cells say nothing about the rest.
_SAMPLE_PARTS = 32
_UNUSUAL_PARTS = 3
_MAX_ODD_WORDS = 3  # So few distinct cells that do not fit are likely typing errors or markers of missing values.
_MANY_VALUES = 50  # With more distinct values than this, a few odd words do not make a column text.


@dataclass
class TypeGuess:
    """One way to read a column, and how well its sample supports that."""

    column: ColumnFormat
    notes: list[Note] = field(default_factory=list)
    unread: int = 0  # How many distinct cells do not fit.
    proven_decimal: str = ""  # The decimal mark, if only one fits some of its cells.
    has_no_marks: bool = False  # Its numbers have neither points nor commas.
    ambiguous_cell: bytes = b""  # One that has two readings, with nothing in the column to choose between them.
    error: str = ""  # Why the column must be refused, with the remedy.
    is_rounded: bool = False  # The `error` is only about precision, which matters to a model alone.
    needs_all_cells: bool = False  # Any cell outside the sample may change the guess, or settle the `error`.

    def check_for(self, checks: int) -> None:
        """Adds kinds of cell that would change the guess."""
        self.column = replace(self.column, checks=self.column.checks | checks)

    def note_format(self, cells: Sequence[str]) -> None:
        """Adds the note on how the column's format is read, if it has one, with an example from `cells`."""
        if self.column.form not in FORMAT_NOTES:
            return
        pattern, text = FORMAT_NOTES[self.column.form]
        examples = [cell for cell in map(str.strip, cells) if re.search(pattern, cell)]
        if examples:
            self.notes.append(Note(f"In {self.column.name!r}, {text.format(cell=quoted(examples[0]))}"))


@dataclass(frozen=True)
class ColumnSample:
    """A column's sampled cells, and what is known of the column beforehand."""

    column: ColumnFormat  # With its name and missing markers, but no type yet.
    stated: ColumnOptions  # By the config or by training.
    trained: ColumnFormat | None
    cells: pa.BinaryArray  # The distinct cells that are not missing.
    written: pa.BinaryArray  # The same, before any rewriting.
    counts: np.ndarray  # How often each has been seen.
    with_missing: pa.BinaryArray  # All the distinct cells.
    padded: Callable[[], pa.BinaryArray]  # Each row's cell, with any padding that the dialect takes off.
    # If the sample lacks some of the table's rows: their number, and each sampled row's index in `cells`, or else -1.
    table_rows: int
    cell_by_row: np.ndarray

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def trained_format(self) -> str:
        """The rarer format that the column had in training, or ""."""
        if self.trained:
            return self.trained.form
        return ""

    def allows(self, *types: str) -> bool:
        """Whether no type is stated, or one of these is."""
        return not self.stated.type or self.stated.type in types

    def as_text(self, reason: str) -> TypeGuess:
        """A guess of text, with a note that has the column's name and then `reason`."""
        return TypeGuess(ColumnFormat(self.name, "text"), [Note(f"{self.name!r} {reason}.")])

    def rewritten(self, cell_format: str, unit: str = "", decimal: str = "") -> "ColumnSample":
        """The sample with its cells rewritten plainly, supposing that they have this format."""
        column = replace(self.column, form=cell_format, unit=unit, decimal=decimal or ".")
        return replace(self, column=column, cells=rewrite_plainly(self.cells, column))

    def spread(self, count: int) -> "ColumnSample":
        """`count` of the cells, evenly spread, as if they were the whole column."""
        indexes = np.linspace(0, len(self.cells) - 1, count).astype(np.int64)
        cells = self.cells.take(indexes)
        return replace(self, cells=cells, written=cells, counts=self.counts[indexes], table_rows=0)

    def _rows_with(self, mask: np.ndarray) -> float:
        """About how many of the table's rows have the cells `mask`.

        Cells in a few parts of the sample count for themselves alone, just as if the full pass had found them.
        """
        seen = float(self.counts[mask].sum())
        if not self.table_rows or not len(self.cell_by_row):
            return seen
        is_marked = np.append(mask, False)[self.cell_by_row]
        by_part = sorted(np.count_nonzero(part) for part in np.array_split(is_marked, _SAMPLE_PARTS))
        share = sum(by_part[:-_UNUSUAL_PARTS]) / len(is_marked) * _SAMPLE_PARTS / (_SAMPLE_PARTS - _UNUSUAL_PARTS)
        return max(share * self.table_rows, min(seen, COUNTED_EVIDENCE))

    def share_with(self, mask: np.ndarray) -> float:
        """About which share of the column's values the cells `mask` are."""
        if not mask.any():
            return 0
        rows = self._rows_with(mask)
        return rows / (rows + max(self._rows_with(~mask), self.counts[~mask].sum()))

    def nearly_all(self, fits: np.ndarray) -> bool:
        """Whether the cells that do not fit are errors in a typed column, and not a sign that it holds text."""
        if fits.all() or not fits.any():
            return bool(fits.all())
        odd_share = self.share_with(~fits)
        if (~fits).sum() > _MAX_ODD_WORDS:
            return odd_share < 1 / 500
        is_single_error = self.counts[~fits].sum() == 1 and fits.sum() >= 3
        return odd_share < 1 / 100 or is_single_error or fits.sum() > _MANY_VALUES

    def reads_more(self, guess: TypeGuess, plain: TypeGuess | None, is_clear: bool = False) -> bool:
        """Whether a rarer format reads enough more cells than the `plain` guess.

        One odd cell among plain ones is an error and no sign of a format, unless that `is_clear` or training had one.
        """
        if guess.column.type == "text":
            return False
        gained = len(self.cells) - guess.unread
        if plain:
            gained = plain.unread - guess.unread
        if is_clear or self.trained_format:
            return gained >= min(1, len(self.cells))
        return gained >= min(2, len(self.cells))


def select(cells: pa.BinaryArray, mask: np.ndarray) -> pa.BinaryArray:
    """The cells for which `mask` is true."""
    return cells.filter(pa.array(mask))


def some_texts(cells: pa.BinaryArray, count: int = 500) -> list[str]:
    """Up to `count` cells, evenly spread, to look at in Python."""
    if len(cells) > count:
        cells = cells.take(np.linspace(0, len(cells) - 1, count).astype(np.int64))
    return [cell.decode(errors="replace") for cell in cells.to_pylist()]


def may_be_values(cells: Sequence[str]) -> bool:
    """Whether most cells are short and have a digit. This spares a column of words or sentences any further look."""
    with_digits = [cell for cell in cells if len(cell) < MAX_VALUE_LENGTH and re.search(r"\d", cell)]
    return len(with_digits) * 2 > len(cells)
