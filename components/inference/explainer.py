"""The columns that moved each of an exported model's predictions most, with their effects in its own units."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from ..formats.explanation import ShapleyBackground
from ..formats.preprocessing import FittedLabel
from ..metrics.decisions import predicted_classes
from ..preprocessing.floors import clip_negative_outputs
from ..system.errors import ConfigError
from ..system.wording import format_list
from .served import ServedModel
from .shapley import NetworkInputs, ShapleyEstimator


class Explainer:
    """Two classes are explained by the positive one's probability, and more by that of the class which is answered."""

    def __init__(self, model: ServedModel) -> None:
        self._model, self._labels = weakref.proxy(model), model.fitted.labels
        if any(label.feature.shape for label in self._labels):
            raise ConfigError(
                "Explaining needs a label of single values, and this model predicts a vector. Ask for no reasons."
            )
        if not (found := ShapleyBackground.of_model(model.folder)):
            raise ConfigError(
                "This model holds nothing to explain with, as an earlier Rowmill trained it or it has too "
                "many classes. Run its config again."
            )
        self._centres, self._average = np.array(found.centres), np.array(found.average)
        self._walker = ShapleyEstimator(self._network, model.fitted, found.typical)
        self.names = self._walker.names
        self._firsts = np.cumsum([0, *(label.outputs for label in self._labels)])

    def _network(self, inputs: NetworkInputs) -> np.ndarray:
        with tf.device("/CPU:0"):
            return clip_negative_outputs(self._model.loaded.network(inputs).numpy(), self._labels)

    @property
    def caption(self) -> str:
        said = []
        for label, own in zip(self._labels, np.split(self._average, self._firsts[1:-1]), strict=True):
            if not label.classes:
                said.append(f"{own[0] * label.scales[0] + label.means[0]:.7g} for {label.feature.name!r}")
                continue
            shares = [1 - own[0], own[0]] if label.task == "binary" else own
            shown = [label.positive] if label.task == "binary" else range(len(shares))
            said += [f"a probability of {shares[at]:.6g} for {label.class_names[at]!r}" for at in shown]
        return (
            f"All {len(self.names):,} columns' effects add up to the distance from the average: {format_list(said, 5)}."
        )

    def columns(self, parts: Sequence[Mapping[str, Any]], answers: Sequence[np.ndarray], count: int) -> list[pa.Array]:
        """For each label and each rank up to `count`, the columns' names and their effects."""
        chosen = [
            predicted_classes(label, own) * (label.task == "multi-class")
            for label, own in zip(self._labels, answers, strict=True)
        ]
        places, sizes, done = list[np.ndarray](), list[np.ndarray](), 0
        for columns in parts:
            with tf.device("/CPU:0"):
                inputs = {
                    name: one.numpy()
                    for name, one in self._model.loaded.prepare(self._model.arguments(columns)).items()
                }
            for walked in self._walker.walks(inputs):
                own = np.array([one[done : done + len(walked)] for one in chosen]) + self._firsts[:-1, None]
                effects = walked[np.arange(len(walked)), :, own] - self._centres.T[own]
                places.append(np.argsort(-np.abs(effects), axis=2, kind="stable")[:, :, :count])
                sizes.append(np.take_along_axis(effects, places[-1], axis=2))
                done += len(walked)
        names, arrays = pa.array(self.names), []
        for label, own, effects in zip(self._labels, np.concatenate(places, 1), np.concatenate(sizes, 1), strict=True):
            for rank in range(count):
                arrays += [names.take(own[:, rank]), pa.array((effects[:, rank] * _unit(label)).astype(np.float32))]
        return arrays


def _unit(label: FittedLabel) -> float:
    return label.scales[0] if not label.classes else -1 if label.task == "binary" and not label.positive else 1


_explainers = weakref.WeakKeyDictionary[ServedModel, Explainer]()


def explainer_of(model: ServedModel) -> Explainer:
    """Raises `ConfigError` if the model cannot be explained."""
    return _explainers.get(model) or _explainers.setdefault(model, Explainer(model))
