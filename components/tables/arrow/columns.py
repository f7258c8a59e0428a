"""Chooses the type of each column from what its files store, from the config, and from a sample of its values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT
from ...system.events import Note
from ...system.wording import format_list
from ..csv.literals import TYPED_MISSING
from ..csv.loss_warnings import float32_warning
from ..csv.numbers import NOT_A_NUMBER, read_numbers
from ..csv.type_inference import CellSample, infer_columns
from ..options import ColumnOptions
from .alignment import ColumnAlignment
from .reader import HAS_FRACTION, HAS_GAP, VARIES, are_whole
from .stored import NUMBERS, stored_as
from .values import as_cells, floats, is_valid, list_items

_MOST_CODES = 100  # More distinct numbers in strings may well be quantities.
_PLAIN_VALUE = r"(?i)^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false|)$"


class TypeChooser:
    def __init__(
        self, aligned: ColumnAlignment, sample: Mapping[str, Sequence[pa.Array]], file: str, is_whole: bool
    ) -> None:
        self.stored, self.options, self.needs = aligned.stored, aligned.options, aligned.needs
        self.has_types, self.is_json, self.sample, self.file = aligned.has_types, aligned.is_json, sample, file
        self.is_whole = is_whole  # No unread value could settle a doubt.
        self._has_all = is_whole
        self.evidence: dict[str, list[bytes]] = {}
        self.settled: set[str] = set()

    def choose(self) -> list[ColumnFormat]:
        """Also sets `notes`, and `whole`: the columns of doubles in which no fraction has been seen."""
        self.notes, self.whole, self._kept_as_text = list[Note](), set[str](), dict[str, bool]()
        chosen = {name: self._by_type(name) for name in self.stored}
        chosen |= self._by_cells([name for name, column in chosen.items() if column is None])
        columns = [self._shaped(column) for column in chosen.values() if column]
        if gapped := [column.name for column in columns if column.name in self.whole and column.type == "integer"]:
            text = "Stored as floats, but whole with gaps, so read as integers"
            self.notes.append(Note(f"{text}: {format_list(gapped)} (data.columns)."))
        if self._kept_as_text:
            is_doubtful = any(self._kept_as_text.values())
            text = "Stored as strings, so read as text, though they look like numbers or booleans"
            self.notes.append(Note(f"{text}: {format_list(self._kept_as_text)} (data.columns).", is_doubtful))
        return [replace(column, settled=True) if column.name in self.settled else column for column in columns]

    def _own(self, name: str) -> ColumnOptions:
        return self.options.columns.get(name, ColumnOptions())

    def _kinds(self, name: str) -> set[str]:
        return {stored.kind for stored in self.stored[name]} - {"empty"}

    def _has_lists(self, name: str) -> bool:
        return any(stored.is_list for stored in self.stored[name])

    def _by_type(self, name: str) -> ColumnFormat | None:
        """None if its values have to be spelled, and judged as a CSV's cells are."""
        kinds, own, trained = self._kinds(name), self._own(name), (self.needs.trained or {}).get(name)
        native = self._native(kinds) if name not in self.evidence else None
        if self._has_lists(name):
            kind = ("float" if trained and trained.shape else own.type) or native or "text"
            if kind == "text" or (kind == "empty" and trained):
                return ColumnFormat(name, "text", settled=True)
            return self._plain(name, kind, settled=bool(trained or own.type))
        if trained and name in self.needs.aliases:  # A kept integer stays one. All else is kept as it is spelled.
            return ColumnFormat(name, "integer" if kinds == {"integer"} else "text", settled=True)
        if trained and native in ("integer", "float") and trained.type in ("integer", "float"):
            return self._plain(name, native if trained.type == "integer" else "float", settled=True)
        declared = trained.type if trained else own.type
        if native == "text" and declared is None and not (own.missing or self.options.missing):
            return ColumnFormat(name, "text", settled=True)
        if native in (None, "text") or (declared and declared != native):
            return None
        column = self._plain(name, native or "", settled=bool(declared))
        if native != "float" or trained:
            return column
        values = [floats(array) for array in self.sample[name] if stored_as(array.type).kind != "empty"]
        numbers = np.concatenate([np.empty(0), *values])
        self.notes += float32_warning(name, np.unique(numbers[np.isfinite(numbers)]))
        may_be_integers = not declared and kinds <= {"double", "integer"} and HAS_FRACTION + name not in self.evidence
        if not (may_be_integers and are_whole(numbers)) or (self._has_all and np.isnan(numbers).all()):
            return column
        self.whole.add(name)
        has_gaps = HAS_GAP + name in self.evidence or np.isnan(numbers).any() or len(values) < len(self.sample[name])
        return replace(column, type="integer") if has_gaps else column

    @staticmethod
    def _native(kinds: set[str]) -> str | None:
        if not kinds:
            return "empty"
        if kinds <= NUMBERS:
            return "integer" if kinds <= {"integer", "long"} else "float"
        (kind, *others) = kinds
        return None if others or kind in ("string", "cells") else "text" if kind == "bytes" else kind

    def _plain(self, name: str, kind: str, settled: bool) -> ColumnFormat:
        own = self._own(name)
        defaults = self.options.default_missing if own.default_missing is None else own.default_missing
        markers = (*self.options.missing, *own.missing)
        numbers = read_numbers(pa.array([word.replace(",", ".") for word in markers], pa.binary()), ".")
        missing = (*(TYPED_MISSING if defaults else ("", "nan")), *markers)
        by_value = tuple(numbers.floats[numbers.findings != NOT_A_NUMBER].tolist())
        return ColumnFormat(name, kind, missing, by_value, settled=settled)  # type: ignore[arg-type]

    def _by_cells(self, names: Sequence[str]) -> dict[str, ColumnFormat | None]:
        trained, stated, cells = dict(self.needs.trained or {}), dict(self.options.columns), {}
        for name in names:
            late = pa.array(self.evidence.get(name, []), pa.binary())
            cells[name] = pa.concat_arrays([NO_TEXT, *map(as_cells, self.sample[name]), late])
            kinds, own = self._kinds(name), self._own(name)
            if not kinds & {"string", "bytes", "cells"}:  # How the config says that text is spelled does not apply.
                stated[name] = own.model_copy(update={"decimal": "."})
            elif not (trained or own.type) and (kinds == {"bytes"} or self._is_quoted(name, cells[name])):
                stated[name] = own.model_copy(update={"type": "text"})
        sample = CellSample(cells, self.file, ",", self.is_whole, tuple, cells.__getitem__, self.needs.is_part)
        unused = frozenset(name for name in names if name in self.needs.unused)
        columns, notes = infer_columns(sample, self.options.model_copy(update={"columns": stated}), unused, trained)
        self.notes += notes
        return {column.name: replace(column, is_list=False, shape=()) for column in columns}

    def _is_quoted(self, name: str, cells: pa.BinaryArray) -> bool:
        """Whether a writer that had numbers and booleans at hand chose strings for some, as for postcodes."""
        if not self.has_types or self._kinds(name) != {"string"}:
            return False
        distinct = cells.unique()
        is_blank = not pc.max(pc.binary_length(distinct)).as_py()
        if is_blank or not pc.all(pc.match_substring_regex(distinct, _PLAIN_VALUE)).as_py():
            return False
        has_fractions = pc.any(pc.match_substring(distinct, ".")).as_py()
        if has_fractions and self.is_json:  # JSON has no decimals, so amounts are often quoted.
            return False
        self._kept_as_text[name] = has_fractions or len(distinct) > _MOST_CODES
        return True

    def _shaped(self, column: ColumnFormat) -> ColumnFormat:
        """Lists of numbers that all have one length are vectors."""
        name = column.name
        if not self._has_lists(name):
            return column
        if trained := (self.needs.trained or {}).get(name):
            return replace(column, shape=trained.shape, is_list=not trained.shape)
        lengths = set[int]()
        for array in self.sample[name]:
            lengths.update(np.unique(np.diff(list_items(array)[1])[is_valid(array)]).tolist())
        may_be_vector = not self._own(name).varying and VARIES + name not in self.evidence
        if may_be_vector and column.type in ("integer", "float") and len(lengths) == 1 and min(lengths) > 1:
            return replace(column, shape=tuple(lengths), settled=False)
        return replace(column, is_list=True)


def feature_of(column: ColumnFormat) -> Feature:
    is_index = re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)?", column.name)
    kind = "float" if column.type == "empty" else column.type
    if (column.is_list or column.shape) and kind in ("boolean", "date", "time"):
        kind = "integer"
    return Feature(column.name, kind, column.shape, unused="a row index" if is_index else "", is_list=column.is_list)
