"""Finds and checks the columns whose numbers are written with another unit than in training: `0.18` after `18%`."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..records.features import ColumnFormat
from ..system.wording import quoted
from ..tables.csv.column_formats import DURATIONS, singular
from ..tables.csv.type_inference.columns import CellSample, infer_columns
from ..tables.options import ReadOptions
from .chance import is_beyond_chance
from .counts import ColumnCounts, ColumnError
from .profiles import ColumnProfile

_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "inr": "₹"}
_UNIT_WORDS = {"": "", "%": "a percent sign (%)"}
_DIGIT = re.compile("[0-9]")
# In a column that gained or lost its unit, this share of the values may be new extremes or new codes.
_MAX_OUTSIDE_SHARE = 0.05


@dataclass(frozen=True)
class UnitChange:
    """A column's unit in training and in new rows. An empty string stands for no unit."""

    column: str
    before: str
    now: str
    is_typed: bool = False  # The values came as numbers and not as text, so they had no way to show a unit.

    def describe(self) -> str:
        had = _UNIT_WORDS.get(self.before, f"the unit {quoted(self.before)}") or "no unit"
        has = _UNIT_WORDS.get(self.now, f"the unit {quoted(self.now)}") or "none"
        return f"{self.column!r} had {had} in training and has {has} here"

    def error(self, explanation: str) -> ColumnError:
        return ColumnError(f"{self.describe()}{explanation}", self.column)

    def refuse_other_scale(self, evidence: str) -> None:
        """Refuses one unit in place of another, whatever the values are, and else a change that has `evidence`."""
        if self.before and self.now:
            raise self.error(f". Convert the values to {quoted(self.before)}.")
        if not evidence:
            return
        if self.before == "%":
            advice = "Give 18% as 18 and not as 0.18, or if the values are right, write them with the percent sign."
        elif self.before:
            advice = f"Convert the values to {quoted(self.before)}, or if they are right, write them with that unit."
        else:
            advice = "Write them on training's scale, without the unit."
        raise self.error(f", and {evidence}. {advice}")


def is_same_unit(first: str, second: str) -> bool:
    """Whether two texts name one unit, as do `day` and `days`, `kg` and `KG`, or `€` and `EUR`."""

    def normalized(unit: str) -> str:
        word = singular(unit.lower())
        return _CURRENCY_SIGNS.get(word, word)

    return normalized(first) == normalized(second)


def unit_changes(trained: Iterable[ColumnFormat], read: Iterable[ColumnFormat], is_typed: bool) -> list[UnitChange]:
    """Compares the column formats of training's file and of a new one. Durations are always read in one unit."""
    before = {column.name: column.unit for column in trained if column.form not in DURATIONS}
    return [
        UnitChange(column.name, before[column.name], column.unit, is_typed)
        for column in read
        if column.name in before and not is_same_unit(before[column.name], column.unit)
    ]


def detect_cell_format(cell: str, trained: ColumnFormat) -> ColumnFormat:
    """The format that a CSV's column of numbers would get if it had this cell alone."""
    return _detect_pattern_format(_DIGIT.sub("1", cell), trained)  # With all digits alike, most cells are cached.


@functools.lru_cache(maxsize=1024)
def _detect_pattern_format(cell: str, trained: ColumnFormat) -> ColumnFormat:
    cells = {trained.name: pa.array([cell.encode(errors="replace")], pa.binary())}
    sample = CellSample(cells, "")
    options = ReadOptions.model_validate({"decimal": trained.decimal or "."})
    return infer_columns(sample, options, frozenset(), {trained.name: trained})[0][0]


def check_unit(change: UnitChange, profile: ColumnProfile, counts: ColumnCounts) -> str:
    """A warning, or empty if the values could not show a unit. Raises `ColumnError` if their scale has changed too."""
    change.refuse_other_scale(_evidence_of_other_scale(change, profile, counts))
    if change.is_typed and not change.now:
        return ""
    return f"{change.describe()}. The values fit training's range, so they are taken as written."


def check_unit_before_query(change: UnitChange, outside_share: float) -> str:
    """The warning for a column that only a query reads. Raises `ColumnError` if its scale has changed, or may have.

    `outside_share` of its values lie outside training's range.
    """
    evidence = ""
    if outside_share > _MAX_OUTSIDE_SHARE and "%" not in (change.before, change.now):
        evidence = f"{outside_share:.0%} of its values are outside training's range"
    change.refuse_other_scale(evidence)
    if change.before == "%":
        raise change.error(", so its scale is unclear. Write it with the percent sign, as in training.")
    if change.now == "%":
        raise change.error(", so its scale is unclear. Write it without the percent sign, as in training.")
    return f"{change.describe()}. The query takes its values as written."


def check_label_unit(change: UnitChange) -> str:
    """The warning for a label to score by, or empty if its values could not show a unit.

    Raises `ColumnError` if its scale has changed, or may have.
    """
    check_unit_before_query(change, outside_share=0)
    if change.is_typed and not change.now:
        return ""
    return f"The label {change.describe()}. Its values are taken as written."


def _evidence_of_other_scale(change: UnitChange, profile: ColumnProfile, counts: ColumnCounts) -> str:
    """A clause that shows that the values are not on training's scale, or empty if nothing does."""
    limits = profile.range
    allowed = _MAX_OUTSIDE_SHARE * counts.present
    if not limits:
        if counts.unknown > allowed:
            return f"{counts.describe_share(counts.unknown, profile.name)} unknown to the model"
        return ""
    usual = f"nearly all were from {profile.format(limits.bulk.min())} to {profile.format(limits.bulk.max())}"
    if counts.outside > allowed or is_beyond_chance(counts.outliers, counts.present, limits.outlier_share):
        share = counts.describe_share(max(counts.outside, counts.outliers), profile.name)
        return f"{share} outside training's range, where {usual}"
    # Shares of a whole lie within any range that starts at 0, be they fractions or percentages.
    if change.before == "%" and 0 < counts.largest <= limits.largest_fraction:
        return f"its largest value is {profile.format(counts.largest)}, where {usual}"
    if change.now == "%" and np.abs(limits.bulk).max() <= 1:
        return f"training's values look like fractions, as {usual}"
    return ""
