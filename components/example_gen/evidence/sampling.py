"""Samples a table before it is converted. The sample follows from the rows alone, whatever their format."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...records.row_sample import RowSample
from ...records.rows import Rows, Slots, binary_buffers, concatenate_rows
from ...records.sampling import RowSampler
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

_Shard = tuple[int, list[FileRange]]  # A shard's index in the table, which seeds its sample, and its ranges.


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
        """Empties the other shards. They keep their places, so `sample_table` draws the rows that it would have."""
        is_small = table.row_count * table.reader.slots.width <= self.max_shards * _SMALL_SHARD_VALUES
        scales = self._scales[path] = {}
        for group, shards in zip(groups, table.shards, strict=True):
            whole_size = sum(_sizes(list(enumerate(shards))))
            if not is_small:
                kept = _evenly_spaced(len(shards), self.max_shards)
                shards[:] = [ranges if index in kept else [] for index, ranges in enumerate(shards)]
            scales[group] = whole_size / max(sum(_sizes(list(enumerate(shards)))), 1)

    def scale(self, path: str | None, split: str) -> float:
        """How many rows each row of a split stands for. One with no files of its own is a part of the first group."""
        scales = self._scales.get(path, {})
        return scales.get(split, next(iter(scales.values()), 1.0))


class _UnreadableError(Exception):
    """The rows do not fit the inferred types, or too many are bad. The conversion will find that too, and act on it."""


def rows_to_sample(slots: Slots) -> int:
    """How many rows of these columns a sample should have."""
    return min(_MAX_ROWS, _MAX_VALUES // slots.width + 1)


def sample_table(table: Table, allowed_bad_rows: int, workers: Workers) -> TableSample | None:
    """A random sample of a few evenly spaced shards, or of their first rows if they are very large.

    None if a cell does not fit its inferred type, or too many rows are bad.
    """
    slots = table.reader.slots
    shards = _numbered_shards(table)
    indexes = _evenly_spaced(len(shards), MAX_SHARDS)
    chosen = [shards[index] for index in indexes]
    max_rows_read = _MAX_VALUES_READ // slots.width + 1
    expected_rows_read = len(chosen) * min(table.row_count / len(shards), max_rows_read)
    share = rows_to_sample(slots) / max(expected_rows_read, 1)
    work = functools.partial(_sample_shard, table.reader, allowed_bad_rows, share, max_rows_read)
    results = workers.collect("Sampling", work, chosen, _sizes(chosen))
    parts = [rows for rows in results if rows is not None]
    if len(parts) < len(results):
        return None
    shard_groups = np.repeat(np.arange(len(table.shards)), [len(group) for group in table.shards])
    groups = np.repeat(shard_groups[indexes], [len(rows) for rows in parts])
    return TableSample(concatenate_rows(parts, slots), slots, table.row_count, groups)


def summarize_times(
    table: Table, allowed_bad_rows: int, workers: Workers, column: str, split: GivenSplit | None = None
) -> TimeSummary | None:
    """Reads a column of times in every row, or in those of a `split`. None if they cannot be read as typed now."""
    shards = _numbered_shards(table, split)
    expected_rows = table.row_count * len(shards) / len(_numbered_shards(table))
    share = _MAX_TIMES / max(expected_rows, 1)
    work = functools.partial(_summarize_shard_times, table.reader, allowed_bad_rows, share, column, split)
    results = workers.collect("Reading the dates", work, shards, _sizes(shards))
    parts = [summary for summary in results if summary is not None]
    if len(parts) < len(results):
        return None
    return TimeSummary(
        sampled=np.concatenate([part.sampled for part in parts]),
        newest=max(part.newest for part in parts),
        has_missing=any(part.has_missing for part in parts),
    )


def known_shares(
    table: Table, allowed_bad_rows: int, workers: Workers, split: GivenSplit, probes: dict[str, Rows]
) -> dict[str, float] | None:
    """For each column, the share of its `probes` whose value some row of `split` has. None if it cannot be read."""
    slots = table.reader.slots
    hashes = {column: row_hashes(rows, salts_of(slots, [column])) for column, rows in probes.items()}
    shards = _numbered_shards(table, split)
    work = functools.partial(_find_in_shard, table.reader, allowed_bad_rows, split, hashes)
    results = workers.collect("Looking for the held-out groups", work, shards, _sizes(shards))
    parts = [is_known for is_known in results if is_known is not None]
    if len(parts) < len(results):
        return None
    return {column: float(np.any([part[column] for part in parts], axis=0).mean()) for column in probes}


def _evenly_spaced(count: int, wanted: int) -> np.ndarray:
    """Up to `wanted` indexes below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, wanted).round().astype(int))


def _numbered_shards(table: Table, split: GivenSplit | None = None) -> list[_Shard]:
    if split:
        return list(enumerate(table.shards[split.group]))
    return list(enumerate(ranges for group in table.shards for ranges in group))


def _sizes(shards: list[_Shard]) -> list[int]:
    return [sum(file_range.size for file_range in ranges) for _, ranges in shards]


def _sample_shard(
    reader: TableReader, allowed_bad_rows: int, share: float, max_rows_read: int, shard: _Shard
) -> Rows | None:
    """About `share` of the shard's first `max_rows_read` rows, up to a limit on their text. None if unreadable."""
    index, ranges = shard
    sampler = RowSampler(share, seed=index)
    batches = []
    text_bytes = 0
    try:
        for rows in _read_batches(reader, ranges, allowed_bad_rows):
            rows_left = max_rows_read - sampler.rows_seen
            batches.append(rows.take(sampler.choose(min(len(rows), rows_left))))
            text_bytes += _text_bytes(batches[-1]).sum()
            if text_bytes > _MAX_TEXT_BYTES or len(rows) > rows_left:
                break
    except _UnreadableError:
        return None
    rows = concatenate_rows(batches, reader.slots)
    return rows.take(np.flatnonzero(np.cumsum(_text_bytes(rows)) <= _MAX_TEXT_BYTES))


def _text_bytes(rows: Rows) -> np.ndarray:
    """How many bytes of text each row has."""
    offsets, _ = binary_buffers(rows.texts)
    lengths = np.diff(offsets).reshape(rows.has_text.shape)
    return lengths.sum(axis=0, where=rows.has_text)


def _summarize_shard_times(
    reader: TableReader, allowed_bad_rows: int, share: float, column: str, split: GivenSplit | None, shard: _Shard
) -> TimeSummary | None:
    """Reads a whole shard, and keeps about `share` of its times. None if it is unreadable."""
    index, ranges = shard
    sampler = RowSampler(share, seed=index)
    kept = [np.empty(0)]
    newest = -np.inf
    has_missing = False
    try:
        for rows in _read_batches(reader, ranges, allowed_bad_rows):
            if split:
                rows = split.select(rows, reader.slots)
            (times,) = rows.numbers(reader.slots, column)
            sampled = times[sampler.choose(len(times))]
            kept.append(sampled[~np.isnan(sampled)])
            newest = np.fmax.reduce(times, initial=newest)
            has_missing |= bool(np.isnan(times).any())
    except _UnreadableError:
        return None
    return TimeSummary(np.concatenate(kept), float(newest), has_missing)


def _find_in_shard(
    reader: TableReader, allowed_bad_rows: int, split: GivenSplit, hashes: dict[str, np.ndarray], shard: _Shard
) -> dict[str, np.ndarray] | None:
    """For each column, which of these `hashes` of its values the shard has in `split`. None if it is unreadable."""
    _, ranges = shard
    salts = {column: salts_of(reader.slots, [column]) for column in hashes}
    is_known = {column: np.zeros(len(wanted), bool) for column, wanted in hashes.items()}
    try:
        for rows in _read_batches(reader, ranges, allowed_bad_rows):
            rows = split.select(rows, reader.slots)
            for column, wanted in hashes.items():
                is_known[column] |= np.isin(wanted, row_hashes(rows, salts[column]))
    except _UnreadableError:
        return None
    return is_known


def _read_batches(reader: TableReader, ranges: list[FileRange], allowed_bad_rows: int) -> Iterator[Rows]:
    """A shard's valid rows. Raises `_UnreadableError`."""
    bad_rows = 0

    def reject(bad: BadRow) -> None:
        nonlocal bad_rows
        bad_rows += 1
        if bad_rows > allowed_bad_rows:
            raise _UnreadableError

    findings = ReadFindings(reject)
    for file_range in ranges:
        for rows in reader.read(file_range, findings):
            if findings.evidence:
                raise _UnreadableError
            yield rows
    if findings.evidence:
        raise _UnreadableError
