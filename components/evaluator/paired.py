"""Compares the model with the serving one or with a baseline, row by row, and allows for chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..formats.evaluation import ServingComparison
from ..formats.preprocessing import FittedLabel
from ..metrics.intervals import paired_standard_errors
from ..metrics.registry import improvement, is_lower_better
from ..metrics.scores import Scores
from .shard import ComparedScores, PredictedRows, SplitAccumulator

# How many standard errors of the paired difference a model may trail by.
_MOST_ERRORS = 3.0
# On a few rows that would excuse losing most of the other's lead over the trivial answer. So the allowance is cut to
# this share of that lead, but never below the errors that follow.
_MOST_OF_LEAD = 0.25
_LEAST_ERRORS = 2.0
# Two trainings differ by more than rows can show: by this share of the lead, on rows like those of training.
_RETRAINING = 0.02
# The same for a later period, into which each model extrapolates in its own way.
_RETRAINING_IN_TIME = 0.08
# Where the trivial answer is hopeless, a share of the lead would excuse any error. This share of the error caps it.
_MOST_OF_ERROR = 0.1


@dataclass(frozen=True)
class PairedComparer:
    """One split's scores."""

    scored: SplitAccumulator
    is_later: bool = False  # Whether its rows come after those of training.

    @property
    def decides_alike(self) -> bool:
        """Whether the serving model has the same thresholds as this one."""
        rivals = self.scored.every
        return _thresholds(rivals.model.labels) == _thresholds(rivals.previous.labels)

    def comparison(self, metric: str, max_drop: float | None) -> ServingComparison | None:
        """On the rows that are new to both models, or failing those on all. None if `metric` is undefined there."""
        rivals, sample = self.scored.every, self.scored.sample
        is_unseen = bool(self.scored.unseen.model.rows)
        if is_unseen:
            rivals, sample = self.scored.unseen, sample.take(sample.is_unseen)
        ours = rivals.model.metrics().get(metric)
        theirs = rivals.previous.metrics().get(metric)
        if ours is None or theirs is None:
            return None
        allowed = max_drop
        if allowed is None:
            allowed = self._noise(metric, rivals, sample, rivals.previous, sample.previous)
        rows = rivals.model.rows
        return ServingComparison(
            metric=metric, rows=rows, ours=ours, theirs=theirs, allowed=allowed, is_unseen=is_unseen
        )

    def noise_beside_baseline(self, metric: str) -> float:
        """By how much chance lets the model trail a baseline that has an answer for every row."""
        sample = self.scored.sample
        return self._noise(metric, self.scored.every, sample, self.scored.covered[1], sample.baseline)

    def _noise(
        self, metric: str, rivals: ComparedScores, sample: PredictedRows, other: Scores, other_outputs: np.ndarray
    ) -> float:
        theirs = other.metrics()[metric]
        lead = max(improvement(metric, theirs, rivals.trivial.metrics().get(metric, theirs)), 0)
        error = paired_standard_errors(sample.drawn(rivals.model), sample.model, other_outputs, other.labels).get(
            metric, 0
        )
        sampling = float(np.clip(_MOST_OF_LEAD * lead, _LEAST_ERRORS * error, _MOST_ERRORS * error))
        retraining = lead * (_RETRAINING_IN_TIME if self.is_later else _RETRAINING)
        if is_lower_better(metric):
            retraining = min(retraining, _MOST_OF_ERROR * theirs)
        return math.hypot(sampling, retraining)


def _thresholds(labels: Sequence[FittedLabel]) -> list[float]:
    return [label.decision.threshold if label.decision else 0.5 for label in labels]
