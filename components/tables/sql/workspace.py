"""A checked query, with a DuckDB and a scratch folder in which its tables are set up."""

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ...storage import files
from ...storage.scratch import temporary_folder
from ...system.errors import ConfigError
from ...system.wording import format_list
from ...workers.tasks import Workers
from .. import names
from ..options import ColumnOptions, ReadOptions
from ..table import TableNeeds
from .engine import FULL_GROUP_MEMORY_MB, SqlEngine, cell_names, group_rows, scan, select_list, unique_names
from .letter_case import distinct_sql_names, use_sql_names, written_name
from .options import RESERVED_PREFIX, SPANS_TABLE, QueryOptions
from .staging import StagedTable, move_or_copy, stage
from .syntax import checked_tree, depends_on_unnamed_columns, row_names, tables_in
from .tracing import TRACED_VIEW, numbered_view

_QUERY_VIEW = f"{RESERVED_PREFIX}query"  # The query as it was written.
# DuckDB's sort holds this many rows in memory, however wide they are.
_SORT_BUFFER_ROWS = 122_880
# By DuckDB's type, how to store the column `{}`. Parquet has no such types, or they would come back as bytes.
_PARQUET_CONVERSIONS = {"INTERVAL": "epoch({})", "UUID": "{}::VARCHAR", "BIT": "{}::VARCHAR", "BIGNUM": "{}::DOUBLE"}
# Python's limit while a parse tree is walked. DuckDB takes expressions 1,000 deep, as a sum of so many columns is.
_RECURSION_LIMIT = 10_000

# Copies a table to Parquet files in a local folder, as `staging.stage` does.
TableCopier = Callable[[ReadOptions, TableNeeds, Workers, str], StagedTable]
Reading = TypeVar("Reading", bound=ReadOptions)


class QueryWorkspace:
    """Holds a query and its tables. Call `stage` for each table, and then `bind`."""

    def __init__(self, options: QueryOptions, workers: Workers, engine: SqlEngine) -> None:
        self.engine = engine
        self.max_join_rows = options.max_join_rows
        self._workers = workers
        self._query = options.query or ""
        self._has_window = SPANS_TABLE in options.table_names and SPANS_TABLE not in options.tables
        self.tree = checked_tree(engine, self._query, options.table_names)
        self.needs_all_columns = depends_on_unnamed_columns(self.tree)
        self.staged: dict[str, StagedTable] = {}
        self.types: dict[str, dict[str, str]] = {}  # DuckDB's, by table and column.
        self.key_options: dict[str, dict[str, ColumnOptions]] = {}  # What `restage` was given, by table and column.
        self.expressions: dict[str, Mapping[str, str]] = {}  # By table and column, the SQL over the staged files.
        # Rows to put before a table's own, with numbers below 0, and their `expressions`.
        self.earlier_rows: dict[str, tuple[StagedTable, Mapping[str, str]]] = {}
        self._sources: dict[str, tuple[TableCopier, ReadOptions, TableNeeds]] = {}
        self._sql_names: dict[str, str] = {}  # DuckDB's, for the columns whose own it could not tell apart.
        self._folder_numbers = itertools.count()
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

    def takes_rows_as_values(self, columns: Iterable[str]) -> bool:
        """Whether the query uses a whole row, as `hash(t)` does. One of these `columns` may have that name instead."""
        return not row_names(self.tree) <= set(map(str.lower, columns))

    def stage(self, name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """Makes the files a table of the query. A column that it uses is read even if it is to be dropped later."""
        if self._has_window:  # A name that is mapped to itself keeps the window's spelling, and is no other table's.
            rename = {old: new for old, new in options.rename.items() if old != new}
            options = options.model_copy(update={"rename": rename})
        return self.stage_with(name, functools.partial(stage, name, paths), options, needs)

    def stage_with(self, name: str, copy: TableCopier, options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """As `stage`, for a table that `copy` writes."""
        unused = [column for column in needs.unused if not self.may_use(column)]
        drop = [column for column in options.drop if not self.may_use(column)]
        if self.needs_all_columns:
            unused += drop
            drop = []
        options = options.model_copy(update={"drop": drop})
        needs = replace(needs, unused=unused, shares_options=True)
        self._sources[name] = (copy, options, needs)
        folder = os.path.join(self.engine.folder, f"table-{next(self._folder_numbers)}")
        staged = copy(options, needs, self._workers, folder)
        self.staged[name] = staged
        self.expressions[name] = staged.cells
        return staged

    def restage(self, name: str, column: str, column_options: ColumnOptions) -> None:
        """Reads a staged table again, with other options for one column."""
        self.key_options.setdefault(name, {})[column] = column_options
        self._stage_again(name, {column: column_options})

    def _stage_again(self, name: str, columns: Mapping[str, ColumnOptions]) -> None:
        for path in self.staged[name].parts:
            files.remove(path)
        copy, options, needs = self._sources[name]
        self.stage_with(name, copy, with_column_options(options, columns), needs)

    def complete_rows(self) -> None:
        """Once every table is staged, reads their dropped columns too if the query takes whole rows as values."""
        if not self.takes_rows_as_values(column for table in self.staged.values() for column in table.cells):
            return
        self.needs_all_columns = True
        for name in [name for name, table in self.staged.items() if table.dropped]:
            self._stage_again(name, {})

    def sql_name(self, column: str) -> str:
        """What the views and `tree` call a column, once the tables are defined."""
        return self._sql_names.get(column, column)

    def define_tables(self) -> dict[str, dict[str, str]]:
        """Defines the tables' views, and returns each column's `sql_name` by table. Every table must be staged."""
        self._sql_names = self._sql_names or distinct_sql_names(self.expressions.values(), self.tree)
        use_sql_names(self.tree, self._sql_names)
        sql_names = {}
        for name, expressions in self.expressions.items():
            sql_names[name] = {column: self.sql_name(column) for column in expressions}
            view_types = self.engine.create_view(name, self._view_sql(name, is_numbered=False))
            self.types[name] = dict(zip(expressions, view_types.values(), strict=True))
            self.engine.create_view(numbered_view(name), self._view_sql(name, is_numbered=True))
        return sql_names

    def _view_sql(self, name: str, is_numbered: bool) -> str:
        expressions = self.expressions[name]
        sql = self.staged[name].select({self.sql_name(column): sql for column, sql in expressions.items()}, is_numbered)
        if name not in self.earlier_rows:
            return sql
        earlier, earlier_expressions = self.earlier_rows[name]
        selected = {self.sql_name(column): earlier_expressions[column] for column in expressions}
        return f"{earlier.select(selected, is_numbered, first_row=-earlier.rows)} UNION ALL {sql}"

    def bind(self) -> dict[str, str]:
        """Defines the tables and the query as views, and returns the result's types by column."""
        self.define_tables()
        sql = self._query
        if self._sql_names:
            sql = self.engine.to_sql(self.tree)
        types = self.engine.create_view(_QUERY_VIEW, sql).values()
        described = self.engine.run(f"DESCRIBE {sql}")  # Unlike the view, it does not number names that come twice.
        columns = unique_names(written_name(name, self._sql_names) for name, *_ in described)
        return dict(zip(columns, types, strict=True))

    def _group_rows(self, columns: int) -> int:
        """The rows of a row group for a result with so many columns, whose text may be as long as any table's."""
        return min(group_rows(columns), *(table.rows_per_group for table in self.staged.values()))

    def write(self, sql: str, name: str, columns: int) -> tuple[str, int]:
        """Writes a result with so many `columns` as a Parquet file. Returns its path and its number of rows."""
        return self.engine.write(sql, name, self._group_rows(columns))

    def write_named(self, expressions: Mapping[str, str], source: str, name: str) -> str:
        """Writes `SELECT expressions FROM source` as a Parquet file, with their keys as names. Returns its path."""
        sql = f"SELECT {select_list(expressions)} FROM {source}"
        return self.engine.write(sql, name, self._group_rows(len(expressions)), list(expressions))[0]

    def write_sorted(self, cells: Mapping[str, str], path: str, name: str) -> str:
        """As `write_named`, from the Parquet file at `path` in the order of its column `origin`.

        Tied rows keep their order. Rows too wide for DuckDB's sort buffer are sorted one range of `origin` at a time.
        """
        columns = {column: f"source.{cell}" for column, cell in cells.items()}
        source = f"{scan([path])} AS source"
        order = "ORDER BY source.origin, source.file_row_number"
        step = 8 * self._group_rows(len(cells)) * self.engine.memory_mb // FULL_GROUP_MEMORY_MB
        if step >= _SORT_BUFFER_ROWS:
            return self.write_named(columns, f"{source} {order}", name)
        end = self.engine.scalar(f"SELECT coalesce(max(origin), 0) + 1 FROM {source}")
        conditions = [f"BETWEEN {start} AND {start + step - 1}" for start in range(0, end, step)]
        parts = []
        for number, condition in enumerate([*conditions, "IS NULL"]):
            sql = f"SELECT {', '.join(cells.values())} FROM {source} WHERE origin {condition} {order}"
            parts.append(self.write(sql, f"{name}-{number}", len(cells))[0])
        return self.write_named(columns, f"{scan(parts)} AS source", name)

    def publish(self, path: str) -> str:
        """Moves a file to where it outlasts the workspace and Beam's workers see it. Returns its new path."""
        target = os.path.join(self._workers.scratch, os.path.basename(path))
        move_or_copy(path, target)
        return target


def select_result(types: Mapping[str, str], wanted: Collection[str], origin: str = "") -> str:
    """Selects the `wanted` ones of the result's columns, under their `cell_names` and with types that Parquet has.

    With an `origin`, which is SQL over the traced query's last column of that name, it selects that too.
    """
    cells = cell_names(types)
    selected = {cells[name]: _PARQUET_CONVERSIONS.get(types[name], "{}").format(cells[name]) for name in wanted}
    aliases = ", ".join(cells.values())
    if not origin:
        return f"SELECT {select_list(selected)} FROM {_QUERY_VIEW} AS result({aliases})"
    return f"SELECT {select_list(selected)}, {origin} AS origin FROM {TRACED_VIEW} AS result({aliases}, origin)"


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
