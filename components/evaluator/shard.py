"""Scores one shard of raw rows, or a sample of one span."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..formats.experience import Fit
from ..formats.preprocessing import Label
from ..metrics.fit import fits_of
from ..metrics.scores import Scores
from ..models.labels import encode_label, label_in
from ..models.served import load_model
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots, concatenate
from .slices import Slicer


class Sample(NamedTuple):
    """Some rows' labels and answers, as `Scores.add` takes them."""

    targets: np.ndarray
    model: np.ndarray
    previous: np.ndarray  # The model's own, if there is no other.
    is_unseen: np.ndarray  # By the previous model.

    def take(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(part[chosen] for part in self))


@dataclass
class Rivals:
    """Scores on the same rows."""

    model: Scores
    trivial: Scores
    previous: Scores

    @classmethod
    def of(cls, labels: list[Label]) -> "Rivals":
        return cls(Scores(labels), Scores(labels), Scores(labels))

    def add(self, rows: Sample, has_previous: bool) -> None:
        self.model.add(rows.targets, rows.model)
        self.trivial.add_baseline(rows.targets)
        if has_previous:
            self.previous.add(rows.targets, rows.previous)

    def merge(self, other: "Rivals") -> None:
        self.model.merge(other.model)
        self.trivial.merge(other.trivial)
        self.previous.merge(other.previous)


@dataclass
class Scored:
    every: Rivals
    unseen: Rivals  # On the rows that the previous model was not trained on.
    slices: dict[tuple[str, float, str], Scores] = field(default_factory=dict)  # By column, place and name.
    pairs: list[np.ndarray] = field(default_factory=list)  # A sample of rows to draw: their labels, then their outputs.
    samples: list[Sample] = field(default_factory=list)  # A larger one, to measure noise by.
    left_out: int = 0
    start: float = math.inf  # The earliest time, in a split by time.

    def merge(self, other: "Scored") -> None:
        self.every.merge(other.every)
        self.unseen.merge(other.unseen)
        for key, scores in other.slices.items():
            self.slices.setdefault(key, Scores(scores.labels)).merge(scores)
        self.pairs += other.pairs
        self.samples += other.samples
        self.left_out += other.left_out
        self.start = min(self.start, other.start)

    @property
    def sample(self) -> Sample:
        return Sample(*map(np.concatenate, zip(*self.samples, strict=True)))


class ShardTask(NamedTuple):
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
    time: str = ""  # The column of a split by time.

    def __call__(self, task: ShardTask) -> Scored:
        model, previous = load_model(self.model), self.previous and load_model(self.previous)
        labels, seen = model.fitted.labels, 0
        scored = Scored(Rivals.of(labels), Rivals.of(labels))
        for every in read_rows(task.path, self.slots):
            rows, targets = _labelled(every, self.slots, labels)
            scored.left_out += len(every) - len(rows)
            if not len(rows):
                continue
            outputs = _outputs(model.answer(rows, self.slots), labels)
            theirs = _outputs(previous.answer(rows, self.slots), labels) if previous else outputs
            times = rows.numbers(self.slots, self.time)[0] if self.time else np.zeros(len(rows))
            answered = Sample(targets, outputs, theirs, times >= task.unseen_from)
            scored.every.add(answered, bool(previous))
            if previous and answered.is_unseen.any():
                scored.unseen.add(answered.take(answered.is_unseen), True)
            for slicer in self.slicers:
                for key, chosen in slicer.cut(rows, self.slots):
                    own = scored.slices.setdefault((slicer.feature.name, *key), Scores(labels))
                    own.add(targets[chosen], outputs[chosen])
            numbers = np.arange(seen, seen + len(rows))
            chosen = sampled(task.place, task.pair_share)(numbers)
            scored.pairs.append(np.c_[targets[chosen], outputs[chosen]])
            scored.samples.append(answered.take(sampled(task.place, task.sample_share)(numbers)))
            scored.start, seen = min(scored.start, float(times.min())), seen + len(rows)
        return scored


@dataclass(frozen=True)
class FitSpan:
    """How well a model predicts a sample of some shards. It takes the model's folder, their paths and the share."""

    labels: list[Label]
    slots: Slots

    def __call__(self, task: tuple[str, list[str], float]) -> list[Fit]:
        folder, paths, share = task
        model = load_model(folder)
        batches = [rows for at, path in enumerate(paths) for rows in read_rows(path, self.slots, sampled(at, share))]
        rows, targets = _labelled(concatenate(batches, self.slots), self.slots, self.labels)
        return fits_of(self.labels, targets, _outputs(model.answer(rows, self.slots), self.labels)) if len(rows) else []


def _labelled(rows: Rows, slots: Slots, labels: list[Label]) -> tuple[Rows, np.ndarray]:
    """The rows that have usable labels, and those labels."""
    targets = np.concatenate([_encoded(rows, slots, label) for label in labels], axis=1)
    is_sound = np.isfinite(targets).all(axis=1)
    return (rows, targets) if is_sound.all() else (rows.take(np.flatnonzero(is_sound)), targets[is_sound])


def _encoded(rows: Rows, slots: Slots, label: Label) -> np.ndarray:
    with tf.device("/CPU:0"):
        return encode_label(label, label_in(rows, slots, label)).numpy()


def _outputs(answers: list[np.ndarray], labels: list[Label]) -> np.ndarray:
    """A served model's answers as the network of a model with these labels would give them."""
    return np.concatenate(
        [
            own[:, -label.outputs :] if label.classes else (own.astype(np.float64) - label.means) / label.scales
            for own, label in zip(answers, labels, strict=True)
        ],
        axis=1,
    )
