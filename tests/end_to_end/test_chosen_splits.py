"""Whole runs with no split in the config: the score is the one that new rows get."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

from rowmill import pipeline
from rowmill.components.formats.preprocessing import Preprocessing
from support import public_file, read_records, rowmill_here

pytestmark = pytest.mark.slow


def case(name):
    return public_file(f"../cases/defaults/{name}")


def run_command(path, label, root, *flags, status=0):
    return json.loads(
        rowmill_here("run", path, f"--label={label}", "--root", root, "--json", *flags, status=status).stdout
    )


def records(run, split):
    return read_records(sorted(Path(run["paths"]["examples"], f"Split-{split}").iterdir()))


def test_coin_tosses_by_patient_show_no_skill(tmp_path):
    run = run_command(case("patients.csv"), "ill", tmp_path, status=3)
    train, test = ({row["patient_id"] for row in records(run, split)} for split in ("train", "test"))
    assert test and not train & test
    low, high = run["intervals"]["test"]["auc"]
    assert low < 0.5 < high and "pushed" not in run["paths"]
    assert "patient_id" not in Preprocessing.load(run["paths"]["transform_graph"]).used


def test_copies_under_other_ids_share_a_split(tmp_path):
    run = run_command(case("copies.csv"), "y", tmp_path, "--until=ExampleGen")
    train, test = (
        {tuple(row[name] for name in "abcdef") for row in records(run, split)} for split in ("train", "test")
    )
    assert test and not train & test


def test_the_users_files_stay_the_splits_and_an_evaluate_weight_changes_no_weights(tmp_path):
    """The labels in eval.csv are 10 higher than the others, so a model that had learned from it would show that."""
    settings = ([], ["--set=split.seed=1"], ["--set=evaluate.weight=one"], ["--set=evaluate.key=one"])
    runs = [run_command(case("own"), "y", tmp_path, "--set=evaluate.gates=warn", *flags) for flags in settings]
    assert all(run["rows"] == {"train": 600, "eval": 200, "test": 200} for run in runs)
    assert runs[0]["training"]["folds"] == 0 and runs[0]["metrics"]["eval"]["mae"] > 5
    assert len({run["hashes"]["weights"] for run in runs}) == 1


def test_an_evaluate_weight_changes_no_weights_of_a_model_in_folds(tmp_path):
    settings = ([], ["--set=evaluate.weight=one"])
    plain, weighted = (run_command(case("own/train.csv"), "y", tmp_path, *flags) for flags in settings)
    assert plain["training"]["folds"] > 0 and plain["hashes"]["weights"] == weighted["hashes"]["weights"]


def test_ids_and_names_are_in_the_records_alone(tmp_path):
    data = Path(shutil.copy(case("loans.csv"), tmp_path))
    with data.open("a") as file:
        file.write("CANARY-9999,too few cells\n")
    run = run_command(data, "cost", tmp_path / "root", "--set=data.max_bad_rows=1")
    stored = (path for path in (tmp_path / "root").rglob("*") if path.is_file())
    leaks = [path for path in stored if b"CANARY-" in path.read_bytes() or b"person0" in path.read_bytes()]
    assert leaks and all(path.name.startswith(("data_tfrecord", "rejects.csv")) for path in leaks), leaks
    assert run["status"] == "succeeded"


def test_the_score_of_a_log_is_that_of_later_rows(tmp_path):
    """The level changes every ten days. A split at random would score a model that knows each level."""
    random = np.random.default_rng(0)
    day = np.repeat(np.arange(130), 100)
    x = random.normal(size=len(day))
    logits = 1.5 * x + random.normal(0, 2, 13)[day // 10]
    rows = pandas.DataFrame({
        "day": pandas.Timestamp("2026-01-01") + pandas.to_timedelta(day, "D"),
        "x": x.round(4),
        "y": (random.logistic(size=len(day)) < logits).astype(int),
    })  # fmt: skip
    rows[day < 120].to_csv(tmp_path / "log.csv", index=False)
    run = pipeline.run({"data": {"path": tmp_path / "log.csv", "label": "y"}}, tmp_path / "root")
    later = rows[day >= 120]
    score = roc_auc_score(later.y, pipeline.predict(run, later).iloc[:, -1])
    assert run.status == "succeeded" and run.metrics["test"]["auc"] == pytest.approx(score, abs=0.05)
