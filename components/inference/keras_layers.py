"""Takes the layers and the weights out of a Keras model."""

import itertools
from typing import Any

import keras
import numpy as np

from ..formats.network import NetworkDescription, Tensors
from ..system.private.keras_parts import count_calls, last_call, producer_of

_SETTINGS = (
    *("activation", "equation", "strides", "padding", "dilation_rate", "groups", "pool_size", "axis", "epsilon"),
    *("negative_slope", "max_value", "threshold", "scale", "offset", "dims", "keepdims", "axes"),
)


def layers_of(model: Any) -> tuple[NetworkDescription, Tensors]:
    entries, tensors = [], Tensors()
    for layer in model.layers if isinstance(model, keras.Sequential) else getattr(model, "operations", model.layers):
        own = {name: np.asarray(weight.numpy(), np.float32) for name, weight in named_weights(layer).items()}
        entries.append(_describe(layer, own, count_calls(layer, model)))
        tensors |= {(layer.name, name): values for name, values in own.items()}
    return NetworkDescription(name=model.name, layers=entries, outputs=_makers(model.outputs)), tensors


def named_weights(layer: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for weight in getattr(layer, "weights", ()):
        names = itertools.chain([weight.name], (f"{weight.name}_{copy}" for copy in itertools.count(2)))
        named[next(name for name in names if name not in named)] = weight
    return named


def _makers(tensors: list[Any]) -> list[str]:
    return [producer_of(tensor)[0].name for tensor in tensors]


def _describe(layer: Any, weights: dict[str, np.ndarray], calls: int) -> Any:
    try:
        config = {} if isinstance(layer, keras.Model) else layer.get_config()
    except NotImplementedError:
        config = {}
    return {
        "name": layer.name,
        "type": type(layer).__name__,
        "inputs": _makers(last_call(layer).input_tensors),
        "shape": list(last_call(layer).output_tensors[0].shape[1:]),
        **{key: config[key] for key in _SETTINGS if isinstance(config.get(key), str | int | float | tuple)},
        **({"data_format": "channels_first"} if config.get("data_format") == "channels_first" else {}),
        **({"calls": calls} if calls > 1 else {}),  # Then `inputs` are those of the last.
        "weights": [{"name": name, "shape": list(values.shape)} for name, values in weights.items()],
    }
