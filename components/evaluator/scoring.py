"""Asks the exported model and the serving one about the raw rows, on Beam."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..formats.evaluation import SliceScores, SplitScores
from ..formats.examples import ShardFile
from ..formats.explanation import ShapleyBackground
from ..formats.preprocessing import FittedLabel, Preprocessing
from ..formats.training_history import LabelFit, TrainingHistory
from ..inference.served import ServedModel, load_model
from ..inference.signatures import RAW_SIGNATURE
from ..metrics.intervals import confidence_intervals
from ..metrics.scores import split_by_label
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate_rows
from ..storage import files
from ..system.errors import DataError
from ..system.wording import format_list
from ..workers.tasks import Workers
from .baselines import choose_baseline
from .checks import check_weight
from .mistakes import error_over_time, periods_of
from .options import BlessingOptions
from .shard import FitSpan, ScoreShard, ScoringTask, SplitAccumulator
from .slices import choose_slicers
from .unseen import NONE_UNSEEN, EvaluationData, unseen_from

_PAIRS, _SAMPLED_SHARDS, _SAMPLED_ROWS = 1000, 8, 50_000
_NOISE_ROWS, _SPAN_ROWS, _MOST_OUTPUTS = 20_000, 5000, 1_000_000
_SHOWN_COLUMNS, _NOISE_PERIODS = 6, 20


class Scoring:
    """`model` and `previous` are SavedModels' folders. `previous` is empty from here on if it cannot be asked."""

    def __init__(self, data: EvaluationData, model: str, previous: str, workers: Workers) -> None:
        self._data, self._workers, self._everything = data, workers, Slots(data.table.features)
        self.fitted = (served := ServedModel(model)).fitted
        self._needed = [one.name for one in (*self.fitted.inputs, *(label.feature for label in self.fitted.labels))]
        if problem := _lacking(self._needed, self._everything) or served.input_mismatch(self._everything):
            raise DataError(
                f"The model cannot be scored on {data.folder}: {problem}. Give the examples that it was trained on."
            )
        self.model, self.previous, self.obstacle = model, "", ""
        if previous:
            self._take_previous(previous)

    def _take_previous(self, folder: str) -> None:
        try:
            earlier = load_model(folder)
            is_usable = RAW_SIGNATURE in earlier.loaded.signatures
        except Exception:  # Anything may lie in a serving folder, and each library that reads it has its own errors.
            is_usable = False
        if not is_usable:
            self.obstacle = "it does not load"
            return
        self.obstacle = _why_incomparable(earlier, self.fitted, self._everything)
        if not self.obstacle:
            self.previous = folder
            self._needed += [feature.name for feature in earlier.fitted.inputs]

    def _slots(self, *further: str) -> Slots:
        return Slots([self._everything.by_name[name] for name in dict.fromkeys([*self._needed, *further]) if name])

    def _share(self, most: int, rows: int) -> float:
        return min(most, _MOST_OUTPUTS / sum(label.outputs for label in self.fitted.labels)) / max(rows, 1)

    def splits(
        self, wanted: Collection[str], options: BlessingOptions, experience: TrainingHistory | None
    ) -> dict[str, tuple[SplitAccumulator, SplitScores]]:
        """Scores every row of these splits. One that has no labelled row is left out."""
        data, tasks = self._data, list[ScoringTask]()
        splits = {name: split for name, split in data.table.splits.items() if name in wanted and split.rows}
        for name, split in splits.items():
            times = {span.name: unseen_from(span, name, data, experience) for span in data.spans}
            unseen = {path: times[span.name] for span in data.spans for path in span.shards}
            shares = _PAIRS / split.rows, self._share(_NOISE_ROWS, split.rows)
            for place, shard in enumerate(split.shards):
                path = os.path.join(data.folder, shard.path)
                tasks.append(ScoringTask(path, place, *shares, unseen.get(shard.path, NONE_UNSEEN)))

        def sample(slots: Slots) -> Rows:
            chosen = tasks[:: -(-len(tasks) // _SAMPLED_SHARDS) or 1]
            share = _SAMPLED_ROWS * len(tasks) / max(len(chosen) * sum(split.rows for split in splits.values()), 1)
            batches = [rows for task in chosen for rows in read_rows(task.path, slots, sampled(task.place, share))]
            return concatenate_rows(batches, slots)

        work, sizes = self._work(options, sample), [files.size(one.path) for one in tasks]
        results, found = self._workers.map("Scoring", work, tasks, sizes) if tasks else iter(()), {}
        for name, split in splits.items():
            scored = next(results)
            for _ in split.shards[1:]:
                scored.merge(next(results))
            if scored.every.model.rows:
                found[name] = scored, _described(scored, self.fitted.labels, work, bool(data.time))
        return found

    def _work(self, options: BlessingOptions, sample: Callable[[Slots], Rows]) -> ScoreShard:
        features, inputs = (
            self._everything.by_name,
            [one for one in self.fitted.inputs if not (one.shape or one.is_list)],
        )
        slicers = choose_slicers(options.slices, self._everything, self.fitted, sample)
        reference = choose_baseline(self._data, self.fitted.labels, options, self._workers)
        weight, key = check_weight(options.weight, features), reference.columns if reference else ()
        time = self._data.time or next((one.name for one in inputs if one.type == "date"), "")
        explanation = ShapleyBackground.of_model(self.model)
        ranked = {name: at for at, name in enumerate(explanation.ranking if explanation else ())}
        telling = sorted((one.name for one in inputs), key=lambda name: ranked.get(name, len(ranked)))
        private = self._data.private
        used_key = [name for name in key if name in telling]
        shown = [name for name in dict.fromkeys([time, *used_key, *telling]) if name and name not in private]
        shown = shown[:_SHOWN_COLUMNS]
        slots = self._slots(*(one.feature.name for one in slicers), time, weight, *key, *self._data.key)
        return ScoreShard(self.model, self.previous, slots, slicers, time, weight, reference, shown, self._data.key)

    def fits(self, *asked: tuple[str, Mapping[str, list[ShardFile]]]) -> list[dict[str, list[LabelFit]]]:
        """For each model, how well it predicts a sample of each of its groups of shards."""
        tasks, sizes = [], []
        for model, groups in asked:
            for shards in groups.values():
                sizes.append(rows := sum(shard.rows for shard in shards))
                paths = [os.path.join(self._data.folder, shard.path) for shard in shards]
                tasks.append((model, paths, self._share(_SPAN_ROWS, rows)))
        work = FitSpan(self.fitted.labels, self._slots())
        results = self._workers.map("Scoring spans", work, tasks, sizes, "rows") if tasks else iter(())
        return [{name: next(results) for name in groups} for _, groups in asked]


def _lacking(needed: Sequence[str], slots: Slots) -> str:
    absent = [name for name in needed if name not in slots.by_name]
    return f"it needs {format_list(map(repr, absent), 5)}, which the data lacks" if absent else ""


def _why_incomparable(earlier: ServedModel, fitted: Preprocessing, slots: Slots) -> str:
    def outputs(labels: list[FittedLabel]) -> list[Any]:
        return [(label.feature.name, label.feature.size, label.class_names) for label in labels]

    if outputs(theirs := earlier.fitted.labels) != outputs(fitted.labels):
        said = (f"{one.feature.name!r} ({format_list(one.class_names, 5) or 'regression'})" for one in theirs)
        return f"it has other outputs, {format_list(said)}"
    for feature in earlier.fitted.inputs:
        if (own := slots.by_name.get(feature.name, feature)).columns != feature.columns or (own.type == "date") != (
            feature.type == "date"
        ):
            return f"its {feature.name!r} held something else"
    return _lacking([feature.name for feature in earlier.fitted.inputs], slots) or earlier.input_mismatch(slots)


def _described(scored: SplitAccumulator, labels: list[FittedLabel], work: ScoreShard, is_later: bool) -> SplitScores:
    slicers, model, sample = work.slicers, scored.every.model, scored.sample
    slices: dict[str, list[SliceScores]] = {slicer.feature.name: [] for slicer in slicers}
    for (column, _, value), scores in sorted(scored.slices.items(), key=lambda item: item[0]):
        slices[column].append(SliceScores(value=value, rows=scores.rows, metrics=scores.metrics()))
    for slicer in slicers:
        slicer.check_count(len(slices[slicer.feature.name]))
    details, pairs = scored.every.model.details(), np.concatenate(scored.pairs)
    width = sum(label.feature.size for label in labels)
    for label, sides in zip(labels, split_by_label(labels, pairs[:, :width], pairs[:, width:]), strict=True):
        if not label.classes:
            in_own_units = np.stack([(side * label.scales + label.means).ravel() for side in sides], axis=1)
            finite = in_own_units[np.isfinite(in_own_units).all(axis=1)]
            details[label.feature.name]["pairs"] = finite[: 2 * _PAIRS].tolist()
    periods = periods_of(sample.times, _NOISE_PERIODS) if is_later and len(sample.times) else None
    timed = sample.times, sample.targets, sample.weights, sample.model, sample.baseline
    return SplitScores(
        rows=model.rows,
        left_out_rows=scored.left_out,
        metrics=scored.every.model.metrics(),
        intervals=confidence_intervals(model, sample.drawn(model), sample.model, periods),
        baseline=(scored.covered[1] if work.reference else scored.every.trivial).metrics(),
        baseline_name=work.reference.name if work.reference else "",
        baseline_rows=scored.covered[0].rows,
        beside_baseline=scored.covered[0].metrics(),
        worst=scored.worst,
        over_time=error_over_time(work.slots.by_name[work.time], labels, *timed) if work.time else None,
        previous=scored.every.previous.metrics() if scored.every.previous.rows else None,
        slices=slices,
        details=details,
    )
