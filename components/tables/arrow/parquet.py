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
from .parts import ArrowBatch, FileContents, FilePart, batch_rows, damaged
from .stored import StoredType, is_list, leaves

_PART_BYTES = 1 << 22  # Small row groups are read together, since each reading parses the footer.
_STREAMED_BYTES = 1 << 26  # A larger row group is read a piece at a time.


@contextlib.contextmanager
def _opened(source: SourceFile, is_streamed: bool = False, is_plain: bool = False) -> Iterator[pq.ParquetFile]:
    is_local = files.is_local(source.path)
    with pa.OSFile(source.path) if is_local else files.reader(source.path) as file:
        try:
            yield pq.ParquetFile(
                file,
                metadata=_plain_footer(source) if is_plain else None,
                buffer_size=(1 << 16 if is_local else 1 << 22) * is_streamed,
                pre_buffer=not (is_local or is_streamed),
                coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap round outside the years 1677 to 2262.
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise damaged(source.name, "Parquet", error) from None


def _footer(source: SourceFile) -> bytes:
    return files.read(
        source.path, source.size - int.from_bytes(files.read(source.path, source.size - 8, 4), "little") - 8
    )


def _plain_footer(source: SourceFile) -> pq.FileMetaData:
    """Without the Arrow types that the writer noted in it. With them, pyarrow fails on a null list of fixed size."""
    footer = _footer(source).replace(b"ARROW:schema", b"ARROW:unused")
    return pq.read_metadata(pa.BufferReader(b"PAR1" + footer))


@dataclass(frozen=True)
class RowGroups:
    source: SourceFile
    groups: range
    line: int
    rows: int
    size: int
    plain_size: int  # Uncompressed.
    durations: Mapping[str, pa.DataType] | None  # Given if the plain footer is needed, which has them as integers.

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        with _opened(self.source, self.size > _STREAMED_BYTES, self.durations is not None) as file:
            step, line = batch_rows(len(names), self.plain_size / self.rows), self.line
            for group in self.groups:  # pyarrow 10 cannot join the nested columns of two groups in one batch.
                for batch in file.iter_batches(step, [group], list(names), use_threads=False):
                    found = ArrowBatch.of(batch, names, line)
                    for name, kind in (self.durations or {}).items():
                        if name in names:
                            found.arrays[name] = found.arrays[name].cast(kind)
                    yield found
                    line += batch.num_rows
        if line != self.line + self.rows:
            raise damaged(self.source.name, "Parquet", ValueError("it has fewer or more rows than its footer says"))


def contents(source: SourceFile, spare: str) -> FileContents:
    """`spare` is a path that a copy may take."""
    try:
        return _contents(source)
    except DataError:
        if not _rewritten(source, spare):
            raise
    return _contents(replace(source, path=spare, size=files.size(spare)), _noted_schema(source))


def _noted_schema(source: SourceFile) -> pa.Schema | None:
    """The Arrow types that the writer noted in the footer, if this pyarrow knows them all."""
    noted = re.search(rb"(?s)ARROW:schema.{1,6}?(/{5}[A-Za-z0-9+/]+)", _footer(source))
    try:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(noted[1] + b"=="))) if noted else None
    except (pa.ArrowException, ValueError):
        return None


def _durations(schema: pa.Schema) -> dict[str, pa.DataType]:
    kinds = {name: pa.list_(kind.value_type) if is_list(kind) else kind for name, kind in leaves(schema)}
    return {name: kind for name, kind in kinds.items() if pa.types.is_duration(getattr(kind, "value_type", kind))}


def _contents(source: SourceFile, noted: pa.Schema | None = None) -> FileContents:
    """`noted` has the types of the file that `source` is a copy of."""
    with _opened(source) as file:
        schema, footer = file.schema_arrow, file.metadata
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        intervals = [column.path for column in file.schema if column.converted_type == "INTERVAL"]
    kinds, durations = dict(leaves(schema)), None
    if noted or any(map(pa.types.is_fixed_size_list, kinds.values())):
        durations = _durations(noted or schema)
    parts, total = list[FilePart](), sum(group.num_rows for group in groups)
    first, line, rows, plain_size = 0, 1, 0, 0
    for end, group in enumerate(groups, 1):
        rows, plain_size = rows + group.num_rows, plain_size + group.total_byte_size
        if rows and (plain_size >= _PART_BYTES or end == len(groups)):
            sizes = source.size * rows // total, plain_size
            parts.append(RowGroups(source, range(first, end), line, rows, *sizes, durations))
            first, line, rows, plain_size = end, line + rows, 0, 0
    found = FileContents.of(parts, schema)
    found.columns |= {name: {StoredType("float", is_list(kind)): 0} for name, kind in (durations or {}).items()}
    for one in schema:  # Its numbers count months, days or another unit.
        if "pandas.period" in f"{one.type} {one.metadata}":
            found.columns[one.name] = {
                StoredType("unusable", what="pandas Periods (to_timestamp() makes dates of them)"): 0
            }
    # pyarrow gives an interval as its twelve bytes.
    found.columns |= {name: {StoredType("unusable", what="intervals"): 0} for name in intervals if name in kinds}
    return found


def _rewritten(source: SourceFile, target: str) -> bool:
    """pyarrow 10 opens no file with a type newer than itself, such as float16. DuckDB writes it with older ones."""
    import duckdb

    if files.read(source.path, max(source.size - 4, 0)) != b"PAR1":
        return False
    with temporary_folder() as folder, duckdb.connect(config={"threads": 1, "temp_directory": folder}) as database:
        files.copy(source.path, old := os.path.join(folder, "old"))
        try:
            database.read_parquet(old, hive_partitioning=False).write_parquet(new := os.path.join(folder, "new"))
        except (duckdb.Error, UnicodeDecodeError):
            return False
        files.copy(new, target)
    return True
