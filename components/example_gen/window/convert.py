"""Converts a window: reads its spans, chooses the split, unifies their columns, and joins their shards."""

import dataclasses
from collections.abc import Sequence

from ...formats.examples import ExamplesMetadata
from ...formats.window import Window
from ...records.rows import Slots
from ...system import events
from ...system.errors import DataError
from ...tables import names
from ...workers.tasks import Workers
from ..conversion import check_splits
from ..evidence.choice import SplitChoice
from ..inputs import POOLED
from ..options import SplitOptions
from ..periods import rolling_note, time_feature
from ..splits import Splitter, choose_splitters
from .assembly import TimeSplit, WindowAssembler
from .reader import WindowReader, refuse_outlying_time
from .schema import by_span, unify_columns
from .span import ConvertedSpan
from .split_choice import choose_window_split


def convert_window(reader: WindowReader, folder: str, workers: Workers) -> tuple[ExamplesMetadata, Window]:
    """Writes the window's shards and rejects to `folder`, and returns the documents for the caller to save."""
    for note in (*reader.listing.notes, *reader.listing.skipped):
        events.emit(note)
    request = reader.request
    if request.data.query:
        from .query import convert_queried_window  # It loads DuckDB.

        return convert_queried_window(reader, folder, workers)

    reader.read(request, workers.beam_args)
    choice = choose_window_split(reader)
    if choice.split != request.split:
        reader.read(dataclasses.replace(request, split=choice.split), workers.beam_args)
    schema = unify_columns(reader.columns, reader.spans)
    for note in (*reader.notes(), *schema.notes, *choice.notes):
        events.emit(note)

    slots = Slots(schema.features)
    time_split = _time_split(choice.split, reader.spans, slots)
    columns = by_span(reader.columns)
    assembler = WindowAssembler(slots, request.data, time_split, workers)
    for span in reader.spans:
        assembler.add(span, columns[span.name])
    table = ExamplesMetadata(
        features=list(slots.features),
        splits=assembler.write(folder),
        compression=request.data.compression,
        rejected_rows=reader.join_rejects(folder),
        spellings=schema.formats,
        split_rule=choice.split.rule if choice.split else None,
        random_splits=_random_splits(reader.spans_with_rows),
        ids=_id_columns(choice, reader.spans_with_rows, slots),
        group_id=choice.group_id,
        rename=request.data.rename,
    )

    splitters: Sequence[Splitter]
    if time_split:
        if time_split.options.is_rolling:
            refuse_outlying_time(table, time_split.newest_span.name, time_split.newest_span.sample.rows)
        splitters = [time_split.splitter(slots)]
    else:
        splitters = choose_splitters(choice.split, [POOLED], slots)
    used_splitters = [splitter for splitter in splitters if set(splitter.names) <= set(table.splits)]
    check_splits({name: split.rows for name, split in table.splits.items()}, used_splitters, assembler.left_out)
    spans = [
        span.describe(columns[span.name], assembler.paths[span.name], span.table.unhashed) for span in reader.spans
    ]
    return table, Window(spans=spans, missing=list(reader.listing.missing))


def _time_split(split: SplitOptions | None, spans: Sequence[ConvertedSpan], slots: Slots) -> TimeSplit | None:
    """None unless the split is by time. If it rolls, a note says where its cut-offs fall."""
    if not split or not split.time:
        return None
    span_by_end = {span.sample.period[1]: span for span in reversed(spans) if span.sample.period}
    if not span_by_end:
        raise DataError(f"split.time: {split.time!r} is empty in every span. Choose another column.")
    newest = max(span_by_end)
    if split.is_rolling:
        events.emit(rolling_note(split, time_feature(split, slots), newest))
    return TimeSplit(split, newest, span_by_end[newest])


def _random_splits(spans: Sequence[ConvertedSpan]) -> list[str]:
    """The splits that every span drew at random."""
    return [name for name in spans[0].table.random_splits if all(name in span.table.random_splits for span in spans)]


def _id_columns(choice: SplitChoice, spans: Sequence[ConvertedSpan], slots: Slots) -> list[str]:
    """The features that are ids, by the window's sample.

    What a single span takes for ids may repeat in the window. So that counts only for a column which some span lacks,
    and which is therefore not in the sample.
    """
    ids = set(choice.private)
    for span in spans:
        for name in span.table.ids:
            if not all(names.find(name, other.sample.missing) for other in spans):  # It has every feature.
                ids.add(name)
    return [name for name in slots.by_name if names.find(name, ids)]
