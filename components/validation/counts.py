"""Counts, batch by batch and in bounded memory, how the rows to predict differ from training's."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import ListFormat
from ..preprocessing import lists
from ..records.rows import Rows, Slots
from ..records.summaries import BoundedCounter
from .training import Expectation, ValueRange, Vocabulary

_MOST_TALLIED = 1000


@dataclass
class ColumnCounts:
    """Of one feature's values."""

    cells: int = 0
    present: int = 0
    unknown: int = 0
    outside: int = 0  # Beyond the `near` limits of the `ValueRange`, as the next two are beyond theirs.
    far: int = 0
    wild: int = 0
    items: int = 0
    misfits: int = 0  # Cells that are not the list of numbers that they should be.
    largest: float = 0.0  # In absolute value.
    farthest: tuple[float, float, int] = (0.0, 0.0, 0)  # Its distance from the bulk, the value, and its element.
    strangers: BoundedCounter = field(default_factory=lambda: BoundedCounter(_MOST_TALLIED))

    def merge(self, other: "ColumnCounts") -> None:
        for name in ("cells", "present", "unknown", "outside", "far", "wild", "items", "misfits"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.largest = max(self.largest, other.largest)
        self.farthest = max(self.farthest, other.farthest)
        self.strangers.merge(other.strangers)

    def add(self, expected: Expectation, rows: Rows, slots: Slots) -> None:
        name, vocabulary = expected.feature.name, expected.vocabulary
        present = rows.present(slots, name)
        self.cells += present.size
        self.present += int(np.count_nonzero(present))
        if expected.form:
            self._add_lists(expected, rows, slots, expected.form)
        elif expected.feature.type != "text":
            values = rows.numbers(slots, name)
            if expected.range:
                self._add_numbers(values, expected.range)
            if vocabulary:
                is_whole = slots.by_name[name].kind == expected.feature.kind == "int64"
                codes = rows.ints[slots[name]][present] if is_whole else values[np.isfinite(values)]
                kind = "int64" if is_whole else "float32" if expected.feature.kind == "float" else "float64"
                self._add_strangers(pa.array(codes[~np.isin(codes.astype(kind), np.array(vocabulary.values, kind))]))
        elif vocabulary:
            cells = rows.text(slots[name].start)
            self._add_strangers(cells.take(np.flatnonzero((vocabulary.known.find(cells) < 0) & present[0])))

    def _add_strangers(self, values: pa.Array, counts: np.ndarray | None = None) -> None:
        if len(values):
            self.unknown += len(values) if counts is None else int(counts.sum())
            self.strangers.add(values, counts)

    def _add_lists(self, expected: Expectation, rows: Rows, slots: Slots, form: ListFormat) -> None:
        items = lists.list_items(rows, slots, expected.feature.name, form)
        if form.has_numbers:
            self.misfits += lists.count_malformed_lists(items, form, expected.feature.kind == "int64")
        if expected.vocabulary:
            self.add_items(*lists.item_counts(items), expected.vocabulary)

    def add_items(self, distinct: pa.BinaryArray, counts: np.ndarray, vocabulary: Vocabulary) -> None:
        """The `distinct` items of some lists, each with how often it comes."""
        strange = np.flatnonzero(vocabulary.known.find(distinct) < 0)
        self.items += int(counts.sum())
        self._add_strangers(distinct.take(strange), counts[strange])

    def _add_numbers(self, values: np.ndarray, limits: ValueRange) -> None:
        lowest = np.fmin.reduce(values, axis=1, initial=np.inf)
        highest = np.fmax.reduce(values, axis=1, initial=-np.inf)
        self.largest = max(self.largest, float(highest.max()), -float(lowest.min()))
        if (lowest < limits.near[0]).any() or (highest > limits.near[1]).any():
            low, high = limits.near[:, :, None]
            self.outside += int(np.count_nonzero((values < low) | (values > high)))
        if (lowest < limits.far[0]).any() or (highest > limits.far[1]).any():
            self._add_far(values, limits)

    def _add_far(self, values: np.ndarray, limits: ValueRange) -> None:
        low, high = limits.far[:, :, None]
        elements, rows = np.nonzero((values < low) | (values > high))
        far = values[elements, rows]
        self.far += len(far)
        self.wild += int(np.count_nonzero((far < limits.wild[0]) | (far > limits.wild[1])))
        distances = np.abs(far - limits.bulk.mean(axis=0)[elements])
        at = distances.argmax()
        self.farthest = max(self.farthest, (distances[at], far[at], int(elements[at])))
