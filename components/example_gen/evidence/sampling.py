"""Samples a table before it is converted. The sample follows from the rows alone, whatever their format."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...records.reading import sampled
from ...records.row_sample import RowSample
from ...records.rows import Rows, Slots, binary_buffers, concatenate_rows
from ...tables.table import BadRow, FileRange, ReadFindings, Table, TableReader
from ...workers.tasks import Workers

_MOST_ROWS = 100_000
_MOST_VALUES = 3_000_000  # With wide rows, this bounds the memory.
_MOST_SHARDS = 8
_MOST_VALUES_READ = 8_000_000  # From each shard. A shard of the usual size has fewer.
_MOST_TEXT_BYTES = 8_000_000  # Kept from each shard.
_MOST_MOMENTS = 200_000


@dataclass(frozen=True)
class TimeSummary:
    """What a whole column of dates holds."""

    sampled: np.ndarray  # In the table's order, without the missing ones.
    newest: float
    has_missing: bool


class _Unreadable(Exception):
    """The rows do not fit the inferred types, or too many are bad. The conversion will find that too, and act on it."""


def rows_to_sample(slots: Slots) -> int:
    """How many rows of these columns a sample should have."""
    return min(_MOST_ROWS, _MOST_VALUES // sum(slots.totals.values()) + 1)


def sample_rows(table: Table, allowed_bad_rows: int, workers: Workers) -> RowSample | None:
    """Uniform samples of a few evenly spaced shards. None if the rows cannot be read as they are typed now."""
    shards, slots = _shards(table), table.reader.slots
    places = np.unique(np.linspace(0, len(shards) - 1, _MOST_SHARDS).round().astype(int)).tolist()
    most_read = _MOST_VALUES_READ // sum(slots.totals.values()) + 1
    rows_read = len(places) * min(table.row_count / len(shards), most_read)
    share = rows_to_sample(slots) / max(rows_read, 1)
    work = functools.partial(_sample_shard, table.reader, allowed_bad_rows, share, most_read)
    tasks = [(place, shards[place]) for place in places]
    results = workers.survey("Sampling", work, tasks, [_size(spans) for _, spans in tasks])
    parts = [rows for rows in results if rows is not None]
    if len(parts) < len(results):
        return None
    return RowSample(concatenate_rows(parts, slots), slots, table.row_count)


def read_moments(table: Table, allowed_bad_rows: int, workers: Workers, column: str) -> TimeSummary | None:
    """Reads a column in every shard. None if the rows cannot be read as they are typed now."""
    shards = _shards(table)
    share = _MOST_MOMENTS / max(table.row_count, 1)
    work = functools.partial(_read_moments, table.reader, allowed_bad_rows, share, column)
    results = workers.survey("Reading the dates", work, list(enumerate(shards)), list(map(_size, shards)))
    parts = [moments for moments in results if moments is not None]
    if len(parts) < len(results):
        return None
    return TimeSummary(
        sampled=np.concatenate([part.sampled for part in parts]),
        newest=max(part.newest for part in parts),
        has_missing=any(part.has_missing for part in parts),
    )


def _shards(table: Table) -> list[list[FileRange]]:
    return [spans for group in table.shards for spans in group]


def _size(spans: list[FileRange]) -> int:
    return sum(span.size for span in spans)


def _sample_shard(
    reader: TableReader, allowed_bad_rows: int, share: float, most_read: int, task: tuple[int, list[FileRange]]
) -> Rows | None:
    place, spans = task
    choose = sampled(place, share)
    batches, text_bytes = [], 0
    try:
        for rows, numbers in _numbered_batches(reader, spans, allowed_bad_rows):
            batches.append(rows.take(np.flatnonzero(choose(numbers) & (numbers < most_read))))
            text_bytes += _text_bytes(batches[-1]).sum()
            if text_bytes > _MOST_TEXT_BYTES or np.any(numbers >= most_read):
                break
    except _Unreadable:
        return None
    rows = concatenate_rows(batches, reader.slots)
    return rows.take(np.flatnonzero(np.cumsum(_text_bytes(rows)) <= _MOST_TEXT_BYTES))


def _text_bytes(rows: Rows) -> np.ndarray:
    """For each row."""
    lengths = np.diff(binary_buffers(rows.texts)[0]).reshape(rows.has_text.shape)
    return lengths.sum(axis=0, where=rows.has_text)


def _read_moments(
    reader: TableReader, allowed_bad_rows: int, share: float, column: str, task: tuple[int, list[FileRange]]
) -> TimeSummary | None:
    place, spans = task
    choose = sampled(place, share)
    kept, newest, has_missing = [np.empty(0)], -np.inf, False
    try:
        for rows, numbers in _numbered_batches(reader, spans, allowed_bad_rows):
            (moments,) = rows.numbers(reader.slots, column)
            is_missing = np.isnan(moments)
            kept.append(moments[choose(numbers) & ~is_missing])
            newest = np.fmax.reduce(moments, initial=newest)
            has_missing = has_missing or bool(is_missing.any())
    except _Unreadable:
        return None
    return TimeSummary(np.concatenate(kept), float(newest), has_missing)


def _numbered_batches(
    reader: TableReader, spans: list[FileRange], allowed_bad_rows: int
) -> Iterator[tuple[Rows, np.ndarray]]:
    """A shard's rows, with their numbers in the shard."""
    bad_rows = 0

    def reject(bad: BadRow) -> None:
        nonlocal bad_rows
        bad_rows += 1
        if bad_rows > allowed_bad_rows:
            raise _Unreadable

    findings, first = ReadFindings(reject), 0
    for span in spans:
        for rows in reader.read(span, findings):
            if findings.evidence:
                raise _Unreadable
            yield rows, np.arange(first, first + len(rows))
            first += len(rows)
    if findings.evidence:
        raise _Unreadable
