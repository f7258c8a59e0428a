"""A DuckDB that gives the same result every time, and reaches nothing but one scratch folder."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...system.errors import ConfigError, DataError, MachineError
from ...system.events import Progress
from ..arrow.parts import TYPED_KEY
from .progress import reporting

# Limits on a Parquet row group, which is held in memory whole.
_GROUP_CELLS = 1 << 21
_GROUP_BYTES = 16 << 20
_GROUP_ROWS = 1 << 17
# DuckDB works on this many rows at a time, so a row group is a multiple of it.
_VECTOR_ROWS = 2048
# Writing a row group takes about six times its size, so with less memory than this the groups are smaller.
FULL_GROUP_MEMORY_MB = 1024


class SqlBindError(ConfigError):
    """SQL that is refused before it reads a row."""


def identifier(name: str) -> str:
    """`name`, quoted as the name of a table or a column."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text`, quoted as a string."""
    return "'" + text.replace("'", "''") + "'"


def scan(paths: Iterable[str]) -> str:
    """SQL for a FROM clause that reads these Parquet files in order."""
    files = ", ".join(literal(glob.escape(path)) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false)"


def cell_names(columns: Iterable[str]) -> dict[str, str]:
    """For each column, its name in scratch files: c0, c1 and so on, since some names are special to DuckDB."""
    return {column: f"c{number}" for number, column in enumerate(columns)}


def select_list(expressions: Mapping[str, str]) -> str:
    """SQL that selects each expression under its key."""
    return ", ".join(f"{expression} AS {identifier(name)}" for name, expression in expressions.items())


def unique_names(names: Iterable[str]) -> list[str]:
    """The names, of which one that comes again gets a number: `id`, `id_1`. Those that differ in letter case stay."""
    unique: dict[str, None] = {}
    for name in names:
        numbered = name
        number = 0
        while numbered in unique:
            number += 1
            numbered = f"{name}_{number}"
        unique[numbered] = None
    return list(unique)


def group_rows(columns: int, row_bytes: float = 1) -> int:
    """How many rows a Parquet row group gets: as many whole vectors as the limits allow, and at least one."""
    rows = int(min(_GROUP_CELLS / columns, _GROUP_BYTES / max(row_bytes, 1), _GROUP_ROWS))
    return max(1, rows // _VECTOR_ROWS) * _VECTOR_ROWS


class SqlEngine:
    """A DuckDB connection with one thread and a stated memory limit, whatever the machine.

    With more threads, ties in windows, `any_value`, `LIMIT`, the order of groups and the last bits of sums all vary.
    """

    def __init__(self, folder: str, memory_mb: int) -> None:
        self.folder = folder
        self.memory_mb = memory_mb
        settings: dict[str, Any] = {
            "threads": 1,
            "memory_limit": f"{memory_mb}MB",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": os.path.join(folder, "spilled"),
            "enable_external_file_cache": False,
        }
        self._connection = duckdb.connect(config=settings)
        allowed = f"[{literal(folder)}, {literal(glob.escape(folder))}]"  # A path that is read is taken for a glob.
        with contextlib.suppress(DataError):  # It is refused in a notebook that lacks ipywidgets.
            self.run("SET enable_progress_bar_print = false; SET enable_progress_bar = true; SET progress_bar_time = 0")
        self.run(
            "SET TimeZone = 'UTC'; SET Calendar = 'gregorian';"
            f"SET python_enable_replacements = false; SET allowed_directories = {allowed};"
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """All the rows of the result. DuckDB's errors become Rowmill's."""
        try:
            return self._connection.execute(sql).fetchall()
        except duckdb.OutOfMemoryException as error:
            if "max_temp_directory_size" in str(error):
                raise MachineError(f"data.query filled the disk that holds {self.folder}. Free some space.") from None
            raise MachineError(
                f"data.query needs more than {self.memory_mb:,} MB for work that cannot go to the disk. "
                "Raise data.query_memory_mb."
            ) from None
        except duckdb.IOException as error:
            raise MachineError(_message(error)) from None
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            raise SqlBindError(_message(error)) from None
        except duckdb.ConversionException as error:
            remedy = "Use TRY_CAST, or set the column's type in data.columns."
            raise DataError(f"{_message(error)} {remedy}") from None
        except duckdb.Error as error:
            raise DataError(_message(error)) from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps a Ctrl-C.
                raise error.__cause__ from None
            raise

    def showing_progress(self, action: str) -> contextlib.AbstractContextManager[None]:
        """While it is open, a statement that takes long reports the share of its work that is done."""
        return reporting(lambda: Progress(action, max(self._connection.query_progress(), 0), 100, ""))

    def scalar(self, sql: str) -> Any:
        """The first value of the first row."""
        return self.run(sql)[0][0]

    def create_view(self, name: str, sql: str) -> dict[str, str]:
        """Makes or replaces a view, and returns its types by column. A name that comes twice gets a number."""
        self.run(f"CREATE OR REPLACE VIEW {identifier(name)} AS {sql}")
        return {column: column_type for column, column_type, *_ in self.run(f"DESCRIBE {identifier(name)}")}

    def write(self, sql: str, name: str, rows_per_group: int, columns: Sequence[str] = ()) -> tuple[str, int]:
        """Writes the result to a Parquet file `name` in the folder. Returns its path and its number of rows.

        `columns` are the result's names, if they are the user's and so may differ only in letter case.
        """
        path = os.path.join(self.folder, name)
        memory_mb = min(self.memory_mb, FULL_GROUP_MEMORY_MB)
        rows_per_group = max(_VECTOR_ROWS, rows_per_group * memory_mb // FULL_GROUP_MEMORY_MB)
        self.run("SELECT setseed(0)")
        settings = f"FORMAT parquet, ROW_GROUP_SIZE {rows_per_group}, KV_METADATA {{{literal(TYPED_KEY.decode())}: ''}}"
        rows = self.scalar(f"COPY ({sql}) TO {literal(path)} ({settings})")
        if len({column.lower() for column in columns}) < len(columns):
            _restore_names(path, columns)
        return path, rows

    def parse(self, sql: str) -> Any:
        """DuckDB's JSON for the SQL: its `statements` as parse trees, or its `error`."""
        return json.loads(self.scalar(f"SELECT json_serialize_sql({literal(sql)})"))

    def to_sql(self, node: Any) -> str:
        """The SQL of a query's parse tree."""
        statements = json.dumps({"error": False, "statements": [{"node": node, "named_param_map": []}]})
        return self.scalar(f"SELECT json_deserialize_sql({literal(statements)})")


def _restore_names(path: str, names: Sequence[str]) -> None:
    """DuckDB writes the column `a` after `A` as `a_1`."""
    with pa.OSFile(path) as source:
        file = pq.ParquetFile(source)
        schema = pa.schema(zip(names, file.schema_arrow.types, strict=True), {TYPED_KEY: ""})
        with pq.ParquetWriter(f"{path}-renamed", schema) as writer:
            for group in range(file.num_row_groups):
                writer.write_table(pa.table(file.read_row_group(group).columns, schema=schema))
    os.replace(f"{path}-renamed", path)


def _message(error: duckdb.Error) -> str:
    """DuckDB's words without its excerpt, which is of the SQL as it was rewritten."""
    text = re.sub(r"^[\w ]+ Error: ", "", str(error)).partition("\n\nLINE ")[0]
    return "data.query: " + " ".join(text.split())[:600].rstrip(".!") + "."
