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

from by_numpy import predict_with_numpy
from rowmill import pipeline
from rowmill.components.system import events
from support import PENGUINS, ROWMILL, cached, refusal, write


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


def test_a_users_function_builds_the_model_with_the_same_names_every_time(run, root):
    module = write(root / "own.py", OWN_MODEL)
    settings = (
        f"model={{function: {module}}}",
        "train={epochs: 5, optimizer: {SGD: {momentum: 0.9}}, learning_rate: 0.05, loss: categorical_crossentropy}",
        "train.schedule={ExponentialDecay: {decay_steps: 45, decay_rate: 0.5}}",
    )
    first = run(*settings, until=None)
    assert first.metrics["test"]["accuracy"] > 0.9
    assert list(pipeline.read_weights(first)["layer"].unique()) == ["embedding", "dense", "dense_1"]
    optimizer = json.loads(zipfile.ZipFile(first.paths["keras"]).read("config.json"))["compile_config"]["optimizer"]
    assert (optimizer["config"]["momentum"], optimizer["config"]["learning_rate"]["class_name"]) == (
        0.9,
        "ExponentialDecay",
    )
    keras.layers.Dense(1)
    write(module, OWN_MODEL + "# edited\n")
    second = run(*settings)
    assert "Trainer" not in cached(second) and pipeline.read_weights(second).equals(pipeline.read_weights(first))
    write(module, OWN_MODEL.replace("given.features", "given.feature"))
    assert "own.py, line 9: AttributeError" in refusal(run, *settings)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("model={layers: [Dence]}", "model.layers[0]: Keras has no 'Dence'. Did you mean Dense?"),
        ("model={layers: [{Dense: {unit: 3}}]}", "model.layers[0] (Dense): "),
        ("model={layers: [{Conv2D: {filters: 1, kernel_size: 3}}]}", "model.layers[0] (Conv2D, given [33]): "),
        ("model={layers: [{Dense: 5}]}", "End it with Dense: {units: 3, activation: softmax}."),
        ("model={layers: [{Dense: {units: 3, activation: relu}}]}", "with the activation relu, which does not fit"),
        ("train.loss=binary_crossentropy", "does not suit 'species', whose task is multi-class"),
        ("train.optimizer=adamm", "Did you mean Adam?"),
        ("train.class_weights={Adele: 2}", "there is no class 'Adele'"),
        ("train.sample_weight=island", "'island' should be a column of numbers"),
        ("train.start_from=/nowhere/weights.csv", "/nowhere/weights.csv"),
        ("train.tuner.search={train.rate: [1]}", "train.rate cannot be searched"),
    ],
)
def test_a_wrong_model_is_explained(run, setting, said):
    assert said in refusal(run, setting)


def test_sample_weights_and_class_weights_multiply(tmp_path):
    # Either way a row says yes as often as no, but the rows that say yes count 3 times if x is 0, and else once.
    rows = [f"{x},{y},{3 if (x, y) == (0, 'yes') else 1}\n" for x in (0, 1) for y in ("no", "yes")] * 20
    config = {
        "data": {"path": write(tmp_path / "rows.csv", "x,y,counts\n" + "".join(rows)), "label": "y"},
        "split": {"train": 1},
        "model": {"layers": [{"Dense": {"units": 2, "activation": "softmax"}}, "Flatten"]},
        "train": {"sample_weight": "counts", "class_weights": {"yes": 2}, "steps": 100, "batch_size": 80},
    }
    found = pipeline.run(pipeline.load_config(config, ["train.learning_rate=0.1"]), tmp_path, "Trainer")
    answers = pipeline.predict(found, pandas.DataFrame({"x": [0, 1]}))
    assert answers["probability_yes"].tolist() == pytest.approx([6 / 7, 2 / 3], abs=0.01)
    write(tmp_path / "rows.csv", "x,y,counts\n0,no,\n1,yes,1\n")
    assert "'counts' has no number in 1 training row" in refusal(pipeline.run, config, tmp_path)


def test_the_tuners_best_values_are_trained_with_and_recorded(run):
    import keras_tuner

    search = "train.tuner={algorithm: grid, search: {train.learning_rate: [1e-6, 0.03], model.hidden: [[5]]}}"
    found = run(search, "train.patience=0")
    assert found.tuning["best"] == {"train.learning_rate": 0.03, "model.hidden": [5]}
    assert [step["name"] for step in found.steps][-3:] == ["Tuner", "Trainer", "WeightsExporter"]
    assert found.metrics["eval"]["loss"] == min(trial["eval_loss"] for trial in found.tuning["trials"])
    assert len(found.tuning["trials"]) == 2
    stored = json.loads(Path(found.paths["best_hyperparameters"], "best_hyperparameters.txt").read_text())
    assert set(keras_tuner.HyperParameters.from_config(stored).values) == set(found.tuning["best"])


@pytest.mark.slow
def test_tuning_resumes_after_its_last_trial_and_heeds_the_order_of_its_keys(run, monkeypatch):
    from rowmill.components.trainer import tuning

    monkeypatch.setattr(tuning, "_eval_loss", trained := mock.Mock(wraps=tuning._eval_loss))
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
    assert "Resuming after trial 1." in notes and trained.call_count == len(resumed.tuning["trials"]) == 2
    assert "Tuner" in cached(tune(keys)) and "Tuner" not in cached(tune(keys[::-1]))


@pytest.mark.slow
def test_training_resumes_after_its_last_epoch_to_the_same_weights_and_logs(run, tmp_path):
    settings = ("model={members: 2, hidden: [8], bins: 4, dropout: 0.2}", "train={epochs: 4, patience: 0}")
    notes = []

    def interrupt(event):
        if isinstance(event, events.Epoch) and event.number == 2:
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
    Path(alone).write_text("".join(lines[:5] + lines[6:]))
    assert "is no whole weights.csv: bins.kernel has" in refusal(run, settings[0], f"train.start_from={alone}")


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
