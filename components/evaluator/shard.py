"""Scores one shard of raw rows, or a sample of one span."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..formats.evaluation import WorstRow
from ..formats.preprocessing import FittedLabel
from ..formats.training_history import LabelFit
from ..inference.served import load_model
from ..metrics.baseline import baseline_outputs
from ..metrics.fit import measure_fits
from ..metrics.intervals import LabelSample
from ..metrics.scores import Scores
from ..preprocessing.labels import labelled_rows
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate_rows
from ..records.series_keys import key_hashes
from ..system.errors import DataError
from .baselines import Baseline
from .mistakes import MOST_ROWS, worst_rows
from .slices import Slicer


class PredictedRows(NamedTuple):
    """Some rows' labels and answers, as `Scores.add` takes them."""

    targets: np.ndarray
    model: np.ndarray
    previous: np.ndarray  # The model's own, if there is no other.
    is_unseen: np.ndarray  # By the previous model.
    weights: np.ndarray
    baseline: np.ndarray
    times: np.ndarray
    keys: np.ndarray  # In a split by key, a hash of each row's. Otherwise 0.

    def take(self, chosen: np.ndarray) -> "PredictedRows":
        return PredictedRows(*(part[chosen] for part in self))

    def drawn(self, whole: Scores) -> LabelSample:
        return LabelSample(whole.labels, self.targets, whole.rows, self.weights, self.keys)


@dataclass
class ComparedScores:
    """Scores on the same rows."""

    model: Scores
    trivial: Scores
    previous: Scores

    @classmethod
    def of(cls, labels: list[FittedLabel], previous: list[FittedLabel] | None = None) -> "ComparedScores":
        """`previous` are the same labels with that model's own way of deciding."""
        return cls(
            Scores(labels), Scores([label.with_default_decision for label in labels]), Scores(previous or labels)
        )

    def add(self, rows: PredictedRows, has_previous: bool) -> None:
        self.model.add(rows.targets, rows.model, rows.weights)
        self.trivial.add_baseline(rows.targets, rows.weights)
        if has_previous:
            self.previous.add(rows.targets, rows.previous, rows.weights)

    def merge(self, other: "ComparedScores") -> None:
        self.model.merge(other.model)
        self.trivial.merge(other.trivial)
        self.previous.merge(other.previous)


@dataclass
class SplitAccumulator:
    every: ComparedScores
    unseen: ComparedScores  # On the rows that the previous model was not trained on.
    covered: tuple[Scores, Scores]  # The model's and a `Baseline`'s, on the rows which that has an answer for.
    slices: dict[tuple[str, float, str], Scores] = field(default_factory=dict)  # By column, place and name.
    pairs: list[np.ndarray] = field(default_factory=list)  # A sample of rows to draw: their labels, then their outputs.
    samples: list[PredictedRows] = field(default_factory=list)  # A larger one, to measure noise by.
    worst: list[WorstRow] = field(default_factory=list)
    left_out: int = 0
    start: float = math.inf  # The earliest time, in a split by time.
    end: float = -math.inf  # And the latest.

    @classmethod
    def of(cls, labels: list[FittedLabel], previous: list[FittedLabel] | None = None) -> "SplitAccumulator":
        return cls(
            ComparedScores.of(labels, previous), ComparedScores.of(labels, previous), (Scores(labels), Scores(labels))
        )

    def merge(self, other: "SplitAccumulator") -> None:
        self.every.merge(other.every)
        self.unseen.merge(other.unseen)
        for scores, more in zip(self.covered, other.covered, strict=True):
            scores.merge(more)
        for key, scores in other.slices.items():
            self.slices.setdefault(key, Scores(scores.labels)).merge(scores)
        self.pairs += other.pairs
        self.samples += other.samples
        self.add_worst(other.worst)
        self.left_out += other.left_out
        self.start = min(self.start, other.start)
        self.end = max(self.end, other.end)

    def add_worst(self, rows: list[WorstRow]) -> None:
        self.worst = sorted(self.worst + rows, key=lambda row: -row["error"])[:MOST_ROWS]

    @property
    def sample(self) -> PredictedRows:
        return PredictedRows(*map(np.concatenate, zip(*self.samples, strict=True)))


class ScoringTask(NamedTuple):
    path: str
    place: int  # Among its split's shards.
    pair_share: float
    sample_share: float
    unseen_from: float  # The time from which its rows are new to the previous model.


@dataclass(frozen=True)
class ScoreShard:
    model: str
    previous: str
    slots: Slots
    slicers: list[Slicer]
    time: str  # The column of a split by time, or else any of dates.
    weight: str
    reference: Baseline | None
    shown: Sequence[str]  # The columns that describe a worst row.
    key: Sequence[str] = ()  # The columns of a split by key.

    def __call__(self, task: ScoringTask) -> SplitAccumulator:
        model, previous = load_model(self.model), load_model(self.previous) if self.previous else None
        labels, seen = model.fitted.labels, 0
        theirs = zip(labels, (previous or model).fitted.labels, strict=True)
        scored = SplitAccumulator.of(labels, [label.with_decision_of(other) for label, other in theirs])
        for every in read_rows(task.path, self.slots):
            rows, targets = labelled_rows(every, self.slots, labels)
            scored.left_out += len(every) - len(rows)
            if not len(rows):
                continue
            outputs = _outputs(model.answer(rows, self.slots), labels)
            earlier = _outputs(previous.answer(rows, self.slots), labels) if previous else outputs
            times = rows.numbers(self.slots, self.time)[0] if self.time else np.zeros(len(rows))
            trivial = np.broadcast_to(baseline_outputs(labels), outputs.shape)
            baseline = self.reference.outputs(rows, self.slots) if self.reference else trivial
            is_unseen = np.nan_to_num(times) >= task.unseen_from
            keys = key_hashes(rows, self.slots, self.key)
            answered = PredictedRows(targets, outputs, earlier, is_unseen, self._weights(rows), baseline, times, keys)
            self._score(scored, rows, answered)
            numbers = np.arange(seen, seen + len(rows))
            chosen = sampled(task.place, task.pair_share)(numbers)
            scored.pairs.append(np.c_[targets[chosen], outputs[chosen]])
            scored.samples.append(answered.take(sampled(task.place, task.sample_share)(numbers)))
            scored.start = min(scored.start, float(times.min()))
            scored.end = float(np.nanmax(times, initial=scored.end))
            seen += len(rows)
        return scored

    def _weights(self, rows: Rows) -> np.ndarray:
        weights = rows.numbers(self.slots, self.weight)[0] if self.weight else np.ones(len(rows))
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(f"evaluate.weight: {self.weight!r} is empty or negative in some rows. Give each 0 or more.")
        return weights

    def _score(self, scored: SplitAccumulator, rows: Rows, answered: PredictedRows) -> None:
        labels, sides = scored.every.model.labels, (answered.targets, answered.model)
        scored.every.add(answered, bool(self.previous))
        if self.previous and answered.is_unseen.any():
            scored.unseen.add(answered.take(answered.is_unseen), True)
        if self.reference and len((own := answered.take(np.isfinite(answered.baseline).all(axis=1))).targets):
            for scores, outputs in zip(scored.covered, (own.model, own.baseline), strict=True):
                scores.add(own.targets, outputs, own.weights)
        for slicer in self.slicers:
            for key, chosen in slicer.cut(rows, self.slots):
                scores = scored.slices.setdefault((slicer.feature.name, *key), Scores(labels))
                scores.add(answered.targets[chosen], answered.model[chosen], answered.weights[chosen])
        floor = scored.worst[-1]["error"] if len(scored.worst) == MOST_ROWS else 0
        scored.add_worst(worst_rows(rows, self.slots, self.shown, labels, sides, floor))


@dataclass(frozen=True)
class FitSpan:
    """How well a model predicts a sample of some shards. It takes the model's folder, their paths and the share."""

    labels: list[FittedLabel]
    slots: Slots

    def __call__(self, task: tuple[str, list[str], float]) -> list[LabelFit]:
        folder, paths, share = task
        model = load_model(folder)
        batches = [rows for at, path in enumerate(paths) for rows in read_rows(path, self.slots, sampled(at, share))]
        rows, targets = labelled_rows(concatenate_rows(batches, self.slots), self.slots, self.labels)
        return (
            measure_fits(self.labels, targets, _outputs(model.answer(rows, self.slots), self.labels))
            if len(rows)
            else []
        )


def _outputs(answers: list[np.ndarray], labels: list[FittedLabel]) -> np.ndarray:
    """A served model's answers as the network of a model with these labels would give them."""
    return np.concatenate(
        [
            own[:, -label.outputs :] if label.classes else (own.astype(np.float64) - label.means) / label.scales
            for own, label in zip(answers, labels, strict=True)
        ],
        axis=1,
    )
