"""Cuts a CSV into byte ranges that start exactly at records, whatever quoted cells lie across the cuts.

A line starts either a record or the rest of a quoted cell. Each piece of the file is scanned on its own under both
assumptions, in parallel. Chaining the pieces' results from the top of the file then says which assumption held.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...records.kernels import readonly_view
from ...system.private.numba_parts import kernel
from ..encodings import is_utf8
from ..sources import SourceFile
from .grammar import COMMENT, CR, END_RECORD, LF, QUOTED, RECORD, STATE_MASK, Dialect, count_lines, transitions

_BLOCK_BYTES = 1 << 19  # Read at once.
_FIRST_READ_BYTES = 4096  # When looking for a line's end, which is usually near.
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_NO_LIMIT = -1


@dataclass(frozen=True)
class ScanTask:
    """One piece of a file: the lines that start at or after `start` and before `end`."""

    source: SourceFile
    dialect: Dialect
    start: int
    end: int
    is_first: bool  # `start` is known to start a record.


@dataclass(frozen=True)
class RecordPosition:
    """Where a record starts in its file."""

    offset: int
    line: int
    row: int = 0  # The records before it, apart from empty lines and comments.


@dataclass(frozen=True)
class ScanResult:
    """What a piece holds. Each pair has the value if the piece starts a record, and if it starts inside quotes."""

    start: int  # Of its first line; -1 if no line starts in it.
    lines: int
    end_states: tuple[int, ...]
    rows: tuple[int, ...]  # That end in it.
    first_record: RecordPosition | None  # If it starts inside quotes. The line counts from the piece's start.
    has_invalid_utf8: bool


@functools.cache
def _packed_transitions(dialect: Dialect) -> np.ndarray:
    """For each byte, a word with five bits for each state: four for the next state, and one for whether a row ends."""
    table = transitions(dialect).astype(np.int64)
    states = np.arange(len(table))[:, None]
    is_in_row = ~np.isin(states, (RECORD, COMMENT))  # Empty lines and comments are no rows.
    ends_row = ((table & END_RECORD) > 0) & is_in_row
    entries = (table & STATE_MASK) | (ends_row << 4)
    return (entries << (5 * states)).sum(axis=0)


@kernel
def _count_rows(data: np.ndarray, packed: np.ndarray, state: int, max_rows: int) -> tuple[int, int, int]:
    """Runs `_packed_transitions` until the data or `max_rows` rows end. Returns the state, the rows and the bytes."""
    rows = 0
    for index in range(np.uint64(len(data))):
        entry = packed[data[index]] >> (5 * state)
        state = entry & STATE_MASK
        rows += (entry >> 4) & 1
        if rows == max_rows:
            end = np.int64(index) + 1
            if data[index] == CR and end < len(data) and data[end] == LF:
                end += 1
            return state, rows, end
    return state, rows, len(data)


@kernel
def _count_filled_lines(data: np.ndarray) -> int:
    """How many lines end that are not empty. With 32-bit sums and no branch, the compiler vectorizes the loop."""
    count = np.int32(0)
    following = data[1:]
    for index in range(len(following)):
        is_last = (data[index] != LF) & (data[index] != CR) & ((following[index] == LF) | (following[index] == CR))
        count = np.int32(count + np.int32(is_last))
    return count


def _line_start(file: BinaryIO, offset: int, before: int | None = None) -> int:
    """The first start of a line at or after `offset`; or the end of the file, or somewhere past `before`."""
    position = offset - 1
    count = _FIRST_READ_BYTES
    while before is None or position < before:
        file.seek(position)
        data = file.read(count + 1)  # One more, for the LF of a CRLF.
        line_break = _LINE_BREAK.search(data)
        if line_break and line_break.start() < count:
            return position + line_break.end()
        if len(data) <= count:
            return position + len(data)
        position += count
        count = _BLOCK_BYTES
    return position


def _read_blocks(file: BinaryIO, dialect: Dialect, offset: int, end: int) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Each block's offset and bytes, and whether it is plain: whole lines with no quote and no comment.

    The bytes are valid only until the next block is read.
    """
    buffer = bytearray(_BLOCK_BYTES)
    special = [character.encode() for character in (dialect.quote, dialect.comment) if character]
    starts_line = True
    while offset < end:
        file.seek(offset)
        size = file.readinto(memoryview(buffer)[: min(_BLOCK_BYTES, end - offset)])  # type: ignore[attr-defined]
        if not size:
            break
        if offset + size < end:
            size = whole_lines_size(buffer, size) or _last_character_start(buffer, size)
        ends_line = buffer[size - 1] in b"\r\n"
        is_plain = starts_line and ends_line and all(buffer.find(character, 0, size) < 0 for character in special)
        yield offset, readonly_view(buffer)[:size], is_plain
        offset += size
        starts_line = ends_line


def _last_character_start(buffer: bytearray, size: int) -> int:
    """Where to cut a block inside one long line: not inside a UTF-8 character, nor inside CRLF."""
    for index in range(size - 1, size - 5, -1):
        is_continuation_byte = buffer[index] & 0xC0 == 0x80
        if not is_continuation_byte:
            return index
    return size


def scan(task: ScanTask) -> ScanResult:
    """Counts a piece's lines and rows under both assumptions about its start, and checks that it is UTF-8."""
    packed = _packed_transitions(task.dialect)
    states = [RECORD, QUOTED]
    rows = [0, 0]
    first_record = None
    lines = 0
    has_invalid_utf8 = False
    with task.source.open() as file:
        start = task.start
        if not task.is_first:
            start = _line_start(file, task.start, task.end)
        if start >= task.end:
            return ScanResult(-1, 0, tuple(states), tuple(rows), None, False)
        for offset, data, is_plain in _read_blocks(file, task.dialect, start, _line_start(file, task.end)):
            # For each state at the block's start, the state at its end and the rows that end in it.
            if is_plain:
                outcomes = {RECORD: (RECORD, _count_filled_lines(data)), QUOTED: (QUOTED, 0)}
            else:
                outcomes = {state: _count_rows(data, packed, state, _NO_LIMIT)[:2] for state in set(states)}
                _, rows_if_quoted = outcomes[states[1]]
                if first_record is None and rows_if_quoted:
                    _, _, size = _count_rows(data, packed, states[1], 1)
                    first_record = RecordPosition(offset + size, lines + count_lines(data[:size]), 1)
            rows = [count + outcomes[state][1] for count, state in zip(rows, states, strict=True)]
            states = [outcomes[state][0] for state in states]
            lines += count_lines(data)
            has_invalid_utf8 = has_invalid_utf8 or not is_utf8(data)
    return ScanResult(start, lines, tuple(states), tuple(rows), first_record, has_invalid_utf8)


def find_row(task: tuple[SourceFile, Dialect, RecordPosition, int]) -> RecordPosition:
    """The position after the given number of the file's rows, found by reading on from an earlier position."""
    source, dialect, start, row = task
    rows_left = row - start.row
    if not rows_left:
        return start
    state = RECORD
    line = start.line
    with source.open() as file:
        for offset, data, is_plain in _read_blocks(file, dialect, start.offset, source.size):
            rows = 0
            if is_plain:
                rows = _count_filled_lines(data)
            if not is_plain or rows >= rows_left:
                state, rows, size = _count_rows(data, _packed_transitions(dialect), state, rows_left)
                if rows == rows_left:
                    return RecordPosition(offset + size, line + count_lines(data[:size]), row)
            line += count_lines(data)
            rows_left -= rows
    return RecordPosition(source.size, line, row)


def whole_lines_size(buffer: bytearray, size: int) -> int:
    """How many of the first `size` bytes are whole lines. A CR at the very end may be half of a CRLF."""
    last_lf = buffer.rfind(b"\n", 0, size)
    last_cr = buffer.rfind(b"\r", last_lf + 1, max(size - 1, 0))
    return max(last_lf, last_cr) + 1


def chain_scans(scans: Sequence[ScanResult], first_line: int, size: int) -> list[RecordPosition]:
    """For each of a file's pieces, the first record that starts in it or after it; and then the file's end."""
    first_records: list[RecordPosition | None] = []  # None for a piece in which no record starts.
    state = RECORD
    line = first_line
    row = 0
    for piece in scans:
        if piece.start >= 0 and state == RECORD:
            first_records.append(RecordPosition(piece.start, line, row))
        elif piece.first_record:
            first_records.append(RecordPosition(piece.first_record.offset, line + piece.first_record.line, row + 1))
        else:
            first_records.append(None)
        assumption = int(state != RECORD)
        state = piece.end_states[assumption]
        row += piece.rows[assumption]
        line += piece.lines
    if state != RECORD:  # The last line need not end.
        row += 1
    positions = [RecordPosition(size, line, row)]
    for position in reversed(first_records):
        positions.append(position or positions[-1])
    return positions[::-1]
