"""Puts the rows that could not be read back among the predictions, each in its place and with its reason."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..tables.table import BadRow


def insert_bad_rows(
    columns: Sequence[pa.Array],
    positions: np.ndarray | None,
    bad_rows: Sequence[BadRow],
    bad_positions: Sequence[float] | np.ndarray,
    kept_cells: Sequence[Sequence[str | None]] = (),
) -> list[pa.Array]:
    """`columns` with a row added for each of the `bad_rows`, and a last column with the reason for each of those.

    The result is in the order of the good rows' `positions` and the `bad_positions`, which may be any numbers. If the
    `positions` are not known, no row is added. `kept_cells` has, for each bad row, its cells in the first columns. Its
    other cells are null.
    """
    columns = [*columns, pa.nulls(len(columns[0]), pa.string())]
    if not bad_rows or positions is None:
        return columns
    added: list[Sequence[str | None]] = [[None] * len(bad_rows)] * len(columns)
    for index, cells in enumerate(zip(*kept_cells, strict=True)):
        added[index] = cells
    added[-1] = [f"{os.path.basename(row.file)}, {row.unit} {row.line}: {row.reason}" for row in bad_rows]
    order = np.argsort(np.concatenate([positions, bad_positions]), kind="stable")
    return [
        pa.concat_arrays([column, pa.array(cells, column.type)]).take(order)
        for column, cells in zip(columns, added, strict=True)
    ]
