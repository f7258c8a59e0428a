"""Counts what each join of a query does to the rows on its left, and refuses one that gives far too many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...system.errors import DataError, RowmillError
from ...system.events import Note
from ...system.wording import counted
from .engine import SqlEngine
from .syntax import SqlNode, all_of, columns_in, conjuncts, is_grouped, nodes_of, parse_query, relates_tables
from .workspace import QueryWorkspace

# Whatever `data.max_join_rows` is, a join may give this many times the rows of the largest table.
_ALLOWED_GROWTH = 100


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


def count_joins(workspace: QueryWorkspace, applies_where: bool = True) -> list[JoinCounts]:
    """The counts of every join in the bound query, the innermost first. Raises `DataError` if one is too large.

    Without `applies_where`, only the conditions of a WHERE that join tables count.
    """
    largest_table = max(table.rows for table in workspace.staged.values())
    max_rows = max(workspace.max_join_rows, _ALLOWED_GROWTH * largest_table)
    counts: list[JoinCounts] = []
    with workspace.engine.showing_progress("Counting the joins"):
        for select, ctes in _selects(workspace.tree, ()):
            conditions = conjuncts(select["where_clause"])
            if not applies_where:
                conditions = [condition for condition in conditions if relates_tables(condition)]
            counter = _JoinCounter(workspace.engine, ctes, conditions, max_rows)
            try:
                for join_counts in counter.count(select["from_table"]):
                    counts.append(join_counts)
            except RowmillError:  # It is large, or out of its place a condition has met rows that it fails on.
                counter.refuse_if_too_large(select)
    return counts


def _selects(tree: Any, ctes: tuple[SqlNode, ...]) -> Iterator[tuple[SqlNode, tuple[SqlNode, ...]]]:
    """Every SELECT in a parse tree, the innermost first, with the WITH queries that it can see."""
    if isinstance(tree, list):
        for child in tree:
            yield from _selects(child, ctes)
    elif isinstance(tree, dict):
        for cte in tree.get("cte_map", {}).get("map", ()):
            yield from _selects(cte, ctes)
            ctes = (*ctes, cte)
        yield from _selects([child for key, child in tree.items() if key != "cte_map"], ctes)
        if tree.get("type") == "SELECT_NODE":
            yield tree, ctes


class _TooManyRows(RowmillError):
    """A count has passed its limit."""


@dataclass(frozen=True)
class _JoinCounter:
    """Counts the joins in the FROM clause of one SELECT. No count goes on past `max_rows`."""

    engine: SqlEngine
    ctes: tuple[SqlNode, ...]
    where: list[SqlNode]  # The conditions of its WHERE.
    max_rows: int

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
        inner_rows = self._count_rows(inner_join, left_filters)
        rows = self._count_rows(join["left"], left_filters)
        outer_rows = self._count_rows(left_join, left_filters)
        table = _source_name(join["right"])
        yield JoinCounts(table, rows, unmatched=outer_rows - inner_rows, extra=outer_rows - rows, is_inner=is_inner)

    def refuse_if_too_large(self, select: SqlNode) -> None:
        """Counts the whole FROM clause, as a later table or the WHERE may rule out most pairs of the earlier ones."""
        if _stops_at_limit(select, self.max_rows):
            return
        source = select["from_table"]
        named_in_where = columns_in(select["where_clause"])
        aliased = [item for item in select["select_list"] if (item["alias"].lower(),) in named_in_where]
        try:
            self._count_rows(source, conjuncts(select["where_clause"]), aliased)
        except _TooManyRows:
            raise DataError(
                f"data.query: the join of {_source_name(source['left'])} with {_source_name(source['right'])} gives "
                f"over {self.max_rows:,} rows. Join on keys that pick out one row, or keep one row for each key. "
                "If that many are meant, raise data.max_join_rows."
            ) from None
        except RowmillError:
            pass  # If the query itself fails so, it says why.

    def _count_rows(self, source: SqlNode, conditions: list[SqlNode], aliased: Sequence[SqlNode] = ()) -> int:
        """The conditions may name `aliased` expressions."""
        sql = self._select_sql(source, conditions, aliased)
        rows = self.engine.scalar(f"SELECT count(*) FROM ({sql} LIMIT {self.max_rows + 1})")
        if rows > self.max_rows:
            raise _TooManyRows(sql)
        return rows

    def _select_sql(self, source: SqlNode, conditions: list[SqlNode], aliased: Sequence[SqlNode] = ()) -> str:
        """`SELECT 1, aliased FROM source WHERE conditions`."""
        select = parse_query(self.engine, "SELECT 1")
        select["select_list"] += aliased
        clauses = {"cte_map": {"map": list(self.ctes)}, "from_table": source, "where_clause": all_of(conditions)}
        return self.engine.to_sql(select | clauses)

    def _binds(self, source: SqlNode, conditions: list[SqlNode]) -> bool:
        """Whether the source and the conditions use no name from outside the source."""
        try:
            self.engine.run(f"EXPLAIN {self._select_sql(source, conditions)}")
        except RowmillError:
            return False
        return True


def _stops_at_limit(select: SqlNode, max_rows: int) -> bool:
    """Whether a SELECT has a LIMIT within `max_rows`, and no sort, group or window that needs all its rows first."""
    has_only_limit = [modifier["type"] for modifier in select["modifiers"]] == ["LIMIT_MODIFIER"]
    has_window = nodes_of([select["select_list"], select["qualify"]], "WINDOW")
    if not has_only_limit or has_window or is_grouped(select):
        return False
    limit = select["modifiers"][0]["limit"] or {}
    rows = limit.get("value", {}).get("value")
    return isinstance(rows, int) and rows <= max_rows


def _source_name(source: SqlNode) -> str:
    """What a message calls a part of a FROM clause."""
    if source["type"] == "JOIN":
        return f"{_source_name(source['left'])} and {_source_name(source['right'])}"
    return source.get("table_name") or source["alias"] or "a subquery"
