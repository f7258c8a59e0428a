"""Checks whether a column's numbers are on another scale than they used to be.

Numbers that have left their range are found in spans and in rows to predict, by the same limits. A mere factor shows
only between two histograms, and a model stores none, so that check is for spans alone.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from ..records.logarithm import signed_exp, signed_log
from .chance import is_beyond_chance
from .counts import ColumnCounts
from .profiles import MIN_SPANS, MIN_VALUES, ColumnProfile, Histogram

# A number is far out if it lies this many of the bulk's widths outside the bulk.
FAR_WIDTHS = 0.5
# A span's change must exceed this many typical changes from span to span, which weather and seasons cause.
_TYPICAL_CHANGES = 6.0
# It must also exceed this many standard errors, which sampling causes.
_STANDARD_ERRORS = 5.0
# Two units of one measure are at least a mile and a kilometre apart, with few exceptions.
_SMALLEST_UNIT_RATIO = 1.609344
# Units that are not so close differ by a power of ten, or by 12, 60 or more.
_LARGE_UNIT_RATIO = 10.0
# The factor is measured from the nearest earlier span, so it falls short of the true ratio. This much of it is enough.
_RATIO_TOLERANCE = 0.9
# The factor that is needed in place of the smallest ratio, while the typical change is not known.
_FACTOR_WITH_FEW_SPANS = 2.5
# Two histograms have the same shape if their scaled quantiles differ by less than this on average.
_SAME_SHAPE = 0.2
# No part of the calendar but the year is larger.
_DAYS_OF_A_YEAR = 366


def widen(ends: np.ndarray, widths: float, is_log: np.ndarray | bool = False) -> np.ndarray:
    """Moves ranges' `ends`, of the shape (2, size), outwards by so many of their own widths.

    A range for which `is_log` holds is widened on a log scale. One that is a single value counts as 2 wide.
    """
    with np.errstate(over="ignore"):
        ends = np.where(is_log, signed_log(ends), ends)
        width = np.where(ends[1] > ends[0], ends[1] - ends[0], 2)
        ends += np.array([[-widths], [widths]]) * width
        return np.where(is_log, signed_exp(ends), ends)


def check_outliers(profile: ColumnProfile, counts: ColumnCounts) -> str:
    """A warning if rows to predict have more outliers than chance explains, or an extreme one. Else empty."""
    limits = profile.range
    if not limits:
        return ""
    are_all_outliers = limits.had_no_outliers and 0 < counts.outliers == counts.present
    if are_all_outliers or is_beyond_chance(counts.outliers, counts.present, limits.outlier_share):
        count = counts.outliers
    elif counts.extreme:
        count = counts.extreme
    else:
        return ""
    example = counts.farthest.value
    if profile.feature.type != "date":
        example = float(f"{example:.6g}")  # A request's numbers are float32 by now, and a file's are not.
    low, high = limits.bulk[:, counts.farthest.element]
    return (
        f"{counts.describe_share(count, profile.name)} far outside training's range, such as {profile.format(example)} "
        f"where nearly all were from {profile.format(low)} to {profile.format(high)}. "
        "Check the unit and the decimal mark."
    )


def check_left_range(column: ColumnProfile, baseline: Sequence[ColumnProfile], nearby: Sequence[ColumnProfile]) -> str:
    """A clause if a span's bulk lies far outside that of all `baseline` spans, or else empty.

    That happens when an offset or a sign changes: Celsius to Fahrenheit, or debits to credits. `nearby` is the column
    in the spans before and after, in order.
    """
    if len(nearby) < MIN_SPANS or min(column.distinct, baseline[-1].distinct) < MIN_VALUES:
        return ""
    histogram = column.histogram
    low = min(earlier.histogram.quantiles[0] for earlier in baseline)
    high = max(earlier.histogram.quantiles[-1] for earlier in baseline)
    if histogram.quantiles[0] <= high and histogram.quantiles[-1] >= low:
        return ""
    far_low, far_high = widen(np.array([[low], [high]]), FAR_WIDTHS)[:, 0]
    if far_low <= histogram.median <= far_high:
        return ""
    change = min(abs(histogram.median - earlier.histogram.median) for earlier in baseline)
    if change < _TYPICAL_CHANGES * _typical_change([other.histogram.median for other in nearby]):
        return ""
    return (
        f"{column.name!r} has left its range, and may have changed units: it is {_describe_bulk(column)}, and was "
        f"{column.format(low)} to {column.format(high)}"
    )


def check_scale_factor(
    column: ColumnProfile, baseline: Sequence[ColumnProfile], nearby: Sequence[ColumnProfile]
) -> str:
    """A clause if a span's numbers seem multiplied by a factor, compared with every `baseline` span. Else empty.

    `nearby` is the column in the spans before and after, in order.
    """
    comparable = [earlier for earlier in baseline if not earlier.histogram.nonzero.is_empty]
    if column.histogram.nonzero.is_empty or not comparable:
        return ""
    is_stepwise = max(column.distinct, baseline[-1].distinct) <= 2  # Such as a rate, or a month.
    if is_stepwise and column.feature.type != "float":
        largest = max(abs(column.histogram.median), abs(baseline[-1].histogram.median))
        if largest <= _DAYS_OF_A_YEAR:
            return ""

    magnitude = column.magnitude
    nearest = min(comparable, key=lambda earlier: abs(magnitude.level - earlier.magnitude.level))
    change = abs(magnitude.level - nearest.magnitude.level)
    levels = [other.magnitude.level for other in nearby if not other.histogram.nonzero.is_empty]
    standard_error = math.hypot(magnitude.error, nearest.magnitude.error)
    if change < max(_STANDARD_ERRORS * standard_error, _TYPICAL_CHANGES * _typical_change(levels)):
        return ""

    if is_stepwise or not any(_have_same_shape(column.histogram, earlier.histogram) for earlier in comparable):
        needed_factor = _RATIO_TOLERANCE * _LARGE_UNIT_RATIO
    elif len(levels) < MIN_SPANS:
        needed_factor = _FACTOR_WITH_FEW_SPANS
    else:
        needed_factor = _RATIO_TOLERANCE * _SMALLEST_UNIT_RATIO
    if change < math.log(needed_factor):
        return ""

    usual_level = statistics.median(earlier.magnitude.level for earlier in comparable)
    return (
        f"{column.name!r} seems to have changed units: its values are {_describe_factor(magnitude.level - usual_level)}"
        f", {_describe_bulk(column)} and not {_describe_bulk(nearest)}"
    )


def _typical_change(levels: Sequence[float]) -> float:
    """The median change from one span to the next, which neither one broken span nor a lasting change alters."""
    if len(levels) < MIN_SPANS:
        return 0.0
    return float(np.median(np.abs(np.diff(levels))))


def _have_same_shape(first: Histogram, second: Histogram) -> bool:
    """Whether they are alike once each is scaled to the same size. A storm gives delays another shape."""

    def scaled(quantiles: np.ndarray) -> np.ndarray:
        return quantiles / (np.abs(quantiles).mean() or math.nan)

    return bool(np.abs(scaled(first.quantiles) - scaled(second.quantiles)).mean() < _SAME_SHAPE)


def _describe_factor(log_factor: float) -> str:
    factor = math.exp(min(abs(log_factor), 700))  # A little more would overflow.
    rounded = float(f"{factor:.2g}")
    direction = "larger" if log_factor > 0 else "smaller"
    return f"about {rounded:,g} times {direction}"


def _describe_bulk(column: ColumnProfile) -> str:
    histogram = column.histogram
    low, high = histogram.quantiles[[0, -1]]
    if not histogram.quantiles.any():  # Nearly all are 0.
        low = histogram.low
        high = histogram.high
    if low == high:
        return column.format(low)
    return f"mostly {column.format(low)} to {column.format(high)}"
