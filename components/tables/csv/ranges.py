"""Cuts a CSV into byte ranges that start exactly at records, whatever quoted cells lie across the cuts.

A line starts either a record or the rest of a quoted cell. Each piece of the file is scanned on its own under both
assumptions, in parallel. Chaining the pieces' answers from the top of the file then says which assumption held.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...records.kernels import readonly_view
from ...system.private.numba_parts import kernel
from ..sources import SourceFile
from ..utf8 import check_utf8
from .grammar import COMMENT, CR, END_RECORD, LF, QUOTED, RECORD, STATE, Dialect, count_lines, moves

_BLOCK = 1 << 19
_LINE_BREAK = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class ScanTask:
    """Stands for the lines that start at or after `start` and before `end`."""

    source: SourceFile
    dialect: Dialect
    start: int
    end: int
    is_first: bool  # `start` is known to start a record.


@dataclass(frozen=True)
class RecordPosition:
    offset: int
    line: int
    row: int = 0  # The records before it, apart from empty lines and comments.


@dataclass(frozen=True)
class ScanResult:
    """The pairs hold what is so if it starts in RECORD, and if it starts in QUOTED."""

    start: int
    lines: int
    ends: tuple[int, ...]  # The state at the end.
    rows: tuple[int, ...]  # That end in it.
    first_record: RecordPosition | None  # If it starts in QUOTED. The line counts from the piece's start.
    has_unsound_bytes: bool  # They are not UTF-8.

    @property
    def has_invalid_utf8(self) -> bool:
        return self.has_unsound_bytes


@functools.cache
def _steps(dialect: Dialect) -> np.ndarray:
    """For each byte, a word with five bits for each state: the next state, and whether a row ends."""
    table = moves(dialect).astype(np.int64)
    ends_row = (table & END_RECORD > 0) & ~np.isin(np.arange(len(table)), (RECORD, COMMENT))[:, None]
    return ((table & STATE | ends_row << 4) << 5 * np.arange(len(table))[:, None]).sum(axis=0)


@kernel
def _run(data: np.ndarray, steps: np.ndarray, state: int, most: int) -> tuple[int, int, int]:
    """Goes on until `most` rows have ended. Returns the state, the rows and the bytes that it took."""
    rows = 0
    for at in range(np.uint64(len(data))):
        step = steps[data[at]] >> 5 * state
        state, rows = step & STATE, rows + (step >> 4 & 1)
        if rows == most:
            end = np.int64(at) + 1
            return state, rows, end + (data[at] == CR and end < len(data) and data[end] == LF)
    return state, rows, len(data)


@kernel
def _count_filled_lines(data: np.ndarray) -> int:
    count, following = np.int32(0), data[1:]
    for at in range(len(following)):
        is_last = (data[at] != LF) & (data[at] != CR) & ((following[at] == LF) | (following[at] == CR))
        count = np.int32(count + np.int32(is_last))
    return count


def _line_start(file: BinaryIO, offset: int, before: int | None = None) -> int:
    """The first start of a line at or after `offset`; or the end of the file, or somewhere past `before`."""
    at, count = offset - 1, 4096
    while before is None or at < before:
        file.seek(at)
        data = file.read(count + 1)
        found = _LINE_BREAK.search(data)
        if found and (found.start() < count):
            return at + found.end()
        if len(data) <= count:
            return at + len(data)
        at, count = at + count, _BLOCK
    return at


def _blocks(file: BinaryIO, dialect: Dialect, at: int, end: int) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Each block's offset and bytes, and whether it is plain: whole lines with no quote and no comment."""
    buffer, at_line = bytearray(_BLOCK), True
    marks = [mark.encode() for mark in (dialect.quote, dialect.comment) if mark]
    while at < end:
        file.seek(at)
        if not (size := file.readinto(memoryview(buffer)[: min(_BLOCK, end - at)])):  # type: ignore[attr-defined]
            break
        whole = whole_lines(buffer, size) if at + size < end else size
        # A block inside one long line is cut between characters, and not inside CRLF.
        size = whole or next((cut for cut in range(size - 1, size - 5, -1) if buffer[cut] & 0xC0 != 0x80), size)
        ends_line = buffer[size - 1] in b"\r\n"
        yield (
            at,
            readonly_view(buffer)[:size],
            at_line and ends_line and all(buffer.find(one, 0, size) < 0 for one in marks),
        )
        at, at_line = at + size, ends_line


def scan(piece: ScanTask) -> ScanResult:
    steps, states, rows, first_record = _steps(piece.dialect), [RECORD, QUOTED], [0, 0], None
    lines = unsound = 0
    with piece.source.open() as file:
        start = piece.start if piece.is_first else _line_start(file, piece.start, piece.end)
        end = _line_start(file, piece.end) if start < piece.end else start
        for at, data, is_plain in _blocks(file, piece.dialect, start, end):
            if is_plain:
                passed = {RECORD: (RECORD, _count_filled_lines(data)), QUOTED: (QUOTED, 0)}
            else:
                passed = {state: _run(data, steps, state, -1)[:2] for state in set(states)}
                if not first_record and passed[states[1]][1]:
                    first_end = _run(data, steps, states[1], 1)[2]
                    first_record = RecordPosition(at + first_end, lines + count_lines(data[:first_end]), 1)
            rows = [count + passed[state][1] for count, state in zip(rows, states, strict=True)]
            states = [passed[state][0] for state in states]
            lines, unsound = lines + count_lines(data), unsound + (0 if piece.source.code_page else check_utf8(data)[1])
    return ScanResult(start if start < piece.end else -1, lines, tuple(states), tuple(rows), first_record, unsound > 0)


def find_row(task: tuple[SourceFile, Dialect, RecordPosition, int]) -> RecordPosition:
    """Where the given number of rows have ended, from an earlier place."""
    source, dialect, start, row = task
    state, line, left = RECORD, start.line, row - start.row
    with source.open() as file:
        for at, data, is_plain in _blocks(file, dialect, start.offset, source.size) if left else ():
            if not is_plain or (rows := _count_filled_lines(data)) >= left:
                state, rows, size = _run(data, _steps(dialect), state, left)
                if rows == left:
                    return RecordPosition(at + size, line + count_lines(data[:size]), row)
            line, left = line + count_lines(data), left - rows
    return RecordPosition(source.size, line, row) if left else start


def whole_lines(buffer: bytearray, size: int) -> int:
    """How many of the first `size` bytes are whole lines. A CR at the very end may be half of a CRLF."""
    last_lf = buffer.rfind(b"\n", 0, size)
    return max(last_lf, buffer.rfind(b"\r", last_lf + 1, max(size - 1, 0))) + 1


def chain_scans(scans: Sequence[ScanResult], first_line: int, size: int) -> list[RecordPosition]:
    """For each of a file's pieces, the first record that starts in it or after it; and then the file's end."""
    found: list[RecordPosition | None] = []
    state, line, row = RECORD, first_line, 0
    for piece in scans:
        if piece.start < 0:
            found.append(None)
        elif state == RECORD:
            found.append(RecordPosition(piece.start, line, row))
        else:
            found.append((first := piece.first_record) and RecordPosition(first.offset, line + first.line, row + 1))
        state, line, row = piece.ends[state != RECORD], line + piece.lines, row + piece.rows[state != RECORD]
    places = [RecordPosition(size, line, row + (state != RECORD))]  # The last line need not end.
    for place in reversed(found):
        places.append(place or places[-1])
    return places[::-1]
