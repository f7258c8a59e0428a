"""Reads files as a model's training data was read, and answers each of their rows, in order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ....components.formats.preprocessing import Preprocessing
from ....components.inference.explainer import explainer_of
from ....components.inference.row_checker import check
from ....components.inference.served import ServedModel
from ....components.inference.shard_prediction import PredictShard, output_names
from ....components.records.features import ColumnFormat, Feature
from ....components.records.packing import VectorPacker
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted
from ....components.tables.file_formats import CSV
from ....components.tables.opening import open_table
from ....components.tables.options import ReadOptions
from ....components.tables.sources import holds_tfrecords
from ....components.tables.table import BadRow, Table, TableNeeds
from ....components.validation.counts import ColumnCounts
from ....components.validation.training import Expectation, training_profiles
from ....components.validation.units import UnitChange, unit_changes
from ....components.workers.tasks import Workers

ERROR = "error"  # The column that says why a row has no prediction.


def columns_of(feature: Feature) -> tuple[str, ...]:
    return feature.columns or tuple(f"{feature.name}[{at}]" for at in range(feature.size))


class BadRowError(DataError):
    """One bad row more than `data.max_bad_rows` allows."""


@dataclass
class TablePredictor:
    """`notes` and the counts are whole once the last batch has been taken."""

    model: ServedModel
    options: ReadOptions
    keep: Sequence[str] = ()
    code_page: str | None = None
    reasons: int = 0  # How many columns explain each prediction.

    def __post_init__(self) -> None:
        self.notes: list[events.Note] = []
        self.rows = self.rejected = 0
        self.reasons = self.reasons and min(self.reasons, len(explainer_of(self.model).names))
        own = [*output_names(self.model.fitted.labels, self.reasons), *([ERROR] if self.options.max_bad_rows else [])]
        if clashing := [name for name in self.keep if name in own]:
            raise ConfigError(f"--keep: the output has its own column {clashing[0]!r}. Rename that column in the data.")
        self.names = [*self.keep, *own]

    def of(self, paths: Sequence[str], workers: Workers) -> Iterator[pa.Table]:
        """Batches with the columns `names`. A bad row that is allowed has nulls, and its reason in `ERROR`.

        The columns are checked before the last shard's batches come, so a small table that is refused gives none.
        """
        fitted = self.model.fitted
        # A CSV's kept cells are read as text, even if the model takes them too, so that they stay as they were written.
        kept = {name if holds_tfrecords(paths[0]) else f"{name} (kept)": name for name in self.keep}
        expected = training_profiles(fitted)
        further = TableNeeds(aliases=kept, code_page=self.code_page, added_bytes=4 * len(self.names))
        table, packer, notes = open_for_model(self.model, paths, self.options, workers, expected, further)
        self._say(notes)
        names, shards = [source.name for source in table.sources], table.shards[0]
        work = PredictShard(
            self.model, table.reader, names, packer, expected, kept, self.options.max_bad_rows, self.reasons
        )
        differences, skipped, warnings = [ColumnCounts() for _ in expected], Counter[str](), list[str]()
        sizes = [sum(span.size for span in spans) for spans in shards]
        for done, answered in enumerate(workers.stream("Predicting", work, shards, sizes), 1):
            self._count(sum(len(batch[0]) for batch in answered.batches), answered.bad)
            skipped.update(answered.skipped)
            for total, more in zip(differences, answered.differences, strict=True):
                total.merge(more)
            if done == len(shards):
                warnings = check(zip(expected, differences, strict=True), self._unit_changes(table))
            yield from (pa.table(batch, self.names) for batch in answered.batches)
        self._say([events.Note(f"Skipped {counted(count, kind)}.") for kind, count in skipped.items()])
        if self.rejected:
            count = f"{self.rejected:,} of {counted(self.rows, 'row')}"
            warnings.append(f"{count} could not be read, and got no prediction. The column {ERROR!r} says why.")
        self._say([events.Note(text, warning=True) for text in warnings])

    def _unit_changes(self, table: Table) -> list[UnitChange]:
        is_typed = any(source.format != CSV for source in table.sources)
        return unit_changes(self.model.fitted.spellings, table.columns, is_typed)

    def _say(self, notes: Sequence[events.Note]) -> None:
        self.notes += notes
        for note in notes:
            events.emit(note)

    def _count(self, rows: int, bad: Sequence[BadRow]) -> None:
        if len(bad) > (left := self.options.max_bad_rows - self.rejected):
            raise BadRowError(
                f"{bad[left].file}, {bad[left].unit} {bad[left].line:,}: {bad[left].reason}. {bad[left].remedy}"
            )
        self.rows, self.rejected = self.rows + rows, self.rejected + len(bad)


def open_for_model(
    model: ServedModel,
    paths: Sequence[str],
    options: ReadOptions,
    workers: Workers,
    expected: Sequence[Expectation] | None = None,
    further: TableNeeds | None = None,
) -> tuple[Table, VectorPacker, list[events.Note]]:
    """Opens files with the model's columns, read as training read them. The packer joins its vectors' columns."""
    fitted, is_csv = model.fitted, not holds_tfrecords(paths[0])
    expected = expected or training_profiles(fitted)
    shaped = [expectation.feature for expectation in expected if expectation.feature.shape and is_csv]
    spread = [feature for feature in shaped if feature.columns or feature.name not in fitted.lists]
    vectors = [Feature(feature.name, "float", feature.shape, columns_of(feature)) for feature in spread]
    table = open_table([paths], options, _needs(fitted, expected, vectors, further or TableNeeds()), workers)
    slots = table.reader.slots  # It gives a vector whole if the file has that in one column.
    packer = VectorPacker(slots, [one for one in vectors if one.columns[0] in slots.by_name])
    if problem := model.input_mismatch(packer.slots):
        raise DataError(f"{paths[0]}: {problem}. Write it as in training.")
    return table, packer, list(table.notes())


def _needs(
    fitted: Preprocessing, expected: Sequence[Expectation], vectors: Sequence[Feature], further: TableNeeds
) -> TableNeeds:
    spelled, spread = {column.name: column for column in fitted.spellings}, {one.name: one.columns for one in vectors}
    trained = {}
    for feature in (expectation.feature for expectation in expected):
        if fitted.is_stored_list(feature) and feature.name not in spread:
            trained[feature.name] = ColumnFormat(
                feature.name, "text", settled=True, is_list=feature.is_list
            )  # In a CSV, JSON.
            continue
        for name in spread.get(feature.name, [feature.name]):
            trained[name] = spelled.get(name, ColumnFormat(name, feature.type))
    trained |= {name: ColumnFormat(name, "text", settled=True) for name in further.aliases if name not in trained}
    words = {one.feature.name: one.vocabulary for one in expected if one.feature.type == "text"}
    known = {name: set(vocabulary.values) for name, vocabulary in words.items() if vocabulary}
    labels = [label.feature.name for label in fitted.labels]
    return replace(further, labels=labels, trained=trained, known=known, vectors=vectors)
