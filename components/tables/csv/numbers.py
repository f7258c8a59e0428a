"""Reads numbers as people write them: `1.234,5`, `1 234`, `(17.25)`, `−3`, `$74.69`.

Integers are read here, exactly. Other numbers are written again plainly, for Arrow to round correctly.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.kernels import readonly_view
from ...records.rows import binary_array, binary_buffers
from ...system.private.numba_parts import inlined, kernel
from .literals import trim_cell

# The kinds of cell.
NOT_A_NUMBER = 0
INTEGER = 1
FLOAT = 2
CODE = 3  # Digits that an int64 would not give back: they have a leading zero, or are too many.

# Bits for the ways of writing a number that tell codes from amounts.
ZERO_LED = 1  # 038.9
ZERO_ENDED = 2  # 3.10
ONE_DECIMAL = 4  # 3.1

MAX_EXACT_INTEGER = 2.0**53  # Past it, a float64 does not hold every integer.
NO_CHARACTER = 256  # Equal to no byte. As the decimal mark, it makes both points and commas invalid.

ZERO = ord("0")
NINE = ord("9")
POINT = ord(".")
COMMA = ord(",")
MINUS = ord("-")
PLUS = ord("+")
LETTER_E = ord("e")
LOWER_CASE_BIT = 32  # Or-ed into an ASCII letter, it gives the lower-case one.
_SPACE = ord(" ")
_APOSTROPHE = ord("'")
_OPENING_BRACKET = ord("(")
_CLOSING_BRACKET = ord(")")
_INFINITY = readonly_view(b"infinity")
_UNICODE_MINUS = readonly_view("−".encode())


@kernel
def _starts_with(data: np.ndarray, start: int, end: int, word: np.ndarray) -> bool:
    """Whether `data[start:end]` starts with `word`. An empty word never matches."""
    length = len(word)
    if start < 0 or length == 0 or start + length > end:
        return False
    same = 0
    while same < length and data[start + same] == word[same]:
        same += 1
    return same == length


@kernel
def _separator_length(data: np.ndarray, position: int, end: int, decimal: int) -> int:
    """The length in bytes of the thousands separator at `position`, or 0 if there is none."""
    byte = data[position]
    other_mark = POINT + COMMA - decimal  # The comma if the decimal mark is the point, and the reverse.
    if byte == _SPACE or byte == _APOSTROPHE or byte == other_mark:
        return 1
    if byte == 0xC2 and position + 1 < end and data[position + 1] == 0xA0:  # A no-break space.
        return 2
    if byte == 0xE2 and position + 2 < end and data[position + 1] == 0x80:
        last = data[position + 2]
        if last == 0xAF or last == 0x89 or last == 0x99:  # A narrow no-break space, a thin space, or ’.
            return 3
    return 0


@kernel
def _strip_sign_and_unit(data: np.ndarray, start: int, end: int, unit: np.ndarray) -> tuple[int, int, bool]:
    """A cell's bounds without one sign and one unit, in whichever order they stand, and whether it is negative."""
    has_sign = is_negative = has_unit = False
    for _ in range(2):
        start, end = trim_cell(data, start, end)
        if end - start < 2:
            break
        first = data[start]
        if not has_sign and (first == MINUS or first == PLUS):
            has_sign = True
            is_negative = first == MINUS
            start += 1
        elif not has_sign and end - start > 3 and first == 0xE2 and _starts_with(data, start, end, _UNICODE_MINUS):
            has_sign = is_negative = True
            start += 3
        elif not has_sign and first == _OPENING_BRACKET and data[end - 1] == _CLOSING_BRACKET:
            has_sign = is_negative = True
            start += 1
            end -= 1
        elif not has_sign and data[end - 1] == MINUS:
            has_sign = is_negative = True
            end -= 1
        elif not has_unit and _starts_with(data, start, end, unit):
            has_unit = True
            start += len(unit)
        elif not has_unit and end - start > len(unit) and _starts_with(data, end - len(unit), end, unit):
            has_unit = True
            end -= len(unit)
    start, end = trim_cell(data, start, end)
    return start, end, is_negative


@inlined
def _copy_digits(data: np.ndarray, position: int, end: int, out: np.ndarray, written: int) -> int:
    """Copies the digits at `position` to `out[written:]`, and returns how many there are."""
    count = 0
    while position + count < end and ZERO <= data[position + count] <= NINE:
        out[written + count] = data[position + count]
        count += 1
    return count


@kernel
def _read_number(
    data: np.ndarray, start: int, end: int, decimal: int, unit: np.ndarray, out: np.ndarray, written: int
) -> tuple[int, int, int]:
    """Reads one cell, and writes it plainly to `out[written:]`.

    Returns its kind, its value if it is an integer, and where it ends in `out`.
    """
    first, end, is_negative = _strip_sign_and_unit(data, start, end, unit)
    if is_negative:
        out[written] = MINUS
        written += 1
    if end - first == 3 or end - first == 8:  # inf or infinity.
        same = 0
        while first + same < end and data[first + same] | LOWER_CASE_BIT == _INFINITY[same]:
            out[written + same] = _INFINITY[same]
            same += 1
        if first + same == end:
            return FLOAT, 0, written + same

    # The whole part, with any thousands separators.
    position = first
    digits = group_digits = separator = 0
    value = np.uint64(0)
    while position < end:
        if ZERO <= data[position] <= NINE:
            value = value * np.uint64(10) + np.uint64(data[position] - ZERO)
            out[written] = data[position]
            written += 1
            position += 1
            digits += 1
            group_digits += 1
            continue
        length = _separator_length(data, position, end, decimal)
        if length == 0:
            break
        if separator == 0:  # The first group has up to three digits, and no leading zero.
            is_valid_group = 1 <= group_digits <= 3 and data[first] != ZERO
        else:  # The others have three digits, or two in India.
            has_group_size = group_digits == 3 or (group_digits == 2 and separator == COMMA)
            is_valid_group = has_group_size and data[position] == separator
        if not is_valid_group:
            return NOT_A_NUMBER, 0, written
        separator = np.int64(data[position])
        position += length
        group_digits = 0
    if separator and group_digits != 3:
        return NOT_A_NUMBER, 0, written
    if position == end and digits:
        if digits > 19 or value > np.uint64(0x7FFFFFFFFFFFFFFF) + np.uint64(is_negative):  # Outside int64.
            return CODE, 0, written
        if is_negative:
            value = np.uint64(0) - value
        if digits > 1 and data[first] == ZERO:
            return CODE, np.int64(value), written
        return INTEGER, np.int64(value), written

    if position < end and data[position] == decimal:
        out[written] = POINT
        fraction_digits = _copy_digits(data, position + 1, end, out, written + 1)
        written += 1 + fraction_digits
        position += 1 + fraction_digits
        digits += fraction_digits
    if position + 1 < end and data[position] | LOWER_CASE_BIT == LETTER_E:
        out[written] = LETTER_E
        written += 1
        position += 1
        if data[position] == MINUS or data[position] == PLUS:
            out[written] = data[position]
            written += 1
            position += 1
        exponent_digits = _copy_digits(data, position, end, out, written)
        if exponent_digits == 0:
            return NOT_A_NUMBER, 0, written
        written += exponent_digits
        position += exponent_digits
    if position == end and digits:
        return FLOAT, 0, written
    return NOT_A_NUMBER, 0, written


@kernel
def _read_numbers(
    offsets: np.ndarray,
    data: np.ndarray,
    decimal: int,
    unit: np.ndarray,
    keep_plain: bool,
    kinds: np.ndarray,
    integers: np.ndarray,
    out_offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills `kinds` and `integers`. With `keep_plain`, `out` gets each cell written plainly, or 0 for no number."""
    written = out_offsets[0] = 0
    for cell in range(len(kinds)):
        start = np.int64(offsets[cell])
        end = np.int64(offsets[cell + 1])
        if not keep_plain and 0 < end - start < 19 and (data[start] != ZERO or end - start == 1):
            # A fast path for digits alone, too few to overflow.
            position = start
            value = 0
            while position < end and ZERO <= data[position] <= NINE:
                value = value * 10 + np.int64(data[position]) - ZERO
                position += 1
            if position == end:
                kinds[cell] = INTEGER
                integers[cell] = value
                continue
        kinds[cell], integers[cell], plain_end = _read_number(data, start, end, decimal, unit, out, written)
        if keep_plain:
            if kinds[cell] == NOT_A_NUMBER:
                out[written] = ZERO
                plain_end = written + 1
            written = out_offsets[cell + 1] = plain_end


@inlined
def code_bits(data: np.ndarray, start: int, end: int, decimal: int) -> int:
    """Which of `ZERO_LED`, `ZERO_ENDED` and `ONE_DECIMAL` a number is."""
    if end - start < 2:
        return 0
    is_zero_led = (data[np.uint64(start)] == ZERO) & (data[np.uint64(start + 1)] >= ZERO)
    is_zero_ended = (data[np.uint64(max(end - 3, start))] == decimal) & (data[np.uint64(end - 1)] == ZERO)
    has_one_decimal = data[np.uint64(end - 2)] == decimal
    return ZERO_LED * is_zero_led + ZERO_ENDED * is_zero_ended + ONE_DECIMAL * has_one_decimal  # With no branch.


@kernel
def _read_code_bits(offsets: np.ndarray, data: np.ndarray, decimal: int, out: np.ndarray) -> None:
    for cell in range(len(out)):
        start, end = trim_cell(data, np.int64(offsets[cell]), np.int64(offsets[cell + 1]))
        out[cell] = code_bits(data, start, end, decimal)


def read_code_bits(cells: pa.BinaryArray, decimal: str) -> np.ndarray:
    """Each cell's `code_bits`."""
    out = np.empty(len(cells), np.uint8)
    _read_code_bits(*binary_buffers(cells), ord(decimal), out)
    return out


@dataclass(frozen=True)
class ParsedNumbers:
    """Each array has one entry for each cell."""

    kinds: np.ndarray  # NOT_A_NUMBER, INTEGER, FLOAT or CODE.
    integers: np.ndarray  # Right where the kind is INTEGER, and for a CODE with leading zeros.
    floats: np.ndarray  # 0 for a cell that is no number. Empty unless asked for.

    @property
    def is_number(self) -> np.ndarray:
        """Which cells are numbers of any kind."""
        return self.kinds != NOT_A_NUMBER


def parse_decimal(digits: str) -> float:
    """Like `float`, but `1e999` gives the largest float, which is refused, and not infinity, which means missing."""
    value = float(digits)
    if math.isinf(value):
        return math.copysign(sys.float_info.max, value)
    return value


def read_numbers(cells: pa.BinaryArray, decimal: str, unit: str = "", floats: bool = True) -> ParsedNumbers:
    """Reads cells that have the decimal mark `decimal`, and may have `unit` before or after the digits.

    With an empty `decimal`, a cell with a point or a comma is no number. Without `floats` it is quicker.
    """
    offsets, data = binary_buffers(cells)
    kinds = np.empty(len(cells), np.uint8)
    integers = np.empty(len(cells), np.int64)
    out_offsets = np.empty(len(cells) + 1, np.int32)
    out = np.empty(offsets[-1] - offsets[0] + len(cells) + 8, np.uint8)
    mark = ord(decimal) if decimal else NO_CHARACTER
    _read_numbers(offsets, data, mark, readonly_view(unit.encode()), floats, kinds, integers, out_offsets, out)
    if not floats:
        return ParsedNumbers(kinds, integers, np.empty(0))
    rounded = binary_array(out_offsets, out).view(pa.string()).cast(pa.float64())
    values = np.frombuffer(rounded.buffers()[1] or b"", np.float64, len(cells)).copy()
    # Only the word means infinity. Digits such as 1e999 get the largest float, so that they are refused as 1e39 is.
    infinite = np.flatnonzero(np.isinf(values))
    overflowed = infinite[out[out_offsets[infinite + 1] - 1] <= NINE]
    values[overflowed] = np.nan_to_num(values[overflowed])
    return ParsedNumbers(kinds, integers, values)
