"""`pipeline.predict`."""

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ...components.inference.served import cached_model
from ...components.tables.frames import to_frame_like
from ...components.workers.tasks import Workers
from ..commands.predict.command import predictor_for, read_options
from ..store.model_runs import find_model_run
from ..store.record import Run
from .frame_files import frames_as_files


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
    with frames_as_files() as frames:
        record = find_model_run(run, root)
        model = cached_model(record.paths["model"])
        table_paths = frames.table_paths(tables or {})
        predictor = predictor_for(record, model, read_options(record), (), table_paths, query, max(explain, 0))
        predictions = pa.table({name: pa.array([], pa.float64()) for name in predictor.names})
        if len(frame):
            path = frames.write_rows(frame, [record], query)
            predictions = pa.concat_tables(list(predictor.predict([path], Workers(frames.folder))))
    return to_frame_like(frame, predictions)
