"""The losses that trees can minimise. Targets and predictions have the shape (outputs, rows)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...formats.preprocessing import FittedLabel
from ...metrics.deviance import unit_deviances
from ...metrics.scores import baseline_logits

MAX_LOG = 30.0  # An exponent is clipped to this either way, within which a float32 is safe.
_PINBALL_SMOOTHING = 0.2  # As a share of the mean absolute residual. It bounds the Hessian of a row on its quantile.


def cross_entropies(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's loss. Both have the shape (rows, outputs), with one output for two classes. `truth` is 0 or 1."""
    if logits.shape[1] == 1:
        return np.logaddexp(0, logits[:, 0]) - (logits * truth)[:, 0]
    return special.logsumexp(logits, axis=1) - (logits * truth).sum(axis=1)


@dataclass(frozen=True)
class LabelLoss:
    """The squared error of z-scores, the cross-entropy of logits, or with a log link the deviance of logarithms."""

    label: FittedLabel
    targets: np.ndarray  # Z-scores, 0 and 1, or rates.

    @property
    def initial(self) -> np.ndarray:
        """Each output's prediction before the first tree."""
        return baseline_logits(self.label)

    def derivatives(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative gradients and the Hessians. A deviance's are right on average, and keep a step within ±2."""
        label = self.label
        if not (label.classes or label.power):
            return self.targets - predictions, np.ones_like(predictions)
        means = np.exp(predictions.clip(-MAX_LOG, MAX_LOG))
        if label.power:
            factors = means ** np.float32(1 - label.power)
            return factors * (self.targets - means), factors * (self.targets + means) / 2
        if label.task == "binary":
            means /= 1 + means
        else:
            means /= means.sum(axis=0)
        return self.targets - means, means * (1 - means)

    def row_losses(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the `predictions` for these `rows`."""
        targets = self.targets[:, rows]
        if self.label.classes:
            return cross_entropies(predictions.T, targets.T)
        if self.label.power:
            return unit_deviances(targets, np.exp(predictions.clip(-MAX_LOG, MAX_LOG)), self.label.power).sum(axis=0)
        return np.square(predictions - targets).sum(axis=0)


@dataclass(frozen=True)
class PinballLoss:
    """The loss whose minimum is the quantile of the `residuals`, for each of the `levels`, shaped (outputs, 1)."""

    residuals: np.ndarray
    levels: np.ndarray

    @property
    def targets(self) -> np.ndarray:
        """What the categories are encoded by."""
        return (self.residuals > 0).astype(np.float32)

    @property
    def initial(self) -> np.ndarray:
        """Each output's prediction before the first tree."""
        return np.zeros(len(self.levels), np.float32)

    def derivatives(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative gradients, and the Hessians of Hunter and Lange's majorizer: steps follow the local spread."""
        errors = self.residuals - predictions
        return self.levels - (errors < 0), 1 / (2 * (np.abs(errors) + _PINBALL_SMOOTHING))

    def row_losses(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the `predictions` for these `rows`."""
        errors = self.residuals[:, rows] - predictions
        return (errors * (self.levels - (errors < 0))).sum(axis=0)
