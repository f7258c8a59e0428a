"""Reads JSON Lines: an object on each line.

Arrow parses a piece of the file. If it cannot, as with a bad line or a key whose type changes, Python's `json` does,
which knows each line.
"""

import codecs
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ...records.kernels import readonly_view
from ...storage import files
from ...system.errors import DataError, changed_while_read
from ...system.private.numba_parts import kernel
from ..options import MAX_ROW_BYTES
from ..sources import SourceFile
from ..table import BadRow
from ..utf8 import check_utf8
from .parts import ArrowBatch, FileContents
from .stored import StoredType, is_list, leaf_arrays, stored_as

PIECE_BYTES = 1 << 21
_MOST_CELLS, _PROBE_BYTES, _MOST_DEPTH = 20_000_000, 1 << 15, 50
_REMEDY = "Write one JSON object on each line."
_SCALARS = {bool: "boolean", int: "integer", float: "double", str: "string"}
_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "double": pa.float64(), "empty": pa.null()}


@dataclass
class LineRange:
    """Whole lines. Each that is not blank is a row."""

    source: SourceFile
    start: int
    size: int
    rows: int
    line: int  # Of the first. Until all the pieces before it are counted, how many lines it has.
    schema: pa.Schema | None  # None if Arrow cannot parse it.

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        data = files.read(self.source.path, self.start, self.size)
        if self.schema is None:
            yield _by_python(data, self.source.name, self.line, names.__contains__)[0]
        elif (table := _by_arrow(data, self.schema)) is not None and table.num_rows == self.rows:
            arrays = {name: array for name, array in _arrays(table) if name in names}
            yield ArrowBatch(arrays, self.line + _filled_lines(data)[0])
        else:
            raise changed_while_read(self.source.name)


def survey(source: SourceFile, start: int, is_wanted: Callable[[str], bool]) -> FileContents:
    """The lines that start in the piece at `start`, as one part or none."""
    with files.reader(source.path) as file:
        start, end = (_line_start(file, source, at) for at in (start, start + PIECE_BYTES))
        file.seek(start)
        data = file.read(end - start)
    if not data:
        return FileContents([], {})
    (filled, are_objects), schema = _filled_lines(data), None
    is_plain = are_objects and not check_utf8(readonly_view(data))[1] and not _is_sparse(data)
    if is_plain and (table := _by_arrow(data)) is not None and table.num_rows == len(filled) and _is_exact(table):
        schema = pa.schema(map(_without_dates, table.schema))
        stored = {name: stored_as(array.type, True) for name, array in _arrays(schema.empty_table())}
    else:
        batch, stored = _by_python(data, source.name, 1, is_wanted)
        filled = batch.lines
    part = LineRange(source, start, len(data), len(filled), data.count(b"\n"), schema)
    return FileContents([part], {name: {kind: 0} for name, kind in stored.items()})


def joined(pieces: list[FileContents]) -> FileContents:
    """A file's contents, from the `survey` of each of its pieces."""
    whole, line, schemas = FileContents([], {}), 1, dict[bytes, pa.Schema]()
    for piece in pieces:
        whole.extend(piece)
    for part in whole.parts:
        assert isinstance(part, LineRange)
        part.line, line = line, line + part.line
        if part.schema is not None:  # Equal ones are then sent to the workers once.
            part.schema = schemas.setdefault(part.schema.serialize().to_pybytes(), part.schema)
    return whole


def _line_start(file: BinaryIO, source: SourceFile, offset: int) -> int:
    """The first at or after `offset`."""
    if offset >= source.size:
        return source.size
    file.seek(max(offset - 1, 0))
    if not offset:
        return len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8)
    if len(rest := file.readline(MAX_ROW_BYTES)) == MAX_ROW_BYTES:
        limit = f"{MAX_ROW_BYTES >> 20} MiB, the limit for one row"
        raise DataError(f"{source.name}: the line at offset {offset:,} is longer than {limit}. {_REMEDY}")
    return offset - 1 + len(rest)


@kernel
def _scan(data: np.ndarray, filled: np.ndarray) -> tuple[int, bool]:
    count = line = depth = 0
    is_blank, is_quoted, is_escaped, are_objects = True, False, False, True
    for byte in data:
        if byte == ord("\n"):
            are_objects &= depth == 0
            line, depth, is_blank, is_quoted, is_escaped = line + 1, 0, True, False, False
        elif is_quoted:
            is_quoted, is_escaped = is_escaped or byte != ord('"'), not is_escaped and byte == ord("\\")
        elif not (byte == ord(" ") or ord("\t") <= byte <= ord("\r")):
            if depth <= 0:
                are_objects &= is_blank and byte == ord("{")
            if is_blank:
                filled[count], count, is_blank = line, count + 1, False
            is_quoted = byte == ord('"')
            depth += int(byte | 32 == ord("{")) - int(byte | 32 == ord("}"))  # Square brackets differ in that bit.
            are_objects &= depth <= _MOST_DEPTH
    return count, are_objects


def _filled_lines(data: bytes) -> tuple[np.ndarray, bool]:
    """The indexes of the lines that are not blank, and whether each has the outline of one object.

    Arrow takes no notice of lines, and crashes on deep nesting.
    """
    count, are_objects = _scan(readonly_view(data), filled := np.empty(data.count(b"\n") + 1, np.int64))
    return filled[:count], are_objects


def _by_arrow(data: bytes, schema: pa.Schema | None = None) -> pa.Table | None:
    try:
        whole = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        table = arrow_json.read_json(pa.BufferReader(data), whole, arrow_json.ParseOptions(explicit_schema=schema))
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


def _arrays(table: pa.Table) -> Iterator[tuple[str, pa.Array]]:
    return leaf_arrays(table.column_names, (column.chunk(0) for column in table.combine_chunks().columns))


def _is_sparse(data: bytes) -> bool:
    """Whether keys are data, as in a map. Arrow would give each of them a value in every row."""
    head = data[: data.rfind(b"\n", 0, _PROBE_BYTES) + 1]
    if (table := _by_arrow(head) if head else None) is None:
        return False
    return table.nbytes > 10 * len(head)


def _is_exact(table: pa.Table) -> bool:
    """Arrow rounds an integer that is too long for an int64, and lets `a.b` be both a key and a nested one."""
    arrays = list(_arrays(table))
    for _, array in arrays:
        values = array.flatten() if is_list(array.type) else array
        if pa.types.is_float64(values.type) and (pc.max(pc.abs(values)).as_py() or 0) >= 2**63:
            return False
    return len(dict(arrays)) == len(arrays)


def _without_dates(field: pa.Field) -> pa.Field:
    """Arrow reads some dates in some pieces. Whether strings are dates is decided for the whole column instead."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_dates, field.type)))
    if is_list(field.type):
        return field.with_type(pa.list_(_without_dates(field.type.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _by_python(
    data: bytes, file: str, first: int, is_wanted: Callable[[str], bool]
) -> tuple[ArrowBatch, dict[str, StoredType]]:
    """Keys that are not wanted are listed as empty."""
    columns, lines, bad = dict[str, dict[int, Any]](), list[int](), dict[int, BadRow]()
    for number, line in enumerate(data.split(b"\n"), first):
        if not line.strip():
            continue
        try:
            for name, value in _parsed(line):
                columns.setdefault(name, {})[len(lines)] = value
        except ValueError as error:
            bad[len(lines)] = BadRow(file, number, str(error), _REMEDY, line.strip().decode(errors="backslashreplace"))
        lines.append(number)
    wanted = list(filter(is_wanted, columns))
    if len(wanted) * len(lines) > _MOST_CELLS:
        ((parent, count),) = Counter(name.rpartition(".")[0] for name in wanted).most_common(1)
        remedy = f"Write it as a list, or add {parent!r} to data.drop." if parent else "Write such data as lists."
        whose = repr(parent) if parent else "the lines"
        raise DataError(f"{file}: the keys of {whose} keep changing, and would be over {count:,} columns. {remedy}")
    arrays, stored = {}, dict.fromkeys(columns, StoredType("empty"))
    for name in wanted:
        arrays[name], stored[name] = _array([columns[name].get(row) for row in range(len(lines))])
    return ArrowBatch(arrays, np.array(lines, np.int64), bad), stored


def _parsed(line: bytes) -> list[tuple[str, Any]]:
    """Raises `ValueError` with the reason that the line is bad."""
    try:
        found = json.loads(line.decode(), object_pairs_hook=tuple)
        if b"\\ud" in line.lower():
            json.dumps(found, ensure_ascii=False).encode()
    except UnicodeError:
        raise ValueError("the text is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON at character {error.pos + 1:,} ({error.msg.removesuffix(' at')})") from None
    except (ValueError, RecursionError):
        raise ValueError("it has a number that is too long, or is nested too deeply") from None
    if not isinstance(found, tuple):
        raise ValueError("it is JSON, but no object")
    pairs = list(_flat(found, "", 0))
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"it has the key {Counter(name for name, _ in pairs).most_common(1)[0][0]!r} twice")
    return pairs


def _flat(pairs: tuple[tuple[str, Any], ...], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _MOST_DEPTH:
        raise ValueError(f"its objects are nested more than {_MOST_DEPTH} deep")
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flat(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def _array(values: list[Any]) -> tuple[pa.Array, StoredType]:
    """Values of several types are spelled as cells. Among lists, any other value is a list of one."""
    has_lists = any(isinstance(value, list) for value in values)
    lists = [value if value is None or isinstance(value, list) else [value] for value in values] if has_lists else []
    items = [item for one in lists for item in one or ()] if has_lists else values
    types = set(map(type, items)) - {type(None)}
    if types - set(_SCALARS):
        return pa.nulls(len(values)), StoredType(
            "unusable", what="lists of lists" if list in types else "lists of objects"
        )
    kinds = {_SCALARS[one] for one in types} or {"empty"}
    is_long = any(type(item) is int and not -(2**63) <= item < 2**63 for item in items)
    kind = "cells" if is_long else "double" if kinds == {"integer", "double"} else "cells" if len(kinds) > 1 else ""
    kind = kind or kinds.pop()
    written: dict[str, Callable[[Any], Any]] = {"cells": json.dumps, "double": float}
    if kind in written:
        items = [item if item is None or isinstance(item, str) else written[kind](item) for item in items]
    array = pa.array(items, _TYPES.get(kind, pa.string()))
    if has_lists:
        bounds, is_null = np.cumsum([0, *(len(one or ()) for one in lists)]), [one is None for one in [*lists, []]]
        array = pa.LargeListArray.from_arrays(pa.array(bounds, mask=np.array(is_null)), array)
    return array, StoredType(kind, has_lists)
