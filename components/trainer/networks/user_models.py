"""The models of `model.layers` and `model.function`, and what the last layer of any user's model gives."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from ...feeding.layout import InputLayout
from ...formats.preprocessing import FIRST_VALUE_ROW, UNKNOWN_ITEM_ROW, FittedLabel, numbered_name
from ...system.errors import ConfigError
from ...system.private.keras_parts import producer_of
from ..options import ModelOptions
from . import keras_names
from .parts import ACTIVATIONS, named
from .plain import dense_outputs

# These only rearrange, drop or average their inputs.
_PASSING_LAYERS = (
    *(layers.Flatten, layers.Reshape, layers.Concatenate, layers.Dropout, layers.Identity),
    *(layers.Average, layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D),
)
_PROBE_SCALES = (1, 1, 3, 3, 10, 100, 1000, 10_000)  # Of each set of random weights that a model is tried with.
_PROBED_ROWS = 16
_SUM_TOLERANCE = 0.02  # Of a row's probabilities, which may have 16 bits.


@dataclass(frozen=True)
class Blueprint:
    """What `model.function` is given."""

    inputs: dict[str, Any]  # `numbers`, `categories` and each bag's `tokens`, as Keras inputs.
    features: Any  # The numbers and the embedded categories and bags as one tensor, or a lone image in its shape.
    spec: InputLayout

    @property
    def task(self) -> str:
        """The first label's: `regression`, `binary` or `multi-class`."""
        return self.spec.labels[0].task

    @property
    def outputs(self) -> int:
        """How many outputs the first label has."""
        return self.spec.labels[0].outputs

    @property
    def activation(self) -> str | None:
        """The one that suits those outputs."""
        return ACTIVATIONS[self.task]


def build_user_model(given: Blueprint, options: ModelOptions) -> list[Any]:
    """Each label's outputs. With one label the user's layers end in them, and with several each gets a Dense layer."""
    values = given.features
    function = options.user_function
    if function:
        build = function.load()
        with function.explained_errors():
            values = _output_of(build(given), given)
            keras.Model(given.inputs, values)  # Fails if the output does not come from the inputs.
    for index, config in enumerate(options.layers):
        key = f"model.layers[{index}]"
        layer = keras_names.make(config, layers, key)
        try:
            values = layer(values)
        except Exception as error:
            place = f"{key} ({type(layer).__name__}, given {list(values.shape[1:])})"
            raise keras_names.as_config_error(error, place) from None
    label, *further_labels = given.spec.labels
    if further_labels:
        return dense_outputs(layers.Flatten(name="flatten_all")(values), given.spec.labels)
    activation = activation_of(values, given.inputs, given.spec, label)
    return [as_outputs(values, activation, label, f"model.{options.kind}")]


def _output_of(built: Any, given: Blueprint) -> Any:
    """The output tensor of whatever the user's function returned."""
    if isinstance(built, keras.KerasTensor):
        return built
    if not isinstance(built, layers.Layer):
        raise TypeError(f"it returns {type(built).__name__}, and should return a Keras 3 model, layer or tensor")
    if is_wired(built, given.inputs):
        return built.outputs[0]
    return keras.tree.flatten(applied(built, given.features))[0]


def is_wired(model: layers.Layer, inputs: dict[str, Any]) -> bool:
    """Whether it is a functional model that starts from these tensors, or from some of them."""
    starts = getattr(model, "inputs", None) or [None]
    return all(any(start is tensor for tensor in inputs.values()) for start in starts)


def applied(model: layers.Layer, values: Any) -> Any:
    """The model's outputs. A Sequential's layers are applied one by one, so that the weights list each."""
    if not isinstance(model, keras.Sequential):
        return model(values)
    for layer in model.layers:
        values = layer(values)
    return values


def activation_of(values: Any, inputs: dict[str, Any], spec: InputLayout, label: FittedLabel) -> str:
    """The name of the activation that gives a label's outputs, `values`. It is `linear` for logits and z-scores."""
    activation = _last_activation(values)
    if activation or not label.classes:
        return activation or "linear"
    # The layers do not say, as with a subclass. Only probabilities stay probabilities whatever the weights are.
    model = keras.Model(inputs, values)
    random = np.random.RandomState(0)
    rows = {name: matrix.astype(inputs[name].dtype) for name, matrix in _random_rows(spec, random).items()}
    original_weights = model.get_weights()
    outputs = [model(rows, training=False)]
    for scale in _PROBE_SCALES:
        for weight in model.weights:
            drawn = random.normal(0, scale, weight.shape)
            if weight.trainable:
                weight.assign(drawn)
            elif "float" in weight.dtype:  # It may be a variance.
                weight.assign(np.abs(drawn))
        outputs.append(model(rows, training=False))
    model.set_weights(original_weights)
    return apparent_activation(np.concatenate(outputs))


def _random_rows(spec: InputLayout, random: np.random.RandomState) -> dict[str, np.ndarray]:
    """Inputs that the model could get: each index is one of its own column's, and no token is padding."""
    rows: dict[str, np.ndarray] = {}
    if spec.numbers:
        rows["numbers"] = random.normal(size=(_PROBED_ROWS, len(spec.numbers)))
        rows["numbers"][::2] = random.uniform(size=rows["numbers"][::2].shape)  # As `min_max` scales them.
    if spec.categories:
        sizes = [FIRST_VALUE_ROW + category.size for category in spec.categories]
        first_rows = [category.first_row for category in spec.categories]
        rows["categories"] = random.randint(sizes, size=(_PROBED_ROWS, len(sizes))) + first_rows
    for index, bag in enumerate(spec.bags):
        tokens = random.randint(UNKNOWN_ITEM_ROW, len(bag.row_weights), (_PROBED_ROWS, bag.width))
        rows[numbered_name("tokens", index)] = tokens
    return rows


def apparent_activation(outputs: np.ndarray) -> str:
    """`softmax` if each row is a distribution, else `sigmoid` if all values are from 0 to 1, else `linear`."""
    outputs = outputs.reshape(len(outputs), -1).astype(np.float64)
    outputs = outputs[~np.isnan(outputs).any(axis=1)]
    if not outputs.size or (outputs < 0).any() or (outputs > 1 + _SUM_TOLERANCE).any():
        return "linear"
    if outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=_SUM_TOLERANCE):
        return "softmax"
    return "sigmoid"


def _last_activation(values: Any) -> str:
    """That of the last layer that does more than rearrange, drop or average. Empty unless it is plain to see."""
    last, call = producer_of(values)
    if not type(last).__module__.startswith("keras."):
        return ""
    if isinstance(last, keras.Model) and len(last.outputs) == 1:
        return _last_activation(last.outputs[0])
    if isinstance(last, _PASSING_LAYERS):
        activations = set(map(_last_activation, call.input_tensors))
        if len(activations) > 1:
            return ""
        return activations.pop()
    kind = type(last).__name__.lower()
    if kind in ("sigmoid", "softmax", "relu"):  # A layer, or one of `keras.ops`.
        return kind
    activation = getattr(getattr(last, "activation", None), "__name__", "")
    if activation == "linear" and not last.weights:  # It only passes its input on.
        return _last_activation(call.input_tensors[0])
    return activation


def as_outputs(values: Any, activation: str, label: FittedLabel, key: str, index: int = 0) -> Any:
    """The float32 outputs of the label at `index`. A classifier may give logits, and for two classes two values."""
    size = math.prod(values.shape[1:])
    wanted = ACTIVATIONS[label.task]
    if label.task == "binary" and size == 2:
        wanted = "softmax"
    if size not in (label.outputs, len(label.classes)) or activation not in (wanted, "linear"):
        task = f"{label.task}, learned as a z-score"
        if label.power:
            task = f"{label.task}, learned as a logarithm"
        ending = f"units: {label.outputs}"
        if wanted:
            task = label.task
            ending += f", activation: {ACTIVATIONS[label.task]}"
        raise ConfigError(
            f"{key} ends in {list(values.shape[1:])} values with the activation {activation}, which does not fit "
            f"{label.feature.name!r} ({task}). End it with Dense: {{{ending}}}."
        )
    if len(values.shape) != 2:
        values = layers.Flatten(name=numbered_name("flatten_all", index))(values)
    if wanted and activation == "linear":
        values = layers.Activation(wanted, name=numbered_name("probabilities", index), dtype="float32")(values)
    if size != label.outputs:
        values = named(numbered_name("second_class", index), ops.take(values, np.array([1], np.int32), 1))
    if values.dtype != "float32":
        values = layers.Identity(name=numbered_name("as_float32", index), dtype="float32")(values)
    return values
