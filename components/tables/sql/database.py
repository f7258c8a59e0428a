"""Runs a query on SQLite or PostgreSQL through ADBC, read-only, and streams its result to a file.

Three things keep a query from changing anything:

- SQLite's file is opened read-only, and PostgreSQL's transaction is read-only.
- The query only ever runs as a subquery of a SELECT. So it cannot be ATTACH, VACUUM INTO, PRAGMA, COMMIT or SET,
  which a read-only connection would allow.
- Both drivers prepare a query before they run it, which takes one statement: PostgreSQL refuses a second, and SQLite
  never compiles it.
"""

import contextlib
import importlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from ...system import events
from ...system.errors import ConfigError, DataError
from . import sqlite_values
from .engine import SqlEngine, cell_names, group_rows, identifier, literal, scan, select_list, unique_names
from .facts import ANY_EXPANSION, RESULT_FILE
from .options import QueryOptions
from .progress import reporting
from .statement import outer_order_by, postgresql_statement, sqlite_statement
from .syntax import NOT_ONE_SELECT, walk

_AS_FETCHED = "-fetched"  # Ends the path of the rows before they have their types, names and order.
# SQLite's driver gives small batches. They are gathered until they have this size, to make a row group.
_GROUP_BYTES = 16 << 20
# PostgreSQL's estimate of a join's rows may be this many times too low, if it has no statistics on the tables.
_ESTIMATE_ERROR = 100

# PostgreSQL's types that are fetched as they are, also in arrays.
_PLAIN_TYPES = ("boolean", "smallint", "integer", "bigint", "real", "double precision", "text")
_DATE_TYPES = ("date", "timestamp without time zone", "timestamp with time zone")
# By PostgreSQL's type, what fetches the column `{0}` with a type that Parquet has. Any other comes as its text.
_FETCH_BY_TYPE = {
    **dict.fromkeys([*_PLAIN_TYPES, *map("{}[]".format, _PLAIN_TYPES), "bytea", "time without time zone"], "{0}"),
    **dict.fromkeys(_DATE_TYPES, "CASE WHEN isfinite({0}) THEN {0} END"),
    "time with time zone": "({0} AT TIME ZONE 'UTC')::time",
    "interval": "extract(epoch FROM {0})::float8",
    "numeric[]": "{0}::float8[]",
    "money": "{0}::numeric::float8",
}
_POSTGRESQL_SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL client_encoding = 'UTF8'",  # The driver sends and expects that, whatever the database stores.
    "SET LOCAL TimeZone = 'UTC'",
    # Parallel workers, and scans that join another in its course, would change the order of rows and of sums.
    "SET LOCAL max_parallel_workers_per_gather = 0",
    "SET LOCAL synchronize_seqscans = off",
)


def result_read_options(path: str) -> dict[str, Any]:
    """The keys of `data` with which the stored result at `path` takes the database's place."""
    return {"path": path, "database": None, "query": None, "max_expansion": ANY_EXPANSION}


def fetch_result(options: QueryOptions, folder: str) -> tuple[str, int]:
    """Writes the query's result to the local `folder`, and returns its path and its number of rows.

    The same rows give the same bytes. Raises `DataError` if the database refuses the query or it gives no rows.
    """
    if "\0" in (options.query or ""):  # The drivers would take it for the end.
        raise ConfigError("data.query holds a NUL character. Take it out.")
    path = os.path.join(folder, RESULT_FILE)
    events.emit(events.Progress("Querying", 0, 0, ""))
    with _open_cursor(options) as cursor:
        if options.sqlite_file:
            rows = _fetch_from_sqlite(cursor, options, path)
        else:
            rows = _fetch_from_postgresql(cursor, options, path)
    os.remove(path + _AS_FETCHED)
    if not rows:
        raise DataError(f"data.query gives no rows on {options.database}. Check its conditions.")
    return path, rows


@contextlib.contextmanager
def _open_cursor(options: QueryOptions) -> Iterator[Any]:
    """A cursor that can only read. The database's errors while it is open become `DataError`."""
    if options.sqlite_file:
        driver_name = "sqlite"
        address = f"file:{quote(options.sqlite_file)}?mode=ro"
        settings: tuple[str, ...] = ("PRAGMA busy_timeout = 30000",)  # A writer may hold the file for a moment.
        remedy = "Check the path."
    else:
        driver_name = "postgresql"
        address = options.database or ""
        settings = _POSTGRESQL_SETTINGS
        remedy = "Check the URL, and the password in $PGPASSWORD."
    try:
        driver = importlib.import_module(f"adbc_driver_{driver_name}.dbapi")
    except ImportError:
        raise ConfigError("data.database needs ADBC. Install Rowmill with its extra: EXTRAS=database.") from None
    try:
        connection = driver.connect(address)
    except driver.Error as error:
        raise ConfigError(f"data.database: {_database_message(error)} {remedy}") from None
    try:
        with contextlib.closing(connection), contextlib.closing(connection.cursor()) as cursor:
            for setting in settings:
                cursor.execute(setting)
            yield cursor
    except (driver.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # It comes from this machine, such as a full disk.
            raise
        message = _database_message(error)
        if "syntax error" in message:  # Any statement but a SELECT is one, as a subquery.
            message += f" {NOT_ONE_SELECT}"
        raise DataError(f"data.query, on {options.database}: {message}") from None


def _execute(cursor: Any, sql: str) -> pa.RecordBatchReader:
    cursor.execute(sql)
    return cursor.fetch_record_batch()


def _scalar(cursor: Any, sql: str) -> Any:
    return _execute(cursor, sql).read_all()[0][0].as_py()


def _checked_subquery(cursor: Any, statement: str) -> tuple[str, list[str]]:
    """The statement in brackets, and the names of its columns. The database refuses it unless it is a SELECT."""
    subquery = f"({statement}\n)"  # It may end in a comment.
    # Text such as `SELECT 1) UNION SELECT (2` is valid only in brackets. So it is compiled without them too.
    for sql in (f"SELECT * FROM {subquery} AS result", statement):
        cursor.adbc_statement.set_sql_query(sql)
        cursor.adbc_statement.prepare()  # The cursor's own `adbc_prepare` fails with pyarrow 10.
        cursor.adbc_statement.get_parameter_schema()  # Only now does PostgreSQL's driver send it.
    return subquery, _execute(cursor, f"SELECT * FROM {subquery} AS result LIMIT 0").schema.names


def _fetch_from_sqlite(cursor: Any, options: QueryOptions, path: str) -> int:
    """Writes a Parquet file, and returns its number of rows."""
    subquery, names = _checked_subquery(cursor, sqlite_statement(options.query or ""))
    steps = _execute(cursor, f"EXPLAIN QUERY PLAN SELECT * FROM {subquery}").read_all()["detail"].to_pylist()
    if sum(step.startswith(("SCAN", "SEARCH")) for step in map(str, steps)) > 1:
        database_bytes = _scalar(cursor, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        _refuse_large_join(cursor, subquery, max(options.max_join_rows, database_bytes))

    # The driver takes each column's type from the first rows, so every value comes as text.
    literals = {cell: sqlite_values.LITERAL.format(identifier(name)) for name, cell in cell_names(names).items()}
    rows = _download(cursor, f"SELECT {select_list(literals)} FROM {subquery}", path + _AS_FETCHED)
    sqlite_values.write_typed(path + _AS_FETCHED, unique_names(_unnumbered(names)), path)
    return rows


def _unnumbered(names: Sequence[str]) -> Iterator[str]:
    """The names of a subquery's columns as they were written. SQLite calls `id` after `id` or `ID` `id:1`."""
    for position, name in enumerate(names):
        written = re.sub(r":\d+$", "", name)
        if written.lower() in map(str.lower, names[:position]):
            yield written
        else:
            yield name


def _fetch_from_postgresql(cursor: Any, options: QueryOptions, path: str) -> int:
    """Writes a Parquet file, and returns its number of rows.

    Without ORDER BY, an update or a vacuum changes the order of the rows, so they are then sorted by their cells.
    """
    statement = postgresql_statement(options.query or "")
    subquery, names = _checked_subquery(cursor, statement)
    is_ordered, unordered = outer_order_by(statement)
    _check_postgresql_joins(cursor, f"({unordered}\n)", options.max_join_rows)
    cells = cell_names(unique_names(names))
    source = f"{subquery} AS result({', '.join(cells.values())})"
    types = _postgresql_types(cursor, source, cells.values())
    fetched = {}
    for cell, cell_type in types.items():
        as_text = "{0}::text"
        if cell_type.endswith("[]"):
            as_text += "[]"
        fetched[cell] = _FETCH_BY_TYPE.get(cell_type, as_text).format(cell)
    rows = _download(cursor, f"SELECT {select_list(fetched)} FROM {source}", path + _AS_FETCHED)

    with contextlib.closing(SqlEngine(os.path.dirname(path), options.query_memory_mb)) as engine:
        for name, cell in cells.items():
            if types[cell] == "numeric":
                cells[name] += f"::{_numeric_type(engine, cell, path + _AS_FETCHED)}"
        sql = f"SELECT {select_list(cells)} FROM {scan([path + _AS_FETCHED])}"
        if not is_ordered:
            sql += " ORDER BY ALL"
        with engine.showing_progress("Ordering the result"):
            engine.write(sql, RESULT_FILE, group_rows(len(cells)), list(cells))
    return rows


def _check_postgresql_joins(cursor: Any, subquery: str, max_join_rows: int) -> None:
    """Counts the rows if the server's plan has a join that may be too large."""
    with contextlib.closing(cursor.connection.cursor()) as plain_cursor:
        plain_cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})  # COPY cannot take EXPLAIN.
        plan = _scalar(plain_cursor, f"EXPLAIN (FORMAT JSON) SELECT * FROM {subquery} AS result")
    steps = list(walk(json.loads(plan)))
    estimate = max(step.get("Plan Rows", 0) for step in steps)
    if estimate * _ESTIMATE_ERROR < max_join_rows or not any("Join Type" in step for step in steps):
        return
    tables = ", ".join(literal(step.get("Relation Name", "")) for step in steps)
    sizes = f"SELECT coalesce(sum(pg_relation_size(oid)), 0)::bigint FROM pg_class WHERE relname IN ({tables})"
    _refuse_large_join(cursor, subquery, max(max_join_rows, _scalar(cursor, sizes)))


def _refuse_large_join(cursor: Any, subquery: str, max_rows: int) -> None:
    """Raises `DataError` if there are more rows. The database counts them far sooner than it could send them."""
    # SQLite ignores the ORDER BY of a subquery that is joined with something.
    first_rows = f"SELECT 1 FROM {subquery} AS result, (SELECT 1) AS single LIMIT {max_rows + 1}"
    with reporting(lambda: events.Progress("Counting the rows", 0, 0, "")):
        rows = _scalar(cursor, f"SELECT count(*) FROM ({first_rows}) AS first_rows")
    if rows > max_rows:
        raise DataError(
            f"data.query gives over {max_rows:,} rows. Join on keys that pick out one row, or keep one row for each "
            "key. If that many are meant, raise data.max_join_rows."
        )


def _postgresql_types(cursor: Any, source: str, columns: Iterable[str]) -> dict[str, str]:
    """PostgreSQL's name for the type of each column. It asks about a row of nulls, so `source` gives no rows."""
    # `coalesce` gives a domain's base type.
    type_names = select_list({column: f"pg_typeof(coalesce({column}, NULL))::text" for column in columns})
    sql = f"SELECT {type_names} FROM (SELECT) one LEFT JOIN (SELECT * FROM {source} LIMIT 0) none ON true"
    return _execute(cursor, sql).read_all().to_pylist()[0]


def _download(cursor: Any, sql: str, path: str) -> int:
    """Streams a query's rows to a Parquet file, and returns their number."""
    rows = 0
    with reporting(lambda: events.Progress("Fetching", rows, 0, "rows")):
        batches = _execute(cursor, sql)
        with pq.ParquetWriter(path, batches.schema) as file:
            group = []
            group_bytes = 0
            for batch in batches:
                rows += len(batch)
                group.append(batch)
                group_bytes += batch.nbytes
                if group_bytes >= _GROUP_BYTES:
                    file.write_table(pa.Table.from_batches(group))
                    group.clear()
                    group_bytes = 0
            if group_bytes:
                file.write_table(pa.Table.from_batches(group))
    return rows


def _numeric_type(engine: SqlEngine, column: str, path: str) -> str:
    """DuckDB's type for a NUMERIC column, which came as text."""
    all_whole = f"bool_and(regexp_full_match({column}, '-?[0-9]+'))"
    all_fit = f"count({column}) = count(try_cast({column} AS BIGINT))"
    are_whole, fit_int64 = engine.run(f"SELECT {all_whole}, {all_fit} FROM {scan([path])}")[0]
    if not are_whole:
        return "DOUBLE"
    if fit_int64:
        return "BIGINT"
    return "VARCHAR"  # They are codes, which would lose digits as floats.


def _database_message(error: Exception) -> str:
    """The database's own words and its hint, without the driver's words and without the SQL as it was wrapped."""
    text = re.split(r"\n(LINE \d|query:|Query was:)", str(error))[0]
    hint = re.search(r"\nHINT: +(.*)", str(error).removeprefix(text))
    text = re.sub(r"^([A-Z_]+: )?(\[\w+\] )?((Failed to \w+ query|Execution error \S+): )?(ERROR: +)?", "", text)
    message = " ".join(text.split())[:600].rstrip(".") + "."
    if hint:
        message += f" {hint[1]}"
    return message
