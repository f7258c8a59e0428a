"""What a run's record says of the query that made its table."""

from pydantic import JsonValue
from typing_extensions import TypedDict

RESULT_PREFIX = "_result"  # The start of the name under which what a database gave lies in the `Examples` artifact.


class TableFacts(TypedDict):
    rows: int
    columns: list[dict[str, JsonValue]]  # Each a `Column`, so that a new table is read as this one was.
    types: dict[str, str]  # DuckDB's, by column.


class QueryFacts(TypedDict, total=False):
    rows: int  # Of the result.
    main: str  # The table that `predict` replaces. A database has none.
    tables: dict[str, TableFacts]
