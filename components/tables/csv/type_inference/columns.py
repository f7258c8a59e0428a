"""Infers each column's type and format from a sample of its cells.

The result must not depend on which cells the sample has. So a format names the kinds of cell that would change it, in
its `checks`, and the full pass brings those back for another inference. Where any cell may count, it is `undecided`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ....records.features import ColumnFormat
from ....system.errors import DataError
from ....system.events import Note
from ....system.wording import format_list, quoted
from ...options import ColumnOptions, ReadOptions
from ...table import GATHERED
from ..cells import BARE_NUMBERS, ODD_VALUES, ODD_WORDS, read_cells
from ..column_formats import DURATIONS
from ..literals import FALSE, TEXT_MISSING, TRUE, TYPED_MISSING, is_among, matching
from ..numbers import read_numbers
from .date_formats import are_dotted_months, try_date_formats, try_dates
from .number_formats import try_amounts, try_number_formats
from .sample import ColumnSample, TypeGuess, select

_FIRST_TRIAL_CELLS = 100  # Enough to show that a column of ids has none of the rarer formats.
_CODE = r"^\s*[A-Z]{2,5}\s*$"


@dataclass(frozen=True)
class CellSample:
    """Some of a table's cells, as text."""

    cells: Mapping[str, pa.BinaryArray]  # By column.
    file: str  # Its name, for messages.
    delimiter: str = ","  # Empty if it says nothing about the decimal mark.
    is_whole: bool = True  # No cell outside the sample could resolve an ambiguity.
    is_part: bool = False  # The table is one span of a window. Other spans may resolve an ambiguity, so it is left.
    table_rows: int = 0  # The table's rows, if `cells` lacks some of them.
    misfits: Mapping[str, list[bytes]] = field(default_factory=dict)  # The `ReadFindings.evidence` of all passes.
    others: Callable[[], Iterable[pa.BinaryArray]] = tuple  # The columns that a prediction leaves unread.
    with_padding: Callable[[], Mapping[str, pa.BinaryArray]] = dict  # The `cells`, if the dialect trimmed them.


def infer_columns(
    sample: CellSample, options: ReadOptions, unused: frozenset[str], trained: Mapping[str, ColumnFormat]
) -> tuple[list[ColumnFormat], list[Note]]:
    """The columns, in the sample's order, and what to tell the user about them.

    Columns that a model was `trained` on keep their types, and their formats where the cells do not show others.
    Raises `DataError` for cells that have two readings, but leaves such a column as text if it is `unused`.
    """

    def guess_column(name: str, decimal: str = "") -> TypeGuess:
        guess = _guess_column(_sample_column(name, sample, options, trained.get(name), decimal))
        if guess.column.type == "date" and not (guess.ambiguous_cell or sample.is_part):
            guess.column = replace(guess.column, orders=guess.column.orders[:1])  # Each order gives the same dates.
        return guess

    guesses = {name: guess_column(name) for name in sample.cells}
    proven_marks = _proven_marks(guesses.values())
    is_proven_by_inputs = len(proven_marks) == 1
    if not proven_marks and any(guess.ambiguous_cell for guess in guesses.values()):
        others = {f"\0{number}": cells for number, cells in enumerate(sample.others())}
        unread = replace(sample, cells=others)
        proven_marks = _proven_marks(_guess_column(_sample_column(name, unread, options, None, "")) for name in others)

    for name, guess in guesses.items():
        if guess.has_no_marks:
            decimal = _decimal_for_unmarked(guess.column, proven_marks, trained.get(name))
            if sample.table_rows and sample.delimiter != "," and not (proven_marks or trained):
                decimal = ""  # A later 1,250 is then read by its context, as a sampled one is.
            guess.column = replace(guess.column, decimal=decimal)
        if not guess.ambiguous_cell:
            continue
        trained_mark = _trained_decimal(name, trained)
        decimal = _decimal_from_context(guess.ambiguous_cell, proven_marks, sample.delimiter, trained_mark)
        may_be_lists = guess.error and decimal != ","
        if guess.column.type == "date" or not decimal or may_be_lists:
            guesses[name] = _leave_ambiguous(guess, sample, is_unused=name in unused, is_prediction=bool(trained))
            continue
        guesses[name] = guess_column(name, decimal)
        if trained_mark and decimal != trained_mark and not is_proven_by_inputs:
            text = (
                f"In {name!r}, {quoted(guess.ambiguous_cell)} is read with {decimal!r} as the decimal mark, as suits "
                f"the rest of the file. Training had {trained_mark!r} (data.decimal)."
            )
            guesses[name].notes.append(Note(text, warning=True))
    concluded = [_conclude(guess, sample, name in unused, bool(trained)) for name, guess in guesses.items()]
    return [guess.column for guess in concluded], [note for guess in concluded for note in guess.notes]


def _plain_text(name: str) -> ColumnFormat:
    return ColumnFormat(name, "text", ("",), settled=True)


def _conclude(guess: TypeGuess, sample: CellSample, is_unused: bool, is_prediction: bool) -> TypeGuess:
    """Raises `DataError` for the guess's error, or leaves that to the full pass. Sets what that pass looks for."""
    column = guess.column
    name = column.name
    has_unseen_cells = sample.table_rows > 0 and not is_prediction
    if guess.needs_all_cells and has_unseen_cells and GATHERED not in sample.misfits.get(name, ()):
        if guess.error:
            column = _plain_text(name)
        note = Note(f"The type of {name!r} depends on cells outside the sample, so they are all read first.")
        return TypeGuess(replace(column, checks=0, undecided=True), [note])
    has_bad_cells = guess.unread and column.type != "text" and not column.settled
    if is_unused and (guess.error or has_bad_cells):
        if has_bad_cells or not guess.is_rounded:
            return TypeGuess(_plain_text(name))
    elif guess.error:
        raise DataError(f"{sample.file}: {guess.error}")

    checks = column.checks & BARE_NUMBERS
    if has_unseen_cells and column.type in ("integer", "float", "date", "time"):
        checks |= _open_checks(column, sample.misfits.get(name, []))
    return replace(guess, column=replace(column, checks=checks))


def _open_checks(column: ColumnFormat, misfits: list[bytes]) -> int:
    """The column's checks and those for odd cells, less those that have already had their say through `misfits`."""
    checks = column.checks | ODD_VALUES
    if not column.settled:  # Words cannot change a declared type.
        checks |= ODD_WORDS
    if not misfits:
        return checks
    cells = pa.array(misfits, pa.binary())
    for bit in range(checks.bit_length()):
        check = checks & (1 << bit)
        is_evidence = read_cells(cells, replace(column, settled=True, checks=check)).needs_wider_type
        if is_evidence is not None and is_evidence.any():
            checks &= ~check
    return checks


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
    """How to read a column whose decimal mark or date order is unknown. It has an error if nothing can decide it."""
    name = guess.column.name
    cell = quoted(guess.ambiguous_cell)
    if is_unused:
        return TypeGuess(_plain_text(name))
    if guess.column.type != "date":
        if sample.is_part:
            return TypeGuess(replace(_plain_text(name), decimal=""))
        error = guess.error or (
            f"in column {name!r}, {cell} could have a decimal mark or a thousands separator, and nothing in the file "
            "tells which. Set data.decimal to '.' or ','."
        )
        return replace(guess, error=error, needs_all_cells=True)
    if not sample.is_part and (sample.is_whole or is_prediction):
        error = (
            f"in column {name!r}, dates like {cell} could be day-first or month-first, and none tells which. "
            f"Set data.date_order to {' or '.join(guess.column.orders)}, or add the column to data.drop."
        )
        return replace(guess, error=error)
    return guess  # A later row or another span may tell the order.


def _stated_options(name: str, options: ReadOptions, trained: ColumnFormat | None, decimal: str) -> ColumnOptions:
    """What the config and training say about one column. Its own entry in `data.columns` comes first."""
    own = options.columns.get(name, ColumnOptions())
    column_type: str | None = own.type
    latest_year = own.latest_year or options.latest_year
    if trained:
        latest_year = latest_year or trained.latest_year
        column_type = trained.type
        if trained.type in ("integer", "empty"):  # A prediction may have fractions where training had none.
            column_type = "float"
    elif own.duration and not own.type:
        column_type = "float"
    merged = {
        "type": column_type,
        "missing": [*options.missing, *own.missing],
        "default_missing": options.uses_default_missing(own),
        "decimal": own.decimal or options.decimal or decimal,
        "date_order": own.date_order or options.date_order,
        "latest_year": latest_year,
        "duration": own.duration or options.duration,
    }
    return own.model_copy(update=merged)


def untyped_column(name: str, options: ReadOptions) -> ColumnFormat:
    """A column of the type "empty", with the missing markers that numbers, dates and booleans have."""
    stated = _stated_options(name, options, None, "")
    default_markers: tuple[str, ...] = ("", "nan")
    if stated.default_missing:
        default_markers = TYPED_MISSING
    numbers = read_numbers(pa.array([marker.replace(",", ".") for marker in stated.missing], pa.binary()), ".")
    missing_numbers = tuple(numbers.floats[numbers.is_number].tolist())
    return ColumnFormat(name, "empty", (*default_markers, *stated.missing), missing_numbers)


def _sample_column(
    name: str, table: CellSample, options: ReadOptions, trained: ColumnFormat | None, decimal: str
) -> ColumnSample:
    """A column's cells in the sample and among the misfits. `decimal` is the mark to use if the config states none."""
    stated = _stated_options(name, options, trained, decimal)
    column = replace(untyped_column(name, options), settled=bool(stated.type))
    sampled = table.cells[name]
    encoded = pa.concat_arrays([sampled, pa.array(table.misfits.get(name, []), pa.binary())]).dictionary_encode()
    distinct = encoded.dictionary
    by_row, by_misfit = np.split(encoded.indices.to_numpy(), [len(sampled)])
    # A misfit may be one of the sampled rows.
    counts = np.maximum(*(np.bincount(indexes, minlength=len(distinct)) for indexes in (by_row, by_misfit)))
    is_present = ~is_among(distinct, column.missing, any_case=True)
    cells = select(distinct, is_present)
    index_if_present = np.where(is_present, np.cumsum(is_present, dtype=np.int32) - 1, -1)
    return ColumnSample(
        column,
        stated,
        trained,
        cells=cells,
        written=cells,
        counts=counts[is_present],
        with_missing=distinct,
        padded=lambda: table.with_padding().get(name, sampled),
        table_rows=table.table_rows,
        cell_by_row=index_if_present[by_row],
    )


def _guess_column(sample: ColumnSample) -> TypeGuess:
    """The type and format of one column by its own cells."""
    trained = sample.trained
    if trained and trained.type == "text":  # A cell is one text, even if training had lists.
        missing = (*trained.missing, *sample.stated.missing)
        return TypeGuess(replace(trained, missing=missing, is_list=False, shape=()))
    if not sample.stated.type and not len(sample.cells):
        # These words alone are categories. Beside a number, they would be missing.
        if is_among(sample.with_missing, ("none", "nil", "missing"), any_case=True).any():
            return replace(_guess_text(sample), needs_all_cells=True)
        return TypeGuess(sample.column)

    guess = _guess_plain_type(sample)
    if not guess or guess.unread:
        guess = _guess_rare_format(sample, guess) or guess
    elif trained and trained.form not in ("", "unit"):  # No sampled cell needs training's format, but another may.
        guess.column = replace(guess.column, form=trained.form)
        if not guess.column.unit and trained.form in DURATIONS:  # Among durations, 58.3 is seconds without saying so.
            guess.column = replace(guess.column, unit=trained.unit)
    if not guess:
        return _guess_text(sample)
    if guess.column.type == "text":  # Its notes say why.
        text = _guess_text(sample)
        return replace(guess, column=text.column, notes=guess.notes + text.notes)
    return guess


def _guess_plain_type(sample: ColumnSample) -> TypeGuess | None:
    """The first that fits of numbers, booleans and dates."""
    if sample.allows("integer", "float") and (sample.stated.type or not are_dotted_months(sample.cells)):
        guess = try_amounts(sample)
        if guess:
            return guess
    if sample.allows("boolean") and (sample.stated.type or is_among(sample.cells, TRUE + FALSE, any_case=True).all()):
        return TypeGuess(replace(sample.column, type="boolean"))
    if sample.allows("date", "time"):
        return try_dates(sample)
    return None


def _guess_rare_format(sample: ColumnSample, plain: TypeGuess | None) -> TypeGuess | None:
    """A rarer format of dates or numbers that reads more of the cells than the `plain` guess, if there is one."""
    is_long = len(sample.cells) > _FIRST_TRIAL_CELLS
    if is_long and not plain and not _guess_rare_format(sample.spread(_FIRST_TRIAL_CELLS), None):
        return None
    guess = None
    if sample.allows("date", "time"):
        guess = try_date_formats(sample, plain)
    if not guess and sample.allows("integer", "float"):
        guess = try_number_formats(sample, plain)
    return guess


def _guess_text(sample: ColumnSample) -> TypeGuess:
    """A column of text, with notes on the words in it that mean missing."""
    name = sample.name
    markers = tuple(sample.stated.missing)
    if not sample.stated.default_missing:
        if markers:  # With none at all, only a cell with no bytes is missing.
            markers = ("", *markers)
        return TypeGuess(ColumnFormat(name, "text", markers, settled=True))
    missing: tuple[str, ...] = TEXT_MISSING
    if _is_na_a_code(sample):
        missing = tuple(word for word in missing if word != "NA")
    guess = TypeGuess(ColumnFormat(name, "text", (*missing, *markers), settled=True))

    is_marker = is_among(sample.with_missing, TEXT_MISSING[1:], any_case=False)  # The first is the empty cell.
    seen = sorted({cell.strip().decode() for cell in select(sample.with_missing, is_marker).to_pylist()})
    if "NA" in seen and "NA" not in guess.column.missing:
        guess.notes.append(Note(f"In {name!r}, NA is a category like the other codes (data.missing)."))
    seen_as_missing = [word for word in seen if word in guess.column.missing]
    if seen_as_missing:
        guess.notes.append(Note(f"In {name!r}, {format_list(seen_as_missing)} means missing (data.default_missing)."))
    return guess


def _is_na_a_code(sample: ColumnSample) -> bool:
    """Whether the column's cells are codes such as DE and US, or EU and APAC. There NA is Namibia or North America."""
    if not len(sample.cells):
        return True
    commonest = sample.cells.take(np.argsort(-sample.counts, kind="stable")[:_FIRST_TRIAL_CELLS])
    if not matching(commonest, _CODE).any():
        return False
    is_code = matching(sample.cells, _CODE)
    is_yes = is_among(sample.cells, ("YES",), any_case=False)
    is_no = is_among(sample.cells, ("NO",), any_case=False)
    if is_yes.any() and is_no.any() and sample.share_with(is_yes | is_no) > 0.99:
        return False
    has_two_letters = matching(sample.cells, r"^\s*[A-Z]{2}\s*$")
    return sample.share_with(~is_code) < 0.01 or sample.share_with(has_two_letters) > 0.5
