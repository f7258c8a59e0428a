"""`pipeline.predict`."""

import os
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from ...components.formats.preprocessing import Preprocessing
from ...components.formats.statistics import read_statistics
from ...components.inference.served import cached_model
from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ...components.system.errors import DataError
from ...components.tables import names
from ...components.tables.frames import ArrowFrame, is_frame, to_frame_like
from ...components.validation.training import required_inputs
from ...components.workers.tasks import Workers
from ..commands.predict.command import predictor_for, read_options
from ..display.library_logs import quiet_in_kernel
from ..store.model_runs import find_model_run
from ..store.record import Run


def predict(
    run: str | os.PathLike[str] | Run,
    frame: Any,
    root: str | os.PathLike[str] | None = None,
    *,
    tables: Mapping[str, Any] | None = None,
    query: bool = True,
    explain: int = 0,
) -> Any:
    """A row for each of `frame`'s: `prediction`, and for a classifier `probability_<class>`. Raises `RowmillError`.

    frame: A pandas or Polars DataFrame or an Arrow table, with the columns that the model was trained on. It needs no
        label. The result is of the same kind, and for pandas has the same index. Where the rows differ from the
        training data there is a `UserWarning` for the column, or an error if the model would misread them.
    tables: For a run with a query, whose main table `frame` then is: frames or paths in place of its other tables.
    query: If False, `frame` is what the query would have given.
    explain: Adds `reason_1`, `effect_1`, … for so many columns, which moved each prediction most.
    """
    # With a listener, the notes are not logged as well.
    with temporary_folder() as folder, events.gathered_notes() as notes, quiet_in_kernel():
        record = find_model_run(run, root)
        model = cached_model(record.paths["model"])
        table_paths = _table_paths(tables or {}, folder)
        predictor = predictor_for(record, model, read_options(record), (), table_paths, query, max(explain, 0))
        predictions = pa.table({name: pa.array([], pa.float64()) for name in predictor.names})
        if len(frame):
            if query and "main" in record.query:
                rows = _to_arrow(frame)
            else:
                rows = _to_model_rows(frame, model.fitted, record)
            try:
                path = _write_frame(rows, f"{folder}/DataFrame")
                predictions = pa.concat_tables(list(predictor.predict([path], Workers(folder))))
            except DataError as error:
                # The caller gave a frame, and knows nothing of the file that stands for it.
                message = str(error).replace(folder + os.sep, "").replace("it to the file.", "it to the frame.")
                raise DataError(message) from None
    for note in notes:
        if note.warning:
            text = note.text.replace(folder + os.sep, "")
            warnings.warn(text, stacklevel=3)  # The caller, beyond the wrapper in exports.py.
    return to_frame_like(frame, predictions)


def _table_paths(tables: Mapping[str, Any], folder: str) -> dict[str, str]:
    """The absolute path of each table, by name. A frame is written to `folder` first."""
    paths = {}
    for index, (name, table) in enumerate(tables.items()):
        if is_frame(table):
            paths[name] = _write_frame(_to_arrow(table), f"{folder}/DataFrame-{index}")
        else:
            paths[name] = files.absolute(os.path.expanduser(table))
    return paths


def _to_arrow(frame: Any, needed_columns: Collection[str] = ()) -> ArrowFrame:
    """Converts the caller's frame. A column that cannot be stored is left out, or refused if it is needed."""
    needed = {names.normalize(name) for name in needed_columns}
    converted = ArrowFrame.of(frame, is_needed=lambda name: names.normalize(name) in needed)
    if not converted.columns:
        raise DataError("The frame has no column that can be read. Give it those that the model was trained on.")
    return converted


def _to_model_rows(frame: Any, fitted: Preprocessing, run: Run) -> ArrowFrame:
    """Converts the caller's frame. Columns that the model takes as text are written as training saw them."""
    inputs = required_inputs(fitted)
    converted = _to_arrow(frame, [name for feature in inputs for name in (feature.name, *feature.columns)])
    known_values = _common_values(run)
    for category in fitted.categories:
        if category.method == "vocabulary":
            known_values.setdefault(category.feature, []).extend(map(str, category.values))
    for feature in inputs:
        if feature.type != "text":
            continue
        column = names.find(feature.name, converted.columns)
        if column:
            converted.format_as_trained(column, known_values.get(feature.name, []))
    return converted


def _common_values(run: Run) -> dict[str, list[str]]:
    """By column, the commonest texts in the run's statistics, if those still exist. A hashed column has no others."""
    if "statistics" not in run.paths:
        return {}
    statistics = read_statistics(run.paths["statistics"], "train")
    if not statistics:
        return {}
    values = {}
    for feature in statistics.datasets[0].features:
        values[feature.path.step[0]] = [top.value for top in feature.string_stats.top_values]
    return values


def _write_frame(frame: ArrowFrame, path: str) -> str:
    """Writes the frame as Parquet, and returns `path`."""
    with files.writer(path) as file:
        frame.write(file)
    return path
