"""Infers each column's type and spelling from a sample of its cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import binary_buffers
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list, quoted
from ..options import ColumnOptions, ReadOptions
from . import column_formats, format_detection, literals
from .dates import read_dates
from .literals import TEXT_MISSING, TYPED_MISSING, is_among
from .loss_warnings import century_warning, codes_warning, first_cell, float32_warning
from .numbers import CODE, FLOAT, NOT_A_NUMBER, read_numbers


@dataclass(frozen=True)
class CellSample:
    cells: Mapping[str, pa.BinaryArray]  # By column.
    file: str
    delimiter: str  # Empty if it shows nothing.
    is_whole: bool  # No unread cell could settle a doubt.
    others: Callable[[], Iterable[pa.BinaryArray]]  # The columns that a prediction leaves unread.
    as_written: Callable[[str], pa.BinaryArray]  # A column's cells, with any padding that the dialect takes off.
    is_part: bool = False  # Other spans may settle a doubt, so it is left open.


class _Seen(NamedTuple):
    values: pa.BinaryArray  # A column's distinct cells that are not missing.
    weights: np.ndarray  # How often each comes.
    typed: ColumnFormat  # The column, but for its type and spelling.
    declared: str | None
    trained: ColumnFormat | None


@dataclass
class _Guess:
    column: ColumnFormat
    notes: list[Note] = field(default_factory=list)
    shown_decimal: str = ""  # The mark that its cells prove.
    is_unmarked: bool = False  # Its numbers have neither points nor commas.
    doubt: bytes = b""  # A cell that has two readings, with nothing in the column to choose between them.
    unread: int = 0  # How many distinct cells do not fit.


def infer_columns(
    sample: CellSample, options: ReadOptions, unused: frozenset[str], trained: Mapping[str, ColumnFormat]
) -> tuple[list[ColumnFormat], list[Note]]:
    """The columns, and what to tell the user about them.

    A doubt in an `unused` column leaves it as text. Columns that a model was `trained` on keep their types, and their
    spellings where the cells do not show others.
    """

    def guess_of(name: str, decimal: str = "") -> _Guess:
        guess = _guess(name, sample.cells[name], options, trained.get(name), decimal, lambda: sample.as_written(name))
        if guess.column.type == "date" and not (guess.doubt or sample.is_part):  # Either order gives the same dates.
            guess.column = replace(guess.column, orders=guess.column.orders[:1])
        return guess

    guesses = {name: guess_of(name) for name in sample.cells}
    shown = {guess.shown_decimal for guess in guesses.values()} - {""}
    is_shown_by_inputs = len(shown) == 1
    if not shown and any(guess.doubt for guess in guesses.values()):
        shown = {_guess("", cells, options, None, "", cells.unique).shown_decimal for cells in sample.others()} - {""}
    for name, guess in guesses.items():
        if guess.is_unmarked:
            can_widen = guess.column.type == "integer" and not guess.column.settled
            usual = (name in trained and trained[name].decimal) or "."
            mark = "" if can_widen else next(iter(shown)) if len(shown) == 1 else usual
            guess.column = replace(guess.column, decimal=mark)
        if not guess.doubt:
            continue
        is_date = guess.column.type == "date"
        earlier = _trained_decimal(name, trained)
        if not is_date and (decimal := _usual_decimal(guess.doubt, shown, sample.delimiter, earlier)):
            guesses[name] = guess_of(name, decimal)
            if earlier and decimal != earlier and not is_shown_by_inputs:
                text = f"In {name!r}, {quoted(guess.doubt)} is read with {decimal!r} as the decimal mark, as suits"
                text += f" the rest of the file. Training had {earlier!r} (data.decimal)."
                guesses[name].notes.append(Note(text, warning=True))
        elif name in unused:
            guesses[name] = _Guess(ColumnFormat(name, "text", ("",), settled=True))
        elif sample.is_part:
            guesses[name] = guess if is_date else _Guess(ColumnFormat(name, "text", ("",), decimal="", settled=True))
        elif not is_date:
            raise DataError(
                f"{sample.file}: in column {name!r}, {quoted(guess.doubt)} could have a decimal mark or a thousands "
                "separator, and nothing in the file tells which. Set data.decimal to '.' or ','."
            )
        elif sample.is_whole or trained:
            raise DataError(
                f"{sample.file}: in column {name!r}, dates like {quoted(guess.doubt)} could be day-first or "
                f"month-first, and none tells which. Set data.date_order to {' or '.join(guess.column.orders)}, "
                "or add the column to data.drop."
            )
    return [guess.column for guess in guesses.values()], [note for guess in guesses.values() for note in guess.notes]


def _trained_decimal(name: str, trained: Mapping[str, ColumnFormat]) -> str:
    """The mark that the column had in training, or else the one that all the others had."""
    marks = {column.decimal for column in trained.values() if column.type in ("integer", "float")} - {""}
    return (name in trained and trained[name].decimal) or (marks.pop() if len(marks) == 1 else "")


def _usual_decimal(cell: bytes, shown: set[str], delimiter: str, earlier: str) -> str:
    """The decimal mark for numbers like 1.234: by the file's other columns, by its delimiter, or as in training."""
    if len(shown) == 1:
        return next(iter(shown))
    if delimiter == ";" and b"," in cell:  # Semicolons are what the decimal comma forces on a file.
        return ","
    if delimiter == "," and not shown:
        return "."
    return earlier or ("." if not shown and delimiter != ";" and b"." in cell else "")


def _guess(
    name: str,
    cells: pa.BinaryArray,
    options: ReadOptions,
    trained: ColumnFormat | None,
    decimal: str,
    as_written: Callable[[], pa.BinaryArray],
) -> _Guess:
    own = options.columns.get(name, ColumnOptions())
    defaults = options.default_missing if own.default_missing is None else own.default_missing
    markers = (*options.missing, *own.missing)
    declared = {"integer": "float", "empty": "float"}.get(trained.type, trained.type) if trained else own.type
    declared = declared or (own.duration and "float")
    numbers = read_numbers(pa.array([word.replace(",", ".") for word in markers], pa.binary()), ".")
    typed = ColumnFormat(
        name,
        "empty",
        (*(TYPED_MISSING if defaults else ("", "nan")), *markers),
        tuple(numbers.floats[numbers.findings != NOT_A_NUMBER].tolist()),
        settled=bool(declared),
    )
    distinct, counts = cells.value_counts().flatten()
    kept = ~is_among(distinct, typed.missing, any_case=True)
    values, weights = distinct.filter(pa.array(kept)), counts.to_numpy()[kept]
    seen = _Seen(values, weights, typed, declared, trained)
    guess, is_open = None, not declared and len(values) > 0
    decimal, order = own.decimal or options.decimal or decimal, own.date_order or options.date_order
    latest_year = (
        own.latest_year or options.latest_year or (trained.latest_year if trained else ColumnFormat.latest_year)
    )
    may_be_number, may_be_date = is_open or declared in ("integer", "float"), is_open or declared in ("date", "time")
    if may_be_number and not (is_open and format_detection.are_dotted_months(values)):
        guess = _numbers(seen, decimal)
        if (not guess or guess.unread or not kept.all()) and not {"-", "–"} & set(markers):
            guess = _accounts(seen, distinct, decimal, as_written) or guess
    if not guess and (is_open or declared == "boolean"):
        fits = is_among(values, literals.TRUE + literals.FALSE, any_case=True)
        guess = _Guess(replace(typed, type="boolean")) if declared or fits.all() else None
    dated = seen._replace(typed=replace(typed, latest_year=latest_year))
    if not guess and may_be_date:
        guess = _dates(dated, order)

    def in_form(some: _Seen) -> _Guess | None:
        if may_be_date and (found := _date_form(some._replace(typed=dated.typed), order, guess)):
            return found
        return _number_form(some, decimal, own.duration or options.duration, guess) if may_be_number else None

    if not guess or guess.unread:
        # A few cells are enough to show that a column of ids has no form.
        if guess or len(values) <= 100 or in_form(seen._replace(values=values[:100], weights=seen.weights[:100])):
            guess = in_form(seen) or guess
    elif trained and trained.form not in ("", "unit"):  # No cell here needs it, but an unsampled one may.
        guess.column = replace(guess.column, form=trained.form, unit=guess.column.unit or _silent_unit(trained))
    if not declared and not len(values) and not _is_all_words(distinct):
        return _Guess(typed)
    if guess and guess.column.type != "text":
        return guess
    if trained and trained.type == "text":
        return _Guess(replace(trained, missing=(*trained.missing, *markers)))
    text = _text(name, distinct, values, markers, defaults)
    return replace(text, notes=[*(guess.notes if guess else []), *text.notes])


def _silent_unit(trained: ColumnFormat) -> str:
    """Among durations, 58.3 is seconds without saying so."""
    return trained.unit if trained.form in column_formats.DURATIONS else ""


def _in_form(seen: _Seen, form: str, unit: str = "", decimal: str = "") -> _Seen:
    typed = replace(seen.typed, form=form, unit=unit, decimal=decimal or ".")
    return seen._replace(typed=typed, values=column_formats.plain(seen.values, typed))


def _is_better(guess: _Guess | None, plain: _Guess | None, seen: _Seen, is_sure: bool = False) -> bool:
    """Whether a form reads more. One odd cell among plain ones is a fault, and no sign of a form."""
    if not guess or guess.column.type == "text":
        return False
    is_sure = is_sure or bool(seen.trained and seen.trained.form)
    gained = (plain.unread if plain else len(seen.values)) - guess.unread
    return gained >= min(2, len(seen.values)) or (gained > 0 and is_sure)


def _accounts(seen: _Seen, distinct: pa.Array, decimal: str, as_written: Callable[[], pa.Array]) -> _Guess | None:
    """Amounts among which a dash is 0."""
    is_dash = is_among(distinct, column_formats.DASHES, any_case=False)
    if not is_dash.any():
        return None
    dashes = format_detection.decoded(distinct.filter(pa.array(is_dash)))
    was_so = seen.trained and seen.trained.form == "accounting"
    guess = _numbers(_in_form(seen, "accounting"), decimal) if len(seen.values) or seen.declared else None
    if not guess or guess.column.type == "text" or not (was_so or format_detection.is_accounting(dashes, as_written)):
        return None
    if not guess.column.unit and (sign := literals.UNIT_SIGN.search("".join(dashes))):
        guess.column = replace(guess.column, unit=sign[0])
    guess.notes += format_detection.notes(guess.column, dashes, False)
    return guess


def _number_form(seen: _Seen, decimal: str, duration: str | None, plain: _Guess | None) -> _Guess | None:
    """Numbers with a suffix or a unit, or durations."""
    cells, name = format_detection.decoded(seen.values), seen.typed.name
    if plain and len(cells) < len(seen.values):  # The few that are no plain numbers matter most.
        is_odd = read_numbers(seen.values, ".", floats=False).findings == NOT_A_NUMBER
        cells += format_detection.decoded(seen.values.filter(pa.array(is_odd)), 50)
    candidates, units = format_detection.number_forms(cells, seen.trained)
    for form, unit in candidates if format_detection.may_be_values(cells) or seen.declared else ():
        mark = decimal
        if form in column_formats.DURATIONS:  # Seconds are spelled again with a mark, and never with thousands.
            form, mark = duration or form, decimal or ("," if re.search(r"\d,\d", " ".join(cells)) else ".")
        guess = _numbers(_in_form(seen, form, unit, mark), mark)
        is_sure = form in ("wide", duration) or (form == "scaled" and any("k" in cell.lower() for cell in cells))
        if not guess or not _is_better(guess, plain, seen, is_sure):
            continue
        if not seen.declared and guess.unread and len(units) > 1:
            break
        if not seen.declared and form != "wide" and format_detection.are_categories(cells, seen.weights):
            text = f"{name!r} is text: its few values, such as {quoted(cells[0])}, are categories (data.columns)."
            return (
                _Guess(ColumnFormat(name, "text"), [Note(text)]) if not plain or plain.column.type == "text" else None
            )
        guess.notes += format_detection.notes(
            guess.column, cells, bool(duration or (seen.trained and seen.trained.form))
        )
        return guess
    if len(units) < 2 or seen.declared or format_detection.are_categories(cells, seen.weights):
        return None
    note = format_detection.mixed_units(name, units)
    return replace(plain, notes=[note]) if plain else _Guess(ColumnFormat(name, "text"), [note])


def _date_form(seen: _Seen, order: str | None, plain: _Guess | None) -> _Guess | None:
    cells = format_detection.decoded(seen.values, 100)
    if not seen.declared and format_detection.are_seasons(cells):
        return None
    for form in column_formats.DATE_FORMS if format_detection.may_be_values(cells) else ():
        if (guess := _dates(_in_form(seen, form), order)) and _is_better(guess, plain, seen):
            guess.notes += format_detection.notes(guess.column, cells, bool(seen.declared))
            return guess
    return None


def _is_all_words(distinct: pa.BinaryArray) -> bool:
    """A column of `none` and `missing` alone is one of categories."""
    return bool(is_among(distinct, ("none", "nil", "missing"), any_case=True).any())


def _is_mostly(fits: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the cells that do not fit are faults in a typed column, and not a sign that it holds text."""
    fitting, unfitting = weights[fits].sum(), weights[~fits].sum()
    if (~fits).sum() > 3:
        return unfitting * 500 < fitting
    return unfitting == 0 or unfitting * 100 < fitting or fits.sum() > 50 or (unfitting == 1 and fits.sum() >= 3)


def _numbers(seen: _Seen, decimal: str) -> _Guess | None:
    values, weights, typed, declared, trained = seen
    name, unit = typed.name, trained.unit if trained and not len(values) else ""
    if typed.unit:
        unit = typed.unit
    elif (read_numbers(values, ".", floats=False).findings == NOT_A_NUMBER).any():
        units = Counter(literals.UNIT_SIGN.findall(b" ".join(values[:200].to_pylist()).decode(errors="replace")))
        unit = units.most_common(1)[0][0] if units else ""
    reads = {mark: read_numbers(values, mark, unit) for mark in decimal or ".,"}
    fits = {mark: read.findings != NOT_A_NUMBER for mark, read in reads.items()}
    either = np.any(list(fits.values()), axis=0)
    if not declared and (not _is_mostly(either, weights) or _is_all_bracketed(values)):
        if (weights[either].sum() * 2 <= weights.sum() and either.mean() < 0.8) or either.all():
            return None
        text = f"{name!r} is text because of cells like {quoted(first_cell(values, ~either))}; most are numbers"
        note = Note(f"{text} (data.missing, data.columns).", warning=True)
        return _Guess(ColumnFormat(name, "text"), [note], unread=int((~either).sum()))
    mark = max(fits, key=lambda mark: weights[fits[mark]].sum())
    guess = _Guess(typed, unread=int((~fits[mark]).sum()))
    if not decimal and (fits["."] != fits[","]).any():
        guess.shown_decimal = mark
    elif not decimal and (differ := reads["."].floats != reads[","].floats).any():
        guess.doubt = first_cell(values, differ)
    else:
        guess.is_unmarked = not decimal
    read = reads[mark]
    has_floats = (read.findings == FLOAT).any()
    if not declared and not has_floats and (codes := read.findings == CODE).any():
        text = f"{name!r} stays text: as a number, {quoted(first_cell(values, codes))} would lose digits."
        return _Guess(ColumnFormat(name, "text"), [Note(text)])
    kind = declared or ("float" if has_floats else "integer")
    if trained and trained.type == "integer" and (np.abs(read.floats[read.findings != FLOAT]) >= 2.0**53).any():
        kind = "integer"  # A prediction reads integers as floats, to allow fractions, but these would be rounded.
    guess.column = replace(typed, type=kind, decimal=mark, unit=unit)  # type: ignore[arg-type]
    if kind == "float":
        exact = np.unique(read.floats[fits[mark]])
        guess.notes += [] if trained else float32_warning(name, exact)
        if not declared and not typed.form and len(exact) < fits[mark].sum():
            guess.notes += codes_warning(name, values, read)
    if not declared and (padded := re.search(rb"(?m)^0\d.*", b"\n".join(values[:2000].to_pylist()))):
        text = f"{name!r} is read as numbers, so {quoted(padded[0])} loses its leading zero."
        guess.notes.append(Note(f"{text} If it holds codes, set its type to text in data.columns.", warning=True))
    return guess


def _is_all_bracketed(values: pa.BinaryArray) -> bool:
    """(1), (2), (3) are labels, not losses."""
    offsets, data = binary_buffers(values)
    return len(values) > 0 and bool((data[offsets[:-1]] == ord("(")).all())


def _dates(seen: _Seen, order: str | None) -> _Guess | None:
    values, weights, typed, declared, trained = seen
    shapes = b"\n".join(values[:100].to_pylist())
    if declared == "time":
        orders = ["time"]
    elif order:
        orders = [order, "time"]
    elif re.search(rb"(?m)^\s*\d\d?\.\s?\d\d?\.", shapes):
        orders = ["", "dmy", "time", "mdy"]
    else:
        orders = ["", "dmy", "mdy", *(["ymd"] if re.search(rb"(?m)^\s*\d\d-\d\d?-\d\d?\b", shapes) else []), "time"]
    reads = {
        name: read_dates(values, name, typed.latest_year) for name in orders if declared != "date" or name != "time"
    }
    totals = {name: weights[sound].sum() for name, (sound, _) in reads.items()}
    best = [name for name in reads if totals[name] == max(totals.values())]
    if not declared and not _is_mostly(np.any([sound for sound, _ in reads.values()], axis=0), weights):
        return None
    unread = int((~reads[best[0]][0]).sum())
    if best[0] == "time":
        return _Guess(replace(typed, type="time", latest_year=ColumnFormat.latest_year), unread=unread)
    if trained and trained.orders[0] in best and best[0]:
        best = [trained.orders[0]]
    if not best[0] or "time" in orders[:3]:  # No country writes the month first with points.
        best = best[:1]
    sound, seconds = reads[best[0]]
    differ = sound & np.any([seconds != reads[other][1] for other in best], axis=0)
    column = replace(typed, type="date", orders=tuple(best))
    notes = [] if trained else century_warning(column, values, sound, seconds)
    return _Guess(column, notes, doubt=first_cell(values, differ) if differ.any() else b"", unread=unread)


def _text(
    name: str, distinct: pa.BinaryArray, values: pa.BinaryArray, markers: tuple[str, ...], defaults: bool
) -> _Guess:
    if not defaults:
        return _Guess(ColumnFormat(name, "text", ("", *markers) if markers else (), settled=True))
    # Among DE and US, or EU and APAC, NA is Namibia or North America.
    others = [value.strip() for value in values[:500].to_pylist()]
    are_codes = all(re.fullmatch(rb"[A-Z][A-Z]{1,4}", value) for value in others)
    has_pairs = sum(bool(re.fullmatch(rb"[A-Z]{2}", value)) for value in others) * 2 > len(others)
    keeps_na = (are_codes or has_pairs) and {b"YES", b"NO"} != set(others)
    missing = tuple(word for word in TEXT_MISSING if word != "NA" or not keeps_na)
    column = ColumnFormat(name, "text", (*missing, *markers), settled=True)
    marked = distinct.filter(pa.array(is_among(distinct, TEXT_MISSING[1:], any_case=False)))
    seen = sorted({cell.strip().decode() for cell in marked.to_pylist()})
    notes = []
    if "NA" in seen and "NA" not in column.missing:
        notes.append(Note(f"In {name!r}, NA is a category like the other codes (data.missing)."))
    if blanked := [word for word in seen if word in column.missing]:
        notes.append(Note(f"In {name!r}, {format_list(blanked)} means missing (data.default_missing)."))
    return _Guess(column, notes)
