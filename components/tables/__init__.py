"""Reads the user's table as batches of typed rows. `table.py` is the interface, which each source implements."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..system.errors import DataError

if TYPE_CHECKING:
    from ..workers.tasks import Workers
    from .options import ReadOptions
    from .table import Needs, Table


def open_table(groups: Sequence[Sequence[str]], options: "ReadOptions", needs: "Needs", workers: "Workers") -> "Table":
    """Opens groups of files that have the same columns. Each group is cut into shards of its own."""
    from .csv.table import CsvTable
    from .sources import Source, unpack
    from .tfrecords import RecordTable

    unpacked: list[list[Source]] = [[] for _ in groups]
    for number, group in enumerate(groups):
        for index, path in enumerate(group):
            target = os.path.join(workers.scratch, f"unpacked-{number}-{index}")
            unpacked[number] += unpack(path, options, target, needs.code_page)
    filled = [source for group in unpacked for source in group if source.size]
    records = [source.name for source in filled if not source.encoding]
    if records and (text := [source.name for source in filled if source.encoding]):
        raise DataError(
            f"{records[0]} holds TFRecords and {text[0]} does not, or its first record, at offset 0, is corrupt. "
            "Give a glob that matches one kind."
        )
    return (RecordTable if records else CsvTable)(unpacked, options, needs, workers)
