"""Grows one symmetric tree: all nodes of a level ask the same question, so a row's leaf is the bits of its answers."""

from typing import NamedTuple

import numpy as np

from ...system.private.numba_parts import inlined

MOST_BINS = 192
PENALTY = 2.0  # Added to each leaf's curvature, which pulls the leaves of few rows towards 0.


class LevelCandidates(NamedTuple):
    """What one level is chosen among."""

    columns: np.ndarray
    luck: np.ndarray  # Added to each one's gain, so that the trees differ where the columns are about as good.


@inlined
def _add_gains(
    codes: np.ndarray, rows: np.ndarray, slopes: np.ndarray, leaves: np.ndarray, sums: np.ndarray, gains: np.ndarray
) -> None:
    """Adds, for each bin, how much the loss would fall if every leaf were split after it."""
    bins = np.uint32(len(gains))
    for at in range(len(sums)):
        sums[at, 0] = sums[at, 1] = 0
    for at in range(len(rows)):
        cell = np.uint32(leaves[at] * bins + codes[rows[at]])
        sums[cell, 0] += slopes[at, 0]
        sums[cell, 1] += slopes[at, 1]
    penalty = np.float32(PENALTY)
    for start in range(0, len(sums), bins):
        own = sums[start : start + bins]
        gradient = curvature = np.float32(0)
        for at in range(bins):
            gradient, curvature = gradient + own[at, 0], curvature + own[at, 1]
            own[at, 0], own[at, 1] = gradient, curvature
        if curvature:
            for at in range(bins):
                left, right = own[at, 0], gradient - own[at, 0]
                gains[at] += left * left / (own[at, 1] + penalty) + right * right / (curvature - own[at, 1] + penalty)


@inlined
def _best_split(
    codes: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
    slopes: np.ndarray,
    leaves: np.ndarray,
    count: int,
    level: LevelCandidates,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int]:
    best, found = -np.inf, (0, 0)
    for at, column in enumerate(level.columns):
        sums, gains = scratch[0][: count * bins[column]], scratch[1][: bins[column]]
        for cut in range(len(gains)):
            gains[cut] = 0
        for output in range(len(slopes)):
            _add_gains(codes[column], rows, slopes[output], leaves, sums, gains)
        for cut in range(len(gains) - 1):
            if gains[cut] + level.luck[at] > best:
                best, found = gains[cut] + level.luck[at], (column, cut)
    return found


def grow_tree(
    codes: np.ndarray, bins: np.ndarray, rows: np.ndarray, slopes: np.ndarray, levels: list[LevelCandidates]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each level's column and the last bin that goes left, and the leaf of every row of `codes`.

    `codes` has each row's bin, as uint8 with the shape (columns, all rows), and `bins` each column's count, at least 2.
    The splits are chosen on `rows`, whose gradients and curvatures are `slopes`, with the shape (outputs, rows, 2).
    """
    scratch = np.empty((MOST_BINS << len(levels) - 1, 2), np.float32), np.empty(MOST_BINS, np.float32)
    leaves, splits = np.zeros(codes.shape[1], np.uint8), []
    for depth, level in enumerate(levels):
        splits.append(split := _best_split(codes, bins, rows, slopes, leaves.take(rows), 1 << depth, level, scratch))
        leaves += (codes[split[0]] > split[1]).view(np.uint8) * np.uint8(1 << depth)
    return np.array(splits), leaves
