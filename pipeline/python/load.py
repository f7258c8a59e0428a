"""`pipeline.load`."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from ...components.inference.predictor import Predictor, as_json_rows
from ...components.inference.row_checker import RowChecker
from ...components.inference.served import cached_model
from ...components.system import events
from ...components.system.errors import DataError
from ...components.tables.frames import describe_type, is_frame, to_frame_like
from ..display.library_logs import quiet_in_kernel
from ..store.model_runs import find_model_run
from ..store.record import Run


class LoadedModel:
    """A run's model in memory. Several threads may use it at once."""

    def __init__(self, run: Run) -> None:
        self.run_id = run.run_id
        self._predictor = Predictor(cached_model(run.paths["model"]))
        self._checker = RowChecker(self._predictor.model.fitted)
        self.example = self._predictor.example  # A made-up row, which shows the columns that it takes.

    def predict(self, rows: Any, explain: int = 0) -> Any:
        """Returns a dict for a dict, a list for a list of dicts, and a frame for a frame. Raises `RowmillError`.

        The rows hold the model's own columns, so for a run with a query, what the query gives. They are checked
        as `pipeline.predict` checks them, with a `UserWarning` for a column that differs from the training data.

        explain: Adds `reason_1`, `effect_1`, … for so many columns, which moved each prediction most.
        """
        if not isinstance(rows, Mapping | list | tuple) and not is_frame(rows):
            raise DataError(f"The rows should be a dict, a list of dicts or a frame, and are {describe_type(rows)}.")
        columns, units = self._predictor.reader.read(_as_dicts(rows))
        for warning in self._checker.check(columns, units):
            warnings.warn(warning, stacklevel=2)
        table = self._predictor.table(columns, self._predictor.reasons(max(explain, 0)))
        if is_frame(rows):
            return to_frame_like(rows, table)
        if isinstance(rows, Mapping):
            return as_json_rows(table)[0]
        return as_json_rows(table)

    def __repr__(self) -> str:
        return f"<The model of run {self.run_id}>"


def _as_dicts(rows: Any) -> list[Any]:
    """A dict for each row, whatever form the rows have."""
    if isinstance(rows, Mapping):
        return [rows]
    if not is_frame(rows):
        return list(rows)
    if hasattr(rows, "to_dicts"):  # Polars.
        return rows.to_dicts()
    if hasattr(rows, "to_pylist"):  # Arrow.
        return rows.to_pylist()
    return rows.rename(columns=str).to_dict("records")


def load(run: str | os.PathLike[str] | Run = "latest", root: str | os.PathLike[str] | None = None) -> LoadedModel:
    """Keeps the model of a run or a pushed folder in memory, so a row takes milliseconds. Raises `RowmillError`."""
    with events.gathered_notes() as notes, quiet_in_kernel():
        model = LoadedModel(find_model_run(run, root))
    for note in notes:
        if note.warning:
            warnings.warn(note.text, stacklevel=3)  # The caller, beyond the wrapper in exports.py.
    return model
