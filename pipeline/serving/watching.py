"""Counts, for each column, the values that are missing, unknown to the model or far outside training's range."""

from collections import Counter

from ...components.formats.preprocessing import Preprocessing
from ...components.inference.given_rows import InputColumns
from ...components.inference.request_counts import RequestCounter
from ...components.records.features import Feature
from ...components.validation.profiles import ColumnProfile
from ...components.validation.training import training_profiles

UNUSUAL_KINDS = ("missing", "unknown", "out_of_range")


class ValueCounter:
    """The values that a version has got. `counts` is by column and kind, where the kind `all` counts every value."""

    def __init__(self, fitted: Preprocessing) -> None:
        profiles = [_without_items(profile) for profile in training_profiles(fitted)]
        self._names = {profile.name for profile in profiles}
        self._counter = RequestCounter(profiles)
        self.counts = Counter({(name, kind): 0 for name in sorted(self._names) for kind in ("all", *UNUSUAL_KINDS)})

    def add(self, columns: InputColumns) -> None:
        """Counts the inputs of one call of the model."""
        for name in self._names & columns.keys():
            self.counts[name, "all"] += columns[name].size
        for profile, counts in self._counter.count_unusual(columns):
            self.counts[profile.name, "missing"] += counts.missing
            self.counts[profile.name, "unknown"] += counts.unknown
            self.counts[profile.name, "out_of_range"] += counts.outliers


def _without_items(profile: ColumnProfile) -> ColumnProfile:
    """A list counts as one value."""
    if profile.list_format:
        return ColumnProfile(Feature(profile.name, "text"), missing=None)
    return profile
