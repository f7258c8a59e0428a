"""Reads Parquet by row group, and only the columns that are asked for."""

import base64
import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from ...storage import files
from ...storage.scratch import temporary_folder
from ...system.errors import DataError
from ..sources import SourceFile
from .parts import ArrowBatch, FileContents, FilePart, batch_rows, unreadable_file
from .stored import StoredType, is_list, leaves

# Small row groups are read together, up to this uncompressed size, since each reading parses the footer.
_PART_BYTES = 1 << 22
# A larger part is streamed through a buffer, so that it is never in memory whole.
_STREAMED_BYTES = 1 << 26
_LOCAL_BUFFER_BYTES = 1 << 16
# Larger, since each read from a bucket is a request.
_REMOTE_BUFFER_BYTES = 1 << 22


@contextlib.contextmanager
def _open(
    source: SourceFile, is_streamed: bool = False, ignores_arrow_schema: bool = False
) -> Iterator[pq.ParquetFile]:
    """Opens the file. pyarrow's errors, also those while it is read, become `DataError`."""
    is_local = files.is_local(source.path)
    if is_local:
        opened = pa.OSFile(source.path)
        buffer_bytes = _LOCAL_BUFFER_BYTES
    else:
        opened = files.reader(source.path)
        buffer_bytes = _REMOTE_BUFFER_BYTES
    with opened as file:
        try:
            metadata = None
            if ignores_arrow_schema:
                metadata = _metadata_without_arrow_schema(source)
            yield pq.ParquetFile(
                file,
                metadata=metadata,
                buffer_size=buffer_bytes if is_streamed else 0,
                pre_buffer=not (is_local or is_streamed),
                coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap round outside the years 1677 to 2262.
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise unreadable_file(source.name, "Parquet", error) from None


def _footer(source: SourceFile) -> bytes:
    """The end of the file: its metadata, four bytes with their length, and `PAR1`."""
    length = int.from_bytes(files.read(source.path, source.size - 8, 4), "little")
    return files.read(source.path, source.size - 8 - length)


def _metadata_without_arrow_schema(source: SourceFile) -> pq.FileMetaData:
    """Hides the Arrow types that the writer noted. With them, pyarrow fails on a null list of fixed size."""
    footer = _footer(source).replace(b"ARROW:schema", b"ARROW:unused")
    return pq.read_metadata(pa.BufferReader(b"PAR1" + footer))


@dataclass(frozen=True)
class RowGroups:
    """A `FilePart` of neighbouring row groups."""

    source: SourceFile
    groups: range
    first_row: int  # Counted from 1.
    rows: int
    size: int
    uncompressed_size: int
    # None unless the writer's Arrow schema must be ignored. These columns then come as integers, and are cast back.
    durations: Mapping[str, pa.DataType] | None

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        durations = {name: duration for name, duration in (self.durations or {}).items() if name in names}
        step = batch_rows(len(names), self.uncompressed_size / self.rows)
        row = self.first_row
        with _open(self.source, self.size > _STREAMED_BYTES, ignores_arrow_schema=self.durations is not None) as file:
            for group in self.groups:  # pyarrow 10 cannot join the nested columns of two groups in one batch.
                for record_batch in file.iter_batches(step, [group], list(names), use_threads=False):
                    batch = ArrowBatch.of(record_batch, names, row)
                    for name, duration in durations.items():
                        batch.arrays[name] = batch.arrays[name].cast(duration)
                    yield batch
                    row += record_batch.num_rows
        if row != self.first_row + self.rows:
            reason = ValueError("it has fewer or more rows than its footer says")
            raise unreadable_file(self.source.name, "Parquet", reason)


def contents(source: SourceFile, copy_path: str) -> FileContents:
    """The file's columns and parts. If pyarrow cannot open it, they are those of a copy written to `copy_path`."""
    try:
        return _read_contents(source)
    except DataError:
        if not _rewrite_with_older_types(source, copy_path):
            raise
    copy = replace(source, path=copy_path, size=files.size(copy_path))
    return _read_contents(copy, _writers_arrow_schema(source))


def _read_contents(source: SourceFile, original_schema: pa.Schema | None = None) -> FileContents:
    """Reads the footer. `original_schema` has the Arrow types of the file that `source` is a copy of."""
    with _open(source) as file:
        schema = file.schema_arrow
        groups = [file.metadata.row_group(index) for index in range(file.metadata.num_row_groups)]
        intervals = [column.path for column in file.schema if column.converted_type == "INTERVAL"]
    types = dict(leaves(schema))
    durations = None
    if original_schema or any(map(pa.types.is_fixed_size_list, types.values())):
        durations = _duration_columns(original_schema or schema)
    file_contents = FileContents.of(_join_row_groups(source, groups, durations), schema)

    corrected = {name: StoredType("float", is_list(duration)) for name, duration in (durations or {}).items()}
    for field in schema:
        if "pandas.period" in f"{field.type} {field.metadata}":  # Its numbers count months, days or another unit.
            description = "pandas Periods (to_timestamp() makes dates of them)"
            corrected[field.name] = StoredType("unusable", description=description)
    for name in intervals:
        if name in types:  # pyarrow gives an interval as its twelve bytes.
            corrected[name] = StoredType("unusable", description="intervals")
    file_contents.columns |= {name: {stored: 0} for name, stored in corrected.items()}
    return file_contents


def _join_row_groups(
    source: SourceFile, groups: list[pq.RowGroupMetaData], durations: Mapping[str, pa.DataType] | None
) -> list[FilePart]:
    """Joins neighbouring row groups until each part has `_PART_BYTES`."""
    total_rows = sum(group.num_rows for group in groups)
    parts: list[FilePart] = []
    first_group = 0
    first_row = 1
    rows = 0
    uncompressed_size = 0
    for end, group in enumerate(groups, 1):
        rows += group.num_rows
        uncompressed_size += group.total_byte_size
        if rows and (uncompressed_size >= _PART_BYTES or end == len(groups)):
            size = source.size * rows // total_rows
            numbers = range(first_group, end)
            parts.append(RowGroups(source, numbers, first_row, rows, size, uncompressed_size, durations))
            first_group = end
            first_row += rows
            rows = 0
            uncompressed_size = 0
    return parts


def _duration_columns(schema: pa.Schema) -> dict[str, pa.DataType]:
    """The types of the columns that hold durations, or lists of them."""
    durations = {}
    for name, arrow_type in leaves(schema):
        if is_list(arrow_type) and pa.types.is_duration(arrow_type.value_type):
            durations[name] = pa.list_(arrow_type.value_type)
        elif pa.types.is_duration(getattr(arrow_type, "value_type", arrow_type)):  # It may be dictionary-encoded.
            durations[name] = arrow_type
    return durations


def _writers_arrow_schema(source: SourceFile) -> pa.Schema | None:
    """The Arrow schema that the writer noted in the footer in base64, if this pyarrow knows all its types."""
    match = re.search(rb"(?s)ARROW:schema.{1,6}?(/{5}[A-Za-z0-9+/]+)", _footer(source))
    if not match:
        return None
    try:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(match[1] + b"==")))
    except (pa.ArrowException, ValueError):
        return None


def _rewrite_with_older_types(source: SourceFile, target: str) -> bool:
    """Copies the file through DuckDB, and returns whether that worked.

    pyarrow 10 opens no file with a type newer than itself, such as float16. DuckDB writes it with older ones.
    """
    import duckdb

    if files.read(source.path, max(source.size - 4, 0)) != b"PAR1":
        return False
    with temporary_folder() as folder, duckdb.connect(config={"threads": 1, "temp_directory": folder}) as database:
        original = os.path.join(folder, "old")
        rewritten = os.path.join(folder, "new")
        files.copy(source.path, original)
        try:
            database.read_parquet(original, hive_partitioning=False).write_parquet(rewritten)
        except (duckdb.Error, UnicodeDecodeError):
            return False
        files.copy(rewritten, target)
    return True
