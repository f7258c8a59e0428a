"""Counts, for each column, the values that are missing, unknown to the model or far outside training's range."""

from collections import Counter

import numpy as np

from ...components.formats.preprocessing import Preprocessing
from ...components.models.expectations import expectations
from ...components.models.given_rows import Columns

KINDS = ("missing", "unknown", "out_of_range")


class ColumnCounts:
    """Since a version was loaded. `counts` is by column and kind, where the kind `all` counts every value."""

    def __init__(self, fitted: Preprocessing) -> None:
        self._expected = {one.feature.name: one for one in expectations(fitted, {})}
        self._known = {
            name: {b"", *(str(value).encode() for value in one.vocabulary.values)}
            for name, one in self._expected.items()
            if one.vocabulary and not one.form
        }
        self.counts = Counter({(name, kind): 0 for name in self._expected for kind in ("all", *KINDS)})

    def add(self, columns: Columns) -> None:
        for name in self._expected.keys() & columns.keys():
            values, expected = columns[name].reshape(len(columns[name]), -1), self._expected[name]
            self.counts[name, "all"] += values.size
            if values.dtype == object:
                cells = [cell.strip() for cell in values.ravel()]
                self.counts[name, "missing"] += cells.count(b"")
                if known := self._known.get(name):
                    self.counts[name, "unknown"] += sum(cell not in known for cell in cells)
                if expected.feature.type != "date":
                    continue
                values = _seconds([cell for cell in cells if cell])[:, None]
            else:
                self.counts[name, "missing"] += (missing := int(np.count_nonzero(~np.isfinite(values))))
                if expected.vocabulary:
                    known_rows = np.isin(values, np.array(expected.vocabulary.values, values.dtype))
                    self.counts[name, "unknown"] += values.size - missing - int(np.count_nonzero(known_rows))
            if expected.range:
                low, high = expected.range.far
                self.counts[name, "out_of_range"] += int(np.count_nonzero((values < low) | (values > high)))


def _seconds(dates: list[bytes]) -> np.ndarray:
    """Of their days' starts. The graph takes the 30th of February for a day in March, and NumPy would refuse it."""
    months = np.array([date[:7] for date in dates], "datetime64[s]").astype(float)
    return months + 86_400 * np.array([int(date[8:10]) - 1 for date in dates])
