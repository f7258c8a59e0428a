"""What training showed of each input: its categories, its range and its gaps.

All of it comes from the fitted preprocessing and the run's statistics. Those are gone once `gc` has freed the run, and
the expectations are then looser.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..formats.preprocessing import Category, ListForm, Number, Preprocessing
from ..formats.statistics import read_statistics
from ..records.features import Feature
from ..records.logarithm import logged, unlogged
from ..records.lookup import index_of
from ..records.rows import Arrays

_UNTOLD = 0.5  # Stands for a share that nothing stored tells.
_RARE_CODES = 0.04  # Integers are codes only with 25 rows for each, so no more than this share can be new by chance.
_STRAYS = 0.02  # The share that may lie well outside the bulk of a column with outliers.
_ANY = (-math.inf, math.inf)


@dataclass(frozen=True)
class Vocabulary:
    values: list[Any]
    unknown: float  # The share of cells that data like training's has outside `values`.
    dropped: dict[str, float]  # Some of training's own values that were too rare to keep, with their shares.

    @cached_property
    def index(self) -> Arrays:
        """Of text values, for `look_up`. An empty cell is missing, and so not unknown."""
        return index_of(["", *self.values])


@dataclass(frozen=True)
class Range:
    bulk: np.ndarray  # Low and high for each element, with the shape (2, size).
    far: np.ndarray  # Limits well outside that.
    strays: float  # The share of values that data like training's has beyond `far`.
    is_strict: bool  # No value of training's was beyond `far`.
    wild: tuple[float, float]  # No ordinary value is beyond these.


@dataclass(frozen=True)
class Expectation:
    feature: Feature
    missing: float | None  # The share in training, if it is known.
    vocabulary: Vocabulary | None
    range: Range | None
    form: ListForm | None = None  # Of a list. Its `vocabulary` is then of the items.


@dataclass(frozen=True)
class _Extremes:
    low: float
    high: float
    count: int
    is_sparse: bool  # Nearly all values are 0, so the few others say little of how large one can be.


def load_statistics(folder: str | None) -> dict[str, list[Any]]:
    """By feature, TFDV's statistics of it in each split. Empty if they are gone."""
    found = defaultdict(list)
    for split in ("train", "eval", "test"):
        if folder and (statistics := read_statistics(folder, split)):
            for feature in statistics.datasets[0].features:
                found[feature.path.step[0]].append(feature)
    return dict(found)


def expectations(fitted: Preprocessing, statistics: dict[str, list[Any]]) -> list[Expectation]:
    """One for each input that bears on the predictions."""
    numbers, categories = defaultdict(list), {}
    if not fitted.is_custom:
        for number in fitted.numbers:
            numbers[number.feature].append(number)
        categories = {one.feature: one for one in fitted.categories if one.method == "vocabulary" and not one.part}
    used, found = set(fitted.used), []
    bags = {} if fitted.is_custom else {bag.feature: bag for bag in fitted.bags}
    for feature in fitted.inputs:
        if feature.name not in used and not fitted.is_custom:
            continue
        own, category, splits = numbers[feature.name], categories.get(feature.name), statistics.get(feature.name, [])
        missing = _missing(feature, own, splits)
        bag, form = bags.get(feature.name), fitted.lists.get(feature.name)
        if bag or form:
            items = Vocabulary(bag.values, bag.unknown, {}) if bag and bag.pooling == "sum" else None
            found.append(Expectation(feature, _missing(feature, [], splits), items, None, form))
        elif feature.type == "text":
            found.append(Expectation(feature, missing, None if feature.shape else _words(category, splits), None))
        else:
            extremes = _extremes(splits)
            codes = _codes(category, bool(own), extremes) if category else None
            span = None if category and not own else _range(feature, own, extremes)
            found.append(Expectation(feature, missing, codes, span))
    return found


def _missing(feature: Feature, numbers: Sequence[Number], splits: Sequence[Any]) -> float | None:
    if splits and not feature.shape:  # The statistics do not count gaps within a vector.
        counts = [getattr(one, one.WhichOneof("stats") or "num_stats").common_stats for one in splits]
        rows = sum(custom.num for one in splits for custom in one.custom_stats if custom.name == "sampled_rows")
        return 1 - sum(one.num_non_missing for one in counts) / rows if rows else None
    return 0.0 if numbers and all(number.method != "is_missing" for number in numbers) else None


def _words(category: Category | None, splits: Sequence[Any]) -> Vocabulary | None:
    """With no vocabulary of the model's own, as for a hashed column, the values that the statistics list serve."""
    sides, counts = [one.string_stats for one in splits], Counter[str]()
    is_cut = any(side.unique > len(side.rank_histogram.buckets) for side in sides)
    sides = sides[:1] if is_cut else sides  # They list only the commonest values, and cut lists do not add up.
    for bucket in (bucket for side in sides for bucket in side.rank_histogram.buckets):
        counts[bucket.label.strip()] += round(bucket.sample_count)
    if not counts:
        return Vocabulary(category.values, _UNTOLD, {}) if category else None
    values = category.values if category else list(counts)
    known, total = {*values, ""}, sum(side.common_stats.tot_num_values for side in sides)
    dropped = {value: count / total for value, count in counts.items() if value not in known}
    # Good and Turing: the values that came just once show how often a new one comes.
    cells: float = sum(count == 1 for value, count in counts.items() if value in known)
    if is_cut:  # Of the values that are not listed, the vocabulary has the commoner.
        kept = len(set(values) - set(counts)) / max(sides[0].unique - len(counts), 1)
        cells += (total - counts.total()) * max(1 - kept, _RARE_CODES)
    return Vocabulary(values, min(sum(dropped.values()) + cells / total, 1), dropped)


def _codes(category: Category, is_number_too: bool, extremes: _Extremes | None) -> Vocabulary:
    values = category.values
    ends = [float(value) for value in values[:1] + values[-1:]]  # The statistics have only floats.
    seems_whole = extremes and len(values) <= 100 and ends == [extremes.low, extremes.high]
    return Vocabulary(values, _RARE_CODES if is_number_too or seems_whole else _UNTOLD, {})


def _extremes(splits: Sequence[Any]) -> _Extremes | None:
    if not (filled := [one.num_stats for one in splits if one.num_stats.common_stats.num_non_missing]):
        return None
    count = sum(one.common_stats.num_non_missing for one in filled)
    is_sparse = sum(one.num_zeros for one in filled) > 0.9 * sum(one.common_stats.tot_num_values for one in filled)
    return _Extremes(min(one.min for one in filled), max(one.max for one in filled), count, is_sparse)


def _range(feature: Feature, numbers: Sequence[Number], extremes: _Extremes | None) -> Range | None:
    """Later dates are what a model is usually asked about, so they get more room."""
    scaled = {one.element: one for one in numbers[::-1]}
    is_finite = bool(extremes and math.isfinite(extremes.high - extremes.low))
    first = scaled.get(0)
    lowest = (
        first.low * first.scale + first.mean if first and first.low is not None and first.method == "z_score" else None
    )
    is_moment = feature.type == "date" or bool(extremes and lowest is not None and math.isclose(lowest, extremes.low))
    margin = 2 if is_moment else 0.5
    bulk = np.array([_bulk(scaled.get(at), extremes if is_finite else None, is_moment) for at in range(feature.size)]).T
    if not np.isfinite(bulk).all():
        return None
    is_log = np.array([at in scaled and scaled[at].method == "log" for at in range(feature.size)])
    with np.errstate(over="ignore"):
        ends = np.where(is_log, logged(bulk), bulk)
        ends += np.array([[-margin], [margin]]) * np.where(ends[1] > ends[0], ends[1] - ends[0], 2)
        far = np.where(is_log, unlogged(ends), ends)
    if not extremes:
        return Range(bulk, far, _STRAYS, False, _ANY)
    low, high = extremes.low, extremes.high
    far = np.where(np.isinf([[low], [high]]), [[low], [high]], far)
    if feature.type != "date" and 0 < low < math.inf:  # Amounts in a larger unit shrink, and yet stay near the range.
        far[0] = np.maximum(far[0], low / 10)
    is_strict = bool(far[0].max() <= low and high <= far[1].min())
    room = (100 if is_log.any() else 10) * ((high - low) or 1)
    wild = (low - room, high + room) if is_finite and not extremes.is_sparse else _ANY
    # Of n rows and one more, the last is the most extreme once in n + 1 times.
    strays = 2 / (extremes.count + 1) if is_strict else max(_STRAYS, 2 / (extremes.count + 1))
    return Range(bulk, far, strays, is_strict, wild)


def _bulk(number: Number | None, extremes: _Extremes | None, is_moment: bool) -> tuple[float, float]:
    """Where nearly all of training's values lay, in the column's own units."""
    if number and number.low is not None and number.high is not None:
        # The bounds lie two of the bulk's widths outside it, but a moment's are training's first and last.
        step = 0.0 if is_moment else 0.4 * (number.high - number.low)
        scores = number.low + step, number.high - step
    elif extremes:
        return extremes.low, extremes.high
    elif number and number.method in ("z_score", "log", "min_max"):
        scores = (0, 1) if number.method == "min_max" else (-3, 3)
    else:
        return _ANY
    ends = np.array(scores) * number.scale + number.mean
    low, high = unlogged(ends) if number.method == "log" else ends
    return low, high
