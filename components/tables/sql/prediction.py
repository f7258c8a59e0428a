"""Runs a trained model's query over a new main table, so as to give exactly one row for each of its rows, in order.

The query may drop or multiply rows. So it is rewritten to say which row each result came from, its `origin`, and run
with fewer and fewer of its conditions until every row has a result.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from ...records.features import ColumnFormat
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted
from ..arrow.stored import parent_names
from ..options import ReadOptions
from ..table import TableNeeds
from .engine import cell_names, literal, scan
from .facts import TableFacts
from .joins import count_joins
from .relaxation import Leniency, Relaxer
from .staging import StagedTable
from .tracing import ROW_NUMBER, TracedQuery, UntraceableError, trace
from .workspace import QueryWorkspace, select_result

_WITHOUT_QUERY = "give a table that has the result's columns, with --no-query"
# Starts the error that an absent column raises inside DuckDB. The column's index follows.
_ABSENT_MARKER = "rowmill lacks"


@dataclass(frozen=True)
class PredictionRows:
    """Parquet files in the order of the new main table. From `run`, they have one row for each of its valid rows."""

    inputs: str  # The path of the one with the model's columns.
    kept: str | None  # The path of the one with the columns for --keep.
    notes: list[Note]


class PredictionQuery:
    """Call `replace` for each new table, stage the others in the workspace, and then call `run` or `run_as_written`.

    `inputs` are the columns of the result that the model takes, or that it is scored by.
    """

    def __init__(self, workspace: QueryWorkspace, inputs: Collection[str], labels: Collection[str]) -> None:
        self._workspace = workspace
        self._engine = workspace.engine
        self._inputs = inputs
        self._labels = labels
        self._absent: list[tuple[str, str]] = []  # Each a file, and a column that it lacks and training's table had.
        self._incomplete_tables: list[str] = []  # In lower case: the main table, and any other that lacks a column.

    def replace(
        self, name: str, facts: TableFacts, paths: Sequence[str], options: ReadOptions, needs: TableNeeds
    ) -> StagedTable:
        """Makes new files the table `name`, with the columns and types that `facts` recorded in training.

        Any columns in `needs.trained` are read too, if the files have them.
        """
        columns = TypeAdapter(list[ColumnFormat]).validate_python(facts["columns"])
        trained = self._columns_to_read(columns, needs)
        staged = self._workspace.stage(name, paths, options, replace(needs, trained=trained, optional=list(trained)))
        lists = staged.list_columns
        expressions = {}
        for column in columns:
            sql_type = facts["types"][column.name]
            if column.name in lists and sql_type == "VARCHAR":
                raise DataError(f"{paths[0]}: {column.name!r} holds lists, and was text in training. Write it as then.")
            if column.name in staged.cells:
                expressions[column.name] = self._cast_as_trained(staged, column.name, sql_type)
            elif column.type == "empty":
                expressions[column.name] = f"NULL::{sql_type}"
            else:
                # DuckDB works out only the columns that it needs, so this is raised only if the column is needed.
                failure = f"error({literal(f'{_ABSENT_MARKER} {len(self._absent)}')})"
                expressions[column.name] = f"CASE WHEN file_row_number >= 0 THEN {failure} ELSE NULL::{sql_type} END"
                self._absent.append((paths[0], column.name))
                self._incomplete_tables.append(name.lower())
        self._workspace.expressions[name] = expressions
        return staged

    def _columns_to_read(self, columns: Sequence[ColumnFormat], needs: TableNeeds) -> dict[str, ColumnFormat]:
        """Those in `needs.trained`, and those of training's `columns` that the query may use or pass to the model."""
        to_read = dict(needs.trained or {})
        unnumbered_inputs = (re.sub(r"_\d+$", "", name) for name in self._inputs)  # A repeated name got a number.
        passed_on = {*self._inputs, *unnumbered_inputs, *to_read}
        takes_rows = self._workspace.takes_rows_as_values(column.name for column in columns)
        for column in columns:
            is_used = takes_rows or self._workspace.needs_all_columns or self._workspace.may_use(column.name)
            if column.type != "empty" and (is_used or column.name in passed_on):
                to_read[column.name] = column
        return to_read

    def _cast_as_trained(self, staged: StagedTable, column: str, sql_type: str) -> str:
        """SQL for a column with its type in training. Integers are read as floats, and stay so if one is not whole."""
        cell = staged.cells[column]
        has_fraction = f"SELECT bool_or({cell} IS DISTINCT FROM try_cast({cell} AS BIGINT)) FROM {scan(staged.parts)}"
        if sql_type == "BIGINT" and self._engine.scalar(has_fraction):
            return cell
        return f"{cell}::{sql_type}"

    def share_outside(self, table: str, column: str, low: float, high: float) -> float:
        """The share of a staged column's numbers that are not from `low` to `high`."""
        staged = self._workspace.staged[table]
        is_outside = f"{staged.cells[column]} NOT BETWEEN {literal(str(low))}::DOUBLE AND {literal(str(high))}::DOUBLE"
        return self._engine.scalar(f"SELECT coalesce(avg(({is_outside})::INT), 0) FROM {scan(staged.parts)}")

    def run(self, main: str, file: str, keep: Mapping[str, str]) -> PredictionRows:
        """Runs the query. `main` is the name of the main table, and `file` names its files in messages.

        `keep` has the columns for --keep, each under the alias by which `replace` was asked to read it. One that the
        main table lacks is taken from the result.
        """
        workspace = self._workspace
        staged = workspace.staged[main]
        inputs = self._bind(main, file)
        _check_kept_columns(keep, staged, self._types, file)
        columns = {*inputs, *(name for alias, name in keep.items() if alias not in staged.cells)}
        with self._engine.showing_progress("Running the query"):
            parts = self._reach_all_rows([name for name in self._types if name in columns], staged.rows)
        chosen = self._first_result_of_each_row(parts, len(columns))
        inputs_path = workspace.publish(workspace.write_sorted(inputs, chosen, "inputs"))
        if not keep:
            return PredictionRows(inputs_path, None, self._notes)
        return PredictionRows(inputs_path, workspace.publish(self._write_kept(keep, staged, chosen)), self._notes)

    def run_as_written(self, main: str, file: str) -> PredictionRows:
        """The rows that training would have had, for scoring: the query may drop, multiply and group the main table's.

        Only a condition on a column that the new tables lack is left out.
        """
        workspace = self._workspace
        inputs = self._bind(main, file)
        traced = self._trace(Leniency.AS_WRITTEN)
        results = select_result(self._types, inputs, traced.origin("list_max"))
        try:
            with self._engine.showing_progress("Running the query"):
                sql = f"FROM ({results}) WHERE origin >= 0 OR origin IS NULL"
                path, rows = workspace.write(sql, "written", len(inputs))
        except DataError as error:
            raise self._explain_absent_column(error) from None

        advice = "To score such rows, give a query that keeps them, with --set data.query=SQL."
        if not rows:
            raise DataError(f"The run's query drops every row of {file}. {advice}")
        given_rows = workspace.staged[main].rows
        if rows < given_rows and not traced.is_merged:
            text = f"The run's query takes {counted(given_rows, 'row')} of {file}, and gives only {rows:,}. {advice}"
            self._notes.append(Note(text, warning=True))
        return PredictionRows(workspace.publish(workspace.write_sorted(inputs, path, "inputs")), None, self._notes)

    def _bind(self, main: str, file: str) -> dict[str, str]:
        """Starts a run, and sets the result's `_types`. Returns the cell of each column that holds an input."""
        events.emit(events.Progress("Querying", 0, 0, ""))
        self._incomplete_tables.append(main.lower())
        self._file = file
        self._types: dict[str, str] = {}
        self._workspace.complete_rows()
        types = self._workspace.bind()
        for name, column_type in types.items():
            numbered = f"{name}_1"  # A stored model may know the column `a` that follows `A` so.
            if numbered in self._inputs and numbered not in types and name.lower() in map(str.lower, self._types):
                name = numbered
            self._types[name] = column_type
        joins = count_joins(self._workspace, applies_where=False)  # Rows are predicted whatever WHERE says.
        self._notes = [Note(join.unmatched_message) for join in joins if join.unmatched]
        # A column may be a struct with an input among its fields.
        holders = {*self._inputs, *(parent for name in self._inputs for parent in parent_names(name))}
        return {name: cell for name, cell in cell_names(self._types).items() if name in holders}

    def _reach_all_rows(self, columns: Sequence[str], total_rows: int) -> list[str]:
        """Runs the query at each leniency in turn, until all the main table's rows have a result.

        Returns the paths of Parquet files with the `columns` and `origin`. Each has the rows that no earlier one has.
        """
        parts: list[str] = []
        tried_sql = set()
        absent_error = None
        reached_rows = 0
        for leniency in Leniency:
            traced = self._trace(leniency)
            if traced.sql in tried_sql:
                continue
            tried_sql.add(traced.sql)
            try:
                path = self._write_new_origins(traced, columns, parts, leniency.name)
            except DataError as error:
                absent_error = self._explain_absent_column(error)
                continue
            parts.append(path)
            new_rows = self._engine.scalar(f"SELECT count(DISTINCT origin) FROM {scan([path])}")
            reached_rows += new_rows
            if new_rows and leniency > Leniency.LABELS:
                dropped = f"In training, the query would have dropped {counted(new_rows, 'row')} of {self._file}"
                text = f"{dropped}, by a condition or for want of a match. They are predicted all the same."
                self._notes.append(Note(text, warning=True))
            if reached_rows == total_rows:
                return parts
        if absent_error:
            raise absent_error
        first_lost = self._engine.scalar(
            f"SELECT min(range) + 1 FROM range({total_rows}) ANTI JOIN {scan(parts)} ON range = origin"
        )
        raise DataError(
            f"The query drops {counted(total_rows - reached_rows, 'row')} of {self._file}, such as row {first_lost:,}, "
            f"by a condition that also joins its tables. Add what those lack with --table, or {_WITHOUT_QUERY}."
        )

    def _write_new_origins(self, traced: TracedQuery, columns: Collection[str], earlier: list[str], name: str) -> str:
        """Writes the results for the origins that no `earlier` file has. One below 0 is a row of a window's past."""
        origin = traced.origin("unnest")  # A group's result is that of each of its rows.
        sql = f"FROM ({select_result(self._types, columns, origin)})"
        if earlier:
            sql += f" ANTI JOIN {scan(earlier)} USING (origin)"
        return self._workspace.write(f"{sql} WHERE origin >= 0", name, len(columns))[0]

    def _trace(self, leniency: Leniency) -> TracedQuery:
        """Defines `TRACED_VIEW` as the query at this leniency."""
        labels = {self._workspace.sql_name(name).lower() for name in self._labels}
        absent = {self._workspace.sql_name(name).lower() for _, name in self._absent}
        relaxer = Relaxer(self._engine, self._workspace.tree, leniency, labels, absent, self._incomplete_tables)
        try:
            return trace(self._engine, self._workspace.tree, self._types.values(), relaxer)
        except UntraceableError as reason:
            problem = f"The run's query {reason}, so its rows cannot be matched with those of {self._file}."
            raise DataError(f"{problem} To predict, {_WITHOUT_QUERY}.") from None

    def _explain_absent_column(self, error: DataError) -> DataError:
        """The error to show if a more lenient query cannot do without the column either. Raises any other `error`."""
        match = re.search(rf"{_ABSENT_MARKER} (\d+)", str(error))
        if not match:
            raise error
        return self._absent_column_error(*self._absent[int(match[1])])

    def _absent_column_error(self, file: str, column: str) -> DataError:
        if column in self._labels and column in self._inputs:
            return DataError(f"{file} has no column {column!r}, which is the label. Add it.")
        return DataError(
            f"{file} has no column {column!r}, which the query needs for the model's inputs. "
            f"Add it, empty where it is not known, or {_WITHOUT_QUERY}."
        )

    def _first_result_of_each_row(self, parts: Sequence[str], columns: int) -> str:
        """Writes the first row for each `origin`, and returns the path. Warns if the others differ."""
        position = "(file_index::BIGINT << 40) + file_row_number"
        rows = f"(SELECT *, {position} AS position, hash(*COLUMNS(*)) AS content FROM {scan(parts)})"
        firsts = f"SELECT min(position) AS position, min(content) != max(content) AS differ FROM {rows} GROUP BY origin"
        chosen, _ = self._workspace.write(f"SELECT * FROM {rows} JOIN ({firsts}) USING (position)", "chosen", columns)
        count, first = self._engine.run(f"SELECT count(*), min(origin) + 1 FROM {scan([chosen])} WHERE differ")[0]
        if count:
            problem = f"The query gives several different rows for {counted(count, 'row')} of {self._file}"
            advice = "Each is predicted from one of them. Make the joins' keys unique."
            self._notes.append(Note(f"{problem}, such as row {first:,}. {advice}", warning=True))
        return chosen

    def _write_kept(self, keep: Mapping[str, str], main: StagedTable, chosen: str) -> str:
        """Writes the columns for --keep, from the main table or else from the `chosen` results. Returns the path."""
        selected = {}
        for alias, name in keep.items():
            if alias in main.cells:
                selected[name] = f"given.{main.cells[alias]}"
            else:
                selected[name] = f"chosen.{cell_names(self._types)[name]}"
        given = main.select({column: column for column in main.cells.values()}, is_numbered=True)
        joined = f"{scan([chosen])} AS chosen JOIN ({given}) AS given ON chosen.origin = given.{ROW_NUMBER}"
        return self._workspace.write_named(selected, f"{joined} ORDER BY chosen.origin", "kept")


def _check_kept_columns(keep: Mapping[str, str], main: StagedTable, result_types: Mapping[str, str], file: str) -> None:
    """Each column for --keep must be in the main table or in the result, and be no list."""
    for alias, name in keep.items():
        if alias in main.cells:
            is_list = alias in main.list_columns
        elif name in result_types:
            is_list = result_types[name].endswith("]")
        else:
            raise DataError(f"--keep: neither {file} nor the query's result has a column {name!r}. Check the name.")
        if is_list:
            raise ConfigError(f"--keep: {name!r} is a list. Keep columns that have one value.")
