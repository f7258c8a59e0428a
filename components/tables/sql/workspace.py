"""A query, checked, with a DuckDB and a scratch folder in which its tables are set up."""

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
from .options import QueryOptions
from .staging import StagedTable, stage
from .syntax import checked_tree, tables_in
from .tracing import numbered

QUERY = "rowmill_query"  # The view of the query as it was written.


class QueryWorkspace:
    def __init__(self, options: QueryOptions, workers: Workers, engine: SqlEngine) -> None:
        self.engine, self._workers, self._query = engine, workers, options.query or ""
        self.tree = checked_tree(engine, self._query, options.tables)
        self.staged: dict[str, StagedTable] = {}
        self.types: dict[str, dict[str, str]] = {}  # By table and column.
        if idle := [name for name in options.tables if name not in tables_in(self.tree, options.tables)]:
            raise ConfigError(f"data.query does not use {format_list(idle)}. Join it, or take it out of data.tables.")

    def may_use(self, column: str) -> bool:
        """False only if the column can reach the result through `*` alone."""
        pattern = rf"(?<!\w){re.escape(column)}(?!\w)|\bnatural\b|\bcolumns\s*\(|#\d"
        return bool(re.search(pattern, self._query.replace('""', '"'), re.IGNORECASE))

    def stage(self, name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """Makes the files a table of the query. A column that it uses is read even if it is to be dropped later."""
        options = options.model_copy(update={"drop": [one for one in options.drop if not self.may_use(one)]})
        needs = replace(needs, unused=[one for one in needs.unused if not self.may_use(one)], shares_options=True)
        folder = os.path.join(self.engine.folder, f"table-{len(self.staged)}")
        self.staged[name] = staged = stage(name, paths, options, needs, self._workers, folder)
        self.offer(name, staged.cells)
        return staged

    def offer(self, name: str, cells: Mapping[str, str]) -> None:
        """Sets what the columns of a staged table are."""
        self.types[name] = dict(
            zip(cells, self.engine.define(name, self.staged[name].select(cells)).values(), strict=True)
        )
        self.engine.define(numbered(name), self.staged[name].select(cells, is_numbered=True))

    def bind(self) -> dict[str, str]:
        """The result's types by column, once every table is there."""
        return self.engine.define(QUERY, self._query)

    def group_rows(self, columns: int) -> int:
        """For a result with so many columns, whose text may be as long as any table's."""
        return min(group_rows(columns), *(one.rows_per_group for one in self.staged.values()))

    def write(self, sql: str, name: str, columns: int) -> tuple[str, int]:
        return self.engine.write(sql, name, self.group_rows(columns))

    def publish(self, path: str) -> str:
        """Moves a file to where it outlasts the workspace, and where Beam's workers see it."""
        target = os.path.join(self._workers.scratch, os.path.basename(path))
        (files.rename if files.is_local(target) else files.copy)(path, target)
        return target


def local_scratch(workers: Workers) -> contextlib.AbstractContextManager[str]:
    """On the disk of the workers' scratch folder, unless that is in a bucket."""
    return temporary_folder(workers.scratch if files.is_local(workers.scratch) else None)


@contextlib.contextmanager
def open_workspace(options: QueryOptions, workers: Workers) -> Iterator[QueryWorkspace]:
    with contextlib.ExitStack() as stack:
        stack.callback(sys.setrecursionlimit, usual := sys.getrecursionlimit())
        sys.setrecursionlimit(
            max(usual, 10_000)
        )  # DuckDB takes expressions 1,000 deep, as a sum of so many columns is.
        folder = stack.enter_context(local_scratch(workers))
        engine = stack.enter_context(contextlib.closing(SqlEngine(folder, options.query_memory_mb)))
        yield QueryWorkspace(options, workers, engine)
