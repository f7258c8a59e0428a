"""Rare events, forecasts and reasons, through whole runs."""

import itertools
import json
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pandas
import pytest
import tensorflow as tf

from pages import read_page
from rowmill import pipeline
from support import REPOSITORY, example, public_file, read_csv, refusal, rowmill_here

sys.path.append(str(REPOSITORY))
from benchmarks.problems import frauds

FEW = {"train.epochs": 4, "model.trees": 60, "model.members": 2}


def payments(rows, seed):
    """About 4% are frauds, which is the first class in order."""
    random = np.random.default_rng(seed)
    table = pandas.DataFrame(
        {"risk": random.normal(size=rows), "hour": random.integers(24, size=rows), "noise": random.random(rows)}
    )
    chances = 1 / (1 + np.exp(5 - 1.6 * table["risk"] - 2 * (table["hour"] < 5)))
    return table.assign(verdict=np.where(random.random(rows) < chances, "fraud", "ok"))


@pytest.fixture(scope="module")
def flagging(tmp_path_factory):
    settings = FEW | {
        "evaluate.decision": {"recall": 0.8},
        "evaluate.thresholds": {"recall": 0.5},
        "train.monitor": "f1",
    }
    return pipeline.run(
        payments(6000, 0), label="verdict", overrides=settings, root=tmp_path_factory.mktemp("flagging")
    )


def test_the_threshold_gives_its_recall_by_every_way_of_asking(flagging):
    new, threshold = payments(20_000, 1), flagging.training["threshold"]
    found, is_fraud = pipeline.predict(flagging, new), new["verdict"] == "fraud"
    assert flagging.training["positive"] == "fraud" and threshold < 0.2
    assert ((found["prediction"] == "fraud") == (found["probability_fraud"] > threshold)).all()
    assert (found["prediction"][is_fraud] == "fraud").mean() == pytest.approx(0.8, abs=0.07)
    assert found["probability_fraud"].mean() == pytest.approx(is_fraud.mean(), rel=0.2)
    few, wanted = new[:300].drop(columns="verdict"), found["prediction"][:300].tolist()
    signatures, rows = tf.saved_model.load(flagging.paths["pushed"]).signatures, few.to_dict("records")
    columns, records = {name: tf.constant(few[name], tf.float32) for name in few}, tf.constant(list(map(example, rows)))
    for answers in (
        signatures["serving_default"](**columns),
        signatures["serving_examples"](records),
        signatures["serving_bulk"](records),
    ):
        assert answers["prediction"].numpy().astype(str).ravel().tolist() == wanted
    assert (
        runpy.run_path(str(Path(flagging.paths["weights"]).with_name("predict.py")))["predict"](rows)[
            "prediction"
        ].tolist()
        == wanted
    )


def test_the_eval_rows_are_learned_from_and_so_scored_out_of_fold(flagging):
    evaluation = json.loads(Path(flagging.paths["evaluation"], "evaluation.json").read_text())
    assert flagging.training["folds"] == 2 and list(evaluation["splits"]) == list(flagging.intervals) == ["test"]
    assert flagging.metrics["eval"]["recall"] == pytest.approx(0.8, abs=0.01)
    model = keras.saving.load_model(flagging.paths["keras"])  # With Keras's own layers alone.
    assert model.get_layer("tree_leaves") and type(model.optimizer) is keras.optimizers.Adam


@pytest.mark.slow
def test_a_later_model_folds_only_as_the_earlier_one_did(flagging, tmp_path):
    def started_from(run, **train):
        settings = {"train": {"start_from": run.paths["weights"], "epochs": 1, "learning_rate": 1e-9, **train}}
        return pipeline.run(payments(6000, 0), label="verdict", overrides=settings | {"model.trees": 0}, root=tmp_path)

    first, second = started_from(flagging), started_from(flagging, seed=7)
    assert second.training["folds"] == 2 and second.metrics["eval"] == pytest.approx(first.metrics["eval"], rel=1e-3)
    unfolded = started_from(flagging, use_eval=False)
    assert any("has learned from its eval rows" in text for text in unfolded.warnings)
    assert "there are no test rows" in refusal(
        pipeline.run,
        payments(6000, 0),
        label="verdict",
        overrides={"train.start_from": flagging.paths["weights"], "split": {"train": 0.9, "eval": 0.1}},
        root=tmp_path,
    )
    assert started_from(unfolded).training["folds"] == 0


def test_the_report_leads_with_pr_auc_and_shows_the_threshold(flagging):
    page = read_page(flagging.paths["report"])
    tile = page.all(style="tiles")[0].all(style="card")[0].text
    assert tile.startswith("PR-AUC on test") and "95% interval" in tile
    assert "This verdict rests on" in page["verdict"].text and page["verdict"].attributes["class"] == "warning"
    point = page.titled("Precision and recall").points("second")
    np.testing.assert_allclose(point, [[flagging.metrics["test"][name] for name in ("recall", "precision")]], atol=1e-3)
    assert sum("in use" in row[0] for row in page.titled("Thresholds").rows) == 1 and page.titled("Calibration")
    assert (
        page["errors"].all("table")[-1].rows[1][0] in ("fraud", "ok")
        and len(page["errors"].all("table")[-1].rows) == 11
    )
    assert page["importance"].all("tr", "few")[-1].text.startswith("noise")
    curve = page.titled("By risk").points("first")
    assert curve[-1, 1] > 10 * curve[0, 1] and curve[0, 0] < -1.5 and curve[-1, 0] > 1.5


def test_reasons_add_up_to_the_distance_from_the_average(flagging, tmp_path):
    payments(500, 2).to_csv(tmp_path / "new.csv", index=False)
    for count in (1, 9):  # Its own earlier output may be replaced.
        arguments = flagging.run_id, tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--root", flagging.root
        said = rowmill_here("predict", *arguments, f"--explain={count}").stderr
    found = pandas.read_csv(tmp_path / "out.csv")
    assert list(found)[3:] == [f"{kind}_{rank}" for rank in (1, 2, 3) for kind in ("reason", "effect")]
    average = float(said.partition("a probability of ")[2].split()[0])
    np.testing.assert_allclose(found.filter(like="effect").sum(axis=1), found["probability_fraud"] - average, atol=1e-5)
    worst = found.loc[found["probability_fraud"].idxmax()]
    assert worst["reason_1"] in ("risk", "hour") and worst["effect_1"] >= worst["effect_2"] > 0


def test_a_linear_models_reasons_are_its_coefficients_times_the_distances_from_the_means(tmp_path):
    table = payments(3000, 0).assign(part="train").eval("y = 40 * risk - hour + 100")
    table.loc[:99, "part"] = "test"
    run = pipeline.run(
        table, label="y", overrides={"model.type": "linear", "split.column": "part", "train.epochs": 2}, root=tmp_path
    )
    terms = read_csv(Path(run.paths["weights"]).with_name("coefficients.csv"))
    values = {term["value"]: float(term["coefficient"]) for term in terms if term["column"] == "verdict"}
    parts = {
        term["column"]: table[term["column"]] * float(term["coefficient"]) for term in terms if term["term"] == "value"
    }
    parts = pandas.DataFrame(parts | {"verdict": table["verdict"].map(values)})
    wanted = parts - parts[100:].mean()
    for at, row in enumerate(pipeline.load(run).predict(table[:50].to_dict("records"), explain=4)):
        found = {row[f"reason_{rank}"]: row[f"effect_{rank}"] for rank in (1, 2, 3, 4)}
        assert found == pytest.approx(wanted.iloc[at].to_dict(), abs=1e-3)


@pytest.mark.parametrize("model", [{"model.hidden": [8]}, pytest.param({}, marks=[pytest.mark.slow, pytest.mark.ci])])
def test_class_weights_flag_about_the_same_rows_with_calibrated_probabilities(tmp_path, model):
    table, new, settings = (
        payments(4000, 0),
        payments(5000, 1),
        model | {"train.class_weights": "balanced", "train.epochs": 4},
    )
    runs = [
        pipeline.run(table, label="verdict", overrides=settings | calibration, root=tmp_path, until="Trainer")
        for calibration in ({"model.calibrate": False}, {})
    ]
    before, after = (pipeline.predict(run, new) for run in runs)
    assert (before["prediction"] == after["prediction"]).mean() > 0.9 and before["probability_fraud"].mean() > 0.15
    threshold = runs[1].training["threshold"]  # Balanced, a fraud weighs as much more as it is rarer.
    assert threshold == pytest.approx(runs[1].training["positive_share"], rel=1e-5)
    assert ((after["prediction"] == "fraud") == (after["probability_fraud"] > threshold)).all()
    assert after["probability_fraud"].mean() == pytest.approx((new["verdict"] == "fraud").mean(), rel=0.2)


@pytest.fixture(scope="module")
def sales():
    random = np.random.default_rng(0)
    table = pandas.DataFrame(
        itertools.product(pandas.date_range("2024-01-01", periods=60), "ABCDEF", range(8)),
        columns=["day", "shop", "item"],
    )
    level = np.tile(random.uniform(10, 100, 48), 60) + 10 * (table["day"].dt.weekday > 4)
    table["plan"] = (level + random.normal(0, 0.2, len(table))).mask(table.index % 10 == 0)
    return table.assign(weight=1 + 4 * (table["shop"] == "A"), sold=level + random.normal(0, 1, len(table)))


SPLIT = {"split": {"time": "day", "eval_last": "7d", "test_last": "14d"}, "evaluate.weight": "weight"}


@pytest.mark.slow
def test_out_of_time_the_baseline_is_the_mean_of_each_key_and_the_default_beats_it(sales, tmp_path):
    run = pipeline.run(sales.drop(columns="plan"), label="sold", overrides=SPLIT | {"train.epochs": 10}, root=tmp_path)
    train, test = sales[: -21 * 48], sales[-14 * 48 :]
    means = test[["shop", "item"]].join(train.groupby(["shop", "item"])["sold"].mean(), ["shop", "item"])["sold"]
    assert run.evaluation["baseline"] == "the mean of each shop and item" and run.training["folds"] == 0
    for found, answers in ((run.baseline, means), (run.metrics, pipeline.predict(run, test)["prediction"])):
        assert found["test"]["mae"] == pytest.approx(
            np.average((answers - test["sold"]).abs(), weights=test["weight"]), rel=1e-4
        )
    assert run.metrics["test"]["mae"] < run.baseline["test"]["mae"] / 2
    assert "the mean of each shop and item" in read_page(run.paths["report"]).titled("MAE over time").text


def test_the_users_forecast_is_no_input_and_must_be_beaten(sales, tmp_path):
    settings = SPLIT | {"evaluate.baseline": "PLAN", "model.type": "linear", "train.epochs": 2}
    run, test = pipeline.run(sales, label="sold", overrides=settings, root=tmp_path), sales[-14 * 48 :].dropna()
    assert run.status == "rejected" and "plan" not in pipeline.load(run).example
    assert run.reasons[0].startswith(
        f"The model does not outperform the column 'plan' on the {len(test)} test rows that it covers"
    )
    assert run.baseline["test"]["mae"] == pytest.approx(
        np.average((test["plan"] - test["sold"]).abs(), weights=test["weight"]), rel=1e-4
    )
    errors = (pipeline.predict(run, test)["prediction"] - test["sold"]).abs()
    beside = run.evaluation["beside_baseline"]["test"]["mae"]
    assert beside == pytest.approx(np.average(errors, weights=test["weight"]), rel=1e-4)
    assert "On the baseline’s rows" in Path(run.paths["report"]).read_text()
    for key, said in (("baseline", "cannot stand for the label"), ("weight", "should be a column of numbers")):
        assert said in refusal(
            pipeline.run, sales, label="sold", overrides=settings | {f"evaluate.{key}": "shop"}, root=tmp_path
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "aim"), [(None, {"recall": 0.8}), ("balanced", {"recall": 0.8}), ("balanced", None)]
)
@pytest.mark.parametrize("name", ["mammography", "frauds"])
def test_rare_events_get_their_recall_and_honest_probabilities(tmp_path, name, weights, aim):
    if name == "frauds":
        table, count = frauds(400_000), 100_000
    else:
        table, count = (
            pandas.read_csv(public_file("mammography.csv.gz"), header=None)
            .add_prefix("x")
            .sample(frac=1, random_state=0),
            7500,
        )
    label, settings = table.columns[-1], {"evaluate.decision": aim, "train.class_weights": weights}
    run, new = pipeline.run(table[:count], label=label, overrides=settings, root=tmp_path), table[count:]
    found, is_positive = pipeline.predict(run, new), new[label] == table[label].value_counts().idxmin()
    recall, (low, high) = (found["prediction"] == new[label])[is_positive].mean(), run.intervals["test"]["recall"]
    print(name, weights, recall, low, high, found.iloc[:, -1].mean(), is_positive.mean(), run.metrics["test"])
    assert not aim or (low <= 0.8 <= high and recall == pytest.approx(0.8, abs=(high - low) / 2))
    assert found.iloc[:, -1].mean() == pytest.approx(table[label].value_counts(normalize=True).min(), rel=0.2)
