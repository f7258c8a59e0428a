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
from ..options import ReadOptions
from ..table import TableNeeds
from .engine import POSITION, literal, scan, storable
from .facts import TableFacts
from .joins import count_joins
from .relaxation import Leniency, Relaxation
from .staging import StagedTable
from .tracing import ROW_NUMBER, TRACED_VIEW, TracedQuery, UntraceableError, trace
from .workspace import QueryWorkspace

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
        read = staged.cells
        lists = staged.list_columns
        expressions = {}
        for column in columns:
            sql_type = facts["types"][column.name]
            if column.name in lists and sql_type == "VARCHAR":
                raise DataError(f"{paths[0]}: {column.name!r} holds lists, and was text in training. Write it as then.")
            if column.name in read:
                expressions[column.name] = self._cast_as_trained(staged, read[column.name], sql_type)
            elif column.type == "empty":
                expressions[column.name] = f"NULL::{sql_type}"
            else:
                # DuckDB works out only the columns that it needs, so this is raised only if the column is needed.
                failure = f"error({literal(f'{_ABSENT_MARKER} {len(self._absent)}')})"
                expressions[column.name] = f"CASE WHEN file_row_number >= 0 THEN {failure} ELSE NULL::{sql_type} END"
                self._absent.append((paths[0], column.name))
                self._incomplete_tables.append(name.lower())
        self._workspace.define_columns(name, expressions)
        return staged

    def _columns_to_read(self, columns: Sequence[ColumnFormat], needs: TableNeeds) -> dict[str, ColumnFormat]:
        """Those in `needs.trained`, and those of training's `columns` that the query may use or pass to the model."""
        to_read = dict(needs.trained or {})
        unnumbered_inputs = (re.sub(r"_\d+$", "", name) for name in self._inputs)  # A repeated name got a number.
        passed_on = {*self._inputs, *unnumbered_inputs, *to_read}
        for column in columns:
            if column.type != "empty" and (column.name in passed_on or self._workspace.may_use(column.name)):
                to_read[column.name] = column
        return to_read

    def _cast_as_trained(self, staged: StagedTable, column: str, sql_type: str) -> str:
        """SQL for a column with its type in training. Integers are read as floats, and stay so if one is not whole."""
        if sql_type == "BIGINT":
            is_fraction = f"{column} IS DISTINCT FROM try_cast({column} AS BIGINT)"
            if self._engine.scalar(f"SELECT bool_or({is_fraction}) FROM {scan(list(staged.parts))}"):
                return column
        return f"{column}::{sql_type}"

    def share_outside(self, table: str, column: str, low: float, high: float) -> float:
        """The share of a staged column's numbers that are not from `low` to `high`."""
        staged = self._workspace.staged[table]
        is_outside = f"{staged.cells[column]} NOT BETWEEN {literal(str(low))}::DOUBLE AND {literal(str(high))}::DOUBLE"
        return self._engine.scalar(f"SELECT coalesce(avg(({is_outside})::INT), 0) FROM {scan(list(staged.parts))}")

    def run(self, main: str, file: str, keep: Mapping[str, str]) -> PredictionRows:
        """Runs the query. `main` is the name of the main table, and `file` names its files in messages.

        `keep` has the columns for --keep, each under the alias by which `replace` was asked to read it. One that the
        main table lacks is taken from the result.
        """
        events.emit(events.Progress("Querying", 0, 0, ""))
        workspace = self._workspace
        staged = workspace.staged[main]
        types = self._as_the_model_names(workspace.bind())
        joins = count_joins(workspace, applies_where=False)  # Rows are predicted whatever WHERE says.
        self._incomplete_tables.append(main.lower())
        _check_kept_columns(keep, staged, types, file)
        inputs = [name for name in types if self._holds_input(name)]
        kept_from_result = [name for alias, name in keep.items() if alias not in staged.cells]
        # In the scratch files, the result's columns are c0, c1 and so on.
        stored_names = {name: f"c{number}" for number, name in enumerate(dict.fromkeys(inputs + kept_from_result))}

        with self._engine.showing_progress("Running the query"):
            self._check_lacked_columns(types, inputs, file)
            parts, reach_notes = self._reach_all_rows(types, stored_names, file, staged.rows)
        notes = [Note(join.unmatched_message) for join in joins if join.unmatched] + reach_notes
        chosen = self._first_result_of_each_row(parts, list(stored_names.values()))
        notes += self._ambiguity_notes(chosen, file)
        columns = {name: stored_names[name] for name in inputs}
        inputs_path = self._engine.write_sorted(columns, chosen, "inputs", workspace.group_rows(len(inputs)))
        kept_path = None
        if keep:
            kept_path = workspace.publish(self._write_kept(keep, staged, chosen, stored_names))
        return PredictionRows(workspace.publish(inputs_path), kept_path, notes)

    def run_as_written(self, main: str, file: str) -> PredictionRows:
        """The rows that training would have had, for scoring: the query may drop, multiply and group the main table's.

        Only a condition on a column that the new tables lack is left out.
        """
        events.emit(events.Progress("Querying", 0, 0, ""))
        workspace = self._workspace
        types = self._as_the_model_names(workspace.bind())
        notes = [Note(join.unmatched_message) for join in count_joins(workspace, applies_where=False) if join.unmatched]
        self._incomplete_tables.append(main.lower())
        stored_names = {name: f"c{number}" for number, name in enumerate(filter(self._holds_input, types))}
        self._check_lacked_columns(types, list(stored_names), file)
        traced = self._trace(types, Leniency.AS_WRITTEN, file)
        origin = "origin"
        if traced.is_merged:
            origin = "list_max(origin)"
        sql = f"FROM ({_results_sql(types, stored_names, origin)}) WHERE origin >= 0 OR origin IS NULL"
        try:
            with self._engine.showing_progress("Running the query"):
                path, rows = workspace.write(sql, "written", len(stored_names))
        except DataError as error:
            raise self._explain_absent_column(error) from None

        advice = "To score such rows, give a query that keeps them, with --set data.query=SQL."
        if not rows:
            raise DataError(f"The run's query drops every row of {file}. {advice}")
        given_rows = workspace.staged[main].rows
        if rows < given_rows and not traced.is_merged:
            text = f"The run's query takes {counted(given_rows, 'row')} of {file}, and gives only {rows:,}. {advice}"
            notes.append(Note(text, warning=True))
        sorted_path = self._engine.write_sorted(stored_names, path, "inputs", workspace.group_rows(len(stored_names)))
        return PredictionRows(workspace.publish(sorted_path), None, notes)

    def _check_lacked_columns(self, types: Mapping[str, str], inputs: Sequence[str], file: str) -> None:
        """There is nothing to do here, as DuckDB fails when it comes to a column that a new table lacks."""

    def _as_the_model_names(self, types: Mapping[str, str]) -> dict[str, str]:
        """The result's types by column. A stored model may know the column `a` that follows `A` as `a_1`."""
        renamed: dict[str, str] = {}
        for name, column_type in types.items():
            numbered = f"{name}_1"
            if numbered in self._inputs and numbered not in types and name.lower() in map(str.lower, renamed):
                name = numbered
            renamed[name] = column_type
        return renamed

    def _holds_input(self, column: str) -> bool:
        """Whether a column of the result is a model input, or a struct with one among its fields."""
        return any(name == column or name.startswith(f"{column}.") for name in self._inputs)

    def _reach_all_rows(
        self, types: Mapping[str, str], stored_names: Mapping[str, str], file: str, total_rows: int
    ) -> tuple[list[str], list[Note]]:
        """Runs the query at each leniency in turn, until all the main table's rows have a result.

        Returns the paths of Parquet files with `stored_names` and `origin`. Each has the rows that no earlier one has.
        """
        parts: list[str] = []
        notes: list[Note] = []
        tried_sql = set()
        absent_error = None
        reached_rows = 0
        for leniency in Leniency:
            traced = self._trace(types, leniency, file)
            if traced.sql in tried_sql:
                continue
            tried_sql.add(traced.sql)
            try:
                sql = new_origins_sql(traced, types, stored_names, parts)
                path, _ = self._workspace.write(sql, leniency.name, len(stored_names))
            except DataError as error:
                absent_error = self._explain_absent_column(error)
                continue
            parts.append(path)
            new_rows = self._engine.scalar(f"SELECT count(DISTINCT origin) FROM {scan([path])}")
            reached_rows += new_rows
            if new_rows and leniency > Leniency.LABELS:
                text = (
                    f"In training, the query would have dropped {counted(new_rows, 'row')} of {file}, by a condition "
                    "or for want of a match. They are predicted all the same."
                )
                notes.append(Note(text, warning=True))
            if reached_rows == total_rows:
                return parts, notes
        if absent_error:
            raise absent_error
        first_lost = self._engine.scalar(
            f"SELECT min(range) + 1 FROM range({total_rows}) ANTI JOIN {scan(parts)} ON range = origin"
        )
        raise DataError(
            f"The query drops {counted(total_rows - reached_rows, 'row')} of {file}, such as row {first_lost:,}, by a "
            f"condition that also joins its tables. Add what those lack with --table, or {_WITHOUT_QUERY}."
        )

    def _trace(self, types: Mapping[str, str], leniency: Leniency, file: str) -> TracedQuery:
        """Defines `TRACED_VIEW` as the query at this leniency."""
        labels = {self._workspace.sql_name(name).lower() for name in self._labels}
        absent = {self._workspace.sql_name(name).lower() for _, name in self._absent}
        relaxation = Relaxation(leniency, labels, absent, self._incomplete_tables)
        try:
            return trace(self._engine, self._workspace.tree, types.values(), relaxation)
        except UntraceableError as reason:
            problem = f"The run's query {reason}, so its rows cannot be matched with those of {file}."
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

    def _first_result_of_each_row(self, parts: Sequence[str], columns: Sequence[str]) -> str:
        """Writes the first row for each `origin`, and returns the path. Its column `differ` says if the others do."""
        rows = f"(SELECT *, {POSITION} AS position, hash({', '.join(columns)}) AS content FROM {scan(parts)})"
        firsts = f"SELECT min(position) AS position, min(content) != max(content) AS differ FROM {rows} GROUP BY origin"
        sql = f"SELECT * FROM {rows} JOIN ({firsts}) USING (position)"
        return self._workspace.write(sql, "chosen", len(columns))[0]

    def _ambiguity_notes(self, chosen: str, file: str) -> list[Note]:
        """A warning, if any row of the main table had several different results."""
        count, first = self._engine.run(f"SELECT count(*), min(origin) + 1 FROM {scan([chosen])} WHERE differ")[0]
        if not count:
            return []
        text = (
            f"The query gives several different rows for {counted(count, 'row')} of {file}, such as row {first:,}. "
            "Each is predicted from one of them. Make the joins' keys unique."
        )
        return [Note(text, warning=True)]

    def _write_kept(
        self, keep: Mapping[str, str], main: StagedTable, chosen: str, stored_names: Mapping[str, str]
    ) -> str:
        """Writes the columns for --keep, from the main table or else from the `chosen` results. Returns the path."""
        main_columns = main.cells
        selected = {}
        for alias, name in keep.items():
            if alias in main_columns:
                selected[name] = f"given.{main_columns[alias]}"
            else:
                selected[name] = f"chosen.{stored_names[name]}"
        given = main.select({column: column for column in main_columns.values()}, is_numbered=True)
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


def _results_sql(types: Mapping[str, str], stored_names: Mapping[str, str], origin: str) -> str:
    """Selects `stored_names` from the traced query, and the expression `origin` under that name."""
    aliases = {name: f"r{number}" for number, name in enumerate(types)}
    selected = [f"{storable(aliases[name], types[name])} AS {stored}" for name, stored in stored_names.items()]
    selected.append(f"{origin} AS origin")
    return f"SELECT {', '.join(selected)} FROM {TRACED_VIEW} AS result({', '.join(aliases.values())}, origin)"


def new_origins_sql(
    traced: TracedQuery, types: Mapping[str, str], stored_names: Mapping[str, str], earlier_parts: Sequence[str]
) -> str:
    """Selects `stored_names` and `origin` from the traced query, for the origins that no earlier part has.

    An origin below 0 is a row of a window's past.
    """
    origin = "origin"
    if traced.is_merged:  # A group's result is the result of each of its rows.
        origin = "unnest(origin)"
    results = _results_sql(types, stored_names, origin)
    without_earlier = ""
    if earlier_parts:
        without_earlier = f"ANTI JOIN {scan(earlier_parts)} USING (origin)"
    return f"SELECT * FROM ({results}) {without_earlier} WHERE origin >= 0"
