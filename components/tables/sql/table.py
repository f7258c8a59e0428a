"""A query's result as a `Table`."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...records.features import ColumnFormat
from ...records.rows import Rows, Slots
from ...storage import files
from ...system.events import Note
from ...system.wording import counted
from ...workers.tasks import Workers
from .. import names
from ..arrow.table import ArrowTable
from ..csv.literals import TEXT_MISSING
from ..file_formats import PARQUET
from ..options import ColumnOptions, ReadOptions
from ..sources import SourceFile, find_files
from ..table import BadRow, FileRange, ReadFindings, TableNeeds, TableReader
from .database import fetch_result
from .facts import ANY_EXPANSION, QueryFacts
from .keys import align_keys
from .options import QueryOptions
from .result import QueryResult, run_query
from .spans import SpansTable
from .staging import move_or_copy
from .workspace import QueryWorkspace, local_scratch, open_workspace

# What messages call the scratch file that holds the result.
_RESULT_NAME = "The query's result"


class QueryTable(ArrowTable):
    """Runs the query when it is made, and reads the file with its result."""

    def __init__(
        self,
        query: QueryOptions,
        options: ReadOptions,
        needs: TableNeeds,
        workers: Workers,
        spans: SpansTable | None = None,
    ) -> None:
        """With a window's `spans`, no shard holds rows from two of them."""
        if query.database:
            self._result = _query_database(query, workers)
        else:
            self._result, options = _query_tables(query, options, needs, workers, spans)
        options = options.model_copy(update={"max_expansion": ANY_EXPANSION})
        path = self._result.path
        super().__init__([[SourceFile(path, path, files.size(path), "", format=PARQUET)]], options, needs, workers)
        if spans and self._result.rows_by_span:
            self.shards = [spans.cut_shards(self.shards[0], self._result.rows_by_span)]
        self.facts = self._result.facts
        self.sources = [replace(source, name=_RESULT_NAME) for source in self.sources]

    def _infer(self, settled: Collection[str] = ()) -> list[ColumnFormat]:
        columns = super()._infer(settled)
        self.reader = _ResultReader(self.reader, self._result.bad_rows, self._result.unused)
        return columns

    def notes(self) -> list[Note]:
        """The notes on the query and its tables, and then those on its result."""
        notes = [replace(note, text=note.text.replace(self._result.path, _RESULT_NAME)) for note in super().notes()]
        return [*self._result.notes, *notes]


@dataclass(frozen=True)
class _ResultReader:
    """Adds what the result's file cannot hold: the tables' bad rows, and which of their columns is a row index."""

    reader: TableReader
    bad_rows: Sequence[BadRow]
    unused: Mapping[str, str]

    @cached_property
    def slots(self) -> Slots:
        features = self.reader.slots.features
        return Slots([replace(feature, unused=self.unused.get(feature.name, feature.unused)) for feature in features])

    def read(self, file_range: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        if file_range.line == file_range.start == 0:  # The first range, so that they are reported once.
            for bad in self.bad_rows:
                findings.reject(bad)
        return self.reader.read(file_range, findings)


def _query_database(query: QueryOptions, workers: Workers) -> QueryResult:
    """Fetches the result into the workers' scratch folder."""
    with local_scratch(workers) as folder:
        local_path, rows = fetch_result(query, folder)
        path = os.path.join(workers.scratch, os.path.basename(local_path))
        move_or_copy(local_path, path)
    note = Note(f"The query gives {counted(rows, 'row')} on {query.database}.")
    return QueryResult(path, QueryFacts(rows=rows), [note])


def _query_tables(
    query: QueryOptions, options: ReadOptions, needs: TableNeeds, workers: Workers, spans: SpansTable | None
) -> tuple[QueryResult, ReadOptions]:
    """Runs the query on `data.tables` and any `spans`. Also returns the options with which to read its result."""
    table_needs = TableNeeds(needs.labels, needs.unused)
    with open_workspace(query, workers) as workspace:
        for name, path in query.tables.items():
            workspace.stage(name, find_files(path), options, table_needs)
        if spans:
            spans.stage(workspace, options, table_needs)
        workspace.complete_rows()
        key_notes = align_keys(workspace, options)
        result_types = workspace.bind()
        span_rows = []
        if spans:
            spans.record_use(workspace, result_types, [*needs.unused, *options.drop])
            span_rows = spans.span_rows
        result = run_query(workspace, result_types, key_notes, span_rows)
    return result, _options_for_result(options, workspace, result_types, result.coded)


def _options_for_result(
    options: ReadOptions, workspace: QueryWorkspace, types: Mapping[str, str], coded: Collection[str]
) -> ReadOptions:
    """The options that still apply once the tables have been read with theirs. `types` are the result's, by column."""
    table_columns = {name for table in workspace.staged.values() for name in (*table.cells, *table.dropped)}
    columns = {name: stated for name, stated in options.columns.items() if not names.find(name, table_columns)}
    for name, table in reversed(workspace.staged.items()):  # If tables share a name, the first counts.
        for column in table.columns:
            comes_from_table = types.get(column.name) == workspace.types[name][column.name]
            if comes_from_table:
                columns[column.name] = _as_already_read(column)
    for name in coded:
        stated = columns.get(name, ColumnOptions())
        if name in table_columns or stated.default_missing is None:
            columns[name] = stated.model_copy(update={"default_missing": False})
    return ReadOptions(
        drop=[name for name in options.drop if names.find(name, types) or not names.find(name, table_columns)],
        columns=columns,
        max_bad_rows=options.max_bad_rows,
        chunk_bytes=options.chunk_bytes,
        default_missing=options.default_missing,
    )


def _as_already_read(column: ColumnFormat) -> ColumnOptions:
    """Options that keep the result's reader from guessing again at a column that comes straight from a table."""
    if column.type == "empty" or column.is_list or column.shape:
        return ColumnOptions(varying=column.is_list)
    used_default_missing = column.type != "text" or set(TEXT_MISSING) <= set(column.missing)
    return ColumnOptions(type=column.type, default_missing=used_default_missing)
