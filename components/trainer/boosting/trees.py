"""Grows one symmetric (oblivious) tree: all nodes of a level make the same split, one bit of a row's leaf."""

from typing import NamedTuple

import numpy as np

from ...system.private.numba_parts import inlined

MAX_BINS = 192  # Of one column. A bin's index must fit in a byte.
L2_PENALTY = 2.0  # Added to each leaf's Hessian, which pulls the leaves of few rows towards 0.


class LevelCandidates(NamedTuple):
    """The columns among which one level's split is chosen."""

    columns: np.ndarray
    gain_noise: np.ndarray  # Added to each one's gain, so that the trees differ where the columns are about as good.


@inlined
def _add_gains(
    codes: np.ndarray,
    rows: np.ndarray,
    derivatives: np.ndarray,
    leaves: np.ndarray,
    histogram: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Adds to each bin's gain how much one output's loss would fall if every leaf were split after that bin.

    `codes` has one column's bins. `histogram` is scratch space with the shape (leaves × bins, 2).
    """
    bin_count = np.uint32(len(gains))
    for entry in range(len(histogram)):
        histogram[entry, 0] = histogram[entry, 1] = 0
    for index in range(len(rows)):
        cell = np.uint32(leaves[index] * bin_count + codes[rows[index]])
        histogram[cell, 0] += derivatives[index, 0]
        histogram[cell, 1] += derivatives[index, 1]
    penalty = np.float32(L2_PENALTY)
    for start in range(0, len(histogram), bin_count):
        cumulative = histogram[start : start + bin_count]  # One leaf's bins, which become running sums.
        gradient = hessian = np.float32(0)
        for cut in range(bin_count):
            gradient += cumulative[cut, 0]
            hessian += cumulative[cut, 1]
            cumulative[cut, 0] = gradient
            cumulative[cut, 1] = hessian
        if hessian:
            for cut in range(bin_count):
                left = cumulative[cut, 0]
                right = gradient - cumulative[cut, 0]
                left_gain = left * left / (cumulative[cut, 1] + penalty)
                right_gain = right * right / (hessian - cumulative[cut, 1] + penalty)
                gains[cut] += left_gain + right_gain


@inlined
def _best_split(
    codes: np.ndarray,
    bin_counts: np.ndarray,
    rows: np.ndarray,
    derivatives: np.ndarray,
    leaves: np.ndarray,
    leaf_count: int,
    candidates: LevelCandidates,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int]:
    """The candidate column and its last bin to go left that gain the most, summed over all leaves and outputs."""
    best_gain = -np.inf
    best_split = (0, 0)
    for index, column in enumerate(candidates.columns):
        histogram = scratch[0][: leaf_count * bin_counts[column]]
        gains = scratch[1][: bin_counts[column]]
        for cut in range(len(gains)):
            gains[cut] = 0
        for output in range(len(derivatives)):
            _add_gains(codes[column], rows, derivatives[output], leaves, histogram, gains)
        for cut in range(len(gains) - 1):
            gain = gains[cut] + candidates.gain_noise[index]
            if gain > best_gain:
                best_gain = gain
                best_split = (column, cut)
    return best_split


def grow_tree(
    codes: np.ndarray, bin_counts: np.ndarray, rows: np.ndarray, derivatives: np.ndarray, levels: list[LevelCandidates]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each level's column and the last bin that goes left, and the leaf of every row of `codes`.

    `codes` has each row's bin, as uint8 with the shape (columns, all rows). `bin_counts` has each column's number of
    bins, at least 2. The splits are chosen on `rows`, whose gradients and Hessians are `derivatives`, with the shape
    (outputs, rows, 2).
    """
    max_leaves_to_split = 1 << (len(levels) - 1)
    scratch = (np.empty((MAX_BINS * max_leaves_to_split, 2), np.float32), np.empty(MAX_BINS, np.float32))
    leaves = np.zeros(codes.shape[1], np.uint8)
    splits = []
    for depth, candidates in enumerate(levels):
        column, cut = _best_split(
            codes, bin_counts, rows, derivatives, leaves.take(rows), 1 << depth, candidates, scratch
        )
        splits.append((column, cut))
        leaves += (codes[column] > cut).view(np.uint8) * np.uint8(1 << depth)  # Sets the bit without a slow mask.
    return np.array(splits), leaves
