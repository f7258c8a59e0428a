"""Finds held-out rows that equal a training row in every model input, and says so if they inflate the score.

Rows of a few categories coincide by chance. How often is measured by shuffling each column of the held-out rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas

from ...feeding.blocks import Batch
from ...formats.preprocessing import Preprocessing
from ...inference.shapley import NetworkInputs
from ...metrics.headline import main_metric
from ...metrics.scores import compute_metrics, row_errors
from ...system.wording import format_list
from ..training.row_hashes import row_hashes

_MIN_DUPLICATE_SHARE = 0.02  # Of the held-out rows, beyond those that chance explains.
_MIN_STANDARD_ERRORS = 3  # For the excess of duplicates, and for the difference in their error.
_MIN_ERROR_RATIO = 1.05  # Of the other rows' mean error to that of all rows.
_MIN_OTHER_ROWS = 30  # Fewer rows without a duplicate give no score to compare with.


@dataclass(frozen=True)
class _DuplicateCounts:
    """For each held-out row, counts of training rows."""

    same_inputs: np.ndarray
    same_inputs_and_labels: np.ndarray
    by_chance: np.ndarray  # Those with its inputs, once each column of the held-out rows is shuffled.


def find_duplicate_leakage(
    split: str,
    split_rows: int,
    held_out: Batch,
    train: Iterable[Batch],
    predict: Callable[[NetworkInputs], np.ndarray],
    fitted: Preprocessing,
) -> str:
    """A message if more `held_out` rows duplicate a `train` row than by chance and inflate the score. Else empty.

    `held_out` is a fair sample of the split's rows, and `train` has every training row.
    """
    inputs, targets = held_out
    labels = targets[:, : sum(label.feature.size for label in fitted.labels)]  # Without the sample weight.
    counts = _count_duplicates(inputs, labels, train, fitted)
    duplicates = np.count_nonzero(counts.same_inputs)
    by_chance = np.count_nonzero(counts.by_chance)
    standard_error = np.sqrt(2 * (by_chance + 1) * (1 - by_chance / (len(labels) + 1)))
    if duplicates - by_chance < max(_MIN_STANDARD_ERRORS * standard_error, _MIN_DUPLICATE_SHARE * len(labels)):
        return ""

    effect = _describe_effect(counts, labels, predict(inputs), fitted)
    if not effect:
        return ""
    if len(labels) < split_rows:
        split = f"sampled {split}"
    return (
        f"{duplicates:,} of {len(labels):,} {split} rows equal a training row in every model input, "
        f"where chance explains {by_chance:,}: {effect}. {_remedy(fitted)}"
    )


def _shuffle_columns(inputs: NetworkInputs, row_count: int, fitted: Preprocessing) -> NetworkInputs:
    """Puts each column in its own random order. The model inputs that come from one cell stay together."""
    random = np.random.RandomState(0)
    shuffled = {name: matrix.copy() for name, matrix in inputs.items()}
    orders = {}
    for feature, element, input_name, columns in fitted.places:
        if feature in fitted.lists:  # All of a list's numbers come from one cell.
            element = 0
        if (feature, element) not in orders:
            orders[feature, element] = random.permutation(row_count)
        shuffled[input_name][:, columns] = inputs[input_name][:, columns][orders[feature, element]]
    return shuffled


def _count_duplicates(
    inputs: NetworkInputs, labels: np.ndarray, train: Iterable[Batch], fitted: Preprocessing
) -> _DuplicateCounts:
    hashes = row_hashes(*inputs.values())
    shuffled_hashes = row_hashes(*_shuffle_columns(inputs, len(labels), fitted).values())
    wanted = np.r_[hashes, _with_labels(hashes, labels), shuffled_hashes]
    distinct = pandas.Index(wanted).unique()
    counts = np.zeros(len(distinct), np.int64)
    for batch, targets in train:
        train_hashes = row_hashes(*(batch[name] for name in inputs))
        found = distinct.get_indexer(np.r_[train_hashes, _with_labels(train_hashes, targets[:, : labels.shape[1]])])
        np.add.at(counts, found[found >= 0], 1)
    return _DuplicateCounts(*np.split(counts[distinct.get_indexer(wanted)], 3))


def _with_labels(input_hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The 1 keeps these apart from the `input_hashes` even for a row of zeros."""
    return input_hashes * np.uint64(3) + row_hashes(labels) + np.uint64(1)


def _describe_effect(counts: _DuplicateCounts, labels: np.ndarray, outputs: np.ndarray, fitted: Preprocessing) -> str:
    """How the duplicates change the main metric, or empty if they do not clearly improve it."""
    overall = compute_metrics(fitted.labels, labels, outputs)
    metric = main_metric(overall)
    if metric not in overall:
        return ""
    is_other = counts.same_inputs == 0
    if is_other.sum() < _MIN_OTHER_ROWS:
        if not _share_their_labels(counts, labels):
            return ""
        return f"too few others are left to score, so the {metric} of {overall[metric]:.4g} may be from memory alone"
    if not _are_clearly_worse(row_errors(fitted.labels, labels, outputs), is_other):
        return ""
    others = compute_metrics(fitted.labels, labels[is_other], outputs[is_other])
    if metric not in others:
        metric = "loss"
    return f"the {metric} is {overall[metric]:.4g} with them, and {others[metric]:.4g} on the other rows"


def _are_clearly_worse(errors: np.ndarray, is_other: np.ndarray) -> bool:
    """Whether the other rows' mean error is well above that of all rows, and beyond chance above the duplicates'."""
    others = errors[is_other]
    duplicates = errors[~is_other]
    standard_error = np.sqrt(others.var() / len(others) + duplicates.var() / len(duplicates))
    is_large = others.mean() > _MIN_ERROR_RATIO * errors.mean()
    return bool(is_large and others.mean() - duplicates.mean() > _MIN_STANDARD_ERRORS * standard_error)


def _share_their_labels(counts: _DuplicateCounts, labels: np.ndarray) -> bool:
    """Whether duplicates differ in their labels under a tenth as often as two random rows do.

    Copies of a row share its labels. Rows that only share a shop and its traits do not.
    """
    is_duplicate = counts.same_inputs > 0
    disagreement = np.mean(1 - counts.same_inputs_and_labels[is_duplicate] / counts.same_inputs[is_duplicate])
    label_shares = np.unique(labels, axis=0, return_counts=True)[1] / len(labels)
    return bool(disagreement < 0.1 * (1 - np.sum(label_shares**2)))


def _remedy(fitted: Preprocessing) -> str:
    remedy = "Keep such rows in one split by listing their columns in split.key"
    read = {*fitted.used, *(label.feature.name for label in fitted.labels)}
    for feature in fitted.features:
        read.update(feature.columns)
    unread = [column.name for column in fitted.spellings if column.name not in read]
    if fitted.is_custom or not unread:
        return f"{remedy}."
    return f"{remedy}, or add what tells them apart to data.drop: {format_list(map(repr, unread), 3)}."
