"""Predicts with a run's SavedModel, for a file of any size or for a DataFrame."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...components.models.served import ServedModel
from ...components.records.features import Feature
from ...components.system import events, files
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import counted
from ...components.tables.options import ReadOptions
from ...components.tables.sources import find_files, skipped_files
from ..config.loading import load_config
from ..config.settings import Settings
from ..store.record import Run
from ..store.runs import find_model_run
from .prediction.answers import Answers, BadRowError, columns_of, output_names
from .prediction.output import Output

# How a training file was laid out says nothing of the next file. What its cells meant does.
_CARRIED = ("missing", "default_missing", "columns", "date_order")


def predict(run: str | Run, frame: Any, root: str | os.PathLike[str] | None = None) -> Any:
    """A DataFrame with `frame`'s index: `prediction`, and for a classifier `probability_<class>`.

    `frame` needs the columns that the model was trained on, and no label. Where it differs from the training data
    there is a `UserWarning` for the column. Raises `RowmillError`.
    """
    with events.gathered_notes() as of_the_run:
        found = find_model_run(run, root)
    model = ServedModel(found.paths["model"])
    layout: Settings = {"delimiter": "comma", "quote": '"', "escape": "none", "comment": "none", "skip_spaces": False}
    layout |= {"encoding": "utf-8", "header": True, "skip_lines": 0, "skip_footer": 0, "decimal": "."}
    answers = answers_of(found, model, _options(found, layout=layout))
    # With a listener, the notes are not logged as well.
    with files.temporary() as folder, events.listening(lambda _: None):
        path = os.path.join(folder, "DataFrame")
        # The row numbers keep a row whose cells are all missing from being skipped as empty.
        _spread(frame, model.fitted.inputs).reset_index(drop=True).to_csv(path, index_label="rowmill_row")
        try:
            batches = list(answers.of([path], folder)) if len(frame) else []
        except DataError as error:
            raise DataError(str(error).replace(folder + os.sep, "")) from None
    for note in (*of_the_run, *answers.notes):
        if note.warning:
            warnings.warn(note.text.replace(folder + os.sep, ""), stacklevel=2)
    if not batches:
        return frame.iloc[:, :0].reindex(columns=answers.names)
    return pa.concat_tables(batches).to_pandas().set_axis(frame.index)


def answers_of(
    run: Run,
    model: ServedModel,
    options: ReadOptions,
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    query: bool = True,
) -> Answers:
    """If the run has a query over tables, and with `query`, they take a new main table and the other `tables`."""
    usual = model, options, run.paths.get("statistics"), keep, run.config.get("data", {}).get("encoding")
    if query and "main" in run.query:
        from .prediction.through_query import QueryAnswers

        return QueryAnswers(*usual, run=run, tables=tables or {})
    if tables:
        reason = f"run {run.run_id} was trained on no data.tables" if query else "--no-query reads no other table"
        raise ConfigError(f"--table: {reason}. Leave it out.")
    return Answers(*usual)


def predict_file(
    run: Run,
    data: str,
    output: Output,
    overrides: Sequence[str] = (),
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    query: bool = True,
) -> tuple[int, int]:
    """Writes a row for each row of `data`, in order, led by the columns to `keep`.

    Returns how many rows there are, and how many of them could not be read.
    """
    output.refuse_inputs(paths := find_files(data))
    for note in skipped_files(data):
        events.emit(note)
    of_tables = [one for one in overrides if re.match(r"data\.tables[.=]", one)]
    tables = {**load_config({"data": {"query": "-"}}, of_tables).data.tables, **(tables or {})} if of_tables else tables
    output.refuse_inputs([path for table in (tables or {}).values() for path in find_files(table)])
    options = _options(run, [one for one in overrides if one not in of_tables])
    model, keep = ServedModel(run.paths["model"]), list(dict.fromkeys(keep))
    answers = answers_of(run, model, options, keep, tables, query)
    with (
        output.writer(output_names(model.fitted.labels), keep) as (file, scratch),
        output.table(file, answers.names, len(keep)) as written,
    ):
        try:
            for batch in answers.of(paths, scratch):
                written.write(batch)
        except BadRowError as error:
            if allowed := options.max_bad_rows:
                raise DataError(f"{error} That is more than the {allowed:,} that data.max_bad_rows allows.") from None
            raise DataError(f"{error} Or give --set data.max_bad_rows=N to leave such rows unanswered.") from None
    if written.formulas:
        events.warn(f"--keep: {counted(written.formulas, 'cell')} that a spreadsheet would run got a leading '.")
    return answers.rows, answers.rejected


def _options(run: Run, overrides: Sequence[str] = (), layout: Settings | None = None) -> ReadOptions:
    carried = {key: value for key, value in run.config.get("data", {}).items() if key in _CARRIED}
    # A decimal mark that the config stated is among training's spellings, and settles only what a file leaves open.
    carried["columns"] = {name: {**own, "decimal": None} for name, own in carried.get("columns", {}).items()}
    return load_config({"data": carried | (layout or {})}, overrides).data


def _spread(frame: Any, inputs: Sequence[Feature]) -> Any:
    """Gives each element of a column of vectors a column of its own."""
    import pandas

    for feature in inputs:
        if feature.shape and feature.name in frame.columns:
            values = np.array(frame[feature.name].tolist(), np.float64).reshape(len(frame), feature.size)
            elements = pandas.DataFrame(values, frame.index, columns_of(feature))
            frame = pandas.concat([frame.drop(columns=feature.name), elements], axis=1)
    return frame
