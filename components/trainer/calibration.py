"""Fits on held-out rows how to weigh the network against the trees, so that the probabilities are calibrated."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from ..formats.preprocessing import FittedLabel
from ..metrics.deviance import unit_deviances
from ..metrics.scores import perfect_outputs
from .boosting.forest import Forest
from .boosting.losses import MAX_LOG, cross_entropies

# Added to a probability before its logarithm. Near 1, a float32 is too coarse for anything smaller.
PROBABILITY_FLOOR = 3e-5
_PRIOR_STRENGTH = 2.0  # How firmly a blend is held to what it would be with no rows, in units of log-likelihood.
# Rare positives have logits far from 0, so a slope needs an offset to go with it, and that offset is held loosely.
_BINARY_OFFSET_STRENGTH = 0.05
_PRIOR_ROWS = 30  # A regression's blend is held to equal shares as if by so many rows.
_MIN_NETWORK_SHARE = 0.02  # The network keeps a part in a classifier's blend.
_CHANCE_ERRORS = 3.5  # A class's count within so many standard errors of training's share is put down to chance.


@dataclass(frozen=True)
class Blend:
    """A label's z-scores or logits are `network` × the network's + `trees` × the trees' + `offsets`."""

    network: float
    trees: float
    offsets: np.ndarray
    max_log: float = MAX_LOG  # With a log link, the sum is clipped to this.

    def outputs(self, label: FittedLabel, outputs: np.ndarray, tree_sums: np.ndarray | None = None) -> np.ndarray:
        """The blended z-scores or probabilities, from the network's `outputs` and the trees' z-scores or logits."""
        blended = self.network * _as_logits(label, outputs) + self.offsets
        if tree_sums is not None:
            blended = blended + self.trees * tree_sums
        if label.power:
            blended = blended.clip(max=self.max_log)
        return _from_logits(label, blended)


@dataclass(frozen=True)
class QuantileModel:
    """A quantile's distance from the prediction is `scale` × its trees' sum + its shift. A log link's is relative."""

    forest: Forest | None
    scale: float
    shifts: np.ndarray


def _as_logits(label: FittedLabel, outputs: np.ndarray) -> np.ndarray:
    """Probabilities as float64 logits, and a log link's rates as logarithms. Z-scores stay as they are."""
    outputs = outputs.astype(np.float64)
    if label.power:
        return np.log(outputs)
    if label.task == "binary":
        return np.log(outputs + PROBABILITY_FLOOR) - np.log(1 + PROBABILITY_FLOOR - outputs)
    if label.task == "multi-class":
        return np.log(outputs + PROBABILITY_FLOOR)
    return outputs


def _from_logits(label: FittedLabel, logits: np.ndarray) -> np.ndarray:
    if label.power:
        return np.exp(logits)
    if label.task == "binary":
        return special.expit(logits)
    if label.task == "multi-class":
        return special.softmax(logits, 1)
    return logits


def fit_blend(
    label: FittedLabel,
    targets: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    tree_sums: np.ndarray | None = None,
    class_weights: np.ndarray | None = None,
) -> Blend:
    """The blend with the least weighted loss on held-out rows. With one class in them, it only undoes class weights.

    `targets` has the label's z-scores or class indexes, `outputs` the network's z-scores or probabilities, and
    `tree_sums` the trees' z-scores or logits. `class_weights` are those that the network was trained with.
    """
    if label.classes:
        return _fit_classifier_blend(label, targets, outputs, weights, tree_sums, class_weights)
    if label.power:
        return _fit_rate_blend(label.power, targets, _as_logits(label, outputs), weights, tree_sums)
    if tree_sums is None:
        return Blend(1, 0, np.zeros(label.outputs))
    # A ridge regression of what the trees leave over on how the network differs from them.
    differences = outputs - tree_sums
    residuals = targets - tree_sums
    variance = float(weights @ (differences * differences).sum(axis=1))
    covariance = float(weights @ (differences * residuals).sum(axis=1))
    prior = _PRIOR_ROWS * variance / len(targets) + 1e-12
    share = float(np.clip((covariance + prior / 2) / (variance + prior), 0, 1))
    return Blend(share, 1 - share, np.zeros(label.outputs))


def _fit_rate_blend(
    power: float, rates: np.ndarray, logs: np.ndarray, weights: np.ndarray, tree_sums: np.ndarray | None
) -> Blend:
    """The mean of the two logarithms with the least deviance, moved to the rates' level as far as they show cause."""

    def rescaled(share: float) -> tuple[np.ndarray, np.ndarray]:
        means = np.exp(logs)
        if tree_sums is not None:
            means = np.exp(share * logs + (1 - share) * tree_sums)
        return means, weights @ (rates * means ** (1 - power)) / (weights @ means ** (2 - power))

    def deviance(share: float) -> float:
        total = float(weights @ unit_deviances(rates, np.multiply(*rescaled(share)), power).sum(axis=1))
        return total * (1 + _PRIOR_ROWS / len(rates) * (share - 0.5) ** 2)

    share = 1.0
    if tree_sums is not None:
        share = float(optimize.minimize_scalar(deviance, bounds=(0, 1), method="bounded").x)
    means, factors = rescaled(share)
    scores = weights[:, None] * (rates - means) * means ** (1 - power)
    gains = scores.sum(axis=0) ** 2
    trust = gains / (gains + np.square(scores).sum(axis=0) + 1e-30)  # A half for a gap of one standard error.
    return Blend(share, 1 - share, np.log(1 + trust * (factors - 1)))


def _fit_classifier_blend(
    label: FittedLabel,
    targets: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    tree_sums: np.ndarray | None,
    class_weights: np.ndarray | None,
) -> Blend:
    """A penalized logistic regression on the logits. Its parameters are each source's share, and then the offsets."""
    weight_shift = class_weight_shift(label, class_weights)
    source_logits = [_as_logits(label, outputs) - weight_shift]
    bounds: list[tuple[float | None, None]] = [(_MIN_NETWORK_SHARE, None)]
    if tree_sums is not None:
        source_logits.append(tree_sums)
        bounds.append((0, None))
    bounds += [(None, None)] * label.outputs
    # NumPy adds up a row's few classes several times as fast if each class lies in one piece.
    sources = [np.asfortranarray(logits) for logits in source_logits]
    count = len(sources)
    truth = np.asfortranarray(perfect_outputs(label, targets))
    weights = weights * _class_share_corrections(label, targets[:, 0].astype(int))
    prior = np.r_[np.full(count, 1 / count), np.zeros(label.outputs)]
    strengths = np.full(len(prior), _PRIOR_STRENGTH)
    if label.task == "binary":
        strengths[count:] = _BINARY_OFFSET_STRENGTH

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = sum(map(np.multiply, parameters[:count], sources)) + parameters[count:]
        errors = (_from_logits(label, logits) - truth) * weights[:, None]
        deviations = parameters - prior
        loss = weights @ cross_entropies(logits, truth) + strengths @ deviations**2
        share_gradients = [(source * errors).sum() for source in sources]
        gradient = np.r_[share_gradients, errors.sum(axis=0)] + 2 * strengths * deviations
        return float(loss), gradient

    parameters = prior
    if len(np.unique(targets[:, 0])) > 1:  # Rows of one class would only push the others' probability toward 0.
        parameters = optimize.minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x
    tree_share = 0.0
    if tree_sums is not None:
        tree_share = float(parameters[1])
    return Blend(float(parameters[0]), tree_share, parameters[count:] - parameters[0] * weight_shift)


def class_weight_shift(label: FittedLabel, class_weights: np.ndarray | None) -> np.ndarray:
    """What training with these class weights adds to each of the network's logits."""
    if class_weights is None:
        return np.zeros(label.outputs)
    log_weights = np.log(class_weights.clip(1e-6))
    if label.task == "binary":
        return log_weights[1:] - log_weights[0]
    return log_weights


def _class_share_corrections(label: FittedLabel, classes: np.ndarray) -> np.ndarray:
    """Row weights that undo the chance of drawing a few more or fewer of a class than the training rows have.

    A difference beyond chance is real, as in a later period, and then all weights are 1.
    """
    counts = np.bincount(classes, minlength=len(label.classes))
    expected = np.array(label.shares or 0) * len(classes)
    if (np.abs(counts - expected) <= _CHANCE_ERRORS * np.sqrt(expected) + 1).all():
        return (expected / counts.clip(1))[classes]
    return np.ones(len(classes))
