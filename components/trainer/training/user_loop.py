"""Runs `train.function`, and makes a network of the model that it returns."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.special import expit

from ...executors.user_code import UserFunction
from ...formats.preprocessing import FittedLabel
from ...system import events
from ...system.errors import ConfigError, DivergedError
from ..networks.building import Network, dtype_policy
from ..networks.parts import concatenated
from ..networks.user_models import Blueprint, activation_of, apparent_activation, applied, as_outputs, is_wired

_CHECKED_ROWS = 1024  # The returned model is tried on so many training rows.


@dataclass(frozen=True)
class TrainingTask(Blueprint):
    """What `train.function` is given."""

    train: tf.data.Dataset
    eval: tf.data.Dataset | None  # None if there are no eval rows.
    checkpoints: str  # A local folder, with whatever an attempt that failed has left there.
    log_epoch: Callable[[Mapping[str, Any]], None]


class EpochLog:
    """Takes the metrics of one epoch after another, for the screen, the report and TensorBoard."""

    def __init__(self, rows: int, write: Callable[[int, dict[str, float]], None]) -> None:
        self.epochs: list[dict[str, float]] = []
        self._rows = rows
        self._write = write
        self._start = time.perf_counter()

    def __call__(self, logs: Mapping[str, Any]) -> None:
        metrics = {}
        for name, value in logs.items():
            if name.startswith("val_"):  # As Keras names them.
                name = name.replace("val_", "eval_", 1)
            metrics[name] = float(np.mean(value))
        self.epochs.append({name: value for name, value in metrics.items() if math.isfinite(value)})
        self._write(len(self.epochs), metrics)
        now = time.perf_counter()
        events.emit(events.EpochFinished(len(self.epochs), 0, metrics, self._rows / (now - self._start)))
        self._start = now


def run_user_loop(function: UserFunction, given: TrainingTask) -> Network:
    """The trained model, as a network that gives probabilities and z-scores. Raises `ConfigError` if it cannot be."""
    train_model = function.load()
    labels = given.spec.labels
    inputs = dict(given.inputs)
    with function.explained_errors():
        with dtype_policy("float32"):
            model = train_model(given)
        by_label = _outputs_by_label(model, inputs, len(labels))
        rows, targets, *_ = next(iter(given.train.rebatch(_CHECKED_ROWS)))
        answers = _traced_answers(keras.Model(inputs, by_label), rows)

    outputs = []
    targets = keras.tree.flatten(targets)
    for index, label in enumerate(labels):
        activation = activation_of(by_label[index], inputs, given.spec, label)
        outputs.append(as_outputs(by_label[index], activation, label, f"The model of {function.key}", index))
        _check_answers(np.asarray(answers[index], np.float64), np.asarray(targets[index]), activation, label)
    with function.explained_errors():  # A layer may have taken one of our names.
        served = keras.Model(inputs, concatenated("outputs", outputs, dtype="float32"), name="function")
    return Network(served, served, outputs, inputs, None)


def _outputs_by_label(model: Any, inputs: dict[str, Any], labels: int) -> list[Any]:
    """The model's output tensors. Its own inputs take the place of any in `inputs` that are named and shaped alike."""
    if not isinstance(model, keras.Model):
        raise TypeError(f"it returns {type(model).__name__}, and should return the trained Keras 3 model")
    if not (model.built and model.weights):
        raise TypeError("it returns a model that has no weights yet, and should return the trained one")
    for start in getattr(model, "inputs", None) or ():
        if start.name in inputs and start.shape == inputs[start.name].shape:
            inputs[start.name] = start
    if is_wired(model, inputs):
        outputs = getattr(model, "output", model.outputs)
    else:
        outputs = _called(model, inputs)
    if len(keras.tree.flatten(outputs)) != labels or (labels > 1 and isinstance(outputs, Mapping)):
        raise TypeError("its model should give one tensor, or with several labels a tuple of them in their order")
    return keras.tree.flatten(outputs)


def _called(model: keras.Model, inputs: dict[str, Any]) -> Any:
    """The outputs of a model that takes the dict of inputs, or if there is only one matrix, that matrix."""
    if len(inputs) == 1:
        with contextlib.suppress(Exception):
            return applied(model, *inputs.values())
    try:
        if getattr(model, "inputs", None):  # A functional model matches by position whatever it does not expect.
            return model({name: inputs[name] for name in model.input})
        return model(inputs)
    except Exception as error:
        raise TypeError(f"its model should take the datasets' dict of {', '.join(inputs)}: {error}") from error


def _traced_answers(model: keras.Model, rows: dict[str, Any]) -> list[Any]:
    """The outputs from a graph, as the export computes them. That shows any variable that the weights would lack."""
    predict = tf.function(lambda: model(rows, training=False), autograph=False).get_concrete_function()
    tracked = {variable.value.ref() for variable in model.variables}
    if any(variable.ref() not in tracked for variable in predict.variables):
        raise TypeError("its model uses a variable that is not among its weights: make each with add_weight")
    return keras.tree.flatten(predict())


def _check_answers(answers: np.ndarray, targets: np.ndarray, activation: str, label: FittedLabel) -> None:
    """Refuses outputs that are not finite, and ones that would be read as logits but fit better as probabilities."""
    name = label.feature.name
    if not np.isfinite(answers).all():
        raise DivergedError(f"The model of train.function gives NaN or infinity for {name!r}. Lower its learning rate.")
    if not label.classes or activation != "linear":
        return
    is_unclear = apparent_activation(answers) == "softmax"
    if answers.size == targets.size and apparent_activation(answers) == "sigmoid":
        answers = answers.reshape(targets.shape)
        is_unclear = np.square(answers - targets).sum() < np.square(expit(answers) - targets).sum()
    if is_unclear:
        raise ConfigError(
            f"The model of train.function has no last activation, so its outputs for {name!r} should be logits, but "
            "they look like probabilities. End it with a sigmoid or a softmax."
        )
