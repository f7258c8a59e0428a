"""Finds the integers that would be rounded on their way into the exported model, and the labels on their way out."""

from typing import Any, Literal

import numpy as np

from ...formats.preprocessing import Preprocessing
from .analysis import TrainingSummary
from .sample import EXACT_IN_FLOAT32, MAX_CODES

WideDtype = Literal["float64", "string"]
_HARMLESS_SHARE = 1e-4  # Rounding may move a value by this share of its column's spread.
_EXACT_IN_FLOAT64 = 2**53  # A float64 holds every integer up to this.


def rounding_matters(values: np.ndarray, dtype: Any) -> bool:
    """Whether holding these int64 values as `dtype` would merge codes, or move values by a visible share of the spread.

    Among many distinct values, which are amounts, some may merge.
    """
    if (abs(values) <= EXACT_IN_FLOAT32).all():
        return False
    distinct = np.unique(values)
    if len(distinct) < 2:
        return False
    if len(distinct) <= MAX_CODES and len(np.unique(distinct.astype(dtype))) < len(distinct):
        return True
    quarter = len(distinct) // 4
    middle_half = distinct[quarter : len(distinct) - quarter].tolist()  # Python's integers are exact.
    rounded = np.array(middle_half, dtype).tolist()
    largest_error = max(abs(int(after) - before) for before, after in zip(middle_half, rounded, strict=True))
    return largest_error > _HARMLESS_SHARE * (middle_half[-1] - middle_half[0])


def fit_dtypes(fitted: Preprocessing, summary: TrainingSummary) -> dict[str, WideDtype]:
    """The type in the exported model of each input and label that a float32 cannot hold."""
    dtypes: dict[str, WideDtype] = {}
    for feature in fitted.inputs:
        if feature.type != "integer" or feature.name in fitted.lists:
            continue
        dtype = _integer_dtype(feature.name, fitted, summary)
        if dtype:
            dtypes[feature.name] = dtype
    for label in fitted.labels:
        rounding = np.spacing(np.abs(label.means, dtype=np.float32)) / 2
        if (rounding > _HARMLESS_SHARE * np.array(label.scales)).any():
            dtypes[label.feature.name] = "float64"
    return dtypes


def _integer_dtype(name: str, fitted: Preprocessing, summary: TrainingSummary) -> WideDtype | None:
    """None if a float32 will do. Never int64, in which a client could not say that a value is missing."""
    moments = summary.moments(name)
    # A warm start's codes come from earlier data, and may be larger than any value here.
    codes = [code for category in fitted.categories if category.feature == name for code in category.values]
    largest = max(-moments.low.min(), moments.high.max(), *map(abs, codes))
    if largest <= EXACT_IN_FLOAT32:
        return None
    if largest < _EXACT_IN_FLOAT64:
        return "float64"
    if codes or fitted.is_custom:  # A user's function may take any integer for a code.
        return "string"
    slots = summary.slots[name]
    for values, present in zip(summary.sample.ints[slots], summary.sample.has_int[slots], strict=True):
        if rounding_matters(values[present], np.float64):
            return "string"
    return "float64"  # An amount is scaled as a float64 anyway.
