"""Cuts rows into shards by the table's values alone, so that neither its format nor its files change the weights."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...records.rows import Rows, Slots, buffers
from ..table import even_cuts, shard_count
from .parts import Part
from .reader import RowSpan

_MEASURED_ROWS, _MEASURED_BYTES = 1 << 15, 1 << 21
_LEAST_NUMBER_BYTES, _USUAL_NUMBER_BYTES = 1, 7


def count_shards(head: Iterable[Rows], slots: Slots, rows: int) -> int:
    """About as many as the same rows get as CSV, judged by the first of them. One wherever a CSV surely gets one."""
    fixed, numbers, others = sum(slots.totals.values()), list[np.ndarray](), list[np.ndarray]()
    for batch in head:
        lengths = np.diff(buffers(batch.texts)[0]).reshape(batch.has_text.shape) * batch.has_text
        numbers.append((~np.isnan(batch.floats)).sum(axis=0) + batch.has_int.sum(axis=0))
        others.append(fixed + lengths.sum(axis=0))
        if sum(map(len, others)) >= _MEASURED_ROWS or sum(map(np.sum, others)) >= _MEASURED_BYTES:
            break
    if not sum(map(len, others)):
        return 1
    counts, sizes = (np.concatenate(parts)[:_MEASURED_ROWS] for parts in (numbers, others))
    measured = int(np.searchsorted(np.cumsum(sizes), _MEASURED_BYTES)) + 1
    least, usual = (
        int((sizes + each * counts)[:measured].mean() * rows) for each in (_LEAST_NUMBER_BYTES, _USUAL_NUMBER_BYTES)
    )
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
        if sum(span.start for span in spans) > 3 * spans[0].part.rows:
            yield spans[0]
