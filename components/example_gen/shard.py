"""Converts one shard's byte ranges into one TFRecord file for each split."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from ..formats.examples import SAMPLED_SHARE, SAMPLES_FOLDER, ShardFile
from ..formats.spreadsheet import csv_line, escape_formula
from ..records.encode import ExampleEncoder
from ..records.kernels import readonly_view
from ..records.packing import VectorPacker
from ..records.rows import FIRST_SLOT, KIND, SIZE, Rows
from ..records.sampling import RowSampler
from ..records.shards import ShardWriter, shard_name
from ..records.wire import BYTES, FLOAT, INT64
from ..storage import files
from ..storage.atomic import atomic_writer
from ..system.private.numba_parts import kernel
from ..tables.table import BadRow, FileRange, ReadFindings, TableReader
from .options import DataOptions
from .splits import HASH_BUCKETS, LEFT_OUT, UNASSIGNED, Splitter

SHARD_PREFIX = "data_tfrecord"
_REJECTS_HEADER = b"file,line,reason,text\r\n"
_MIN_SAMPLE_BYTES = 1 << 15  # A shard whose sample is smaller is cheap to read whole, and gets no sample file.


@dataclass(frozen=True)
class ConversionTask:
    """Shard `index` of the `count` that a group of input files is cut into."""

    group: int  # Each group has its own splitter. There are several only if the split is by file.
    index: int
    count: int
    ranges: list[FileRange]
    first_row: int = 0  # The number of its first row in the table.


@dataclass
class ConvertedShard:
    """What a task wrote, and what it met on the way."""

    shards: dict[str, ShardFile] = field(default_factory=dict)  # By split.
    missing: dict[str, np.ndarray] = field(default_factory=dict)  # For each split, how many rows lack each feature.
    # How many rows fell in each bucket of the split's hash.
    bucket_counts: np.ndarray = field(default_factory=lambda: np.zeros(HASH_BUCKETS, np.uint32))
    rejected: int = 0
    left_out: int = 0  # Rows whose key belongs to one split and whose time to another.
    first_bad_row: BadRow | None = None
    rejects_path: str = ""  # The file is made for the first bad row.
    skipped: dict[str, int] = field(default_factory=dict)  # This and the next are as in `ReadFindings`.
    evidence: dict[str, list[bytes]] = field(default_factory=dict)


@dataclass(frozen=True)
class ShardConverter:
    """Runs a `ConversionTask` on a worker, and writes its files under `folder`."""

    reader: TableReader
    file_names: list[str]  # Of the inputs, for messages.
    units: list[str]  # For each of them, as in `BadRow`.
    splitters: list[Splitter]  # For each group of files.
    packer: VectorPacker
    options: DataOptions
    folder: str
    is_artifact: bool  # Then each file is hashed, and a large one gets a sample.

    def __call__(self, task: ConversionTask) -> ConvertedShard:
        names = self.splitters[task.group].names
        encoder = ExampleEncoder(self.packer.slots)
        result = ConvertedShard()
        with contextlib.ExitStack() as stack:
            writers = [_SplitWriter(self, task, split, encoder, stack) for split in names]
            for rows, assigned in self._read(task, result, stack):
                rows = self.packer.pack(rows)
                present = np.concatenate([~np.isnan(rows.floats), rows.has_int, rows.has_text])
                for index, writer in enumerate(writers):
                    writer.write(rows, assigned == index, present)
            for split, writer in zip(names, writers, strict=True):
                result.shards[split] = writer.finish()
                result.missing[split] = writer.missing_counts()
        return result

    def count(self, task: ConversionTask) -> ConvertedShard:
        """Runs the task without writing its records. The result has no `missing`, and its shards no paths."""
        result = ConvertedShard()
        counts = np.zeros(UNASSIGNED + 1, int)
        with contextlib.ExitStack() as stack:
            for _, assigned in self._read(task, result, stack):
                counts += np.bincount(assigned, minlength=len(counts))
        for index, split in enumerate(self.splitters[task.group].names):
            result.shards[split] = ShardFile("", int(counts[index]))
        return result

    def _read(
        self, task: ConversionTask, result: ConvertedShard, stack: contextlib.ExitStack
    ) -> Iterator[tuple[Rows, np.ndarray]]:
        """The task's batches, with each row's split. It notes all else in `result`, and `stack` closes the rejects."""

        @functools.cache
        def rejects_file() -> BinaryIO:
            result.rejects_path = os.path.join(self.folder, f".rejects-{task.group}-{task.index}")
            file = stack.enter_context(atomic_writer(result.rejects_path))
            file.write(_REJECTS_HEADER)
            return file

        def reject(bad: BadRow) -> None:
            if result.rejected == self.options.max_bad_rows:
                raise bad.error(self.options.max_bad_rows)
            line = csv_line([bad.file, bad.line, bad.reason, escape_formula(bad.text)])
            rejects_file().write(f"{line}\r\n".encode(errors="backslashreplace"))
            result.first_bad_row = result.first_bad_row or bad
            result.rejected += 1

        splitter = self.splitters[task.group]
        findings = ReadFindings(reject, result.skipped, result.evidence)
        first_row = task.first_row
        for file_range in task.ranges:
            for rows in self.reader.read(file_range, findings):
                if findings.evidence:  # A type was wrong. The files will be written again, so only read on.
                    continue
                assigned = splitter.assign(rows, self.reader.slots, first_row, result.bucket_counts)
                for row in np.flatnonzero(assigned == UNASSIGNED):
                    line = 0 if rows.lines is None else int(rows.lines[row])
                    reason, remedy = splitter.why_unassigned(rows, self.reader.slots, row)
                    file = file_range.file
                    reject(BadRow(self.file_names[file], line, reason, remedy, unit=self.units[file]))
                first_row += len(rows)
                result.left_out += int(np.sum(assigned == LEFT_OUT))
                yield rows, assigned


@kernel
def _count_present(present: np.ndarray, is_chosen: np.ndarray, counts: np.ndarray) -> None:
    """Adds to `counts` how many of the chosen rows have a value in each slot."""
    for slot in range(len(present)):
        count = 0
        for row in range(len(is_chosen)):
            count += present[slot, row] & is_chosen[row]
        counts[slot] += count


class _SplitWriter:
    """Writes a task's file for one split, and counts its rows and missing cells. `stack` closes the files.

    In an artifact a second file gets a sample of the records, which spares StatisticsGen the reading of all.
    """

    def __init__(
        self,
        converter: ShardConverter,
        task: ConversionTask,
        split: str,
        encoder: ExampleEncoder,
        stack: contextlib.ExitStack,
    ) -> None:
        self._converter = converter
        self._encoder = encoder
        self._stack = stack
        self._path = shard_name(SHARD_PREFIX, task.index, task.count, converter.options.compression)
        if split != "all":
            self._path = f"Split-{split}/{self._path}"
        self._writer = self._open(self._path)
        self._row_count = 0
        self._present_counts = np.zeros(converter.packer.slots.width, np.int64)
        # StatisticsGen samples this sample again, with seeds from 0 up, so these seeds are negative.
        self._sampler = RowSampler(SAMPLED_SHARE, seed=-2 - task.index)
        self._sample_writer: ShardWriter | None = None
        self._pending_sample = b""

    def _open(self, path: str) -> ShardWriter:
        options = self._converter.options
        file = self._stack.enter_context(atomic_writer(os.path.join(self._converter.folder, path)))
        return ShardWriter(file, options.compression, options.compression_level, hashed=self._converter.is_artifact)

    def write(self, rows: Rows, is_chosen: np.ndarray, present: np.ndarray) -> None:
        """Appends the chosen rows. `present` says which cells have a value: of the float, int64 and bytes slots."""
        chosen = np.flatnonzero(is_chosen)
        self._writer.write(self._encoder.encode(rows, chosen))
        if self._converter.is_artifact:
            self._write_sample(rows, chosen[self._sampler.choose(len(chosen))])
        self._row_count += len(chosen)
        _count_present(present, is_chosen, self._present_counts)

    def missing_counts(self) -> np.ndarray:
        """For each feature, how many of the written records lack it. None lacks a vector of floats."""
        slots = self._converter.packer.slots
        table = slots.table
        shifts = np.select(
            [table[:, KIND] == INT64, table[:, KIND] == BYTES],
            [slots.totals["float"], slots.width - slots.totals["bytes"]],
        )
        missing = self._row_count - self._present_counts[table[:, FIRST_SLOT] + shifts]
        missing[(table[:, KIND] == FLOAT) & (table[:, SIZE] > 1)] = 0
        return missing

    def _write_sample(self, rows: Rows, chosen: np.ndarray) -> None:
        self._pending_sample += self._encoder.encode(rows, chosen).tobytes()
        if self._sample_writer is None:
            if len(self._pending_sample) < _MIN_SAMPLE_BYTES:
                return
            self._sample_writer = self._open(SAMPLES_FOLDER + self._path)
        self._sample_writer.write(readonly_view(self._pending_sample))
        self._pending_sample = b""

    def finish(self) -> ShardFile:
        """Writes what is left, and describes the split's file."""
        sha256 = self._writer.finish()
        if self._sample_writer:
            self._sample_writer.finish()
        return ShardFile(self._path, self._row_count, sha256)


def join_rejects(paths: Sequence[str], target: str) -> None:
    """Writes these files of rejected rows as one, if there are any."""
    if not paths:
        return
    with files.writer(target) as joined:
        joined.write(_REJECTS_HEADER)
        for path in paths:
            with files.reader(path) as rejects:
                rejects.read(len(_REJECTS_HEADER))
                shutil.copyfileobj(rejects, joined)
