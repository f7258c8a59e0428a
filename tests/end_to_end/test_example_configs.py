"""Each config in configs/ runs, on look-alike data and, where there is one, on the real file."""

import json
import runpy
from pathlib import Path

import keras
import numpy as np
import pandas
import pytest

from rowmill import pipeline
from support import REPOSITORY, public_file, read_csv, read_records, refusal, rowmill_here, write_records

LOOK_ALIKE = runpy.run_path(str(REPOSITORY / "configs" / "look_alike.py"))
BOTH = pytest.mark.parametrize("is_real", [False, True], ids=["made up", "real"])


def made_up(name, folder, rows):
    return LOOK_ALIKE[name](folder, np.random.default_rng(0), rows)


def run(name, data, folder, *settings):
    config = pipeline.load_config(REPOSITORY / "configs" / f"{name}.yaml", [f"data.path={data}", *settings])
    return pipeline.run(config, folder / "root")


def shapes(found):
    manifest = json.loads(Path(found.paths["weights"]).with_name("manifest.json").read_text())
    return [
        weight["shape"] for layer in manifest["layers"] for weight in layer["weights"] if weight["name"] == "kernel"
    ]


def shards(found, split="train"):
    return sorted(Path(found.paths["examples"], f"Split-{split}").iterdir())


@BOTH
@pytest.mark.slow
def test_digits(tmp_path, is_real):
    data = public_file("mnist_test_10k.csv.gz") if is_real else made_up("digits", tmp_path, 300)
    found = run("digits", data, tmp_path, f"train.epochs={2 if is_real else 6}")  # A real one takes a minute.
    model = keras.saving.load_model(found.paths["keras"])
    assert [layer.name for layer in model.layers] == ["numbers", "grid", "conv2d", "flatten", "dropout", "dense"]
    assert shapes(found) == [[28, 28, 1, 3], [2352, 10]] and found.training["batch_size"] == 256
    assert (model.layers[2].kernel_regularizer.l2, model.layers[4].rate) == pytest.approx((0.001, 0.09))
    assert type(model.optimizer) is keras.optimizers.Adam
    assert found.metrics["test"]["accuracy"] > (0.9 if is_real else 0.3)


@pytest.mark.slow
def test_numeric_table(tmp_path):
    found = run("numeric_table", made_up("numeric_table", tmp_path, 30_000), tmp_path, "train.epochs=15")
    assert shapes(found) == [[28, 100], [100, 10], [10, 1]] and found.training["steps"] == 30
    assert shards(found)[0].suffix == ".zlib" and found.metrics["test"]["auc"] > 0.8
    assert keras.saving.load_model(found.paths["keras"]).get_layer("hidden_1").kernel_regularizer.l2 > 0


@BOTH
@pytest.mark.slow
def test_housing(tmp_path, is_real):
    if is_real:
        data = LOOK_ALIKE["in_many_files"](pandas.read_csv(public_file("california_housing.csv.gz")), tmp_path / "in")
    else:
        data = made_up("housing", tmp_path, 4000)
    found = run("housing", data, tmp_path)
    assert [[path.suffix for path in shards(found, split)] for split in found.rows] == [[".gz"] * 20] * 3
    assert {name: np.size(values) for name, values in read_records(shards(found))[0].items()} == {
        "inputs": 8,
        "median_house_value": 1,
    }
    epochs = json.loads(Path(found.paths["model_run"], "training.json").read_text())["epochs"]
    *earlier, renewed = (epoch["eval_loss"] for epoch in epochs[:-5])
    assert len(epochs) < 100 and all(epoch["eval_loss"] >= renewed - 0.01 for epoch in epochs[-5:])
    assert renewed < earlier[0] - 0.01
    assert type(keras.saving.load_model(found.paths["keras"]).optimizer) is keras.optimizers.SGD
    assert shapes(found)[1] == [30, 1] and found.evaluation["split"] == "test" and found.metrics["test"]["r2"] > 0.65


@pytest.mark.slow
def test_records_classifier(tmp_path):
    data = made_up("records_classifier", tmp_path, 1500)
    found = run("records_classifier", data, tmp_path)
    assert shapes(found) == [[4, 10], [10, 10], [10, 10], [10, 3]] and found.metrics["test"]["accuracy"] > 0.9
    stray = write_records(tmp_path / "stray" / "rows", [{"age": 1, "visits": 2, "spent": 3, "days": 4, "label": 7}])
    for split, files in (("train", [stray, data / "part-0.tfrecord"]), ("test", [data / "part-0.tfrecord", stray])):
        setting = "split={{train: 1, files: {{train: {}, test: {}}}}}".format(*files)
        assert f"The label 'label' is 7 in 1 {split} row, and model.classes has only 0, 1, 2." in refusal(
            run, "records_classifier", data, tmp_path / split, setting
        )


@BOTH
@pytest.mark.slow
def test_weekly_sales(tmp_path, is_real):
    data = public_file("walmart_train.csv.gz") if is_real else made_up("weekly_sales", tmp_path, 5720)
    found = run("weekly_sales", data, tmp_path, *([] if is_real else ["train.steps=200"]))
    assert (found.training["steps"], found.training["batch_size"]) == (20_000 if is_real else 200, 100)
    assert sum(found.rows.values()) == (421_570 if is_real else 5720) and found.metrics["test"]["r2"] > 0.87


@BOTH
@pytest.mark.slow
def test_store_sales(tmp_path, is_real):
    if is_real:
        paths = [public_file(f"walmart_{name}") for name in ("train.csv.gz", "features.csv.gz", "stores.csv")]
    else:
        folder = made_up("store_sales", tmp_path, 5720)
        paths = [folder / f"{name}.csv" for name in ("train", "features", "stores")]
    tables = [
        f"data.tables.{name}={path}"
        for name, path in zip(("sales", "features", "stores", "past"), [*paths, paths[0]], strict=True)
    ]
    config = pipeline.load_config(REPOSITORY / "configs" / "store_sales.yaml", [*tables, *["train.epochs=4"] * is_real])
    found = pipeline.run(config, tmp_path)
    assert found.status == "succeeded" and found.metrics["test"]["mae"] < found.baseline["test"]["mae"]
    assert sum(found.rows.values()) == (421_570 if is_real else 5720) and found.metrics["test"]["r2"] > 0.8
    new = pandas.read_csv(paths[0]).sample(500, random_state=0)
    new.drop(columns="Weekly_Sales").to_csv(tmp_path / "new.csv", index=False)
    rowmill_here("predict", "latest", tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--root", tmp_path)
    assert np.corrcoef(pandas.read_csv(tmp_path / "out.csv")["prediction"], new["Weekly_Sales"])[0, 1] > 0.85


@pytest.mark.slow
def test_linear_records(tmp_path):
    found = run("linear_records", made_up("linear_records", tmp_path, 12_000), tmp_path)
    terms = read_csv(Path(found.paths["weights"]).with_name("coefficients.csv"))
    truth = np.c_[np.full(10, LOOK_ALIKE["INTERCEPT"]), LOOK_ALIKE["COEFFICIENTS"].T]
    np.testing.assert_allclose(np.reshape([float(term["coefficient"]) for term in terms], (10, 41)), truth, atol=0.02)
    assert found.training["batch_size"] == 1024 and found.metrics["test"]["r2"] > 0.9999

    new = write_records(tmp_path / "new", [{"X": np.ones(40), "key": "a,b", "n": 2**60}, {"X": np.zeros(40)}], "GZIP")
    rowmill_here(
        "predict", "latest", new, "-o", tmp_path / "out.csv", "--keep=key", "--keep=n", "--root", tmp_path / "root"
    )
    ones, zeros = read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose([float(ones[f"prediction_{at}"]) for at in range(10)], truth.sum(axis=1), atol=0.05)
    assert [ones["key"], ones["n"], zeros["key"], zeros["n"]] == ["a,b", str(2**60), "", ""]


@pytest.mark.slow
def test_daily(tmp_path):
    days = made_up("daily", tmp_path, 9000)
    first, second = (run("daily", days, tmp_path, f"data.until=2026-03-{day}") for day in (28, 29))
    assert [first.status, second.status] == ["succeeded"] * 2
    assert [span["cached"] for span in second.spans] == [True] * 13 + [False]
