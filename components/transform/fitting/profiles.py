"""Describes each input's training values, so that the rows to predict can be checked against them."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ...formats.preprocessing import ListFormat, Preprocessing
from ...formats.profile import StoredProfile
from ...records.features import Feature
from .analysis import TrainingSummary

_SPARSE_SHARE = 0.9  # A column with more zeros than this is sparse.
_CHECKED_LIST_ROWS = 2000  # Enough to meet one malformed list in a hundred, which is the most that a vector allows.


def fit_profiles(
    fitted: Preprocessing, summary: TrainingSummary, unknown_shares: Mapping[str, float]
) -> dict[str, StoredProfile]:
    """Each input's training profile, by name. Text that a user's own function takes is not analysed, and has none."""
    profiles = {}
    for feature in fitted.inputs:
        name = feature.name
        if name not in summary.slots.by_name:
            continue
        if feature.slot_kind == "bytes":
            present = summary.sample.present(summary.slots, name)
            profile = StoredProfile(missing=1 - np.count_nonzero(present) / max(present.size, 1))
        else:
            profile = _numeric_profile(name, summary)
        list_format = fitted.lists.get(name)
        has_misfits = bool(
            list_format and list_format.has_numbers and _has_malformed_lists(feature, list_format, summary)
        )
        profiles[name] = dataclasses.replace(profile, unknown=unknown_shares.get(name), has_misfits=has_misfits)
    return profiles


def _numeric_profile(name: str, summary: TrainingSummary) -> StoredProfile:
    moments = summary.moments(name)
    finite_count = int(moments.count.sum())
    infinite_count = int(moments.infinite.sum())
    missing = 1 - (finite_count + infinite_count) / max(summary.rows * len(moments.count), 1)
    if not finite_count:
        return StoredProfile(missing)
    pooled = moments.pooled()
    values = summary.sample.numbers(summary.slots, name)
    return StoredProfile(
        missing,
        finite_count,
        low=float(pooled.low[0]),
        high=float(pooled.high[0]),
        mean=float(pooled.mean[0]),
        has_infinity=infinite_count > 0,
        is_sparse=bool(np.count_nonzero(values == 0) > _SPARSE_SHARE * np.count_nonzero(np.isfinite(values))),
    )


def _has_malformed_lists(feature: Feature, list_format: ListFormat, summary: TrainingSummary) -> bool:
    from ...preprocessing import lists  # It loads TensorFlow.

    rows = summary.sample.take(np.arange(0, len(summary.sample), len(summary.sample) // _CHECKED_LIST_ROWS + 1))
    items = lists.list_items(rows, summary.slots, feature.name, list_format)
    return lists.count_malformed_lists(items, list_format, feature.kind == "int64") > 0
