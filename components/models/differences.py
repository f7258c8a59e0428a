"""Counts, batch by batch and in bounded memory, how the rows to predict differ from training's."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import ListForm
from ..records.lookup import look_up
from ..records.rows import Rows, Slots
from ..records.summaries import Tally
from . import lists
from .expectations import Expectation, Range, Vocabulary

_MOST_TALLIED = 1000


@dataclass
class Differences:
    """Of one feature's values."""

    cells: int = 0
    present: int = 0
    unknown: int = 0
    far: int = 0
    wild: int = 0
    items: int = 0
    misfits: int = 0  # Cells that are not the list of numbers that they should be.
    farthest: tuple[float, float, int] = (0.0, 0.0, 0)  # Its distance from the bulk, the value, and its element.
    strangers: Tally = field(default_factory=lambda: Tally(_MOST_TALLIED))

    def merge(self, other: "Differences") -> None:
        for name in ("cells", "present", "unknown", "far", "wild", "items", "misfits"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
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
            self._add_strangers(cells.take(np.flatnonzero((look_up(cells, vocabulary.index) < 0) & present[0])))

    def _add_strangers(self, values: pa.Array, counts: np.ndarray | None = None) -> None:
        if len(values):
            self.unknown += len(values) if counts is None else int(counts.sum())
            self.strangers.add(values, counts)

    def _add_lists(self, expected: Expectation, rows: Rows, slots: Slots, form: ListForm) -> None:
        items = lists.items_of(rows, slots, expected.feature.name, form)
        if form.has_numbers:
            self.misfits += lists.count_misfits(items, form, expected.feature.kind == "int64")
        if expected.vocabulary:
            self._add_items(*lists.counted_items(items), expected.vocabulary)

    def _add_items(self, distinct: pa.BinaryArray, counts: np.ndarray, vocabulary: Vocabulary) -> None:
        strange = np.flatnonzero(look_up(distinct, vocabulary.index) < 0)
        self.items += int(counts.sum())
        self._add_strangers(distinct.take(strange), counts[strange])

    def _add_numbers(self, values: np.ndarray, limits: Range) -> None:
        low, high = limits.far[:, :, None]
        elements, rows = np.nonzero((values < low) | (values > high))
        if len(outside := values[elements, rows]):
            self.far += len(outside)
            self.wild += int(np.count_nonzero((outside < limits.wild[0]) | (outside > limits.wild[1])))
            beyond = np.abs(outside - limits.bulk.mean(axis=0)[elements])
            at = beyond.argmax()
            self.farthest = max(self.farthest, (beyond[at], outside[at], int(elements[at])))
