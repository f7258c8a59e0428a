"""The columns that moved each of an exported model's predictions most, with their effects in the label's units."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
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
    """Explains a model's predictions by Shapley values. Get one with `explainer_of`.

    Two classes are explained by the positive one's probability, and more by that of the predicted class.
    """

    def __init__(self, model: ServedModel) -> None:
        self._model = weakref.proxy(model)  # The cache of explainers must not keep the model alive.
        self._labels = model.fitted.labels
        if any(label.feature.shape for label in self._labels):
            raise ConfigError(
                "Explaining needs a label of single values, and this model predicts a vector. Ask for no reasons."
            )
        background = ShapleyBackground.of_model(model.folder)
        if not background:
            raise ConfigError(
                "This model holds nothing to explain with, as an earlier Rowmill trained it or it has too "
                "many classes. Ask for no reasons, or if it is an earlier Rowmill's, run its config again."
            )
        self._mean_effects = np.array(background.centres)  # With the shape (columns, outputs).
        self._average = np.array(background.average)
        self._estimator = ShapleyEstimator(self._network, model.fitted, background.typical)
        self.names = self._estimator.names
        # For each label, where its outputs start among the network's.
        self._first_outputs = np.cumsum([0, *(label.outputs for label in self._labels)])[:-1]

    def _network(self, inputs: NetworkInputs) -> np.ndarray:
        with tf.device("/CPU:0"):
            outputs = self._model.loaded.network(inputs).numpy()
        return clip_negative_outputs(outputs[:, : len(self._average)], self._labels)  # Quantiles are not explained.

    def _network_inputs(self, columns: Mapping[str, Any]) -> NetworkInputs:
        with tf.device("/CPU:0"):
            tensors = self._model.loaded.prepare(self._model.arguments(columns))
            return {name: tensor.numpy() for name, tensor in tensors.items()}

    @property
    def caption(self) -> str:
        """A sentence that says from which average prediction the effects are measured."""
        averages = []
        for label, average in zip(self._labels, np.split(self._average, self._first_outputs[1:]), strict=True):
            averages += _describe_average(label, average)
        listed = format_list(averages, 5)
        return f"All {len(self.names):,} columns' effects add up to the distance from the average: {listed}."

    def reason_columns(
        self, batches: Iterable[Mapping[str, Any]], predictions: Sequence[np.ndarray], count: int
    ) -> list[pa.Array]:
        """For each label and each rank up to `count`, one array of column names and one of their effects.

        `predictions` is what `ServedModel.predict_batches` gave for the `batches`.
        """
        explained = self._explained_outputs(predictions)
        top_columns = []  # As the next, arrays with the shape (labels, rows, count).
        top_effects = []
        start = 0
        for batch in batches:
            for all_effects in self._estimator.effects(self._network_inputs(batch)):
                rows = len(all_effects)
                outputs = explained[:, start : start + rows]
                effects = all_effects[np.arange(rows), :, outputs] - self._mean_effects.T[outputs]
                largest = np.argsort(-np.abs(effects), axis=2, kind="stable")[:, :, :count]
                top_columns.append(largest)
                top_effects.append(np.take_along_axis(effects, largest, axis=2))
                start += rows

        names = pa.array(self.names)
        arrays = []
        by_label = zip(self._labels, np.concatenate(top_columns, 1), np.concatenate(top_effects, 1), strict=True)
        for label, columns, effects in by_label:
            for rank in range(count):
                arrays.append(names.take(columns[:, rank]))
                arrays.append(pa.array((effects[:, rank] * _effect_scale(label)).astype(np.float32)))
        return arrays

    def _explained_outputs(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """With the shape (labels, rows): the index of the network's output that is explained."""
        outputs = np.repeat(self._first_outputs[:, None], len(predictions[0]), axis=1)
        for index, label in enumerate(self._labels):
            if label.task == "multi-class":
                outputs[index] += predicted_classes(label, predictions[index])
        return outputs


def _describe_average(label: FittedLabel, outputs: np.ndarray) -> list[str]:
    """`outputs` are the network's mean outputs for this label."""
    if not label.classes:
        return [f"{outputs[0] * label.scales[0] + label.means[0]:.7g} for {label.feature.name!r}"]
    probabilities = dict(enumerate(outputs))
    if label.task == "binary":  # Its one output is the second class's probability.
        probabilities = {label.positive: (1 - outputs[0], outputs[0])[label.positive]}
    return [f"a probability of {value:.6g} for {label.class_names[index]!r}" for index, value in probabilities.items()]


def _effect_scale(label: FittedLabel) -> float:
    """The factor from an effect on the network's output to one on the prediction."""
    if not label.classes:
        return label.scales[0]
    if label.task == "binary" and label.positive == 0:
        return -1
    return 1


_explainers = weakref.WeakKeyDictionary[ServedModel, Explainer]()


def explainer_of(model: ServedModel) -> Explainer:
    """The model's explainer, which is made once. Raises `ConfigError` if the model cannot be explained."""
    if model not in _explainers:
        _explainers.setdefault(model, Explainer(model))  # Another thread may have been first.
    return _explainers[model]


def available_reasons(model: ServedModel, asked: int) -> int:
    """`asked`, but at most one for each of the model's columns. Raises `ConfigError` if it cannot be explained."""
    if not asked:
        return 0
    return min(asked, len(explainer_of(model).names))
