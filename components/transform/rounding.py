"""Finds the integers that would be rounded on their way into the exported model, and the labels on their way out."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..formats.precision import Precision
from ..formats.preprocessing import Preprocessing
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate
from .analysis import Summary

_HARMLESS, _MOST_CODES = 1e-4, 128  # The first is a share of a column's spread.
_TRIED_SHARDS, _TRIED_ROWS = 4, 2000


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


def _is_finer_than_float32(name: str, fitted: Preprocessing) -> bool:
    """Whether the feature's constants are. They may have been fitted on earlier data."""
    scaled = (one for one in fitted.numbers if one.feature == name and one.method in ("z_score", "min_max"))
    if any(np.spacing(np.float32(abs(one.mean))) / 2 > _HARMLESS * one.scale for one in scaled):
        return True
    return any(
        len(np.unique(np.array(one.values, np.float32))) < len(one.values)
        or (one.method == "buckets" and isinstance(one.values[0], int))
        for one in fitted.categories
        if one.feature == name
    )


def fit_precision(fitted: Preprocessing, summary: Summary, slots: Slots) -> Precision:
    """What a user's own function needs is left to `inputs_that_rounding_changes`."""
    found, sample = Precision(), concatenate(summary.sample, slots)
    codes = {one.feature for one in fitted.categories if one.method == "vocabulary"}
    for name in (
        feature.name for feature in fitted.inputs if feature.type == "integer" and feature.name not in fitted.lists
    ):
        moments = summary.moments(slots, name)
        if (largest := max(-moments.low.min(), moments.high.max())) <= 2**24:
            continue
        columns = [
            values[has] for values, has in zip(sample.ints[slots[name]], sample.has_int[slots[name]], strict=True)
        ]
        is_code = name in codes or fitted.is_custom  # A user's function may take any integer for a code.
        is_text = largest >= 2**53 and (is_code or any(rounding_matters(one, np.float64) for one in columns))
        found.exact[name] = "string" if is_text else "float64"
        if not fitted.is_custom and (
            _is_finer_than_float32(name, fitted) or any(rounding_matters(one, np.float32) for one in columns)
        ):
            found.needed.append(name)
    for label in fitted.labels:
        if (np.spacing(np.abs(label.means, dtype=np.float32)) / 2 > _HARMLESS * np.array(label.scales)).any():
            found.exact[label.feature.name] = "float64"
            found.needed.append(label.feature.name)
    return found


def inputs_that_rounding_changes(
    fitted: Preprocessing, train: Sequence[str], rows: int, apply: Callable[[Rows], np.ndarray]
) -> list[str]:
    """Tries a user's function on a sample of the `train` shards, with one input at a time rounded to float32."""
    slots, chosen = Slots(fitted.features), train[:: -(-len(train) // _TRIED_SHARDS)]
    share = _TRIED_ROWS * len(train) / (len(chosen) * rows)
    sample = concatenate(
        [part for at, path in enumerate(chosen) for part in read_rows(path, slots, sampled(at, share))], slots
    )
    width, changed = sum(fitted.widths[:2]), []
    before = apply(sample)[:, :width]
    allowed = np.r_[_HARMLESS * before[:, : len(fitted.numbers)].std(axis=0), np.zeros(fitted.widths[1])]
    for name in (feature.name for feature in fitted.inputs if feature.name in fitted.precision.exact):
        ints = sample.ints.copy()
        ints[slots[name]] = (
            ints[slots[name]].astype(np.float32).clip(max=np.nextafter(np.float32(2**63), np.float32(0)))
        )
        if (np.abs(apply(dataclasses.replace(sample, ints=ints))[:, :width] - before) > allowed).any():
            changed.append(name)
    return changed
