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
from ...tables import table
from ...workers.tasks import Workers
from ..options import SPLITS, DataOptions, SplitOptions
from ..shard import SHARD_PREFIX, ConversionTask, ConvertedShard, ShardConverter
from ..splits import Splitter, TimeAndKeySplitter, TimeSplitter, time_splitter
from .span import ConvertedSpan


@dataclass(frozen=True)
class TimeSplit:
    """A split by time."""

    options: SplitOptions
    newest: float

    def splitter(self, slots: Slots) -> TimeSplitter:
        return time_splitter(self.options, slots, self.newest)


@dataclass(frozen=True)
class AssembledShards:
    splits: dict[str, SplitShards]
    shards: list[list[str]]  # For each span, its files among them.
    left_out: int


@dataclass(frozen=True)
class _Piece:
    """A span's rows in one split."""

    split: str
    folder: str
    shards: list[ShardFile]
    missing: Mapping[str, int]  # By the window's names, for the features that the span has.


@dataclass(frozen=True)
class _Rereader:
    """Reads a span's records as the window names and types them."""

    paths: list[str]
    widener: VectorPacker
    own: Slots
    slots: Slots

    def read(self, span: table.FileRange, findings: table.ReadFindings) -> Iterator[Rows]:
        return map(self.widener.pack, read_rows(self.paths[span.file], self.own))


@dataclass(frozen=True)
class _Rewrite:
    works: list[ShardConverter]

    def __call__(self, task: tuple[int, ConversionTask]) -> ConvertedShard:
        return self.works[task[0]](task[1])


def assemble(
    spans: Sequence[ConvertedSpan],
    features: Sequence[Mapping[str, Feature]],
    slots: Slots,
    data: DataOptions,
    cut: TimeSplit | None,
    folder: str,
    workers: Workers,
) -> AssembledShards:
    """`features` has each span's own, by the window's names, less the empty ones."""
    pieces, works, tasks, owners = [list[_Piece]() for _ in spans], [], [], []
    for at, (span, own) in enumerate(zip(spans, features, strict=True)):
        reader = _rereader(span, own, slots)
        splitter = cut.splitter(reader.slots) if cut and span.sample.rows else None
        is_same = all((one.name, one.kind) == (name, slots.by_name[name].kind) for name, one in own.items())
        whole = None
        if splitter and not span.sample.missing.get(own[splitter.column].name):
            whole = _only_split(splitter, span.sample.period)
        if is_same and (whole or not splitter):
            for name, split in span.table.splits.items():
                missing = {key: (split.missing or {})[one.name] for key, one in own.items()}
                pieces[at].append(_Piece(whole or name, span.part.folder, split.shards, missing))
            continue
        splitters = [splitter or Splitter((name,)) for name in span.table.splits]
        drafts, count = os.path.join(workers.scratch, f"span-{at}"), len(reader.paths)
        works.append(
            ShardConverter(reader, reader.paths, splitters, VectorPacker(reader.slots, []), data, drafts, True)
        )
        groups = [group for group, split in enumerate(span.table.splits.values()) for _ in split.shards]
        tasks += [
            (len(works) - 1, ConversionTask(group, n, count, [table.FileRange(n, 0, 0, 0)]))
            for n, group in enumerate(groups)
        ]
        owners += [at] * count
    sizes = [files.size(works[work].file_names[task.index]) for work, task in tasks]
    left_out = 0
    results = workers.map("Joining spans", _Rewrite(works), tasks, sizes) if tasks else ()
    for at, (work, _), result in zip(owners, tasks, results, strict=True):
        left_out += result.left_out
        for name, shard in result.shards.items():
            missing = dict(zip(works[work].reader.slots.by_name, result.missing[name].tolist(), strict=True))
            pieces[at].append(_Piece(name, works[work].folder, [shard], missing))
    expected = cut.splitter(slots).names if cut else ()
    return AssembledShards(*_linked(pieces, expected, slots, data.compression, folder), left_out)


def _rereader(span: ConvertedSpan, own: Mapping[str, Feature], slots: Slots) -> _Rereader:
    kinds = {name: slots.by_name[name] for name in own}
    widened = [
        replace(kinds[name], name=one.name, columns=(one.name,))
        for name, one in own.items()
        if one.kind != kinds[name].kind
    ]
    source = Slots(list(own.values()))
    return _Rereader(
        span.table.whole.paths(span.part.folder), VectorPacker(source, widened), source, Slots(list(kinds.values()))
    )


def _only_split(splitter: TimeSplitter, period: tuple[float, float] | None) -> str | None:
    """The split that takes all the rows of this period, if one does."""
    first, last = np.searchsorted(splitter.cutoffs, period or (-np.inf, np.inf), "right")
    return splitter.names[first] if first == last and not isinstance(splitter, TimeAndKeySplitter) else None


def _linked(
    pieces: Sequence[Sequence[_Piece]], expected: Sequence[str], slots: Slots, compression: str, folder: str
) -> tuple[dict[str, SplitShards], list[list[str]]]:
    splits, by_span, links = {}, [list[str]() for _ in pieces], []
    present = {piece.split for own in pieces for piece in own}.union(expected)
    for name in (name for name in (*SPLITS, "all") if name in present):
        own = [(at, piece) for at, some in enumerate(pieces) for piece in some if piece.split == name]
        filled = [(at, piece.folder, shard) for at, piece in own for shard in piece.shards if shard.rows]
        inside, shards, missing = "" if name == "all" else f"Split-{name}/", [], Counter[str]()
        for index, (at, source, shard) in enumerate(filled):
            shards.append(replace(shard, path=inside + shard_name(SHARD_PREFIX, index, len(filled), compression)))
            links.append((os.path.join(source, shard.path), os.path.join(folder, shards[-1].path)))
            if files.is_file(sample := os.path.join(source, SAMPLES_FOLDER + shard.path)):
                links.append((sample, os.path.join(folder, SAMPLES_FOLDER + shards[-1].path)))
            by_span[at].append(shards[-1].path)
        for _, piece in own:
            rows = sum(shard.rows for shard in piece.shards)
            missing.update({feature: piece.missing.get(feature, rows) for feature in slots.by_name})
        if not shards:  # Readers expect a file.
            shards.append(ShardFile(inside + shard_name(SHARD_PREFIX, 0, 1), 0))
            files.write(os.path.join(folder, shards[0].path), b"")
        splits[name] = SplitShards(shards, {feature: missing[feature] for feature in slots.by_name})
    list(files.parallel_map(lambda ends: files.link_or_copy(*ends), links, folder))
    return splits, by_span
