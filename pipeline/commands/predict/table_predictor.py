"""Reads files as a model's training data was read, and predicts each of their rows, in order."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import pyarrow as pa

from ....components.formats.preprocessing import Preprocessing
from ....components.inference.explainer import available_reasons
from ....components.inference.given_rows import comma_list_kind, element_columns
from ....components.inference.outputs import output_names
from ....components.inference.served import ServedModel
from ....components.inference.shard_prediction import PredictShard, ShardFindings
from ....components.records.features import ColumnFormat, Feature
from ....components.records.packing import VectorPacker
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.system.wording import counted
from ....components.tables.file_formats import CSV
from ....components.tables.list_cells import ListCellReader
from ....components.tables.opening import open_table
from ....components.tables.options import ReadOptions
from ....components.tables.sources import holds_tfrecords
from ....components.tables.table import BadRow, Table, TableNeeds
from ....components.validation.checks import check_new_rows
from ....components.validation.counts import ColumnCounts
from ....components.validation.training import required_inputs, training_profiles
from ....components.validation.units import UnitChange, unit_changes
from ....components.workers.tasks import Task, Workers

Findings = TypeVar("Findings", bound=ShardFindings)
ERROR = "error"  # The column that says why a row has no prediction.


class BadRowError(DataError):
    """One bad row more than `data.max_bad_rows` allows."""

    @classmethod
    def at(cls, row: BadRow) -> "BadRowError":
        """The error that names this row, its problem and the fix."""
        return cls(f"{row.file}, {row.unit} {row.line:,}: {row.reason}. {row.remedy}")

    def with_advice(self, allowed: int, purpose: str) -> DataError:
        """The error for the user, who has `allowed` so many bad rows. `purpose` is what allowing some would do."""
        if allowed:
            return DataError(f"{self} That is more than the {allowed:,} that data.max_bad_rows allows.")
        return DataError(f"{self} Or give --set data.max_bad_rows=N {purpose}.")


@dataclass
class TablePredictor:
    """Predicts the rows of files. `names` are the output's columns.

    The counts of all `rows` and of the `rejected` ones are complete once the last batch has been taken.
    """

    model: ServedModel
    options: ReadOptions
    keep: Sequence[str] = ()  # The columns to copy to the output.
    code_page: str | None = None  # The encoding that training stated, for a file that is not Unicode.
    reasons: int = 0  # How many columns explain each prediction.

    def __post_init__(self) -> None:
        self.rows = 0
        self.rejected = 0
        self.reasons = available_reasons(self.model, self.reasons)
        outputs = output_names(self.model.fitted.labels, self.reasons)
        if self.options.max_bad_rows:
            outputs.append(ERROR)
        for name in self.keep:
            if name in outputs:
                raise ConfigError(f"--keep: the output has its own column {name!r}. Rename that column in the data.")
        self.names = [*self.keep, *outputs]

    def predict(self, paths: Sequence[str], workers: Workers) -> Iterator[pa.Table]:
        """Batches with a row for each row of the files, in order. An allowed bad row has nulls, and its `ERROR`.

        The columns are checked before the last shard's batches come, so a small table that is refused gives none.
        """
        table, predict_shard = self.open(paths, workers)
        for result in self.stream("Predicting", table, predict_shard, table.shards[0], workers):
            for batch in result.batches:
                self.rows += len(batch[0])
                yield pa.table(batch, self.names)
        self._warn_of_rejected_rows()

    @contextlib.contextmanager
    def labelled(
        self, paths: Sequence[str], further: Sequence[Feature], workers: Workers
    ) -> Iterator[tuple["TablePredictor", Sequence[str]]]:
        """Gives the files that hold the rows to score, with any of the `further` columns, and their predictor."""
        yield self, paths

    def open(
        self, paths: Sequence[str], workers: Workers, further: Sequence[Feature] = (), shards: int | None = None
    ) -> tuple[Table, PredictShard]:
        """The files as a table, which also has those of the `further` features that they hold, and its reader."""
        kept = self._kept_aliases(paths)
        needs = TableNeeds(aliases=kept, code_page=self.code_page, added_bytes=4 * len(self.names), shards=shards)
        table, packer = open_for_model(self.model, paths, self.options, workers, needs, further)
        self._report(table.notes())
        file_names = [source.name for source in table.sources]
        return table, PredictShard(
            self.model, table.reader, file_names, packer, kept, self.options.max_bad_rows, self.reasons
        )

    def stream(
        self, action: str, table: Table, work: Callable[[Task], Findings], tasks: Sequence[Task], workers: Workers
    ) -> Iterator[Findings]:
        """The results of `work`, which has a task for each of the table's shards. Checks the rows that it read."""
        profiles = self.model.profiles
        sizes = [sum(file_range.size for file_range in shard) for shard in table.shards[0]]
        totals = [ColumnCounts() for _ in profiles]
        skipped = Counter[str]()
        warnings: list[str] = []
        for done, result in enumerate(workers.stream(action, work, tasks, sizes), 1):
            self._count_bad_rows(result.bad_rows)
            skipped.update(result.skipped)
            for total, counts in zip(totals, result.counts, strict=True):
                total.merge(counts)
            if done == len(tasks):
                warnings = check_new_rows(zip(profiles, totals, strict=True), self.unit_changes(table))
            yield result
        self._report([events.Note(f"Skipped {counted(count, kind)}.") for kind, count in skipped.items()])
        for warning in warnings:
            self._warn(warning)

    def _kept_aliases(self, paths: Sequence[str]) -> dict[str, str]:
        """For each column to keep, the name under which it is read, and its own.

        Outside TFRecords it is read once more, as text, even if the model takes it too. So it stays as it was written.
        """
        if holds_tfrecords(paths[0]):
            return {name: name for name in self.keep}
        return {f"{name} (kept)": name for name in self.keep}

    def unit_changes(self, table: Table) -> list[UnitChange]:
        """The columns that the table writes with another unit than training did."""
        is_typed = any(source.format != CSV for source in table.sources)
        return unit_changes(self.model.fitted.spellings, table.columns, is_typed)

    def _count_bad_rows(self, bad_rows: Sequence[BadRow]) -> None:
        """Raises `BadRowError` at the first bad row that is not allowed."""
        allowed = self.options.max_bad_rows - self.rejected
        if len(bad_rows) > allowed:
            raise BadRowError.at(bad_rows[allowed])
        self.rejected += len(bad_rows)

    def _report(self, notes: Sequence[events.Note]) -> None:
        for note in notes:
            events.emit(note)

    def _warn(self, text: str) -> None:
        self._report([events.Note(text, warning=True)])

    def _warn_of_rejected_rows(self) -> None:
        if self.rejected:
            count = f"{self.rejected:,} of {counted(self.rows, 'row')}"
            self._warn(f"{count} could not be read, and got no prediction. The column {ERROR!r} says why.")


def open_for_model(
    model: ServedModel,
    paths: Sequence[str],
    options: ReadOptions,
    workers: Workers,
    needs: TableNeeds | None = None,
    further: Sequence[Feature] = (),
) -> tuple[Table, VectorPacker]:
    """Opens files for the model's columns, read as in training, and for any other `needs`.

    The `further` features, such as the labels, are read too if the files have them. The packer joins the columns of
    vectors. Raises `DataError` if a column does not fit the model.
    """
    fitted = model.fitted
    inputs = required_inputs(fitted)
    input_names = {feature.name for feature in inputs}
    further = [feature for feature in further if feature.name not in input_names]
    vectors = []  # Those that may be spread over several columns, which they never are in TFRecords.
    if not holds_tfrecords(paths[0]):
        for feature in (*inputs, *further):
            if feature.shape and (feature.columns or feature.name not in fitted.lists):
                vectors.append(Feature(feature.name, "float", feature.shape, element_columns(feature)))
    table = open_table([paths], options, _add_model_needs(needs or TableNeeds(), fitted, further, vectors), workers)
    slots = table.reader.slots  # It gives a vector whole if the file has that in one column.
    list_kinds = {}
    for feature in fitted.inputs:
        given = slots.by_name.get(feature.name)
        if feature.name in fitted.lists and given and given.type == "text" and not (given.is_list or given.shape):
            list_kinds[feature.name] = comma_list_kind(feature, fitted)
    if list_kinds:
        table.reader = ListCellReader(table.reader, list_kinds, [source.name for source in table.sources])
    packer = VectorPacker(slots, [vector for vector in vectors if slots.by_name.keys() >= set(vector.columns)])
    problem = model.input_mismatch(packer.slots)
    if problem:
        raise DataError(f"{paths[0]}: {problem}. Write it as in training.")
    return table, packer


def _add_model_needs(
    needs: TableNeeds, fitted: Preprocessing, further: Sequence[Feature], vectors: Sequence[Feature]
) -> TableNeeds:
    formats = {column.name: column for column in fitted.spellings}
    vector_columns = {vector.name: vector.columns for vector in vectors}
    trained = {}
    known = {}
    for profile in training_profiles(fitted):
        feature = profile.feature
        if feature.type == "text" and profile.vocabulary:
            known[feature.name] = set(profile.vocabulary.values)
        if fitted.is_stored_list(feature) and feature.name not in vector_columns:  # A CSV has it as JSON.
            trained[feature.name] = ColumnFormat(feature.name, "text", settled=True, is_list=feature.is_list)
            continue
        for name in vector_columns.get(feature.name, [feature.name]):
            trained[name] = formats.get(name, ColumnFormat(name, feature.type))
    optional = []
    for feature in further:
        for name in vector_columns.get(feature.name, [feature.name]):
            if name not in trained:
                trained[name] = formats.get(name, ColumnFormat(name, feature.type))
                optional.append(name)
    for alias in needs.aliases:
        trained.setdefault(alias, ColumnFormat(alias, "text", settled=True))
    labels = [label.feature.name for label in fitted.labels]
    return replace(needs, labels=labels, trained=trained, known=known, vectors=vectors, optional=optional)
