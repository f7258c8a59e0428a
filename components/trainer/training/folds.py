"""The train and eval rows as one table in memory, dealt into folds."""

import numpy as np

from ...formats.blocks import BlocksMetadata
from ..post_training.duplicate_leakage import row_hashes
from .inputs import whole_matrix

_MIXER, _RARE_CHANCE = np.uint64(0x9E3779B97F4A7C15), 0.05


def pooled_rows(blocks: BlocksMetadata, has_weight: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows in random order, and for each a number that gives its fold, modulo the count of folds."""
    matrix = np.concatenate([whole_matrix(blocks, name) for name in ("train", "eval") if blocks.rows_in(name)])
    inputs, end = sum(blocks.widths[:2]), sum(blocks.widths)
    keys = fold_keys(matrix[:, :inputs], matrix[:, inputs : end - has_weight])
    shuffled = np.argsort(keys, kind="stable")
    return matrix[shuffled], (keys[shuffled] >> np.uint64(16)).astype(np.uint32).astype(np.int64)


def fold_keys(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """They follow from the table's values alone, so a model that starts from an earlier one leaves out the same rows.

    Copies of a row share a key, or a member would be judged on a row that it has learned. Rows that are equal by
    chance, as with a few categories, get a key each: without them all, a member would not know their kind. Inputs
    that come with several labels count as such a kind.
    """
    kinds, hashes = np.unique(row_hashes(inputs), return_inverse=True)[1], row_hashes(inputs, labels)
    order = np.argsort(hashes, kind="stable")
    ordinals = np.empty(len(order), np.uint64)
    ordinals[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    repeats = np.flatnonzero(ordinals)
    chance = np.full(len(repeats), float(len(inputs)))  # How many such rows luck would give.
    for column in inputs.T:
        if (chance >= _RARE_CHANCE).any():
            _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
            chance *= counts[places[repeats]] / len(inputs)
    has_several_labels = np.bincount(kinds, ordinals == 0)[kinds[repeats]] > 1
    ordinals[repeats[(chance < _RARE_CHANCE) & ~has_several_labels]] = 0
    keys = hashes + ordinals
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(32)) * _MIXER
    return keys


def out_of_fold(by_member: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
    """Each row's mean answer among the members that left it out. `by_member` is (rows, members, outputs)."""
    left_out = (np.arange(by_member.shape[1]) % count == folds[:, None])[:, :, None]
    return ((by_member * left_out).sum(axis=1) / left_out.sum(axis=1)).astype(np.float32)
