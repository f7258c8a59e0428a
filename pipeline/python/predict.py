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
from ..store.record import Run
from ..store.runs import find_model_run


def predict(
    run: str | Run,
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
        found = find_model_run(run, root)
        model = cached_model(found.paths["model"])
        others = {
            name: _written(_readable(table), f"{folder}/DataFrame-{at}") if is_frame(table) else _absolute(table)
            for at, (name, table) in enumerate((tables or {}).items())
        }
        answers = predictor_for(found, model, read_options(found), (), others, query, max(explain, 0))
        answered = pa.table({name: pa.array([], pa.float64()) for name in answers.names})
        if len(frame):
            is_queried = query and "main" in found.query
            rows = _readable(frame) if is_queried else _for_model(frame, model.fitted, found)
            try:
                answered = pa.concat_tables(list(answers.of([_written(rows, f"{folder}/DataFrame")], Workers(folder))))
            except DataError as error:
                message = str(error).replace(folder + os.sep, "").replace("it to the file.", "it to the frame.")
                raise DataError(message) from None
    for note in notes:
        if note.warning:
            warnings.warn(note.text.replace(folder + os.sep, ""), stacklevel=3)  # Past the check of the arguments.
    return to_frame_like(frame, answered)


def _readable(given: Any, inputs: Collection[str] = ()) -> ArrowFrame:
    """A column that cannot be stored is left out, unless it is among the `inputs`."""
    needed = set(map(names.normalize, inputs))
    if not (frame := ArrowFrame.of(given, is_needed=lambda name: names.normalize(name) in needed)).columns:
        raise DataError("The frame has no column that can be read. Give it those that the model was trained on.")
    return frame


def _for_model(given: Any, fitted: Preprocessing, run: Run) -> ArrowFrame:
    inputs = required_inputs(fitted)
    frame = _readable(given, [name for feature in inputs for name in (feature.name, *feature.columns)])
    words = _common_words(run)
    for category in fitted.categories:
        if category.method == "vocabulary":
            words.setdefault(category.feature, []).extend(map(str, category.values))
    for feature in inputs:
        if feature.type == "text" and (name := names.find(feature.name, frame.columns)):
            frame.spell(name, words.get(feature.name, []))
    return frame


def _common_words(run: Run) -> dict[str, list[str]]:
    """By column, from the run's statistics if they are still there. A hashed column has no vocabulary to tell."""
    statistics = read_statistics(run.paths["statistics"], "train") if "statistics" in run.paths else None
    features = statistics.datasets[0].features if statistics else []
    return {feature.path.step[0]: [top.value for top in feature.string_stats.top_values] for feature in features}


def _written(frame: ArrowFrame, path: str) -> str:
    with files.writer(path) as file:
        frame.write(file)
    return path


def _absolute(path: str | os.PathLike[str]) -> str:
    return files.absolute(os.path.expanduser(path))
