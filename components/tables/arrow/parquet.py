"""Reads Parquet by row group, and only the columns that are asked for."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from ...system import files
from ...system.errors import DataError
from ..sources import Source
from .parts import Batch, Contents, Part, batch_rows, damaged

_PART_BYTES = 1 << 22  # Small row groups are read together, since each reading parses the footer.
_STREAMED_BYTES = 1 << 26  # A larger row group is read a piece at a time.


@contextlib.contextmanager
def _opened(source: Source, is_streamed: bool = False) -> Iterator[pq.ParquetFile]:
    is_local = files.is_local(source.path)
    with pa.OSFile(source.path) if is_local else files.reader(source.path) as file:
        try:
            yield pq.ParquetFile(
                file,
                buffer_size=(1 << 16 if is_local else 1 << 22) * is_streamed,
                pre_buffer=not (is_local or is_streamed),
                coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap round outside the years 1677 to 2262.
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise damaged(source.name, "Parquet", error) from None


@dataclass(frozen=True)
class RowGroups:
    source: Source
    groups: range
    line: int
    rows: int
    size: int
    plain_size: int  # Uncompressed.

    def batches(self, names: Collection[str]) -> Iterator[Batch]:
        with _opened(self.source, self.size > _STREAMED_BYTES) as file:
            step, line = batch_rows(len(names), self.plain_size / self.rows), self.line
            for group in self.groups:  # pyarrow 10 cannot join the nested columns of two groups in one batch.
                for batch in file.iter_batches(step, [group], list(names), use_threads=False):
                    yield Batch.of(batch, names, line)
                    line += batch.num_rows
        if line != self.line + self.rows:
            raise damaged(self.source.name, "Parquet", ValueError("it has fewer or more rows than its footer says"))


def contents(source: Source, spare: str) -> Contents:
    """`spare` is a path that a copy may take."""
    try:
        return _contents(source)
    except DataError:
        if not _rewritten(source, spare):
            raise
    return _contents(replace(source, path=spare, size=files.size(spare)))


def _contents(source: Source) -> Contents:
    with _opened(source) as file:
        schema, footer = file.schema_arrow, file.metadata
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    parts, total = list[Part](), sum(group.num_rows for group in groups)
    first, line, rows, plain_size = 0, 1, 0, 0
    for end, group in enumerate(groups, 1):
        rows, plain_size = rows + group.num_rows, plain_size + group.total_byte_size
        if rows and (plain_size >= _PART_BYTES or end == len(groups)):
            parts.append(RowGroups(source, range(first, end), line, rows, source.size * rows // total, plain_size))
            first, line, rows, plain_size = end, line + rows, 0, 0
    return Contents.of(parts, schema)


def _rewritten(source: Source, target: str) -> bool:
    """pyarrow 10 opens no file with a type newer than itself, such as float16. DuckDB writes it with older ones."""
    import duckdb

    if files.read(source.path, max(source.size - 4, 0)) != b"PAR1":
        return False
    with files.temporary() as folder, duckdb.connect(config={"threads": 1, "temp_directory": folder}) as database:
        files.copy(source.path, old := os.path.join(folder, "old"))
        try:
            database.read_parquet(old, hive_partitioning=False).write_parquet(new := os.path.join(folder, "new"))
        except (duckdb.Error, UnicodeDecodeError):
            return False
        files.copy(new, target)
    return True
