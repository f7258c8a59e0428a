"""Converts each span of a window, or takes it from the cache, so that all of them read their columns alike."""

import os
from collections.abc import Callable, Sequence

from ...executors.span_cache import SpanCache
from ...formats.examples import REJECTS_FILE, ExamplesMetadata, InputFile
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted
from ...tables import names
from ...tables.options import ColumnOptions
from ..inputs import hash_inputs
from ..options import DataOptions
from ..plan import ConversionRequest
from ..shard import join_rejects
from .corrections import SpanCorrections
from .listing import ListedSpan, WindowListing
from .schema import WindowColumns, columns_across_spans
from .span import ConvertedSpan, convert_span, span_request

_MAX_WARNINGS = 10  # Beyond this many, the warnings of the earlier spans are only counted.
# A rolling split is taken to follow a mistyped time if its last split has fewer rows than this,
_FEW_ROWS = 10
# and the span that holds the newest time has over this many times as many.
_SPAN_TO_SPLIT_RATIO = 20


def window_files(request: ConversionRequest, spans: Sequence[ListedSpan]) -> list[tuple[str, str]]:
    """For each of the spans' files, the split that its name puts it in, and its path."""
    groups = (span_request(request, span).input_files() for span in spans)
    return [(split, path) for by_split in groups for split, paths in by_split.items() for path in paths]


class WindowReader:
    """Reads the spans as often as a run asks, which it does again with another split or other types for a join."""

    def __init__(
        self, request: ConversionRequest, listing: WindowListing, cache: SpanCache, hashed: Sequence[InputFile] = ()
    ) -> None:
        """`hashed` has the `window_files`, if they have been hashed already."""
        self.request = request
        self.listing = listing
        self.new_spans: set[str] = set()  # The names of those that the cache lacked.
        self._cache = cache
        hashed = hashed or hash_inputs(window_files(request, listing.spans), cache)
        self._inputs = {file["path"]: file for file in hashed}
        changed = self._inputs.keys() ^ {path for span in listing.spans for path in span.files}
        if changed:
            raise DataError(f"{min(changed)} came or went while the spans were read. Run again.")

        # As of the last read.
        self.spans: list[ConvertedSpan] = []
        self.columns: WindowColumns = {}
        self.corrections: list[Note] = []  # Why some spans had to be read as the others are.

    def read(
        self, request: ConversionRequest, beam_args: Sequence[str], is_needed: Callable[[str], bool] = lambda _: True
    ) -> None:
        """Converts each span on its own, and then again those that must read a needed column as the others do."""

        def convert(listed: ListedSpan, corrections: dict[str, ColumnOptions]) -> ConvertedSpan:
            inputs = [self._inputs[path] for _, path in window_files(request, [listed])]
            span = convert_span(listed, inputs, request, self._cache, beam_args, corrections)
            if span.entry.is_new:
                self.new_spans.add(span.name)
            return span

        self.spans = [convert(listed, {}) for listed in self.listing.spans]
        if not self.spans_with_rows:
            newest = self.spans[-1].listed.path
            raise DataError(f"No span in the window has rows, up to {newest}. Check the export that wrote it.")
        _refuse_repeated_spans(self.spans_with_rows)
        self.columns = columns_across_spans(self.spans, request.data.rename.values())
        corrections = SpanCorrections(self.columns_where(is_needed), request.data.columns)
        self.corrections = corrections.notes
        if not request.data.query:  # A query's result may have the columns.
            self.corrections += _check_lacked_columns(request.data, self.spans_with_rows)
        for index, span in enumerate(self.spans):
            if span.name in corrections.options:
                self.spans[index] = convert(span.listed, corrections.options[span.name])
        self.columns = columns_across_spans(self.spans, request.data.rename.values())

    @property
    def spans_with_rows(self) -> list[ConvertedSpan]:
        return [span for span in self.spans if span.sample.rows]

    def columns_where(self, is_wanted: Callable[[str], bool]) -> WindowColumns:
        """Some of the `columns`, chosen by name."""
        return {name: in_spans for name, in_spans in self.columns.items() if is_wanted(name)}

    def notes(self) -> list[Note]:
        """The notes of the newest span with rows, the warnings that only other spans have, and the `corrections`."""
        *earlier_spans, newest = self.spans_with_rows
        warnings = [f"{span.name} has no rows." for span in self.spans if not span.sample.rows]
        span_by_note = {note: span.name for span in earlier_spans for note in span.messages.notes}
        for note, name in reversed(span_by_note.items()):
            if note.warning and note not in newest.messages.notes:
                warnings.append(f"{name}: {note.text}")
        more = len(warnings) - _MAX_WARNINGS
        if more > 0:
            warnings[_MAX_WARNINGS:] = [f"The earlier spans have {counted(more, 'more warning')}."]
        return newest.messages.notes + [Note(text, warning=True) for text in warnings] + self.corrections

    def join_rejects(self, folder: str, *others: str) -> int:
        """Writes the spans' bad rows to `folder`, and then those in the folders `others`. Returns the spans' count."""
        sources = [*(span.folder for span in self.spans if span.table.rejected_rows), *others]
        join_rejects([os.path.join(source, REJECTS_FILE) for source in sources], os.path.join(folder, REJECTS_FILE))
        return sum(span.table.rejected_rows for span in self.spans)


def _refuse_repeated_spans(spans: Sequence[ConvertedSpan]) -> None:
    names_by_content: dict[str, str] = {}
    for span in spans:
        first = names_by_content.setdefault(span.sha256, span.name)
        if first != span.name:
            raise DataError(
                f"The span {span.name} has the same bytes as {first}, so those rows would count twice. "
                "Export it again, or leave it out with data.skip_spans."
            )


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
