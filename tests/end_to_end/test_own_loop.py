"""Whole runs with `train.function`."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rowmill import pipeline
from support import PENGUINS, REPOSITORY, cached, rowmill_here, write

pytestmark = pytest.mark.slow
MANUALS_LOOP = (REPOSITORY / "configs" / "own_loop.py").read_text()

RESUMING_LOOP = """
import os
import keras

def train_epoch(model, given):
    for inputs, label in given.train:
        model.train_on_batch(inputs, label)

def train_model(given):
    path = os.path.join(given.checkpoints, "model.keras")
    if os.path.exists(path):
        model = keras.saving.load_model(path)
        next(iter(given.train))
    else:
        model = keras.Model(given.inputs, keras.layers.Dense(1)(keras.layers.Dense(8, "relu")(given.features)))
        model.compile(keras.optimizers.Adam(0.05), "mse")
        train_epoch(model, given)
        model.save(path)
        if os.environ.get("INTERRUPT"):
            raise KeyboardInterrupt
    for _ in range(5):
        train_epoch(model, given)
    return model
"""

MODEL_WITH_NO_CONFIG = """
import keras

class Linear(keras.Model):
    def __init__(self, spec):
        super().__init__()
        self.head = keras.layers.Dense(spec.outputs, "sigmoid")

    def call(self, numbers):
        return self.head(numbers)

def fit(given):
    model = Linear(given.spec)
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    log = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: given.log_epoch(logs))
    train, held_out = (rows.map(lambda inputs, label: (inputs["numbers"], label)) for rows in (given.train, given.eval))
    model.fit(train, validation_data=held_out, epochs=5, shuffle=False, callbacks=[log])
    return model
"""


def test_the_manuals_loop_is_pushed_cached_and_reproduced_without_its_file(tmp_path):
    root = tmp_path / "root"
    loop = write(tmp_path / "loop.py", MANUALS_LOOP)
    config = {"data": {"path": str(PENGUINS), "label": "species"}, "train": {"function": str(loop)}}
    run = pipeline.run(config, root)
    assert run.status == "succeeded"
    assert run.metrics["test"]["accuracy"] > 0.9
    assert Path(run.paths["pushed"], "saved_model.pb").exists()
    assert "classifier/dense_1,kernel," in Path(run.paths["weights"]).read_text()
    assert "Loss by epoch" in Path(run.paths["report"]).read_text()
    probabilities = pipeline.predict(run, pd.read_csv(PENGUINS), root=root).filter(like="probability")
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert probabilities.to_numpy().max() > 0.99  # A second softmax would leave at most 0.58.

    assert "Trainer" in cached(pipeline.run(config, root))
    loop.unlink()
    assert "identical" in rowmill_here("reproduce", run.run_id, "--root", root).stdout
    assert "train.function" in rowmill_here("lineage", run.run_id, "--root", root).stdout


def test_a_loop_resumes_from_its_checkpoints_with_the_same_weights(tmp_path, monkeypatch):
    loop = write(tmp_path / "loop.py", RESUMING_LOOP)
    data = {"path": str(PENGUINS), "label": "body_mass_g"}
    config = {"data": data, "model": {"quantiles": [0.1, 0.9]}, "train": {"function": str(loop)}}
    monkeypatch.setenv("INTERRUPT", "1")
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(config, tmp_path)
    resumed = pipeline.run(config, tmp_path)
    assert not list(tmp_path.glob("*/checkpoints/*"))
    assert Path(resumed.paths["weights"]).with_name("predict.py").exists()

    monkeypatch.delenv("INTERRUPT")
    loop.write_text(RESUMING_LOOP + "# Edited.\n")
    whole = pipeline.run(config, tmp_path)
    assert "Trainer" not in cached(whole)
    assert whole.hashes["weights"] == resumed.hashes["weights"]


def test_a_cells_function_may_return_its_own_class_that_keras_cannot_save(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1000, 2)), columns=["a", "b"])
    frame["y"] = frame.a + frame.b + random.normal(0, 0.3, 1000) > 0
    cell = runpy.run_path(str(write(tmp_path / "cell.py", MODEL_WITH_NO_CONFIG)), run_name="__main__")
    run = pipeline.run(frame, tmp_path / "root", label="y", overrides={"train.function": cell["fit"]})
    assert run.status == "succeeded"
    assert "keras" not in run.paths
    assert run.metrics["test"]["loss"] < 0.3
