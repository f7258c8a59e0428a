"""Scores one shard of raw rows."""

import functools
import threading
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from ..formats.preprocessing import Label
from ..metrics.scores import Scores
from ..models.labels import encode_label, no_label
from ..models.served import ServedModel, text_tensor
from ..records.reading import read_rows, sampled
from ..records.rows import Rows, Slots
from .slices import Slicer

_loading = threading.Lock()
load_model = functools.lru_cache(maxsize=2)(ServedModel)


@dataclass
class Scored:
    model: Scores
    trivial: Scores
    previous: Scores
    slices: dict[tuple[str, float, str], Scores] = field(default_factory=dict)  # By column, place and name.
    pairs: list[np.ndarray] = field(default_factory=list)  # A sample of rows: their labels, then their outputs.
    left_out: int = 0

    def merge(self, other: "Scored") -> None:
        self.model.merge(other.model)
        self.trivial.merge(other.trivial)
        self.previous.merge(other.previous)
        for key, scores in other.slices.items():
            self.slices.setdefault(key, Scores(scores.labels)).merge(scores)
        self.pairs += other.pairs
        self.left_out += other.left_out


@dataclass(frozen=True)
class ScoreShard:
    model: str
    previous: str
    slots: Slots
    slicers: list[Slicer]

    def __call__(self, task: tuple[str, int, float]) -> Scored:
        path, index, pair_share = task
        with _loading:
            model, previous = load_model(self.model), self.previous and load_model(self.previous)
        labels, choose, seen = model.fitted.labels, sampled(index, pair_share), 0
        scored = Scored(Scores(labels), Scores(labels), Scores(labels))
        for rows in read_rows(path, self.slots):
            targets = np.concatenate([_encoded(rows, self.slots, label) for label in labels], axis=1)
            if not (is_sound := np.isfinite(targets).all(axis=1)).all():
                scored.left_out += int((~is_sound).sum())
                rows, targets = rows.take(np.flatnonzero(is_sound)), targets[is_sound]
            if not len(rows):
                continue
            outputs = _outputs(model.answer(rows, self.slots), labels)
            scored.model.add(targets, outputs)
            scored.trivial.add_baseline(targets)
            if previous:
                scored.previous.add(targets, _outputs(previous.answer(rows, self.slots), labels))
            for slicer in self.slicers:
                for key, chosen in slicer.cut(rows, self.slots):
                    own = scored.slices.setdefault((slicer.feature.name, *key), Scores(labels))
                    own.add(targets[chosen], outputs[chosen])
            chosen = choose(np.arange(seen, seen + len(rows)))
            scored.pairs.append(np.c_[targets[chosen], outputs[chosen]])
            seen += len(rows)
        return scored


def _encoded(rows: Rows, slots: Slots, label: Label) -> np.ndarray:
    at, missing = slots[label.feature.name], no_label(label)
    with tf.device("/CPU:0"):
        if isinstance(missing, str):
            values = text_tensor(rows.text(at.start))[:, None]
        elif isinstance(missing, float):
            values = rows.numbers(slots, label.feature.name).T
        else:
            values = np.where(rows.has_int[at], rows.ints[at], missing).T
        return encode_label(label, tf.convert_to_tensor(values)).numpy()


def _outputs(answers: list[np.ndarray], labels: list[Label]) -> np.ndarray:
    """A served model's answers as the network of a model with these labels would give them."""
    return np.concatenate(
        [
            own[:, -label.outputs :] if label.classes else (own.astype(np.float64) - label.means) / label.scales
            for own, label in zip(answers, labels, strict=True)
        ],
        axis=1,
    )
