"""The layers that the built-in models have in common."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers

from ..design import Hyperparameters
from ..options import ModelOptions

ACTIVATIONS = {"regression": None, "binary": "sigmoid", "multi-class": "softmax"}
BIAS = 0.01  # With categories alone the inputs start at zero, where a ReLU with no bias has no gradient.


def penalty_of(options: ModelOptions) -> Any:
    return keras.regularizers.L1L2(options.l1, options.l2) if options.l1 or options.l2 else None


def apply_frozen(layer: layers.Layer, values: Any, *weights: Any) -> Any:
    """Applies a layer that has these weights, and keeps them."""
    layer.trainable = False
    outputs = layer(values)
    layer.set_weights([np.asarray(weight, np.float32) for weight in weights])
    return outputs


def join_outputs(answers: list[Any]) -> Any:
    return layers.Concatenate(name="outputs", dtype="float32")(answers) if len(answers) > 1 else answers[0]


def member_layer(
    values: Any,
    units: int,
    activation: str | None,
    name: str,
    options: ModelOptions,
    design: Hyperparameters,
    is_output: bool = False,
) -> layers.EinsumDense:
    """A Dense layer for each member, to apply to `values`."""
    spread = math.sqrt(3 / values.shape[-1] / (10 if is_output else 1))
    return layers.EinsumDense(
        "bmi,mio->bmo" if len(values.shape) == 3 else "bi,mio->bmo",
        (design.members, units),
        activation,
        "mo",
        keras.initializers.RandomUniform(-spread, spread),
        keras.initializers.Constant(0 if is_output else BIAS),
        penalty_of(options),
        name=name,
        dtype="float32" if is_output else None,
    )


def soft_steps(numbers: Any, bins: int) -> Any:
    """Each number through fixed steps at its quantiles. They let a network be as sharp in one column as a tree is."""
    settings = {"name": "bins", "trainable": False, "dtype": "float32"}
    return layers.EinsumDense("bn,nk->bnk", (numbers.shape[1], bins), "tanh", "nk", "zeros", **settings)(numbers)


def place_bins(model: keras.Model, numbers: np.ndarray) -> None:
    """Puts each number's steps between its quantiles in `numbers`, a sample with the shape (rows, numbers)."""
    layer = model.get_layer("bins")
    slopes, offsets = np.zeros((2, *layer.kernel.shape))
    for at, edges in enumerate(np.quantile(numbers, np.linspace(0, 1, slopes.shape[1] + 1), axis=0, method="lower").T):
        edges = np.unique(edges.astype(np.float64).round(4))  # Any steeper step would be lost in float32's rounding.
        widths = np.diff(edges)
        slopes[at, : len(widths)], offsets[at, : len(widths)] = 2 / widths, -(edges[:-1] + edges[1:]) / widths
    layer.set_weights([slopes, offsets])
