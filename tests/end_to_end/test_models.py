import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import tensorflow as tf
from sklearn import metrics

from rowmill import pipeline
from support import (
    PENGUINS,
    predict_with_numpy,
    public_file,
    read_csv,
    read_records,
    refusal,
    rowmill_here,
    write,
    write_rows,
)


def beside_weights(run, name):
    return Path(run.paths["weights"]).with_name(name)


@pytest.mark.slow
def test_a_classifier_answers_in_its_own_names_and_keeps_its_best_epoch(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 12)).round(3)
    labels = np.where(x[:, 0] + random.normal(size=600) > 0, "yes", "no")
    parts = ["train"] * 200 + ["eval"] * 200 + ["test"] * 200
    rows = [[*row, label, part] for row, label, part in zip(x, labels, parts, strict=True)]
    path = write_rows(tmp_path / "rows.csv", [[*"abcdefghijkl", "y", "part"], *rows, [*x[0], "maybe", "test"]])
    run = pipeline.run(
        {
            "data": {"path": path, "label": "y"},
            "split": {"column": "part"},
            "model": {"type": "mlp"},
            "train": {"patience": 3},
        },
        tmp_path,
    )
    assert "Left out 1 test row whose label is unknown, as no training row has it: 'maybe'" in "".join(run.warnings)

    losses = [
        epoch["eval_loss"] for epoch in json.loads(Path(run.paths["model_run"], "training.json").read_text())["epochs"]
    ]
    assert len(losses) == np.argmin(losses) + 4 < 60
    assert run.metrics["eval"]["loss"] == pytest.approx(min(losses), rel=1e-4)

    frame = pandas.read_csv(path)[400:600]
    found = pipeline.predict(run, frame.drop(columns=["y", "part"]))
    assert list(found.columns) == ["prediction", "probability_no", "probability_yes"]
    assert run.metrics["test"]["accuracy"] == metrics.accuracy_score(frame["y"], found["prediction"])
    assert run.metrics["test"]["auc"] == pytest.approx(
        metrics.roc_auc_score(frame["y"], found["probability_yes"]), abs=1e-3
    )
    by_numpy = predict_with_numpy(Path(run.paths["weights"]).parent, frame.to_dict("records"))
    np.testing.assert_allclose(found[["probability_no", "probability_yes"]], by_numpy, atol=1e-4)


def test_an_image_with_no_header_is_packed_and_its_classes_keep_their_numbers(tmp_path):
    random = np.random.default_rng(0)
    digits = random.choice([3, 7, 9], 300)
    pixels = random.integers(0, 100, (300, 64)) + 150 * (np.arange(64) % 10 == digits[:, None])
    path = write_rows(tmp_path / "digits.csv", np.c_[digits, pixels])
    run = pipeline.run(
        {"data": {"path": path, "label": "col0"}, "model": {"type": "linear"}, "train": {"epochs": 5}},
        tmp_path,
        "WeightsExporter",
    )
    assert set(read_records(Path(run.paths["examples"], "Split-test").iterdir())[0]) == {"col0", "image"}
    rowmill_here(
        "predict",
        "latest",
        write_rows(tmp_path / "new.csv", pixels[:20]),
        "-o",
        tmp_path / "out.csv",
        "--root",
        tmp_path,
    )
    found = pandas.read_csv(tmp_path / "out.csv")
    assert found["prediction"].tolist() == digits[:20].tolist()
    rows = [{f"col{at + 1}": value for at, value in enumerate(row)} for row in pixels[:20]]
    by_numpy = predict_with_numpy(Path(run.paths["weights"]).parent, rows)
    np.testing.assert_allclose(found[["probability_3", "probability_7", "probability_9"]], by_numpy, atol=1e-4)


def test_categories_alone_a_stated_task_and_no_held_out_rows(tmp_path):
    path = write_rows(
        tmp_path / "rows.csv", [["kind", "y"], *([kind, 100 * (1 + "abc".index(kind))] for kind in "abcabcabca" * 7)]
    )
    train = {"batch_size": 4, "epochs": 10, "learning_rate": 0.1}
    config = {
        "data": {"path": path, "label": "y"},
        "split": {"train": 1},
        "model": {"task": "regression", "type": "linear"},
        "train": train,
        "evaluate": {"gates": "warn"},
    }
    run = pipeline.run(config, tmp_path)
    assert (run.rows, run.metrics, run.training["steps"]) == ({"train": 70}, {}, 180)
    assert pipeline.predict(run, pandas.DataFrame({"kind": list("abc")}))["prediction"].tolist() == pytest.approx(
        [100, 200, 300], abs=1
    )
    terms = {
        term["value"] or term["term"]: float(term["coefficient"])
        for term in read_csv(beside_weights(run, "coefficients.csv"))
    }
    assert terms["intercept"] + terms["c"] == pytest.approx(300, abs=1)


OWN_FUNCTION = """
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    return {
        "bill": tft.scale_to_z_score(inputs["bill_length_mm"]),
        "flipper": tft.scale_to_z_score(inputs["flipper_length_mm"]),
        "year": tft.scale_to_z_score(inputs["year"]),
        "island": tft.compute_and_apply_vocabulary(inputs["island"], num_oov_buckets=1),
        "sex": tft.compute_and_apply_vocabulary(inputs["sex"]),
        "species_xf": tft.compute_and_apply_vocabulary(inputs["species"]),
    }
"""


@pytest.mark.slow
def test_a_change_in_an_imported_module_that_no_row_shows_still_makes_another_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    ending = '\ndef prepare(inputs):\n    return preprocessing_fn(inputs) | {"capped": limits.cap(inputs["year"])}\n'
    write(tmp_path / "own.py", "import limits" + OWN_FUNCTION + ending)
    config = {"data": {"path": PENGUINS, "label": "species"}, "features": {"preprocessing_fn": "own:prepare"}}
    made = []
    for at, limit in enumerate([1e5, 1e5, 1e6]):
        cap = SimpleNamespace(cap=lambda values, limit=limit: tf.minimum(tf.cast(values, tf.float32), limit))
        monkeypatch.setitem(sys.modules, "limits", cap)
        monkeypatch.delitem(sys.modules, "own", raising=False)
        made.append(pipeline.run({**config, "train": {"epochs": 1}}, tmp_path / str(at), "WeightsExporter"))
    first, again, changed = (run.outputs["model"]["content_hash"] for run in made)
    assert first == again != changed
    assert all(made[0].hashes[key] == made[2].hashes[key] for key in ("transform", "blocks", "weights"))


@pytest.mark.slow
def test_a_users_own_preprocessing_fn(tmp_path):
    module = write(tmp_path / "own.py", OWN_FUNCTION)
    config = {
        "data": {"path": PENGUINS, "label": "species", "shards": 3},
        "features": {"preprocessing_fn": module.as_posix()},
        "train": {"epochs": 8},
    }
    run = pipeline.run(config, tmp_path)
    assert run.metrics["test"]["accuracy"] > 0.9
    inputs = {
        (step["input"], step["column"])
        for step in read_csv(beside_weights(run, "preprocessing.csv"))
        if step["input"] != "label"
    }
    assert inputs == {
        ("numbers", "bill"),
        ("numbers", "flipper"),
        ("numbers", "year"),
        ("categories", "island"),
        ("categories", "sex"),
    }
    assert json.loads(beside_weights(run, "manifest.json").read_text())["self_contained"] is False
    frame = pandas.read_csv(PENGUINS)
    assert (pipeline.predict(run, frame)["prediction"] == frame["species"]).mean() > 0.9
    unknown, usual = (pipeline.predict(run, frame[:5].assign(year=year)) for year in (None, 2008))
    assert unknown.equals(usual)  # No training row lacks the year, so the function cannot have provided for it.

    write(module, OWN_FUNCTION.replace("bill_length_mm", "beak"))
    assert "own.py, line 6: KeyError: 'beak'" in refusal(pipeline.run, config, tmp_path)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": {"task": "regression"}}, "is read as text, so regression cannot"),
        ({"features": {"exclude": ["z"]}}, "features.exclude: there is no column 'z'"),
        ({"data": {"label": "yy"}}, "there is no column 'yy'. Did you mean 'y'?"),
        ({"train": {"device": "gpu"}}, "TensorFlow sees no GPU"),
    ],
)
def test_a_run_ends_with_the_reason_why_nothing_can_be_learned(tmp_path, settings, said):
    if "GPU" in said and tf.config.list_physical_devices("GPU"):
        pytest.skip("There is a GPU.")
    data = {"path": write(tmp_path / "rows.csv", "x,y\n1,a\n2,b\n"), "label": "y", **settings.get("data", {})}
    assert said in refusal(pipeline.run, {**settings, "data": data, "split": {"train": 1}}, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "label", "metric", "least"),
    [
        ("california_housing.csv.gz", "median_house_value", "r2", 0.75),
        ("mnist_test_10k.csv.gz", "col0", "accuracy", 0.93),
        ("titanic_train.csv", "Survived", "auc", 0.8),
        ("walmart_train.csv.gz", "Weekly_Sales", "r2", 0.3),
    ],
)
def test_real_data_is_learned_with_no_config(tmp_path, name, label, metric, least):
    run = pipeline.run({"data": {"path": public_file(name), "label": label}}, tmp_path)
    assert run.metrics["test"][metric] >= least
    if "titanic" in name:
        rowmill_here(
            "predict", "latest", public_file("titanic_test.csv"), "-o", tmp_path / "out.csv", "--root", tmp_path
        )
        found = pandas.read_csv(tmp_path / "out.csv")
        assert len(found) == 418 and found.notna().all(axis=None)


@pytest.mark.slow
def test_adults_test_labels_are_reported_as_unknown(tmp_path):
    files = {"train": public_file("adult.data.gz"), "test": public_file("adult.test.gz")}
    run = pipeline.run({"data": {"label": "col14"}, "split": {"files": files}, "train": {"epochs": 3}}, tmp_path)
    assert "Left out 16,281 test rows whose label is unknown, as no training row has it: '<=50K.', '>50K.'" in "".join(
        run.warnings
    )
    assert list(run.metrics) == ["eval"] and run.metrics["eval"]["auc"] > 0.88
