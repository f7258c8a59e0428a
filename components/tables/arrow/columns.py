"""Chooses the type of each column from what its files store, from the config, and from a sample of its values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat
from ...records.rows import NO_TEXT
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list
from .. import unification
from ..csv.literals import without_missing
from ..csv.type_inference.columns import CellSample, infer_columns, untyped_column
from ..csv.type_inference.plain_numbers import float32_error
from ..options import ColumnOptions
from ..table import GATHERED
from . import strings
from .alignment import ColumnAlignment
from .reader import HAS_FRACTION, HAS_GAP, LENGTH_VARIES, are_whole
from .values import as_cells, floats, is_valid, list_items

# Strings that hold more distinct numbers than this may well be quantities, so keeping them as text gets a warning.
_MAX_CODES = 100
# The column type of each `StoredType.kind` that is not itself one.
_TYPE_OF_KIND = {"long": "integer", "double": "float", "bytes": "text"}


class TypeChooser:
    """`sample` has some arrays of each column, and `table_rows` is 0 if they hold every row.

    After a full pass, the caller adds to `evidence`, sets `has_seen_all` and chooses again.
    """

    def __init__(
        self, alignment: ColumnAlignment, sample: Mapping[str, Sequence[pa.Array]], file: str, table_rows: int
    ) -> None:
        self._alignment = alignment
        self._options = alignment.options
        self._needs = alignment.needs
        self._trained = alignment.needs.trained or {}
        self._sample = sample
        self._file = file  # For messages.
        self._table_rows = table_rows
        self.has_seen_all = not table_rows  # No unread value could resolve an ambiguity.
        self.evidence: dict[str, list[bytes]] = {}  # As in `ReadFindings`.

    def choose(self) -> list[ColumnFormat]:
        """The table's columns. Also sets `notes`, and `whole_doubles`: the columns of doubles that show no fraction."""
        self.notes: list[Note] = []
        self.whole_doubles: set[str] = set()
        self._kept_as_text: dict[str, bool] = {}  # Strings of numbers, and whether they may be quantities.
        chosen = {name: self._from_stored_type(name) for name in self._alignment.stored}
        inferred = self._from_cells([name for name, column in chosen.items() if column is None])
        columns = [self._with_shape(column or inferred[name]) for name, column in chosen.items()]

        integers = [column.name for column in columns if column.name in self.whole_doubles and column.type == "integer"]
        if integers:
            text = "Stored as floats, but whole with gaps, so read as integers"
            self.notes.append(Note(f"{text}: {format_list(integers)} (data.columns)."))
        if self._kept_as_text:
            text = "Stored as strings, so read as text, though they look like numbers or booleans"
            may_be_quantities = any(self._kept_as_text.values())
            self.notes.append(Note(f"{text}: {format_list(self._kept_as_text)} (data.columns).", may_be_quantities))
        return columns

    def _column_options(self, name: str) -> ColumnOptions:
        return self._options.columns.get(name, ColumnOptions())

    def _kinds(self, name: str) -> set[str]:
        return {stored.kind for stored in self._alignment.stored[name]} - {"empty"}

    def _has_lists(self, name: str) -> bool:
        return any(stored.is_list for stored in self._alignment.stored[name])

    def _native_type(self, name: str) -> str | None:
        """The column type that holds what all the files store. None if only the values can tell."""
        kinds = self._kinds(name)
        if name in self.evidence or kinds & {"string", "cells"}:
            return None
        # One piece of a JSON file gives booleans among numbers as cells. It must not matter where the pieces end.
        if self._alignment.has_json and "boolean" in kinds and len(kinds) > 1:
            return None
        return unification.common_type(_TYPE_OF_KIND.get(kind, kind) for kind in kinds)

    def _from_stored_type(self, name: str) -> ColumnFormat | None:
        """The column as its stored type gives it. None if its values must be inferred from as a CSV's cells are."""
        native = self._native_type(name)
        if self._has_lists(name):
            return self._list_items(name, native)
        column_options = self._column_options(name)
        declared: str | None = column_options.type
        trained = self._trained.get(name)
        if trained:
            declared = trained.type
            if name in self._needs.aliases:  # A column for --keep stays an integer, or else stays as it is written.
                if self._kinds(name) == {"integer"}:
                    return ColumnFormat(name, "integer", settled=True)
                return ColumnFormat(name, "text", settled=True)
            if declared in ("integer", "float") and native in ("integer", "float"):
                widest = unification.common_type([declared, native]) or "float"
                return self._typed_column(name, widest, settled=True)

        has_missing_markers = column_options.missing or self._options.missing
        if native == "text" and declared is None and not has_missing_markers:
            return ColumnFormat(name, "text", settled=True)
        if native is None or native == "text" or (declared and declared != native):
            return None
        column = self._typed_column(name, native, settled=bool(declared))
        if native == "float" and not column.settled:
            return self._float_or_integer(column)
        return column

    def _list_items(self, name: str, native: str | None) -> ColumnFormat:
        """The format of the items in a column of lists."""
        trained = self._trained.get(name)
        declared = self._column_options(name).type
        if trained and trained.shape:
            declared = "float"
        item_type = declared or native or "text"
        if not (trained or declared or native) and name not in self.evidence and self._is_from_bigquery:
            items = pa.concat_arrays([NO_TEXT, *(as_cells(list_items(array)[0]) for array in self._sample[name])])
            if strings.all_match(items, strings.INTEGER):
                item_type = "integer"
        if item_type == "text" or (item_type == "empty" and trained):
            return ColumnFormat(name, "text", settled=True)
        return self._typed_column(name, item_type, settled=bool(trained or declared))

    def _float_or_integer(self, column: ColumnFormat) -> ColumnFormat:
        """Makes integers of doubles that are all whole and have a missing value, since pandas stores integers so.

        Raises `DataError` for floats that float32 would merge.
        """
        name = column.name
        values = np.concatenate([np.empty(0), *map(floats, self._sample[name])])
        may_be_integers = self._kinds(name) <= {"double", "integer"} and HAS_FRACTION + name not in self.evidence
        is_empty = not self._table_rows and np.isnan(values).all()
        if may_be_integers and not is_empty and are_whole(values):
            self.whole_doubles.add(name)
            if HAS_GAP + name in self.evidence or np.isnan(values).any():
                return replace(column, type="integer")
        error = float32_error(name, values[~np.isin(values, column.missing_numbers)])
        if error and name not in self._needs.unused:
            raise DataError(f"{self._file}: {error}")
        return column

    def _typed_column(self, name: str, column_type: str, settled: bool) -> ColumnFormat:
        """A column of any type but text, with the config's markers of missing values."""
        return replace(untyped_column(name, self._options), type=column_type, settled=settled)  # type: ignore[arg-type]

    def _from_cells(self, names: Collection[str]) -> dict[str, ColumnFormat]:
        """Writes these columns' values as text, and infers their types as a CSV's are inferred."""
        stated = dict(self._options.columns)
        cells = {}
        for name in names:
            cells[name] = pa.concat_arrays([NO_TEXT, *map(as_cells, self._sample[name])])
            kinds = self._kinds(name)
            column_options = self._column_options(name)
            is_undeclared = not (self._trained or column_options.type)
            if not kinds & {"string", "bytes", "cells"}:  # data.decimal is about text that the files hold.
                stated[name] = column_options.model_copy(update={"decimal": "."})
            elif is_undeclared and (kinds == {"bytes"} or self._keep_as_text(name, cells[name])):
                stated[name] = column_options.model_copy(update={"type": "text"})
        sample = CellSample(cells, self._file, is_whole=self.has_seen_all, is_part=self._needs.is_part)
        sample = replace(sample, table_rows=self._table_rows, misfits=self.evidence)
        unused = frozenset(name for name in names if name in self._needs.unused)
        options = self._options.model_copy(update={"columns": stated})
        columns, notes = infer_columns(sample, options, unused, self._trained)
        self.notes += notes
        return {column.name: column for column in columns}

    def _keep_as_text(self, name: str, cells: pa.BinaryArray) -> bool:
        """Whether strings are text, whatever a CSV's cells would be. Records for the note if they look like numbers."""
        if self._kinds(name) != {"string"}:
            return False
        misfits = [cell for cell in self.evidence.get(name, ()) if cell != GATHERED]
        distinct = pa.concat_arrays([cells, pa.array(misfits, pa.binary())]).unique()
        present = without_missing(distinct)
        if not len(present):
            return False
        look_like_numbers = strings.look_like_numbers(present)
        has_decimal_mark = bool(self._column_options(name).decimal or self._options.decimal)
        if self._alignment.is_typed:
            is_text = not strings.are_dates_or_times(present)
        elif look_like_numbers and strings.would_lose_as_numbers(present, has_decimal_mark):
            is_text = True
        else:
            is_text = strings.all_match(distinct, strings.PLAIN_VALUE) and not self._are_quoted_numbers(present)
        if is_text and look_like_numbers:
            has_marks = pc.any(pc.match_substring_regex(present, "[.,]")).as_py()
            self._kept_as_text[name] = has_marks or len(present) > _MAX_CODES
        return is_text

    def _are_quoted_numbers(self, distinct: pa.BinaryArray) -> bool:
        """Whether strings of plain numbers come from a writer that has no better way to store them."""
        if self._alignment.quotes_numbers:
            return True
        if not self._alignment.is_json:
            return False
        if not strings.all_match(distinct, strings.INTEGER):  # JSON has no decimal type, so amounts are often quoted.
            return bool(pc.any(pc.match_substring(distinct, ".")).as_py())
        # Some writers quote every integer, since JavaScript would round the large ones.
        return self._is_from_bigquery or not (self._alignment.has_integers or strings.have_one_width(distinct))

    @cached_property
    def _is_from_bigquery(self) -> bool:
        """Known by its timestamps. In JSON it quotes every integer, and writes a whole float as a bare one."""
        if not self._alignment.is_json:
            return False
        for name, arrays in self._sample.items():
            if self._kinds(name) == {"string"} and not self._has_lists(name):
                first_cells = pa.concat_arrays([NO_TEXT, *(as_cells(array.drop_null()[:1]) for array in arrays)])
                if len(first_cells) and strings.all_match(first_cells, strings.BIGQUERY_TIMESTAMP):
                    return True
        return False

    def _with_shape(self, column: ColumnFormat) -> ColumnFormat:
        """Marks a column of lists as a list, or as a vector if they hold numbers and all have one length."""
        name = column.name
        if not self._has_lists(name):
            return column
        trained = self._trained.get(name)
        if trained:
            return replace(column, shape=trained.shape, is_list=not trained.shape)
        lengths = set[int]()
        for array in self._sample[name]:
            _, bounds = list_items(array)
            lengths.update(np.unique(np.diff(bounds)[is_valid(array)]).tolist())
        varies = self._column_options(name).varying or LENGTH_VARIES + name in self.evidence
        has_one_length = len(lengths) == 1 and min(lengths) > 1
        if has_one_length and not varies and column.type in ("integer", "float"):
            return replace(column, shape=tuple(lengths), settled=False)
        return replace(column, is_list=True)
