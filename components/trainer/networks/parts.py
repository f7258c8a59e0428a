"""What the built-in models have in common."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from ...formats.preprocessing import FittedLabel, TokenBag, numbered_name
from ...system.private.keras_parts import producer_of
from ..boosting.losses import MAX_LOG
from ..options import ModelOptions
from ..residual_offset import ResidualOffset

ACTIVATIONS = {"regression": None, "binary": "sigmoid", "multi-class": "softmax"}  # Of the outputs, by task.
BIAS = 0.01  # With categories alone the inputs start at zero, where a ReLU with no bias has no gradient.


def named(name: str, tensor: Any) -> Any:
    """Names the operation that made the tensor. Keras would number it by what else the process has built."""
    operation, _ = producer_of(tensor)
    operation.name = name
    return tensor


def penalty_of(options: ModelOptions) -> Any:
    """The regularizer for every kernel, or None."""
    if not (options.l1 or options.l2):
        return None
    return keras.regularizers.L1L2(options.l1, options.l2)


def apply_frozen(layer: layers.Layer, values: Any, *weights: Any) -> Any:
    """Applies a new layer to `values`, and gives it these weights, which training then leaves alone."""
    layer.trainable = False
    outputs = layer(values)
    layer.set_weights([np.asarray(weight, np.float32) for weight in weights])
    return outputs


def concatenated(name: str, parts: list[Any], dtype: str | None = None) -> Any:
    """The parts side by side in one tensor."""
    if len(parts) == 1:
        return parts[0]
    return layers.Concatenate(name=name, dtype=dtype)(parts)


def pooled_bag(tokens: Any, index: int, bag: TokenBag, size: int, penalty: Any = None) -> Any:
    """The weighted sum of the tokens' embeddings, with the shape (rows, size). The padding has no weight."""
    table = np.array(bag.row_weights)[:, None]
    weighing = layers.Embedding(len(table), 1, "zeros", name=numbered_name("token_weights", index), dtype="float32")
    weights = apply_frozen(weighing, tokens, table)
    if bag.pooling == "text":
        weights = layers.UnitNormalization(1, name=numbered_name("unit_weights", index), dtype="float32")(weights)
    embedding = layers.Embedding(len(table), size, "zeros", penalty, name=numbered_name("token_embedding", index))
    pooled = layers.Dot(1, name=numbered_name("pooled", index))([weights, embedding(tokens)])
    return layers.Flatten(name=numbered_name("flatten_pooled", index))(pooled)


def offset_line(name: str, numbers: Any, offset: ResidualOffset) -> Any:
    """The residual offset of each row, with the shape (rows, 1)."""
    column = named(f"{name}_column", ops.take(numbers, np.array([offset.column], np.int32), 1))
    return named(name, ops.multiply(column, np.array([offset.slope], np.float32)))


def activated(name: str, logits: Any, label: FittedLabel, max_log: float = MAX_LOG) -> Any:
    """A classifier's probabilities, or a regression's z-scores, along the last axis."""
    if label.power:
        clipped = named(f"link_clipped_{name}", ops.clip(logits, -MAX_LOG, max_log))
        return layers.Activation("exponential", name=f"link_{name}", dtype="float32")(clipped)
    if not label.classes:
        return logits
    return layers.Activation(ACTIVATIONS[label.task], name=name, dtype="float32")(logits)


def with_exposure(outputs: list[Any], exposure: Any) -> list[Any]:
    """Each label's `outputs`, with or without an axis of members, times an `exposure` shaped (rows, 1) or None."""
    if exposure is None:
        return outputs
    if len(outputs[0].shape) == 3:
        exposure = ops.expand_dims(exposure, 1)
    return [
        named(numbered_name("link_total", index), ops.multiply(rates, exposure)) for index, rates in enumerate(outputs)
    ]
