"""A window's rows as the query's table `spans`, put together from a Parquet copy that each span keeps."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...records.features import ColumnFormat, Feature
from ...storage import files
from ...system.errors import ConfigError
from ...system.events import Note
from ...workers.tasks import Workers
from .. import names
from ..options import ReadOptions
from ..table import FileRange, TableNeeds
from .engine import group_rows, literal, scan
from .options import SPANS_TABLE
from .staging import StagedTable
from .syntax import SqlNode, columns_in, nodes_of, walk
from .workspace import QueryWorkspace

# The columns that `spans` has only if the query names them: the span's name, and the date in it.
_NAME = Feature("span", "text")
_DATE = Feature("span_date", "date")
_SQL_TYPES = {
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "text": "VARCHAR",
    "date": "TIMESTAMP",
    "time": "TIME",
}


@dataclass(frozen=True)
class SpanParquet:
    """One span's rows, as `staging.stage` wrote them."""

    name: str
    day: str  # The date in its name, or empty.
    parts: Sequence[str]  # The files' paths, in order.
    cells: Mapping[str, str]  # For each of the window's columns that has values here, its name in the files.
    rows_per_group: int


@dataclass(frozen=True)
class WindowParquet:
    """A window's columns, and its spans with the oldest first."""

    features: Sequence[Feature]
    columns: Sequence[ColumnFormat]
    spans: Sequence[SpanParquet]
    notes: Sequence[Note]
    dropped: Sequence[str]  # The names in `data.drop` that some span has.


@dataclass(frozen=True)
class SpanShard:
    """A shard of the result, all of whose rows came from one span."""

    span: int  # Its index in the window.
    first_row: int  # The number of its first row, among those from that span.
    ranges: list[FileRange]


@dataclass
class SpansTable:
    """Stages the table `spans`. The query fills in all the fields but the first.

    `read` gives the window, as read with some options. Only the columns that its filter passes need have values.
    """

    read: Callable[[ReadOptions, TableNeeds, Callable[[str], bool], Workers], WindowParquet]
    sql_names: dict[str, str] = field(default_factory=dict)  # By each of the window's columns, its name in the table.
    added: list[Feature] = field(default_factory=list)  # The table's columns that no span has.
    span_rows: list[int] = field(default_factory=list)
    used: list[str] = field(default_factory=list)  # The window's columns that bear on the model.
    passed_on: list[str] = field(default_factory=list)  # Those of them that the query does not name.
    shards: list[SpanShard] = field(default_factory=list)  # Empty if the result's rows cannot be traced to spans.

    def stage(self, workspace: QueryWorkspace, options: ReadOptions, needs: TableNeeds) -> StagedTable:
        """Makes the window the workspace's table `spans`. The query's other tables must be there already."""

        def copy(options: ReadOptions, needs: TableNeeds, workers: Workers, folder: str) -> StagedTable:
            window = self.read(options, needs, _column_filter(workspace), workers)
            return self._copy(workspace, window, options, folder)

        return workspace.stage_with(SPANS_TABLE, copy, options, needs)

    def _copy(self, workspace: QueryWorkspace, window: WindowParquet, options: ReadOptions, folder: str) -> StagedTable:
        """Writes each span to `folder` with the window's columns and types."""
        others = [table for name, table in workspace.staged.items() if name != SPANS_TABLE]
        asked = _asked_columns(workspace.tree, [column for table in others for column in table.cells])
        self.sql_names = _spelt_as_asked([feature.name for feature in window.features], asked)
        self.added = _added_features(asked, self.sql_names.values(), options)
        self.check_order(workspace.tree, [span.name for span in window.spans])
        features = [replace(feature, name=self.sql_names[feature.name]) for feature in window.features] + self.added
        rows_per_group = min(group_rows(len(features)), *(span.rows_per_group for span in window.spans))

        os.makedirs(folder)
        parts = {}
        self.span_rows = []
        for index, span in enumerate(window.spans):
            values = [span.cells.get(feature.name, "NULL") for feature in window.features]
            values += [added_value(feature, span.name, span.day) for feature in self.added]
            path = os.path.join(folder, f"span-{index}")
            rows = 0
            if span.parts:
                rows = _write_span(workspace, span, zip(values, features, strict=True), path, rows_per_group)
                parts[path] = rows
            self.span_rows.append(rows)

        renamed = [column for column in window.columns if column.name in self.sql_names]
        formats = [replace(column, name=self.sql_names[column.name]) for column in renamed]
        notes = [replace(note, text=f"Table {SPANS_TABLE}: {note.text}") for note in window.notes]
        return StagedTable(features, formats, window.dropped, parts, rows_per_group, [], [], notes)

    def check_order(self, tree: SqlNode, span_names: Sequence[str]) -> None:
        """Refuses a window function that orders by `span`, if these names, the oldest first, sort otherwise as text."""
        if _NAME not in self.added or not _orders_by_name(tree):
            return
        for earlier, later in itertools.pairwise(span_names):
            if later < earlier:
                raise ConfigError(
                    f"data.query orders by span, which is text, so {later} would come before {earlier} and a lag "
                    "could see the future. Order by span_date, or by `regexp_extract(span, '[0-9]+')::BIGINT`."
                )

    def record_use(self, workspace: QueryWorkspace, result_columns: Collection[str], unused: Collection[str]) -> None:
        """Sets `used`: the columns that the query names, and those that its `*` passes on unless they are `unused`."""
        self.used = []
        self.passed_on = []
        for name, sql_name in self.sql_names.items():
            if workspace.may_use(sql_name):
                self.used.append(name)
            elif sql_name in result_columns and not names.find(sql_name, unused):
                self.used.append(name)
                self.passed_on.append(name)

    def cut_shards(self, shards: Sequence[Sequence[FileRange]], result_rows: Sequence[int]) -> list[list[FileRange]]:
        """Cuts the result's `shards` again wherever a span ends. `result_rows` has how many came from each span."""
        self.shards = []
        span = 0
        row = 0  # Within the span.
        for ranges in shards:
            is_new_shard = True
            for file_range in ranges:
                start = file_range.start
                while start < file_range.end:
                    while row == result_rows[span]:
                        span += 1
                        row = 0
                    if is_new_shard or row == 0:
                        self.shards.append(SpanShard(span, row, []))
                        is_new_shard = False
                    end = min(file_range.end, start + result_rows[span] - row)
                    self.shards[-1].ranges.append(replace(file_range, start=start, end=end))
                    row += end - start
                    start = end
        return [shard.ranges for shard in self.shards]


def names_span(feature: Feature) -> bool:
    """Whether one of `SpansTable.added` holds its span's name or date."""
    return feature in (_NAME, _DATE)


def added_value(feature: Feature, name: str, day: str) -> str:
    """SQL for one of `SpansTable.added`, in the span with this name and date."""
    if feature == _NAME:
        return literal(name)
    if feature == _DATE and day:
        return f"{literal(day)}::TIMESTAMP"
    return f"NULL::{_sql_type(feature)}"


def _sql_type(feature: Feature) -> str:
    if feature.is_scalar:
        return _SQL_TYPES[feature.type]
    return f"{_SQL_TYPES[feature.type]}[]"


def _write_span(
    workspace: QueryWorkspace, span: SpanParquet, values: Iterator[tuple[str, Feature]], path: str, rows_per_group: int
) -> int:
    """Writes the `values`, which are SQL over the span's files, as c0, c1 and so on. Returns the number of rows."""
    local_parts = [f"{path}-part-{number}" for number in range(len(span.parts))]
    for part, local_part in zip(span.parts, local_parts, strict=True):  # DuckDB reaches only the workspace.
        if files.is_local(part):
            files.link_or_copy(part, local_part)
        else:
            files.copy(part, local_part)
    selected = [f"{value}::{_sql_type(feature)} AS c{number}" for number, (value, feature) in enumerate(values)]
    sql = f"SELECT {', '.join(selected)} FROM (SELECT * FROM {scan(local_parts)}) AS stored"
    _, rows = workspace.engine.write(sql, path, rows_per_group)
    for local_part in local_parts:
        files.remove(local_part)
    return rows


def _column_filter(workspace: QueryWorkspace) -> Callable[[str], bool]:
    """Tells whether the query could come to a column of `spans`, by its name or otherwise."""
    tree = workspace.tree
    referred_to = {names.normalize(name) for node in walk(tree) for name in _columns_named_by(node)}
    tables = _mentions_of_spans(tree)
    takes_whole_rows = any(names.normalize(table["alias"] or SPANS_TABLE) in referred_to for table in tables)
    renames_by_position = any(table.get("column_name_alias") for table in tables)
    has_star = nodes_of(tree, "STAR") or nodes_of(tree, "PIVOT")
    if takes_whole_rows or renames_by_position or has_star:
        return lambda column: True
    return lambda column: names.normalize(column) in referred_to or workspace.may_use(column)


def _orders_by_name(tree: SqlNode) -> bool:
    """Whether a window function is first ordered by the column `span`, or by an alias of it."""

    def column_of(node: SqlNode) -> str:
        return "".join(node.get("column_names", ())[-1:]).lower()

    aliases = {node["alias"].lower() for node in walk(tree) if column_of(node) == _NAME.name and node.get("alias")}
    keys = {column_of(window["orders"][0]["expression"]) for window in nodes_of(tree, "WINDOW") if window["orders"]}
    return not keys.isdisjoint([_NAME.name, *aliases])


def _mentions_of_spans(tree: SqlNode) -> list[SqlNode]:
    return [table for table in nodes_of(tree, "BASE_TABLE") if table["table_name"].lower() == SPANS_TABLE]


def _columns_named_by(node: SqlNode) -> list[str]:
    if node.get("class") == "COLUMN_REF":
        return node["column_names"][-1:]
    return [*node.get("using_columns", ()), *node.get("exclude_list", ())]


def _asked_columns(tree: SqlNode, other_columns: Collection[str]) -> list[str]:
    """The columns that the query seems to want of `spans`, as it writes them."""
    asked = []
    defined = {name.lower() for name in other_columns}
    aliases = {(table["alias"] or SPANS_TABLE).lower() for table in _mentions_of_spans(tree)}
    defined -= {column[-1] for column in columns_in(tree) if column[0] in aliases}
    defined -= {name.lower() for node in walk(tree) for name in node.get("using_columns", ())}
    for node in walk(tree):
        asked += _columns_named_by(node)
        if "class" in node and node["alias"]:
            # `max(Deaths) AS deaths` defines nothing new.
            defined |= {node["alias"].lower()} - {column[-1] for column in columns_in(node)}
    by_lower_name = {name.lower(): name for name in asked if name.lower() not in defined}
    return list(by_lower_name.values())


def _spelt_as_asked(columns: Sequence[str], asked: Sequence[str]) -> dict[str, str]:
    """Each column's name in the table. It is the query's spelling, so that `Last Update` may become `Last_Update`."""
    sql_names = {name: name for name in columns}
    for name in asked:
        column = names.find(name, columns)
        if column and column.lower() not in map(str.lower, asked):  # SQL ignores letter case by itself.
            sql_names[column] = name
    return sql_names


def _added_features(asked: Sequence[str], present: Collection[str], options: ReadOptions) -> list[Feature]:
    """The `asked` columns that no span has: the span's name and date, and those to come that `data.columns` types."""
    available = {_NAME.name: _NAME, _DATE.name: _DATE}
    for name, stated in options.columns.items():
        if stated.type:
            available.setdefault(name.lower(), Feature(name, stated.type))
    lower_present = {name.lower() for name in present}
    return [available[name] for name in map(str.lower, asked) if name in available and name not in lower_present]
