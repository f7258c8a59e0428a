"""Opens whatever the user points at as a table."""

import os
from collections.abc import Sequence

from ..errors import DataError
from ..workers import Workers
from .csv_table import CsvTable
from .options import ReadOptions
from .record_table import RecordTable
from .sources import unpack
from .table import Needs, Table


def open_table(groups: Sequence[Sequence[str]], options: ReadOptions, needs: Needs, workers: Workers) -> Table:
    """Opens groups of files that have the same columns. Each group is cut into shards of its own."""
    unpacked = [
        [
            source
            for index, path in enumerate(group)
            for source in unpack(path, options.encoding, os.path.join(workers.scratch, f"unpacked-{number}-{index}"))
        ]
        for number, group in enumerate(groups)
    ]
    filled = [source for group in unpacked for source in group if source.size]
    records = [source.name for source in filled if not source.encoding]
    if records and (text := [source.name for source in filled if source.encoding]):
        raise DataError(
            f"{records[0]} holds TFRecords and {text[0]} does not, or its first record, at offset 0, is corrupt. "
            "Give a glob that matches one kind."
        )
    return (RecordTable if records else CsvTable)(unpacked, options, needs, workers)
