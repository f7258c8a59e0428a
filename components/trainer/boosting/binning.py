"""Prepares the columns that trees split on: target encodings for the categories, and bin edges for every column."""

from dataclasses import dataclass

import numpy as np

from .losses import LabelLoss, PinballLoss

FEW_VALUES = 16  # A category with up to so many values is target-encoded from all the training rows.
_PRIOR_ROWS = 2  # A category's mean is shrunk as if it had so many more rows at the overall mean.
# How far from one known value to the next an edge lies. Any share that is near a half, and is no simple fraction, would
# do: on a grid a new value may lie at such a fraction, and the last bit of its rounding would then decide its side.
_EDGE_POSITION = 0.4859


@dataclass(frozen=True)
class BoostingTable:
    """The rows that trees learn from."""

    numbers: np.ndarray  # With the shape (rows, numbers).
    category_rows: np.ndarray  # Rows of the embedding, with the shape (rows, categories).
    embedding_rows: int
    weights: np.ndarray
    loss: LabelLoss | PinballLoss


def target_encode(
    table: BoostingTable, train_rows: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Encodes each category by how far its mean target among the `train_rows` is from the overall mean.

    Returns the encodings with the shape (embedding rows, outputs), and all rows' with (categories × outputs, rows).
    A row's own label in its encoding would look like a strong signal. So where a category has many values, each
    training row's encoding comes only from the rows before it in a random order.
    """
    weights = table.weights[train_rows, None]
    targets = table.loss.targets.T[train_rows]
    overall_mean = np.average(targets, 0, table.weights[train_rows] + 1e-9)
    # Here and in all the sums, the first column has the weight and the others the weighted deviations.
    terms = np.c_[weights, weights * (targets - overall_mean)]
    sums = np.zeros((table.embedding_rows, terms.shape[1]))
    columns = []
    for values in table.category_rows.T:
        train_values = values[train_rows]
        order = random.permutation(len(train_rows))
        order = order[np.argsort(train_values[order], kind="stable")]
        distinct, starts, counts = np.unique(train_values[order], return_index=True, return_counts=True)
        running = np.cumsum(np.r_[np.zeros_like(sums[:1]), terms[order]], axis=0)
        sums[distinct] = running[starts + counts] - running[starts]
        row_sums = sums[values]
        if len(distinct) > FEW_VALUES:
            row_sums[train_rows[order]] = running[:-1] - np.repeat(running[starts], counts, axis=0)
        columns += list(_shrunk_means(row_sums).T)
    return _shrunk_means(sums).astype(np.float32), np.array(columns, np.float32).reshape(-1, len(table.weights))


def _shrunk_means(sums: np.ndarray) -> np.ndarray:
    return sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS)


def bin_edges(values: np.ndarray, max_bins: int) -> np.ndarray:
    """Rising float32 edges near the quantiles of `values`, each between two of them. A constant column has none."""
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    quantiles = distinct
    if len(distinct) > max_bins:
        quantiles = np.unique(ordered[np.arange(1, max_bins) * len(ordered) // max_bins])
    indexes = np.searchsorted(distinct, quantiles[quantiles < distinct[-1]])
    below = distinct[indexes].astype(float)
    above = distinct[indexes + 1].astype(float)
    return (below + _EDGE_POSITION * (above - below)).astype(np.float32)
