"""Writes weights.csv, the matrices and the manifest of a Keras model."""

import itertools
import os
import re
import shutil
import tempfile
from typing import Any

import numpy as np

from .. import files, preprocessing
from ..errors import DataError
from .tables import ESCAPING, escaped, write_coefficients, write_preprocessing

VERSION = 1
WEIGHTS, MANIFEST = "weights.csv", "manifest.json"


def export_weights(model_folder: str, folder: str) -> int:
    """Exports the `model.keras` in `model_folder`, and returns how many numbers it has."""
    model = _load(os.path.join(model_folder, "model.keras"))
    beside = os.path.join(model_folder, "Format-Serving", "assets.extra")
    has_fitted = files.exists(os.path.join(beside, preprocessing.FILE))
    fitted = preprocessing.Preprocessing.load(beside) if has_fitted else None
    layers, tensors = [], {}
    with files.writer(os.path.join(folder, WEIGHTS)) as weights:
        weights.write(b"layer,weight,index,value\n")
        for layer in model.layers:
            layers.append(entry := _describe(layer))
            for name, values in _named_weights(layer).items():
                path = "matrices/" + re.sub(r"[^\w.-]", "_", f"{layer.name}.{name}") + ".csv"
                with files.writer(os.path.join(folder, path)) as matrix:
                    _write_tensor(values, f"{_cell(layer.name)},{_cell(name)}", weights, matrix)
                entry["weights"].append({"name": name, "shape": list(values.shape), "file": path})
                tensors[layer.name, name] = values
    manifest = {"layers": layers, "outputs": [_source(tensor) for tensor in model.outputs], "escaping": ESCAPING}
    if fitted:
        write_preprocessing(fitted, os.path.join(folder, "preprocessing.csv"))
        manifest |= {"task": fitted.label.task, "label": fitted.label.feature.name}
    manifest["self_contained"] = bool(fitted and not fitted.is_custom)
    if not manifest["self_contained"]:
        manifest["note"] = "The model's inputs come from code of your own, so these files alone cannot prepare them."
    if fitted and not fitted.is_custom and {layer for layer, _ in tensors} <= {"embedding", "output"}:
        write_coefficients(fitted, tensors, os.path.join(folder, "coefficients.csv"))
    files.write_json(os.path.join(folder, MANIFEST), VERSION, manifest)
    return sum(values.size for values in tensors.values())


def _load(path: str) -> Any:
    import keras

    if not files.exists(path):
        raise DataError(f"{path} does not exist. Have the Trainer save its Keras 3 model there.")
    with tempfile.TemporaryDirectory() as folder:  # Keras reads only local files.
        with files.reader(path) as source, open(local := os.path.join(folder, "model.keras"), "wb") as target:
            shutil.copyfileobj(source, target)
        return keras.saving.load_model(local, compile=False)


def _source(tensor: Any) -> str:
    return tensor._keras_history.operation.name


def _describe(layer: Any) -> dict[str, Any]:
    import keras

    entry = {"name": layer.name, "type": type(layer).__name__, "inputs": [], "shape": list(layer.output.shape[1:])}
    if not isinstance(layer, keras.layers.InputLayer):
        entry["inputs"] = [_source(tensor) for tensor in keras.tree.flatten(layer.input)]
    if activation := layer.get_config().get("activation"):
        entry["activation"] = activation
    return {**entry, "weights": []}


def _named_weights(layer: Any) -> dict[str, np.ndarray]:
    named: dict[str, np.ndarray] = {}
    for weight in layer.weights:
        names = itertools.chain([weight.name], (f"{weight.name}_{copy}" for copy in itertools.count(2)))
        named[next(name for name in names if name not in named)] = np.asarray(weight.numpy(), np.float32)
    return named


def _cell(text: str) -> str:
    text = escaped(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def _write_tensor(values: np.ndarray, names: str, weights: Any, matrix: Any) -> None:
    """Nine significant digits read back to the same float32, even by way of a float64."""
    rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    for index, row in zip(np.ndindex(*values.shape[:-1]), rows, strict=True):
        spelled, start = [f"{value:.9g}" for value in row.tolist()], names + "," + "".join(f"{at}:" for at in index)
        weights.write("".join(f"{start}{at},{value}\n" for at, value in enumerate(spelled)).encode())
        matrix.write((",".join(spelled) + "\n").encode())
