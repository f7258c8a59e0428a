"""Tells from a label's values whether they are quantities or the codes of classes.

Two things show it for whole numbers. Counts and ratings thin out away from their commonest value, and the inputs
change steadily from one value to the next. The order of class codes means nothing.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...records.features import Feature
from ...records.rows import Rows, Slots
from ...system.errors import DataError
from ...system.wording import format_list

Task = Literal["classification", "regression"]
# How the inputs' means move along the label's values. With "none" they differ no more than by chance.
Trend = Literal["linear", "smooth", "unordered", "none"]

_FEW_VALUES = 4  # So few classes often lie in a row by chance, as the three irises do.
_MANY_VALUES = 20  # More distinct numbers are a quantity, unless the inputs show otherwise.
_MAX_CODES = 1000  # As many as ImageNet has. Beyond that the inputs are not consulted.
_UNEVEN_RATIO = 1.8  # Just under the 1:2:1 of two coin tosses, which is about as flat as a count gets.
_LINEAR_SHARE = 0.85  # Of the variance between the values. Codes in any order average 1 / (values - 1).
_UNORDERED_RATIO = 0.6  # Von Neumann's ratio averages 1 for codes, and is at most 0.5 along a line.
_SHUFFLES = 30  # Of the label, to measure what chance gives.
_STANDARD_ERRORS = 5  # Generous, as the shuffles' statistics have a long tail.
_MAX_CELLS = 4_000_000  # Rows times inputs, which keeps the shuffles under a second.
_MAX_ROWS = 20_000  # However few the inputs are.
_WORDS_PER_COLUMN = 100  # The commonest words or categories stand for a column of text.


def choose_task(label: Feature, counts: Mapping[Any, int], sample: Rows, slots: Slots) -> Task:
    """The task for a label that has none stated. Raises `DataError` if the evidence leaves it open.

    `counts` has the rows of each of the label's values. The other columns of `sample` are taken for the inputs.
    """
    if label.shape or label.is_list or label.type in ("date", "time"):
        return "regression"
    if label.type == "text":
        return "classification"
    values = sorted(counts)
    if len(values) > _MAX_CODES or not all(float(value).is_integer() for value in values):
        return "regression"
    if len(values) <= 2:
        return "classification"

    row_counts = np.array([counts[value] for value in values])
    trend = _trend(label, sample, slots)
    task: Task | None
    if len(values) <= _FEW_VALUES and not _tapers(row_counts) and row_counts.max() <= row_counts.sum() / 2:
        task = "classification"
        if len(values) == _FEW_VALUES and trend == "linear":  # Four rarely lie on a line by chance.
            task = None
    elif len(values) > _MANY_VALUES:
        task = _task_for_many_values(values, row_counts, trend)
    else:
        task = _task_for_few_values(row_counts, trend)
    if not task:
        shown = format_list((str(int(value)) for value in values), 8)
        raise DataError(
            f"The label {label.name!r} has the whole numbers {shown}, and the data does not show whether they are "
            "amounts or the codes of classes. Give --task regression for counts or ratings, or --task classification."
        )
    return task


def _task_for_many_values(values: list[Any], row_counts: np.ndarray, trend: Trend) -> Task | None:
    """The task for more than `_MANY_VALUES` whole numbers, or None if the evidence leaves it open."""
    if trend != "unordered":
        return "regression"
    is_numbering = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    if is_numbering and not _tapers(row_counts):
        return "classification"
    return None  # Each product may have its own price, or its own code.


def _task_for_few_values(row_counts: np.ndarray, trend: Trend) -> Task | None:
    """The task for a few whole numbers with these rows each, in rising order. None if the evidence leaves it open."""
    if _tapers(row_counts):  # A count or a rating, or else classes that are numbered from the commonest down.
        if len(row_counts) > 3 and trend == "linear":
            return "regression"
        is_bell = 0 < row_counts.argmax() < len(row_counts) - 1
        if len(row_counts) > _FEW_VALUES and (trend == "none" or (trend == "smooth" and is_bell)):
            return "regression"
        return None
    is_even = not _is_far_above(row_counts.max(), row_counts.min())
    if trend == "unordered" and (is_even or row_counts[0] <= row_counts.sum() / 2):  # Most rows of a count may be 0.
        return "classification"
    if trend == "none" and is_even:
        return "classification"
    if trend == "linear" and len(row_counts) > _FEW_VALUES and not is_even:
        return "regression"
    return None


def _is_far_above(larger: int, smaller: int) -> bool:
    """Whether one count is `_UNEVEN_RATIO` times another, and two standard errors above it."""
    return larger >= _UNEVEN_RATIO * smaller and larger - smaller > 2 * np.sqrt(larger + smaller)


def _tapers(row_counts: np.ndarray) -> bool:
    """Whether the values' rows fall from one peak to a thin end, and never rise again by more than chance."""
    peak = int(row_counts.argmax())
    for side in (row_counts[peak:], row_counts[peak::-1]):
        lowest = np.minimum.accumulate(side)
        if (side - lowest > 3 * np.sqrt(side + lowest)).any():
            return False
    return _is_far_above(row_counts[peak], min(row_counts[0], row_counts[-1]))


def _trend(label: Feature, sample: Rows, slots: Slots) -> Trend:
    """How the inputs move with the label: an analysis of variance by its values, less what shuffled labels give."""
    random = np.random.RandomState(0)
    labels = sample.numbers(slots, label.name)[0]
    width = slots.totals["float"] + slots.totals["int64"] + _WORDS_PER_COLUMN * slots.totals["bytes"]
    max_rows = min(_MAX_ROWS, _MAX_CELLS // width)
    chosen = random.permutation(np.flatnonzero(np.isfinite(labels)))[:max_rows]
    values, ranks = np.unique(labels[chosen], return_inverse=True)
    if len(values) < 3:
        return "none"
    inputs = _standardized_inputs(sample.take(chosen), slots, label)

    by_chance = np.array([_variances(inputs, random.permutation(ranks)) for _ in range(_SHUFFLES)])
    between, linear, successive = _variances(inputs, ranks) - by_chance.mean(axis=0)
    if between <= _STANDARD_ERRORS * by_chance.std(axis=0).max():
        return "none"
    if linear >= _LINEAR_SHARE * between:
        return "linear"
    if successive >= _UNORDERED_RATIO * between:
        return "unordered"
    return "smooth"


def _variances(inputs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The variance of the inputs' means between the label's values, its linear part, and its estimate from neighbours.

    `inputs` has the shape (rows, inputs) and the mean 0. `ranks` has each row's index among the label's sorted values.
    """
    rows = len(ranks)
    row_counts = np.bincount(ranks)
    sums = sparse.csr_matrix((np.ones(rows), (ranks, np.arange(rows)))) @ inputs
    means = sums / row_counts[:, None]
    degrees = rows - np.sum(row_counts**2) / rows
    between = np.sum(sums * means) / degrees

    line = (np.arange(len(row_counts)) - ranks.mean()) / ranks.std()
    linear = np.sum((line @ sums) ** 2) / rows / degrees

    precisions = 1 / (1 / row_counts[1:] + 1 / row_counts[:-1])
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1)
    successive = np.average(steps, weights=precisions) / 2
    return np.array([between, linear, successive])


def _standardized_inputs(rows: Rows, slots: Slots, label: Feature) -> np.ndarray:
    """The other columns, centred, with the shape (rows, inputs). A number or a whole text has the variance 1 or 0."""
    parts = [np.empty((0, len(rows)))]
    for feature in slots.features:
        if feature.name == label.name or feature.is_list:
            continue
        if feature.type == "text":
            part = _word_flags(rows.text(slots[feature.name].start))
            part -= part.mean(axis=1, keepdims=True)
            part /= np.sqrt(part.var(axis=1).sum()) or 1
        else:
            numbers = np.ma.masked_invalid(rows.numbers(slots, feature.name))
            part = (numbers - numbers.mean(axis=1, keepdims=True)).filled(0)
            deviations = part.std(axis=1, keepdims=True)
            part /= np.where(deviations > 0, deviations, 1)
        parts.append(part)
    return np.ascontiguousarray(np.concatenate(parts).T)


def _word_flags(cells: pa.BinaryArray) -> np.ndarray:
    """Which cells have each of the commonest words, with the shape (words, rows)."""
    words = pc.split_pattern(cells, " ")
    codes = words.flatten().dictionary_encode().indices.to_numpy()
    rows = pc.list_parent_indices(words).to_numpy()
    flags = sparse.csr_matrix((np.ones(len(codes), bool), (codes, rows)), shape=(codes.max() + 1, len(cells)))
    commonest = np.argsort(-flags.getnnz(axis=1), kind="stable")[:_WORDS_PER_COLUMN]
    return flags[commonest].toarray().astype(np.float64)
