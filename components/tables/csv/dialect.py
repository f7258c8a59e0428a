"""Detects a CSV's dialect: the one under which the most rows at its start have the same number of cells."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from ...records.kernels import readonly_view
from ..options import ReadOptions
from .grammar import COMMENTED, EMPTY, MISPLACED_QUOTE, VALID, CsvRecords, Dialect, tokenize

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?")
# Between dialects that fit equally well, the earlier wins: cells hold commas more often than tabs or semicolons.
_DELIMITERS = "\t;,| "


@dataclass(frozen=True)
class _Fit:
    dialect: Dialect
    records: CsvRecords
    width: int  # The commonest number of cells.
    share: float  # Of the rows, those that are sound and have that width.
    rows: list[list[str]]  # Some of those.

    @property
    def first_width(self) -> int:
        return self.records.widths[np.argmax(self.records.findings == VALID)]

    @property
    def numeric(self) -> float:
        cells = [cell.strip() for row in self.rows for cell in row[:50]]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)


def detect(head: bytes, final: bool, options: ReadOptions, delimiter: str | None = None) -> Dialect:
    """The dialect of a file that starts with `head`, which is all of it if `final`. Options are never overruled."""
    if delimiter := options.delimiter or delimiter:
        return _best_quoting(head, final, options, delimiter).dialect
    fits = [_best_quoting(head, final, options, mark) for mark in _DELIMITERS if mark.encode() in head]
    tables = [fit for fit in fits if fit.width > 1 and (fit.dialect.delimiter != " " or _is_spaced_table(fit))]
    if not tables:
        return _best_quoting(head, final, options, ",").dialect
    best = max(tables, key=lambda fit: (fit.share, fit.numeric))
    if best.dialect.delimiter == "," and _is_one_column_of_decimals(best):
        return _best_quoting(head, final, options, ";").dialect
    return best.dialect


def commonest_width(records: CsvRecords, among: np.ndarray) -> int:
    """The number of cells that most of the sound records `among` have; of two as common, the larger."""
    counts = np.bincount(records.widths[among & (records.findings == VALID)], minlength=2)
    return len(counts) - 1 - int(counts[::-1].argmax())


def _fit(head: bytes, final: bool, dialect: Dialect) -> _Fit:
    data = readonly_view(head)
    records = tokenize(data, dialect, final)
    counted = (records.findings != EMPTY) & (records.findings != COMMENTED)
    if (unmarked := counted & (data[records.starts[:-1]] != ord("#"))).any():
        counted = unmarked
    width = commonest_width(records, counted)
    fitting = np.flatnonzero(counted & (records.widths == width) & (records.findings == VALID))
    rows = [records.row(index) for index in fitting[: max(3, min(30, 3000 // width))]]
    return _Fit(dialect, records, width, len(fitting) / max(counted.sum(), 1), rows)


def _best_quoting(head: bytes, final: bool, options: ReadOptions, delimiter: str) -> _Fit:
    def given(setting: str | None) -> list[str]:
        return [] if setting is None else ["" if setting == "none" else setting]

    comment = "".join(given(options.comment))
    starts_cell = rb"(?:^|[\r\n" + re.escape(delimiter.encode()) + rb"]) *"
    quotes = given(options.quote) or ['"', *(["'"] if b"'" in head and re.search(starts_cell + b"'", head) else [])]
    skips = [False, True] if delimiter != " " and f"{delimiter} ".encode() in head else [False]
    fits = [
        _fit(head, final, Dialect(delimiter, quote, escape, comment, skip))
        for quote in quotes
        for escape in given(options.escape) or _escapes(head, quote)
        for skip in (skips if options.skip_spaces is None else [options.skip_spaces])
    ]
    best = max(fits, key=lambda fit: (fit.share, _tidiness(fit, fits)))
    # Tab-separated exports often quote nothing, and their text can start with a quotation.
    if options.quote is None and delimiter in "\t|" and (best.records.findings == MISPLACED_QUOTE).any():
        bare = _fit(head, final, Dialect(delimiter, "", "", comment, best.dialect.skip_spaces))
        if bare.share > best.share and not _has_wrapped_column(bare, '"'):
            return bare
    return best


def _escapes(head: bytes, quote: str) -> list[str]:
    if quote == "'" and b'"' in head and b'"' not in head.replace(b'""', b""):
        return ['"', ""]  # Double quotes come only in pairs, so each pair stands for one.
    return ["", "\\"] if quote and b"\\" + quote.encode() in head else [""]


def _tidiness(fit: _Fit, rivals: list[_Fit]) -> int:
    """Settles a tie: quoting with ' and skipping spaces each need a sign that the file was written so."""
    plain = rivals[0]
    score = 0
    if fit.dialect.quote != plain.dialect.quote:
        score += 1 if _has_wrapped_column(plain, fit.dialect.quote) else -1
    if fit.dialect.skip_spaces != plain.dialect.skip_spaces:
        later = [cell for row in plain.rows for cell in row[1:] if cell]
        score += 1 if later and sum(cell[0] == " " for cell in later) >= 0.8 * len(later) else -1
    return score


def _has_wrapped_column(fit: _Fit, quote: str) -> bool:
    for column in zip(*(fit.rows[1:] or fit.rows), strict=True):
        cells = [cell.strip() for cell in column if cell.strip()]
        if cells and all(len(cell) > 1 and cell[0] == cell[-1] == quote for cell in cells):
            return True
    return False


def _is_spaced_table(fit: _Fit) -> bool:
    """Tells columns that spaces separate from one column of names, sentences or timestamps."""
    cells = list(itertools.chain.from_iterable(fit.rows))
    if fit.share < 0.6 or fit.numeric < 0.15 or sum(cell[-1:] in ",;|" for cell in cells if cell) > len(cells) / 4:
        return False
    has_header = not any(_NUMBER.fullmatch(cell) for cell in fit.rows[0])
    return fit.first_width > 1 or has_header or fit.width > 4


def _is_one_column_of_decimals(fit: _Fit) -> bool:
    """`price`, `1,5`, `2,25` is one column with its name, not two columns below a title."""
    pairs = (re.fullmatch(r"-?[\d.]+,\d+", ",".join(row)) for row in fit.rows)
    return fit.width == 2 and fit.first_width == 1 and all(pairs)
