"""Reads numbers as people write them: `1.234,5`, `1 234`, `(17.25)`, `−3`, `$74.69`.

Integers are read here, exactly. Other numbers are spelled again plainly, for Arrow to round correctly.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...records.kernels import readonly_view
from ...records.rows import binary_array, binary_buffers
from ...system.private.numba_parts import kernel
from .literals import trim_cell

# What a cell is. A CODE is digits that an int64 would not give back: it has a leading zero, or is too long.
NOT_A_NUMBER, INTEGER, FLOAT, CODE = range(4)
ZERO, POINT, COMMA, MINUS, PLUS = 48, 46, 44, 45, 43
_NO_MARK = 256  # As the decimal mark, it makes both points and commas bad.
_INFINITY, _MINUS_SIGN = readonly_view(b"infinity"), readonly_view("−".encode())


@kernel
def _has(data: np.ndarray, start: int, end: int, word: np.ndarray) -> bool:
    length = len(word)
    if start < 0 or length == 0 or start + length > end:
        return False
    step = 0
    while step < length and data[start + step] == word[step]:
        step += 1
    return step == length


@kernel
def _group_mark(data: np.ndarray, at: int, end: int, decimal: int) -> int:
    """The length of the thousands separator at `at`, or 0."""
    byte = data[at]
    if byte == 32 or byte == 39 or byte == POINT + COMMA - decimal:
        return 1
    if byte == 0xC2 and at + 1 < end and data[at + 1] == 0xA0:
        return 2
    is_punctuation = byte == 0xE2 and at + 2 < end and data[at + 1] == 0x80
    return 3 if is_punctuation and (data[at + 2] == 0xAF or data[at + 2] == 0x89 or data[at + 2] == 0x99) else 0


@kernel
def _unwrap(data: np.ndarray, start: int, end: int, unit: np.ndarray) -> tuple[int, int, bool]:
    """Takes off one sign and one unit, in whichever order they stand."""
    signed = negative = has_unit = False
    for _ in range(2):
        start, end = trim_cell(data, start, end)
        if end - start < 2:
            break
        if not signed and (data[start] == MINUS or data[start] == PLUS):
            signed, negative, start = True, data[start] == MINUS, start + 1
        elif not signed and end - start > 3 and data[start] == 0xE2 and _has(data, start, end, _MINUS_SIGN):
            signed, negative, start = True, True, start + 3
        elif not signed and data[start] == 40 and data[end - 1] == 41:
            signed, negative, start, end = True, True, start + 1, end - 1
        elif not signed and data[end - 1] == MINUS:
            signed, negative, end = True, True, end - 1
        elif not has_unit and _has(data, start, end, unit):
            has_unit, start = True, start + len(unit)
        elif not has_unit and end - start > len(unit) and _has(data, end - len(unit), end, unit):
            has_unit, end = True, end - len(unit)
    start, end = trim_cell(data, start, end)
    return start, end, negative


@kernel
def _read(
    data: np.ndarray, start: int, end: int, decimal: int, unit: np.ndarray, out: np.ndarray, to: int
) -> tuple[int, int, int]:
    """What one cell is, its value if it is an integer, and where its plain spelling ends in `out`."""
    at, end, negative = _unwrap(data, start, end, unit)
    if negative:
        out[to] = MINUS
        to += 1
    if end - at == 3 or end - at == 8:
        same = 0
        while at + same < end and data[at + same] | 32 == _INFINITY[same]:
            out[to + same] = _INFINITY[same]
            same += 1
        if at + same == end:
            return FLOAT, 0, to + same
    first, digits, run, mark, value = at, 0, 0, 0, np.uint64(0)
    while at < end:
        if ZERO <= data[at] <= ZERO + 9:
            value = value * np.uint64(10) + np.uint64(data[at] - ZERO)
            out[to] = data[at]
            to, at, digits, run = to + 1, at + 1, digits + 1, run + 1
            continue
        length = _group_mark(data, at, end, decimal)
        if length == 0:
            break
        # Groups have three digits, or two in India; the first has up to three and no leading zero.
        if mark == 0 and not (1 <= run <= 3 and data[first] != ZERO):
            return NOT_A_NUMBER, 0, to
        if mark != 0 and not (data[at] == mark and (run == 3 or (run == 2 and mark == COMMA))):
            return NOT_A_NUMBER, 0, to
        mark, at, run = np.int64(data[at]), at + length, 0
    if mark and run != 3:
        return NOT_A_NUMBER, 0, to
    if at == end and digits:
        if digits > 19 or value > np.uint64(0x7FFFFFFFFFFFFFFF) + np.uint64(negative):
            return CODE, 0, to
        whole = np.int64(np.uint64(0) - value) if negative else np.int64(value)
        return CODE if digits > 1 and data[first] == ZERO else INTEGER, whole, to
    if at < end and data[at] == decimal:
        out[to] = POINT
        to, at = to + 1, at + 1
        while at < end and ZERO <= data[at] <= ZERO + 9:
            out[to] = data[at]
            to, at, digits = to + 1, at + 1, digits + 1
    if at + 1 < end and data[at] | 32 == 101:
        out[to] = 101
        to, at, run = to + 1, at + 1, 0
        if data[at] == MINUS or data[at] == PLUS:
            out[to] = data[at]
            to, at = to + 1, at + 1
        while at < end and ZERO <= data[at] <= ZERO + 9:
            out[to] = data[at]
            to, at, run = to + 1, at + 1, run + 1
        if run == 0:
            return NOT_A_NUMBER, 0, to
    return FLOAT if at == end and digits else NOT_A_NUMBER, 0, to


@kernel
def _read_all(
    offsets: np.ndarray,
    data: np.ndarray,
    decimal: int,
    unit: np.ndarray,
    respell: bool,
    findings: np.ndarray,
    integers: np.ndarray,
    out_offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    to = out_offsets[0] = 0
    for cell in range(len(findings)):
        start, end = np.int64(offsets[cell]), np.int64(offsets[cell + 1])
        if not respell and 0 < end - start < 19 and (data[start] != ZERO or end - start == 1):
            at, value = start, 0
            while at < end and ZERO <= data[at] <= ZERO + 9:
                value = value * 10 + np.int64(data[at]) - ZERO
                at += 1
            if at == end:
                findings[cell], integers[cell] = INTEGER, value
                continue
        findings[cell], integers[cell], stop = _read(data, start, end, decimal, unit, out, to)
        if respell:
            if findings[cell] == NOT_A_NUMBER:
                out[to], stop = ZERO, to + 1
            to = out_offsets[cell + 1] = stop


@dataclass(frozen=True)
class ParsedNumbers:
    findings: np.ndarray
    integers: np.ndarray  # Right where the finding is INTEGER, and for a CODE with leading zeros.
    floats: np.ndarray  # Right where the finding is not BAD. Empty unless asked for.

    @property
    def is_number(self) -> np.ndarray:
        return self.findings != NOT_A_NUMBER


def read_numbers(cells: pa.BinaryArray, decimal: str, unit: str = "", floats: bool = True) -> ParsedNumbers:
    offsets, data = binary_buffers(cells)
    findings, integers = np.empty(len(cells), np.uint8), np.empty(len(cells), np.int64)
    out_offsets = np.empty(len(cells) + 1, np.int32)
    out = np.empty(offsets[-1] - offsets[0] + len(cells) + 8, np.uint8)
    mark = ord(decimal) if decimal else _NO_MARK
    _read_all(offsets, data, mark, readonly_view(unit.encode()), floats, findings, integers, out_offsets, out)
    if not floats:
        return ParsedNumbers(findings, integers, np.empty(0))
    plain = binary_array(out_offsets, out).view(pa.string()).cast(pa.float64())
    return ParsedNumbers(findings, integers, np.frombuffer(plain.buffers()[1] or b"", np.float64, len(cells)).copy())
