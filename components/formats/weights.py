"""The exported weights: weights.csv, a matrix for each tensor, and manifest.json. docs/weights.md describes them."""

import io
import os
import re

import numpy as np
from pydantic import JsonValue
from typing_extensions import TypedDict

from ..storage import files
from ..system.errors import ConfigError
from .document import Document
from .network import LayerDescription, Tensors
from .preprocessing import Preprocessing
from .spreadsheet import ESCAPED_PREFIXES, csv_line, escape_formula

WEIGHTS_FILE, WEIGHTS_HEADER = "weights.csv", b"layer,weight,index,value"
_ROW = np.dtype([("layer", object), ("weight", object), ("index", object), ("value", np.float64)])
_UNDO = "Remove one leading ' from any cell that starts with one. Numbers are never escaped."


class LabelOutputs(TypedDict):
    name: str
    task: str
    outputs: int


class WeightsManifest(Document):
    """The fields from `task` on are left out for a model that Rowmill's Trainer did not make."""

    FILE = "manifest.json"
    VERSION = 4
    OMITTED_IF_NONE = ("note", "task", "label", "labels", "preprocessing", "learned_from_eval")

    layers: list[LayerDescription]
    outputs: list[str]
    escaping: JsonValue = {"prefix": "'", "before": list(ESCAPED_PREFIXES), "undo": _UNDO}
    self_contained: bool
    note: str | None = None
    task: str | None = None
    label: str | None = None
    labels: list[LabelOutputs] | None = None
    preprocessing: Preprocessing | None = None
    learned_from_eval: bool | None = None  # In folds.


def write_weights(layers: list[LayerDescription], tensors: Tensors, folder: str) -> None:
    """Gives each weight of `layers` its `file`. Nine digits read back to the same float32, even by way of a float64."""
    with files.writer(os.path.join(folder, WEIGHTS_FILE)) as table:
        table.write(WEIGHTS_HEADER + b"\n")
        for name, weight in ((layer["name"], own) for layer in layers for own in layer["weights"]):
            names = name, weight["name"]
            values, lead = np.atleast_1d(tensors[names]), csv_line(map(escape_formula, names))
            weight["file"] = "matrices/" + re.sub(r"[^\w.-]", "_", ".".join(names)) + ".csv"
            with files.writer(os.path.join(folder, weight["file"])) as matrix:
                for index in np.ndindex(*values.shape[:-1]):
                    spelled = [f"{value:.9g}" for value in values[index].tolist()]
                    start = lead + "," + "".join(f"{at}:" for at in index)
                    table.write("".join(f"{start}{at},{value}\n" for at, value in enumerate(spelled)).encode())
                    matrix.write((",".join(spelled) + "\n").encode())


def weights_file(given: str) -> str:
    """`given`, or the weights.csv in that folder."""
    return inside if files.exists(inside := os.path.join(given, WEIGHTS_FILE)) else given


def read_weight_rows(path: str) -> np.ndarray:
    """A record for each number, with the fields `layer`, `weight`, `index` and `value`. Raises `ValueError`."""
    with io.TextIOWrapper(files.reader(path), "utf-8-sig") as file:
        header = [name.strip('"') for name in file.readline().strip().split(",")]
        places = [header.index(name) for name in _ROW.names or ()]
        rows = np.loadtxt(file, _ROW, comments=None, delimiter=",", quotechar='"', usecols=places, ndmin=1)
    for column in ("layer", "weight"):
        rows[column] = [name.removeprefix("'") for name in rows[column]]
    return rows


def read_tensors(path: str) -> Tensors:
    """The rows may be in any order, and none may be missing. Raises `ValueError`."""
    rows, tensors = read_weight_rows(path), Tensors()
    for layer, weight in dict.fromkeys(zip(rows["layer"], rows["weight"], strict=True)):
        own = rows[(rows["layer"] == layer) & (rows["weight"] == weight)]
        places = np.loadtxt(own["index"], np.int64, delimiter=":", ndmin=2)
        if np.prod(shape := places.max(axis=0) + 1) != len(own):
            raise ValueError(f"{layer}.{weight} has {len(own):,} rows for the shape {shape.tolist()}")
        values = tensors[layer, weight] = np.full(shape, np.nan, np.float32)
        values[tuple(places.T)] = own["value"]
        if not np.isfinite(values).all():
            raise ValueError(f"{layer}.{weight} lacks a number")
    return tensors


class WarmStartWeights:
    """The weights that `train.start_from` names."""

    def __init__(self, given: str) -> None:
        self.path = weights_file(given)
        self._folder = os.path.dirname(self.path)
        if not files.is_file(self.path):
            raise ConfigError(f"train.start_from: there is no {given}. Give an exported weights.csv, or a run.")

    def hashes(self) -> list[str]:
        paths = self.path, os.path.join(self._folder, WeightsManifest.FILE)
        return [files.sha256(path) for path in paths if files.exists(path)]

    def _manifest(self) -> WeightsManifest | None:
        try:
            return WeightsManifest.load(self._folder) if WeightsManifest.is_in(self._folder) else None
        except (ValueError, AttributeError, TypeError):
            path = os.path.join(self._folder, WeightsManifest.FILE)
            raise ConfigError(
                f"train.start_from: {path} is not as it was exported. Copy it again, or remove it."
            ) from None

    def preprocessing(self) -> Preprocessing | None:
        """None for a weights.csv that lies alone."""
        return manifest.preprocessing if (manifest := self._manifest()) else None

    def learned_from_eval(self) -> bool:
        return bool((manifest := self._manifest()) and manifest.learned_from_eval)

    def tensors(self) -> Tensors:
        try:
            if not (tensors := read_tensors(self.path)):
                raise ValueError("it has no rows")
        except ValueError as error:
            problem = f"{self.path} is no whole weights.csv: {str(error).strip()[:200]}"
            raise ConfigError(f"train.start_from: {problem}. Give it as it was exported.") from None
        return tensors
