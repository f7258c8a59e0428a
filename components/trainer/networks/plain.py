"""The MLP and the linear model, and the features that a user's own model starts from."""

from typing import Any

import keras
from keras import layers

from ...formats.preprocessing import FittedLabel, numbered_name
from ..input_spec import InputSpec
from ..options import ModelOptions
from ..presets import Hyperparameters
from .parts import ACTIVATIONS, BIAS, concatenated, penalty_of, pooled_bag

_TOKEN_PENALTY = 2.0  # Rare tokens would otherwise learn their rows by heart before the other columns are learned.


def plain_features(inputs: dict[str, Any], spec: InputSpec, options: ModelOptions, sizes: Hyperparameters) -> Any:
    """The numbers, the embedded categories and the pooled bags, with the shape (rows, features)."""
    parts = []
    if spec.numbers:
        parts.append(inputs["numbers"])
    if spec.categories:
        # A row that training never touches, such as that of unknown values, stays at zero and so says nothing.
        embedding = layers.Embedding(spec.embedding_rows, sizes.embedding_size, "zeros", name="embedding")
        parts.append(layers.Flatten(name="flatten_categories")(embedding(inputs["categories"])))
    for index, bag in enumerate(spec.bags):
        penalty = keras.regularizers.L2(_TOKEN_PENALTY / sizes.rows)
        if options.kind == "linear" and bag.pooling == "sum":
            penalty = None
        parts.append(pooled_bag(inputs[numbered_name("tokens", index)], index, bag, sizes.pooled_size, penalty))
    return concatenated("features", parts)


def user_features(inputs: dict[str, Any], spec: InputSpec, options: ModelOptions, sizes: Hyperparameters) -> Any:
    """What the first of a user's layers gets: the `plain_features`, or a lone image in its shape."""
    features = plain_features(inputs, spec, options, sizes)
    if spec.is_image:
        return layers.Reshape(spec.grid, name="grid")(features)
    return features


def build_mlp(values: Any, spec: InputSpec, options: ModelOptions, sizes: Hyperparameters) -> list[Any]:
    """Each label's outputs. With no hidden layer it is the linear model."""
    for number, units in enumerate(sizes.hidden, 1):
        dense = layers.Dense(
            units,
            options.activation,
            bias_initializer=keras.initializers.Constant(BIAS),
            kernel_regularizer=penalty_of(options),
            name=f"hidden_{number}",
        )
        values = dense(values)
        if sizes.dropout:
            values = layers.Dropout(sizes.dropout, name=f"dropout_{number}")(values)
    return dense_outputs(values, spec.labels, penalty_of(options))


def dense_outputs(values: Any, labels: list[FittedLabel], penalty: Any = None) -> list[Any]:
    """A float32 output layer for each label."""
    outputs = []
    for index, label in enumerate(labels):
        name = numbered_name("output", index)
        head = layers.Dense(
            label.outputs, ACTIVATIONS[label.task], kernel_regularizer=penalty, name=name, dtype="float32"
        )
        outputs.append(head(values))
    return outputs
