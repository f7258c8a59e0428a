"""Models and ways of training besides the default."""

import json
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pandas
import pytest
from sklearn import metrics
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from rowmill import pipeline
from rowmill.components.system import events
from steps import trained
from support import PENGUINS, ROWMILL, cached, predict_with_numpy, refusal, write


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


@pytest.fixture
def run(root):
    def run(*settings, until="WeightsExporter", **options):
        config = {"data": {"path": PENGUINS, "label": "species"}, "model": {"hidden": [8]}, "train": {"epochs": 3}}
        return pipeline.run(pipeline.load_config(config, settings), root, until, **options)

    return run


def epochs(run):
    return json.loads(Path(run.paths["model_run"], "training.json").read_text())["epochs"]


@pytest.mark.slow
def test_several_labels_each_get_their_own_task_outputs_and_metrics(root):
    table = pandas.read_csv(PENGUINS).rename(
        columns={"body_mass_g": "mass (g)", "island": "class", "year": "m²", "bill_depth_mm": "self"}
    )
    table["part"] = (["train"] * 3 + ["test"]) * 86
    table.to_csv(root / "three.csv", index=False)
    labels = ["species", "mass (g)", "sex"]
    config = {"data": {"path": root / "three.csv", "label": labels}, "split": {"column": "part", "eval": 0}}
    found = pipeline.run({**config, "model": {"members": 2, "hidden": [32]}, "train": {"epochs": 25}}, root)
    test = table.dropna().query("part == 'test'")
    answers = pipeline.predict(found, test.drop(columns=labels))
    assert list(answers) == [
        *("prediction_species", *(f"probability_species_{name}" for name in ("Adelie", "Chinstrap", "Gentoo"))),
        *("prediction_mass (g)", "prediction_sex", "probability_sex_female", "probability_sex_male"),
    ]
    wanted = {
        "accuracy/species": metrics.accuracy_score(test["species"], answers["prediction_species"]),
        "r2/mass (g)": metrics.r2_score(test["mass (g)"], answers["prediction_mass (g)"]),
        "mae/mass (g)": metrics.mean_absolute_error(test["mass (g)"], answers["prediction_mass (g)"]),
        "rmse/mass (g)": metrics.mean_squared_error(test["mass (g)"], answers["prediction_mass (g)"]) ** 0.5,
        "auc/sex": metrics.roc_auc_score(test["sex"], answers["probability_sex_male"]),
    }
    assert {name: found.metrics["test"][name] for name in wanted} == pytest.approx(wanted, rel=1e-6)
    assert min(wanted.values()) > 0.7
    by_numpy = predict_with_numpy(Path(found.paths["weights"]).parent, test.to_dict("records"))
    np.testing.assert_allclose(answers.select_dtypes("number"), by_numpy, rtol=1e-4, atol=1e-5)


OWN_MODEL = """
import keras

class Doubled(keras.layers.Layer):
    def call(self, values):
        return 2 * values

def build_model(given):
    hidden = keras.layers.Dense(8, "tanh")(given.features)
    both = keras.layers.Concatenate()([Doubled()(hidden) + 1, given.inputs["numbers"]])
    return keras.Model(given.inputs, keras.layers.Dense(given.outputs)(both))
"""


@pytest.mark.slow
def test_a_users_function_is_tuned_and_builds_the_model_with_the_same_names_every_time(run, root):
    import keras_tuner

    module = write(root / "own.py", OWN_MODEL)
    settings = (
        f"model={{function: {module}}}",
        "train={epochs: 5, optimizer: {SGD: {momentum: 0.9}}, loss: categorical_crossentropy}",
        "train.schedule={ExponentialDecay: {decay_steps: 45, decay_rate: 0.5}}",
    )
    search = "train.tuner={algorithm: grid, search: {train.learning_rate: [1e-6, 0.05]}}"
    found = run(*settings, search, until=None)
    assert found.metrics["test"]["accuracy"] > 0.9
    optimizer = json.loads(zipfile.ZipFile(found.paths["keras"]).read("config.json"))["compile_config"]["optimizer"]
    assert (optimizer["config"]["momentum"], optimizer["config"]["learning_rate"]["class_name"]) == (
        0.9,
        "ExponentialDecay",
    )

    assert found.tuning["best"] == {"train.learning_rate": 0.05} and len(found.tuning["trials"]) == 2
    assert [step["name"] for step in found.steps][-5:-2] == ["Tuner", "Trainer", "WeightsExporter"]
    scored = json.loads(Path(found.paths["model_run"], "training.json").read_text())["metrics"]["eval"]
    assert scored["loss"] == min(trial["eval_loss"] for trial in found.tuning["trials"])
    stored = json.loads(Path(found.paths["best_hyperparameters"], "best_hyperparameters.txt").read_text())
    assert set(keras_tuner.HyperParameters.from_config(stored).values) == set(found.tuning["best"])

    keras.layers.Dense(1)  # Keras would number the next model's layers on from here.
    config = pipeline.load_config({}, [*settings, "train.learning_rate=0.05"])
    again = trained(found.paths["blocks"], found.paths["transform_graph"], config)[0].network.model
    weights, names = pipeline.read_weights(found), [layer.name for layer in again.layers if layer.weights]
    assert list(weights["layer"].unique()) == names == ["embedding", "dense", "dense_1"]
    assert weights["value"].to_numpy().tobytes() == b"".join(one.tobytes() for one in again.get_weights())

    write(module, OWN_MODEL.replace("given.features", "given.feature"))  # A cache hit would hide this.
    assert "own.py, line 9: AttributeError" in refusal(run, *settings, search)


def test_the_column_of_sample_weights_reaches_transform(tmp_path):
    data = {"path": write(tmp_path / "rows.csv", "x,y,counts\n0,no,\n1,yes,1\n"), "label": "y"}
    config = {"data": data, "split": {"train": 1}, "train": {"sample_weight": "counts"}}
    assert "'counts' has no number in 1 training row" in refusal(pipeline.run, config, tmp_path)


@pytest.mark.slow
def test_tuning_resumes_after_its_last_trial_and_heeds_the_order_of_its_keys(run, monkeypatch):
    from rowmill.components.trainer import tuning

    monkeypatch.setattr(tuning, "_run_trial", counted := mock.Mock(wraps=tuning._run_trial))
    keys, notes = ["train.learning_rate: {min: 0.001, max: 0.1}", "model.dropout: {min: 0.0, max: 0.5}"], []

    def tune(keys, **options):
        return run(f"train.tuner={{trials: 2, search: {{{', '.join(keys)}}}}}", until="Tuner", **options)

    def interrupt(event):
        if getattr(event, "text", "").startswith("Trial 1:"):
            raise KeyboardInterrupt

    with events.listening(interrupt), pytest.raises(KeyboardInterrupt):
        tune(keys)
    with events.listening(lambda event: notes.append(getattr(event, "text", ""))):
        resumed = tune(keys)
    assert "Resuming after trial 1." in notes and counted.call_count == len(resumed.tuning["trials"]) == 2
    assert "Tuner" in cached(tune(keys)) and "Tuner" not in cached(tune(keys[::-1]))


@pytest.mark.slow
def test_training_resumes_after_its_last_epoch_to_the_same_weights_and_logs(run, tmp_path):
    model = "model={members: 2, hidden: [8], bins: 4, dropout: 0.2, trees: 0, calibrate: false}"
    settings = (model, "train={epochs: 4, patience: 0}")
    notes = []

    def interrupt(event):
        if isinstance(event, events.EpochFinished) and event.number == 2:
            raise KeyboardInterrupt

    with events.listening(interrupt), pytest.raises(KeyboardInterrupt):
        run(*settings)
    with events.listening(lambda event: notes.append(getattr(event, "text", ""))):
        resumed = run(*settings)
    whole = run(*settings, "train.stop_after_epochs=99")
    assert "Resuming after epoch 2." in notes and "Trainer" not in cached(whole)
    assert pipeline.read_weights(resumed).equals(pipeline.read_weights(whole))
    (log,) = Path(resumed.paths["tensorboard"], "validation").iterdir()
    logged = [
        np.frombuffer(value.tensor.tensor_content, np.float32)[0]
        for event in EventFileLoader(str(log)).Load()
        for value in event.summary.value
        if value.tag == "epoch_loss"
    ]
    assert logged == pytest.approx([epoch["eval_loss"] for epoch in epochs(whole)])

    alone = shutil.copy(whole.paths["weights"], tmp_path)
    from_csv = run(settings[0], "train={epochs: 1, learning_rate: 1e-12}", f"train.start_from={alone}")
    assert from_csv.metrics["test"] == pytest.approx(whole.metrics["test"], abs=1e-5)
    assert "The preprocessing was fitted anew" in "".join(from_csv.warnings)
    lines = Path(alone).read_text().splitlines(True)
    lost = next(index for index, line in enumerate(lines) if line.startswith("category_embedding,"))
    Path(alone).write_text("".join(lines[:lost] + lines[lost + 1 :]))
    assert "is no whole weights.csv: category_embedding.embeddings has" in refusal(
        run, settings[0], f"train.start_from={alone}"
    )


@pytest.mark.slow
def test_endless_training_ends_at_ctrl_c_with_its_best_weights(root):
    settings = ["--set=train.epochs=endless", "--set=model.hidden=[8]", "--set=train.learning_rate=0.3"]
    command = [ROWMILL, "run", PENGUINS, "--label=sex", "--json", f"--root={root}", *settings]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    for _ in range(2):  # The second time it trains again, and is not cached.
        with subprocess.Popen(
            command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
        ) as process:
            next(line for line in process.stderr if line.split()[:2] == ["epoch", "70"])
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=120)
        found = json.loads(output)
        assert (process.returncode, found["status"]) == (0, "succeeded"), errors
    losses = [
        one["eval_loss"] for one in json.loads(Path(found["paths"]["model_run"], "training.json").read_text())["epochs"]
    ]
    assert found["metrics"]["eval"]["loss"] == pytest.approx(min(losses), rel=1e-3) and min(losses) < losses[-1]
    assert Path(found["paths"]["weights"]).exists() and Path(found["paths"]["pushed"]).exists()
