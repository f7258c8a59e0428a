"""A query's result as a `Table`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...records.features import ColumnFormat
from ...records.rows import Rows, Slots
from ...storage import files
from ...system.events import Note
from ...system.wording import counted
from ...workers.tasks import Workers
from .. import names
from ..csv.literals import TEXT_MISSING
from ..opening import open_table
from ..options import ColumnOptions, ReadOptions
from ..sources import find_files
from ..table import BadRow, FileRange, ReadFindings, TableNeeds, TableReader
from .database import fetch_result, result_read_options
from .facts import QueryFacts
from .options import QueryOptions
from .result import QueryResult, run_query
from .workspace import local_scratch, open_workspace

_NAME = "The query's result"


class QueryTable:
    """Runs the query when it is made. The rest is the table that reads the result's file."""

    def __init__(self, query: QueryOptions, options: ReadOptions, needs: TableNeeds, workers: Workers) -> None:
        self._result, options = (_in_database if query.database else _on_tables)(query, options, needs, workers)
        self._table = open_table([[self._result.path]], options, needs, workers)
        self.facts, self.reader = self._result.facts, self._wrapped()
        self.sources = [replace(source, name=_NAME) for source in self._table.sources]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_table"), name)

    def _wrapped(self) -> TableReader:
        first = next(span for shard in self._table.shards[0] for span in shard)
        return _Reader(self._table.reader, first, self._result.bad_rows, self._result.unused)

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        is_stale = self._table.reconsider(evidence)
        self.reader = self._wrapped()
        return is_stale

    def notes(self) -> list[Note]:
        own = (replace(note, text=note.text.replace(self._result.path, _NAME)) for note in self._table.notes())
        return [*self._result.notes, *own]


@dataclass(frozen=True)
class _Reader:
    """Adds what the result's file cannot hold: the tables' bad rows, and which of their columns is a row index."""

    result: TableReader
    first: FileRange
    bad_rows: Sequence[BadRow]
    unused: Mapping[str, str]

    @cached_property
    def slots(self) -> Slots:
        return Slots([replace(one, unused=self.unused.get(one.name, one.unused)) for one in self.result.slots.features])

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        for bad in self.bad_rows if span == self.first else ():
            findings.reject(bad)
        return self.result.read(span, findings)


def _on_tables(
    query: QueryOptions, options: ReadOptions, needs: TableNeeds, workers: Workers
) -> tuple[QueryResult, ReadOptions]:
    """Also returns the options that are left for the result, once the tables have been read with theirs."""
    with open_workspace(query, workers) as space:
        for name, path in query.tables.items():
            space.stage(name, find_files(path), options, TableNeeds(needs.labels, needs.unused))
        types, result = space.bind(), run_query(space)
    had = {name for staged in space.staged.values() for name in (*staged.cells, *staged.dropped)}
    columns = {name: own for name, own in options.columns.items() if not names.find(name, had)}
    for name, staged in reversed(space.staged.items()):
        passed = (one for one in staged.columns if types.get(one.name) == space.types[name][one.name])
        columns |= {column.name: _as_read(column) for column in passed}
    drop = [name for name in options.drop if names.find(name, types) or not names.find(name, had)]
    carried = {key: getattr(options, key) for key in ("max_bad_rows", "chunk_bytes", "default_missing")}
    return result, ReadOptions(drop=drop, columns=columns, **carried)


def _as_read(column: ColumnFormat) -> ColumnOptions:
    """Keeps the result's reader from guessing again at a column that comes straight from a table."""
    if column.type == "empty" or column.is_list or column.shape:
        return ColumnOptions(varying=column.is_list)
    return ColumnOptions(
        type=column.type, default_missing=column.type != "text" or set(TEXT_MISSING) <= set(column.missing)
    )


def _in_database(
    query: QueryOptions, options: ReadOptions, _: TableNeeds, workers: Workers
) -> tuple[QueryResult, ReadOptions]:
    with local_scratch(workers) as folder:
        fetched, rows = fetch_result(query, folder)
        path = os.path.join(workers.scratch, os.path.basename(fetched))
        (files.rename if files.is_local(path) else files.copy)(fetched, path)
    result = QueryResult(
        path, QueryFacts(rows=rows), [Note(f"The query gives {counted(rows, 'row')} on {query.database}.")]
    )
    return result, options.model_copy(update=result_read_options(query, path))
