"""Opens CSV files as one table: their layouts, their columns aligned by name, their types, and their shards."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows
from ...system.errors import DataError, NoRowsError
from ...system.events import Note
from ...system.wording import format_list
from ...workers.tasks import Workers
from .. import names, unification
from ..options import ReadOptions
from ..sources import SourceFile
from ..table import ReadFindings, TableNeeds, TableReader, count_shards, split_evenly
from .alignment import CsvAlignment
from .chunks import AlignedFile, TokenizedChunk, read_chunks
from .file_index import CsvIndex, Extent, bodies_of, tail_of
from .layout import CsvLayout, read_layout
from .literals import matching
from .reader import CsvReader
from .sheets import with_sheet_types
from .type_inference.columns import CellSample, infer_columns

# Types are inferred from this many places, spread evenly so that a sorted table shows all its kinds of values.
_SAMPLE_PLACES = 32
# The bytes read at each place. A table that is no larger than all the places together is read whole.
_SAMPLE_BYTES = 1 << 17
# Beyond this many, notes about single files are only counted.
_MAX_FILE_NOTES = 10


class CsvTable:
    """A `Table` of CSV files. Each of `groups` is a list of files whose rows are sharded together."""

    reader: TableReader
    columns: list[ColumnFormat]
    has_seen_all: bool  # Whether the types rest on every row, and not only on a sample.

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self._needs = needs
        self._notes: list[Note] = []
        file_groups = self._read_layouts(groups, options)
        self.sources = [layout.source for layout in self.layouts]

        bodies = bodies_of(self.layouts)
        self._is_small = sum(end - start for _, start, end in bodies) <= _SAMPLE_PLACES * _SAMPLE_BYTES
        self.has_seen_all = self._is_small
        sampled = bodies
        if not self._is_small:
            sampled = [extents[0] for extents in split_evenly(bodies, _SAMPLE_PLACES)] + [tail_of(bodies[-1])]
        self._index = CsvIndex(self.layouts, file_groups, sampled, options, needs, workers)
        self._sample_ranges = list(map(self._index.byte_range, sampled))
        self.row_count = sum(file.end.row for file in self._index.files)

        self._alignment = CsvAlignment(self.layouts, options, needs)
        self._options = self._alignment.options
        self.dropped = self._alignment.dropped
        self._files = [self._alignment.align(index.layout, index.has_invalid_utf8) for index in self._index.files]

        self._take_sample()
        self._sheet_notes: list[Note] = []
        if needs.trained is None:
            self._options, self._sheet_notes = with_sheet_types(self._options, self._files, self._sample.cells)
        self._infer()
        self._sampled_types = {column.name: column.type for column in self.columns}
        self.shards = self._index.cut_shards(self._count_shards)

    def _read_layouts(self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions) -> list[slice]:
        """Sets `layouts`, and returns each group's part of them. An empty file is left out, with a warning."""
        self.layouts: list[CsvLayout] = []
        file_groups = []
        for group in groups:
            first = len(self.layouts)
            for source in group:
                layout = read_layout(source, options, self._needs)
                if layout:
                    self.layouts.append(layout)
                else:
                    self._notes.append(Note(f"{source.name} is empty.", warning=True))
            file_groups.append(slice(first, len(self.layouts)))
        if not self.layouts:
            raise NoRowsError(f"{groups[0][0].name} is empty: the file has no rows. Check the export that wrote it.")
        return file_groups

    def _take_sample(self) -> None:
        self._chunks = self._read_sample(self._files)
        if self._is_small and not any(len(chunk.kept) or chunk.bad for chunk in self._chunks):
            file_name = self.sources[0].name
            raise NoRowsError(f"{file_name}: the file has no rows, only a header. Check the export that wrote it.")
        self._sample = CellSample(
            _cells_by_column(self._chunks, self._alignment.names),
            format_list((source.name for source in self.sources), 3),
            self.layouts[0].dialect.delimiter,
            is_whole=self._is_small,
            is_part=self._needs.is_part,
            others=self._unread_cells,
            with_padding=cache(self._padded_cells),
        )
        if self._needs.trained and len(self.layouts[0].names) <= 1:  # A file with one column shows no delimiter.
            self._sample = replace(self._sample, delimiter="")
        if not self._is_small:
            self._sample = replace(self._sample, table_rows=self.row_count)

    def _read_sample(self, files: Sequence[AlignedFile]) -> list[TokenizedChunk]:
        """Tokenizes the first chunk of each sampled range. In a small table that chunk is the whole file."""
        chunks = []
        for sample_range in self._sample_ranges:
            chunk_bytes = _SAMPLE_BYTES
            if self._is_small:
                chunk_bytes = sample_range.size
            chunks.append(next(read_chunks(files[sample_range.file], sample_range, chunk_bytes, {}), None))
        return [chunk for chunk in chunks if isinstance(chunk, TokenizedChunk)]

    def _padded_cells(self) -> dict[str, pa.Array]:
        """The sample's cells with the spaces around them. Empty if there are none, or they set off the delimiters."""
        first = self.layouts[0]
        delimiter = first.dialect.delimiter
        first_cell = first.source.read(first.start, 4096).partition(delimiter.encode())[0]
        is_set_off = delimiter == "|" or (first_cell.endswith(b" ") and not first_cell.startswith(b" "))
        if is_set_off or not any(layout.dialect.skip_spaces for layout in self.layouts):
            return {}
        files = []
        for file in self._files:
            dialect = replace(file.layout.dialect, skip_spaces=False)
            files.append(replace(file, layout=replace(file.layout, dialect=dialect)))
        return _cells_by_column(self._read_sample(files), self._alignment.names)

    def _unread_cells(self) -> Iterator[pa.BinaryArray]:
        """In a prediction, the columns that the model does not take. They too show how the file writes numbers."""
        if self._needs.trained and self._chunks:
            chunk = self._chunks[0]
            for position in set(range(len(chunk.file.layout.names))) - set(chunk.file.positions.values()):
                yield chunk.cells([position])

    def _infer(self, settled: Collection[str] = ()) -> list[ColumnFormat]:
        """Sets and returns `columns`, and makes the reader for them. The `settled` ones may not widen again."""
        trained = self._needs.trained or {}
        all_names = [*self._alignment.names, *self._alignment.keys]
        unused = frozenset(names.find(name, all_names) or name for name in self._needs.unused)
        columns, self._inference_notes = infer_columns(self._sample, self._options, unused, trained)
        self._refuse_mixed_decimal_marks(columns)
        columns = unification.mark_settled(columns, settled)

        # The keys are inferred from all their values. A program wrote those, whatever the files' dialect.
        cells = {key: pa.array([file.keys[key] for file in self._files], pa.binary()) for key in self._alignment.keys}
        key_sample = CellSample(cells, self._sample.file, is_part=self._needs.is_part)
        keys, notes = infer_columns(key_sample, self._options.model_copy(update={"decimal": None}), unused, trained)
        if keys:
            self._inference_notes += [Note(f"Columns from the names of folders: {format_list(cells)}."), *notes]

        features = self._features(columns) + list(map(unification.feature_for, keys))
        if not features:
            raise DataError(
                f"{self._sample.file}: no column has a name or a value. Check data.delimiter and data.header."
            )
        self.reader = self._reader = CsvReader(self._files, columns, keys, features, self._options.chunk_bytes)
        self.columns = [*columns, *keys]
        return self.columns

    def _features(self, columns: Sequence[ColumnFormat]) -> list[Feature]:
        """Leaves out the columns with neither a name nor a value. With no header, one before others keeps its place.

        A first column that the header leaves unnamed is a row index, as pandas and R write it.
        """
        has_header = bool(self.layouts[0].header)
        features: list[Feature] = []
        for column in reversed(columns):
            is_unnamed = column.name in self._alignment.unnamed
            if is_unnamed and column.type == "empty" and (has_header or not features):
                continue
            is_row_index = has_header and is_unnamed and column is columns[0] and column.type in ("integer", "text")
            features.append(unification.feature_for(column, is_row_index))
        return features[::-1]

    def _refuse_mixed_decimal_marks(self, columns: Sequence[ColumnFormat]) -> None:
        """A column has one decimal mark, but files with different delimiters may each have their own."""
        chunks_by_delimiter = defaultdict(list)
        for chunk in self._chunks:
            chunks_by_delimiter[chunk.file.layout.dialect.delimiter].append(chunk)
        if len(chunks_by_delimiter) < 2:
            return
        marks = {column.name: column.decimal for column in columns if column.type in ("integer", "float")}
        for delimiter, chunks in chunks_by_delimiter.items():
            cells = _cells_by_column(chunks, list(marks))
            for column in infer_columns(CellSample(cells, "", delimiter), self._options, frozenset(cells), {})[0]:
                has_mark = matching(cells[column.name], r"\d[.,]\d").any()
                if has_mark and column.type in ("integer", "float") and column.decimal != marks[column.name]:
                    raise DataError(
                        f"{chunks[-1].file.layout.source.name} has {column.decimal!r} as the decimal mark of "
                        f"{column.name!r}, and the other files do not. Save them all alike, or set data.decimal."
                    )

    def _count_shards(self, bodies: Sequence[Extent], row_count: int) -> int:
        ranges = list(map(self._index.byte_range, bodies))
        batches = (rows for body in ranges for rows in self.reader.read(body, ReadFindings(lambda bad: None)))
        return count_shards(batches, self.reader.slots, row_count, sum(body.size for body in ranges), self._needs)

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        """Infers again with the cells that did not fit in a full pass. Returns whether to read the rows again."""
        if not unification.must_reinfer(self.columns, evidence, self._needs):
            return False
        misfits = dict(self._sample.misfits)
        for name, cells in evidence.items():
            misfits[name] = misfits.get(name, []) + cells
        self._sample = replace(self._sample, misfits=misfits, is_whole=True)
        self.has_seen_all = True
        unification.reinfer(self.columns, evidence, self._infer)
        return True

    def sample(self) -> list[tuple[Rows, int]]:
        """The sampled rows in batches, each with the bytes of input that it came from."""
        findings = ReadFindings(reject=lambda bad: None)
        return [(self._reader.parse(chunk, findings), int(chunk.records.starts[-1])) for chunk in self._chunks]

    def notes(self) -> list[Note]:
        """What was detected: the files' layouts, anything odd in single files, and the columns' types."""
        files_by_layout = defaultdict(list)
        for layout in self.layouts:
            files_by_layout[_describe_layout(layout, self._options)].append(layout.source.name)
        notes = [Note(f"{format_list(files, 3)}: {description}.") for description, files in files_by_layout.items()]

        file_notes = [note for index in self._index.files for note in (*index.layout.notes, *index.notes)]
        notes += self._notes + file_notes[:_MAX_FILE_NOTES]
        more = len(file_notes) - _MAX_FILE_NOTES
        if more > 0:
            notes.append(Note(f"There are {more:,} more such notes on other files.", warning=True))

        left_out = self._sampled_types.keys() - self._reader.slots.by_name.keys()
        notes += unification.type_notes(self.columns, left_out)
        for column in self.columns:
            sampled = self._sampled_types[column.name]
            if sampled not in (column.type, "empty"):
                notes.append(Note(f"{column.name!r} was {sampled} in the sample; later rows made it {column.type}."))
        return notes + self._sheet_notes + self._inference_notes


def _cells_by_column(chunks: Sequence[TokenizedChunk], column_names: Sequence[str]) -> dict[str, pa.Array]:
    """Each column's cells from all the chunks, in order."""
    pieces = {name: [NO_TEXT] for name in column_names}
    for chunk in chunks:
        cells = chunk.columns(column_names)
        rows = len(chunk.kept)
        for number, name in enumerate(column_names):
            pieces[name].append(cells.slice(number * rows, rows))
    return {name: pa.concat_arrays(arrays) for name, arrays in pieces.items()}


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
