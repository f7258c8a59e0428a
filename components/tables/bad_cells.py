"""Recovers cells from a row that could not be read, so that a prediction can still say which row it was."""

from collections.abc import Collection

from ..records.kernels import readonly_view
from .csv.grammar import tokenize
from .csv.reader import CsvReader
from .table import BadRow, TableReader


def cells_of_bad_row(reader: TableReader, file_index: int, row: BadRow, columns: Collection[str]) -> list[str | None]:
    """The row's cells in these columns as they were written, and None for those that are not known.

    Only a CSV's can be recovered. With too few or too many cells, only the first is known to be in its place.
    """
    if not columns or not isinstance(reader, CsvReader):
        return [None] * len(columns)
    file = reader.files[file_index]
    records = tokenize(readonly_view(row.text.encode()), file.layout.dialect, True)
    cells = []
    if len(records):
        cells = records.row(0)
    if len(cells) != len(file.layout.names):
        cells = cells[:1]
    by_position = dict(enumerate(cells))
    return [file.keys.get(name) or by_position.get(file.positions.get(name, -1)) for name in columns]
