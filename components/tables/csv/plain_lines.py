"""Parses lines that are each one sound record, straight into columns. It is a shortcut, which gives up on all else.

A first pass finds the separators, 64 bytes at a time. A second reads plain numbers, a column at a time.
Any other cell is only cut out, so `cells.py` alone says what it means.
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
from .numbers import MINUS, PLUS, ZERO

SKIP, AS_FLOAT, AS_INTEGER, AS_CELL = range(4)
PADDING_BYTES = 64  # Bytes that must follow the lines in their buffer.
NO_MARK = 256
_TILE = 128  # Rows that are read together, while their text stays in the processor's cache.
_ONE, _TOP = np.uint64(1), np.uint64(63)
_ONES, _HIGH = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_TENS = np.array([10**power for power in range(9)], np.uint64)
_REACH = 60  # The powers of ten that are read here.
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
_SIGNS = np.array([1.0, -1.0, np.nan])  # A table, as the processor cannot guess a sign.
_HALVES = np.array([0.5**count for count in range(64)])


def _powers() -> tuple[np.ndarray, np.ndarray]:
    """Each power of ten as its first 64 bits, rounded down, and what 2**-64 of those stands for."""
    scaled = [10 ** (_REACH + power) * 2**320 // 10**_REACH for power in range(-_REACH, _REACH + 1)]
    firsts = [number >> number.bit_length() - 64 for number in scaled]
    return np.array(firsts, np.uint64), np.array([2.0 ** (number.bit_length() - 320) for number in scaled])


_FIRST_BITS, _UNITS = _powers()


@inlined
def _leading(data: np.ndarray, at: int) -> tuple[np.uint64, np.uint64]:
    """Eight bytes, in which each digit has become its value, and how many digits they start with."""
    word = load8(data, at) ^ _ONES * np.uint64(ZERO)
    return word, trailing_zeros((word + _ONES * np.uint64(0x76) | word) & _HIGH) >> np.uint64(3)


@inlined
def _value(word: np.uint64, count: np.uint64) -> np.uint64:
    """Of the first `count` digits in `word`."""
    half = np.uint64(32) - np.uint64(4) * count
    word = (word << half << half) * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return word * np.uint64(10000 << 32 | 1) >> np.uint64(32)


@inlined
def _digits(data: np.ndarray, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Appends the digits at `at` to `value`, and says where they end."""
    while True:
        word, count = _leading(data, at)
        at, value = at + np.int64(count), value * _TENS[count] + _value(word, count)
        if count < np.uint64(8):
            return at, value


@inlined
def _short_float(data: np.ndarray, start: int, end: int, decimal: int) -> float:
    """A cell with a decimal mark and at most eight digits on each side, with no loop and no branch. Else NaN."""
    first = start + (data[np.uint64(start)] == MINUS)
    whole, before = _leading(data, first)
    fraction, after = _leading(data, first + np.int64(before) + 1)
    digits = np.int64(_value(whole, before) * _TENS[after] + _value(fraction, after))
    is_short = (data[np.uint64(first) + before] == decimal) & (first + np.int64(before + after) + 1 == end)
    is_short &= np.uint64(before + after - _ONE) < np.uint64(15)
    return np.float64(digits) / _EXACT_TENS[after] * _SIGNS[np.uint64(first - start) if is_short else np.uint64(2)]


@inlined
def _scaled(digits: np.uint64, power: int) -> float:
    """`digits * 10**power`, correctly rounded, or NaN in the rare case that 64 bits do not settle the rounding."""
    if digits <= np.uint64(1 << 53) and -len(_EXACT_TENS) < power <= 0:
        return np.float64(np.int64(digits)) / _EXACT_TENS[np.uint64(-power)]
    if not digits or abs(power) > _REACH:
        return np.nan
    shift = leading_zeros(digits)
    least = high_product(digits << shift, _FIRST_BITS[_REACH + power])
    is_settled = np.float64(least) == np.float64(least + np.uint64(2))
    return np.float64(least) * _UNITS[_REACH + power] * _HALVES[shift] if is_settled else np.nan


@inlined
def _float(data: np.ndarray, start: int, decimal: int) -> tuple[int, float]:
    """Where the number at `start` ends, and its value, or NaN."""
    first = start + (data[np.uint64(start)] == MINUS)
    at, digits = _digits(data, first, np.uint64(0))
    count, power = at - first, 0
    if data[np.uint64(at)] == decimal:
        end, digits = _digits(data, at + 1, digits)
        at, count, power = end, count + end - at - 1, at + 1 - end
    if data[np.uint64(at)] | 32 == ord("e"):
        is_negative = data[at + 1] == MINUS
        after = at + 1 + (is_negative or data[at + 1] == PLUS)
        at, exponent = _digits(data, after, np.uint64(0))
        power += -np.int64(exponent) if is_negative else np.int64(exponent)
        count *= 0 < at - after < 4
    return at, _scaled(digits, power) * _SIGNS[np.uint64(first - start)] if 0 < count < 20 else np.nan


@kernel
def _split(data: np.ndarray, size: int, delimiter: int, quote: int, bounds: np.ndarray) -> tuple[int, int, bool]:
    """Notes in `bounds`, after a -1, where each cell ends. Counts the cells and the lines, and finds doubled quotes.

    A stray quote, or a line break inside quotes, gives no lines. Each word here has a bit for each of 64 bytes.
    """
    inside = returns = closing = faults = doubled = np.uint64(0)
    marks, cells, lines = _ONE << _TOP, 0, 0
    bounds[0] = -1
    for at in range(0, size, 64):
        valid = ~np.uint64(0) >> np.uint64(max(at + 64 - size, 0))
        after_return, after_mark, after_closing = returns >> _TOP, marks >> _TOP, closing >> _TOP
        feeds, returns = matches64(data, at, LF) & valid, matches64(data, at, CR) & valid
        delimiters = matches64(data, at, delimiter) & valid
        quotes = matches64(data, at, quote) & valid if quote != NO_MARK else np.uint64(0)
        marks, inside = delimiters | feeds | returns | quotes, quotes ^ inside >> _TOP
        for step in range(6):  # Each bit becomes the parity of the quotes up to it.
            inside ^= inside << np.uint64(1 << step)
        opening, closing = quotes & inside, quotes & ~inside
        after_closing |= closing << _ONE
        faults |= opening & ~(marks << _ONE | after_mark) | after_closing & ~marks | (feeds | returns) & inside
        doubled |= opening & after_closing
        breaks = returns | feeds & ~(returns << _ONE | after_return)
        ends, place = breaks | delimiters & ~inside, np.uint64(cells + 1)
        cells, lines = cells + count_ones(ends), lines + count_ones(breaks)
        while ends:
            for _ in range(8):  # A fixed number spares the processor a wrong guess. What is too many is overwritten.
                bounds[place], ends, place = at + np.int64(trailing_zeros(ends)), ends & ends - _ONE, place + _ONE
    return cells, 0 if faults else lines, bool(doubled)


@inlined
def _cell(data: np.ndarray, bounds: np.ndarray, cell: np.uint64, quote: int) -> tuple[int, int]:
    """Its start and end, without any quotes, and without the second half of a CRLF before it."""
    start, end = np.int64(bounds[cell]) + 1, np.int64(bounds[cell + _ONE])
    start += (data[np.uint64(start)] == LF) & (start < end)
    is_quoted = data[np.uint64(start)] == quote
    return start + is_quoted, end - is_quoted


@inlined
def _integer(data: np.ndarray, start: int) -> tuple[int, int, bool]:
    """Where the number at `start` ends, its value, and whether it is plain."""
    first = start + (data[np.uint64(start)] == MINUS)
    end, digits = _digits(data, first, np.uint64(0))
    is_plain = (end > first) & (end - first < 19) & ((data[np.uint64(first)] != ZERO) | (end - first == 1))
    return end, np.int64(digits) * (1 - 2 * (first - start)), is_plain


@kernel
def _read(data: np.ndarray, bounds: np.ndarray, quote: int, plan: np.ndarray, out: Arrays) -> int:
    """Returns how many numbers are odd."""
    floats, ints, has_int, spans, odd = out
    odd_count, width, count = 0, np.uint64(len(plan)), floats.shape[1]
    for tile in range(0, count, _TILE):
        for place in range(width):
            how, slot, decimal = plan[place, 0], np.uint64(plan[place, 1]), plan[place, 2]
            rows = range(np.uint64(tile), np.uint64(min(tile + _TILE, count) * (how != SKIP)))
            if how == AS_FLOAT:
                values = floats[slot]
                for row in rows:
                    start, end = _cell(data, bounds, row * width + place, quote)
                    values[row] = _short_float(data, start, end, decimal)
            for row in rows:
                if how == AS_FLOAT and not np.isnan(floats[slot, row]):
                    continue
                start, end = _cell(data, bounds, row * width + place, quote)
                if how == AS_CELL:
                    spans[slot, row, 0], spans[slot, row, 1] = start, end
                    continue
                if how == AS_FLOAT:
                    stop, value = _float(data, start, decimal)
                    floats[slot, row], is_plain = value, not np.isnan(value)
                else:
                    stop, ints[slot, row], is_plain = _integer(data, start)
                    has_int[slot, row] = is_plain
                if (stop != end) | (end - start) * (not is_plain):
                    odd[odd_count, 0], odd[odd_count, 1], odd[odd_count, 2], odd[odd_count, 3] = start, end, place, row
                    odd_count += 1
    return odd_count


@dataclass(frozen=True)
class ParsedLines:
    """The matrices have the shape (slots, rows). An empty or odd number is NaN, or is denied by `has_int`."""

    floats: np.ndarray
    ints: np.ndarray
    has_int: np.ndarray
    spans: np.ndarray  # The start and end of each cell that is to be cut out, without its quotes.
    odd: np.ndarray  # For each number that is not plain: its start and end, its place in the line, and its row.
    has_doubled_quotes: bool


def parse_lines(data: np.ndarray, size: int, dialect: Dialect, plan: np.ndarray) -> ParsedLines | None:
    """The first `size` bytes of `data`, or None if a line has a stray or open quote, or too few or too many cells.

    `plan` has, for each cell of a line: how to read it, its slot among those read so, and its decimal mark.
    """
    assert len(data) >= size + PADDING_BYTES
    bounds, quote = np.empty(size + 16, np.int32), ord(dialect.quote) if dialect.quote else NO_MARK
    count, rows, has_doubled = _split(data, size, ord(dialect.delimiter), quote, bounds)
    if not rows or data[size - 1] not in (LF, CR) or count != rows * len(plan):
        return None
    if (data[bounds[len(plan) : count + 1 : len(plan)]] == ord(dialect.delimiter)).any():
        return None
    _, floats, ints, cells = np.bincount(plan[:, 0], minlength=4)
    out = np.empty((floats, rows)), np.empty((ints, rows), np.int64), np.empty((ints, rows), bool)
    spans, odd = np.empty((cells, rows, 2), np.int32), np.empty(((floats + ints) * rows, 4), np.int32)
    return ParsedLines(*out, spans, odd[: _read(data, bounds, quote, plan, (*out, spans, odd))], has_doubled)
