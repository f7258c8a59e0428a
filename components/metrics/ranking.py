"""Two classes ranked by a probability: the areas under their curves, and what each threshold would flag."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_MOST_EXACT_SCORES, _STEPS_FOR_EACH_LOGIT = 1 << 17, 2048
_CURVE_POINTS, _CALIBRATION_BINS = 200, 10


@dataclass(frozen=True)
class RankedScores:
    """The positive class's distinct probabilities from the highest down, and the weight of each class at each."""

    scores: np.ndarray
    negatives: np.ndarray
    positives: np.ndarray

    @property
    def has_both(self) -> bool:
        return bool(self.negatives.any() and self.positives.any())

    @cached_property
    def hits(self) -> np.ndarray:
        """The positives that are flagged along with each score."""
        return np.cumsum(self.positives)

    @cached_property
    def flagged(self) -> np.ndarray:
        return self.hits + np.cumsum(self.negatives)

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.flagged

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.hits[-1]

    @property
    def auc(self) -> float:
        return (self.negatives * (self.hits - self.positives / 2)).sum() / (self.hits[-1] * self.negatives.sum())

    @property
    def pr_auc(self) -> float:
        """The average precision, which does not interpolate."""
        return (self.positives * self.precision).sum() / self.hits[-1]

    def threshold_at(self, place: int) -> float:
        """The one that flags the scores down to this one. Halfway to the next, rounding cannot move a row across."""
        return float(self.scores[place] + (self.scores[place + 1] if place + 1 < len(self.scores) else 0)) / 2

    def roc(self) -> list[list[float]]:
        rates = np.c_[[0, 0], [(self.flagged - self.hits) / self.negatives.sum(), self.recall]]
        return rates[:, _evenly(rates.sum(axis=0), 2 * _CURVE_POINTS)].T.round(5).tolist()

    def thresholds(self) -> list[list[float]]:
        """A threshold, its recall, its precision and the share of rows that it flags, at even steps of recall."""
        places = np.union1d(_evenly(self.recall, _CURVE_POINTS), len(self.scores) - 1)
        columns = np.c_[self.recall, self.precision, self.flagged / self.flagged[-1]][places].round(6).tolist()
        return [[self.threshold_at(place), *own] for place, own in zip(places, columns, strict=True)]

    def calibration(self) -> list[list[float]]:
        """Groups' mean probability and true share. Each expects as many positives, so that rare ones show too."""
        rows = self.negatives + self.positives
        expected = np.cumsum(self.scores * rows)
        count = int(np.clip(self.hits[-1] // 8, 2, _CALIBRATION_BINS))
        groups = np.minimum(expected * count / max(expected[-1], 1e-30), count - 1).astype(int)
        sums = np.array([np.bincount(groups, own) for own in (self.scores * rows, self.positives, rows)])
        return (sums[:2, sums[2] > 0] / sums[2, sums[2] > 0]).T[::-1].tolist()


def _evenly(rising: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.searchsorted(rising, np.linspace(0, rising[-1], count + 1)).clip(max=len(rising) - 1))


class RankingAccumulator:
    """Gathers batches in bounded memory: exact up to 131,072 scores, then on a fine grid of logits."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._is_coarse = False

    def add(self, scores: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has the shape (2, scores): the negatives', then the positives'."""
        self._parts.append((scores, weights))
        if sum(len(scores) for scores, _ in self._parts) > 2 * _MOST_EXACT_SCORES:
            self.ranked()

    def merge(self, other: "RankingAccumulator") -> None:
        self._is_coarse |= other._is_coarse
        for part in other._parts:
            self.add(*part)

    def ranked(self) -> RankedScores:
        scores, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*self._parts, strict=True))
        if not self._is_coarse:
            scores, places = np.unique(scores, return_inverse=True)
            weights = np.stack([np.bincount(places, own) for own in weights])
            self._is_coarse = len(scores) > _MOST_EXACT_SCORES
        if self._is_coarse:
            with np.errstate(divide="ignore"):
                logits = np.clip(np.nan_to_num(np.log(scores) - np.log1p(-scores)), -30, 30)
            places = np.rint((logits + 30) * _STEPS_FOR_EACH_LOGIT).astype(np.int64)
            weights = np.stack([np.bincount(places, own) for own in weights])
            scores = 1 / (1 + np.exp(30 - np.arange(weights.shape[1]) / _STEPS_FOR_EACH_LOGIT))
        used = np.flatnonzero(weights.any(axis=0))
        self._parts = [(scores := scores[used], weights := weights[:, used])]
        return RankedScores(scores[::-1], *weights[:, ::-1])
