"""Writes batches of predictions as Parquet, with their own types."""

from collections.abc import Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_BYTES = 1 << 24


class PredictionsParquet:
    formulas = 0  # No spreadsheet runs a cell of Parquet, so none is escaped.

    def __init__(self, file: BinaryIO, names: Sequence[str]) -> None:
        self._file, self._writer = file, None
        self._schema = pa.schema(dict.fromkeys(names, pa.null()))
        self._pending, self._pending_bytes = list[pa.Table](), 0

    def write(self, batch: pa.Table) -> None:
        """A batch of bad rows alone has no types, so it waits for one that has."""
        self._schema = pa.unify_schemas([self._schema, batch.schema])
        self._pending.append(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_bytes >= _GROUP_BYTES and pa.null() not in self._schema.types:
            self._flush()

    def _flush(self) -> pq.ParquetWriter:
        writer = self._writer = self._writer or pq.ParquetWriter(self._file, self._schema, compression="zstd")
        if self._pending:
            writer.write_table(pa.concat_tables([batch.cast(self._schema) for batch in self._pending]))
        self._pending, self._pending_bytes = [], 0
        return writer

    def finish(self) -> None:
        self._flush().close()

    def abandon(self) -> None:
        """pyarrow would otherwise write its footer later, to a closed file."""
        if self._writer:
            self._writer.close()
