"""A sample of a table's rows, in the table's order, and measures of a trend in it."""

from dataclasses import dataclass

import numpy as np

from .rows import Rows, Slots

MISSING = -1  # The code of a missing cell.


@dataclass(frozen=True)
class RowSample:
    """Sampled rows with their features. Its methods take columns of single values, and not vectors or lists."""

    rows: Rows
    slots: Slots
    table_rows: int  # How many rows the whole table has.

    def codes(self, name: str) -> np.ndarray:
        """For each row, the index of its value among the column's distinct ones, or `MISSING`.

        The codes of numbers are in the numbers' order.
        """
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
        """A column of numbers as float64, with NaN for missing."""
        return self.rows.numbers(self.slots, name)[0]

    def texts(self, name: str, limit: int) -> list[str]:
        """Up to `limit` of a text column's distinct cells, evenly spaced and stripped. None is blank."""
        is_present = self.rows.present(self.slots, name)[0]
        cells = self.rows.text(self.slots[name].start).take(np.flatnonzero(is_present)).unique()
        chosen = cells.take(np.arange(0, len(cells), len(cells) // limit + 1))
        texts = (cell.decode(errors="replace").strip() for cell in chosen.to_pylist())
        return [text for text in texts if text]

    def take(self, chosen: np.ndarray) -> "RowSample":
        """The rows at these indexes."""
        return RowSample(self.rows.take(chosen), self.slots, self.table_rows)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank, from 0.5. Equal values share their average rank.

    This is `scipy.stats.rankdata(values) - 0.5`, but importing scipy.stats would add half a second to a conversion.
    """
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def roughness(values: np.ndarray) -> float:
    """How much neighbours differ, as a share of how much any two values do: near 0 for a trend, and 1 for none.

    It is half of von Neumann's ratio.
    """
    if len(values) < 2 or not values.var():
        return 1.0
    return float(np.mean(np.diff(values) ** 2) / (2 * values.var()))
