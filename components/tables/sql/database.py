"""Runs a query on SQLite or PostgreSQL through ADBC, read-only, and streams its result to a file.

Three things keep a query from changing anything:

- SQLite's file is opened read-only, and PostgreSQL's transaction is read-only.
- The query only ever runs as a subquery of a SELECT. So it cannot be ATTACH, VACUUM INTO, PRAGMA, COMMIT or SET,
  which a read-only connection would allow.
- Both drivers prepare a query before they run it, which takes one statement: PostgreSQL refuses a second, and SQLite
  never compiles it.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from ...system import events
from ...system.errors import ConfigError, DataError
from .engine import SqlEngine, group_rows, identifier, literal, scan
from .facts import RESULT_PREFIX
from .options import QueryOptions
from .statement import NOT_ONE_SELECT, has_outer_order_by, postgresql_statement, sqlite_statement

# The keys of `data` that describe the CSV which holds SQLite's result, so that nothing about it is guessed.
_CSV_LAYOUT = {
    "encoding": "utf-8",
    "delimiter": ",",
    "quote": '"',
    "escape": "none",
    "comment": "none",
    "header": True,
    "skip_lines": 0,
    "skip_footer": 0,
    "pad_rows": False,
}
# A real as text. With three decimals, a point could pass for a thousands separator, so a fourth is added.
_SQLITE_REAL = "quote({0}) || CASE WHEN quote({0}) GLOB '*.[0-9][0-9][0-9]' THEN '0' ELSE '' END"
# Any value of the column `{0}` as text.
_SQLITE_CELL = (
    "CASE typeof({0}) WHEN 'real' THEN " + _SQLITE_REAL + " WHEN 'blob' THEN hex({0}) ELSE CAST({0} AS TEXT) END"
)

# PostgreSQL's types that are fetched as they are, also in arrays.
_PLAIN_TYPES = ("boolean", "smallint", "integer", "bigint", "real", "double precision", "text")
_NULL_IF_INFINITE = "CASE WHEN isfinite({0}) THEN {0} END"
# By PostgreSQL's type, the expression that fetches the column `{0}`. Any other type comes as its text.
_FETCH_BY_TYPE = {
    **dict.fromkeys(_PLAIN_TYPES, "{0}"),
    **{f"{item_type}[]": "{0}" for item_type in _PLAIN_TYPES},
    "bytea": "{0}",
    "date": _NULL_IF_INFINITE,
    "timestamp without time zone": _NULL_IF_INFINITE,
    "timestamp with time zone": _NULL_IF_INFINITE,
    "time without time zone": "{0}",
    "time with time zone": "({0} AT TIME ZONE 'UTC')::time",
    "interval": "extract(epoch FROM {0})::float8",
    "numeric[]": "{0}::float8[]",
    "money": "{0}::numeric::float8",
}
_POSTGRESQL_SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL TimeZone = 'UTC'",
    # Parallel workers, and scans that join another in its course, would change the order of rows and of sums.
    "SET LOCAL max_parallel_workers_per_gather = 0",
    "SET LOCAL synchronize_seqscans = off",
)


def result_name(options: QueryOptions) -> str:
    """The name of the file that `fetch_result` writes."""
    if options.sqlite_file:
        return f"{RESULT_PREFIX}.csv"
    return f"{RESULT_PREFIX}.parquet"


def result_read_options(options: QueryOptions, path: str) -> dict[str, Any]:
    """The keys of `data` with which the stored result at `path` takes the database's place."""
    keys: dict[str, Any] = {"path": path, "database": None, "query": None}
    if options.sqlite_file:
        keys |= _CSV_LAYOUT
    return keys


def fetch_result(options: QueryOptions, folder: str) -> tuple[str, int]:
    """Writes the query's result to the local `folder`, and returns its path and its number of rows.

    The same rows give the same bytes. Raises `DataError` if the database refuses the query or it gives no rows.
    """
    query = options.query or ""
    if "\0" in query:  # The drivers would take it for the end.
        raise ConfigError("data.query holds a NUL character. Take it out.")
    path = os.path.join(folder, result_name(options))
    events.emit(events.Progress("Querying", 0, 0, ""))
    with _open_cursor(options) as cursor:
        if options.sqlite_file:
            rows = _fetch_from_sqlite(cursor, query, path)
        else:
            rows = _fetch_from_postgresql(cursor, query, path, options.query_memory_mb)
    if not rows:
        raise DataError(f"data.query gives no rows on {options.database}. Check its conditions.")
    return path, rows


@contextlib.contextmanager
def _open_cursor(options: QueryOptions) -> Iterator[Any]:
    """A cursor that can only read. The database's errors while it is open become `DataError`."""
    try:
        import adbc_driver_manager as manager

        if options.sqlite_file:
            import adbc_driver_sqlite.dbapi as driver
        else:
            import adbc_driver_postgresql.dbapi as driver  # type: ignore[no-redef]
    except ImportError:
        raise ConfigError(
            "data.database needs ADBC. Install Rowmill with its database extra: EXTRAS=database."
        ) from None
    if options.sqlite_file:
        address = f"file:{quote(options.sqlite_file)}?mode=ro"
        settings: tuple[str, ...] = ("PRAGMA busy_timeout = 30000",)  # A writer may hold the file for a moment.
        remedy = "Check the path."
    else:
        address = options.database or ""
        settings = _POSTGRESQL_SETTINGS
        remedy = "Check the URL, and the password in $PGPASSWORD."
    try:
        connection = driver.connect(address)
    except manager.Error as error:
        raise ConfigError(f"data.database: {_database_message(error)} {remedy}") from None
    try:
        with contextlib.closing(connection), contextlib.closing(connection.cursor()) as cursor:
            for setting in settings:
                cursor.execute(setting)
            yield cursor
    except (manager.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # It comes from this machine, such as a full disk.
            raise
        message = _database_message(error)
        if "syntax error" in message:  # Any statement but a SELECT is one, as a subquery.
            message += f" {NOT_ONE_SELECT}"
        raise DataError(f"data.query, on {options.database}: {message}") from None


def _execute(cursor: Any, sql: str) -> pa.RecordBatchReader:
    cursor.execute(sql)
    return cursor.fetch_record_batch()


def _compile(cursor: Any, sql: str) -> None:
    """Has the database check `sql` without running it. The cursor's own `adbc_prepare` fails with pyarrow 10."""
    statement = cursor.adbc_statement
    statement.set_sql_query(sql)
    statement.prepare()
    statement.get_parameter_schema()  # Only now does PostgreSQL's driver send it.


def _checked_subquery(cursor: Any, statement: str) -> tuple[str, list[str]]:
    """The statement in brackets, and the names of its columns. The database refuses it unless it is a SELECT."""
    subquery = f"({statement}\n)"  # It may end in a comment.
    _compile(cursor, f"SELECT * FROM {subquery} AS result")
    # Text such as `SELECT 1) UNION SELECT (2` is valid only in brackets. So it is compiled without them too.
    _compile(cursor, statement)
    return subquery, _execute(cursor, f"SELECT * FROM {subquery} AS result LIMIT 0").schema.names


def _fetch_from_sqlite(cursor: Any, query: str, path: str) -> int:
    """Writes a CSV, and returns its number of rows. As in a CSV, a column of SQLite's may mix numbers and text."""
    import pyarrow.csv

    subquery, names = _checked_subquery(cursor, sqlite_statement(query))
    cells = ", ".join(_SQLITE_CELL.format(identifier(name)) for name in names)
    # The driver takes each column's type from the first rows, so the header comes as a row of text.
    # SQLite calls a repeated name `id:1`, which becomes `id_1`.
    header = ", ".join(literal(re.sub(r":(\d+)$", r"_\1", name)) for name in names)
    batches = _execute(cursor, f"SELECT {header} UNION ALL SELECT {cells} FROM {subquery}")
    lines = 0
    write_options = pyarrow.csv.WriteOptions(include_header=False)
    with pyarrow.csv.CSVWriter(path, batches.schema, write_options=write_options) as file:
        for batch in batches:
            file.write_batch(batch)
            lines += len(batch)
    return lines - 1


def _fetch_from_postgresql(cursor: Any, query: str, path: str, memory_mb: int) -> int:
    """Writes a Parquet file, and returns its number of rows.

    Without ORDER BY, an update or a vacuum changes the order of the rows, so they are then sorted by their cells.
    """
    statement = postgresql_statement(query)
    subquery, names = _checked_subquery(cursor, statement)
    columns = [f"c{number}" for number in range(len(names))]
    source = f"{subquery} AS result({', '.join(columns)})"
    types = _postgresql_types(cursor, source, columns)
    folder = os.path.dirname(path)
    unsorted_path = os.path.join(folder, "fetched")
    _download(cursor, source, types, unsorted_path)

    with contextlib.closing(SqlEngine(folder, memory_mb)) as engine:
        selected = []
        for column, name in zip(columns, names, strict=True):
            value = column
            if types[column] == "numeric":
                value = f"{column}::{_numeric_type(engine, column, unsorted_path)}"
            selected.append(f"{value} AS {identifier(name)}")
        sql = f"SELECT {', '.join(selected)} FROM {scan([unsorted_path])}"
        if not has_outer_order_by(statement):
            sql += " ORDER BY ALL"
        _, rows = engine.write(sql, os.path.basename(path), group_rows(len(names)))
    os.remove(unsorted_path)
    return rows


def _postgresql_types(cursor: Any, source: str, columns: list[str]) -> dict[str, str]:
    """PostgreSQL's name for the type of each column. It asks about a row of nulls, so `source` gives no rows."""
    # `coalesce` gives a domain's base type.
    type_names = ", ".join(f"pg_typeof(coalesce({column}, NULL))::text" for column in columns)
    sql = f"SELECT {type_names} FROM (SELECT) one LEFT JOIN (SELECT * FROM {source} LIMIT 0) none ON true"
    result = _execute(cursor, sql).read_all()
    return {column: values[0].as_py() for column, values in zip(columns, result.columns, strict=True)}


def _download(cursor: Any, source: str, types: dict[str, str], path: str) -> None:
    """Streams the rows of `source` to a Parquet file, with each column in a type that Arrow and Parquet have."""
    import pyarrow.parquet

    selected = []
    for column, column_type in types.items():
        as_text = "{0}::text"
        if column_type.endswith("[]"):
            as_text = "{0}::text[]"
        selected.append(f"{_FETCH_BY_TYPE.get(column_type, as_text).format(column)} AS {column}")
    batches = _execute(cursor, f"SELECT {', '.join(selected)} FROM {source}")
    with pyarrow.parquet.ParquetWriter(path, batches.schema) as file:
        for batch in batches:
            file.write_batch(batch)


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
