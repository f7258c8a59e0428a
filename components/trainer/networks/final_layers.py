"""Adds the trees, the calibration and the quantiles to a trained network, as Keras's own operations and constants."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from ...formats.preprocessing import FittedLabel, numbered_name
from ..boosting.forest import Forest
from ..calibration import PROBABILITY_FLOOR, Blend, QuantileModel
from ..residual_offset import ResidualOffset
from .building import Network
from .parts import activated, apply_frozen, concatenated, named, offset_line, with_exposure

FINAL_PREFIXES = ("tree_", "blend_")  # The names of all these layers start with one of them.


def add_final_layers(
    network: Network,
    labels: Sequence[FittedLabel],
    blends: Sequence[Blend | None],
    forest: Forest | None,
    offset: ResidualOffset | None,
    quantiles: QuantileModel | None = None,
) -> keras.Model:
    """The model to serve: the network with each label's blend, and for a single label any `forest` and `quantiles`.

    An MLP or a linear model gets no layer for its blend. Its output layer's weights are changed in place.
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
        logits = _calibrated_logits(outputs[index], label, blend, index)
        if forest:
            sums = _leaf_sums("tree", network.inputs, forest, blend.trees)
            if offset:
                share_of_offset = offset._replace(slope=offset.slope * blend.trees)
                line = offset_line("tree_offset", network.inputs["numbers"], share_of_offset)
                sums = named("tree_with_offset", ops.add(sums, line))
            logits = named("blend_sum", ops.add(logits, sums))
        outputs[index] = activated(numbered_name("blend_probabilities", index), logits, label, blend.max_log)
        has_new_layers = True
    if not (has_new_layers or quantiles):
        return network.model
    outputs = with_exposure(outputs, network.exposure)
    if quantiles:
        outputs.append(_quantiles(network.inputs, outputs[0], labels[0], quantiles))
    return keras.Model(network.model.input, concatenated("outputs", outputs, dtype="float32"), name=network.model.name)


def count_trees(model: keras.Model) -> int:
    """Those of the prediction and of any quantiles."""
    leaves = [layer for layer in model.layers if layer.name in ("tree_leaves", "tree_quantile_leaves")]
    return sum(layer.output.shape[0] or 0 for layer in leaves)  # A user's layer of that name has the rows first.


def _calibrated_logits(outputs: Any, label: FittedLabel, blend: Blend, label_index: int) -> Any:
    """The network's part of `Blend.outputs`, as z-scores or logits."""

    def name(part: str) -> str:
        return numbered_name(f"blend_{part}", label_index)

    logits = outputs
    if label.power:
        logits = named(name("log"), ops.log(outputs))
    if label.classes:
        floored = layers.Rescaling(1, PROBABILITY_FLOOR, name=name("floored"), dtype="float32")(outputs)
        logits = named(name("log"), ops.log(floored))
    if label.task == "binary":
        other = layers.Rescaling(-1, 1 + PROBABILITY_FLOOR, name=name("other"), dtype="float32")(outputs)
        logits = named(name("log_odds"), ops.subtract(logits, named(name("log_other"), ops.log(other))))
    scaled = named(name("network"), ops.multiply(logits, np.array([blend.network], np.float32)))
    return named(name("offsets"), ops.add(scaled, blend.offsets.astype(np.float32)))


def _quantiles(inputs: dict[str, Any], predictions: Any, label: FittedLabel, model: QuantileModel) -> Any:
    """The z-scores of the quantiles, with the shape (rows, levels). Sorting keeps them from crossing."""
    distances = model.shifts
    if model.forest:
        sums = _leaf_sums("tree_quantile", inputs, model.forest, model.scale)
        distances = named("tree_quantile_shifts", ops.add(sums, model.shifts))
    if label.power:
        distances = named("tree_quantile_distances", ops.multiply(predictions, distances))
    return named("tree_quantiles", ops.sort(named("tree_quantile_values", ops.add(predictions, distances))))


def _leaf_sums(prefix: str, inputs: dict[str, Any], forest: Forest, factor: float) -> Any:
    """`factor` times the sum of the trees' leaves, with the shape (rows, outputs)."""
    leaves = _leaf_rows(prefix, _tree_columns(prefix, inputs, forest), forest)
    table = np.concatenate(forest.leaves) * factor
    values = apply_frozen(layers.Embedding(*table.shape, name=f"{prefix}_leaves", dtype="float32"), leaves, table)
    return named(f"{prefix}_sum", ops.sum(values, 0))


def _tree_columns(prefix: str, inputs: dict[str, Any], forest: Forest) -> Any:
    """The numbers and then the categories' target encodings, with the shape (columns, rows)."""
    parts = []
    if "numbers" in inputs:
        parts.append(inputs["numbers"])
    if "categories" in inputs:
        lookup = layers.Embedding(*forest.means.shape, name=f"{prefix}_means", dtype="float32")
        means = apply_frozen(lookup, inputs["categories"], forest.means)
        parts.append(layers.Flatten(name=f"{prefix}_flatten_means", dtype="float32")(means))
    return named(f"{prefix}_columns", ops.transpose(concatenated(f"{prefix}_inputs", parts, dtype="float32"), (1, 0)))


def _leaf_rows(prefix: str, columns: Any, forest: Forest) -> Any:
    """Each row's leaf among those of all trees, with the shape (trees, rows). Each level's comparison gives one bit."""
    shape = (max(map(len, forest.splits)), len(forest.splits))
    split_columns = np.zeros(shape, np.int32)
    thresholds = np.zeros((*shape, 1), np.float32)
    bits = np.zeros((*shape, 1), np.int32)  # A level that a tree does not have adds nothing.
    for tree, splits in enumerate(forest.splits):
        for level, (column, threshold) in enumerate(splits):
            split_columns[level, tree] = column
            thresholds[level, tree] = threshold
            bits[level, tree] = 1 << level
    first_rows = np.cumsum([0, *map(len, forest.leaves[:-1])], dtype=np.int32)

    values = named(f"{prefix}_split_columns", ops.take(columns, split_columns, 0))
    is_above = named(f"{prefix}_thresholds", ops.greater(values, thresholds))
    values = named(f"{prefix}_bits", ops.multiply(named(f"{prefix}_is_above", ops.cast(is_above, "int32")), bits))
    return named(f"{prefix}_first_rows", ops.add(named(f"{prefix}_leaf", ops.sum(values, 0)), first_rows[:, None]))
