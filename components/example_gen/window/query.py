"""Converts the result of `data.query` over a window. The spans are converted and cached as they are without one."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...executors.span_cache import current_span_cache
from ...formats.examples import REJECTS_FILE, ExamplesMetadata
from ...formats.window import SpanCopy, Window, WindowQuery
from ...records.features import Feature
from ...storage import files
from ...system import events
from ...system.errors import DataError
from ...tables.options import ReadOptions
from ...tables.sql.engine import SqlBindError
from ...tables.sql.spans import SpanParquet, SpanShard, SpansTable, WindowParquet
from ...tables.table import TableNeeds
from ...workers.tasks import Workers
from ..conversion import convert_files
from ..plan import ConversionRequest
from .listing import WindowListing
from .reader import WindowReader, refuse_outlying_time
from .schema import SpanColumn, by_span, unify_columns
from .span import ConvertedSpan

_UNTRACED = (
    "The query's rows do not each come from one row of spans, as with DISTINCT or UNION. So new spans' labels are not "
    "checked, and the serving model is compared on all the test rows."
)


def convert_queried_window(reader: WindowReader, folder: str, workers: Workers) -> tuple[ExamplesMetadata, Window]:
    """As `convert_window`. The shards hold the query's result, and each span is listed with those made from it."""
    request = reader.request
    spans_table = _spans_table(lambda scratch: reader)
    try:
        table = convert_files(replace(request, spans=spans_table), folder, workers.beam_args, for_training=True)
    except (SqlBindError, DataError) as error:
        # A span that turns numbers into text breaks the query before any gate can name it.
        causes = [note.text for note in reader.corrections if note.warning]
        if not causes or not str(error).startswith("data.query"):
            raise
        raise DataError(f"{' '.join(causes)} Or use data.skip_spans. As it is, the query fails. {error}") from None
    used = unify_columns(reader.columns_where(spans_table.used.__contains__), reader.spans)
    for note in used.notes:  # The other columns may come and go.
        events.emit(note)

    own_rejects = []
    if table.rejected_rows:
        files.rename(os.path.join(folder, REJECTS_FILE), os.path.join(workers.scratch, REJECTS_FILE))
        own_rejects.append(workers.scratch)
    table.rejected_rows += reader.join_rejects(folder, *own_rejects)

    columns = by_span(reader.columns)
    pairs = zip(reader.spans, _paths_by_span(table, spans_table.shards, len(reader.spans)), strict=True)
    spans = [span.describe(columns[span.name], paths, table.unhashed) for span, paths in pairs]
    if not spans_table.shards:
        events.note(_UNTRACED)
    elif not spans[-1].shards:
        events.note(f"The query gives no rows from the newest span, {spans[-1].name}.")
    if request.split and request.split.is_rolling:
        rows = {file.path: file.rows for file in table.whole.shards}
        last_split = {file.path for file in list(table.splits.values())[-1].shards}
        for span in spans:
            if last_split.intersection(span.shards):
                refuse_outlying_time(table, span.name, sum(rows[path] for path in span.shards))
    query = WindowQuery(
        sql=request.data.query or "",
        used={feature.name: feature.type for feature in used.features},
        ids=sorted({name for span in reader.spans for name in span.table.ids}),
        passed_on=tuple(spans_table.passed_on),
    )
    return table, Window(spans=spans, missing=list(reader.listing.missing), query=query)


def uncached_spans(request: ConversionRequest, listing: WindowListing) -> SpansTable:
    """The table `spans` for a command that is no run. Without a span cache, they are converted in a scratch folder."""

    @functools.cache
    def reader_in(scratch: str) -> WindowReader:
        return WindowReader(request, listing, current_span_cache(scratch))

    return _spans_table(reader_in)


def _spans_table(reader_in: Callable[[str], WindowReader]) -> SpansTable:
    """`reader_in` takes a scratch folder."""

    def read(
        options: ReadOptions, needs: TableNeeds, is_needed: Callable[[str], bool], workers: Workers
    ) -> WindowParquet:
        reader = reader_in(workers.scratch)
        request = reader.request.with_data(drop=options.drop, columns=options.columns)
        reader.read(replace(request, unused=tuple(needs.unused)), workers.beam_args, is_needed)
        needed = reader.columns_where(is_needed)
        schema = unify_columns(needed, reader.spans)
        # The spans may disagree about a column that is not needed. It is empty, and there for SQL's suggestions.
        features = {name: Feature(name, "text") for name in reader.columns}
        features |= {feature.name: feature for feature in schema.features}
        columns = by_span(needed)
        copies = [_parquet(span, columns[span.name]) for span in reader.spans]
        lacked = [span.messages.lacked for span in reader.spans_with_rows]
        dropped = [name for name in options.drop if any(f"data.drop {name}" not in mentions for mentions in lacked)]
        return WindowParquet(list(features.values()), schema.formats, copies, reader.notes(), dropped)

    return SpansTable(read)


def _parquet(span: ConvertedSpan, columns: Mapping[str, SpanColumn]) -> SpanParquet:
    copy = SpanCopy()
    if span.sample.rows:
        copy = SpanCopy.load(span.folder)
    cells = {name: copy.cells[column.feature.name] for name, column in columns.items() if not column.is_empty}
    parts = [os.path.join(span.folder, part) for part in copy.parts]
    return SpanParquet(span.name, span.listed.key.day, parts, cells, copy.rows_per_group)


def _paths_by_span(table: ExamplesMetadata, shards: Sequence[SpanShard], span_count: int) -> list[list[str]]:
    """For each span, the files with rows that came from it. Every split has a file for each of the `shards`."""
    paths: list[list[str]] = [[] for _ in range(span_count)]
    for split in table.splits.values():
        for shard, file in zip(shards, split.shards, strict=False):
            if file.rows:
                paths[shard.span].append(file.path)
    return paths
