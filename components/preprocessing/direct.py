"""Computes a model's inputs as its transform graph does, without a tensor for each column or a string for each cell."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..formats.preprocessing import (
    FIRST_VALUE_ROW,
    MISSING_ROW,
    UNKNOWN_ROW,
    CategoricalInput,
    NumericInput,
    Preprocessing,
)
from ..records.date_parts import date_part
from ..records.matching import KnownValues
from ..records.rows import Arrays, Rows, Slots
from ..system.private.numba_parts import inlined, kernel

_LINEAR, _LOG, _IS_MISSING, _OFFSET = range(4)
_METHODS = {"log": _LOG, "is_missing": _IS_MISSING, "offset": _OFFSET}


def scaling_constants(numbers: Sequence[NumericInput]) -> np.ndarray:
    """A row for each of the `numbers`: its fill, mean, scale, and its lowest and highest result."""
    constants = np.tile([0.0, 0.0, 1.0, -np.inf, np.inf], (len(numbers), 1))
    for row, number in zip(constants, numbers, strict=True):
        row[:3] = number.fill, number.mean, number.scale
        if number.low is not None:
            row[3:] = number.low, number.high
    return constants


def can_skip_graph(fitted: Preprocessing) -> bool:
    """Whether `DirectInputs` knows all that this transform does: numbers, vocabularies, buckets and dates."""
    has_hashes = any(category.method == "hash" for category in fitted.categories)
    return not (fitted.is_custom or fitted.bags or fitted.lists or has_hashes)


class DirectInputs:
    """Gives the graph's `numbers` as float32 and its `categories` as int32, each with the shape (rows, columns).

    The rows may come from records or from a new file, in which a column of integers may have fractions.
    `known_texts` has, by feature, any look-up tables that are built already.
    """

    def __init__(self, fitted: Preprocessing, known_texts: Mapping[str, KnownValues] | None = None) -> None:
        self._fitted = fitted
        self._features = {feature.name: feature for feature in fitted.inputs}
        self._constants = scaling_constants(fitted.numbers)
        self._methods = np.array([_METHODS.get(number.method, _LINEAR) for number in fitted.numbers], np.int64)
        self._is_float = np.array([self._features[number.feature].kind == "float" for number in fitted.numbers], bool)
        self._sources: tuple[Slots, np.ndarray] | None = None
        self._known_texts = {}
        self._known_numbers = {}  # By the index of the category.
        for index, category in enumerate(fitted.categories):
            kind = self._features[category.feature].kind
            if kind == "bytes":
                known = (known_texts or {}).get(category.feature)
                self._known_texts[index] = known or KnownValues(category.values, fitted.matches_loosely)
            elif kind == "int64" and all(isinstance(value, int) for value in category.values):
                self._known_numbers[index] = np.array(category.values, np.int64)
            else:
                self._known_numbers[index] = np.array(category.values, np.float32)

    def __call__(self, rows: Rows, slots: Slots) -> dict[str, np.ndarray]:
        inputs = {}
        with np.errstate(over="ignore"):
            if self._fitted.numbers:
                inputs["numbers"] = self._numbers(rows, slots).T
            if self._fitted.categories:
                inputs["categories"] = self._categories(rows, slots).T
        return inputs

    def _numbers(self, rows: Rows, slots: Slots) -> np.ndarray:
        numbers = np.empty((len(self._methods), len(rows)), np.float32)
        plan = (self._sources_in(slots), self._methods, self._is_float, self._constants)
        _scale_numbers(rows.floats, rows.ints, rows.has_int, plan, np.empty(len(rows)), numbers)
        return numbers

    def _sources_in(self, slots: Slots) -> np.ndarray:
        """Each number's slot among the floats, and then the integers. They are kept for the next batch."""
        kept = self._sources
        if not kept or kept[0] is not slots:
            sources = [slots.number_slots(number.feature)[number.element] for number in self._fitted.numbers]
            kept = self._sources = (slots, np.array(sources, np.int64))
        return kept[1]

    def _categories(self, rows: Rows, slots: Slots) -> np.ndarray:
        categories = np.empty((len(self._fitted.categories), len(rows)), np.int32)
        for index, category in enumerate(self._fitted.categories):
            if index in self._known_texts:
                slot = slots[category.feature].start
                # `find` gives -1 for an unknown value, which lands on the row before MISSING_ROW: UNKNOWN_ROW.
                embedding_rows = self._known_texts[index].find_in(rows, slot) + MISSING_ROW
            else:
                embedding_rows = _numeric_rows(category, self._known_numbers[index], rows, slots)
            categories[index] = embedding_rows + category.first_row
        return categories


@inlined
def _scale(values: np.ndarray, method: int, constants: np.ndarray, out: np.ndarray) -> None:
    """Writes one column of `numbers`, as `NumericInput` defines it. Each step is a loop that can be vectorized."""
    fill, mean, scale, low, high = constants[0], constants[1], constants[2], constants[3], constants[4]
    if method == _IS_MISSING:
        for row in range(len(values)):
            out[row] = not np.isfinite(values[row])
        return
    if method != _OFFSET:
        for row in range(len(values)):
            values[row] = values[row] if np.isfinite(values[row]) else fill
    if method == _LOG:
        for row in range(len(values)):
            values[row] = np.sign(values[row]) * np.log1p(abs(values[row]))
    for row in range(len(values)):
        out[row] = np.minimum(np.maximum((values[row] - mean) / scale, low), high)


@kernel
def _scale_numbers(
    floats: np.ndarray, ints: np.ndarray, has_int: np.ndarray, plan: Arrays, values: np.ndarray, numbers: np.ndarray
) -> None:
    """Fills `numbers`, which has the shape (numbers, rows). `values` is room for one column."""
    sources, methods, is_float, constants = plan
    for number, source in enumerate(sources):
        if source < len(floats):
            for row in range(len(values)):
                values[row] = floats[source, row]
        else:
            slot = source - len(floats)
            for row in range(len(values)):
                values[row] = ints[slot, row] if has_int[slot, row] else np.nan
        if is_float[number]:  # As the records hold it.
            for row in range(len(values)):
                values[row] = np.float32(values[row])
        _scale(values, methods[number], constants[number], numbers[number])


def _numeric_rows(category: CategoricalInput, known: np.ndarray, rows: Rows, slots: Slots) -> np.ndarray:
    """Each value's embedding row, counted from the category's first, for buckets, numeric codes or a calendar part."""
    doubles = rows.numbers(slots, category.feature)[0]
    is_present = np.isfinite(doubles)
    is_exact = np.ones(len(rows), bool)
    if known.dtype == np.float32:
        values = doubles.astype(np.float32)
        is_present = np.isfinite(values)  # What is too large for the records and the signature is infinite there.
    elif slots.by_name[category.feature].kind == "int64":
        values = rows.ints[slots[category.feature].start]
    else:
        values = np.where(abs(doubles) < 2.0**63, doubles.round(), 0).astype(np.int64)
        is_exact = values == doubles

    if category.method == "buckets":
        embedding_rows = known.searchsorted(values, "right") + FIRST_VALUE_ROW
    else:
        if category.part:
            values = date_part(values, category.part)
        indexes = known.searchsorted(values)
        is_known = (known.take(indexes, mode="clip") == values) & (is_exact | bool(category.part))
        embedding_rows = np.where(is_known, indexes + FIRST_VALUE_ROW, UNKNOWN_ROW)
    return np.where(is_present, embedding_rows, MISSING_ROW)
