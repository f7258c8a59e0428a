"""Predicts the rows of one shard of a table, in order. It runs on any worker."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..preprocessing.log_link import find_bad_exposure
from ..records.packing import VectorPacker
from ..records.rows import Rows, Slots
from ..system.errors import ConfigError, DataError
from ..tables.bad_cells import cells_of_bad_row
from ..tables.table import BadRow, FileRange, ReadFindings, TableReader
from ..validation.counts import ColumnCounts
from .bad_rows import insert_bad_rows
from .outputs import prediction_columns
from .served import ServedModel


@dataclass
class ShardFindings:
    """What reading a shard for a model finds besides rows."""

    counts: list[ColumnCounts] = field(default_factory=list)  # For each of the model's profiles.
    bad_rows: list[BadRow] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # Lines that are no rows, by kind.


@dataclass
class ShardPredictions(ShardFindings):
    """What `PredictShard` returns."""

    # Each has the kept columns, the model's outputs, and if bad rows are allowed the reason for each of those.
    batches: list[list[pa.Array]] = field(default_factory=list)


class ReadBatch(NamedTuple):
    """Some rows of a shard."""

    rows: Rows
    packed: Rows  # The same, with the model's vectors.
    file: int  # Its index among the table's sources.
    bad_rows: list[BadRow]  # Those that lay among the rows.


@dataclass(frozen=True)
class PredictShard:
    """Reads a shard, predicts its rows, and counts how they differ from those of training."""

    model: ServedModel
    reader: TableReader
    file_names: list[str]
    packer: VectorPacker
    kept: Mapping[str, str]  # The columns to copy to the output: the reader's name for each, and its own.
    max_bad_rows: int  # With more, it returns early.
    reasons: int = 0

    def __call__(self, ranges: Sequence[FileRange]) -> ShardPredictions:
        result = ShardPredictions()
        for rows, packed, file, bad_rows in self.read(ranges, result):
            columns = [_kept_column(rows, self.reader.slots, name) for name in self.kept]
            outputs = self.model.predict_rows(packed, self.packer.slots)
            inputs = self.model.input_batches(packed, self.packer.slots)
            columns += prediction_columns(self.model, outputs, inputs, self.reasons)
            if self.max_bad_rows:
                kept_cells = [cells_of_bad_row(self.reader, file, row, self.kept) for row in bad_rows]
                columns = insert_bad_rows(columns, rows.lines, bad_rows, [row.line for row in bad_rows], kept_cells)
            if len(rows) or bad_rows:
                result.batches.append(columns)
        return result

    def read(self, ranges: Sequence[FileRange], result: ShardFindings) -> Iterator[ReadBatch]:
        """The shard's rows, checked and counted in `result`. It ends early at one bad row more than are allowed."""
        result.counts = [ColumnCounts() for _ in self.model.profiles]
        bad_rows: list[BadRow] = []  # Of the current batch. The reader reports them before it yields the batch.
        findings = ReadFindings(bad_rows.append, result.skipped)
        for file_range in ranges:
            for rows in self.reader.read(file_range, findings):
                result.bad_rows += bad_rows
                if len(result.bad_rows) > self.max_bad_rows:
                    return
                self._check_exposures(rows, self.file_names[file_range.file])
                packed = self.packer.pack(rows)
                for profile, counts in zip(self.model.profiles, result.counts, strict=True):
                    counts.add(profile, packed, self.packer.slots)
                yield ReadBatch(rows, packed, file_range.file, bad_rows.copy())
                bad_rows.clear()
            if findings.evidence:
                problem = "a feature that its first records leave empty has values later"
                raise DataError(f"{self.file_names[file_range.file]}: {problem}. Fill it in all.")
        for counts in result.counts:
            counts.unknown_values.compact()

    def _check_exposures(self, rows: Rows, file_name: str) -> None:
        offset = self.model.fitted.offset
        if not offset:
            return
        exposures = np.full(len(rows), np.nan)
        if offset.feature in self.reader.slots.by_name:
            exposures = rows.numbers(self.reader.slots, offset.feature)[0]
        bad = find_bad_exposure(exposures)
        if bad:
            raise DataError(f"{file_name}, column {offset.feature!r}: in one row {bad[1]}")


def _kept_column(rows: Rows, slots: Slots, name: str) -> pa.Array:
    """A column to copy to the output, with nulls for its missing cells."""
    feature = slots.by_name[name]
    if feature.shape or feature.is_list:
        kind = "list" if feature.is_list else "vector"
        raise ConfigError(f"--keep: {name!r} is a {kind}. Keep features that have one value.")
    slot = slots[name].start
    if feature.kind == "bytes":
        indices = pa.array(np.arange(len(rows)), mask=~rows.has_text[slot])
        try:
            return rows.text(slot).take(indices).cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(f"--keep: {name!r} holds bytes that are not text. Keep another feature.") from None
    is_missing = ~rows.present(slots, name)[0]
    if feature.kind == "int64":
        return pa.array(rows.ints[slot], mask=is_missing)
    return pa.array(rows.floats[slot].astype(np.float32), mask=is_missing)
