"""Adds the trees and the calibration to a trained network, as Keras's own layers with fixed weights."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from ...formats.preprocessing import FittedLabel, numbered_name
from ...system.private.keras_parts import producer_of
from ..boosting.forest import Forest
from ..calibration import PROBABILITY_FLOOR, Blend
from .building import Network
from .parts import ACTIVATIONS, apply_frozen, join_outputs

FINAL_PREFIXES = ("tree_", "blend_")  # The names of all these layers start with one of them.
TREE_SPLITS = "tree_splits"  # The layer that makes every comparison of every tree.
# Scaled by this power of two, any float32 above a split's value is above it by 6 or more, and the scaling is exact.
_STEEPNESS = 2.0**50
_MIN_SPLIT_VALUE = 2.0**-20  # Nearer to 0, float32s lie too close together for that.


def add_final_layers(
    network: Network, labels: Sequence[FittedLabel], blends: Sequence[Blend | None], forest: Forest | None
) -> keras.Model:
    """The model to serve: the network with each label's blend, and the `forest`, which needs a single label.

    An MLP or a linear model gets no new layer. Its output layer's weights are changed in place.
    """
    outputs = list(network.outputs)
    has_new_layers = False
    for index, (label, blend) in enumerate(zip(labels, blends, strict=True)):
        if not blend:
            continue
        if network.model.name in ("mlp", "linear"):
            head = network.model.get_layer(numbered_name("output", index))
            kernel, bias = head.get_weights()
            head.set_weights([kernel * blend.network, bias * blend.network + blend.offsets])
            continue
        tree_sums = None
        if forest:
            tree_sums = _tree_sums(network, forest, blend.trees)
        outputs[index] = _blend_layers(outputs[index], tree_sums, label, blend, index)
        has_new_layers = True
    if not has_new_layers:
        return network.model
    return keras.Model(network.model.input, join_outputs(outputs), name=network.model.name)


def _named(name: str) -> dict[str, Any]:
    """The arguments for a float32 layer of this name."""
    return {"name": name, "dtype": "float32"}


def _blend_layers(outputs: Any, tree_sums: Any, label: FittedLabel, blend: Blend, label_index: int) -> Any:
    """`Blend.outputs` as layers. `tree_sums` are already scaled by the trees' share, or None."""

    def named(name: str) -> dict[str, Any]:
        return _named(numbered_name(f"blend_{name}", label_index))

    def log(values: Any) -> Any:
        logs = keras.ops.log(values)
        operation, _ = producer_of(logs)
        operation.name = numbered_name("blend_log", label_index)
        return logs

    if label.task == "binary":
        floors = [1 + PROBABILITY_FLOOR, PROBABILITY_FLOOR]
        logs = log(apply_frozen(layers.Dense(2, **named("classes")), outputs, [[-1, 1]], floors))  # Of 1 - p and p.
        kernel = [[-blend.network], [blend.network]]
        blended = apply_frozen(layers.Dense(1, **named("network")), logs, kernel, blend.offsets)
    else:
        if label.classes:
            outputs = log(layers.Rescaling(1, PROBABILITY_FLOOR, **named("classes"))(outputs))
        scaling = layers.EinsumDense("bo,o->bo", label.outputs, bias_axes="o", **named("network"))
        blended = apply_frozen(scaling, outputs, np.full(label.outputs, blend.network), blend.offsets)
    if tree_sums is not None:
        blended = layers.Add(**named("sum"))([blended, tree_sums])
    if not label.classes:
        return blended
    return layers.Activation(ACTIVATIONS[label.task], **named("probabilities"))(blended)


def _tree_sums(network: Network, forest: Forest, share: float) -> Any:
    """`share` times the sum of the trees' leaves and of any residual offset, with the shape (rows, outputs)."""
    used_columns = sorted({column for splits in forest.splits for column, _ in splits})
    columns = _tree_columns(network, forest, used_columns)
    leaves = _leaf_indexes(columns, forest, used_columns)

    # All trees' leaves share one table. The half is added because an Embedding rounds down.
    tree_count = len(forest.splits)
    first_rows = np.cumsum([0, *map(len, forest.leaves[:-1])]) + 0.5
    shift = layers.EinsumDense("bt,t->bt", tree_count, bias_axes="t", **_named("tree_rows"))
    table_rows = apply_frozen(shift, leaves, np.ones(tree_count), first_rows)
    table = np.concatenate(forest.leaves) * share * tree_count  # Keras has a layer for a mean, and none for a sum.
    values = apply_frozen(layers.Embedding(*table.shape, **_named("tree_values")), table_rows, table)
    sums = layers.GlobalAveragePooling1D(**_named("tree_sum"))(values)

    # `anchor` is the stored name of the residual offset's layer.
    if not any(layer.name == "anchor" for layer in network.model.layers):
        return sums
    offset = layers.Rescaling(share, **_named("tree_anchor"))(network.model.get_layer("anchor").output)
    return layers.Add(**_named("tree_anchored"))([sums, offset])


def _tree_columns(network: Network, forest: Forest, used_columns: list[int]) -> Any:
    """The `used_columns` among the numbers and the categories' target encodings."""
    parts = []
    if "numbers" in network.model.input:
        parts.append(network.model.input["numbers"])
    if network.category_rows is not None:
        lookup = layers.Embedding(*forest.means.shape, **_named("tree_means"))
        means = apply_frozen(lookup, network.category_rows, forest.means)
        parts.append(layers.Flatten(**_named("tree_flatten_means"))(means))
    columns = parts[0]
    if len(parts) > 1:
        columns = layers.Concatenate(**_named("tree_inputs"))(parts)
    if len(used_columns) == columns.shape[1]:
        return columns
    selection = layers.Dense(len(used_columns), use_bias=False, **_named("tree_columns"))
    return apply_frozen(selection, columns, np.eye(columns.shape[1])[:, used_columns])


def _leaf_indexes(columns: Any, forest: Forest, used_columns: list[int]) -> Any:
    """Each row's leaf in each tree, with the shape (rows, trees).

    A steep relu6 gives 6 above a split's value and 0 otherwise. A tree's results are the bits of its leaf's index.
    """
    tree_count = len(forest.splits)
    depth = max(map(len, forest.splits))
    kernel = np.zeros((len(used_columns), tree_count * depth))
    bias = np.zeros(tree_count * depth)
    for tree, splits in enumerate(forest.splits):
        for unit, (column, value) in enumerate(splits, tree * depth):
            if abs(value) <= _MIN_SPLIT_VALUE:
                value = _MIN_SPLIT_VALUE
            kernel[used_columns.index(column), unit] = _STEEPNESS
            bias[unit] = -_STEEPNESS * value
    comparisons = apply_frozen(layers.Dense(tree_count * depth, "relu6", **_named(TREE_SPLITS)), columns, kernel, bias)
    by_tree = layers.Reshape((tree_count, depth), **_named("tree_levels"))(comparisons)
    sum_bits = layers.Dense(1, use_bias=False, **_named("tree_leaves"))
    flatten = layers.Flatten(**_named("tree_flatten_leaves"))
    return flatten(apply_frozen(sum_bits, by_tree, 2 ** np.arange(depth)[:, None] / 6))
