"""Scores held-out rows: after each epoch, and at the end."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ...feeding.blocks import Batch
from ...formats.evaluation import Metrics
from ...formats.preprocessing import FittedLabel, Preprocessing
from ...formats.trainer_scores import ScoreChecksums
from ...metrics.decisions import DEFAULT_THRESHOLD, DecisionOptions
from ...metrics.registry import (
    METRICS_BY_TASK,
    Direction,
    base_name,
    is_built_in,
    keras_direction,
    unknown_metric_error,
)
from ...metrics.scores import Scores, baseline_rows, combine_label_metrics, split_by_label
from ...preprocessing.floors import clip_negative_outputs
from ...system.errors import ConfigError
from ..networks import keras_names
from ..options import KerasConfig, TrainOptions
from ..thresholds import TargetsAndOutputs, with_thresholds
from .objective import row_loss_functions


class HeldOutScores(NamedTuple):
    """A model's scores on one split."""

    metrics: Metrics  # Its `loss` is the mean of what training minimises.
    checksums: ScoreChecksums  # With the built-in metrics alone.


class HeldOutScorer:
    """Computes the built-in metrics, the Keras metrics of `train.metrics`, and training's own loss.

    Raises `ConfigError` if `train.monitor` or the `evaluate` options do not suit the labels.
    """

    def __init__(self, fitted: Preprocessing, options: TrainOptions, decision_options: DecisionOptions) -> None:
        decision_options.check_labels(fitted.labels)
        built_in = [name for label in fitted.labels for name in METRICS_BY_TASK[label.task]]
        if options.monitor not in built_in:
            raise unknown_metric_error("train.monitor", options.monitor, built_in)
        self.labels = with_thresholds(fitted.labels, decision_options)  # With positive classes and default thresholds.
        self._losses = row_loss_functions(fitted.labels, bool(fitted.weight), options)
        self._keras_metrics = [_make_keras_metrics(label, options) for label in fitted.labels]
        self.directions: dict[str, Direction | None] = {}  # Which way each Keras metric is better.
        for metrics in self._keras_metrics:
            self.directions |= {metric.name: keras_direction(metric) for metric in metrics}

        # A Keras metric with a built-in metric's name takes its place, unless it measures the same thing.
        self.replaced = []
        self._has_exposure = bool(fitted.offset)
        if (options.loss and not options.tweedie_power) or options.class_weights or fitted.weight:
            self.replaced.append("loss")
        has_built_in_meaning = fitted.label.task == "binary" and (
            self.labels[0].positive == 1 or decision_options != DecisionOptions()
        )
        for metric, config in zip(self._keras_metrics[0], _keras_metric_configs(fitted.label, options), strict=True):
            _, arguments = keras_names.name_and_arguments(config, "train.metrics")
            if is_built_in(metric.name) and (arguments != {} or not has_built_in_meaning):
                self.replaced.append(metric.name)

    def row_losses(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """What training minimises, for each row, summed over the labels as float64."""
        return self._label_losses(targets, outputs).sum(axis=0)

    def _label_losses(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        losses = []
        for loss, (_, label_outputs) in zip(self._losses, split_by_label(self.labels, targets, outputs), strict=True):
            losses.append(loss(tf.constant(targets), tf.constant(label_outputs, tf.float32)))
        return np.array(losses, np.float64)

    def score(self, chunks: Iterable[TargetsAndOutputs], labels: Sequence[FittedLabel] | None = None) -> HeldOutScores:
        """Scores all the rows of `chunks`. `labels` have the model's decision rules, if not the default ones."""
        labels = labels or self.labels
        scores = Scores(labels)
        total_losses = np.zeros(len(labels))
        for metrics in self._keras_metrics:
            for metric in metrics:
                metric.reset_state()
        for targets, outputs in chunks:
            outputs = clip_negative_outputs(outputs, labels)
            scores.add(targets, outputs)
            if "loss" in self.replaced:
                total_losses += self._label_losses(targets, outputs).sum(axis=1)
            by_label = split_by_label(labels, targets, outputs)
            for label, metrics, label_rows in zip(labels, self._keras_metrics, by_label, strict=True):
                for metric in metrics:
                    _update_keras_metric(metric, label, *label_rows)
        checksums = scores.checksums()
        all_metrics = checksums["metrics"] | self._keras_results(labels)
        if "loss" in self.replaced:
            all_metrics |= combine_label_metrics(
                labels, [{"loss": float(total / scores.rows)} for total in total_losses]
            )
        return HeldOutScores(all_metrics, checksums)

    def baseline_outputs(self, inputs: dict[str, np.ndarray], targets: np.ndarray) -> np.ndarray:
        """What the constant baseline predicts for these rows."""
        exposures = None
        if self._has_exposure:
            exposures = inputs["numbers"][:, -1]
        return baseline_rows(self.labels, len(targets), exposures)

    def score_baseline(self, batches: Iterable[Batch], labels: Sequence[FittedLabel]) -> HeldOutScores:
        """Scores the constant baseline, without the Keras metrics."""
        chunks = ((targets, self.baseline_outputs(inputs, targets)) for inputs, targets in batches)
        metrics, checksums = self.score(chunks, [label.with_default_decision for label in labels])
        losses = {name: value for name, value in metrics.items() if base_name(name) == "loss"}
        return HeldOutScores(checksums["metrics"] | losses, checksums)

    def _keras_results(self, labels: Sequence[FittedLabel]) -> Metrics:
        """The Keras metrics' values, without those that only repeat a built-in metric."""
        by_label = []
        for metrics in self._keras_metrics:
            by_label.append({metric.name: float(np.mean(metric.result())) for metric in metrics})
        results = combine_label_metrics(labels, by_label)
        return {
            name: value for name, value in results.items() if not is_built_in(name) or base_name(name) in self.replaced
        }


def _keras_metric_configs(label: FittedLabel, options: TrainOptions) -> list[KerasConfig]:
    """The entries of `train.metrics`, without the bare names of metrics that the label's task reports anyway."""
    reported = keras_names.ALWAYS_REPORTED[label.task]
    return [config for config in options.metrics if not (isinstance(config, str) and config.lower() in reported)]


def _make_keras_metrics(label: FittedLabel, options: TrainOptions) -> list[keras.metrics.Metric]:
    metrics = [keras_names.make_metric(config) for config in _keras_metric_configs(label, options)]
    taken_names = {"loss", *keras_names.ALWAYS_REPORTED[label.task]}
    for metric in metrics:
        if metric.name in taken_names:
            raise ConfigError(f"train.metrics: there is a metric called {metric.name} already. Give this one a `name`.")
        taken_names.add(metric.name)
    return metrics


def _update_keras_metric(metric: Any, label: FittedLabel, targets: np.ndarray, outputs: np.ndarray) -> None:
    """Gives the metric a regression's values in the label's units, and classes as indexes or one-hot as it needs."""
    class_name = type(metric).__name__
    if label.task == "regression":
        targets = (targets * label.scales + label.means).astype(np.float32)
        outputs = (outputs * label.scales + label.means).astype(np.float32)
    elif label.task == "multi-class" and "Sparse" not in class_name:
        targets = np.eye(len(label.classes), dtype=np.float32)[targets[:, 0].astype(int)]
    elif label.task == "binary" and class_name in ("F1Score", "FBetaScore") and metric.threshold is None:
        # Keras would choose the likeliest of the one output, and so always the second class.
        metric.threshold = DEFAULT_THRESHOLD
    metric.update_state(targets, outputs)
