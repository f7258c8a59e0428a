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
        return (self.positives * self.precision).sum() / self.total_positives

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
        self._is_on_grid = False

    def add(self, scores: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has the shape (2, scores): the negatives', then the positives'."""
        self._batches.append((scores, weights))
        if sum(len(scores) for scores, _ in self._batches) > 2 * _MAX_EXACT_SCORES:
            self._compact()

    def merge(self, other: "RankingAccumulator") -> None:
        self._is_on_grid |= other._is_on_grid
        for scores, weights in other._batches:
            self.add(scores, weights)

    def ranked(self) -> RankedScores:
        """All that was added. There must have been a batch."""
        self._compact()
        ((scores, weights),) = self._batches
        return RankedScores(scores[::-1], negatives=weights[0, ::-1], positives=weights[1, ::-1])

    def _compact(self) -> None:
        """Joins the batches into one, with distinct scores in rising order."""
        scores = np.concatenate([scores for scores, _ in self._batches])
        weights = np.concatenate([weights for _, weights in self._batches], axis=1)
        if not self._is_on_grid:
            scores, indexes = np.unique(scores, return_inverse=True)
            weights = _sum_by_index(indexes, weights)
            self._is_on_grid = len(scores) > _MAX_EXACT_SCORES
        if self._is_on_grid:
            with np.errstate(divide="ignore"):
                logits = np.nan_to_num(np.log(scores) - np.log1p(-scores))
            logits = np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT)
            indexes = np.rint((logits + _MAX_LOGIT) * _STEPS_PER_LOGIT).astype(np.int64)
            weights = _sum_by_index(indexes, weights)
            scores = 1 / (1 + np.exp(_MAX_LOGIT - np.arange(weights.shape[1]) / _STEPS_PER_LOGIT))
        used = np.flatnonzero(weights.any(axis=0))
        self._batches = [(scores[used], weights[:, used])]


def _sum_by_index(indexes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(indexes, class_weights) for class_weights in weights])
