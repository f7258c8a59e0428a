"""The arithmetic that turns raw values into `numbers`, written once for TensorFlow and for NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...formats.preprocessing import NumericInput


class Scaling:
    """For numbers that go through the same operations: all take a logarithm, or mark what is missing, or neither."""

    def __init__(self, numbers: Mapping[int, NumericInput], first: Mapping[str, int]) -> None:
        self.outputs, own = list(numbers), list(numbers.values())  # Their places among all the numbers.
        self.inputs = [first[number.feature] + number.element for number in own]
        self._method = own[0].method
        self._fills, self._means, self._scales = np.array([(one.fill, one.mean, one.scale) for one in own]).T[..., None]
        self._bounds = np.array([(-np.inf, np.inf) if one.low is None else (one.low, one.high) for one in own])

    def apply(self, values: Any, library: Any) -> Any:
        """`values` is float64, with the shape (inputs, rows). `library` has NumPy's functions for them."""
        if self._method == "is_missing":
            return library.where(library.isfinite(values), np.float64(0), np.float64(1))
        values = library.where(library.isfinite(values), values, self._fills)
        if self._method == "log":
            values = library.sign(values) * library.log1p(abs(values))
        values -= self._means
        values /= self._scales
        if np.isfinite(self._bounds).any():
            values = library.minimum(library.maximum(values, self._bounds[:, :1]), self._bounds[:, 1:])
        return values


def scalings_of(numbers: Sequence[NumericInput], first: Mapping[str, int]) -> list[Scaling]:
    """`first` has each feature's first row in the matrix of raw values."""
    by_way: dict[str, dict[int, NumericInput]] = {}
    for at, number in enumerate(numbers):
        by_way.setdefault(number.method if number.method in ("log", "is_missing") else "", {})[at] = number
    return [Scaling(own, first) for own in by_way.values()]
