"""Fits, on held-out rows, how far to trust the network and the trees, so that the probabilities come out honest."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from ...formats.preprocessing import DecisionRule, FittedLabel
from ...metrics.scores import perfect_outputs

# Added to a probability before its logarithm. Near 1, a float32 is too coarse for anything smaller.
FLOOR = 3e-5
_PRIOR = 2.0  # How firmly the shares are held to where they would be with no rows, in units of log-likelihood.
_PRIOR_ROWS = 30  # The same for a regression.


@dataclass(frozen=True)
class Blend:
    """A label's z-scores or logits are `network` × the network's + `trees` × the trees' + `offsets`."""

    network: float
    trees: float
    offsets: np.ndarray

    def outputs(self, label: FittedLabel, outputs: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """Takes the network's outputs, and the trees' sums."""
        summed = self.network * _evidence(label, outputs) + self.offsets + (0 if trees is None else self.trees * trees)
        return _linked(label, summed)

    def uncalibrated(self) -> "Blend":
        """A plain mean of the two, in the same proportion."""
        total = self.network + self.trees
        return Blend(self.network / total, self.trees / total, np.zeros_like(self.offsets))

    def for_their_mean(self, label: FittedLabel, by_member: np.ndarray) -> "Blend":
        """From one that fits single members. Undoing class weights is convex, so their mean would come out too low.

        `by_member` has the shape (rows, members, 1).
        """
        wanted, mean = self.outputs(label, by_member).mean(), by_member.mean(axis=1)

        def moved(step: float) -> Blend:
            return replace(self, offsets=self.offsets + step)

        return moved(optimize.brentq(lambda step: moved(step).outputs(label, mean).mean() - wanted, -40, 40))

    def keeping_answers(self, label: FittedLabel, positive: int) -> DecisionRule:
        """The decision that answers the class which the network alone finds likeliest."""
        if label.task == "multi-class":
            return DecisionRule(factors=np.exp(self.offsets.min() - self.offsets).tolist())
        return DecisionRule(positive, float(special.expit(self.offsets[0] if positive else -self.offsets[0])))


def _evidence(label: FittedLabel, outputs: np.ndarray) -> np.ndarray:
    outputs = outputs.astype(np.float64)
    if label.task == "binary":
        return np.log(outputs + FLOOR) - np.log(1 + FLOOR - outputs)
    return np.log(outputs + FLOOR) if label.classes else outputs


def _linked(label: FittedLabel, summed: np.ndarray) -> np.ndarray:
    return special.expit(summed) if label.task == "binary" else special.softmax(summed, 1) if label.classes else summed


def fit_blend(
    label: FittedLabel,
    targets: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    trees: np.ndarray | None = None,
    class_weights: np.ndarray | None = None,
) -> Blend:
    """The blend with the least loss on these rows. If they have one class, it only undoes the `class_weights`."""
    if label.classes:
        return _fit_classes(label, targets, outputs, weights, trees, class_weights)
    if trees is None:
        return Blend(1, 0, np.zeros(label.outputs))
    gaps, rest = outputs - trees, targets - trees
    apart, together = (float(weights @ (gaps * side).sum(axis=1)) for side in (gaps, rest))
    pull = _PRIOR_ROWS * apart / len(targets) + 1e-12
    share = float(np.clip((together + pull / 2) / (apart + pull), 0, 1))
    return Blend(share, 1 - share, np.zeros(label.outputs))


def _fit_classes(
    label: FittedLabel,
    targets: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
    trees: np.ndarray | None,
    class_weights: np.ndarray | None,
) -> Blend:
    tilts = np.log(np.ones(len(label.classes)) if class_weights is None else class_weights.clip(1e-6))
    tilt = tilts[1:] - tilts[0] if label.task == "binary" else tilts
    sources = np.array([_evidence(label, outputs) - tilt, *([] if trees is None else [trees])])
    truth, weights = perfect_outputs(label, targets), weights * _to_usual_shares(label, targets[:, 0].astype(int))
    start = np.r_[np.full(len(sources), 1 / len(sources)), np.zeros(label.outputs)]
    # Rare positives have logits far from 0, so that a slope needs an offset to go with it.
    firmness = np.r_[np.full(len(sources), _PRIOR), np.full(label.outputs, 0.05 if label.task == "binary" else _PRIOR)]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(values[: len(sources)], sources, 1) + values[len(sources) :]
        totals = np.logaddexp(0, logits[:, 0]) if label.task == "binary" else special.logsumexp(logits, axis=1)
        slopes, gaps = (_linked(label, logits) - truth) * weights[:, None], values - start
        gradient = np.r_[np.tensordot(sources, slopes, 2), slopes.sum(axis=0)] + 2 * firmness * gaps
        return float(weights @ (totals - (logits * truth).sum(axis=1)) + firmness @ gaps**2), gradient

    bounds = [(0.02, None), (0, None)][: len(sources)] + [(None, None)] * label.outputs
    # Rows that are all of one class would only push the others' probability toward 0.
    found = optimize.minimize(loss, start, jac=True, bounds=bounds).x if len(np.unique(targets[:, 0])) > 1 else start
    return Blend(float(found[0]), 0.0 if trees is None else float(found[1]), found[len(sources) :] - found[0] * tilt)


def _to_usual_shares(label: FittedLabel, classes: np.ndarray) -> np.ndarray:
    """Row weights that undo the luck of drawing a few more or fewer of a class than the training rows have.

    A difference beyond luck is real, as in a later period, and is left.
    """
    counts, usual = np.bincount(classes, minlength=len(label.classes)), np.array(label.shares or 0) * len(classes)
    is_luck = np.abs(counts - usual) <= 3.5 * np.sqrt(usual) + 1
    return (usual / counts.clip(1))[classes] if is_luck.all() else np.ones(len(classes))
