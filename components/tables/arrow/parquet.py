"""Reads Parquet by row group, and only the columns that are asked for."""

import base64
import contextlib
import operator
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...storage import files
from ...storage.scratch import temporary_folder
from ...system.errors import DataError
from ..sources import SourceFile
from .parts import ITEM_BYTES, ArrowBatch, FileContents, FilePart, batch_rows, unreadable_file
from .sizes import content_sizes
from .stored import StoredType, is_list, leaf_arrays, leaves

_PART_BYTES = 1 << 22  # Row groups that unpack to less are read together.
# A larger part is streamed through a buffer, so that it is never in memory whole.
_STREAMED_BYTES = 1 << 26
_LOCAL_BUFFER_BYTES = 1 << 16
# Larger, since each read from a bucket is a request.
_REMOTE_BUFFER_BYTES = 1 << 22
# Writers stop adding to a dictionary at about this size. A column chunk that is smaller can be read as a dictionary,
# which is slow only for the plain values that follow a full one.
_DICTIONARY_BYTES = 1 << 20
# What a batch may unpack to if each of its rows has the longest text of a dictionary.
_WORST_BATCH_BYTES = 1 << 27
# pyarrow 10 opens a file with this encoding, which DuckDB writes as version 2, but cannot read its text.
_LACKS_DELTA_LENGTHS = pa.__version__.startswith("10.")


@contextlib.contextmanager
def _open(
    source: SourceFile,
    is_streamed: bool = False,
    metadata: pq.FileMetaData | None = None,
    dictionaries: Collection[str] = (),
) -> Iterator[pq.ParquetFile]:
    """Opens the file. pyarrow's errors, also those while it is read, become `DataError`.

    `metadata` stands in for the footer. The columns with the paths in `dictionaries` are read as dictionaries.
    """
    is_local = files.is_local(source.path)
    if is_local:
        opened = pa.OSFile(source.path)
        buffer_bytes = _LOCAL_BUFFER_BYTES
    else:
        opened = files.reader(source.path)
        buffer_bytes = _REMOTE_BUFFER_BYTES
    with opened as file:
        try:
            yield pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=list(dictionaries),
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


def _hides_arrow_schema(schema: pa.Schema) -> bool:
    """Whether to ignore the writer's Arrow types. With them, pyarrow fails on a null list of fixed size."""
    return any(pa.types.is_fixed_size_list(arrow_type) for _, arrow_type in leaves(schema))


class RowGroups(FilePart):
    """Neighbouring row groups."""

    def batches(self, names: Collection[str]) -> Iterator[ArrowBatch]:
        with _open(self.source, is_streamed=True) as file:
            metadata = file.metadata
            if _hides_arrow_schema(file.schema_arrow):
                footer = _footer(self.source).replace(b"ARROW:schema", b"ARROW:unused")
                metadata = pq.read_metadata(pa.BufferReader(b"PAR1" + footer))
        packed = _packed_columns(metadata, names)
        groups = [metadata.row_group(group) for group in self.blocks]
        dictionaries = []
        for index in packed:
            if all(_is_small_dictionary(group.column(index)) for group in groups):
                dictionaries.append(metadata.schema.column(index).path)
        row = self.first_row
        with _open(self.source, self.size > _STREAMED_BYTES, metadata, dictionaries) as file:
            for group in self.blocks:  # pyarrow 10 cannot join the nested columns of two groups in one batch.
                step = self._batch_rows(metadata, group, packed, dictionaries, len(names))
                for record_batch in file.iter_batches(step, [group], list(names), use_threads=False):
                    batch = ArrowBatch.of(record_batch, names, row)
                    _check_dictionaries(batch)
                    yield batch
                    row += record_batch.num_rows
        if row != self.first_row + self.rows:
            reason = ValueError("it has fewer or more rows than its footer says")
            raise unreadable_file(self.source.name, "Parquet", reason)

    def _batch_rows(
        self, metadata: pq.FileMetaData, group: int, packed: Collection[int], dictionaries: list[str], columns: int
    ) -> int:
        """How many rows of a group to unpack at once. `packed` has the indexes of its chunks of text and of lists."""
        row_group = metadata.row_group(group)
        rows = max(row_group.num_rows, 1)
        chunks = [row_group.column(index) for index in packed]
        item_bytes = ITEM_BYTES * sum(chunk.num_values for chunk in chunks)
        step = batch_rows(columns, max(row_group.total_byte_size, item_bytes) / rows)
        worst_row_bytes = 1.0
        for chunk in chunks:
            if _shares_text(chunk) and chunk.path_in_schema not in dictionaries:
                worst_row_bytes += self._longest_shared_text(metadata, group, chunk) * chunk.num_values / rows
        return max(1, min(step, int(_WORST_BATCH_BYTES / worst_row_bytes)))

    def _longest_shared_text(self, metadata: pq.FileMetaData, group: int, chunk: pq.ColumnChunkMetaData) -> int:
        """The bytes of the longest text in a chunk's dictionary, which comes with its first row, or in that row."""
        paths = [chunk.path_in_schema]
        dictionaries = [path for path in paths if _has_dictionary(chunk)]
        with _open(self.source, True, metadata, dictionaries) as file:
            first_row = next(file.iter_batches(1, [group], paths, use_threads=False), None)
        if first_row is None:
            return 0
        _, texts = next(leaf_arrays([""], first_row.columns[:1]))
        if is_list(texts.type):
            texts = texts.values
        return int(np.max(content_sizes(getattr(texts, "dictionary", texts)), initial=0))


def _packed_columns(metadata: pq.FileMetaData, names: Collection[str]) -> dict[int, str]:
    """Of the columns `names`, those of text or of lists, by their index in a row group."""
    columns = {}
    for index in range(metadata.num_columns):
        column = metadata.schema.column(index)
        if column.physical_type == "BYTE_ARRAY" or column.max_repetition_level:
            name = column.path  # That of a list goes on, as in `tags.list.element`.
            while name and name not in names:
                name = name.rpartition(".")[0]
            if name in names:
                columns[index] = name
    return columns


def _has_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    return not {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}.isdisjoint(chunk.encodings)


def _shares_text(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether its rows may share a text, or the start of one, which is then stored once."""
    return chunk.physical_type == "BYTE_ARRAY" and (_has_dictionary(chunk) or "DELTA_BYTE_ARRAY" in chunk.encodings)


def _is_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    has_delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    return _shares_text(chunk) and not has_delta and chunk.total_uncompressed_size <= _DICTIONARY_BYTES


def _check_dictionaries(batch: ArrowBatch) -> None:
    """Raises pyarrow's error for an index beyond its dictionary, which pyarrow itself reads without a look."""
    for array in batch.arrays.values():
        if is_list(array.type):
            array = array.values
        if pa.types.is_dictionary(array.type):
            pa.DictionaryArray.from_arrays(array.indices, array.dictionary, safe=True)


def contents(source: SourceFile, copy_path: str) -> FileContents:
    """The file's columns and parts. If pyarrow cannot open it, they are those of a copy written to `copy_path`."""
    try:
        return _read_footer(source)
    except DataError:
        if not _rewrite_with_older_types(source, copy_path):
            raise
    copied = _read_footer(replace(source, path=copy_path, size=files.size(copy_path)))
    original_schema = _writers_arrow_schema(source)
    if original_schema:
        copied.mark_periods(original_schema)
        _mark_durations(copied, original_schema)
    return copied


def _read_footer(source: SourceFile) -> FileContents:
    with _open(source) as file:
        schema = file.schema_arrow
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        min_bytes = Counter[str]()  # What the footer shows of each column's `content_sizes`.
        for index, name in _packed_columns(file.metadata, dict(leaves(schema))).items():
            for group in groups:
                chunk = group.column(index)
                if _LACKS_DELTA_LENGTHS and "DELTA_LENGTH_BYTE_ARRAY" in chunk.encodings:
                    raise pa.ArrowNotImplementedError(f"pyarrow {pa.__version__} lacks its encoding of text")
                min_bytes[name] += ITEM_BYTES * max(chunk.num_values - group.num_rows, 0)  # An empty list is a value.
                if chunk.physical_type == "BYTE_ARRAY":
                    min_bytes[name] += max(chunk.total_uncompressed_size - ITEM_BYTES * chunk.num_values, 0)
        intervals = {column.path for column in file.schema if column.converted_type == "INTERVAL"}
    row_counts = [group.num_rows for group in groups]
    parts = RowGroups.join_blocks(source, row_counts, [group.total_byte_size for group in groups], _PART_BYTES)
    file_contents = FileContents.of(parts, schema, min_bytes)
    if _hides_arrow_schema(schema):
        _mark_durations(file_contents, schema)
    for name in intervals.intersection(file_contents.columns):  # pyarrow gives an interval as its twelve bytes.
        file_contents.columns[name] = {StoredType("unusable", description="intervals"): 0}
    return file_contents


def _mark_durations(file_contents: FileContents, schema: pa.Schema) -> None:
    """Parquet has no durations. Read without the writer's Arrow `schema`, they come as integers, to be cast back."""
    for name, arrow_type in leaves(schema):
        plain_type = getattr(arrow_type, "value_type", arrow_type)  # Of a list or a dictionary.
        if pa.types.is_duration(plain_type):
            if is_list(arrow_type):
                plain_type = pa.large_list(plain_type)
            file_contents.columns[name] = {StoredType("float", is_list(arrow_type)): 0}
            file_contents.decoders[name] = operator.methodcaller("cast", plain_type)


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
