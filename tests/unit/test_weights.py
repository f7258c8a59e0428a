"""weights.csv and the matrices beside it."""

import numpy as np
import pytest

from rowmill import pipeline
from rowmill.components.formats.weights import WarmStartWeights, read_tensors, write_weights
from support import read_csv, refusal, write

HEADER = "layer,weight,index,value\n"


def written(folder, tensors):
    layers = [
        {"name": layer, "weights": [{"name": name, "shape": list(values.shape)}]}
        for (layer, name), values in tensors.items()
    ]
    write_weights(layers, tensors, str(folder))
    return [folder / layer["weights"][0]["file"] for layer in layers]


def test_each_number_has_a_row_and_each_tensor_a_matrix(tmp_path):
    tensors = {("dense", "kernel"): np.float32([[1, -2.5], [0.1, 0]]), ("scale", "factor"): np.float32(3)}
    kernel, factor = written(tmp_path, tensors)
    assert (tmp_path / "weights.csv").read_text() == HEADER + (
        "dense,kernel,0:0,1\ndense,kernel,0:1,-2.5\ndense,kernel,1:0,0.100000001\ndense,kernel,1:1,0\n"
        "scale,factor,0,3\n"
    )
    assert kernel == tmp_path / "matrices" / "dense.kernel.csv"
    assert (kernel.read_text(), factor.read_text()) == ("1,-2.5\n0.100000001,0\n", "3\n")


def test_any_float_reads_back_to_the_same_bits(tmp_path):
    bits = np.random.default_rng(0).integers(0x7F80_0000, size=(2, 5, 100), dtype=np.uint32)
    bits[0, 0, :4] = 0, 1, 0x8000_0000, 0xFF7F_FFFF
    (matrix,) = written(tmp_path, {("a", "b"): bits.view(np.float32)})
    np.testing.assert_array_equal(read_tensors(str(tmp_path / "weights.csv"))["a", "b"].view(np.uint32), bits)
    assert np.loadtxt(matrix, delimiter=",").astype(np.float32).tobytes() == bits.tobytes()


@pytest.mark.parametrize(
    ("name", "cell"), [("=1+1", "'=1+1"), ("'x", "''x"), ('a,"b"', 'a,"b"'), ("#größe", "#größe"), ("../up", "../up")]
)
def test_an_odd_name_is_no_formula_and_no_path_and_reads_back(tmp_path, name, cell):
    (matrix,) = written(tmp_path, {(name, name): np.float32([1])})
    assert read_csv(tmp_path / "weights.csv") == [{"layer": cell, "weight": cell, "index": "0", "value": "1"}]
    assert list(read_tensors(str(tmp_path / "weights.csv"))) == [(name, name)] and matrix.parent.name == "matrices"


def test_a_file_that_a_spreadsheet_has_sorted_and_saved_still_reads(tmp_path):
    write(tmp_path / "weights.csv", '\ufeff"value","layer","weight","index"\r\n2,"a","b","1:0"\r\n1,"a","b","0:0"\r\n')
    start = WarmStartWeights(str(tmp_path))
    assert start.tensors()["a", "b"].tolist() == [[1], [2]] and start.preprocessing() is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEADER + "a,b,0,1\na,b,2,1\n", "a.b has 2 rows for the shape [3]"),
        (HEADER + "a,b,0,1\na,b,0,1\na,b,2,1\n", "a.b lacks a number"),
        (HEADER + "a,b,0,nan\n", "a.b lacks a number"),
        (HEADER + "a,b,0,one\n", "'one'"),
        ("x,y\n1,2\n", "'layer'"),
        (HEADER, "it has no rows"),
    ],
)
def test_a_file_that_is_not_whole_is_refused(tmp_path, text, said):
    path = write(tmp_path / "mine.csv", text)
    message = refusal(WarmStartWeights(str(path)).tensors)
    assert message.startswith(f"train.start_from: {path} is no whole weights.csv: ") and said in message


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("text", "said"),
    [(HEADER + "\n", "it has no rows"), ("x,y\n1,2\n", "it has no column 'layer'"), (HEADER + "a,b,0,one\n", "'one'")],
)
def test_read_weights_names_a_file_that_it_cannot_read(tmp_path, text, said):
    path = write(tmp_path / "mine.csv", text)
    message = refusal(pipeline.read_weights, path)
    assert message.startswith(f"{path} is no whole weights.csv: ") and said in message


def test_a_folder_without_weights_is_refused(tmp_path):
    assert refusal(WarmStartWeights, str(tmp_path)).startswith(f"train.start_from: there is no {tmp_path}.")


@pytest.mark.parametrize("text", ['{"layers": ', "[]", '{"layers": 1}'])
def test_a_manifest_that_is_cut_short_or_anothers_is_named(tmp_path, text):
    write(tmp_path / "manifest.json", text)
    assert "manifest.json is not as it was exported" in refusal(
        WarmStartWeights(str(write(tmp_path / "weights.csv", HEADER))).preprocessing
    )
