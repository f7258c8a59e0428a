"""Chooses the `Table` that reads some files."""

import os
from collections.abc import Sequence

from ..system.errors import DataError
from ..workers.tasks import Workers
from .csv.table import CsvTable
from .file_formats import CSV, TFRECORDS
from .options import ReadOptions
from .sources import SourceFile, unpack
from .table import Table, TableNeeds
from .tfrecords import TFRecordTable
from .vector_cells import VectorCellReader, as_headed


def open_table(groups: Sequence[Sequence[str]], options: ReadOptions, needs: TableNeeds, workers: Workers) -> Table:
    """Opens groups of files that have the same columns. Each group is cut into shards of its own."""
    unpacked: list[list[SourceFile]] = [[] for _ in groups]
    for number, group in enumerate(groups):
        for index, path in enumerate(group):
            target = os.path.join(workers.scratch, f"unpacked-{number}-{index}")
            unpacked[number] += unpack(path, options, target, workers, needs.code_page)
    kinds = {source.format: source.name for group in reversed(unpacked) for source in reversed(group) if source.size}
    if len(kinds) > 1 and kinds.keys() & {CSV, TFRECORDS}:
        (first, one), (_, other), *_ = sorted(kinds.items(), reverse=True)
        doubt = ", or its first record, at offset 0, is corrupt" if first == TFRECORDS else ""
        raise DataError(f"{one} holds {first} and {other} does not{doubt}. Give a glob that matches one kind.")
    if TFRECORDS in kinds:
        return TFRecordTable(unpacked, options, needs, workers)
    table: Table
    if kinds.keys() - {CSV}:
        from .arrow.table import ArrowTable

        table = ArrowTable(unpacked, options, needs, workers)
    else:
        table = CsvTable(unpacked, options, as_headed(unpacked[0], options, needs), workers)
    read = table.reader.slots.by_name
    if spelled := [one for one in needs.vectors if one.name in read and read[one.name].type == "text"]:
        table.reader = VectorCellReader(table.reader, spelled, [source.name for source in table.sources])
    return table
