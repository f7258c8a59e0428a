"""Compares the model with the serving one or with a baseline on the same rows, and measures what chance allows."""

from dataclasses import dataclass

import numpy as np

from ..formats.evaluation import ServingComparison
from ..metrics.baseline import chance_tolerance
from ..metrics.decisions import threshold_of
from ..metrics.intervals import paired_standard_errors
from ..metrics.scores import Scores
from .accumulators import ComparedScores, PredictedRows, SplitAccumulator


@dataclass(frozen=True)
class PairedComparer:
    """Makes paired comparisons on one split."""

    totals: SplitAccumulator
    is_later_period: bool = False  # Whether the split's rows come after those of training.

    @property
    def has_same_thresholds(self) -> bool:
        """Whether the serving model has the same thresholds as this one."""
        scores = self.totals.all_rows
        label_pairs = zip(scores.model.labels, scores.serving.labels, strict=True)
        return all(threshold_of(label) == threshold_of(other) for label, other in label_pairs)

    def comparison(self, metric: str, max_drop: float | None) -> ServingComparison | None:
        """With the serving model, on the rows that are new to both, or on all if there are none such.

        Without `max_drop`, it allows for chance. None if `metric` is undefined on those rows.
        """
        scores = self.totals.all_rows
        sample = self.totals.sample
        is_unseen = self.totals.unseen_rows.model.rows > 0
        if is_unseen:
            scores = self.totals.unseen_rows
            sample = sample.take(sample.is_unseen)
        score = scores.model.metrics().get(metric)
        serving_score = scores.serving.metrics().get(metric)
        if score is None or serving_score is None:
            return None
        allowed = max_drop
        if allowed is None:
            allowed = self._tolerance(metric, scores, sample, scores.serving, sample.serving)
        return ServingComparison(
            metric=metric,
            rows=scores.model.rows,
            ours=score,
            theirs=serving_score,
            allowed=allowed,
            is_unseen=is_unseen,
        )

    def baseline_tolerance(self, metric: str) -> float:
        """How much worse than the baseline chance lets the model be. The baseline must predict every row."""
        sample = self.totals.sample
        return self._tolerance(metric, self.totals.all_rows, sample, self.totals.baseline, sample.baseline)

    def _tolerance(
        self, metric: str, scores: ComparedScores, sample: PredictedRows, other: Scores, other_outputs: np.ndarray
    ) -> float:
        """`other` has the compared model's scores on the rows of `scores`, and `other_outputs` are for `sample`."""
        other_score = other.metrics()[metric]
        constant_score = scores.constant.metrics().get(metric, other_score)
        errors = paired_standard_errors(sample.as_sample_of(scores.model), sample.model, other_outputs, other.labels)
        return chance_tolerance(metric, other_score, constant_score, errors.get(metric, 0), self.is_later_period)
