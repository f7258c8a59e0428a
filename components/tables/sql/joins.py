"""Counts what each join of a query does to the rows on its left."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...system.errors import RowmillError
from ...system.events import Note
from ...system.wording import counted
from .engine import SqlEngine
from .syntax import SqlNode, all_of, conjuncts, parse_query, relates_tables


@dataclass(frozen=True)
class JoinCounts:
    """How the rows on the left of one join match the table on its right."""

    table: str  # The one that is looked up.
    rows: int  # On the left, of those that WHERE keeps.
    unmatched: int
    extra: int  # Matches beyond each row's first.
    is_inner: bool

    @property
    def unmatched_message(self) -> str:
        return f"The join with {self.table} finds no match for {self.unmatched:,} of {counted(self.rows, 'row')}."

    def notes(self, repeats_rows: bool) -> Iterator[Note]:
        """About lost and multiplied rows. `repeats_rows` is false if the query merges them again, as GROUP BY does."""
        join = f"The join with {self.table}"
        matched = self.rows - self.unmatched
        if self.unmatched:
            if self.is_inner:
                share = f"{self.unmatched:,} of {counted(self.rows, 'row')}"
                yield Note(f"{join} loses {share}, which have no match. LEFT JOIN would keep them.", warning=True)
            elif matched:
                yield Note(self.unmatched_message)
            else:
                yield Note(f"{self.unmatched_message} Check its keys.", warning=True)
        if self.extra:
            text = f"{join} multiplies rows: {matched:,} become {matched + self.extra:,}."
            if repeats_rows:
                text += f" Its keys repeat in {self.table}. Join on more columns, or keep one row for each key."
            yield Note(text, warning=repeats_rows)


def count_joins(
    engine: SqlEngine, tree: Any, ctes: tuple[SqlNode, ...] = (), applies_where: bool = True
) -> Iterator[JoinCounts]:
    """The counts of every join in a parse tree, the innermost first.

    `ctes` are the WITH queries that `tree` can see. Without `applies_where`, only the conditions of a WHERE that
    join tables count.
    """
    if isinstance(tree, list):
        for child in tree:
            yield from count_joins(engine, child, ctes, applies_where)
        return
    if not isinstance(tree, dict):
        return
    if "cte_map" in tree:
        for cte in tree["cte_map"]["map"]:
            yield from count_joins(engine, cte, ctes, applies_where)
            ctes = (*ctes, cte)
    children = [child for key, child in tree.items() if key != "cte_map"]
    yield from count_joins(engine, children, ctes, applies_where)
    if "cte_map" in tree and tree["type"] == "SELECT_NODE":
        conditions = conjuncts(tree["where_clause"])
        if not applies_where:
            conditions = [condition for condition in conditions if relates_tables(condition)]
        yield from _JoinCounter(engine, ctes, conditions).count(tree["from_table"])


@dataclass(frozen=True)
class _JoinCounter:
    """Counts the joins in the FROM clause of one SELECT."""

    engine: SqlEngine
    ctes: tuple[SqlNode, ...]
    where: list[SqlNode]  # The conditions of its WHERE.

    def count(self, join: SqlNode) -> Iterator[JoinCounts]:
        """For the joins within a source, and then for itself. It counts the left side, its inner and its left join."""
        if join["type"] != "JOIN":
            return
        yield from self.count(join["left"])
        yield from self.count(join["right"])
        if join["join_type"] in ("SEMI", "ANTI") or join["ref_type"] == "POSITIONAL":  # These match no keys, or filter.
            return
        if join["join_type"] == "RIGHT":
            join = join | {"left": join["right"], "right": join["left"]}
        inner_join = join | {"join_type": "INNER"}
        left_join = join | {"join_type": "LEFT"}
        if not self._binds(left_join, []):  # It is within a subquery that runs for each row.
            return

        left_filters = [condition for condition in self.where if self._binds(join["left"], [condition])]
        is_inner = join["join_type"] == "INNER"
        if join["condition"] and is_inner:  # `FROM a, b` has its keys in WHERE.
            keys = [
                condition
                for condition in self.where
                if condition not in left_filters and relates_tables(condition) and self._binds(inner_join, [condition])
            ]
            inner_join["condition"] = left_join["condition"] = all_of([join["condition"], *keys])
        try:
            rows = self.engine.scalar(self._count_sql(join["left"], left_filters))
            inner_rows = self.engine.scalar(self._count_sql(inner_join, left_filters))
            outer_rows = self.engine.scalar(self._count_sql(left_join, left_filters))
        except RowmillError:  # Out of its place, a condition may meet rows that it fails on.
            return
        table = join["right"].get("table_name") or join["right"]["alias"] or "a subquery"
        yield JoinCounts(table, rows, unmatched=outer_rows - inner_rows, extra=outer_rows - rows, is_inner=is_inner)

    def _count_sql(self, source: SqlNode, conditions: list[SqlNode]) -> str:
        """`SELECT count(*) FROM source WHERE conditions`."""
        clauses = {"cte_map": {"map": list(self.ctes)}, "from_table": source, "where_clause": all_of(conditions)}
        return self.engine.to_sql(parse_query(self.engine, "SELECT count(*)") | clauses)

    def _binds(self, source: SqlNode, conditions: list[SqlNode]) -> bool:
        """Whether the source and the conditions use no name from outside the source."""
        try:
            self.engine.run(f"EXPLAIN {self._count_sql(source, conditions)}")
        except RowmillError:
            return False
        return True
