"""A number that nearly is the label, such as its value a year before. The model then learns only the difference.

Neither trees nor bins can follow such a number beyond the values that they have seen, and a straight line can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...formats.preprocessing import NumericInput

_LEAST_EXPLAINED, _LEAST_ROWS = 0.9, 500


class ResidualOffset(NamedTuple):
    place: int  # Among the numbers.
    slope: float  # Of the label's z-score on it.

    def kernel(self, count: int) -> np.ndarray:
        return np.eye(count, 1, -self.place, np.float32) * np.float32(self.slope)


def choose_residual_offset(
    numbers: Sequence[NumericInput], values: np.ndarray, targets: np.ndarray
) -> ResidualOffset | None:
    """Each number is judged on the rows that have it. `targets` has one z-score for each row of `values`."""
    flags = {(one.feature, one.element): at for at, one in enumerate(numbers) if one.method == "is_missing"}
    best, found = _LEAST_EXPLAINED, None
    for at, number in enumerate(numbers):
        flag = flags.get((number.feature, number.element))
        known = np.ones(len(values), bool) if flag is None else values[:, flag] == 0
        if number.method != "z_score" or known.sum() < max(_LEAST_ROWS, len(values) / 10):
            continue
        (own, both), (_, label) = np.cov(values[known, at], targets[known])
        if both**2 > best * own * label:
            best, found = both**2 / (own * label), ResidualOffset(at, float(both / own))
    return found
