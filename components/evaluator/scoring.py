"""Has the exported model and the serving one predict the raw rows, on Beam."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..formats.evaluation import SliceScores, SplitScores
from ..formats.examples import ShardFile
from ..formats.explanation import ShapleyBackground
from ..formats.preprocessing import FittedLabel, Preprocessing
from ..formats.training_history import LabelFit, TrainingHistory
from ..inference.served import ServedModel, cached_model
from ..inference.signatures import RAW_SIGNATURE
from ..metrics.intervals import confidence_intervals
from ..metrics.scores import split_by_label
from ..records.features import Feature
from ..records.rows import Slots
from ..records.sampling import sample_few_shards
from ..storage import files
from ..system.errors import DataError
from ..system.wording import format_list
from ..tables.renaming import current_names, pair_renamed, rename_advice
from ..workers.tasks import Workers
from .accumulators import PredictedRows, SplitAccumulator
from .baselines import choose_baseline
from .checks import check_weight
from .mistakes import error_over_time, periods_of
from .options import BlessingOptions
from .shard import FitSpan, ScoreShard, ScoringTask, SpanFitTask
from .slices import choose_slicers
from .unseen import NONE_UNSEEN, EvaluationData, unseen_from

# The most rows of a split that the report's scatter plots get.
_PLOTTED_ROWS = 1000
# The ranges of a numeric slice column come from about this many rows, which bounds the time that it takes...
_SLICE_SAMPLE_ROWS = 50_000
# ...read from at most this many shards.
_SLICE_SAMPLE_SHARDS = 8
# About how many of a split's rows the jackknife gets. It scores them once for each of its groups.
_INTERVAL_SAMPLE_ROWS = 20_000
# In a split by time, it also leaves out each of at most this many periods.
_INTERVAL_PERIODS = 20
# About how many of a span's rows are predicted to check its labels.
_SPAN_SAMPLE_ROWS = 5000
# A model with many outputs gets smaller samples, of at most this many outputs in all, which bounds their memory.
_MAX_SAMPLED_OUTPUTS = 1_000_000
# How many columns describe a worst row, to fit the report's table.
_SHOWN_COLUMNS = 6

ShardsBySpan = Mapping[str, list[ShardFile]]


@dataclass(frozen=True)
class ScoredSplit:
    """The result for one split."""

    totals: SplitAccumulator  # What the checks work from.
    scores: SplitScores  # What is stored.


class Scoring:
    """Scores a model, and the serving one if that can be compared with it. Both are given as SavedModel folders."""

    def __init__(self, data: EvaluationData, model_folder: str, serving_folder: str, workers: Workers) -> None:
        self._data = data
        self._workers = workers
        self._all_columns = Slots(data.table.features)
        self.model = cached_model(model_folder)
        self.fitted = self.model.fitted
        self._needed_columns = [feature.name for feature in self.fitted.inputs]
        self._needed_columns += [label.feature.name for label in self.fitted.labels]
        problem = _why_lacking(self._needed_columns, self._all_columns)
        problem = problem or self.model.input_mismatch(self._all_columns)
        if problem:
            raise DataError(
                f"The model cannot be scored on {data.folder}: {problem}. Give the examples that it was trained on."
            )
        self.serving: ServedModel | None = None  # Stays None if it cannot be compared.
        self.why_incomparable = ""
        self._serving_names: dict[str, str] = {}  # The serving model's, for the columns that `data.rename` has changed.
        if serving_folder:
            self._add_serving_model(serving_folder)

    def _add_serving_model(self, folder: str) -> None:
        try:
            serving = cached_model(folder)
            is_usable = RAW_SIGNATURE in serving.loaded.signatures
        except Exception:  # Anything may lie in a serving folder, and each library that reads it has its own errors.
            is_usable = False
        if not is_usable:
            self.why_incomparable = "it does not load"
            return
        inputs = [feature.name for feature in serving.fitted.inputs]
        columns = self._all_columns.by_name
        rename = self._data.table.rename
        current = current_names(inputs, columns, rename)
        # Clients depend on the inputs' spelling, so only the user may change it.
        self._serving_names = {name: old for old, name in current.items() if name in rename.values()}
        slots = self._all_columns.renamed(self._serving_names)
        self.why_incomparable = _why_incomparable(serving, self.fitted, slots)
        if not self.why_incomparable:
            self.serving = serving
            self._needed_columns += current.values()
            return
        known = {*inputs, *(column.name for column in serving.fitted.spellings)}
        gone = [name for name in inputs if name not in slots.by_name]
        renamed = pair_renamed(gone, [name for name in slots.by_name if name not in known])
        if renamed:
            self.why_incomparable += f". {rename_advice(renamed, rename).removesuffix('.')}"

    def _slots(self, *further_columns: str) -> Slots:
        """The columns that the models need, and these. An empty name is skipped."""
        names = dict.fromkeys([*self._needed_columns, *further_columns])
        return Slots([self._all_columns.by_name[name] for name in names if name])

    def score_splits(
        self, wanted: Collection[str], options: BlessingOptions, history: TrainingHistory | None
    ) -> dict[str, ScoredSplit]:
        """Scores every row of the `wanted` splits, but leaves out a split with no labelled row.

        `history` says which rows the serving model was trained on.
        """
        splits = {name: split for name, split in self._data.table.splits.items() if name in wanted and split.rows}
        tasks = [task for name in splits for task in self._tasks(name, history)]
        paths = [task.path for task in tasks]

        def sample(feature: Feature) -> np.ndarray:
            slots = Slots([feature])
            rows = sample_few_shards(
                paths,
                slots,
                wanted_rows=_SLICE_SAMPLE_ROWS,
                total_rows=sum(split.rows for split in splits.values()),
                max_shards=_SLICE_SAMPLE_SHARDS,
                seeds=[task.seed for task in tasks],
            )
            return rows.numbers(slots, feature.name)

        work = self._shard_scorer(options, sample)  # This checks the options, even if there are no rows.
        if not tasks:
            return {}
        shard_totals = self._workers.map("Scoring", work, tasks, [files.size(path) for path in paths])
        results = {}
        for name, split in splits.items():
            totals = next(shard_totals)
            for _ in split.shards[1:]:
                totals.merge(next(shard_totals))
            if totals.all_rows.model.rows:
                scores = summarize(totals, work, split.rows, is_time_split=bool(self._data.time))
                results[name] = ScoredSplit(totals, scores)
        return results

    def _tasks(self, split_name: str, history: TrainingHistory | None) -> list[ScoringTask]:
        """One for each shard of the split, in order."""
        data = self._data
        split = data.table.splits[split_name]
        unseen_by_path: dict[str, float] = {}
        for span in data.spans:
            unseen_by_path |= dict.fromkeys(span.shards, unseen_from(span, split_name, data, history))
        share = sample_share(self.fitted.labels, split.rows)
        return [
            ScoringTask(
                os.path.join(data.folder, shard.path), index, share, unseen_by_path.get(shard.path, NONE_UNSEEN)
            )
            for index, shard in enumerate(split.shards)
        ]

    def _shard_scorer(self, options: BlessingOptions, sample: Callable[[Feature], np.ndarray]) -> ScoreShard:
        slicers = choose_slicers(options.slices, self._all_columns, self.fitted, sample)
        baseline = choose_baseline(self._data, self.fitted.labels, options, self._workers, self.fitted.offset)
        baseline_columns = baseline.columns if baseline else ()
        weight_column = check_weight(options.weight, self._all_columns.by_name)
        scalar_inputs = [feature for feature in self.fitted.inputs if not feature.shape and not feature.is_list]
        date_inputs = (feature.name for feature in scalar_inputs if feature.type == "date")
        time_column = self._data.time or next(date_inputs, "")
        slice_columns = [slicer.feature.name for slicer in slicers]
        return ScoreShard(
            model=self.model,
            serving=self.serving,
            slots=self._slots(*slice_columns, time_column, weight_column, *baseline_columns, *self._data.key),
            slicers=slicers,
            time_column=time_column,
            weight_column=weight_column,
            baseline=baseline,
            shown_columns=self._shown_columns(scalar_inputs, time_column, baseline_columns),
            key_columns=self._data.key,
            serving_names=self._serving_names,
        )

    def _shown_columns(self, inputs: list[Feature], time_column: str, baseline_columns: Sequence[str]) -> list[str]:
        """What describes a worst row: its time, the inputs that the baseline reads, then the most important others."""
        explanation = ShapleyBackground.of_model(self.model.folder)
        ranks = {}
        if explanation:
            ranks = {name: rank for rank, name in enumerate(explanation.ranking)}
        by_importance = sorted((feature.name for feature in inputs), key=lambda name: ranks.get(name, len(ranks)))
        baseline_inputs = [name for name in baseline_columns if name in by_importance]
        names = dict.fromkeys([time_column, *baseline_inputs, *by_importance])
        ids = set(self._data.table.ids)  # Their cells may identify people.
        return [name for name in names if name and name not in ids][:_SHOWN_COLUMNS]

    def fit_spans(self, *requests: tuple[ServedModel, ShardsBySpan]) -> list[dict[str, list[LabelFit]]]:
        """For each request of a model and some spans: by span, how well the model predicts a sample of it."""
        tasks = []
        sizes = []
        for model, shards_by_span in requests:
            model_names = {}
            if model is self.serving:
                model_names = self._serving_names
            for shards in shards_by_span.values():
                rows = sum(shard.rows for shard in shards)
                share = sample_share(self.fitted.labels, rows, _SPAN_SAMPLE_ROWS)
                tasks.append(SpanFitTask(model, self._data.paths(shards), share, model_names))
                sizes.append(rows)
        if not tasks:
            return [{} for _ in requests]
        fits = self._workers.map("Scoring spans", FitSpan(self.fitted.labels, self._slots()), tasks, sizes, "rows")
        return [{name: next(fits) for name in shards_by_span} for _, shards_by_span in requests]


def sample_share(labels: Sequence[FittedLabel], rows: int, wanted_rows: int = _INTERVAL_SAMPLE_ROWS) -> float:
    """The share of so many `rows` to keep with their predictions, by default for the confidence intervals."""
    affordable_rows = _MAX_SAMPLED_OUTPUTS / sum(label.outputs for label in labels)
    return min(wanted_rows, affordable_rows) / max(rows, 1)


def _why_lacking(needed: Sequence[str], slots: Slots) -> str:
    absent = [repr(name) for name in needed if name not in slots.by_name]
    if absent:
        return f"it needs {format_list(absent, 5)}, which the data lacks"
    return ""


def _why_incomparable(serving: ServedModel, fitted: Preprocessing, slots: Slots) -> str:
    """Why the serving model cannot be scored beside the new one on rows with these `slots`. Empty if it can."""
    if _output_shapes(serving.fitted.labels) != _output_shapes(fitted.labels):
        outputs = []
        for label in serving.fitted.labels:
            classes = format_list(label.class_names, 5)
            outputs.append(f"{label.feature.name!r} ({classes or 'regression'})")
        return f"it has other outputs, {format_list(outputs)}"
    for expected in serving.fitted.inputs:
        given = slots.by_name.get(expected.name, expected)
        if given.columns != expected.columns or (given.type == "date") != (expected.type == "date"):
            return f"its {expected.name!r} held something else"
    input_names = [feature.name for feature in serving.fitted.inputs]
    return _why_lacking(input_names, slots) or serving.input_mismatch(slots)


def _output_shapes(labels: list[FittedLabel]) -> list[tuple[str, int, list[str]]]:
    return [(label.feature.name, label.feature.size, label.class_names) for label in labels]


def interval_periods(sample: PredictedRows, is_time_split: bool) -> np.ndarray | None:
    """In a split by time, the number of each row's period. The jackknife leaves those out in turn."""
    if is_time_split and len(sample.times):
        return periods_of(sample.times, _INTERVAL_PERIODS)
    return None


def summarize(totals: SplitAccumulator, work: ScoreShard, rows: int, is_time_split: bool) -> SplitScores:
    """What evaluation.json holds of a split of so many `rows`, labelled or not."""
    model = totals.all_rows.model
    sample = totals.sample
    periods = interval_periods(sample, is_time_split)
    scores = SplitScores(
        rows=model.rows,
        left_out_rows=rows - model.rows,
        metrics=model.metrics(),
        intervals=confidence_intervals(model, sample.as_sample_of(model), sample.model, periods),
        worst=totals.worst,
        slices=_slice_scores(totals, work),
        details=model.details(),
    )
    for name, pairs in _true_and_predicted(model.labels, sample).items():
        scores.details[name]["pairs"] = pairs
    if work.baseline:
        scores.baseline = totals.baseline.metrics()
        scores.baseline_name = work.baseline.name
        scores.baseline_rows = totals.baseline.rows
        scores.beside_baseline = totals.beside_baseline.metrics()
    else:
        scores.baseline = totals.all_rows.constant.metrics()
    if work.time_column:
        scores.over_time = error_over_time(work.slots.by_name[work.time_column], model.labels, sample)
    if totals.all_rows.serving.rows:
        scores.previous = totals.all_rows.serving.metrics()
    return scores


def _slice_scores(totals: SplitAccumulator, work: ScoreShard) -> dict[str, list[SliceScores]]:
    """By column, its slices in their order."""
    slices: dict[str, list[SliceScores]] = {slicer.feature.name: [] for slicer in work.slicers}
    for (column, _, value), scores in sorted(totals.slices.items(), key=lambda item: item[0]):
        slices[column].append(SliceScores(value=value, rows=scores.rows, metrics=scores.metrics()))
    for slicer in work.slicers:
        slicer.check_count(len(slices[slicer.feature.name]))
    return slices


def _true_and_predicted(labels: Sequence[FittedLabel], sample: PredictedRows) -> dict[str, list[list[float]]]:
    """By regression label, pairs of a true and a predicted value in its own units."""
    count = len(sample.targets)
    sample = sample.take(np.linspace(0, count, min(count, _PLOTTED_ROWS), endpoint=False).astype(int))
    pairs_by_label = {}
    for label, (targets, outputs) in zip(labels, split_by_label(labels, sample.targets, sample.model), strict=True):
        if label.classes:
            continue
        true = targets * label.scales + label.means
        predicted = outputs * label.scales + label.means
        pairs = np.stack([true.ravel(), predicted.ravel()], axis=1)
        finite = pairs[np.isfinite(pairs).all(axis=1)]
        pairs_by_label[label.feature.name] = finite[: 2 * _PLOTTED_ROWS].tolist()  # A vector has many for each row.
    return pairs_by_label
