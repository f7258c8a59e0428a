"""A sample of a table's rows, in the table's order."""

from dataclasses import dataclass

import numpy as np

from .rows import Rows, Slots

MISSING = -1  # The code of a missing cell.


@dataclass(frozen=True)
class RowSample:
    rows: Rows
    slots: Slots
    table_rows: int

    def codes(self, name: str) -> np.ndarray:
        """Numbers the distinct values of a column of single values from 0. Numbers keep their order."""
        feature = self.slots.by_name[name]
        slot = self.slots[name].start
        if feature.kind == "bytes":
            values = self.rows.text(slot).dictionary_encode().indices.to_numpy()
        elif feature.kind == "int64":
            values = self.rows.ints[slot]
        else:
            values = self.rows.floats[slot]
        is_present = self.rows.present(self.slots, name)[0]
        codes = np.full(len(self.rows), MISSING)
        codes[is_present] = np.unique(values[is_present], return_inverse=True)[1]
        return codes

    def numbers(self, name: str) -> np.ndarray:
        """A column of single numbers as float64, with NaN for missing."""
        return self.rows.numbers(self.slots, name)[0]

    def texts(self, name: str, most: int) -> list[str]:
        """Up to `most` of a text column's distinct cells, none of them blank."""
        is_present = self.rows.present(self.slots, name)[0]
        cells = self.rows.text(self.slots[name].start).take(np.flatnonzero(is_present)).unique()
        chosen = cells.take(np.arange(0, len(cells), len(cells) // most + 1))
        texts = (cell.decode(errors="replace").strip() for cell in chosen.to_pylist())
        return [text for text in texts if text]

    def take(self, chosen: np.ndarray) -> "RowSample":
        return RowSample(self.rows.take(chosen), self.slots, self.table_rows)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place in their order. Equal values share the middle of their places."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def roughness(values: np.ndarray) -> float:
    """How much neighbours differ, as a share of how much any two values do: near 0 for a trend, and 1 for none."""
    if len(values) < 2 or not values.var():
        return 1.0
    return float(np.mean(np.diff(values) ** 2) / (2 * values.var()))
