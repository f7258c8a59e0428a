"""A Keras model's layers and weights as plain data, which can be read without Keras or a user's own layer classes."""

import math
import os

import numpy as np
from pydantic import ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict

from ..storage import files
from .document import Document

Tensors = dict[tuple[str, str], np.ndarray]  # By layer and weight, in the model's order.
CONSTANT = "constant"  # The name under which an operation's fixed argument is listed among the weights.
_VALUES_FILE = "weights.float32"  # Every tensor's numbers, little-endian, in the order of the layers' weights.


class LayerWeight(TypedDict):
    """One tensor of a layer."""

    name: str
    shape: list[int]
    file: NotRequired[str]  # In exported weights, the path of its CSV matrix.


@with_config(ConfigDict(extra="allow"))
class LayerDescription(TypedDict):
    """One layer. Further keys are the arguments that change what it computes, such as `activation`."""

    name: str
    type: str  # Its class's name.
    # A layer that is no node of a graph, such as one inside a subclassed model, lacks the next two.
    inputs: NotRequired[list[str]]  # The names of the layers that feed it.
    # Of its output. The rows' dimension is left out if it is the first, and is else None.
    shape: NotRequired[list[int | None]]
    weights: list[LayerWeight]


class NetworkDescription(Document):
    """A model's graph of layers."""

    FILE = "network.json"

    name: str  # The model's.
    layers: list[LayerDescription]
    outputs: list[str]  # The names of the output layers.

    def save_with(self, tensors: Tensors, folder: str) -> None:
        """Writes this description, and beside it the `tensors`, which must be in its order."""
        self.save(folder)
        content = b"".join(tensor.astype("<f4").tobytes() for tensor in tensors.values())
        files.write(os.path.join(folder, _VALUES_FILE), content)

    def tensors_in(self, folder: str) -> Tensors:
        """The read-only float32 tensors that `save_with` wrote to `folder`."""
        remaining = np.frombuffer(files.read(os.path.join(folder, _VALUES_FILE)), "<f4")
        tensors = {}
        for layer in self.layers:
            for weight in layer["weights"]:
                values, remaining = np.split(remaining, [math.prod(weight["shape"])])
                tensors[layer["name"], weight["name"]] = values.reshape(weight["shape"])
        return tensors
