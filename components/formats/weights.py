"""The exported weights: weights.csv, a matrix for each tensor, and manifest.json. docs/weights.md describes them."""

import io
import itertools
import os
import re
from typing import BinaryIO

import numpy as np
from pydantic import JsonValue
from typing_extensions import TypedDict

from ..storage import files
from ..system.errors import ConfigError
from .document import Document
from .network import LayerDescription, Tensors
from .preprocessing import Preprocessing
from .pushed import WEIGHTS_FOLDER
from .spreadsheet import ESCAPED_PREFIXES, csv_line, escape_formula

WEIGHTS_FILE = "weights.csv"
MATRICES_FOLDER = "matrices"
WEIGHTS_HEADER = b"layer,weight,index,value"
_ROW = np.dtype([("layer", object), ("weight", object), ("index", object), ("value", np.float64)])
_MAX_NAME_BYTES = 200  # Of a matrix's name. File systems allow 255.
_UNDO = "Remove one leading ' from any cell that starts with one. Numbers are never escaped."


class LabelOutputs(TypedDict):
    """One label's share of the model's outputs."""

    name: str
    task: str
    outputs: int  # How many of the outputs are this label's.


class WeightsManifest(Document):
    """Describes exported weights. The fields from `task` on are left out unless Rowmill's Trainer made the model."""

    FILE = "manifest.json"
    VERSION = 5
    OMITTED_IF_NONE = ("note", "task", "label", "labels", "preprocessing", "learned_from_eval")

    layers: list[LayerDescription]
    outputs: list[str]  # The names of the output layers.
    # How names are kept from running as formulas in a spreadsheet.
    escaping: JsonValue = {"prefix": "'", "before": list(ESCAPED_PREFIXES), "undo": _UNDO}
    self_contained: bool  # Whether the exported files are enough to compute a prediction.
    note: str | None = None
    task: str | None = None
    label: str | None = None  # The name of the first label.
    labels: list[LabelOutputs] | None = None
    preprocessing: Preprocessing | None = None
    learned_from_eval: bool | None = None  # Whether the model was trained on the eval rows too, in folds.


def write_weights(layers: list[LayerDescription], tensors: Tensors, folder: str) -> None:
    """Writes weights.csv and a CSV matrix for each tensor. It sets the `file` of each weight in `layers`."""
    taken: set[str] = set()
    with files.writer(os.path.join(folder, WEIGHTS_FILE)) as table:
        table.write(WEIGHTS_HEADER + b"\n")
        for layer in layers:
            for weight in layer["weights"]:
                names = (layer["name"], weight["name"])
                weight["file"] = _matrix_file(names, taken)
                with files.writer(os.path.join(folder, weight["file"])) as matrix:
                    _write_tensor(names, np.atleast_1d(tensors[names]), table, matrix)


def _matrix_file(names: tuple[str, str], taken: set[str]) -> str:
    """A path that is not yet `taken`, also on a disk that ignores letter case. It is added to those."""
    plain = re.sub(r"[^\w.-]", "_", ".".join(names))
    start = plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    name = start
    number = 1
    while name.casefold() in taken:
        number += 1
        name = f"{start}~{number}"
    taken.add(name.casefold())
    return f"{MATRICES_FOLDER}/{name}.csv"


def _write_tensor(names: tuple[str, str], tensor: np.ndarray, table: BinaryIO, matrix: BinaryIO) -> None:
    """Writes a line to `table` for each number, and a line to `matrix` for each run along the last axis."""
    name_cells = csv_line(map(escape_formula, names))
    width = tensor.shape[-1]
    cell_format = "%.9g"  # Nine digits read back to the same float32, even by way of a float64.
    if tensor.dtype == np.float64:
        cell_format = "%r"
    elif np.issubdtype(tensor.dtype, np.integer):
        cell_format = "%d"
    cells_format = ",".join([cell_format] * width)  # One format for a whole run is twice as quick.
    lines_format = "".join(f"{position},%s\n" for position in range(width))
    for leading_index in np.ndindex(*tensor.shape[:-1]):
        cells = cells_format % tuple(tensor[leading_index].tolist())
        matrix.write(f"{cells}\n".encode())
        if width:
            line_ends = lines_format % tuple(cells.split(","))
            line_start = name_cells + "," + "".join(f"{position}:" for position in leading_index)
            table.write((line_start + line_ends.replace("\n", "\n" + line_start, width - 1)).encode())


def weights_file(given: str) -> str:
    """The weights.csv in the folder or the pushed version `given` if there is one, and otherwise `given` itself."""
    for inside in (os.path.join(given, WEIGHTS_FILE), os.path.join(given, WEIGHTS_FOLDER, WEIGHTS_FILE)):
        if files.exists(inside):
            return inside
    return given


def holds_weights(given: str) -> bool:
    """Whether `given` is a file, or a folder in which `weights_file` finds one."""
    return files.is_file(weights_file(given))


def read_weight_rows(path: str) -> np.ndarray:
    """A record for each number, with the fields `layer`, `weight`, `index` and `value`. Raises `ValueError`."""
    with io.TextIOWrapper(files.reader(path), "utf-8-sig") as file:
        header = [name.strip('"') for name in file.readline().strip().split(",")]
        names = _ROW.names or ()
        for name in names:
            if name not in header:
                raise ValueError(f"it has no column {name!r}")
        positions = [header.index(name) for name in names]
        first_line = next(filter(str.strip, file), None)
        if first_line is None:
            raise ValueError("it has no rows")
        lines = itertools.chain([first_line], file)
        rows = np.loadtxt(lines, _ROW, comments=None, delimiter=",", quotechar='"', usecols=positions, ndmin=1)
    for column in ("layer", "weight"):
        rows[column] = [name.removeprefix("'") for name in rows[column]]
    return rows


def read_tensors(path: str) -> Tensors:
    """The float32 tensors of a weights.csv. Its rows may be in any order. Raises `ValueError` if one is missing."""
    rows = read_weight_rows(path)
    numbers: dict[tuple[str, str], int] = {}
    keys = zip(rows["layer"], rows["weight"], strict=True)
    row_numbers = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32, len(rows))
    return {key: _to_tensor(".".join(key), rows[row_numbers == number]) for key, number in numbers.items()}


def _to_tensor(name: str, rows: np.ndarray) -> np.ndarray:
    indices = np.loadtxt(rows["index"], np.int64, delimiter=":", ndmin=2)
    shape = indices.max(axis=0) + 1
    if np.prod(shape) != len(rows):
        raise ValueError(f"{name} has {len(rows):,} rows for the shape {shape.tolist()}")
    tensor = np.full(shape, np.nan, np.float32)
    tensor[tuple(indices.T)] = rows["value"]
    if not np.isfinite(tensor).all():
        raise ValueError(f"{name} lacks a number")
    return tensor


def describe_damage(path: str, error: ValueError) -> str:
    """The message for an `error` in reading the weights.csv at `path`."""
    return f"{path} is no whole weights.csv: {str(error).strip()[:200]}. Give it as it was exported."


class WarmStartWeights:
    """The weights.csv that `train.start_from` names, and the manifest beside it, if any. Raises `ConfigError`."""

    def __init__(self, given: str) -> None:
        self.path = weights_file(given)
        self._folder = os.path.dirname(self.path)
        self._manifest_path = os.path.join(self._folder, WeightsManifest.FILE)
        if not files.is_file(self.path):
            raise ConfigError(f"train.start_from: there is no {given}. Give an exported weights.csv, or a run.")

    def hashes(self) -> list[str]:
        """The SHA-256 of weights.csv, and then of the manifest if there is one."""
        return [files.sha256(path) for path in (self.path, self._manifest_path) if files.exists(path)]

    def preprocessing(self) -> Preprocessing | None:
        """The transform that the weights were trained with. None without a manifest."""
        manifest = self._read_manifest()
        if not manifest:
            return None
        return manifest.preprocessing

    def learned_from_eval(self) -> bool:
        """Whether the manifest says that the weights were trained on eval rows too."""
        manifest = self._read_manifest()
        return bool(manifest and manifest.learned_from_eval)

    def tensors(self) -> Tensors:
        """Every tensor of the file, of which there is at least one."""
        try:
            return read_tensors(self.path)
        except ValueError as error:
            raise ConfigError(f"train.start_from: {describe_damage(self.path, error)}") from None

    def _read_manifest(self) -> WeightsManifest | None:
        if not WeightsManifest.is_in(self._folder):
            return None
        try:
            return WeightsManifest.load(self._folder)
        except (ValueError, AttributeError, TypeError):
            raise ConfigError(
                f"train.start_from: {self._manifest_path} is not as it was exported. Copy it again, or remove it."
            ) from None
