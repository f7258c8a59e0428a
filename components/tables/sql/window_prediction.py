"""Runs a trained model's query for a new span, whose rows follow those of a window in the table `spans`."""

from collections.abc import Mapping, Sequence

from .. import names
from ..options import ReadOptions
from ..table import TableNeeds
from .engine import scan
from .facts import TableFacts
from .options import SPANS_TABLE
from .prediction import PredictionQuery
from .relaxation import Leniency
from .staging import StagedTable


class WindowPredictionQuery(PredictionQuery):
    """Call `replace` for `spans` before any other table, and `add_past` after them.

    A column that the new span lacks is NULL there, since the past may be all that the query needs of it, as for a lag.
    """

    def replace(
        self, name: str, facts: TableFacts, paths: Sequence[str], options: ReadOptions, needs: TableNeeds
    ) -> StagedTable:
        staged = super().replace(name, facts, paths, options, needs)
        if name == SPANS_TABLE:
            self._new = staged
            self._span_types = facts["types"]
            self._absent.clear()
        return staged

    def add_past(self, past: StagedTable, constants: Mapping[str, str]) -> None:
        """Puts the window before the span that `replace` read. `constants` has the SQL of its name and date."""
        self._workspace.staged[SPANS_TABLE] = self._new
        self._past = past
        self._known = dict(constants)
        for column, sql_type in self._span_types.items():
            if column in self._new.cells:
                self._known.setdefault(column, self._cast_as_trained(self._new, column, sql_type))
        self._lacked = [column for column in self._span_types if column not in self._known]
        self._labels = [*self._labels, *self._lacked]  # A condition on them still filters the past.
        self._past_cells = {column: past.cells.get(names.find(column, past.cells) or "") for column in self._span_types}
        earlier = {column: cell or f"NULL::{self._span_types[column]}" for column, cell in self._past_cells.items()}
        self._workspace.earlier_rows[SPANS_TABLE] = (past, earlier)
        self._fill_lacked({})

    def _fill_lacked(self, values: Mapping[str, str]) -> None:
        """Defines the new span's columns. Those that it lacks get the SQL in `values`, or else NULL."""
        expressions = {}
        for column, sql_type in self._span_types.items():
            expressions[column] = self._known.get(column) or f"{values.get(column, 'NULL')}::{sql_type}"
        self._workspace.expressions[SPANS_TABLE] = expressions

    def _bind(self, main: str, file: str) -> dict[str, str]:
        inputs = super()._bind(main, file)
        with self._engine.showing_progress("Running the query"):
            self._check_lacked_columns(list(inputs))
        return inputs

    def _check_lacked_columns(self, inputs: Sequence[str]) -> None:
        """Refuses a column that the new span lacks, if the model's inputs change when that is given a value."""
        reachable = [column for column in self._lacked if column in inputs or self._workspace.may_use(column)]
        suspects = [column for column in reachable if self._past_cells[column]]
        if not suspects:
            return

        def inputs_hash(columns: Sequence[str], aggregate: str) -> int:
            """With `columns` set to an aggregate of their values in the newest span of the past."""
            newest = scan(list(self._past.parts)[-1:])
            values = {name: f"(SELECT {aggregate}({self._past_cells[name]}) FROM {newest})" for name in columns}
            self._fill_lacked(values)
            self._workspace.define_tables()
            path = self._write_new_origins(self._trace(max(Leniency)), inputs, [], "trial")
            return self._engine.scalar(f"SELECT sum(hash(trial)) FROM {scan([path])} AS trial")

        with_nulls = inputs_hash([], "")

        def changes_inputs(columns: Sequence[str]) -> bool:
            return any(inputs_hash(columns, aggregate) != with_nulls for aggregate in ("max", "min"))

        if changes_inputs(suspects):
            needed = next((column for column in suspects if changes_inputs([column])), suspects[0])
            raise self._absent_column_error(self._file, needed)
        self._fill_lacked({})
        self._workspace.define_tables()
