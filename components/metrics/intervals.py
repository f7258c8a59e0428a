"""Confidence intervals of a model's metrics, and standard errors of the difference between two models' metrics.

Both come from a grouped jackknife: the spread of a metric as each group of rows is left out in turn. That serves for
the AUC as well as for a mean.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..formats.evaluation import Metrics
from ..formats.preprocessing import FittedLabel
from .registry import BUILT_IN_METRICS, base_name
from .scores import Scores, compute_metrics

# Each group costs one scoring of the sample. With this many, Student's t is within 4% of the normal quantile.
_JACKKNIFE_GROUPS = 40
# The spread between fewer periods than this is too uncertain to use.
_MIN_PERIODS = 6
# The upper end of a 95% interval, as a quantile and in standard deviations of a normal distribution.
_UPPER_QUANTILE = 0.975
_NORMAL_95 = 1.96
# The interval of an error spans at most this power of e either way, which keeps it finite for a tiny error.
_MAX_LOG_FACTOR = 5


class LabelSample(NamedTuple):
    """The labels of a sample of some rows."""

    labels: Sequence[FittedLabel]
    targets: np.ndarray
    rows: int  # How many rows the sample was drawn from.
    weights: np.ndarray | None = None
    keys: np.ndarray | None = None  # In a split by key, a hash of each row's. Rows with one key err together.


class _Grouping(NamedTuple):
    groups: np.ndarray  # Each sampled row's group.
    variance_scale: float  # Takes a variance in the sample to that in all the rows.


def independent_share(sample: LabelSample) -> float:
    """How many independent rows each row is worth: 1, or less with unequal weights or with labels that go by key.

    It is the inverse of Kish's design effect, with the labels' intraclass correlation from a one-way ANOVA.
    """
    share = 1.0
    if sample.weights is not None and sample.weights.any():
        share = float(sample.weights.mean() ** 2 / np.square(sample.weights).mean())
    if sample.keys is None:
        return share
    _, key_indexes, key_sizes = np.unique(sample.keys, return_inverse=True, return_counts=True)
    sampled_rows = len(key_indexes)
    if not 1 < len(key_sizes) < sampled_rows:
        return share
    correlation = 0.0
    for column in sample.targets.T.astype(np.float64):
        if column.var() > 0:
            key_means = np.bincount(key_indexes, column) / key_sizes
            variance_within = np.square(column - key_means[key_indexes]).sum() / (sampled_rows - len(key_sizes))
            correlation = max(correlation, 1 - variance_within / column.var(ddof=1))
    sampled_rows_of_same_key = float(np.square(key_sizes).sum() / sampled_rows - 1)
    rows_of_same_key = sample.rows / sampled_rows * sampled_rows_of_same_key
    return share / (1 + rows_of_same_key * correlation)


def paired_standard_errors(
    sample: LabelSample,
    outputs: np.ndarray,
    other_outputs: np.ndarray,
    other_labels: Sequence[FittedLabel] | None = None,
) -> dict[str, float]:
    """By metric, the standard error of the difference between two models on all the rows that were sampled from.

    `other_labels` are the same labels with the other model's thresholds, if those differ.
    """
    other_sample = sample._replace(labels=other_labels or sample.labels)
    statistic = functools.partial(_differences, sample, outputs, other_sample, other_outputs)
    return _jackknife(statistic, _groupings(sample), as_margins=False)


def paired_margins(
    sample: LabelSample,
    outputs: np.ndarray,
    other_sample: LabelSample,
    other_outputs: np.ndarray,
    periods: np.ndarray | None = None,
) -> dict[str, float]:
    """By metric, half the width of the 95% interval of the difference between two models.

    Both samples have the same rows, each with the labels as its model encodes them.
    """
    statistic = functools.partial(_differences, sample, outputs, other_sample, other_outputs)
    return _jackknife(statistic, _groupings(sample, periods), as_margins=True)


def confidence_intervals(
    scores: Scores, sample: LabelSample, outputs: np.ndarray, periods: np.ndarray | None = None
) -> dict[str, list[float]]:
    """By metric of `scores`, a 95% interval: the widest of those by rows, by whole keys and by whole periods.

    `outputs` are the model's for the sample, and `periods` numbers each sampled row's period.
    """
    margins = _jackknife(functools.partial(_metrics, sample, outputs), _groupings(sample, periods), as_margins=True)
    class_counts = [count for counts in scores.class_rows() for count in counts if count]
    rarest_class_rows = min(class_counts, default=scores.rows)
    share = independent_share(sample)
    intervals = {}
    for name, value in scores.metrics().items():
        if name in margins:
            metric = base_name(name)
            intervals[name] = _interval(metric, value, margins[name], share * scores.rows, share * rarest_class_rows)
    return intervals


def _groupings(sample: LabelSample, periods: np.ndarray | None = None) -> list[_Grouping]:
    """The ways to deal the sample into groups: by row, and by key and by period if there are such."""
    sampled_rows = len(sample.targets)
    groupings = [_Grouping(np.arange(sampled_rows) % _JACKKNIFE_GROUPS, sampled_rows / max(sample.rows, 1))]
    if sample.keys is not None:
        _, key_indexes = np.unique(sample.keys, return_inverse=True)
        # More rows of the same keys would add little, so the variance is not scaled down.
        groupings.append(_Grouping(key_indexes % _JACKKNIFE_GROUPS, 1.0))
    if periods is not None and len(np.unique(periods)) >= _MIN_PERIODS:
        groupings.append(_Grouping(periods, 1.0))
    return groupings


def _metrics(sample: LabelSample, outputs: np.ndarray, kept: np.ndarray) -> Metrics:
    weights = sample.weights
    if weights is not None:
        weights = weights[kept]
    return compute_metrics(sample.labels, sample.targets[kept], outputs[kept], weights)


def _differences(
    sample: LabelSample, outputs: np.ndarray, other_sample: LabelSample, other_outputs: np.ndarray, kept: np.ndarray
) -> Metrics:
    others = _metrics(other_sample, other_outputs, kept)
    return {name: value - others[name] for name, value in _metrics(sample, outputs, kept).items() if name in others}


def _jackknife(statistic: Callable[[np.ndarray], Metrics], groupings: Sequence[_Grouping], as_margins: bool) -> Metrics:
    """By metric, its largest standard error under any grouping, or else half the width of its widest 95% interval.

    `statistic` takes a mask of the sampled rows.
    """
    largest: Metrics = {}
    for groups, variance_scale in groupings:
        distinct = np.unique(groups)
        if len(distinct) < 2:
            continue
        replicates = defaultdict(list)
        for group in distinct:
            for name, value in statistic(groups != group).items():
                replicates[name].append(value)
        factor = math.sqrt((len(distinct) - 1) * variance_scale)
        if as_margins:
            factor *= stats.t.ppf(_UPPER_QUANTILE, df=len(distinct) - 1)
        for name, values in replicates.items():
            largest[name] = max(largest.get(name, 0), float(factor * np.std(values)))
    return largest


def _interval(metric: str, value: float, margin: float, rows: float, rarest_class_rows: float) -> list[float]:
    """Turns a symmetric `margin` into an interval that stays within the metric's range."""
    if metric == "accuracy":
        return _wilson_interval(value, margin, rows)
    if BUILT_IN_METRICS[metric].is_proportion:
        return _wilson_interval(value, margin, rarest_class_rows)
    if metric == "calibration_error":
        return [max(value - margin, 0), value + margin]
    if metric == "r2":
        low, high = _error_interval(1 - value, margin)
        return [1 - high, 1 - low]
    return _error_interval(value, margin)


def _wilson_interval(proportion: float, margin: float, rows: float) -> list[float]:
    """Wilson's interval, for as many rows as would give this margin. A perfect score has none, and goes by `rows`."""
    variance = proportion * (1 - proportion)
    if margin < 1e-9 or not 0 < proportion < 1:
        z_squared_per_row = _NORMAL_95**2 / rows
    else:
        z_squared_per_row = margin**2 / variance
    centre = proportion + z_squared_per_row / 2
    half_width = math.sqrt(z_squared_per_row * variance + z_squared_per_row**2 / 4)
    low = (centre - half_width) / (1 + z_squared_per_row)
    high = (centre + half_width) / (1 + z_squared_per_row)
    return [max(low, 0), min(high, 1)]


def _error_interval(error: float, margin: float) -> list[float]:
    """An error is never negative, so its interval is symmetric in the logarithm."""
    if error <= 0:
        return [error, error]
    factor = math.exp(min(margin / error, _MAX_LOG_FACTOR))
    return [error / factor, error * factor]
