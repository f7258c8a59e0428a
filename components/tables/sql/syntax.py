"""DuckDB's parse tree of a query: walking it, and refusing what the cache and the lineage could not cover."""

from collections.abc import Collection, Iterator
from typing import Any

from ...system.errors import ConfigError
from ...system.wording import did_you_mean, format_list, quoted
from .engine import SqlEngine, literal

SqlNode = dict[str, Any]  # A node of the JSON that DuckDB's `json_serialize_sql` gives.

NOT_ONE_SELECT = "data.query should be one SELECT. Write steps that come before it with WITH."
# The modifier of a SELECT DISTINCT that has no ON.
PLAIN_DISTINCT = {"type": "DISTINCT_MODIFIER", "distinct_on_targets": []}
# The table functions that read nothing but their arguments.
_GENERATORS = ("unnest", "range", "generate_series", "json_each", "json_tree")
# These need no brackets, and then parse as columns.
_CLOCK_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
# Functions whose value differs from run to run. `random` is not one, since it gets a fixed seed.
_UNREPEATABLE_FUNCTIONS = (
    *_CLOCK_KEYWORDS,
    *("now", "today", "ago", "transaction_timestamp", "get_current_time", "get_current_timestamp"),
    *("current_localtime", "current_localtimestamp", "pg_conf_load_time", "pg_postmaster_start_time"),
    *("uuid", "uuidv4", "uuidv7", "gen_random_uuid", "current_setting", "current_query"),
)


def walk(tree: Any, skips_subqueries: bool = False) -> Iterator[SqlNode]:
    """Every node of a tree or of a list of trees, each before those inside it."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += [child for key, child in reversed(node.items()) if not (skips_subqueries and key == "subquery")]
        elif isinstance(node, list):
            pending += reversed(node)


def nodes_of(tree: Any, kind: str) -> list[SqlNode]:
    """The nodes that have this class, as expressions do, or this type, as tables do."""
    return [node for node in walk(tree) if kind in (node.get("class"), node.get("type"))]


def parse_query(engine: SqlEngine, sql: str) -> SqlNode:
    """The tree of one valid SELECT."""
    return engine.parse(sql)["statements"][0]["node"]


def parse_expression(engine: SqlEngine, sql: str) -> SqlNode:
    """The tree of one valid expression, which may have an alias."""
    return parse_query(engine, f"SELECT {sql}")["select_list"][0]


def conjuncts(condition: SqlNode | None) -> list[SqlNode]:
    """The parts of a condition that AND joins. None has no parts."""
    if not condition:
        return []
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [part for child in condition["children"] for part in conjuncts(child)]


def all_of(conditions: list[SqlNode]) -> SqlNode | None:
    """The conditions joined by AND, or None if there are none."""
    if not conditions:
        return None
    if len(conditions) == 1:
        return conditions[0]
    return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "alias": "", "children": conditions}


def columns_in(tree: Any) -> set[tuple[str, ...]]:
    """The columns that a tree refers to, each as its qualifiers and its name, in lower case."""
    return {tuple(map(str.lower, node["column_names"])) for node in nodes_of(tree, "COLUMN_REF")}


def tables_in(tree: SqlNode, tables: Collection[str]) -> list[str]:
    """Those of `tables` that the query names in any letter case, in the query's order."""
    named = dict.fromkeys(node["table_name"].lower() for node in nodes_of(tree, "BASE_TABLE"))
    return [name for lower_name in named for name in tables if name.lower() == lower_name]


def ctes_in(tree: SqlNode) -> list[SqlNode]:
    """All the WITH queries, at any depth. Each has its name as `key`."""
    return [cte for node in walk(tree) if "cte_map" in node for cte in node["cte_map"]["map"]]


def relates_tables(condition: SqlNode, has_cross_join: bool = True) -> bool:
    """Whether a condition may compare one table's columns with another's, as the WHERE of `FROM a, b` does.

    Columns with no qualifiers count as such only if there is a cross join.
    """
    columns = columns_in(condition)
    if len(columns) < 2:
        return False
    qualifiers = {column[:-1] for column in columns}
    return len(qualifiers) > 1 or (has_cross_join and qualifiers == {()})


def is_grouped(select: SqlNode) -> bool:
    """Whether a SELECT has GROUP BY with expressions, or GROUP BY ALL."""
    return bool(select["group_expressions"]) or select["aggregate_handling"] == "FORCE_AGGREGATES"


def depends_on_unnamed_columns(tree: SqlNode) -> bool:
    """Whether the query compares whole rows, as `DISTINCT *` does, or takes a table's columns by their positions."""
    compared = []
    for node in nodes_of(tree, "SET_OPERATION_NODE"):
        if not (node["setop_all"] and "UNION" in node["setop_type"]):
            compared.append(node)
    for node in walk(tree):
        modifiers = node.get("modifiers", ())
        keys = [order["expression"] for modifier in modifiers for order in modifier.get("orders", ())]
        has_positions = any(key["class"] in ("CONSTANT", "STAR") for key in keys + node.get("group_expressions", []))
        if has_positions or PLAIN_DISTINCT in modifiers or node.get("aggregate_handling") == "FORCE_AGGREGATES":
            compared.append(node.get("select_list", node))
    is_renamed = any(table["column_name_alias"] for table in nodes_of(tree, "BASE_TABLE"))
    return is_renamed or bool(nodes_of(compared, "STAR") or nodes_of(tree, "PIVOT"))


def row_names(tree: SqlNode) -> set[str]:
    """In lower case, the sources' names that stand alone, as in `hash(t)`. Each is a whole row, unless a column's."""
    sources = [node for node in nodes_of(tree, "BASE_TABLE") + nodes_of(tree, "SUBQUERY") if "class" not in node]
    source_names = {(source["alias"] or source.get("table_name", "")).lower() for source in sources}
    aliases = {node["alias"].lower() for node in walk(tree) if "class" in node}
    unqualified = {column[0] for column in columns_in(tree) if len(column) == 1}
    return (source_names & unqualified) - aliases


def checked_tree(engine: SqlEngine, query: str, tables: Collection[str]) -> SqlNode:
    """The query's tree. Raises `ConfigError` unless it is one SELECT whose result follows from `tables` alone."""
    parsed = engine.parse(query)
    if parsed["error"] and parsed["error_type"] == "parser":
        line = query[: int(parsed.get("position", 0))].count("\n") + 1
        raise ConfigError(f"data.query, line {line}: {parsed['error_message']}. Fix the SQL, which is DuckDB's.")
    if parsed["error"] or len(parsed["statements"]) != 1:
        message = NOT_ONE_SELECT
        if "pivot" in query.lower():
            message += " A PIVOT must list its values with IN."
        raise ConfigError(message)
    tree = parsed["statements"][0]["node"]
    known_names = {name.lower() for name in tables} | {cte["key"].lower() for cte in ctes_in(tree)}
    for node in walk(tree):
        _refuse_unknown_source(node, known_names, tables)
        _refuse_unrepeatable(node)
        _make_round_trip_safe(engine, node)
    return tree


def _refuse_unknown_source(node: SqlNode, known_names: Collection[str], tables: Collection[str]) -> None:
    """Raises `ConfigError` if the node reads anything but one of `tables` or a WITH query."""
    if node.get("type") == "BASE_TABLE" and (node["schema_name"] or node["table_name"].lower() not in known_names):
        name = ".".join(filter(None, [node["schema_name"], node["table_name"]]))
        raise ConfigError(
            f"data.query: there is no table {quoted(name, 200)}.{did_you_mean(name, tables, quote=True)} "
            f"data.tables has {format_list(tables)}. Name every file there."
        )
    if node.get("type") in ("TABLE_FUNCTION", "SHOW_REF"):
        source = node.get("function", {}).get("function_name", "DESCRIBE")
        if source.lower() not in _GENERATORS:
            raise ConfigError(f"data.query: {source} reads what a run could not record. Name each file in data.tables.")


def _refuse_unrepeatable(node: SqlNode) -> None:
    """Raises `ConfigError` for a function or a keyword whose value differs from run to run."""
    name = ".".join(node.get("column_names", ())).lower()
    is_unrepeatable = name in _CLOCK_KEYWORDS
    if node.get("class") == "FUNCTION":
        name = node["function_name"].lower()
        is_unrepeatable = name in _UNREPEATABLE_FUNCTIONS or (name == "age" and len(node["children"]) == 1)
        name += "()"
    if is_unrepeatable:
        raise ConfigError(
            f"data.query: {name} differs from run to run, so the result could not be cached or reproduced. "
            "Write the value itself, such as DATE '2026-03-01', or take it from a table."
        )


def _make_round_trip_safe(engine: SqlEngine, node: SqlNode) -> None:
    """Changes, in place, a node that DuckDB would turn back into SQL with another meaning.

    It writes 1e3 as a decimal, and a cross join as a comma, which binds less tightly than the joins after it.
    """
    if node.get("class") == "CONSTANT" and node["value"]["type"]["id"] == "DOUBLE":
        cast = parse_expression(engine, f"{literal(repr(node['value']['value']))}::DOUBLE") | {"alias": node["alias"]}
        node.clear()
        node.update(cast)
    elif node.get("ref_type") == "CROSS":
        node.update(ref_type="REGULAR", condition=parse_expression(engine, "true"))
