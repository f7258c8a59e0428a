"""One pass over the training split, which gathers the moments, value counts and sample that fitting needs."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...formats.examples import ExamplesMetadata
from ...records.features import Feature
from ...records.logarithm import signed_log
from ...records.reading import read_rows
from ...records.rows import Rows, Slots, concatenate_rows
from ...records.sampling import RowSampler
from ...records.summaries import BoundedCounter, Moments, ValueCounts
from ...storage import files
from ...system.errors import DataError
from ...workers.tasks import Workers
from ..options import FeatureOptions, TransformOptions

MAX_CLASSES = 10_000  # A label's values are counted exactly up to this many.
# The sample is held in memory, so its rows, its values and its text each have a limit.
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_VALUES = 3_000_000
_MAX_SAMPLE_TEXT_BYTES = 50_000_000
_MIN_TEXT_SAMPLE_ROWS = 1000  # Long texts do not shrink the sample below this.
# A column of unique ids fills any counter, so the first pass leaves each at most the room that one of so many gets.
_MIN_LARGE_COLUMNS = 4


def counter_capacity(vocabulary_size: int) -> int:
    """A full counter forgets its rarest values, so it gets room to spare."""
    return 4 * max(vocabulary_size, 1000)


@dataclass
class TrainingSummary:
    """Statistics of the training rows that have every label, for the features in `slots`."""

    slots: Slots
    rows: int
    floats: Moments  # By float slot.
    ints: Moments  # By integer slot.
    logs: dict[str, Moments]  # Of the signed logarithm, for each feature whose method is `log`.
    sample: Rows
    counters: dict[str, BoundedCounter] = field(default_factory=dict)  # Of vocabularies, and of labels with classes.

    @classmethod
    def of(cls, rows: Rows, slots: Slots, log_features: Sequence[str] = ()) -> "TrainingSummary":
        """The moments of one batch, which is also the sample."""
        ints = Moments.of(np.where(rows.has_int, rows.ints, np.nan))
        logs = {name: Moments.of(signed_log(rows.numbers(slots, name))) for name in log_features}
        return cls(slots, len(rows), Moments.of(rows.floats), ints, logs, rows)

    def add_moments(self, other: "TrainingSummary") -> None:
        """Adds the count and the moments of the next rows."""
        self.rows += other.rows
        self.floats = self.floats.merged(other.floats)
        self.ints = self.ints.merged(other.ints)
        self.logs = {name: moments.merged(other.logs[name]) for name, moments in self.logs.items()}

    def moments(self, name: str) -> Moments:
        """The moments of each element of a numeric feature."""
        if self.slots.by_name[name].kind == "float":
            return self.floats.at(self.slots[name])
        return self.ints.at(self.slots[name])

    def counts(self, name: str) -> ValueCounts:
        """The rows of each value of a feature that has a counter."""
        return self.counters[name].compact().decoded()


@dataclass(frozen=True)
class TrainingData:
    """The `Examples` artifact that the transform is fitted on, and the means to read it."""

    folder: str
    table: ExamplesMetadata
    options: TransformOptions
    workers: Workers

    def summarize(
        self,
        labels: Sequence[Feature],
        features: Sequence[Feature],
        methods: Mapping[str, FeatureOptions],
        task: str | None,
    ) -> TrainingSummary:
        """Reads the training split once. Raises `DataError` if no row of it has every label."""
        slots = Slots(list(dict.fromkeys([*labels, *features])))
        train = self.table.splits["train"]
        paths = train.paths(self.folder)
        vocabularies = {name: column.size for name, column in methods.items() if column.method == "vocabulary"}
        largest_size = self.options.category_limit(train.rows, _MIN_LARGE_COLUMNS)
        capacities = {name: counter_capacity(size or largest_size) for name, size in vocabularies.items()}
        if task != "regression":
            capacities |= {label.name: MAX_CLASSES for label in labels if not label.shape}
        analyze = AnalyzeShard(
            slots,
            labels=[label.name for label in labels],
            log_features=[name for name, column in methods.items() if column.method == "log"],
            counter_capacities=capacities,
            sample_share=_sample_size(paths, slots) / max(train.rows, 1),
        )
        summaries = self.workers.map("Analysing", analyze, list(enumerate(paths)), list(map(files.size, paths)))
        summary = self._merge(summaries, [name for name, size in vocabularies.items() if not size])
        if not summary.rows:
            raise DataError(
                f"No training row has a value in the label {' and '.join(map(repr, analyze.labels))}. "
                "Check data.label and data.missing."
            )
        return summary

    def _merge(self, summaries: Iterator[TrainingSummary], growing: Sequence[str]) -> TrainingSummary:
        """Merges the shards' summaries in order. The vocabularies that are `growing` with the table share its room."""
        summary = next(summaries)
        samples = [summary.sample]
        with ThreadPoolExecutor(self.workers.count) as pool:
            for other in summaries:
                summary.add_moments(other)
                samples.append(other.sample)
                large_columns = sum(self.is_large(summary.counters[name]) for name in growing)
                size = self.options.category_limit(self.table.splits["train"].rows, large_columns)
                for name in growing:
                    summary.counters[name].capacity = min(summary.counters[name].capacity, counter_capacity(size))
                list(pool.map(BoundedCounter.merge, summary.counters.values(), other.counters.values()))
            list(pool.map(BoundedCounter.compact, summary.counters.values()))
        summary.sample = concatenate_rows(samples, summary.slots)
        return summary

    def is_large(self, counter: BoundedCounter) -> bool:
        """Whether a column has far more values than the base vocabulary takes."""
        return not counter.is_exact or counter.size > counter_capacity(self.options.base_vocabulary)


def _sample_size(paths: Sequence[str], slots: Slots) -> float:
    """How many rows to sample. The first batch shows how long the texts are."""
    size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES / slots.width)
    if not slots.totals["bytes"]:
        return size
    for path in paths:
        for rows in read_rows(path, slots):
            row_bytes = 1 + rows.text_bytes / len(rows)
            return min(size, max(_MIN_TEXT_SAMPLE_ROWS, _MAX_SAMPLE_TEXT_BYTES / row_bytes))
    return size


@dataclass(frozen=True)
class AnalyzeShard:
    """A worker's function from a shard's index and path to its summary."""

    slots: Slots
    labels: list[str]
    log_features: list[str]
    counter_capacities: dict[str, int]
    sample_share: float

    def __call__(self, shard: tuple[int, str]) -> TrainingSummary:
        index, path = shard
        sampler = RowSampler(self.sample_share, seed=index)
        samples = []
        summary = TrainingSummary.of(concatenate_rows([], self.slots), self.slots, self.log_features)
        summary.counters = {name: BoundedCounter(capacity) for name, capacity in self.counter_capacities.items()}
        for rows in read_rows(path, self.slots):
            is_labelled = has_labels(rows, self.slots, self.labels)
            if not is_labelled.all():
                rows = rows.take(np.flatnonzero(is_labelled))
            summary.add_moments(TrainingSummary.of(rows, self.slots, self.log_features))
            samples.append(rows.take(sampler.choose(len(rows))))
            for name, counter in summary.counters.items():
                if counter.is_exact or name not in self.labels:  # A label with too many values has no classes.
                    counter.add(values_to_count(rows, self.slots, name))
        for counter in summary.counters.values():
            counter.compact()
        summary.sample = concatenate_rows(samples, self.slots)
        return summary


def values_to_count(rows: Rows, slots: Slots, name: str) -> pa.Array:
    """A column of single values from records, as `ValueCounts` takes it."""
    slot = slots[name].start
    kind = slots.by_name[name].kind
    if kind == "bytes":
        return rows.text(slot)  # A missing cell decodes as empty, which `ValueCounts.decoded` leaves out.
    if kind == "int64":
        return pa.array(rows.ints[slot][rows.has_int[slot]])
    return pa.array(rows.floats[slot][np.isfinite(rows.floats[slot])] + 0.0)  # The sum turns -0.0 into 0.0.


def text_counts(rows: Rows, slots: Slots, name: str) -> ValueCounts:
    """Counts a text column's cells, without the spaces around them. Missing and blank cells are left out."""
    slot = slots[name].start
    return ValueCounts.of(rows.text(slot).filter(pa.array(rows.has_text[slot]))).decoded(keeps_invalid=True)


def has_labels(rows: Rows, slots: Slots, labels: Sequence[str]) -> np.ndarray:
    """For each row, whether every element of every label is present and finite."""
    is_usable = []
    for name in labels:
        if slots.by_name[name].kind == "float":
            is_usable.append(np.isfinite(rows.floats[slots[name]]))
        else:
            is_usable.append(rows.present(slots, name))
    return np.concatenate(is_usable).all(axis=0)
