"""Converts one span, knowing nothing of the others, so that the result serves every window that has it."""

import dataclasses
import functools
import io
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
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
from ...tables.folders.partitions import partition_of
from ...tables.options import ColumnOptions
from ...tables.sql.options import QueryOptions
from ...tables.table import TableNeeds
from ...workers.tasks import Workers
from ..conversion import artifact_properties, convert_files
from ..options import DataOptions, SplitOptions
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
    is_new: bool  # Its files had to be read in this run.
    stated_names: Collection[str] = ()  # The new names in `data.rename`, whose spelling the window takes.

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

    def describe(self, columns: list[str], shards: list[str]) -> Span:
        """Its entry in `window.json`, given the window's features that it has and the shards with its rows."""
        key = self.listed.key
        return Span(self.name, key.number, key.day, self.sha256, self.sample.rows, columns, shards, self.table.unhashed)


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
    data = request.data.model_copy(update={"path": span.path, "window": None, "until": None, "skip_spans": []})
    if data.query:
        data = data.model_copy(update=dict(QueryOptions()) | {"pack": "none", "shards": None})
        return ConversionRequest(data, SplitOptions(train=1), request.unused, is_part=True, is_queried=True)
    return dataclasses.replace(request, data=data, split=split, is_part=True)


def file_identities(inputs: Sequence[InputFile]) -> list[tuple[object, ...]]:
    """What counts of each file: its split, its bytes, and the columns that its Hive folders add."""
    return [(file["split"], file["sha256"], partition_of(file["path"])) for file in inputs]


def cache_identity(request: ConversionRequest, inputs: Sequence[InputFile]) -> dict[str, object]:
    """All that a conversion's result depends on besides the code, as JSON."""
    split = None
    if request.split:
        split = request.split.model_dump(mode="json")
    kept_apart = None
    if request.data.pack == "auto":
        kept_apart = request.kept_apart
    return {
        "files": file_identities(inputs),
        "data": request.data.model_dump(mode="json", exclude={"path", "tables", "chunk_bytes", "until"}),
        "split": split,
        "is_queried": request.is_queried,
        "columns": (request.unused, kept_apart),
    }


def convert_span(
    span: ListedSpan,
    inputs: list[InputFile],
    request: ConversionRequest,
    cache: SpanCache,
    beam_args: Sequence[str],
    corrections: Mapping[str, ColumnOptions] | None = None,
) -> ConvertedSpan:
    """Takes the span from the cache, or converts it there. `corrections` replace those columns' `data.columns`."""
    request = span_request(request, span)
    if corrections:
        columns = {name: stated for name, stated in request.data.columns.items() if not names.find(name, corrections)}
        data = request.data.model_copy(update={"columns": columns | dict(corrections)})
        request = dataclasses.replace(request, data=data)
    labels: ArtifactProperties = {"span": span.key.number, "version": span.version, properties.SPAN_NAME: span.name}

    def key_of(request: ConversionRequest) -> SpanCacheKey:
        return SpanCacheKey("Examples", cache_identity(request, inputs), labels)

    stated_names = list(request.data.rename.values())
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
    return ConvertedSpan(span, inputs, entry, table, sample, SpanNotes.load(entry.folder), entry.is_new, stated_names)


def _with_needed_renames(
    request: ConversionRequest, find_entry: Callable[[ConversionRequest], str | None]
) -> ConversionRequest:
    """`request` without the last entries of `data.rename`, if the span was cached before them and they leave it alone.

    An entry that changes only a spelling is always left out. The window applies it, so it costs no conversion.
    """
    renames = [(old, new) for old, new in request.data.rename.items() if names.normalize(old) != names.normalize(new)]

    def with_first(count: int) -> ConversionRequest:
        return dataclasses.replace(request, data=request.data.model_copy(update={"rename": dict(renames[:count])}))

    for count in reversed(range(len(renames))):
        folder = find_entry(with_first(count))
        if not folder:
            continue
        columns = ExamplesMetadata.load(folder).column_names
        columns += [*request.data.drop, *dict(renames[:count])]  # The span may have these, and not show them.
        added = dict(renames[count:])
        if set(map(names.normalize, columns)).isdisjoint(map(names.normalize, added)):
            return with_first(count)
    return with_first(len(renames))


def _build_entry(
    request: ConversionRequest, inputs: list[InputFile], cache: SpanCache, beam_args: Sequence[str], folder: str
) -> SpanBuildResult:
    """Writes the span's shards, notes and sample to `folder`."""
    with events.withheld_notes() as notes:
        table, lacked = _convert_leniently(request, folder, beam_args)
        if request.is_queried and table.whole.rows:
            _write_copy(request, inputs, folder, beam_args)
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
            data = _without_column(request.data, error.key, error.name)
            mention = f"{error.key} {error.name}"
            if data is None or mention in lacked:
                raise
            lacked[mention] = str(error)
            request = dataclasses.replace(request, data=data)


def _without_column(data: DataOptions, key: str, column: str) -> DataOptions | None:
    """`data` with the column taken out of the config key `key`. None if a span cannot do without that key's columns."""
    if key == "data.label":
        return data.model_copy(update={"label": [name for name in data.labels if name != column]})
    if key == "data.drop":
        return data.model_copy(update={"drop": [name for name in data.drop if name != column]})
    if key == "data.columns":
        columns = {name: stated for name, stated in data.columns.items() if name != column}
        return data.model_copy(update={"columns": columns})
    return None


def _write_copy(request: ConversionRequest, inputs: list[InputFile], folder: str, beam_args: Sequence[str]) -> None:
    """Writes the `SpanCopy` of the span, and its files."""
    from ...tables.sql.staging import stage

    needs = TableNeeds(request.data.labels, request.unused, is_part=True, shares_options=True)
    paths = [file["path"] for file in inputs]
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
