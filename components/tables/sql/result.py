"""Runs a query over its tables, to one Parquet file whose rows are in a repeatable order."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...records.features import ColumnFormat
from ...storage import files
from ...system import events
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ..table import BadRow
from .engine import SqlEngine, scan, storable
from .facts import QueryFacts, TableFacts
from .joins import JoinCounts, count_joins
from .keys import markers_in
from .options import SPANS_TABLE
from .syntax import tables_in
from .tracing import TRACED_VIEW, TracedQuery, UntraceableError, trace
from .workspace import QUERY_VIEW, QueryWorkspace


@dataclass(frozen=True)
class QueryResult:
    """The file with a query's result, and what was learnt while making it."""

    path: str
    facts: QueryFacts
    notes: Sequence[Note]
    bad_rows: Sequence[BadRow] = ()  # Of the tables.
    unused: Mapping[str, str] = field(default_factory=dict)  # `Feature.unused`, for the tables' columns that have it.
    coded: Collection[str] = ()  # The columns of text in which a word such as `NA` is a value.
    rows_by_span: Sequence[int] = ()  # How many of the rows came from each span of a window, if that is known.


def run_query(
    workspace: QueryWorkspace, types: Mapping[str, str], key_notes: Sequence[Note], span_rows: Sequence[int] = ()
) -> QueryResult:
    """Runs the bound query, and removes the staged tables' files. Raises `DataError` if it gives no rows.

    Rows come in the order of ORDER BY, or else of the main table. Without a main table they come as DuckDB gives them.
    If the main table is a window whose spans have `span_rows`, the rows from each span stay together.
    """
    events.emit(events.Progress("Querying", 0, 0, ""))
    engine = workspace.engine
    tables = workspace.staged.values()
    try:
        traced: TracedQuery | None = trace(engine, workspace.tree, types.values())
    except UntraceableError:
        traced = None
    joins = count_joins(workspace)
    table_facts = {name: _table_facts(workspace, name) for name in workspace.staged}
    with engine.showing_progress("Running the query"):
        unsorted, rows = _write_unsorted(workspace, types, is_traced=traced is not None)
    for table in tables:
        for path in table.parts:
            files.remove(path)

    repeats_rows = _repeats_rows(engine, traced, joins, unsorted)
    join_notes = [note for join in joins for note in join.notes(repeats_rows)]
    if not rows:
        reason = " ".join(note.text for note in join_notes if note.warning) or "Check its conditions."
        raise DataError(f"data.query gives no rows. {reason}")
    rows_by_span: list[int] = []
    with engine.showing_progress("Ordering the result"):
        if span_rows and traced and traced.main == SPANS_TABLE:
            path, rows_by_span = _write_by_span(workspace, traced, unsorted, list(types), span_rows)
        else:
            path = _write_in_order(workspace, traced, unsorted, list(types))

    sizes = (f"{counted(table.rows, 'row')} of {name}" for name, table in workspace.staged.items())
    notes = [note for table in tables for note in table.notes]
    notes += key_notes
    notes.append(Note(f"The query takes {format_list(sizes, 20)}, and gives {counted(rows, 'row')}."))
    notes += join_notes + _numbered_column_notes(workspace, types)
    bad_rows = [bad for table in tables for _, bad in table.bad_rows]
    unused = {feature.name: feature.unused for table in tables for feature in table.features if feature.unused}
    coded = _coded_columns(engine, types, unsorted)
    facts = QueryFacts(rows=rows, main=_main_table(workspace, traced), tables=table_facts)
    return QueryResult(workspace.publish(path), facts, notes, bad_rows, unused, coded, rows_by_span)


def _write_unsorted(workspace: QueryWorkspace, types: Mapping[str, str], is_traced: bool) -> tuple[str, int]:
    """Writes the result with columns c0, c1 and so on, and if it is traced `origin`. Returns its path and rows."""
    columns = [f"c{number}" for number in range(len(types))]
    selected = [
        f"{storable(column, column_type)} AS {column}"
        for column, column_type in zip(columns, types.values(), strict=True)
    ]
    view = QUERY_VIEW
    if is_traced:
        view = TRACED_VIEW
        columns.append("origin")
        selected.append("origin")
    sql = f"SELECT {', '.join(selected)} FROM {view} AS result({', '.join(columns)})"
    return workspace.write(sql, "raw", len(types))


def _repeats_rows(engine: SqlEngine, traced: TracedQuery | None, joins: Sequence[JoinCounts], unsorted: str) -> bool:
    """Whether a row of the main table may be in the result more than once."""
    if traced is None:
        return True
    if traced.is_merged or not any(join.extra for join in joins):
        return False
    return engine.scalar(f"SELECT count(origin) > count(DISTINCT origin) FROM {scan([unsorted])}")


def _write_in_order(workspace: QueryWorkspace, traced: TracedQuery | None, unsorted: str, names: Sequence[str]) -> str:
    """Gives the columns their `names`, and sorts the rows by `origin` if they need it. Returns the new path."""
    engine = workspace.engine
    columns = {name: f"c{number}" for number, name in enumerate(names)}
    if traced and not traced.is_ordered:
        steps = f"SELECT origin < lag(origin) OVER () OR origin IS NULL AS is_back FROM {scan([unsorted])}"
        is_out_of_order = engine.scalar(f"SELECT bool_or(is_back) FROM ({steps})")
        if is_out_of_order:
            return engine.write_sorted(columns, unsorted, "result", workspace.group_rows(len(names)))
    return workspace.write_named(columns, scan([unsorted]), "result")


def _write_by_span(
    workspace: QueryWorkspace, traced: TracedQuery, unsorted: str, names: Sequence[str], span_rows: Sequence[int]
) -> tuple[str, list[int]]:
    """As `_write_in_order`, with ORDER BY applied within each span. Also returns how many rows came from each.

    A row that a FULL JOIN adds comes from none, and counts as the newest span's.
    """
    starts = list(itertools.accumulate(span_rows[:-1], initial=0))
    span = _span_of_origin(starts, 0)
    counts = dict(workspace.engine.run(f"SELECT {span}, count(*) FROM {scan([unsorted])} GROUP BY ALL"))
    if traced.is_ordered:  # Tied rows keep their order.
        sql = f"SELECT * REPLACE ({span} AS origin) FROM {scan([unsorted])}"
        unsorted, _ = workspace.write(sql, "by-span", len(names))
    path = _write_in_order(workspace, dataclasses.replace(traced, is_ordered=False), unsorted, names)
    return path, [counts.get(index, 0) for index in range(len(span_rows))]


def _span_of_origin(starts: Sequence[int], first: int) -> str:
    """SQL for a binary search of `origin` among the first rows of some spans, which are numbered from `first`."""
    middle = len(starts) // 2
    if not middle:
        return str(first)
    earlier = _span_of_origin(starts[:middle], first)
    later = _span_of_origin(starts[middle:], first + middle)
    return f"CASE WHEN origin < {starts[middle]} THEN {earlier} ELSE {later} END"


def _coded_columns(engine: SqlEngine, types: Mapping[str, str], unsorted: str) -> list[str]:
    """The tables' missing cells are NULL by now, so a word such as `NA` that is left in the result is a value."""
    coded = []
    for number, (name, column_type) in enumerate(types.items()):
        if column_type == "VARCHAR" and markers_in(engine, f"c{number}", scan([unsorted])):
            coded.append(name)
    return coded


def _main_table(workspace: QueryWorkspace, traced: TracedQuery | None) -> str:
    """If the query cannot be traced, its main table is the first that it names."""
    for name in workspace.staged:
        if traced and name.lower() == traced.main:
            return name
    return tables_in(workspace.tree, workspace.staged)[0]


def _table_facts(workspace: QueryWorkspace, name: str) -> TableFacts:
    """What the run records of a table, whose staged files must still be there."""
    table = workspace.staged[name]
    types = workspace.types[name]
    facts = TableFacts(rows=table.rows, columns=[_non_default_fields(column) for column in table.columns], types=types)
    numbers = [column for column in types if types[column] in ("BIGINT", "DOUBLE") and workspace.may_use(column)]
    if numbers:
        cells = table.cells
        finite = (f"CASE WHEN isfinite({cells[column]}) THEN {cells[column]}::DOUBLE END" for column in numbers)
        selected = ", ".join(f"[min({value}), max({value})]" for value in finite)
        (ranges,) = workspace.engine.run(f"SELECT {selected} FROM {scan(list(table.parts))}")
        facts["ranges"] = {column: limits for column, limits in zip(numbers, ranges, strict=True) if None not in limits}
    if name in workspace.key_options:
        keys = workspace.key_options[name].items()
        facts["keys"] = {column: options.model_dump(exclude_defaults=True) for column, options in keys}
    return facts


def _non_default_fields(column: ColumnFormat) -> dict[str, Any]:
    """The fields that differ from their defaults, as JSON."""
    values = {}
    for column_field in dataclasses.fields(column):
        value = getattr(column, column_field.name)
        if value == column_field.default:
            continue
        if isinstance(value, tuple):
            value = list(value)
        values[column_field.name] = value
    return values


def _numbered_column_notes(workspace: QueryWorkspace, result_names: Collection[str]) -> list[Note]:
    """A note on the columns that DuckDB gave a number because `*` brought their name twice, if there are any."""
    table_names = {feature.name for table in workspace.staged.values() for feature in table.features}
    numbered = []
    for name in result_names:
        is_numbered = name not in table_names and re.sub(r"[_:]\d+$", "", name) in table_names
        if is_numbered and not workspace.may_use(name):
            numbered.append(name)
    if not numbered:
        return []
    text = f"Tables share a column's name, so the result has {format_list(numbered)}."
    return [Note(f"{text} `SELECT * EXCLUDE (…)` leaves one out.")]
