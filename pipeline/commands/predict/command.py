"""Predicts with a run's SavedModel, for a file of any size."""

import re
from collections.abc import Mapping, Sequence

from ....components.inference.explainer import explainer_of
from ....components.inference.served import ServedModel
from ....components.storage import downloads
from ....components.system import events
from ....components.system.errors import ConfigError
from ....components.system.wording import counted
from ....components.tables.options import ReadOptions
from ....components.tables.sources import find_files, skipped_file_notes
from ....components.workers.tasks import Workers
from ...config.loading import load_config
from ...store.pushed_runs import READING_KEYS
from ...store.record import Run
from .output import PredictionsOutput
from .table_predictor import BadRowError, TablePredictor


def predictor_for(
    run: Run,
    model: ServedModel,
    options: ReadOptions,
    keep: Sequence[str] = (),
    tables: Mapping[str, str] | None = None,
    query: bool = True,
    explain: int = 0,
) -> TablePredictor:
    """The predictor of files for a run's `model`.

    If the run has a query over tables, and with `query`, it takes a new main table and runs that query. `tables` then
    has paths in place of any of the other tables.
    """
    code_page = run.config.get("data", {}).get("encoding")
    if query and "main" in run.query:
        from .through_query import QueryPredictor

        return QueryPredictor(model, options, keep, code_page, explain, run=run, tables=tables or {})
    if tables and query:
        raise ConfigError(f"--table: run {run.run_id} was trained on no data.tables. Leave it out.")
    if tables:
        raise ConfigError("--table: --no-query reads no other table. Leave it out.")
    return TablePredictor(model, options, keep, code_page, explain)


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
    """Writes a row for each row of `data`, in order, led by the columns to `keep` and with `explain` reasons.

    `overrides` are config settings as `KEY=VALUE`. `tables` and `query` are as for `predictor_for`. Returns how many
    rows there are, and how many of them could not be read.
    """
    beam_args = load_config({}, [setting for setting in overrides if setting.startswith("beam")]).beam.arguments()
    paths = find_files(data)
    for note in skipped_file_notes(data):
        events.emit(note)

    stated_tables, overrides = split_table_overrides(overrides)
    tables = {**stated_tables, **(tables or {})}
    inputs = paths + [path for table in tables.values() for path in find_files(table)]
    output.refuse_inputs(inputs)
    if query and "main" in run.query:
        output.refuse_inputs([file["path"] for file in run.inputs if file.get("table") != run.query["main"]])

    options = read_options(run, overrides)
    model = ServedModel(run.paths["model"])
    keep = list(dict.fromkeys(keep))
    predictor = predictor_for(run, model, options, keep, tables, query, explain)
    if explain:
        events.note(explainer_of(model).caption)
    with (
        downloads.caching_downloads(),
        output.writer(inputs) as (file, scratch),
        output.table(file, predictor.names, len(keep)) as written,
    ):
        try:
            for batch in predictor.predict(paths, Workers(scratch, beam_args)):
                written.write(batch)
        except BadRowError as error:
            raise error.with_advice(options.max_bad_rows, "to leave such rows without a prediction") from None
    if written.formulas:
        events.warn(f"--keep: {counted(written.formulas, 'cell')} that a spreadsheet would run got a leading '.")
    return predictor.rows, predictor.rejected


def split_table_overrides(overrides: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The paths that the `overrides` give for `data.tables`, by name, and the other overrides."""
    table_overrides = [setting for setting in overrides if re.match(r"data\.tables[.=]", setting)]
    tables = {}
    if table_overrides:  # The config takes tables only beside a query, so it is given a stand-in.
        tables = load_config({"data": {"query": "-"}}, table_overrides).data.tables
    return tables, [setting for setting in overrides if setting not in table_overrides]


def read_options(run: Run, overrides: Sequence[str] = ()) -> ReadOptions:
    """How to read new files for a run's model: what its config said of the cells' meaning, and the `overrides`."""
    carried = {key: value for key, value in run.config.get("data", {}).items() if key in READING_KEYS}
    # A decimal mark that the config stated is in training's column formats, and decides only what a file leaves open.
    carried["columns"] = {name: {**options, "decimal": None} for name, options in carried.get("columns", {}).items()}
    return load_config({"data": carried}, overrides).data
