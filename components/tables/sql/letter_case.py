"""Keeps apart columns whose names differ only in letter case, such as `A` and `a`. DuckDB takes them for one.

Inside DuckDB such a name ends in invisible characters, so that DuckDB's messages still show it as it was written.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from .syntax import SqlNode, walk

_INVISIBLE = "\N{INVISIBLE SEPARATOR}"
# The fields of a parse tree's nodes that list names of columns, and those that hold one.
_NAME_LISTS = ("using_columns", "exclude_list", "column_name_alias", "aliases")
_NAMES = {"qualified_exclude_list": "column", "replace_list": "key", "rename_list": "value"}


def distinct_sql_names(tables: Iterable[Iterable[str]], tree: SqlNode) -> dict[str, str]:
    """DuckDB's name for each column that has such a namesake, in one of the `tables` or among one SELECT's aliases."""
    aliases = ([item["alias"] for item in node["select_list"]] for node in walk(tree) if "select_list" in node)
    sql_names: dict[str, str] = {}
    for names in (*tables, *aliases):
        namesakes = defaultdict(list)
        for name in dict.fromkeys(names):
            namesakes[name.lower()].append(name)
        for spellings in namesakes.values():
            if len(spellings) == 1:
                continue
            for name in spellings:
                earlier = sum(other.lower() == name.lower() for other in sql_names)
                sql_names.setdefault(name, name + _INVISIBLE * (earlier + 1))
    return sql_names


def use_sql_names(tree: SqlNode, sql_names: Mapping[str, str]) -> None:
    """Changes, in place, each column's name that is spelt exactly as one of the keys of `sql_names`."""

    def rename(holder: SqlNode, key: str) -> None:
        holder[key] = sql_names.get(holder[key], holder[key])

    for node in walk(tree):
        if "class" in node:
            rename(node, "alias")
        if node.get("class") == "COLUMN_REF":
            *qualifiers, name = node["column_names"]
            node["column_names"] = [*qualifiers, sql_names.get(name, name)]
        for field in _NAME_LISTS:
            if field in node:
                node[field] = [sql_names.get(name, name) for name in node[field]]
        for field, key in _NAMES.items():
            for entry in node.get(field, ()):
                rename(entry, key)
        for entry in node.get("rename_list", ()):
            rename(entry["key"], "column")


def written_name(name: str, sql_names: Mapping[str, str]) -> str:
    """A name of DuckDB's, such as that of the column `sum(a)`, with the columns in it as they were written."""
    for written, sql_name in reversed(list(sql_names.items())):  # Of two namesakes, the later has more marks.
        name = name.replace(sql_name, written)
    return name
