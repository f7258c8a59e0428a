"""Cuts rows into shards by the table's values alone, so that neither its format nor its files change the weights."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...records.rows import Rows, Slots, buffers
from ..table import even_cuts, shard_count
from .parts import Part
from .reader import RowSpan

_MEASURED_ROWS, _MEASURED_BYTES = 1 << 15, 1 << 21
_FLOAT_BYTES, _INTEGER_BYTES = 8, 2  # In a usual CSV. At the least, a number takes one.


def count_shards(head: Iterable[Rows], slots: Slots, rows: int) -> int:
    """About as many as the same rows get as CSV, judged by the first of them. One wherever a CSV surely gets one."""
    sizes = np.zeros((2, 0), np.int64)  # For each row, its least and its usual bytes.
    for batch in head:
        lengths = np.diff(buffers(batch.texts)[0]).reshape(batch.has_text.shape) * batch.has_text
        text = sum(slots.totals.values()) + lengths.sum(axis=0)
        floats, ints = (~np.isnan(batch.floats)).sum(axis=0), batch.has_int.sum(axis=0)
        sizes = np.hstack([sizes, [text + floats + ints, text + _FLOAT_BYTES * floats + _INTEGER_BYTES * ints]])
        if len(sizes[0]) >= _MEASURED_ROWS or sizes[0].sum() >= _MEASURED_BYTES:
            break
    measured = min(int(np.searchsorted(np.cumsum(sizes[0]), _MEASURED_BYTES)) + 1, _MEASURED_ROWS, len(sizes[0]))
    least, usual = (int(total) * rows // max(measured, 1) for total in sizes[:, :measured].sum(axis=1))
    return 1 if shard_count(least) == 1 else min(shard_count(usual), rows)


def cut(parts: Sequence[tuple[int, Part]], count: int) -> list[list[RowSpan]]:
    """`count` shards with equally many rows. Each part comes with the index of its file."""
    bodies = [(at, 0, part.rows) for at, (_, part) in enumerate(parts)]
    return [
        [RowSpan(parts[at][0], start, end, 0, parts[at][1]) for at, start, end in shard]
        for shard in even_cuts(bodies, count)
    ]


def long_parts(shards: Sequence[Sequence[RowSpan]]) -> Iterator[RowSpan]:
    """A span of each part that so many shards share that a copy costs less than each of them skipping to its rows."""
    for _, group in itertools.groupby(itertools.chain(*shards), lambda span: id(span.part)):
        spans = list(group)
        if sum(span.start for span in spans) > spans[0].part.rows:
            yield spans[0]
