"""Samples a table before it is converted. The sample follows from the rows alone, whatever their format."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ...records.row_sample import RowSample
from ...records.rows import Rows, Slots, binary_buffers, concatenate_rows
from ...records.sampling import RowSampler
from ...system.errors import RowmillError
from ...tables.row_hashes import row_hashes, salts_of
from ...tables.table import BadRow, FileRange, ReadFindings, Table, TableReader
from ...workers.tasks import Workers
from ..splits import Splitter

# These bound the memory.
_MAX_ROWS = 100_000
_MAX_VALUES = 3_000_000  # For wide rows.
_MAX_TEXT_BYTES = 8_000_000  # Kept from each shard.
_MAX_TIMES = 200_000  # Kept from a column of dates.
# These bound the time.
MAX_SHARDS = 8
_MAX_VALUES_READ = 8_000_000  # From each shard. A shard of the usual size has fewer.
# A `ShardLimit` leaves whole a table that has no more values than so many for each shard that it allows.
_SMALL_SHARD_VALUES = 1_000_000

_Result = TypeVar("_Result")
_Shards = dict[int, list[FileRange]]  # By a shard's index, which seeds its sample.


@dataclass(frozen=True)
class TimeSummary:
    """What a whole column of dates holds."""

    sampled: np.ndarray  # In the table's order, without the missing ones.
    newest: float
    has_missing: bool


@dataclass(frozen=True)
class TableSample(RowSample):
    """A sample that knows which of the table's groups of files each row is from."""

    groups: np.ndarray


@dataclass(frozen=True)
class GivenSplit:
    """The rows that the user gave to the split `name`: those of one group of files that `splitter` puts there."""

    name: str
    group: int
    splitter: Splitter

    def select(self, rows: Rows, slots: Slots) -> Rows:
        """Those of the group's `rows` that are in this split."""
        if len(self.splitter.names) == 1:
            return rows
        return rows.take(np.flatnonzero(self.splitter.assign(rows, slots) == self.splitter.names.index(self.name)))

    def part_of(self, sample: TableSample) -> RowSample:
        """The sample's rows that are in this split."""
        rows = sample.rows.take(np.flatnonzero(sample.groups == self.group))
        return RowSample(self.select(rows, sample.slots), sample.slots, sample.table_rows)


@dataclass
class ShardLimit:
    """For a dry run: has all but a few shards of a table left unread, and remembers what share was kept."""

    max_shards: int  # Of each group of files.
    skims: bool = True  # As in `TableNeeds`.
    _scales: dict[str | None, dict[str, float]] = field(default_factory=dict)  # By `data.path` and group.

    def apply(self, table: Table, path: str | None, groups: Iterable[str]) -> None:
        """Empties the other shards. They keep their places, so a sample has the rows that it would have."""
        is_small = table.row_count * table.reader.slots.width <= self.max_shards * _SMALL_SHARD_VALUES
        scales = self._scales[path] = {}
        for group, shards in zip(groups, table.shards, strict=True):
            whole_size = sum(map(shard_size, shards))
            if not is_small:
                kept = _evenly_spaced(len(shards), self.max_shards)
                shards[:] = [ranges if index in kept else [] for index, ranges in enumerate(shards)]
            scales[group] = whole_size / max(sum(map(shard_size, shards)), 1)

    def scale(self, path: str | None, split: str) -> float:
        """How many rows each row of a split stands for. One with no files of its own is a part of the first group."""
        scales = self._scales.get(path, {})
        return scales.get(split, next(iter(scales.values()), 1.0))


class UnreadableError(RowmillError):
    """The rows do not fit the inferred types, or too many are bad. The conversion will find that too, and act on it."""


def rows_to_sample(slots: Slots) -> int:
    """How many rows of these columns a sample should have."""
    return min(_MAX_ROWS, _MAX_VALUES // slots.width + 1)


def shard_size(ranges: list[FileRange]) -> int:
    """A shard's weight in a progress bar."""
    return sum(file_range.size for file_range in ranges)


@dataclass(frozen=True)
class TableScanner:
    """Makes light passes over a table's shards. Each raises `UnreadableError`."""

    table: Table
    allowed_bad_rows: int
    workers: Workers

    def sample(self) -> TableSample:
        """A random sample of a few evenly spaced shards, or of their first rows if they are very large."""
        slots = self.table.reader.slots
        shards = self._shards(None)
        indexes = _evenly_spaced(len(shards), MAX_SHARDS)
        max_rows_read = _MAX_VALUES_READ // slots.width + 1
        expected_rows_read = len(indexes) * min(self.table.row_count / len(shards), max_rows_read)
        share = rows_to_sample(slots) / max(expected_rows_read, 1)
        work = functools.partial(_sample_rows, slots, share, max_rows_read)
        parts = self._scan("Sampling", work, {index: shards[index] for index in indexes}, None)
        shard_groups = np.repeat(np.arange(len(self.table.shards)), [len(group) for group in self.table.shards])
        groups = np.repeat(shard_groups[indexes], [len(rows) for rows in parts])
        return TableSample(concatenate_rows(parts, slots), slots, self.table.row_count, groups)

    def times(self, column: str, split: GivenSplit | None = None) -> TimeSummary:
        """Reads a column of times in every row, or in those of a `split`."""
        shards = self._shards(split)
        expected_rows = self.table.row_count * len(shards) / len(self._shards(None))
        work = functools.partial(_summarize_times, self.table.reader.slots, column, _MAX_TIMES / max(expected_rows, 1))
        parts = self._scan("Reading the dates", work, shards, split)
        return TimeSummary(
            sampled=np.concatenate([part.sampled for part in parts]),
            newest=max(part.newest for part in parts),
            has_missing=any(part.has_missing for part in parts),
        )

    def known_shares(self, probes: dict[str, Rows], split: GivenSplit) -> dict[str, float]:
        """For each column, the share of its `probes` whose value some row of `split` has."""
        slots = self.table.reader.slots
        hashes = {column: row_hashes(rows, salts_of(slots, [column])) for column, rows in probes.items()}
        work = functools.partial(_find_values, slots, hashes)
        parts = self._scan("Looking for the held-out groups", work, self._shards(split), split)
        return {column: float(np.any([part[column] for part in parts], axis=0).mean()) for column in probes}

    def _shards(self, split: GivenSplit | None) -> _Shards:
        if split:
            return dict(enumerate(self.table.shards[split.group]))
        return dict(enumerate(ranges for group in self.table.shards for ranges in group))

    def _scan(
        self, action: str, work: Callable[[Iterator[Rows], int], _Result], shards: _Shards, split: GivenSplit | None
    ) -> list[_Result]:
        """For each shard, the result of `work` on its batches and its index."""
        reader = _ShardReader(self.table.reader, self.allowed_bad_rows, split)
        sizes = [shard_size(ranges) for ranges in shards.values()]
        return self.workers.collect(action, functools.partial(reader.apply, work), list(shards.items()), sizes)


@dataclass(frozen=True)
class _ShardReader:
    """Reads a shard's valid rows on a worker, or those of them that are in `split`."""

    reader: TableReader
    allowed_bad_rows: int
    split: GivenSplit | None

    def apply(self, work: Callable[[Iterator[Rows], int], _Result], shard: tuple[int, list[FileRange]]) -> _Result:
        index, ranges = shard
        return work(self._batches(ranges), index)

    def _batches(self, ranges: list[FileRange]) -> Iterator[Rows]:
        bad_rows = 0

        def reject(bad: BadRow) -> None:
            nonlocal bad_rows
            bad_rows += 1
            if bad_rows > self.allowed_bad_rows:
                raise UnreadableError("Too many rows are bad.")

        findings = ReadFindings(reject)
        for rows in (rows for file_range in ranges for rows in self.reader.read(file_range, findings)):
            if findings.evidence:
                break
            if self.split:
                rows = self.split.select(rows, self.reader.slots)
            yield rows
        if findings.evidence:
            raise UnreadableError("A cell does not fit its column's type.")


def _evenly_spaced(count: int, wanted: int) -> list[int]:
    """Up to `wanted` indexes below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, wanted).round().astype(int)).tolist()


def _sample_rows(slots: Slots, share: float, max_rows_read: int, batches: Iterator[Rows], seed: int) -> Rows:
    """About `share` of the first `max_rows_read` rows, up to a limit on their text."""
    sampler = RowSampler(share, seed=seed)
    kept = []
    text_bytes = 0
    for rows in batches:
        rows_left = max_rows_read - sampler.rows_seen
        kept.append(rows.take(sampler.choose(min(len(rows), rows_left))))
        text_bytes += _text_bytes(kept[-1]).sum()
        if text_bytes > _MAX_TEXT_BYTES or len(rows) > rows_left:
            break
    rows = concatenate_rows(kept, slots)
    return rows.take(np.flatnonzero(np.cumsum(_text_bytes(rows)) <= _MAX_TEXT_BYTES))


def _text_bytes(rows: Rows) -> np.ndarray:
    """How many bytes of text each row has."""
    offsets, _ = binary_buffers(rows.texts)
    lengths = np.diff(offsets).reshape(rows.has_text.shape)
    return lengths.sum(axis=0, where=rows.has_text)


def _summarize_times(slots: Slots, column: str, share: float, batches: Iterator[Rows], seed: int) -> TimeSummary:
    sampler = RowSampler(share, seed=seed)
    kept = [np.empty(0)]
    newest = -np.inf
    has_missing = False
    for rows in batches:
        (times,) = rows.numbers(slots, column)
        sampled = times[sampler.choose(len(times))]
        kept.append(sampled[~np.isnan(sampled)])
        newest = np.fmax.reduce(times, initial=newest)
        has_missing |= bool(np.isnan(times).any())
    return TimeSummary(np.concatenate(kept), float(newest), has_missing)


def _find_values(slots: Slots, hashes: dict[str, np.ndarray], batches: Iterator[Rows], _: int) -> dict[str, np.ndarray]:
    """For each column, which of these `hashes` of its values the rows have."""
    salts = {column: salts_of(slots, [column]) for column in hashes}
    is_known = {column: np.zeros(len(wanted), bool) for column, wanted in hashes.items()}
    for rows in batches:
        for column, wanted in hashes.items():
            is_known[column] |= np.isin(wanted, row_hashes(rows, salts[column]))
    return is_known
