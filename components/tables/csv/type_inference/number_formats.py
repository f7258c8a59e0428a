"""Tries to read a column's sample as numbers in a rarer format: with a unit or a suffix, durations, or accounting."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....records.features import ColumnFormat
from ....system.wording import format_list, quoted
from ..cells import CLOCK_PATTERN, CLOCKS, DASHES
from ..column_formats import ACCOUNTING_ZEROS, DURATIONS, FLAGS, SCALE_SUFFIXES, singular
from ..literals import UNIT_SIGN, all_match, first_cell, is_among, matching
from ..numbers import read_numbers
from .plain_numbers import try_numbers
from .sample import ColumnSample, TypeGuess, may_be_values, select, some_texts

_CURRENCY = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|Rs\.?|Rp|kr\.?"
# A number with any currency `before` it, any word `after` it and the `gap` before that, and any `sign` at the end.
_AMOUNT = re.compile(
    rf"[-+−(]?(?P<before>{UNIT_SIGN.pattern}|{_CURRENCY})?\s?-?(?:\d(?:[\d.,'’\s]*\d)?|[.,]\d+)(?P<gap>\s?)"
    r"(?P<after>(?:(?:sq|cu|fl)\.? )?(?:[^\W\d_]|[°℃℉㎡‰])(?:[^\W\d_]|[/·.]){0,11}[23]?)?"
    rf"\s?(?P<sign>{UNIT_SIGN.pattern})?\)?"
)
_PADDED_AMOUNT = r"^\D*$|\S\s$|\)$"  # A spreadsheet's accounting format ends each with a space or a bracket.
_FRACTION = re.compile(r"\d[.,]\d")
_NOT_UNITS = {"st", "nd", "rd", "th", "am", "pm", "AM", "PM", "a.m.", "p.m.", "年", "년", "月", "월"}
_CAPITAL_UNITS = {"KB", "MB", "GB", "TB", "MW", "W", "V"}  # Other capitals right after digits are codes: 12A.
_ALL_SCALE_SUFFIXES = {suffix for suffixes in SCALE_SUFFIXES.values() for suffix in suffixes}
_MAX_CATEGORIES = 8  # So many values that repeat, such as 36 months and 60 months, or 4K and 8K, are categories.
_MAX_UNITS = 8  # More words after numbers are no units.
_MIN_AMOUNT_SHARE = 0.9  # Of the cells, for the words after numbers to be called the column's units.
# These are looked at in Python, so only so many.
_PADDED_CELLS = 2000
_NON_NUMBER_CELLS = 50


def try_amounts(sample: ColumnSample) -> TypeGuess | None:
    """`try_numbers`, but a dash is 0 where the column shows a spreadsheet's accounting format."""
    plain = try_numbers(sample)
    if "-" in sample.stated.missing or "–" in sample.stated.missing:
        return plain
    dashes = some_texts(select(sample.with_missing, is_among(sample.with_missing, ACCOUNTING_ZEROS, any_case=False)))
    if not dashes:
        may_get_dash = sample.table_rows and plain and plain.column.type != "text" and not plain.column.form
        if plain and may_get_dash and all_match(sample.padded(), _PADDED_AMOUNT):
            plain.check_for(DASHES)
        return plain

    guess = try_numbers(sample.rewritten("accounting"))
    if not guess or guess.column.type == "text":
        return plain
    sign = UNIT_SIGN.search("".join(dashes))
    if not (sign or sample.trained_format == "accounting" or _are_padded_zeros(dashes, sample)):
        return plain
    if sign and not guess.column.unit:
        guess.column = replace(guess.column, unit=sign[0])
    guess.note_format(dashes)
    return guess


def _are_padded_zeros(dashes: Sequence[str], sample: ColumnSample) -> bool:
    """Whether the `dashes` have spaces in place of digits, as a spreadsheet writes 0."""
    if not all_match(sample.padded(), _PADDED_AMOUNT):
        return False
    written = [cell for cell in some_texts(sample.padded().unique(), _PADDED_CELLS) if cell.strip()]
    padded_dashes = [cell for cell in (*dashes, *written) if re.fullmatch(r"\s+[-–]\s+", cell)]
    amounts = [cell for cell in written if re.search(r"\d", cell)]
    # A dash from outside the sample comes as the dialect reads it, which may be with no padding.
    is_padding_lost = not matching(sample.cells, r"\s$").any() and any(cell[-1].isspace() for cell in amounts)
    if not padded_dashes and not (is_padding_lost and len(amounts) == len(written)):
        return False
    is_lined_up = len(set(map(len, written + padded_dashes))) == 1  # In such a table, a dash means missing.
    return not is_lined_up or not amounts


def try_number_formats(sample: ColumnSample, plain: TypeGuess | None) -> TypeGuess | None:
    """Reads the cells as numbers with a suffix or a unit, or as durations. None if that is no better than `plain`.

    The guess is text, with a note, if the cells are a few categories. It has an error if they have several units.
    """
    stated = sample.stated
    cells = some_texts(sample.cells)
    if plain and len(cells) < len(sample.cells):  # The few that are no plain numbers matter most.
        is_number = read_numbers(sample.cells, plain.column.decimal, plain.column.unit, floats=False).is_number
        cells += some_texts(select(sample.cells, ~is_number), _NON_NUMBER_CELLS)
    if not (stated.type or may_be_values(cells)):
        return None
    candidates, units = _candidate_formats(cells, sample)
    are_categories = not stated.type and _are_categories(sample)
    are_plain_numbers = plain is not None and plain.column.type != "text"

    guesses = []
    for cell_format, unit in candidates:
        mark: str = stated.decimal or ""
        if cell_format in DURATIONS:
            cell_format = stated.duration or cell_format
            mark = mark or _duration_decimal(cells)
        guess = try_numbers(sample.rewritten(cell_format, unit, mark), mark)
        if guess and sample.reads_more(guess, plain, _is_clear_format(cell_format, stated.duration, cells)):
            guesses.append(guess)
            if not guess.unread:
                break
    if not guesses:
        if len(units) < 2 or stated.type or are_categories or are_plain_numbers:
            return None
        return TypeGuess(ColumnFormat(sample.name, "text"), error=_mixed_units_error(sample.name, cells, units))

    guess = min(guesses, key=lambda guess: guess.unread)
    cell_format = guess.column.form
    if are_categories and cell_format not in ("wide", "flagged", stated.duration):
        if not are_plain_numbers:
            return sample.as_text(f"is text: its few values, such as {quoted(cells[0])}, are categories (data.columns)")
        if not _is_clear_format(cell_format, stated.duration, cells):
            return None
    if cell_format in DURATIONS and not (stated.duration or sample.trained):
        _check_clocks(guess, sample.written)
    guess.note_format(cells)
    return guess


class _Affixes:
    """What stands before and after the digits, in those of a column's cells that are amounts."""

    def __init__(self, cells: Sequence[str]) -> None:
        matches = [_AMOUNT.fullmatch(cell.strip()) for cell in cells]
        amounts = [match for match in matches if match]
        self.amount_count = len(amounts)
        self.words = Counter(match["after"] for match in amounts if match["after"])
        self.signs = Counter(match["before"] or match["sign"] for match in amounts if match["before"] or match["sign"])
        self.has_fraction = any(_FRACTION.search(match[0]) for match in amounts)
        self.has_spaced_word = any(match["gap"] for match in amounts if match["after"])

    def units(self) -> list[str]:
        """The distinct units, common ones first, each as it is mostly written. Empty if the words are no units."""
        are_letters = all(re.fullmatch("[A-Z]{1,2}|[a-f]", word) and word not in _CAPITAL_UNITS for word in self.words)
        are_codes = bool(self.words) and are_letters and not (self.has_fraction or self.has_spaced_word)
        if are_codes or _NOT_UNITS & self.words.keys():
            return []
        unit_by_singular = {}
        for unit, _ in reversed((self.words + self.signs).most_common()):  # So that a commoner one overwrites.
            unit_by_singular[singular(unit)] = unit
        return list(reversed(unit_by_singular.values()))

    def are_scale_suffixes(self, was_scaled: bool) -> bool:
        """Whether the words mean thousands, millions or billions. `was_scaled` says that they did in training."""
        suffixes = {word.removesuffix(".") for word in self.words}
        if not suffixes or not suffixes <= _ALL_SCALE_SUFFIXES or len(self.signs) > 1:
            return False
        if self.signs or was_scaled:
            return True
        letters = "".join(suffixes)
        if len(letters) > 1:
            return self.has_fraction or not suffixes <= set("BbTm")
        # Alone, m is metres, a K that stands apart is kelvins, and 12B is a flat.
        is_clear = letters in ("k", "K", "M") or (letters == "B" and self.has_fraction)
        return is_clear and not self.has_spaced_word


def _candidate_formats(cells: Sequence[str], sample: ColumnSample) -> tuple[list[tuple[str, str]], list[str]]:
    """The `(format, unit)` pairs to try on a column, in order; and the units that its cells have, if most do."""
    trained = sample.trained
    if not trained and all(re.fullmatch(r"\d+0s", cell) for cell in cells):  # Decades, and not seconds.
        return [], []
    if _are_flagged(cells) or sample.trained_format == "flagged":
        return [("flagged", "")], []
    affixes = _Affixes(cells)
    units = affixes.units()
    candidates = []
    if trained and trained.form in ("unit", *DURATIONS):
        candidates.append((trained.form, trained.unit))
    if any(re.search("[０-９]", cell) for cell in cells):
        candidates.append(("wide", ""))
    if affixes.are_scale_suffixes(was_scaled=sample.trained_format == "scaled"):
        candidates.append(("scaled", next(iter(affixes.signs), "")))
    most_have_unit = (affixes.words + affixes.signs).total() * 2 > len(cells)
    if units and most_have_unit and not UNIT_SIGN.fullmatch(units[0]):  # Plain numbers may have a sign.
        candidates.append(("unit", units[0]))
    if len(units) != 1 or most_have_unit or any(":" in cell or re.search(r"\d\D+\d+\D", cell) for cell in cells):
        candidates.append(("m:ss", "seconds"))
    if most_have_unit and affixes.amount_count >= _MIN_AMOUNT_SHARE * len(cells) and len(units) <= _MAX_UNITS:
        return candidates, units
    return candidates, []


def _are_flagged(cells: Sequence[str]) -> bool:
    """Whether each number has a space for a flag after it, and only some have a flag. That tells flags from units."""
    matches = [re.fullmatch(rf"-?[\d.]+ ({FLAGS})?", cell) for cell in cells if re.search(r"\d", cell)]
    return all(matches) and {bool(match[1]) for match in matches if match} == {True, False}


def _are_categories(sample: ColumnSample) -> bool:
    """Whether nearly all rows have one of a few whole amounts that repeat."""
    counts = sample.counts
    commonest = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    is_whole = ~matching(sample.cells.take(commonest), _FRACTION.pattern)
    return bool(counts.sum() >= 2 * len(commonest) and counts[commonest[is_whole]].sum() > 0.99 * counts.sum())


def _is_clear_format(cell_format: str, duration: str | None, cells: list[str]) -> bool:
    """Whether even one cell in this format is no typing error."""
    if cell_format == "scaled":
        return any("k" in cell.lower() for cell in cells)
    if cell_format in DURATIONS:
        return bool(duration) or any(re.match(r"\s*[-−]\d+:\d\d:", cell) for cell in cells)
    return cell_format in ("wide", "flagged")


def _duration_decimal(cells: list[str]) -> str:
    """The decimal mark of durations. They never have thousands separators, so any comma between digits is one."""
    if any(re.search(r"\d,\d", cell) for cell in cells):
        return ","
    return "."


def _mixed_units_error(name: str, cells: Sequence[str], units: Sequence[str]) -> str:
    examples = []
    for unit in units:
        whole_unit = rf"(?<![^\W\d]){re.escape(unit)}(?![^\W\d])"
        examples += [quoted(cell) for cell in cells if re.search(whole_unit, cell)][:1]
    return (
        f"column {name!r} has numbers in different units: {format_list(dict.fromkeys(examples))}. Write them all in "
        "one unit, or set its type to text in data.columns."
    )


def _check_clocks(guess: TypeGuess, cells: pa.BinaryArray) -> None:
    """Refuses durations like `38:30`. They are minutes and seconds beside `1:23.5`, or if `1:02:03` follows `59:30`."""
    is_clock = matching(cells, CLOCK_PATTERN)
    guess.check_for(CLOCKS)
    guess.needs_all_cells = bool(is_clock.any())
    if not is_clock.any() or matching(cells, r"^\s*[-−]?\d+:\d\d[.,]\d").any():
        return
    has_few_hours = matching(cells, r"^\s*[-−]?0?[1-9]:\d\d:\d\d").any()
    has_other_hours = matching(cells, r"([1-9]\d|\b00?):\d\d:\d\d").any()
    has_over_an_hour = matching(cells, r"^\s*[-−]?([6-9]\d|\d{3,}):").any()
    if not has_few_hours or has_other_hours or has_over_an_hour:
        guess.error = (
            f"in column {guess.column.name!r}, {quoted(first_cell(cells, is_clock))} could be hours and minutes, or "
            "minutes and seconds. Set data.duration to h:mm or m:ss."
        )
