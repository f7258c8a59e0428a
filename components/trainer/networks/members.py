"""The ensemble whose members share no weight, so that each can leave out other rows and be scored on them."""

import math
from typing import Any

import keras
from keras import layers, ops

from ...formats.preprocessing import FittedLabel, numbered_name
from ...metrics.baseline import baseline_outputs
from ..design import Hyperparameters, InputSpec
from ..options import ModelOptions
from .parts import ACTIVATIONS, member_layer, soft_steps

_HASTE = 6.0
_EMBEDDING_PENALTY = 3.0  # Rare categories would otherwise be learned by heart before the other columns are at all.


def own_members(
    numbers: Any, cells: Any, shape: InputSpec, options: ModelOptions, design: Hyperparameters
) -> tuple[list[Any], list[Any]]:
    """Returns each label's outputs by member twice, from the same weights: as they are served, and as they train."""
    count, parts, given, binned = design.members, [], {}, None
    if numbers is not None:
        given["numbers"] = numbers
        parts.append(layers.RepeatVector(count, name="member_numbers")(numbers))
    if design.bins:
        first = keras.initializers.RandomNormal(0, design.binned_spread / math.sqrt(design.bins))
        binned = layers.EinsumDense(
            "bnk,mndk->bmnd", (count, shape.numbers, design.binned_size), kernel_initializer=first, name="member_binned"
        )
        given["steps"] = soft_steps(numbers, design.bins)
        parts.append(layers.Reshape((count, -1), name="member_flatten_binned")(binned(given["steps"])))
    if cells is not None:
        penalty, size = keras.regularizers.L2(_EMBEDDING_PENALTY / design.rows / count), options.embedding_size
        embedded = layers.Embedding(design.embedding_rows, count * size, "zeros", penalty, name="member_embedding")(
            cells
        )
        given["embedded"] = layers.Reshape((cells.shape[1], count, size), name="member_split")(embedded)
        by_member = layers.Permute((2, 1, 3), name="member_categories")(given["embedded"])
        parts.append(layers.Reshape((count, -1), name="member_flatten_categories")(by_member))
    values = layers.Concatenate(name="member_features")(parts) if parts[1:] else parts[0]
    # A factor for each input, which a useless column soon loses. The layer before it makes it learn the faster.
    first = keras.initializers.Constant(1 / _HASTE)
    scales = layers.EinsumDense("bmi,mi->bmi", values.shape[1:], kernel_initializer=first, name="member_scales")
    values, hidden, heads = scales(layers.Rescaling(_HASTE, name="member_haste")(values)), [], []
    for number, units in enumerate(design.hidden, 1):
        hidden.append(member_layer(values, units, options.activation, f"hidden_{number}", options, design))
        values = hidden[-1](values)
    for at, label in enumerate(shape.labels):
        heads.append(
            member_layer(
                values, label.outputs, ACTIVATIONS[label.task], numbered_name("output", at), options, design, True
            )
        )
    served = [head(values) for head in heads]
    for head, label in zip(heads, shape.labels, strict=True):
        head.bias.assign(ops.broadcast_to(_first_bias(label), head.bias.shape))
    return served, _ByMember(binned, scales, hidden, heads, design)(given)


def _first_bias(label: FittedLabel) -> Any:
    """A rare class would otherwise take the first epochs just to become rare."""
    shares = [min(max(share, 1e-6), 1 - 1e-6) for share in baseline_outputs([label])]
    logits = [math.log(share / (1 - share) if label.task == "binary" else share) for share in shares]
    return ops.convert_to_tensor(logits if label.classes else [0.0] * label.outputs, "float32")


class _ByMember(layers.Layer):
    """Computes with the rows on the last axis, where each layer is one plain product. On a CPU that is far faster."""

    def __init__(self, binned: Any, scales: Any, hidden: list[Any], heads: list[Any], design: Hyperparameters) -> None:
        super().__init__(name="members", autocast=False)
        self.binned, self.scales, self.hidden, self.heads, self._design = binned, scales, hidden, heads, design
        self.seeds, self.built = keras.random.SeedGenerator(), True

    def compute_output_spec(self, given: dict[str, Any], training: bool = False) -> list[Any]:
        return [keras.KerasTensor((None, *head.bias.shape), "float32") for head in self.heads]

    def _binned_values(self, steps: Any) -> Any:
        """From the shape (numbers, bins, rows) to (members, numbers, values, rows).

        The members are folded into the kernel's rows, so that the product broadcasts nothing. With one number, the
        gradient of a broadcast product corrupts the heap under oneDNN in TensorFlow 2.16.
        """
        members, numbers, values, bins = self.binned.kernel.shape
        kernel = ops.transpose(ops.cast(self.binned.kernel, self.compute_dtype), (1, 0, 2, 3))
        product = ops.matmul(ops.reshape(kernel, (numbers, members * values, bins)), steps)
        return ops.transpose(ops.reshape(product, (numbers, members, values, -1)), (1, 0, 2, 3))

    def _columns(self, given: dict[str, Any], training: bool) -> Any:
        """The first layer's inputs, with the shape (members, inputs, rows). Dropout hides whole columns."""
        count, rate = self._design.members, self._design.input_dropout * training
        groups = []
        if "numbers" in given:
            numbers = ops.transpose(ops.cast(given["numbers"], self.compute_dtype))
            groups.append([ops.repeat(numbers[None, :, None], count, axis=0)])
        if self.binned:
            steps = ops.transpose(ops.cast(given["steps"], self.compute_dtype), (1, 2, 0))
            groups[0].append(self._binned_values(steps))
        if "embedded" in given:
            groups.append([ops.transpose(given["embedded"], (2, 1, 3, 0))])
        parts = []
        for group in groups:
            ones = ops.ones((count, group[0].shape[1], 1, ops.shape(group[0])[3]), self.compute_dtype)
            kept = keras.random.dropout(ones, rate, seed=self.seeds) if rate else None
            parts += [
                ops.reshape(part if kept is None else part * kept, (count, part.shape[1] * part.shape[2], -1))
                for part in group
            ]
        return ops.concatenate(parts, axis=1) * ops.cast(self.scales.kernel * _HASTE, self.compute_dtype)[:, :, None]

    def call(self, given: dict[str, Any], training: bool = False) -> list[Any]:
        def product(layer: Any, values: Any) -> Any:
            kernel, bias = (ops.cast(weight, layer.compute_dtype) for weight in (layer.kernel, layer.bias))
            return (
                ops.matmul(ops.transpose(kernel, (0, 2, 1)), ops.cast(values, layer.compute_dtype)) + bias[:, :, None]
            )

        values = self._columns(given, training)
        for layer in self.hidden:
            values = layer.activation(product(layer, values))
            if training and self._design.dropout:
                values = keras.random.dropout(values, self._design.dropout, seed=self.seeds)
        return [head.activation(ops.transpose(product(head, values), (2, 0, 1))) for head in self.heads]
