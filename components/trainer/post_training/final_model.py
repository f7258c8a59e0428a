"""What follows the network's training: the trees, the calibration, the threshold and the quantiles."""

import math
from dataclasses import dataclass, replace

import keras
import numpy as np

from ...feeding.blocks import large_sample, sample_matrix
from ...formats.preprocessing import DecisionRule, FittedLabel
from ...metrics.decisions import DecisionOptions
from ...metrics.scores import perfect_outputs, split_by_label
from ...system import events
from ..boosting.binning import BoostingTable
from ..boosting.forest import Forest, boost
from ..boosting.losses import LabelLoss
from ..calibration import Blend, QuantileModel, class_weight_shift, fit_blend
from ..networks.building import Network
from ..networks.final_layers import add_final_layers
from ..residual_offset import ResidualOffset
from ..session import TrainingSession
from ..thresholds import TargetsAndOutputs, with_thresholds
from ..training.objective import class_weights
from .quantiles import fit_quantiles

_MAX_BOOSTED_VALUES = 4e7  # Of the training rows that the trees hold in memory.
_TREE_FOLDS = 4
_MIN_HELD_OUT_ROWS = 20  # With fewer, no trees are grown: those rows choose their number and their share.
_MIN_TREE_SHARE = 0.1  # Trees with a smaller share of the blend are dropped.
# Far from the training rows, a network's logarithm runs on in a line, and its rate explodes. So the default model
# predicts no rate above this multiple of the highest that it has seen.
_MAX_RATE_FACTOR = 2


@dataclass(frozen=True)
class PostTraining:
    """What `add_final_layers` adds to the trained network."""

    labels: list[FittedLabel]  # With their decision rules.
    blends: list[Blend | None]  # For each label. None leaves the network's outputs as they are.
    forest: Forest | None = None
    held_out: TargetsAndOutputs | None = None  # The held-out rows' targets, and the blended outputs.
    quantiles: QuantileModel | None = None
    residual_offset: ResidualOffset | None = None  # The trees learned the difference from it.

    def added_to(self, network: Network) -> keras.Model:
        """The model to serve."""
        return add_final_layers(network, self.labels, self.blends, self.forest, self.residual_offset, self.quantiles)


def fit_post_training(session: TrainingSession) -> PostTraining:
    """Grows the trees, blends them with the trained network, calibrates the result, and chooses the thresholds."""
    hyperparameters = session.hyperparameters
    labels = session.fitted.labels
    tree_limit = hyperparameters.max_trees
    calibrates = session.model_options.calibrate
    if calibrates is None:
        calibrates = session.model_options.kind == "ensemble" or bool(session.options.class_weights)
    calibrates = calibrates and any(label.classes or label.power for label in labels)
    levels = session.model_options.quantiles
    if not (tree_limit or calibrates or hyperparameters.folds or session.decision_options.decision or levels):
        return PostTraining(session.scorer.labels, [None] * len(labels))

    matrix, outputs = session.held_out_rows()
    targets = matrix[:, sum(session.blocks.widths[:2]) : sum(session.blocks.widths)]
    exposures, weights = _exposures_and_weights(session, matrix)
    weights = weights.astype(np.float64)
    forest = None
    tree_sums = None
    if tree_limit and len(matrix) >= _MIN_HELD_OUT_ROWS:  # There is then only one label.
        forest, tree_sums = _boost(session, matrix) or (None, None)

    weights_by_class = class_weights(labels, session.options)
    blends = []
    blended_outputs = []
    for index, rows in enumerate(split_by_label(labels, targets / exposures, outputs / exposures)):
        label_targets, label_outputs = rows
        max_rate = _max_rate(session, matrix, index)
        rows = (label_targets, label_outputs.clip(max=max_rate))
        blend = _choose_blend(labels[index], rows, weights, tree_sums, weights_by_class[index], calibrates)
        if blend and max_rate < math.inf:
            blend = replace(blend, max_log=math.log(max_rate))
        if not (blend and blend.trees):
            forest = None
            tree_sums = None
        if blend:
            label_outputs = blend.outputs(labels[index], label_outputs, tree_sums).astype(np.float32)
        blends.append(blend)
        blended_outputs.append(label_outputs)

    if forest and blends[0]:
        share = blends[0].trees / (blends[0].trees + blends[0].network)
        events.note(f"{len(forest.splits):,} boosted trees have a share of {share:.0%} in the answer.")

    held_out = (targets, np.concatenate(blended_outputs, axis=1) * exposures)
    decided = with_thresholds(labels, session.decision_options, held_out, is_final=True)
    for index, wanted in enumerate(session.class_weights):
        if calibrates and wanted is not None:
            decided[index] = _with_class_weight_rule(decided[index], wanted, session.decision_options)
    quantiles = None
    if levels:
        quantiles = fit_quantiles(session, matrix, *held_out)
        decided = [replace(decided[0], quantiles=levels)]
    return PostTraining(decided, blends, forest, held_out, quantiles, session.residual_offset)


def _exposures_and_weights(session: TrainingSession, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of rows laid out as in a block: a column of exposures, and the weights that their rates have in the loss."""
    fitted = session.fitted
    weights = np.ones(len(matrix), np.float32)
    if fitted.weight:
        weights = matrix[:, sum(fitted.widths) - 1]
    if not (fitted.offset and fitted.label.power):
        return np.ones((len(matrix), 1), np.float32), weights
    exposures = matrix[:, len(fitted.numbers) - 1]
    return exposures[:, None], weights * exposures ** np.float32(2 - fitted.label.power)


def _max_rate(session: TrainingSession, held_out: np.ndarray, index: int) -> float:
    """The most that the label with this index is predicted for one unit of exposure. Infinity without a log link."""
    labels = session.fitted.labels
    if not labels[index].power or session.model_options.kind != "ensemble":
        return math.inf
    matrix = np.r_[large_sample(session.blocks, "train", session.input_spec.outputs), held_out]
    start = sum(session.blocks.widths[:2]) + sum(label.feature.size for label in labels[:index])
    exposures, _ = _exposures_and_weights(session, matrix)
    rates = matrix[:, start : start + labels[index].feature.size] / exposures
    return _MAX_RATE_FACTOR * max(1.0, float(rates.max()))  # The mean rate is 1, and a sample may miss rare events.


def _choose_blend(
    label: FittedLabel,
    held_out: TargetsAndOutputs,
    weights: np.ndarray,
    tree_sums: np.ndarray | None,
    weights_by_class: np.ndarray | None,
    calibrates: bool,
) -> Blend | None:
    """A blend with the trees if they earn their share, else a calibration of the network alone if wanted, else None."""
    if tree_sums is not None:
        blend = fit_blend(label, *held_out, weights, tree_sums, weights_by_class)
        if blend.trees >= _MIN_TREE_SHARE:
            if label.classes and not calibrates:
                # A plain weighted mean. The trees know no class weights, and would otherwise water them down.
                share = blend.trees / (blend.trees + blend.network)
                return Blend(1 - share, share, share * class_weight_shift(label, weights_by_class))
            return blend
    if calibrates and (label.classes or (label.power and len(weights))):
        return fit_blend(label, *held_out, weights, None, weights_by_class)
    return None


def _with_class_weight_rule(label: FittedLabel, weights: np.ndarray, decision_options: DecisionOptions) -> FittedLabel:
    """The label with the rule that predicts the class whose calibrated probability, times its weight, is the largest.

    A threshold from `evaluate.decision` takes precedence.
    """
    if label.task == "multi-class":
        return replace(label, decision=DecisionRule(factors=(weights / weights.max()).tolist()))
    if decision_options.decision:
        return label
    positive = decision_options.positive_class(label)
    return replace(label, decision=DecisionRule(positive, float(weights[1 - positive] / weights.sum())))


def _boost(session: TrainingSession, held_out: np.ndarray) -> tuple[Forest, np.ndarray] | None:
    """The trees, and their z-scores or logits for the `held_out` rows, which are laid out as in a block."""
    fitted = session.fitted
    widths = session.blocks.widths
    if session.hyperparameters.folds:
        matrix = held_out
        folds = session.fold_keys % _TREE_FOLDS
    else:
        width = max(sum(widths), len(fitted.categories) * fitted.label.outputs)  # Each output encodes each category.
        train = sample_matrix(session.blocks, "train", int(_MAX_BOOSTED_VALUES / width))
        matrix = np.r_[train, held_out]
        folds = np.repeat([-1, 0], [len(train), len(held_out)])

    numbers, category_rows = session.input_spec.tree_columns(matrix)
    targets = perfect_outputs(fitted.label, matrix[:, sum(widths[:2]) : sum(widths[:3])])
    exposures, weights = _exposures_and_weights(session, matrix)
    offsets = np.zeros_like(targets)
    if session.residual_offset:
        offsets += numbers[:, [session.residual_offset.column]] * np.float32(session.residual_offset.slope)

    loss = LabelLoss(fitted.label, np.ascontiguousarray((targets / exposures - offsets).T))
    table = BoostingTable(numbers, category_rows, session.input_spec.embedding_rows, weights, loss)
    boosted = boost(table, folds, session.hyperparameters.max_trees, session.options.seed, _known_share(session))
    if not boosted:
        return None
    forest, tree_sums = boosted
    return forest, tree_sums + offsets[folds >= 0]


def _known_share(session: TrainingSession) -> float:
    """The share of the rows that have a copy, if new rows will have such copies too. A random split keeps them out."""
    if not session.hyperparameters.folds or "test" in session.blocks.random_splits:
        return 0.0
    _, counts = np.unique(session.fold_keys, return_counts=True)
    return float(counts[counts > 1].sum() / counts.sum())
