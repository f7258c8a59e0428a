"""Gradient boosting on rows in memory, as one more member of the ensemble. Held-out rows choose the number of trees."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...formats.preprocessing import FittedLabel
from ...metrics.baseline import baseline_outputs
from ...system import events
from ...system.devices import available_cores
from ..interruption import deferred_interrupts
from .trees import MOST_BINS, PENALTY, LevelCandidates, grow_tree

_DEPTHS = (4, 8, 6)  # In turn. Shallow trees find the plain effects, and deep ones the local.
_ROW_SHARE, _COLUMN_SHARE, _LUCK, _MOST_SPLITTING_ROWS = 0.7, 0.8, 0.5, 60_000
_ROUND, _LEAST_WAIT = 20, 60
_MOST_COLUMNS, _SCOUTS = 100, 60
_FEW_VALUES, _PRIOR_ROWS, _ACROSS = 16, 2, 0.4859
_DOUBT = 0.3  # In squared standard errors: a leaf that differs from its parent by this much keeps half of that.


@dataclass(frozen=True)
class BoostingTable:
    """Rows for the trees. `cells` are rows of the embedding table."""

    numbers: np.ndarray
    cells: np.ndarray
    targets: np.ndarray  # A column for each output: z-scores, or 0 and 1.
    weights: np.ndarray
    label: FittedLabel
    cell_count: int


@dataclass(frozen=True)
class Forest:
    """Its columns are the numbers, then for each of a row's cells and each output that cell's entry in `means`."""

    means: np.ndarray
    splits: list[list[tuple[int, float]]]  # For each tree and level, a column and the value above which it adds a bit.
    leaves: list[np.ndarray]  # For each tree, with the shape (leaves, outputs). They add up to z-scores or logits.


def _label_means(table: BoostingTable, rows: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """How far each cell's label is from the overall mean, and the same for each row with the shape (columns, rows).

    A row's own label in that mean would look like a strong signal. So where a category has many values, each of `rows`
    sees only those before it in a random order.
    """
    weights, columns = table.weights[rows, None], []
    gaps = weights * (table.targets[rows] - np.average(table.targets[rows], 0, table.weights[rows] + 1e-9))
    sums = np.zeros((table.cell_count, 1 + gaps.shape[1]))
    for cells in table.cells.T:
        order = random.permutation(len(rows))
        order = order[np.argsort(cells[rows][order], kind="stable")]
        known, starts, counts = np.unique(cells[rows][order], return_index=True, return_counts=True)
        running = np.cumsum(np.r_[np.zeros_like(sums[:1]), np.c_[weights, gaps][order]], axis=0)
        sums[known] = running[starts + counts] - running[starts]
        seen = sums[cells]
        if len(known) > _FEW_VALUES:
            seen[rows[order]] = running[:-1] - np.repeat(running[starts], counts, axis=0)
        columns += list((seen[:, 1:] / (seen[:, :1] + _PRIOR_ROWS)).T)
    means = sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS)
    return means.astype(np.float32), np.array(columns, np.float32).reshape(-1, len(table.targets))


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Between two known values, near each quantile.

    Not quite halfway: on a grid a new value would lie just there, and the last bit of its rounding would decide.
    """
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    lows = distinct if len(distinct) <= bins else np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
    places = np.searchsorted(distinct, lows[lows < distinct[-1]])
    below, above = distinct[places].astype(float), distinct[places + 1].astype(float)
    return (below + _ACROSS * (above - below)).astype(np.float32)


class _Booster:
    """Learns from `rows`, and keeps its answers for every row."""

    def __init__(
        self, table: BoostingTable, rows: np.ndarray, rate: float, seed: list[int], used: np.ndarray | None
    ) -> None:
        self._table, self._rows, self._rate = table, rows.astype(np.uint32), rate
        self._random = np.random.default_rng(seed)
        self._means, coded = _label_means(table, rows, self._random)
        columns, numbers = [*table.numbers.T, *coded], table.numbers.shape[1]
        # Fine bins of a mean would only single out the categories.
        edges = {
            at: _edges(columns[at][rows], MOST_BINS if at < numbers else _FEW_VALUES)
            for at in (range(len(columns)) if used is None else used)
        }
        self.edges = {int(at): own for at, own in edges.items() if len(own)}
        self._codes = np.array([np.searchsorted(own, columns[at]) for at, own in self.edges.items()], np.uint8)
        self._bins = np.array([len(own) + 1 for own in self.edges.values()], np.int64)
        self._weights = np.zeros(len(table.targets), np.float32)
        self._weights[rows] = table.weights[rows]
        self._targets, self._trees = np.ascontiguousarray(table.targets.T), list[tuple[np.ndarray, np.ndarray]]()
        self._start = _first_answer(table.label)
        self.answers = np.repeat(self._start[:, None], len(table.targets), axis=1)

    def add_trees(self, count: int) -> None:
        random, deepest = self._random, max(2, round(math.log2(len(self._rows))) - 3)
        row_share, columns = min(_ROW_SHARE, _MOST_SPLITTING_ROWS / len(self._rows)), len(self._bins)
        offered = min(math.ceil(_COLUMN_SHARE * columns), _MOST_COLUMNS)
        for _ in range(count):
            gradients, curvatures = self._slopes()
            noise = float(np.square(gradients).sum() / (curvatures.sum() + 1e-9))  # A useless split gains about this.
            levels = [
                LevelCandidates(
                    random.permutation(columns)[:offered], random.normal(0, _LUCK * noise * 2 ** (at / 2), offered)
                )
                for at in range(min(_DEPTHS[len(self._trees) % len(_DEPTHS)], deepest))
            ]
            rows = self._rows[random.random(len(self._rows), np.float32) < row_share]
            slopes = np.stack([gradients.take(rows, axis=1), curvatures.take(rows, axis=1)], axis=2)
            splits, leaves = grow_tree(self._codes, self._bins, rows, slopes, levels)
            places = leaves.astype(np.intp)
            sums = np.array(
                [[np.bincount(places, own, 1 << len(levels)) for own in side] for side in (gradients, curvatures)]
            )
            values = (self._rate * _leaf_values(sums, noise)).astype(np.float32)
            self.answers += values.take(places, axis=1)
            self._trees.append((splits, values.T))

    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        task = self._table.label.task
        if task == "regression":
            return (self._targets - self.answers) * self._weights, np.broadcast_to(self._weights, self.answers.shape)
        powers = np.exp(self.answers.clip(-30, 30))
        shares = powers / (1 + powers if task == "binary" else powers.sum(axis=0))
        return (self._targets - shares) * self._weights, shares * (1 - shares) * self._weights

    def forest(self, count: int) -> Forest:
        columns, trees = list(self.edges), self._trees[:count]
        splits = [[(columns[at], float(self.edges[columns[at]][cut])) for at, cut in own] for own, _ in trees]
        return Forest(self._means, splits, [trees[0][1] + self._start, *(values for _, values in trees[1:])])


def _first_answer(label: FittedLabel) -> np.ndarray:
    trivial = np.array(baseline_outputs([label]), np.float32)
    shares = trivial.clip(1e-6, 1 - 1e-6)
    return {"binary": special.logit(shares), "multi-class": np.log(shares)}.get(label.task, trivial)


def _leaf_values(sums: np.ndarray, noise: float) -> np.ndarray:
    """A leaf moves from its parent's value only as far as its rows show that it differs.

    `sums` has the gradients and the curvatures, with the shape (2, outputs, leaves).
    """
    values = np.zeros((sums.shape[1], 1))
    while values.shape[1] < sums.shape[2]:
        values = np.concatenate([values, values], axis=1)
        gradients, curvatures = sums.reshape(2, len(values), -1, values.shape[1]).sum(axis=2)
        rest = gradients - values * curvatures
        evidence = rest * (step := rest / (curvatures + PENALTY))
        values = values + step * evidence / (evidence + _DOUBT * noise + 1e-30)
    return values


def _loss(table: BoostingTable, answers: np.ndarray, rows: np.ndarray) -> float:
    answers, targets = answers.astype(np.float64), table.targets[rows]
    if table.label.task == "regression":
        return float(table.weights[rows] @ np.square(answers - targets).sum(axis=1))
    total = np.logaddexp(0, answers[:, 0]) if table.label.task == "binary" else special.logsumexp(answers, axis=1)
    return float(table.weights[rows] @ (total - (answers * targets).sum(axis=1)))


def _telling_columns(table: BoostingTable, rows: np.ndarray, seed: int) -> np.ndarray | None:
    """Of many columns, those that a few quick trees ask about first."""
    if table.numbers.shape[1] + table.cells.shape[1] * table.targets.shape[1] <= _MOST_COLUMNS:
        return None
    (scout := _Booster(table, rows, 0.2, [seed], None)).add_trees(_SCOUTS * bool(scout.edges))
    merits = dict.fromkeys(scout.edges, 0.0)
    for at, splits in enumerate(scout.forest(_SCOUTS).splits if scout.edges else ()):
        for depth, (column, _) in enumerate(splits):
            merits[column] += 0.97**at / (1 + depth)
    return np.sort(sorted(merits, key=lambda column: -merits[column])[:_MOST_COLUMNS])


def boost(table: BoostingTable, folds: np.ndarray, most: int, seed: int) -> tuple[Forest, np.ndarray] | None:
    """Returns the trees, and their held-out answers for the rows that have a fold. None if no column varies.

    Each row has the number of its fold, or -1 if it is never held out. If all have one, the trees that are returned
    are grown afresh on them all.
    """
    held, numbers = np.flatnonzero(folds >= 0), np.unique(folds[folds >= 0])
    rate = min(0.3, max(0.05, 75 / most) if len(folds) > 2000 else 0.05)
    used = _telling_columns(table, np.flatnonzero(folds != numbers[0]), seed)
    learned = [np.flatnonzero(folds != fold) for fold in numbers]
    learned += [np.arange(len(folds))] * (len(held) == len(folds))
    with ThreadPoolExecutor(available_cores()) as threads, deferred_interrupts() as check:
        boosters = list(
            threads.map(lambda at: _Booster(table, learned[at], rate, [seed, at], used), range(len(learned)))
        )
        if not all(booster.edges for booster in boosters):
            return None
        best, count, answers, sides = math.inf, 0, np.empty(0), np.searchsorted(numbers, folds[held])
        for done in itertools.count(0, _ROUND):
            if done >= min(most, 1.25 * count + _LEAST_WAIT):
                break
            list(threads.map(_Booster.add_trees, boosters, itertools.repeat(added := min(_ROUND, most - done))))
            found = np.stack([booster.answers for booster in boosters[: len(numbers)]])[sides, :, held]
            if (loss := _loss(table, found, held)) < best:
                best, count, answers = loss, done + added, found
            check()
            events.emit(events.Progress("Boosting", done + added, most, "trees"))
    # More rows bear more trees.
    return boosters[-1].forest(min(most, round(count * (1.25 if boosters[len(numbers) :] else 1)))), answers
