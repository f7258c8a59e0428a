"""Metrics in the labels' own units, gathered a batch at a time. Scores of several shards merge.

`targets` have a row for each row of data, and the labels side by side: a class index, or z-scores. `outputs` are the
network's for the same rows: z-scores, a probability for each class, or for two classes that of the second alone.
The z-scores of any quantiles follow them.

The index after a label's last class stands for all classes that the model does not know. Their probability is 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats.evaluation import LabelPlotData
from ..formats.preprocessing import FittedLabel
from ..formats.trainer_scores import ScoreChecksums
from .baseline import baseline_outputs
from .decisions import predicted_classes
from .deviance import unit_deviances
from .ranking import RankedScores, RankingAccumulator

# Keeps the cross-entropy finite. It is Keras's epsilon.
_MIN_PROBABILITY = 1e-7
# A confusion matrix grows with the square of the classes, so more than this many get none.
_MAX_CONFUSION_CLASSES = 100
# The expected calibration error is measured in this many equal bins of confidence.
_CALIBRATION_BINS = 10
# Z-scores with less variance than this are all the same but for rounding, and have no R².
_MIN_VARIANCE = 1e-12


class _LabelScores:
    """The sums over rows from which one label's metrics follow."""

    def __init__(self, label: FittedLabel) -> None:
        self.ranking = RankingAccumulator()
        self._label = label
        self.sums: dict[str, Any] = {}

    def add(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> None:
        self._accumulate({"last_output": outputs[:, -1].sum(), "weight": weights.sum()})
        if self._label.classes:
            self._add_classification(targets[:, 0].astype(np.int64), outputs, weights)
        else:
            self._add_regression(targets, outputs, weights)

    def _add_regression(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> None:
        errors = outputs - targets
        squared_errors = errors**2
        weights = weights[:, None]
        self._accumulate(
            {
                "squared_error": (squared_errors * weights).sum(axis=0),
                "absolute_error": (np.abs(errors) * weights).sum(axis=0),
                "target": (targets * weights).sum(axis=0),
                "squared_target": (targets**2 * weights).sum(axis=0),
                "unweighted_squared_error": squared_errors.sum(axis=0),
            }
        )
        if self._label.power:
            deviances = unit_deviances(targets, outputs, self._label.power)
            self._accumulate({"deviance": (deviances * weights).sum(axis=0)})

    def add_quantiles(self, targets: np.ndarray, quantiles: np.ndarray, weights: np.ndarray) -> None:
        """A row is covered from the lowest quantile to the highest. With only one, it is covered up to that."""
        is_covered = targets <= quantiles[:, -1]
        if quantiles.shape[1] > 1:
            is_covered &= targets >= quantiles[:, 0]
        self._accumulate({"coverage": np.where(np.isfinite(quantiles).all(axis=1), is_covered, np.nan) @ weights})

    def _add_classification(self, classes: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> None:
        label = self._label
        class_count = len(label.classes)
        probabilities = class_probabilities(label, outputs)
        # Calibration is measured for the positive class of two, and for the likeliest class of more.
        if label.task == "binary":
            true_probability = probabilities[:, 0] * (classes == 0) + probabilities[:, 1] * (classes == 1)
            confidence = probabilities[:, label.positive].copy()
            is_hit = classes == label.positive
            self.ranking.add(confidence, np.stack([classes == 1 - label.positive, is_hit]) * weights)
        else:
            rows = np.arange(len(classes))
            true_probability = probabilities[rows, classes.clip(max=class_count - 1)] * (classes < class_count)
            likeliest = probabilities.argmax(axis=1)
            confidence = probabilities[rows, likeliest]
            is_hit = classes == likeliest

        predicted = predicted_classes(label, probabilities)
        bins = np.fmin(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).clip(0).astype(np.int64)
        sums = {
            "loss": -(np.log(np.maximum(true_probability, _MIN_PROBABILITY)) * weights).sum(),
            "unweighted_squared_error": np.square(probabilities).sum() - 2 * true_probability.sum() + len(classes),
            "true": np.bincount(classes, weights, class_count + 1),
            "predicted": np.bincount(predicted, weights, class_count + 1),
            "correct": np.bincount(classes, weights * (predicted == classes), class_count + 1),
            "class_rows": np.bincount(classes, minlength=class_count)[:class_count],
            "overconfidence": np.bincount(bins, weights * (confidence - is_hit), _CALIBRATION_BINS),
        }
        if class_count <= _MAX_CONFUSION_CLASSES:
            cells = np.bincount(classes * class_count + predicted, minlength=class_count**2)
            sums["confusion"] = cells[: class_count**2].reshape(class_count, class_count)
        self._accumulate(sums)

    def _accumulate(self, sums: dict[str, Any]) -> None:
        for name, value in sums.items():
            self.sums[name] = self.sums.get(name, 0) + value

    def merge(self, other: "_LabelScores") -> None:
        self._accumulate(other.sums)
        self.ranking.merge(other.ranking)

    def metrics(self) -> dict[str, float]:
        weight = self.sums.get("weight")
        if not weight:
            return {}
        means = {name: np.asarray(total) / weight for name, total in self.sums.items()}
        with np.errstate(invalid="ignore", divide="ignore"):
            if self._label.classes:
                metrics = self._classification_metrics(means)
            else:
                metrics = self._regression_metrics(means)
        return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}

    def _regression_metrics(self, means: dict[str, Any]) -> dict[str, Any]:
        scales = np.array(self._label.scales)
        metrics = {
            "loss": means["squared_error"].mean(),
            "rmse": np.sqrt((means["squared_error"] * scales**2).mean()),
            "mae": (means["absolute_error"] * scales).mean(),
        }
        if self._label.power:
            metrics["loss"] = means["deviance"].mean()
            metrics["deviance"] = (means["deviance"] * scales ** (2 - self._label.power)).mean()
        if "coverage" in means:
            metrics["coverage"] = means["coverage"]
        variances = means["squared_target"] - means["target"] ** 2
        varies = variances > _MIN_VARIANCE
        if varies.any():
            metrics["r2"] = (1 - means["squared_error"][varies] / variances[varies]).mean()
        return metrics

    def _classification_metrics(self, means: dict[str, Any]) -> dict[str, Any]:
        metrics = {"loss": means["loss"], "accuracy": self.sums["correct"].sum() / self.sums["true"].sum()}
        by_class = {
            "precision": means["correct"] / means["predicted"],
            "recall": means["correct"] / means["true"],
            "f1": 2 * means["correct"] / (means["true"] + means["predicted"]),
        }
        if self._label.task == "multi-class":
            # The macro average: every class that occurs or is predicted counts the same.
            occurs = means["true"] + means["predicted"] > 0
            metrics |= {name: np.nan_to_num(values)[occurs].mean() for name, values in by_class.items()}
        else:
            ranked = self.ranking.ranked()
            if ranked.has_both:
                metrics |= {"auc": ranked.auc, "pr_auc": ranked.pr_auc}
            metrics |= {name: values[self._label.positive] for name, values in by_class.items()}
        metrics["calibration_error"] = np.abs(means["overconfidence"]).sum()
        return metrics

    def details(self) -> LabelPlotData:
        details: LabelPlotData = {}
        if "confusion" in self.sums:
            details["confusion"] = self.sums["confusion"].tolist()
        if self._label.task == "binary":
            ranked = self.ranking.ranked()
            if ranked.has_both:
                details |= {"roc": ranked.roc(), "thresholds": ranked.thresholds(), "calibration": ranked.calibration()}
        return details


class Scores:
    """Accumulates one model's metrics over batches of rows."""

    def __init__(self, labels: Sequence[FittedLabel]) -> None:
        self.labels = labels
        self.rows = 0
        self._by_label = [_LabelScores(label) for label in labels]

    def add(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> None:
        """Adds a batch. `targets` and `outputs` have a row for each row of data, with the labels side by side."""
        self.rows += len(targets)
        if weights is None:
            weights = np.ones(len(targets))
        columns = split_by_label(self.labels, targets, outputs)
        for scores, (label_targets, label_outputs) in zip(self._by_label, columns, strict=True):
            scores.add(label_targets.astype(np.float64), label_outputs.astype(np.float64), weights)
        quantiles = outputs[:, sum(label.outputs for label in self.labels) :]
        if quantiles.size:
            self._by_label[0].add_quantiles(targets[:, 0], quantiles, weights)

    def merge(self, other: "Scores") -> None:
        """Adds the rows of `other`, which has the same labels."""
        self.rows += other.rows
        for scores, other_scores in zip(self._by_label, other._by_label, strict=True):
            scores.merge(other_scores)

    def metrics(self) -> dict[str, float]:
        """The built-in metrics by name. One that these rows do not define, like the AUC of one class, is left out."""
        return combine_label_metrics(self.labels, [scores.metrics() for scores in self._by_label])

    def ranked(self) -> RankedScores:
        """The ranked probabilities of the first label, which must have two classes."""
        return self._by_label[0].ranking.ranked()

    def class_rows(self) -> list[list[int]]:
        """For each label, how many rows each class has. The list of a regression label is empty."""
        return [list(map(int, scores.sums.get("class_rows", ()))) for scores in self._by_label]

    def checksums(self) -> ScoreChecksums:
        """Unweighted figures on which the Trainer and the Evaluator must agree for the same rows."""
        squared_errors = [np.mean(scores.sums["unweighted_squared_error"]) / self.rows for scores in self._by_label]
        return ScoreChecksums(
            rows=self.rows,
            metrics=self.metrics(),
            errors=np.sqrt(np.maximum(squared_errors, 0)).tolist(),  # In the label's deviations, or in probability.
            means=[float(scores.sums["last_output"] / self.rows) for scores in self._by_label],
        )

    def details(self) -> dict[str, LabelPlotData]:
        """By label, the confusion matrix and the curves that the report draws."""
        return {label.feature.name: scores.details() for label, scores in zip(self.labels, self._by_label, strict=True)}


def compute_metrics(
    labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """The built-in metrics of one batch. Those that it does not define are left out."""
    scores = Scores(labels)
    scores.add(targets, outputs, weights)
    return scores.metrics()


def class_probabilities(label: FittedLabel, outputs: np.ndarray) -> np.ndarray:
    """A classifier's outputs with a column for every class: two classes have only the second's."""
    if label.task == "binary":
        return np.stack([1 - outputs[:, 0], outputs[:, 0]]).T  # Each class's column lies in one piece.
    return outputs


def perfect_outputs(label: FittedLabel, targets: np.ndarray) -> np.ndarray:
    """The outputs of a model that is never wrong about one label's `targets`, as a new array of their dtype."""
    if not label.classes:
        return targets.astype(targets.dtype)
    output_classes = np.arange(len(label.classes))[-label.outputs :]
    return (targets == output_classes).astype(targets.dtype)


def row_errors(labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """How far each row's outputs are from its labels, in standard deviations or in probability, summed over labels."""
    errors = np.zeros(len(targets))
    for label, (label_targets, label_outputs) in zip(labels, split_by_label(labels, targets, outputs), strict=True):
        if label.task == "multi-class":
            true_classes = label_targets[:, 0].astype(int)
            errors += 1 - label_outputs[np.arange(len(targets)), true_classes]
        else:
            errors += np.abs(label_outputs - label_targets).mean(axis=1)
    return errors


def split_by_label(
    labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each label, its columns of `targets` and of `outputs`. Columns after the labels' are dropped."""
    columns = []
    for label in labels:
        columns.append((targets[:, : label.feature.size], outputs[:, : label.outputs]))
        targets = targets[:, label.feature.size :]
        outputs = outputs[:, label.outputs :]
    return columns


def combine_label_metrics(labels: Sequence[FittedLabel], by_label: Sequence[dict[str, float]]) -> dict[str, float]:
    """Joins each label's metrics: the mean of each over the labels that have it, then each label's as `rmse/price`.

    The metrics of a single label are returned as they are.
    """
    if len(labels) == 1:
        return by_label[0]
    values_by_name: dict[str, list[float]] = {}
    suffixed = {}
    for label, metrics in zip(labels, by_label, strict=True):
        for name, value in metrics.items():
            values_by_name.setdefault(name, []).append(value)
            suffixed[f"{name}/{label.feature.name}"] = value
    means = {name: float(np.mean(values)) for name, values in values_by_name.items()}
    return means | suffixed


def baseline_rows(labels: Sequence[FittedLabel], rows: int, exposures: np.ndarray | None = None) -> np.ndarray:
    """The `baseline_outputs` for so many rows. With their scaled `exposures`, it predicts one rate for all."""
    outputs = baseline_outputs(labels)
    if exposures is None:
        return np.broadcast_to(outputs, (rows, len(outputs)))
    return np.outer(exposures, outputs)


def baseline_logits(label: FittedLabel) -> np.ndarray:
    """The baseline's outputs as a model's last layer has them: float32 z-scores, logarithms or logits."""
    baseline = np.array(baseline_outputs([label]), np.float32)
    if label.power:
        return np.log(baseline)
    if label.task == "regression":
        return baseline
    shares = baseline.clip(1e-6, 1 - 1e-6)
    if label.task == "binary":
        return np.log(shares / (1 - shares))
    return np.log(shares)
