"""Chooses the threshold of each two-class label on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...formats.preprocessing import DecisionRule, FittedLabel
from ...metrics.decisions import DecisionOptions
from ...metrics.ranking import RankedScores
from ...metrics.scores import Scores, split_by_label
from ...system import events
from ...system.errors import DataError
from ...system.wording import counted

TargetsAndOutputs = tuple[np.ndarray, np.ndarray]  # Some rows' targets, and the model's outputs for them.
_FEW_POSITIVES = 30


def with_thresholds(
    labels: Sequence[FittedLabel],
    deciding: DecisionOptions,
    answers: TargetsAndOutputs | None = None,
    is_final: bool = False,
) -> list[FittedLabel]:
    """The labels, each of two classes with its positive class and threshold. The last choice is shown, or refused."""
    found = []
    for at, label in enumerate(labels):
        if label.task != "binary":
            found.append(label)
            continue
        label, threshold = replace(label, decision=DecisionRule(deciding.positive_class(label))), 0.5
        if deciding.decision and answers:
            ranked = _ranked(label, split_by_label(labels, *answers)[at])
            threshold = _threshold(label, deciding, ranked, is_final)
        decision = DecisionRule(label.positive, threshold)
        found.append(replace(label, decision=None if decision == DecisionRule() else decision))
    return found


def why_target_missed(
    labels: Sequence[FittedLabel], deciding: DecisionOptions, answers: TargetsAndOutputs | None
) -> str:
    """Why no threshold meets `evaluate.decision`, if none does. The `labels` have been `decided` on these answers."""
    if not (deciding.needs_rows and answers):
        return ""
    pairs = zip(labels, split_by_label(labels, *answers), strict=True)
    misses = [deciding.threshold(_ranked(label, pair))[1] for label, pair in pairs if label.task == "binary"]
    return " ".join(filter(None, misses))


def _ranked(label: FittedLabel, answers: TargetsAndOutputs) -> RankedScores:
    scores = Scores([label])
    scores.add(*answers)
    return scores.ranked()


def _threshold(label: FittedLabel, deciding: DecisionOptions, ranked: RankedScores, is_final: bool) -> float:
    positive = label.class_names[label.positive]
    if deciding.needs_rows and not ranked.has_both:
        if is_final:
            raise DataError(
                f"evaluate.decision chooses its threshold on the eval rows, which need both classes of "
                f"{label.feature.name!r}. Hold out more rows (split.eval), or give the threshold as a number."
            )
        return 0.5
    threshold, _ = deciding.threshold(ranked)
    if is_final and deciding.needs_rows:
        last, count = max(np.count_nonzero(ranked.scores > threshold) - 1, 0), round(ranked.hits[-1])
        (events.warn if count < _FEW_POSITIVES else events.note)(
            f"The threshold is {threshold:.3g}. It rests on {counted(count, 'held-out row')} of {positive!r}, "
            f"where it gives a recall of {ranked.recall[last]:.2f} and a precision of {ranked.precision[last]:.2f}."
        )
    return threshold
