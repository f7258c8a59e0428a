"""The keys of the `data` section that make the table with SQL."""

from pydantic import Field

from ...system.options import Options


class QueryOptions(Options):
    tables: dict[str, str] = Field({}, description="The tables of `query` by name, each a file, folder or glob.")
    query: str | None = Field(None, description="SQL whose result is the data.")
    database: str | None = Field(None, description="The URL of a SQLite or PostgreSQL database to run `query` on.")
