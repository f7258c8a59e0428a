"""Computes a model's inputs as its transform graph does, without a tensor for each column or a string for each cell."""

import numpy as np

from ..formats.preprocessing import FIRST_VALUE_ROW, MISSING_ROW, UNKNOWN_ROW, CategoricalInput, Preprocessing
from ..records.date_parts import date_part
from ..records.matching import KnownValues
from ..records.rows import Rows, Slots
from .scaling import group_scalings


def can_skip_graph(fitted: Preprocessing) -> bool:
    """Whether `DirectInputs` knows all that this transform does: numbers, vocabularies, buckets and dates."""
    has_hashes = any(category.method == "hash" for category in fitted.categories)
    return not (fitted.is_custom or fitted.bags or fitted.lists or has_hashes)


class DirectInputs:
    """Gives the graph's `numbers` as float32 and its `categories` as int32, each with the shape (rows, columns).

    The rows may come from records or from a new file, in which a column of integers may have fractions.
    """

    def __init__(self, fitted: Preprocessing) -> None:
        self._fitted = fitted
        self._features = {feature.name: feature for feature in fitted.inputs}
        self._scaled = [self._features[name] for name in dict.fromkeys(number.feature for number in fitted.numbers)]
        sizes = [feature.size for feature in self._scaled]
        starts = dict(zip([feature.name for feature in self._scaled], np.cumsum([0, *sizes]), strict=False))
        self._scalings = group_scalings(fitted.numbers, starts)
        self._is_float = np.repeat([feature.kind == "float" for feature in self._scaled], sizes)
        self._known_texts = {}
        self._known_numbers = {}  # By the index of the category.
        for index, category in enumerate(fitted.categories):
            kind = self._features[category.feature].kind
            if kind == "bytes":
                self._known_texts[index] = KnownValues(category.values, fitted.matches_loosely)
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
        positions: list[int] = []  # Among the floats, and then the integers.
        for feature in self._scaled:
            start = slots[feature.name].start
            if slots.by_name[feature.name].kind == "int64":
                start += len(rows.floats)
            positions += range(start, start + feature.size)
        doubles = np.concatenate([rows.floats, np.where(rows.has_int, rows.ints, np.nan)])[positions]
        np.copyto(doubles, doubles.astype(np.float32), where=self._is_float[:, None])  # As the records hold them.
        numbers = np.empty((len(self._fitted.numbers), len(rows)), np.float32)
        for scaling in self._scalings:
            numbers[scaling.output_rows] = scaling.apply(doubles[scaling.input_rows], np)
        return numbers

    def _categories(self, rows: Rows, slots: Slots) -> np.ndarray:
        categories = np.empty((len(self._fitted.categories), len(rows)), np.int32)
        for index, category in enumerate(self._fitted.categories):
            if index in self._known_texts:
                slot = slots[category.feature].start
                # `find` gives -1 for an unknown value, which lands on the row before MISSING_ROW: UNKNOWN_ROW.
                embedding_rows = self._known_texts[index].find(rows.text(slot)) * rows.has_text[slot] + MISSING_ROW
            else:
                embedding_rows = _numeric_rows(category, self._known_numbers[index], rows, slots)
            categories[index] = embedding_rows + category.first_row
        return categories


def _numeric_rows(category: CategoricalInput, known: np.ndarray, rows: Rows, slots: Slots) -> np.ndarray:
    """Each value's embedding row, counted from the category's first, for buckets, numeric codes or a calendar part."""
    doubles = rows.numbers(slots, category.feature)[0]
    is_exact = np.ones(len(rows), bool)
    if known.dtype == np.float32:
        values = doubles.astype(np.float32)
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
    return np.where(np.isfinite(doubles), embedding_rows, MISSING_ROW)
