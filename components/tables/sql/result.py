"""Runs a query over its tables, to one Parquet file whose rows are in a repeatable order."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from ...records.features import ColumnFormat
from ...storage import files
from ...system import events
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ..table import BadRow
from .engine import cell_names, scan
from .facts import QueryFacts, TableFacts
from .joins import count_joins
from .keys import markers_in
from .options import SPANS_TABLE
from .syntax import tables_in
from .tracing import TracedQuery, UntraceableError, trace
from .workspace import QueryWorkspace, select_result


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
        sql = select_result(types, types, "origin")
    except UntraceableError:
        traced = None
        sql = select_result(types, types)
    joins = count_joins(workspace)
    table_facts = {name: _table_facts(workspace, name) for name in workspace.staged}
    with engine.showing_progress("Running the query"):
        unsorted, rows = workspace.write(sql, "raw", len(types))
    for table in tables:
        for path in table.parts:
            files.remove(path)

    repeats_rows = traced is None  # A row of the main table may be in the result more than once.
    if traced and not traced.is_merged and any(join.extra for join in joins):
        repeats_rows = engine.scalar(f"SELECT count(origin) > count(DISTINCT origin) FROM {scan([unsorted])}")
    join_notes = [note for join in joins for note in join.notes(repeats_rows)]
    if not rows:
        reason = " ".join(note.text for note in join_notes if note.warning) or "Check its conditions."
        raise DataError(f"data.query gives no rows. {reason}")
    cells = cell_names(types)
    with engine.showing_progress("Ordering the result"):
        path, rows_by_span = _write_in_order(workspace, traced, unsorted, cells, span_rows)

    sizes = (f"{counted(table.rows, 'row')} of {name}" for name, table in workspace.staged.items())
    notes = [note for table in tables for note in table.notes]
    notes += key_notes
    notes.append(Note(f"The query takes {format_list(sizes, 20)}, and gives {counted(rows, 'row')}."))
    notes += join_notes + _numbered_column_notes(workspace, types)
    bad_rows = [bad for table in tables for _, bad in table.bad_rows]
    unused = {feature.name: feature.unused for table in tables for feature in table.features if feature.unused}
    # The tables' missing cells are NULL by now, so a word such as `NA` that is left in the result is a value.
    coded = [name for name in types if types[name] == "VARCHAR" and markers_in(engine, cells[name], scan([unsorted]))]
    named = tables_in(workspace.tree, workspace.staged)  # If the query cannot be traced, the first is the main one.
    main = next(name for name in named if not traced or name.lower() == traced.main)
    facts = QueryFacts(rows=rows, main=main, tables=table_facts)
    return QueryResult(workspace.publish(path), facts, notes, bad_rows, unused, coded, rows_by_span)


def _write_in_order(
    workspace: QueryWorkspace, traced: TracedQuery | None, path: str, cells: Mapping[str, str], span_rows: Sequence[int]
) -> tuple[str, list[int]]:
    """Gives the result's columns their names, and sorts its rows if they need it. Also returns `rows_by_span`."""
    engine = workspace.engine
    needs_sorting = traced and not traced.is_ordered
    rows_by_span = []
    if span_rows and traced and traced.main == SPANS_TABLE:
        # A row that a FULL JOIN adds comes from no span, and counts as the newest's.
        span = _span_of_origin(list(itertools.accumulate(span_rows[:-1], initial=0)), 0)
        counts = dict(engine.run(f"SELECT {span}, count(*) FROM {scan([path])} GROUP BY ALL"))
        rows_by_span = [counts.get(index, 0) for index in range(len(span_rows))]
        if traced.is_ordered:  # Tied rows keep their order, so ORDER BY holds within each span.
            path, _ = workspace.write(f"SELECT * REPLACE ({span} AS origin) FROM {scan([path])}", "by-span", len(cells))
            needs_sorting = True
    steps = f"SELECT origin < lag(origin) OVER () OR origin IS NULL AS is_back FROM {scan([path])}"
    if needs_sorting and engine.scalar(f"SELECT bool_or(is_back) FROM ({steps})"):
        return workspace.write_sorted(cells, path, "result"), rows_by_span
    return workspace.write_named(cells, scan([path]), "result"), rows_by_span


def _span_of_origin(starts: Sequence[int], first: int) -> str:
    """SQL for a binary search of `origin` among the first rows of some spans, which are numbered from `first`."""
    middle = len(starts) // 2
    if not middle:
        return str(first)
    earlier = _span_of_origin(starts[:middle], first)
    later = _span_of_origin(starts[middle:], first + middle)
    return f"CASE WHEN origin < {starts[middle]} THEN {earlier} ELSE {later} END"


def _table_facts(workspace: QueryWorkspace, name: str) -> TableFacts:
    """What the run records of a table, whose staged files must still be there."""
    table = workspace.staged[name]
    types = workspace.types[name]
    columns = TypeAdapter(list[ColumnFormat]).dump_python(table.columns, mode="json", exclude_defaults=True)
    facts = TableFacts(rows=table.rows, columns=columns, types=types)
    numbers = [column for column in types if types[column] in ("BIGINT", "DOUBLE") and workspace.may_use(column)]
    if numbers:
        cells = table.cells
        finite = (f"CASE WHEN isfinite({cells[column]}) THEN {cells[column]}::DOUBLE END" for column in numbers)
        selected = ", ".join(f"[min({value}), max({value})]" for value in finite)
        (ranges,) = workspace.engine.run(f"SELECT {selected} FROM {scan(table.parts)}")
        facts["ranges"] = {column: limits for column, limits in zip(numbers, ranges, strict=True) if None not in limits}
    if name in workspace.key_options:
        keys = workspace.key_options[name].items()
        facts["keys"] = {column: options.model_dump(exclude_defaults=True) for column, options in keys}
    return facts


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
