"""Gradient boosting on rows in memory, as one more member of the ensemble. Held-out rows choose the number of trees."""

import itertools
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ...system import events
from ...system.devices import available_cores
from ..interruption import deferred_interrupts
from .binning import FEW_VALUES, BoostingTable, bin_edges, target_encode
from .trees import L2_PENALTY, MAX_BINS, LevelCandidates, grow_tree

# These are the trees' hyperparameters. No rule gives their exact values, and changing any of them changes the weights.
_DEPTHS = (4, 8, 6)  # In turn: shallow trees find plain effects, and deep ones local. 8 bits fill a leaf's byte.
_ROW_SHARE = 0.7  # Of the training rows, drawn for each tree to choose its splits on.
_MAX_SPLITTING_ROWS = 60_000  # It bounds the time of one tree.
_COLUMN_SHARE = 0.8  # Of the columns, drawn for each level.
_MAX_COLUMNS = 100  # Of more, a few quick trees first select so many.
_SELECTION_TREES = 60
_SELECTION_RATE = 0.2
_GAIN_NOISE = 0.5  # The deviation of the noise on a first split's gain, as a multiple of a useless split's gain.
_SHRINKAGE = 0.3  # In squared standard errors: a leaf that differs from its parent by this much keeps half of that.
_TREES_PER_ROUND = 20  # The held-out loss is measured after each round.
# Boosting stops at `_PATIENCE_FACTOR` times the best number of trees, plus `_PATIENCE_TREES`.
_PATIENCE_FACTOR = 1.25
_PATIENCE_TREES = 60
_REFIT_FACTOR = 1.25  # A forest on all the rows bears more trees than one that left a fold out.


@dataclass(frozen=True)
class Forest:
    """Trained trees. Their columns are the numbers, then for each category and each output its entry in `means`."""

    means: np.ndarray  # The target encodings, with the shape (embedding rows, outputs).
    splits: list[list[tuple[int, float]]]  # For each tree and level, a column and the value above which a bit is set.
    leaves: list[np.ndarray]  # For each tree, with the shape (leaves, outputs). They add up to z-scores or logits.


def boost(
    table: BoostingTable, folds: np.ndarray, max_trees: int, seed: int, known_share: float = 0.0
) -> tuple[Forest, np.ndarray] | None:
    """The forest, and the out-of-fold z-scores or logits of the rows that have a fold. None if no column varies.

    `folds` has each row's fold, or -1 if it is never held out. If all rows have a fold, the forest that is returned
    is a further one, grown on them all. `known_share` of the new rows are expected to be copies of the table's, which
    more trees predict better than held-out rows can show.
    """
    held_out = np.flatnonzero(folds >= 0)
    fold_numbers, fold_indexes = np.unique(folds[held_out], return_inverse=True)
    training_sets = [np.flatnonzero(folds != fold) for fold in fold_numbers]
    refits = len(held_out) == len(folds)
    if refits:
        training_sets.append(np.arange(len(folds)))
    rate = _learning_rate(len(folds), max_trees)
    columns = _select_columns(table, training_sets[0], seed)

    def make_booster(index: int) -> _Booster:
        return _Booster(table, training_sets[index], rate, [seed, index], columns)

    with ThreadPoolExecutor(available_cores()) as threads, deferred_interrupts() as check_interrupt:
        boosters = list(threads.map(make_booster, range(len(training_sets))))
        if not all(booster.edges for booster in boosters):
            return None
        best_loss = math.inf
        best_count = 0
        best_predictions = np.empty(0)
        count = 0
        while count < min(max_trees, _PATIENCE_FACTOR * best_count + _PATIENCE_TREES):
            added = min(_TREES_PER_ROUND, max_trees - count)
            list(threads.map(_Booster.add_trees, boosters, itertools.repeat(added)))
            count += added
            by_fold = np.stack([booster.predictions for booster in boosters[: len(fold_numbers)]])
            predictions = by_fold[fold_indexes, :, held_out]
            loss = (1 - known_share) * _total_loss(table, predictions, held_out)
            if known_share:
                loss += known_share * _total_loss(table, boosters[-1].predictions.T[held_out], held_out)
            if loss < best_loss:
                best_loss = loss
                best_count = count
                best_predictions = predictions
            check_interrupt()
            events.emit(events.Progress("Boosting", count, max_trees, "trees"))
    if refits:
        best_count = min(max_trees, round(best_count * _REFIT_FACTOR))
    return boosters[-1].forest(best_count), best_predictions


def _learning_rate(rows: int, max_trees: int) -> float:
    """0.05, or on a larger table up to 0.3, so that the fewer trees it can afford still go as far as 1,500 would."""
    if rows <= 2000:
        return 0.05
    return min(0.3, max(0.05, 75 / max_trees))


def _select_columns(table: BoostingTable, train_rows: np.ndarray, seed: int) -> Iterable[int]:
    """All the columns, or of over `_MAX_COLUMNS` those that quick trees split on earliest and nearest the root."""
    all_columns = range(table.numbers.shape[1] + table.category_rows.shape[1] * len(table.loss.initial))
    if len(all_columns) <= _MAX_COLUMNS:
        return all_columns
    booster = _Booster(table, train_rows, _SELECTION_RATE, [seed], all_columns)
    if not booster.edges:
        return []
    booster.add_trees(_SELECTION_TREES)
    scores = dict.fromkeys(booster.edges, 0.0)
    for tree, splits in enumerate(booster.forest(_SELECTION_TREES).splits):
        for depth, (column, _) in enumerate(splits):
            scores[column] += 0.97**tree / (1 + depth)
    best = sorted(scores, key=lambda column: -scores[column])[:_MAX_COLUMNS]
    return sorted(best)


class _Booster:
    """Grows trees on the `train_rows`, and keeps its predictions for every row, with the shape (outputs, rows)."""

    def __init__(
        self, table: BoostingTable, train_rows: np.ndarray, rate: float, seed: list[int], columns: Iterable[int]
    ) -> None:
        self._loss = table.loss
        self._train_rows = train_rows.astype(np.uint32)
        self._rate = rate
        self._random = np.random.default_rng(seed)
        self._means, encoded = target_encode(table, train_rows, self._random)
        values = [*table.numbers.T, *encoded]
        self.edges: dict[int, np.ndarray] = {}  # For each of the `columns` that varies.
        for column in columns:
            # Fine bins of a target encoding would only single out the categories.
            max_bins = MAX_BINS if column < table.numbers.shape[1] else FEW_VALUES
            edges = bin_edges(values[column][train_rows], max_bins)
            if len(edges):
                self.edges[column] = edges
        codes = [np.searchsorted(edges, values[column]) for column, edges in self.edges.items()]
        self._codes = np.array(codes, np.uint8)
        self._bin_counts = np.array([len(edges) + 1 for edges in self.edges.values()], np.int64)
        self._weights = np.zeros(len(table.weights), np.float32)  # Those of held-out rows stay 0.
        self._weights[train_rows] = table.weights[train_rows]
        self._splits: list[np.ndarray] = []
        self._leaves: list[np.ndarray] = []
        self.predictions = np.repeat(table.loss.initial[:, None], len(table.weights), axis=1)

    def add_trees(self, count: int) -> None:
        row_share = min(_ROW_SHARE, _MAX_SPLITTING_ROWS / len(self._train_rows))
        for _ in range(count):
            gradients, hessians = (values * self._weights for values in self._loss.derivatives(self.predictions))
            useless_gain = float(np.square(gradients).sum() / (hessians.sum() + 1e-9))  # What a split gains by chance.
            levels = self._draw_levels(useless_gain)
            rows = self._train_rows[self._random.random(len(self._train_rows), np.float32) < row_share]
            derivatives = np.stack([gradients.take(rows, axis=1), hessians.take(rows, axis=1)], axis=2)
            splits, row_leaves = grow_tree(self._codes, self._bin_counts, rows, derivatives, levels)

            row_leaves = row_leaves.astype(np.intp)
            leaf_count = 1 << len(levels)
            gradient_sums = [np.bincount(row_leaves, output, leaf_count) for output in gradients]
            hessian_sums = [np.bincount(row_leaves, output, leaf_count) for output in hessians]
            values = _leaf_values(np.array([gradient_sums, hessian_sums]), useless_gain)
            values = (self._rate * values).astype(np.float32)
            self.predictions += values.take(row_leaves, axis=1)
            self._splits.append(splits)
            self._leaves.append(values.T)

    def _draw_levels(self, useless_gain: float) -> list[LevelCandidates]:
        """Draws the candidate columns and their noise for each level of the next tree."""
        max_depth = max(2, round(math.log2(len(self._train_rows))) - 3)  # A leaf has about 8 rows or more on average.
        depth = min(_DEPTHS[len(self._splits) % len(_DEPTHS)], max_depth)
        column_count = len(self._bin_counts)
        candidate_count = min(math.ceil(_COLUMN_SHARE * column_count), _MAX_COLUMNS)
        levels = []
        for level in range(depth):
            columns = self._random.permutation(column_count)[:candidate_count]
            # A level's gain is a sum over 2^level leaves, so its chance variation grows with the root of that.
            noise = self._random.normal(0, _GAIN_NOISE * useless_gain * 2 ** (level / 2), candidate_count)
            levels.append(LevelCandidates(columns, noise))
        return levels

    def forest(self, count: int) -> Forest:
        """The first `count` trees, with the initial prediction added to the first one's leaves."""
        columns = list(self.edges)
        splits = []
        for levels in self._splits[:count]:
            splits.append([(columns[index], float(self.edges[columns[index]][cut])) for index, cut in levels])
        return Forest(self._means, splits, [self._leaves[0] + self._loss.initial, *self._leaves[1:count]])


def _leaf_values(sums: np.ndarray, useless_gain: float) -> np.ndarray:
    """Newton steps from the root down, in which a node leaves its parent's value only as far as its rows show cause.

    `sums` has the gradients and the Hessians, with the shape (2, outputs, leaves). The result is (outputs, leaves).
    """
    values = np.zeros((sums.shape[1], 1))
    while values.shape[1] < sums.shape[2]:
        values = np.concatenate([values, values], axis=1)  # Each child starts from its parent's value.
        gradients, hessians = sums.reshape(2, len(values), -1, values.shape[1]).sum(axis=2)
        remaining = gradients - values * hessians
        step = remaining / (hessians + L2_PENALTY)
        gain = remaining * step
        values = values + step * gain / (gain + _SHRINKAGE * useless_gain + 1e-30)
    return values


def _total_loss(table: BoostingTable, predictions: np.ndarray, rows: np.ndarray) -> float:
    """The weighted loss of `predictions`, shaped (rows, outputs), for these `rows`."""
    return float(table.loss.row_losses(predictions.T.astype(np.float64), rows) @ table.weights[rows])
