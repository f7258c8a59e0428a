"""Runs a query on SQLite or PostgreSQL through ADBC, read-only, and streams its result to a file."""

import contextlib
import os
import re
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from ...system import events
from ...system.errors import ConfigError, DataError
from .engine import SqlEngine, group_rows, identifier, scan
from .facts import RESULT_PREFIX
from .options import QueryOptions

# Of the CSV that holds SQLite's result.
_LAYOUT = {"encoding": "utf-8", "delimiter": ",", "quote": '"', "escape": "none", "comment": "none", "header": True}
_LAYOUT |= {"skip_lines": 0, "skip_footer": 0, "pad_rows": False}
# With three decimals, a point could pass for a thousands separator.
_SQLITE_REAL = "quote({0}) || CASE WHEN quote({0}) GLOB '*.[0-9][0-9][0-9]' THEN '0' ELSE '' END"
_SQLITE_CELL = (
    "CASE typeof({0}) WHEN 'real' THEN " + _SQLITE_REAL + " WHEN 'blob' THEN hex({0}) ELSE CAST({0} AS TEXT) END"
)
_PLAIN = ("boolean", "smallint", "integer", "bigint", "real", "double precision", "text")
_FINITE = "CASE WHEN isfinite({0}) THEN {0} END"
# By PostgreSQL's type, how to fetch it. Any other comes as its text.
_FETCHED = {
    **{kind + suffix: "{0}" for kind in _PLAIN for suffix in ("", "[]")},
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _FINITE),
    **dict.fromkeys(("bytea", "time without time zone"), "{0}"),
    "time with time zone": "({0} AT TIME ZONE 'UTC')::time",
    "interval": "extract(epoch FROM {0})::float8",
    "numeric[]": "{0}::float8[]",
    "money": "{0}::numeric::float8",
}
# Parallel workers, and scans that join another in its course, would change the order of rows and of sums.
_SESSION = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL max_parallel_workers_per_gather = 0",
    "SET LOCAL synchronize_seqscans = off",
)
_INERT = re.compile(r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1""", re.DOTALL)


def result_name(options: QueryOptions) -> str:
    return RESULT_PREFIX + (".csv" if options.sqlite_file else ".parquet")


def result_read_options(options: QueryOptions, path: str) -> dict[str, Any]:
    """The keys of `data` with which the stored result at `path` takes the database's place."""
    return {"path": path, "database": None, "query": None, **(_LAYOUT if options.sqlite_file else {})}


def fetch_result(options: QueryOptions, folder: str) -> tuple[str, int]:
    """Returns the path of the result, in the local `folder`, and its rows. The same rows give the same bytes."""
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
    query, path = _one_select(options.query or ""), os.path.join(folder, result_name(options))
    address = f"file:{quote(options.sqlite_file)}?mode=ro" if options.sqlite_file else options.database
    events.emit(events.Progress("Querying", 0, 0, ""))
    try:
        connection = driver.connect(address)
    except manager.Error as error:
        remedy = "Check the path." if options.sqlite_file else "Check the URL, and the password in $PGPASSWORD."
        raise ConfigError(f"data.database: {_sentence(error)} {remedy}") from None
    try:
        with contextlib.closing(connection), contextlib.closing(connection.cursor()) as cursor:
            if options.sqlite_file:
                rows = _from_sqlite(cursor, query, path)
            else:
                rows = _from_postgresql(cursor, query, path, options.query_memory_mb)
    except (manager.Error, pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # It is this machine's.
            raise
        raise DataError(f"data.query, on {options.database}: {_sentence(error)}") from None
    if not rows:
        raise DataError(f"data.query gives no rows on {options.database}. Check its conditions.")
    return path, rows


def _outermost(query: str) -> str:
    """With blanks in place of comments, and `_` in place of what is in quotes or brackets."""
    text = _INERT.sub(lambda found: (" " if found[0][0] in "-/" else "_") * len(found[0]), query)
    while (shallower := re.sub(r"\([^()]*\)", lambda found: "_" * len(found[0]), text)) != text:
        text = shallower
    return text


def _one_select(query: str) -> str:
    """In brackets, within which a database takes nothing but a SELECT."""
    text = re.sub(r"[\s;]+$", "", _outermost(query))
    if re.search(r"[()]", text):
        raise ConfigError("data.query has a bracket that is not matched. Mend the SQL.")
    if ";" in text or not re.match(r"(?i)\s*(select|with|values|table|_)", text):
        raise ConfigError("data.query should be one SELECT. Write steps that come before it with WITH.")
    return f"({query[: len(text)]}\n)"


def _batches(cursor: Any, sql: str) -> pa.RecordBatchReader:
    cursor.execute(sql)
    return cursor.fetch_record_batch()


def _from_sqlite(cursor: Any, query: str, path: str) -> int:
    """A column of SQLite's may hold any mix of numbers and text, dates included. So does a CSV's."""
    import pyarrow.csv

    _batches(cursor, "PRAGMA busy_timeout = 30000").read_all()  # A writer may hold the file for a moment.
    names = _batches(cursor, f"SELECT * FROM {query} LIMIT 0").schema.names
    cells = ", ".join(_SQLITE_CELL.format(identifier(name)) for name in names)
    # The driver takes each column's type from the first rows, so the header comes as a row of text.
    header = ", ".join("'" + re.sub(r":(\d+)$", r"_\1", name).replace("'", "''") + "'" for name in names)
    batches, rows = _batches(cursor, f"SELECT {header} UNION ALL SELECT {cells} FROM {query}"), -1
    with pyarrow.csv.CSVWriter(
        path, batches.schema, write_options=pyarrow.csv.WriteOptions(include_header=False)
    ) as file:
        for batch in batches:
            file.write_batch(batch)
            rows += len(batch)
    return rows


def _from_postgresql(cursor: Any, query: str, path: str, memory_mb: int) -> int:
    """Without ORDER BY, an update or a vacuum changes the order of the rows, so they are sorted by their cells."""
    import pyarrow.parquet

    for setting in _SESSION:
        cursor.execute(setting)
    names = _batches(cursor, f"SELECT * FROM {query} AS result LIMIT 0").schema.names
    columns = [f"c{at}" for at in range(len(names))]
    result = f"{query} AS result({', '.join(columns)})"
    asked = ", ".join(f"pg_typeof(coalesce({column}, NULL))::text" for column in columns)  # That opens a domain.
    typed = f"SELECT {asked} FROM (SELECT) one LEFT JOIN (SELECT * FROM {result} LIMIT 0) none ON true"
    kinds = dict(zip(columns, (one[0].as_py() for one in _batches(cursor, typed).read_all().columns), strict=True))
    cells = [
        _FETCHED.get(kind, "{0}::text[]" if kind.endswith("[]") else "{0}::text").format(column) + f" AS {column}"
        for column, kind in kinds.items()
    ]
    batches, folder = _batches(cursor, f"SELECT {', '.join(cells)} FROM {result}"), os.path.dirname(path)
    with pyarrow.parquet.ParquetWriter(fetched := os.path.join(folder, "fetched"), batches.schema) as file:
        for batch in batches:
            file.write_batch(batch)
    order = "" if re.search(r"(?i)\border\s+by\b", _outermost(query[1:-1])) else "ORDER BY ALL"
    with contextlib.closing(SqlEngine(folder, memory_mb)) as engine:
        cells = [_number(engine, column, fetched) if kind == "numeric" else column for column, kind in kinds.items()]
        named = ", ".join(f"{cell} AS {identifier(name)}" for cell, name in zip(cells, names, strict=True))
        sql = f"SELECT {named} FROM {scan([fetched])} {order}"
        rows = engine.write(sql, os.path.basename(path), group_rows(len(names)))[1]
    os.remove(fetched)
    return rows


def _number(engine: SqlEngine, column: str, path: str) -> str:
    """A NUMERIC comes as text. If none has a point they are integers, or codes that would lose digits as floats."""
    facts = f"bool_and(regexp_full_match({column}, '-?[0-9]+')), count({column}) = count(try_cast({column} AS BIGINT))"
    are_whole, do_fit = engine.run(f"SELECT {facts} FROM {scan([path])}")[0]
    return f"{column}::{'DOUBLE' if not are_whole else 'BIGINT' if do_fit else 'VARCHAR'}"


def _sentence(error: Exception) -> str:
    """The database's own words, without the driver's and without the SQL as it was wrapped."""
    text = re.split(r"\n(LINE \d|query:|Query was:)", str(error))[0]
    hint = re.search(r"\nHINT: +(.*)", str(error).removeprefix(text))
    text = re.sub(r"^([A-Z_]+: )?(\[\w+\] )?((Failed to \w+ query|Execution error \S+): )?(ERROR: +)?", "", text)
    return " ".join(text.split())[:600].rstrip(".") + "." + (f" {hint[1]}" if hint else "")
