"""Rewrites a query so that a last column says which row of the main table each row of the result came from.

The main table is the first after FROM, followed through subqueries and WITH. Each SELECT on the way there passes the
row's number on, under a name of its own that its `*` leaves out.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass

from .engine import SqlBindError, SqlEngine
from .options import RESERVED_PREFIX
from .relaxation import Relaxer
from .syntax import PLAIN_DISTINCT, SqlNode, columns_in, ctes_in, is_grouped, parse_expression, walk

# The column of a numbered view that counts the table's rows from 0.
ROW_NUMBER = f"{RESERVED_PREFIX}row"
# The view that `trace` defines.
TRACED_VIEW = f"{RESERVED_PREFIX}traced"
# Window functions whose values depend on the order of tied rows.
_ORDER_DEPENDENT = ("WINDOW_ROW_NUMBER", "WINDOW_LAG", "WINDOW_LEAD", "WINDOW_NTILE")

# The WITH queries that a SELECT can see, the innermost last. Each comes with the list that holds it.
_Ctes = list[tuple[SqlNode, list[SqlNode]]]


class UntraceableError(Exception):
    """The result's rows do not each come from a row of one table. The message says what the query does."""


@dataclass(frozen=True)
class TracedQuery:
    """A rewritten query, and what the rewriting showed."""

    sql: str
    main: str  # The main table's name in lower case.
    is_ordered: bool  # By the user's ORDER BY.
    is_merged: bool  # Rows were grouped. The column has the first of their numbers, or for a prediction a list of all.

    def origin(self, list_function: str) -> str:
        """SQL for the number of a prediction's row. `list_function` takes it from the list that a group has."""
        if self.is_merged:
            return f"{list_function}(origin)"
        return "origin"


def numbered_view(table: str) -> str:
    """The name of the view that has a table's columns and `ROW_NUMBER`."""
    return f"{RESERVED_PREFIX}numbered_{table.lower()}"


def trace(engine: SqlEngine, tree: SqlNode, types: Collection[str], relaxer: Relaxer | None = None) -> TracedQuery:
    """Defines `TRACED_VIEW`: the query's own columns, which must have these `types`, and then the rows' numbers.

    A prediction gives a `relaxer`. `tree` is not changed.
    """
    tracer = _Tracer(engine, tree, relaxer)
    tree = copy.deepcopy(tree)
    tracer.add_row_number(tree, [], depth=1, counts_rows=False)
    if relaxer and relaxer.absent:
        # For a WITH query that it stores, DuckDB works out every column, and so the absent ones too.
        for cte in ctes_in(tree):
            cte["value"]["materialized"] = "CTE_MATERIALIZE_NEVER"
    try:
        sql = engine.to_sql(tree)
        traced_types = list(engine.create_view(TRACED_VIEW, sql).values())
    except SqlBindError:
        raise UntraceableError("sums up all rows") from None
    if traced_types[:-1] != list(types):
        raise UntraceableError("chooses columns by a pattern")
    return TracedQuery(sql, tracer.main, tracer.is_ordered, tracer.is_merged)


class _Tracer:
    """Rewrites, in place, each SELECT from the outermost down to the main table."""

    def __init__(self, engine: SqlEngine, tree: SqlNode, relaxer: Relaxer | None) -> None:
        self._engine = engine
        self._relaxer = relaxer  # Only a prediction has one.
        self._column_names = {name.lower() for (name,) in engine.run("SELECT column_name FROM duckdb_columns()")}
        self._column_names |= {node["alias"].lower() for node in walk(tree) if "class" in node}
        self.main = ""
        self.is_ordered = False
        self.is_merged = False

    def add_row_number(self, select: SqlNode, ctes: _Ctes, depth: int, counts_rows: bool) -> str:
        """Adds the row's number as the last column of a SELECT, and returns that column's name.

        `counts_rows` says that a window function or a GROUP BY further out takes this SELECT's rows.
        """
        if select["type"] != "SELECT_NODE":
            raise UntraceableError("stacks tables, as UNION does")
        clauses = [select["select_list"], select["where_clause"], select["qualify"]]
        expressions = list(walk(clauses, skips_subqueries=True))
        if any(node.get("class") == "POSITIONAL_REFERENCE" for node in expressions):
            raise UntraceableError("chooses columns by position")
        self._remove_distinct(select, counts_rows)

        windows = [node for node in expressions if node.get("class") == "WINDOW"]
        source, joins = _leftmost_source(select["from_table"])
        own_ctes = select["cte_map"]["map"]
        ctes = [*ctes, *((cte, own_ctes) for cte in own_ctes)]
        row_number = self._trace_source(source, ctes, depth, counts_rows or bool(windows) or is_grouped(select))
        self._hide_row_number(row_number, source["alias"].lower(), select, expressions)
        if is_grouped(select):
            row_number = self._aggregate(row_number)
            self.is_merged = True
            self.is_ordered = False
        elif not self.is_ordered:
            for window in filter(_depends_on_ties, windows):  # Tied rows then come in the table's order.
                window["orders"].append(self._ascending(row_number))

        name = f"{ROW_NUMBER}_{depth}"
        select["select_list"].append(parse_expression(self._engine, f"{row_number} AS {name}"))
        if self._relaxer:
            self._relaxer.relax(select, source, joins, is_outermost=depth == 1)
        self._break_order_ties(select, name)
        return name

    def _remove_distinct(self, select: SqlNode, counts_rows: bool) -> None:
        """In a prediction, equal rows each need their result. In training, a row's number would make them differ."""
        if PLAIN_DISTINCT not in select["modifiers"]:
            return
        if counts_rows or not self._relaxer:
            raise UntraceableError("merges rows with DISTINCT")
        select["modifiers"].remove(PLAIN_DISTINCT)

    def _trace_source(self, source: SqlNode, ctes: _Ctes, depth: int, counts_rows: bool) -> str:
        """Makes a subquery, WITH query or table give its rows' numbers, and returns that column's name."""
        if source["type"] == "SUBQUERY":
            return self.add_row_number(source["subquery"]["node"], ctes, depth + 1, counts_rows)
        if source["type"] != "BASE_TABLE":
            raise UntraceableError("does not start from a table")
        name = source["table_name"].lower()
        source["alias"] = source["alias"] or source["table_name"]
        for index, (cte, siblings) in reversed(list(enumerate(ctes))):
            if cte["key"].lower() == name:  # A copy is traced, since other parts of the query go on using the original.
                source["table_name"] = f"{RESERVED_PREFIX}step_{depth}"
                traced_cte = copy.deepcopy(cte) | {"key": source["table_name"]}
                siblings.insert(siblings.index(cte), traced_cte)
                return self.add_row_number(traced_cte["value"]["query"]["node"], ctes[:index], depth + 1, counts_rows)
        self.main = name
        source["table_name"] = numbered_view(name)
        return ROW_NUMBER

    def _hide_row_number(self, row_number: str, source_alias: str, select: SqlNode, expressions: list[SqlNode]) -> None:
        """Excludes the source's added column from each `*`. That cannot be done if the source is used as a value."""
        clauses = [clause for key, clause in select.items() if key != "cte_map"]
        if source_alias not in self._column_names and (source_alias,) in columns_in(clauses):
            raise UntraceableError("takes whole rows as values")
        for node in expressions:
            is_star = node.get("class") == "STAR" and not node["expr"]
            if is_star and node["relation_name"].lower() in ("", source_alias):
                node["exclude_list"].append(row_number)

    def _aggregate(self, row_number: str) -> str:
        """SQL for a group's row number: in training the first of its rows', and for a prediction a list of all."""
        if not self._relaxer:
            return f"min({row_number})"
        if self.is_merged:  # They are lists already.
            return f"flatten(list({row_number}))"
        return f"list(DISTINCT {row_number})"

    def _break_order_ties(self, select: SqlNode, row_number: str) -> None:
        """Adds the row's number to the SELECT's ORDER BY, if it has one."""
        for modifier in select["modifiers"]:
            if modifier["type"] != "ORDER_MODIFIER":
                continue
            self.is_ordered = True
            orders = modifier["orders"]
            if orders[0]["expression"]["class"] != "STAR":  # ORDER BY ALL has it already.
                orders.append(self._ascending(row_number))

    def _ascending(self, column: str) -> SqlNode:
        return {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": parse_expression(self._engine, column)}


def _depends_on_ties(window: SqlNode) -> bool:
    """Whether a window function's values depend on the order of tied rows, as with `lag` or a ROWS frame."""
    return window["type"] in _ORDER_DEPENDENT or window["start"].endswith("_ROWS") or window["end"].endswith("_ROWS")


def _leftmost_source(source: SqlNode) -> tuple[SqlNode, list[SqlNode]]:
    """The source whose rows the joins around it extend, and those joins."""
    joins = []
    while source["type"] == "JOIN":
        joins.append(source)
        if source["join_type"] == "RIGHT":
            source = source["right"]
        else:
            source = source["left"]
    return source, joins
