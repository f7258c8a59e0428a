"""Finds the integers that would be rounded on their way into the exported model, and the labels on their way out."""

from typing import Any, Literal

import numpy as np

from ...formats.preprocessing import Preprocessing
from ...records.rows import Slots, concatenate_rows
from .analysis import TrainingSummary

Dtype = Literal["float64", "string"]
# The share of a column's spread by which rounding may move a value unseen.
_HARMLESS = 1e-4
# More distinct integers than this are amounts, of which some may merge.
_MOST_CODES = 128
_EXACT_IN_FLOAT32 = 2**24
_EXACT_IN_FLOAT64 = 2**53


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


def fit_dtypes(fitted: Preprocessing, summary: TrainingSummary, slots: Slots) -> dict[str, Dtype]:
    """The type of each input and label that a float32 cannot hold."""
    dtypes: dict[str, Dtype] = {}
    for feature in fitted.inputs:
        if feature.type != "integer" or feature.name in fitted.lists:
            continue
        if dtype := _integer_dtype(feature.name, fitted, summary, slots):
            dtypes[feature.name] = dtype
    for label in fitted.labels:
        rounding = np.spacing(np.abs(label.means, dtype=np.float32)) / 2
        if (rounding > _HARMLESS * np.array(label.scales)).any():
            dtypes[label.feature.name] = "float64"
    return dtypes


def _integer_dtype(name: str, fitted: Preprocessing, summary: TrainingSummary, slots: Slots) -> Dtype | None:
    """Not int64, in which a client could not say that a value is missing."""
    moments = summary.moments(slots, name)
    # A warm start's codes come from earlier data.
    codes = [code for category in fitted.categories if category.feature == name for code in category.values]
    largest = max(-moments.low.min(), moments.high.max(), *map(abs, codes))
    if largest <= _EXACT_IN_FLOAT32:
        return None
    if largest < _EXACT_IN_FLOAT64:
        return "float64"
    if codes or fitted.is_custom:  # A user's function may take any integer for a code.
        return "string"
    # An amount is scaled as a float64 anyway.
    sample = concatenate_rows(summary.sample, slots)
    columns = zip(sample.ints[slots[name]], sample.has_int[slots[name]], strict=True)
    is_blurred = any(rounding_matters(values[present], np.float64) for values, present in columns)
    return "string" if is_blurred else "float64"
