"""Reads rows as a program has them, each a mapping from column to value, into the tensors that a model takes."""

import dataclasses
import datetime
import decimal
import functools
import json
import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import NUMBER, ListForm, Preprocessing
from ..records.features import Column, Feature
from ..system.errors import DataError
from ..system.wording import listing, quoted
from ..tables import names
from ..tables.csv.cells import FLOAT32_OVERFLOW, read_cells
from ..tables.csv.spellings import TEXT_MISSING, TYPED_MISSING

Columns = dict[str, np.ndarray]  # By feature, as the fullest signature takes them.
_LONGEST_VALUE, _PLAIN_NUMBER, _DIGITS = 80, re.compile(NUMBER, re.ASCII), re.compile(r"[-+]?[0-9]{1,19}")
_MOST_SPELLINGS, _EXACT = 16, decimal.Context(_LONGEST_VALUE)
FIRST_DAY, LAST_DAY = -62_135_596_800, 253_402_300_799


class RowError(DataError):
    """`row` counts from 0. It is None where the fault is in no one row."""

    line: int | None = None  # In a CSV, in place of the row.

    def __init__(self, problem: str, row: int | None = None, column: str | None = None) -> None:
        where = [f"row {row}"] * (row is not None) + [f"column {column!r}"] * (column is not None)
        super().__init__(f"In {', '.join(where)}: {problem}" if where else problem)
        self.row, self.column = row, column


class RowReader:
    """A key that some rows lack is missing there. One that all lack is refused, as `predict` refuses such a file."""

    def __init__(self, fitted: Preprocessing) -> None:
        self._fitted, self._spelled = fitted, {column.name: column for column in fitted.spellings}
        self._parts = {
            one.name: {name: self._single(one, name)[0] for name in _part_names(one)} for one in fitted.inputs
        }
        self._readers = {feature.name: self._reader(feature) for feature in fitted.inputs}
        self._names = {*self._spelled, *self._readers}

    def read(self, rows: Sequence[Any]) -> tuple[Columns, list[str]]:
        """Also returns warnings. Raises `RowError`."""
        for at, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise RowError(f"{shown(row)} is no row. Give an object with a value for each column.", at)
        keys, columns, absent = _Keys(rows, self._names), {}, []
        for feature in self._fitted.inputs:
            (read, dtype), parts = self._readers[feature.name], self._parts[feature.name]
            if not (own := keys.of(feature.name)) and parts and keys.of(next(iter(parts))):
                cells = [_cells(rows, keys.required(name), name, read) for name, read in parts.items()]
                columns[feature.name] = np.array(cells, dtype).T.reshape(-1, *feature.shape)
                continue
            if not own and self._is_needed(feature):
                own = keys.required(feature.columns[0] if feature.columns else feature.name)
            absent += [feature.name] * (not own and feature.name in self._fitted.optional)
            cells = _cells(rows, own, feature.name, read)
            shape = () if feature.name in self._fitted.lists else feature.shape
            columns[feature.name] = np.array(cells, dtype).reshape(len(rows), *shape)
        lack = f"No row has {listing(map(repr, absent))}, which the model learned from, so the predictions are poorer."
        return columns, [lack] if absent and rows else []

    def _is_needed(self, feature: Feature) -> bool:
        is_empty = feature.name in self._spelled and self._spelled[feature.name].type == "empty"
        return not is_empty and feature.name not in self._fitted.optional

    def _reader(self, feature: Feature) -> tuple[Callable[[Any], Any], Any]:
        if form := self._fitted.lists.get(feature.name):
            return functools.partial(_list, form=form, text=self._text(feature)), object
        read, dtype = self._single(feature, feature.name)
        parts = list(self._parts[feature.name].values())
        return (functools.partial(_vector, readers=parts) if feature.shape else read), dtype

    def _single(self, feature: Feature, name: str) -> tuple[Callable[[Any], Any], Any]:
        """For one value of the feature, which training read from the column `name`."""
        if feature.type == "text":
            return self._text(feature), object
        plain = Column(feature.name, feature.type, TYPED_MISSING, settled=True)
        trained = self._spelled.get(name) or self._spelled.get(feature.name, plain)
        plain = dataclasses.replace(plain, missing=trained.missing, missing_numbers=trained.missing_numbers)
        if trained.type == "empty":
            return lambda _: math.nan, np.float32
        if feature.type == "date":
            return functools.partial(_date, read=_text_reader(plain, trained)), object
        if (dtype := self._fitted.precision.exact.get(feature.name, "float32")) == "string":
            return functools.partial(_digits, missing=trained.missing), object
        if feature.type in ("integer", "float"):  # An age that was whole in training may be 34.5 now.
            plain, trained = (
                dataclasses.replace(one, type="float", decimal=one.decimal or ".") for one in (plain, trained)
            )
        return functools.partial(_number, column=trained, read=_text_reader(trained, plain)), dtype

    def _text(self, feature: Feature) -> Callable[[Any], bytes]:
        missing = self._spelled[feature.name].missing if feature.name in self._spelled else TEXT_MISSING[:1]
        known = [str(value) for one in self._fitted.categories if one.feature == feature.name for value in one.values]
        words = {_meaning(word): word for word in reversed(known)} | {word: word for word in known}
        return functools.partial(_text, missing=frozenset(missing), words=words)


class _Keys:
    """The keys under which rows give each column. Rows may differ in their keys' case."""

    def __init__(self, rows: Sequence[Any], columns: Collection[str]) -> None:
        self._has_rows, self._given = bool(rows), dict.fromkeys(key for row in rows for key in row)
        self._others = dict[str, list[str]]()
        for key in (key for key in self._given if isinstance(key, str) and key not in columns):
            self._others.setdefault(names.folded(key), []).append(key)

    def of(self, name: str) -> list[str]:
        others = self._others.get(names.folded(name), []) if self._others else []
        return [name] * (name in self._given) + others[:_MOST_SPELLINGS]

    def required(self, name: str) -> list[str]:
        if not (keys := self.of(name)) and self._has_rows:
            raise RowError("the model needs this column, and no row has it. Send null where it is unknown.", 0, name)
        return keys


def _part_names(feature: Feature) -> Sequence[str]:
    return feature.columns or [f"{feature.name}[{at}]" for at in range(feature.size) if feature.shape]


def shown(value: Any) -> str:
    if isinstance(value, str | bytes):
        return quoted(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, numbers.Real):
        return f"{value:.10g}" if not isinstance(value, int) or abs(value) < 1e300 else "so large a number"
    return "an object" if isinstance(value, Mapping) else "a list" if _is_list(value) else f"a {type(value).__name__}"


def _cells(rows: Sequence[Any], keys: list[str], name: str, read: Callable[[Any], Any]) -> list[Any]:
    values, found = [row.get(keys[0]) for row in rows] if keys else [None] * len(rows), list[Any]()
    for key in keys[1:]:
        values = [row.get(key) if value is None else value for row, value in zip(rows, values, strict=True)]
    try:
        found.extend(map(read, values))
    except ValueError as error:
        problem = "it is no valid Unicode" if isinstance(error, UnicodeError) else error
        raise RowError(f"{problem}.", len(found), name) from None
    return found


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_missing(value: Any) -> bool:
    """None, NaN, and pandas's NA and NaT."""
    return (
        value is None
        or (isinstance(value, float | np.floating) and value != value)
        or (isinstance(value, decimal.Decimal) and value.is_nan())
        or type(value).__name__ in ("NAType", "NaTType")
    )


def _text_reader(*spellings: Column) -> Callable[[str], float]:
    """Reads text by the first spelling that fits, as in a CSV. NaN is missing."""

    @functools.lru_cache(maxsize=1024)
    def read(text: str) -> float:
        for column in spellings:
            cells = read_cells(pa.array([text.encode()], pa.binary()), dataclasses.replace(column, settled=True))
            if cells.bad is None or not cells.bad[0]:
                return float(cells.values[0]) if cells.present[0] else math.nan
        raise ValueError(f"{quoted(text)} is not {spellings[0].expected}")

    return lambda text: read(text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…")


def _is_plain_number(text: str) -> bool:
    return len(text) <= _LONGEST_VALUE and bool(_PLAIN_NUMBER.fullmatch(text))  # The pattern takes quadratic time.


def _meaning(word: str) -> str:
    """The same for `True` and `true`, and for `1`, `01` and `1.0`."""
    return str(decimal.Decimal(word).normalize(_EXACT)) if _is_plain_number(word) else word.lower()


def _number(value: Any, column: Column, read: Callable[[str], float]) -> float:
    if isinstance(value, str | datetime.time):
        is_plain = column.type == "float" and column.decimal == "." and _is_plain_number(str(value))
        value = float(str(value)) if is_plain else read(str(value))
    elif _is_missing(value):
        return math.nan
    elif not isinstance(value, int | float | np.number | np.bool_ | decimal.Decimal):
        raise ValueError(f"{shown(value)} is not {column.expected}")
    if FLOAT32_OVERFLOW <= abs(value) != math.inf:
        raise ValueError(f"{shown(value)} is too large for a float32")
    if column.type == "boolean" and value == value and value not in (0, 1):
        raise ValueError(f"{shown(value)} is not {column.expected}")
    return math.nan if value in column.missing_numbers else float(value)


def _digits(value: Any, missing: Sequence[str]) -> bytes:
    """A code that is too long for a float64."""
    if _is_missing(value) or (isinstance(value, str) and value.strip().lower() in ("", *map(str.lower, missing))):
        return b""
    is_whole = isinstance(value, numbers.Integral) or (
        isinstance(value, float) and abs(value) < 2**53 and value.is_integer()
    )
    if (is_whole or (isinstance(value, str) and _DIGITS.fullmatch(value.strip()))) and -(2**63) <= int(value) < 2**63:
        return b"%d" % int(value)
    raise ValueError(f"{shown(value)} is not an exact integer. Send a long code as a string of digits")


def _date(value: Any, read: Callable[[str], float]) -> bytes:
    if _is_missing(value):
        return b""
    if not isinstance(value, str | datetime.date | np.datetime64):
        raise ValueError(f"{shown(value)} is not a date. Write it like 2024-01-31 or 2024-01-31T10:30:00Z")
    if math.isnan(seconds := read(str(value))):
        return b""
    return str(np.datetime64(int(min(max(seconds, FIRST_DAY), LAST_DAY)), "s")).encode()


def _text(value: Any, missing: frozenset[str], words: Mapping[str, str]) -> bytes:
    """`words` are training's categories, by themselves and by their `_meaning`, for a value that is no text."""
    if isinstance(value, str):
        return b"" if value.strip() in missing else value.encode()
    if _is_missing(value):
        return b""
    if isinstance(value, bool | np.bool_):
        return words.get(word := str(value).lower(), word).encode()
    if isinstance(value, numbers.Real | decimal.Decimal | datetime.date):  # A code that has come as a number.
        return (words.get(word := str(value).removesuffix(".0")) or words.get(_meaning(word), word)).encode()
    if isinstance(value, bytes):
        return value
    raise ValueError(f"{shown(value)} is not text")


def _list(value: Any, form: ListForm, text: Callable[[Any], bytes]) -> bytes:
    if not _is_list(value):
        return text(value)
    items = [_text(item, frozenset(), {}).decode() for item in _flattened(value)]
    if form.brackets:
        return f"[{form.separator.join(json.dumps(item, ensure_ascii=False) for item in items)}]".encode()
    return form.separator.join(items).encode()


def _vector(value: Any, readers: Sequence[Callable[[Any], Any]]) -> list[Any]:
    if _is_missing(value):
        return [readers[0](None)] * len(readers)
    if not _is_list(value) or len(items := _flattened(value)) != len(readers):
        raise ValueError(f"{shown(value)} is not a list of {len(readers):,} values")
    return [read(item) for read, item in zip(readers, items, strict=True)]


def _flattened(values: Any) -> list[Any]:
    return [item for value in values for item in (_flattened(value) if _is_list(value) else [value])]
