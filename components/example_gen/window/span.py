"""Converts one span, knowing nothing of the others, so that the result serves every window that has it."""

import dataclasses
import functools
import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...executors import properties
from ...executors.manifests import fingerprint
from ...executors.span_cache import ArtifactProperties, SpanBuildResult, SpanCache, SpanCacheEntry, SpanCacheKey
from ...formats.document import Document
from ...formats.examples import ExamplesMetadata, InputFile
from ...formats.window import Span, SpanSample
from ...records.encode import ExampleEncoder
from ...records.reading import read_rows, sampled
from ...records.rows import Slots
from ...storage import files
from ...storage.scratch import scratch_folder
from ...system import events
from ...system.errors import ConfigError, NoColumnError, NoRowsError, changed_while_read
from ...tables import names
from ...tables.arrow.partitions import partition_of
from ...tables.options import ColumnOptions
from ...workers.tasks import Workers
from ..conversion import artifact_properties, convert_files
from ..options import SplitOptions
from ..plan import ConversionRequest
from .listing import ListedSpan

_SAMPLED_ROWS, _SAMPLED_BYTES = 20_000, 5_000_000


class SpanNotes(Document):
    FILE = "notes.json"

    notes: list[events.Note]
    lacked: dict[str, str]  # For each column that the config names and the span lacks, the message that says so.


@dataclass(frozen=True)
class ConvertedSpan:
    listed: ListedSpan
    inputs: list[InputFile]
    part: SpanCacheEntry
    table: ExamplesMetadata  # With no features if the span has no rows.
    sample: SpanSample
    said: SpanNotes
    is_new: bool  # Its files had to be read.

    @property
    def sha256(self) -> str:
        hashes = [file["sha256"] for file in self.inputs]
        return hashes[0] if len(hashes) == 1 else fingerprint(hashes)

    def described(self, columns: list[str], shards: list[str]) -> Span:
        place = self.listed.place
        name, rows, unhashed = self.listed.name, self.sample.rows, self.table.unhashed
        return Span(name, place.number, place.day, self.sha256, rows, columns, shards, unhashed)


def span_request(request: ConversionRequest, span: ListedSpan) -> ConversionRequest:
    """A split by time depends on the other spans, so here every row that has a time trains."""
    split = request.split
    if split and split.files:
        raise ConfigError("data.window and split.files do not go together. Name a span's own files train and test.")
    if split and split.time:
        split = SplitOptions.model_construct(time=split.time, undated=split.undated)
    data = request.data.model_copy(update={"path": span.path, "window": None, "until": None, "skip_spans": []})
    return dataclasses.replace(request, data=data, split=split, is_part=True)


def identity_of(request: ConversionRequest, inputs: Sequence[InputFile]) -> dict[str, object]:
    return {
        "files": [(file["split"], file["sha256"], partition_of(file["path"])) for file in inputs],
        "data": request.data.model_dump(mode="json", exclude={"path", "chunk_bytes", "until"}),
        "split": request.split and request.split.model_dump(mode="json"),
        "columns": (request.unused, request.kept_apart if request.data.pack == "auto" else None),
    }


def convert_span(
    span: ListedSpan,
    inputs: list[InputFile],
    request: ConversionRequest,
    shelf: SpanCache,
    beam_args: Sequence[str],
    settled: Mapping[str, ColumnOptions] | None = None,
) -> ConvertedSpan:
    """`settled` says how to read the columns that the span alone reads otherwise than the window."""
    request = span_request(request, span)
    if settled:
        columns = {name: own for name, own in request.data.columns.items() if not names.find(name, settled)}
        data = request.data.model_copy(update={"columns": columns | dict(settled)})
        request = dataclasses.replace(request, data=data)

    def make(folder: str) -> SpanBuildResult:
        with events.withheld_notes() as notes:
            table, lacked = _convert(request, folder, beam_args)
        # What goes on the shelf under a hash must have been made from those bytes.
        now = shelf.digests([file["path"] for file in inputs])
        if changed := [file["path"] for file, digest in zip(inputs, now, strict=True) if digest != file["sha256"]]:
            raise changed_while_read(changed[0])
        SpanNotes(notes=notes, lacked=lacked).save(folder)
        _draw_sample(table, folder, request.split.time if request.split else None, beam_args)
        hashes = {shard.path: shard.sha256 for shard in table.whole.shards}
        return SpanBuildResult(artifact_properties(table) | {"input_files": json.dumps(inputs)}, hashes)

    labels: ArtifactProperties = {"span": span.place.number, "version": span.version, properties.SPAN_NAME: span.name}
    try:
        part = shelf.get_or_build(SpanCacheKey("Examples", identity_of(request, inputs), labels), make)
    except ConfigError as error:
        raise ConfigError(f"In the span {span.name}: {error} Or leave the span out, with data.skip_spans.") from None
    return ConvertedSpan(
        span,
        inputs,
        part,
        ExamplesMetadata.load(part.folder),
        SpanSample.load(part.folder),
        SpanNotes.load(part.folder),
        part.is_new,
    )


def _convert(
    request: ConversionRequest, folder: str, beam_args: Sequence[str]
) -> tuple[ExamplesMetadata, dict[str, str]]:
    """Whether a span may have no rows, or lack a column, is for the window and its gates to say."""
    lacked = dict[str, str]()
    while True:
        try:
            return convert_files(request, folder, beam_args, for_training=True), lacked
        except NoRowsError:
            (empty := ExamplesMetadata(features=[], splits={})).save(folder)
            return empty, lacked
        except NoColumnError as error:
            data, name = request.data, error.name
            without: dict[str, object] = {
                "data.label": [other for other in data.labels if other != name],
                "data.drop": [other for other in data.drop if other != name],
                "data.columns": {other: own for other, own in data.columns.items() if other != name},
            }
            if error.key not in without or (named := f"{error.key} {name}") in lacked:
                raise
            lacked[named], change = str(error), {error.key.removeprefix("data."): without[error.key]}
            request = dataclasses.replace(request, data=data.model_copy(update=change))


def _draw_sample(table: ExamplesMetadata, folder: str, time: str | None, beam_args: Sequence[str]) -> None:
    slots, rows, paths = Slots(table.features), table.whole.rows, table.whole.paths(folder)
    sizes, column = [files.size(path) for path in paths], time and names.find(time, slots.by_name)
    share = min(_SAMPLED_ROWS / max(rows, 1), _SAMPLED_BYTES / max(sum(sizes), 1))
    work = functools.partial(_draw, slots, column, share)
    with scratch_folder(folder) as scratch:
        drawn = Workers(scratch, beam_args).survey("Sampling", work, list(enumerate(paths)), sizes)
    files.write(os.path.join(folder, SpanSample.RECORDS), b"".join(records for records, _ in drawn))
    moments = [moment for _, ends in drawn for moment in ends]
    missing = {name: sum((split.missing or {})[name] for split in table.splits.values()) for name in slots.by_name}
    period = (min(moments), max(moments)) if moments else None
    SpanSample(features=table.features, rows=rows, missing=missing, period=period).save(folder)


def _draw(slots: Slots, time: str | None, share: float, task: tuple[int, str]) -> tuple[bytes, list[float]]:
    """Some of a shard's records, and its first and last moment."""
    (index, path), encoder, records, moments = task, ExampleEncoder(slots), io.BytesIO(), list[float]()
    for rows in read_rows(path, slots, sampled(index, share)):
        records.write(encoder.encode(rows).data)
    for rows in read_rows(path, own := Slots([slots.by_name[time]])) if time else ():
        (values,) = rows.numbers(own, time or "")
        dated = values[~np.isnan(values)]
        if len(dated):
            moments += [float(dated.min()), float(dated.max())]
    return records.getvalue(), [min(moments), max(moments)] if moments else []
