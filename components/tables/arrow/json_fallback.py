"""Parses JSON Lines with Python's `json`, for the pieces of a file that Arrow cannot read exactly."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...system.errors import DataError
from ..csv.numbers import parse_decimal
from ..table import BadRow
from .parts import ArrowBatch
from .stored import StoredType, parent_names

REMEDY = "Write one JSON object on each line."
# How deep objects may be nested. Arrow crashes on very deep ones.
MAX_DEPTH = 50
# Limits on the rows times the columns: for any lines, and for each byte of more. Keys that are data, as in a map, would
# otherwise make the work grow with the square of the size.
_MAX_CELLS = 20_000_000
_MAX_CELLS_PER_BYTE = 10

_KINDS = {bool: "boolean", int: "integer", float: "double", str: "string"}
_ARROW_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "double": pa.float64(), "empty": pa.null()}


def parse_lines(
    data: bytes, written: bytes, file: str, first_line: int, is_wanted: Callable[[str], bool]
) -> tuple[ArrowBatch, dict[str, StoredType]]:
    """A row for each line that is not blank, and each key's type. A key that is not wanted is listed as empty.

    `written` has the same lines as the file has them, for the bad rows.
    """
    values_by_key: dict[str, dict[int, Any]] = {}  # The inner keys are rows.
    row_lines: list[int] = []
    bad_rows: dict[int, BadRow] = {}
    written_lines = written.split(b"\n")
    for line_number, line in enumerate(data.split(b"\n"), first_line):
        if not line.strip():
            continue
        row = len(row_lines)
        row_lines.append(line_number)
        try:
            for key, value in _parse_line(line):
                values_by_key.setdefault(key, {})[row] = value
        except ValueError as error:
            text = written_lines[line_number - first_line].strip().decode(errors="backslashreplace")
            bad_rows[row] = BadRow(file, line_number, str(error), REMEDY, text)
    wanted = list(filter(is_wanted, values_by_key))
    refuse_changing_keys(file, wanted, len(row_lines), len(data))
    arrays = {}
    stored_types = dict.fromkeys(values_by_key, StoredType("empty"))
    for key in wanted:
        values = values_by_key[key]
        arrays[key], stored_types[key] = _column_array(list(values.values()))
        if len(values) < len(row_lines):
            arrays[key] = _spread(arrays[key], list(values), len(row_lines))
    return ArrowBatch(arrays, np.array(row_lines, np.int64), bad_rows), stored_types


def _spread(values: pa.Array, rows: list[int], row_count: int) -> pa.DictionaryArray:
    """The `values` at their `rows`, and null in the others, which as a dictionary take little memory."""
    indexes = np.full(row_count, -1, np.min_scalar_type(-len(values) - 1))
    indexes[rows] = np.arange(len(values))
    return pa.DictionaryArray.from_arrays(pa.array(indexes, mask=indexes < 0), values)


def refuse_changing_keys(file: str, keys: Sequence[str], rows: int, text_bytes: int) -> None:
    """Raises `DataError` if the rows would be nearly all missing values. It names the object with the most keys."""
    if len(keys) * rows <= max(_MAX_CELLS, _MAX_CELLS_PER_BYTE * text_bytes):
        return
    parents = Counter(parent for key in keys for parent in parent_names(key))
    parent = max((name for name, count in parents.items() if 2 * count > len(keys)), key=len, default="")
    problem = (
        f"keep changing: {rows:,} lines would have {len(keys):,} columns. The limit is {_MAX_CELLS:,} values, or "
        f"{_MAX_CELLS_PER_BYTE} for each byte"
    )
    if not parent:
        raise DataError(f"{file}: the keys of the lines {problem}. Write such data as lists.")
    raise DataError(f"{file}: the keys of {parent!r} {problem}. Write it as a list, or add {parent!r} to data.drop.")


def _parse_line(line: bytes) -> list[tuple[str, Any]]:
    """A line's keys and values, with nested keys dotted. Raises `ValueError` with the reason that the line is bad."""
    try:
        # As pairs, so that a repeated key shows.
        parsed = json.loads(line.decode(), object_pairs_hook=tuple, parse_float=parse_decimal)
        if b"\\ud" in line.lower():  # Half of a surrogate pair parses, but cannot be encoded.
            json.dumps(parsed, ensure_ascii=False).encode()
    except UnicodeError:
        raise ValueError("the text is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON at character {error.pos + 1:,} ({error.msg.removesuffix(' at')})") from None
    except (ValueError, RecursionError):
        raise ValueError("it has a number that is too long, or is nested too deeply") from None
    if not isinstance(parsed, tuple):
        raise ValueError("it is JSON, but no object")
    pairs = list(_flatten(parsed, "", 0))
    if len(dict(pairs)) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"it has the key {repeated!r} twice")
    return pairs


def _flatten(pairs: tuple[tuple[str, Any], ...], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """An object's keys and values, with those of the objects inside it under dotted keys."""
    if depth > MAX_DEPTH:
        raise ValueError(f"its objects are nested more than {MAX_DEPTH} deep")
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def _column_array(values: list[Any]) -> tuple[pa.Array, StoredType]:
    """One key's values as an array. Among lists, any other value but null is a list of one."""
    has_lists = any(isinstance(value, list) for value in values)
    items = values
    bounds = [0]
    if has_lists:
        items = []
        for value in values:
            if isinstance(value, list):
                items += value
            elif value is not None:
                items.append(value)
            bounds.append(len(items))

    item_types = set(map(type, items)) - {type(None)}
    if list in item_types:
        return pa.nulls(len(values)), StoredType("unusable", description="lists of lists")
    if tuple in item_types:
        return pa.nulls(len(values)), StoredType("unusable", description="lists of objects")
    array, kind = _scalar_array(items, {_KINDS[item_type] for item_type in item_types})
    if has_lists:
        is_null = np.array([*(value is None for value in values), False])
        array = pa.LargeListArray.from_arrays(pa.array(np.array(bounds, np.int64), mask=is_null), array)
    return array, StoredType(kind, has_lists)


def _scalar_array(items: list[Any], kinds: set[str]) -> tuple[pa.Array, str]:
    """Scalars of these `kinds` as an array, and its kind. Mixed kinds, and integers beyond int64, become text cells."""
    has_long_integer = any(type(item) is int and not -(2**63) <= item < 2**63 for item in items)
    if kinds == {"integer", "double"} and not has_long_integer:
        return pa.array([None if item is None else float(item) for item in items], pa.float64()), "double"
    if has_long_integer or len(kinds) > 1:
        cells = [item if item is None or isinstance(item, str) else json.dumps(item) for item in items]
        return pa.array(cells, pa.string()), "cells"
    kind = next(iter(kinds), "empty")
    return pa.array(items, _ARROW_TYPES.get(kind, pa.string())), kind
