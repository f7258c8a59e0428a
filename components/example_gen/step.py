"""The whole ExampleGen step: converts a table, or a window of spans, to TFRecords. The commands use it through this."""

from collections.abc import Sequence

from ..executors.span_cache import ScratchSpanCache
from ..formats.examples import REJECTS_FILE, ExamplesMetadata
from ..storage import permissions
from ..storage.scratch import scratch_folder
from ..workers.tasks import Workers
from . import inputs, output
from .conversion import convert_files
from .dry_run import check_rows
from .options import DataOptions, SplitOptions
from .plan import ConversionPlan, ConversionRequest
from .window.convert import convert_window, hash_span_files, list_span_files
from .window.listing import base_folder, list_window
from .window.span import span_request

__all__ = [
    "ConversionPlan",
    "ConversionRequest",
    "base_folder",
    "check_rows",
    "convert",
    "input_files",
    "list_window",
    "newest_span",
    "span_files",
]


def convert(
    request: ConversionRequest, folder: str, beam_args: Sequence[str] = (), for_training: bool = False
) -> ExamplesMetadata:
    """As `convert_files`. A window is converted whole, as only a run keeps its spans."""
    if not request.data.window:
        return convert_files(request, folder, beam_args, for_training)
    found = list_window(request.data)
    read = [path for span in found.spans for _, path in list_span_files(request, span)]
    output.replaceable_files(folder, read, request.data.max_bad_rows > 0)
    with scratch_folder(folder) as scratch:
        permissions.make_folder(scratch, read)
        shelf, workers = ScratchSpanCache(f"{scratch}/spans"), Workers(scratch, beam_args)
        hashed, drafts = hash_span_files(request, found, shelf), f"{scratch}/window"
        table = convert_window(request, found, hashed, shelf, drafts, workers).table
        names = [*(shard.path for shard in table.whole.shards), *([REJECTS_FILE] if table.rejected_rows else [])]
        output.replace_conversion(
            folder, output.replaceable_files(folder, read, table.rejected_rows > 0), table, drafts, names
        )
    return table


def span_files(data: DataOptions, split: SplitOptions | None) -> list[tuple[str, str]]:
    """The split and the path of each file in the window, in the order of a run's `inputs`."""
    return [file for span in list_window(data).spans for file in list_span_files(ConversionRequest(data, split), span)]


def input_files(data: DataOptions, split: SplitOptions | None) -> dict[str, list[str]]:
    """The files to read, by the split that they belong to. Those whose rows are to be split are under `POOLED`."""
    if not data.window:
        return inputs.input_files(data, split)
    return {inputs.POOLED: [path for _, path in span_files(data, split)]}


def newest_span(request: ConversionRequest) -> ConversionRequest:
    """For the commands that only look at the data: of a window, its newest span stands for all."""
    if not request.data.window:
        return request
    return span_request(request, list_window(request.data).spans[-1])
