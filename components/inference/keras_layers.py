"""Takes the layers and the weights out of a Keras model."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np

from ..formats.network import CONSTANT, LayerDescription, NetworkDescription, Tensors
from ..system.private.keras_parts import count_calls, last_call, producer_of, sublayers

# The keys of a layer's config that its description keeps, as a program needs them to compute the layer.
_SETTINGS = (
    *("activation", "equation", "strides", "padding", "dilation_rate", "groups", "pool_size", "axis", "epsilon"),
    *("negative_slope", "max_value", "threshold", "scale", "offset", "dims", "keepdims", "axes"),
    *("x_min", "x_max"),
)


def layers_of(model: Any, by_path: bool = False) -> tuple[NetworkDescription, Tensors]:
    """A Keras model's layers and operations in order, and their float32 weights by layer name and weight name.

    A layer has the weights of all layers inside it. With `by_path` those layers follow it, as in `nested_layers_of`.
    """
    layers = model.layers
    if not isinstance(model, keras.Sequential):
        layers = getattr(model, "operations", layers)
    descriptions = []
    tensors = Tensors()
    for layer in layers:
        parts = [(layer.name, layer, named_weights(layer))]
        if by_path and isinstance(layer, keras.Layer):
            parts = list(_walk([layer], "", set()))
        for path, part, variables in parts:
            weights = {name: np.asarray(variable.numpy(), np.float32) for name, variable in variables.items()}
            if not isinstance(part, keras.Layer):
                weights |= _constant_of(part)
            place = {}
            if part is layer:
                place = _place_in_graph(layer, model)
            descriptions.append(_describe(path, part, place, weights))
            tensors |= {(path, name): values for name, values in weights.items()}
    return NetworkDescription(name=model.name, layers=descriptions, outputs=_producer_names(model.outputs)), tensors


def nested_layers_of(model: Any) -> tuple[list[LayerDescription], Tensors]:
    """Every layer inside any model, and each of its weights once, in their own dtypes. No graph is needed.

    A layer's name is its path, such as `encoder/dense`. Weights of the model itself come first, under its name.
    Raises `TypeError` for a layer with a variable that Keras does not count among the weights.
    """
    descriptions = []
    tensors = Tensors()
    seen = {id(model)}
    own_variables = _own_variables(model, seen)
    parts = list(_walk(sublayers(model), "", seen))
    own_name = model.name
    while any(path == own_name for path, _, _ in parts):
        own_name += "~"
    for path, layer, variables in [(own_name, model, own_variables), *parts]:
        _check_tracked(path, layer)
        weights = {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
        descriptions.append(_describe(path, layer, {}, weights))
        tensors |= {(path, name): values for name, values in weights.items()}
    return descriptions, tensors


def named_weights(layer: Any) -> dict[str, Any]:
    """A layer's variables in order, by name. One whose name is taken gets a number: `kernel`, `kernel_2`."""
    return _named(getattr(layer, "weights", ()), "_")


def _named(items: Iterable[Any], separator: str) -> dict[str, Any]:
    """Layers or variables by name. A name that is taken gets a number after the separator."""
    named: dict[str, Any] = {}
    for item in items:
        name = item.name
        number = 1
        while name in named:
            number += 1
            name = f"{item.name}{separator}{number}"
        named[name] = item
    return named


def _walk(layers: list[Any], prefix: str, seen: set[int]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The path and the own variables of each layer, and then of those inside it. What is shared comes only once."""
    # Keras's own names end in `_2`, so a repeated name must not.
    for name, layer in _named(layers, "~").items():
        if id(layer) not in seen:
            seen.add(id(layer))
            yield prefix + name, layer, _own_variables(layer, seen)
            yield from _walk(sublayers(layer), f"{prefix}{name}/", seen)


def _own_variables(layer: Any, seen: set[int]) -> dict[str, Any]:
    """By name, the layer's weights that are neither in a layer inside it nor `seen`. It adds them to `seen`."""
    inner = {id(variable) for sublayer in sublayers(layer) for variable in sublayer.weights}
    variables = [variable for variable in layer.weights if id(variable) not in inner and id(variable) not in seen]
    seen.update(map(id, variables))
    return _named(variables, "_")


def _check_tracked(path: str, layer: Any) -> None:
    for attribute, value in vars(layer).items():
        items = [value]
        if isinstance(value, dict):
            items = list(value.values())
        elif isinstance(value, list | tuple):
            items = list(value)
        if any(map(_is_bare_variable, items)):
            raise TypeError(
                f"{path}.{attribute} is a tf.Variable, and so no weight in Keras 3. Make it with add_weight"
            )


def _is_bare_variable(value: Any) -> bool:
    """Whether it is a trainable variable of the backend's, and not of Keras's."""
    if isinstance(value, keras.Variable) or not keras.ops.is_tensor(value):
        return False
    return bool(getattr(value, "trainable", False))


def _constant_of(operation: Any) -> dict[str, np.ndarray]:
    """The array that an operation takes as its second argument, if it takes one."""
    arguments = last_call(operation).arguments.args
    if len(arguments) < 2 or not isinstance(arguments[1], np.ndarray):
        return {}
    return {CONSTANT: arguments[1].astype(np.float32)}


def _producer_names(tensors: list[Any]) -> list[str]:
    return [producer_of(tensor)[0].name for tensor in tensors]


def _config(layer: Any) -> dict[str, Any]:
    if isinstance(layer, keras.Model):
        return {}
    try:
        return layer.get_config()
    except NotImplementedError:
        return {}


def _place_in_graph(layer: Any, model: Any) -> dict[str, Any]:
    """What feeds a layer, and its output's shape. For a layer that is called several times, those of the last call."""
    call = last_call(layer)
    shape = list(call.output_tensors[0].shape)
    if shape[:1] == [None]:
        shape = shape[1:]
    place = {"inputs": _producer_names(call.input_tensors), "shape": shape}
    calls = count_calls(layer, model)
    if calls > 1:
        return place | {"calls": calls}
    return place


def _describe(path: str, layer: Any, place: dict[str, Any], weights: dict[str, np.ndarray]) -> Any:
    """A `LayerDescription`."""
    description = {"name": path, "type": type(layer).__name__, **place}
    config = _config(layer)
    for key in _SETTINGS:
        if isinstance(config.get(key), str | int | float | tuple | list):
            description[key] = config[key]
    if config.get("data_format") == "channels_first":
        description["data_format"] = "channels_first"
    description["weights"] = [{"name": name, "shape": list(values.shape)} for name, values in weights.items()]
    return description
