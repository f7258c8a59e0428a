"""Whether labels still follow a model's answers.

A storm makes the errors large and a calm day leaves little to explain, so neither the error nor R² shows it alone.
Shuffled labels take the rank correlation to 0, which neither kind of day does.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from ..formats.preprocessing import FittedLabel
from ..formats.training_history import LabelFit
from .baseline import baseline_outputs
from .scores import perfect_outputs, split_by_label

# The shares of the usual association at which it is lost: whatever the error, and if that has grown by `_GROWN`.
_LOST, _WEAKENED, _GROWN = 0.25, 0.35, 1.5
_ERRORS, _SWINGS = 4.0, 3.0  # How many standard errors, and usual swings, that loss must be beyond.
_LEAST_ROWS = 10


def measure_fits(labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray) -> list[LabelFit]:
    """Takes what `Scores.add` takes. There are none for fewer than two rows."""
    pairs = split_by_label(labels, targets, np.nan_to_num(outputs))
    return [_fit(label, *pair) for label, pair in zip(labels, pairs, strict=True)] if len(targets) > 1 else []


def _fit(label: FittedLabel, targets: np.ndarray, outputs: np.ndarray) -> LabelFit:
    scales = np.array(label.scales or 1 / min(label.outputs, 2))  # Two probabilities are off for each mistake.
    targets = perfect_outputs(label, targets.astype(np.float64))
    errors = [np.abs(one - targets) * scales for one in (outputs, np.array(baseline_outputs([label])))]
    error, trivial = (float((one.sum(axis=1) if label.classes else one).mean()) for one in errors)
    answers, truths = (np.apply_along_axis(_ranks, 0, side) for side in (outputs, targets))
    if not (variance := float(truths.var(axis=0).sum())) > 1e-12:
        return LabelFit(len(targets), None, 1.0, error, trivial)
    # This is Spearman's correlation where no labels are equal, and 2·AUC − 1 for two classes.
    covariance = ((answers - answers.mean(axis=0)) * (truths - truths.mean(axis=0))).mean(axis=0).sum()
    noise = 1 / math.sqrt(12 * variance * (len(targets) - 1))
    return LabelFit(len(targets), float(covariance / variance), noise, error, trivial)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1. Equal values share one."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(values))


def describe_degradation(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    """How `fit` falls far short of those of other spans, if it does."""
    return (_lost_association(fit, usual) or _large_errors(fit, usual)) if usual else ""


def _lost_association(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    known = np.array([(one.association, one.noise) for one in usual if one.association is not None])
    if fit.association is None or not len(known):
        return ""
    typical, sampling = float(np.median(known[:, 0])), float(np.median(known[:, 1])) ** 2
    swing = math.sqrt(max((1.48 * np.median(np.abs(known[:, 0] - typical))) ** 2 - sampling, 0))
    noise = math.sqrt(fit.noise**2 + sampling / len(known))
    share = _WEAKENED if fit.error > _GROWN * statistics.median(one.error for one in usual) else _LOST
    if fit.association > share * typical or typical - fit.association < max(_ERRORS * noise, _SWINGS * swing):
        return ""
    return (
        f"the rank correlation of its answers with the labels is {fit.association:.2f}, against a usual {typical:.2f}"
    )


def _large_errors(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    """Labels may keep their order and move. On a day that is merely hard, the trivial answer does worse as well."""
    rows = sum(one.rows for one in usual)
    if min(fit.rows, rows) < _LEAST_ROWS:
        return ""
    typical = sum(one.error * one.rows for one in usual) / rows
    trivial = sum(one.trivial_error * one.rows for one in usual) / rows
    # A few rare mistakes multiply the error of a model that makes almost none.
    floor = trivial / math.sqrt(min(fit.rows, rows))
    if fit.error < 3 * max(typical, statistics.median(one.error for one in usual)) + floor:
        return ""
    kept = (1 - fit.error / (fit.trivial_error or math.inf)) / max(1 - typical / (trivial or math.inf), 1e-9)
    if kept > 0.5 and fit.error < 8 * typical + floor:
        return ""
    return f"its mean error is {fit.error:.3g}, against a usual {typical:.3g}"
