"""A Keras model's layers and weights as plain data, which can be read without Keras or a user's own layer classes."""

import itertools
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import files

VERSION = 1
FILE, VALUES = "network.json", "weights.float32"
# The arguments that change what a layer computes.
_SETTINGS = (
    *("activation", "equation", "strides", "padding", "dilation_rate", "groups", "pool_size", "axis", "epsilon"),
    *("negative_slope", "max_value", "threshold", "scale", "offset", "dims", "keepdims"),
)


@dataclass(frozen=True)
class Layers:
    name: str
    layers: list[dict[str, Any]]
    outputs: list[str]
    tensors: dict[tuple[str, str], np.ndarray]  # By layer and weight, in the model's order.

    @classmethod
    def of(cls, model: Any) -> "Layers":
        import keras

        entries, tensors = [], dict[tuple[str, str], np.ndarray]()
        for layer in (
            model.layers if isinstance(model, keras.Sequential) else getattr(model, "operations", model.layers)
        ):
            own = {name: np.asarray(weight.numpy(), np.float32) for name, weight in named_weights(layer).items()}
            entries.append(
                _describe(layer) | {"weights": [{"name": name, "shape": list(own[name].shape)} for name in own]}
            )
            tensors |= {(layer.name, name): values for name, values in own.items()}
        return cls(model.name, entries, [_source(tensor) for tensor in model.outputs], tensors)

    def save(self, folder: str) -> None:
        files.write_json(
            os.path.join(folder, FILE), VERSION, {"name": self.name, "layers": self.layers, "outputs": self.outputs}
        )
        files.write(
            os.path.join(folder, VALUES), b"".join(one.astype("<f4").tobytes() for one in self.tensors.values())
        )

    @classmethod
    def load(cls, folder: str) -> "Layers":
        stored, tensors = files.read_json(os.path.join(folder, FILE), VERSION), {}
        values = np.frombuffer(files.read(os.path.join(folder, VALUES)), "<f4")
        for layer in stored["layers"]:
            for weight in layer["weights"]:
                own, values = np.split(values, [math.prod(weight["shape"])])
                tensors[layer["name"], weight["name"]] = own.reshape(weight["shape"])
        return cls(stored["name"], stored["layers"], stored["outputs"], tensors)


def named_weights(layer: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for weight in getattr(layer, "weights", ()):
        names = itertools.chain([weight.name], (f"{weight.name}_{copy}" for copy in itertools.count(2)))
        named[next(name for name in names if name not in named)] = weight
    return named


def _source(tensor: Any) -> str:
    return tensor._keras_history.operation.name


def _describe(layer: Any) -> dict[str, Any]:
    import keras

    node = layer._inbound_nodes[-1]  # A layer taken out of a Sequential has an earlier one there.
    entry = {
        "name": layer.name,
        "type": type(layer).__name__,
        "inputs": [_source(tensor) for tensor in node.input_tensors],
        "shape": list(node.output_tensors[0].shape[1:]),
    }
    try:
        config = {} if isinstance(layer, keras.Model) else layer.get_config()
    except NotImplementedError:
        config = {}
    return entry | {key: config[key] for key in _SETTINGS if isinstance(config.get(key), str | int | float | tuple)}
