"""Reads JSON Lines: an object on each line.

Arrow parses a piece of the file. If it cannot, as with a bad line or a key whose type changes, `json_fallback` does,
which knows each line.
"""

import codecs
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ...records.kernels import readonly_view
from ...storage import files
from ...system.errors import DataError, changed_while_read
from ...system.private.numba_parts import kernel
from ..encodings import is_utf8
from ..options import MAX_ROW_BYTES
from ..sources import SourceFile
from .json_fallback import MAX_DEPTH, REMEDY, parse_lines
from .json_wrappers import is_dynamo_export, unwrap
from .parts import ArrowBatch, FileContents, FilePart
from .stored import is_list, leaf_arrays, leaves, stored_as

# A file is scanned and read in pieces of this size, each in memory whole.
PIECE_BYTES = 1 << 21
# With more cells than this for each byte of text, a piece is mostly missing values, each of which Arrow would store.
_MAX_CELLS_PER_BYTE = 2
# Keys are counted by their hashes, in a table that is far larger than any number of keys that Arrow is given.
_KEY_TABLE_SIZE = 1 << 18
_HASH_FACTOR = 0x5851F42D4C957F2D  # Any large odd number mixes the bytes into the high bits.


@dataclass(eq=False)
class LineRange(FilePart):
    """Whole lines. Each that is not blank is a row."""

    line_count: int
    schema: pa.Schema | None  # None if Arrow cannot parse it.
    is_dynamo: bool

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        written = files.read(self.source.path, self.blocks.start, self.size)
        data = unwrap(written, self.is_dynamo)
        if self.schema is None:
            batch, _ = parse_lines(data, written, self.source.name, self.first_row, names.__contains__)
            yield batch
            return
        table = _parse_with_arrow(data, self.schema)
        if table is None or table.num_rows != self.rows:
            raise changed_while_read(self.source.name)
        arrays = {name: array for name, array in _leaf_columns(table) if name in names}
        row_lines, _ = _outline(data)
        yield ArrowBatch(arrays, self.first_row + row_lines)


def scan_piece(source: SourceFile, offset: int, is_wanted: Callable[[str], bool]) -> FileContents:
    """The columns of the lines that start in the `PIECE_BYTES` from `offset`, and those lines as one part."""
    with files.reader(source.path) as file:
        start = _next_line_start(file, source, offset)
        end = _next_line_start(file, source, offset + PIECE_BYTES)
        file.seek(start)
        written = file.read(end - start)
        file.seek(0)
        is_dynamo = is_dynamo_export(file.readline(MAX_ROW_BYTES), source.name)
    data = unwrap(written, is_dynamo)
    row_lines, suits_arrow = _outline(data)
    rows = len(row_lines)
    schema = None
    if rows and suits_arrow:
        schema = _arrow_schema(data, rows)
    if schema is None:
        batch, stored_types = parse_lines(data, written, source.name, 1, is_wanted)
        rows = len(batch)
    else:
        stored_types = {name: stored_as(arrow_type, hides_integers=True) for name, arrow_type in leaves(schema)}
    part = LineRange(source, range(start, end), 1, rows, len(written), data.count(b"\n"), schema, is_dynamo)
    stored_columns = {name: {stored: 0} for name, stored in stored_types.items()}
    return FileContents([part], stored_columns, is_typed=data != written)


def join_pieces(pieces: list[FileContents]) -> FileContents:
    """A file's contents, from the `scan_piece` of each of its pieces in order."""
    contents = FileContents([], {})
    line = 1
    schemas: dict[bytes, pa.Schema] = {}
    for piece in pieces:
        (part,) = piece.parts
        assert isinstance(part, LineRange)
        part.first_row = line
        line += part.line_count
        if part.schema is not None:  # Equal schemas become one object, which is sent to the workers once.
            part.schema = schemas.setdefault(part.schema.serialize().to_pybytes(), part.schema)
        for name, (stored,) in piece.columns.items():
            contents.columns.setdefault(name, {}).setdefault(stored, len(contents.parts))
        contents.is_typed |= piece.is_typed
        if part.rows:
            contents.parts.append(part)
    return contents


def _next_line_start(file: BinaryIO, source: SourceFile, offset: int) -> int:
    """Where the first line at or after `offset` starts, past any byte order mark."""
    if offset >= source.size:
        return source.size
    if offset == 0:
        file.seek(0)
        if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            return len(codecs.BOM_UTF8)
        return 0
    file.seek(offset - 1)
    rest_of_line = file.readline(MAX_ROW_BYTES)
    if len(rest_of_line) == MAX_ROW_BYTES:
        limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
        raise DataError(f"{source.name}: the line at offset {offset:,} is longer than {limit}. {REMEDY}")
    return offset - 1 + len(rest_of_line)


def _outline(data: bytes) -> tuple[np.ndarray, bool]:
    """The indexes of the lines that are not blank, and whether Arrow may be given them.

    Arrow takes no notice of lines, crashes on deep nesting, and gives each key a value in every row.
    """
    row_lines = np.empty(data.count(b"\n") + 1, np.int64)
    is_key = np.zeros(_KEY_TABLE_SIZE, bool)
    rows, records, are_objects = _scan_lines(readonly_view(data), row_lines, is_key, np.zeros(MAX_DEPTH + 1, np.int64))
    is_sparse = records * np.count_nonzero(is_key) > _MAX_CELLS_PER_BYTE * len(data)
    return row_lines[:rows], are_objects and not is_sparse


@kernel
def _scan_lines(
    data: np.ndarray, row_lines: np.ndarray, is_key: np.ndarray, paths: np.ndarray
) -> tuple[int, int, bool]:
    """Fills `row_lines` for `_outline`, and marks in `is_key` the hash of each key with those of the objects around it.

    Returns the number of rows, the number of objects that are rows or items of lists, and whether each line is one
    object. `paths` is scratch space for the hash of the latest key at each depth.
    """
    rows = 0
    records = 0
    line = 0
    depth = 0
    string_start = 0
    is_blank = True
    is_quoted = False
    is_escaped = False
    follows_key = False
    are_objects = True
    for position in range(len(data)):
        byte = data[position]
        if byte == ord("\n"):
            are_objects &= depth == 0
            line += 1
            depth = 0
            is_blank = True
            is_quoted = False
            is_escaped = False
        elif is_quoted:
            is_quoted = is_escaped or byte != ord('"')
            is_escaped = not is_escaped and byte == ord("\\")
        elif not (byte == ord(" ") or ord("\t") <= byte <= ord("\r")):
            if depth <= 0:
                are_objects &= is_blank and byte == ord("{")
            if is_blank:
                row_lines[rows] = line
                rows += 1
                is_blank = False
            is_quoted = byte == ord('"')
            if is_quoted:
                string_start = position
            elif byte == ord(":") and 0 < depth <= MAX_DEPTH:
                path = paths[depth - 1]
                for index in range(string_start, position):
                    path = (path ^ data[index]) * _HASH_FACTOR
                paths[depth] = path
                is_key[(path >> 32) & (len(is_key) - 1)] = True
                string_start = position
            elif byte | 32 == ord("{"):  # Square brackets differ from braces only in the bit 32.
                records += byte == ord("{") and not follows_key
                depth += 1
                are_objects &= depth <= MAX_DEPTH
                if 0 < depth <= MAX_DEPTH:
                    paths[depth] = paths[depth - 1]
            elif byte | 32 == ord("}"):
                depth -= 1
            follows_key = byte == ord(":")
    return rows, records, are_objects


def _arrow_schema(data: bytes, rows: int) -> pa.Schema | None:
    """The schema with which Arrow reads these lines exactly, as `rows` rows. None if it cannot."""
    if not is_utf8(data):
        return None
    table = _parse_with_arrow(data)
    if table is None or table.num_rows != rows or not _is_exact(table):
        return None
    return pa.schema(map(_without_dates, table.schema))


def _parse_with_arrow(data: bytes, schema: pa.Schema | None = None) -> pa.Table | None:
    """None if Arrow refuses the lines."""
    try:
        as_one_block = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        parse_options = arrow_json.ParseOptions(explicit_schema=schema)
        table = arrow_json.read_json(pa.BufferReader(data), as_one_block, parse_options)
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


def _leaf_columns(table: pa.Table) -> Iterator[tuple[str, pa.Array]]:
    """Each column with its name, and nested fields under dotted names."""
    return leaf_arrays(table.column_names, (column.chunk(0) for column in table.combine_chunks().columns))


def _is_exact(table: pa.Table) -> bool:
    """False if Arrow may have rounded an integer beyond int64, or has let `a.b` be both a key and a nested key."""
    columns = list(_leaf_columns(table))
    for _, values in columns:
        if is_list(values.type):
            values = values.flatten()
        if pa.types.is_float64(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**63:
            return False
    return len(dict(columns)) == len(columns)


def _without_dates(field: pa.Field) -> pa.Field:
    """The field with strings for timestamps. Arrow guesses dates by the piece, and Rowmill by the whole column."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_dates, field.type)))
    if is_list(field.type):
        return field.with_type(pa.list_(_without_dates(field.type.value_field)))
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.string())
    return field
