"""Finds a number that nearly is the label, such as its value a year before. The model then learns only the residual.

Neither trees nor bins can follow such a number beyond the values that they have seen, and a straight line can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import NumericInput

_MIN_R2 = 0.9  # The line must leave at most a tenth of the label's variance for the model to learn.
# A number that is often missing is measured only on the rows that have it, and needs this many of them.
_MIN_ROWS = 500
_MIN_ROWS_DIVISOR = 10  # It also needs one in so many of all the rows.


class ResidualOffset(NamedTuple):
    """A line through one number, which is added to the model's output."""

    column: int  # Among the numbers.
    slope: float  # Of the label's z-score on that number.

    def kernel(self, number_count: int) -> np.ndarray:
        """The float32 matrix of the shape (numbers, 1) that turns the numbers into the offset."""
        return np.eye(number_count, 1, -self.column, np.float32) * np.float32(self.slope)


def choose_residual_offset(
    numbers: Sequence[NumericInput], values: np.ndarray, targets: np.ndarray
) -> ResidualOffset | None:
    """The least-squares line through the z-scored number that explains the label best, if its R² is high enough.

    `values` has the shape (rows, numbers), and `targets` has the label's z-score for each row.
    """
    missing_flags = {}
    for column, number in enumerate(numbers):
        if number.method == "is_missing":
            missing_flags[number.feature, number.element] = column

    best_r2 = _MIN_R2
    best = None
    for column, number in enumerate(numbers):
        is_present = np.ones(len(values), bool)
        if (number.feature, number.element) in missing_flags:
            is_present = values[:, missing_flags[number.feature, number.element]] == 0
        if number.method != "z_score" or is_present.sum() < max(_MIN_ROWS, len(values) / _MIN_ROWS_DIVISOR):
            continue
        (variance, covariance), (_, label_variance) = np.cov(values[is_present, column], targets[is_present])
        if covariance**2 > best_r2 * variance * label_variance:
            best_r2 = covariance**2 / (variance * label_variance)
            best = ResidualOffset(column, float(covariance / variance))
    return best
