"""Opens Parquet, Arrow and JSON Lines files as one table: their columns aligned by name, their types, their shards."""

import functools
import itertools
import math
import os
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import Rows
from ...system.errors import DataError, NoRowsError
from ...system.events import Note
from ...system.wording import counted, format_list
from ...workers.tasks import Workers
from ..file_formats import JSON_LINES, PARQUET
from ..options import ReadOptions
from ..sources import SourceFile
from ..table import FileRange, ReadFindings, TableNeeds, TableReader, count_shards
from . import cuts, ipc, json_lines, parquet
from .alignment import ColumnAlignment, ColumnFilter
from .columns import TypeChooser, feature_of
from .parts import ArrowBatch, FileContents, FilePart
from .reader import ArrowReader, RowRange

_SAMPLE_PLACES, _SAMPLE_CELLS, _SAMPLE_BYTES = 16, 1 << 20, 1 << 24


def _survey(wanted: ColumnFilter, scratch: str, task: tuple[SourceFile, int]) -> FileContents:
    source, start = task
    if source.format == JSON_LINES:
        return json_lines.survey(source, start, wanted)
    return parquet.contents(source, _spare(scratch)) if source.format == PARQUET else ipc.contents(source)


def _copy(scratch: str, task: tuple[FilePart, Collection[str], SourceFile]) -> list[FilePart]:
    return ipc.indexed_copy(*task, _spare(scratch))


def _spare(scratch: str) -> str:
    return os.path.join(scratch, f"copy-{uuid.uuid4().hex}")


class ArrowTable:
    reader: TableReader
    columns: list[ColumnFormat]
    shards: list[list[list[FileRange]]]

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self._workers = workers
        self._notes = [Note(f"{one.name} is empty.", True) for one in itertools.chain(*groups) if not one.size]
        self.sources = [source for source in itertools.chain(*groups) if source.size]
        self._contents = self._survey(ColumnFilter.by(options, needs))
        numbers = itertools.count()
        members = [[next(numbers) for source in group if source.size] for group in groups]
        self._parts = [[(at, one) for at in own for one in self._contents[at].parts if one.rows] for own in members]
        self.row_count = sum(part.rows for _, part in itertools.chain(*self._parts))
        if not self.row_count and needs.trained is None and not needs.shares_options:
            raise NoRowsError(f"{self.sources[0].name}: the file has no rows. Check the export that wrote it.")
        if self.row_count and not any(contents.columns for contents in self._contents):  # No line of JSON is sound.
            for bad in next(next(itertools.chain(*self._parts))[1].batches(())).bad.values():
                raise DataError(f"{bad.file}, line {bad.line:,}: {bad.reason}. {bad.remedy}")
        self._aligned = ColumnAlignment(self.sources, self._contents, options, needs)
        self._files, self._stored, self._needs = self._aligned.files, self._aligned.stored, self._aligned.needs
        self.dropped = self._aligned.dropped
        self._take_sample()
        self._choose()
        self._cut()

    def _survey(self, wanted: ColumnFilter) -> list[FileContents]:
        work = functools.partial(_survey, wanted, self._workers.scratch)
        steps = [json_lines.PIECE_BYTES if one.format == JSON_LINES else one.size for one in self.sources]
        starts = [range(0, source.size, step) for source, step in zip(self.sources, steps, strict=True)]
        tasks = [(source, start) for source, own in zip(self.sources, starts, strict=True) for start in own]
        sizes = [min(own.step, own.stop - start) for own in starts for start in own]
        found = iter(self._workers.survey("Scanning", work, tasks, sizes))
        return [
            json_lines.joined(list(itertools.islice(found, len(own)))) if source.format == JSON_LINES else next(found)
            for source, own in zip(self.sources, starts, strict=True)
        ]

    def _take_sample(self) -> None:
        """A small table whole. Otherwise the first rows of parts across it, and of those where a column changes."""
        parts, most = list(itertools.chain(*self._parts)), max(_SAMPLE_CELLS // max(len(self._stored), 1), 100)
        spread = parts if self.row_count <= most and len(parts) < 200 else parts[:: len(parts) // _SAMPLE_PLACES + 1]
        firsts = dict.fromkeys(place for ways in self._stored.values() for place in ways.values())
        changes = [(at, part) for at, number in firsts for part in self._contents[at].parts[number : number + 1]]
        places = list({id(part): (at, part) for at, part in [*spread, *changes[:100]] if part.rows}.values())
        reader = ArrowReader(self._files, [ColumnFormat(name, "empty") for name in self._stored], [])
        self._sample = list[tuple[RowRange, ArrowBatch]]()
        for at, part in places:
            share = part.rows / self.row_count if self.row_count <= most else 1 / 4 / len(places)
            span, held = RowRange(at, 0, min(part.rows, int(most * share) + 10), 0, part), 0
            for batch in reader.batches(span):
                self._sample.append((replace(span, end=len(batch)), batch))
                if (held := held + sum(array.nbytes for array in batch.arrays.values())) > _SAMPLE_BYTES * share:
                    break
        self.has_seen_all = sum(len(batch) for _, batch in self._sample) == self.row_count
        values = {
            name: [batch.arrays.get(name, pa.nulls(len(batch))) for _, batch in self._sample] for name in self._stored
        }
        self._chooser = TypeChooser(self._aligned, values, self.sources[0].name, self.has_seen_all)

    def _choose(self) -> None:
        self.columns = self._chooser.choose()
        features = list(map(feature_of, self.columns))
        self._reader = self.reader = ArrowReader(self._files, self.columns, features, frozenset(self._chooser.whole))

    def _cut(self) -> None:
        self.shards = []
        for parts in self._parts:
            head = (rows for span in cuts.cut(parts, 1)[0] for rows in self.reader.read(span, _unheard()))
            total, size = sum(part.rows for _, part in parts), sum(part.size for _, part in parts)
            count = count_shards(head, self.reader.slots, total, size, self._needs)
            long = list(cuts.long_parts(cuts.cut(parts, count)))
            long = [span for span in long if self.sources[span.file].format != JSON_LINES]
            tasks = [(span.part, self._reader.stored_names(span.file), self.sources[span.file]) for span in long]
            work, sizes = functools.partial(_copy, self._workers.scratch), [span.part.size for span in long]
            copied = self._workers.survey("Unpacking", work, tasks, sizes) if tasks else []
            copies = {id(span.part): own for span, own in zip(long, copied, strict=True)}
            short = [(at, one) for at, part in parts for one in copies.get(id(part), [part])]
            self.shards.append([list(shard) for shard in cuts.cut(short, count)])

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        before, chooser = {column.name: column for column in self.columns}, self._chooser
        if not evidence and (self._needs.is_part or all(len(column.orders) == 1 for column in self.columns)):
            return False
        for key, cells in evidence.items():
            chooser.evidence.setdefault(key, []).extend(cells)
        chooser.is_whole = self.has_seen_all = True
        self._choose()
        if unmoved := {column.name for column in self.columns if column == before[column.name]} & evidence.keys():
            chooser.settled |= unmoved
            self._choose()
        return True

    def sample(self) -> list[tuple[Rows, int]]:
        return [(self._reader.typed(self._files[span.file], one, _unheard()), span.size) for span, one in self._sample]

    def notes(self) -> list[Note]:
        formats = dict.fromkeys(
            source.format + (f" in {source.compression}" if source.compression != "none" else "")
            for source in self.sources
        )
        found = f"{format_list((source.name for source in self.sources), 3)}: {format_list(formats)}"
        notes = [Note(f"{found}, {counted(self.row_count, 'row')}."), *self._notes, *self._aligned.notes]
        if self.row_count == 1 and self.sources[0].format == JSON_LINES and self._needs.trained is None:
            notes.append(Note("The file is one JSON object, so one row. Write each row on a line of its own.", True))
        if keys := dict.fromkeys(key for file in self._files for key in file.constants if key in self._stored):
            notes.append(Note(f"Columns from the names of folders: {format_list(keys)}."))
        kinds = defaultdict(list)
        for column in self.columns:
            shape = f" (a vector of {math.prod(column.shape):,})" if column.shape else " (a list)" * column.is_list
            kinds[column.type + (f" (in {column.unit})" if column.unit else "") + shape].append(column.name)
        return notes + [Note(f"{kind}: {format_list(own)}") for kind, own in kinds.items()] + self._chooser.notes


def _unheard() -> ReadFindings:
    return ReadFindings(reject=lambda bad: None)
