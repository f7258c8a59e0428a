"""The arithmetic that turns raw values into the model's `numbers`, written once for TensorFlow and for NumPy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..formats.preprocessing import NumericInput


class Scaling:
    """Scales numbers that go through the same operations: those of one special method, or all the plain ones.

    `numbers` are keyed by their index among all the model's numbers. `starts` has each feature's first row in the
    matrix of raw values.
    """

    def __init__(self, numbers: Mapping[int, NumericInput], starts: Mapping[str, int]) -> None:
        group = list(numbers.values())
        self.output_rows = list(numbers)
        self.input_rows = [starts[number.feature] + number.element for number in group]
        self._method = group[0].method
        self._fills = np.array([[number.fill] for number in group])
        self._means = np.array([[number.mean] for number in group])
        self._scales = np.array([[number.scale] for number in group])
        self._bounds = np.array([_bounds_of(number) for number in group])

    def apply(self, values: Any, library: Any) -> Any:
        """Scales the raw matrix's `input_rows`, as float64 with the shape (inputs, rows).

        `library` is NumPy, or has TensorFlow's functions under NumPy's names.
        """
        if self._method == "is_missing":
            return library.where(library.isfinite(values), np.float64(0), np.float64(1))
        if self._method != "offset":
            values = library.where(library.isfinite(values), values, self._fills)
        if self._method == "log":
            values = library.sign(values) * library.log1p(abs(values))
        values -= self._means
        values /= self._scales
        if np.isfinite(self._bounds).any():
            values = library.minimum(library.maximum(values, self._bounds[:, :1]), self._bounds[:, 1:])
        return values


def _bounds_of(number: NumericInput) -> tuple[float, float | None]:
    if number.low is None:
        return -np.inf, np.inf
    return number.low, number.high


def group_scalings(numbers: Sequence[NumericInput], starts: Mapping[str, int]) -> list[Scaling]:
    """Up to four scalings that cover all `numbers`. `starts` has each feature's first row among the raw values."""
    groups = defaultdict[str, dict[int, NumericInput]](dict)
    for index, number in enumerate(numbers):
        if number.method in ("log", "is_missing", "offset"):
            groups[number.method][index] = number
        else:
            groups["linear"][index] = number
    return [Scaling(group, starts) for group in groups.values()]
