"""Builds the models, in Keras 3 alone, so that they run on any backend.

The built-in ones use only Keras's own layers, so that `model.keras` loads anywhere, and name each of them.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from ...formats.preprocessing import FittedLabel, numbered_name
from ...system.errors import ConfigError
from ...system.private.keras_parts import producer_of
from ..design import Hyperparameters, InputSpec
from ..feature_crosses import cross_weights
from ..options import ModelOptions
from . import keras_names
from .members import own_members
from .parts import ACTIVATIONS, BIAS, apply_frozen, join_outputs, member_layer, penalty_of, soft_steps

_PASSING: tuple[type, ...] = (layers.Flatten, layers.Reshape, layers.Concatenate, layers.Dropout, layers.Identity)
_PASSING += (layers.Average, layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D)
_TOKEN_PENALTY = 2.0


@dataclass(frozen=True)
class Network:
    """Two views of the same layers."""

    model: keras.Model  # What is served. It has one output: each label's values or probabilities, side by side.
    trained: keras.Model  # It has an output for each label. An ensemble's has an axis of members.
    outputs: list[Any]  # The served model's tensor for each label.
    category_rows: Any  # The rows of the embedding, for the categories and then their pairs. None if there are none.


@dataclass(frozen=True)
class Blueprint:
    """What `model.function` is given."""

    inputs: dict[str, Any]  # `numbers`, `categories` and each bag's `tokens`, as Keras inputs.
    features: Any  # The numbers and the embedded categories and bags as one tensor, or a lone image in its shape.
    task: str  # Of the first label, as are the next two.
    outputs: int
    activation: str | None


def build_network(
    shape: InputSpec, options: ModelOptions, design: Hyperparameters, precision: str = "float32"
) -> Network:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        inputs = _inputs(shape)
        cells = inputs.get("categories")
        if design.crosses:
            crossed = layers.Dense(len(shape.categories) + len(design.crosses), name="pairs", dtype="float32")
            cells = apply_frozen(crossed, cells, *cross_weights(shape.categories, design.crosses))
        if not design.is_shared:
            served, heads = own_members(inputs.get("numbers"), cells, shape, options, design)
            answers = _means(served)
            if design.residual_offset:
                line = layers.Dense(1, use_bias=False, name="anchor", dtype="float32")
                start = apply_frozen(line, inputs["numbers"], design.residual_offset.kernel(shape.numbers))
                answers = [layers.Add(name="anchored", dtype="float32")([answers[0], start])]
                heads = [heads[0] + keras.ops.expand_dims(start, 1)]
        elif options.kind == "ensemble":
            heads, answers = _ensemble(_features(inputs, cells, shape, options, design), shape, options, design)
        elif options.kind in ("layers", "function"):
            answers = heads = _own_model(inputs, _features(inputs, cells, shape, options, design), shape, options)
        else:
            answers = heads = _mlp(_features(inputs, cells, shape, options, design), shape, options, design)
        model = keras.Model(inputs, whole := join_outputs(answers), name=options.kind)
        trained = model if heads[0] is whole else keras.Model(inputs, heads if heads[1:] else heads[0])
        return Network(model, trained, answers, cells)
    finally:
        keras.config.set_dtype_policy(before)


def _inputs(shape: InputSpec) -> dict[str, Any]:
    widths = {"numbers": shape.numbers, "categories": len(shape.categories)}
    widths |= {numbered_name("tokens", at): bag.width for at, bag in enumerate(shape.bags)}
    return {
        name: keras.Input((width,), dtype="float32" if name == "numbers" else "int32", name=name)
        for name, width in widths.items()
        if width
    }


def _features(
    inputs: dict[str, Any], cells: Any, shape: InputSpec, options: ModelOptions, design: Hyperparameters
) -> Any:
    parts = [inputs["numbers"]] if shape.numbers else []
    if design.bins:
        steps, first = (
            soft_steps(inputs["numbers"], design.bins),
            keras.initializers.RandomNormal(0, design.binned_spread),
        )
        binned = shape.numbers, design.binned_size
        mixed = layers.EinsumDense("bnk,nkd->bnd", binned, kernel_initializer=first, name="binned")
        parts.append(layers.Flatten(name="flatten_binned")(mixed(steps)))
    if shape.categories:
        # With a number for each output, a linear model can give every category any effect on every output.
        size = sum(label.outputs for label in shape.labels) if options.kind == "linear" else options.embedding_size
        # A row that training never touches, such as that of unknown values, stays at zero and so says nothing.
        embedding = layers.Embedding(design.embedding_rows, size, "zeros", name="embedding")
        parts.append(layers.Flatten(name="flatten_categories")(embedding(cells)))
    parts += [_pooled(inputs[numbered_name("tokens", at)], at, shape, options, design) for at in range(len(shape.bags))]
    return layers.Concatenate(name="features")(parts) if len(parts) > 1 else parts[0]


def _pooled(tokens: Any, at: int, shape: InputSpec, options: ModelOptions, design: Hyperparameters) -> Any:
    """The weighted sum of the tokens' embeddings. The padding has no weight."""
    bag = shape.bags[at]
    table = np.array(bag.row_weights)[:, None]
    weighing = layers.Embedding(len(table), 1, "zeros", name=numbered_name("token_weights", at), dtype="float32")
    weights = apply_frozen(weighing, tokens, table)
    if bag.pooling == "text":
        weights = layers.UnitNormalization(1, name=numbered_name("unit_weights", at), dtype="float32")(weights)
    # Rare tokens would otherwise learn their rows by heart, and sooner than the other columns are learned at all.
    is_plain = options.kind == "linear" and bag.pooling == "sum"
    penalty, size = (
        None if is_plain else keras.regularizers.L2(_TOKEN_PENALTY / design.rows),
        shape.pooled_size(options),
    )
    embedding = layers.Embedding(len(table), size, "zeros", penalty, name=numbered_name("token_embedding", at))
    pooled = layers.Dot(1, name=numbered_name("pooled", at))([weights, embedding(tokens)])
    return layers.Flatten(name=numbered_name("flatten_pooled", at))(pooled)


def _heads(values: Any, labels: list[FittedLabel], penalty: Any = None) -> list[Any]:
    dense = functools.partial(layers.Dense, kernel_regularizer=penalty, dtype="float32")
    made = (
        dense(one.outputs, ACTIVATIONS[one.task], name=numbered_name("output", at)) for at, one in enumerate(labels)
    )
    return [head(values) for head in made]


def _mlp(values: Any, shape: InputSpec, options: ModelOptions, design: Hyperparameters) -> list[Any]:
    for number, units in enumerate(design.hidden, 1):
        bias, penalty, name = keras.initializers.Constant(BIAS), penalty_of(options), f"hidden_{number}"
        dense = layers.Dense(units, options.activation, bias_initializer=bias, kernel_regularizer=penalty, name=name)
        values = dense(values)
        if design.dropout:
            values = layers.Dropout(design.dropout, name=f"dropout_{number}")(values)
    return _heads(values, shape.labels, penalty_of(options))


def _ensemble(
    values: Any, shape: InputSpec, options: ModelOptions, design: Hyperparameters
) -> tuple[list[Any], list[Any]]:
    """Small MLPs side by side, on shared inputs. Returns each label's outputs by member, and their means."""

    def side_by_side(values: Any, units: int, activation: str | None, name: str, is_output: bool = False) -> Any:
        return member_layer(values, units, activation, name, options, design, is_output)(values)

    features, hidden = values, []
    if design.input_dropout:
        copies = layers.RepeatVector(design.members, name="copies")(values)
        values = layers.Dropout(design.input_dropout, name="input_dropout")(copies)
    for number, units in enumerate(design.hidden, 1):
        values = side_by_side(values, units, options.activation, f"hidden_{number}")
        hidden.append(producer_of(values)[0])
        if design.dropout:
            values = layers.Dropout(design.dropout, name=f"dropout_{number}")(values)
    heads = [
        side_by_side(values, label.outputs, ACTIVATIONS[label.task], numbered_name("output", at), True)
        for at, label in enumerate(shape.labels)
    ]
    answers = _means(heads)
    if design.is_lean and design.members == 1 and not design.dropout:
        for layer in hidden:
            features = _LoneMember(layer)(features)
        return [_LoneMember(producer_of(head)[0])(features) for head in heads], answers
    return heads, answers


def _means(heads: list[Any]) -> list[Any]:
    means = (layers.GlobalAveragePooling1D(name=numbered_name("mean", at), dtype="float32") for at in range(len(heads)))
    return [mean(head) for mean, head in zip(means, heads, strict=True)]


class _LoneMember(layers.Layer):
    """Trains the weights of an ensemble of one by a plain product, which on a CPU is nearly twice as fast."""

    def __init__(self, served: layers.EinsumDense) -> None:
        super().__init__(name=f"{served.name}_alone", dtype=served.dtype_policy)
        self.served, self.built = served, True

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], self.served.bias.shape[-1]

    def call(self, values: Any) -> Any:
        kernel, bias = (keras.ops.squeeze(weight, 0) for weight in (self.served.kernel, self.served.bias))
        return self.served.activation(keras.ops.add(keras.ops.matmul(values, kernel), bias))


def _own_model(inputs: dict[str, Any], values: Any, shape: InputSpec, options: ModelOptions) -> list[Any]:
    """With one label the user's layers end in its outputs. With several, each label gets a Dense layer after them."""
    label, function = shape.labels[0], options.user_function
    if len(shape.grid) > 1:
        values = layers.Reshape(shape.grid, name="grid")(values)
    if function:
        build = function.load()
        try:
            built = build(Blueprint(inputs, values, label.task, label.outputs, ACTIVATIONS[label.task]))
            values = _output_of(built, inputs, values)
            keras.Model(inputs, values)  # Fails if the output does not come from the inputs.
        except Exception as error:
            raise function.as_config_error(error) from None
    for at, given in enumerate(options.layers):
        layer = keras_names.make(given, layers, key := f"model.layers[{at}]")
        try:
            values = layer(values)
        except Exception as error:
            raise keras_names.as_config_error(
                error, f"{key} ({type(layer).__name__}, given {list(values.shape[1:])})"
            ) from None
    if len(shape.labels) > 1:
        return _heads(layers.Flatten(name="flatten_all")(values), shape.labels)
    return [_as_outputs(values, label, "model.function" if function else "model.layers")]


def _output_of(built: Any, inputs: dict[str, Any], features: Any) -> Any:
    if isinstance(built, keras.Sequential):
        for layer in built.layers:
            features = layer(features)
        return features
    if isinstance(built, keras.Model) and (own := getattr(built, "inputs", None)):
        is_wired = all(any(tensor is given for given in inputs.values()) for tensor in own)
        return keras.tree.flatten(built.outputs if is_wired else built(features))[0]
    if isinstance(built, layers.Layer):
        return built(features)
    if not isinstance(built, keras.KerasTensor):
        raise TypeError(f"it returns {type(built).__name__}, and should return a Keras 3 model, layer or tensor")
    return built


def _last_activation(values: Any) -> str:
    """That of the last layer that does more than rearrange, drop or average its inputs."""
    last, call = producer_of(values)
    if isinstance(last, keras.Model):
        return _last_activation(last.outputs[0])
    if isinstance(last, _PASSING):
        return _last_activation(call.input_tensors[0])
    if (kind := type(last).__name__.lower()) in ("sigmoid", "softmax", "relu"):  # A layer, or one of `keras.ops`.
        return kind
    return getattr(getattr(last, "activation", None), "__name__", "linear")


def _as_outputs(values: Any, label: FittedLabel, key: str) -> Any:
    """A classifier's last layer may give probabilities or logits, and for two classes one value or two."""
    activation, size = _last_activation(values), math.prod(values.shape[1:])
    wanted = "softmax" if label.task == "binary" and size == 2 else ACTIVATIONS[label.task]
    if size not in (label.outputs, len(label.classes)) or activation not in (wanted, "linear"):
        ending = f"{{units: {label.outputs}" + (f", activation: {ACTIVATIONS[label.task]}}}" if wanted else "}")
        raise ConfigError(
            f"{key} ends in {list(values.shape[1:])} values with the activation {activation}, which does not fit "
            f"{label.feature.name!r} ({label.task}{'' if wanted else ', learned as a z-score'}). "
            f"End it with Dense: {ending}."
        )
    if len(values.shape) > 2:
        values = layers.Flatten(name="flatten_all")(values)
    if wanted and activation == "linear":
        values = layers.Activation(wanted, name="probabilities", dtype="float32")(values)
    if size != label.outputs:
        values = apply_frozen(layers.Dense(1, use_bias=False, name="second_class", dtype="float32"), values, [[0], [1]])
    return values if values.dtype == "float32" else layers.Identity(name="as_float32", dtype="float32")(values)
