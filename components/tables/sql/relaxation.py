"""Takes conditions out of a query for a prediction, which must give a result for rows that training would drop."""

import enum
from collections.abc import Collection, Sequence

from . import syntax
from .engine import SqlEngine
from .syntax import SqlNode, columns_in, parse_expression, tables_in


class Leniency(enum.IntEnum):
    """What a prediction leaves out of the query. Each level includes the ones before."""

    AS_WRITTEN = 0
    EMPTY_LABELS = 1  # A condition on a label passes where it is empty. It still filters the rows that lags come from.
    LABELS = 2  # Conditions on a label, LIMIT and samples.
    FILTERS = 3  # The rest of WHERE and HAVING. Inner joins keep the rows that have no match.
    QUALIFY = 4  # It comes last, as it often picks one match among several.


class Relaxer:
    """Takes conditions out of the SELECTs of the query `tree`, one at a time. All names are in lower case.

    A condition on a column that is `absent` from a new table is always left out. Only the `incomplete_tables` may lack
    those or the `labels`: other tables' columns of the same names are valid.
    """

    def __init__(
        self,
        engine: SqlEngine,
        tree: SqlNode,
        leniency: Leniency,
        labels: set[str],
        absent: set[str],
        incomplete_tables: Collection[str],
    ) -> None:
        self._engine = engine
        self._leniency = leniency
        self._labels = labels
        self.absent = absent
        self._unknown = set(absent)  # The columns on which no condition stays.
        if leniency >= Leniency.LABELS:
            self._unknown |= labels
        # A WITH query that reads an incomplete table is one too. Each pass follows a chain of them one step further.
        self._incomplete_tables = set(incomplete_tables)
        ctes = syntax.ctes_in(tree)
        for _ in ctes:
            self._incomplete_tables |= {cte["key"].lower() for cte in ctes if tables_in(cte, self._incomplete_tables)}

    def relax(self, select: SqlNode, source: SqlNode, joins: Sequence[SqlNode], is_outermost: bool) -> None:
        """Changes a SELECT in place. `source` leads to the main table, and `joins` are those around it."""
        self._relax_conditions(select, source, joins)
        modifiers = select["modifiers"]
        if self._leniency >= Leniency.LABELS:
            modifiers = [modifier for modifier in modifiers if not modifier["type"].startswith("LIMIT")]
            for sampled in (select, source, *joins):
                sampled["sample"] = None
        if self._leniency >= Leniency.QUALIFY:
            modifiers = [modifier for modifier in modifiers if modifier["type"] != "DISTINCT_MODIFIER"]
        if is_outermost and [modifier["type"] for modifier in modifiers] == ["ORDER_MODIFIER"]:
            modifiers = []  # The result is put in the main table's order anyway.
        select["modifiers"] = modifiers
        for join in joins:
            self._relax_join(join)

    def _relax_join(self, join: SqlNode) -> None:
        if self._leniency >= Leniency.FILTERS and join["join_type"] == "INNER" and join["ref_type"] != "POSITIONAL":
            join["join_type"] = "LEFT"
        if self._leniency >= Leniency.QUALIFY and join["join_type"] in ("SEMI", "ANTI"):
            never = parse_expression(self._engine, "false")  # An anti join that matches nothing keeps every row.
            join.update(join_type="ANTI", ref_type="REGULAR", using_columns=[], condition=never)

    def _relax_conditions(self, select: SqlNode, source: SqlNode, joins: Sequence[SqlNode]) -> None:
        """Takes conditions out of WHERE, HAVING and QUALIFY. One that joins tables stays, if its columns are known."""
        complete = self._complete_aliases(source, joins)
        has_cross_join = any(not join["using_columns"] and not columns_in(join["condition"]) for join in joins)

        def stays(condition: SqlNode, clause: str) -> bool:
            if any(_is_among(column, self._unknown, complete) for column in columns_in(condition)):
                return False
            if clause == "qualify":
                return self._leniency < Leniency.QUALIFY
            joins_tables = bool(joins) and syntax.relates_tables(condition, has_cross_join)
            return self._leniency < Leniency.FILTERS or joins_tables

        for clause in ("where_clause", "having", "qualify"):
            conditions = [condition for condition in syntax.conjuncts(select[clause]) if stays(condition, clause)]
            sees_rows = clause == "where_clause" or not syntax.is_grouped(select)
            if sees_rows and self._leniency == Leniency.EMPTY_LABELS:
                conditions = [self._or_label_is_null(condition, complete) for condition in conditions]
            select[clause] = syntax.all_of(conditions)

    def _complete_aliases(self, source: SqlNode, joins: Sequence[SqlNode]) -> set[str]:
        """The names, in lower case, of the joined sources that read no incomplete table."""
        aliases = set()
        for join in joins:
            for side in (join["left"], join["right"]):
                if side is not source and not tables_in(side, self._incomplete_tables):
                    aliases.add((side["alias"] or side.get("table_name", "")).lower())
        return aliases

    def _or_label_is_null(self, condition: SqlNode, complete_aliases: Collection[str]) -> SqlNode:
        """`condition OR label IS NULL`, for each label that the condition uses."""
        null_tests = []
        for node in syntax.walk(condition, skips_subqueries=True):
            if node.get("class") == "COLUMN_REF" and _is_among(node["column_names"], self._labels, complete_aliases):
                null_tests.append(parse_expression(self._engine, "label IS NULL") | {"children": [node]})
        if not null_tests:
            return condition
        return parse_expression(self._engine, "a OR b") | {"children": [condition, *null_tests]}


def _is_among(column: Sequence[str], names: Collection[str], complete_aliases: Collection[str]) -> bool:
    """Whether a column, given as its qualifiers and name, has one of `names` and may be an incomplete table's."""
    is_of_complete_table = len(column) > 1 and column[0].lower() in complete_aliases
    return column[-1].lower() in names and not is_of_complete_table
