"""Finds a column that names groups, as a patient's id does: ones that share a label, or that the user held out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import Feature
from ...records.row_sample import MISSING, RowSample, ranks, roughness
from ...tables.identifiers import is_named_as_id, is_named_as_number
from .ids import holds_names, is_measured
from .time_order import is_in_order

# The most of a label's variance that may lie within groups.
_MAX_CLASS_VARIATION = 0.2  # A class that is wrong in one row of twenty has this much.
_MAX_MEASURED_VARIATION = 0.05  # A group's standard deviation is then under a quarter of the table's.
# This many times more may lie within groups that look like subjects: those that are small, or named as ids.
_SUBJECT_ALLOWANCE = 2
_MAX_SUBJECT_ROWS = 30  # In a small group.
_MIN_GROUPS = 10  # Of equal size. With fewer, a tenth of them is no test.
_MIN_UNNAMED_VALUES = 20  # Fewer are categories, unless the column is named as an id.
_DOMINANT_SHARE = 0.1  # A value with more of the rows than test has, such as `unknown`, says nothing of the others.
_MIN_REPEATS = 30  # Fewer rows that repeat a value could agree by chance.
_MIN_UNUSUAL_GROUPS = 3  # One for each split, where a class is rare.
_MIN_UNUSUAL_ROWS = 12  # In those groups.
_MIN_GROUPED_SHARE = 0.05  # Of the table's rows. Fewer cannot inflate the score much.
_SMOOTH_ROUGHNESS = 0.5  # Halfway between the `roughness` of a trend and that of a random order.
MAX_KNOWN_SHARE = 0.1  # Of the held-out rows. With more of them in training's groups, the groups are not new.
_MAX_ID_STEP = 2  # The typical step between numbers that count the groups off, some of which are held out.
_PLAIN_NUMBER = r"^ *-?[0-9]+([.,][0-9]+)? *$"


@dataclass(frozen=True)
class LabelGroups:
    """The groups of rows with one value in `column`, within which `label` hardly varies."""

    column: str
    label: str
    variation: float  # The share of the label's variance that lies within the groups.
    is_measured: bool  # Whether the label is a measurement, and no class.
    count: float  # The effective number of groups: the inverse of the chance that two rows share one.


def find_groups(
    distinct: RowSample, sampled_share: float, columns: Collection[str], labels: list[str]
) -> LabelGroups | None:
    """The most uniform groups that one of these columns names. Of nested groups, the outer ones.

    `distinct` is a sample of `sampled_share` of the table, without the copies of a row, as those agree in every column.
    """
    features = distinct.slots.by_name
    targets = {label: _targets(distinct, features[label]) for label in labels if features[label].is_scalar}
    if not targets:
        return None
    candidates: list[LabelGroups] = []
    for name in columns:
        if features[name].is_scalar and features[name].type in ("text", "integer", "float"):
            candidates += _uniform_groups(distinct, sampled_share, features[name], targets)
    # The most uniform first, then those named as ids, then the fewest.
    candidates.sort(key=lambda groups: (round(groups.variation, 2), not is_named_as_id(groups.column), groups.count))
    return next(iter(candidates), None)


def new_group_rows(both: RowSample, train_rows: int, name: str) -> np.ndarray | None:
    """The indexes of the held-out rows that have a group, if the column names groups that training seems to lack.

    `both` is a sample of `train_rows` training rows, and then held-out ones. A sample lacks most rare values anyway, so
    the measure is how often a training row finds its value in another.
    """
    feature = both.slots.by_name[name]
    if not feature.is_scalar or feature.type not in ("text", "integer", "float"):
        return None
    codes = _without_dominant_values(both.codes(name))
    train_codes = codes[:train_rows]
    sizes = np.bincount(train_codes[train_codes != MISSING], minlength=codes.max() + 1)
    if np.count_nonzero(sizes) < _MIN_UNNAMED_VALUES and not is_named_as_id(name):
        return None
    repeats = sizes[sizes > 1].sum()
    if np.count_nonzero(sizes) < _MIN_GROUPS or repeats < _MIN_GROUPED_SHARE * train_rows:
        return None
    held_out = train_rows + np.flatnonzero(codes[train_rows:] != MISSING)
    expected_known = len(held_out) * repeats / sizes.sum()
    if expected_known < _MIN_REPEATS or np.count_nonzero(sizes[codes[held_out]]) > MAX_KNOWN_SHARE * expected_known:
        return None
    numbers = _as_numbers(both, feature)
    if numbers is not None and np.any(np.floor(numbers) < numbers):  # Fractions measure, and name nothing.
        return None
    if feature.type == "text" and not holds_names(both, name):
        return None
    return held_out


def is_only_a_name(train: RowSample, name: str, labels: list[str]) -> bool:
    """Whether a column of groups has nothing to teach about new ones, unlike their income or their week's number.

    Numbers must be named as ids, or else count the groups off with no trend in a label.
    """
    features = train.slots.by_name
    if features[name].type == "text" or is_named_as_id(name) or is_named_as_number(name):
        return True
    numbers = train.numbers(name)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if np.median(np.diff(distinct)) > _MAX_ID_STEP:
        return False
    for label in labels:
        if not features[label].is_scalar:
            continue
        values = _targets(train, features[label])
        is_known = ~np.isnan(numbers) & np.isfinite(values)
        codes = np.unique(numbers[is_known], return_inverse=True)[1]
        if roughness(_means(codes, ranks(values[is_known]))) < _SMOOTH_ROUGHNESS:
            return False
    return True


def spread_in_time(sample: RowSample, column: str, time: str) -> float:
    """How far apart the rows of a group lie in time, on average, as a share of all rows."""
    codes = sample.codes(column)
    times = sample.numbers(time)
    is_known = (codes != MISSING) & ~np.isnan(times)
    positions = ranks(times[is_known]) / np.count_nonzero(is_known)
    return float(np.sqrt(_variance_within(codes[is_known], positions)))


def _targets(sample: RowSample, label: Feature) -> np.ndarray:
    """The label as numbers, with NaN for missing. Classes count by their codes, which any order of them will do for."""
    if label.type != "text":
        return sample.numbers(label.name)
    codes = sample.codes(label.name)
    return np.where(codes == MISSING, np.nan, codes)


def _as_numbers(sample: RowSample, feature: Feature) -> np.ndarray | None:
    """A column's numbers, with NaN for any other cell. None for text, unless that is numbers beside fewer words."""
    if feature.type != "text":
        return sample.numbers(feature.name)
    cells = sample.rows.text(sample.slots[feature.name].start)
    is_present = sample.rows.present(sample.slots, feature.name)[0]
    is_number = is_present & pc.match_substring_regex(cells, _PLAIN_NUMBER).to_numpy(zero_copy_only=False)
    if not is_present.sum() / 2 < is_number.sum() < is_present.sum():
        return None
    digits = pc.utf8_trim_whitespace(cells.filter(pa.array(is_number)).cast(pa.string()))
    numbers = np.full(len(cells), np.nan)
    numbers[is_number] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return numbers


def _uniform_groups(
    sample: RowSample, sampled_share: float, feature: Feature, targets: dict[str, np.ndarray]
) -> Iterator[LabelGroups]:
    """The column's groups, once for each label that hardly varies within them. `targets` has each label as numbers.

    Unless the column is named as an id, groups do not count if a number would explain the label as well.
    """
    numbers = _as_numbers(sample, feature)
    if numbers is not None and np.any(np.floor(numbers) < numbers):  # Fractions measure, and name nothing.
        return
    all_codes = sample.codes(feature.name)
    if numbers is not None and feature.type == "text":  # Puts the codes in the numbers' order.
        all_codes = np.where(np.isnan(numbers), MISSING, np.unique(numbers, return_inverse=True)[1])
    all_codes = _without_dominant_values(all_codes)
    sizes = np.bincount(all_codes[all_codes != MISSING])
    count = float(sizes.sum() ** 2 / max(np.sum(sizes**2), 1))
    is_named = is_named_as_id(feature.name)
    if count < _MIN_GROUPS or (np.count_nonzero(sizes) < _MIN_UNNAMED_VALUES and not is_named):
        return
    are_small = sizes.sum() / count <= _MAX_SUBJECT_ROWS * sampled_share
    allowance = 1
    if is_named or are_small:
        allowance = _SUBJECT_ALLOWANCE
    for label, all_values in targets.items():
        is_shared = _is_in_shared_group(all_codes, all_values)
        if is_shared.sum() < _MIN_GROUPED_SHARE * sampled_share * len(all_codes):
            continue
        codes = np.unique(all_codes[is_shared], return_inverse=True)[1]
        values = all_values[is_shared]
        variation = _variation(codes, values)
        if variation > allowance * _MAX_CLASS_VARIATION:
            continue
        has_measured_label = is_measured(sample, label)
        if has_measured_label and variation > allowance * _MAX_MEASURED_VARIATION:
            continue
        if not is_named:
            if numbers is not None and _is_smooth(codes, values, has_measured_label):
                continue
            if has_measured_label and _inputs_explain(sample.take(np.flatnonzero(is_shared)), codes, label, targets):
                continue
        yield LabelGroups(feature.name, label, variation, has_measured_label, count)


def _without_dominant_values(codes: np.ndarray) -> np.ndarray:
    """The codes with `MISSING` in place of each very common value, unless such values have most of the rows."""
    is_known = codes != MISSING
    sizes = np.bincount(codes[is_known])
    is_dominant = np.isin(codes, np.flatnonzero(sizes > _DOMINANT_SHARE * len(codes)))
    if 2 * is_dominant.sum() > is_known.sum():
        return codes
    return np.where(is_dominant, MISSING, codes)


def _inputs_explain(sample: RowSample, codes: np.ndarray, label: str, labels: Collection[str]) -> bool:
    """Whether some number explains most of the label's variance within the groups, as mileage does for a car model."""
    residuals = _residuals(codes, sample.numbers(label))
    if np.allclose(residuals, 0, atol=1e-9 * sample.numbers(label).std()):
        return False
    for feature in sample.slots.features:
        if feature.type not in ("integer", "float") or not feature.is_scalar or feature.name in labels:
            continue
        numbers = np.ma.masked_invalid(sample.numbers(feature.name))
        input_residuals = _residuals(codes, (numbers - numbers.mean()).filled(0))
        covariance = input_residuals @ residuals
        if 2 * covariance**2 > (input_residuals @ input_residuals) * (residuals @ residuals):  # R² is above a half.
            return True
    return False


def _is_in_shared_group(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which rows have a label, and share their group with another that has one."""
    is_known = (codes != MISSING) & np.isfinite(values)
    sizes = np.bincount(codes[is_known])
    return is_known & np.isin(codes, np.flatnonzero(sizes > 1))


def _variation(codes: np.ndarray, values: np.ndarray) -> float:
    """The share of the variance that lies within the groups, or 1 if the rows are too few to show it.

    It must be small for the ranks too, or a few groups with huge values would make all the others seem uniform.
    """
    means = _means(codes, values)
    if len(codes) - len(means) < _MIN_REPEATS:
        return 1.0
    distinct_means, counts = np.unique(means, return_counts=True)
    is_unusual = means != distinct_means[counts.argmax()]
    if is_unusual.sum() < _MIN_UNUSUAL_GROUPS or is_unusual[codes].sum() < _MIN_UNUSUAL_ROWS:
        return 1.0
    variation = _variance_within(codes, values) / values.var()
    if variation > _SUBJECT_ALLOWANCE * _MAX_CLASS_VARIATION:
        return variation
    value_ranks = ranks(values)
    return max(variation, _variance_within(codes, value_ranks) / value_ranks.var())


def _is_smooth(codes: np.ndarray, values: np.ndarray, is_measurement: bool) -> bool:
    """Whether neighbouring numbers have similar labels, as with an age.

    So do the ids of a table that lists one class first. That does not count, and shows in the rows' being sorted by id.
    """
    is_sorted_by_class = not is_measurement and is_in_order(codes)
    return roughness(_means(codes, ranks(values))) < _SMOOTH_ROUGHNESS and not is_sorted_by_class


def _means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the values for each code, or 0 for a code that has none."""
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def _residuals(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value less the mean of its group."""
    return values - _means(codes, values)[codes]


def _variance_within(codes: np.ndarray, values: np.ndarray) -> float:
    """The pooled variance within the groups."""
    residuals = _residuals(codes, values)
    degrees_of_freedom = len(codes) - np.count_nonzero(np.bincount(codes))
    return float(np.sum(residuals**2) / max(degrees_of_freedom, 1))
