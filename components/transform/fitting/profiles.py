"""Describes each input's training values, for the checks of the rows to predict."""

import dataclasses

import numpy as np

from ...formats.preprocessing import CategoricalInput, ListFormat, Preprocessing
from ...formats.profile import StoredProfile
from ...records.features import Feature
from ...records.summaries import BoundedCounter
from .analysis import TrainingSummary
from .sample import TrainingSample

_SPARSE_SHARE = 0.9  # Of zeros.
_LIST_ROWS = 2000  # Enough to meet a fault that one list in a hundred has, which is the most that a vector allows.


def fit_profiles(fitted: Preprocessing, summary: TrainingSummary, sample: TrainingSample) -> dict[str, StoredProfile]:
    """By input. The text that a user's own function takes is not analysed, and so has none."""
    vocabularies = {category.feature: category for category in fitted.categories if category.method == "vocabulary"}
    profiles = {}
    for feature in fitted.inputs:
        name = feature.name
        if name not in sample.slots.by_name:
            continue
        profile = _cells_profile(feature, sample) if feature.slot_kind == "bytes" else _numbers(name, summary, sample)
        if name in vocabularies and name in summary.tallies:
            present = summary.rows * (1 - profile.missing)
            unknown = _unknown_share(vocabularies[name], summary.tallies[name], present)
            profile = dataclasses.replace(profile, unknown=unknown)
        if name in fitted.lists and fitted.lists[name].has_numbers:
            profile = dataclasses.replace(profile, has_misfits=_has_misfits(feature, fitted.lists[name], sample))
        profiles[name] = profile
    return profiles


def _cells_profile(feature: Feature, sample: TrainingSample) -> StoredProfile:
    present = sample.rows.present(sample.slots, feature.name)
    return StoredProfile(missing=1 - np.count_nonzero(present) / max(present.size, 1))


def _numbers(name: str, summary: TrainingSummary, sample: TrainingSample) -> StoredProfile:
    moments = summary.moments(sample.slots, name)
    count, infinite = int(moments.count.sum()), int(moments.infinite.sum())
    missing = 1 - (count + infinite) / max(summary.rows * len(moments.count), 1)
    if not count:
        return StoredProfile(missing)
    pooled = moments.pooled()
    values = sample.rows.numbers(sample.slots, name)
    return StoredProfile(
        missing,
        count,
        low=float(pooled.low[0]),
        high=float(pooled.high[0]),
        mean=float(pooled.mean[0]),
        has_infinity=infinite > 0,
        is_sparse=bool(np.count_nonzero(values == 0) > _SPARSE_SHARE * np.count_nonzero(np.isfinite(values))),
    )


def _unknown_share(category: CategoricalInput, tally: BoundedCounter, present: float) -> float:
    """The share of cells whose value would be unknown had that one cell not been in training, after Good and Turing.

    `present` estimates the number of cells, for a tally that has forgotten its rarest values.
    """
    counts = tally.counts()
    known = [counts.get(value, 0) for value in category.values]
    is_complete = tally.is_exact and len(known) == len(counts)
    barely = 1 if is_complete else min(known)
    total = sum(counts.values()) if tally.is_exact else present
    return max(0.0, 1 - sum(count for count in known if count > barely) / max(total, 1))


def _has_misfits(feature: Feature, form: ListFormat, sample: TrainingSample) -> bool:
    from ...preprocessing import lists  # It loads TensorFlow.

    rows = sample.rows.take(np.arange(0, len(sample.rows), len(sample.rows) // _LIST_ROWS + 1))
    items = lists.list_items(rows, sample.slots, feature.name, form)
    return lists.count_malformed_lists(items, form, feature.kind == "int64") > 0
