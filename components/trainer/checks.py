"""Refuses, before any data is read, the Keras classes and arguments that the Trainer would refuse."""

import contextlib

import keras
import tensorflow as tf

from ..metrics.registry import Direction, keras_direction
from ..system.errors import ConfigError
from .networks.keras_names import make, make_metric, make_schedule
from .options import ModelOptions, TrainOptions, with_searched

_USUAL = ("accuracy", "auc", "rmse", "mae", "r2")  # Rowmill's own, if the task has them, and else left to Keras.


def check_keras_names(model: ModelOptions, train: TrainOptions) -> dict[str, Direction | None]:
    """Returns which way each of the `train.metrics` is better, by the name that it will be reported under."""
    listed = {key: values for key, values in train.tuner.search.items() if isinstance(values, list)}
    trials = [with_searched(model, train, {key: value}) for key, values in listed.items() for value in values]
    # In a graph of their own the objects run no operation, which would settle TensorFlow's devices for good.
    with tf.Graph().as_default():
        for sections in ((model, train), *trials):
            _make_parts(*sections)
        return _metric_directions(train)


def _make_parts(model: ModelOptions, train: TrainOptions) -> None:
    for at, layer in enumerate(model.layers):
        make(layer, keras.layers, f"model.layers[{at}]")
    if train.loss:
        make(train.loss, keras.losses, "train.loss")
    if train.optimizer:
        make(train.optimizer, keras.optimizers, "train.optimizer")
    if train.schedule and train.schedule not in ("cosine", "constant"):
        make_schedule(train.schedule, 1e-3)


def _metric_directions(train: TrainOptions) -> dict[str, Direction | None]:
    directions = {}
    for given in train.metrics:
        is_usual = isinstance(given, str) and given.lower() in _USUAL
        with contextlib.suppress(ConfigError) if is_usual else contextlib.nullcontext():
            metric = make_metric(given)
            directions[metric.name] = keras_direction(metric)
    return directions
