"""What a run keeps of the query that made its table."""

import sys

from pydantic import JsonValue
from typing_extensions import NotRequired, TypedDict

# The file in the `Examples` artifact that holds a database's result.
RESULT_PREFIX = "_result"
RESULT_FILE = f"{RESULT_PREFIX}.parquet"
# The `data.max_expansion` with which a result is read. A join's rows may rightly repeat a text any number of times.
ANY_EXPANSION = sys.maxsize


class TableFacts(TypedDict):
    """One of `data.tables`, as training read it."""

    rows: int
    columns: list[dict[str, JsonValue]]  # Each a `ColumnFormat`, so that a new table is read as this one was.
    types: dict[str, str]  # DuckDB's, by column.
    ranges: NotRequired[dict[str, list[float]]]  # The least and the greatest, of the numbers that the query names.
    keys: NotRequired[dict[str, JsonValue]]  # By column, the `ColumnOptions` that make a key read as other tables'.


class QueryFacts(TypedDict, total=False):
    """A query on a database has only `rows`."""

    rows: int  # Of the result.
    main: str  # The table that `predict` replaces.
    tables: dict[str, TableFacts]
