"""Puts the spans' shards together as one table. A shard is linked if it can stay as it is, and otherwise rewritten."""

import functools
import os
from collections import defaultdict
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
from ..periods import time_feature
from ..shard import SHARD_PREFIX, ConversionTask, ConvertedShard, ShardConverter
from ..splits import Splitter, TimeAndKeySplitter, TimeSplitter, time_splitter
from .schema import SpanColumn
from .span import ConvertedSpan


@dataclass(frozen=True)
class TimeSplit:
    """A split by time, whose cutoffs may depend on the newest time in the whole window."""

    options: SplitOptions
    newest: float
    newest_span: ConvertedSpan  # The one that has that time.

    def splitter(self, slots: Slots) -> TimeSplitter:
        return time_splitter(self.options, slots, self.newest)


@dataclass(frozen=True)
class _SpanShards:
    """Shards with some of one span's rows, all in one of the window's splits."""

    span: str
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


class WindowAssembler:
    """Joins spans into shards with the features of `slots`, and in each split the oldest span first."""

    def __init__(self, slots: Slots, data: DataOptions, time_split: TimeSplit | None, workers: Workers) -> None:
        self.paths: dict[str, list[str]] = {}  # By span, the window's files with its rows.
        self.left_out = 0  # Rows that belong to no split.
        self._slots = slots
        self._data = data
        self._time_split = time_split
        self._workers = workers
        self._pieces: list[_SpanShards] = []
        self._converters: dict[str, ShardConverter] = {}  # By span, for those that must be rewritten.
        self._tasks: list[tuple[str, ConversionTask]] = []

    def add(self, span: ConvertedSpan, columns: Mapping[str, SpanColumn]) -> None:
        """Takes the next span, with its columns by the window's names."""
        features = {name: column.feature for name, column in columns.items() if not column.is_empty}
        window = self._slots.by_name
        if self._time_split and span.sample.rows and not span.sample.period:  # Its rows still need to be split.
            time = time_feature(self._time_split.options, self._slots)
            features[time.name] = replace(time, name=columns[time.name].feature.name)
        reader = _SpanReader.of(span, features, self._slots)
        self.paths[span.name] = []
        splitter = None
        only_split = None
        if self._time_split and span.sample.rows:
            splitter = self._time_split.splitter(reader.slots)
            only_split = _only_split(span, features, splitter)
        is_alike = all(feature.name == name and feature.kind == window[name].kind for name, feature in features.items())
        if is_alike and (only_split or not splitter):
            for name, split in span.table.splits.items():
                missing = {column: (split.missing or {})[feature.name] for column, feature in features.items()}
                self._pieces.append(_SpanShards(span.name, only_split or name, span.folder, split.shards, missing))
            return

        splitters = [splitter or Splitter((name,)) for name in span.table.splits]
        packer = VectorPacker(reader.slots, [])
        scratch = os.path.join(self._workers.scratch, f"span-{len(self.paths)}")
        units = ["row"] * len(reader.paths)
        converter = ShardConverter(reader, reader.paths, units, splitters, packer, self._data, scratch, True)
        self._converters[span.name] = converter
        groups = [group for group, split in enumerate(span.table.splits.values()) for _ in split.shards]
        for shard, group in enumerate(groups):
            self._tasks.append((span.name, ConversionTask(group, shard, len(groups), [FileRange(shard, 0, 0, 0)])))

    def write(self, folder: str) -> dict[str, SplitShards]:
        """Puts the shards of all spans in `folder`, and describes them."""
        if self._tasks:
            self._rewrite()
        order = {name: index for index, name in enumerate(self.paths)}
        by_split: dict[str, list[_SpanShards]] = defaultdict(list)
        if self._time_split:
            by_split.update({name: [] for name in self._time_split.splitter(self._slots).names})
        for piece in sorted(self._pieces, key=lambda piece: order[piece.span]):
            by_split[piece.split].append(piece)
        return {name: self._link(name, by_split[name], folder) for name in (*SPLITS, "all") if name in by_split}

    def _rewrite(self) -> None:
        sizes = [files.size(self._converters[span].file_names[task.index]) for span, task in self._tasks]
        work = functools.partial(_rewrite_shard, self._converters)
        results = self._workers.map("Joining spans", work, self._tasks, sizes)
        for (span, _), result in zip(self._tasks, results, strict=True):
            converter = self._converters[span]
            self.left_out += result.left_out
            for split, shard in result.shards.items():
                missing = dict(zip(converter.reader.slots.by_name, result.missing[split].tolist(), strict=True))
                self._pieces.append(_SpanShards(span, split, converter.folder, [shard], missing))

    def _link(self, split: str, pieces: Sequence[_SpanShards], folder: str) -> SplitShards:
        """Links a split's shards that have rows into `folder`, numbered anew."""
        missing = dict.fromkeys(self._slots.by_name, 0)
        for piece in pieces:
            rows = sum(shard.rows for shard in piece.shards)
            for name in missing:
                missing[name] += piece.missing.get(name, rows)
        subfolder = "" if split == "all" else f"Split-{split}/"
        with_rows = [(piece, shard) for piece in pieces for shard in piece.shards if shard.rows]
        if not with_rows:  # Readers expect a file.
            empty = ShardFile(subfolder + shard_name(SHARD_PREFIX, 0, 1), 0)
            files.write(os.path.join(folder, empty.path), b"")
            return SplitShards([empty], missing)
        shards = []
        links = []
        for index, (piece, shard) in enumerate(with_rows):
            path = subfolder + shard_name(SHARD_PREFIX, index, len(with_rows), self._data.compression)
            shards.append(replace(shard, path=path))
            self.paths[piece.span].append(path)
            links.append((os.path.join(piece.folder, shard.path), os.path.join(folder, path)))
            sample = os.path.join(piece.folder, SAMPLES_FOLDER + shard.path)
            if files.is_file(sample):
                links.append((sample, os.path.join(folder, SAMPLES_FOLDER + path)))
        list(files.parallel_map(lambda link: files.link_or_copy(*link), links, folder))
        return SplitShards(shards, missing)


def _rewrite_shard(converters: dict[str, ShardConverter], task: tuple[str, ConversionTask]) -> ConvertedShard:
    span, shard_task = task
    return converters[span](shard_task)


def _only_split(span: ConvertedSpan, features: Mapping[str, Feature], splitter: TimeSplitter) -> str | None:
    """The split that takes all the span's rows, if their first and last time show that one does."""
    has_undated_rows = span.sample.missing.get(features[splitter.column].name)
    if has_undated_rows or isinstance(splitter, TimeAndKeySplitter):
        return None
    first, last = np.searchsorted(splitter.cutoffs, span.sample.period or (-np.inf, np.inf), "right")
    if first != last:
        return None
    return splitter.names[first]
