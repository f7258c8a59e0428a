"""Models of counts, amounts and ranges, from the rows to every way of asking them."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import tensorflow as tf

from rowmill import pipeline
from rowmill.components.inference.served import ServedModel
from rowmill.components.trainer.step import train
from rowmill.components.weights_exporter.step import export_weights
from servers import serving
from steps import Steps
from support import program, refusal, rowmill_here, write

pytestmark = pytest.mark.slow
HELD_OUT = "split={train: 0.6, eval: 0.15, test: 0.25}"
PLAIN_KERAS = """
import sys
sys.modules["rowmill"] = None
import keras, numpy
outputs = keras.saving.load_model(sys.argv[1])(dict(numpy.load(sys.argv[2])))
numpy.save(sys.argv[3], outputs)
"""


def claims(rows, seed=0):
    """`rate` is the truth, and no column of the training table."""
    random = np.random.default_rng(seed)
    table = pandas.DataFrame({"age": random.uniform(-1, 1, rows).round(3), "zone": random.choice(list("abc"), rows)})
    table["car"] = random.choice(["van", "bus"], rows)
    table["years"] = random.uniform(0.2, 3, rows).round(2)
    rate = 8 * np.exp(0.8 * table.age + 0.5 * (table.zone == "b"))
    return table.assign(y=random.poisson(rate * table.years)), rate


def by_programs(folder, path):
    """The predictions and the quantiles side by side, by NumPy and by Octave."""
    yield np.column_stack(list(runpy.run_path(str(folder / "predict.py"))["predict"](path).values()))
    code = f"[p, ~, ~, q] = rowmill_predict('{path}'); puts(jsonencode([p, q]));"
    command = [program("octave"), "--quiet", "--no-init-file", "--path", folder, "--eval", code]
    yield np.reshape(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout), (300, -1))


def test_a_run_with_an_offset_and_quantiles(tmp_path):
    claims(4000)[0].to_csv(tmp_path / "rows.csv", index=False)
    config = {
        "data": {"path": tmp_path / "rows.csv", "label": "y"},
        "split": {"train": 0.6, "eval": 0.15, "test": 0.25},
        "model": {"offset": "years", "quantiles": [0.9, 0.1], "trees": 100},
        "train": {"loss": "poisson", "epochs": 5},
        "evaluate": {"thresholds": {"deviance": 1.2, "coverage": {"min": 0.75, "max": 0.85}}},
        "name": "claims",
    }
    run = pipeline.run(config, tmp_path)
    assert run.status == "succeeded" and "pushed" in run.paths
    # A baseline that ignored the exposure would have a deviance of 7.
    assert 4 < run.baseline["test"]["deviance"] < 6 and 4 < run.baseline["eval"]["deviance"] < 6

    new, rate = claims(300, seed=1)
    new = new.drop(columns="y")
    new.to_csv(tmp_path / "new.csv", index=False)
    rowmill_here("predict", run.run_id, tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--root", tmp_path)
    wanted = pandas.read_csv(tmp_path / "out.csv")
    assert list(wanted) == ["prediction", "quantile_0.1", "quantile_0.9"]
    assert (wanted["quantile_0.1"] <= wanted["quantile_0.9"]).all()
    assert np.abs(np.log(wanted.prediction / (rate * new.years))).mean() < 0.05
    for values in by_programs(Path(run.paths["weights"]).parent, tmp_path / "new.csv"):
        np.testing.assert_allclose(values, wanted, rtol=1e-4)
    with pytest.warns(UserWarning, match="far outside training's range"):
        scaled = pipeline.predict(run, new.assign(years=new.years * 1e-4), root=tmp_path)
    np.testing.assert_allclose(scaled.prediction, wanted.prediction * 1e-4, rtol=1e-5)

    bad = new.head(3).assign(years=[1, -1, 1])
    write(tmp_path / "bad.csv", bad.to_csv(index=False))
    assert "column 'years': in one row the exposure is -1" in refusal(pipeline.predict, run, bad, tmp_path)
    with pytest.raises(ValueError, match="row 2, column 'years'"):
        next(by_programs(Path(run.paths["weights"]).parent, tmp_path / "bad.csv"))
    with serving(run.run_id, "--root", tmp_path) as server:
        rows = new.to_dict("records")
        served = server.post("/predict?explain=1", json={"rows": rows}).json()["predictions"]
        np.testing.assert_allclose(pandas.DataFrame(served)[wanted.columns], wanted, rtol=1e-5)
        served = server.post("/v1/models/claims:predict", json={"instances": rows}).json()["predictions"]
        np.testing.assert_allclose(pandas.DataFrame(served)[wanted.columns], wanted, rtol=1e-5)
        refused = server.post("/v1/models/claims:predict", json={"instances": bad.to_dict("records")})
        assert refused.status_code == 400 and "the exposure is -1" in refused.text

    model = ServedModel(run.paths["model"])
    columns = {name: new[name].to_numpy() for name in ("zone", "car")}
    columns |= {name: new[name].to_numpy(np.float32) for name in ("age", "years")}
    inputs = model.loaded.prepare(model.arguments(columns))
    np.savez(tmp_path / "inputs.npz", **inputs)
    files = [run.paths["keras"], tmp_path / "inputs.npz", tmp_path / "outputs.npy"]
    subprocess.run([sys.executable, "-c", PLAIN_KERAS, *files], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), model.loaded.network(inputs), rtol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="years should hold exposures"):
        model.call_signature(columns | {"years": columns["years"] * np.nan})


def trained(folder, table, *settings):
    """The Trainer's report, and the folder of the exported weights."""
    steps = Steps.on(folder, table.to_csv(index=False), HELD_OUT, *settings).transform()
    report = train(*map(steps.path, ("blocks", "graph", "model", "run")), steps.config.model, steps.config.train)
    export_weights(steps.path("model"), steps.path("weights"))
    return report, folder / "weights"


def test_a_linear_model_is_a_poisson_regression(tmp_path):
    _, weights = trained(
        tmp_path, claims(12_000)[0], "model={type: linear, offset: years}", "train={epochs: 8, patience: 0}"
    )
    terms = (
        pandas.read_csv(weights / "coefficients.csv").fillna("").set_index(["column", "value"]).coefficient.to_dict()
    )
    assert terms["age", ""] == pytest.approx(0.8, abs=0.03) and ("years", "") not in terms
    assert terms["zone", "b"] - terms["zone", "a"] == pytest.approx(0.5, abs=0.03)
    assert np.exp(terms["", ""] + terms["zone", "a"] + terms["car", "van"]) == pytest.approx(8, rel=0.04)


@pytest.mark.parametrize(
    "settings",
    [
        ["train.loss=gamma", "model.layers=[{Dense: {units: 8, activation: relu}}, {Dense: 1}]"],
        ["train.loss=tweedie", "model.hidden=[8]", "model.offset=years"],
        ["train.loss={folder}/cost.py:cost", "model.members=4"],
    ],
)
def test_other_models_and_losses_give_ranges_that_follow_the_spread(tmp_path, settings):
    write(tmp_path / "cost.py", "def cost(y_true, y_pred):\n    return abs(y_true - y_pred)\n")
    settings = [setting.replace("{folder}", str(tmp_path)) for setting in settings]
    table = claims(6000)[0].eval("y = y + 1")
    report, weights = trained(tmp_path, table, "model.quantiles=[0.1, 0.5, 0.9]", "train.epochs=6", *settings)
    assert report.metrics["test"]["coverage"] == pytest.approx(0.8, abs=0.05)
    assert report.metrics["test"]["r2"] > 0.8
    if "deviance" not in report.metrics["test"]:
        assert report.metrics["test"]["loss"] == pytest.approx(report.metrics["test"]["mae"], rel=1e-4)
    else:
        assert report.metrics["eval"]["loss"] == pytest.approx(report.epochs[report.best_epoch - 1]["eval_loss"])

    claims(300, seed=1)[0].to_csv(tmp_path / "new.csv", index=False)
    by_numpy, by_octave = by_programs(weights, tmp_path / "new.csv")
    np.testing.assert_allclose(by_octave, by_numpy, rtol=1e-6)
    assert (np.diff(by_numpy[:, 1:]) >= 0).all()
    widths = (by_numpy[:, 3] - by_numpy[:, 1])[np.argsort(by_numpy[:, 0])]
    assert widths[-100:].mean() > 1.4 * widths[:100].mean()


def test_too_few_held_out_rows_for_a_level_are_refused(tmp_path):
    message = refusal(trained, tmp_path, claims(200)[0], "model={type: linear, quantiles: [0.99]}")
    assert "take 100 held-out rows to place" in message


def test_a_keys_baseline_and_a_warm_start_keep_the_offset(tmp_path):
    table = claims(3000)[0].assign(day=pandas.date_range("2024-01-01", periods=300).repeat(10))
    table.to_csv(tmp_path / "rows.csv", index=False)
    config = {
        "data": {"path": tmp_path / "rows.csv", "label": "y"},
        "split": {"time": "day", "eval_last": "6w", "test_last": "8w"},
        "model": {"offset": "years", "trees": 0, "members": 2},
        "train": {"epochs": 3},
        "evaluate": {"key": "zone"},
    }
    first = pipeline.run(config, tmp_path)
    # Each zone's mean count would have a deviance of 6.5, and its rate times the exposure has one of 3.7.
    assert first.baseline["test"]["deviance"] == pytest.approx(3.7, abs=0.7)
    second = pipeline.run(config | {"train": {"steps": 1, "learning_rate": 1e-9, "start_from": "serving"}}, tmp_path)
    assert second.metrics["test"]["deviance"] == pytest.approx(first.metrics["test"]["deviance"], rel=1e-3)


def test_a_users_loss_is_the_one_in_the_summary(tmp_path):
    claims(1500)[0].to_csv(tmp_path / "rows.csv", index=False)
    write(tmp_path / "cost.py", "def cost(y_true, y_pred):\n    return 2 * abs(y_true - y_pred)\n")
    config = {
        "data": {"path": tmp_path / "rows.csv", "label": "y"},
        "model": {"hidden": [16], "task": "regression"},
        "train": {"loss": f"{tmp_path}/cost.py:cost", "epochs": 8},
    }
    run = pipeline.run(config, tmp_path)
    assert run.status == "succeeded" and "abs(" in run.attached["train.loss"]["content"]
    for scores in (run.metrics["test"], run.baseline["test"]):
        assert scores["loss"] == pytest.approx(2 * scores["mae"], rel=1e-4)


def test_a_row_far_from_the_training_rows_gets_no_more_than_twice_the_highest_rate(tmp_path):
    random = np.random.default_rng(0)
    table = pandas.DataFrame({"x": random.uniform(-1, 1, 4000)})
    table["y"] = random.poisson(np.exp(2 + 3 * table.x))
    settings = {"model.bins": 0, "train.loss": "poisson", "train.effort": "quick"}
    run = pipeline.run(table, tmp_path / "root", "Trainer", label="y", overrides=settings)
    near, far = pipeline.predict(run, pandas.DataFrame({"x": [0.9, 4.0]}))["prediction"]
    assert near == pytest.approx(np.exp(4.7), rel=0.1)
    assert 1.8 * table.y.max() < far <= 2.001 * table.y.max()
