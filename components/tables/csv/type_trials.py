"""Tries to read one column's sampled cells as numbers or as dates, plainly or in one of the rarer formats."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import binary_buffers
from ...system.events import Note
from ...system.wording import quoted
from . import format_detection
from .column_formats import ACCOUNTING_ZEROS, DATE_FORMATS, DURATIONS, rewrite_plainly
from .dates import read_dates
from .format_detection import spread_sample
from .literals import UNIT_SIGN, is_among
from .loss_warnings import century_warning, first_cell, float32_warning, leading_zero_warning, merged_codes_warning
from .numbers import CODE, FLOAT, MAX_EXACT_INTEGER, ParsedNumbers, read_numbers

_MAX_ODD_WORDS = 3  # So few distinct cells that do not fit are likely typing errors or markers of missing values.
_MANY_VALUES = 50  # With more distinct values than this, a few odd words do not make a column text.
# These are looked at in Python, so only so many.
_UNIT_CELLS = 200
_DATE_CELLS = 100
_NON_NUMBER_CELLS = 50
_DOTTED_ORDERS = ["", "dmy", "time", "mdy"]  # For 01.02.2024. No country writes the month first with points.


@dataclass(frozen=True)
class DistinctCells:
    """A column's sample, and what is known of the column beforehand."""

    cells: pa.BinaryArray  # The distinct cells that are not missing.
    counts: np.ndarray  # How often each comes.
    column: ColumnFormat  # With its name and missing markers, but no type yet.
    declared_type: str | None  # By the config, or by training.
    trained: ColumnFormat | None  # As training read it.

    def rewritten(self, form: str, unit: str = "", decimal: str = "") -> "DistinctCells":
        """The sample with its cells rewritten plainly, supposing that they have the format `form`."""
        column = replace(self.column, form=form, unit=unit, decimal=decimal or ".")
        return replace(self, column=column, cells=rewrite_plainly(self.cells, column))


@dataclass
class TypeGuess:
    """One way to read a column, and how well its sample supports that."""

    column: ColumnFormat
    notes: list[Note] = field(default_factory=list)
    proven_decimal: str = ""  # The decimal mark, if only one fits some of its cells.
    has_no_marks: bool = False  # Its numbers have neither points nor commas.
    ambiguous_cell: bytes = b""  # One that has two readings, with nothing in the column to choose between them.
    unread: int = 0  # How many distinct cells do not fit.


def _text_guess(name: str, note: Note, unread: int = 0) -> TypeGuess:
    return TypeGuess(ColumnFormat(name, "text"), [note], unread=unread)


def _nearly_all_fit(fits: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the distinct cells that do not fit are errors in a typed column, and not a sign that it holds text."""
    fitting_rows = counts[fits].sum()
    other_rows = counts[~fits].sum()
    if (~fits).sum() > _MAX_ODD_WORDS:
        return other_rows * 500 < fitting_rows
    if other_rows == 0 or other_rows * 100 < fitting_rows:
        return True
    is_single_error = other_rows == 1 and fits.sum() >= 3
    return is_single_error or fits.sum() > _MANY_VALUES


def try_numbers(sample: DistinctCells, decimal: str) -> TypeGuess | None:
    """Reads the cells as plain numbers, with the mark `decimal`, or with the one that fits best if that is empty.

    The guess is text, with a note, if they are codes or only most are numbers. It is None if they are no numbers.
    """
    cells = sample.cells
    unit = _detect_unit(sample)
    numbers_by_mark = {mark: read_numbers(cells, mark, unit) for mark in decimal or ".,"}
    fits_by_mark = {mark: numbers.is_number for mark, numbers in numbers_by_mark.items()}
    is_number = np.any(list(fits_by_mark.values()), axis=0)
    if not sample.declared_type and (not _nearly_all_fit(is_number, sample.counts) or _are_all_bracketed(cells)):
        return _text_among_numbers(sample, is_number)

    mark = max(fits_by_mark, key=lambda mark: sample.counts[fits_by_mark[mark]].sum())
    numbers = numbers_by_mark[mark]
    is_code = numbers.kinds == CODE
    if not sample.declared_type and is_code.any() and not (numbers.kinds == FLOAT).any():
        example = quoted(first_cell(cells, is_code))
        name = sample.column.name
        return _text_guess(name, Note(f"{name!r} stays text: as a number, {example} would lose digits."))

    column = replace(sample.column, type=_number_type(sample, numbers), decimal=mark, unit=unit)  # type: ignore[arg-type]
    guess = TypeGuess(column, _number_warnings(sample, column, numbers), unread=int((~numbers.is_number).sum()))
    if not decimal:
        values_differ = numbers_by_mark["."].floats != numbers_by_mark[","].floats
        if (fits_by_mark["."] != fits_by_mark[","]).any():
            guess.proven_decimal = mark
        elif values_differ.any():
            guess.ambiguous_cell = first_cell(cells, values_differ)
        else:
            guess.has_no_marks = True
    return guess


def _detect_unit(sample: DistinctCells) -> str:
    """The unit of the column's format, or else the commonest currency or percent sign in its cells, or else ""."""
    if sample.column.unit:
        return sample.column.unit
    if sample.trained and not len(sample.cells):
        return sample.trained.unit
    if read_numbers(sample.cells, ".", floats=False).is_number.all():
        return ""
    text = b" ".join(sample.cells[:_UNIT_CELLS].to_pylist()).decode(errors="replace")
    signs = Counter(UNIT_SIGN.findall(text))
    if not signs:
        return ""
    return signs.most_common(1)[0][0]


def _are_all_bracketed(cells: pa.BinaryArray) -> bool:
    """Whether each cell starts with a bracket. (1), (2), (3) are labels, and not negative amounts."""
    offsets, data = binary_buffers(cells)
    return len(cells) > 0 and bool((data[offsets[:-1]] == ord("(")).all())


def _text_among_numbers(sample: DistinctCells, is_number: np.ndarray) -> TypeGuess | None:
    """Text with a warning, if most rows or 80% of the distinct cells are numbers and some are not. Otherwise None."""
    most_rows_are_numbers = sample.counts[is_number].sum() * 2 > sample.counts.sum()
    if is_number.all() or not (most_rows_are_numbers or is_number.mean() >= 0.8):
        return None
    name = sample.column.name
    text = f"{name!r} is text because of cells like {quoted(first_cell(sample.cells, ~is_number))}; most are numbers"
    note = Note(f"{text} (data.missing, data.columns).", warning=True)
    return _text_guess(name, note, unread=int((~is_number).sum()))


def _number_type(sample: DistinctCells, numbers: ParsedNumbers) -> str:
    """Whether the column is of the type integer or float."""
    is_float = numbers.kinds == FLOAT
    was_integer = sample.trained is not None and sample.trained.type == "integer"
    if was_integer and (np.abs(numbers.floats[~is_float]) >= MAX_EXACT_INTEGER).any():
        return "integer"  # A prediction reads integers as floats, to allow fractions, but these would be rounded.
    if sample.declared_type:
        return sample.declared_type
    if is_float.any():
        return "float"
    return "integer"


def _number_warnings(sample: DistinctCells, column: ColumnFormat, numbers: ParsedNumbers) -> list[Note]:
    """Warnings of what reading the cells as `numbers` loses."""
    notes = []
    if column.type == "float":
        distinct_values = np.unique(numbers.floats[numbers.is_number])
        if not sample.trained:
            notes += float32_warning(column.name, distinct_values)
        merges_cells = len(distinct_values) < numbers.is_number.sum()
        if merges_cells and not sample.declared_type and not column.form:
            notes += merged_codes_warning(column.name, sample.cells, numbers)
    if not sample.declared_type:
        notes += leading_zero_warning(column.name, sample.cells)
    return notes


def try_dates(sample: DistinctCells, stated_order: str | None) -> TypeGuess | None:
    """Reads the cells as plain dates or times of day, in the orders that fit the most rows. None if too few fit."""
    orders = _candidate_orders(sample, stated_order)
    fits_by_order = {}
    seconds_by_order = {}
    for order in orders:
        if order != "time" or sample.declared_type != "date":
            fits_by_order[order], seconds_by_order[order] = read_dates(sample.cells, order, sample.column.latest_year)
    if not sample.declared_type and not _nearly_all_fit(np.any(list(fits_by_order.values()), axis=0), sample.counts):
        return None
    rows_by_order = {order: sample.counts[fits].sum() for order, fits in fits_by_order.items()}
    best = [order for order, rows in rows_by_order.items() if rows == max(rows_by_order.values())]
    unread = int((~fits_by_order[best[0]]).sum())
    if best[0] == "time":
        return TypeGuess(replace(sample.column, type="time", latest_year=ColumnFormat.latest_year), unread=unread)

    trained = sample.trained
    if trained and best[0] and trained.orders[0] in best:
        best = [trained.orders[0]]
    if not best[0] or stated_order or orders == _DOTTED_ORDERS:  # The first is preferred, so a tie is no ambiguity.
        best = best[:1]
    fits = fits_by_order[best[0]]
    seconds = seconds_by_order[best[0]]
    guess = TypeGuess(replace(sample.column, type="date", orders=tuple(best)), unread=unread)
    if not trained:
        guess.notes += century_warning(guess.column, sample.cells, fits, seconds)
    is_ambiguous = fits & np.any([seconds != seconds_by_order[order] for order in best], axis=0)
    if is_ambiguous.any():
        guess.ambiguous_cell = first_cell(sample.cells, is_ambiguous)
    return guess


def _candidate_orders(sample: DistinctCells, stated_order: str | None) -> list[str]:
    """The orders to give to `read_dates`, the preferred one first."""
    if sample.declared_type == "time":
        return ["time"]
    if stated_order:
        return [stated_order, "time"]
    first_cells = b"\n".join(sample.cells[:_DATE_CELLS].to_pylist())
    if re.search(rb"(?m)^\s*\d\d?\.\s?\d\d?\.", first_cells):
        return _DOTTED_ORDERS
    if re.search(rb"(?m)^\s*\d\d-\d\d?-\d\d?\b", first_cells):  # 24-01-31 may start with its year.
        return ["", "dmy", "mdy", "ymd", "time"]
    return ["", "dmy", "mdy", "time"]


def _reads_more(guess: TypeGuess, plain: TypeGuess | None, sample: DistinctCells, is_clear: bool = False) -> bool:
    """Whether a rarer format reads enough more cells than the `plain` guess.

    One odd cell among plain ones is an error and no sign of a format, unless that `is_clear` or training had one.
    """
    if guess.column.type == "text":
        return False
    unread_before = plain.unread if plain else len(sample.cells)
    gained = unread_before - guess.unread
    if gained >= min(2, len(sample.cells)):
        return True
    return gained > 0 and (is_clear or _had_format(sample))


def _had_format(sample: DistinctCells) -> bool:
    """Whether training read the column in one of the rarer formats."""
    return bool(sample.trained and sample.trained.form)


def try_accounting(
    sample: DistinctCells, with_missing: pa.Array, decimal: str, as_written: Callable[[], pa.Array]
) -> TypeGuess | None:
    """Reads the cells as amounts among which a dash is 0, if the column shows that format.

    `with_missing` has the distinct cells with the missing ones, as a bare dash is. `as_written` keeps their padding.
    """
    is_dash = is_among(with_missing, ACCOUNTING_ZEROS, any_case=False)
    if not is_dash.any() or not (len(sample.cells) or sample.declared_type):
        return None
    guess = try_numbers(sample.rewritten("accounting"), decimal)
    if not guess or guess.column.type == "text":
        return None
    dashes = spread_sample(with_missing.filter(pa.array(is_dash)))
    was_accounting = sample.trained and sample.trained.form == "accounting"
    if not (was_accounting or format_detection.is_accounting(dashes, as_written)):
        return None
    sign = UNIT_SIGN.search("".join(dashes))
    if sign and not guess.column.unit:
        guess.column = replace(guess.column, unit=sign[0])
    guess.notes += format_detection.format_notes(guess.column, dashes, is_stated=False)
    return guess


def try_number_formats(
    sample: DistinctCells, decimal: str, duration: str | None, plain: TypeGuess | None
) -> TypeGuess | None:
    """Reads the cells as numbers with a suffix or a unit, or as durations. None if that is no better than `plain`.

    `decimal` and `duration` are the stated settings, if any. The guess is text, with a note, if the cells are a few
    categories or have several units.
    """
    name = sample.column.name
    cells = spread_sample(sample.cells)
    if plain and len(cells) < len(sample.cells):  # The few that are no plain numbers matter most.
        is_number = read_numbers(sample.cells, ".", floats=False).is_number
        cells += spread_sample(sample.cells.filter(pa.array(~is_number)), _NON_NUMBER_CELLS)
    candidates, units = format_detection.candidate_number_formats(cells, sample.trained)
    if not (sample.declared_type or format_detection.may_be_values(cells)):
        candidates = []
    are_categories = not sample.declared_type and format_detection.are_categories(cells, sample.counts)
    has_mixed_units = not sample.declared_type and len(units) > 1

    for form, unit in candidates:
        mark = decimal
        if form in DURATIONS:
            form = duration or form
            mark = decimal or _duration_decimal(cells)
        guess = try_numbers(sample.rewritten(form, unit, mark), mark)
        is_clear = form in ("wide", duration) or (form == "scaled" and any("k" in cell.lower() for cell in cells))
        if not guess or not _reads_more(guess, plain, sample, is_clear):
            continue
        if guess.unread and has_mixed_units:
            break
        if are_categories and form != "wide":
            if plain and plain.column.type != "text":
                return None
            text = f"{name!r} is text: its few values, such as {quoted(cells[0])}, are categories (data.columns)."
            return _text_guess(name, Note(text))
        is_stated = bool(duration) or _had_format(sample)
        guess.notes += format_detection.format_notes(guess.column, cells, is_stated)
        return guess

    if not has_mixed_units or are_categories:
        return None
    warning = format_detection.mixed_units_warning(name, units)
    if plain:
        return replace(plain, notes=[warning])
    return _text_guess(name, warning)


def _duration_decimal(cells: list[str]) -> str:
    """The decimal mark of durations. They never have thousands separators, so any comma between digits is one."""
    if any(re.search(r"\d,\d", cell) for cell in cells):
        return ","
    return "."


def try_date_formats(sample: DistinctCells, stated_order: str | None, plain: TypeGuess | None) -> TypeGuess | None:
    """Reads the cells as months, or as dates with East Asian signs. None if that is no better than `plain`."""
    cells = spread_sample(sample.cells, _DATE_CELLS)
    if not format_detection.may_be_values(cells):
        return None
    if not sample.declared_type and format_detection.are_seasons(cells):
        return None
    for form in DATE_FORMATS:
        guess = try_dates(sample.rewritten(form), stated_order)
        if guess and _reads_more(guess, plain, sample):
            guess.notes += format_detection.format_notes(guess.column, cells, is_stated=bool(sample.declared_type))
            return guess
    return None
