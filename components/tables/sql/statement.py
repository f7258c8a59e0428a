"""Finds where the one statement of a `data.query` for a database ends, so that it can be used as a subquery.

Libraries do the tokenizing. Nothing here keeps a query from writing: the read-only connection in `database` does.
"""

import re
import sqlite3

import duckdb

from ...system.errors import ConfigError
from .syntax import NOT_ONE_SELECT


def sqlite_statement(query: str) -> str:
    """The query up to the semicolon that ends it. Raises `ConfigError` if anything but comments follows.

    The driver would run the first statement, and ignore any others without a word.
    """
    semicolons = [index for index, character in enumerate(query) if character == ";"]
    ends = [index for index in semicolons if sqlite3.complete_statement(query[: index + 1])]
    if not ends:
        return query
    # Text is complete if its last token is a semicolon. So this finds a token between two ends, or after the last.
    if not all(sqlite3.complete_statement(query[:end]) for end in [*ends[1:], len(query)]):
        raise ConfigError(NOT_ONE_SELECT)
    return query[: ends[0]]


def postgresql_statement(query: str) -> str:
    """The query up to the semicolon that ends it. Raises `ConfigError` if anything but comments follows."""
    offsets, tokens = _postgresql_tokens(query)
    if b";" not in tokens:
        return query
    end = tokens.index(b";")
    if set(tokens[end:]) != {b";"}:
        raise ConfigError(NOT_ONE_SELECT)
    return query.encode()[: offsets[end]].decode()


def outer_order_by(query: str) -> tuple[bool, str]:
    """Whether a PostgreSQL query has an ORDER BY outside all brackets, and the query without it, if it has no LIMIT."""
    offsets, tokens = _postgresql_tokens(query)
    depth = 0
    for index, token in enumerate(tokens):
        depth += {b"(": 1, b")": -1}.get(token, 0)
        if depth == 0 and tokens[index : index + 2] == [b"order", b"by"]:
            if {b"limit", b"fetch"}.intersection(tokens[index:]):
                return True, query
            return True, query.encode()[: offsets[index]].decode()
    return False, query


def _postgresql_tokens(query: str) -> tuple[list[int], list[bytes]]:
    """Each token's offset in UTF-8, and its text if it is a keyword (in lower case) or an operator (its first byte).

    DuckDB's scanner is PostgreSQL's, so it knows comments and all the ways to quote.
    """
    # It stops at the prefix of a Unicode literal, such as U&'x', which changes nothing about where the literal ends.
    query = query.replace("U&", "  ").replace("u&", "  ")
    data = query.encode().lower()
    offsets = []
    tokens = []
    for offset, token_type in duckdb.tokenize(query):
        text = b""
        if token_type == duckdb.token_type.operator:
            text = data[offset : offset + 1]
        elif token_type == duckdb.token_type.keyword:
            text = re.split(rb"\W", data[offset:], maxsplit=1)[0]
        offsets.append(offset)
        tokens.append(text)
    return offsets, tokens
