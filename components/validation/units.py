"""Finds the columns whose numbers have another unit than in training, such as `0.18` after `18%`."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from ..records.features import ColumnFormat
from ..tables.csv.column_formats import DURATIONS, singular
from ..tables.csv.type_inference import CellSample, infer_columns
from ..tables.options import ReadOptions

_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "inr": "₹"}
_DIGIT = re.compile("[0-9]")


@dataclass(frozen=True)
class UnitChange:
    column: str
    before: str  # Empty for no unit, as is the next.
    now: str
    is_typed: bool = False  # The values came as numbers and not as text, so they had no way to show a unit.


def is_same_unit(first: str, second: str) -> bool:
    """As are `day` and `days`, `kg` and `KG`, or `€` and `EUR`."""

    def plain(unit: str) -> str:
        word = singular(unit.lower())
        return _SIGNS.get(word, word)

    return plain(first) == plain(second)


def unit_changes(trained: Iterable[ColumnFormat], read: Iterable[ColumnFormat], is_typed: bool) -> list[UnitChange]:
    """`trained` and `read` say how training's file and a new one spelled their columns. Durations have one unit."""
    before = {column.name: column.unit for column in trained if column.form not in DURATIONS}
    return [
        UnitChange(column.name, before[column.name], column.unit, is_typed)
        for column in read
        if column.name in before and not is_same_unit(before[column.name], column.unit)
    ]


def spelling_of(cell: str, trained: ColumnFormat) -> ColumnFormat:
    """How a CSV's column of numbers would be read if it had this cell alone."""
    return _spelling_of_shape(_DIGIT.sub("1", cell), trained)


@functools.lru_cache(maxsize=1024)
def _spelling_of_shape(cell: str, trained: ColumnFormat) -> ColumnFormat:
    cells = {trained.name: pa.array([cell.encode(errors="replace")], pa.binary())}
    sample = CellSample(cells, "", ",", True, tuple, cells.__getitem__)
    options = ReadOptions.model_validate({"decimal": trained.decimal or "."})
    return infer_columns(sample, options, frozenset(), {trained.name: trained})[0][0]
