"""An index of where records start in each of a table's CSV files, and the byte ranges of shards that follow from it."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...records.kernels import readonly_view
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted
from ...workers.tasks import Workers
from ..options import MAX_ROW_BYTES, ReadOptions
from ..table import FileRange, TableNeeds
from . import ranges
from .edges import quote_rows, read_edge_rows
from .footer import FooterSearch
from .grammar import EMPTY, tokenize
from .layout import CsvLayout
from .ranges import RecordPosition, ScanResult, ScanTask

# A file's index, a start and an end: in bytes or in rows, as `split_evenly` takes and gives them.
Extent = tuple[int, int, int]

# The end of a file in which a footer is looked for.
_TAIL_BYTES = 1 << 16
# A table is scanned in about this many tasks, whose size stays within the next two limits.
_SCAN_TASKS = 256
_MIN_SCAN_BYTES = 1 << 22
_MAX_SCAN_BYTES = 1 << 25
# With `TableNeeds.skims`, a table larger than the first of these has only so many bytes of each piece scanned.
_MIN_SKIMMED_BYTES = 1 << 28
_SKIM_BYTES = 1 << 16


@dataclass
class CsvFileIndex:
    """Some of one file's record boundaries."""

    file: int  # Its index in the table.
    positions: dict[int, RecordPosition]  # For each byte offset that was scanned, the first record at or after it.
    end: RecordPosition  # Where the footer starts. Its `row` is the file's number of rows.
    has_invalid_utf8: bool
    notes: list[Note]  # About the footer.

    def byte_range(self, start: int, end: int) -> FileRange:
        """The records that start between two scanned offsets."""
        return self.between(self.positions[start], self.positions[end])

    def between(self, first: RecordPosition, last: RecordPosition) -> FileRange:
        """The records from `first` up to `last`, without any of the footer."""
        return FileRange(self.file, min(first.offset, self.end.offset), min(last.offset, self.end.offset), first.line)

    def position_before(self, row: int) -> RecordPosition:
        """The last known boundary before a row."""
        known = list(self.positions.values())
        return known[bisect.bisect_left(known, row, key=lambda position: position.row) - 1]


def tail_of(body: Extent) -> Extent:
    """The last bytes of a file's body, which `index_files` always scans."""
    file, start, end = body
    return file, max(start, end - _TAIL_BYTES), end


def index_files(
    layouts: Sequence[CsvLayout], wanted: Iterable[Extent], options: ReadOptions, needs: TableNeeds, workers: Workers
) -> list[CsvFileIndex]:
    """Scans every file once. Its index has the start and end of its body, and both ends of each `wanted` byte range."""
    offsets = _scan_offsets(layouts, wanted)
    tasks = []
    for layout, file_offsets in zip(layouts, offsets, strict=True):
        for start, end in itertools.pairwise(file_offsets):
            tasks.append(ScanTask(layout.source, layout.dialect, start, end, start == layout.start))
    skimmed = None
    if is_skimmed(layouts, needs):
        skimmed = _skim(tasks, workers)
    results = iter(skimmed or _scan(tasks, workers))
    indexes = []
    for file, layout in enumerate(layouts):
        scans = list(itertools.islice(results, len(offsets[file]) - 1))
        indexes.append(_index_file(file, layout, offsets[file], scans, options, needs))
    return indexes


def is_skimmed(layouts: Sequence[CsvLayout], needs: TableNeeds) -> bool:
    """Whether the index may have only estimates of the rows and lines before each boundary."""
    return needs.skims and sum(layout.source.size for layout in layouts) > _MIN_SKIMMED_BYTES


def _scan(tasks: Sequence[ScanTask], workers: Workers) -> list[ScanResult]:
    return workers.collect("Scanning", ranges.scan, tasks, [task.end - task.start for task in tasks])


def _skim(tasks: Sequence[ScanTask], workers: Workers) -> list[ScanResult] | None:
    """Each piece's result, scaled up from that of its start. None unless every line there is one row."""
    heads = [replace(task, end=min(task.end, task.start + _SKIM_BYTES)) for task in tasks]
    results = []
    for task, head, scan in zip(tasks, heads, _scan(heads, workers), strict=True):
        if head.end < task.end:
            if not scan.lines or scan.rows[0] != scan.lines:
                return None
            lines = scan.lines * (task.end - task.start) // _SKIM_BYTES
            scan = replace(scan, lines=lines, rows=(lines, lines))
        results.append(scan)
    return results


def _scan_offsets(layouts: Sequence[CsvLayout], wanted: Iterable[Extent]) -> list[list[int]]:
    """For each file, the sorted byte offsets at which one scan task ends and the next starts."""
    bodies = [(file, layout.start, layout.source.size) for file, layout in enumerate(layouts)]
    total_bytes = sum(end - start for _, start, end in bodies)
    step = min(max(total_bytes // _SCAN_TASKS, _MIN_SCAN_BYTES), _MAX_SCAN_BYTES)
    offsets = [{*range(start, end, step), start, end} for _, start, end in bodies]
    for file, start, end in itertools.chain(wanted, map(tail_of, bodies)):
        offsets[file] |= {start, end}
    return [sorted(file_offsets) for file_offsets in offsets]


def _index_file(
    file: int, layout: CsvLayout, offsets: list[int], scans: list[ScanResult], options: ReadOptions, needs: TableNeeds
) -> CsvFileIndex:
    """Joins the scans of the ranges between `offsets`, and finds the file's footer."""
    source = layout.source
    positions = ranges.chain_scans(scans, layout.line, source.size)
    latest_start = max(layout.start, source.size - _TAIL_BYTES // 2)
    tail = [position for position in positions if position.offset <= latest_start][-1]
    footer_start, notes = _find_footer(layout, tail, options, needs)
    rows = positions[-1].row
    if footer_start < source.size:
        footer = ranges.scan(ScanTask(source, layout.dialect, footer_start, source.size, True))
        rows -= ranges.chain_scans([footer], 0, 0)[-1].row
    by_offset = dict(zip(offsets, positions, strict=True))
    has_invalid_utf8 = any(scan.has_invalid_utf8 for scan in scans)
    return CsvFileIndex(file, by_offset, RecordPosition(footer_start, 0, rows), has_invalid_utf8, notes)


def _find_footer(
    layout: CsvLayout, start: RecordPosition, options: ReadOptions, needs: TableNeeds
) -> tuple[int, list[Note]]:
    """The offset at which the table's rows end, somewhere below `start`, and a note on any rows below that."""
    source = layout.source
    if source.size - start.offset > 2 * MAX_ROW_BYTES or options.skip_footer == 0:
        return source.size, []
    tail = source.read(start.offset)
    records = tokenize(readonly_view(tail), layout.dialect, True)
    rows = read_edge_rows(records, reversed(range(len(records))), start.line, layout.body.width, options.missing)[::-1]
    has_all_rows = bool(rows) and start.offset == layout.start and (records.statuses[: rows[0].index] == EMPTY).all()
    rows = [row for row in rows if tail[records.starts[row.index]] != ord("#") or not layout.is_comment(row)]
    footer = []
    if options.skip_footer:
        if options.skip_footer > len(rows):
            raise DataError(f"{source.name}: data.skip_footer is larger than the last {len(rows)} rows. Lower it.")
        footer = rows[-options.skip_footer :]
    elif len(layout.names) > 1:
        footer = FooterSearch(rows, has_all_rows, layout, needs).find(options.max_bad_rows > 0)
    if not footer:
        return source.size, []
    text = f"skipped {counted(len(footer), 'row')} below the table: {quote_rows(footer)} (data.skip_footer)."
    lacks_predictions = needs.trained is not None
    note = Note(f"{source.where(footer[0].line)}: {text}", warning=lacks_predictions)
    return start.offset + int(records.starts[footer[0].index]), [note]


def locate_rows(
    extents: Sequence[Extent], layouts: Sequence[CsvLayout], indexes: Sequence[CsvFileIndex], workers: Workers
) -> dict[Extent, FileRange]:
    """The bytes of each range of rows. Each range must end where another starts, or at the end of its file."""
    positions = {}
    for index in indexes:
        positions[index.file, 0] = next(iter(index.positions.values()))
        positions[index.file, index.end.row] = index.end
    inner_starts = [(file, row) for file, row, _ in extents if row]
    tasks = []
    rows_to_skip = []
    for file, row in inner_starts:
        before = indexes[file].position_before(row)
        tasks.append((layouts[file].source, layouts[file].dialect, before, row))
        rows_to_skip.append(row - before.row)
    located = workers.collect("Cutting", ranges.find_row, tasks, rows_to_skip, "rows")
    positions.update(zip(inner_starts, located, strict=True))
    return {
        (file, start, end): indexes[file].between(positions[file, start], positions[file, end])
        for file, start, end in extents
    }
