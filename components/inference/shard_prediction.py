"""Answers the rows of one shard of a table, in order. It runs on any worker."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ..formats.preprocessing import FittedLabel
from ..metrics.decisions import predicted_classes
from ..records.kernels import readonly_view
from ..records.packing import VectorPacker
from ..records.rows import Rows, Slots
from ..system.errors import ConfigError, DataError
from ..tables.csv.grammar import tokenize
from ..tables.csv.reader import CsvReader
from ..tables.table import BadRow, FileRange, ReadFindings, TableReader
from ..validation.counts import ColumnCounts
from ..validation.training import Expectation
from .explainer import explainer_of
from .served import ServedModel
from .signatures import output_name


def output_names(labels: Sequence[FittedLabel], reasons: int = 0) -> list[str]:
    found = []
    for label in labels:
        prediction, probability = (output_name(kind, label, labels) for kind in ("prediction", "probability"))
        if label.feature.shape:
            found += [f"{prediction}_{name}" for name in label.feature.columns or range(label.feature.size)]
        else:
            found += [prediction, *(f"{probability}_{name}" for name in label.class_names)]
    ranks = [f"{kind}_{rank}" for rank in range(1, reasons + 1) for kind in ("reason", "effect")]
    return found + [output_name(name, label, labels) for label in labels for name in ranks]


def prediction_columns(model: ServedModel, parts: Sequence[Mapping[str, Any]], reasons: int = 0) -> list[pa.Array]:
    """Those that `output_names` names. Each part has the model's inputs for some rows."""
    labels, arrays = model.fitted.labels, []
    if not parts:
        return [pa.nulls(0)] * len(output_names(labels, reasons))
    answers = model.predict_batches(parts)
    for label, answer in zip(labels, answers, strict=True):
        if label.classes:
            classes = pa.array(label.classes, pa.float32() if isinstance(label.classes[0], float) else None)
            arrays.append(classes.take(predicted_classes(label, answer)))
        arrays += map(pa.array, answer.T)
    return arrays + (explainer_of(model).columns(parts, answers, reasons) if reasons else [])


@dataclass
class ShardPredictions:
    differences: list[ColumnCounts]  # For each expectation.
    batches: list[list[pa.Array]] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class PredictShard:
    """A batch has the kept cells and the model's outputs; and if bad rows are allowed, the reason for each of those."""

    model: ServedModel
    reader: TableReader
    file_names: list[str]
    packer: VectorPacker
    expected: list[Expectation]
    kept: Mapping[str, str]  # By the name under which the reader gives it, each column's own.
    most_bad_rows: int  # It stops at more.
    reasons: int = 0

    def __call__(self, spans: Sequence[FileRange]) -> ShardPredictions:
        answered, bad, slots = (
            ShardPredictions([ColumnCounts() for _ in self.expected]),
            list[BadRow](),
            self.packer.slots,
        )
        findings = ReadFindings(bad.append, answered.skipped)
        for span in spans:
            for rows in self.reader.read(span, findings):  # A batch's bad rows are reported before it comes.
                answered.bad += bad
                if len(answered.bad) > self.most_bad_rows:
                    return answered
                packed = self.packer.pack(rows)
                for expected, differences in zip(self.expected, answered.differences, strict=True):
                    differences.add(expected, packed, slots)
                cells = [_kept_cells(rows, self.reader.slots, name) for name in self.kept]
                cells += prediction_columns(self.model, list(self.model.columns(packed, slots)), self.reasons)
                if self.most_bad_rows:
                    cells = _with_bad_rows(
                        cells, rows, bad, [_salvaged(one, self.reader, span, self.kept) for one in bad]
                    )
                if len(rows) or bad:
                    answered.batches.append(cells)
                bad.clear()
            if findings.evidence:
                problem = "a feature that its first records leave empty has values later"
                raise DataError(f"{self.file_names[span.file]}: {problem}. Fill it in all.")
        for differences in answered.differences:
            differences.strangers.compact()
        return answered


def _kept_cells(rows: Rows, slots: Slots, name: str) -> pa.Array:
    feature, slot = slots.by_name[name], slots[name].start
    if feature.shape or feature.is_list:
        raise ConfigError(
            f"--keep: {name!r} is a {'list' if feature.is_list else 'vector'}. Keep features that have one value."
        )
    if feature.kind == "bytes":
        try:
            return rows.text(slot).take(pa.array(np.arange(len(rows)), mask=~rows.has_text[slot])).cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(f"--keep: {name!r} holds bytes that are not text. Keep another feature.") from None
    values = rows.ints[slot] if feature.kind == "int64" else rows.floats[slot].astype(np.float32)
    return pa.array(values, mask=~rows.present(slots, name)[0])


def _salvaged(bad: BadRow, reader: TableReader, span: FileRange, kept: Mapping[str, str]) -> list[str | None]:
    """A bad row's cells to keep. With too few or too many cells, only the first is known to be in its place."""
    if not kept or not isinstance(reader, CsvReader):
        return [None] * len(kept)
    file = reader.files[span.file]
    records = tokenize(readonly_view(bad.text.encode()), file.layout.dialect, True)
    cells = records.row(0) if len(records) else []
    cells = cells if len(cells) == len(file.layout.names) else cells[:1]
    return [cells[at] if (at := file.positions[name]) < len(cells) else None for name in kept]


def _with_bad_rows(
    columns: list[pa.Array], rows: Rows, bad: Sequence[BadRow], salvaged: Sequence[Sequence[str | None]]
) -> list[pa.Array]:
    """Adds the column of reasons, and puts the `bad` rows back among the others, led by their `salvaged` cells."""
    columns = [*columns, pa.nulls(len(rows), pa.string())]
    if not bad or rows.lines is None:
        return columns
    reasons = [f"{os.path.basename(one.file)}, {one.unit} {one.line}: {one.reason}" for one in bad]
    blanks = [[None] * len(bad)] * (len(columns) - len(salvaged[0]) - 1)
    added = [*zip(*salvaged, strict=True), *blanks, reasons]
    order = np.argsort(np.concatenate([rows.lines, [one.line for one in bad]]), kind="stable")
    return [
        pa.concat_arrays([column, pa.array(cells, column.type)]).take(order)
        for column, cells in zip(columns, added, strict=True)
    ]
