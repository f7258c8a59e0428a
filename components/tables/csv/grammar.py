"""The grammar of CSV as one state-transition table, which both the tokenizer and the range scanner run.

A quote opens a cell only at the cell's start, so `24" screen` is plain text. LF, CRLF and CR all end a line.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from ...records.rows import binary_array
from ...system.private.numba_parts import kernel
from ..options import DELIMITER_NAMES, MAX_COLUMNS

# The states. After a line break the state is RECORD or QUOTED, and never another: the range scanner relies on it.
RECORD = 0  # At the start of a record.
QUOTED = 1  # Inside a quoted cell.
CELL = 2  # At the start of a cell that follows a delimiter.
PLAIN = 3  # Inside a cell with no quotes around it.
QUOTE_SEEN = 4  # After a quote inside a quoted cell. It closes the cell unless another follows.
CLOSED = 5  # In spaces after a closing quote.
ESCAPED = 6  # After the escape character, in a plain cell.
QUOTED_ESCAPED = 7  # The same in a quoted cell.
COMMENT = 8
GAP = 9  # In the run of spaces that separates two cells.
BOM_1 = 10  # After the first byte of what may be a byte-order mark.
BOM_2 = 11  # After its second byte.
_STATE_COUNT = 12

# A transition has the next state in its low four bits, and these actions above them.
STATE_MASK = 15
COPY = 16  # Add the byte to the cell.
END_CELL = 32
END_RECORD = 64
COPY_PREVIOUS = 128  # The byte before was no escape or closing quote after all, so add that first.
FLAG_QUOTE = 256  # The record has a misplaced quote.
DROP_BOM = 512  # Take back the first two bytes of a byte-order mark.

TAB = 9
LF = 10
CR = 13
SPACE = 32

# A record's status.
VALID = 0
EMPTY = 1  # It has nothing but delimiters and spaces.
COMMENTED = 2
MISPLACED_QUOTE = 3  # Text follows a closing quote.
UNCLOSED = 4  # The file ends inside quotes.


@dataclass(frozen=True)
class Dialect:
    """The characters that structure a CSV file. An empty string means that the file has no such character."""

    delimiter: str = ","  # A space stands for runs of spaces and tabs.
    quote: str = '"'
    escape: str = ""
    comment: str = ""
    skip_spaces: bool = False  # Spaces around a cell are padding.

    def __str__(self) -> str:
        name_by_delimiter = {delimiter: name for name, delimiter in DELIMITER_NAMES.items()}
        parts = [f"{name_by_delimiter.get(self.delimiter, repr(self.delimiter))}-separated"]
        if self.skip_spaces:
            parts.append("padded with spaces")
        if not self.quote:
            parts.append("no quoting")
        elif self.quote != '"':
            parts.append(f"quoted with {self.quote}")
        if self.escape:
            parts.append(f"escaped with {self.escape}")
        if self.comment:
            parts.append(f"comments start with {self.comment}")
        return ", ".join(parts)


@cache
def transitions(dialect: Dialect) -> np.ndarray:
    """A table with the shape (states, 256): for each state and byte, the next state and the actions."""
    table = np.zeros((_STATE_COUNT, 256), np.uint16)
    line_breaks = [LF, CR]
    quote = list(dialect.quote.encode())
    escape = []
    if dialect.escape != dialect.quote:
        escape = list(dialect.escape.encode())
    delimiters = [ord(dialect.delimiter)]
    after_delimiter = CELL
    padding = []
    if dialect.delimiter == " ":
        delimiters = padding = [SPACE, TAB]
        after_delimiter = GAP
    elif dialect.skip_spaces:
        padding = [SPACE]

    def let_cell_end(state: int) -> None:
        table[state, delimiters] = END_CELL | after_delimiter
        table[state, line_breaks] = END_CELL | END_RECORD | RECORD

    table[PLAIN] = COPY | PLAIN
    table[PLAIN, escape] = ESCAPED
    let_cell_end(PLAIN)

    table[CELL] = table[PLAIN]
    table[CELL, quote] = QUOTED
    table[CELL, padding] = CELL
    table[GAP] = table[CELL]
    table[GAP, delimiters] = GAP
    table[GAP, line_breaks] = END_RECORD | RECORD

    table[RECORD] = table[CELL]
    table[RECORD, list(dialect.comment.encode())] = COMMENT
    table[COMMENT] = COMMENT
    table[COMMENT, line_breaks] = END_RECORD | RECORD

    # Concatenated files have a byte-order mark at the start of each part.
    table[RECORD, 0xEF] = COPY | BOM_1
    table[BOM_1] = table[BOM_2] = table[PLAIN]
    table[BOM_1, 0xBB] = COPY | BOM_2
    table[BOM_2, 0xBF] = DROP_BOM | RECORD

    table[QUOTED] = COPY | QUOTED
    table[QUOTED, escape] = QUOTED_ESCAPED
    table[QUOTED, quote] = QUOTE_SEEN
    table[CLOSED] = FLAG_QUOTE | COPY | PLAIN
    table[CLOSED, SPACE] = CLOSED
    let_cell_end(CLOSED)
    if dialect.quote == "'":
        # Writers that quote with ' leave apostrophes as they are, so there a lone quote inside a cell is text.
        table[QUOTE_SEEN] = COPY_PREVIOUS | COPY | QUOTED
    else:
        table[QUOTE_SEEN] = table[CLOSED]
    table[QUOTE_SEEN, quote] = COPY | QUOTED
    let_cell_end(QUOTE_SEEN)

    for escaped, state in ((ESCAPED, PLAIN), (QUOTED_ESCAPED, QUOTED)):
        table[escaped] = table[state] | COPY_PREVIOUS  # Before any other byte, the escape is itself.
        table[escaped, quote + escape + delimiters] = COPY | state
    return table


@kernel
def count_lines(data: np.ndarray) -> int:
    """How many line breaks there are, CRLF counting once."""
    if len(data) == 0:
        return 0
    # With 32-bit sums and no branch, the compiler vectorizes the loop.
    count = np.int32((data[len(data) - 1] == LF) | (data[len(data) - 1] == CR))
    following = data[1:]
    for index in range(len(following)):
        ends_line = (data[index] == LF) | ((data[index] == CR) & (following[index] != LF))
        count = np.int32(count + np.int32(ends_line))
    return count


@kernel
def _tokenize(
    data: np.ndarray,
    table: np.ndarray,
    is_final: bool,
    trim_spaces: bool,
    text: np.ndarray,
    offsets: np.ndarray,
    records: np.ndarray,
) -> int:
    """Runs the transition `table` over `data`, and returns the number of whole records.

    The cells' bytes go into `text` and their bounds into `offsets`, as Arrow lays them out. Each row of `records` gets
    a record's first byte, first cell, first line and status. One more row says where the rest of the data starts.
    """
    size = len(data)
    if not is_final and size and data[size - 1] == CR:  # Its LF may be in the next chunk.
        size -= 1
    count = cells = line = written = position = 0
    quoted_end = 0  # In `text`. Spaces before it were inside quotes, and are not trimmed.
    state = RECORD
    status = VALID
    has_content = False
    offsets[0] = 0
    records[0, 0] = records[0, 1] = records[0, 2] = 0
    while position < size or (is_final and position == size and records[count, 0] < size):
        byte = data[position] if position < size else np.uint8(LF)  # The last line needs no line break.
        move = np.int64(table[state, byte])
        if position == size and move & STATE_MASK == QUOTED:
            move = END_CELL | END_RECORD | RECORD
            status = UNCLOSED
        position += 1
        if move == COPY | PLAIN or (move == COPY | QUOTED and byte > CR):  # A run of ordinary bytes.
            text[written] = byte
            written += 1
            state = move & STATE_MASK
            while position < size and table[state, data[position]] == move and data[position] > CR:
                text[written] = data[position]
                written += 1
                position += 1
            continue
        if move & COPY_PREVIOUS:
            text[written] = data[position - 2]
            written += 1
        if move & COPY:
            text[written] = byte
            written += 1
        if move & DROP_BOM:
            written -= 2
        if move & FLAG_QUOTE:
            status = MISPLACED_QUOTE
        if state == QUOTE_SEEN:
            quoted_end = written
        if move & END_CELL:
            trim_limit = max(np.int64(offsets[cells]), quoted_end)
            while trim_spaces and written > trim_limit and text[written - 1] == SPACE:
                written -= 1
            if not has_content:
                for index in range(offsets[cells], written):
                    if text[index] != SPACE and text[index] != TAB:
                        has_content = True
                        break
            cells += 1
            offsets[cells] = written
        if byte == LF or byte == CR:
            is_crlf = byte == CR and position < size and data[position] == LF
            if move & END_RECORD:
                line += 1
                if is_crlf:
                    position += 1
                # A lone "" is how writers write a row whose only cell is empty.
                is_one_quoted_cell = state == QUOTE_SEEN and cells - records[count, 1] == 1
                if state == COMMENT:
                    status = COMMENTED
                elif status == VALID and not has_content and not is_one_quoted_cell:
                    status = EMPTY
                records[count, 3] = status
                count += 1
                records[count, 0] = min(position, size)
                records[count, 1] = cells
                records[count, 2] = line
                status = VALID
                has_content = False
            elif not is_crlf:
                line += 1
        state = move & STATE_MASK
    return count


@dataclass(frozen=True)
class CsvRecords:
    """The whole records in a chunk. `starts`, `first_cells` and `lines` have one entry more, for what follows them."""

    cells: pa.BinaryArray  # Of all the records in turn, without quotes and escapes.
    starts: np.ndarray  # Byte offsets in the chunk.
    first_cells: np.ndarray  # Indexes into `cells`.
    lines: np.ndarray  # Counted from 0.
    statuses: np.ndarray  # VALID, EMPTY, COMMENTED, MISPLACED_QUOTE or UNCLOSED.

    def __len__(self) -> int:
        return len(self.statuses)

    @property
    def widths(self) -> np.ndarray:
        """Each record's number of cells."""
        return np.diff(self.first_cells)

    def row(self, index: int) -> list[str]:
        """One record's cells, up to one more than a table may have. A byte that is not UTF-8 becomes U+FFFD."""
        cells = self.cells[self.first_cells[index] : self.first_cells[index + 1]]
        return [cell.decode(errors="replace") for cell in cells[: MAX_COLUMNS + 1].to_pylist()]


def tokenize(data: np.ndarray, dialect: Dialect, is_final: bool) -> CsvRecords:
    """Splits a chunk that starts at a record into cells. Unless `is_final`, an unfinished last record is left out."""
    text = np.empty(len(data) + 1, np.uint8)
    offsets = np.empty(len(data) + 2, np.int32)
    records = np.empty((count_lines(data) + 2, 4), np.int64)
    count = _tokenize(data, transitions(dialect), is_final, dialect.skip_spaces, text, offsets, records)
    starts, first_cells, lines, statuses = records[: count + 1].T
    return CsvRecords(binary_array(offsets[: first_cells[-1] + 1], text), starts, first_cells, lines, statuses[:-1])
