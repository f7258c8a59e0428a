"""Reads Arrow's IPC files, which are also Feather, and its streams."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ...storage import files
from ...storage.atomic import atomic_writer
from ..sources import SourceFile
from .parts import ArrowBatch, FileContents, FilePart, batch_rows, damaged
from .stored import leaves
from .values import to_plain

_PART_ROWS = 1 << 14


@contextlib.contextmanager
def _opened(source: SourceFile, fields: list[int] | None = None, is_mapped: bool = False) -> Iterator[Any]:
    """A reader of the `fields`, or of all if there are none."""
    local = pa.memory_map if is_mapped else pa.OSFile
    with local(source.path) if files.is_local(source.path) else files.reader(source.path) as file:
        try:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            yield (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file, options=options)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            newer = f" If it has types that pyarrow {pa.__version__} lacks, as from Polars, write it as Parquet."
            raise damaged(source.name, "Arrow", error, newer) from None


def _record_batches(reader: Any, numbers: range | None = None) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.ipc.RecordBatchStreamReader):
        return iter(reader)
    return map(reader.get_batch, numbers or range(reader.num_record_batches))


@dataclass(frozen=True)
class RecordBatches:
    source: SourceFile
    numbers: range  # A stream has no index, so there these are all.
    line: int
    rows: int
    size: int

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        with _opened(self.source) as reader:
            fields = [at for at, one in enumerate(reader.schema) if any(name in names for name, _ in leaves([one]))]
        line = self.line
        with _opened(self.source, fields or [0]) as reader:
            for whole in _record_batches(reader, self.numbers):
                whole.validate(full=True)  # The kernels trust an array's offsets.
                step = batch_rows(len(names), whole.get_total_buffer_size() / max(whole.num_rows, 1))
                for start in range(0, whole.num_rows, step):
                    yield ArrowBatch.of(whole.slice(start, step), names, line + start)
                line += whole.num_rows


def contents(source: SourceFile) -> FileContents:
    with _opened(source) as reader:
        schema, is_stream = reader.schema, isinstance(reader, pa.ipc.RecordBatchStreamReader)
    with _opened(source, [0] if len(schema) else None) as reader:
        counts = [batch.num_rows for batch in _record_batches(reader)]
    parts, total, first, line, rows = list[FilePart](), sum(counts), 0, 1, 0
    for end, count in enumerate(counts, 1):
        if (rows := rows + count) and (end == len(counts) or (rows >= _PART_ROWS and not is_stream)):
            parts.append(RecordBatches(source, range(first, end), line, rows, source.size * rows // total))
            first, line, rows = end, line + rows, 0
    return FileContents.of(parts, schema)


@dataclass(frozen=True)
class CopiedBatch:
    """One batch of an `indexed_copy`."""

    source: SourceFile
    number: int
    line: int
    rows: int
    size: int

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        with _opened(self.source, is_mapped=True) as reader:
            batch = reader.get_batch(self.number)
        yield ArrowBatch.of(batch, names, self.line)


def indexed_copy(part: FilePart, names: Collection[str], source: SourceFile, path: str) -> list[FilePart]:
    """Copies columns of a long Parquet or Arrow part to `path`, and returns the same rows as short parts."""
    parts, writer, copy = list[FilePart](), None, replace(source, path=path)
    options = pa.ipc.IpcWriteOptions(compression=None if files.is_local(path) else "lz4", use_threads=False)
    with atomic_writer(path) as file:
        for at, batch in enumerate(part.batches(names)):
            # A file can hold only one dictionary for a column, and `plain` leaves none. A batch needs a column.
            arrays = {name: to_plain(array) for name, array in batch.arrays.items()} or {"\0": pa.nulls(len(batch))}
            flat = pa.RecordBatch.from_pydict(arrays)
            writer = writer or pa.ipc.new_file(file, flat.schema, options=options)
            writer.write_batch(flat)
            parts.append(CopiedBatch(copy, at, int(batch.lines[0]), len(batch), part.size * len(batch) // part.rows))
        if writer:
            writer.close()
    return parts
