"""Reads a join's key alike in all its tables. On its own, each table may take `NA` or `1.10` for something else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...records.features import ColumnFormat
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list, quoted
from .. import names
from ..csv.literals import TEXT_MISSING
from ..options import ColumnOptions, ReadOptions
from .engine import SqlBindError, SqlEngine, literal, scan
from .facts import TableFacts
from .key_columns import TableColumn, key_groups
from .workspace import QueryWorkspace, Reading, with_column_options

# The words that mean missing in a column of text, unless they are among its codes.
_MARKERS = tuple(word for word in TEXT_MISSING if word)
# The types that codes may get in a table that happens to have none with letters. Dates do not come about by chance.
_CHANCE_TYPES = ("empty", "boolean", "integer", "float")


def align_keys(workspace: QueryWorkspace, options: ReadOptions) -> list[Note]:
    """Stages again each table that read a key otherwise than the tables that it is matched with, and says so.

    A key is text in all tables if it is in one, and a word such as `NA` is then a code in all or in none. What
    `options` state of a column stays. Raises `DataError` if it is unclear whether `007` is to match `7`.
    """
    notes = []
    for group in key_groups(workspace.tree, workspace.define_tables()):
        notes += _Key(workspace, options, group).align()
    return notes


def with_key_options(options: Reading, facts: TableFacts) -> Reading:
    """`options`, changed so that a table's keys are read as `align_keys` had them read in training."""
    keys = {column: ColumnOptions.model_validate(stated) for column, stated in facts.get("keys", {}).items()}
    return with_column_options(options, keys)


def markers_in(engine: SqlEngine, column: str, source: str) -> list[str]:
    """The usual markers of missing values that a column of text in `source` has as values, and so as codes."""
    markers = ", ".join(map(literal, _MARKERS))
    return [marker for (marker,) in engine.run(f"SELECT DISTINCT {column} FROM {source} WHERE {column} IN ({markers})")]


@dataclass(frozen=True)
class _Key:
    """The `columns` that a query matches with each other."""

    workspace: QueryWorkspace
    options: ReadOptions
    columns: Sequence[TableColumn]

    def align(self) -> list[Note]:
        texts = [column for column in self.columns if self._format(column).type == "text"]
        others = [column for column in self.columns if self._may_become_text(column)]
        if not texts or any(name in self.workspace.staged[table].list_columns for table, name in self.columns):
            return []
        are_numbers = all(self._format(column).type in ("integer", "float") for column in others)
        if others and are_numbers and all(map(self._holds_distinct_numbers, texts)) and self._query_binds():
            # DuckDB compares text with numbers as numbers, so a table whose codes have lost their zeros still matches.
            return [Note(f"The keys {_listed(self.columns)} hold only digits, and are matched as numbers.")]

        codes = self._codes(texts)
        changed = others + [column for column in texts if self._loses_codes(column, codes)]
        for column in changed:
            self._read_as_text(column, codes)
        if others:
            self._refuse_doubtful_matches(texts, others)
        if not changed:
            return []
        text = f"The keys {_listed(self.columns)} are all read as text"
        if codes:
            text += f", in which {format_list(codes)} is a code"
        return [Note(f"{text} (data.columns).")]

    def _format(self, column: TableColumn) -> ColumnFormat:
        return next(other for other in self.workspace.staged[column.table].columns if other.name == column.name)

    def _stated(self, column: TableColumn) -> ColumnOptions:
        name = names.find(column.name, self.options.columns)
        return self.options.columns.get(name or "", ColumnOptions())

    def _cells(self, column: TableColumn) -> str:
        """SQL for a table with the column's values as `cell`."""
        table = self.workspace.staged[column.table]
        return f"(SELECT {table.cells[column.name]} AS cell FROM {scan(table.parts)})"

    def _aggregate(self, column: TableColumn, sql: str) -> Any:
        return self.workspace.engine.scalar(f"SELECT {sql} FROM {self._cells(column)}")

    def _may_become_text(self, column: TableColumn) -> bool:
        return self._format(column).type in _CHANCE_TYPES and not self._stated(column).type

    def _query_binds(self) -> bool:
        """False if DuckDB will not mix text and numbers where the query does, as in IN."""
        try:
            self.workspace.bind()
        except SqlBindError:
            return False
        return True

    def _holds_distinct_numbers(self, column: TableColumn) -> bool:
        """Whether a column of text has only digits, and no two codes such as `007` and `7`."""
        has_only_digits = "bool_and(regexp_full_match(cell, '[0-9]{1,18}'))"
        if self._stated(column).type or not self._aggregate(column, has_only_digits):
            return False
        return not self._tells_spellings_apart(column)

    def _tells_spellings_apart(self, column: TableColumn) -> bool:
        """Whether a column of text writes some number in two ways, which then are different codes."""
        numbers = f"SELECT {_number('cell')} AS number FROM (SELECT DISTINCT cell FROM {self._cells(column)})"
        return self.workspace.engine.scalar(f"SELECT count(number) > count(DISTINCT number) FROM ({numbers})")

    def _codes(self, texts: Sequence[TableColumn]) -> list[str]:
        """The markers of missing values that are codes: some table reads them so, or a lookup table lists them."""
        codes = {code for column in texts for code in self._markers_among_values(column)}
        if codes:
            return sorted(codes)
        gaps = {column: self._aggregate(column, "count(*) - count(cell)") for column in self.columns}
        if sum(count > 0 for count in gaps.values()) < 2:
            return []
        for column in texts:
            is_lookup = gaps[column] == 1 and self._aggregate(column, "count(cell) = count(DISTINCT cell)")
            if is_lookup and self._loses_codes(column, _MARKERS):
                self._read_as_text(column, _MARKERS)  # Only so does it show whether its gap is a word or blank.
                codes.update(self._markers_among_values(column))
                self._read_as_text(column, sorted(codes))
        return sorted(codes)

    def _markers_among_values(self, column: TableColumn) -> list[str]:
        return markers_in(self.workspace.engine, "cell", self._cells(column))

    def _loses_codes(self, column: TableColumn, codes: Sequence[str]) -> bool:
        """Whether a column of text takes one of the `codes` for missing, though the user did not ask for that."""
        stated = (*self.options.missing, *self._stated(column).missing)
        return any(code in self._format(column).missing and code not in stated for code in codes)

    def _read_as_text(self, column: TableColumn, codes: Sequence[str]) -> None:
        stated = self._stated(column)
        missing = list(stated.missing)
        if self.options.uses_default_missing(stated):
            missing += [marker for marker in _MARKERS if marker not in codes]
        as_text = stated.model_copy(update={"type": "text", "default_missing": False, "missing": missing or [""]})
        self.workspace.restage(column.table, column.name, as_text)

    def _refuse_doubtful_matches(self, texts: Sequence[TableColumn], others: Sequence[TableColumn]) -> None:
        """Raises `DataError` if two keys match as numbers and not as text, and no table shows that they differ."""
        if any(self._stated(column).type for column in texts):
            return
        for text in texts:
            for other in others:
                sides = [f"(SELECT DISTINCT cell FROM {self._cells(column)})" for column in (text, other)]
                condition = f"{_number('a.cell')} = {_number('b.cell')} AND a.cell != b.cell"
                sql = f"SELECT a.cell, b.cell FROM {sides[0]} a JOIN {sides[1]} b ON {condition} ORDER BY ALL LIMIT 1"
                pairs = self.workspace.engine.run(sql)
                if not pairs or any(map(self._tells_spellings_apart, self.columns)):
                    continue
                first, second = map(quoted, pairs[0])
                raise DataError(
                    f"data.query matches {_listed([text])}, which has {first}, with {_listed([other])}, which has "
                    f"{second}. If those differ, set data.columns.{text.name} to text. If they are one key, join ON "
                    f"TRY_CAST({_listed([text])} AS DOUBLE) = {_listed([other])}."
                )


def _number(cell: str) -> str:
    """SQL for the number that a cell of text spells, exactly, or else NULL."""
    is_number = f"regexp_full_match({cell}, '[-+]?[0-9]+([.][0-9]{{1,9}})?')"
    return f"CASE WHEN {is_number} THEN try_cast({cell} AS DECIMAL(38, 9)) END"


def _listed(columns: Sequence[TableColumn]) -> str:
    return format_list(f"{column.table}.{column.name}" for column in columns)
