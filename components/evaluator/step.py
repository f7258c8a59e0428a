"""The whole Evaluator step: scores an exported model on every raw eval and test row, and judges it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..formats.evaluation import Evaluation, Metrics, ScoredLabel, Slice, SplitScores
from ..formats.examples import Examples
from ..formats.preprocessing import Label, Preprocessing
from ..formats.record_fields import BlessingFacts, RecordFields
from ..formats.trainer_scores import Checksums
from ..metrics.baseline import shortfalls
from ..metrics.scores import by_label
from ..models.served import ServedModel
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate
from ..system import events, files
from ..system.errors import DataError
from ..system.wording import listing
from ..workers.tasks import Workers
from .blessing import Verdict, judge
from .options import BlessingOptions
from .shard import Scored, ScoreShard, load_model
from .skew import why_skewed
from .slices import Slicer, choose_slicers

_NO_ROWS = Checksums(rows=0, metrics={}, errors=[], means=[])
_PAIRS, _SAMPLED_SHARDS, _SAMPLED_ROWS = 1000, 8, 50_000


@dataclass(frozen=True)
class Models:
    served: str  # The SavedModel's folder.
    previous: str = ""  # That of the latest blessed model.
    trained: Mapping[str, Metrics] = field(default_factory=dict)  # What the Trainer scored, by split.
    checksums: Mapping[str, Checksums] = field(default_factory=dict)  # The Trainer's, if the rows are the same.


def evaluate(
    examples: str, models: Models, folder: str, options: BlessingOptions, beam_args: Sequence[str] = ()
) -> tuple[Verdict, RecordFields]:
    with files.scratch(folder) as scratch:
        evaluation, checksums = _score(examples, models, options, workers := Workers(scratch, beam_args))
    skews = [why_skewed(name, checksums.get(name, _NO_ROWS), own) for name, own in models.checksums.items()]
    evaluation.splits.pop("train", None)
    evaluation.save(folder)
    splits = evaluation.splits
    for name, found in splits.items():  # The Trainer has scored the Keras metrics that the config adds.
        further = models.trained.get(name, {}).items()
        found.metrics |= {key: value for key, value in further if key not in found.metrics and key != "loss"}
    verdict, paths = judge(splits, options), {}
    verdict.refusals[:0] = list(filter(None, skews))[-1:]
    if verdict.split:
        judged, labels = splits[verdict.split], ServedModel(models.served).fitted.labels
        for shortfall in shortfalls(labels, verdict.split, judged.metrics, judged.baseline):
            events.warn(shortfall)
    if options.tfma and verdict.split:
        from .model_analysis import analyse

        slices, paths = list(splits[verdict.split].slices), {"tfma": "tfma"}
        analyse(examples, verdict.split, models.served, slices, os.path.join(folder, "tfma"), workers)
    previous = splits[verdict.split].previous if verdict.split else None
    return verdict, RecordFields(
        metrics={name: found.metrics for name, found in splits.items()},
        baseline={name: found.baseline for name, found in splits.items()},
        evaluation=BlessingFacts(
            blessed=not verdict.refusals, split=verdict.split, reasons=verdict.reasons, previous=previous
        ),
        paths=paths,
    )


def _score(
    examples: str, models: Models, options: BlessingOptions, workers: Workers
) -> tuple[Evaluation, dict[str, Checksums]]:
    model, previous = models.served, models.previous
    table, served = Examples.describing(examples), ServedModel(model)
    fitted, everything = served.fitted, Slots(table.features)
    needed = [feature.name for feature in (*fitted.inputs, *(label.feature for label in fitted.labels))]
    if problem := _lacking(needed, everything) or served.misfit(everything):
        raise DataError(
            f"The model cannot be scored on {examples}: {problem}. Give the examples that it was trained on."
        )
    if previous and (problem := _why_incomparable(earlier := ServedModel(previous), fitted, everything)):
        events.note(f"The latest blessed model cannot be compared with this one: {problem}.")
        previous = ""
    needed += [feature.name for feature in earlier.fitted.inputs] if previous else []
    splits = {
        name: split
        for name, split in table.splits.items()
        if (name != "train" or name in models.checksums) and split.rows
    }
    tasks = [
        (os.path.join(examples, shard.path), index, _PAIRS / split.rows)
        for split in splits.values()
        for index, shard in enumerate(split.shards)
    ]

    def sample(slots: Slots) -> Rows:
        chosen = tasks[:: -(-len(tasks) // _SAMPLED_SHARDS) or 1]
        share = _SAMPLED_ROWS * len(tasks) / max(len(chosen) * sum(split.rows for split in splits.values()), 1)
        return concatenate(
            [rows for path, at, _ in chosen for rows in read_rows(path, slots, sampled(at, share))], slots
        )

    slicers = choose_slicers(options.slices, everything, fitted, sample)
    slots = Slots([everything.by_name[name] for name in dict.fromkeys(needed + [one.feature.name for one in slicers])])
    try:
        work, sizes = ScoreShard(model, previous, slots, slicers), [files.size(path) for path, *_ in tasks]
        results = workers.map("Scoring", work, tasks, sizes) if tasks else iter(())
    finally:
        load_model.cache_clear()
    found, checksums = {}, {}
    for name, split in splits.items():
        scored = next(results)
        for _ in split.shards[1:]:
            scored.merge(next(results))
        if scored.model.rows:
            found[name] = _described(scored, fitted.labels, slicers)
            checksums[name] = scored.model.checksums()
    labels = [ScoredLabel(name=one.feature.name, task=one.task, classes=one.class_names) for one in fitted.labels]
    return Evaluation(labels=labels, splits=found), checksums


def _lacking(needed: Sequence[str], slots: Slots) -> str:
    absent = [name for name in needed if name not in slots.by_name]
    return f"it needs {listing(map(repr, absent), 5)}, which the data lacks" if absent else ""


def _why_incomparable(earlier: ServedModel, fitted: Preprocessing, slots: Slots) -> str:
    def outputs(labels: list[Label]) -> list[Any]:
        return [(label.feature.name, label.feature.size, label.class_names) for label in labels]

    if outputs(theirs := earlier.fitted.labels) != outputs(fitted.labels):
        said = (f"{one.feature.name!r} ({listing(one.class_names, 5) or 'regression'})" for one in theirs)
        return f"it has other outputs, {listing(said)}"
    for feature in earlier.fitted.inputs:
        if (own := slots.by_name.get(feature.name, feature)).columns != feature.columns or (own.type == "date") != (
            feature.type == "date"
        ):
            return f"its {feature.name!r} held something else"
    return _lacking([feature.name for feature in earlier.fitted.inputs], slots) or earlier.misfit(slots)


def _described(scored: Scored, labels: list[Label], slicers: list[Slicer]) -> SplitScores:
    slices: dict[str, list[Slice]] = {slicer.feature.name: [] for slicer in slicers}
    for (column, _, value), scores in sorted(scored.slices.items(), key=lambda item: item[0]):
        slices[column].append(Slice(value=value, rows=scores.rows, metrics=scores.metrics()))
    for slicer in slicers:
        slicer.check_count(len(slices[slicer.feature.name]))
    details, pairs = scored.model.details(), np.concatenate(scored.pairs)
    width = sum(label.feature.size for label in labels)
    for label, sides in zip(labels, by_label(labels, pairs[:, :width], pairs[:, width:]), strict=True):
        if not label.classes:
            in_own_units = np.stack([(side * label.scales + label.means).ravel() for side in sides], axis=1)
            finite = in_own_units[np.isfinite(in_own_units).all(axis=1)]
            details[label.feature.name]["pairs"] = finite[: 2 * _PAIRS].tolist()
    return SplitScores(
        rows=scored.model.rows,
        left_out_rows=scored.left_out,
        metrics=scored.model.metrics(),
        baseline=scored.trivial.metrics(),
        previous=scored.previous.metrics() if scored.previous.rows else None,
        slices=slices,
        details=details,
    )
