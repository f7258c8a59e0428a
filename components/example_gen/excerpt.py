"""Converts an excerpt of a table or a window with the conversion's own code, and scales it up to the whole."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..executors.span_cache import SpanCache
from ..formats.examples import ExamplesMetadata
from ..storage import files
from ..storage.scratch import scratch_folder
from ..system.errors import DataError
from ..workers.tasks import Workers
from .conversion import convert_files
from .evidence.sampling import MAX_SHARDS, ShardLimit
from .plan import ConversionRequest
from .window.convert import convert_window
from .window.listing import list_window
from .window.reader import WindowReader

# A window within both limits has all its spans read.
_MAX_SPANS = 16
_MAX_WINDOW_BYTES = 100_000_000
_MIN_SHARDS = 2  # Of a span: its first and its last.


@dataclass(frozen=True)
class Excerpt:
    """What a conversion of all the data would give, by that of a part."""

    table: ExamplesMetadata  # Of the part.
    rows: dict[str, int]  # By split.
    bytes: int  # Of the records.

    @property
    def share(self) -> float:
        """The part's share of the rows. It is exactly 1 if all were read."""
        return self.table.whole.rows / sum(self.rows.values())


class _UnhashedSpans(SpanCache):
    """It takes a file's path for its digest, so that no file is read just to be hashed."""

    def digests(self, paths: Sequence[str]) -> list[str]:
        return list(paths)


def convert_excerpt(request: ConversionRequest, folder: str, beam_args: Sequence[str]) -> Excerpt:
    """Writes a few evenly spaced shards to `folder`, as an `Examples` artifact. A query still reads all its tables."""
    try:
        return _convert(request, ShardLimit(MAX_SHARDS), folder, beam_args)
    except DataError:
        if request.data.query:
            raise
    # A skimmed CSV gives no exact line for the message, and may have been entered inside a quoted cell.
    return _convert(request, ShardLimit(MAX_SHARDS, skims=False), folder, beam_args)


def _convert(request: ConversionRequest, limit: ShardLimit, folder: str, beam_args: Sequence[str]) -> Excerpt:
    request = replace(request.with_data(shards=None), limit=limit)
    if request.data.window and not request.data.query:
        table, scales = _convert_some_spans(request, limit, folder, beam_args)
    else:
        if request.data.window:
            from .window.query import uncached_spans

            request = replace(request, spans=uncached_spans(request, list_window(request.data)))
        table = convert_files(request, folder, beam_args, for_training=True)
        scales = {}
        for name, split in table.splits.items():
            scales |= {shard.path: limit.scale(request.data.path, name) for shard in split.shards}

    rows = {}
    size = 0.0
    for name, split in table.splits.items():
        rows[name] = round(sum(shard.rows * scales.get(shard.path, 0) for shard in split.shards))
        size += sum(files.size(os.path.join(folder, shard.path)) * scales.get(shard.path, 0) for shard in split.shards)
    return Excerpt(table, rows, round(size))


def _convert_some_spans(
    request: ConversionRequest, limit: ShardLimit, folder: str, beam_args: Sequence[str]
) -> tuple[ExamplesMetadata, dict[str, float]]:
    """The window of a few spans, and by each shard's path, how many rows each of its rows stands for."""
    listing = list_window(request.data)
    sizes = [sum(map(files.size, span.files)) for span in listing.spans]
    bytes_by_index = _choose_spans(sizes)
    listing = replace(listing, spans=[listing.spans[index] for index in bytes_by_index])
    limit.max_shards = max(_MIN_SHARDS, MAX_SHARDS // len(listing.spans))
    with scratch_folder(folder) as scratch:
        reader = WindowReader(request, listing, _UnhashedSpans(os.path.join(scratch, "spans")))
        table, window = convert_window(reader, folder, Workers(scratch, beam_args))
    table.save(folder)

    split_of = {shard.path: name for name, split in table.splits.items() for shard in split.shards}
    scales = {}
    for index, listed, span in zip(bytes_by_index, listing.spans, window.spans, strict=True):
        for path in span.shards:
            scales[path] = limit.scale(listed.path, split_of[path]) * bytes_by_index[index] / max(sizes[index], 1)
    return table, scales


def _choose_spans(sizes: Sequence[int]) -> dict[int, int]:
    """By the index of each span to read, in order, the bytes of the spans that it stands for.

    The newest spans hold the rows that a split by time holds out, so the gaps double from there. Each stands for
    itself and for the older spans in the gap before it.
    """
    if len(sizes) <= _MAX_SPANS and sum(sizes) <= _MAX_WINDOW_BYTES:
        return dict(enumerate(sizes))
    newest = len(sizes) - 1
    indexes = sorted({0, newest, *(newest - 2**power for power in range(newest.bit_length()))})
    return {index: sum(sizes[before + 1 : index + 1]) for before, index in itertools.pairwise([-1, *indexes])}
