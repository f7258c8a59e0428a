"""Counts, batch by batch and in bounded memory, how the rows to predict differ from training's."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..records.rows import Rows, Slots
from ..records.summaries import BoundedCounter
from ..system.errors import DataError
from ..system.wording import counted
from .profiles import ColumnProfile, ValueRange, Vocabulary

# How many distinct unknown values of a column are remembered, which bounds the memory.
_MAX_UNKNOWN_VALUES = 1000
_SUMMED_FIELDS = ("cells", "present", "items", "unknown", "outside", "outliers", "extreme", "malformed_lists")


class ColumnError(DataError):
    """The model would misread the values of `column`."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class Outlier(NamedTuple):
    """A number beyond the `far` limits. Outliers sort by their distance."""

    distance: float  # From the middle of training's bulk.
    value: float
    element: int  # Within a vector, or 0.


@dataclass
class ColumnCounts:
    """How many of one input's new values do not fit its training profile. A vector's elements each count as a cell."""

    cells: int = 0
    present: int = 0
    items: int = 0  # In lists that have a vocabulary.
    unknown: int = 0  # Values or items outside the vocabulary.
    outside: int = 0  # Numbers beyond the `near` limits of the `ValueRange`.
    outliers: int = 0  # Beyond its `far` limits.
    extreme: int = 0  # Outliers that are also beyond its `extreme` limits.
    malformed_lists: int = 0  # Cells that are not the list of numbers that they should be.
    largest: float = 0.0  # In absolute value.
    farthest: Outlier = field(default_factory=lambda: Outlier(0.0, 0.0, 0))
    unknown_values: BoundedCounter = field(default_factory=lambda: BoundedCounter(_MAX_UNKNOWN_VALUES))

    @property
    def missing(self) -> int:
        return self.cells - self.present

    @property
    def values(self) -> int:
        """How many values there are, or for a list with a vocabulary how many items."""
        return self.items or self.present

    def describe_share(self, count: int, column: str) -> str:
        """The start of a sentence, such as `3 of 200 values of 'city' are`."""
        noun = "item" if self.items else "value"
        verb = "is" if count == 1 else "are"
        return f"{count:,} of {counted(self.values, noun)} of {column!r} {verb}"

    def merge(self, other: "ColumnCounts") -> None:
        """Adds the counts of other rows."""
        for name in _SUMMED_FIELDS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.largest = max(self.largest, other.largest)
        self.farthest = max(self.farthest, other.farthest)
        self.unknown_values.merge(other.unknown_values)

    def add(self, profile: ColumnProfile, rows: Rows, slots: Slots) -> None:
        """Counts the column that `profile` describes in a batch of rows."""
        present = rows.present(slots, profile.name)
        self.cells += present.size
        self.present += int(np.count_nonzero(present))
        if profile.list_format:
            self._add_lists(profile, rows, slots)
        elif profile.feature.type != "text":
            self._add_numbers(profile, rows, slots, present)
        elif profile.vocabulary:
            slot = slots[profile.name].start
            unknown = np.flatnonzero(profile.vocabulary.known.find_in(rows, slot) < 0)
            self._add_unknown(rows.text(slot).take(unknown))

    def add_items(self, distinct: pa.BinaryArray, counts: np.ndarray, vocabulary: Vocabulary) -> None:
        """Counts the `distinct` items of some lists. `counts` says how often each occurs."""
        unknown = np.flatnonzero(vocabulary.known.find(distinct) < 0)
        self.items += int(counts.sum())
        if len(unknown):
            self.unknown += int(counts[unknown].sum())
            self.unknown_values.add(distinct.take(unknown), counts[unknown])

    def _add_unknown(self, values: pa.Array) -> None:
        if len(values):
            self.unknown += len(values)
            self.unknown_values.add(values)

    def _add_lists(self, profile: ColumnProfile, rows: Rows, slots: Slots) -> None:
        from ..preprocessing import lists  # It loads TensorFlow, which checking a span does not need.

        list_format = profile.list_format
        assert list_format
        items = lists.list_items(rows, slots, profile.name, list_format)
        if list_format.has_numbers:
            self.malformed_lists += lists.count_malformed_lists(items, list_format, profile.feature.kind == "int64")
        if profile.vocabulary:
            self.add_items(*lists.item_counts(items), profile.vocabulary)

    def _add_numbers(self, profile: ColumnProfile, rows: Rows, slots: Slots, present: np.ndarray) -> None:
        values = rows.numbers(slots, profile.name)
        if profile.range:
            self._add_out_of_range(values, profile.range)
        if not profile.vocabulary:
            return
        # Codes are compared in the model's own precision.
        if slots.by_name[profile.name].kind == profile.feature.kind == "int64":
            codes = rows.ints[slots[profile.name]][present]
            dtype = "int64"
        else:
            codes = values[np.isfinite(values)]
            dtype = "float32" if profile.feature.kind == "float" else "float64"
        is_known = profile.vocabulary.has_codes(codes.astype(dtype))
        self._add_unknown(pa.array(codes[~is_known]))

    def _add_out_of_range(self, values: np.ndarray, limits: ValueRange) -> None:
        """`values` has the shape (elements, rows), with NaN for missing. Most batches need only their extremes."""
        lowest = np.fmin.reduce(values, axis=1, initial=np.inf)
        highest = np.fmax.reduce(values, axis=1, initial=-np.inf)
        self.largest = max(self.largest, float(highest.max()), -float(lowest.min()))
        if (lowest < limits.near[0]).any() or (highest > limits.near[1]).any():
            low, high = limits.near[:, :, None]
            self.outside += int(np.count_nonzero((values < low) | (values > high)))
        if (lowest < limits.far[0]).any() or (highest > limits.far[1]).any():
            self._add_outliers(values, limits)

    def _add_outliers(self, values: np.ndarray, limits: ValueRange) -> None:
        low, high = limits.far[:, :, None]
        elements, rows = np.nonzero((values < low) | (values > high))
        outliers = values[elements, rows]
        self.outliers += len(outliers)
        self.extreme += int(np.count_nonzero((outliers < limits.extreme[0]) | (outliers > limits.extreme[1])))
        distances = np.abs(outliers - limits.bulk.mean(axis=0)[elements])
        index = distances.argmax()
        self.farthest = max(self.farthest, Outlier(distances[index], outliers[index], int(elements[index])))
