"""Reads files as a model's training data was read, and answers each of their rows, in order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ....components.formats.preprocessing import Label, Preprocessing
from ....components.models.signatures import output_name
from ....components.records.features import Column, Feature
from ....components.records.kernels import view
from ....components.records.packing import Packer
from ....components.records.rows import Rows, Slots
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted, listing
from ....components.tables import open_table
from ....components.tables.csv.grammar import tokenize
from ....components.tables.csv.reader import CsvReader
from ....components.tables.options import ReadOptions
from ....components.tables.sources import holds_records
from ....components.tables.table import BadRow, Findings, Needs, Reader, Span
from ....components.workers.tasks import Workers
from .checks import Checks
from .expectations import Expectation, expectations, load_statistics

if TYPE_CHECKING:
    from ....components.models.served import ServedModel

ERROR = "error"  # The column that says why a row has no prediction.


def output_names(labels: Sequence[Label]) -> list[str]:
    found = []
    for label in labels:
        prediction, probability = (output_name(kind, label, labels) for kind in ("prediction", "probability"))
        if label.feature.shape:
            found += [f"{prediction}_{name}" for name in label.feature.columns or range(label.feature.size)]
        else:
            found += [prediction, *(f"{probability}_{name}" for name in label.class_names)]
    return found


def columns_of(feature: Feature) -> tuple[str, ...]:
    return feature.columns or tuple(f"{feature.name}[{at}]" for at in range(feature.size))


class BadRowError(DataError):
    """One bad row more than `data.max_bad_rows` allows."""


@dataclass
class Answers:
    """`statistics` is the folder of the run's. `notes` and the counts are whole once the last batch has been taken."""

    model: "ServedModel"
    options: ReadOptions
    statistics: str | None = None
    keep: Sequence[str] = ()
    code_page: str | None = None

    def __post_init__(self) -> None:
        self.notes: list[events.Note] = []
        self.rows = self.rejected = 0
        own = [*output_names(self.model.fitted.labels), *([ERROR] if self.options.max_bad_rows else [])]
        if clashing := [name for name in self.keep if name in own]:
            raise ConfigError(f"--keep: the output has its own column {clashing[0]!r}. Rename that column in the data.")
        self.names = [*self.keep, *own]

    def of(self, paths: Sequence[str], scratch: str) -> Iterator[pa.Table]:
        """Batches with the columns `names`. A bad row that is allowed has nulls, and its reason in `ERROR`."""
        fitted, is_csv = self.model.fitted, not holds_records(paths[0])
        spread = [
            one for one in fitted.inputs if one.shape and is_csv and (one.columns or one.name not in fitted.lists)
        ]
        vectors = [Feature(one.name, "float", one.shape, columns_of(one)) for one in spread]
        # A CSV's kept cells are read as text, even if the model takes them too, so that they stay as they were written.
        kept = {f"{name} (kept)" if is_csv else name: name for name in self.keep}
        expected = expectations(fitted, load_statistics(self.statistics))
        needs = replace(_needs(fitted, expected, vectors, kept), code_page=self.code_page)
        table = open_table([paths], self.options, needs, Workers(scratch))
        self._say(table.notes())
        reader = table.reader  # It gives a vector whole if the file has that in one column.
        packer = Packer(reader.slots, [one for one in vectors if one.columns[0] in reader.slots.by_name])
        if problem := self.model.misfit(packer.slots):
            raise DataError(f"{paths[0]}: {problem}. Write it as in training.")
        if absent := [name for name in fitted.optional if name not in packer.slots.by_name]:
            lack = f"{paths[0]} has no column {listing(map(repr, absent))}, which the model learned from"
            self._say(
                [events.Note(f"{lack}. It counts as empty, so the predictions are poorer. Add it.", warning=True)]
            )
        checks = Checks(expected, fitted.spellings)
        spans, bad = [span for shard in table.shards[0] for span in shard], list[BadRow]()
        findings, done, total = Findings(bad.append), 0, sum(span.size for span in spans)
        for span in spans:
            events.emit(events.Progress("Predicting", done, total, "bytes"))
            for rows in reader.read(span, findings):  # A batch's bad rows are reported before it comes.
                self._count(len(rows), bad)
                checks.add(packed := packer.pack(rows), packer.slots)
                cells = [_kept_cells(rows, reader.slots, name) for name in kept] + self._answer(packed, packer.slots)
                if self.options.max_bad_rows:
                    cells = _with_bad_rows(cells, rows, bad, [_salvaged(one, reader, span, kept) for one in bad])
                if len(rows) or bad:
                    yield pa.table(cells, self.names)
                bad.clear()
            if findings.evidence:
                problem = "a feature that its first records leave empty has values later"
                raise DataError(f"{table.sources[span.file].name}: {problem}. Fill it in all.")
            done += span.size
        self._say([events.Note(f"Skipped {counted(count, kind)}.") for kind, count in findings.skipped.items()])
        warnings = checks.warnings(table.columns)
        if self.rejected:
            count = f"{self.rejected:,} of {counted(self.rows, 'row')}"
            warnings.append(f"{count} could not be read, and got no prediction. The column {ERROR!r} says why.")
        self._say([events.Note(text, warning=True) for text in warnings])

    def _say(self, notes: Sequence[events.Note]) -> None:
        self.notes += notes
        for note in notes:
            events.emit(note)

    def _count(self, sound: int, bad: Sequence[BadRow]) -> None:
        if len(bad) > (left := self.options.max_bad_rows - self.rejected):
            raise BadRowError(
                f"{bad[left].file}, {bad[left].unit} {bad[left].line:,}: {bad[left].reason}. {bad[left].remedy}"
            )
        self.rows, self.rejected = self.rows + sound + len(bad), self.rejected + len(bad)

    def _answer(self, rows: Rows, slots: Slots) -> list[pa.Array]:
        labels, arrays = self.model.fitted.labels, []
        if not len(rows):
            return [pa.nulls(0)] * len(output_names(labels))
        for label, answer in zip(labels, self.model.answer(rows, slots), strict=True):
            if label.classes:
                classes = pa.array(label.classes, pa.float32() if isinstance(label.classes[0], float) else None)
                arrays.append(classes.take(answer.argmax(axis=1)))
            arrays += map(pa.array, answer.T)
        return arrays


def _needs(
    fitted: Preprocessing, expected: Sequence[Expectation], vectors: Sequence[Feature], kept: Mapping[str, str]
) -> Needs:
    spelled, spread = {column.name: column for column in fitted.spellings}, {one.name: one.columns for one in vectors}
    trained = {}
    for feature in fitted.inputs:
        if feature.name in spelled and spelled[feature.name].type == "empty":
            continue  # Training saw no value in it, so whatever it holds now means nothing to the model.
        if fitted.is_stored_list(feature) and feature.name not in spread:
            trained[feature.name] = Column(
                feature.name, "text", settled=True, is_list=feature.is_list
            )  # In a CSV, JSON.
            continue
        for name in spread.get(feature.name, [feature.name]):
            trained[name] = spelled.get(name, Column(name, feature.type))
    trained |= {name: Column(name, "text", settled=True) for name in kept if name not in trained}
    words = {one.feature.name: one.vocabulary for one in expected if one.feature.type == "text"}
    known = {name: {*own.values, *own.dropped} for name, own in words.items() if own}
    labels = [label.feature.name for label in fitted.labels]
    return Needs(labels, trained=trained, aliases=kept, known=known, optional=fitted.optional, vectors=vectors)


def _kept_cells(rows: Rows, slots: Slots, name: str) -> pa.Array:
    feature, slot = slots.by_name[name], slots[name].start
    if feature.shape or feature.is_list:
        raise ConfigError(
            f"--keep: {name!r} is a {'list' if feature.is_list else 'vector'}. Keep features that have one value."
        )
    if feature.kind == "bytes":
        try:
            return rows.text(slot).cast(pa.string())
        except pa.ArrowInvalid:
            raise DataError(f"--keep: {name!r} holds bytes that are not text. Keep another feature.") from None
    values = rows.ints[slot] if feature.kind == "int64" else rows.floats[slot].astype(np.float32)
    return pa.array(values, mask=~rows.present(slots, name)[0])


def _salvaged(bad: BadRow, reader: Reader, span: Span, kept: Mapping[str, str]) -> list[str | None]:
    """A bad row's cells to keep. With too few or too many cells, only the first is known to be in its place."""
    if not kept or not isinstance(reader, CsvReader):
        return [None] * len(kept)
    file = reader.files[span.file]
    records = tokenize(view(bad.text.encode()), file.layout.dialect, True)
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
