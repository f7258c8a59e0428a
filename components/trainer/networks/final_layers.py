"""Adds the trees and the calibration to a trained network, as Keras's own layers with fixed weights."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from ...formats.preprocessing import FittedLabel, numbered_name
from ...system.private.keras_parts import producer_of
from ..boosting.forest import Forest
from ..post_training.calibration import FLOOR, Blend
from .building import Network
from .parts import ACTIVATIONS, apply_frozen, join_outputs

FINAL_PREFIXES = ("tree_", "blend_")  # Of the names of these layers.
# Scaled by this power of two, any float32 above a split's value is above it by 6 or more, and the scaling is exact.
_STEEPNESS, _LEAST_SPLIT = 2.0**50, 2.0**-20
TREE_SPLITS = "tree_splits"


def add_final_layers(
    network: Network, labels: Sequence[FittedLabel], blends: Sequence[Blend | None], forest: Forest | None
) -> keras.Model:
    """The model to serve. The `forest` is for the one label. A plain network's own last layer takes its blend in."""
    answers = list(network.answers)
    for at, (label, blend) in enumerate(zip(labels, blends, strict=True)):
        if blend and network.model.name in ("mlp", "linear"):
            kernel, bias = (head := network.model.get_layer(numbered_name("output", at))).get_weights()
            head.set_weights([kernel * blend.network, bias * blend.network + blend.offsets])
        elif blend:
            trees = _tree_sums(network, forest, blend.trees) if forest else None
            answers[at] = _blended(answers[at], trees, label, blend, at)
    if all(new is old for new, old in zip(answers, network.answers, strict=True)):
        return network.model
    return keras.Model(network.model.input, join_outputs(answers), name=network.model.name)


def _named(name: str) -> dict[str, Any]:
    return {"name": name, "dtype": "float32"}


def _blended(outputs: Any, trees: Any, label: FittedLabel, blend: Blend, at: int) -> Any:
    def named(name: str) -> dict[str, Any]:
        return _named(numbered_name(f"blend_{name}", at))

    def log(values: Any) -> Any:
        producer_of(logs := keras.ops.log(values))[0].name = named("log")["name"]
        return logs

    if label.task == "binary":
        both = apply_frozen(layers.Dense(2, **named("classes")), outputs, [[-1, 1]], [1 + FLOOR, FLOOR])
        logs, kernel = log(both), [[-blend.network], [blend.network]]
        summed = apply_frozen(layers.Dense(1, **named("network")), logs, kernel, blend.offsets)
    else:
        if label.classes:
            outputs = log(layers.Rescaling(1, FLOOR, **named("classes"))(outputs))
        scaling = layers.EinsumDense("bo,o->bo", label.outputs, bias_axes="o", **named("network"))
        summed = apply_frozen(scaling, outputs, np.full(label.outputs, blend.network), blend.offsets)
    if trees is not None:
        summed = layers.Add(**named("sum"))([summed, trees])
    return layers.Activation(ACTIVATIONS[label.task], **named("probabilities"))(summed) if label.classes else summed


def _tree_sums(network: Network, forest: Forest, share: float) -> Any:
    parts = [network.model.input["numbers"]] if "numbers" in network.model.input else []
    if network.cells is not None:
        means = apply_frozen(layers.Embedding(*forest.means.shape, **_named("tree_means")), network.cells, forest.means)
        parts.append(layers.Flatten(**_named("tree_flatten_means"))(means))
    columns = layers.Concatenate(**_named("tree_inputs"))(parts) if parts[1:] else parts[0]
    used = sorted({column for splits in forest.splits for column, _ in splits})
    if len(used) < columns.shape[1]:
        choice = layers.Dense(len(used), use_bias=False, **_named("tree_columns"))
        columns = apply_frozen(choice, columns, np.eye(columns.shape[1])[:, used])

    count, depth = len(forest.splits), max(map(len, forest.splits))
    kernel, bias = np.zeros((len(used), count * depth)), np.zeros(count * depth)
    for tree, splits in enumerate(forest.splits):
        for at, (column, value) in enumerate(splits, tree * depth):
            kernel[used.index(column), at] = _STEEPNESS
            bias[at] = -_STEEPNESS * (value if abs(value) > _LEAST_SPLIT else _LEAST_SPLIT)
    sixes = apply_frozen(layers.Dense(count * depth, "relu6", **_named(TREE_SPLITS)), columns, kernel, bias)
    by_tree = layers.Reshape((count, depth), **_named("tree_levels"))(sixes)
    bits = layers.Dense(1, use_bias=False, **_named("tree_leaves"))
    leaves = layers.Flatten(**_named("tree_flatten_leaves"))(
        apply_frozen(bits, by_tree, 2 ** np.arange(depth)[:, None] / 6)
    )
    firsts = np.cumsum([0, *map(len, forest.leaves[:-1])]) + 0.5  # An Embedding rounds down.
    shift = layers.EinsumDense("bt,t->bt", count, bias_axes="t", **_named("tree_rows"))
    leaves = apply_frozen(shift, leaves, np.ones(count), firsts)
    table = np.concatenate(forest.leaves) * share * count  # Keras has a layer for a mean, and none for a sum.
    values = apply_frozen(layers.Embedding(*table.shape, **_named("tree_values")), leaves, table)
    sums = layers.GlobalAveragePooling1D(**_named("tree_sum"))(values)
    if "anchor" not in (layer.name for layer in network.model.layers):
        return sums
    start = layers.Rescaling(share, **_named("tree_anchor"))(network.model.get_layer("anchor").output)
    return layers.Add(**_named("tree_anchored"))([sums, start])
