"""The keys of the `data` section that make the table with SQL."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pydantic import ConfigDict, Field, field_validator, model_validator

from ...system.options import Options

SQLITE_PREFIX = "sqlite:///"
# Starts the names of the tables and columns that Rowmill adds to a query.
RESERVED_PREFIX = "rowmill_"
# The query's table with a window's rows.
SPANS_TABLE = "spans"
_POSTGRESQL = re.compile(r"postgres(ql)?://")
_PASSWORD = re.compile(r"://[^@]*:[^@]*@|password\s*=", re.IGNORECASE)


class QueryOptions(Options):
    """A query, with its tables or its database. `DataOptions` adds `path` and `window`, for the table `spans`."""

    model_config = ConfigDict(hide_input_in_errors=True)  # A URL that is refused may hold a password.

    tables: dict[str, str] = Field({}, description="The tables of `query` by name, each a file, folder or glob.")
    query: str | None = Field(None, description="One SELECT, whose result is the data. A window is its table `spans`.")
    database: str | None = Field(
        None, description="Where to run `query` instead: `sqlite:///FILE` or `postgresql://USER@HOST/NAME`."
    )
    query_memory_mb: int = Field(768, ge=64, description="The memory for a query's work. Beyond it, it uses the disk.")
    max_join_rows: int = Field(
        50_000_000, ge=1, description="The most rows that a join may give, unless its tables are large themselves."
    )

    @field_validator("database", mode="before")
    @classmethod
    def _without_password(cls, given: Any) -> Any:
        """Accepts a SQLite or PostgreSQL URL that holds no password. No message repeats the value."""
        is_sqlite = isinstance(given, str) and given.startswith(SQLITE_PREFIX) and given != SQLITE_PREFIX
        if given is None or is_sqlite:
            return given
        if isinstance(given, str) and _PASSWORD.search(unquote(given)):
            raise ValueError("the URL holds a password, which would be recorded. Take it out, and set $PGPASSWORD")
        if not isinstance(given, str) or not _POSTGRESQL.match(given):
            raise ValueError("should be sqlite:///FILE or postgresql://USER@HOST/NAME")
        return given

    @field_validator("tables")
    @classmethod
    def _distinct_names(cls, given: dict[str, str]) -> dict[str, str]:
        if len({name.lower() for name in given}) < len(given):
            raise ValueError("two names differ only in letter case, which SQL ignores. Rename one")
        for name, path in given.items():
            if not name or not path or name.lower().startswith(RESERVED_PREFIX):
                raise ValueError(f"give each table a path, and a name that does not start with {RESERVED_PREFIX}")
        return given

    @model_validator(mode="after")
    def _one_source(self) -> "QueryOptions":
        if self.query and getattr(self, "window", None):
            return self._checked_with_window()
        sources = [name for name in ("path", "tables", "database") if getattr(self, name, None)]
        if len(sources) > 1:
            raise ValueError(f"set only one of path, tables and database, and not {' and '.join(sources)}")
        if (self.tables or self.database) and not self.query:
            raise ValueError(f"{sources[0]} needs a query, such as SELECT * FROM {next(iter(self.tables), 'sales')}")
        if self.query is not None and not (self.tables or self.database):
            raise ValueError(
                "query needs tables, as in `tables: {sales: sales.csv}`, or a database, in place of path, "
                "or else a window"
            )
        return self

    def _checked_with_window(self) -> "QueryOptions":
        if self.database:
            raise ValueError("window cannot go with database, as a span is a file. Choose the days with WHERE")
        if SPANS_TABLE in map(str.lower, self.tables):
            raise ValueError(f"with window, the table {SPANS_TABLE} is the files in path. Take it out of tables")
        return self

    @property
    def table_names(self) -> list[str]:
        """The names of the query's tables."""
        if getattr(self, "window", None):
            return [SPANS_TABLE, *self.tables]
        return list(self.tables)

    @property
    def sqlite_file(self) -> str | None:
        """The path of the database, if it is SQLite's."""
        if self.database and self.database.startswith(SQLITE_PREFIX):
            return self.database.removeprefix(SQLITE_PREFIX)
        return None

    @property
    def query_paths(self) -> dict[str, str]:
        """What the query reads from a disk or a bucket, by config key."""
        if self.sqlite_file:
            return {"data.database": self.sqlite_file}
        return {f"data.tables.{name}": path for name, path in self.tables.items()}

    @property
    def query_name(self) -> str | None:
        """A name for runs: the database's, or that of the first table after a FROM. None if there is no query."""
        if self.database:
            return os.path.basename(self.database.partition("?")[0])
        table_names = {name.lower(): name for name in self.tables}
        for word in re.findall(r'(?i)\bfrom\s+"?(\w+)', self.query or ""):
            if word.lower() in table_names:
                return table_names[word.lower()]
        return min(self.tables, default=None)

    def map_query_paths(self, change: Callable[[str], str]) -> dict[str, Any]:
        """New values by config key, in which `change` has been applied to each path that the query reads."""
        if self.sqlite_file:
            return {"data.database": SQLITE_PREFIX + change(self.sqlite_file)}
        if self.tables:
            return {"data.tables": {name: change(path) for name, path in self.tables.items()}}
        return {}
