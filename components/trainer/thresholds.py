"""Chooses the threshold of each binary label on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..formats.preprocessing import DecisionRule, FittedLabel
from ..metrics.decisions import DEFAULT_THRESHOLD, DecisionOptions
from ..metrics.ranking import RankedScores
from ..metrics.scores import Scores, split_by_label
from ..system import events
from ..system.errors import DataError
from ..system.wording import counted

TargetsAndOutputs = tuple[np.ndarray, np.ndarray]  # Some rows' targets, and the model's outputs for them.
_FEW_POSITIVES = 30  # A threshold that rests on fewer rows gets a warning.


def with_thresholds(
    labels: Sequence[FittedLabel],
    decision_options: DecisionOptions,
    held_out: TargetsAndOutputs | None = None,
    is_final: bool = False,
) -> list[FittedLabel]:
    """The labels, each binary one with its positive class and the threshold that `evaluate.decision` asks for.

    The threshold is the default unless there are `held_out` rows. A choice that `is_final` is shown to the user, and
    raises `DataError` if it needs both classes among those rows and they have only one.
    """
    decided = list(labels)
    for index, label in enumerate(labels):
        if label.task != "binary":
            continue
        rule = DecisionRule(decision_options.positive_class(label))
        if decision_options.decision and held_out:
            label = replace(label, decision=rule)
            ranked = _ranked(label, split_by_label(labels, *held_out)[index])
            rule = DecisionRule(rule.positive, _choose_threshold(label, decision_options, ranked, is_final))
        if rule == DecisionRule():
            decided[index] = replace(label, decision=None)
        else:
            decided[index] = replace(label, decision=rule)
    return decided


def why_target_missed(
    labels: Sequence[FittedLabel], decision_options: DecisionOptions, held_out: TargetsAndOutputs | None
) -> str:
    """Why no threshold meets `evaluate.decision` on these rows, or empty. `labels` come from `with_thresholds`."""
    if not (decision_options.needs_rows and held_out):
        return ""
    reasons = []
    for label, label_rows in zip(labels, split_by_label(labels, *held_out), strict=True):
        if label.task == "binary":
            _, reason = decision_options.threshold(_ranked(label, label_rows))
            if reason:
                reasons.append(reason)
    return " ".join(reasons)


def _ranked(label: FittedLabel, held_out: TargetsAndOutputs) -> RankedScores:
    scores = Scores([label])
    scores.add(*held_out)
    return scores.ranked()


def _choose_threshold(
    label: FittedLabel, decision_options: DecisionOptions, ranked: RankedScores, is_final: bool
) -> float:
    if decision_options.needs_rows and not ranked.has_both:
        if is_final:
            raise DataError(
                f"evaluate.decision chooses its threshold on the eval rows, which need both classes of "
                f"{label.feature.name!r}. Hold out more rows (split.eval), or give the threshold as a number."
            )
        return DEFAULT_THRESHOLD
    threshold, _ = decision_options.threshold(ranked)
    if is_final and decision_options.needs_rows:
        _report_threshold(label, ranked, threshold)
    return threshold


def _report_threshold(label: FittedLabel, ranked: RankedScores, threshold: float) -> None:
    last_flagged = max(np.count_nonzero(ranked.scores > threshold) - 1, 0)
    positives = round(ranked.hits[-1])
    message = (
        f"The threshold is {threshold:.3g}. It rests on {counted(positives, 'held-out row')} of "
        f"{label.class_names[label.positive]!r}, where it gives a recall of {ranked.recall[last_flagged]:.2f} and a "
        f"precision of {ranked.precision[last_flagged]:.2f}."
    )
    if positives < _FEW_POSITIVES:
        events.warn(message)
    else:
        events.note(message)
