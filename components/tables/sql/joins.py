"""Counts what each join of a query does to the rows on its left."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...system.errors import RowmillError
from ...system.events import Note
from ...system.wording import counted
from .engine import SqlEngine
from .syntax import SqlNode, all_of, conjuncts, parsed, relates_tables


@dataclass(frozen=True)
class JoinCounts:
    table: str  # The one that is looked up.
    rows: int  # On the left, of those that WHERE keeps.
    unmatched: int
    extra: int  # Matches beyond each row's first.
    is_inner: bool

    @property
    def without_match(self) -> str:
        return f"The join with {self.table} finds no match for {self.unmatched:,} of {counted(self.rows, 'row')}."

    def notes(self, repeats_rows: bool) -> Iterator[Note]:
        """`repeats_rows` is false if the query is known to merge the extra rows again, as GROUP BY does."""
        start, matched = f"The join with {self.table}", self.rows - self.unmatched
        if self.unmatched and self.is_inner:
            share = f"{self.unmatched:,} of {counted(self.rows, 'row')}"
            yield Note(f"{start} loses {share}, which have no match. LEFT JOIN would keep them.", warning=True)
        elif self.unmatched:
            yield Note(self.without_match + " Check its keys." * (not matched), warning=not matched)
        if self.extra:
            made = f"{start} multiplies rows: {matched:,} become {matched + self.extra:,}."
            advice = f" Its keys repeat in {self.table}. Join on more columns, or keep one row for each key."
            yield Note(made + advice * repeats_rows, warning=repeats_rows)


def count_joins(
    engine: SqlEngine, tree: Any, queries: tuple[SqlNode, ...] = (), is_filtered: bool = True
) -> Iterator[JoinCounts]:
    """Inner ones first. `queries` are those of the WITH clauses around `tree`."""
    if isinstance(tree, dict) and "cte_map" in tree:
        for query in tree["cte_map"]["map"]:
            yield from count_joins(engine, query, queries, is_filtered)
            queries = (*queries, query)
        yield from count_joins(engine, [value for key, value in tree.items() if key != "cte_map"], queries, is_filtered)
        if tree["type"] == "SELECT_NODE":
            filters = [one for one in conjuncts(tree["where_clause"]) if is_filtered or relates_tables(one)]
            yield from _Counter(engine, queries, filters).joins(tree["from_table"])
    elif isinstance(tree, dict | list):
        for inner in tree.values() if isinstance(tree, dict) else tree:
            yield from count_joins(engine, inner, queries, is_filtered)


@dataclass(frozen=True)
class _Counter:
    engine: SqlEngine
    queries: tuple[SqlNode, ...]
    filters: list[SqlNode]  # The conditions of the WHERE that follows the joins.

    def joins(self, join: SqlNode) -> Iterator[JoinCounts]:
        if join["type"] != "JOIN":
            return
        yield from self.joins(join["left"])
        yield from self.joins(join["right"])
        if join["join_type"] == "RIGHT":
            join = join | {"left": join["right"], "right": join["left"]}
        inner, outer = join | {"join_type": "INNER"}, join | {"join_type": "LEFT"}
        if join["join_type"] in ("SEMI", "ANTI") or join["ref_type"] == "POSITIONAL" or not self._binds(outer, []):
            return  # Those filter, or are within a subquery that runs for each row.
        before = [one for one in self.filters if self._binds(join["left"], [one])]
        if join["condition"] and join["join_type"] == "INNER":  # `FROM a, b` has its keys in WHERE.
            keys = [
                one for one in self.filters if one not in before and relates_tables(one) and self._binds(inner, [one])
            ]
            inner["condition"] = outer["condition"] = all_of([join["condition"], *keys])
        try:
            rows, matches, kept = (
                self.engine.one(self._count(source, before)) for source in (join["left"], inner, outer)
            )
        except RowmillError:  # Out of its place, a condition may meet rows that it fails on.
            return
        right = join["right"]
        table = right.get("table_name") or right["alias"] or "a subquery"
        yield JoinCounts(table, rows, kept - matches, kept - rows, join["join_type"] == "INNER")

    def _count(self, source: SqlNode, conditions: list[SqlNode]) -> str:
        own = {"cte_map": {"map": list(self.queries)}, "from_table": source, "where_clause": all_of(conditions)}
        return self.engine.spell(parsed(self.engine, "SELECT count(*)") | own)

    def _binds(self, source: SqlNode, conditions: list[SqlNode]) -> bool:
        try:
            self.engine.run(f"EXPLAIN {self._count(source, conditions)}")
        except RowmillError:
            return False
        return True
