"""The layers that the built-in models have in common."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers

from ..design import Hyperparameters
from ..options import ModelOptions

ACTIVATIONS = {"regression": None, "binary": "sigmoid", "multi-class": "softmax"}  # Of the outputs, by task.
BIAS = 0.01  # With categories alone the inputs start at zero, where a ReLU with no bias has no gradient.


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


def join_outputs(outputs: list[Any]) -> Any:
    """Puts the labels' outputs side by side in one tensor."""
    if len(outputs) == 1:
        return outputs[0]
    return layers.Concatenate(name="outputs", dtype="float32")(outputs)


def member_layer(
    values: Any,
    units: int,
    activation: str | None,
    name: str,
    options: ModelOptions,
    hyperparameters: Hyperparameters,
    is_output: bool = False,
) -> layers.EinsumDense:
    """A Dense layer for each member of an ensemble, as one layer that is yet to be applied to `values`.

    `values` has the shape (rows, members, inputs), or (rows, inputs) if all members get the same. The layer gives
    (rows, members, units). An output layer is float32, and its weights start with a tenth of the variance.
    """
    squared_limit = 3 / values.shape[-1]  # A uniform distribution's variance is a third of its limit's square.
    bias = BIAS
    dtype = None
    if is_output:
        squared_limit /= 10
        bias = 0
        dtype = "float32"
    limit = math.sqrt(squared_limit)
    equation = "bi,mio->bmo"
    if len(values.shape) == 3:
        equation = "bmi,mio->bmo"
    return layers.EinsumDense(
        equation,
        output_shape=(hyperparameters.members, units),
        activation=activation,
        bias_axes="mo",
        kernel_initializer=keras.initializers.RandomUniform(-limit, limit),
        bias_initializer=keras.initializers.Constant(bias),
        kernel_regularizer=penalty_of(options),
        name=name,
        dtype=dtype,
    )


def soft_steps(numbers: Any, bins: int) -> Any:
    """Passes each number through `bins` fixed tanh steps, which `place_bins` sets. Gives (rows, numbers, bins).

    The steps let a network be as sharp in one column as a tree is.
    """
    layer = layers.EinsumDense(
        "bn,nk->bnk",
        output_shape=(numbers.shape[1], bins),
        activation="tanh",
        bias_axes="nk",
        kernel_initializer="zeros",
        name="bins",
        trainable=False,
        dtype="float32",
    )
    return layer(numbers)


def place_bins(model: keras.Model, numbers: np.ndarray) -> None:
    """Puts each number's steps between its quantiles in `numbers`, a sample with the shape (rows, numbers)."""
    layer = model.get_layer("bins")
    slopes = np.zeros(layer.kernel.shape)
    offsets = np.zeros(layer.kernel.shape)
    quantiles = np.quantile(numbers, np.linspace(0, 1, slopes.shape[1] + 1), axis=0, method="lower")
    for column, edges in enumerate(quantiles.T):
        edges = np.unique(edges.astype(np.float64).round(4))  # Any steeper step would be lost in float32's rounding.
        widths = np.diff(edges)
        slopes[column, : len(widths)] = 2 / widths
        offsets[column, : len(widths)] = -(edges[:-1] + edges[1:]) / widths
    layer.set_weights([slopes, offsets])
