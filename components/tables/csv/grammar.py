"""The grammar of CSV as one table of states, which both the tokenizer and the range scanner run.

A quote opens a cell only at the cell's start, so `24" screen` is plain text. LF, CRLF and CR all end a line.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from ...records.rows import binary_array
from ...system.private.numba_parts import kernel
from ..options import DELIMITER_NAMES

# After a line break the state is RECORD or QUOTED, and never another: the range scanner relies on it.
RECORD, QUOTED, CELL, PLAIN, QUOTE_SEEN, CLOSED, ESCAPED, QUOTED_ESCAPED, COMMENT, GAP, MARK_1, MARK_2 = range(12)
STATE = 15
COPY, END_CELL, END_RECORD, COPY_PREVIOUS, STRAY, DROP_MARK = (16 << bit for bit in range(6))
LF, CR, SPACE, TAB = 10, 13, 32, 9

# What the tokenizer finds a record to be.
VALID, EMPTY, COMMENTED, MISPLACED_QUOTE, UNCLOSED = range(5)


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","  # A space stands for runs of spaces and tabs.
    quote: str = '"'
    escape: str = ""
    comment: str = ""
    skip_spaces: bool = False

    def __str__(self) -> str:
        name = next((name for name, mark in DELIMITER_NAMES.items() if mark == self.delimiter), repr(self.delimiter))
        parts = [f"{name}-separated"]
        if self.skip_spaces:
            parts.append("padded with spaces")
        if self.quote != '"':
            parts.append(f"quoted with {self.quote}" if self.quote else "no quoting")
        if self.escape:
            parts.append(f"escaped with {self.escape}")
        if self.comment:
            parts.append(f"comments start with {self.comment}")
        return ", ".join(parts)


@cache
def moves(dialect: Dialect) -> np.ndarray:
    """For each state and byte, the next state and what to do."""
    table = np.zeros((12, 256), np.uint16)
    breaks, spaced = [LF, CR], dialect.delimiter == " "
    delimiters = [SPACE, TAB] if spaced else [ord(dialect.delimiter)]
    quote = list(dialect.quote.encode())
    escape = list(dialect.escape.encode()) if dialect.escape != dialect.quote else []

    def ends_cells(state: int) -> None:
        table[state, delimiters] = END_CELL | (GAP if spaced else CELL)
        table[state, breaks] = END_CELL | END_RECORD | RECORD

    table[PLAIN] = COPY | PLAIN
    table[PLAIN, escape] = ESCAPED
    ends_cells(PLAIN)

    table[CELL] = table[PLAIN]
    table[CELL, quote] = QUOTED
    if dialect.skip_spaces or spaced:
        table[CELL, delimiters if spaced else SPACE] = CELL
    table[GAP] = table[CELL]
    table[GAP, delimiters] = GAP
    table[GAP, breaks] = END_RECORD | RECORD

    table[RECORD] = table[CELL]
    table[RECORD, list(dialect.comment.encode())] = COMMENT
    table[COMMENT] = COMMENT
    table[COMMENT, breaks] = END_RECORD | RECORD

    # Concatenated files have a byte-order mark at the start of each part.
    table[RECORD, 0xEF] = COPY | MARK_1
    table[MARK_1] = table[MARK_2] = table[PLAIN]
    table[MARK_1, 0xBB] = COPY | MARK_2
    table[MARK_2, 0xBF] = DROP_MARK | RECORD

    table[QUOTED] = COPY | QUOTED
    table[QUOTED, escape] = QUOTED_ESCAPED
    table[QUOTED, quote] = QUOTE_SEEN
    table[CLOSED] = STRAY | COPY | PLAIN
    table[CLOSED, SPACE] = CLOSED
    ends_cells(CLOSED)
    # Writers that quote with ' leave apostrophes as they are, so there a lone quote inside a cell is text.
    table[QUOTE_SEEN] = COPY_PREVIOUS | COPY | QUOTED if dialect.quote == "'" else table[CLOSED]
    table[QUOTE_SEEN, quote] = COPY | QUOTED
    ends_cells(QUOTE_SEEN)

    for escaped, state in ((ESCAPED, PLAIN), (QUOTED_ESCAPED, QUOTED)):
        table[escaped] = table[state] | COPY_PREVIOUS  # Before any other byte, the escape is itself.
        table[escaped, quote + escape + delimiters] = COPY | state
    return table


@kernel
def count_lines(data: np.ndarray) -> int:
    """How many line breaks there are, CRLF counting once."""
    if len(data) == 0:
        return 0
    count = np.int32((data[len(data) - 1] == LF) | (data[len(data) - 1] == CR))
    following = data[1:]
    for at in range(len(following)):
        count = np.int32(count + np.int32((data[at] == LF) | ((data[at] == CR) & (following[at] != LF))))
    return count


@kernel
def _tokenize(
    data: np.ndarray,
    table: np.ndarray,
    final: bool,
    trim: bool,
    text: np.ndarray,
    offsets: np.ndarray,
    records: np.ndarray,
) -> int:
    """Fills `records` with each record's first byte, first cell, first line and finding, then one row for the rest."""
    size = len(data)
    if not final and size and data[size - 1] == CR:  # Its LF may be in the next chunk.
        size -= 1
    count = cells = line = written = kept = at = 0
    state, finding, filled = RECORD, VALID, False
    offsets[0] = 0
    records[0, 0] = records[0, 1] = records[0, 2] = 0
    while at < size or (final and at == size and records[count, 0] < size):
        byte = data[at] if at < size else np.uint8(LF)
        move = np.int64(table[state, byte])
        if at == size and move & STATE == QUOTED:
            move, finding = END_CELL | END_RECORD | RECORD, UNCLOSED
        at += 1
        if move == COPY | PLAIN or (move == COPY | QUOTED and byte > CR):
            text[written] = byte
            written += 1
            state = move & STATE
            while at < size and table[state, data[at]] == move and data[at] > CR:
                text[written] = data[at]
                written += 1
                at += 1
            continue
        if move & COPY_PREVIOUS:
            text[written] = data[at - 2]
            written += 1
        if move & COPY:
            text[written] = byte
            written += 1
        if move & DROP_MARK:
            written -= 2
        if move & STRAY:
            finding = MISPLACED_QUOTE
        if state == QUOTE_SEEN:
            kept = written
        if move & END_CELL:
            start = max(np.int64(offsets[cells]), kept)
            while trim and written > start and text[written - 1] == SPACE:
                written -= 1
            if not filled:
                for place in range(offsets[cells], written):
                    if text[place] != SPACE and text[place] != TAB:
                        filled = True
                        break
            cells += 1
            offsets[cells] = written
        if byte == LF or byte == CR:
            joined = byte == CR and at < size and data[at] == LF
            if move & END_RECORD:
                line += 1
                at += joined
                if state == COMMENT:
                    finding = COMMENTED
                elif finding == VALID and not filled and not (state == QUOTE_SEEN and cells - records[count, 1] == 1):
                    finding = EMPTY  # A lone "" is how writers spell a row whose only cell is empty.
                records[count, 3] = finding
                count += 1
                records[count, 0], records[count, 1], records[count, 2] = min(at, size), cells, line
                finding, filled = VALID, False
            elif not joined:
                line += 1
        state = move & STATE
    return count


@dataclass(frozen=True)
class CsvRecords:
    """The whole records in a chunk. `starts`, `first_cells` and `lines` have one entry more, for what follows them."""

    cells: pa.BinaryArray
    starts: np.ndarray
    first_cells: np.ndarray
    lines: np.ndarray  # Counted from 0.
    findings: np.ndarray

    def __len__(self) -> int:
        return len(self.findings)

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.first_cells)

    def row(self, index: int) -> list[str]:
        cells = self.cells[self.first_cells[index] : self.first_cells[index + 1]]
        return [cell.decode(errors="replace") for cell in cells.to_pylist()]


def tokenize(data: np.ndarray, dialect: Dialect, final: bool) -> CsvRecords:
    """Splits a chunk that starts at a record into cells. Unless `final`, an unfinished last record is left."""
    text, offsets = np.empty(len(data) + 1, np.uint8), np.empty(len(data) + 2, np.int32)
    records = np.empty((count_lines(data) + 2, 4), np.int64)
    count = _tokenize(data, moves(dialect), final, dialect.skip_spaces, text, offsets, records)
    starts, first_cells, lines, findings = records[: count + 1].T
    return CsvRecords(binary_array(offsets[: first_cells[-1] + 1], text), starts, first_cells, lines, findings[:-1])
