"""A checked query, with a DuckDB and a scratch folder in which its tables are set up."""

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...storage import files
from ...storage.scratch import temporary_folder
from ...system.errors import ConfigError
from ...system.wording import format_list
from ...workers.tasks import Workers
from .. import names
from ..options import ColumnOptions, ReadOptions
from ..table import TableNeeds
from .engine import SqlEngine, group_rows, identifier
from .letter_case import distinct_sql_names, use_sql_names, written_name
from .options import RESERVED_PREFIX, SPANS_TABLE, QueryOptions
from .result_file import unique_names
from .staging import StagedTable, move_or_copy, stage
from .syntax import checked_tree, tables_in
from .tracing import numbered_view

# The view of the query as it was written.
QUERY_VIEW = f"{RESERVED_PREFIX}query"
# Python's limit while a parse tree is walked. DuckDB takes expressions 1,000 deep, as a sum of so many columns is.
_RECURSION_LIMIT = 10_000

# Copies a table to Parquet files in a local folder, as `staging.stage` does.
TableCopier = Callable[[ReadOptions, TableNeeds, Workers, str], StagedTable]
Reading = TypeVar("Reading", bound=ReadOptions)


@dataclass(frozen=True)
class _TableSource:
    """What a table was staged from."""

    copy: TableCopier
    options: ReadOptions
    needs: TableNeeds


class QueryWorkspace:
    """Holds a query and its tables. Call `stage` for each table, and then `bind`."""

    def __init__(self, options: QueryOptions, workers: Workers, engine: SqlEngine) -> None:
        self.engine = engine
        self.max_join_rows = options.max_join_rows
        self._workers = workers
        self._query = options.query or ""
        self._has_window = SPANS_TABLE in options.table_names and SPANS_TABLE not in options.tables
        self.tree = checked_tree(engine, self._query, options.table_names)
        self.staged: dict[str, StagedTable] = {}
        self.types: dict[str, dict[str, str]] = {}  # DuckDB's, by table and column.
        self.key_options: dict[str, dict[str, ColumnOptions]] = {}  # What `restage` was given, by table and column.
        self._sources: dict[str, _TableSource] = {}
        self._expressions: dict[str, Mapping[str, str]] = {}  # By table and column, the SQL over the staged files.
        self._sql_names: dict[str, str] = {}  # DuckDB's, for the columns whose own it could not tell apart.
        self._folder_numbers = itertools.count()
        self._earlier_rows: dict[str, tuple[StagedTable, Mapping[str, str]]] = {}  # What `prepend` was given.
        used = tables_in(self.tree, options.table_names)
        if self._has_window and SPANS_TABLE not in used:
            raise ConfigError(f"data.query does not use the window. Select its rows FROM {SPANS_TABLE}.")
        unused = [name for name in options.tables if name not in used]
        if unused:
            raise ConfigError(f"data.query does not use {format_list(unused)}. Join it, or take it out of data.tables.")

    def may_use(self, column: str) -> bool:
        """Whether the query names a column, or could reach it by a natural join, `COLUMNS(…)` or its position."""
        pattern = rf"(?<!\w){re.escape(column)}(?!\w)|\bnatural\b|\bcolumns\s*\(|#\d"
        return bool(re.search(pattern, self._query.replace('""', '"'), re.IGNORECASE))

    def stage(self, name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """Makes the files a table of the query. A column that it uses is read even if it is to be dropped later."""
        if self._has_window:  # A name that is mapped to itself keeps the window's spelling, and is no other table's.
            rename = {old: new for old, new in options.rename.items() if old != new}
            options = options.model_copy(update={"rename": rename})
        return self.stage_with(name, functools.partial(stage, name, paths), options, needs)

    def stage_with(self, name: str, copy: TableCopier, options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """As `stage`, for a table that `copy` writes."""
        options = options.model_copy(update={"drop": [column for column in options.drop if not self.may_use(column)]})
        unused = [column for column in needs.unused if not self.may_use(column)]
        needs = replace(needs, unused=unused, shares_options=True)
        self._sources[name] = _TableSource(copy, options, needs)
        folder = os.path.join(self.engine.folder, f"table-{next(self._folder_numbers)}")
        staged = copy(options, needs, self._workers, folder)
        self.staged[name] = staged
        self.define_columns(name, staged.cells)
        return staged

    def restage(self, name: str, column: str, column_options: ColumnOptions) -> None:
        """Reads a staged table again, with other options for one column."""
        for path in self.staged[name].parts:
            files.remove(path)
        self.key_options.setdefault(name, {})[column] = column_options
        source = self._sources[name]
        options = with_column_options(source.options, {column: column_options})
        self.stage_with(name, source.copy, options, source.needs)

    def define_columns(self, name: str, expressions: Mapping[str, str]) -> None:
        """Sets the columns of a staged table. `expressions` has the SQL of each, over the staged files."""
        self._expressions[name] = expressions

    def prepend(self, name: str, earlier: StagedTable, expressions: Mapping[str, str]) -> None:
        """Puts the rows of `earlier` before a table's own, with numbers below 0. `expressions` has all the columns."""
        self._earlier_rows[name] = (earlier, expressions)

    def sql_name(self, column: str) -> str:
        """What the views and `tree` call a column, once the tables are defined."""
        return self._sql_names.get(column, column)

    def define_tables(self) -> dict[str, dict[str, str]]:
        """Defines the tables' views, and returns each column's `sql_name` by table. Every table must be staged."""
        self._sql_names = self._sql_names or distinct_sql_names(self._expressions.values(), self.tree)
        use_sql_names(self.tree, self._sql_names)
        sql_names = {}
        for name, expressions in self._expressions.items():
            sql_names[name] = {column: self.sql_name(column) for column in expressions}
            view_types = self.engine.create_view(name, self._view_sql(name, is_numbered=False))
            self.types[name] = dict(zip(expressions, view_types.values(), strict=True))
            self.engine.create_view(numbered_view(name), self._view_sql(name, is_numbered=True))
        return sql_names

    def _view_sql(self, name: str, is_numbered: bool) -> str:
        expressions = self._expressions[name]
        sql = self.staged[name].select({self.sql_name(column): sql for column, sql in expressions.items()}, is_numbered)
        if name not in self._earlier_rows:
            return sql
        earlier, earlier_expressions = self._earlier_rows[name]
        selected = {self.sql_name(column): earlier_expressions[column] for column in expressions}
        return f"{earlier.select(selected, is_numbered, first_row=-earlier.rows)} UNION ALL {sql}"

    def bind(self) -> dict[str, str]:
        """Defines the tables and `QUERY_VIEW`, and returns the result's types by column."""
        self.define_tables()
        sql = self._query
        if self._sql_names:
            sql = self.engine.to_sql(self.tree)
        types = self.engine.create_view(QUERY_VIEW, sql).values()
        columns = unique_names(written_name(name, self._sql_names) for name in self.engine.column_names(sql))
        return dict(zip(columns, types, strict=True))

    def group_rows(self, columns: int) -> int:
        """The rows of a row group for a result with so many columns, whose text may be as long as any table's."""
        return min(group_rows(columns), *(table.rows_per_group for table in self.staged.values()))

    def write(self, sql: str, name: str, columns: int) -> tuple[str, int]:
        """Writes a result with so many `columns` as a Parquet file. Returns its path and its number of rows."""
        return self.engine.write(sql, name, self.group_rows(columns))

    def write_named(self, expressions: Mapping[str, str], source: str, name: str) -> str:
        """Writes `SELECT expressions FROM source` as a Parquet file, with their keys as names. Returns its path."""
        selected = ", ".join(f"{expression} AS {identifier(column)}" for column, expression in expressions.items())
        sql = f"SELECT {selected} FROM {source}"
        return self.engine.write(sql, name, self.group_rows(len(expressions)), list(expressions))[0]

    def publish(self, path: str) -> str:
        """Moves a file to where it outlasts the workspace and Beam's workers see it. Returns its new path."""
        target = os.path.join(self._workers.scratch, os.path.basename(path))
        move_or_copy(path, target)
        return target


def with_column_options(options: Reading, columns: Mapping[str, ColumnOptions]) -> Reading:
    """`options` in which these `columns` have other entries."""
    others = {name: stated for name, stated in options.columns.items() if not names.find(name, columns)}
    return options.model_copy(update={"columns": {**others, **columns}})


def local_scratch(workers: Workers) -> contextlib.AbstractContextManager[str]:
    """A temporary local folder. It is on the disk of the workers' scratch folder, unless that is in a bucket."""
    if files.is_local(workers.scratch):
        return temporary_folder(workers.scratch)
    return temporary_folder(None)


@contextlib.contextmanager
def open_workspace(options: QueryOptions, workers: Workers) -> Iterator[QueryWorkspace]:
    """A workspace with no tables yet. On leaving, its files are removed, except those that were published."""
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit, _RECURSION_LIMIT))
    try:
        with local_scratch(workers) as folder, contextlib.closing(SqlEngine(folder, options.query_memory_mb)) as engine:
            yield QueryWorkspace(options, workers, engine)
    finally:
        sys.setrecursionlimit(usual_limit)
