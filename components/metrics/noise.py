"""How much a score, or the difference between two models' scores on the same rows, owes to chance."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import Label
from .scores import Scores, metrics_of

_GROUPS, _LEAST_PERIODS = 40, 6
_SHARES = ("accuracy", "auc", "pr_auc", "precision", "recall", "f1")


class Drawn(NamedTuple):
    """A sample of some rows."""

    labels: Sequence[Label]
    targets: np.ndarray
    rows: int  # Of which it is a sample.
    weights: np.ndarray | None = None


def _left_out(drawn: Drawn, outputs: np.ndarray, groups: np.ndarray) -> list[dict[str, float]]:
    """The metrics without each group in turn. Their spread, a jackknife, serves for the AUC as well as for a mean."""
    weights = np.ones(len(groups)) if drawn.weights is None else drawn.weights
    masks = [groups != group for group in np.unique(groups)]
    return [metrics_of(drawn.labels, drawn.targets[one], outputs[one], weights[one]) for one in masks if one.any()]


def _errors(left_out: Sequence[Mapping[str, float]], scale: float = 1) -> dict[str, float]:
    found = {name: [own[name] for own in left_out if name in own] for one in left_out for name in one}
    return {name: float(np.std(values)) * math.sqrt((len(left_out) - 1) * scale) for name, values in found.items()}


def paired_errors(
    drawn: Drawn, ours: np.ndarray, theirs: np.ndarray, their_labels: Sequence[Label] | None = None
) -> dict[str, float]:
    """For each metric, the standard error of the difference on all the rows."""
    groups = np.arange(len(drawn.targets)) % _GROUPS
    sides = (
        _left_out(drawn, ours, groups),
        _left_out(drawn._replace(labels=their_labels or drawn.labels), theirs, groups),
    )
    differences = [
        {name: one[name] - other[name] for name in one if name in other} for one, other in zip(*sides, strict=True)
    ]
    return _errors(differences, len(groups) / max(drawn.rows, 1))


def intervals(
    scores: Scores, drawn: Drawn, outputs: np.ndarray, periods: np.ndarray | None = None
) -> dict[str, list[float]]:
    """For each of the metrics, a 95% interval. Rows of one period err together, so whole periods are left out too."""
    groups = np.arange(len(drawn.targets)) % _GROUPS
    margins = _margins(_left_out(drawn, outputs, groups), len(groups) / max(drawn.rows, 1))
    if periods is not None and len(np.unique(periods)) >= _LEAST_PERIODS:
        by_period = _margins(_left_out(drawn, outputs, periods), 1)
        margins = {name: max(margin, by_period.get(name, 0)) for name, margin in margins.items()}
    rarest = min((count for own in scores.class_rows() for count in own if count), default=scores.rows)
    return {
        name: _interval(name.partition("/")[0], value, margins[name], scores.rows, rarest)
        for name, value in scores.metrics().items()
        if name in margins
    }


def _margins(left_out: Sequence[Mapping[str, float]], scale: float) -> dict[str, float]:
    student = 1.96 + 2.4 / max(len(left_out) - 1.8, 0.23)  # Student's t, to within 3% from five groups on.
    return {name: student * error for name, error in _errors(left_out, scale).items()}


def _interval(kind: str, value: float, margin: float, rows: int, rarest: int) -> list[float]:
    if kind in _SHARES:
        # Wilson's, for as many rows as would give this margin. A perfect score has none, and goes by the true count.
        is_flat = margin < 1e-9 or not 0 < value < 1
        pull = 1.96**2 / (rows if kind == "accuracy" else rarest) if is_flat else margin**2 / (value * (1 - value))
        middle, half = value + pull / 2, math.sqrt(pull * value * (1 - value) + pull**2 / 4)
        return [max((middle - half) / (1 + pull), 0), min((middle + half) / (1 + pull), 1)]
    if kind == "calibration_error":
        return [max(value - margin, 0), value + margin]
    error = 1 - value if kind == "r2" else value  # It is never negative, and its chance part is a ratio.
    factor = math.exp(min(margin / error, 5)) if error > 0 else 1
    return [1 - error * factor, 1 - error / factor] if kind == "r2" else [error / factor, error * factor]
