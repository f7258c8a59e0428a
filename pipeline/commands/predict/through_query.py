"""Predicts the rows of a new main table, for a model that was trained on a query's result."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from ....components.example_gen.step import base_folder, stage_past
from ....components.executors.span_cache import using_span_cache
from ....components.formats import upgrade
from ....components.inference.bad_rows import insert_bad_rows
from ....components.records.features import ColumnFormat, Feature
from ....components.storage import files
from ....components.storage.scratch import scratch_folder
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted, format_list
from ....components.tables import names
from ....components.tables.digests import digests
from ....components.tables.options import ReadOptions
from ....components.tables.sources import find_files
from ....components.tables.sql.facts import ANY_EXPANSION
from ....components.tables.sql.keys import with_key_options
from ....components.tables.sql.options import SPANS_TABLE
from ....components.tables.sql.prediction import PredictionQuery, PredictionRows
from ....components.tables.sql.staging import StagedTable, TooManyBadRows
from ....components.tables.sql.window_prediction import WindowPredictionQuery
from ....components.tables.sql.workspace import QueryWorkspace, open_workspace
from ....components.tables.table import Table, TableNeeds
from ....components.validation.training import near_limits, required_inputs
from ....components.validation.units import UnitChange, check_unit_before_query, unit_changes
from ....components.workers.tasks import Workers
from ...config.checking import check_config
from ...store.record import Run
from ...store.root import Store
from .stored_spans import StoredSpans
from .table_predictor import BadRowError, TablePredictor


@dataclass(kw_only=True)
class QueryPredictor(TablePredictor):
    """Runs the `run`'s query on a new main table, and predicts its result, which has a row for each of that table's.

    With a window the new rows are a span, and follow the window's. A path for `spans` in `tables` is where that lies.
    """

    run: Run
    tables: Mapping[str, str] = field(default_factory=dict)  # A path for each other table that is not training's.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._data = check_config(upgrade.without_retired_keys({"data": self.run.config["data"]})).data
        self._main = self.run.query["main"]
        self._others = [name for name in self._data.tables if name != self._main]
        self._unused = self.run.config.get("features", {}).get("exclude", ())
        self._query_type = PredictionQuery
        if self._data.window and self._main == SPANS_TABLE:
            self._query_type = WindowPredictionQuery
        for name in self.tables:
            if name in self._others or (self._data.window and name == SPANS_TABLE):
                continue
            problem = "is the main table, which DATA replaces" if name == self._main else "is no table of the query"
            others = format_list(self._others) or "none"
            raise ConfigError(f"--table: {name!r} {problem}. The other tables are: {others}.")
        self._labels = _column_names(label.feature for label in self.model.fitted.labels)
        self._inputs = _column_names(required_inputs(self.model.fitted))
        self._units: list[UnitChange] = []  # In the new tables.
        # Those in columns that only the query uses, each with the share of its values outside training's range.
        self._outside_shares: list[tuple[UnitChange, float]] = []

    def predict(self, paths: Sequence[str], workers: Workers) -> Iterator[pa.Table]:
        """As for any table. `paths` are the files of the new main table, or ones that hold the query's result."""
        kept = self._kept_aliases(paths)
        with self._workspace(workers) as workspace:
            query = self._query_type(workspace, self._inputs, self._labels)
            main = self._read_tables(query, workspace, paths, kept)
            if main:
                result = query.run(self._main, paths[0], kept)
        if not main:
            yield from super().predict(paths, workers)
            return

        self.rows = main.rows + self.rejected
        with self._result_predictor(result, paths[0]) as predictor:
            batches = predictor.predict([result.inputs], workers)
            if result.kept:
                batches = self._with_kept_columns(batches, result.kept)
            if self.options.max_bad_rows:
                batches = self._with_bad_rows(batches, main)
            yield from batches
        assert predictor.rows == main.rows, "The query gave one row for each."
        self._warn_of_rejected_rows()

    @contextlib.contextmanager
    def labelled(
        self, paths: Sequence[str], further: Sequence[Feature], workers: Workers
    ) -> Iterator[tuple[TablePredictor, Sequence[str]]]:
        """The rows to score are those that the query gives as it is written, since it also says which have a label."""
        with self._workspace(workers) as workspace:
            query = self._query_type(workspace, [*self._inputs, *_column_names(further)], self._labels)
            main = self._read_tables(query, workspace, paths, {})
            if main:
                result = query.run_as_written(self._main, paths[0])
        if not main:
            yield self, paths
            return
        with self._result_predictor(result, paths[0]) as predictor:
            yield predictor, [result.inputs]

    @contextlib.contextmanager
    def _workspace(self, workers: Workers) -> Iterator[QueryWorkspace]:
        """Where the query runs. A window's spans come from the run's root, if that has them."""
        with contextlib.ExitStack() as stack:
            if self._data.window and self.run.root:
                folder = stack.enter_context(scratch_folder(workers.scratch))
                stack.enter_context(using_span_cache(StoredSpans(folder, store=Store(self.run.root))))
            yield stack.enter_context(open_workspace(self._data, workers))

    def _read_tables(
        self, query: PredictionQuery, workspace: QueryWorkspace, paths: Sequence[str], kept: Mapping[str, str]
    ) -> StagedTable | None:
        """Stages all the query's tables, and returns the main one. None if `paths` hold the query's result."""
        main = self._read_main(query, paths, kept)
        if not main:
            self._report([events.Note(f"{paths[0]} has the columns of the query's result, so the query is not run.")])
            return None
        self._report(main.notes)
        self._read_others(query, workspace)
        if not main.rows:
            raise DataError(f"{paths[0]} has no row that can be read. Check the export that wrote it.")
        if self._data.window:
            self._read_window(query, workspace, paths)
        self.rejected = len(main.bad_rows)
        return main

    def _read_window(self, query: PredictionQuery, workspace: QueryWorkspace, paths: Sequence[str]) -> None:
        """Reads the spans as they are now, since a model may be older than the newest. `paths` are the new files."""
        data = with_key_options(self._data, self.run.query["tables"][SPANS_TABLE])
        if SPANS_TABLE in self.tables:
            data = data.model_copy(update={"path": self.tables[SPANS_TABLE], "until": None})
        elif not files.exists(base_folder(data.path or "")):
            raise DataError(f"{data.path} is gone. Say where the spans are, with --table {SPANS_TABLE}=PATH.")
        needs = TableNeeds(data.labels, self._unused)
        if isinstance(query, WindowPredictionQuery):
            past = stage_past(workspace, data, needs, paths)
            query.add_past(past.table, past.constants)
        else:  # The new files are another of the query's tables.
            past = stage_past(workspace, data, needs, [])
        self._report(past.notes)

    def _read_main(self, query: PredictionQuery, paths: Sequence[str], kept: Mapping[str, str]) -> StagedTable | None:
        """None if the files hold the query's result: all the model's inputs, with one that only the query adds."""
        trained_columns = self.run.query["tables"][self._main]["types"]
        added = [name for name in self._inputs if not names.find(name, trained_columns)]
        as_text = {name: ColumnFormat(name, "text", settled=True) for name in (*kept, *added)}
        needs = TableNeeds(self._labels, trained=as_text, aliases=kept, code_page=self.code_page)
        try:
            main = self._read_new(query, self._main, paths, needs)
        except TooManyBadRows as error:
            raise BadRowError.at(error.bad) from None
        if added and not self.tables and set(self._inputs) <= set(main.cells):
            return None
        return main

    def _read_others(self, query: PredictionQuery, workspace: QueryWorkspace) -> None:
        for name in self._others:
            if name not in self.tables:
                self._read_unchanged(name, workspace)
                continue
            staged = self._read_new(query, name, find_files(self.tables[name]), TableNeeds(code_page=self.code_page))
            self._report(staged.notes)
            if staged.bad_rows:
                self._warn(f"Left out {counted(len(staged.bad_rows), 'bad row')} of {name}.")

    def _read_new(self, query: PredictionQuery, name: str, paths: Sequence[str], needs: TableNeeds) -> StagedTable:
        """Reads files in place of training's table `name`, and notes the changes in its columns' units."""
        facts = self.run.query["tables"][name]
        staged = query.replace(name, facts, paths, self.options, needs)
        trained = TypeAdapter(list[ColumnFormat]).validate_python(facts["columns"])
        changes = unit_changes(trained, staged.columns, is_typed=True)  # As the query's result is.
        self._units += changes
        for change in changes:
            if change.column in (*self._inputs, *self._labels):
                continue
            outside_share = 0.0
            if change.column in facts.get("ranges", {}):
                low, high = near_limits(np.array(facts["ranges"][change.column])[:, None])[:, 0]
                outside_share = query.share_outside(name, change.column, low, high)
            self._outside_shares.append((change, outside_share))
        return staged

    def _read_unchanged(self, name: str, workspace: QueryWorkspace) -> None:
        """Reads training's own files of the table `name`. Raises `DataError` if one is gone or has changed."""
        hashes = [(file["path"], file["sha256"]) for file in self.run.inputs if file.get("table") == name]
        for path, digest in hashes:
            if not files.is_file(path):
                problem = "is gone, and was read by"
            elif upgrade.digest_like(path, digest, digests) != digest:
                problem = "has changed since"
            else:
                continue
            advice = f"Say which to use, with --table {name}=PATH."
            raise DataError(f"{path}, of the table {name}, {problem} run {self.run.run_id}. {advice}")
        options = with_key_options(self._data, self.run.query["tables"][name])
        workspace.stage(name, [path for path, _ in hashes], options, TableNeeds(self._data.labels, self._unused))

    @contextlib.contextmanager
    def _result_predictor(self, result: PredictionRows, main_path: str) -> Iterator[TablePredictor]:
        """Gives the predictor of the file with the query's result, whose path stays out of any error."""
        self._report(result.notes)
        for change, outside_share in self._outside_shares:
            self._warn(check_unit_before_query(change, outside_share))
        # The options of a table's column were applied as it was read. Those of the query's own columns remain.
        in_tables = {name for table in self.run.query["tables"].values() for name in table["types"]}
        columns = {name: options for name, options in self._data.columns.items() if name not in in_tables}
        predictor = _ResultPredictor(
            self.model,
            ReadOptions(columns=columns, max_expansion=ANY_EXPANSION),
            reasons=self.reasons,
            path=result.inputs,
            title=f"The query on {main_path}",
            units=self._units,
        )
        try:
            yield predictor
        except DataError as error:
            raise DataError(str(error).replace(predictor.path, predictor.title)) from None

    def _with_kept_columns(self, batches: Iterator[pa.Table], path: str) -> Iterator[pa.Table]:
        """Puts the columns of a Parquet file with the same rows before those of each batch."""
        with files.reader(path) as source:
            file = pq.ParquetFile(source)
            kept_batches = file.iter_batches()
            pending = file.schema_arrow.empty_table()
            for batch in batches:
                while len(pending) < len(batch):
                    pending = pa.concat_tables([pending, pa.Table.from_batches([next(kept_batches)])])
                kept = pending.slice(0, len(batch)).combine_chunks()
                pending = pending.slice(len(batch))
                yield pa.table([*kept.columns, *batch.columns], [*self.keep, *batch.column_names])

    def _with_bad_rows(self, batches: Iterator[pa.Table], main: StagedTable) -> Iterator[pa.Table]:
        """Puts the main table's bad rows back in their places, with only their kept cells and their reasons."""
        bad_rows = main.bad_rows
        valid_before = np.array([count for count, _ in bad_rows], np.int64)
        start = 0
        first_bad = 0
        for batch in batches:
            end = start + len(batch)
            end_bad = int(np.searchsorted(valid_before, end, "right"))
            rows = [row for _, row in bad_rows[first_bad:end_bad]]
            positions = valid_before[first_bad:end_bad] - 0.5  # Just before the next valid row.
            columns = [column.combine_chunks() for column in batch.columns]
            kept_cells = main.bad_row_cells[first_bad:end_bad]
            yield pa.table(insert_bad_rows(columns, np.arange(start, end), rows, positions, kept_cells), self.names)
            start = end
            first_bad = end_bad


def _column_names(features: Iterable[Feature]) -> list[str]:
    """The features' names, with its own columns in place of a vector that was packed."""
    return [name for feature in features for name in feature.columns or [feature.name]]


@dataclass(kw_only=True)
class _ResultPredictor(TablePredictor):
    """Predicts a query's result, which is in the scratch file at `path`. It reports only warnings."""

    path: str
    title: str  # What messages call that file.
    units: list[UnitChange]  # In the tables that the query read. Its result has none.

    def unit_changes(self, table: Table) -> list[UnitChange]:
        return self.units

    def _report(self, notes: Sequence[events.Note]) -> None:
        warnings = [note for note in notes if note.warning]
        super()._report([replace(note, text=note.text.replace(self.path, self.title)) for note in warnings])
