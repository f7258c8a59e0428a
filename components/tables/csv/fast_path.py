"""Reads a chunk of plain lines without the tokenizer, and gives up on any chunk that needs a closer look."""

import codecs
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat
from ...records.kernels import readonly_view
from ...records.rows import binary_buffers, gather_cells
from .cells import CODE_BITS, ParsedCells, check_numbers, read_cells
from .chunks import AlignedFile, PlainChunk
from .edges import looks_like_value
from .grammar import SPACE
from .numbers import NO_CHARACTER
from .plain_lines import AS_CELL, AS_FLOAT, AS_INTEGER, ParsedLines, parse_lines

_DELIMITERS = ",;\t|:^~\x01\x1f"  # No number has one, but for the decimal comma.


class FastPath:
    """Reads one file. `groups` has the names of the table's columns by their format."""

    def __init__(self, file: AlignedFile, groups: dict[ColumnFormat, list[str]]) -> None:
        self._layout = file.layout
        self._is_possible = _allows_fast_path(file, groups)
        if not self._is_possible:
            return
        self._needles = _unusual_byte_strings(file, groups)
        self._plan = np.zeros((len(file.layout.names), 4), np.int64)
        self._slots = {}  # For each group, its run of slots among those of its mode.
        slots_used = Counter[int]()
        for group, names in groups.items():
            mode = _parse_mode(group)
            decimal = NO_CHARACTER
            if group.decimal not in ("", file.layout.dialect.delimiter):
                decimal = ord(group.decimal)
            self._slots[group] = slice(slots_used[mode], slots_used[mode] + len(names))
            for name in names:
                self._plan[file.positions[name]] = (mode, slots_used[mode], decimal, group.checks & CODE_BITS)
                slots_used[mode] += 1

    def read(self, buffer: bytearray, size: int, line: int) -> PlainChunk | None:
        """Reads the whole lines in the first `size` bytes, of which the first is number `line`. None gives up."""
        if not self._is_possible or self._may_have_odd_line(buffer, size):
            return None
        data = readonly_view(buffer)
        lines = parse_lines(data, size, self._layout.dialect, self._plan)
        if lines is None:
            return None
        groups = {group: self._finish_group(data, lines, group) for group in self._slots}
        row_count = lines.floats.shape[1]
        if any(map(_has_unread_cells, groups.values())) or _may_have_empty_row(groups, row_count):
            return None
        return PlainChunk(groups, np.arange(line, line + row_count))

    def _may_have_odd_line(self, buffer: bytearray, size: int) -> bool:
        """Whether some line could be as wide as a row, and yet be a comment, a header or one with escapes."""

        def has(needle: bytes) -> bool:
            return buffer.find(needle, 0, size) >= 0

        # The searches for one byte are much quicker, and nearly always fail.
        if any(map(has, self._needles)) or (has(b"\xef") and has(codecs.BOM_UTF8)):
            return True
        return self._layout.finds_comments and has(b"#") and (buffer.startswith(b"#") or has(b"\n# ") or has(b"\r# "))

    def _finish_group(self, data: np.ndarray, lines: ParsedLines, group: ColumnFormat) -> ParsedCells:
        """The columns of one group. It parses the cells that `parse_lines` left."""

        def cells_within(bounds: np.ndarray) -> pa.Array:
            cells = gather_cells(data, bounds)
            if lines.has_doubled_quotes:
                return pc.replace_substring(cells, self._layout.dialect.quote * 2, self._layout.dialect.quote)
            return cells

        mode = _parse_mode(group)
        slots = self._slots[group]
        if mode == AS_CELL:
            return read_cells(cells_within(lines.cell_bounds[slots]), group)
        if mode == AS_FLOAT:
            parsed = ParsedCells(lines.floats[slots].ravel(), np.empty(0, bool))
        else:
            parsed = ParsedCells(lines.ints[slots].ravel(), lines.has_int[slots].ravel())

        unparsed_modes, unparsed_slots = self._plan[lines.unparsed[:, 2], :2].T
        is_in_group = (unparsed_modes == mode) & (slots.start <= unparsed_slots) & (unparsed_slots < slots.stop)
        if is_in_group.any():
            rest = read_cells(cells_within(lines.unparsed[is_in_group, :2]), group)
            if _has_unread_cells(rest):  # The caller gives up on the chunk.
                return rest
            row_count = lines.floats.shape[1]
            indexes = (unparsed_slots[is_in_group] - slots.start) * row_count + lines.unparsed[is_in_group, 3]
            parsed.values[indexes] = rest.values
            if mode == AS_INTEGER:
                parsed.present[indexes] = rest.present
        return check_numbers(parsed, group)


def _allows_fast_path(file: AlignedFile, groups: dict[ColumnFormat, list[str]]) -> bool:
    dialect = file.layout.dialect
    is_usual_dialect = dialect.delimiter in _DELIMITERS and dialect.quote in ("", '"', "'") and not dialect.skip_spaces
    has_each_column_once = len(set(file.positions.values())) == sum(map(len, groups.values()))
    is_decided = not any(group.undecided for group in groups)
    return is_usual_dialect and has_each_column_once and is_decided and not file.has_invalid_utf8


def _unusual_byte_strings(file: AlignedFile, groups: dict[ColumnFormat, list[str]]) -> list[bytes]:
    """An escape, a comment's sign, and a word of the header unless a repeated header would have a bad cell anyway."""
    dialect = file.layout.dialect
    needles = [sign.encode() for sign in (dialect.escape, dialect.comment) if sign not in ("", dialect.quote)]
    header = dict(enumerate(file.layout.header))
    if not header:
        return needles
    for group, names in groups.items():
        cells = (header.get(file.positions[name], "") for name in names)
        if group.type != "text" and not all(looks_like_value(cell) or cell.lower() in group.missing for cell in cells):
            return needles
    longest_word = max(header.values(), key=lambda cell: (not looks_like_value(cell), len(cell)))
    parts_between_quotes = longest_word.split(dialect.quote or "\n")  # In the file, its quotes are doubled.
    return [*needles, max(parts_between_quotes, key=len).encode()]


def _parse_mode(column: ColumnFormat) -> int:
    """How `parse_lines` treats the column: it reads plain numbers itself, and only locates any other cells."""
    if column.unit or column.form:
        return AS_CELL
    return {"float": AS_FLOAT, "integer": AS_INTEGER}.get(column.type, AS_CELL)


def _has_unread_cells(parsed: ParsedCells) -> bool:
    return any(mask is not None and mask.any() for mask in (parsed.bad, parsed.needs_wider_type))


def _may_have_empty_row(groups: dict[ColumnFormat, ParsedCells], row_count: int) -> bool:
    """Whether some row has no number, and no text that starts with a visible character."""
    may_be_empty = np.ones(row_count, bool)
    for group in sorted(groups, key=lambda group: groups[group].values.size or np.inf):  # The cheapest first.
        parsed = groups[group]
        is_filled = parsed.present
        if group.type == "float":
            is_filled = ~np.isnan(parsed.values)
        elif group.type == "text" and is_filled.any():
            offsets, data = binary_buffers(parsed.texts)
            is_filled = is_filled & (data.take(offsets[:-1], mode="clip") > SPACE)
        may_be_empty &= ~is_filled.reshape(-1, row_count).any(axis=0)
        if not may_be_empty.any():
            return False
    return True
