"""What default settings refuse, in whole runs."""

import json
import shutil

import numpy as np
import pandas
import pytest

from rowmill import pipeline
from support import public_file, rowmill_here


def refused_run(*arguments, root):
    return json.loads(rowmill_here("run", *arguments, "--root", root, "--json", status=3).stdout)


def assert_shuffled_labels_do_not_replace_a_good_model(good, shuffled, root, *settings):
    first = pipeline.run(good, root, label="y", overrides=settings)
    second = pipeline.run(shuffled, root, label="y", overrides=settings)
    assert (first.status, second.status, second.name) == ("succeeded", "rejected", first.name)
    assert second.reasons[0].startswith("The serving model predicts 'y' in this data far worse than its own")
    assert second.reasons[1].startswith("The model does not outperform always predicting the most common class")
    assert [version.name for version in (root / first.name / "serving").iterdir()] == ["1"]
    assert second.run_id in second.advice


@pytest.mark.slow
def test_a_file_of_the_same_name_with_shuffled_labels_is_refused(tmp_path):
    random = np.random.default_rng(0)
    table = pandas.DataFrame(random.normal(size=(600, 2)).round(3), columns=["a", "b"])
    labels = (table["a"] > table["b"]).astype(int)
    for folder, column in (("good", labels), ("shuffled", random.permutation(labels))):
        (tmp_path / folder).mkdir()
        table.assign(y=column).to_csv(tmp_path / folder / "churn.csv", index=False)
    paths = (tmp_path / folder / "churn.csv" for folder in ("good", "shuffled"))
    quick = "model.type=linear", "train={epochs: 5, learning_rate: 0.1}"
    assert_shuffled_labels_do_not_replace_a_good_model(*paths, tmp_path / "root", *quick)


@pytest.mark.slow
def test_the_churn_case(tmp_path):
    paths = (public_file(f"../cases/defaults/{folder}/churn.csv") for folder in ("good", "shuffled"))
    assert_shuffled_labels_do_not_replace_a_good_model(*paths, tmp_path)


@pytest.mark.slow
def test_a_column_named_like_an_id_that_grows_a_hundredfold_is_refused(tmp_path):
    run = refused_run(public_file("../cases/defaults/days"), "--label=y", "--set=data.window=4", root=tmp_path)
    assert run["reasons"][0].startswith("In span 2026-03-07, 'price_index' seems to have changed units")
    assert run["advice"] == ""  # There is no model.


@pytest.mark.slow
def test_a_threshold_on_a_keras_error_is_the_most_allowed_whatever_its_name(tmp_path, monkeypatch):
    folder = shutil.copytree(public_file("../cases/defaults/fn"), tmp_path / "fn")
    monkeypatch.syspath_prepend(folder)
    random = np.random.default_rng(0)
    inputs = random.normal(size=600).round(3)
    table = pandas.DataFrame({"x": inputs, "y": (50 + 5 * inputs + random.normal(0, 8, 600)).round(2)})
    table.to_csv(tmp_path / "positive.csv", index=False)
    run = refused_run(folder / "mape.yaml", root=tmp_path / "root")
    mape = run["metrics"]["test"]["mape"]
    assert run["reasons"][0] == f"The test mape is {mape:.6g}, above the most allowed, 5 (evaluate.thresholds)."
