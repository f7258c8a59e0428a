"""The default network: small MLPs side by side, each with its own embedding of every column.

The members share no weight, so that each can leave out other rows and be scored on them. Their tensors have the shape
(members, rows, values), in which each layer is one matrix product with nothing to transpose.
"""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from ...formats.preprocessing import FittedLabel, numbered_name
from ...metrics.scores import baseline_logits
from ..input_spec import InputSpec
from ..options import ModelOptions
from ..presets import Hyperparameters
from ..residual_offset import ResidualOffset
from .bins import Bins
from .parts import BIAS, activated, concatenated, named, offset_line, penalty_of, pooled_bag

# Each step draws so many patterns of hidden columns, which its rows take in turn. A prime lines up with no batch.
_DROPOUT_PATTERNS = 509


class Embedded(NamedTuple):
    """Some of the first layer's inputs."""

    values: Any  # With the shape (members, rows, values).
    columns: list[str]  # For each of the values, the table's column that it comes from.


class ColumnDropout(layers.Layer):
    """In training, hides whole columns from each member: a number with its flag, its bins and its categories."""

    def __init__(self, rate: float, columns: list[str]) -> None:
        super().__init__(name="column_dropout")
        names, self._indexes = np.unique(columns, return_inverse=True)
        self._count = len(names)
        self._rate = rate
        self.seeds = keras.random.SeedGenerator()

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def call(self, values: Any, training: bool = False) -> Any:
        if not (training and self._rate):
            return values
        draws = keras.random.uniform((self._count, _DROPOUT_PATTERNS), seed=self.seeds)
        kept = ops.cast(draws >= self._rate, values.dtype) / (1 - self._rate)
        patterns = ops.transpose(ops.take(kept, self._indexes, axis=0))
        members = values.shape[0]
        turns = ops.arange(members * ops.shape(values)[1], dtype="int32") % _DROPOUT_PATTERNS
        return values * ops.take(patterns, ops.reshape(turns, (members, -1)), axis=0)


def build_ensemble(
    inputs: dict[str, Any],
    spec: InputSpec,
    options: ModelOptions,
    sizes: Hyperparameters,
    bins: Bins | None,
    offset: ResidualOffset | None,
) -> tuple[list[Any], list[Any]]:
    """Each label's outputs as served, shaped (rows, outputs), and as they train, shaped (rows, members, outputs)."""
    embedded = []
    if spec.numbers:
        embedded += _embed_numbers(inputs["numbers"], spec, sizes, bins)
    if spec.categories:
        embedded += _embed_categories(inputs["categories"], spec, sizes)
    embedded += [_embed_bag(inputs, index, spec, sizes) for index in range(len(spec.bags))]
    features = concatenated("member_features", [part.values for part in embedded])

    hidden = []
    width = features.shape[-1]
    for number, units in enumerate(sizes.hidden, 1):
        hidden.append(_member_layer(f"member_hidden_{number}", width, units, options))
        if sizes.dropout:
            hidden.append(layers.Dropout(sizes.dropout, name=f"member_dropout_{number}"))
        width = units
    heads = []
    for index, label in enumerate(spec.labels):
        name = numbered_name("member_output", index)
        heads.append(_member_layer(name, width, label.outputs, options, label))

    def outputs_by_member(values: Any) -> list[Any]:
        for layer in hidden:
            values = layer(values)
        outputs = []
        for index, (label, head) in enumerate(zip(spec.labels, heads, strict=True)):
            logits = head(values)
            if offset:
                logits = named("member_with_offset", ops.add(logits, offset_line("offset", inputs["numbers"], offset)))
            logits = named(numbered_name("member_logits", index), ops.transpose(logits, (1, 0, 2)))
            outputs.append(activated(numbered_name("member_probabilities", index), logits, label))
        return outputs

    columns = [column for part in embedded for column in part.columns]
    trained = outputs_by_member(ColumnDropout(sizes.column_dropout, columns)(features))
    served = []
    for index, outputs in enumerate(outputs_by_member(features)):
        served.append(layers.GlobalAveragePooling1D(name=numbered_name("mean", index), dtype="float32")(outputs))
    return served, trained


def _embed_numbers(numbers: Any, spec: InputSpec, sizes: Hyperparameters, bins: Bins | None) -> list[Embedded]:
    """The numbers themselves, which also reach beyond the last bin, and a piecewise-linear embedding of each."""
    columns = [f"{number.feature}[{number.element}]" for number in spec.numbers]
    copies = layers.RepeatVector(sizes.members, name="number_copies")(numbers)
    embedded = [Embedded(named("member_numbers", ops.transpose(copies, (1, 0, 2))), columns)]
    if not bins:
        return embedded

    # With the rows last, each operation runs along them, which is four times as fast as along a few bins.
    bin_count = bins.columns.shape[1]
    values = named("bin_columns", ops.take(named("number_columns", ops.transpose(numbers, (1, 0))), bins.columns, 0))
    values = named("bin_slopes", ops.multiply(values, bins.slopes))
    values = named("bin_offsets", ops.add(values, bins.offsets))
    values = named("bins", ops.clip(values, 0.0, 1.0))
    embedding = layers.EinsumDense(
        "nkb,nke->nbe",
        output_shape=(None, sizes.members * sizes.binned_size),
        kernel_initializer=keras.initializers.RandomNormal(0, 1 / math.sqrt(bin_count)),
        name="bin_embedding",
    )
    binned = _by_member("binned", embedding(values), sizes.members)
    binned_columns = [columns[index] for index in bins.columns[:, 0].repeat(sizes.binned_size)]
    return [*embedded, Embedded(binned, binned_columns)]


def _embed_categories(categories: Any, spec: InputSpec, sizes: Hyperparameters) -> list[Embedded]:
    """An embedding of each category, and the products of every two of them, added up as in a factorization machine."""
    size = sizes.embedding_size
    # A row that training never touches, such as that of unknown values, stays at zero and so says nothing.
    embedding = layers.Embedding(spec.embedding_rows, sizes.members * size, "zeros", name="category_embedding")
    values = embedding(named("category_columns", ops.transpose(categories, (1, 0))))
    names = [f"{category.feature}[{category.element}]" for category in spec.categories]
    columns = [name for name in [*names, *map(str, spec.crosses)] for _ in range(size)]
    embedded = [Embedded(_by_member("categories", values, sizes.members), columns)]
    if len(spec.categories) == 1:
        return embedded
    square_of_sum = named("square_of_sum", ops.square(named("category_sum", ops.sum(values, 0, keepdims=True))))
    sum_of_squares = named("sum_of_squares", ops.sum(named("squares", ops.square(values)), 0, keepdims=True))
    products = named("products", ops.subtract(square_of_sum, sum_of_squares))
    return [*embedded, Embedded(_by_member("products", products, sizes.members), [""] * size)]


def _embed_bag(inputs: dict[str, Any], index: int, spec: InputSpec, sizes: Hyperparameters) -> Embedded:
    name = numbered_name("tokens", index)
    width = sizes.members * sizes.pooled_size
    pooled = pooled_bag(inputs[name], index, spec.bags[index], width)
    values = named(f"{name}_column", ops.reshape(pooled, (1, -1, width)))
    return Embedded(_by_member(name, values, sizes.members), [name] * sizes.pooled_size)


def _by_member(name: str, values: Any, members: int) -> Any:
    """From the shape (columns, rows, members × size) to (members, rows, columns × size)."""
    columns, _, width = values.shape
    size = width // members
    values = named(f"{name}_split", ops.reshape(values, (columns, -1, members, size)))
    values = named(f"{name}_by_member", ops.transpose(values, (2, 1, 0, 3)))
    return named(f"member_{name}", ops.reshape(values, (members, -1, columns * size)))


def _member_layer(name: str, inputs: int, units: int, options: ModelOptions, label: FittedLabel | None = None) -> Any:
    """A Dense layer for each member. A `label`'s output layer is float32, and starts near the baseline."""
    squared_limit = 3 / inputs  # A uniform distribution's variance is a third of its limit's square.
    activation: str | None = options.activation
    bias: Any = BIAS
    dtype = None
    if label:
        squared_limit /= 10
        activation = None
        bias = baseline_logits(label).tolist()
        dtype = "float32"
    limit = math.sqrt(squared_limit)
    return layers.EinsumDense(
        "mbi,mio->mbo",
        output_shape=(None, units),
        activation=activation,
        bias_axes="mo",
        kernel_initializer=keras.initializers.RandomUniform(-limit, limit),
        bias_initializer=keras.initializers.Constant(bias),
        kernel_regularizer=penalty_of(options),
        name=name,
        dtype=dtype,
    )
