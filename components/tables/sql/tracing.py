"""Rewrites a query so that a last column says which row of the main table each row of the result came from.

The main table is the first after FROM, followed through subqueries and WITH. Each SELECT on the way there passes the
row's number on, under a name of its own that its `*` leaves out.
"""

import copy
import enum
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .engine import SqlBindError, SqlEngine
from .options import RESERVED_PREFIX
from .syntax import SqlNode, all_of, columns_in, conjuncts, expression, is_grouped, relates_tables, tables_in, walk

ROW = f"{RESERVED_PREFIX}row"
_COUNTING = ("WINDOW_ROW_NUMBER", "WINDOW_LAG", "WINDOW_LEAD", "WINDOW_NTILE")
_Scopes = list[tuple[list[SqlNode], int | None]]  # Lists of WITH queries, each with how many of them are in sight.


class Untraceable(Exception):
    """The result's rows do not each come from a row of one table. The message says what the query does."""


class Leniency(enum.IntEnum):
    """What a prediction leaves out of the query, so as to reach rows that it drops. Each includes the ones before."""

    AS_WRITTEN = 0
    EMPTY_LABELS = 1  # A condition on a label passes where it is empty. It still filters the rows that lags come from.
    LABELS = 2  # Conditions on a label, LIMIT and samples.
    FILTERS = 3  # The rest of WHERE and HAVING. Inner joins keep the rows that have no match.
    QUALIFY = 4  # It comes last, as it often picks one match among several.


@dataclass(frozen=True)
class Relaxation:
    leniency: Leniency
    labels: Collection[str]  # In lower case, as are the next.
    absent: Collection[str]  # Columns that the new table lacks. A condition on one is always left out.
    lacking: Collection[
        str
    ]  # The tables that may lack those or the labels. The others' columns of such names are sound.


@dataclass(frozen=True)
class TracedQuery:
    sql: str
    main: str  # In lower case.
    is_ordered: bool  # By the user's ORDER BY.
    is_merged: bool  # Rows were grouped. The column has the first of their numbers, or for a prediction a list of all.


def numbered(table: str) -> str:
    """The name of the view that has a table's columns and `ROW`."""
    return f"{RESERVED_PREFIX}numbered_{table.lower()}"


def trace(
    engine: SqlEngine, tree: SqlNode, types: Collection[str], view: str, asking: Relaxation | None = None
) -> TracedQuery:
    """Defines `view`, which has columns of the query's own `types`, and then the rows' numbers."""
    tracer = _Tracer(engine, tree, asking)
    tracer.select(tree := copy.deepcopy(tree), [], 1, False)
    # Around a WITH query that it stores, DuckDB works out every column, and so the absent ones too.
    for step in _steps(tree) if asking and asking.absent else ():
        step["value"]["materialized"] = "CTE_MATERIALIZE_NEVER"
    try:
        found = list(engine.define(view, sql := engine.spell(tree)).values())
    except SqlBindError:
        raise Untraceable("sums up all rows") from None
    if found[:-1] != list(types):
        raise Untraceable("chooses columns by a pattern")
    return TracedQuery(sql, tracer.main, tracer.is_ordered, tracer.is_merged)


def _steps(tree: SqlNode) -> list[SqlNode]:
    """All the WITH queries."""
    return [one for node in walk(tree) if "cte_map" in node for one in node["cte_map"]["map"]]


class _Tracer:
    def __init__(self, engine: SqlEngine, tree: SqlNode, asking: Relaxation | None) -> None:
        self._engine, self._asking, self._lacking = engine, asking, set(asking.lacking if asking else ())
        steps = _steps(tree)
        for step in steps * len(steps):
            self._lacking |= {step["key"].lower()} if tables_in(step, self._lacking) else set()
        self._columns = {name.lower() for (name,) in engine.run("SELECT column_name FROM duckdb_columns()")}
        self._columns |= {node["alias"].lower() for node in walk(tree) if "class" in node}
        self.main, self.is_ordered, self.is_merged = "", False, False

    def select(self, node: SqlNode, scopes: _Scopes, depth: int, is_counted: bool) -> str:
        """Adds the column, and returns its name. With `is_counted`, a window or a group takes these rows."""
        if node["type"] != "SELECT_NODE":
            raise Untraceable("stacks tables, as UNION does")
        expressions = list(walk([node["select_list"], node["where_clause"], node["qualify"]], own=True))
        if any(one.get("class") == "POSITIONAL_REFERENCE" for one in expressions):
            raise Untraceable("chooses columns by position")
        self._without_distinct(node, is_counted)
        windows = [one for one in expressions if one.get("class") == "WINDOW"]
        source, joins = _leftmost(node["from_table"])
        scopes = [*scopes, (node["cte_map"]["map"], None)]
        row = self._source(source, scopes, depth, is_counted or bool(windows) or is_grouped(node))
        if (alias := source["alias"].lower()) not in self._columns and (alias,) in columns_in(expressions):
            raise Untraceable("takes whole rows as values")
        for star in (one for one in expressions if one.get("class") == "STAR" and not one["expr"]):
            if star["relation_name"].lower() in ("", source["alias"].lower()):
                star["exclude_list"].append(row)
        if is_grouped(node):
            gathered = f"flatten(list({row}))" if self.is_merged else f"list(DISTINCT {row})"
            row, self.is_merged, self.is_ordered = gathered if self._asking else f"min({row})", True, False
        elif not self.is_ordered:
            for window in windows:  # Where the order of tied rows shows, it is the table's.
                if window["type"] in _COUNTING or window["start"].endswith("_ROWS") or window["end"].endswith("_ROWS"):
                    window["orders"].append(self._ordering(row))
        node["select_list"].append(expression(self._engine, f"{row} AS {ROW}_{depth}"))
        if self._asking:
            self._relax(node, [source, *joins], self._asking, depth == 1)
        for orders in (one["orders"] for one in node["modifiers"] if one["type"] == "ORDER_MODIFIER"):
            self.is_ordered = True
            if orders[0]["expression"]["class"] != "STAR":  # ORDER BY ALL has it already.
                orders.append(self._ordering(f"{ROW}_{depth}"))
        return f"{ROW}_{depth}"

    def _ordering(self, column: str) -> SqlNode:
        return {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": expression(self._engine, column)}

    def _without_distinct(self, node: SqlNode, is_counted: bool) -> None:
        """Rows that are alike each want their answer. In training, a number would make them differ."""
        if (plain := {"type": "DISTINCT_MODIFIER", "distinct_on_targets": []}) in node["modifiers"]:
            if is_counted or not self._asking:
                raise Untraceable("merges rows with DISTINCT")
            node["modifiers"].remove(plain)

    def _source(self, source: SqlNode, scopes: _Scopes, depth: int, is_counted: bool) -> str:
        if source["type"] == "SUBQUERY":
            return self.select(source["subquery"]["node"], scopes, depth + 1, is_counted)
        if source["type"] != "BASE_TABLE":
            raise Untraceable("does not start from a table")
        name, source["alias"] = source["table_name"].lower(), source["alias"] or source["table_name"]
        for level, (queries, seen) in reversed(list(enumerate(scopes))):
            for at, query in enumerate(queries[:seen]):
                if query["key"].lower() == name:  # Other parts of the query go on using the original.
                    source["table_name"] = f"{RESERVED_PREFIX}step_{depth}"
                    queries.insert(at, own := copy.deepcopy(query) | {"key": source["table_name"]})
                    return self.select(
                        own["value"]["query"]["node"], [*scopes[:level], (queries, at)], depth + 1, is_counted
                    )
        self.main, source["table_name"] = name, numbered(name)
        return ROW

    def _relax(self, node: SqlNode, sources: list[SqlNode], asking: Relaxation, is_outermost: bool) -> None:
        leniency, joins = asking.leniency, sources[1:]
        unknown = {*asking.absent, *(asking.labels if leniency >= Leniency.LABELS else ())}
        sides = (one for join in joins for one in (join["left"], join["right"]) if one is not sources[0])
        sound = {
            (one["alias"] or one.get("table_name", "")).lower() for one in sides if not tables_in(one, self._lacking)
        }
        is_crossed = any(not one["using_columns"] and not columns_in(one["condition"]) for one in joins)

        def among(names: Collection[str], column: Sequence[str]) -> bool:
            return column[-1].lower() in names and not (column[1:] and column[0].lower() in sound)

        def stays(condition: SqlNode, until: Leniency) -> bool:
            if any(among(unknown, column) for column in columns_in(condition)):
                return False
            return leniency < until or (
                bool(joins) and until == Leniency.FILTERS and relates_tables(condition, is_crossed)
            )

        def or_empty(condition: SqlNode) -> SqlNode:
            columns = (one for one in walk(condition, own=True) if one.get("class") == "COLUMN_REF")
            labels = [one for one in columns if among(asking.labels, one["column_names"])]
            empty = [expression(self._engine, "label IS NULL") | {"children": [one]} for one in labels]
            return expression(self._engine, "a OR b") | {"children": [condition, *empty]} if empty else condition

        for clause, until in (
            ("where_clause", Leniency.FILTERS),
            ("having", Leniency.FILTERS),
            ("qualify", Leniency.QUALIFY),
        ):
            node[clause] = all_of([one for one in conjuncts(node[clause]) if stays(one, until)])
        if leniency == Leniency.EMPTY_LABELS:
            node["where_clause"] = all_of(list(map(or_empty, conjuncts(node["where_clause"]))))
        if leniency >= Leniency.LABELS:
            node["modifiers"] = [one for one in node["modifiers"] if not one["type"].startswith("LIMIT")]
            for sampled in (node, *sources):
                sampled["sample"] = None
        if leniency >= Leniency.FILTERS:
            for join in (one for one in sources[1:] if one["join_type"] == "INNER" and one["ref_type"] != "POSITIONAL"):
                join["join_type"] = "LEFT"
        if leniency >= Leniency.QUALIFY:
            node["modifiers"] = [one for one in node["modifiers"] if one["type"] != "DISTINCT_MODIFIER"]
            for join in (one for one in sources[1:] if one["join_type"] in ("SEMI", "ANTI")):
                join.update(
                    join_type="ANTI", ref_type="REGULAR", using_columns=[], condition=expression(self._engine, "false")
                )
        if is_outermost and [one["type"] for one in node["modifiers"]] == ["ORDER_MODIFIER"]:
            node["modifiers"] = []


def _leftmost(source: SqlNode) -> tuple[SqlNode, list[SqlNode]]:
    """The source whose rows the joins around it extend, and those joins."""
    joins = []
    while source["type"] == "JOIN":
        joins.append(source)
        source = source["right" if source["join_type"] == "RIGHT" else "left"]
    return source, joins
