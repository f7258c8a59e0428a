"""Writes batches of predictions as Parquet, keeping each column's type."""

from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

_ROW_GROUP_BYTES = 1 << 24  # Batches are held in memory until they reach this size, and become one row group.


class PredictionsParquet:
    """Writes batches with the columns `names` to an open file. Leaving it as a context ends the file."""

    formulas = 0  # As in `PredictionsCsv`. No spreadsheet runs a cell of Parquet, so none is escaped.

    def __init__(self, file: BinaryIO, names: Sequence[str]) -> None:
        self._file = file
        self._writer: pq.ParquetWriter | None = None
        self._schema = pa.schema(dict.fromkeys(names, pa.null()))
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0

    def write(self, batch: pa.Table) -> None:
        """Adds rows. A batch of only bad rows has no types, so nothing is written until every column has one."""
        self._schema = pa.unify_schemas([self._schema, batch.schema])
        self._pending.append(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_bytes >= _ROW_GROUP_BYTES and pa.null() not in self._schema.types:
            self._flush()

    def __enter__(self) -> "PredictionsParquet":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if not error_type:
            self._flush()
        if self._writer:  # Even after a failure, or pyarrow would write its footer later, to a closed file.
            self._writer.close()

    def _flush(self) -> None:
        if self._writer is None:
            self._writer = pq.ParquetWriter(self._file, self._schema, compression="zstd")
        if self._pending:
            self._writer.write_table(pa.concat_tables([batch.cast(self._schema) for batch in self._pending]))
        self._pending = []
        self._pending_bytes = 0
