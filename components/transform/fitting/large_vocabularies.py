"""Finds the columns of ids that repeat, and how large a vocabulary they and other large categories get."""

from collections.abc import Collection, Mapping

import numpy as np

from ...records.row_sample import MISSING, RowSample, ranks
from ...records.rows import Slots
from ...records.sampling import sample_few_shards
from ...records.summaries import ValueCounts
from ...tables import names
from ..options import FeatureOptions
from .analysis import TrainingData, TrainingSummary, counter_capacity, values_to_count
from .columns import common_values
from .sample import TrainingSample

_MIN_KNOWN_SHARE = 0.5  # Of new rows, for a column of ids to be worth learning.
_CHECKED_ROWS = 10_000  # Of the eval split, to measure that share.
_CHECKED_SHARDS = 8
# Neighbouring terms share rows, which widens the statistic by a fifth. So chance passes this in one column of 2,000.
_MIN_STANDARD_ERRORS = 4
# Of all that a column explains. A time of day has a small effect of its own too, where it hints at a flight or a shift.
_MIN_OWN_SHARE = 1 / 3


def fit_large_vocabularies(
    data: TrainingData,
    summary: TrainingSummary,
    sample: TrainingSample,
    methods: Mapping[str, FeatureOptions],
    left_out: Collection[str],
) -> tuple[list[str], int]:
    """The columns that are categories because they hold ids that recur, and the limit of each vocabulary.

    Such ids are integers, or text that the sample is too small to show repeating, and that is therefore `left_out`.
    Where the `summary` has no counter for a column, or too small a one, it gets one from a second pass.
    """
    counters = summary.counters
    candidates = []
    large = []
    for name, column in methods.items():
        if column.method == "auto" or (column.method == "vocabulary" and name in left_out):
            candidates.append(name)
        elif column.method == "vocabulary" and not column.size and data.is_large(counters[name]):
            large.append(name)
    ids = _possible_ids(candidates, data, sample)
    limit = data.options.category_limit(summary.rows, len(ids) + len(large))

    def is_counted(name: str) -> bool:
        return name in counters and (counters[name].is_exact or counters[name].capacity >= counter_capacity(limit))

    uncounted = [summary.slots.by_name[name] for name in [*ids, *large] if not is_counted(name)]
    if uncounted:
        labels = [label.feature for label in sample.labels]
        counted = {feature.name: FeatureOptions(method="vocabulary", size=max(limit, 2)) for feature in uncounted}
        counters |= data.summarize(labels, uncounted, counted, "regression").counters
    return [name for name in ids if _recurs(name, data, summary, limit)], limit


def _possible_ids(candidates: list[str], data: TrainingData, sample: TrainingSample) -> list[str]:
    """Those of the `candidates` that have many values, each with an effect of its own on a label."""
    # In a table that is sorted by the label, neighbouring rows would agree in any column.
    shuffled = RowSample(sample.rows, sample.slots, sample.table_rows).take(sample.random_order)
    labels = [shuffled.codes(label.feature.name) for label in sample.labels if label.feature.is_scalar]
    split_columns = {data.table.group_id, names.find(data.table.time or "", candidates)}
    ids = []
    for name in candidates:
        feature = sample.slots.by_name[name]
        if feature.type not in ("integer", "text") or not feature.is_scalar or name in split_columns:
            continue
        if not sample.codes(feature) and any(has_value_effects(shuffled.codes(name), label) for label in labels):
            ids.append(name)
    return ids


def _recurs(name: str, data: TrainingData, summary: TrainingSummary, limit: int) -> bool:
    """Whether most new rows have a value of the vocabulary. An order's number fails that under a split by time."""
    slots = summary.slots
    rows = summary.sample
    held_out = data.table.splits.get("eval")
    if held_out and held_out.rows:
        slots = Slots([slots.by_name[name]])
        paths = held_out.paths(data.folder)
        rows = sample_few_shards(
            paths, slots, wanted_rows=_CHECKED_ROWS, total_rows=held_out.rows, max_shards=_CHECKED_SHARDS
        )
    new = ValueCounts.of(values_to_count(rows, slots, name)).decoded()
    known = common_values(summary.counts(name), limit, data.options.min_count)
    return new.among(known).sum() > _MIN_KNOWN_SHARE * new.counts.sum()


def has_value_effects(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows with the same value have more alike labels than chance and the neighbouring values explain.

    `codes` number the distinct values in their order, with `MISSING` for none. The rows must be in random order.
    Each value's rows are cut in two halves. One half's mean is compared with the value below, and the other's with the
    value above. The product of the two differences is 0 on average for noise, below 0 on a slope, and above 0 if the
    value stands apart. It takes only two rows of a value, so a sample far smaller than the vocabulary will do.
    """
    is_present = codes != MISSING
    order = np.argsort(codes[is_present], kind="stable")
    label_ranks = ranks(labels[is_present])[order]
    halves = 2 * codes[is_present][order] + np.arange(len(order)) % 2
    length = 2 * (codes.max(initial=MISSING) + 1)
    half_rows = np.bincount(halves, minlength=length).reshape(-1, 2)
    half_sums = np.bincount(halves, label_ranks, length).reshape(-1, 2)
    rows = half_rows.sum(axis=1)
    means = half_sums.sum(axis=1) / rows

    repeated = 1 + np.flatnonzero(rows[1:-1] > 1)
    neighbours = repeated[:, None] + [-1, 1]
    half_means = half_sums[repeated] / half_rows[repeated]
    errors = np.sqrt(1 / half_rows[repeated] + 1 / rows[neighbours])
    products = np.prod((half_means - means[neighbours]) / errors, axis=1)
    explained = np.prod((half_means - len(order) / 2) / errors, axis=1).sum()  # The same, around the mean rank.
    return bool(products.sum() > max(_MIN_STANDARD_ERRORS * np.linalg.norm(products), _MIN_OWN_SHARE * explained))
