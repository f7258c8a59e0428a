"""Describes each input's training values, so that the rows to predict can be checked against them."""

import dataclasses

import numpy as np

from ...formats.preprocessing import CategoricalInput, ListFormat, Preprocessing
from ...formats.profile import StoredProfile
from ...records.features import Feature
from ...records.summaries import BoundedCounter
from .analysis import TrainingSummary
from .sample import TrainingSample

_SPARSE_SHARE = 0.9  # A column with more zeros than this is sparse.
_CHECKED_LIST_ROWS = 2000  # Enough to meet one malformed list in a hundred, which is the most that a vector allows.


def fit_profiles(fitted: Preprocessing, summary: TrainingSummary, sample: TrainingSample) -> dict[str, StoredProfile]:
    """Each input's training profile, by name. Text that a user's own function takes is not analysed, and has none."""
    vocabularies = {category.feature: category for category in fitted.categories if category.method == "vocabulary"}
    profiles = {}
    for feature in fitted.inputs:
        name = feature.name
        if name not in sample.slots.by_name:
            continue
        if feature.slot_kind == "bytes":
            present = sample.rows.present(sample.slots, name)
            profile = StoredProfile(missing=1 - np.count_nonzero(present) / max(present.size, 1))
        else:
            profile = _numeric_profile(name, summary, sample)
        if name in vocabularies and name in summary.counters:
            present_cells = summary.rows * (1 - profile.missing)
            unknown = _unknown_share(vocabularies[name], summary.counters[name], present_cells)
            profile = dataclasses.replace(profile, unknown=unknown)
        if name in fitted.lists and fitted.lists[name].has_numbers:
            has_malformed_lists = _has_malformed_lists(feature, fitted.lists[name], sample)
            profile = dataclasses.replace(profile, has_misfits=has_malformed_lists)
        profiles[name] = profile
    return profiles


def _numeric_profile(name: str, summary: TrainingSummary, sample: TrainingSample) -> StoredProfile:
    moments = summary.moments(sample.slots, name)
    finite_count = int(moments.count.sum())
    infinite_count = int(moments.infinite.sum())
    missing = 1 - (finite_count + infinite_count) / max(summary.rows * len(moments.count), 1)
    if not finite_count:
        return StoredProfile(missing)
    pooled = moments.pooled()
    values = sample.rows.numbers(sample.slots, name)
    return StoredProfile(
        missing,
        finite_count,
        low=float(pooled.low[0]),
        high=float(pooled.high[0]),
        mean=float(pooled.mean[0]),
        has_infinity=infinite_count > 0,
        is_sparse=bool(np.count_nonzero(values == 0) > _SPARSE_SHARE * np.count_nonzero(np.isfinite(values))),
    )


def _unknown_share(category: CategoricalInput, counter: BoundedCounter, present_cells: float) -> float:
    """The Good-Turing estimate: the share of cells whose value would be unknown had that cell not been in training.

    `present_cells` estimates the number of cells, for a counter that has forgotten its rarest values.
    """
    counts = counter.counts()
    known_counts = [counts.get(value, 0) for value in category.values]
    if counter.is_exact and len(known_counts) == len(counts):
        min_count = 1  # Every value was kept.
    else:
        min_count = min(known_counts)
    total = present_cells
    if counter.is_exact:
        total = sum(counts.values())
    still_known = sum(count for count in known_counts if count > min_count)
    return max(0.0, 1 - still_known / max(total, 1))


def _has_malformed_lists(feature: Feature, list_format: ListFormat, sample: TrainingSample) -> bool:
    from ...preprocessing import lists  # It loads TensorFlow.

    rows = sample.rows.take(np.arange(0, len(sample.rows), len(sample.rows) // _CHECKED_LIST_ROWS + 1))
    items = lists.list_items(rows, sample.slots, feature.name, list_format)
    return lists.count_malformed_lists(items, list_format, feature.kind == "int64") > 0
