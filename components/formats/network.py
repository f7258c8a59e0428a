"""A Keras model's layers and weights as plain data, which can be read without Keras or a user's own layer classes."""

import math
import os

import numpy as np
from pydantic import ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict

from ..storage import files
from .document import Document

Tensors = dict[tuple[str, str], np.ndarray]  # By layer and weight, in the model's order.
_VALUES = "weights.float32"


class LayerWeight(TypedDict):
    name: str
    shape: list[int]
    file: NotRequired[str]  # Among exported weights, that of its matrix.


@with_config(ConfigDict(extra="allow"))
class LayerDescription(TypedDict):
    """Further keys are the arguments that change what it computes, such as `activation`."""

    name: str
    type: str
    inputs: list[str]
    shape: list[int | None]
    weights: list[LayerWeight]


class NetworkDescription(Document):
    FILE = "network.json"

    name: str
    layers: list[LayerDescription]
    outputs: list[str]

    def save_with(self, tensors: Tensors, folder: str) -> None:
        self.save(folder)
        files.write(os.path.join(folder, _VALUES), b"".join(one.astype("<f4").tobytes() for one in tensors.values()))

    def tensors_in(self, folder: str) -> Tensors:
        tensors, values = {}, np.frombuffer(files.read(os.path.join(folder, _VALUES)), "<f4")
        for layer in self.layers:
            for weight in layer["weights"]:
                own, values = np.split(values, [math.prod(weight["shape"])])
                tensors[layer["name"], weight["name"]] = own.reshape(weight["shape"])
        return tensors
