"""An index of where records start in each of a table's CSV files, and the byte ranges of shards that follow from it."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...system.events import Note
from ...workers.tasks import Workers
from ..options import ReadOptions
from ..table import FileRange, TableNeeds, split_evenly
from . import ranges
from .footer import find_footer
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


def bodies_of(layouts: Sequence[CsvLayout]) -> list[Extent]:
    """Each file's bytes below its header."""
    return [(file, layout.start, layout.source.size) for file, layout in enumerate(layouts)]


def tail_of(body: Extent) -> Extent:
    """The last bytes of a file's body, which every index has."""
    file, start, end = body
    return file, max(start, end - _TAIL_BYTES), end


@dataclass
class CsvFileIndex:
    """Some of one file's record boundaries."""

    layout: CsvLayout
    positions: dict[int, RecordPosition]  # For each byte offset that was scanned, the first record at or after it.
    end: RecordPosition  # Where the footer starts. Its `row` is the file's number of rows.
    has_invalid_utf8: bool
    notes: list[Note]  # About the footer.


class CsvIndex:
    """Scans every file once. Afterwards it knows the records of each file's body, and of each `wanted` byte range.

    Each of `groups` is a run of the files whose rows are sharded together.
    """

    def __init__(
        self,
        layouts: Sequence[CsvLayout],
        groups: Sequence[slice],
        wanted: Sequence[Extent],
        options: ReadOptions,
        needs: TableNeeds,
        workers: Workers,
    ) -> None:
        self._workers = workers
        bodies = bodies_of(layouts)
        self._groups = [bodies[group] for group in groups]
        total_bytes = sum(end - start for _, start, end in bodies)
        # A skimmed table has only estimates of the rows and lines before each boundary, so it is cut by bytes.
        self._skimmed_shards = []
        if needs.skims and total_bytes > _MIN_SKIMMED_BYTES:
            self._skimmed_shards = [split_evenly(group, None) for group in self._groups]

        step = min(max(total_bytes // _SCAN_TASKS, _MIN_SCAN_BYTES), _MAX_SCAN_BYTES)
        cuts = [{*range(start, end, step), start, end} for _, start, end in bodies]
        for file, start, end in itertools.chain(wanted, map(tail_of, bodies), *itertools.chain(*self._skimmed_shards)):
            cuts[file] |= {start, end}
        offsets = list(map(sorted, cuts))
        tasks = []
        for layout, file_offsets in zip(layouts, offsets, strict=True):
            for start, end in itertools.pairwise(file_offsets):
                tasks.append(ScanTask(layout.source, layout.dialect, start, end, start == layout.start))
        results = iter(self._skim(tasks) or self._scan(tasks))
        self.files: list[CsvFileIndex] = []
        for layout, file_offsets in zip(layouts, offsets, strict=True):
            scans = list(itertools.islice(results, len(file_offsets) - 1))
            self.files.append(_index_file(layout, file_offsets, scans, options, needs))

    def _scan(self, tasks: Sequence[ScanTask]) -> list[ScanResult]:
        return self._workers.collect("Scanning", ranges.scan, tasks, [task.end - task.start for task in tasks])

    def _skim(self, tasks: Sequence[ScanTask]) -> list[ScanResult]:
        """In a skimmed table, each piece's result, scaled up from its start. Empty unless each line there is a row."""
        if not self._skimmed_shards:
            return []
        heads = [replace(task, end=min(task.end, task.start + _SKIM_BYTES)) for task in tasks]
        results = []
        for task, head, scan in zip(tasks, heads, self._scan(heads), strict=True):
            if head.end < task.end:
                if not scan.lines or scan.rows[0] != scan.lines:
                    return []
                lines = scan.lines * (task.end - task.start) // _SKIM_BYTES
                scan = replace(scan, lines=lines, rows=(lines, lines))
            results.append(scan)
        return results

    def byte_range(self, extent: Extent) -> FileRange:
        """The records that start between two scanned offsets."""
        file, start, end = extent
        return self._between(file, self.files[file].positions[start], self.files[file].positions[end])

    def _between(self, file: int, first: RecordPosition, last: RecordPosition) -> FileRange:
        footer = self.files[file].end.offset
        return FileRange(file, min(first.offset, footer), min(last.offset, footer), first.line)

    def cut_shards(self, count_shards: Callable[[list[Extent], int], int]) -> list[list[list[FileRange]]]:
        """Cuts each group by rows, as the other formats would. `count_shards` takes its bodies and its row count."""
        if self._skimmed_shards:
            return [[list(map(self.byte_range, shard)) for shard in group] for group in self._skimmed_shards]
        groups = []
        for bodies in self._groups:
            rows = [(file, 0, self.files[file].end.row) for file, _, _ in bodies]
            groups.append(split_evenly(rows, count_shards(bodies, sum(end for _, _, end in rows))))
        starts = [(file, row) for shard in itertools.chain(*groups) for file, row, _ in shard if row]
        positions = self._locate_rows(starts)

        def byte_range(extent: Extent) -> FileRange:
            file, start, end = extent
            return self._between(file, positions[file, start], positions[file, end])

        return [[list(map(byte_range, shard)) for shard in group] for group in groups]

    def _locate_rows(self, rows: Sequence[tuple[int, int]]) -> dict[tuple[int, int], RecordPosition]:
        """Where these `(file, row)` pairs start, and where each file's rows start and end."""
        tasks = []
        for file, row in rows:
            index = self.files[file]
            known = list(index.positions.values())
            before = known[bisect.bisect_left(known, row, key=lambda position: position.row) - 1]
            tasks.append((index.layout.source, index.layout.dialect, before, row))
        rows_to_skip = [row - before.row for _, _, before, row in tasks]
        located = self._workers.collect("Cutting", ranges.find_row, tasks, rows_to_skip, "rows")
        positions = dict(zip(rows, located, strict=True))
        for file, index in enumerate(self.files):
            positions[file, 0] = index.positions[index.layout.start]
            positions[file, index.end.row] = index.end
        return positions


def _index_file(
    layout: CsvLayout, offsets: list[int], scans: list[ScanResult], options: ReadOptions, needs: TableNeeds
) -> CsvFileIndex:
    """Joins the scans of the ranges between `offsets`, and finds the file's footer."""
    source = layout.source
    positions = ranges.chain_scans(scans, layout.line, source.size)
    latest_start = max(layout.start, source.size - _TAIL_BYTES // 2)
    tail = [position for position in positions if position.offset <= latest_start][-1]
    footer_start, notes = find_footer(layout, tail, options, needs)
    rows = positions[-1].row
    if footer_start < source.size:
        footer = ranges.scan(ScanTask(source, layout.dialect, footer_start, source.size, True))
        rows -= ranges.chain_scans([footer], 0, 0)[-1].row
    by_offset = dict(zip(offsets, positions, strict=True))
    has_invalid_utf8 = any(scan.has_invalid_utf8 for scan in scans)
    return CsvFileIndex(layout, by_offset, RecordPosition(footer_start, 0, rows), has_invalid_utf8, notes)
