"""How much a score, or the difference between two models' scores on the same rows, owes to chance."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..formats.preprocessing import FittedLabel
from .scores import Scores, compute_metrics

_GROUPS, _LEAST_PERIODS = 40, 6
_SHARES = ("accuracy", "auc", "pr_auc", "precision", "recall", "f1")


class LabelSample(NamedTuple):
    """A sample of some rows."""

    labels: Sequence[FittedLabel]
    targets: np.ndarray
    rows: int  # Of which it is a sample.
    weights: np.ndarray | None = None
    keys: np.ndarray | None = None  # In a split by key, a hash of each row's. Rows with one key err together.


def independent_share(drawn: LabelSample) -> float:
    """How many independent rows each row is worth: 1, or less with unequal weights or with labels that go by key.

    It is the inverse of Kish's design effect, with the labels' intraclass correlation from a one-way ANOVA.
    """
    share = 1.0
    if drawn.weights is not None and drawn.weights.any():
        share = float(drawn.weights.mean() ** 2 / np.square(drawn.weights).mean())
    if drawn.keys is None:
        return share
    _, places, sizes = np.unique(drawn.keys, return_inverse=True, return_counts=True)
    rows = len(places)
    if not 1 < len(sizes) < rows:
        return share
    correlation = 0.0
    for column in drawn.targets.T.astype(np.float64):
        if column.var() > 0:
            deviations = column - (np.bincount(places, column) / sizes)[places]
            within = np.square(deviations).sum() / (rows - len(sizes))
            correlation = max(correlation, 1 - within / column.var(ddof=1))
    typical_size = drawn.rows / rows * float(np.square(sizes).sum() / rows - 1) + 1
    return share / (1 + (typical_size - 1) * correlation)


def _groupings(drawn: LabelSample) -> list[tuple[np.ndarray, float]]:
    """Ways to deal the sample into groups, each with the factor that takes a variance to that of all the rows."""
    count = len(drawn.targets)
    groupings = [(np.arange(count) % _GROUPS, count / max(drawn.rows, 1))]
    if drawn.keys is not None:
        distinct, places = np.unique(drawn.keys, return_inverse=True)
        if len(distinct) > 1:
            groupings.append((places % _GROUPS, 1.0))  # More rows of the same keys would add little.
    return groupings


def _largest(figures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """For each metric of the first mapping."""
    return {name: max(by_metric.get(name, 0) for by_metric in figures) for name in figures[0]}


def _left_out(drawn: LabelSample, outputs: np.ndarray, groups: np.ndarray) -> list[dict[str, float]]:
    """The metrics without each group in turn. Their spread, a jackknife, serves for the AUC as well as for a mean."""
    weights = np.ones(len(groups)) if drawn.weights is None else drawn.weights
    masks = [groups != group for group in np.unique(groups)]
    return [compute_metrics(drawn.labels, drawn.targets[one], outputs[one], weights[one]) for one in masks if one.any()]


def _errors(left_out: Sequence[Mapping[str, float]], scale: float = 1) -> dict[str, float]:
    found = {name: [own[name] for own in left_out if name in own] for one in left_out for name in one}
    return {name: float(np.std(values)) * math.sqrt((len(left_out) - 1) * scale) for name, values in found.items()}


def paired_standard_errors(
    drawn: LabelSample, ours: np.ndarray, theirs: np.ndarray, their_labels: Sequence[FittedLabel] | None = None
) -> dict[str, float]:
    """For each metric, the standard error of the difference on all the rows."""
    their_drawn = drawn._replace(labels=their_labels or drawn.labels)
    errors = []
    for groups, scale in _groupings(drawn):
        pairs = zip(_left_out(drawn, ours, groups), _left_out(their_drawn, theirs, groups), strict=True)
        differences = [{name: left[name] - right[name] for name in left if name in right} for left, right in pairs]
        errors.append(_errors(differences, scale))
    return _largest(errors)


def confidence_intervals(
    scores: Scores, drawn: LabelSample, outputs: np.ndarray, periods: np.ndarray | None = None
) -> dict[str, list[float]]:
    """For each of the metrics, a 95% interval: the widest of those by rows, by whole keys and by whole periods."""
    groupings = _groupings(drawn)
    if periods is not None and len(np.unique(periods)) >= _LEAST_PERIODS:
        groupings.append((periods, 1.0))
    margins = _largest([_margins(_left_out(drawn, outputs, groups), scale) for groups, scale in groupings])
    rarest = min((count for own in scores.class_rows() for count in own if count), default=scores.rows)
    share = independent_share(drawn)
    return {
        name: _interval(name.partition("/")[0], value, margins[name], share * scores.rows, share * rarest)
        for name, value in scores.metrics().items()
        if name in margins
    }


def _margins(left_out: Sequence[Mapping[str, float]], scale: float) -> dict[str, float]:
    student = 1.96 + 2.4 / max(len(left_out) - 1.8, 0.23)  # Student's t, to within 3% from five groups on.
    return {name: student * error for name, error in _errors(left_out, scale).items()}


def _interval(kind: str, value: float, margin: float, rows: float, rarest: float) -> list[float]:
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
