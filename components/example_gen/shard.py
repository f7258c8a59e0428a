"""Converts one shard's byte ranges into one TFRecord file for each split."""

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..formats.examples import SAMPLED_SHARE, SAMPLES_FOLDER, ShardFile
from ..formats.spreadsheet import csv_line, escape_formula
from ..records.encode import ExampleEncoder
from ..records.kernels import readonly_view
from ..records.packing import VectorPacker
from ..records.reading import sampled
from ..records.rows import Rows, Slots
from ..records.shards import ShardWriter, shard_name
from ..storage.atomic import atomic_writer
from ..tables.table import BadRow, FileRange, ReadFindings, TableReader
from .options import DataOptions
from .splits import LEFT_OUT, RANGES, UNASSIGNED, Splitter

SHARD_PREFIX = "data_tfrecord"
REJECTS_HEADER = b"file,line,reason,text\r\n"
_MIN_SAMPLE_BYTES = 1 << 15


@dataclass(frozen=True)
class ConversionTask:
    group: int
    index: int
    count: int
    spans: list[FileRange]
    first_row: int = 0  # Its number in the table.


@dataclass
class ConvertedShard:
    shards: dict[str, ShardFile] = field(default_factory=dict)
    missing: dict[str, np.ndarray] = field(default_factory=dict)  # For each split, a count for each feature.
    tally: np.ndarray = field(default_factory=lambda: np.zeros(RANGES, np.uint32))  # By range of the split's hash.
    rejected: int = 0
    left_out: int = 0
    rejects_path: str = ""
    skipped: dict[str, int] = field(default_factory=dict)
    evidence: dict[str, list[bytes]] = field(default_factory=dict)


@dataclass(frozen=True)
class ShardConverter:
    reader: TableReader
    file_names: list[str]
    splitters: list[Splitter]
    packer: VectorPacker
    options: DataOptions
    folder: str
    is_artifact: bool  # Then each file is hashed, and a large one gets a sample.

    def __call__(self, task: ConversionTask) -> ConvertedShard:
        splitter, slots, result = self.splitters[task.group], self.packer.slots, ConvertedShard()
        name = shard_name(SHARD_PREFIX, task.index, task.count, self.options.compression)
        paths = [name if split == "all" else f"Split-{split}/{name}" for split in splitter.names]
        counts = np.zeros(len(paths), np.int64)
        missing = np.zeros((len(paths), len(slots.features)), np.int64)
        encoder, rejects_path = ExampleEncoder(slots), os.path.join(self.folder, f".rejects-{task.group}-{task.index}")
        with contextlib.ExitStack() as stack:
            rejects = _Rejects(rejects_path, self.options.max_bad_rows, stack)
            findings = ReadFindings(rejects.add, result.skipped, result.evidence)

            def begin(path: str) -> ShardWriter:
                output = stack.enter_context(atomic_writer(os.path.join(self.folder, path)))
                return ShardWriter(output, self.options.compression, self.options.compression_level, self.is_artifact)

            writers = list(map(begin, paths))
            samples = [_Sample(task.index, functools.partial(begin, SAMPLES_FOLDER + path)) for path in paths]
            first = task.first_row
            for span in task.spans:
                for rows in self.reader.read(span, findings):
                    if findings.evidence:  # These files will be written again, so only gather more of it.
                        continue
                    file = self.file_names[span.file]
                    assigned = assign(splitter, rows, self.reader.slots, file, rejects.add, first, result.tally)
                    first += len(rows)
                    result.left_out += int(np.sum(assigned == LEFT_OUT))
                    rows = self.packer.pack(rows)
                    absent = _absent(rows, slots)
                    for index, writer in enumerate(writers):
                        chosen = np.flatnonzero(assigned == index)
                        writer.write(encoder.encode(rows, chosen))
                        if self.is_artifact:
                            samples[index].add(encoder, rows, chosen)
                        counts[index] += len(chosen)
                        for features, where in absent:
                            missing[index, features] += (where if len(paths) == 1 else where[:, chosen]).sum(axis=1)
            for index, split in enumerate(splitter.names):
                result.shards[split] = ShardFile(paths[index], int(counts[index]), writers[index].finish())
                result.missing[split] = missing[index]
                samples[index].finish()
        result.rejected, result.rejects_path = rejects.count, rejects.path
        return result


def assign(
    splitter: Splitter,
    rows: Rows,
    slots: Slots,
    file: str,
    reject: Callable[[BadRow], None],
    first: int = 0,
    tally: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's index among the splitter's names. A row that belongs to no split is rejected."""
    assigned = splitter.assign(rows, slots, first, tally)
    for row in np.flatnonzero(assigned == UNASSIGNED):
        line = 0 if rows.lines is None else int(rows.lines[row])
        reject(BadRow(file, line, *splitter.complaint(rows, slots, row)))
    return assigned


def _absent(rows: Rows, slots: Slots) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each kind, the features that some rows lack, and those rows. A vector of floats is always written."""
    found = []
    kinds, firsts, sizes = slots.table[:, :3].T
    for kind, lacking in ((1, ~rows.has_text), (2, np.isnan(rows.floats)), (3, ~rows.has_int)):
        if lacking.any():
            features = np.flatnonzero((kinds == kind) & ((sizes == 1) | (kind != 2)))
            features = features[lacking.any(axis=1)[firsts[features]]]
            found.append((features, lacking[firsts[features]]))
    return found


class _Sample:
    """Some of a shard's records, which spare StatisticsGen the reading of all. A small shard gets no file."""

    def __init__(self, shard: int, begin: Callable[[], ShardWriter]) -> None:
        self._choose, self._seen, self._begin = sampled(-2 - shard, SAMPLED_SHARE), 0, begin
        self._pending = b""
        self._writer: ShardWriter | None = None

    def add(self, encoder: ExampleEncoder, rows: Rows, chosen: np.ndarray) -> None:
        self._pending += encoder.encode(rows, chosen[self._choose(self._seen + np.arange(len(chosen)))]).tobytes()
        self._seen += len(chosen)
        if self._writer or len(self._pending) >= _MIN_SAMPLE_BYTES:
            self._writer = self._writer or self._begin()
            self._writer.write(readonly_view(self._pending))
            self._pending = b""

    def finish(self) -> None:
        if self._writer:
            self._writer.finish()


class _Rejects:
    """One shard's bad rows, as lines of the rejects file."""

    def __init__(self, path: str, allowed: int, stack: contextlib.ExitStack) -> None:
        self.path, self.count = path, 0
        self._allowed, self._stack = allowed, stack

    def add(self, bad: BadRow) -> None:
        if self.count == self._allowed:
            raise bad.error(self._allowed)
        if self.count == 0:
            self._file = self._stack.enter_context(atomic_writer(self.path))
        line = csv_line([bad.file, bad.line, bad.reason, escape_formula(bad.text)])
        self._file.write(f"{line}\r\n".encode(errors="backslashreplace"))
        self.count += 1
