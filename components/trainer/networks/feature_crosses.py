"""Pairs of categories that say more together than apart, such as a store and a department. Each gets an embedding."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...formats.preprocessing import FIRST_VALUE_ROW, CategoricalInput

FeatureCross = tuple[int, int]  # Places among the categories.
_MOST_CELLS, _MOST_CANDIDATES, _ROWS_FOR_EACH_CELL = 60_000, 16, 3
_LEAST_GAIN, _LEAST_ERRORS, _PRIOR_ROWS = 0.004, 3.5, 8


def _size(category: CategoricalInput) -> int:
    return category.size + FIRST_VALUE_ROW


def embedding_row_count(categories: Sequence[CategoricalInput], pairs: Sequence[FeatureCross]) -> int:
    return sum(map(_size, categories)) + sum(_size(categories[one]) * _size(categories[other]) for one, other in pairs)


def cross_weights(
    categories: Sequence[CategoricalInput], pairs: Sequence[FeatureCross]
) -> tuple[np.ndarray, np.ndarray]:
    """A kernel and a bias that turn the categories' rows of the embedding into those rows and one for each pair."""
    kernel, bias = np.eye(len(categories), len(categories) + len(pairs)), np.zeros(len(categories) + len(pairs))
    for at, (one, other) in enumerate(pairs):
        column, step = len(categories) + at, _size(categories[other])
        kernel[one, column], kernel[other, column] = step, 1
        bias[column] = (
            embedding_row_count(categories, pairs[:at]) - step * categories[one].first_row - categories[other].first_row
        )
    return kernel, bias


def crosses_in(kernel: np.ndarray) -> tuple[FeatureCross, ...]:
    """The reverse of `crossing`."""
    return tuple((int(column.argmax()), int((column == 1).argmax())) for column in kernel.T[len(kernel) :])


def _effects(cells: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Each row's estimate from the other rows of its cell. `residuals` has the shape (outputs, rows)."""
    counts = np.bincount(cells)[cells]
    return np.array([(np.bincount(cells, own)[cells] - own) / (counts - 1 + _PRIOR_ROWS) for own in residuals])


def choose_crosses(
    categories: Sequence[CategoricalInput], rows: np.ndarray, targets: np.ndarray, most: int
) -> tuple[FeatureCross, ...]:
    """One after another, the pair that best predicts what the categories alone and the earlier pairs leave over."""
    codes = (rows - [category.first_row for category in categories]).T.astype(np.intp)
    residuals = (targets - targets.mean(axis=0)).T.astype(np.float64)
    merits = [np.square(_effects(own, residuals)).sum() for own in codes]
    for own in (*codes, *codes):
        residuals -= np.array([(np.bincount(own, one) / np.bincount(own).clip(1))[own] for one in residuals])
    candidates = np.sort(np.argsort(merits, kind="stable")[::-1][:_MOST_CANDIDATES]).tolist()

    def cells_of(pair: FeatureCross) -> np.ndarray:
        return codes[pair[0]] * _size(categories[pair[1]]) + codes[pair[1]]

    def gain_of(pair: FeatureCross) -> float:
        """The share of the squared residuals that it explains, if that is beyond chance."""
        effects = _effects(cells := cells_of(pair), residuals)
        products = np.bincount(cells, (effects * residuals).sum(axis=0))
        if products.sum() <= _LEAST_ERRORS * np.sqrt(np.square(products).sum()):
            return 0.0
        return products.sum() ** 2 / np.square(effects).sum() / np.square(residuals).sum()

    def fits(pairs: Sequence[FeatureCross]) -> bool:
        total, (one, other) = embedding_row_count(categories, pairs), (categories[at] for at in pairs[-1])
        is_exact = _size(other) * (one.first_row + _size(one)) + total < 2**24  # `crossing` computes in float32.
        return is_exact and total - embedding_row_count(categories, ()) <= min(
            _MOST_CELLS, len(rows) / _ROWS_FOR_EACH_CELL
        )

    left = [
        pair
        for pair in itertools.combinations(candidates, 2)
        if fits([pair]) and categories[pair[0]].feature != categories[pair[1]].feature
    ]
    chosen = list[FeatureCross]()
    while len(chosen) < most and (gains := {pair: gain for pair in left if (gain := gain_of(pair)) > _LEAST_GAIN}):
        chosen.append(best := max(gains, key=gains.__getitem__))
        cells = cells_of(best)
        residuals -= np.array([(np.bincount(cells, one) / np.bincount(cells).clip(1))[cells] for one in residuals])
        left = [pair for pair in gains if pair != best and fits([*chosen, pair])]
    return tuple(chosen)
