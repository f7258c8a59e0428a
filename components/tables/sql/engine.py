"""A DuckDB that gives the same result every time, and reaches nothing but one scratch folder."""

import glob
import json
import os
import re
from collections.abc import Sequence
from typing import Any

import duckdb

from ...system.errors import ConfigError, DataError, MachineError

POSITION = "(file_index::BIGINT << 40) + file_row_number"  # Orders the rows of `scan`.
_GROUP_CELLS, _GROUP_BYTES, _VECTOR = 1 << 21, 16 << 20, 2048
_ROOMY_MB = 1024  # Writing a row group takes about six times its size, so with less memory groups are smaller.
# Parquet has no such types, or they would come back as bytes.
_STORED = {"INTERVAL": "epoch({})", "UUID": "{}::VARCHAR", "BIT": "{}::VARCHAR", "BIGNUM": "{}::DOUBLE"}


class SqlBindError(ConfigError):
    """SQL that is refused before it reads a row."""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def scan(paths: Sequence[str]) -> str:
    return f"read_parquet([{', '.join(literal(glob.escape(path)) for path in paths)}], hive_partitioning = false)"


def stored(column: str, kind: str) -> str:
    """The expression for a column of the type `kind` that keeps its meaning in Parquet."""
    return _STORED.get(kind, "{}").format(column)


def group_rows(columns: int, row_bytes: float = 1) -> int:
    """The rows of a Parquet row group, which is held in memory whole."""
    return max(1, int(min(_GROUP_CELLS / columns, _GROUP_BYTES / max(row_bytes, 1), 1 << 17)) // _VECTOR) * _VECTOR


class SqlEngine:
    """It has one thread and a stated memory limit, whatever the machine.

    With more threads, ties in windows, `any_value`, `LIMIT`, the order of groups and the last bits of sums all vary.
    """

    def __init__(self, folder: str, memory_mb: int) -> None:
        self.folder, self._memory_mb = folder, memory_mb
        settings: dict[str, Any] = {"threads": 1, "memory_limit": f"{memory_mb}MB"}
        settings |= dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False)
        settings |= {"temp_directory": os.path.join(folder, "spilled"), "enable_external_file_cache": False}
        self._connection = duckdb.connect(config=settings)
        allowed = f"[{literal(folder)}, {literal(glob.escape(folder))}]"  # A path that is read is taken for a glob.
        self.run(
            "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET enable_progress_bar = false;"
            f"SET python_enable_replacements = false; SET allowed_directories = {allowed};"
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        try:
            return self._connection.execute(sql).fetchall()
        except duckdb.OutOfMemoryException as error:
            if "max_temp_directory_size" in str(error):
                raise MachineError(f"data.query filled the disk that holds {self.folder}. Free some space.") from None
            raise MachineError(
                f"data.query needs more than {self._memory_mb:,} MB for work that cannot go to the disk. "
                "Raise data.query_memory_mb."
            ) from None
        except duckdb.IOException as error:
            raise MachineError(f"data.query: {_sentence(error)}") from None
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            raise SqlBindError(f"data.query: {_sentence(error)}") from None
        except duckdb.ConversionException as error:
            remedy = "Use TRY_CAST, or give a join's keys one type in data.columns."
            raise DataError(f"data.query: {_sentence(error)} {remedy}") from None
        except duckdb.Error as error:
            raise DataError(f"data.query: {_sentence(error)}") from None
        except RuntimeError as error:
            raise error.__cause__ if isinstance(error.__cause__, KeyboardInterrupt) else error from None

    def one(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    def define(self, name: str, sql: str) -> dict[str, str]:
        """Makes a view, and returns its types by column. A name that comes twice gets a number."""
        self.run(f"CREATE OR REPLACE VIEW {identifier(name)} AS {sql}")
        return {column: kind for column, kind, *_ in self.run(f"DESCRIBE {identifier(name)}")}

    def write(self, sql: str, name: str, rows_per_group: int) -> tuple[str, int]:
        """Returns the path of the Parquet file, and its rows."""
        path = os.path.join(self.folder, name)
        rows_per_group = max(_VECTOR, rows_per_group * min(self._memory_mb, _ROOMY_MB) // _ROOMY_MB)
        self.run("SELECT setseed(0)")
        return path, self.one(f"COPY ({sql}) TO {literal(path)} (FORMAT parquet, ROW_GROUP_SIZE {rows_per_group})")

    def write_sorted(self, cells: str, path: str, name: str, rows_per_group: int) -> str:
        """Writes `cells` of the file at `path`, called `own`, by its column `origin`. Tied rows keep their order.

        DuckDB's sort holds 122,880 rows in memory however wide they are, so wide ones are sorted a range at a time.
        """

        def part(condition: str, name: str) -> str:
            sql = (
                f"SELECT {cells} FROM {scan([path])} AS own WHERE {condition} ORDER BY own.origin, own.file_row_number"
            )
            return self.write(sql, name, rows_per_group)[0]

        if (step := 8 * rows_per_group * self._memory_mb // _ROOMY_MB) >= 122_880:
            return part("true", name)
        starts = range(0, self.one(f"SELECT coalesce(max(origin), 0) + 1 FROM {scan([path])}"), step)
        ranges = [*(f"own.origin BETWEEN {start} AND {start + step - 1}" for start in starts), "own.origin IS NULL"]
        parts = [part(condition, f"{name}-{at}") for at, condition in enumerate(ranges)]
        return self.write(f"SELECT * FROM {scan(parts)}", name, rows_per_group)[0]

    def parse(self, sql: str) -> Any:
        return json.loads(self.one(f"SELECT json_serialize_sql({literal(sql)})"))

    def spell(self, node: Any) -> str:
        """The SQL of a query's parse tree."""
        statements = json.dumps({"error": False, "statements": [{"node": node, "named_param_map": []}]})
        return self.one(f"SELECT json_deserialize_sql({literal(statements)})")


def _sentence(error: duckdb.Error) -> str:
    """Without the excerpt, which is of the SQL as it was rewritten."""
    text = re.sub(r"^[\w ]+ Error: ", "", str(error)).partition("\n\nLINE ")[0]
    return " ".join(text.split())[:600].rstrip(".!") + "."
