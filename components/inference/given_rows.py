"""Reads rows as a program has them, each a mapping from column to value, into the arrays that a model takes.

It works value by value, because opening even one row as a table takes many times as long as predicting it.
"""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..formats.preprocessing import Preprocessing
from ..records.features import ColumnFormat, Feature
from ..system.errors import DataError
from ..system.wording import quoted
from ..tables import names
from ..tables.csv.column_formats import DURATIONS, NUMERIC_DATE_FORMATS
from ..tables.csv.literals import TEXT_MISSING, TYPED_MISSING
from ..tables.list_cells import read_list_cell
from ..validation.training import required_inputs
from ..validation.units import UnitChange, is_same_unit
from .given_values import (
    canonical_word,
    describe_value,
    read_date,
    read_digits,
    read_list,
    read_number,
    read_text,
    read_vector,
    text_parser,
    unit_of,
)

InputColumns = dict[str, np.ndarray]  # By feature, as the model takes them. The first axis is the rows.
# How many ways of writing one key are read. Each costs a pass over the rows.
_MAX_KEY_VARIANTS = 16


class RowError(DataError):
    """A given row cannot be read. `row` counts from 0, and is None where no one row is the cause."""

    line: int | None = None  # In a CSV, in place of the row.

    def __init__(self, problem: str, row: int | None = None, column: str | None = None) -> None:
        self._problem = problem
        where = []
        if row is not None:
            where.append(f"row {row}")
        if column is not None:
            where.append(f"column {column!r}")
        if where:
            problem = f"In {', '.join(where)}: {problem}"
        super().__init__(problem)
        self.row = row
        self.column = column

    def moved_by(self, rows: int) -> "RowError":
        """The same error, for a batch that has so many `rows` before it."""
        if self.row is None:
            return self
        return RowError(self._problem, self.row + rows, self.column)


def count_rows(columns: Mapping[str, Any]) -> int:
    """The number of rows in a model's inputs, of which there must be at least one."""
    return len(next(iter(columns.values())))


def element_columns(feature: Feature) -> tuple[str, ...]:
    """The columns that hold a vector's elements: those that it was packed from, or else `name[0]`, `name[1]`, …"""
    if feature.columns or not feature.shape:
        return feature.columns
    return tuple(f"{feature.name}[{index}]" for index in range(feature.size))


def comma_list_kind(feature: Feature, fitted: Preprocessing) -> str | None:
    """The kind of a list's items, if the model takes it in brackets and with commas. Otherwise None."""
    list_format = fitted.lists[feature.name]
    if list_format.brackets and list_format.separator == ",":
        return feature.kind
    return None


class _ValueReader(NamedTuple):
    read: Callable[[Any], Any]  # Takes one row's value.
    dtype: Any  # Of the array of the results.


class RowReader:
    """Reads given rows for one model.

    A key that some rows lack is missing there. One that all lack is refused, as `predict` refuses such a file. A vector
    may come whole, or under its `element_columns`.
    """

    def __init__(self, fitted: Preprocessing) -> None:
        self._fitted = fitted
        self._formats = {column.name: column for column in fitted.spellings}
        self._element_readers = {
            feature.name: {name: self._scalar_reader(feature, name).read for name in element_columns(feature)}
            for feature in fitted.inputs
        }
        self._readers = {feature.name: self._input_reader(feature) for feature in fitted.inputs}
        self._required = {feature.name for feature in required_inputs(fitted)}
        self._known_names = {*self._formats, *self._readers}

    def read(self, rows: Sequence[Any]) -> tuple[InputColumns, list[UnitChange]]:
        """Returns the model's inputs, and the columns whose unit is not training's. Raises `RowError`."""
        for index, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise RowError(f"{describe_value(row)} is no row. Give an object with a value for each column.", index)
        given = _GivenRows(rows, self._known_names)
        columns = {}
        changes: list[UnitChange] = []
        for feature in self._fitted.inputs:
            name = feature.name
            read, dtype = self._readers[name]
            if name not in self._required:
                cells = [read(None)] * len(rows)
            elif self._comes_by_element(feature, given):
                cells = self._read_by_element(feature, given, changes)
            else:
                values = given.values(name)
                changes += self._unit_change(feature.columns[0] if feature.columns else name, values)
                cells = _read_all(values, name, read)
            shape = () if name in self._fitted.lists else feature.shape
            columns[name] = np.array(cells, dtype).reshape(len(rows), *shape)
        return columns, changes

    def _comes_by_element(self, feature: Feature, given: "_GivenRows") -> bool:
        """Whether this is a vector that is to be read from its elements' columns."""
        elements = self._element_readers[feature.name]
        if not elements or given.keys_for(feature.name):
            return False
        return bool(feature.columns or given.keys_for(next(iter(elements))))

    def _read_by_element(self, feature: Feature, given: "_GivenRows", changes: list[UnitChange]) -> list[Any]:
        """Returns a tuple of elements for each row, and adds to the `changes`."""
        readers = self._element_readers[feature.name]
        values = {name: given.values(name) for name in readers}
        for name in readers:
            changes += self._unit_change(name, values[name])
        by_element = [_read_all(values[name], name, read) for name, read in readers.items()]
        return list(zip(*by_element, strict=True))

    def _unit_change(self, name: str, values: Sequence[Any]) -> list[UnitChange]:
        """At most one change, for the column `name`. A vector that is given whole is a list, which has no unit."""
        trained = self._formats.get(name)
        if not trained or trained.type not in ("integer", "float") or trained.form in DURATIONS:
            return []
        change = None
        for index, value in enumerate(values):
            unit = unit_of(value, trained)
            if unit is None or unit == trained.unit or is_same_unit(unit, trained.unit):
                continue
            if unit and change and change.now and not is_same_unit(unit, change.now):
                problem = f"it is in {quoted(unit)}, and another in {quoted(change.now)}. Use one unit."
                raise RowError(problem, index, name)
            if unit or not change:  # Another unit says more than a missing one.
                change = UnitChange(name, trained.unit, unit, is_typed=not isinstance(value, str))
        return [change] if change else []

    def _input_reader(self, feature: Feature) -> _ValueReader:
        list_format = self._fitted.lists.get(feature.name)
        if list_format:
            read_cell = functools.partial(self._read_list_cell, feature, self._text_reader(feature))
            read = functools.partial(read_list, list_format=list_format, read_cell=read_cell)
            return _ValueReader(read, object)
        scalar = self._scalar_reader(feature, feature.name)
        if not feature.shape:
            return scalar
        readers = list(self._element_readers[feature.name].values())
        return _ValueReader(functools.partial(read_vector, readers=readers), scalar.dtype)

    def _read_list_cell(self, feature: Feature, read: Callable[[Any], bytes], value: Any) -> bytes:
        return read_list_cell(read(value), comma_list_kind(feature, self._fitted))

    def _scalar_reader(self, feature: Feature, name: str) -> _ValueReader:
        """For one value of the feature, which training read from the column `name`.

        Text may be written as in training's file, or in the standard way: `1234.5`, `2024-01-31`.
        """
        if feature.type == "text":
            return _ValueReader(self._text_reader(feature), object)
        standard = ColumnFormat(feature.name, feature.type, TYPED_MISSING, settled=True)
        trained = self._formats.get(name) or self._formats.get(feature.name, standard)
        standard = dataclasses.replace(standard, missing=trained.missing, missing_numbers=trained.missing_numbers)
        if trained.type == "empty":
            return _ValueReader(lambda _: math.nan, np.float32)
        if feature.type == "date":
            takes_numbers = trained.form in NUMERIC_DATE_FORMATS
            read = functools.partial(read_date, parse=text_parser(standard, trained), takes_numbers=takes_numbers)
            return _ValueReader(read, object)
        dtype = self._fitted.dtypes.get(feature.name, "float32")
        if dtype == "string":
            return _ValueReader(functools.partial(read_digits, missing=trained.missing), object)
        if feature.type in ("integer", "float"):  # An age that was whole in training may be 34.5 now.
            standard = _as_float(standard)
            trained = _as_float(trained)
        return _ValueReader(functools.partial(read_number, column=trained, parse=text_parser(trained, standard)), dtype)

    def _text_reader(self, feature: Feature) -> Callable[[Any], bytes]:
        missing: Sequence[str] = TEXT_MISSING[:1]
        if feature.name in self._formats:
            missing = self._formats[feature.name].missing
        words: list[str] = []
        for category in self._fitted.categories:
            if category.feature == feature.name and category.method == "vocabulary":
                words += map(str, category.values)
        # A canonical word that several categories share, as `1` and `01` do, stands for none of them.
        sharing = Counter(map(canonical_word, words))
        categories = {canonical_word(word): word for word in words if sharing[canonical_word(word)] == 1}
        categories |= {word: word for word in words}
        return functools.partial(read_text, missing=frozenset(missing), categories=categories)


def _as_float(column: ColumnFormat) -> ColumnFormat:
    return dataclasses.replace(column, type="float", decimal=column.decimal or ".")


class _GivenRows:
    """Finds a column's values in rows, which may differ in their keys' case. A `known` name matches only itself."""

    def __init__(self, rows: Sequence[Any], known: Collection[str]) -> None:
        self._rows = rows
        self._keys = dict.fromkeys(key for row in rows for key in row)
        self._variants: dict[str, list[str]] = {}  # The keys that are not known, by their normalized name.
        for key in self._keys:
            if isinstance(key, str) and key not in known:
                self._variants.setdefault(names.normalize(key), []).append(key)

    def keys_for(self, name: str) -> list[str]:
        """The keys under which any row gives this column, its own name first."""
        keys = [name] if name in self._keys else []
        if self._variants:
            keys += self._variants.get(names.normalize(name), [])[:_MAX_KEY_VARIANTS]
        return keys

    def values(self, name: str) -> list[Any]:
        """For each row, its first value for this column that is not None. Raises `RowError` if no row has the key."""
        if not self._rows:
            return []
        keys = self.keys_for(name)
        if not keys:
            raise RowError("the model needs this column, and no row has it. Send null where it is unknown.", 0, name)
        values = [row.get(keys[0]) for row in self._rows]
        for key in keys[1:]:
            for index, row in enumerate(self._rows):
                if values[index] is None:
                    values[index] = row.get(key)
        return values


def _read_all(values: Sequence[Any], name: str, read: Callable[[Any], Any]) -> list[Any]:
    cells: list[Any] = []
    try:
        cells.extend(map(read, values))  # After an error, its length is the index of the row.
    except UnicodeError:
        raise RowError("it is no valid Unicode.", len(cells), name) from None
    except ValueError as error:
        raise RowError(f"{error}.", len(cells), name) from None
    return cells
