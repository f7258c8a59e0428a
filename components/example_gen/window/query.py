"""Converts the result of `data.query` over a window. The spans are converted and cached as they are without one."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...executors.span_cache import ScratchSpanCache, SpanCache
from ...formats.examples import REJECTS_FILE, ExamplesMetadata, InputFile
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
from .convert import (
    ConvertedWindow,
    convert_spans,
    hash_span_files,
    join_rejects,
    new_if_either_is,
    refuse_outlying_time,
    span_notes,
)
from .listing import WindowListing
from .schema import WindowSchema, columns_across_spans, unify_spans
from .span import ConvertedSpan

_UNTRACED = (
    "The query's rows do not each come from one row of spans, as with DISTINCT or UNION. So new spans' labels are not "
    "checked, and the serving model is compared on all the test rows."
)


@dataclass
class _WindowReader:
    """Converts the spans as a query asks for them, which it does again if a join's key must be read otherwise."""

    request: ConversionRequest
    listing: WindowListing
    inputs: Sequence[list[InputFile]]
    cache: SpanCache
    # The rest is as of the last read.
    spans: list[ConvertedSpan] = field(default_factory=list)
    schema: WindowSchema = field(default_factory=WindowSchema)
    corrections: list[events.Note] = field(default_factory=list)  # Why some spans had to be read as the others.

    def read(
        self, options: ReadOptions, needs: TableNeeds, is_needed: Callable[[str], bool], workers: Workers
    ) -> WindowParquet:
        """The spans may disagree about a column that is not needed. It is empty, and there for SQL's suggestions."""
        data = self.request.data.model_copy(update={"drop": options.drop, "columns": options.columns})
        request = replace(self.request, data=data, unused=tuple(needs.unused))
        spans, notes = convert_spans(request, self.listing, self.inputs, self.cache, workers.beam_args, is_needed)
        if self.spans:
            spans = [new_if_either_is(span, earlier) for span, earlier in zip(spans, self.spans, strict=True)]
        self.spans = spans
        self.corrections = notes
        self.schema = _unify_columns(spans, is_needed)
        needed = {feature.name: feature for feature in self.schema.features}
        features = [needed.get(name, Feature(name, "text")) for name in columns_across_spans(spans)]
        copies = [self._parquet(span) for span in spans]
        lacked = [span.messages.lacked for span in spans if span.sample.rows]
        dropped = [name for name in options.drop if any(f"data.drop {name}" not in mentions for mentions in lacked)]
        return WindowParquet(features, self.schema.formats, copies, span_notes(spans) + notes, dropped)

    def _parquet(self, span: ConvertedSpan) -> SpanParquet:
        copy = SpanCopy()
        if span.sample.rows:
            copy = SpanCopy.load(span.folder)
        columns = self.schema.span_columns[span.name]
        cells = {name: copy.cells[column.feature.name] for name, column in columns.items() if not column.is_empty}
        parts = [os.path.join(span.folder, part) for part in copy.parts]
        return SpanParquet(span.name, span.listed.key.day, parts, cells, copy.rows_per_group)


def uncached_spans(request: ConversionRequest, listing: WindowListing) -> SpansTable:
    """The table `spans` for a command that has no span cache. The spans are converted in the workers' scratch."""

    @functools.cache
    def reader_in(scratch: str) -> _WindowReader:
        cache = ScratchSpanCache(os.path.join(scratch, "spans"))
        return _WindowReader(request, listing, hash_span_files(request, listing, cache), cache)

    def read(
        options: ReadOptions, needs: TableNeeds, is_needed: Callable[[str], bool], workers: Workers
    ) -> WindowParquet:
        return reader_in(workers.scratch).read(options, needs, is_needed, workers)

    return SpansTable(read)


def convert_queried_window(
    request: ConversionRequest,
    listing: WindowListing,
    inputs: Sequence[list[InputFile]],
    cache: SpanCache,
    folder: str,
    workers: Workers,
) -> ConvertedWindow:
    """As `convert_window`. The shards hold the query's result, and each span is listed with those made from it."""
    for note in (*listing.notes, *listing.skipped):
        events.emit(note)
    reader = _WindowReader(request, listing, inputs, cache)
    spans_table = SpansTable(reader.read)
    try:
        table = convert_files(replace(request, spans=spans_table), folder, workers.beam_args, for_training=True)
    except (SqlBindError, DataError) as error:
        # A span that turns numbers into text breaks the query before any gate can name it.
        causes = [note.text for note in reader.corrections if note.warning]
        if not causes or not str(error).startswith("data.query"):
            raise
        raise DataError(f"{' '.join(causes)} Or use data.skip_spans. As it is, the query fails. {error}") from None
    spans = reader.spans
    for note in _unify_columns(spans, lambda name: name in spans_table.used).notes:  # The others may come and go.
        events.emit(note)
    table = _with_span_rejects(table, spans, folder, workers.scratch)

    paths_by_span = _paths_by_span(table, spans_table.shards, len(spans))
    if not spans_table.shards:
        events.note(_UNTRACED)
    elif not paths_by_span[-1]:
        events.note(f"The query gives no rows from the newest span, {spans[-1].name}.")
    if spans_table.shards and request.split and request.split.is_rolling:
        _refuse_outlying_time(table, spans, paths_by_span)
    span_columns = defaultdict(list)
    for name, in_spans in columns_across_spans(spans).items():
        for column in in_spans:
            span_columns[column.span].append(name)
    described = []
    for span, paths in zip(spans, paths_by_span, strict=True):
        described.append(replace(span.describe(span_columns[span.name], paths), unhashed=table.unhashed))
    types = {feature.name: feature.type for feature in reader.schema.features}
    query = WindowQuery(
        sql=request.data.query or "",
        used={name: types[name] for name in spans_table.used},
        ids=sorted({name for span in spans for name in span.table.ids}),
        passed_on=tuple(spans_table.passed_on),
    )
    return ConvertedWindow(table, Window(spans=described, missing=listing.missing, query=query), spans)


def _unify_columns(spans: Sequence[ConvertedSpan], is_wanted: Callable[[str], bool]) -> WindowSchema:
    """`unify_spans` of some columns, chosen by the window's names."""
    wanted: set[tuple[str, str]] = set()
    for name, in_spans in columns_across_spans(spans).items():
        if is_wanted(name):
            wanted.update((column.span, column.feature.name) for column in in_spans)
    narrowed = []
    for span in spans:
        features = [feature for feature in span.table.features if (span.name, feature.name) in wanted]
        narrowed.append(replace(span, table=span.table.model_copy(update={"features": features})))
    return unify_spans(narrowed)


def _with_span_rejects(
    table: ExamplesMetadata, spans: Sequence[ConvertedSpan], folder: str, scratch: str
) -> ExamplesMetadata:
    """Puts the spans' bad rows before any of the other tables' and the result's, which `folder` has."""
    folders = [span.folder for span in spans if span.table.rejected_rows]
    if table.rejected_rows:
        files.rename(os.path.join(folder, REJECTS_FILE), os.path.join(scratch, REJECTS_FILE))
        folders.append(scratch)
    join_rejects(folders, folder)
    rejected_rows = table.rejected_rows + sum(span.table.rejected_rows for span in spans)
    return table.model_copy(update={"rejected_rows": rejected_rows})


def _paths_by_span(table: ExamplesMetadata, shards: Sequence[SpanShard], span_count: int) -> list[list[str]]:
    """For each span, the files with rows that came from it. Every split has a file for each of the `shards`."""
    paths: list[list[str]] = [[] for _ in range(span_count)]
    for split in table.splits.values():
        for shard, file in zip(shards, split.shards, strict=False):
            if file.rows:
                paths[shard.span].append(file.path)
    return paths


def _refuse_outlying_time(
    table: ExamplesMetadata, spans: Sequence[ConvertedSpan], paths_by_span: Sequence[Sequence[str]]
) -> None:
    """Checks the last split against each span that has rows in it."""
    rows = {file.path: file.rows for file in table.whole.shards}
    last_split = {file.path for file in list(table.splits.values())[-1].shards}
    for span, paths in zip(spans, paths_by_span, strict=True):
        if last_split.intersection(paths):
            refuse_outlying_time(table, span.name, sum(rows[path] for path in paths))
