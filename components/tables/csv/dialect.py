"""Detects a CSV's dialect: the one under which the most rows at its start have the same number of cells."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...records.kernels import readonly_view
from ..options import ReadOptions
from .grammar import COMMENTED, EMPTY, MISPLACED_QUOTE, VALID, CsvRecords, Dialect, tokenize

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?")
# Between dialects that fit equally well, the earlier wins: cells hold commas more often than tabs or semicolons.
_DELIMITERS = "\x01\x1f\t;,| "
# Example rows are looked at in Python, so there are only so many, and fewer of a wide table.
_MAX_EXAMPLE_ROWS = 30
_MIN_EXAMPLE_ROWS = 3
_MAX_EXAMPLE_CELLS = 3000
_MAX_CHECKED_COLUMNS = 50
_MIN_PADDED_SHARE = 0.8  # Of the cells after a delimiter, for spaces to be padding.
# Sentences also split at spaces, so a table that spaces separate must be this regular, and have this many numbers.
_MIN_SPACED_REGULAR_SHARE = 0.6
_MIN_SPACED_NUMBER_SHARE = 0.15


@dataclass(frozen=True)
class _Trial:
    """The start of a file, tokenized in one candidate dialect."""

    dialect: Dialect
    records: CsvRecords
    width: int  # Of the body's rows.
    regular_share: float  # Of the rows, those that are valid and have that width.
    rows: list[list[str]]  # The first of those.

    @property
    def first_width(self) -> int:
        """The number of cells in the first valid record."""
        return self.records.widths[np.argmax(self.records.statuses == VALID)]

    @property
    def number_share(self) -> float:
        """Of the cells in `rows`, those that are numbers."""
        cells = [cell.strip() for row in self.rows for cell in row[:_MAX_CHECKED_COLUMNS]]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)


def detect_dialect(head: bytes, is_final: bool, options: ReadOptions, delimiter: str | None = None) -> Dialect:
    """The dialect of a file that starts with `head`, which is all of it if `is_final`.

    `delimiter` is one that the file itself states. Whatever `options` set is never overruled.
    """
    delimiter = options.delimiter or delimiter
    if delimiter:
        return _best_quoting(head, is_final, options, delimiter).dialect
    trials = [_best_quoting(head, is_final, options, sign) for sign in _DELIMITERS if sign.encode() in head]
    tables = [trial for trial in trials if _is_table(trial)]
    if not tables:
        return _best_quoting(head, is_final, options, ",").dialect
    # Runs of spaces include tabs, so they fit any table that tabs separate, and by chance some of its notes too.
    tabbed = [trial for trial in tables if trial.dialect.delimiter == "\t"]
    if tabbed and tabbed[0].regular_share >= _MIN_SPACED_REGULAR_SHARE:
        tables = [trial for trial in tables if trial.dialect.delimiter != " " or trial.width != tabbed[0].width]
    best = max(tables, key=lambda trial: (trial.regular_share, trial.number_share))
    if best.dialect.delimiter == "," and _is_one_column_of_decimals(best):
        return _best_quoting(head, is_final, options, ";").dialect
    return best.dialect


def is_markup(head: bytes) -> bool:
    """Whether the text starts an HTML table, or has a closing tag and mostly lines that start and end with tags."""
    if b"</" not in head and b"/>" not in head:
        return False
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    tagged = sum(line.startswith(b"<") and line.endswith(b">") for line in lines)
    return tagged * 2 > len(lines) or lines[0].lower().startswith(b"<table")


def body_width(records: CsvRecords, head: bytes) -> int:
    """The number of cells in a row of the table: the width whose runs of rows hold the most cells."""
    widths = records.widths[_is_counted(records, head) & (records.statuses == VALID)]
    rows = np.bincount(widths, minlength=2)
    repeats = np.bincount(widths[1:][widths[1:] == widths[:-1]], minlength=len(rows))
    return max([1, *np.flatnonzero(rows).tolist()], key=lambda width: (repeats[width] * width, rows[width], width))


def _is_counted(records: CsvRecords, head: bytes) -> np.ndarray:
    """Which records show the table's shape: those that cannot be comments, if there are any."""
    is_filled = (records.statuses != EMPTY) & (records.statuses != COMMENTED)
    cannot_be_comment = is_filled & (readonly_view(head)[records.starts[:-1]] != ord("#"))
    if cannot_be_comment.any():
        return cannot_be_comment
    return is_filled


def _try_dialect(head: bytes, is_final: bool, dialect: Dialect) -> _Trial:
    records = tokenize(readonly_view(head), dialect, is_final)
    is_counted = _is_counted(records, head)
    width = body_width(records, head)
    regular = np.flatnonzero(is_counted & (records.widths == width) & (records.statuses == VALID))
    example_count = max(_MIN_EXAMPLE_ROWS, min(_MAX_EXAMPLE_ROWS, _MAX_EXAMPLE_CELLS // width))
    rows = [records.row(index) for index in regular[:example_count]]
    return _Trial(dialect, records, width, len(regular) / max(is_counted.sum(), 1), rows)


def _best_quoting(head: bytes, is_final: bool, options: ReadOptions, delimiter: str) -> _Trial:
    """The best of the dialects with this delimiter, which differ in their quote, escape and padding."""
    trials = [_try_dialect(head, is_final, dialect) for dialect in _candidates(head, options, delimiter)]
    best = max(trials, key=lambda trial: (trial.regular_share, _tie_break_score(trial, trials[0])))
    # Tab-separated exports often quote nothing, and their text can start with a quotation.
    if options.quote is None and delimiter in "\t|" and (best.records.statuses == MISPLACED_QUOTE).any():
        unquoted = _try_dialect(head, is_final, replace(best.dialect, quote="", escape=""))
        if unquoted.regular_share > best.regular_share and not _has_quoted_column(unquoted, '"'):
            return unquoted
    return best


def _candidates(head: bytes, options: ReadOptions, delimiter: str) -> Iterator[Dialect]:
    """The dialects that the settings allow and the bytes suggest, the usual one first."""
    quotes = ['"']
    if b"'" in head and re.search(rb"(?:^|[\r\n" + re.escape(delimiter.encode()) + rb"]) *'", head):
        quotes.append("'")
    paddings = [False]
    if options.skip_spaces is not None:
        paddings = [options.skip_spaces]
    elif delimiter != " " and f"{delimiter} ".encode() in head:
        paddings.append(True)
    (comment,) = _stated_or(options.comment, [""])
    for quote in _stated_or(options.quote, quotes):
        escapes = [""]
        if quote == "'" and b'"' in head and b'"' not in head.replace(b'""', b""):
            escapes = ['"', ""]  # Double quotes come only in pairs, so each pair stands for one.
        elif quote and b"\\" + quote.encode() in head:
            escapes.append("\\")
        for escape, skip_spaces in itertools.product(_stated_or(options.escape, escapes), paddings):
            yield Dialect(delimiter, quote, escape, comment, skip_spaces)


def _stated_or(setting: str | None, candidates: list[str]) -> list[str]:
    """A setting that is a character or `none`, as `Dialect` holds it. If it is not set, the `candidates`."""
    if setting is None:
        return candidates
    return [setting.replace("none", "")]


def _tie_break_score(trial: _Trial, default: _Trial) -> int:
    """Positive if the file shows what sets `trial` apart from the `default`: its other quote, or its padding."""
    signs = []
    if trial.dialect.quote != default.dialect.quote:
        signs.append(_has_quoted_column(default, trial.dialect.quote))
    if trial.dialect.skip_spaces != default.dialect.skip_spaces:
        cells = [cell for row in default.rows for cell in row[1:] if cell]
        signs.append(sum(cell[0] == " " for cell in cells) >= max(_MIN_PADDED_SHARE * len(cells), 1))
    return signs.count(True) - signs.count(False)


def _has_quoted_column(trial: _Trial, quote: str) -> bool:
    """Whether all the cells of some column, below any header, still have `quote` at both ends."""
    for column in zip(*(trial.rows[1:] or trial.rows), strict=True):
        cells = [cell.strip() for cell in column if cell.strip()]
        if cells and all(len(cell) > 1 and cell[0] == cell[-1] == quote for cell in cells):
            return True
    return False


def _is_table(trial: _Trial) -> bool:
    """Whether the delimiter gives several columns, and does not just split names, sentences or timestamps at spaces."""
    if trial.width <= 1:
        return False
    if trial.dialect.delimiter != " ":
        return True
    if trial.regular_share < _MIN_SPACED_REGULAR_SHARE or trial.number_share < _MIN_SPACED_NUMBER_SHARE:
        return False
    cells = list(itertools.chain.from_iterable(trial.rows))
    ending_in_delimiter = sum(cell.endswith((",", ";", "|")) for cell in cells)
    if ending_in_delimiter > len(cells) / 4:
        return False
    has_header = not any(_NUMBER.fullmatch(cell) for cell in trial.rows[0])
    return trial.first_width > 1 or has_header or trial.width > 4


def _is_one_column_of_decimals(trial: _Trial) -> bool:
    """Whether the file is like `price`, `1,5`, `2,25`: one column with its name, and not two below a title."""
    if trial.width != 2 or trial.first_width != 1:
        return False
    return all(re.fullmatch(r"-?[\d.]+,\d+", ",".join(row)) for row in trial.rows)
