"""Counts, for each column, the values that are missing, unknown to the model or far outside training's range."""

from collections import Counter

from ...components.formats.preprocessing import Preprocessing
from ...components.inference.given_rows import InputColumns
from ...components.inference.request_counts import RequestCounter
from ...components.records.features import Feature
from ...components.validation.training import Expectation, training_profiles

KINDS = ("missing", "unknown", "out_of_range")


class ValueCounter:
    """Since a version was loaded. `counts` is by column and kind, where the kind `all` counts every value."""

    def __init__(self, fitted: Preprocessing) -> None:
        expected = [_without_items(expectation) for expectation in training_profiles(fitted)]
        self._names, self._comparer = {expectation.feature.name for expectation in expected}, RequestCounter(expected)
        self.counts = Counter({(name, kind): 0 for name in sorted(self._names) for kind in ("all", *KINDS)})

    def add(self, columns: InputColumns) -> None:
        for name in self._names & columns.keys():
            self.counts[name, "all"] += columns[name].size
        for expectation, differences in self._comparer.odd_columns(columns):
            name = expectation.feature.name
            self.counts[name, "missing"] += differences.cells - differences.present
            self.counts[name, "unknown"] += differences.unknown
            self.counts[name, "out_of_range"] += differences.far


def _without_items(expected: Expectation) -> Expectation:
    """A list counts as one value."""
    return Expectation(Feature(expected.feature.name, "text"), None) if expected.form else expected
