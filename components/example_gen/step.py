"""The whole ExampleGen step: converts a table, or a window of spans, to TFRecords. The commands use it through this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..executors.span_cache import SpanCache
from ..formats.examples import ExamplesMetadata
from ..storage import permissions
from ..storage.scratch import scratch_folder
from ..system import events
from ..tables.table import TableNeeds
from ..workers.tasks import Workers
from . import inputs, output
from .conversion import check_rows, convert_files, publish_conversion
from .excerpt import convert_excerpt
from .options import DataOptions, SplitOptions
from .plan import ConversionPlan, ConversionRequest
from .window.age import propose_max_age, why_too_old
from .window.convert import convert_window
from .window.identity import identify_examples
from .window.listing import base_folder, list_window
from .window.reader import WindowReader, window_files
from .window.span import span_request

if TYPE_CHECKING:  # A query's modules load DuckDB.
    from ..tables.sql.workspace import QueryWorkspace
    from .window.past import StagedPast

__all__ = [
    "ConversionPlan",
    "ConversionRequest",
    "base_folder",
    "check_rows",
    "convert",
    "convert_excerpt",
    "identify_examples",
    "input_files",
    "list_window",
    "newest_span",
    "propose_max_age",
    "span_files",
    "stage_past",
    "why_too_old",
]


def convert(
    request: ConversionRequest, folder: str, beam_args: Sequence[str] = (), for_training: bool = False
) -> ExamplesMetadata:
    """Writes shards and their description to `folder`, replacing an earlier conversion's. A failure changes nothing.

    `for_training` is as in `convert_files`. A window is converted whole, as only a run has a span cache that lasts.
    """
    if not request.data.window:
        return convert_files(request, folder, beam_args, for_training)
    window = list_window(request.data)
    paths = input_files(request.data, request.split)[inputs.POOLED]
    # A folder that cannot be used is refused before the work.
    output.replaceable_files(folder, paths, request.data.max_bad_rows > 0)
    with scratch_folder(folder) as scratch:
        permissions.make_folder(scratch, paths)
        drafts = f"{scratch}/window"
        reader = WindowReader(request, window, SpanCache(f"{scratch}/spans"))
        table, _ = convert_window(reader, drafts, Workers(scratch, beam_args))
        publish_conversion(table, drafts, folder, paths)
    return table


def span_files(data: DataOptions, split: SplitOptions | None) -> list[tuple[str, str]]:
    """The split and the path of each file in the window, in the order of a run's `inputs`."""
    return window_files(ConversionRequest(data, split), list_window(data).spans)


def input_files(data: DataOptions, split: SplitOptions | None) -> dict[str, list[str]]:
    """The files to read, by the split that they belong to. Those whose rows are to be split are under `POOLED`."""
    if not data.window:
        return inputs.input_files(data, split)
    paths = [path for _, path in span_files(data, split)]
    if data.query:
        paths += inputs.input_files(data, split)[inputs.POOLED]
    return {inputs.POOLED: paths}


def newest_span(request: ConversionRequest) -> ConversionRequest:
    """The request for a window's newest span alone, for commands that only look at the data. Any other is unchanged.

    A query gets its whole window, since it may take lags.
    """
    if not request.data.window:
        return request
    listing = list_window(request.data)
    for note in listing.skipped:
        events.emit(note)
    if request.data.query:
        from .window.query import uncached_spans

        return replace(request, spans=uncached_spans(request, listing))
    return span_request(request, listing.spans[-1])


def stage_past(workspace: "QueryWorkspace", data: DataOptions, needs: TableNeeds, paths: Sequence[str]) -> "StagedPast":
    """For a prediction, makes the window before the span that `paths` are the query's table `spans`."""
    from .window import past

    return past.stage_past(workspace, data, needs, paths)
