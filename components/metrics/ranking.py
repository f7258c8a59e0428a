"""Two classes ranked by a probability: the areas under their curves, and what each threshold would flag."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Up to this many distinct scores are kept exactly. More are rounded to a grid of logits, which bounds the memory.
_MAX_EXACT_SCORES = 1 << 17
# The grid runs from minus to plus this logit. The probabilities beyond it are within 1e-13 of 0 or 1.
_MAX_LOGIT = 30
# With this many steps for each unit, the grid has fewer points than `_MAX_EXACT_SCORES`.
_STEPS_PER_LOGIT = 2048
# Enough for a curve that looks smooth in the report.
_CURVE_POINTS = 200
# A calibration curve has at most this many points...
_MAX_CALIBRATION_GROUPS = 10
# ...and fewer if each would have under this many positives.
_POSITIVES_PER_GROUP = 8


@dataclass(frozen=True)
class RankedScores:
    """The positive class's distinct probabilities from the highest down, and the weight of each class at each."""

    scores: np.ndarray
    negatives: np.ndarray
    positives: np.ndarray
    # Where scores were rounded to one, the weight of each class that lay below one of its positives, on average.
    negatives_below: np.ndarray | float = 0
    positives_below: np.ndarray | float = 0

    @property
    def has_both(self) -> bool:
        """Whether there are rows of both classes. The curves and their areas are undefined otherwise."""
        return bool(self.negatives.any() and self.positives.any())

    @cached_property
    def hits(self) -> np.ndarray:
        """For each score, the weight of the positives that score at least that."""
        return np.cumsum(self.positives)

    @cached_property
    def flagged(self) -> np.ndarray:
        """For each score, the weight of all rows that score at least that."""
        return self.hits + np.cumsum(self.negatives)

    @property
    def total_positives(self) -> float:
        return self.hits[-1]

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.flagged

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.total_positives

    @property
    def auc(self) -> float:
        """The area under the ROC curve: how often a positive scores above a negative. A tie counts half."""
        positives_above = self.hits - self.positives / 2
        return (self.negatives * positives_above).sum() / (self.total_positives * self.negatives.sum())

    @property
    def pr_auc(self) -> float:
        """The average precision, which does not interpolate."""
        hits = self.hits - self.positives_below
        flagged = self.flagged - self.positives_below - self.negatives_below
        return (self.positives * (hits / flagged)).sum() / self.total_positives

    def threshold_at(self, index: int) -> float:
        """The threshold that flags the scores down to `scores[index]`.

        It lies halfway to the next score, so that rounding cannot move a row across it.
        """
        next_score = 0
        if index + 1 < len(self.scores):
            next_score = self.scores[index + 1]
        return float(self.scores[index] + next_score) / 2

    def roc(self) -> list[list[float]]:
        """Points of the ROC curve from (0, 0) on, each a false and a true positive rate."""
        false_positive_rate = (self.flagged - self.hits) / self.negatives.sum()
        rates = np.c_[[0, 0], [false_positive_rate, self.recall]]
        chosen = _evenly_spaced(rates.sum(axis=0), 2 * _CURVE_POINTS)
        return rates[:, chosen].T.round(5).tolist()

    def thresholds(self) -> list[list[float]]:
        """At even steps of recall: a threshold, its recall, its precision and the share of rows that it flags."""
        chosen = np.union1d(_evenly_spaced(self.recall, _CURVE_POINTS), len(self.scores) - 1)
        flagged_share = self.flagged / self.flagged[-1]
        figures = np.c_[self.recall, self.precision, flagged_share][chosen].round(6).tolist()
        return [[self.threshold_at(index), *row] for index, row in zip(chosen, figures, strict=True)]

    def calibration(self) -> list[list[float]]:
        """For groups of rows from the lowest score up: their mean probability, and their true share of positives.

        Each group expects as many positives, so that rare ones show too.
        """
        weights = self.negatives + self.positives
        expected_positives = self.scores * weights
        expected_so_far = np.cumsum(expected_positives)
        count = int(np.clip(self.total_positives // _POSITIVES_PER_GROUP, 2, _MAX_CALIBRATION_GROUPS))
        groups = np.minimum(expected_so_far * count / max(expected_so_far[-1], 1e-30), count - 1).astype(int)

        group_weights = np.bincount(groups, weights)
        has_rows = group_weights > 0
        mean_probabilities = np.bincount(groups, expected_positives)[has_rows] / group_weights[has_rows]
        true_shares = np.bincount(groups, self.positives)[has_rows] / group_weights[has_rows]
        return np.c_[mean_probabilities, true_shares][::-1].tolist()


def _evenly_spaced(rising: np.ndarray, steps: int) -> np.ndarray:
    """The distinct indexes at which `rising` first reaches each of even steps from 0 to its last value."""
    indexes = np.searchsorted(rising, np.linspace(0, rising[-1], steps + 1))
    return np.unique(indexes.clip(max=len(rising) - 1))


class RankingAccumulator:
    """Gathers batches of scores in bounded memory: exact up to 131,072 scores, then on a fine grid of logits."""

    def __init__(self) -> None:
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []
        self._points = np.empty(0, np.int64)  # Those of the grid that have rows, in rising order.
        self._moments = np.empty((6, 0))  # Of each of those, as `_round_to_grid` gives them.

    def add(self, scores: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has the shape (2, scores): the negatives', then the positives'."""
        self._batches.append((scores, weights))
        if sum(len(scores) for scores, _ in self._batches) > 2 * _MAX_EXACT_SCORES:
            self._compact()

    def merge(self, other: "RankingAccumulator") -> None:
        if len(other._points):
            self._add_to_grid(other._points, other._moments)
        for scores, weights in other._batches:
            self.add(scores, weights)

    def ranked(self) -> RankedScores:
        """All that was added. There must have been a batch."""
        if self._batches:
            self._compact()
        if len(self._points):
            return _rank_grid(self._points[::-1], self._moments[:, ::-1])
        ((scores, weights),) = self._batches
        return RankedScores(scores[::-1], negatives=weights[0, ::-1], positives=weights[1, ::-1])

    def _compact(self) -> None:
        """Joins the batches into one, with distinct scores in rising order, or else moves them to the grid."""
        scores = np.concatenate([scores for scores, _ in self._batches])
        weights = np.concatenate([weights for _, weights in self._batches], axis=1)
        if not len(self._points):
            distinct, indexes = np.unique(scores, return_inverse=True)
            used, weights = _sum_by_index(indexes, weights)
            scores = distinct[used]
            if len(scores) <= _MAX_EXACT_SCORES:
                self._batches = [(scores, weights)]
                return
        self._add_to_grid(*_round_to_grid(scores, weights))
        self._batches = []

    def _add_to_grid(self, points: np.ndarray, moments: np.ndarray) -> None:
        points = np.concatenate([self._points, points])
        moments = np.concatenate([self._moments, moments], axis=1)
        self._points, self._moments = _sum_by_index(points, moments)


def _round_to_grid(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each score's nearest point, and six moments: its two weights times 1, its offset in steps, and that squared."""
    with np.errstate(divide="ignore"):
        logits = np.nan_to_num(np.log(scores) - np.log1p(-scores))
    positions = (np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT) + _MAX_LOGIT) * _STEPS_PER_LOGIT
    points = np.rint(positions).astype(np.int64)
    offsets = positions - points
    return points, np.concatenate([weights, weights * offsets, weights * offsets**2])


def _rank_grid(points: np.ndarray, moments: np.ndarray) -> RankedScores:
    """The scores of `points`, which fall, with an estimate of how each one's rows were ordered before the rounding.

    If a positive lies `d` steps above another row of its point, `3d² + d` stands for the chance that it is the higher.
    That is right on average for scores that are spread evenly over the step. It is 0 for a tie, which so stays one.
    """
    weights, sums, squares = moments.reshape(3, 2, -1)
    divisors = np.where(weights > 0, weights, 1)
    means = sums / divisors
    variances = squares / divisors - means**2
    gaps = means[1] - means
    mean_squared_gaps = variances[1] + variances + gaps**2
    below = np.where(weights[1] > 0, weights * (3 * mean_squared_gaps + gaps), 0)
    # Among the first few rows an estimate may pass what is possible: all the negatives so far, and half the positives.
    below = np.minimum(below, np.cumsum(weights, axis=1) * [[1], [0.5]])
    scores = 1 / (1 + np.exp(_MAX_LOGIT - points / _STEPS_PER_LOGIT))
    return RankedScores(scores, weights[0], weights[1], negatives_below=below[0], positives_below=below[1])


def _sum_by_index(indexes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indexes that have any weight, in rising order, and each row of `weights` summed for each of them."""
    sums = np.stack([np.bincount(indexes, row) for row in weights])
    used = np.flatnonzero(sums.any(axis=0))
    return used, sums[:, used]
