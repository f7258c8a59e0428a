"""Opens CSV files as one table: their layouts, their columns aligned by name, their byte ranges, and their types."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from ...records.features import ColumnFormat, Feature
from ...records.rows import NO_TEXT, Rows
from ...system.errors import ConfigError, DataError, NoRowsError
from ...system.events import Note
from ...system.wording import format_list
from ...workers.tasks import Workers
from .. import names
from ..options import DATE_ORDERS, ReadOptions
from ..sources import SourceFile
from ..table import FileRange, ReadFindings, TableNeeds, TableReader, count_shards, split_evenly
from . import ranges
from .footer import find_footer
from .layout import CsvLayout, read_layout
from .ranges import RecordPosition, ScanTask
from .reader import AlignedFile, CsvReader, TokenizedChunk, read_chunks
from .type_inference import CellSample, infer_columns

_SAMPLE_PLACES, _SAMPLE_BYTES, _TAIL_BYTES = 32, 1 << 17, 1 << 16
_USUAL_PIECES, _LEAST_PIECE, _MOST_PIECE = 256, 1 << 22, 1 << 25


@dataclass
class _Ranges:
    """One file's record boundaries, by the offset that was asked for."""

    places: dict[int, RecordPosition]
    end: RecordPosition
    has_unsound_bytes: bool
    notes: list[Note]

    def span(self, file: int, start: int, end: int) -> FileRange:
        return self.between(file, self.places[start], self.places[end])

    def between(self, file: int, first: RecordPosition, last: RecordPosition) -> FileRange:
        return FileRange(file, min(first.offset, self.end.offset), min(last.offset, self.end.offset), first.line)


class CsvTable:
    reader: TableReader
    columns: list[ColumnFormat]
    shards: list[list[list[FileRange]]]
    dropped: Collection[str] = ()

    def __init__(
        self, groups: Sequence[Sequence[SourceFile]], options: ReadOptions, needs: TableNeeds, workers: Workers
    ) -> None:
        self._options, self._needs, self._workers = options, needs, workers
        self._notes: list[Note] = []
        self._lay_out(groups)
        self._align()
        self._take_sample()
        self._infer()
        self._cut_by_rows()
        self._first_types = {column.name: column.type for column in self.columns}

    @property
    def row_count(self) -> int:
        return sum(file.end.row for file in self._ranges)

    def _lay_out(self, groups: Sequence[Sequence[SourceFile]]) -> None:
        self.layouts: list[CsvLayout] = []
        members = self._members = list[list[int]]()
        for group in groups:
            members.append([])
            for source in group:
                if layout := read_layout(source, self._options, self._needs):
                    members[-1].append(len(self.layouts))
                    self.layouts.append(layout)
                else:
                    self._notes.append(Note(f"{source.name} is empty.", warning=True))
        if not self.layouts:
            raise NoRowsError(f"{groups[0][0].name} is empty: the file has no rows. Check the export that wrote it.")
        self.sources = [layout.source for layout in self.layouts]
        bodies = [(at, layout.start, layout.source.size) for at, layout in enumerate(self.layouts)]
        size = sum(end - start for _, start, end in bodies)
        self.has_seen_all = self._is_small = size <= _SAMPLE_PLACES * _SAMPLE_BYTES
        tails = [(at, max(start, end - _TAIL_BYTES), end) for at, start, end in bodies]
        samples = (
            bodies if self.has_seen_all else [*(part[0] for part in split_evenly(bodies, _SAMPLE_PLACES)), tails[-1]]
        )
        piece = min(max(size // _USUAL_PIECES, _LEAST_PIECE), _MOST_PIECE)
        cuts: list[set[int]] = [{*range(start, end, piece), start, end} for _, start, end in bodies]
        for at, start, end in itertools.chain(samples, tails):
            cuts[at] |= {start, end}
        found = self._ranges = self._scan([sorted(offsets) for offsets in cuts])
        self._whole_files = [found[at].span(at, start, end) for at, start, end in bodies]
        self._sample_spans = [found[cut[0]].span(*cut) for cut in samples]

    def _scan(self, cuts: list[list[int]]) -> list[_Ranges]:
        """Finds the record at each cut."""
        pieces = [
            [ScanTask(file.source, file.dialect, *ends, ends[0] == file.start) for ends in itertools.pairwise(own)]
            for file, own in zip(self.layouts, cuts, strict=True)
        ]
        flat = list(itertools.chain(*pieces))
        scanned = iter(self._workers.survey("Scanning", ranges.scan, flat, [piece.end - piece.start for piece in flat]))
        found = []
        for at, (layout, offsets) in enumerate(zip(self.layouts, cuts, strict=True)):
            source, scans = layout.source, list(itertools.islice(scanned, len(pieces[at])))
            places = ranges.chain_scans(scans, layout.line, source.size)
            near_end = [place for place in places if place.offset <= max(layout.start, source.size - _TAIL_BYTES // 2)]
            end, notes = find_footer(layout, near_end[-1].offset, near_end[-1].line, self._options, self._needs)
            has_unsound_bytes = any(scan.has_unsound_bytes for scan in scans)
            footer = (
                [ranges.scan(ScanTask(source, layout.dialect, end, source.size, True))] if end < source.size else []
            )
            last = RecordPosition(end, 0, places[-1].row - ranges.chain_scans(footer, 0, 0)[-1].row)
            found.append(_Ranges(dict(zip(offsets, places, strict=True)), last, has_unsound_bytes, notes))
        return found

    def _cut_by_rows(self) -> None:
        """Cuts each group into shards, as the other formats would cut the same rows."""
        found, cuts = self._ranges, []
        for own in self._members:
            whole = [self._whole_files[at] for at in own if self._whole_files[at].size]
            head = (batch for span in whole for batch in self.reader.read(span, ReadFindings(lambda bad: None)))
            rows, size = sum(found[at].end.row for at in own), sum(span.size for span in whole)
            count = count_shards(head, self.reader.slots, rows, size, self._needs)
            cuts.append(split_evenly([(at, 0, found[at].end.row) for at in own], count))
        known = [list(one.places.values()) for one in found]
        starts = [(at, row) for shard in itertools.chain(*cuts) for at, row, _ in shard if row]
        tasks = []
        for at, row in starts:
            before = known[at][bisect.bisect_left(known[at], row, key=lambda place: place.row) - 1]
            tasks.append((self.sources[at], self.layouts[at].dialect, before, row))
        places = {(at, 0): own[0] for at, own in enumerate(known)}
        places |= {(at, one.end.row): one.end for at, one in enumerate(found)}
        sizes = [row - before.row for *_, before, row in tasks]
        places.update(zip(starts, self._workers.survey("Cutting", ranges.find_row, tasks, sizes, "rows"), strict=True))
        self.shards = [
            [[found[at].between(at, places[at, start], places[at, end]) for at, start, end in shard] for shard in group]
            for group in cuts
        ]

    def _align(self) -> None:
        first, trained, stated = self.layouts[0], self._needs.trained, self._options.columns
        if trained is None:
            drop = self._options.drop
            if self._needs.shares_options:
                drop = [name for name in drop if names.find(name, first.names)]
                stated = {name: given for name, given in stated.items() if names.find(name, first.names)}
            anywhere = dict.fromkeys(name for layout in self.layouts for name in layout.names)
            self.dropped = dropped = {
                names.find(name, first.names) or names.require(name, anywhere, "data.drop") for name in drop
            }
            self._names, self._unnamed = [name for name in first.names if name not in dropped], first.unnamed
            if not self._names:
                raise ConfigError("data.drop lists every column. Keep at least one.")
            own = {names.require(name, first.names, "data.columns"): given for name, given in stated.items()}
        else:
            had = [self._names_in(layout) for layout in self.layouts]
            sought = {name: self._needs.aliases.get(name, name) for name in self._needs.optional}
            lacked = [name for name in sought if not any(names.find(sought[name], own) for own in had)]
            lacked = lacked if len(lacked) < len(trained) else []  # With nothing to read, all are asked for.
            self._names, self._unnamed = [name for name in trained if name not in lacked], frozenset()
            own = {names.find(name, trained) or name: given for name, given in stated.items()}
        self._options = self._options.model_copy(update={"columns": own})
        self._files = [
            AlignedFile(layout, self._positions(layout), found.has_unsound_bytes, trained is not None)
            for layout, found in zip(self.layouts, self._ranges, strict=True)
        ]

    def _positions(self, layout: CsvLayout) -> dict[str, int]:
        """Where the table's columns are in one file. Below a header, unnamed columns may come and go."""
        first, file, aliases = self.layouts[0].source.name, layout.source.name, self._needs.aliases
        places = {name: at for at, name in enumerate(self._names_in(layout))}
        matched = {name: found for name in self._names if (found := names.find(aliases.get(name, name), places))}
        absent = [name for name in self._names if name not in matched and not (layout.header and name in self._unnamed)]
        known = {*matched.values(), *(names.find(name, places) for name in self._options.drop)}
        extra = [name for name in layout.names if name not in known and not (layout.header and name in layout.unnamed)]
        if self._needs.trained is None:
            for lacks, lacked, has in ((file, absent, first), (first, extra, file)):
                if lacked:
                    fault = f"{lacks} has no column {format_list(map(repr, lacked))}, which {has} has"
                    raise DataError(f"{fault}. Add it to the file, or to data.drop.")
        elif absent:
            if absent[0] in aliases:
                names.require(aliases[absent[0]], places, f"--keep, in {file}")
            fault = f"{file} has no column {format_list(map(repr, absent))}, which the model needs"
            raise DataError(f"{fault}. Add it to the file.")
        return {name: places[match] for name, match in matched.items()}

    def _names_in(self, layout: CsvLayout) -> Sequence[str]:
        """A file to predict for may lack the label, and with no header the columns after it then move up by one."""
        labels = [label for label in self._needs.labels if re.fullmatch(r"col\d+", label)]
        width, trained = len(layout.names), self._needs.trained or {}
        if not layout.header and any(f"col{width + at}" in trained for at in range(len(labels))):
            return [name for at in range(width + len(labels)) if (name := f"col{at}") not in labels]
        return layout.names

    def _sampled(
        self, aligned: Sequence[AlignedFile]
    ) -> tuple[list[tuple[AlignedFile, TokenizedChunk]], dict[str, pa.Array]]:
        """The sample's chunks, and its cells by column."""
        found, parts = [], {name: [NO_TEXT] for name in self._names}
        for span in self._sample_spans:
            file, size = aligned[span.file], max(span.size, 1) if self._is_small else _SAMPLE_BYTES
            if isinstance(chunk := next(read_chunks(file, span, size, {}), None), TokenizedChunk):
                found.append((file, chunk))
                cells, count = chunk.cells([file.positions.get(name, -1) for name in self._names]), len(chunk.kept)
                for at, name in enumerate(self._names):
                    parts[name].append(cells.slice(at * count, count))
        return found, {name: pa.concat_arrays(own) for name, own in parts.items()}

    def _with_padding(self) -> dict[str, pa.Array]:
        """The sample's cells with the spaces around them, unless those only set off the separators."""
        first = self.layouts[0]
        lead = first.source.read(first.start, 4096).partition(first.dialect.delimiter.encode())[0]
        is_set_off = first.dialect.delimiter == "|" or (lead.endswith(b" ") and not lead.startswith(b" "))
        if is_set_off or not any(layout.dialect.skip_spaces for layout in self.layouts):
            return self._cells
        layouts = [replace(layout, dialect=replace(layout.dialect, skip_spaces=False)) for layout in self.layouts]
        return self._sampled([replace(file, layout=own) for file, own in zip(self._files, layouts, strict=True)])[1]

    def _take_sample(self) -> None:
        self._chunks, self._cells = self._sampled(self._files)
        if self.has_seen_all and not any(len(chunk.kept) or chunk.bad for _, chunk in self._chunks):
            file_name = self.sources[0].name
            raise NoRowsError(f"{file_name}: the file has no rows, only a header. Check the export that wrote it.")

    def _other_cells(self) -> Iterator[pa.BinaryArray]:
        """The sample's columns that the model does not take. They too show how the file writes numbers."""
        for file, chunk in self._chunks[:1] if self._needs.trained else ():
            for at in set(range(len(file.layout.names))) - set(file.positions.values()):
                yield chunk.cells([at])

    def _infer(self, settled: frozenset[str] = frozenset()) -> None:
        first = self.layouts[0]
        delimiter = first.dialect.delimiter if len(first.names) > 1 or not self._needs.trained else ""
        padded = cache(self._with_padding)

        def as_written(name: str) -> pa.BinaryArray:
            return padded()[name]

        sample = CellSample(
            self._cells,
            first.source.name,
            delimiter,
            self.has_seen_all,
            self._other_cells,
            as_written,
            self._needs.is_part,
        )
        unused = frozenset(filter(None, (names.find(name, self._cells) for name in self._needs.unused)))
        columns, self._type_notes = infer_columns(sample, self._options, unused, self._needs.trained or {})
        self._refuse_mixed_marks(columns, sample)
        self.columns = [replace(column, settled=True) if column.name in settled else column for column in columns]
        # With no header, an empty column between others keeps its place.
        last = max((at for at, column in enumerate(self.columns) if column.type != "empty"), default=-1)
        self._hidden = [
            column.name
            for at, column in enumerate(self.columns)
            if column.type == "empty" and column.name in self._unnamed and (first.header or at > last)
        ]
        kept = [self._feature(at, column) for at, column in enumerate(self.columns) if column.name not in self._hidden]
        if not kept:
            raise DataError(f"{sample.file}: no column has a name or a value. Check data.delimiter and data.header.")
        self._reader = self.reader = CsvReader(self._files, self.columns, kept, self._options.chunk_bytes)

    def _refuse_mixed_marks(self, columns: Sequence[ColumnFormat], sample: CellSample) -> None:
        """A column has one decimal mark, and files with different delimiters may each have their own."""
        sampled = {file.layout.dialect.delimiter: file.layout.source.name for file, _ in self._chunks}
        marks = {column.name: column.decimal for column in columns if column.type in ("integer", "float")}
        for delimiter, file in sampled.items() if len(sampled) > 1 else ():
            own = [(one, chunk) for one, chunk in self._chunks if one.layout.dialect.delimiter == delimiter]
            cells = {
                name: pa.concat_arrays([chunk.cells([one.positions.get(name, -1)]) for one, chunk in own])
                for name in marks
            }
            alone = replace(sample, cells=cells, delimiter=delimiter, others=tuple)
            for column in infer_columns(alone, self._options, frozenset(cells), {})[0]:
                is_marked = pc.any(pc.match_substring_regex(cells[column.name], r"\d[.,]\d")).as_py()
                if is_marked and column.type in ("integer", "float") and column.decimal != marks[column.name]:
                    raise DataError(
                        f"{file} has {column.decimal!r} as the decimal mark of {column.name!r}, and the other files "
                        "do not. Save them all alike, or set data.decimal."
                    )

    def _feature(self, at: int, column: ColumnFormat) -> Feature:
        unnamed_first = at == 0 and column.name in self._unnamed and bool(self.layouts[0].header)
        named_by_pandas = re.fullmatch(r"Unnamed: 0(\.\d+)?", column.name)
        is_index = named_by_pandas or (unnamed_first and column.type in ("integer", "text"))
        kind = "float" if column.type == "empty" else column.type
        return Feature(column.name, kind, unused="a row index" if is_index else "")

    def reconsider(self, evidence: dict[str, list[bytes]]) -> bool:
        before = {column.name: column for column in self.columns}
        if not evidence and (self._needs.is_part or all(len(column.orders) == 1 for column in self.columns)):
            return False
        for name, cells in evidence.items():
            self._cells[name] = pa.concat_arrays([self._cells[name], pa.array(cells, pa.binary())])
        self.has_seen_all = True
        settled = frozenset(name for name, column in before.items() if column.settled)
        self._infer(settled)
        if unmoved := {column.name for column in self.columns if column == before[column.name]} & evidence.keys():
            self._infer(settled | unmoved)
        return True

    def sample(self) -> list[tuple[Rows, int]]:
        findings = ReadFindings(reject=lambda bad: None)
        return [(self._reader.typed(file, part, findings), int(part.records.starts[-1])) for file, part in self._chunks]

    def notes(self) -> list[Note]:
        forms = defaultdict(list)
        for layout in self.layouts:
            source = layout.source
            header = "with a header" if layout.header else "no header (columns are col0, col1, …)"
            packed = "" if source.compression == "none" else f"{source.compression}, "
            is_guess = not (self._options.encoding or source.encoding.startswith("utf"))
            encoding = source.encoding + " (a guess, which data.encoding overrules)" * is_guess
            forms[f"{packed}{encoding}, {layout.dialect}, {header}"].append(source.name)
        notes = [Note(f"{format_list(found, 3)}: {form}.") for form, found in forms.items()] + self._notes
        ends = zip(self.layouts, self._ranges, strict=True)
        of_files = [note for file, found in ends for note in (*file.notes, *found.notes)]
        notes += of_files[:10]
        if len(of_files) > 10:
            notes.append(Note(f"There are {len(of_files) - 10:,} more such notes on other files.", warning=True))
        kinds = defaultdict(list)
        for column in self.columns:
            kind = "empty and unnamed, so left out" if column.name in self._hidden else _described(column)
            kinds[kind].append(column.name)
        notes += [Note(f"{kind}: {format_list(found)}") for kind, found in kinds.items()]
        for column in self.columns:
            if (earlier := self._first_types[column.name]) not in (column.type, "empty"):
                notes.append(Note(f"{column.name!r} was {earlier} in the sample; later rows made it {column.type}."))
        return notes + self._type_notes


def _described(column: ColumnFormat) -> str:
    details = [
        *(["decimal comma"] if column.decimal == "," else []),
        *([f"in {column.unit}"] if column.unit else []),
        *([" or ".join(DATE_ORDERS[order] for order in column.orders)] if column.orders[0] else []),
    ]
    return column.type + (f" ({', '.join(details)})" if details else "")
