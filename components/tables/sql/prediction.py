"""Runs a trained model's query over a new main table, so as to give exactly one row for each of its rows, in order."""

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
from .engine import POSITION, identifier, literal, scan, stored
from .facts import TableFacts
from .joins import count_joins
from .staging import StagedTable
from .tracing import ROW, Leniency, Relaxation, Untraceable, trace
from .workspace import QueryWorkspace

WITHOUT_QUERY = "give a table that has the result's columns, with --no-query"
_TRACED, _LACKS = "rowmill_traced", "rowmill lacks"


@dataclass(frozen=True)
class PredictionRows:
    inputs: str  # A Parquet file with the model's columns.
    kept: str | None  # One with the columns to keep.
    notes: list[Note]


class PredictionQuery:
    """`inputs` are the columns of the result that the model takes."""

    def __init__(self, space: QueryWorkspace, inputs: Collection[str], labels: Collection[str]) -> None:
        self._space, self._inputs, self._labels = space, inputs, labels
        self._absent: list[tuple[str, str]] = []  # Each a file, and a column that training's table had.
        self._replaced: list[str] = []  # The main table, and any other that lacks a column.

    def replace(
        self, name: str, facts: TableFacts, paths: Sequence[str], options: ReadOptions, needs: TableNeeds
    ) -> StagedTable:
        """Reads files as the table `name` was read in training, and any `trained` columns that they have."""
        columns, types = TypeAdapter(list[ColumnFormat]).validate_python(facts["columns"]), facts["types"]
        passed = {*self._inputs, *(re.sub(r"_\d+$", "", one) for one in self._inputs), *(needs.trained or ())}
        wanted = [
            one for one in columns if one.type != "empty" and (one.name in passed or self._space.may_use(one.name))
        ]
        trained = {**(needs.trained or {}), **{one.name: one for one in wanted}}
        staged = self._space.stage(name, paths, options, replace(needs, trained=trained, optional=list(trained)))
        read, cells, lists = staged.cells, {}, {one.name for one in staged.features if one.is_list or one.shape}
        for column in columns:
            if column.name in lists and types[column.name] == "VARCHAR":
                raise DataError(f"{paths[0]}: {column.name!r} holds lists, and was text in training. Write it as then.")
            if column.name in read:
                cells[column.name] = self._as_trained(staged, read[column.name], types[column.name])
            elif column.type == "empty":
                cells[column.name] = f"NULL::{types[column.name]}"
            else:
                # DuckDB works out only the columns that it needs, so this is raised only if one is.
                failure = f"error({literal(f'{_LACKS} {len(self._absent)}')})"
                cells[column.name] = (
                    f"CASE WHEN file_row_number >= 0 THEN {failure} ELSE NULL::{types[column.name]} END"
                )
                self._absent.append((paths[0], column.name))
                self._replaced.append(name.lower())
        self._space.offer(name, cells)
        return staged

    def _as_trained(self, staged: StagedTable, cell: str, kind: str) -> str:
        """A prediction reads integers as floats. They stay so only if one has a fraction."""
        odd = f"SELECT bool_or({cell} IS DISTINCT FROM try_cast({cell} AS BIGINT)) FROM {scan(list(staged.parts))}"
        return cell if kind == "BIGINT" and self._space.engine.one(odd) else f"{cell}::{kind}"

    def run(self, main: str, file: str, keep: Mapping[str, str]) -> PredictionRows:
        """`keep` has, by the name under which `main` was asked for it, each column to keep. The result's serve too."""
        events.emit(events.Progress("Querying", 0, 0, ""))
        space, engine, staged = self._space, self._space.engine, self._space.staged[main]
        types, own = space.bind(), staged.cells
        self._replaced.append(main.lower())
        if unknown := [name for alias, name in keep.items() if alias not in own and name not in types]:
            raise DataError(
                f"--keep: neither {file} nor the query's result has a column {unknown[0]!r}. Check the name."
            )
        lists = {one.name for one in staged.features if one.is_list or one.shape}
        for alias, name in keep.items():
            if alias in lists if alias in own else types[name].endswith("]"):
                raise ConfigError(f"--keep: {name!r} is a list. Keep columns that have one value.")
        inputs = [name for name in types if any(f"{one}.".startswith(f"{name}.") for one in self._inputs)]
        taken = list(dict.fromkeys([*inputs, *(name for alias, name in keep.items() if alias not in own)]))
        parts, notes = self._answered(types, taken, file, staged.rows)

        cells = {name: f"c{at}" for at, name in enumerate(taken)}
        rows = f"(SELECT *, {POSITION} AS position, hash({', '.join(cells.values())}) AS content FROM {scan(parts)})"
        firsts = f"SELECT min(position) AS position, min(content) != max(content) AS differ FROM {rows} GROUP BY origin"
        chosen, _ = space.write(f"SELECT * FROM {rows} JOIN ({firsts}) USING (position)", "chosen", len(taken))
        count, first = engine.run(f"SELECT count(*), min(origin) + 1 FROM {scan([chosen])} WHERE differ")[0]
        if count:
            text = (
                f"The query gives several different rows for {counted(count, 'row')} of {file}, such as row {first:,}."
            )
            notes.append(Note(f"{text} Each is predicted from one of them. Make the joins' keys unique.", warning=True))

        named = ", ".join(f"own.{cells[name]} AS {identifier(name)}" for name in inputs)
        path = space.publish(engine.write_sorted(named, chosen, "inputs", space.group_rows(len(inputs))))
        if not keep:
            return PredictionRows(path, None, notes)
        given = staged.select({cell: cell for cell in own.values()}, is_numbered=True)
        named = ", ".join(
            (f"given.{own[alias]}" if alias in own else f"chosen.{cells[name]}") + f" AS {identifier(name)}"
            for alias, name in keep.items()
        )
        sql = f"SELECT {named} FROM {scan([chosen])} AS chosen JOIN ({given}) AS given ON chosen.origin = given.{ROW}"
        return PredictionRows(
            path, space.publish(space.write(f"{sql} ORDER BY chosen.origin", "kept", len(keep))[0]), notes
        )

    def _answered(
        self, types: Mapping[str, str], taken: Sequence[str], file: str, total: int
    ) -> tuple[list[str], list[Note]]:
        """Files with the result's rows. Each has those that only a more lenient query than the last one reaches."""
        space, engine = self._space, self._space.engine
        labels, absent = {name.lower() for name in self._labels}, {name.lower() for _, name in self._absent}
        aliases = {name: f"r{at}" for at, name in enumerate(types)}
        cells = ", ".join(f"{stored(aliases[name], types[name])} AS c{at}" for at, name in enumerate(taken))
        parts, notes, tried, done = list[str](), list[Note](), dict[str, DataError | None](), 0
        for leniency in Leniency:
            try:
                traced = trace(
                    engine, space.tree, types.values(), _TRACED, Relaxation(leniency, labels, absent, self._replaced)
                )
            except Untraceable as reason:
                problem = f"The run's query {reason}, so its rows cannot be matched with those of {file}."
                raise DataError(f"{problem} To predict, {WITHOUT_QUERY}.") from None
            if traced.sql in tried:
                continue
            origin = "unnest(origin)" if traced.is_merged else "origin"
            sql = f"SELECT {cells}, {origin} AS origin FROM {_TRACED} AS result({', '.join(aliases.values())}, origin)"
            earlier = f"ANTI JOIN {scan(parts)} USING (origin)" if parts else ""
            try:
                path, _ = space.write(
                    f"SELECT * FROM ({sql}) {earlier} WHERE origin NOT NULL", leniency.name, len(taken)
                )
            except DataError as error:
                tried[traced.sql] = self._lack(error)
                continue
            tried[traced.sql], reached = None, engine.one(f"SELECT count(DISTINCT origin) FROM {scan([path])}")
            parts, done = [*parts, path], done + reached
            if reached and leniency > Leniency.LABELS:
                text = (
                    f"In training, the query would have dropped {counted(reached, 'row')} of {file}, by a condition or"
                )
                notes.append(Note(f"{text} for want of a match. They are predicted all the same.", warning=True))
            if done == total:
                return parts, self._of_joins() + notes
        if lack := next(filter(None, reversed(tried.values())), None):
            raise lack
        lost = f"SELECT min(range) + 1 FROM range({total}) ANTI JOIN {scan(parts)} ON range = origin"
        raise DataError(
            f"The query drops {counted(total - done, 'row')} of {file}, such as row {engine.one(lost):,}, by a "
            f"condition that also joins its tables. Add what those lack with --table, or {WITHOUT_QUERY}."
        )

    def _of_joins(self) -> list[Note]:
        """WHERE is left out, as rows are answered whatever it says."""
        joins = count_joins(self._space.engine, self._space.tree, is_filtered=False)
        return [Note(join.without_match) for join in joins if join.unmatched]

    def _lack(self, error: DataError) -> DataError:
        """Raises any error but that of an absent column, which a more lenient query may do without."""
        if not (found := re.search(rf"{_LACKS} (\d+)", str(error))):
            raise error
        file, column = self._absent[int(found[1])]
        return DataError(
            f"{file} has no column {column!r}, which the query needs for the model's inputs. "
            f"Add it, empty where it is not known, or {WITHOUT_QUERY}."
        )
