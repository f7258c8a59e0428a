"""Tries to read a column's sample as plain numbers, and tells those from codes and lists that look like them."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....records.features import ColumnFormat
from ....system.events import Note
from ....system.wording import quoted
from ...identifiers import split_words
from ..cells import BARE_NUMBERS, lacks_percent_sign
from ..literals import UNIT_SIGN, all_match, first_cell, matching
from ..numbers import (
    CODE,
    FLOAT,
    MAX_EXACT_INTEGER,
    ONE_DECIMAL,
    ZERO_ENDED,
    ZERO_LED,
    ParsedNumbers,
    read_code_bits,
    read_numbers,
)
from .sample import ColumnSample, TypeGuess, select, some_texts

_UNIT_CELLS = 200  # Looked at in Python.
_MAX_FLOAT32_INTEGER = 2**24  # Past it, a float32 does not hold every integer.
# A measurement needs this many steps of float32 across its range. Coordinates within one city have thousands.
_MIN_FLOAT32_STEPS = 100
_UNIX_SECONDS = (1e9, 2.2e9)  # The years 2001 to 2039.
_CODE_WORDS = {"version", "ver", "release", "code", "icd", "section", "chapter", "clause"}
_AMOUNT_WORDS = {
    *("price", "cost", "amount", "fee", "fare", "tip", "tax", "total", "rate", "score", "gpa", "usd", "eur", "gbp"),
    *("weight", "height", "length", "width", "depth", "distance", "speed", "temperature", "kg", "cm", "km"),
}
_DOTTED_CODE = r"^\s*\d{1,4}([.,]\d{1,3})?\s*$"  # A sign, an exponent or more digits show an amount.
_LARGE_MINOR = 25  # Versions seldom count so far, and two digits of an amount mostly do.
_MAX_LONG_SERIES = 3  # No product has more major versions that all count so far.


def try_numbers(sample: ColumnSample, decimal: str = "") -> TypeGuess | None:
    """Reads the cells as plain numbers: with the mark `decimal`, or the stated one, or the one that fits best.

    The guess is text, with a note, if they are codes or only most are numbers. It is None if they are no numbers.
    """
    cells = sample.cells
    decimal = decimal or sample.stated.decimal or ""
    unit = _detect_unit(sample)
    by_mark = {mark: read_numbers(cells, mark, unit) for mark in decimal or ".,"}
    mark = max(by_mark, key=lambda mark: sample.counts[by_mark[mark].is_number].sum())
    numbers = by_mark[mark]
    if not sample.stated.type:
        is_number = np.any([reading.is_number for reading in by_mark.values()], axis=0)
        if not is_number.all() and all_match(cells, r"^\d\d?(,\d\d?)*$") and matching(cells, ",.*,").any():
            return sample.as_text(f"is text: {quoted(first_cell(cells, ~is_number))} is a list")
        if not sample.nearly_all(is_number):
            return _text_among_numbers(sample, is_number)
        if all_match(cells, r"^\("):  # (1), (2), (3) are labels, and not negative amounts.
            return _text_among_numbers(sample, is_number)
        is_code = numbers.kinds == CODE
        if is_code.any() and sample.share_with(numbers.kinds == FLOAT) < 1 / 100:
            return _as_codes(sample, first_cell(cells, is_code))
        if mark == "." and _are_long_integers(sample, numbers):
            return try_numbers(sample.rewritten("whole"), mark)

    column = replace(sample.column, type=_number_type(sample, numbers), decimal=mark, unit=unit)  # type: ignore[arg-type]
    guess = TypeGuess(column, unread=int((~numbers.is_number).sum()))
    if not decimal:
        values_differ = by_mark["."].floats != by_mark[","].floats
        if (by_mark["."].is_number != by_mark[","].is_number).any():
            guess.proven_decimal = mark
        elif values_differ.any():  # The cells are tried again once their mark is known.
            return replace(guess, ambiguous_cell=first_cell(cells, values_differ))
        else:
            guess.has_no_marks = True
    if guess.proven_decimal == "," and not sample.stated.type and _may_be_choices(cells):
        example = first_cell(cells, matching(cells, ","))
        error = (
            f"in column {sample.name!r}, {quoted(example)} could be a decimal number or a list of two. Set "
            "data.decimal to ',' for numbers, or the column's type to text in data.columns."
        )
        return replace(guess, proven_decimal="", ambiguous_cell=example, error=error)

    if unit == "%":
        _check_percent_signs(guess, sample, numbers)
    if sample.stated.type or column.type != "float" or unit or column.form:
        return guess
    is_value = numbers.is_number & ~np.isin(numbers.floats, column.missing_numbers)
    guess.error = float32_error(sample.name, np.repeat(numbers.floats[is_value], sample.counts[is_value]))
    guess.is_rounded = bool(guess.error)
    if not guess.error and all_match(select(cells, is_value), _DOTTED_CODE):
        return _numbers_or_codes(sample, guess, is_value)
    return guess


def _as_codes(sample: ColumnSample, example: bytes) -> TypeGuess:
    return sample.as_text(f"stays text: as a number, {quoted(example)} would lose digits")


def _detect_unit(sample: ColumnSample) -> str:
    """The unit of the column's format, or else the commonest currency or percent sign in its cells, or else ""."""
    if sample.column.unit:
        return sample.column.unit
    if sample.trained and not len(sample.cells):
        return sample.trained.unit
    others = sample.cells
    for mark in ".,":
        others = select(others, ~read_numbers(others, mark, floats=False).is_number)
    signs = Counter(UNIT_SIGN.findall(" ".join(some_texts(others, _UNIT_CELLS))))
    return max(signs, key=signs.__getitem__, default="")


def _are_long_integers(sample: ColumnSample, numbers: ParsedNumbers) -> bool:
    """Whether the cells are whole numbers like 123456789.0, which a float32 would round."""
    sizes = np.abs(numbers.floats)
    is_float = numbers.kinds == FLOAT
    if sample.column.form or not is_float.any() or not _MAX_FLOAT32_INTEGER < sizes.max() < MAX_EXACT_INTEGER:
        return False
    are_whole = all_match(select(sample.cells, is_float), r"^ *-?\d+\.0 *$")
    return are_whole and sample.share_with(sizes > _MAX_FLOAT32_INTEGER) > 1 / 100


def _text_among_numbers(sample: ColumnSample, is_number: np.ndarray) -> TypeGuess | None:
    """Text with a warning, if most rows or 80% of the distinct cells are numbers and some are not. Otherwise None."""
    most_rows_are_numbers = sample.counts[is_number].sum() * 2 > sample.counts.sum()
    if is_number.all() or not (most_rows_are_numbers or is_number.mean() >= 0.8):
        return None
    example = quoted(first_cell(sample.cells, ~is_number))
    text = f"{sample.name!r} is text because of cells like {example}; most are numbers (data.missing, data.columns)."
    return TypeGuess(ColumnFormat(sample.name, "text"), [Note(text, warning=True)], int((~is_number).sum()))


def _number_type(sample: ColumnSample, numbers: ParsedNumbers) -> str:
    is_float = numbers.kinds == FLOAT
    was_integer = sample.trained is not None and sample.trained.type == "integer"
    if was_integer and (np.abs(numbers.floats[~is_float]) >= MAX_EXACT_INTEGER).any():
        return "integer"  # A prediction reads integers as floats, to allow fractions, but these would be rounded.
    if sample.stated.type:
        return sample.stated.type
    if is_float.any():
        return "float"
    return "integer"


def _may_be_choices(cells: pa.BinaryArray) -> bool:
    """Whether numbers with a decimal comma could as well be the choices `1,2` and `2,3`.

    Choices come in ascending order, or else the second of a pair also comes alone or first.
    """
    if not all_match(cells, r"^[1-9]\d?(,[1-9]\d?)?$"):
        return False
    lists = [[int(item) for item in cell.split(b",")] for cell in cells.to_pylist()]
    pairs = [items for items in lists if len(items) == 2]
    seconds = {second for _, second in pairs}
    are_quarters = seconds <= {25, 5, 50, 75}
    if are_quarters or any(first == second for first, second in pairs):
        return False
    are_ascending = all(first < second for first, second in pairs)
    return are_ascending or (len(pairs) < len(lists) and seconds <= {items[0] for items in lists})


def _check_percent_signs(guess: TypeGuess, sample: ColumnSample, numbers: ParsedNumbers) -> None:
    """Refuses `0.18` beside `18%`."""
    has_sign = matching(sample.cells, "%")
    if not has_sign.any():
        return
    guess.check_for(BARE_NUMBERS)
    is_bare = numbers.is_number & lacks_percent_sign(sample.cells, numbers.floats, guess.column)
    if is_bare.any():
        percentage, bare = (quoted(first_cell(sample.written, mask)) for mask in (has_sign, is_bare))
        guess.error = (
            f"column {sample.name!r} has both {percentage} and {bare}, which may be on different scales. "
            "Write the percent sign in all its cells or in none, or add the column to data.drop."
        )


def _numbers_or_codes(sample: ColumnSample, guess: TypeGuess, is_value: np.ndarray) -> TypeGuess:
    """Decides by their zeros whether cells like 3.10 and 038.9 are the numbers of `guess`, or codes."""
    cells = select(sample.cells, is_value)
    bits = read_code_bits(sample.cells, guess.column.decimal)
    is_zero_led = is_value & (bits & ZERO_LED > 0)
    is_zero_ended = is_value & (bits & ZERO_ENDED > 0)
    is_short = is_value & (bits & ONE_DECIMAL > 0)
    by_name = _content_by_name(sample.name)

    if is_zero_led.any():
        examples = [first_cell(sample.cells, is_zero_led)]
        content = "unclear"
        if _are_lined_up(cells, is_zero_led[is_value]):
            content = "amounts"
        elif sample.share_with(is_zero_led) > 1 / 100:  # Fewer may be slips.
            content = "codes"
    else:
        guess.check_for(ZERO_LED)
        has_hundredths = by_name != "codes" and matching(cells, r"[.,]0\d").any()  # No version is like 3.05.
        if by_name == "amounts" or has_hundredths or matching(cells, r"[.,]\d{3}").any():
            return guess
        if not is_zero_ended.any():
            guess.check_for(ZERO_ENDED)
            return guess
        if not is_short.any():
            guess.check_for(ONE_DECIMAL)
            return guess
        examples = [first_cell(sample.cells, is_zero_ended), first_cell(sample.cells, is_short)]
        content = _versions_or_amounts(cells, guess.column.decimal)

    if "codes" in (content, by_name):
        guess = _as_codes(sample, examples[0])
    elif content == "unclear":
        guess.error = (
            f"in column {sample.name!r}, {' and '.join(map(quoted, examples))} could be codes, whose zeros count, or "
            "numbers. Set its type to text or float in data.columns."
        )
    guess.needs_all_cells = True
    return guess


def _content_by_name(name: str) -> str:
    """codes, amounts or unclear, by the last telling word: `tax_code` holds codes, and `release_speed` amounts."""
    for word in reversed(split_words(name)):
        if word in _CODE_WORDS:
            return "codes"
        if word.removesuffix("s") in _AMOUNT_WORDS:
            return "amounts"
    return "unclear"


def _are_lined_up(cells: pa.BinaryArray, is_zero_led: np.ndarray) -> bool:
    """Whether leading zeros only fill a fixed width, as in `05.3` and `12.0`. No two such cells are one number."""
    texts = [cell.strip() for cell in cells.to_pylist()]
    decimals = {len(text.lstrip(b"0123456789")) for text in texts}
    padded_width = max(len(texts[index]) for index in np.flatnonzero(is_zero_led))
    return len(decimals) == 1 and min(map(len, texts)) == padded_width


def _versions_or_amounts(cells: pa.BinaryArray, decimal: str) -> str:
    """codes, amounts or unclear, for a column with both `3.10` and `3.9`. A writer of numbers would pad all or none.

    Versions count up, so `3.10` has a neighbour such as `3.9` or `3.11`. Amounts have large fractions, such as `3.75`.
    """
    parts = (re.fullmatch(rb"\s*(\d+)[.,](\d+)\s*", cell) for cell in cells.to_pylist())
    versions = {(int(part[1]), int(part[2])) for part in parts if part}
    long_series = {major for major, minor in versions if minor >= _LARGE_MINOR}
    counts_up = False
    for major, minor in versions:
        if minor and minor % 10 == 0:
            has_neighbour = (major, minor - 1) in versions or (major, minor + 1) in versions
            counts_up |= has_neighbour or (major > 0 and minor == 10 and (major, 1) in versions)
    if len(long_series) > _MAX_LONG_SERIES or (long_series and not counts_up):
        return "amounts"
    if counts_up and not long_series and decimal == ".":
        return "codes"
    return "unclear"


def float32_error(name: str, values: np.ndarray) -> str:
    """Why to refuse `values`, one for each sampled row, that differ in digits which a float32 does not hold; or "".

    Any measurement with many digits loses some. That matters for times, and where little else tells the rows apart.
    """
    values = values[np.abs(values) < np.finfo(np.float32).max]
    if not len(values):
        return ""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    step = float(np.spacing(np.float32(max(abs(low), abs(high)))))
    is_coarse = 0 < high - low < _MIN_FLOAT32_STEPS * step
    earliest, latest = _UNIX_SECONDS
    are_times = any(earliest * ticks <= low and high < latest * ticks for ticks in (1, 1e3, 1e6, 1e9))
    if not (is_coarse or are_times):
        return ""

    exact = np.unique(values)
    stored = exact.astype(np.float32)
    # Neighbours that differ only in a float64's rounding error are the same value.
    differs_from_next = ~np.isclose(exact[1:], exact[:-1], rtol=1e-14, atol=0)
    merged = np.flatnonzero(differs_from_next & (stored[1:] == stored[:-1]))
    if len(merged) * 100 <= len(exact):  # Among many thousands of values, a few always fall together.
        return ""
    remedy = "Subtract an offset from the column, or set its type in data.columns: text to keep them apart"
    if are_times:
        remedy = "Set its type in data.columns: date if they are Unix times"
    return (
        f"in column {name!r}, {float(exact[merged[0]])!r} and {float(exact[merged[0] + 1])!r} would be one number, "
        f"as TFRecords hold floats as float32. {remedy}, or float to round them."
    )
