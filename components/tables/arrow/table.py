"""Opens Parquet, Arrow and JSON Lines files as one table: their columns aligned by name, their types, their shards."""

import functools
import itertools
import os
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from ...records.features import ColumnFormat
from ...records.rows import Rows
from ...system.errors import DataError, NoRowsError
from ...system.events import Note
from ...system.wording import counted, format_list
from ...workers.tasks import Workers
from .. import unification
from ..file_formats import JSON_LINES, PARQUET
from ..options import ReadOptions
from ..sources import SourceFile
from ..table import FileRange, ReadFindings, TableNeeds, TableReader, count_shards, split_evenly
from . import ipc, json_lines, parquet
from .alignment import ColumnAlignment, ColumnFilter
from .columns import TypeChooser
from .expansion import check_expansion
from .json_fallback import refuse_changing_keys
from .parts import ArrowBatch, FileContents, FilePart
from .reader import ArrowReader, RowRange

# A table with no more cells than this is sampled whole. A larger one gives a quarter as many.
_SAMPLE_CELLS = 1 << 20
# The same for bytes, in case the cells are long.
_SAMPLE_BYTES = 1 << 24
# However wide the table is, its budget of cells counts as this many rows.
_MIN_SAMPLE_ROWS = 100
# A large table is sampled at about this many parts, spread evenly.
_SAMPLE_PLACES = 16
# Each sampled part opens a file. So a table with this many parts counts as large, however few its rows,
_MANY_PARTS = 200
# and at most this many parts are sampled because a column first has some stored type there.
_MAX_CHANGED_PARTS = 100
# Rows that a part gives beyond its share, so that none gives too few.
_EXTRA_SAMPLE_ROWS = 10

_Parts = Sequence[tuple[int, FilePart]]  # Each with the index of its file.


class ArrowTable:
    """A `Table` of typed files. Each of `groups` is a list of files whose rows are sharded together."""

    reader: TableReader
    columns: list[ColumnFormat]
    shards: list[list[list[FileRange]]]
    has_seen_all: bool  # Whether the types rest on every row, and not only on a sample.

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self._workers = workers
        given = list(itertools.chain(*groups))
        self._empty_file_notes = [Note(f"{source.name} is empty.", warning=True) for source in given if not source.size]
        self.sources = [source for source in given if source.size]
        is_wanted = ColumnFilter(options, needs)
        self._contents = self._scan(is_wanted)
        grouped_parts = self._parts_by_group(groups)
        parts = list(itertools.chain(*grouped_parts))
        self.row_count = sum(part.rows for _, part in parts)
        self._refuse_if_no_valid_row(parts, needs)
        if all(source.format == JSON_LINES for source in self.sources) and self.sources:
            keys = list(filter(is_wanted, {key: None for contents in self._contents for key in contents.columns}))
            text_bytes = sum(source.size for source in self.sources)
            refuse_changing_keys(self.sources[0].name, keys, self.row_count, text_bytes)

        self._alignment = ColumnAlignment(self.sources, self._contents, options, needs)
        self._needs = self._alignment.needs
        self.dropped = self._alignment.dropped
        untyped_columns = [ColumnFormat(name, "empty") for name in self._alignment.stored]
        untyped = ArrowReader(self._alignment.files, untyped_columns, [])
        check_expansion(self.sources, self._contents, untyped, options)
        self._sample = list(self._read_sample(untyped, parts))
        self.has_seen_all = sum(len(batch) for _, batch in self._sample) == self.row_count
        arrays = {}
        for name in self._alignment.stored:
            arrays[name] = [batch.arrays.get(name) or pa.nulls(len(batch)) for _, batch in self._sample]
        table_rows = self.row_count
        if self.has_seen_all:
            table_rows = 0
        self._chooser = TypeChooser(self._alignment, arrays, self.sources[0].name, table_rows)
        self._infer()
        self.shards = [self._cut_shards(group) for group in grouped_parts]

    def _scan(self, is_wanted: ColumnFilter) -> list[FileContents]:
        """Each file's columns and parts. JSON Lines are scanned in pieces, and any other file in one task."""
        tasks = []
        for source in self.sources:
            step = source.size
            if source.format == JSON_LINES:
                step = json_lines.PIECE_BYTES
            tasks += [(source, start, min(step, source.size - start)) for start in range(0, source.size, step)]
        work = functools.partial(_scan_piece, is_wanted, self._workers.scratch)
        pieces = self._workers.collect("Scanning", work, tasks, [size for _, _, size in tasks])
        firsts = [number for number, (_, start, _) in enumerate(tasks) if start == 0]
        contents = []
        for source, (first, end) in zip(self.sources, itertools.pairwise([*firsts, len(tasks)]), strict=True):
            if source.format == JSON_LINES:
                contents.append(json_lines.join_pieces(pieces[first:end]))
            else:
                contents.append(pieces[first])
        return contents

    def _parts_by_group(self, groups: Sequence[Sequence[SourceFile]]) -> list[_Parts]:
        grouped_parts: list[_Parts] = []
        first = 0
        for group in groups:
            files = range(first, first + sum(1 for source in group if source.size))
            grouped_parts.append([(file, part) for file in files for part in self._contents[file].parts])
            first = files.stop
        return grouped_parts

    def _refuse_if_no_valid_row(self, parts: _Parts, needs: TableNeeds) -> None:
        """A table may be empty only in a prediction or a query. If no line of JSON is valid, the first is reported."""
        if not parts and needs.trained is None and not needs.shares_options:
            raise NoRowsError(f"{self.sources[0].name}: the file has no rows. Check the export that wrote it.")
        if parts and not any(contents.columns for contents in self._contents):
            _, first_part = parts[0]
            for bad in next(first_part.batches(())).bad.values():
                raise DataError(f"{bad.file}, line {bad.line:,}: {bad.reason}. {bad.remedy}")

    def _read_sample(self, reader: ArrowReader, parts: _Parts) -> Iterator[tuple[RowRange, ArrowBatch]]:
        """A small table whole, and otherwise the first rows of some parts. Each batch has a range of its size."""
        max_rows = max(_SAMPLE_CELLS // max(len(reader.columns), 1), _MIN_SAMPLE_ROWS)
        is_small = self.row_count <= max_rows
        sampled_parts = self._parts_to_sample(parts, is_small)
        for file, part in sampled_parts:
            share = 1 / 4 / len(sampled_parts)
            if is_small:
                share = part.rows / self.row_count
            first_rows = RowRange(file, 0, min(part.rows, int(max_rows * share) + _EXTRA_SAMPLE_ROWS), 0, part)
            bytes_read = 0
            for batch in reader.batches(first_rows):
                yield replace(first_rows, end=len(batch)), batch
                bytes_read += sum(array.nbytes for array in batch.arrays.values())
                if bytes_read > _SAMPLE_BYTES * share:
                    break

    def _parts_to_sample(self, parts: _Parts, is_small: bool) -> _Parts:
        """Parts spread across the table, and then those in which a column first has some stored type."""
        if not is_small or len(parts) >= _MANY_PARTS:
            parts = parts[:: len(parts) // _SAMPLE_PLACES + 1]
        firsts = dict.fromkeys(first for by_type in self._alignment.stored.values() for first in by_type.values())
        changed = [(file, self._contents[file].parts[part]) for file, part in firsts if self._contents[file].parts]
        return list(dict.fromkeys([*parts, *changed[:_MAX_CHANGED_PARTS]]))

    def _infer(self, settled: Collection[str] = ()) -> list[ColumnFormat]:
        """Sets and returns `columns`, and makes the reader for them. The `settled` ones may not widen again."""
        self.columns = unification.mark_settled(self._chooser.choose(), settled)
        features = [unification.feature_for(column) for column in self.columns]
        whole_doubles = frozenset(self._chooser.whole_doubles)
        self._reader = ArrowReader(self._alignment.files, self.columns, features, whole_doubles)
        self.reader = self._reader
        return self.columns

    def _cut_shards(self, parts: _Parts) -> list[list[FileRange]]:
        """Cuts a group into shards by its values alone, so that neither its format nor its files change the weights."""
        (whole_parts,) = _split_rows(parts, 1)
        findings = ReadFindings(reject=lambda bad: None)
        first_rows = (rows for row_range in whole_parts for rows in self.reader.read(row_range, findings))
        row_count = sum(part.rows for _, part in parts)
        byte_count = sum(part.size for _, part in parts)
        count = count_shards(first_rows, self.reader.slots, row_count, byte_count, self._needs)
        return [list(shard) for shard in _split_rows(self._with_short_parts(parts, count), count)]

    def _with_short_parts(self, parts: _Parts, shard_count: int) -> _Parts:
        """Replaces each part that many shards would share with a copy in short parts, which need no skipping."""
        skipped_rows = Counter[tuple[int, FilePart]]()
        for row_range in itertools.chain(*_split_rows(parts, shard_count)):
            skipped_rows[row_range.file, row_range.part] += row_range.start
        tasks = {}
        for (file, part), skipped in skipped_rows.items():
            if skipped > part.rows and part.source.format != JSON_LINES:  # The copy then reads fewer rows.
                typed_file = self._alignment.files[file]
                tasks[part] = typed_file.fields(typed_file.stored_names(self.columns).values())
        if not tasks:
            return parts
        work = functools.partial(_copy_part, self._workers.scratch)
        copies = self._workers.collect("Unpacking", work, list(tasks.items()), [part.size for part in tasks])
        copy_of = dict(zip(tasks, copies, strict=True))
        return [(file, short_part) for file, part in parts for short_part in copy_of.get(part, [part])]

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers again with the values that did not fit in a full pass. Returns whether to read the rows again."""
        if not unification.must_reinfer(self.columns, evidence, self._needs):
            return False
        for key, cells in evidence.items():
            self._chooser.evidence.setdefault(key, []).extend(cells)
        self.has_seen_all = True
        self._chooser.has_seen_all = True
        unification.reinfer(self.columns, evidence, self._infer)
        return True

    def sample(self) -> list[tuple[Rows, int]]:
        """The sampled rows in batches, each with the bytes of input that it came from."""
        batches = []
        for row_range, batch in self._sample:
            file = self._alignment.files[row_range.file]
            batches.append((self._reader.to_rows(file, batch, ReadFindings(reject=lambda bad: None)), row_range.size))
        return batches

    def notes(self) -> list[Note]:
        """What was detected: the files' formats, where their schemas differ, and the columns' types."""
        file_names = format_list((source.name for source in self.sources), 3)
        formats = format_list(dict.fromkeys(map(_describe_format, self.sources)))
        notes = [Note(f"{file_names}: {formats}, {counted(self.row_count, 'row')}.")]
        notes += self._empty_file_notes + self._alignment.warnings()
        if self.row_count == 1 and self.sources[0].format == JSON_LINES and self._needs.trained is None:
            notes.append(Note("The file is one JSON object, so one row. Write each row on a line of its own.", True))
        partition_keys = dict.fromkeys(key for file in self._alignment.files for key in file.partition)
        from_folders = [key for key in partition_keys if key in self._alignment.stored]
        if from_folders:
            notes.append(Note(f"Columns from the names of folders: {format_list(from_folders)}."))
        return notes + unification.type_notes(self.columns) + self._chooser.notes


def _scan_piece(is_wanted: ColumnFilter, scratch: str, task: tuple[SourceFile, int, int]) -> FileContents:
    source, start, _ = task
    if source.format == JSON_LINES:
        return json_lines.scan_piece(source, start, is_wanted)
    if source.format == PARQUET:
        return parquet.contents(source, _new_copy_path(scratch))
    return ipc.contents(source)


def _copy_part(scratch: str, task: tuple[FilePart, Collection[str]]) -> list[FilePart]:
    return ipc.indexed_copy(*task, _new_copy_path(scratch))


def _new_copy_path(scratch: str) -> str:
    return os.path.join(scratch, f"copy-{uuid.uuid4().hex}")


def _split_rows(parts: _Parts, count: int) -> list[list[RowRange]]:
    """`count` shards with equally many rows."""
    shards = []
    for extents in split_evenly([(index, 0, part.rows) for index, (_, part) in enumerate(parts)], count):
        shard = []
        for index, start, end in extents:
            file, part = parts[index]
            shard.append(RowRange(file, start, end, index, part))
        shards.append(shard)
    return shards


def _describe_format(source: SourceFile) -> str:
    if source.compression == "none":
        return source.format
    return f"{source.format} in {source.compression}"
