"""Metrics in the labels' own units, gathered a batch at a time. Scores of several shards merge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats.evaluation import LabelPlotData
from ..formats.preprocessing import FittedLabel
from ..formats.trainer_scores import ScoreChecksums
from .baseline import baseline_outputs
from .decisions import predicted_classes
from .ranking import RankedScores, RankingAccumulator

_EPSILON = 1e-7
_MOST_CONFUSED_CLASSES, _CALIBRATION_BINS = 100, 10


class _LabelScores:
    def __init__(self, label: FittedLabel) -> None:
        self._label, self.ranking = label, RankingAccumulator()
        self._sums: dict[str, Any] = {}

    def add(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> None:
        self._accumulate({"last": outputs[:, -1].sum(), "weight": weights.sum()})
        if self._label.classes:
            self._add_classes(targets[:, 0].astype(np.int64), outputs, weights)
            return
        errors = outputs - targets
        terms = {"squares": errors**2, "distances": np.abs(errors), "targets": targets, "powers": targets**2}
        sums = {name: (values * weights[:, None]).sum(axis=0) for name, values in terms.items()}
        self._accumulate(sums | {"unweighted": terms["squares"].sum(axis=0)})

    def _add_classes(self, classes: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> None:
        label, count, rows = self._label, len(self._label.classes), np.arange(len(classes))
        if label.task == "binary":
            outputs = np.concatenate([1 - outputs, outputs], axis=1)
            judged = np.full(len(classes), label.positive)
            self.ranking.add(outputs[:, label.positive], np.stack([classes != judged, classes == judged]) * weights)
        else:
            judged = outputs.argmax(axis=1)
        own, chosen, confidence = outputs[rows, classes], predicted_classes(label, outputs), outputs[rows, judged]
        bins = (np.nan_to_num(confidence) * _CALIBRATION_BINS).astype(np.int64).clip(0, _CALIBRATION_BINS - 1)
        sums = {
            "loss": -(np.log(np.maximum(own, _EPSILON)) * weights).sum(),
            "unweighted": (np.einsum("ij,ij->i", outputs, outputs) - 2 * own + 1).sum(),
            "true": np.bincount(classes, weights, count),
            "chosen": np.bincount(chosen, weights, count),
            "right": np.bincount(classes, weights * (chosen == classes), count),
            "rows": np.bincount(classes, minlength=count),
            "overconfidence": np.bincount(bins, weights * (confidence - (classes == judged)), _CALIBRATION_BINS),
        }
        if count <= _MOST_CONFUSED_CLASSES:
            sums["confusion"] = np.bincount(classes * count + chosen, minlength=count**2).reshape(count, count)
        self._accumulate(sums)

    def _accumulate(self, sums: dict[str, Any]) -> None:
        self._sums = {name: self._sums.get(name, 0) + sums.get(name, 0) for name in self._sums | sums}

    def merge(self, other: "_LabelScores") -> None:
        self._accumulate(other._sums)
        self.ranking.merge(other.ranking)

    def metrics(self) -> dict[str, float]:
        if not (weight := self._sums.get("weight")):
            return {}
        means = {name: np.asarray(total) / weight for name, total in self._sums.items()}
        with np.errstate(invalid="ignore", divide="ignore"):
            metrics = self._of_classes(means) if self._label.classes else self._of_values(means)
        return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}

    def _of_values(self, means: dict[str, Any]) -> dict[str, Any]:
        scales, variances = np.array(self._label.scales), means["powers"] - means["targets"] ** 2
        metrics = {
            "loss": means["squares"].mean(),
            "rmse": np.sqrt((means["squares"] * scales**2).mean()),
            "mae": (means["distances"] * scales).mean(),
        }
        if (varies := variances > 1e-12).any():
            metrics["r2"] = (1 - means["squares"][varies] / variances[varies]).mean()
        return metrics

    def _of_classes(self, means: dict[str, Any]) -> dict[str, Any]:
        metrics = {"loss": means["loss"], "accuracy": self._sums["right"].sum() / self._sums["true"].sum()}
        right, true, chosen = means["right"], means["true"], means["chosen"]
        by_class = {"precision": right / chosen, "recall": right / true, "f1": 2 * right / (true + chosen)}
        if self._label.task == "multi-class":  # Every class that is there or is answered counts the same.
            metrics |= {name: np.nan_to_num(own)[true + chosen > 0].mean() for name, own in by_class.items()}
        else:
            if (ranked := self.ranking.ranked()).has_both:
                metrics |= {"auc": ranked.auc, "pr_auc": ranked.pr_auc}
            metrics |= {name: own[self._label.positive] for name, own in by_class.items()}
        return metrics | {"calibration_error": np.abs(means["overconfidence"]).sum()}

    def checksums(self, rows: int) -> tuple[float, float]:
        error = np.sqrt(np.maximum(np.mean(self._sums["unweighted"]), 0) / rows)
        return float(error), float(self._sums["last"] / rows)

    @property
    def class_rows(self) -> list[int]:
        return self._sums["rows"].tolist() if "rows" in self._sums else []

    def details(self) -> LabelPlotData:
        found: LabelPlotData = {"confusion": self._sums["confusion"].tolist()} if "confusion" in self._sums else {}
        if self._label.task == "binary" and (ranked := self.ranking.ranked()).has_both:
            found |= {"roc": ranked.roc(), "thresholds": ranked.thresholds(), "calibration": ranked.calibration()}
        return found


class Scores:
    def __init__(self, labels: Sequence[FittedLabel]) -> None:
        self.labels, self.rows = labels, 0
        self._parts = [_LabelScores(label) for label in labels]

    def add(self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> None:
        """Takes the labels as the blocks hold them, and the model's outputs for the same rows, each side by side."""
        self.rows += len(targets)
        weights = np.ones(len(targets)) if weights is None else weights
        for part, (own_targets, own_outputs) in zip(
            self._parts, split_by_label(self.labels, targets, outputs), strict=True
        ):
            part.add(own_targets.astype(np.float64), own_outputs.astype(np.float64), weights)

    def add_baseline(self, targets: np.ndarray, weights: np.ndarray | None = None) -> None:
        outputs = baseline_outputs(self.labels)
        self.add(targets, np.broadcast_to(outputs, (len(targets), len(outputs))), weights)

    def merge(self, other: "Scores") -> None:
        self.rows += other.rows
        for part, more in zip(self._parts, other._parts, strict=True):
            part.merge(more)

    def metrics(self) -> dict[str, float]:
        """A metric that these rows do not define, such as the AUC of one class, is left out."""
        return combine_label_metrics(self.labels, [part.metrics() for part in self._parts])

    def ranked(self) -> RankedScores:
        """Of the first label, which has two classes."""
        return self._parts[0].ranking.ranked()

    def class_rows(self) -> list[list[int]]:
        """For each label, the rows of each of its classes."""
        return [part.class_rows for part in self._parts]

    def checksums(self) -> ScoreChecksums:
        errors, means = zip(*(part.checksums(self.rows) for part in self._parts), strict=True)
        return ScoreChecksums(rows=self.rows, metrics=self.metrics(), errors=list(errors), means=list(means))

    def details(self) -> dict[str, LabelPlotData]:
        return {label.feature.name: part.details() for label, part in zip(self.labels, self._parts, strict=True)}


def compute_metrics(
    labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    (scores := Scores(labels)).add(targets, outputs, weights)
    return scores.metrics()


def perfect_outputs(label: FittedLabel, targets: np.ndarray) -> np.ndarray:
    """What a model that is never wrong would give."""
    perfect = targets == np.arange(len(label.classes))[-label.outputs :] if label.classes else targets
    return perfect.astype(targets.dtype)


def row_errors(labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """How far each row's outputs are from its labels, in standard deviations or in probability."""
    errors = np.zeros(len(targets))
    for label, (truth, own) in zip(labels, split_by_label(labels, targets, outputs), strict=True):
        is_among_many = label.task == "multi-class"
        errors += (
            1 - own[np.arange(len(own)), truth[:, 0].astype(int)] if is_among_many else np.abs(own - truth).mean(axis=1)
        )
    return errors


def split_by_label(
    labels: Sequence[FittedLabel], targets: np.ndarray, outputs: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each label's own columns of both."""
    own_targets = np.split(targets, np.cumsum([label.feature.size for label in labels]), axis=1)
    return list(
        zip(
            own_targets,
            np.split(outputs, np.cumsum([one.outputs for one in labels[:-1]], dtype=int), axis=1),
            strict=False,
        )
    )


def combine_label_metrics(labels: Sequence[FittedLabel], metrics: Sequence[dict[str, float]]) -> dict[str, float]:
    """For several labels: the mean of each metric over those that have it, then each one's own as `rmse/price`."""
    if len(labels) == 1:
        return metrics[0]
    names = dict.fromkeys(name for own in metrics for name in own)
    means = {name: float(np.mean([own[name] for own in metrics if name in own])) for name in names}
    return means | {
        f"{name}/{label.feature.name}": value
        for label, own in zip(labels, metrics, strict=True)
        for name, value in own.items()
    }
