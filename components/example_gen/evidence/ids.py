"""Finds the columns of ids and names, which tell rows apart and say nothing about them."""

from collections.abc import Collection

import numpy as np

from ...preprocessing.text_kinds import detect_list_format, why_not_prose
from ...records.features import Feature
from ...records.row_sample import MISSING, RowSample, ranks, roughness
from ...tables.identifiers import are_integer_ids, are_mostly_unique
from ...tables.row_hashes import row_hashes, salts_of

_INSPECTED_CELLS = 2000  # Of a text column, to tell names from prose. It bounds the time.
_MAX_CLASSES = 20  # A numeric label with more values is taken for a measurement.
_TREND_ROUGHNESS = 0.8  # Values in a random order have a `roughness` near 1. Below this they follow a trend.
_MOSTLY_DISTINCT = 0.95  # Of the rows, or of a column's values. Above it, they hardly repeat.
_MIN_DISTINCT_ROWS = 30  # Fewer distinct rows are kinds of row, and too few to split.
# If a row is expected to equal this many others by chance alone, then equal rows are mostly not copies.
_CHANCE_MATCHES = 0.25


def find_ids(sample: RowSample, labels: Collection[str]) -> list[str]:
    """The columns whose values hardly repeat, and that are neither measurements, prose nor lists."""
    candidates = [feature for feature in sample.slots.features if feature.is_scalar and feature.name not in labels]
    return [feature.name for feature in candidates if _holds_ids(sample, feature, labels)]


def is_measured(sample: RowSample, label: str) -> bool:
    """Whether a label is a number with too many values to be a class."""
    feature = sample.slots.by_name[label]
    return feature.type != "text" and feature.is_scalar and sample.codes(label).max() >= _MAX_CLASSES


def holds_names(sample: RowSample, name: str) -> bool:
    """Whether the cells of a text column name things, and are no prose or lists to learn from."""
    cells = sample.texts(name, _INSPECTED_CELLS)
    if not cells or detect_list_format(cells, are_distinct=True):
        return False
    return bool(why_not_prose(name, cells))


def distinct_rows(sample: RowSample, ids: Collection[str]) -> tuple[RowSample, np.ndarray]:
    """The sample without the rows that repeat an earlier one in all but their `ids`, and how often each row occurs.

    The counts are in no particular order.
    """
    others = [feature.name for feature in sample.slots.features if not feature.unused and feature.name not in ids]
    hashes = row_hashes(sample.rows, salts_of(sample.slots, others))
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    return sample.take(np.sort(firsts)), counts


def numbers_that_hide_copies(sample: RowSample, ids: list[str], exempt: Collection[str]) -> list[str]:
    """The columns of distinct whole numbers, if many rows are copies in all but those and the `ids`. Otherwise none.

    The columns in `exempt` are never among them.
    """
    features = [feature for feature in sample.slots.features if feature.name not in ids and feature.name not in exempt]
    suspects = [feature.name for feature in features if _has_distinct_whole_numbers(sample, feature)]
    if not suspects:
        return []
    distinct, counts = distinct_rows(sample, ids + suspects)
    if len(counts) > _MOSTLY_DISTINCT * len(sample.rows) or coincide_by_chance(distinct, counts, ids + suspects):
        return []
    return suspects


def _has_distinct_whole_numbers(sample: RowSample, feature: Feature) -> bool:
    if feature.type not in ("integer", "float") or not feature.is_scalar:
        return False
    values = sample.numbers(feature.name)
    return bool(np.all(np.floor(values) == values)) and len(np.unique(values)) > _MOSTLY_DISTINCT * len(values)


def coincide_by_chance(distinct: RowSample, counts: np.ndarray, ids: Collection[str]) -> bool:
    """Whether the columns besides the ids have so few values that different things often have equal rows.

    Such rows are not copies. Kept together, they would leave the test with only the kinds of row that training lacks.
    `distinct` and `counts` are what `distinct_rows` gave.
    """
    count = len(distinct.rows)
    if count < _MIN_DISTINCT_ROWS:
        return True
    if np.gcd.reduce(counts) > 1:  # The whole table was repeated.
        return False
    expected_matches = float(count)
    for feature in distinct.slots.features:
        if feature.unused or feature.name in ids:
            continue
        hashes = row_hashes(distinct.rows, salts_of(distinct.slots, [feature.name]))
        shares = np.unique(hashes, return_counts=True)[1] / count
        expected_matches *= np.sum(shares**2) - 1 / count  # The chance that another row has the same value.
        if expected_matches < _CHANCE_MATCHES:
            return False
    return True


def _holds_ids(sample: RowSample, feature: Feature, labels: Collection[str]) -> bool:
    """Whether a column of single values holds ids: texts that name things, or integers that measure nothing."""
    name = feature.name
    if feature.type == "text":
        codes = sample.codes(name)
        return are_mostly_unique(np.bincount(codes[codes != MISSING])) and holds_names(sample, name)
    if feature.type != "integer":
        return False
    slot = sample.slots[name].start
    values = sample.rows.ints[slot][sample.rows.has_int[slot]]

    def any_label_follows() -> bool:
        return any(_shows_trend(sample, name, label) for label in labels)

    return are_integer_ids(name, values, sample.table_rows, any_label_follows)


def _shows_trend(sample: RowSample, name: str, label: str) -> bool:
    """Whether a measured label follows the numbers in the column `name`, which are then times or positions, not ids.

    A class that follows them shows only that the table was sorted.
    """
    if not is_measured(sample, label):
        return False
    values = sample.numbers(label)[np.argsort(sample.numbers(name), kind="stable")]
    return roughness(ranks(values[np.isfinite(values)])) < _TREND_ROUGHNESS
