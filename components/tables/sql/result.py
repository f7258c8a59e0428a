"""Runs a query over its tables, to one Parquet file whose rows are in a settled order."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...storage import files
from ...system import events
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ..table import BadRow
from .engine import identifier, scan, stored
from .facts import QueryFacts, TableFacts
from .joins import count_joins
from .syntax import tables_in
from .tracing import TracedQuery, Untraceable, trace
from .workspace import QUERY, QueryWorkspace

_TRACED = "rowmill_traced"


@dataclass(frozen=True)
class QueryResult:
    path: str
    facts: QueryFacts
    notes: Sequence[Note]
    bad_rows: Sequence[BadRow] = ()  # Of the tables.
    unused: Mapping[str, str] = field(default_factory=dict)  # As in `Feature`, for the tables' columns that have it.


def run_query(space: QueryWorkspace) -> QueryResult:
    """Rows come in the order of ORDER BY, or else of the main table. Without one they come as DuckDB gives them."""
    events.emit(events.Progress("Querying", 0, 0, ""))
    engine, types = space.engine, space.bind()
    try:
        traced: TracedQuery | None = trace(engine, space.tree, types.values(), _TRACED)
    except Untraceable:
        traced = None
    joins, columns = list(count_joins(engine, space.tree)), [f"c{at}" for at in range(len(types))]
    cells = ", ".join(
        f"{stored(column, kind)} AS {column}" for column, kind in zip(columns, types.values(), strict=True)
    )
    source = f"{_TRACED if traced else QUERY} AS result({', '.join([*columns, *(['origin'] if traced else [])])})"
    raw, rows = space.write(f"SELECT {cells}{', origin' * bool(traced)} FROM {source}", "raw", len(types))
    for path in (path for staged in space.staged.values() for path in staged.parts):
        files.remove(path)

    repeats = not traced
    if traced and any(join.extra for join in joins):
        repeats = not traced.is_merged and engine.one(
            f"SELECT count(origin) > count(DISTINCT origin) FROM {scan([raw])}"
        )
    of_joins = [note for join in joins for note in join.notes(repeats)]
    if not rows:
        reason = " ".join(note.text for note in of_joins if note.warning) or "Check its conditions."
        raise DataError(f"data.query gives no rows. {reason}")
    steps = f"SELECT origin < lag(origin) OVER () OR origin IS NULL AS is_back FROM {scan([raw])}"
    named = ", ".join(f"own.{column} AS {identifier(name)}" for column, name in zip(columns, types, strict=True))
    if traced and not traced.is_ordered and engine.one(f"SELECT bool_or(is_back) FROM ({steps})"):
        path = engine.write_sorted(named, raw, "result", space.group_rows(len(types)))
    else:
        path, _ = space.write(f"SELECT {named} FROM {scan([raw])} AS own", "result", len(types))

    main = next((name for name in space.staged if traced and name.lower() == traced.main), None)
    tables = {
        name: TableFacts(rows=one.rows, columns=list(map(_stated, one.columns)), types=space.types[name])
        for name, one in space.staged.items()
    }
    facts = QueryFacts(rows=rows, main=main or tables_in(space.tree, space.staged)[0], tables=tables)
    taken = format_list((f"{counted(one.rows, 'row')} of {name}" for name, one in space.staged.items()), 20)
    notes = [Note(f"The query takes {taken}, and gives {counted(rows, 'row')}."), *of_joins, *_renamed(space, types)]
    return QueryResult(
        space.publish(path),
        facts,
        [*(note for one in space.staged.values() for note in one.notes), *notes],
        [bad for one in space.staged.values() for _, bad in one.bad_rows],
        {feature.name: feature.unused for one in space.staged.values() for feature in one.features if feature.unused},
    )


def _stated(column: Any) -> Any:
    """The fields that differ from their defaults."""
    fields = ((one.name, getattr(column, one.name), one.default) for one in dataclasses.fields(column))
    return {name: list(value) if isinstance(value, tuple) else value for name, value, usual in fields if value != usual}


def _renamed(space: QueryWorkspace, names: Collection[str]) -> list[Note]:
    own = {feature.name for one in space.staged.values() for feature in one.features}
    added = [
        name for name in names if name not in own and re.sub(r"[_:]\d+$", "", name) in own and not space.may_use(name)
    ]
    text = (
        f"Tables share a column's name, so the result has {format_list(added)}. `SELECT * EXCLUDE (…)` leaves one out."
    )
    return [Note(text)] if added else []
