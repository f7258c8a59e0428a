"""Chooses the `Table` that reads some files."""

import itertools
import os
from collections.abc import Sequence

from ..system.errors import DataError
from ..workers.tasks import Workers
from .csv.table import CsvTable
from .file_formats import CSV, TFRECORDS
from .options import ReadOptions
from .sources import SourceFile
from .table import Table, TableNeeds
from .tfrecords import TFRecordTable
from .unpacking import unpack
from .vector_cells import VectorCellReader, need_vectors_named_in_header


def open_table(groups: Sequence[Sequence[str]], options: ReadOptions, needs: TableNeeds, workers: Workers) -> Table:
    """Opens groups of files that have the same columns. Each group is cut into shards of its own."""
    source_groups = []
    for group_number, paths in enumerate(groups):
        sources = []
        for file_number, path in enumerate(paths):
            scratch = os.path.join(workers.scratch, f"unpacked-{group_number}-{file_number}")
            sources += unpack(path, options, scratch, workers, needs.code_page)
        source_groups.append(sources)

    formats = _compatible_formats(source_groups)
    if TFRECORDS in formats:
        return TFRecordTable(source_groups, options, needs, workers)
    table: Table
    if formats - {CSV}:
        from .arrow.table import ArrowTable

        table = ArrowTable(source_groups, options, needs, workers)
    else:
        csv_needs = need_vectors_named_in_header(source_groups[0], options, needs)
        table = CsvTable(source_groups, options, csv_needs, workers)

    text_columns = {feature.name for feature in table.reader.slots.features if feature.type == "text"}
    text_vectors = [vector for vector in needs.vectors if vector.name in text_columns]
    if text_vectors:
        table.reader = VectorCellReader(table.reader, text_vectors, [source.name for source in table.sources])
    return table


def _compatible_formats(source_groups: Sequence[Sequence[SourceFile]]) -> set[str]:
    """The formats of the files that are not empty. Raises `DataError` if CSV or TFRecords come with another."""
    first_file_by_format: dict[str, str] = {}
    for source in itertools.chain(*source_groups):
        if source.size:
            first_file_by_format.setdefault(source.format, source.name)
    formats = set(first_file_by_format)
    if len(formats) > 1 and formats & {CSV, TFRECORDS}:
        shown, other = sorted(formats, reverse=True)[:2]
        problem = f"{first_file_by_format[shown]} holds {shown} and {first_file_by_format[other]} does not"
        if shown == TFRECORDS:
            problem += ", or its first record, at offset 0, is corrupt"
        raise DataError(f"{problem}. Give a glob that matches one kind.")
    return formats
