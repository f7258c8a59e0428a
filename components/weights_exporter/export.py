"""Writes weights.csv, the matrices and the manifest of a Keras model."""

import dataclasses
import os
import re
import shutil
import tempfile
from typing import Any

import numpy as np

from .. import files, network, preprocessing
from ..earlier import MANIFEST, MANIFEST_VERSION, WEIGHTS
from ..errors import DataError
from .tables import ESCAPING, escaped, write_coefficients, write_preprocessing


def export_weights(model_folder: str, folder: str) -> int:
    """Exports the model in `model_folder`, and returns how many numbers it has."""
    model = _load(model_folder)
    beside = os.path.join(model_folder, "Format-Serving", "assets.extra")
    has_fitted = files.exists(os.path.join(beside, preprocessing.FILE))
    fitted = preprocessing.Preprocessing.load(beside) if has_fitted else None
    with files.writer(os.path.join(folder, WEIGHTS)) as weights:
        weights.write(b"layer,weight,index,value\n")
        for layer in model.layers:
            for weight in layer["weights"]:
                names = layer["name"], weight["name"]
                weight["file"] = "matrices/" + re.sub(r"[^\w.-]", "_", ".".join(names)) + ".csv"
                with files.writer(os.path.join(folder, weight["file"])) as matrix:
                    _write_tensor(model.tensors[names], ",".join(map(_cell, names)), weights, matrix)
    manifest: dict[str, Any] = {"layers": model.layers, "outputs": model.outputs, "escaping": ESCAPING}
    manifest["self_contained"] = bool(fitted and not fitted.is_custom)
    if not manifest["self_contained"]:
        manifest["note"] = "The model's inputs come from code of your own, so these files alone cannot prepare them."
    if fitted:
        write_preprocessing(fitted, os.path.join(folder, "preprocessing.csv"))
        labels = [{"name": one.feature.name, "task": one.task, "outputs": one.outputs} for one in fitted.labels]
        manifest |= {"task": fitted.label.task, "label": fitted.label.feature.name, "labels": labels}
        manifest["preprocessing"] = dataclasses.asdict(dataclasses.replace(fitted, spellings=[]))
        if not fitted.is_custom and model.name == "linear":
            write_coefficients(fitted, model.tensors, os.path.join(folder, "coefficients.csv"))
    files.write_json(os.path.join(folder, MANIFEST), MANIFEST_VERSION, manifest)
    return sum(values.size for values in model.tensors.values())


def _load(folder: str) -> network.Layers:
    """Rowmill's Trainer leaves the layers as plain data. Any other must leave a `model.keras`."""
    if files.exists(os.path.join(folder, network.FILE)):
        return network.Layers.load(folder)
    import keras

    if not files.exists(path := os.path.join(folder, "model.keras")):
        raise DataError(f"{path} does not exist. Have the Trainer save its Keras 3 model there.")
    with tempfile.TemporaryDirectory() as scratch:  # Keras reads only local files.
        with files.reader(path) as source, open(local := os.path.join(scratch, "model.keras"), "wb") as target:
            shutil.copyfileobj(source, target)
        return network.Layers.of(keras.saving.load_model(local, compile=False))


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
