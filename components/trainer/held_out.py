"""Scores a model on held-out blocks: after each epoch, at the end, and with one column at a time shuffled."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..formats.blocks import Blocks
from ..formats.preprocessing import Label, Preprocessing
from ..formats.trainer_scores import Checksums
from ..metrics.scores import Scores, by_label, combined
from ..system.errors import ConfigError
from . import keras_names
from .inputs import eval_fn
from .objective import losses
from .options import TrainOptions

_ROWS_AT_ONCE, _SHUFFLED_AT_ONCE = 1 << 16, 512
_IMPORTANCE_ROWS, _IMPORTANCE_PRODUCTS = 2048, 2e10


class Assessor:
    def __init__(self, model: keras.Model, blocks: Blocks, fitted: Preprocessing, options: TrainOptions) -> None:
        self._model, self._fitted, self._labels = model, fitted, fitted.labels
        self._losses = losses(fitted.labels, bool(fitted.weight), options)
        self._metrics = [_own_metrics(label, options) for label in fitted.labels]
        with tf.device("/CPU:0"):
            self.held_out = {
                name: eval_fn(blocks, name, options.eval_batch_size, options.cache)
                for name, split in blocks.splits.items()
                if name != "train" and split.rows
            }
            # With no held-out rows, the exported model is held to its answers on the training rows.
            self.scorable = self.held_out or {"train": eval_fn(blocks, "train", options.eval_batch_size, options.cache)}
        self._last: dict[str, Scores] = {}
        self.validated: tuple[dict[str, float], dict[str, float], float] | None = None  # The latest `score` of eval.
        specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in model.input.items()}
        self._predict = tf.function(
            lambda inputs: model(inputs, training=False), input_signature=[specs], autograph=False
        )

    def checksums(self, split: str) -> Checksums:
        return self._last[split].checksums()

    def _answers(self, split: str) -> Iterator[tuple[np.ndarray, ...]]:
        pending, rows = [], 0
        for inputs, targets in self.scorable[split]:
            pending.append((targets.numpy(), self.outputs(inputs)))
            if (rows := rows + len(pending[-1][0])) >= _ROWS_AT_ONCE:
                yield tuple(map(np.concatenate, zip(*pending, strict=True)))
                pending, rows = [], 0
        if pending:
            yield tuple(map(np.concatenate, zip(*pending, strict=True)))

    def _row_losses(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """What training minimises."""
        parts = zip(self._losses, by_label(self._labels, targets, outputs), strict=True)
        each = [loss(tf.constant(targets), tf.constant(own)) for loss, (_, own) in parts]
        return np.sum(each, axis=0, dtype=np.float64)

    def _loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return float(self._row_losses(targets, outputs).sum())

    def score(self, split: str) -> tuple[dict[str, float], dict[str, float], float]:
        """The model's metrics, the trivial baseline's, and the mean of what training minimises."""
        scores, trivial, loss = Scores(self._labels), Scores(self._labels), 0.0
        for metric in (metric for own in self._metrics for metric in own):
            metric.reset_state()
        for targets, outputs in self._answers(split):
            scores.add(targets, outputs)
            trivial.add_baseline(targets)
            loss += self._loss(targets, outputs)
            for label, own, pair in zip(
                self._labels, self._metrics, by_label(self._labels, targets, outputs), strict=True
            ):
                for metric in own:
                    metric.update_state(*_as_keras_takes(label, metric, *pair))
        further = combined(
            self._labels, [{one.name: float(np.mean(one.result())) for one in own} for own in self._metrics]
        )
        usual, self._last[split] = scores.metrics(), scores
        return (
            usual | {name: value for name, value in further.items() if name not in usual},
            trivial.metrics(),
            loss / scores.rows,
        )

    def outputs(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._predict(inputs).numpy()

    def validate(self) -> dict[str, float]:
        if "eval" not in self.held_out:
            return {}
        metrics, _, loss = self.validated = self.score("eval")
        return {name: value for name, value in metrics.items() if "/" not in name} | {"loss": loss}

    def importance(self) -> dict[str, float]:
        """By how much the loss on some held-out rows rises when a column is shuffled, from the largest rise down."""
        if not self.held_out:
            return {}
        places: dict[str, list[tuple[str, slice]]] = {}
        for feature, _, kind, own in self._fitted.places:
            places.setdefault(feature, []).append((kind, own))
        products = sum(int(np.prod(one.shape)) for one in self._model.weights if one.name != "embeddings")
        count = int(np.clip(_IMPORTANCE_PRODUCTS / (len(places) * max(products, 1)), 128, _IMPORTANCE_ROWS))
        inputs, targets = next(next(iter(self.held_out.values())).rebatch(count).as_numpy_iterator())
        order = np.random.RandomState(0).permutation(len(targets))
        before, rises = self._loss(targets, self.outputs(inputs)), dict[str, float]()
        names, step = list(places), max(1, _SHUFFLED_AT_ONCE // len(targets))
        for group in (names[at : at + step] for at in range(0, len(names), step)):
            copies = {kind: np.repeat(matrix[None], len(group), 0) for kind, matrix in inputs.items()}
            for at, name in enumerate(group):
                for kind, own in places[name]:
                    copies[kind][at, :, own] = inputs[kind][order, own]
            outputs = self.outputs({kind: one.reshape(-1, one.shape[2]) for kind, one in copies.items()})
            each = self._row_losses(np.tile(targets, (len(group), 1)), outputs).reshape(len(group), -1)
            rises |= dict(zip(group, ((each.sum(axis=1) - before) / len(targets)).tolist(), strict=True))
        return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _own_metrics(label: Label, options: TrainOptions) -> list[keras.metrics.Metric]:
    usual = {"regression": ("rmse", "mae", "r2"), "binary": ("accuracy", "auc"), "multi-class": ("accuracy",)}[
        label.task
    ]
    chosen = [given for given in options.metrics if not (isinstance(given, str) and given.lower() in usual)]
    metrics = [keras_names.make(given, keras.metrics, "train.metrics") for given in chosen]
    taken = {"loss", *usual}
    for metric, given in zip(metrics, chosen, strict=True):
        arguments = keras_names.parts(given, "")[1]
        if not (isinstance(arguments, dict) and "name" in arguments):  # Keras may have numbered it.
            metric.name = metric.name.rstrip("0123456789").removesuffix("_")
        if metric.name in taken:
            raise ConfigError(f"train.metrics: there is a metric called {metric.name} already. Give this one a `name`.")
        taken.add(metric.name)
    return metrics


def _as_keras_takes(label: Label, metric: Any, targets: np.ndarray, outputs: np.ndarray) -> tuple[Any, ...]:
    """A regression's values in the label's own units; classes as indexes or one-hot, as the metric needs."""
    kind = type(metric).__name__
    if label.task == "regression":
        return tuple((values * label.scales + label.means).astype(np.float32) for values in (targets, outputs))
    if label.task == "multi-class" and "Sparse" not in kind:
        return np.eye(len(label.classes), dtype=np.float32)[targets[:, 0].astype(int)], outputs
    if label.task == "binary" and kind in ("F1Score", "FBetaScore") and metric.threshold is None:
        metric.threshold = 0.5  # Keras would choose the likeliest of the one output, so always the second class.
    return targets, outputs
