"""Metrics in the labels' own units, gathered a batch at a time. Scores of several shards merge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..formats.evaluation import Details
from ..formats.preprocessing import Label
from ..formats.trainer_scores import Checksums
from .baseline import trivial_outputs

_EPSILON = 1e-7
_MOST_EXACT_SCORES, _STEPS_FOR_EACH_LOGIT = 1 << 17, 2048
_MOST_CONFUSED_CLASSES = 100


class _Ranking:
    """How many negatives and positives have each score: exact up to 131,072 scores, then on a fine grid of logits."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._is_coarse = False

    def add(self, scores: np.ndarray, counts: np.ndarray) -> None:
        self._parts.append((scores, counts))
        if sum(len(scores) for scores, _ in self._parts) > 2 * _MOST_EXACT_SCORES:
            self.counts()

    def merge(self, other: "_Ranking") -> None:
        self._is_coarse |= other._is_coarse
        for part in other._parts:
            self.add(*part)

    def counts(self) -> np.ndarray:
        """With the shape (2, scores), from the lowest score up."""
        scores, counts = (np.concatenate(arrays, axis=-1) for arrays in zip(*self._parts, strict=True))
        if not self._is_coarse:
            scores, places = np.unique(scores, return_inverse=True)
            counts = np.stack([np.bincount(places, own) for own in counts])
            self._is_coarse = len(scores) > _MOST_EXACT_SCORES
        if self._is_coarse:
            with np.errstate(divide="ignore"):
                logits = np.clip(np.nan_to_num(np.log(scores) - np.log1p(-scores)), -30, 30)
            places = np.rint((logits + 30) * _STEPS_FOR_EACH_LOGIT).astype(np.int64)
            counts = np.stack([np.bincount(places, own) for own in counts])
            used = np.flatnonzero(counts.any(axis=0))
            scores, counts = 1 / (1 + np.exp(30 - used / _STEPS_FOR_EACH_LOGIT)), counts[:, used]
        self._parts = [(scores, counts)]
        return counts


class _LabelScores:
    def __init__(self, label: Label) -> None:
        self._label, self._ranking = label, _Ranking()
        self._sums: dict[str, Any] = {}

    def add(self, targets: np.ndarray, outputs: np.ndarray) -> None:
        self._accumulate({"last": outputs[:, -1].sum()})
        if self._label.task == "regression":
            errors = outputs - targets
            terms = {"squares": errors**2, "distances": np.abs(errors), "targets": targets, "powers": targets**2}
            self._accumulate({name: values.sum(axis=0) for name, values in terms.items()})
            return
        classes, count = targets[:, 0].astype(np.int64), len(self._label.classes)
        if self._label.task == "binary":
            self._ranking.add(outputs[:, 0], np.stack([classes == 0, classes == 1]))
            outputs = np.concatenate([1 - outputs, outputs], axis=1)
        own, chosen = outputs[np.arange(len(classes)), classes], outputs.argmax(axis=1)
        sums = {"loss": -np.log(np.maximum(own, _EPSILON)).sum(), "accuracy": (chosen == classes).sum()}
        sums["squares"] = (np.einsum("ij,ij->i", outputs, outputs) - 2 * own + 1).sum()
        if count <= _MOST_CONFUSED_CLASSES:
            sums["confusion"] = np.bincount(classes * count + chosen, minlength=count**2).reshape(count, count)
        self._accumulate(sums)

    def _accumulate(self, sums: dict[str, Any]) -> None:
        self._sums = {name: self._sums.get(name, 0) + sums.get(name, 0) for name in self._sums | sums}

    def merge(self, other: "_LabelScores") -> None:
        self._accumulate(other._sums)
        self._ranking.merge(other._ranking)

    def metrics(self, rows: int) -> dict[str, float]:
        means = {name: np.asarray(total) / rows for name, total in self._sums.items()}
        if self._label.task == "regression":
            scales = np.array(self._label.scales)
            variances = means["powers"] - means["targets"] ** 2
            metrics = {
                "loss": means["squares"].mean(),
                "rmse": np.sqrt((means["squares"] * scales**2).mean()),
                "mae": (means["distances"] * scales).mean(),
            }
            if (varies := variances > 1e-12).any():
                metrics["r2"] = (1 - means["squares"][varies] / variances[varies]).mean()
        else:
            metrics = {name: means[name] for name in ("loss", "accuracy")}
            if self._label.task == "binary" and (counts := self._ranking.counts()).any(axis=1).all():
                negatives, positives = counts
                beaten = np.cumsum(negatives) - negatives / 2
                metrics["auc"] = (positives * beaten).sum() / (positives.sum() * negatives.sum())
        return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}

    def checksums(self, rows: int) -> tuple[float, float]:
        return float(np.sqrt(np.maximum(np.mean(self._sums["squares"]), 0) / rows)), float(self._sums["last"] / rows)

    def details(self) -> Details:
        found: Details = {"confusion": self._sums["confusion"].tolist()} if "confusion" in self._sums else {}
        if self._label.task == "binary" and (counts := self._ranking.counts()).any(axis=1).all():
            rates = np.c_[[0, 0], np.cumsum(counts[:, ::-1], axis=1) / counts.sum(axis=1, keepdims=True)]
            kept = np.unique(np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, 400)).clip(max=rates.shape[1] - 1))
            found["roc"] = rates[:, kept].T.round(5).tolist()
        return found


class Scores:
    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels, self.rows = labels, 0
        self._parts = [_LabelScores(label) for label in labels]

    def add(self, targets: np.ndarray, outputs: np.ndarray) -> None:
        """Takes the labels as the blocks hold them, and the model's outputs for the same rows, each side by side."""
        self.rows += len(targets)
        for part, (own_targets, own_outputs) in zip(self._parts, by_label(self.labels, targets, outputs), strict=True):
            part.add(own_targets.astype(np.float64), own_outputs.astype(np.float64))

    def add_baseline(self, targets: np.ndarray) -> None:
        outputs = trivial_outputs(self.labels)
        self.add(targets, np.broadcast_to(outputs, (len(targets), len(outputs))))

    def merge(self, other: "Scores") -> None:
        self.rows += other.rows
        for part, more in zip(self._parts, other._parts, strict=True):
            part.merge(more)

    def metrics(self) -> dict[str, float]:
        """A metric that these rows do not define, such as the AUC of one class, is left out."""
        return combined(self.labels, [part.metrics(self.rows) for part in self._parts])

    def checksums(self) -> Checksums:
        errors, means = zip(*(part.checksums(self.rows) for part in self._parts), strict=True)
        return Checksums(rows=self.rows, metrics=self.metrics(), errors=list(errors), means=list(means))

    def details(self) -> dict[str, Details]:
        return {label.feature.name: part.details() for label, part in zip(self.labels, self._parts, strict=True)}


def by_label(labels: Sequence[Label], targets: np.ndarray, outputs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each label's own columns of both."""
    own_targets = np.split(targets, np.cumsum([label.feature.size for label in labels]), axis=1)
    return list(
        zip(
            own_targets,
            np.split(outputs, np.cumsum([one.outputs for one in labels[:-1]], dtype=int), axis=1),
            strict=False,
        )
    )


def combined(labels: Sequence[Label], metrics: Sequence[dict[str, float]]) -> dict[str, float]:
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
