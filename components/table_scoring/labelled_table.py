"""Scores a model on any labelled table, which is read as for a prediction, and compares two models on one."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..evaluator.accumulators import SplitAccumulator
from ..evaluator.baselines import Baseline, ColumnBaseline, choose_baseline
from ..evaluator.checks import check_forecast, check_weight
from ..evaluator.options import BlessingOptions
from ..evaluator.scoring import interval_periods, sample_share, summarize
from ..evaluator.shard import ScoreShard
from ..evaluator.slices import choose_slicers
from ..evaluator.unseen import EvaluationData
from ..formats.evaluation import PairedDifference, SplitScores
from ..formats.examples import ExamplesMetadata
from ..formats.preprocessing import FittedLabel
from ..inference.served import ServedModel
from ..inference.shard_prediction import PredictShard, ShardFindings
from ..metrics.intervals import paired_margins
from ..metrics.registry import base_name
from ..preprocessing.labels import class_indexes, encoded_labels
from ..records.features import Feature, FeatureType
from ..records.rows import Rows, Slots
from ..records.sampling import RowSampler
from ..storage import files
from ..system import events
from ..system.errors import DataError
from ..system.wording import counted, format_list
from ..tables import names
from ..tables.table import FileRange, ReadFindings, Table
from ..validation.units import UnitChange, check_label_unit
from ..workers.tasks import Workers
from .training_rows import MAX_SOUGHT_ROWS, RowHasher, TrainingMatches, identifying_features, match_training_rows

# The ranges of a numeric slice column come from the first rows at this many places in the table.
_SLICE_SAMPLE_PLACES = 8
# How many unknown classes of a label are remembered, to quote in a message.
_MAX_UNKNOWN_CLASSES = 5
# These mean the same for any two models of a label, whatever their positive classes, links and quantiles.
_ALWAYS_COMPARABLE = ("accuracy", "auc", "rmse", "mae", "r2")

TableTask = tuple[int, list[FileRange]]  # A shard, after its index.


@dataclass
class TableTotals(ShardFindings):
    """What is gathered from a table, or from one of its shards."""

    scores: SplitAccumulator = field(kw_only=True)
    rows: int = 0  # That could be read, labelled or not.
    unknown_class_rows: int = 0
    unknown_classes: list[str] = field(default_factory=list)
    hashes: list[np.ndarray] = field(default_factory=list)  # Of a sample of the scored rows, to look for in training.
    checksum: int = 0  # Of the scored rows' labels and weights, each with its place in its shard.

    def add_unknown_classes(self, rows: int, classes: Sequence[str]) -> None:
        self.unknown_class_rows += rows
        self.unknown_classes = sorted({*self.unknown_classes, *classes})[:_MAX_UNKNOWN_CLASSES]

    def merge(self, other: "TableTotals") -> None:
        self.scores.merge(other.scores)
        self.rows += other.rows
        self.add_unknown_classes(other.unknown_class_rows, other.unknown_classes)
        self.hashes += other.hashes
        self.checksum += other.checksum


@dataclass(frozen=True)
class ScoreTableShard:
    """Reads one shard of a table as `predict` does, and scores its labelled rows as the Evaluator does."""

    reading: PredictShard
    scorer: ScoreShard
    sample_share: float  # Of the rows, to keep with their predictions.
    hashed_share: float  # Of the rows, to look for in training.

    def empty_totals(self) -> TableTotals:
        return TableTotals(scores=self.scorer.empty_totals())

    def __call__(self, task: TableTask) -> TableTotals:
        seed, ranges = task
        totals = self.empty_totals()
        totals.scores = self.scorer.score(
            self._labelled_batches(ranges, seed, totals), RowSampler(self.sample_share, seed)
        )
        return totals

    def _labelled_batches(
        self, ranges: Sequence[FileRange], seed: int, totals: TableTotals
    ) -> Iterator[tuple[Rows, np.ndarray]]:
        fitted = self.scorer.model.fitted
        slots = self.scorer.slots
        hash_rows = RowHasher(identifying_features(fitted), slots)
        summed_features = [label.feature for label in fitted.labels]
        if self.scorer.weight_column:
            summed_features.append(slots.by_name[self.scorer.weight_column])
        hash_labels = RowHasher(summed_features, slots)
        sampler = RowSampler(self.hashed_share, seed)
        for batch in self.reading.read(ranges, totals):
            totals.rows += len(batch.packed)
            rows, targets = self._labelled_rows(batch.packed, totals)
            totals.checksum += int(hash_labels(rows, first_row=sampler.rows_seen).sum())
            chosen = sampler.choose(len(rows))
            if len(chosen):
                totals.hashes.append(hash_rows(rows)[chosen])
            yield rows, targets

    def _labelled_rows(self, rows: Rows, totals: TableTotals) -> tuple[Rows, np.ndarray]:
        """The rows that have every label, and those labels encoded. A class need not be known to the model."""
        slots = self.scorer.slots
        columns = []
        is_unknown = np.zeros(len(rows), bool)
        unknown_classes = []
        for label in self.scorer.model.fitted.labels:
            if label.classes:
                indexes, unknown = class_indexes(rows, slots, label)
                columns.append(indexes[:, None])
                is_unknown |= indexes == len(label.classes)
                unknown_classes += unknown
            else:
                columns.append(encoded_labels(rows, slots, label))
        targets = np.concatenate(columns, axis=1)
        is_labelled = np.isfinite(targets).all(axis=1)
        totals.add_unknown_classes(np.count_nonzero(is_unknown & is_labelled), unknown_classes)
        if is_labelled.all():
            return rows, targets
        return rows.take(np.flatnonzero(is_labelled)), targets[is_labelled]


class TableScoring:
    """Scores one model. Open a table with the `features`, run the work of `plan`, and give `finish` the totals.

    `examples` is the folder of the model's own records, which may be gone. `split` is that section of its config.
    """

    def __init__(
        self, model: ServedModel, options: BlessingOptions, examples: str, split: Mapping[str, Any], workers: Workers
    ) -> None:
        self.model = model
        self.labels = model.fitted.labels
        self._options = options
        self._workers = workers
        self._training = _if_whole(examples, split)
        self._key_means: Baseline | None = None
        if self._training:
            split = self._training.split or {}
        if self._training and not options.baseline:
            self._key_means = choose_baseline(self._training, self.labels, options, workers, model.fitted.offset)
        self._time: str = split.get("time") or ""
        self._key: Sequence[str] = split.get("key") or ()

    def features(self, declared_types: Mapping[str, FeatureType]) -> list[Feature]:
        """What it reads besides the model's inputs. A column that training did not have is text, unless declared."""
        fitted = self.model.fitted
        options = self._options
        features = {label.feature.name: label.feature for label in self.labels}
        types: dict[str, FeatureType] = dict.fromkeys([*(options.slices or ()), *self._key], "text")
        if self._key_means:
            types |= dict.fromkeys(self._key_means.columns, "text")
        if self._time:
            types[self._time] = "date"
        if options.weight:
            types[options.weight] = "float"
        if options.baseline:
            types[options.baseline] = "text" if self.labels[0].feature.type == "text" else "float"
        trained = {feature.name: feature for feature in self._trained_features}
        trained_names = {*trained, *features, *(column.name for column in fitted.spellings)}
        for given, feature_type in types.items():
            name = names.find(given, trained_names) or given
            features.setdefault(name, trained.get(name) or Feature(name, declared_types.get(given, feature_type)))
        return list(features.values())

    @property
    def _trained_features(self) -> list[Feature]:
        if self._training:
            return self._training.table.features
        return self.model.fitted.inputs

    def check_units(self, changes: Sequence[UnitChange]) -> None:
        """Refuses or warns of those among the table's `changes` that are in a label."""
        columns = {name for label in self.labels for name in label.feature.columns or [label.feature.name]}
        warnings = [check_label_unit(change) for change in changes if change.column in columns]
        for warning in filter(None, warnings):
            events.warn(warning)

    def plan(
        self, table: Table, reading: PredictShard, compared: Sequence[ServedModel]
    ) -> tuple[ScoreTableShard, list[TableTask]]:
        """The work and its tasks. All `compared` models get the same sample, if their tables have the same shards."""
        slots = reading.packer.slots
        file = table.sources[0].name
        for label in self.labels:
            _check_label(label, slots, file)
        options = _without_absent_columns(self._options, slots, file)
        # New integers are read as floats. Their types in training name the slices, and tell classes from probabilities.
        trained_types = {column.name: column.type for column in self.model.fitted.spellings}
        trained_types |= {feature.name: feature.type for feature in self._trained_features}
        as_trained = Slots([_with_trained_type(feature, trained_types.get(feature.name)) for feature in slots.features])
        sample = functools.partial(_sample_values, table, reading)
        keys = [names.find(name, slots.by_name) for name in self._key]
        scorer = ScoreShard(
            model=self.model,
            slots=slots,
            slicers=choose_slicers(options.slices, as_trained, self.model.fitted, sample),
            time_column=names.find(self._time, slots.by_name) or "",
            weight_column=check_weight(options.weight, slots.by_name),
            baseline=self._baseline(options, as_trained, file),
            key_columns=[name for name in keys if name],
        )
        hashed_share = 0.0
        if self._training:
            hashed_share = MAX_SOUGHT_ROWS / max(table.row_count, 1)
        share = min(sample_share(model.fitted.labels, table.row_count) for model in compared)
        return ScoreTableShard(reading, scorer, share, hashed_share), list(enumerate(table.shards[0]))

    def _baseline(self, options: BlessingOptions, slots: Slots, file: str) -> Baseline | None:
        if options.baseline:
            return ColumnBaseline(check_forecast(options.baseline, slots.by_name, self.labels), self.labels[0])
        if not self._key_means:
            return None
        absent = [repr(name) for name in self._key_means.columns if name not in slots.by_name]
        if absent:
            events.warn(f"evaluate.key: {file} has no column {format_list(absent)}, so the baseline is a constant.")
            return None
        return self._key_means

    def finish(self, work: ScoreTableShard, totals: TableTotals, file: str) -> "ScoredTable":
        """Raises `DataError` if no row could be scored, and warns of those that had no label or an unknown class."""
        scored_rows = totals.scores.all_rows.model.rows
        label_names = format_list(repr(label.feature.name) for label in self.labels)
        if not scored_rows:
            raise DataError(f"{file} has no row with a value in {label_names}. Give rows whose labels are known.")
        if totals.rows > scored_rows:
            events.warn(f"Left out {counted(totals.rows - scored_rows, 'row')} with no label.")
        if totals.unknown_class_rows:
            known = format_list(repr(name) for label in self.labels for name in label.class_names)
            problem = (
                f"In {totals.unknown_class_rows:,} of {counted(scored_rows, 'row')}, {label_names} has a class that "
                f"the model does not know, such as {format_list(totals.unknown_classes)}. It knows {known}."
            )
            if totals.unknown_class_rows == scored_rows:
                raise DataError(f"{file}: {problem} Write the classes as in training.")
            events.warn(f"{problem} Those rows count as mistakes.")
        if work.scorer.baseline and not totals.scores.baseline.rows:
            events.warn(
                f"evaluate.baseline: {work.scorer.baseline.name} holds no value that the label can have. "
                "If it holds probabilities, set its type to float in data.columns."
            )
        is_time_split = bool(work.scorer.time_column)
        scores = summarize(totals.scores, work.scorer, totals.rows, is_time_split)
        if work.scorer.weight_column and not scores.metrics:
            raise DataError(
                f"{file}: {work.scorer.weight_column!r} is 0 in every row, so none counts. "
                "Fix it, or give --set evaluate.weight=null."
            )
        return ScoredTable(self.labels, totals, scores, work.scorer.weight_column, is_time_split)

    def training_matches(self, scored: "ScoredTable", splits: Sequence[str]) -> TrainingMatches | None:
        """How many scored rows are in these `splits` of the model's own records. None if those are gone."""
        if not self._training:
            return None
        trained = [split for name, split in self._training.table.splits.items() if name in splits]
        paths = [path for split in trained for path in split.paths(self._training.folder)]
        hashes = np.concatenate([np.empty(0, np.uint64), *scored.totals.hashes])
        features = identifying_features(self.model.fitted)
        matches = match_training_rows(hashes, features, paths, sum(split.rows for split in trained), self._workers)
        return matches._replace(rows=round(matches.rows * scored.scores.rows / max(len(hashes), 1)))


@dataclass(frozen=True)
class ScoredTable:
    """One model's result on a table."""

    labels: list[FittedLabel]
    totals: TableTotals
    scores: SplitScores
    weight_column: str
    is_time_split: bool

    def why_unpaired(self, other: "ScoredTable") -> str:
        """Why its scores cannot be set against those of `other`, row by row. Empty if they can."""
        if _label_kinds(self.labels) != _label_kinds(other.labels):
            return "they predict different things"
        if self.weight_column != other.weight_column:
            return "their rows are weighted differently; give both one evaluate.weight with --set"
        if (self.scores.rows, self.totals.checksum) != (other.scores.rows, other.totals.checksum):
            return "they were not scored on the same rows and labels"
        return ""

    def minus(self, other: "ScoredTable") -> PairedDifference:
        """Its metrics less those of `other`, with which it must be paired, and the intervals of those differences."""
        sample = self.totals.scores.sample
        other_sample = other.totals.scores.sample
        margins = paired_margins(
            sample.as_sample_of(self.totals.scores.all_rows.model),
            sample.model,
            other_sample.as_sample_of(other.totals.scores.all_rows.model),
            other_sample.model,
            interval_periods(sample, self.is_time_split),
        )
        difference = PairedDifference(metrics={}, intervals={})
        for name, value in self.scores.metrics.items():
            if name in other.scores.metrics and _is_comparable(base_name(name), self.labels, other.labels):
                gap = value - other.scores.metrics[name]
                difference["metrics"][name] = gap
                if name in margins:
                    difference["intervals"][name] = [gap - margins[name], gap + margins[name]]
        return difference


def _if_whole(examples: str, split: Mapping[str, Any]) -> EvaluationData | None:
    if not examples or not ExamplesMetadata.is_in(examples):
        return None
    data = EvaluationData.load(examples, split)
    if files.by_name(examples).keys() >= {shard.path for shard in data.table.whole.shards}:
        return data
    return None


def _without_absent_columns(options: BlessingOptions, slots: Slots, file: str) -> BlessingOptions:
    """A slice or a baseline that the table lacks is left out, with a warning. A weight would change the scores."""
    if options.weight and not names.find(options.weight, slots.by_name):
        raise DataError(
            f"{file} has no column {options.weight!r}, by which the scores are weighted. "
            "Add it, or give --set evaluate.weight=null."
        )
    slices = options.slices or []
    absent = [name for name in slices if not names.find(name, slots.by_name)]
    if absent:
        events.warn(f"evaluate.slices: {file} has no column {format_list(map(repr, absent))} to score by.")
        options = options.model_copy(update={"slices": [name for name in slices if name not in absent]})
    if options.baseline and not names.find(options.baseline, slots.by_name):
        events.warn(f"evaluate.baseline: {file} has no column {options.baseline!r}, so the baseline is a constant.")
        options = options.model_copy(update={"baseline": None})
    return options


def _label_kinds(labels: Sequence[FittedLabel]) -> list[tuple[str, int, bool]]:
    return [(label.feature.name, label.feature.size, bool(label.classes)) for label in labels]


def _is_comparable(metric: str, labels: Sequence[FittedLabel], other_labels: Sequence[FittedLabel]) -> bool:
    """Whether a metric means the same for two models."""
    if metric in _ALWAYS_COMPARABLE:
        return True
    for label, other in zip(labels, other_labels, strict=True):
        if metric == "loss" and label.scales != other.scales:  # It is in each model's own z-scores.
            return False
        if (label.task, label.power, label.quantiles) != (other.task, other.power, other.quantiles):
            return False
        if label.task == "binary" and label.classes[label.positive] != other.classes[other.positive]:
            return False
    return True


def _check_label(label: FittedLabel, slots: Slots, file: str) -> None:
    """Raises `DataError` unless the table has the label, in the form in which training had it."""
    expected = label.feature
    given = slots.by_name.get(expected.name)
    if not given:
        columns = format_list(map(repr, expected.columns or [expected.name]))
        raise DataError(f"{file} lacks the label, {columns}. Add it, or use `rowmill predict`, which needs none.")
    if given.is_list or given.size != expected.size or (given.type == "text") != (expected.type == "text"):
        raise DataError(f"{file}: the label {expected.name!r} has another type than in training. Write it as then.")


def _with_trained_type(feature: Feature, trained_type: str | None) -> Feature:
    if feature.type == "float" and trained_type == "integer":
        return Feature(feature.name, "integer", feature.shape, is_list=feature.is_list)
    return feature


def _sample_values(table: Table, reading: PredictShard, feature: Feature) -> np.ndarray:
    """A numeric column's values in the first batch at each of a few places in the table."""
    ranges = [file_range for shard in table.shards[0] for file_range in shard]
    values = [np.empty(0)]
    for file_range in ranges[:: math.ceil(len(ranges) / _SLICE_SAMPLE_PLACES)]:
        rows = next(reading.reader.read(file_range, ReadFindings(reject=lambda bad: None)), None)
        if rows:
            values.append(rows.numbers(reading.reader.slots, feature.name)[0])
    return np.concatenate(values)
