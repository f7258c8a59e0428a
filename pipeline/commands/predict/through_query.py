"""Answers a new main table for a model that was trained on a query's result."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from ....components.formats import upgrade
from ....components.inference.row_checker import check_unit_before_query
from ....components.records.features import ColumnFormat
from ....components.storage import files
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted, format_list
from ....components.tables.digests import digests
from ....components.tables.options import ReadOptions
from ....components.tables.sources import find_files, holds_tfrecords
from ....components.tables.sql.prediction import PredictionQuery, PredictionRows
from ....components.tables.sql.staging import StagedTable, TooManyBadRows
from ....components.tables.sql.workspace import QueryWorkspace, open_workspace
from ....components.tables.table import BadRow, Table, TableNeeds
from ....components.validation.training import required_inputs
from ....components.validation.units import UnitChange, unit_changes
from ....components.workers.tasks import Workers
from ...config.checking import check_config
from ...store.record import Run
from .table_predictor import ERROR, BadRowError, TablePredictor


@dataclass(kw_only=True)
class QueryPredictor(TablePredictor):
    """`tables` has a path for each table that is to differ from training's."""

    run: Run
    tables: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._data = check_config(upgrade.without_retired_keys({"data": self.run.config["data"]})).data
        self._main = self.run.query["main"]
        others = [name for name in self._data.tables if name != self._main]
        for name in (name for name in self.tables if name not in others):
            problem = "is the main table, which DATA replaces" if name == self._main else "is no table of the query"
            raise ConfigError(f"--table: {name!r} {problem}. The other tables are: {format_list(others) or 'none'}.")
        fitted, self._units = self.model.fitted, list[UnitChange]()
        self._labels = [name for label in fitted.labels for name in label.feature.columns or [label.feature.name]]
        self._inputs = [name for feature in required_inputs(fitted) for name in feature.columns or [feature.name]]

    def of(self, paths: Sequence[str], workers: Workers) -> Iterator[pa.Table]:
        kept = {name if holds_tfrecords(paths[0]) else f"{name} (kept)": name for name in self.keep}
        with open_workspace(self._data, workers) as space:
            query = PredictionQuery(space, self._inputs, self._labels)
            if main := self._read_main(query, paths, kept):
                self._say(main.notes)
                for name in (name for name in self._data.tables if name != self._main):
                    self._read_other(name, query, space)
                found = query.run(self._main, paths[0], kept) if main.rows else None
        if not main:
            self._say([events.Note(f"{paths[0]} has the columns of the query's result, so the query is not run.")])
            yield from super().of(paths, workers)
            return
        self.rows, self.rejected = main.rows + len(main.bad_rows), len(main.bad_rows)
        if not found:
            raise DataError(f"{paths[0]} has no row that can be read. Check the export that wrote it.")
        self._say(found.notes)
        for change in self._units:
            if change.column not in self._inputs:
                self._say([events.Note(check_unit_before_query(change), warning=True)])
        yield from self._with_bad_rows(self._answers(found, self._units, paths[0], workers), main.bad_rows)
        if self.rejected:
            count = f"{self.rejected:,} of {counted(self.rows, 'row')}"
            text = f"{count} could not be read, and got no prediction. The column {ERROR!r} says why."
            self._say([events.Note(text, warning=True)])

    def _read_main(self, query: PredictionQuery, paths: Sequence[str], kept: Mapping[str, str]) -> StagedTable | None:
        """None if the files have all the model's inputs, and among them one that only the query could have added."""
        facts = self.run.query["tables"][self._main]
        added = [name for name in self._inputs if name not in facts["types"]]
        asked = {name: ColumnFormat(name, "text", settled=True) for name in (*kept, *added)}
        needs = TableNeeds(self._labels, trained=asked, aliases=kept, code_page=self.code_page)
        try:
            main = self._replace(query, self._main, paths, needs)
        except TooManyBadRows as error:
            bad = error.bad
            raise BadRowError(f"{bad.file}, {bad.unit} {bad.line:,}: {bad.reason}. {bad.remedy}") from None
        return None if added and not self.tables and set(self._inputs) <= set(main.cells) else main

    def _replace(self, query: PredictionQuery, name: str, paths: Sequence[str], needs: TableNeeds) -> StagedTable:
        """Reads a table that is new, and keeps the changes in its columns' units."""
        facts = self.run.query["tables"][name]
        staged = query.replace(name, facts, paths, self.options, needs)
        trained = TypeAdapter(list[ColumnFormat]).validate_python(facts["columns"])
        changes = unit_changes(trained, staged.columns, is_typed=True)  # As the query's result is.
        self._units += [change for change in changes if change.column not in self._labels]
        return staged

    def _read_other(self, name: str, query: PredictionQuery, space: QueryWorkspace) -> None:
        if name in self.tables:
            staged = self._replace(query, name, find_files(self.tables[name]), TableNeeds(code_page=self.code_page))
            self._say(staged.notes)
            if staged.bad_rows:
                self._say(
                    [events.Note(f"Left out {counted(len(staged.bad_rows), 'bad row')} of {name}.", warning=True)]
                )
            return
        read = [file for file in self.run.inputs if file["table"] == name]
        for path, digest in ((file["path"], file["sha256"]) for file in read):
            if not files.is_file(path) or upgrade.digest_like(path, digest, digests) != digest:
                fate = "has changed since" if files.is_file(path) else "is gone, and was read by"
                raise DataError(
                    f"{path}, of the table {name}, {fate} run {self.run.run_id}. "
                    f"Say which to use, with --table {name}=PATH."
                )
        unused = self.run.config.get("features", {}).get("exclude", ())
        space.stage(name, [file["path"] for file in read], self._data, TableNeeds(self._data.labels, unused))

    def _answers(
        self, found: PredictionRows, units: list[UnitChange], file: str, workers: Workers
    ) -> Iterator[pa.Table]:
        """For the sound rows, led by their kept cells."""
        read = {name for table in self.run.query["tables"].values() for name in table["types"]}
        options = ReadOptions(columns={name: own for name, own in self._data.columns.items() if name not in read})
        answers = _ResultAnswers(
            self.model, options, reasons=self.reasons, path=found.inputs, name=f"The query on {file}", units=units
        )
        with files.reader(found.kept or found.inputs) as source:
            kept = pq.ParquetFile(source)
            cells, waiting = kept.iter_batches(), kept.schema_arrow.empty_table()
            try:
                for batch in answers.of([found.inputs], workers):
                    while found.kept and len(waiting) < len(batch):
                        waiting = pa.concat_tables([waiting, pa.Table.from_batches([next(cells)])])
                    own, waiting = waiting.slice(0, len(batch)).combine_chunks(), waiting.slice(len(batch))
                    columns = [*(own.columns if found.kept else ()), *batch.columns]
                    yield pa.table(columns, self.names[: len(columns)])
            except DataError as error:
                raise DataError(str(error).replace(answers.path, answers.name)) from None
        self.notes += answers.notes
        assert answers.rows == self.rows - self.rejected, "The query gave one row for each."

    def _with_bad_rows(self, batches: Iterator[pa.Table], bad: Sequence[tuple[int, BadRow]]) -> Iterator[pa.Table]:
        """Puts each back in its place, with nothing but its reason."""
        if not self.options.max_bad_rows:
            yield from batches
            return
        places, start, first = np.array([place for place, _ in bad], np.int64), 0, 0
        for batch in batches:
            last = int(np.searchsorted(places, start + len(batch), "right"))
            order = np.insert(np.arange(len(batch)), places[first:last] - start, -1)
            texts = [f"{os.path.basename(one.file)}, {one.unit} {one.line}: {one.reason}" for _, one in bad[first:last]]
            reasons = pa.array([*texts, None], pa.string()).take(
                np.where(order < 0, np.cumsum(order < 0) - 1, len(texts))
            )
            yield batch.take(pa.array(order, mask=order < 0)).append_column(ERROR, reasons)
            start, first = start + len(batch), last


@dataclass(kw_only=True)
class _ResultAnswers(TablePredictor):
    """Says only its warnings, and calls the scratch file at `path` by `name`."""

    path: str
    name: str
    units: list[UnitChange]  # In the tables that the query read. Its result has none.

    def _unit_changes(self, table: Table) -> list[UnitChange]:
        return self.units

    def _say(self, notes: Sequence[events.Note]) -> None:
        super()._say([replace(note, text=note.text.replace(self.path, self.name)) for note in notes if note.warning])
