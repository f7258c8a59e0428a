"""Predicts with a run's SavedModel, for a file of any size."""

import re
from collections.abc import Mapping, Sequence

from ....components.inference.explainer import explainer_of
from ....components.inference.served import ServedModel
from ....components.storage import downloads
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted
from ....components.tables.options import ReadOptions
from ....components.tables.sources import find_files, skipped_file_notes
from ....components.workers.tasks import Workers
from ...config.loading import load_config
from ...store.record import Run
from .output import PredictionsOutput
from .table_predictor import BadRowError, TablePredictor

# How a training file was laid out says nothing of the next file. What its cells meant does.
_CARRIED = ("missing", "default_missing", "columns", "date_order")


def predictor_for(
    run: Run,
    model: ServedModel,
    options: ReadOptions,
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    query: bool = True,
    explain: int = 0,
) -> TablePredictor:
    """If the run has a query over tables, and with `query`, they take a new main table and the other `tables`."""
    usual = model, options, keep, run.config.get("data", {}).get("encoding"), explain
    if query and "main" in run.query:
        from .through_query import QueryPredictor

        return QueryPredictor(*usual, run=run, tables=tables or {})
    if tables:
        reason = f"run {run.run_id} was trained on no data.tables" if query else "--no-query reads no other table"
        raise ConfigError(f"--table: {reason}. Leave it out.")
    return TablePredictor(*usual)


def predict_file(
    run: Run,
    data: str,
    output: PredictionsOutput,
    overrides: Sequence[str] = (),
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    query: bool = True,
    explain: int = 0,
) -> tuple[int, int]:
    """Writes a row for each row of `data`, in order, led by the columns to `keep`.

    Returns how many rows there are, and how many of them could not be read.
    """
    beam_args = load_config({}, [one for one in overrides if one.startswith("beam")]).beam.arguments()
    paths = find_files(data)
    for note in skipped_file_notes(data):
        events.emit(note)
    of_tables = [one for one in overrides if re.match(r"data\.tables[.=]", one)]
    tables = {**load_config({"data": {"query": "-"}}, of_tables).data.tables, **(tables or {})} if of_tables else tables
    given = paths + [path for table in (tables or {}).values() for path in find_files(table)]
    output.refuse_inputs(given)
    if query and "main" in run.query:
        output.refuse_inputs([file["path"] for file in run.inputs if file["table"] != run.query["main"]])
    options = read_options(run, [one for one in overrides if one not in of_tables])
    model, keep = ServedModel(run.paths["model"]), list(dict.fromkeys(keep))
    answers = predictor_for(run, model, options, keep, tables, query, explain)
    if explain:
        events.note(explainer_of(model).caption)
    with (
        downloads.caching_downloads(),
        output.writer(given) as (file, scratch),
        output.table(file, answers.names, len(keep)) as written,
    ):
        try:
            for batch in answers.of(paths, Workers(scratch, beam_args)):
                written.write(batch)
        except BadRowError as error:
            if allowed := options.max_bad_rows:
                raise DataError(f"{error} That is more than the {allowed:,} that data.max_bad_rows allows.") from None
            raise DataError(f"{error} Or give --set data.max_bad_rows=N to leave such rows unanswered.") from None
    if written.formulas:
        events.warn(f"--keep: {counted(written.formulas, 'cell')} that a spreadsheet would run got a leading '.")
    return answers.rows, answers.rejected


def read_options(run: Run, overrides: Sequence[str] = ()) -> ReadOptions:
    carried = {key: value for key, value in run.config.get("data", {}).items() if key in _CARRIED}
    # A decimal mark that the config stated is among training's spellings, and settles only what a file leaves open.
    carried["columns"] = {name: {**own, "decimal": None} for name, own in carried.get("columns", {}).items()}
    return load_config({"data": carried}, overrides).data
