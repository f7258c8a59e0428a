"""DuckDB's parse tree of a query: walking it, and refusing what the cache and the lineage could not cover."""

from collections.abc import Collection, Iterator
from typing import Any

from ...system.errors import ConfigError
from ...system.wording import format_list, nearest, quoted
from .engine import SqlEngine, literal

SqlNode = dict[str, Any]
_GENERATORS = ("unnest", "range", "generate_series", "json_each", "json_tree")
_CLOCKS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")  # Need no brackets.
_UNREPEATABLE = (
    *("now", "today", "ago", "transaction_timestamp", "get_current_time", "get_current_timestamp"),
    *("current_localtime", "current_localtimestamp", "pg_conf_load_time", "pg_postmaster_start_time"),
    *("uuid", "uuidv4", "uuidv7", "gen_random_uuid", "current_setting", "current_query", *_CLOCKS),
)


def walk(tree: Any, own: bool = False) -> Iterator[SqlNode]:
    """Every node, each before those inside it. With `own`, none of a subquery."""
    if isinstance(tree, dict):
        yield tree
        tree = [value for key, value in tree.items() if not (own and key == "subquery")]
    for inner in tree if isinstance(tree, list) else ():
        yield from walk(inner, own)


def parsed(engine: SqlEngine, sql: str) -> SqlNode:
    return engine.parse(sql)["statements"][0]["node"]


def expression(engine: SqlEngine, sql: str) -> SqlNode:
    return parsed(engine, f"SELECT {sql}")["select_list"][0]


def conjuncts(condition: SqlNode | None) -> list[SqlNode]:
    if not condition or condition["type"] != "CONJUNCTION_AND":
        return [condition] if condition else []
    return [one for child in condition["children"] for one in conjuncts(child)]


def all_of(conditions: list[SqlNode]) -> SqlNode | None:
    if len(conditions) < 2:
        return next(iter(conditions), None)
    return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "alias": "", "children": conditions}


def columns_in(tree: Any) -> set[tuple[str, ...]]:
    """Each as its qualifiers and its name, in lower case."""
    return {tuple(map(str.lower, node["column_names"])) for node in walk(tree) if node.get("class") == "COLUMN_REF"}


def relates_tables(condition: SqlNode, is_crossed: bool = True) -> bool:
    """Whether it may compare one table's columns with another's, as the WHERE of a crossed `FROM a, b` does."""
    columns = columns_in(condition)
    qualifiers = {column[:-1] for column in columns}
    return len(columns) > 1 and (len(qualifiers) > 1 or (is_crossed and qualifiers == {()}))


def is_grouped(select: SqlNode) -> bool:
    return bool(select["group_expressions"]) or select["aggregate_handling"] == "FORCE_AGGREGATES"


def checked_tree(engine: SqlEngine, query: str, tables: Collection[str]) -> SqlNode:
    """Raises `ConfigError` unless it is one SELECT whose result follows from `tables` alone."""
    found = engine.parse(query)
    if found["error"] and found["error_type"] == "parser":
        line = query[: int(found.get("position", 0))].count("\n") + 1
        raise ConfigError(f"data.query, line {line}: {found['error_message']}. Mend the SQL, which is DuckDB's.")
    if found["error"] or len(found["statements"]) != 1:
        pivot = " A PIVOT must list its values with IN." if "pivot" in query.lower() else ""
        raise ConfigError(f"data.query should be one SELECT. Write steps that come before it with WITH.{pivot}")
    tree = found["statements"][0]["node"]
    known = {name.lower() for name in tables}
    known |= {one["key"].lower() for node in walk(tree) if "cte_map" in node for one in node["cte_map"]["map"]}
    for node in walk(tree):
        _check_source(node, known, tables)
        if name := _unrepeatable(node):
            raise ConfigError(
                f"data.query: {name} differs from run to run, so the result could not be cached or reproduced. "
                "Write the value itself, such as DATE '2026-03-01', or take it from a table."
            )
        _make_spellable(engine, node)
    return tree


def tables_in(tree: SqlNode, tables: Collection[str]) -> list[str]:
    """Those of `tables` that the query names, in its order."""
    named = (node["table_name"].lower() for node in walk(tree) if node.get("type") == "BASE_TABLE")
    return [name for lower in dict.fromkeys(named) for name in tables if name.lower() == lower]


def _check_source(node: SqlNode, known: Collection[str], tables: Collection[str]) -> None:
    kind = node.get("type")
    if kind == "BASE_TABLE" and (node["schema_name"] or node["table_name"].lower() not in known):
        name = ".".join(filter(None, (node["schema_name"], node["table_name"])))
        raise ConfigError(
            f"data.query: there is no table {quoted(name, 200)}. Did you mean {nearest(name, tables)!r}? "
            f"data.tables has {format_list(tables)}. Name every file there."
        )
    source = node["function"]["function_name"] if kind == "TABLE_FUNCTION" else "DESCRIBE" * (kind == "SHOW_REF")
    if source and source.lower() not in _GENERATORS:
        raise ConfigError(f"data.query: {source} reads what a run could not record. Name every file in data.tables.")


def _unrepeatable(node: SqlNode) -> str | None:
    if node.get("class") == "COLUMN_REF":
        return name if (name := ".".join(node["column_names"]).lower()) in _CLOCKS else None
    name = node["function_name"].lower() if node.get("class") == "FUNCTION" else ""
    return f"{name}()" if name in _UNREPEATABLE or (name == "age" and len(node["children"]) == 1) else None


def _make_spellable(engine: SqlEngine, node: SqlNode) -> None:
    """DuckDB spells 1e3 as a decimal, and a cross join as a comma, which binds less tightly than the joins after it."""
    if node.get("class") == "CONSTANT" and node["value"]["type"]["id"] == "DOUBLE":
        cast = expression(engine, f"{literal(repr(node['value']['value']))}::DOUBLE") | {"alias": node["alias"]}
        node.clear()
        node.update(cast)
    elif node.get("ref_type") == "CROSS":
        node.update(ref_type="REGULAR", condition=expression(engine, "true"))
