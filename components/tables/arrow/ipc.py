"""Reads Arrow's IPC files, which are also Feather, and its streams."""

import contextlib
import struct
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...storage import files
from ...storage.atomic import atomic_writer
from ..sources import SourceFile
from .ipc_metadata import batch_sizes
from .parts import ArrowBatch, FileContents, FilePart, batch_rows, unreadable_file
from .sizes import content_sizes, short_batches
from .stored import leaves
from .values import to_plain

_PART_ROWS = 1 << 14  # Shorter record batches are read together.


@contextlib.contextmanager
def _open(source: SourceFile, fields: list[int] | None = None, is_mapped: bool = False) -> Iterator[Any]:
    """A reader of the file or stream, for the `fields` with these indexes or for all. Its errors become `DataError`."""
    if not files.is_local(source.path):
        opened = files.reader(source.path)
    elif is_mapped:
        opened = pa.memory_map(source.path)
    else:
        opened = pa.OSFile(source.path)
    with opened as file:
        try:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            if is_stream:
                yield pa.ipc.open_stream(file, options=options)
            else:
                yield pa.ipc.open_file(file, options=options)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            advice = f" If it has types that pyarrow {pa.__version__} lacks, as from Polars, write it as Parquet."
            raise unreadable_file(source.name, "Arrow", error, advice) from None


class RecordBatches(FilePart):
    """Neighbouring record batches. A stream has no index, so it is one part."""

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        fields = []
        with _open(self.source) as reader:
            for index, field in enumerate(reader.schema):
                if any(name in names for name, _ in leaves([field])):
                    fields.append(index)
        row = self.first_row
        with _open(self.source, fields or [0]) as reader:  # With no fields, Arrow would read all.
            record_batches = reader
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                record_batches = map(reader.get_batch, self.blocks)
            for stored in record_batches:
                stored.validate(full=True)  # The kernels trust an array's offsets.
                step = batch_rows(len(names), stored.get_total_buffer_size() / max(stored.num_rows, 1))
                for start in range(0, stored.num_rows, step):
                    yield ArrowBatch.of(stored.slice(start, step), names, row + start)
                row += stored.num_rows


def contents(source: SourceFile) -> FileContents:
    """The file's columns and parts. No batch is unpacked."""
    with _open(source) as reader:
        schema = reader.schema
        is_stream = isinstance(reader, pa.ipc.RecordBatchStreamReader)
    with files.reader(source.path) as file:
        try:
            row_counts, unpacked_bytes = batch_sizes(file, source.size, is_stream)
        except (ValueError, struct.error) as error:
            raise unreadable_file(source.name, "Arrow", error) from None
    part_rows = _PART_ROWS
    if is_stream:
        part_rows = sum(row_counts)
    parts = RecordBatches.join_blocks(source, row_counts, row_counts, part_rows)
    return FileContents.of(parts, schema, {"": unpacked_bytes})


class CopiedBatch(FilePart):
    """One batch of an `indexed_copy`. Its rows have the numbers that they had in the original."""

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        with _open(self.source, is_mapped=True) as reader:
            batch = reader.get_batch(self.blocks.start)
        yield ArrowBatch.of(batch, names, self.first_row)


def _short_batches(part: FilePart, names: Collection[str]) -> Iterator[ArrowBatch]:
    for batch in part.batches(names):
        sizes = {name: content_sizes(array) for name, array in batch.arrays.items()}
        yield from short_batches(batch, sizes, f"{part.source.name}, row")


def indexed_copy(part: FilePart, names: Collection[str], path: str) -> list[FilePart]:
    """Copies columns of a long Parquet or Arrow part to `path`, and returns the same rows as short parts."""
    options = pa.ipc.IpcWriteOptions(use_threads=False)
    if not files.is_local(path):
        options.compression = "lz4"
    copy = replace(part.source, path=path)
    parts: list[FilePart] = []
    with atomic_writer(path) as file, contextlib.ExitStack() as stack:
        for number, batch in enumerate(_short_batches(part, names)):
            # A file can hold only one dictionary for a column, and `to_plain` leaves none.
            arrays = {name: to_plain(array) for name, array in batch.arrays.items()}
            record_batch = pa.RecordBatch.from_pydict(arrays or {"\0": pa.nulls(len(batch))})  # To have a length.
            if not number:
                writer = stack.enter_context(pa.ipc.new_file(file, record_batch.schema, options=options))
            writer.write_batch(record_batch)
            size = part.size * len(batch) // part.rows
            parts.append(CopiedBatch(copy, range(number, number + 1), int(batch.lines[0]), len(batch), size))
    return parts
