"""Scores a model's answers for held-out rows: after each epoch, and at the end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ...formats.evaluation import Metrics
from ...formats.preprocessing import FittedLabel, Preprocessing
from ...formats.trainer_scores import ScoreChecksums
from ...metrics.decisions import DecisionOptions
from ...metrics.headline import METRICS_BY_TASK, is_built_in
from ...metrics.registry import keras_direction
from ...metrics.scores import Scores, combine_label_metrics, split_by_label
from ...preprocessing.floors import clip_negative_outputs
from ...system.errors import ConfigError
from ...system.wording import format_list
from ..networks import keras_names
from ..networks.final_layers import TREE_SPLITS
from ..options import TrainOptions
from ..post_training.thresholds import TargetsAndOutputs, with_thresholds
from .objective import row_loss_functions

_ROWS_AT_ONCE, _TREE_ROWS = 1 << 16, 128
_USUAL = {"regression": ("rmse", "mae", "r2"), "binary": ("accuracy", "auc"), "multi-class": ("accuracy",)}


def _in_parts(model: keras.Model, inputs: dict[str, Any]) -> Any:
    """Trees make ten thousand comparisons for a row. A few rows at a time keep those in the processor's cache."""
    count = tf.maximum(1, (tf.shape(next(iter(inputs.values())))[0] + _TREE_ROWS - 1) // _TREE_ROWS)

    def step(at: Any, parts: Any) -> tuple[Any, Any]:
        part = {name: one[at * _TREE_ROWS : (at + 1) * _TREE_ROWS] for name, one in inputs.items()}
        return at + 1, parts.write(at, model(part, training=False))

    start = 0, tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=[None, model.output.shape[1]])
    return tf.while_loop(lambda at, _: at < count, step, start, parallel_iterations=2)[1].concat()


class KerasPredictor:
    """Calls a model, which it traces once."""

    def __init__(self, model: keras.Model, batch_size: int) -> None:
        specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in model.input.items()}
        has_trees = any(layer.name == TREE_SPLITS for layer in model.layers)
        self.function = tf.function(
            lambda inputs: _in_parts(model, inputs) if has_trees else model(inputs, training=False),
            input_signature=[specs],
            autograph=False,
        )
        self._batch_size = batch_size

    def __call__(self, inputs: dict[str, Any]) -> np.ndarray:
        """Several outputs come side by side."""
        starts = range(0, len(next(iter(inputs.values()))), self._batch_size)
        batches = ({name: one[at : at + self._batch_size] for name, one in inputs.items()} for at in starts)
        return np.concatenate([np.concatenate(keras.tree.flatten(self.function(one)), axis=-1) for one in batches])

    def answers(self, batches: tf.data.Dataset) -> Iterator[TargetsAndOutputs]:
        pending, rows = [], 0
        for inputs, targets in batches:
            pending.append((targets.numpy(), self.function(inputs).numpy()))
            if (rows := rows + len(pending[-1][0])) >= _ROWS_AT_ONCE:
                yield _joined(pending)
                pending, rows = [], 0
        if pending:
            yield _joined(pending)


def _joined(parts: list[TargetsAndOutputs]) -> TargetsAndOutputs:
    targets, outputs = zip(*parts, strict=True)
    return np.concatenate(targets), np.concatenate(outputs)


class HeldOutScores(NamedTuple):
    metrics: Metrics
    baseline: Metrics  # Of the trivial answer.
    loss: float  # The mean of what training minimises.
    checksums: ScoreChecksums


class HeldOutScorer:
    def __init__(self, fitted: Preprocessing, options: TrainOptions, deciding: DecisionOptions) -> None:
        deciding.check_labels(fitted.labels)
        own = [name for label in fitted.labels for name in METRICS_BY_TASK[label.task]]
        if options.monitor not in own:
            choices = format_list(dict.fromkeys(own), 12)
            raise ConfigError(f"train.monitor: this model has no metric {options.monitor!r}. Choose among {choices}.")
        self.labels = with_thresholds(fitted.labels, deciding.model_copy(update={"decision": None}))
        self._losses = row_loss_functions(fitted.labels, bool(fitted.weight), options)
        self._metrics = [_own_metrics(label, options) for label in fitted.labels]
        self.directions = {metric.name: keras_direction(metric) for metrics in self._metrics for metric in metrics}
        # A Keras metric keeps its name, though a built-in one has it too, if it measures something else.
        is_alike = fitted.label.task == "binary" and (self.labels[0].positive or deciding != DecisionOptions())
        named = zip(self._metrics[0], _chosen(fitted.label, options), strict=True)
        self.replaced = [
            one.name
            for one, given in named
            if is_built_in(one.name) and (keras_names.name_and_arguments(given, "")[1] != {} or not is_alike)
        ]

    def row_losses(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """What training minimises."""
        parts = zip(self._losses, split_by_label(self.labels, targets, outputs), strict=True)
        each = [loss(tf.constant(targets), tf.constant(own)) for loss, (_, own) in parts]
        return np.sum(each, axis=0, dtype=np.float64)

    def score(self, answers: Iterable[TargetsAndOutputs], labels: Sequence[FittedLabel] | None = None) -> HeldOutScores:
        """`labels` are the model's, with their decisions."""
        labels = labels or self.labels
        scores, trivial, loss = Scores(labels), Scores([label.with_default_decision for label in labels]), 0.0
        for metric in (metric for own in self._metrics for metric in own):
            metric.reset_state()
        for targets, outputs in answers:
            outputs = clip_negative_outputs(outputs, labels)
            scores.add(targets, outputs)
            trivial.add_baseline(targets)
            loss += float(self.row_losses(targets, outputs).sum())
            for label, own, pair in zip(labels, self._metrics, split_by_label(labels, targets, outputs), strict=True):
                for metric in own:
                    metric.update_state(*_as_keras_takes(label, metric, *pair))
        further = combine_label_metrics(
            labels, [{one.name: float(np.mean(one.result())) for one in own} for own in self._metrics]
        )
        kept = {
            name: value
            for name, value in further.items()
            if not is_built_in(name) or name.partition("/")[0] in self.replaced
        }
        checksums = scores.checksums()
        return HeldOutScores(checksums["metrics"] | kept, trivial.metrics(), loss / scores.rows, checksums)


def _chosen(label: FittedLabel, options: TrainOptions) -> list[Any]:
    return [given for given in options.metrics if not (isinstance(given, str) and given.lower() in _USUAL[label.task])]


def _own_metrics(label: FittedLabel, options: TrainOptions) -> list[keras.metrics.Metric]:
    metrics, taken = list(map(keras_names.make_metric, _chosen(label, options))), {"loss", *_USUAL[label.task]}
    for metric in metrics:
        if metric.name in taken:
            raise ConfigError(f"train.metrics: there is a metric called {metric.name} already. Give this one a `name`.")
        taken.add(metric.name)
    return metrics


def _as_keras_takes(label: FittedLabel, metric: Any, targets: np.ndarray, outputs: np.ndarray) -> tuple[Any, ...]:
    """A regression's values in the label's own units; classes as indexes or one-hot, as the metric needs."""
    kind = type(metric).__name__
    if label.task == "regression":
        return tuple((values * label.scales + label.means).astype(np.float32) for values in (targets, outputs))
    if label.task == "multi-class" and "Sparse" not in kind:
        return np.eye(len(label.classes), dtype=np.float32)[targets[:, 0].astype(int)], outputs
    if label.task == "binary" and kind in ("F1Score", "FBetaScore") and metric.threshold is None:
        metric.threshold = 0.5  # Keras would choose the likeliest of the one output, so always the second class.
    return targets, outputs
