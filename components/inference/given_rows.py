"""Reads rows as a program has them, each a mapping from column to value, into the tensors that a model takes."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..formats.preprocessing import Preprocessing
from ..records.features import ColumnFormat, Feature
from ..system.errors import DataError
from ..system.wording import quoted
from ..tables import names
from ..tables.csv.column_formats import DURATIONS
from ..tables.csv.literals import TEXT_MISSING, TYPED_MISSING
from ..validation.training import required_inputs
from ..validation.units import UnitChange, is_same_unit
from .given_values import (
    meaning,
    read_date,
    read_digits,
    read_list,
    read_number,
    read_text,
    read_vector,
    shown,
    text_reader,
    unit_of,
)

InputColumns = dict[str, np.ndarray]  # By feature, as the model takes them.
_MOST_SPELLINGS = 16  # Of one key. Each costs a pass over the rows.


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
        self._required = {feature.name for feature in required_inputs(fitted)}
        self._names = {*self._spelled, *self._readers}

    def read(self, rows: Sequence[Any]) -> tuple[InputColumns, list[UnitChange]]:
        """Also returns the columns whose unit is not training's. Raises `RowError`."""
        for at, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise RowError(f"{shown(row)} is no row. Give an object with a value for each column.", at)
        keys, columns, changes = _Keys(rows, self._names), {}, list[UnitChange]()
        for feature in self._fitted.inputs:
            name = feature.name
            (read, dtype), parts = self._readers[name], self._parts[name]
            shape = () if name in self._fitted.lists else feature.shape
            first = feature.columns[0] if feature.columns else name
            if name not in self._required:
                cells = [read(None)] * len(rows)
            elif not keys.of(name) and parts and (feature.columns or keys.of(next(iter(parts)))):
                given = {part: _values(rows, keys.required(part)) for part in parts}
                changes += [change for part in parts for change in self._unit_change(part, given[part])]
                cells = list(zip(*(_cells(given[part], part, parts[part]) for part in parts), strict=True))
            else:
                values = _values(rows, keys.required(name))
                changes += self._unit_change(first, values)
                cells = _cells(values, name, read)
            columns[name] = np.array(cells, dtype).reshape(len(rows), *shape)
        return columns, changes

    def _unit_change(self, name: str, values: Sequence[Any]) -> list[UnitChange]:
        """At most one. The value of a vector that is given whole is a list, which has no unit."""
        trained = self._spelled.get(name)
        if not trained or trained.type not in ("integer", "float") or trained.form in DURATIONS:
            return []
        change = None
        for at, value in enumerate(values):
            unit = unit_of(value, trained)
            if unit is None or unit == trained.unit or is_same_unit(unit, trained.unit):
                continue
            if unit and change and change.now and not is_same_unit(unit, change.now):
                raise RowError(f"it is in {quoted(unit)}, and another in {quoted(change.now)}. Use one unit.", at, name)
            if unit or not change:
                change = UnitChange(name, trained.unit, unit, is_typed=not isinstance(value, str))
        return [change] if change else []

    def _reader(self, feature: Feature) -> tuple[Callable[[Any], Any], Any]:
        if form := self._fitted.lists.get(feature.name):
            return functools.partial(read_list, form=form, text=self._text(feature)), object
        read, dtype = self._single(feature, feature.name)
        parts = list(self._parts[feature.name].values())
        return (functools.partial(read_vector, readers=parts) if feature.shape else read), dtype

    def _single(self, feature: Feature, name: str) -> tuple[Callable[[Any], Any], Any]:
        """For one value of the feature, which training read from the column `name`."""
        if feature.type == "text":
            return self._text(feature), object
        plain = ColumnFormat(feature.name, feature.type, TYPED_MISSING, settled=True)
        trained = self._spelled.get(name) or self._spelled.get(feature.name, plain)
        plain = dataclasses.replace(plain, missing=trained.missing, missing_numbers=trained.missing_numbers)
        if trained.type == "empty":
            return lambda _: math.nan, np.float32
        if feature.type == "date":
            return functools.partial(read_date, read=text_reader(plain, trained)), object
        if (dtype := self._fitted.dtypes.get(feature.name, "float32")) == "string":
            return functools.partial(read_digits, missing=trained.missing), object
        if feature.type in ("integer", "float"):  # An age that was whole in training may be 34.5 now.
            plain, trained = (
                dataclasses.replace(one, type="float", decimal=one.decimal or ".") for one in (plain, trained)
            )
        return functools.partial(read_number, column=trained, read=text_reader(trained, plain)), dtype

    def _text(self, feature: Feature) -> Callable[[Any], bytes]:
        missing = self._spelled[feature.name].missing if feature.name in self._spelled else TEXT_MISSING[:1]
        known = list[str]()
        for category in self._fitted.categories:
            if category.feature == feature.name and category.method == "vocabulary":
                known += map(str, category.values)
        meanings = Counter(map(meaning, known))
        words = {meaning(word): word for word in known if meanings[meaning(word)] == 1}
        words |= {word: word for word in known}
        return functools.partial(read_text, missing=frozenset(missing), words=words)


class _Keys:
    """The keys under which rows give each column. Rows may differ in their keys' case."""

    def __init__(self, rows: Sequence[Any], columns: Collection[str]) -> None:
        self._has_rows, self._given = bool(rows), dict.fromkeys(key for row in rows for key in row)
        self._others = dict[str, list[str]]()
        for key in (key for key in self._given if isinstance(key, str) and key not in columns):
            self._others.setdefault(names.normalize(key), []).append(key)

    def of(self, name: str) -> list[str]:
        others = self._others.get(names.normalize(name), []) if self._others else []
        return [name] * (name in self._given) + others[:_MOST_SPELLINGS]

    def required(self, name: str) -> list[str]:
        if not (keys := self.of(name)) and self._has_rows:
            raise RowError("the model needs this column, and no row has it. Send null where it is unknown.", 0, name)
        return keys


def _part_names(feature: Feature) -> Sequence[str]:
    return feature.columns or [f"{feature.name}[{at}]" for at in range(feature.size) if feature.shape]


def _values(rows: Sequence[Any], keys: list[str]) -> list[Any]:
    """For each row, the first of the keys' values that is not None."""
    values = [row.get(keys[0]) for row in rows]
    for key in keys[1:]:
        values = [row.get(key) if value is None else value for row, value in zip(rows, values, strict=True)]
    return values


def _cells(values: Sequence[Any], name: str, read: Callable[[Any], Any]) -> list[Any]:
    cells = list[Any]()
    try:
        cells.extend(map(read, values))
    except ValueError as error:
        problem = "it is no valid Unicode" if isinstance(error, UnicodeError) else error
        raise RowError(f"{problem}.", len(cells), name) from None
    return cells
