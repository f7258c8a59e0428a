"""Opens CSV files as one table: their layouts, their columns aligned by name, their types, and their shards."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows
from ...system.errors import DataError, NoRowsError
from ...system.events import Note
from ...system.wording import format_list
from ...workers.tasks import Workers
from .. import names, unification
from ..folders.partitions import partition_of
from ..options import ReadOptions
from ..renaming import new_names, pair_renamed, rename_advice
from ..sources import SourceFile
from ..table import FileRange, ReadFindings, TableNeeds, TableReader, count_shards, split_evenly
from .chunks import AlignedFile, TokenizedChunk, read_chunks
from .file_index import Extent, index_files, is_skimmed, locate_rows, tail_of
from .layout import CsvLayout, read_layout
from .partitioned import PartitionedCsvReader
from .reader import CsvReader
from .sheets import SheetReader, with_sheet_types
from .type_inference import CellSample, infer_columns

# Types are inferred from this many places, spread evenly so that a sorted table shows all its kinds of values.
_SAMPLE_PLACES = 32
# The bytes read at each place. A table that is no larger than all the places together is read whole.
_SAMPLE_BYTES = 1 << 17
# Beyond this many, notes about single files are only counted.
_MAX_FILE_NOTES = 10

_SampledChunks = list[tuple[AlignedFile, TokenizedChunk]]


class CsvTable:
    """A `Table` of CSV files. Each of `groups` is a list of files whose rows are sharded together."""

    reader: TableReader
    columns: list[ColumnFormat]
    shards: list[list[list[FileRange]]]
    dropped: Collection[str] = ()
    has_seen_all: bool  # Whether the types rest on every row, and not only on a sample.

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self._options = options
        self._needs = needs
        self._workers = workers
        self._read_layouts(groups)
        self._index_files()
        self._align_columns()
        self._take_sample()
        self._sheet_notes: list[Note] = []
        if needs.trained is None:
            self._options, self._sheet_notes = with_sheet_types(self._options, self._files, self._cells)
        self._infer()
        self._cut_shards()
        self._sampled_types = {column.name: column.type for column in self.columns}

    @property
    def row_count(self) -> int:
        return sum(index.end.row for index in self._indexes)

    def _read_layouts(self, groups: Sequence[Sequence[SourceFile]]) -> None:
        """Detects each file's dialect and header. An empty file is left out, with a warning."""
        self.layouts: list[CsvLayout] = []
        self._groups: list[range] = []  # Each group's indexes in `layouts`.
        self._empty_file_notes: list[Note] = []
        for group in groups:
            first = len(self.layouts)
            for source in group:
                layout = read_layout(source, self._options, self._needs)
                if layout:
                    self.layouts.append(layout)
                else:
                    self._empty_file_notes.append(Note(f"{source.name} is empty.", warning=True))
            self._groups.append(range(first, len(self.layouts)))
        if not self.layouts:
            raise NoRowsError(f"{groups[0][0].name} is empty: the file has no rows. Check the export that wrote it.")
        self.sources = [layout.source for layout in self.layouts]

    def _index_files(self) -> None:
        """Chooses the places to sample, and finds the record boundaries there and throughout the files."""
        bodies = [(file, layout.start, layout.source.size) for file, layout in enumerate(self.layouts)]
        total_bytes = sum(end - start for _, start, end in bodies)
        self._is_small = total_bytes <= _SAMPLE_PLACES * _SAMPLE_BYTES
        self.has_seen_all = self._is_small
        if self._is_small:
            sampled = bodies
        else:
            sampled = [extents[0] for extents in split_evenly(bodies, _SAMPLE_PLACES)]
            sampled.append(tail_of(bodies[-1]))
        self._shard_bytes: list[list[list[Extent]]] = []  # Of a skimmed table, which cannot be cut by rows.
        if is_skimmed(self.layouts, self._needs):
            self._shard_bytes = [split_evenly(bodies[files.start : files.stop], None) for files in self._groups]
        wanted = sampled + [extent for shards in self._shard_bytes for shard in shards for extent in shard]
        self._indexes = index_files(self.layouts, wanted, self._options, self._needs, self._workers)
        self._bodies = [self._indexes[file].byte_range(start, end) for file, start, end in bodies]
        self._sample_ranges = [self._indexes[file].byte_range(start, end) for file, start, end in sampled]

    def _align_columns(self) -> None:
        """Decides which columns the table has, and finds them in each file."""
        first = self.layouts[0]
        is_prediction = self._needs.trained is not None
        in_files = unification.all_names(map(self._names_in, self.layouts))
        partitions = [self._partition(source) for source in self.sources]
        keys = [key for key in unification.all_names(partitions) if not names.find(key, in_files)]
        available = dict.fromkeys([*in_files, *keys])
        if is_prediction:
            stored_names = unification.match_trained(available, self._needs, first.source.name)
            self._unnamed: Collection[str] = frozenset()
        else:
            self.dropped = unification.dropped_columns(available, self._options, self._needs)
            stored_names = {name: name for name in (*first.names, *keys) if name not in self.dropped}
            self._unnamed = first.unnamed
            unification.require_kept_column(stored_names, self.dropped)
        self._names = [name for name, stored in stored_names.items() if stored not in keys]
        self._key_cells = {
            name: self._key_values(name, stored, partitions) for name, stored in stored_names.items() if stored in keys
        }
        self._options = unification.with_table_names(self._options, available, self._needs)
        self._files = [
            AlignedFile(layout, self._column_positions(layout), index.has_invalid_utf8, is_prediction)
            for layout, index in zip(self.layouts, self._indexes, strict=True)
        ]

    def _partition(self, source: SourceFile) -> dict[str, str]:
        """The values of the file's Hive keys, by their names after `data.rename`."""
        partition = partition_of(source.name)
        return {name: partition[key] for key, name in new_names(partition, self._options.rename, source.name).items()}

    def _key_values(self, name: str, key: str, partitions: Sequence[dict[str, str]]) -> list[str]:
        """Each file's value of the Hive key that gives the column `name`. Only in training may a file have none."""
        values = []
        for source, partition in zip(self.sources, partitions, strict=True):
            match = names.find(key, partition)
            if not match and self._needs.trained is not None:
                unification.refuse_absent([name], partition, self._needs, source.name)
            values.append(partition.get(match or key, ""))
        return values

    def _names_in(self, layout: CsvLayout) -> Sequence[str]:
        """A file's column names.

        A file to predict for may lack the labels. If it has no header, its columns are then numbered as in training.
        """
        if layout.header:
            return layout.names
        numbered = [f"col{number}" for number in range(len(layout.names) + len(self._needs.labels))]
        numbered = [self._options.rename.get(name, name) for name in numbered]
        labels = [label for label in self._needs.labels if label in numbered]
        training_names = numbered[: len(layout.names) + len(labels)]
        beyond_width = training_names[len(layout.names) :]
        if any(name in (self._needs.trained or {}) for name in beyond_width):
            return [name for name in training_names if name not in labels]
        return layout.names

    def _column_positions(self, layout: CsvLayout) -> dict[str, int]:
        """Where the table's columns are in one file. Below a header, unnamed columns may come and go."""
        file_positions = {name: position for position, name in enumerate(self._names_in(layout))}
        positions = {}
        absent = []
        matches = unification.find_needed([*self._names, *self.dropped], file_positions, self._needs)
        for name in self._names:
            if name in matches:
                positions[name] = file_positions[matches[name]]
            elif not (layout.header and name in self._unnamed):
                absent.append(name)
        if self._needs.trained is not None:
            unification.refuse_absent(absent, file_positions, self._needs, layout.source.name)
            return positions

        expected = set(matches.values())
        if layout.header:
            expected.update(layout.unnamed)
        extra = [name for name in layout.names if name not in expected]
        if absent:
            error = _different_columns(layout, absent, self.layouts[0])
            renamed = pair_renamed(absent, extra)
            if renamed:
                raise DataError(f"{error} {rename_advice(renamed, self._options.rename)}")
            raise error
        if extra:
            raise _different_columns(self.layouts[0], extra, layout)
        return positions

    def _take_sample(self) -> None:
        self._chunks = self._read_sample(self._files)
        self._cells = _cells_by_column(self._chunks, self._names)
        self._misfits: dict[str, list[bytes]] = {}
        has_rows = any(len(chunk.kept) or chunk.bad for _, chunk in self._chunks)
        if self.has_seen_all and not has_rows:
            file_name = self.sources[0].name
            raise NoRowsError(f"{file_name}: the file has no rows, only a header. Check the export that wrote it.")

    def _read_sample(self, files: Sequence[AlignedFile]) -> _SampledChunks:
        """Tokenizes the first chunk of each sampled range. In a small table that chunk is the whole file."""
        chunks = []
        for sample_range in self._sample_ranges:
            file = files[sample_range.file]
            chunk_bytes = _SAMPLE_BYTES
            if self._is_small:
                chunk_bytes = max(sample_range.size, 1)
            chunk = next(read_chunks(file, sample_range, chunk_bytes, {}), None)
            if isinstance(chunk, TokenizedChunk):
                chunks.append((file, chunk))
        return chunks

    def _padded_cells(self) -> dict[str, pa.Array]:
        """The sample's cells with the spaces around them, unless those spaces only set off the delimiters."""
        first = self.layouts[0]
        delimiter = first.dialect.delimiter
        first_cell = first.source.read(first.start, 4096).partition(delimiter.encode())[0]
        is_set_off = delimiter == "|" or (first_cell.endswith(b" ") and not first_cell.startswith(b" "))
        if is_set_off or not any(layout.dialect.skip_spaces for layout in self.layouts):
            return self._cells
        files = []
        for file in self._files:
            dialect = replace(file.layout.dialect, skip_spaces=False)
            files.append(replace(file, layout=replace(file.layout, dialect=dialect)))
        return _cells_by_column(self._read_sample(files), self._names)

    def _unread_cells(self) -> Iterator[pa.BinaryArray]:
        """In a prediction, the columns that the model does not take. They too show how the file writes numbers."""
        if not self._needs.trained or not self._chunks:
            return
        file, chunk = self._chunks[0]
        for position in set(range(len(file.layout.names))) - set(file.positions.values()):
            yield chunk.cells([position])

    def _cell_sample(self) -> CellSample:
        first = self.layouts[0]
        delimiter = first.dialect.delimiter
        if self._needs.trained and len(first.names) <= 1:
            delimiter = ""  # A file with one column shows none.
        table_rows = 0
        if not self._is_small:
            table_rows = self.row_count
        padded_cells = cache(self._padded_cells)
        return CellSample(
            self._cells,
            format_list((layout.source.name for layout in self.layouts), 3),
            delimiter,
            self.has_seen_all,
            self._unread_cells,
            lambda name: padded_cells()[name],
            self._needs.is_part,
            table_rows,
            self._misfits,
        )

    def _infer(self, settled: Collection[str] = ()) -> list[ColumnFormat]:
        """Sets and returns `columns`, and makes the reader for them. The `settled` ones may not widen again."""
        sample = self._cell_sample()
        unused = frozenset(names.find(name, [*self._cells, *self._key_cells]) or name for name in self._needs.unused)
        columns, self._inference_notes = infer_columns(sample, self._options, unused, self._needs.trained or {})
        self._refuse_mixed_decimal_marks(columns, sample)
        self.columns = unification.mark_settled(columns, settled)
        self._left_out = self._blank_columns()
        features = [self._feature(column) for column in self.columns if column.name not in self._left_out]
        if not features and not self._key_cells:
            raise DataError(f"{sample.file}: no column has a name or a value. Check data.delimiter and data.header.")
        reader_class = CsvReader
        if any(source.sheet for source in self.sources):
            reader_class = SheetReader
        self._reader = reader_class(self._files, self.columns, features, self._options.chunk_bytes)
        self.reader = self._reader
        self._partitioned = None
        if self._key_cells:
            keys = self._infer_keys(sample, unused)
            self._partitioned = PartitionedCsvReader(self._reader, keys, self._key_cells)
            self.reader = self._partitioned
            self.columns = [*self.columns, *keys]
        return self.columns

    def _infer_keys(self, sample: CellSample, unused: frozenset[str]) -> list[ColumnFormat]:
        """The columns of the Hive keys, from all their values. A program wrote those, whatever the files' dialect."""
        cells = {name: pa.array(values, pa.binary()) for name, values in self._key_cells.items()}
        sample = CellSample(cells, sample.file, ",", True, tuple, cells.__getitem__, sample.is_part)
        options = self._options.model_copy(update={"decimal": None})
        keys, notes = infer_columns(sample, options, unused, self._needs.trained or {})
        self._inference_notes += [Note(f"Columns from the names of folders: {format_list(cells)}."), *notes]
        return [_as_scalar(key) for key in keys]

    def _blank_columns(self) -> set[str]:
        """The columns with neither a name nor a value. With no header, one between others keeps its place."""
        blank = set()
        for column in reversed(self.columns):
            if column.type != "empty" and not self.layouts[0].header:
                break
            if column.type == "empty" and column.name in self._unnamed:
                blank.add(column.name)
        return blank

    def _feature(self, column: ColumnFormat) -> Feature:
        """A first column that the header leaves unnamed is a row index, as pandas and R write it."""
        is_first = column.name == self.columns[0].name
        is_unnamed = bool(self.layouts[0].header) and column.name in self._unnamed
        is_row_index = is_first and is_unnamed and column.type in ("integer", "text")
        return unification.feature_for(_as_scalar(column), is_row_index)

    def _refuse_mixed_decimal_marks(self, columns: Sequence[ColumnFormat], sample: CellSample) -> None:
        """A column has one decimal mark, but files with different delimiters may each have their own."""
        chunks_by_delimiter = defaultdict(list)
        for file, chunk in self._chunks:
            chunks_by_delimiter[file.layout.dialect.delimiter].append((file, chunk))
        if len(chunks_by_delimiter) < 2:
            return
        marks = {column.name: column.decimal for column in columns if column.type in ("integer", "float")}
        if not marks:
            return
        for delimiter, chunks in chunks_by_delimiter.items():
            cells = _cells_by_column(chunks, list(marks))
            these_files = replace(sample, cells=cells, delimiter=delimiter, others=tuple, table_rows=0, misfits={})
            for column in infer_columns(these_files, self._options, frozenset(cells), {})[0]:
                has_mark = pc.any(pc.match_substring_regex(cells[column.name], r"\d[.,]\d")).as_py()
                if has_mark and column.type in ("integer", "float") and column.decimal != marks[column.name]:
                    file_name = chunks[-1][0].layout.source.name
                    raise DataError(
                        f"{file_name} has {column.decimal!r} as the decimal mark of {column.name!r}, and the other "
                        "files do not. Save them all alike, or set data.decimal."
                    )

    def _cut_shards(self) -> None:
        """Cuts each group into shards by rows, as the other formats would cut the same rows."""
        groups = self._shard_bytes or [self._shard_rows(files) for files in self._groups]
        extents = [extent for shards in groups for shard in shards for extent in shard]
        if self._shard_bytes:
            byte_ranges = {extent: self._indexes[extent[0]].byte_range(*extent[1:]) for extent in extents}
        else:
            byte_ranges = locate_rows(extents, self.layouts, self._indexes, self._workers)
        self.shards = []
        for shards in groups:
            self.shards.append([[byte_ranges[extent] for extent in shard] for shard in shards])

    def _shard_rows(self, files: range) -> list[list[Extent]]:
        """For each shard of a group of files, its ranges of rows."""
        bodies = [self._bodies[file] for file in files if self._bodies[file].size]
        first_rows = (rows for body in bodies for rows in self.reader.read(body, ReadFindings(lambda bad: None)))
        row_count = sum(self._indexes[file].end.row for file in files)
        byte_count = sum(body.size for body in bodies)
        count = count_shards(first_rows, self.reader.slots, row_count, byte_count, self._needs)
        return split_evenly([(file, 0, self._indexes[file].end.row) for file in files], count)

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers again with the cells that did not fit in a full pass. Returns whether to read the rows again."""
        if not unification.must_reinfer(self.columns, evidence, self._needs):
            return False
        for name, cells in evidence.items():
            self._misfits.setdefault(name, []).extend(cells)
        self.has_seen_all = True
        unification.reinfer(self.columns, evidence, self._infer)
        return True

    def sample(self) -> list[tuple[Rows, int]]:
        """The sampled rows in batches, each with the bytes of input that it came from."""
        findings = ReadFindings(reject=lambda bad: None)
        numbers = {id(file): number for number, file in enumerate(self._files)}
        batches = []
        for file, chunk in self._chunks:
            rows = self._reader.typed(file, chunk, findings)
            if self._partitioned:
                rows = self._partitioned.with_keys(rows, numbers[id(file)])
            batches.append((rows, int(chunk.records.starts[-1])))
        return batches

    def notes(self) -> list[Note]:
        """What was detected: the files' layouts, anything odd in single files, and the columns' types."""
        notes = self._layout_notes() + self._empty_file_notes + self._file_notes()
        notes += unification.type_notes(map(_as_scalar, self.columns), self._left_out)
        for column in self.columns:
            sampled = self._sampled_types[column.name]
            if sampled not in (column.type, "empty"):
                notes.append(Note(f"{column.name!r} was {sampled} in the sample; later rows made it {column.type}."))
        return notes + self._sheet_notes + self._inference_notes

    def _layout_notes(self) -> list[Note]:
        files_by_layout = defaultdict(list)
        for layout in self.layouts:
            files_by_layout[_describe_layout(layout, self._options)].append(layout.source.name)
        return [Note(f"{format_list(files, 3)}: {description}.") for description, files in files_by_layout.items()]

    def _file_notes(self) -> list[Note]:
        notes = list[Note]()
        for layout, index in zip(self.layouts, self._indexes, strict=True):
            notes += [*layout.notes, *index.notes]
        more = len(notes) - _MAX_FILE_NOTES
        if more > 0:
            notes[_MAX_FILE_NOTES:] = [Note(f"There are {more:,} more such notes on other files.", warning=True)]
        return notes


def _cells_by_column(chunks: _SampledChunks, column_names: Sequence[str]) -> dict[str, pa.Array]:
    """Each column's cells from all the chunks, in order. They are empty where a file lacks the column."""
    pieces = {name: [NO_TEXT] for name in column_names}
    for file, chunk in chunks:
        cells = chunk.cells([file.positions.get(name, -1) for name in column_names])
        rows = len(chunk.kept)
        for number, name in enumerate(column_names):
            pieces[name].append(cells.slice(number * rows, rows))
    return {name: pa.concat_arrays(arrays) for name, arrays in pieces.items()}


def _as_scalar(column: ColumnFormat) -> ColumnFormat:
    """A CSV's cell is one value, even if the model was trained on lists in that column."""
    if column.is_list or column.shape:
        return replace(column, is_list=False, shape=())
    return column


def _different_columns(lacking: CsvLayout, columns: Sequence[str], having: CsvLayout) -> DataError:
    return DataError(
        f"{lacking.source.name} has no column {format_list(map(repr, columns))}, which {having.source.name} has. "
        "Add it to the file, or to data.drop."
    )


def _describe_layout(layout: CsvLayout, options: ReadOptions) -> str:
    """A file's compression, encoding, dialect and header, in words."""
    source = layout.source
    details = []
    if source.compression != "none":
        details.append(source.compression)
    if not source.sheet:  # The encoding and dialect of a sheet's copy are Rowmill's own.
        encoding = source.encoding
        if not options.encoding and not encoding.startswith("utf"):
            encoding += " (a guess, which data.encoding overrules)"
        details += [encoding, str(layout.dialect)]
    if layout.header:
        details.append("with a header")
    else:
        details.append("no header (columns are col0, col1, …)")
    return ", ".join(details)
