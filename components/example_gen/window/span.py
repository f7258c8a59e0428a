"""Converts one span, knowing nothing of the others, so that the result serves every window that has it."""

import dataclasses
import functools
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...executors import properties
from ...executors.manifests import fingerprint
from ...executors.span_cache import ArtifactProperties, SpanBuildResult, SpanCache, SpanCacheEntry, SpanCacheKey
from ...formats.document import Document
from ...formats.examples import ExamplesMetadata, InputFile
from ...formats.window import Span, SpanCopy, SpanSample
from ...records.encode import ExampleEncoder
from ...records.reading import read_rows
from ...records.rows import Slots
from ...records.sampling import sample_batches
from ...storage import files
from ...storage.scratch import scratch_folder
from ...system import events
from ...system.errors import ConfigError, NoColumnError, NoRowsError, changed_while_read
from ...tables import names
from ...tables.options import ColumnOptions
from ...tables.sql.options import QueryOptions
from ...tables.table import TableNeeds
from ...workers.tasks import Workers
from ..conversion import artifact_properties, convert_files
from ..options import SplitOptions
from ..plan import ConversionRequest
from .listing import ListedSpan

# Limits on the sample that a span keeps, so that later checks and the choice of a split need not read the whole span.
_SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 5_000_000


class SpanNotes(Document):
    """What a span's conversion had to say. It is stored, since a later run takes the span from the cache."""

    FILE = "notes.json"

    notes: list[events.Note]
    # For each column that the config names and the span lacks, as "KEY COLUMN", the error message that says so.
    lacked: dict[str, str]


@dataclass(frozen=True)
class ConvertedSpan:
    """A span's entry in the span cache, with its documents loaded."""

    listed: ListedSpan
    inputs: list[InputFile]
    entry: SpanCacheEntry
    table: ExamplesMetadata  # With no features if the span has no rows.
    sample: SpanSample
    messages: SpanNotes

    @property
    def name(self) -> str:
        return self.listed.name

    @property
    def folder(self) -> str:
        return self.entry.folder

    @property
    def sha256(self) -> str:
        """A hash of its files' bytes, whatever their names."""
        hashes = [file["sha256"] for file in self.inputs]
        if len(hashes) == 1:
            return hashes[0]
        return fingerprint(hashes)

    def describe(self, columns: Iterable[str], shards: list[str], unhashed: list[str]) -> Span:
        """Its entry in `window.json`."""
        key = self.listed.key
        return Span(self.name, key.number, key.day, self.sha256, self.sample.rows, list(columns), shards, unhashed)


def span_request(request: ConversionRequest, span: ListedSpan) -> ConversionRequest:
    """The request that converts one span of the window that `request` asks for.

    A split by time depends on the other spans, so here every row that has a time is a training row. For a query all
    rows are, and no columns are packed, as both apply to its result.
    """
    split = request.split
    if split and split.files:
        raise ConfigError("data.window and split.files do not go together. Name a span's own files train and test.")
    if split and split.time:
        split = SplitOptions.model_construct(time=split.time, undated=split.undated)
    request = request.with_data(path=span.path, window=None, until=None, skip_spans=[])
    if not request.data.query:
        return dataclasses.replace(request, split=split, span_files=span.files)
    data = request.with_data(**dict(QueryOptions()), pack="none", shards=None).data
    return ConversionRequest(data, SplitOptions(train=1), request.unused, span_files=span.files, is_queried=True)


def convert_span(
    span: ListedSpan,
    inputs: list[InputFile],
    request: ConversionRequest,
    cache: SpanCache,
    beam_args: Sequence[str],
    corrections: Mapping[str, ColumnOptions],
) -> ConvertedSpan:
    """Takes the span from the cache, or converts it there. `corrections` replace those columns' `data.columns`."""
    request = span_request(request, span)
    columns = {name: stated for name, stated in request.data.columns.items() if not names.find(name, corrections)}
    request = request.with_data(columns=columns | dict(corrections))
    labels: ArtifactProperties = {"span": span.key.number, "version": span.version, properties.SPAN_NAME: span.name}

    def key_of(request: ConversionRequest) -> SpanCacheKey:
        return SpanCacheKey("Examples", request.identity(inputs), labels)

    request = _with_needed_renames(request, lambda earlier: cache.find(key_of(earlier)))
    try:
        entry = cache.get_or_build(key_of(request), functools.partial(_build_entry, request, inputs, cache, beam_args))
    except NoColumnError as error:
        advice = "If it has a new name, map that to the old one in data.rename. Or leave the span out"
        raise ConfigError(f"In the span {span.name}: {error} {advice}, with data.skip_spans.") from None
    except ConfigError as error:
        raise ConfigError(f"In the span {span.name}: {error} Or leave the span out, with data.skip_spans.") from None
    table = ExamplesMetadata.load(entry.folder)
    sample = SpanSample.load(entry.folder)
    return ConvertedSpan(span, inputs, entry, table, sample, SpanNotes.load(entry.folder))


def _with_needed_renames(
    request: ConversionRequest, find_entry: Callable[[ConversionRequest], str | None]
) -> ConversionRequest:
    """`request` without the last entries of `data.rename`, if the span was cached before them and they leave it alone.

    An entry that changes only a spelling is always left out. The window applies it, so it costs no conversion.
    """
    renames = [(old, new) for old, new in request.data.rename.items() if names.normalize(old) != names.normalize(new)]
    for count in reversed(range(len(renames))):
        earlier = request.with_data(rename=dict(renames[:count]))
        folder = find_entry(earlier)
        if not folder:
            continue
        columns = ExamplesMetadata.load(folder).column_names
        columns += [*request.data.drop, *earlier.data.rename]  # The span may have these, and not show them.
        if set(map(names.normalize, columns)).isdisjoint(names.normalize(old) for old, _ in renames[count:]):
            return earlier
    return request.with_data(rename=dict(renames))


def _build_entry(
    request: ConversionRequest, inputs: list[InputFile], cache: SpanCache, beam_args: Sequence[str], folder: str
) -> SpanBuildResult:
    """Writes the span's shards, notes and sample to `folder`."""
    with events.withheld_notes() as notes:
        table, lacked = _convert_leniently(request, folder, beam_args)
        if request.is_queried and table.whole.rows:
            _write_copy(request, [file["path"] for file in inputs], folder, beam_args)
    # What is cached under a hash must have been made from those bytes.
    digests = cache.digests([file["path"] for file in inputs])
    for file, digest in zip(inputs, digests, strict=True):
        if digest != file["sha256"]:
            raise changed_while_read(file["path"])
    SpanNotes(notes=notes, lacked=lacked).save(folder)
    _write_sample(table, folder, request.split, beam_args)
    hashes = {shard.path: shard.sha256 for shard in table.whole.shards}
    return SpanBuildResult(artifact_properties(table) | {"input_files": json.dumps(inputs)}, hashes)


def _convert_leniently(
    request: ConversionRequest, folder: str, beam_args: Sequence[str]
) -> tuple[ExamplesMetadata, dict[str, str]]:
    """Converts a span even if it has no rows or lacks a configured column, since the window and its gates decide that.

    Also returns `SpanNotes.lacked`.
    """
    lacked: dict[str, str] = {}
    while True:
        try:
            return convert_files(request, folder, beam_args, for_training=True), lacked
        except NoRowsError:
            empty = ExamplesMetadata(features=[], splits={})
            empty.save(folder)
            return empty, lacked
        except NoColumnError as error:
            mention = f"{error.key} {error.name}"
            if error.key not in ("data.label", "data.drop", "data.columns") or mention in lacked:
                raise
            lacked[mention] = str(error)
            data = request.data
            without = {
                "label": [name for name in data.labels if name != error.name],
                "drop": [name for name in data.drop if name != error.name],
                "columns": {name: stated for name, stated in data.columns.items() if name != error.name},
            }
            key = error.key.removeprefix("data.")
            request = request.with_data(**{key: without[key]})


def _write_copy(request: ConversionRequest, paths: list[str], folder: str, beam_args: Sequence[str]) -> None:
    """Writes the `SpanCopy` of the span, and its files."""
    from ...tables.sql.staging import stage

    needs = TableNeeds(request.data.labels, request.unused, is_part=True, shares_options=True)
    with scratch_folder(folder) as scratch:
        staged = stage(
            "the span", paths, request.data, needs, Workers(scratch, beam_args), os.path.join(folder, "Copy")
        )
    parts = [f"Copy/{os.path.basename(path)}" for path in staged.parts]
    SpanCopy(parts=parts, cells=staged.cells, rows_per_group=staged.rows_per_group).save(folder)


def _write_sample(table: ExamplesMetadata, folder: str, split: SplitOptions | None, beam_args: Sequence[str]) -> None:
    """Writes the `SpanSample` of the shards in `folder`, and its records."""
    slots = Slots(table.features)
    rows = table.whole.rows
    paths = table.whole.paths(folder)
    sizes = [files.size(path) for path in paths]
    time_column = None
    if split and split.time:
        time_column = names.find(split.time, slots.by_name)
    share = min(_SAMPLE_ROWS / max(rows, 1), _SAMPLE_BYTES / max(sum(sizes), 1))
    work = functools.partial(_sample_shard, slots, time_column, share)
    with scratch_folder(folder) as scratch:
        results = Workers(scratch, beam_args).collect("Sampling", work, list(enumerate(paths)), sizes)
    files.write(os.path.join(folder, SpanSample.RECORDS), b"".join(records for records, _ in results))
    times = [time for _, shard_times in results for time in shard_times]
    period = None
    if times:
        period = (min(times), max(times))
    missing = {name: sum((shards.missing or {})[name] for shards in table.splits.values()) for name in slots.by_name}
    SpanSample(features=table.features, rows=rows, missing=missing, period=period).save(folder)


def _sample_shard(
    slots: Slots, time_column: str | None, share: float, task: tuple[int, str]
) -> tuple[bytes, list[float]]:
    """About `share` of a shard's records, and some values of `time_column` that include its least and its greatest."""
    index, path = task
    encoder = ExampleEncoder(slots)
    records = io.BytesIO()
    for rows in sample_batches([path], slots, share, seeds=[index]):
        records.write(encoder.encode(rows).data)
    extremes: list[float] = []
    if time_column:
        time_slots = Slots([slots.by_name[time_column]])
        for rows in read_rows(path, time_slots):
            (values,) = rows.numbers(time_slots, time_column)
            times = values[~np.isnan(values)]
            if len(times):
                extremes += [float(times.min()), float(times.max())]
    return records.getvalue(), extremes
