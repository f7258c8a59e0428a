"""What training showed of each input: its categories, its range and its gaps.

All of it comes from the model's own preprocessing, so it is the same wherever the model is asked. An input with no
`StoredProfile` gets looser expectations.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..formats.preprocessing import ListFormat, NumericInput, Preprocessing
from ..formats.profile import StoredProfile
from ..records.features import Feature
from ..records.logarithm import signed_exp, signed_log
from ..records.matching import KnownValues, loose_key, loose_keys

_UNTOLD = 0.5  # Stands for a share that nothing stored tells.
_RARE_CODES = 0.04  # Integers are codes only with 25 rows for each, so no more than this share can be new by chance.
_STRAYS = 0.02  # The share that may lie well outside the bulk of a column with outliers.
_NEAR_MARGIN = 0.1  # Of the range's width. New rows pass training's extremes by a little, now and then.
_ANY = (-math.inf, math.inf)


@dataclass(frozen=True)
class Vocabulary:
    values: list[Any]
    unknown: float  # The share of cells that data like training's has outside `values`.
    is_loose: bool = False  # The model takes a text that is nearly like one of the `values` for that one.

    @cached_property
    def known(self) -> KnownValues:
        """Of text values."""
        return KnownValues(self.values, self.is_loose)

    @cached_property
    def _loose_keys(self) -> dict[str, int]:
        return loose_keys(self.values)

    def intended_by(self, text: str) -> str | None:
        """The one value that an unknown text misspells, by the rule of loose matching or by a final point."""
        index = self._loose_keys.get(loose_key(text), self._loose_keys.get(loose_key(text.removesuffix("."))))
        return None if index is None else self.values[index]


@dataclass(frozen=True)
class ValueRange:
    bulk: np.ndarray  # Low and high for each element, with the shape (2, size).
    near: np.ndarray  # Limits just outside all of training's values.
    far: np.ndarray  # Limits well outside the bulk.
    strays: float  # The share of values that data like training's has beyond `far`.
    is_strict: bool  # No value of training's was beyond `far`.
    wild: tuple[float, float]  # No ordinary value is beyond these.
    mean: float

    @property
    def largest_fraction(self) -> float:
        """In a column of percentages, values that are all this small were written as shares of 1."""
        return min(float(np.abs(self.near).max()) / 100, abs(self.mean) / 10)


@dataclass(frozen=True)
class Expectation:
    feature: Feature
    missing: float | None  # The share in training, if it is known.
    vocabulary: Vocabulary | None = None
    range: ValueRange | None = None
    form: ListFormat | None = None  # Of a list. Its `vocabulary` is then of the items.
    has_misfits: bool = False  # Training too had cells that are not the list of numbers that they should be.


def required_inputs(fitted: Preprocessing) -> list[Feature]:
    """The inputs that bear on the predictions. New rows need these columns, and no other is read."""
    if fitted.is_custom:
        empty = {column.name for column in fitted.spellings if column.type == "empty"}
        return [feature for feature in fitted.inputs if feature.name not in empty]
    used = set(fitted.used)
    return [feature for feature in fitted.inputs if feature.name in used]


def training_profiles(fitted: Preprocessing) -> list[Expectation]:
    """One for each of the `required_inputs`."""
    numbers, categories, bags = defaultdict(list), {}, {}
    if not fitted.is_custom:
        for number in fitted.numbers:
            numbers[number.feature].append(number)
        for category in fitted.categories:
            if category.method == "vocabulary" and not category.part:
                categories[category.feature] = category
        bags = {bag.feature: bag for bag in fitted.bags}
    expected = []
    for feature in required_inputs(fitted):
        name = feature.name
        profile, bag, form = fitted.profiles.get(name), bags.get(name), fitted.lists.get(name)
        if bag or form:
            items = None
            if bag and bag.pooling == "sum":
                items = Vocabulary(bag.values, bag.unknown, fitted.matches_loosely)
            has_misfits = bool(profile and profile.has_misfits)
            expected.append(Expectation(feature, _missing(profile, []), items, None, form, has_misfits))
            continue
        vocabulary = limits = None
        if name in categories and not feature.shape:
            unknown = _unknown_share(profile, bool(numbers[name]))
            vocabulary = Vocabulary(categories[name].values, unknown, fitted.matches_loosely)
        if feature.type != "text" and (numbers[name] or not vocabulary):
            limits = _range(feature, numbers[name], profile if profile and profile.count else None)
        expected.append(Expectation(feature, _missing(profile, numbers[name]), vocabulary, limits))
    return expected


def _missing(profile: StoredProfile | None, numbers: Sequence[NumericInput]) -> float | None:
    if profile:
        return profile.missing
    return 0.0 if numbers and all(number.method != "is_missing" for number in numbers) else None


def _unknown_share(profile: StoredProfile | None, is_number_too: bool) -> float:
    if profile and profile.unknown is not None:
        return profile.unknown
    return _RARE_CODES if is_number_too else _UNTOLD


def _range(feature: Feature, numbers: Sequence[NumericInput], profile: StoredProfile | None) -> ValueRange | None:
    """Later dates are what a model is usually asked about, so they get more room."""
    scaled = {number.element: number for number in reversed(numbers)}
    is_moment = feature.type == "date" or _is_held(scaled.get(0), profile)
    bulk = np.array([_bulk(scaled.get(element), profile, is_moment) for element in range(feature.size)]).T
    if not np.isfinite(bulk).all():
        return None
    is_log = np.array([element in scaled and scaled[element].method == "log" for element in range(feature.size)])
    far = _widened(bulk, is_log, 2 if is_moment else 0.5)
    wild_widths = 100 if is_log.any() else 10
    if not profile:
        wild = _wild(bulk.min(), bulk.max(), 10 * wild_widths)  # Training's extremes lay well outside its bulk.
        return ValueRange(bulk, _near(bulk), far, _STRAYS, False, wild, float(bulk.mean()))
    low, high = profile.low, profile.high
    if feature.type != "date" and low > 0:  # Amounts in a larger unit shrink, and yet stay near the range.
        far[0] = np.maximum(far[0], low / 10)
    is_strict = bool(far[0].max() <= low and high <= far[1].min()) and not profile.has_infinity
    wild = _ANY if profile.is_sparse or profile.has_infinity else _wild(low, high, wild_widths)
    strays = 2 / (profile.count + 1)  # Of n rows and one more, the last is the most extreme once in n + 1 times.
    if not is_strict:
        strays = max(strays, _STRAYS)
    extremes = np.repeat([[low], [high]], feature.size, axis=1)
    return ValueRange(bulk, _near(extremes), far, strays, is_strict, wild, profile.mean)


def _is_held(number: NumericInput | None, profile: StoredProfile | None) -> bool:
    """Whether the model takes a value beyond training's first or last for that one, as it does with a time."""
    if not (number and profile) or number.low is None or number.method != "z_score":
        return False
    return math.isclose(number.low * number.scale + number.mean, profile.low)


def _widened(ends: np.ndarray, is_log: np.ndarray, widths: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        ends = np.where(is_log, signed_log(ends), ends)
        ends += np.array([[-widths], [widths]]) * np.where(ends[1] > ends[0], ends[1] - ends[0], 2)
        return np.where(is_log, signed_exp(ends), ends)


def _near(ends: np.ndarray) -> np.ndarray:
    low, high = ends
    margin = _NEAR_MARGIN * (high - low)
    return np.array([np.where(low > 0, np.maximum(low - margin, low / 2), low - margin), high + margin])


def _wild(low: float, high: float, widths: float) -> tuple[float, float]:
    room = widths * ((high - low) or 1)
    return low - room, high + room


def _bulk(number: NumericInput | None, profile: StoredProfile | None, is_moment: bool) -> tuple[float, float]:
    """Where nearly all of training's values lay, in the column's own units."""
    if number and number.low is not None and number.high is not None:
        # The bounds lie two of the bulk's widths outside it, but a moment's are training's first and last.
        step = 0.0 if is_moment else 0.4 * (number.high - number.low)
        scores = number.low + step, number.high - step
    elif profile:
        return profile.low, profile.high
    elif number and number.method in ("z_score", "log", "min_max"):
        scores = (0, 1) if number.method == "min_max" else (-3, 3)
    else:
        return _ANY
    ends = np.array(scores) * number.scale + number.mean
    low, high = signed_exp(ends) if number.method == "log" else ends
    return low, high
