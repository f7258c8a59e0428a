"""Whether the labels of some rows still follow a model's predictions as well as those of other spans do.

Neither the error nor R² shows that alone. With flight delays, a storm makes the errors large, and a calm day leaves
little to explain. Shuffled labels take the rank correlation to 0, which neither kind of day does.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from scipy import stats

from ..formats.preprocessing import FittedLabel
from ..formats.training_history import LabelFit
from .baseline import baseline_outputs
from .scores import perfect_outputs, split_by_label

# The rank correlation is lost below this share of the usual: labels that are all but random.
_LOST_CORRELATION_SHARE = 0.25
# Its fall must also pass the three-sigma limit, both of sampling and of the variation between spans.
_SIGMAS = 3.0
# Takes a median absolute deviation to the standard deviation of a normal distribution.
_MAD_TO_SIGMA = 1.48
# A mean error this many times the usual one is refused, if the model has also lost its lead over the baseline...
_LARGE_ERROR_FACTOR = 3
# ...which it has if it keeps no more than this share.
_MIN_KEPT_LEAD = 0.5
# An accurate model keeps its lead even when the labels shift, so this many times is refused whatever the lead.
# Both factors are empirical.
_HUGE_ERROR_FACTOR = 8
# The mean error of fewer rows than this is not compared.
_MIN_ROWS = 10
# A few wild predictions show nothing of a span's labels. So one row in this many may count with the baseline's error,
_ROWS_PER_WILD_PREDICTION = 1000
# and from this many rows on, at least one.
_MIN_ROWS_FOR_WILD_PREDICTION = 100


def measure_fits(labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray) -> list[LabelFit]:
    """How well each label is predicted, from what `Scores.add` takes. There are no fits for fewer than two rows."""
    if len(targets) < 2:
        return []
    columns = split_by_label(labels, targets, np.nan_to_num(outputs))
    return [_measure_fit(label, *label_columns) for label, label_columns in zip(labels, columns, strict=True)]


def _measure_fit(label: FittedLabel, targets: np.ndarray, outputs: np.ndarray) -> LabelFit:
    rows = len(targets)
    perfect = perfect_outputs(label, targets.astype(np.float64))
    baseline_errors = _errors(label, np.array(baseline_outputs([label])), perfect)
    error = float(_without_wild_predictions(_errors(label, outputs, perfect), baseline_errors).mean())
    baseline_error = float(baseline_errors.mean())

    output_ranks = _centred_ranks(outputs)
    true_ranks = _centred_ranks(perfect)
    variance = float(true_ranks.var(axis=0).sum())
    if not variance > 1e-12:  # All the labels are the same.
        return LabelFit(rows, None, 1.0, error, baseline_error)
    # This is Spearman's correlation where no labels are equal, and 2·AUC − 1 for two classes.
    correlation = float((output_ranks * true_ranks).mean(axis=0).sum()) / variance
    standard_error = 1 / math.sqrt(12 * variance * (rows - 1))  # If the labels were shuffled.
    return LabelFit(rows, correlation, standard_error, error, baseline_error)


def _errors(label: FittedLabel, outputs: np.ndarray, perfect: np.ndarray) -> np.ndarray:
    """Each row's absolute error, in the label's units or in probability."""
    distances = np.abs(outputs - perfect)
    if label.task == "regression":
        return (distances * label.scales).mean(axis=1)
    if label.task == "binary":
        return distances.mean(axis=1)
    return distances.sum(axis=1) / 2  # What the true class lacks, the others have too much.


def _without_wild_predictions(errors: np.ndarray, baseline_errors: np.ndarray) -> np.ndarray:
    """`errors`, with the baseline's in a few rows if that halves their sum. A wild label is far from both."""
    if len(errors) < _MIN_ROWS_FOR_WILD_PREDICTION:
        return errors
    count = max(len(errors) // _ROWS_PER_WILD_PREDICTION, 1)
    worst = np.argsort(errors - baseline_errors)[-count:]
    capped = errors.copy()
    capped[worst] = baseline_errors[worst]
    if capped.sum() < errors.sum() / 2:
        return capped
    return errors


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, scaled to lie between -0.5 and 0.5. Equal values share their mean rank."""
    ranks = stats.rankdata(values, axis=0)
    return (ranks - ranks.mean(axis=0)) / len(values)


def describe_degradation(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    """A clause that says how `fit` falls far short of the `usual` fits of other spans. Empty if it does not."""
    if not usual:
        return ""
    return _lost_correlation(fit, usual) or _large_error(fit, usual)


def _lost_correlation(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    """Catches shuffled labels. A fit's `association` is its rank correlation, and `noise` the standard error of it."""
    correlations = [other.association for other in usual if other.association is not None]
    if fit.association is None or not correlations:
        return ""
    typical = statistics.median(correlations)
    if fit.association > _LOST_CORRELATION_SHARE * typical:
        return ""

    sampling_variance = statistics.median(other.noise for other in usual if other.association is not None) ** 2
    standard_error = math.sqrt(fit.noise**2 + sampling_variance / len(correlations))
    spread = _MAD_TO_SIGMA * statistics.median(abs(correlation - typical) for correlation in correlations)
    spread_beyond_sampling = math.sqrt(max(spread**2 - sampling_variance, 0))
    if typical - fit.association < _SIGMAS * max(standard_error, spread_beyond_sampling):
        return ""
    return (
        f"the rank correlation of its predictions with the labels is {fit.association:.2f}, "
        f"against a usual {typical:.2f}"
    )


def _large_error(fit: LabelFit, usual: Sequence[LabelFit]) -> str:
    """Catches labels that keep their order and shift. On a day that is merely hard, the baseline does worse as well."""
    usual_rows = sum(other.rows for other in usual)
    fewest_rows = min(fit.rows, usual_rows)
    if fewest_rows < _MIN_ROWS:
        return ""
    usual_error = sum(other.error * other.rows for other in usual) / usual_rows
    median_error = statistics.median(other.error for other in usual)
    usual_baseline_error = sum(other.trivial_error * other.rows for other in usual) / usual_rows
    # A few rare mistakes multiply the error of a model that makes almost none.
    margin = usual_baseline_error / math.sqrt(fewest_rows)
    if fit.error < _LARGE_ERROR_FACTOR * max(usual_error, median_error) + margin:
        return ""
    kept_lead = _lead(fit.error, fit.trivial_error) / max(_lead(usual_error, usual_baseline_error), 1e-9)
    if kept_lead > _MIN_KEPT_LEAD and fit.error < _HUGE_ERROR_FACTOR * usual_error + margin:
        return ""
    return f"its mean error is {fit.error:.3g}, against a usual {usual_error:.3g}"


def _lead(error: float, baseline_error: float) -> float:
    """The share of the constant baseline's error that the model avoids. It is 1 if the baseline has none."""
    if not baseline_error:
        return 1.0
    return 1 - error / baseline_error
