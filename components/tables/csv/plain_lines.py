"""The fast path: parses lines that are each one valid record, straight into columns, and gives up on all else.

A first pass finds the separators, 64 bytes at a time. A second reads plain numbers, a column at a time.
Any other cell is only located, so `cells.py` alone says what it means.

For speed, the kernels add and combine booleans in place of branching, as the processor cannot predict the data. They
index with `np.uint64`, which spares Numba's check for a negative index.
"""

from dataclasses import dataclass

import numpy as np

from ...records.rows import Arrays
from ...system.private.numba_parts import (
    count_ones,
    high_product,
    inlined,
    kernel,
    leading_zeros,
    load8,
    matches64,
    trailing_zeros,
)
from .grammar import CR, LF, Dialect
from .numbers import LETTER_E, LOWER_CASE_BIT, MINUS, NO_CHARACTER, PLUS, ZERO, code_bits

# The modes in which a column can be parsed.
SKIP = 0
AS_FLOAT = 1
AS_INTEGER = 2
AS_CELL = 3  # Only the cells' bounds are found.

PADDING_BYTES = 64  # Must follow the lines in their buffer, as the kernels load that many bytes at once.
_TILE_ROWS = 128  # Rows that are read together, while their text stays in the processor's cache.

_ONE = np.uint64(1)
_TOP_BIT = np.uint64(63)
_EACH_BYTE = np.uint64(0x0101010101010101)  # Times a byte, it gives a word with eight of that byte.
_HIGH_BITS = np.uint64(0x8080808080808080)
_INTEGER_TENS = np.array([10**power for power in range(9)], np.uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])  # A float64 holds no higher power exactly.
_MAX_POWER = 60  # Of ten, up or down, that is read here.
_SIGNS = np.array([1.0, -1.0, np.nan])  # A table, as the processor cannot predict a sign.
_HALVES = np.array([0.5**count for count in range(64)])


def _powers_of_ten() -> tuple[np.ndarray, np.ndarray]:
    """Each power of ten from -`_MAX_POWER` up, as a 64-bit mantissa (rounded down) and a scale.

    The power is about `mantissa / 2**64 * scale`.
    """
    fraction_bits = 320  # Leaves the smallest power more than 64 bits.
    mantissas = []
    scales = []
    for power in range(-_MAX_POWER, _MAX_POWER + 1):
        fixed_point = 10 ** (_MAX_POWER + power) * 2**fraction_bits // 10**_MAX_POWER
        mantissas.append(fixed_point >> (fixed_point.bit_length() - 64))
        scales.append(2.0 ** (fixed_point.bit_length() - fraction_bits))
    return np.array(mantissas, np.uint64), np.array(scales)


_POWER_MANTISSAS, _POWER_SCALES = _powers_of_ten()


@inlined
def _load_digits(data: np.ndarray, position: int) -> tuple[np.uint64, np.uint64]:
    """Eight bytes, in which each digit has become its value, and how many digits they start with."""
    word = load8(data, position) ^ (_EACH_BYTE * np.uint64(ZERO))
    non_digits = ((word + _EACH_BYTE * np.uint64(0x76)) | word) & _HIGH_BITS  # 0x76 takes 10 and more past 0x7F.
    return word, trailing_zeros(non_digits) >> np.uint64(3)


@inlined
def _digits_value(word: np.uint64, count: np.uint64) -> np.uint64:
    """The number that the first `count` digits make, in a word from `_load_digits`."""
    half_shift = np.uint64(32) - np.uint64(4) * count  # One shift by all 64 bits would be undefined.
    word = word << half_shift << half_shift
    # Each multiplication joins neighbours: digits into pairs, pairs into fours, and those into one number.
    pairs = (word * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    fours = (pairs * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return fours * np.uint64(10000 << 32 | 1) >> np.uint64(32)


@inlined
def _append_digits(data: np.ndarray, position: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Where the digits at `position` end, and `value` with those digits appended. It overflows past 19 digits."""
    while True:
        word, count = _load_digits(data, position)
        position += np.int64(count)
        value = value * _INTEGER_TENS[count] + _digits_value(word, count)
        if count < np.uint64(8):
            return position, value


@inlined
def _read_short_float(data: np.ndarray, start: int, end: int, decimal: int) -> float:
    """A cell with a decimal mark and at most eight digits on each side, with no loop and no branch. Else NaN."""
    first = start + (data[np.uint64(start)] == MINUS)
    whole, whole_digits = _load_digits(data, first)
    fraction, fraction_digits = _load_digits(data, first + np.int64(whole_digits) + 1)
    whole_part = _digits_value(whole, whole_digits) * _INTEGER_TENS[fraction_digits]
    mantissa = np.int64(whole_part + _digits_value(fraction, fraction_digits))
    digits = whole_digits + fraction_digits
    is_short = (data[np.uint64(first) + whole_digits] == decimal) & (first + np.int64(digits) + 1 == end)
    is_short &= np.uint64(digits - _ONE) < np.uint64(15)  # From 1 to 15 digits, which a float64 holds exactly.
    sign = _SIGNS[np.uint64(first - start) if is_short else np.uint64(2)]
    return np.float64(mantissa) / _EXACT_TENS[fraction_digits] * sign


@inlined
def _times_power_of_ten(mantissa: np.uint64, power: int) -> float:
    """`mantissa * 10**power`, correctly rounded, or NaN in the rare case that 64 bits do not decide the rounding."""
    if mantissa <= np.uint64(1 << 53) and -len(_EXACT_TENS) < power <= 0:  # Both are exact, so one division rounds.
        return np.float64(np.int64(mantissa)) / _EXACT_TENS[np.uint64(-power)]
    if not mantissa or abs(power) > _MAX_POWER:
        return np.nan
    shift = leading_zeros(mantissa)
    lower_bound = high_product(mantissa << shift, _POWER_MANTISSAS[_MAX_POWER + power])
    upper_bound = lower_bound + np.uint64(2)
    if np.float64(lower_bound) != np.float64(upper_bound):
        return np.nan
    return np.float64(lower_bound) * _POWER_SCALES[_MAX_POWER + power] * _HALVES[shift]


@inlined
def _read_float(data: np.ndarray, start: int, decimal: int) -> tuple[int, float]:
    """Where the number at `start` ends, and its value. NaN for over 19 digits, or over 3 in the exponent."""
    first = start + (data[np.uint64(start)] == MINUS)
    position, mantissa = _append_digits(data, first, np.uint64(0))
    digits = position - first
    power = 0
    if data[np.uint64(position)] == decimal:
        fraction_start = position + 1
        position, mantissa = _append_digits(data, fraction_start, mantissa)
        digits += position - fraction_start
        power = fraction_start - position
    if data[np.uint64(position)] | LOWER_CASE_BIT == LETTER_E:
        is_negative = data[position + 1] == MINUS
        exponent_start = position + 1 + (is_negative or data[position + 1] == PLUS)
        position, exponent = _append_digits(data, exponent_start, np.uint64(0))
        if not 0 < position - exponent_start < 4:
            return position, np.nan
        if is_negative:
            power -= np.int64(exponent)
        else:
            power += np.int64(exponent)
    if not 0 < digits < 20:
        return position, np.nan
    return position, _times_power_of_ten(mantissa, power) * _SIGNS[np.uint64(first - start)]


@inlined
def _read_integer(data: np.ndarray, start: int) -> tuple[int, int, bool]:
    """Where the number at `start` ends, its value, and whether it is plain: 1 to 18 digits, with no leading zero."""
    first = start + (data[np.uint64(start)] == MINUS)
    end, magnitude = _append_digits(data, first, np.uint64(0))
    is_plain = (end > first) & (end - first < 19) & ((data[np.uint64(first)] != ZERO) | (end - first == 1))
    sign = 1 - 2 * (first - start)
    return end, np.int64(magnitude) * sign, is_plain


@kernel
def _find_cell_ends(data: np.ndarray, size: int, delimiter: int, quote: int, ends: np.ndarray) -> tuple[int, int, bool]:
    """Fills `ends` with a -1 and then each cell's end. Returns the cells, the lines, and whether a quote is doubled.

    A misplaced quote, or a line break inside quotes, gives 0 lines. Each mask has a bit for each of 64 bytes, and its
    top bit is carried into the next 64.
    """
    inside_quotes = returns = closing_quotes = errors = doubled_quotes = np.uint64(0)
    structural = _ONE << _TOP_BIT  # Delimiters, line breaks and quotes. It is as if one came before the data.
    cells = lines = 0
    ends[0] = -1
    for block in range(0, size, 64):
        in_data = ~np.uint64(0) >> np.uint64(max(block + 64 - size, 0))
        carried_return = returns >> _TOP_BIT
        carried_structural = structural >> _TOP_BIT
        carried_closing = closing_quotes >> _TOP_BIT
        line_feeds = matches64(data, block, LF) & in_data
        returns = matches64(data, block, CR) & in_data
        delimiters = matches64(data, block, delimiter) & in_data
        quotes = np.uint64(0)
        if quote != NO_CHARACTER:
            quotes = matches64(data, block, quote) & in_data
        structural = delimiters | line_feeds | returns | quotes

        inside_quotes = quotes ^ (inside_quotes >> _TOP_BIT)
        for step in range(6):  # Each bit becomes the parity of the quotes up to it.
            inside_quotes ^= inside_quotes << np.uint64(1 << step)
        opening_quotes = quotes & inside_quotes
        closing_quotes = quotes & ~inside_quotes
        after_closing = (closing_quotes << _ONE) | carried_closing
        after_structural = (structural << _ONE) | carried_structural
        errors |= opening_quotes & ~after_structural
        errors |= after_closing & ~structural
        errors |= (line_feeds | returns) & inside_quotes
        doubled_quotes |= opening_quotes & after_closing

        after_return = (returns << _ONE) | carried_return
        line_ends = returns | (line_feeds & ~after_return)
        cell_ends = line_ends | (delimiters & ~inside_quotes)
        index = np.uint64(cells + 1)
        cells += count_ones(cell_ends)
        lines += count_ones(line_ends)
        while cell_ends:
            for _ in range(8):  # A fixed number spares the processor a wrong guess. What is too many is overwritten.
                ends[index] = block + np.int64(trailing_zeros(cell_ends))
                cell_ends &= cell_ends - _ONE  # Clears the lowest bit.
                index += _ONE
    if errors:
        lines = 0
    return cells, lines, bool(doubled_quotes)


@inlined
def _cell_bounds(data: np.ndarray, ends: np.ndarray, cell: np.uint64, quote: int) -> tuple[int, int]:
    """A cell's start and end, without any quotes, and without the second half of a CRLF before it."""
    start = np.int64(ends[cell]) + 1
    end = np.int64(ends[cell + _ONE])
    start += (data[np.uint64(start)] == LF) & (start < end)
    is_quoted = data[np.uint64(start)] == quote
    return start + is_quoted, end - is_quoted


@kernel
def _read_columns(data: np.ndarray, ends: np.ndarray, quote: int, plan: np.ndarray, out: Arrays) -> int:
    """Fills the arrays of a `ParsedLines`, which are `out`. Returns how many rows of `unparsed` it used.

    It returns -1 at a float that has one of the `code_bits` that its column is checked for.
    """
    floats, ints, has_int, cell_bounds, unparsed = out
    unparsed_count = 0
    width = np.uint64(len(plan))
    row_count = floats.shape[1]
    for tile in range(0, row_count, _TILE_ROWS):
        for column in range(width):
            mode = plan[column, 0]
            slot = np.uint64(plan[column, 1])
            decimal = plan[column, 2]
            if mode == SKIP:
                continue
            rows = range(np.uint64(tile), np.uint64(min(tile + _TILE_ROWS, row_count)))
            if mode == AS_FLOAT:  # The short ones first, in a loop with no branch.
                values = floats[slot]
                checks = plan[column, 3]
                bits = 0
                for row in rows:
                    start, end = _cell_bounds(data, ends, row * width + column, quote)
                    values[row] = _read_short_float(data, start, end, decimal)
                    if checks:
                        bits |= code_bits(data, start, end, decimal)
                if bits & checks:
                    return -1
            for row in rows:
                if mode == AS_FLOAT and not np.isnan(floats[slot, row]):
                    continue
                start, end = _cell_bounds(data, ends, row * width + column, quote)
                if mode == AS_CELL:
                    cell_bounds[slot, row, 0] = start
                    cell_bounds[slot, row, 1] = end
                    continue
                if mode == AS_FLOAT:
                    number_end, value = _read_float(data, start, decimal)
                    floats[slot, row] = value
                    is_plain = not np.isnan(value)
                else:
                    number_end, ints[slot, row], is_plain = _read_integer(data, start)
                    has_int[slot, row] = is_plain
                if (number_end != end) | ((end != start) & (not is_plain)):
                    unparsed[unparsed_count, 0] = start
                    unparsed[unparsed_count, 1] = end
                    unparsed[unparsed_count, 2] = column
                    unparsed[unparsed_count, 3] = row
                    unparsed_count += 1
    return unparsed_count


@dataclass(frozen=True)
class ParsedLines:
    """The matrices have the shape (slots, rows). They hold nothing of use for the cells in `unparsed`."""

    floats: np.ndarray  # NaN for an empty cell.
    ints: np.ndarray
    has_int: np.ndarray  # False for an empty cell.
    cell_bounds: np.ndarray  # With the shape (slots, rows, 2): each AS_CELL cell's start and end, without its quotes.
    unparsed: np.ndarray  # A row for each number that is not plain: its start, its end, its column and its row.
    has_doubled_quotes: bool


def parse_lines(data: np.ndarray, size: int, dialect: Dialect, plan: np.ndarray) -> ParsedLines | None:
    """Parses the first `size` bytes of `data`. None if a line has a misplaced or open quote, or the wrong width.

    `plan` has a row for each of the file's columns: its mode, its slot among those in that mode, its decimal mark,
    and the `code_bits` that its floats must not have, or else the result is None too.
    """
    assert len(data) >= size + PADDING_BYTES
    width = len(plan)
    delimiter = ord(dialect.delimiter)
    quote = ord(dialect.quote) if dialect.quote else NO_CHARACTER
    ends = np.empty(size + 16, np.int32)  # They are written eight at a time.
    cells, rows, has_doubled_quotes = _find_cell_ends(data, size, delimiter, quote, ends)
    if not rows or data[size - 1] not in (LF, CR) or cells != rows * width:
        return None
    row_ends = ends[width : cells + 1 : width]
    if (data[row_ends] == delimiter).any():  # A short line and a long one made up for each other.
        return None

    slots_by_mode = np.bincount(plan[:, 0], minlength=4)
    floats = np.empty((slots_by_mode[AS_FLOAT], rows))
    ints = np.empty((slots_by_mode[AS_INTEGER], rows), np.int64)
    has_int = np.empty(ints.shape, bool)
    cell_bounds = np.empty((slots_by_mode[AS_CELL], rows, 2), np.int32)
    unparsed = np.empty((floats.size + ints.size, 4), np.int32)
    unparsed_count = _read_columns(data, ends, quote, plan, (floats, ints, has_int, cell_bounds, unparsed))
    if unparsed_count < 0:
        return None
    return ParsedLines(floats, ints, has_int, cell_bounds, unparsed[:unparsed_count], has_doubled_quotes)
