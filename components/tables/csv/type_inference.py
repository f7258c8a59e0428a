"""Infers each column's type and format from a sample of its cells."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from ...records.features import ColumnFormat
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list, quoted
from ..options import ColumnOptions, ReadOptions
from .column_formats import DURATIONS
from .format_detection import are_dotted_months
from .literals import FALSE, TEXT_MISSING, TRUE, TYPED_MISSING, is_among
from .numbers import read_numbers
from .type_trials import (
    DistinctCells,
    TypeGuess,
    try_accounting,
    try_date_formats,
    try_dates,
    try_number_formats,
    try_numbers,
)

_FIRST_TRIAL_CELLS = 100  # Enough to show that a column of ids has none of the rarer formats.
_CODE_CELLS = 500  # Looked at in Python, to see whether NA is one code among others.


@dataclass(frozen=True)
class CellSample:
    """Some of a table's cells, as text."""

    cells: Mapping[str, pa.BinaryArray]  # By column.
    file: str  # Its name, for messages.
    delimiter: str  # Empty if it says nothing about the decimal mark.
    is_whole: bool  # No cell outside the sample could resolve an ambiguity.
    others: Callable[[], Iterable[pa.BinaryArray]]  # The columns that a prediction leaves unread.
    as_written: Callable[[str], pa.BinaryArray]  # A column's cells, with any padding that the dialect takes off.
    is_part: bool = False  # The table is one span of a window. Other spans may resolve an ambiguity, so it is left.


def infer_columns(
    sample: CellSample, options: ReadOptions, unused: frozenset[str], trained: Mapping[str, ColumnFormat]
) -> tuple[list[ColumnFormat], list[Note]]:
    """The columns, in the sample's order, and what to tell the user about them.

    Columns that a model was `trained` on keep their types, and their formats where the cells do not show others.
    Raises `DataError` for an ambiguous decimal mark or date order, but leaves such a column as text if it is `unused`.
    """

    def guess_column(name: str, decimal: str = "") -> TypeGuess:
        as_written = partial(sample.as_written, name)
        guess = _guess_column(name, sample.cells[name], options, trained.get(name), decimal, as_written)
        if guess.column.type == "date" and not (guess.ambiguous_cell or sample.is_part):
            guess.column = replace(guess.column, orders=guess.column.orders[:1])  # Each order gives the same dates.
        return guess

    guesses = {name: guess_column(name) for name in sample.cells}
    proven_marks = _proven_marks(guesses.values())
    is_proven_by_inputs = len(proven_marks) == 1
    if not proven_marks and any(guess.ambiguous_cell for guess in guesses.values()):
        other_guesses = [_guess_column("", cells, options, None, "", cells.unique) for cells in sample.others()]
        proven_marks = _proven_marks(other_guesses)

    for name, guess in guesses.items():
        if guess.has_no_marks:
            decimal = _decimal_for_unmarked(guess.column, proven_marks, trained.get(name))
            guess.column = replace(guess.column, decimal=decimal)
        if not guess.ambiguous_cell:
            continue
        trained_mark = _trained_decimal(name, trained)
        decimal = _decimal_from_context(guess.ambiguous_cell, proven_marks, sample.delimiter, trained_mark)
        if guess.column.type == "date" or not decimal:
            guesses[name] = _leave_ambiguous(guess, sample, is_unused=name in unused, is_prediction=bool(trained))
            continue
        guesses[name] = guess_column(name, decimal)
        if trained_mark and decimal != trained_mark and not is_proven_by_inputs:
            text = (
                f"In {name!r}, {quoted(guess.ambiguous_cell)} is read with {decimal!r} as the decimal mark, as suits "
                f"the rest of the file. Training had {trained_mark!r} (data.decimal)."
            )
            guesses[name].notes.append(Note(text, warning=True))
    columns = [guess.column for guess in guesses.values()]
    return columns, [note for guess in guesses.values() for note in guess.notes]


def _proven_marks(guesses: Iterable[TypeGuess]) -> set[str]:
    return {guess.proven_decimal for guess in guesses if guess.proven_decimal}


def _decimal_for_unmarked(column: ColumnFormat, proven_marks: set[str], trained: ColumnFormat | None) -> str:
    """The decimal mark of a column whose sample has neither points nor commas."""
    if column.type == "integer" and not column.settled:
        return ""  # A later cell with either mark makes the type be inferred again.
    if len(proven_marks) == 1:
        return next(iter(proven_marks))
    if trained and trained.decimal:
        return trained.decimal
    return "."


def _trained_decimal(name: str, trained: Mapping[str, ColumnFormat]) -> str:
    """The mark that the column had in training, or else the one that all the others had, or else ""."""
    if name in trained and trained[name].decimal:
        return trained[name].decimal
    marks = {column.decimal for column in trained.values() if column.type in ("integer", "float") and column.decimal}
    if len(marks) == 1:
        return marks.pop()
    return ""


def _decimal_from_context(cell: bytes, proven_marks: set[str], delimiter: str, trained_mark: str) -> str:
    """The decimal mark for a cell like 1.234: by the file's other columns, by its delimiter, or as in training.

    Empty if none of those decides it.
    """
    if len(proven_marks) == 1:
        return next(iter(proven_marks))
    if delimiter == ";" and b"," in cell:  # Semicolons are what the decimal comma forces on a file.
        return ","
    if delimiter == "," and not proven_marks:
        return "."
    if trained_mark:
        return trained_mark
    if not proven_marks and delimiter != ";" and b"." in cell:
        return "."
    return ""


def _leave_ambiguous(guess: TypeGuess, sample: CellSample, is_unused: bool, is_prediction: bool) -> TypeGuess:
    """How to read a column whose decimal mark or date order is unknown. Raises `DataError` if nothing can decide it."""
    name = guess.column.name
    cell = quoted(guess.ambiguous_cell)
    if is_unused:
        return TypeGuess(ColumnFormat(name, "text", ("",), settled=True))
    if guess.column.type != "date":
        if sample.is_part:
            return TypeGuess(ColumnFormat(name, "text", ("",), decimal="", settled=True))
        raise DataError(
            f"{sample.file}: in column {name!r}, {cell} could have a decimal mark or a thousands "
            "separator, and nothing in the file tells which. Set data.decimal to '.' or ','."
        )
    if not sample.is_part and (sample.is_whole or is_prediction):
        raise DataError(
            f"{sample.file}: in column {name!r}, dates like {cell} could be day-first or "
            f"month-first, and none tells which. Set data.date_order to {' or '.join(guess.column.orders)}, "
            "or add the column to data.drop."
        )
    return guess  # A later row or another span may tell the order.


@dataclass(frozen=True)
class _ColumnSettings:
    """What the config and training say about one column. Its own entry in `data.columns` comes first."""

    declared_type: str | None
    markers: tuple[str, ...]  # The user's further cells that mean missing.
    default_missing: bool
    decimal: str  # Empty if it is not known.
    date_order: str | None
    latest_year: int
    duration: str | None

    def allows(self, *types: str) -> bool:
        """Whether no type is declared, or one of these is."""
        return not self.declared_type or self.declared_type in types


def _column_settings(name: str, options: ReadOptions, trained: ColumnFormat | None, decimal: str) -> _ColumnSettings:
    stated = options.columns.get(name, ColumnOptions())
    declared_type: str | None = stated.type
    if trained:
        declared_type = trained.type
        if trained.type in ("integer", "empty"):  # A prediction may have fractions where training had none.
            declared_type = "float"
    elif stated.duration and not stated.type:
        declared_type = "float"
    default_missing = stated.default_missing
    if default_missing is None:
        default_missing = options.default_missing
    return _ColumnSettings(
        declared_type,
        markers=(*options.missing, *stated.missing),
        default_missing=default_missing,
        decimal=stated.decimal or options.decimal or decimal,
        date_order=stated.date_order or options.date_order,
        latest_year=stated.latest_year or options.latest_year or (trained or ColumnFormat).latest_year,
        duration=stated.duration or options.duration,
    )


def _untyped_column(name: str, settings: _ColumnSettings) -> ColumnFormat:
    """A column of the type "empty", with the missing markers that numbers, dates and booleans have."""
    default_markers = TYPED_MISSING if settings.default_missing else ("", "nan")
    numbers = read_numbers(pa.array([marker.replace(",", ".") for marker in settings.markers], pa.binary()), ".")
    missing_numbers = tuple(numbers.floats[numbers.is_number].tolist())
    missing = (*default_markers, *settings.markers)
    return ColumnFormat(name, "empty", missing, missing_numbers, settled=bool(settings.declared_type))


def _guess_column(
    name: str,
    cells: pa.BinaryArray,
    options: ReadOptions,
    trained: ColumnFormat | None,
    decimal: str,
    as_written: Callable[[], pa.BinaryArray],
) -> TypeGuess:
    """The type and format of one column by its own cells. `decimal` is the mark to use if the config states none."""
    settings = _column_settings(name, options, trained, decimal)
    untyped = _untyped_column(name, settings)
    with_missing, counts = cells.value_counts().flatten()
    is_present = ~is_among(with_missing, untyped.missing, any_case=True)
    present = with_missing.filter(pa.array(is_present))
    sample = DistinctCells(present, counts.to_numpy()[is_present], untyped, settings.declared_type, trained)

    guess = None
    if settings.declared_type or len(present):
        guess = _guess_plain_type(sample, settings, with_missing, as_written)
        if not guess or guess.unread:
            guess = _guess_rare_format(sample, settings, guess) or guess
        elif trained and trained.form not in ("", "unit"):
            guess.column = _with_trained_format(guess.column, trained)
    elif not is_among(with_missing, ("none", "nil", "missing"), any_case=True).any():  # These alone are categories.
        return TypeGuess(untyped)

    if guess and guess.column.type != "text":
        return guess
    if trained and trained.type == "text":
        return TypeGuess(replace(trained, missing=(*trained.missing, *settings.markers)))
    text = _guess_text(name, with_missing, present, settings)
    if guess:  # Its notes say why the column is text.
        text.notes = guess.notes + text.notes
    return text


def _guess_plain_type(
    sample: DistinctCells, settings: _ColumnSettings, with_missing: pa.Array, as_written: Callable[[], pa.BinaryArray]
) -> TypeGuess | None:
    """The first that fits of numbers, booleans and dates. `with_missing` has the distinct cells, missing ones too."""
    guess = None
    are_months = not settings.declared_type and are_dotted_months(sample.cells)
    if settings.allows("integer", "float") and not are_months:
        guess = try_numbers(sample, settings.decimal)
        has_other_cells = not guess or guess.unread or len(sample.cells) < len(with_missing)
        is_dash_stated_missing = "-" in settings.markers or "–" in settings.markers
        if has_other_cells and not is_dash_stated_missing:
            guess = try_accounting(sample, with_missing, settings.decimal, as_written) or guess
    if guess:
        return guess
    if settings.allows("boolean") and (settings.declared_type or is_among(sample.cells, TRUE + FALSE, True).all()):
        return TypeGuess(replace(sample.column, type="boolean"))
    if settings.allows("date", "time"):
        return try_dates(_with_latest_year(sample, settings), settings.date_order)
    return None


def _guess_rare_format(sample: DistinctCells, settings: _ColumnSettings, plain: TypeGuess | None) -> TypeGuess | None:
    """A rarer format of dates or numbers that reads more of the cells than the `plain` guess, if there is one."""

    def try_formats(tried: DistinctCells) -> TypeGuess | None:
        guess = None
        if settings.allows("date", "time"):
            guess = try_date_formats(_with_latest_year(tried, settings), settings.date_order, plain)
        if not guess and settings.allows("integer", "float"):
            guess = try_number_formats(tried, settings.decimal, settings.duration, plain)
        return guess

    if not plain and len(sample.cells) > _FIRST_TRIAL_CELLS:
        first_few = replace(sample, cells=sample.cells[:_FIRST_TRIAL_CELLS], counts=sample.counts[:_FIRST_TRIAL_CELLS])
        if not try_formats(first_few):
            return None
    return try_formats(sample)


def _with_latest_year(sample: DistinctCells, settings: _ColumnSettings) -> DistinctCells:
    """Only a column of dates records `latest_year`."""
    return replace(sample, column=replace(sample.column, latest_year=settings.latest_year))


def _with_trained_format(column: ColumnFormat, trained: ColumnFormat) -> ColumnFormat:
    """The column in training's format. No sampled cell needs that, but another may."""
    unit = column.unit
    if not unit and trained.form in DURATIONS:  # Among durations, 58.3 is seconds without saying so.
        unit = trained.unit
    return replace(column, form=trained.form, unit=unit)


def _guess_text(
    name: str, with_missing: pa.BinaryArray, present: pa.BinaryArray, settings: _ColumnSettings
) -> TypeGuess:
    """A column of text, with notes on the words in it that mean missing. Both arrays hold distinct cells."""
    if not settings.default_missing:
        missing: tuple[str, ...] = ()  # With no markers at all, only a cell with no bytes is missing.
        if settings.markers:
            missing = ("", *settings.markers)
        return TypeGuess(ColumnFormat(name, "text", missing, settled=True))
    missing = TEXT_MISSING
    if _is_na_a_code(present):
        missing = tuple(word for word in missing if word != "NA")
    guess = TypeGuess(ColumnFormat(name, "text", (*missing, *settings.markers), settled=True))

    is_marker = is_among(with_missing, TEXT_MISSING[1:], any_case=False)  # The first is the empty cell.
    seen = sorted({cell.strip().decode() for cell in with_missing.filter(pa.array(is_marker)).to_pylist()})
    if "NA" in seen and "NA" not in guess.column.missing:
        guess.notes.append(Note(f"In {name!r}, NA is a category like the other codes (data.missing)."))
    seen_as_missing = [word for word in seen if word in guess.column.missing]
    if seen_as_missing:
        guess.notes.append(Note(f"In {name!r}, {format_list(seen_as_missing)} means missing (data.default_missing)."))
    return guess


def _is_na_a_code(cells: pa.BinaryArray) -> bool:
    """Whether the column's cells are codes such as DE and US, or EU and APAC. There NA is Namibia or North America."""
    words = [cell.strip() for cell in cells[:_CODE_CELLS].to_pylist()]
    if set(words) == {b"YES", b"NO"}:
        return False
    are_all_codes = all(re.fullmatch(rb"[A-Z]{2,5}", word) for word in words)
    two_letter_codes = sum(bool(re.fullmatch(rb"[A-Z]{2}", word)) for word in words)
    return are_all_codes or two_letter_codes * 2 > len(words)
