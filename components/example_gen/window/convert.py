"""Converts a window: converts the spans that the cache lacks, unifies their columns, and joins their shards."""

import dataclasses
import itertools
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...executors.span_cache import SpanCache
from ...formats.examples import REJECTS_FILE, ExamplesMetadata, InputFile
from ...formats.window import Window
from ...records.rows import Slots
from ...storage import files
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted
from ...tables import names
from ...workers.tasks import Workers
from ..conversion import check_splits
from ..evidence.choice import SplitChoice
from ..inputs import POOLED, hash_inputs, input_files
from ..options import DataOptions, SplitOptions
from ..periods import cutoffs_of, rolling_note, time_feature
from ..plan import ConversionRequest
from ..shard import REJECTS_HEADER
from ..splits import Splitter, choose_splitters
from .assembly import TimeSplit, assemble
from .corrections import find_corrections
from .listing import ListedSpan, WindowListing
from .schema import columns_across_spans, unify_spans
from .span import ConvertedSpan, convert_span, span_request
from .split_choice import choose_window_split

# Beyond this many, the warnings of the earlier spans are only counted.
_MAX_WARNINGS = 10
# A rolling split is taken to follow a mistyped time if its last split has fewer rows than this,
_FEW_ROWS = 10
# and the span that holds the newest time has over this many times as many.
_SPAN_TO_SPLIT_RATIO = 20


@dataclass(frozen=True)
class ConvertedWindow:
    """The documents that describe a window's shards, not yet saved, and its spans with the oldest first."""

    table: ExamplesMetadata
    window: Window
    spans: list[ConvertedSpan]


def list_span_files(request: ConversionRequest, span: ListedSpan) -> list[tuple[str, str]]:
    """For each of a span's files, the split that its name puts it in, and its path."""
    request = span_request(request, span)
    return [(split, path) for split, paths in input_files(request.data, request.split).items() for path in paths]


def hash_span_files(request: ConversionRequest, listing: WindowListing, cache: SpanCache) -> list[list[InputFile]]:
    """For each span, its files with their hashes. All are hashed in one call, so that they can be read in parallel."""
    files_by_span = [list_span_files(request, span) for span in listing.spans]
    hashed = iter(hash_inputs(list(itertools.chain(*files_by_span)), cache))
    return [list(itertools.islice(hashed, len(span_files))) for span_files in files_by_span]


def convert_window(
    request: ConversionRequest,
    listing: WindowListing,
    inputs: Sequence[list[InputFile]],
    cache: SpanCache,
    folder: str,
    workers: Workers,
) -> ConvertedWindow:
    """Writes the window's shards and rejects to `folder`. `inputs` has each span's hashed files.

    The caller saves the documents that are returned.
    """
    for note in (*listing.notes, *listing.skipped):
        events.emit(note)
    spans, correction_notes = convert_spans(request, listing, inputs, cache, workers.beam_args)
    choice = choose_window_split(request, spans)
    if choice.split != request.split:
        request = dataclasses.replace(request, split=choice.split)
        first_pass = spans
        spans, correction_notes = convert_spans(request, listing, inputs, cache, workers.beam_args)
        spans = [new_if_either_is(span, earlier) for span, earlier in zip(spans, first_pass, strict=True)]
    schema = unify_spans(spans)
    for note in (*span_notes(spans), *correction_notes, *schema.notes, *choice.notes):
        events.emit(note)

    slots = Slots(schema.features)
    time_split = _time_split(request.split, spans, slots)
    span_features = []
    for columns in schema.span_columns.values():
        span_features.append({name: column.feature for name, column in columns.items() if not column.is_empty})
    assembled = assemble(spans, span_features, slots, request.data, time_split, folder, workers)
    join_rejects([span.folder for span in spans if span.table.rejected_rows], folder)
    table = ExamplesMetadata(
        features=list(slots.features),
        splits=assembled.splits,
        compression=request.data.compression,
        rejected_rows=sum(span.table.rejected_rows for span in spans),
        spellings=schema.formats,
        split_rule=request.split.rule if request.split else None,
        ids=_id_columns(choice, spans, slots),
        group_id=choice.group_id,
        rename=request.data.rename,
    )

    splitters: Sequence[Splitter]
    cutoffs = {}
    if time_split:
        if time_split.options.is_rolling:
            newest = next(span for span in spans if span.sample.period and span.sample.period[1] == time_split.newest)
            refuse_outlying_time(table, newest.name, newest.sample.rows)
        splitters = [time_split.splitter(slots)]
        cutoffs = cutoffs_of(time_split.options, time_feature(time_split.options, slots), time_split.newest)
    else:
        splitters = choose_splitters(request.split, [POOLED], slots)
    used_splitters = [splitter for splitter in splitters if set(splitter.names) <= set(table.splits)]
    check_splits(table, used_splitters, assembled.left_out)
    described = [
        span.describe(list(schema.span_columns[span.name]), paths)
        for span, paths in zip(spans, assembled.paths_by_span, strict=True)
    ]
    return ConvertedWindow(table, Window(spans=described, missing=listing.missing, cutoffs=cutoffs), spans)


def convert_spans(
    request: ConversionRequest,
    listing: WindowListing,
    inputs: Sequence[list[InputFile]],
    cache: SpanCache,
    beam_args: Sequence[str],
    is_needed: Callable[[str], bool] = lambda column: True,
) -> tuple[list[ConvertedSpan], list[Note]]:
    """Converts each span on its own, and then again those that must read a needed column as the others do.

    The first pass keeps what a span shows from depending on the others. The notes explain the second.
    """
    spans = [
        convert_span(span, span_inputs, request, cache, beam_args)
        for span, span_inputs in zip(listing.spans, inputs, strict=True)
    ]
    with_rows = [span for span in spans if span.sample.rows]
    if not with_rows:
        newest = spans[-1].listed.path
        raise DataError(f"No span in the window has rows, up to {newest}. Check the export that wrote it.")
    _refuse_repeated_spans(with_rows)
    columns = {name: in_spans for name, in_spans in columns_across_spans(spans).items() if is_needed(name)}
    corrections, notes = find_corrections(columns, request.data.columns)
    if not request.data.query:  # A query's result may have the columns.
        notes += _check_lacked_columns(request.data, with_rows)
    for index, span in enumerate(spans):
        if span.name in corrections:
            corrected = convert_span(span.listed, span.inputs, request, cache, beam_args, corrections[span.name])
            spans[index] = new_if_either_is(corrected, span)
    return spans, notes


def _check_lacked_columns(data: DataOptions, spans: Sequence[ConvertedSpan]) -> list[Note]:
    """Raises `ConfigError` for a column that the config names and no span has, unless it is to be dropped."""
    to_come = []
    for mention, message in spans[-1].messages.lacked.items():
        if not all(mention in span.messages.lacked for span in spans):
            continue
        key, _, name = mention.partition(" ")
        if key != "data.drop":
            raise ConfigError(message)
        to_come.append(name)
    columns = dict.fromkeys(name for span in spans for name in span.table.column_names)
    return [Note(text, warning=True) for text in names.check_absent(to_come, columns, data.labels, "data.drop")]


def new_if_either_is(span: ConvertedSpan, earlier: ConvertedSpan) -> ConvertedSpan:
    """`span`, which counts as new also if an `earlier` conversion of it in this run read its files."""
    return dataclasses.replace(span, is_new=span.is_new or earlier.is_new)


def _refuse_repeated_spans(spans: Sequence[ConvertedSpan]) -> None:
    names_by_content: dict[str, str] = {}
    for span in spans:
        first = names_by_content.setdefault(span.sha256, span.name)
        if first != span.name:
            raise DataError(
                f"The span {span.name} has the same bytes as {first}, so those rows would count twice. "
                "Export it again, or leave it out with data.skip_spans."
            )


def span_notes(spans: Sequence[ConvertedSpan]) -> list[Note]:
    """All the notes of the newest span with rows, and then the warnings that only other spans have."""
    *earlier_spans, newest = [span for span in spans if span.sample.rows]
    warnings = [f"{span.name} has no rows." for span in spans if not span.sample.rows]
    span_by_warning = {note.text: span.name for span in earlier_spans for note in span.messages.notes if note.warning}
    for text, name in reversed(span_by_warning.items()):
        if Note(text, warning=True) not in newest.messages.notes:
            warnings.append(f"{name}: {text}")
    more = len(warnings) - _MAX_WARNINGS
    if more > 0:
        warnings[_MAX_WARNINGS:] = [f"The earlier spans have {counted(more, 'more warning')}."]
    return newest.messages.notes + [Note(text, warning=True) for text in warnings]


def _time_split(split: SplitOptions | None, spans: Sequence[ConvertedSpan], slots: Slots) -> TimeSplit | None:
    """None unless the split is by time. If it rolls, a note says where its cutoffs fall."""
    if not split or not split.time:
        return None
    newest = max(span.sample.period[1] for span in spans if span.sample.period)
    if split.is_rolling:
        events.emit(rolling_note(split, time_feature(split, slots), newest))
    return TimeSplit(split, newest)


def refuse_outlying_time(table: ExamplesMetadata, span: str, span_rows: int) -> None:
    """A rolling split counts back from the newest time, so one that is mistyped leaves the last split almost empty.

    `span` names the span that has that time.
    """
    name, last_split = list(table.splits.items())[-1]
    if last_split.rows < min(_FEW_ROWS, span_rows / _SPAN_TO_SPLIT_RATIO):
        raise DataError(
            f"The {name} split has only {counted(last_split.rows, 'row')}, as the newest {table.time!r} "
            f"lies far after the others. It is in span {span}. Fix it if it is mistyped, or use data.skip_spans."
        )


def _id_columns(choice: SplitChoice, spans: Sequence[ConvertedSpan], slots: Slots) -> list[str]:
    """The features that are ids, by the window's sample.

    What a single span takes for ids may repeat in the window. So that counts only for a column which some span lacks,
    and which is therefore not in the sample.
    """
    ids = set(choice.private)
    with_rows = [span for span in spans if span.sample.rows]
    for span in spans:
        for name in span.table.ids:
            if not all(names.find(name, other.sample.missing) for other in with_rows):  # It has every feature.
                ids.add(name)
    return [name for name in slots.by_name if names.find(name, ids)]


def join_rejects(sources: Sequence[str], folder: str) -> None:
    """Writes the rejected rows in the folders `sources` as one file under one header, if there are any."""
    if not sources:
        return
    with files.writer(os.path.join(folder, REJECTS_FILE)) as joined:
        joined.write(REJECTS_HEADER)
        for source in sources:
            with files.reader(os.path.join(source, REJECTS_FILE)) as rejects:
                rejects.read(len(REJECTS_HEADER))
                shutil.copyfileobj(rejects, joined)
