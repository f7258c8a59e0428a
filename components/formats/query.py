"""What a run's record says of the query that made its table."""

from pydantic import JsonValue
from typing_extensions import TypedDict

RESULT = "result.parquet"  # What a database gave. It lies in the `Examples` artifact, beside the splits.


class TableFacts(TypedDict):
    rows: int
    columns: list[dict[str, JsonValue]]  # Each a `Column`, so that a new table is read as this one was.


class QueryFacts(TypedDict, total=False):
    rows: int  # Of the result.
    main: str  # The table that `predict` replaces. A database has none.
    tables: dict[str, TableFacts]
