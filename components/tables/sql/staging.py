"""Copies a query's table to Parquet through Rowmill's own reader, so that a file means in SQL what it means outside."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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
from ..opening import open_table
from ..options import ReadOptions
from ..table import BadRow, FileRange, ReadFindings, TableNeeds, TableReader, merge_evidence, skipped_line_notes
from .engine import group_rows, identifier, scan
from .tracing import ROW

_MOMENT = pa.timestamp("us")


@dataclass(frozen=True)
class StagedTable:
    """In its files the columns are c0, c1 and so on, so that no name means anything to DuckDB's reader."""

    features: Sequence[Feature]
    columns: Sequence[ColumnFormat]
    dropped: Collection[str]
    parts: Mapping[str, int]  # Local files, in order, with their rows.
    rows_per_group: int
    bad_rows: Sequence[tuple[int, BadRow]]  # Each with the number of sound rows before it.
    notes: Sequence[Note]

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    @property
    def cells(self) -> dict[str, str]:
        """By column, its expression for `select`."""
        return {feature.name: f"c{at}" for at, feature in enumerate(self.features)}

    def select(self, cells: Mapping[str, str], is_numbered: bool = False) -> str:
        """With `is_numbered`, a last column counts the rows from 0."""
        starts = list(itertools.accumulate(self.parts.values(), initial=0))
        number = {ROW: f"{starts}[file_index::BIGINT + 1] + file_row_number"} if is_numbered else {}
        named = (f"{cell} AS {identifier(name)}" for name, cell in {**cells, **number}.items())
        return f"SELECT {', '.join(named)} FROM {scan(list(self.parts))}"


def stage(
    name: str, paths: Sequence[str], options: ReadOptions, needs: TableNeeds, workers: Workers, folder: str
) -> StagedTable:
    """`folder` is local. Raises `DataError` at the first bad row that `options` do not allow."""
    own = Workers(os.path.join(workers.scratch, os.path.basename(folder)), workers.beam_args)
    table = open_table([paths], options, needs, own)
    tasks = list(enumerate(table.shards[0]))
    sizes = [sum(span.size for span in spans) for _, spans in tasks]
    require_space(own.scratch, sum(sizes), f"The table {name}", "Free some space, or choose another disk.")
    while True:
        slots, sample = table.reader.slots, [rows for rows, _ in table.sample()]
        width = sum(rows.texts.nbytes for rows in sample) / max(sum(map(len, sample)), 1)
        work = _StageShard(table.reader, group_rows(sum(slots.totals.values()), width), options, own.scratch)
        parts = own.survey(f"Reading {name}", work, tasks, sizes)
        if not table.reconsider(merge_evidence(part.evidence for part in parts)):
            break
    starts = itertools.accumulate((part.rows for part in parts), initial=0)
    bad_rows = [(start + at, bad) for start, part in zip(starts, parts, strict=False) for at, bad in part.bad_rows]
    if len(bad_rows) > options.max_bad_rows:
        raise TooManyBadRows(bad_rows[options.max_bad_rows][1], options.max_bad_rows)
    notes = table.notes() + skipped_line_notes(part.skipped for part in parts)
    local = {os.path.join(folder, os.path.basename(part.path)): part for part in parts}
    for path, part in local.items():
        (files.rename if files.is_local(part.path) else files.copy)(part.path, path)
    files.remove(own.scratch)
    spelled = {column.name: column for column in table.columns}
    columns = [spelled.get(one.name) or ColumnFormat(one.name, one.type, is_list=one.is_list) for one in slots.features]
    notes = [Note(f"Table {name}: {note.text}", note.warning) for note in notes]
    rows = {path: part.rows for path, part in local.items()}
    return StagedTable(slots.features, columns, table.dropped, rows, work.rows_per_group, bad_rows, notes)


class TooManyBadRows(DataError):
    """`bad` is the first row beyond those that are `allowed`."""

    def __init__(self, bad: BadRow, allowed: int) -> None:
        super().__init__(str(bad.error(allowed)))
        self.bad = bad


@dataclass
class _Part:
    path: str
    rows: int = 0
    bad_rows: list[tuple[int, BadRow]] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    evidence: dict[str, list[bytes]] = field(default_factory=dict)


@dataclass(frozen=True)
class _StageShard:
    reader: TableReader
    rows_per_group: int
    options: ReadOptions
    folder: str

    def __call__(self, task: tuple[int, list[FileRange]]) -> _Part:
        """DuckDB's batches end where row groups do, and its joins' order can show that. So they have a fixed size."""
        part, slots = _Part(os.path.join(self.folder, f"part-{task[0]}")), self.reader.slots
        names = [f"c{at}" for at in range(len(slots.features))]
        kinds = [_MOMENT if pa.types.is_timestamp(kind) else kind for kind in arrow_schema(slots).types]
        waiting = pa.schema(zip(names, kinds, strict=True)).empty_table()
        settings = {"use_dictionary": False, "write_statistics": False, "data_page_size": 1 << 16}
        with atomic_writer(part.path) as file, pq.ParquetWriter(file, waiting.schema, **settings) as writer:
            for columns in self._read(task[1], part):
                waiting = pa.concat_tables([waiting, pa.table(columns, schema=waiting.schema)])
                if whole := len(waiting) - len(waiting) % self.rows_per_group:
                    writer.write_table(waiting.slice(0, whole), self.rows_per_group)
                    waiting = waiting.slice(whole)
            if len(waiting):
                writer.write_table(waiting)
        return part

    def _read(self, spans: Sequence[FileRange], part: _Part) -> Iterator[list[pa.Array]]:
        bad = list[BadRow]()
        findings = ReadFindings(bad.append, part.skipped, part.evidence)
        for rows, moments in (batch for span in spans for batch in self._batches(span, findings)):
            before = np.searchsorted([] if rows.lines is None else rows.lines, [one.line for one in bad]).tolist()
            part.bad_rows += sorted(
                ((part.rows + at, one) for at, one in zip(before, bad, strict=True)), key=lambda found: found[1].line
            )
            bad.clear()
            if len(part.bad_rows) > self.options.max_bad_rows:
                return
            if not part.evidence:  # Otherwise the table is read again, so only more of that is gathered.
                part.rows += len(rows)
                batch = to_arrow(rows, self.reader.slots)
                yield [moments.get(name, array) for name, array in zip(batch.schema.names, batch.columns, strict=True)]
        part.bad_rows += [(part.rows, one) for one in bad]

    def _batches(self, span: FileRange, findings: ReadFindings) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
        """Rows hold whole seconds. A typed file's timestamps come beside them, as a join on time needs the rest."""
        if not isinstance(reader := self.reader, ArrowReader):
            yield from ((rows, {}) for rows in reader.read(span, findings))
            return
        dates = {one.name for one in reader.features if one.type == "date"}
        for batch in reader.batches(span):
            rows, moments = reader.to_rows(reader.files[span.file], batch, findings), {}
            for name, array in batch.arrays.items():
                if name in dates and pa.types.is_timestamp(array.type) and rows.lines is not None:
                    sound = pa.array(
                        np.searchsorted(batch.lines, rows.lines), mask=~rows.present(reader.slots, name)[0]
                    )
                    moments[name] = array.view(pa.timestamp(array.type.unit)).take(sound).cast(_MOMENT, safe=False)
            yield rows, moments
