"""Metrics in the label's own units, gathered a batch at a time."""

import numpy as np

from ..preprocessing import Label

_AUC_BINS, _MOST_LOGIT, _EPSILON = 1 << 18, 20.0, 1e-7


class Scores:
    def __init__(self, label: Label) -> None:
        self._label, self._rows = label, 0
        self._sums: dict[str, np.ndarray | float] = {}
        self._by_score = np.zeros((2, _AUC_BINS if label.task == "binary" else 0))

    def add(self, targets: np.ndarray, outputs: np.ndarray) -> None:
        """Takes the label as the blocks hold it, and the model's outputs for the same rows."""
        targets, outputs = targets.astype(np.float64), outputs.astype(np.float64)
        self._rows += len(targets)
        if self._label.task == "regression":
            errors = outputs - targets
            sums = {"squares": errors**2, "distances": np.abs(errors), "targets": targets, "target_squares": targets**2}
        else:
            classes = targets[:, 0].astype(np.int64)
            if self._label.task == "binary":
                outputs = np.concatenate([1 - outputs, outputs], axis=1)
                with np.errstate(divide="ignore"):
                    logits = np.log(outputs[:, 1]) - np.log(outputs[:, 0])
                bins = (np.clip(np.nan_to_num(logits) / _MOST_LOGIT, -1, 1) + 1) / 2 * (_AUC_BINS - 1)
                np.add.at(self._by_score, (classes, bins.astype(np.int64)), 1)
            own = outputs[np.arange(len(classes)), classes]
            sums = {"loss": -np.log(np.maximum(own, _EPSILON)), "accuracy": outputs.argmax(axis=1) == classes}
        for name, values in sums.items():
            self._sums[name] = self._sums.get(name, 0.0) + values.sum(axis=0)

    def metrics(self) -> dict[str, float]:
        """A metric that these rows do not define, such as the AUC of one class, is left out."""
        means = {name: np.asarray(total) / self._rows for name, total in self._sums.items()}
        if self._label.task == "regression":
            scales = np.array(self._label.scales)
            variances = means["target_squares"] - means["targets"] ** 2
            metrics = {
                "loss": means["squares"].mean(),
                "rmse": np.sqrt((means["squares"] * scales**2).mean()),
                "mae": (means["distances"] * scales).mean(),
            }
            if (varies := variances > 1e-12).any():
                metrics["r2"] = (1 - means["squares"][varies] / variances[varies]).mean()
        else:
            metrics = dict(means)
            negatives, positives = self._by_score
            if negatives.any() and positives.any():
                beaten = np.cumsum(negatives) - negatives / 2
                metrics["auc"] = (positives * beaten).sum() / (positives.sum() * negatives.sum())
        return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}
