"""Reads an exported weights.csv, and the preprocessing that its manifest holds, for training to start from."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from . import files
from .errors import ConfigError
from .preprocessing import Preprocessing

WEIGHTS, MANIFEST, MANIFEST_VERSION = "weights.csv", "manifest.json", 1


def _paths(given: str) -> tuple[str, str]:
    inside = os.path.join(given, WEIGHTS)
    path = inside if files.exists(inside) else given
    if not files.is_file(path):
        raise ConfigError(f"train.start_from: there is no {given}. Give an exported weights.csv, or a run.")
    return path, os.path.join(os.path.dirname(path), MANIFEST)


def earlier_hashes(given: str) -> list[str]:
    return [files.sha256(path) for path in _paths(given) if files.exists(path)]


def earlier_preprocessing(given: str) -> Preprocessing | None:
    """None for a weights.csv that lies alone."""
    manifest = _paths(given)[1]
    stored = files.read_json(manifest, MANIFEST_VERSION).get("preprocessing") if files.exists(manifest) else None
    return Preprocessing.of(stored) if stored else None


def earlier_weights(given: str) -> dict[tuple[str, str], np.ndarray]:
    """The tensors by layer and weight. The rows may be in any order, and none may be missing."""
    path = _paths(given)[0]
    types = {"layer": pa.string(), "weight": pa.string(), "index": pa.string(), "value": pa.float64()}
    tensors = {}
    try:
        with files.reader(path) as file:
            table = csv.read_csv(
                file, convert_options=csv.ConvertOptions(column_types=types, include_columns=list(types))
            )
        names = pc.binary_join_element_wise(table["layer"], table["weight"], "\0")
        for name in names.unique().to_pylist():
            own = table.filter(pc.equal(names, name))
            places = (
                pc.list_flatten(pc.split_pattern(own["index"], ":")).cast(pa.int64()).to_numpy().reshape(len(own), -1)
            )
            layer, weight = (part.removeprefix("'") for part in name.split("\0"))
            if np.prod(shape := places.max(axis=0) + 1) != len(own):
                raise ValueError(f"{layer}.{weight} has {len(own):,} rows for the shape {shape.tolist()}")
            values = tensors[layer, weight] = np.full(shape, np.nan, np.float32)
            values[tuple(places.T)] = own["value"].to_numpy()
            if not np.isfinite(values).all():
                raise ValueError(f"{layer}.{weight} lacks a number")
    except (pa.ArrowException, ValueError, KeyError) as error:
        raise ConfigError(
            f"train.start_from: {path} is no whole weights.csv: {str(error).strip()[:200]}. Give it as it was exported."
        ) from None
    return tensors
