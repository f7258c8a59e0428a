"""Pairs of categories that say more together than apart, such as a store and a department. Each gets an embedding."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import FIRST_VALUE_ROW, CategoricalInput

FeatureCross = tuple[int, int]  # Two indexes among the categories.

_MAX_CROSS_ROWS = 60_000  # The embedding rows that all crosses may add.
_MIN_SAMPLE_ROWS_PER_CROSS_ROW = 3  # On average, so that an embedding row has some data to learn from.
_MAX_CANDIDATES = 16  # Only pairs among so many categories are tried, as the pairs grow with the square.
_MAX_OUTPUTS = 12  # Of more classes, only so many are looked at.
_MIN_GAIN = 0.004  # The share of the squared residuals that a cross must explain.
_MIN_STANDARD_ERRORS = 3.5  # By so many its gain must be above chance.
_PRIOR_ROWS = 8  # A group's mean is shrunk as if it had so many more rows with a residual of 0.


def _size(category: CategoricalInput) -> int:
    """The category's embedding rows, with those for unknown and missing."""
    return category.size + FIRST_VALUE_ROW


def embedding_row_count(categories: Sequence[CategoricalInput], crosses: Sequence[FeatureCross]) -> int:
    """The rows of the embedding that the categories and then the crosses share."""
    cross_rows = sum(_size(categories[first]) * _size(categories[second]) for first, second in crosses)
    return sum(map(_size, categories)) + cross_rows


class CrossRows(NamedTuple):
    """A cross's embedding row is its `first` category's row × its stride + its `second` category's row + its shift."""

    firsts: np.ndarray  # Each of these has an int32 for each cross.
    seconds: np.ndarray
    strides: np.ndarray
    shifts: np.ndarray

    def appended_to(self, rows: np.ndarray) -> np.ndarray:
        """The categories' embedding rows, shaped (rows, categories), followed by those of the crosses."""
        rows = rows.astype(np.int32)
        return np.c_[rows, rows[:, self.firsts] * self.strides + rows[:, self.seconds] + self.shifts]


def cross_rows(categories: Sequence[CategoricalInput], crosses: Sequence[FeatureCross]) -> CrossRows:
    """Gives each cross the embedding rows after those of the categories and of the crosses before it."""
    columns = np.zeros((len(CrossRows._fields), len(crosses)), np.int32)
    for index, (first, second) in enumerate(crosses):
        stride = _size(categories[second])
        shift = embedding_row_count(categories, crosses[:index])
        shift -= stride * categories[first].first_row + categories[second].first_row
        columns[:, index] = (first, second, stride, shift)
    return CrossRows(*columns)


def choose_crosses(
    categories: Sequence[CategoricalInput], rows: np.ndarray, targets: np.ndarray, max_crosses: int
) -> tuple[FeatureCross, ...]:
    """Greedily picks the crosses that best predict what the categories alone and the earlier crosses leave over.

    `rows` has a sample's embedding rows, with the shape (rows, categories), and `targets` the shape (rows, outputs).
    """
    codes = (rows - [category.first_row for category in categories]).T.astype(np.intp, order="C")
    residuals = (targets - targets.mean(axis=0)).T[:_MAX_OUTPUTS].astype(np.float64, order="C")
    strengths = [_leave_one_out(groups, residuals)[1] for groups in codes]
    for _ in range(2):  # Two rounds of backfitting take out each category's own effect.
        for groups in codes:
            residuals -= _group_means(groups, residuals)

    def groups_of(cross: FeatureCross) -> np.ndarray:
        first, second = cross
        return codes[first] * _size(categories[second]) + codes[second]

    strongest = np.sort(np.argsort(strengths, kind="stable")[::-1][:_MAX_CANDIDATES]).tolist()
    candidates = []
    for first, second in itertools.combinations(strongest, 2):
        if categories[first].feature != categories[second].feature:
            candidates.append((first, second))
    chosen: list[FeatureCross] = []
    while len(chosen) < max_crosses:
        affordable = [cross for cross in candidates if _is_affordable(categories, [*chosen, cross], len(rows))]
        gains = {cross: _gain(groups_of(cross), residuals) for cross in affordable}
        candidates = [cross for cross, gain in gains.items() if gain > _MIN_GAIN]
        if not candidates:
            break
        best = max(candidates, key=gains.__getitem__)
        chosen.append(best)
        candidates.remove(best)
        residuals -= _group_means(groups_of(best), residuals)
    return tuple(chosen)


def _group_means(groups: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """For each row, the mean residual of its group. `residuals` and the result have the shape (outputs, rows)."""
    counts = np.bincount(groups).clip(1)
    return np.array([(np.bincount(groups, output) / counts)[groups] for output in residuals])


def _leave_one_out(groups: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Estimates each row's residuals by the shrunk mean of the other rows of its group, from the groups' sums alone.

    Returns each group's sum of estimates times residuals, and the sum of all squared estimates.
    """
    counts = np.bincount(groups)
    squared_sums = sum(np.bincount(groups, output) ** 2 for output in residuals)
    squares = np.bincount(groups, np.einsum("or,or->r", residuals, residuals))
    divisors = counts - 1 + _PRIOR_ROWS
    squared_estimates = ((counts - 2) * squared_sums + squares) / divisors**2
    return (squared_sums - squares) / divisors, squared_estimates.sum()


def _gain(groups: np.ndarray, residuals: np.ndarray) -> float:
    """The share of the squared residuals that the rows' groups explain, or 0 if that is within chance."""
    products, squared_estimates = _leave_one_out(groups, residuals)
    if products.sum() <= _MIN_STANDARD_ERRORS * np.sqrt(np.square(products).sum()):
        return 0.0
    return products.sum() ** 2 / squared_estimates / np.vdot(residuals, residuals)


def _is_affordable(categories: Sequence[CategoricalInput], crosses: Sequence[FeatureCross], sample_rows: int) -> bool:
    """Whether the crosses add few enough embedding rows, and a float32 holds the last one's shift exactly."""
    total_rows = embedding_row_count(categories, crosses)
    first, second = (categories[index] for index in crosses[-1])
    largest_value = _size(second) * (first.first_row + _size(first)) + total_rows
    added_rows = total_rows - embedding_row_count(categories, ())
    return largest_value < 2**24 and added_rows <= min(_MAX_CROSS_ROWS, sample_rows / _MIN_SAMPLE_ROWS_PER_CROSS_ROW)
