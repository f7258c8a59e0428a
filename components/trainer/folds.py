"""The train and eval rows as one table in memory, dealt into folds."""

import numpy as np

from ..formats.blocks import Blocks
from .inputs import matrix_of
from .repeats import row_hashes

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def pooled_rows(blocks: Blocks, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in random order, and for each a number that gives its fold, modulo the count of folds.

    The number follows from the row's values, so a model that starts from an earlier one leaves out the same rows. Equal
    rows get different ones: if rows repeat here, so will those to come.
    """
    matrix = np.concatenate([matrix_of(blocks, name) for name in ("train", "eval") if blocks.rows_in(name)])
    order = np.argsort(hashes := row_hashes(matrix), kind="stable")
    ordered = hashes[order]
    keys = ordered + (np.arange(len(order)) - np.searchsorted(ordered, ordered) + seed).astype(np.uint64)
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(32)) * _MIXER
    shuffled = np.argsort(keys, kind="stable")
    return matrix[order[shuffled]], (keys[shuffled] >> np.uint64(16)).astype(np.uint32).astype(np.int64)


def out_of_fold(by_member: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean answer among the members that left it out. `by_member` is (rows, members, outputs)."""
    left_out = (np.arange(by_member.shape[1]) % count == folds[:, None])[:, :, None]
    return ((by_member * left_out).sum(axis=1) / left_out.sum(axis=1)).astype(np.float32)
