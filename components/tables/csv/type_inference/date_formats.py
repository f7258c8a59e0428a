"""Tries to read a column's sample as dates or times of day, plainly or in one of the rarer formats."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....records.features import ColumnFormat
from ....system.wording import quoted
from ...identifiers import split_words
from ..cells import FROM_2000, FROM_2030, MAX_UNIX_SECONDS, MIN_UNIX_SECONDS, has_unclear_century
from ..column_formats import UNIX_TICKS
from ..dates import read_dates
from ..literals import all_match, first_cell
from ..numbers import read_numbers
from .sample import ColumnSample, TypeGuess, may_be_values, select, some_texts

_EXAMPLE_CELLS = 100  # Looked at in Python.
_DOTTED_ORDERS = ["", "dmy", "time", "mdy"]  # For 01.02.2024. No country writes the month first with points.
_DOTTED_MONTH = r"^ *((1[89]|20)\d\d\.(0[1-9]|1[012]?)|(0[1-9]|1[012])\.(19|20)\d\d) *$"
_MIN_DOTTED_MONTHS = 4  # Fewer may be numbers by chance.
_MONTH_AND_DAY = r"^\s*[A-Za-z.]+-(0[1-9]|[12]\d|3[01])\s*$"  # Mar-05, but not Mar-85.
# Every month has this many days. So the days of a year can pass for an unbroken run of so many years' months.
_SHORTEST_MONTH = 28
_BIRTH_WORDS = {"birth", "born", "dob", "birthday", "birthdate", "dateofbirth"}


def are_dotted_months(cells: pa.BinaryArray) -> bool:
    """Whether all the distinct cells are months like 2019.01 or 01.2019, which only look like numbers."""
    return len(cells) >= _MIN_DOTTED_MONTHS and all_match(cells, _DOTTED_MONTH)


def try_dates(sample: ColumnSample) -> TypeGuess | None:
    """Reads the cells as plain dates or times of day, in the orders that fit the most rows. None if too few fit."""
    latest_year = sample.stated.latest_year or ColumnFormat.latest_year
    orders = _candidate_orders(sample)
    fits = {}
    seconds = {}
    for order in orders:
        if order != "time" or sample.stated.type != "date":
            fits[order], seconds[order] = read_dates(sample.cells, order, latest_year)
    if not sample.stated.type and not sample.nearly_all(np.any(list(fits.values()), axis=0)):
        return None
    rows = {order: sample.counts[fits[order]].sum() for order in fits}
    best = [order for order in rows if rows[order] == max(rows.values())]
    if best[0] == "time":
        return TypeGuess(replace(sample.column, type="time"), unread=int((~fits["time"]).sum()))

    if sample.trained and best[0] and sample.trained.orders[0] in best:
        best = [sample.trained.orders[0]]
    if not best[0] or sample.stated.date_order or orders == _DOTTED_ORDERS:  # A tie is then no ambiguity.
        best = best[:1]
    is_date = fits[best[0]]
    values = seconds[best[0]]
    column = replace(sample.column, type="date", orders=tuple(best), latest_year=latest_year)
    guess = TypeGuess(column, unread=int((~is_date).sum()))
    if not sample.stated.latest_year:
        _check_century(guess, sample, is_date, values)
    if column.form == "months" and not sample.stated.type and is_date.any():
        _check_months(guess, select(sample.written, is_date), values[is_date])
    is_ambiguous = is_date & np.any([values != seconds[order] for order in best], axis=0)
    if is_ambiguous.any():
        guess.ambiguous_cell = first_cell(sample.cells, is_ambiguous)
    return guess


def _candidate_orders(sample: ColumnSample) -> list[str]:
    """The orders to give to `read_dates`, the preferred one first."""
    if sample.stated.type == "time":
        return ["time"]
    if sample.stated.date_order:
        return [sample.stated.date_order, "time"]
    first_cells = b"\n".join(sample.cells[:_EXAMPLE_CELLS].to_pylist())
    if re.search(rb"(?m)^\s*\d\d?\.\s?\d\d?\.", first_cells):
        return _DOTTED_ORDERS
    if re.search(rb"(?m)^\s*\d\d-\d\d?-\d\d?\b", first_cells):  # 24-01-31 may start with its year.
        return ["", "dmy", "mdy", "ymd", "time"]
    return ["", "dmy", "mdy", "time"]


def _check_century(guess: TypeGuess, sample: ColumnSample, is_date: np.ndarray, seconds: np.ndarray) -> None:
    """Refuses two-digit years that may lie in either century. A birthday's may, whatever its digits."""
    check = FROM_2030
    if _BIRTH_WORDS.intersection(split_words(sample.name)):
        check = FROM_2000
    guess.check_for(check)
    is_unclear = is_date & has_unclear_century(sample.cells, seconds, guess.column, check)
    if is_unclear.any():
        year = int(str(np.datetime64(int(seconds[is_unclear][0]), "s"))[:4])
        guess.error = (
            f"in column {sample.name!r}, {quoted(first_cell(sample.written, is_unclear))} could be in {year - 100} or "
            f"in {year}. Set data.latest_year to the latest year that its dates can have."
        )


def _check_months(guess: TypeGuess, cells: pa.BinaryArray, seconds: np.ndarray) -> None:
    """Refuses months that could all be days with no year, unless `Jan-20` follows `Dec-19` in an unbroken run."""
    if not all_match(cells, _MONTH_AND_DAY):
        return
    guess.needs_all_cells = True
    months = np.unique(seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64))
    is_unbroken = months[-1] - months[0] == len(months) - 1
    years = len(np.unique(months // 12))
    if not (is_unbroken and 1 < years < _SHORTEST_MONTH):
        guess.error = (
            f"in column {guess.column.name!r}, {quoted(cells[0].as_py())} could be a month and a year, or a month and "
            "a day. Set its type in data.columns: date for a month and a year, or else text."
        )


def try_date_formats(sample: ColumnSample, plain: TypeGuess | None) -> TypeGuess | None:
    """Reads the cells as months, as dates with East Asian signs, or as numbers. None if `plain` is no worse."""
    cells = some_texts(sample.cells, _EXAMPLE_CELLS)
    if not may_be_values(cells) or (not sample.stated.type and all(map(_is_season, cells))):
        return None
    for cell_format in ("months", "marked"):
        guess = try_dates(sample.rewritten(cell_format))
        if guess and sample.reads_more(guess, plain):
            guess.note_format(cells)
            return guess
    if sample.stated.type == "date":
        return _try_numeric_dates(sample)
    return None


def _is_season(cell: str) -> bool:
    """Whether it is a pair of years, such as 2011-12."""
    years = re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", cell.strip())
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def _try_numeric_dates(sample: ColumnSample) -> TypeGuess | None:
    """Reads numbers as dates like 20240131, or as Unix times in the unit that suits their median."""
    numbers = read_numbers(sample.cells, ".")
    is_value = numbers.is_number & (numbers.floats != 0)
    if not is_value.any():
        return None
    compact = sample.rewritten("compact")
    is_compact, _ = read_dates(compact.cells, "")
    if sample.counts[is_compact & is_value].sum() * 2 > sample.counts[is_value].sum():
        return try_dates(compact)
    median = np.median(np.repeat(np.abs(numbers.floats[is_value]), sample.counts[is_value]))
    formats = [name for name, ticks in UNIX_TICKS.items() if MIN_UNIX_SECONDS <= median < MAX_UNIX_SECONDS * ticks]
    if sample.trained_format in UNIX_TICKS and median < MAX_UNIX_SECONDS / 10:
        formats = [sample.trained_format]  # A few new rows may all be near 1970.
    guess = try_dates(sample)
    if not formats or not guess:
        return None
    guess.column = replace(guess.column, form=formats[0])
    return guess
