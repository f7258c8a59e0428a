"""Profiles each input of a model as it was in training: its categories, its range and its missing cells.

All of it comes from the model's own preprocessing, so it is the same wherever the model is used.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..formats import upgrade
from ..formats.preprocessing import CategoricalInput, NumericInput, Preprocessing, TokenBag
from ..formats.profile import StoredProfile
from ..records.features import Feature
from ..records.logarithm import signed_exp
from .profiles import ColumnProfile, ValueRange, Vocabulary
from .scale import FAR_WIDTHS, widen

# The share that may lie well outside the bulk of a column with outliers.
_OUTLIER_SHARE = 0.02
# Of the range's width. New rows pass training's extremes by a little, now and then.
_NEAR_MARGIN = 0.1
# Later dates are what a model is usually asked about, so they get more room than `FAR_WIDTHS`.
_FAR_WIDTHS_OF_TIME = 2
# A value is extreme if it lies this many widths of the range outside it.
_EXTREME_WIDTHS = 10
# The same for a column on a log scale, which has a long tail.
_EXTREME_WIDTHS_OF_LOG = 100
_UNLIMITED = (-math.inf, math.inf)


def required_inputs(fitted: Preprocessing) -> list[Feature]:
    """The inputs that affect the predictions. New rows need these columns, and no other is read."""
    if fitted.is_custom:
        empty = {column.name for column in fitted.spellings if column.type == "empty"}
        return [feature for feature in fitted.inputs if feature.name not in empty]
    used = set(fitted.used)
    return [feature for feature in fitted.inputs if feature.name in used]


def training_profiles(fitted: Preprocessing) -> list[ColumnProfile]:
    """A profile for each of the `required_inputs`, in their order."""
    numbers: dict[str, list[NumericInput]] = defaultdict(list)
    categories: dict[str, CategoricalInput] = {}
    bags: dict[str, TokenBag] = {}
    if not fitted.is_custom:  # With a user's function, these describe its outputs and not the columns.
        for number in fitted.numbers:
            numbers[number.feature].append(number)
        for category in fitted.categories:
            if (category.method == "vocabulary" and not category.part) or category.fingerprints:
                categories[category.feature] = category
        bags = {bag.feature: bag for bag in fitted.bags}

    profiles = []
    for feature in required_inputs(fitted):
        name = feature.name
        if name in bags or name in fitted.lists:
            profiles.append(_profile_tokens(feature, fitted, bags.get(name)))
        else:
            profiles.append(_profile_values(feature, fitted, numbers[name], categories.get(name)))
    return profiles


def _profile_tokens(feature: Feature, fitted: Preprocessing, bag: TokenBag | None) -> ColumnProfile:
    """For a list or for free text. Only a list's items are checked against a vocabulary."""
    stored = fitted.profiles.get(feature.name)
    vocabulary = None
    if bag and bag.pooling == "sum":
        vocabulary = Vocabulary(bag.values, bag.unknown, fitted.matches_loosely)
    return ColumnProfile(
        feature,
        _missing_share(stored, []),
        vocabulary,
        list_format=fitted.lists.get(feature.name),
        has_malformed_lists=bool(stored and stored.has_misfits),
    )


def _profile_values(
    feature: Feature, fitted: Preprocessing, numbers: Sequence[NumericInput], category: CategoricalInput | None
) -> ColumnProfile:
    """For numbers and categories. A column of codes may be both."""
    stored = fitted.profiles.get(feature.name)
    vocabulary = None
    if category and not feature.shape:
        hashed = category if category.fingerprints else None
        vocabulary = Vocabulary(category.values, _unknown_share(stored, bool(numbers)), fitted.matches_loosely, hashed)
    limits = None
    if feature.type != "text" and (numbers or not vocabulary):
        limits = _value_range(feature, numbers, stored)
    return ColumnProfile(feature, _missing_share(stored, numbers), vocabulary, limits)


def _missing_share(stored: StoredProfile | None, numbers: Sequence[NumericInput]) -> float | None:
    if stored:
        return stored.missing
    return upgrade.implied_missing_share([number.method for number in numbers])


def _unknown_share(stored: StoredProfile | None, is_also_a_number: bool) -> float:
    if stored and stored.unknown is not None:
        return stored.unknown
    return upgrade.implied_unknown_share(is_also_a_number)


def _value_range(feature: Feature, numbers: Sequence[NumericInput], stored: StoredProfile | None) -> ValueRange | None:
    """None if neither the model's scaling nor the stored profile says where the values lay."""
    if stored and not stored.count:
        stored = None
    first_by_element = {number.element: number for number in reversed(numbers)}
    scalings = [first_by_element.get(element) for element in range(feature.size)]
    is_time = feature.type == "date" or _is_clipped_to_range(first_by_element.get(0), stored)
    bulk = np.array([_bulk(scaling, stored, is_time) for scaling in scalings]).T
    if not np.isfinite(bulk).all():
        return None

    is_log = np.array([scaling is not None and scaling.method == "log" for scaling in scalings])
    far = widen(bulk, _FAR_WIDTHS_OF_TIME if is_time else FAR_WIDTHS, is_log)
    extreme_widths = _EXTREME_WIDTHS_OF_LOG if is_log.any() else _EXTREME_WIDTHS
    if not stored:
        extreme = _extreme_limits(bulk.min(), bulk.max(), upgrade.IMPLIED_RANGE_TO_BULK * extreme_widths)
        return ValueRange(bulk, near_limits(bulk), far, _OUTLIER_SHARE, False, extreme, float(bulk.mean()))

    if feature.type != "date" and stored.low > 0:  # Amounts in a larger unit shrink, and yet stay near the range.
        far[0] = np.maximum(far[0], stored.low / 10)
    had_no_outliers = bool(far[0].max() <= stored.low and stored.high <= far[1].min()) and not stored.has_infinity
    outlier_share = 2 / (stored.count + 1)  # Of n rows and one more, the last is the most extreme once in n + 1 times.
    if not had_no_outliers:
        outlier_share = max(outlier_share, _OUTLIER_SHARE)
    extreme = _extreme_limits(stored.low, stored.high, extreme_widths)
    if stored.is_sparse or stored.has_infinity:
        extreme = _UNLIMITED
    near = near_limits(np.repeat([[stored.low], [stored.high]], feature.size, axis=1))
    return ValueRange(bulk, near, far, outlier_share, had_no_outliers, extreme, stored.mean)


def _is_clipped_to_range(number: NumericInput | None, stored: StoredProfile | None) -> bool:
    """Whether the model clips this number at training's lowest and highest value, as it does with a time."""
    if not number or not stored or number.low is None or number.method != "z_score":
        return False
    return math.isclose(number.low * number.scale + number.mean, stored.low)


def near_limits(ends: np.ndarray) -> np.ndarray:
    """`ends`, of the shape (2, size), with a small margin. A positive low end stays above half of itself."""
    low, high = ends
    margin = _NEAR_MARGIN * (high - low)
    near_low = np.where(low > 0, np.maximum(low - margin, low / 2), low - margin)
    return np.array([near_low, high + margin])


def _extreme_limits(low: float, high: float, widths: float) -> tuple[float, float]:
    margin = widths * ((high - low) or 1)
    return low - margin, high + margin


def _bulk(number: NumericInput | None, stored: StoredProfile | None, is_time: bool) -> tuple[float, float]:
    """Where nearly all of training's values lay, in the column's own units."""
    if number and number.low is not None and number.high is not None:
        # The clipping bounds lie two of the bulk's widths outside it, but a time's are training's first and last.
        margin = 0.0 if is_time else 0.4 * (number.high - number.low)
        scaled_ends = number.low + margin, number.high - margin
    elif stored:
        return stored.low, stored.high
    elif number and number.method in upgrade.IMPLIED_BULKS:
        scaled_ends = upgrade.IMPLIED_BULKS[number.method]
    else:
        return _UNLIMITED
    ends = np.array(scaled_ends) * number.scale + number.mean
    if number.method == "log":
        ends = signed_exp(ends)
    return ends[0], ends[1]
