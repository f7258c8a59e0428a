"""Cuts rows into shards by the table's values alone, so that neither its format nor its files change the weights."""

import itertools
from collections.abc import Iterator, Sequence

from ..table import split_evenly
from .parts import FilePart
from .reader import RowRange


def cut(parts: Sequence[tuple[int, FilePart]], count: int) -> list[list[RowRange]]:
    """`count` shards with equally many rows. Each part comes with the index of its file."""
    bodies = [(at, 0, part.rows) for at, (_, part) in enumerate(parts)]
    return [
        [RowRange(parts[at][0], start, end, at, parts[at][1]) for at, start, end in shard]
        for shard in split_evenly(bodies, count)
    ]


def long_parts(shards: Sequence[Sequence[RowRange]]) -> Iterator[RowRange]:
    """A span of each part that so many shards share that a copy costs less than each of them skipping to its rows."""
    for _, group in itertools.groupby(itertools.chain(*shards), lambda span: id(span.part)):
        spans = list(group)
        if sum(span.start for span in spans) > spans[0].part.rows:
            yield spans[0]
