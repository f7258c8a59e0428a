"""Checks the rows of a request against training's, as `rowmill predict` checks a file."""

from collections.abc import Sequence

import numpy as np

from ..formats.preprocessing import Preprocessing
from ..validation.checks import check_new_rows
from ..validation.training import training_profiles
from ..validation.units import UnitChange
from .given_rows import InputColumns
from .request_counts import RequestCounter


class RowChecker:
    """Runs `check_new_rows` on a request. It is warm once it is made, and can be used from several threads."""

    def __init__(self, fitted: Preprocessing) -> None:
        profiles = training_profiles(fitted)
        self._counter = RequestCounter(profiles)
        self._input_of = {name: feature.name for feature in fitted.inputs for name in feature.columns or [feature.name]}
        # An unknown word makes each vocabulary build its look-up table now, and not during a request.
        texts = [profile.name for profile in profiles if profile.feature.type == "text"]
        self._counter.count_unusual({name: np.array([b"?"], object) for name in texts})

    def check(self, columns: InputColumns, units: Sequence[UnitChange]) -> list[str]:
        """The warnings about what `RowReader.read` returned. Raises `ColumnError` if the model would misread it."""
        with_other_unit = {self._input_of.get(change.column, "") for change in units}
        return check_new_rows(self._counter.count_unusual(columns, always=with_other_unit), units)
