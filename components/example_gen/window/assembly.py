"""Puts the spans' shards together as one table. A shard is linked if it can stay as it is, and otherwise rewritten."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...formats.examples import SAMPLES_FOLDER, ShardFile, SplitShards
from ...records.features import Feature
from ...records.packing import VectorPacker
from ...records.reading import read_rows
from ...records.rows import Rows, Slots
from ...records.shards import shard_name
from ...storage import files
from ...tables.table import FileRange, ReadFindings
from ...workers.tasks import Workers
from ..options import SPLITS, DataOptions, SplitOptions
from ..shard import SHARD_PREFIX, ConversionTask, ConvertedShard, ShardConverter
from ..splits import Splitter, TimeAndKeySplitter, TimeSplitter, time_splitter
from .span import ConvertedSpan


@dataclass(frozen=True)
class TimeSplit:
    """A split by time, whose cutoffs may depend on the newest time in the whole window."""

    options: SplitOptions
    newest: float

    def splitter(self, slots: Slots) -> TimeSplitter:
        return time_splitter(self.options, slots, self.newest)


@dataclass(frozen=True)
class AssembledShards:
    """The window's shards, by split and by span."""

    splits: dict[str, SplitShards]
    paths_by_span: list[list[str]]
    left_out: int  # Rows that belong to no split.


@dataclass(frozen=True)
class _SpanShards:
    """Shards with some of one span's rows, all in one of the window's splits."""

    span: int
    split: str
    folder: str
    shards: list[ShardFile]
    missing: Mapping[str, int]  # Counts of missing values by the window's names, for the features that the span has.


@dataclass(frozen=True)
class _SpanReader:
    """A `TableReader` of a span's records, which gives the features the window's names and types."""

    paths: list[str]
    stored_slots: Slots
    widener: VectorPacker
    slots: Slots

    @classmethod
    def of(cls, span: ConvertedSpan, features: Mapping[str, Feature], window_slots: Slots) -> "_SpanReader":
        """`features` has the span's own, by the window's names."""
        widened = []
        for name, feature in features.items():
            window_feature = window_slots.by_name[name]
            if feature.kind != window_feature.kind:  # Packing a column alone converts it.
                widened.append(replace(window_feature, name=feature.name, columns=(feature.name,)))
        stored_slots = Slots(list(features.values()))
        slots = Slots([window_slots.by_name[name] for name in features])
        return cls(span.table.whole.paths(span.folder), stored_slots, VectorPacker(stored_slots, widened), slots)

    def read(self, span: FileRange, findings: ReadFindings) -> Iterator[Rows]:
        return map(self.widener.pack, read_rows(self.paths[span.file], self.stored_slots))


@dataclass(frozen=True)
class _ShardRewriter:
    """Rewrites one shard of any span."""

    converters: dict[int, ShardConverter]  # By span.

    def __call__(self, task: tuple[int, ConversionTask]) -> ConvertedShard:
        span, shard_task = task
        return self.converters[span](shard_task)


def assemble(
    spans: Sequence[ConvertedSpan],
    features: Sequence[Mapping[str, Feature]],
    slots: Slots,
    data: DataOptions,
    time_split: TimeSplit | None,
    folder: str,
    workers: Workers,
) -> AssembledShards:
    """Puts the window's shards in `folder`, with the features of `slots`, and in each split the oldest span first.

    `features` has each span's own features by the window's names, without those that are empty there.
    """
    pieces: list[_SpanShards] = []
    converters = {}
    tasks = []
    for index, (span, span_features) in enumerate(zip(spans, features, strict=True)):
        reader = _SpanReader.of(span, span_features, slots)
        splitter = None
        only_split = None
        if time_split and span.sample.rows:
            splitter = time_split.splitter(reader.slots)
            only_split = _only_split(span, span_features, splitter)
        must_split = splitter is not None and only_split is None
        if must_split or not _matches_window(span_features, slots):
            splitters = [splitter or Splitter((name,)) for name in span.table.splits]
            packer = VectorPacker(reader.slots, [])
            scratch = os.path.join(workers.scratch, f"span-{index}")
            converters[index] = ShardConverter(reader, reader.paths, splitters, packer, data, scratch, True)
            tasks += [(index, task) for task in _shard_tasks(span)]
            continue
        for split_name, split in span.table.splits.items():
            missing = {name: (split.missing or {})[feature.name] for name, feature in span_features.items()}
            pieces.append(_SpanShards(index, only_split or split_name, span.folder, split.shards, missing))

    rewritten, left_out = _rewrite(converters, tasks, workers)
    pieces = sorted(pieces + rewritten, key=lambda piece: piece.span)
    split_names = {piece.split for piece in pieces}
    if time_split:
        split_names.update(time_split.splitter(slots).names)
    paths_by_span: list[list[str]] = [[] for _ in spans]
    splits = {}
    for name in (*SPLITS, "all"):
        if name in split_names:
            in_split = [piece for piece in pieces if piece.split == name]
            shards = _link_shards(name, in_split, data.compression, folder, paths_by_span)
            splits[name] = SplitShards(shards, _count_missing(in_split, slots))
    return AssembledShards(splits, paths_by_span, left_out)


def _matches_window(features: Mapping[str, Feature], slots: Slots) -> bool:
    """Whether a span's records already have the window's name and kind for each of these features."""
    return all(feature.name == name and feature.kind == slots.by_name[name].kind for name, feature in features.items())


def _only_split(span: ConvertedSpan, features: Mapping[str, Feature], splitter: TimeSplitter) -> str | None:
    """The split that takes all the span's rows, if their first and last time show that one does."""
    has_undated_rows = span.sample.missing.get(features[splitter.column].name)
    if has_undated_rows or isinstance(splitter, TimeAndKeySplitter):
        return None
    first, last = np.searchsorted(splitter.cutoffs, span.sample.period or (-np.inf, np.inf), "right")
    if first != last:
        return None
    return splitter.names[first]


def _shard_tasks(span: ConvertedSpan) -> list[ConversionTask]:
    """A task for each of the span's shards. Its group is the index of the split that the span put it in."""
    groups = [group for group, split in enumerate(span.table.splits.values()) for _ in split.shards]
    return [
        ConversionTask(group, shard, len(groups), [FileRange(shard, 0, 0, 0)]) for shard, group in enumerate(groups)
    ]


def _rewrite(
    converters: dict[int, ShardConverter], tasks: list[tuple[int, ConversionTask]], workers: Workers
) -> tuple[list[_SpanShards], int]:
    """Runs each task with its span's converter. Returns the new shards, and how many rows belong to no split."""
    if not tasks:
        return [], 0
    sizes = [files.size(converters[span].file_names[task.index]) for span, task in tasks]
    results = workers.map("Joining spans", _ShardRewriter(converters), tasks, sizes)
    pieces = []
    left_out = 0
    for (span, _), result in zip(tasks, results, strict=True):
        converter = converters[span]
        left_out += result.left_out
        for split, shard in result.shards.items():
            missing = dict(zip(converter.reader.slots.by_name, result.missing[split].tolist(), strict=True))
            pieces.append(_SpanShards(span, split, converter.folder, [shard], missing))
    return pieces, left_out


def _link_shards(
    split: str, pieces: Sequence[_SpanShards], compression: str, folder: str, paths_by_span: list[list[str]]
) -> list[ShardFile]:
    """Links a split's shards that have rows into `folder`, numbered anew. Adds their paths to `paths_by_span`."""
    subfolder = f"Split-{split}/"
    if split == "all":
        subfolder = ""
    with_rows = [(piece, shard) for piece in pieces for shard in piece.shards if shard.rows]
    if not with_rows:  # Readers expect a file.
        empty = ShardFile(subfolder + shard_name(SHARD_PREFIX, 0, 1), 0)
        files.write(os.path.join(folder, empty.path), b"")
        return [empty]
    shards = []
    links = []
    for index, (piece, shard) in enumerate(with_rows):
        path = subfolder + shard_name(SHARD_PREFIX, index, len(with_rows), compression)
        shards.append(replace(shard, path=path))
        paths_by_span[piece.span].append(path)
        links.append((os.path.join(piece.folder, shard.path), os.path.join(folder, path)))
        sample = os.path.join(piece.folder, SAMPLES_FOLDER + shard.path)
        if files.is_file(sample):
            links.append((sample, os.path.join(folder, SAMPLES_FOLDER + path)))
    list(files.parallel_map(lambda link: files.link_or_copy(*link), links, folder))
    return shards


def _count_missing(pieces: Sequence[_SpanShards], slots: Slots) -> dict[str, int]:
    """Each feature's missing values in these shards. A feature that a span lacks is missing in all its rows."""
    missing = Counter[str]()
    for piece in pieces:
        rows = sum(shard.rows for shard in piece.shards)
        missing.update({name: piece.missing.get(name, rows) for name in slots.by_name})
    return {name: missing[name] for name in slots.by_name}
