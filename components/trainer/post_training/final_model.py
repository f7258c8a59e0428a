"""What follows the network's training: the trees, the calibration and the threshold, all set by held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from ...formats.preprocessing import DecisionRule, FittedLabel
from ...metrics.scores import perfect_outputs, split_by_label
from ...system import events
from ..boosting.forest import BoostingTable, Forest, boost
from ..design import TREE_FOLDS, is_calibrated, max_trees
from ..networks.feature_crosses import cross_weights
from ..session import TrainingSession
from ..training.inputs import inputs_and_targets, sample_matrix
from ..training.objective import class_weights
from .calibration import Blend, fit_blend
from .thresholds import with_thresholds

_MOST_SAMPLED_VALUES, _LEAST_HELD_OUT, _LEAST_SHARE = 4e7, 20, 0.03


@dataclass(frozen=True)
class PostTraining:
    labels: list[FittedLabel]  # With their decisions.
    blends: list[Blend | None]
    forest: Forest | None = None
    answers: tuple[np.ndarray, np.ndarray] | None = None  # The held-out rows' targets, and the finished outputs.


def fit_post_training(session: TrainingSession) -> PostTraining:
    design, options, labels = session.design, session.options, session.fitted.labels
    trees = max_trees(design, session.shape, session.model_options, options)
    calibrates = is_calibrated(design, session.model_options, options) and any(label.classes for label in labels)
    if not (trees or calibrates or design.folds or session.deciding.decision):
        return PostTraining(session.assessor.labels, [None] * len(labels))
    matrix, outputs = session.held_out_rows()
    targets = matrix[:, sum(session.blocks.widths[:2]) : sum(session.blocks.widths)]
    weights = targets[:, -1].astype(np.float64) if session.fitted.weight else np.ones(len(targets))
    boosted = _boost(session, matrix, trees) if trees and len(matrix) >= _LEAST_HELD_OUT else None
    forest, sums = boosted or (None, None)
    blends, finished, decisions = list[Blend | None](), [], []
    expected = session.as_held_out(labels) if calibrates else labels
    for label, usual, pair, tilts in zip(
        labels, expected, split_by_label(labels, targets, outputs), class_weights(labels, options), strict=True
    ):
        blend = fit_blend(usual, *pair, weights, sums, tilts) if forest else None
        if blend and blend.trees < _LEAST_SHARE:
            blend = forest = sums = None
        if blend and label.classes and not calibrates:
            blend = blend.uncalibrated()
        if not blend and calibrates and label.classes:
            blend = fit_blend(usual, *pair, weights, None, tilts)
        finished.append(blend.outputs(label, pair[1], sums).astype(np.float32) if blend else pair[1])
        if blend and tilts is not None and design.folds and label.task == "binary" and not labels[1:]:
            blend = blend.for_their_mean(label, session.asker(inputs_and_targets(matrix, session.blocks)[0]))
        blends.append(blend)
        # Calibration has taken the class weights out of the probabilities. The decision takes them over.
        is_tilted = blend and tilts is not None
        decisions.append(
            blend.keeping_answers(label, session.deciding.positive_class(label)) if blend and is_tilted else None
        )
    if forest and blends[0]:
        share = blends[0].trees / (blends[0].trees + blends[0].network)
        events.note(f"{len(forest.splits):,} boosted trees have a share of {share:.0%} in the answer.")
    answers = targets, np.concatenate(finished, axis=1)
    chosen = with_thresholds(labels, session.deciding, answers, is_final=True)
    return PostTraining(
        list(map(_with_decision, chosen, decisions, [session.deciding.decision] * len(labels))), blends, forest, answers
    )


def _with_decision(label: FittedLabel, by_weights: DecisionRule | None, asked: object) -> FittedLabel:
    """`evaluate.decision` goes before the class weights."""
    return replace(label, decision=by_weights) if by_weights and not (asked and label.task == "binary") else label


def _boost(session: TrainingSession, held_out: np.ndarray, most: int) -> tuple[Forest, np.ndarray] | None:
    fitted, widths, design = session.fitted, session.blocks.widths, session.design
    if design.folds:
        matrix, folds = held_out, session.fold_keys % TREE_FOLDS
    else:
        train = sample_matrix(session.blocks, "train", int(_MOST_SAMPLED_VALUES / sum(widths))).numpy()
        matrix, folds = np.r_[train, held_out], np.repeat([-1, 0], [len(train), len(held_out)])
    kernel, bias = cross_weights(fitted.categories, design.pairs)
    cells = (matrix[:, widths[0] : widths[0] + len(fitted.categories)] @ kernel + bias).astype(np.int32)
    targets = perfect_outputs(fitted.label, matrix[:, sum(widths[:2]) : sum(widths[:3])])
    weights = matrix[:, sum(widths) - 1] if fitted.weight else np.ones(len(matrix), np.float32)
    numbers = matrix[:, : widths[0]]
    starts = numbers @ design.anchor.kernel(widths[0]) if design.anchor else np.zeros_like(targets)
    found = boost(
        BoostingTable(numbers, cells, targets - starts, weights, fitted.label, design.cells),
        folds,
        most,
        session.options.seed,
    )
    return found and (found[0], found[1] + starts[folds >= 0])
