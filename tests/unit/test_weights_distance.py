"""How far `diff` says that each layer has moved."""

import numpy as np
import pytest

from rowmill.components.formats.weights import write_weights
from rowmill.components.storage import files
from rowmill.pipeline.commands.diff import weights_distance
from rowmill.pipeline.store.record import Run

ODD_NAME = '=a,"b"'


def run_with(folder, tensors):
    layers = [{"name": layer, "weights": [{"name": weight}]} for layer, weight in tensors]
    write_weights(layers, {key: np.float32(tensor) for key, tensor in tensors.items()}, str(folder))
    path = str(folder / "weights.csv")
    return Run(folder.name, "churn", paths={"weights": path}, hashes={"weights": files.sha256(path)})


def test_a_layers_tensors_count_together(tmp_path):
    first = run_with(tmp_path / "a", {(ODD_NAME, "kernel"): [[0, 6], [8, 0]], (ODD_NAME, "bias"): [0]})
    second = run_with(tmp_path / "b", {(ODD_NAME, "kernel"): [[3, 6], [8, 0]], (ODD_NAME, "bias"): [-4]})
    layer = pytest.approx({"distance": 5, "relative": 0.5, "largest": 4})
    assert weights_distance(first, second) == {"identical": False, "distance": 5, "layers": {ODD_NAME: layer}}


def test_layers_of_other_shapes_have_no_distance(tmp_path):
    first = run_with(tmp_path / "a", {("dense", "kernel"): [[1, 2]], ("gone", "bias"): [1]})
    second = run_with(tmp_path / "b", {("dense", "kernel"): [[1], [2]]})
    layers = {"dense": {"shapes": [[[1, 2]], [[2, 1]]]}, "gone": {"shapes": [[[1]], None]}}
    assert weights_distance(first, second) == {"identical": False, "distance": None, "layers": layers}


def test_edited_weights_are_not_taken_for_the_runs(tmp_path):
    first, second = (run_with(tmp_path / str(bias), {("dense", "bias"): [bias]}) for bias in (1, 2))
    (tmp_path / "2" / "weights.csv").write_text("layer,weight,index,value\ndense,bias,0,1\n")
    assert weights_distance(first, second)["layers"] is None
