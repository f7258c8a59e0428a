"""Cuts a CSV into byte ranges that start exactly at records, whatever quoted cells lie across the cuts.

A line starts either a record or the rest of a quoted cell. Each piece of the file is scanned on its own under both
assumptions, in parallel. Chaining the pieces' answers from the top of the file then says which assumption held.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...records.kernels import view
from ...system import files
from ...system.private.numba_parts import kernel
from ..utf8 import check_utf8
from .grammar import CR, END_RECORD, LF, QUOTED, RECORD, STATE, Dialect, count_lines, moves

_BLOCK = 1 << 19
_LINE_BREAK = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class Piece:
    """Stands for the lines that start at or after `start` and before `end`."""

    path: str
    dialect: Dialect
    start: int
    end: int
    is_first: bool  # `start` is known to start a record.


@dataclass(frozen=True)
class Place:
    offset: int
    line: int


@dataclass(frozen=True)
class Scan:
    start: int
    lines: int
    ends: tuple[int, int]  # The state at the end, if it starts in RECORD, and if it starts in QUOTED.
    first_record: Place | None  # If it starts in QUOTED. The line counts from the piece's start.
    has_unsound_bytes: bool  # They are not UTF-8.


@kernel
def _run_both(data: np.ndarray, table: np.ndarray, outside: int, inside: int) -> tuple[int, int, int]:
    """The two states after `data`, and where the first record ends for the second of them."""
    first_end = -1
    for at in range(len(data)):
        outside = table[outside, data[at]] & STATE
        move = table[inside, data[at]]
        inside = move & STATE
        if first_end < 0 and move & END_RECORD:
            first_end = at + 1 + (data[at] == CR and at + 1 < len(data) and data[at + 1] == LF)
    return outside, inside, first_end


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


def scan(piece: Piece) -> Scan:
    table, quote = moves(piece.dialect), piece.dialect.quote.encode()
    outside, inside, first_record = RECORD, QUOTED, None
    lines = unsound = 0
    with files.reader(piece.path) as file:
        at = start = piece.start if piece.is_first else _line_start(file, piece.start, piece.end)
        end = _line_start(file, piece.end) if start < piece.end else start
        buffer, at_line = bytearray(_BLOCK), True
        while at < end:
            file.seek(at)
            size = file.readinto(memoryview(buffer)[: min(_BLOCK, end - at)])  # type: ignore[attr-defined]
            if not size:
                break
            whole = whole_lines(buffer, size) if at + size < end else size
            ends_line = whole > 0
            # A block inside one long line is cut between characters, and not inside CRLF.
            size = whole or next((cut for cut in range(size - 1, size - 5, -1) if buffer[cut] & 0xC0 != 0x80), size)
            data = view(buffer)[:size]
            # With no quote, no whole line changes its state.
            if not (at_line and ends_line) or (quote and buffer.find(quote, 0, size) >= 0):
                outside, inside, first_end = _run_both(data, table, outside, inside)
                if first_record is None and first_end >= 0:
                    first_record = Place(at + first_end, lines + count_lines(data[:first_end]))
            unsound += check_utf8(data)[1]
            lines, at, at_line = lines + count_lines(data), at + size, ends_line
    return Scan(start if start < piece.end else -1, lines, (outside, inside), first_record, unsound > 0)


def whole_lines(buffer: bytearray, size: int) -> int:
    """How many of the first `size` bytes are whole lines. A CR at the very end may be half of a CRLF."""
    last_lf = buffer.rfind(b"\n", 0, size)
    return max(last_lf, buffer.rfind(b"\r", last_lf + 1, max(size - 1, 0))) + 1


def chain(scans: Sequence[Scan], first_line: int, size: int) -> list[Place]:
    """For each of a file's pieces, the first record that starts in it or after it."""
    found: list[Place | None] = []
    state, line = RECORD, first_line
    for piece in scans:
        if piece.start < 0:
            found.append(None)
        elif state == RECORD:
            found.append(Place(piece.start, line))
        else:
            found.append(piece.first_record and Place(piece.first_record.offset, line + piece.first_record.line))
        state, line = piece.ends[state != RECORD], line + piece.lines
    places = [Place(size, line)]
    for place in reversed(found):
        places.append(place or places[-1])
    return places[:0:-1]
