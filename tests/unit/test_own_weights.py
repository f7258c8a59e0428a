"""`pipeline.write_weights`."""

import json
import stat
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from rowmill import pipeline
from rowmill.components.formats.weights import read_tensors
from rowmill.components.inference.keras_layers import layers_of
from support import read_csv, refusal, write


class Block(keras.Layer):
    def __init__(self, shared, **options):
        super().__init__(**options)
        self.steps = [layers.Dense(2, name=name) for name in ("dense", "dense", "dense_2")]
        self.shared = shared

    def call(self, values):
        for layer in (*self.steps, self.shared):
            values = layer(values)
        return values


class Nested(keras.Model):
    def __init__(self):
        super().__init__(name="net")
        self.scale = self.add_weight(shape=(), initializer="ones", name="scale")
        shared = layers.Dense(2, use_bias=False, name="shared")
        self.first = Block(shared, name="net")
        self.second = keras.Sequential([layers.BatchNormalization(name="norm"), shared], name="tail")

    def call(self, values):
        return self.scale * self.second(self.first(values))


def dense_model(*names):
    return keras.Sequential([keras.Input((1,)), *(layers.Dense(1, name=name) for name in names)])


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_weight_of_a_nested_model_comes_once_under_a_name_of_its_own(tmp_path):
    model = Nested()
    model(np.ones((1, 2)))
    path = pipeline.write_weights(model, tmp_path / "new")
    tensors = read_tensors(path)
    assert list(tensors) == [
        ("net~", "scale"),
        *((f"net/{name}", weight) for name in ("dense", "dense~2", "dense_2") for weight in ("kernel", "bias")),
        ("net/shared", "kernel"),
        *(("tail/norm", weight) for weight in ("gamma", "beta", "moving_mean", "moving_variance")),
    ]
    assert [values.tobytes() for values in tensors.values()] == [values.tobytes() for values in model.get_weights()]
    assert len(pipeline.read_weights(tmp_path / "new")) == model.count_params()

    wrapper = keras.Model(start := keras.Input((2,)), model(start))
    by_path = layers_of(wrapper, by_path=True)[1]
    assert list(by_path) == [("net", "scale"), *((f"net/{layer}", weight) for layer, weight in list(tensors)[1:])]


def test_kerass_own_composite_layers_are_opened_too(tmp_path):
    words = keras.Input((3,), dtype="string")
    values = layers.Embedding(3, 2)(layers.StringLookup(vocabulary=["a", "b"])(words))
    values = layers.MultiHeadAttention(1, 2, name="attention")(values, values)
    values = layers.Bidirectional(layers.GRU(2))(layers.Normalization()(values) * np.float32([1, 2]))
    model = keras.Model(words, layers.Lambda(lambda values: values + 1)(values))
    model.compile("adam", "mse", metrics=["mae"])
    tensors = read_tensors(pipeline.write_weights(model, tmp_path))
    assert ("attention/query", "kernel") in tensors
    assert [values.ravel().tolist() for values in tensors.values()] == [
        values.ravel().tolist() for values in model.get_weights()
    ]


def test_names_that_would_be_one_file_name_get_a_matrix_each(tmp_path):
    model = dense_model("a b", "a_b", "A_B", "ü" * 300, "ü" * 301)
    pipeline.write_weights(model, tmp_path)
    described = json.loads((tmp_path / "manifest.json").read_text())["layers"]
    names = [weight["file"] for layer in described for weight in layer["weights"]]
    assert len({name.lower() for name in names}) == 10
    assert [np.float32((tmp_path / name).read_text()) for name in names] == [
        part.item() for part in model.get_weights()
    ]


@pytest.mark.parametrize(("dtype", "value"), [("float64", 1 / 3), ("int32", 2**31 - 1), ("bfloat16", 0.375)])
def test_a_weight_of_another_dtype_keeps_its_value(tmp_path, dtype, value):
    layer = keras.Layer()
    layer.add_weight(shape=(), initializer="zeros", dtype=dtype, trainable=False).assign(value)
    (row,) = read_csv(Path(pipeline.write_weights(layer, tmp_path)))
    assert float(row["value"]) == value


def test_it_replaces_its_own_files_and_keeps_all_others(tmp_path):
    write(tmp_path / "matrices" / "mine.csv", "1")
    pipeline.write_weights(dense_model("old"), tmp_path)
    write(tmp_path / "matrices" / "old.bias.csv", "edited")
    (tmp_path / "weights.csv").chmod(0o600)
    pipeline.write_weights(dense_model("new"), tmp_path)
    matrices = [f"matrices/{name}.csv" for name in ("mine", "new.bias", "new.kernel", "old.bias")]
    assert sorted(contents(tmp_path)) == ["manifest.json", *matrices, "weights.csv"]
    assert stat.S_IMODE((tmp_path / "weights.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize("was_written", [False, True])
@pytest.mark.parametrize("name", ["weights.csv", "manifest.json", "matrices/a.bias.csv"])
def test_a_file_that_it_did_not_write_is_refused_and_nothing_changes(tmp_path, name, was_written):
    if was_written:
        pipeline.write_weights(dense_model("a"), tmp_path)
    path = write(tmp_path / name, '{"layers": [], "outputs": [], "self_contained": true}')  # As a run's manifest.
    before = contents(tmp_path)
    assert refusal(pipeline.write_weights, dense_model("a"), tmp_path).startswith(f"{path} exists, and is not")
    assert contents(tmp_path) == before


def test_it_does_not_write_through_a_link(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "matrices").symlink_to("other")
    assert "Move it" in refusal(pipeline.write_weights, dense_model("a"), tmp_path) and not contents(tmp_path)


def test_what_cannot_be_written_whole_is_refused(tmp_path):
    assert "has no weights yet" in refusal(pipeline.write_weights, keras.Sequential([layers.Dense(1)]), tmp_path)
    assert "should be a Keras 3 model" in refusal(pipeline.write_weights, "model.keras", tmp_path)
    model = dense_model("a")
    assert "Give the folder" in refusal(pipeline.write_weights, model, tmp_path / "weights.csv")
    model.layers[0].extra = [tf.Variable(1.0)]
    assert "a.extra is a tf.Variable" in refusal(pipeline.write_weights, model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert pipeline.write_weights(dense_model("a"), "~/weights") == str(tmp_path / "home/weights/weights.csv")
    assert len(pipeline.read_weights("~/weights")) == 2
