"""Copies a query's table to Parquet through Rowmill's own reader, so that a file means in SQL what it means outside."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...records.features import ColumnFormat, Feature
from ...records.rows import Rows
from ...storage import files
from ...storage.atomic import atomic_writer
from ...storage.disk import require_space
from ...system.errors import DataError
from ...system.events import Note
from ...workers.tasks import Workers
from ..arrow.batches import arrow_schema, to_arrow
from ..arrow.reader import ArrowReader
from ..bad_cells import cells_of_bad_row
from ..opening import open_table
from ..options import ReadOptions
from ..table import BadRow, FileRange, ReadFindings, Table, TableNeeds, TableReader, merge_evidence, skipped_line_notes
from .engine import cell_names, group_rows, scan, select_list
from .tracing import ROW_NUMBER

# The precision of DuckDB's TIMESTAMP.
_TIMESTAMP = pa.timestamp("us")


@dataclass(frozen=True)
class StagedTable:
    """A table as Parquet files."""

    features: Sequence[Feature]
    formats: Sequence[ColumnFormat]  # Of the features that have one, as those of TFRecords do not.
    dropped: Collection[str]
    parts: Mapping[str, int]  # The files' paths, in order, with their numbers of rows.
    rows_per_group: int
    bad_rows: Sequence[tuple[int, BadRow]]  # Each with the number of valid rows before it.
    bad_row_cells: Sequence[Sequence[str | None]]  # For each bad row, its cells for `TableNeeds.aliases`.
    notes: Sequence[Note]

    @cached_property
    def columns(self) -> list[ColumnFormat]:
        """A format for each feature."""
        formats = {column.name: column for column in self.formats}
        return [
            formats.get(feature.name) or ColumnFormat(feature.name, feature.type, is_list=feature.is_list)
            for feature in self.features
        ]

    @property
    def rows(self) -> int:
        """The number of valid rows."""
        return sum(self.parts.values())

    @cached_property
    def cells(self) -> dict[str, str]:
        """For each of the table's columns, its name in the files."""
        return cell_names(feature.name for feature in self.features)

    @property
    def list_columns(self) -> set[str]:
        """The names of the columns that hold lists or vectors."""
        return {feature.name for feature in self.features if feature.is_list or feature.shape}

    def select(self, expressions: Mapping[str, str], is_numbered: bool = False, first_row: int = 0) -> str:
        """A SELECT of `expressions`, by name, from the files. With `is_numbered`, a last column counts the rows."""
        expressions = dict(expressions)
        if is_numbered:
            first_rows = list(itertools.accumulate(self.parts.values(), initial=first_row))
            expressions[ROW_NUMBER] = f"{first_rows}[file_index::BIGINT + 1] + file_row_number"
        return f"SELECT {select_list(expressions)} FROM {scan(self.parts)}"


class TooManyBadRows(DataError):
    """`bad` is the first row beyond those that are `allowed`."""

    def __init__(self, bad: BadRow, allowed: int) -> None:
        super().__init__(str(bad.error(allowed)))
        self.bad = bad


def stage(
    name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds, workers: Workers, folder: str
) -> StagedTable:
    """Copies the files to `folder`. Raises `TooManyBadRows` if there are more than `options` allow."""
    table_workers = Workers(os.path.join(workers.scratch, os.path.basename(folder)), workers.beam_args)
    table = open_table([paths], options, needs, table_workers)
    shards, rows_per_group = _write_shards(name, table, options, table_workers)

    bad_rows = []
    rows_before = 0
    for shard in shards:
        bad_rows += [(rows_before + row, bad) for row, bad in shard.bad_rows]
        rows_before += shard.rows
    if len(bad_rows) > options.max_bad_rows:
        _, first_excess = bad_rows[options.max_bad_rows]
        raise TooManyBadRows(first_excess, options.max_bad_rows)
    file_indexes = {source.name: index for index, source in enumerate(table.sources)}
    bad_row_cells = [cells_of_bad_row(table.reader, file_indexes[bad.file], bad, needs.aliases) for _, bad in bad_rows]
    notes = table.notes() + skipped_line_notes(shard.skipped for shard in shards)
    notes = [Note(f"Table {name}: {note.text}", note.warning) for note in notes]

    parts = {}
    for shard in shards:
        path = os.path.join(folder, os.path.basename(shard.path))
        move_or_copy(shard.path, path)
        parts[path] = shard.rows
    files.remove(table_workers.scratch)
    features = table.reader.slots.features
    return StagedTable(features, table.columns, table.dropped, parts, rows_per_group, bad_rows, bad_row_cells, notes)


def move_or_copy(source: str, target: str) -> None:
    """Moves a scratch file, or copies it if either path is in a bucket."""
    if files.is_local(source) and files.is_local(target):
        files.rename(source, target)
    else:
        files.copy(source, target)


@dataclass
class _StagedShard:
    path: str
    rows: int = 0
    bad_rows: list[tuple[int, BadRow]] = field(default_factory=list)  # Each with its valid rows before it.
    skipped: dict[str, int] = field(default_factory=dict)  # As in `ReadFindings`, as is the next.
    evidence: dict[str, list[bytes]] = field(default_factory=dict)


def _write_shards(name: str, table: Table, options: ReadOptions, workers: Workers) -> tuple[list[_StagedShard], int]:
    """Writes each shard as a Parquet file, again if a type must widen. Also returns the rows of a row group."""
    tasks = list(enumerate(table.shards[0]))
    sizes = [sum(file_range.size for file_range in shard) for shard in table.shards[0]]
    require_space(workers.scratch, sum(sizes), f"The table {name}", "Free some space, or choose another disk.")
    while True:
        sample = [rows for rows, _ in table.sample()]
        text_bytes_per_row = sum(rows.texts.nbytes for rows in sample) / max(sum(map(len, sample)), 1)
        rows_per_group = group_rows(sum(table.reader.slots.totals.values()), text_bytes_per_row)
        writer = _ShardWriter(table.reader, rows_per_group, options.max_bad_rows, workers.scratch)
        shards = workers.collect(f"Reading {name}", writer, tasks, sizes)
        if not table.reconsider(merge_evidence(shard.evidence for shard in shards)):
            return shards, rows_per_group


@dataclass(frozen=True)
class _ShardWriter:
    """Writes one shard of a table as a Parquet file in `folder`."""

    reader: TableReader
    rows_per_group: int
    max_bad_rows: int
    folder: str

    def __call__(self, task: tuple[int, list[FileRange]]) -> _StagedShard:
        """Row groups have a fixed size, since DuckDB's batches end where they do and its joins' order can show that."""
        number, file_ranges = task
        shard = _StagedShard(os.path.join(self.folder, f"part-{number}"))
        schema = self._schema()
        pending = schema.empty_table()
        settings = {"use_dictionary": False, "write_statistics": False, "data_page_size": 1 << 16}
        with atomic_writer(shard.path) as file, pq.ParquetWriter(file, schema, **settings) as writer:
            for columns in self._read(file_ranges, shard):
                pending = pa.concat_tables([pending, pa.table(columns, schema=schema)])
                full_rows = len(pending) - len(pending) % self.rows_per_group
                if full_rows:
                    writer.write_table(pending.slice(0, full_rows), self.rows_per_group)
                    pending = pending.slice(full_rows)
            if len(pending):
                writer.write_table(pending)
        return shard

    def _schema(self) -> pa.Schema:
        fields = []
        for number, arrow_type in enumerate(arrow_schema(self.reader.slots).types):
            if pa.types.is_timestamp(arrow_type):
                arrow_type = _TIMESTAMP
            fields.append((f"c{number}", arrow_type))
        return pa.schema(fields)

    def _read(self, file_ranges: Sequence[FileRange], shard: _StagedShard) -> Iterator[list[pa.Array]]:
        """The columns of each batch. Counts rows and bad rows in `shard`, and stops once too many are bad."""
        rejected: list[BadRow] = []
        findings = ReadFindings(rejected.append, shard.skipped, shard.evidence)
        batches = (batch for file_range in file_ranges for batch in self._batches(file_range, findings))
        for rows, timestamps in batches:
            for bad in sorted(rejected, key=lambda bad: bad.line):
                rows_before = shard.rows
                if rows.lines is not None:
                    rows_before += int(np.searchsorted(rows.lines, bad.line))
                shard.bad_rows.append((rows_before, bad))
            rejected.clear()
            if len(shard.bad_rows) > self.max_bad_rows:
                return
            if shard.evidence:  # The table will be read again, so only more evidence is gathered.
                continue
            shard.rows += len(rows)
            batch = to_arrow(rows, self.reader.slots)
            yield [timestamps.get(name, array) for name, array in zip(batch.schema.names, batch.columns, strict=True)]
        shard.bad_rows += [(shard.rows, bad) for bad in rejected]

    def _batches(self, file_range: FileRange, findings: ReadFindings) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
        """Batches of rows, each with a typed file's exact timestamps by column.

        `Rows` holds whole seconds, and a join on time needs the fractions too.
        """
        reader = self.reader
        if not isinstance(reader, ArrowReader):
            for rows in reader.read(file_range, findings):
                yield rows, {}
            return
        dates = {feature.name for feature in reader.features if feature.type == "date"}
        for batch in reader.batches(file_range):
            rows = reader.to_rows(reader.files[file_range.file], batch, findings)
            timestamps = {}
            for name, array in batch.arrays.items():
                if name in dates and pa.types.is_timestamp(array.type) and rows.lines is not None:
                    is_missing = ~rows.present(reader.slots, name)[0]
                    valid_rows = pa.array(np.searchsorted(batch.lines, rows.lines), mask=is_missing)
                    in_utc = array.view(pa.timestamp(array.type.unit))
                    timestamps[name] = in_utc.take(valid_rows).cast(_TIMESTAMP, safe=False)
            yield rows, timestamps
