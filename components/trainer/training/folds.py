"""The train and eval rows as one table in memory, dealt into folds."""

import numpy as np

from ...feeding.blocks import whole_matrix
from ...formats.blocks import BlocksMetadata
from .row_hashes import row_hashes

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing.
_MAX_EXPECTED_BY_CHANCE = 0.05  # Equal rows count as copies if chance would give fewer such rows than this.


def pooled_rows(blocks: BlocksMetadata, has_weight: bool) -> tuple[np.ndarray, np.ndarray]:
    """The train and eval rows in random order, and for each an integer that, modulo the fold count, is its fold."""
    matrix = np.concatenate([whole_matrix(blocks, name) for name in ("train", "eval") if blocks.rows_in(name)])
    labels_start = sum(blocks.widths[:2])
    labels_end = sum(blocks.widths) - int(has_weight)
    keys = fold_keys(matrix[:, :labels_start], matrix[:, labels_start:labels_end])
    order = np.argsort(keys, kind="stable")
    return matrix[order], (keys[order] >> np.uint64(16)).astype(np.uint32).astype(np.int64)


def fold_keys(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A pseudo-random uint64 for each row, from which its fold follows.

    The keys depend on the table's values alone, so a model that starts from an earlier one leaves out the same rows.
    Copies of a row share a key, or a member would be scored on a row that it has learned. Rows that are equal by
    chance, as with a few categories, get a key each: a member that left them all out would never see such inputs.
    Equal inputs that occur with several labels count as equal by chance.
    """
    hashes = row_hashes(inputs, labels)
    order = np.argsort(hashes, kind="stable")
    occurrence = np.empty(len(order), np.uint64)  # 0 for the first of some equal rows, 1 for the second, and so on.
    occurrence[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    repeated = np.flatnonzero(occurrence)

    _, input_groups = np.unique(row_hashes(inputs), return_inverse=True)
    labels_per_group = np.bincount(input_groups, occurrence == 0)
    has_one_label = labels_per_group[input_groups[repeated]] <= 1
    is_copy = has_one_label & (_expected_by_chance(inputs, repeated) < _MAX_EXPECTED_BY_CHANCE)
    occurrence[repeated[is_copy]] = 0

    keys = hashes + occurrence
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(32))) * _HASH_MULTIPLIER
    return keys


def _expected_by_chance(inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the `rows`, how many would have its inputs if the columns were independent.

    It stops early, with upper bounds, once all are below `_MAX_EXPECTED_BY_CHANCE`.
    """
    expected = np.full(len(rows), float(len(inputs)))
    for column in inputs.T:
        if (expected < _MAX_EXPECTED_BY_CHANCE).all():
            break
        _, value_indexes, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= counts[value_indexes[rows]] / len(inputs)
    return expected
