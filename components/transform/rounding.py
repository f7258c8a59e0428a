"""Finds the integers that would be rounded on their way into the exported model, and the labels on their way out."""

from typing import Any

import numpy as np

from ..formats.precision import Precision
from ..formats.preprocessing import Preprocessing
from ..records.rows import Slots, concatenate
from ..system import events
from ..system.wording import listing
from .analysis import Summary

_HARMLESS, _MOST_CODES = 1e-4, 128  # The first is a share of a column's spread.


def rounding_matters(values: np.ndarray, dtype: Any) -> bool:
    """Whether these int64 values, held as `dtype`, would move by a visible share of their spread, or codes merge."""
    if len(distinct := np.unique(values)) < 2:
        return False
    if len(distinct) <= _MOST_CODES and len(np.unique(distinct.astype(dtype))) < len(distinct):
        return True
    low, high = len(distinct) // 4, len(distinct) - 1 - len(distinct) // 4
    bulk = distinct[low : high + 1].tolist()  # Python's integers are exact.
    return max(
        abs(int(rounded) - value) for value, rounded in zip(bulk, np.array(bulk, dtype).tolist(), strict=True)
    ) > _HARMLESS * (bulk[-1] - bulk[0])


def fit_precision(fitted: Preprocessing, summary: Summary, slots: Slots) -> Precision:
    found, sample = Precision(), concatenate(summary.sample, slots)
    codes = {one.feature: np.array(one.values) for one in fitted.categories if one.method == "vocabulary"}
    for name in (feature.name for feature in fitted.inputs if feature.type == "integer"):
        moments = summary.moments(slots, name)
        if (largest := max(-moments.low.min(), moments.high.max())) <= 2**24:
            continue
        columns = [
            values[has] for values, has in zip(sample.ints[slots[name]], sample.has_int[slots[name]], strict=True)
        ]
        is_text = largest >= 2**53 and (name in codes or any(rounding_matters(one, np.float64) for one in columns))
        found.exact[name] = "string" if is_text else "float64"
        merges = name in codes and len(np.unique(codes[name].astype(np.float32))) < len(codes[name])
        if merges or any(rounding_matters(one, np.float32) for one in columns):
            found.needed.append(name)
    for label in fitted.labels:
        if (np.spacing(np.abs(label.means, dtype=np.float32)) / 2 > _HARMLESS * np.array(label.scales)).any():
            found.exact[label.feature.name] = "float64"
            found.needed.append(label.feature.name)
    if found.needed:
        kinds = (f"{name!r} as {found.exact[name]}" for name in found.needed)
        events.note(f"A float32 would round their values, so the exported model has {listing(kinds)}.")
    return found
