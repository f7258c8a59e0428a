"""A checked query, with a DuckDB and a scratch folder in which its tables are set up."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...storage import files
from ...storage.scratch import temporary_folder
from ...system.errors import ConfigError
from ...system.wording import format_list
from ...workers.tasks import Workers
from ..options import ReadOptions
from ..table import TableNeeds
from .engine import SqlEngine, group_rows
from .options import RESERVED_PREFIX, QueryOptions
from .staging import StagedTable, move_or_copy, stage
from .syntax import checked_tree, tables_in
from .tracing import numbered_view

# The view of the query as it was written.
QUERY_VIEW = f"{RESERVED_PREFIX}query"
# Python's limit while a parse tree is walked. DuckDB takes expressions 1,000 deep, as a sum of so many columns is.
_RECURSION_LIMIT = 10_000


class QueryWorkspace:
    """Holds a query and its tables. Call `stage` for each table, and then `bind`."""

    def __init__(self, options: QueryOptions, workers: Workers, engine: SqlEngine) -> None:
        self.engine = engine
        self._workers = workers
        self._query = options.query or ""
        self.tree = checked_tree(engine, self._query, options.tables)
        self.staged: dict[str, StagedTable] = {}
        self.types: dict[str, dict[str, str]] = {}  # DuckDB's, by table and column.
        used = tables_in(self.tree, options.tables)
        unused = [name for name in options.tables if name not in used]
        if unused:
            raise ConfigError(f"data.query does not use {format_list(unused)}. Join it, or take it out of data.tables.")

    def may_use(self, column: str) -> bool:
        """Whether the query names a column, or could reach it by a natural join, `COLUMNS(…)` or its position."""
        pattern = rf"(?<!\w){re.escape(column)}(?!\w)|\bnatural\b|\bcolumns\s*\(|#\d"
        return bool(re.search(pattern, self._query.replace('""', '"'), re.IGNORECASE))

    def stage(self, name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """Makes the files a table of the query. A column that it uses is read even if it is to be dropped later."""
        options = options.model_copy(update={"drop": [column for column in options.drop if not self.may_use(column)]})
        unused = [column for column in needs.unused if not self.may_use(column)]
        needs = replace(needs, unused=unused, shares_options=True)
        folder = os.path.join(self.engine.folder, f"table-{len(self.staged)}")
        staged = stage(name, paths, options, needs, self._workers, folder)
        self.staged[name] = staged
        self.define_columns(name, staged.cells)
        return staged

    def define_columns(self, name: str, expressions: Mapping[str, str]) -> None:
        """Defines the views of a staged table. `expressions` has the SQL of each column, over the staged files."""
        staged = self.staged[name]
        view_types = self.engine.create_view(name, staged.select(expressions))
        self.types[name] = dict(zip(expressions, view_types.values(), strict=True))
        self.engine.create_view(numbered_view(name), staged.select(expressions, is_numbered=True))

    def bind(self) -> dict[str, str]:
        """Defines `QUERY_VIEW`, and returns the result's types by column. Every table must be staged."""
        return self.engine.create_view(QUERY_VIEW, self._query)

    def group_rows(self, columns: int) -> int:
        """The rows of a row group for a result with so many columns, whose text may be as long as any table's."""
        return min(group_rows(columns), *(table.rows_per_group for table in self.staged.values()))

    def write(self, sql: str, name: str, columns: int) -> tuple[str, int]:
        """Writes a result with so many `columns` as a Parquet file. Returns its path and its number of rows."""
        return self.engine.write(sql, name, self.group_rows(columns))

    def publish(self, path: str) -> str:
        """Moves a file to where it outlasts the workspace and Beam's workers see it. Returns its new path."""
        target = os.path.join(self._workers.scratch, os.path.basename(path))
        move_or_copy(path, target)
        return target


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
