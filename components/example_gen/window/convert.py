"""Converts a window: lists its spans, converts those that the shelf lacks, settles their columns and joins them."""

import dataclasses
import itertools
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from ...executors.span_cache import SpanCache
from ...formats.examples import REJECTS_FILE, ExamplesMetadata, InputFile
from ...formats.window import Window
from ...records.rows import Slots
from ...storage import files
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.wording import counted
from ...tables import names
from ...workers.tasks import Workers
from ..conversion import check_splits
from ..evidence.choice import SplitChoice
from ..inputs import POOLED, hash_inputs, input_files
from ..periods import cutoffs_of, rolling_note, time_feature
from ..plan import ConversionRequest
from ..shard import REJECTS_HEADER
from ..splits import choose_splitters
from . import schema
from .assembly import TimeSplit, assemble
from .listing import ListedSpan, WindowListing
from .span import ConvertedSpan, convert_span, span_request
from .split_choice import choose_window_split

_MOST_WARNINGS, _FEW_ROWS = 10, 10


@dataclass(frozen=True)
class ConvertedWindow:
    table: ExamplesMetadata
    window: Window
    spans: list[ConvertedSpan]


def list_span_files(request: ConversionRequest, span: ListedSpan) -> list[tuple[str, str]]:
    """Each of a span's files, after the split that its name puts it in."""
    own = span_request(request, span)
    return [(split, path) for split, paths in input_files(own.data, own.split).items() for path in paths]


def hash_span_files(request: ConversionRequest, found: WindowListing, shelf: SpanCache) -> list[list[InputFile]]:
    listed = [list_span_files(request, span) for span in found.spans]
    inputs = iter(hash_inputs(list(itertools.chain(*listed)), shelf))
    return [list(itertools.islice(inputs, len(own))) for own in listed]


def convert_window(
    request: ConversionRequest,
    found: WindowListing,
    inputs: Sequence[list[InputFile]],
    shelf: SpanCache,
    folder: str,
    workers: Workers,
) -> ConvertedWindow:
    """Writes the shards to `folder`, and leaves it to the caller to describe them there."""
    for note in (*found.notes, *found.skipped):
        events.emit(note)
    spans, notes = _settled_spans(request, found, inputs, shelf, workers.beam_args)
    choice = choose_window_split(request, spans)
    if choice.split != request.split:
        request = dataclasses.replace(request, split=choice.split)
        at_random = spans
        spans, notes = _settled_spans(request, found, inputs, shelf, workers.beam_args)
        spans = [_new_if_either_is(*pair) for pair in zip(spans, at_random, strict=True)]
    columns = schema.readings_of(filled := _tables(spans))
    settled = [schema.settled(name, readings, list(filled)) for name, readings in columns.items()]
    for note in (*_notes_of(spans), *notes, *(note for *_, own in settled for note in own), *choice.notes):
        events.emit(note)
    slots, cut = Slots([feature for feature, *_ in settled]), None
    if (split := request.split) and split.time:
        cut = TimeSplit(split, max(span.sample.period[1] for span in spans if span.sample.period))
        if split.is_rolling:
            events.emit(rolling_note(split, time_feature(split, slots), cut.newest))
    had = {span.listed.name: dict[str, schema.Reading]() for span in spans}
    for name, readings in columns.items():
        for reading in readings:
            had[reading.span][name] = reading
    features = [{name: one.feature for name, one in own.items() if not one.is_empty} for own in had.values()]
    joined = assemble(spans, features, slots, request.data, cut, folder, workers)
    packed = {one.name: one for span in spans for one in span.table.spellings if not names.find(one.name, columns)}
    table = ExamplesMetadata(
        features=list(slots.features),
        splits=joined.splits,
        compression=request.data.compression,
        rejected_rows=sum(span.table.rejected_rows for span in spans),
        spellings=[*(column for _, column, _ in settled if column), *packed.values()],
        split_rule=split.rule if split else None,
        ids=_ids(choice, spans, slots),
        group_id=choice.group_id,
    )
    _join_rejects(spans, folder)
    if cut and cut.options.is_rolling:
        _refuse_stray_time(spans, table, cut)
    splitters = [cut.splitter(slots)] if cut else choose_splitters(split, [POOLED], slots)
    check_splits(table, [one for one in splitters if set(one.names) <= set(table.splits)], joined.left_out)
    described = [
        span.described(list(had[span.listed.name]), own) for span, own in zip(spans, joined.shards, strict=True)
    ]
    cutoffs = cutoffs_of(cut.options, time_feature(cut.options, slots), cut.newest) if cut else {}
    return ConvertedWindow(table, Window(spans=described, missing=found.missing, cutoffs=cutoffs), spans)


def _refuse_stray_time(spans: Sequence[ConvertedSpan], table: ExamplesMetadata, cut: TimeSplit) -> None:
    span = next(one for one in spans if one.sample.period and one.sample.period[1] == cut.newest)
    name, last = list(table.splits.items())[-1]
    if last.rows < min(_FEW_ROWS, span.sample.rows / 20):
        raise DataError(
            f"The {name} split has only {counted(last.rows, 'row')}, as the newest {cut.options.time!r} lies far after "
            f"the others. It is in span {span.listed.name}. Mend it if it is mistyped, or use data.skip_spans."
        )


def _ids(choice: SplitChoice, spans: Sequence[ConvertedSpan], slots: Slots) -> list[str]:
    """What a single span takes for ids may repeat in the window, so it counts only for a column that others lack."""
    ids = set(choice.private)
    for span in spans:
        for name in span.table.ids:
            if not all(name in other.sample.missing for other in spans if other.sample.rows):
                ids.add(name)
    return [name for name in slots.by_name if names.find(name, ids)]


def _new_if_either_is(span: ConvertedSpan, earlier: ConvertedSpan) -> ConvertedSpan:
    return dataclasses.replace(span, is_new=span.is_new or earlier.is_new)


def _tables(spans: Sequence[ConvertedSpan]) -> dict[str, ExamplesMetadata]:
    return {span.listed.name: span.table for span in spans if span.sample.rows}


def _settled_spans(
    request: ConversionRequest,
    found: WindowListing,
    inputs: Sequence[list[InputFile]],
    shelf: SpanCache,
    beam_args: Sequence[str],
) -> tuple[list[ConvertedSpan], list[events.Note]]:
    """Each span is first read as it alone suggests, so that what it shows does not depend on the others."""
    spans = [convert_span(span, own, request, shelf, beam_args) for span, own in zip(found.spans, inputs, strict=True)]
    if not (filled := [span for span in spans if span.sample.rows]):
        raise DataError(
            f"No span in the window has rows, up to {spans[-1].listed.path}. Check the export that wrote it."
        )
    _refuse_repeated_spans(filled)
    for named, message in filled[-1].said.lacked.items():
        if all(named in span.said.lacked for span in filled):
            raise ConfigError(message)
    changes, notes = schema.corrections(schema.readings_of(_tables(spans)), request.data.columns)
    for at, span in enumerate(spans):
        if own := changes.get(span.listed.name):
            again = convert_span(span.listed, span.inputs, request, shelf, beam_args, own)
            spans[at] = _new_if_either_is(again, span)
    return spans, notes


def _refuse_repeated_spans(spans: Sequence[ConvertedSpan]) -> None:
    names_by_content: dict[str, str] = {}
    for span in spans:
        name = span.listed.name
        first = names_by_content.setdefault(span.sha256, name)
        if first != name:
            raise DataError(
                f"The span {name} has the same bytes as {first}, so those rows would count twice. "
                "Export it again, or leave it out with data.skip_spans."
            )


def _notes_of(spans: Sequence[ConvertedSpan]) -> list[events.Note]:
    """How the newest span was read, and what is amiss in any."""
    filled = [span for span in spans if span.sample.rows]
    warnings = [f"{span.listed.name} has no rows." for span in spans if not span.sample.rows]
    said = {note.text: span.listed.name for span in filled[:-1] for note in span.said.notes if note.warning}
    newest = filled[-1].said.notes
    warnings += [f"{name}: {text}" for text, name in reversed(said.items()) if events.Note(text, True) not in newest]
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        warnings[_MOST_WARNINGS:] = [f"The earlier spans have {counted(more, 'more warning')}."]
    return [*newest, *(events.Note(text, warning=True) for text in warnings)]


def _join_rejects(spans: Sequence[ConvertedSpan], folder: str) -> None:
    if rejecting := [span for span in spans if span.table.rejected_rows]:
        with files.writer(os.path.join(folder, REJECTS_FILE)) as rejects:
            rejects.write(REJECTS_HEADER)
            for span in rejecting:
                with files.reader(os.path.join(span.part.folder, REJECTS_FILE)) as own:
                    own.read(len(REJECTS_HEADER))
                    shutil.copyfileobj(own, rejects)
