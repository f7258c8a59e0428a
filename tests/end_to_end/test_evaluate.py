"""`evaluate` with trained models, as a command and from Python, against scikit-learn and the runs' own figures."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import polars
import pytest
from sklearn import metrics

from rowmill import pipeline
from support import refusal, rowmill, rowmill_here, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
INPUTS = ["x", "z", "shop", "town"]


def test_a_copied_version_is_scored_as_scikit_learn_scores_its_predictions(messy, tmp_path):
    """Only a copy is used, as other tests look at what the shared root has recorded."""
    folder = shutil.copytree(messy.run.paths["pushed"], tmp_path / "copy")
    frame = pandas.read_csv(messy.config["data"]["path"], nrows=500)
    with pytest.warns(UserWarning, match="Left out 10 rows with no label") as caught:
        result = pipeline.evaluate(folder, frame)
    (scores,) = result["runs"]
    assert (result["rows"], scores["run_id"], scores["unlabelled_rows"]) == (490, messy.run.run_id, 10)
    assert scores["trained_rows"] is None and scores["data"] == "DataFrame" and caught[-1].filename == __file__
    frame = frame.dropna(subset="Price")
    assert_close(scores["metrics"], expected(frame["Price"], pipeline.predict(folder, frame)))

    test_rows = Path(messy.run.paths["examples"]) / "Split-test"
    (scores,) = json.loads(rowmill_here("evaluate", folder, test_rows, "--json", cwd=tmp_path).stdout)["runs"]
    assert_close(scores["metrics"], messy.run.metrics["test"])
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def test_a_wrong_call_is_refused():
    assert "or a list of such" in refusal(pipeline.evaluate, [], NEW)
    assert "data should be a pandas" in refusal(pipeline.evaluate, "latest", NEW.to_numpy())


def expected(true, predictions, weights=None):
    """scikit-learn's metrics of what `predict` gave."""
    predicted = predictions["prediction"]
    probabilities = predictions.filter(like="probability").to_numpy(float)
    classes = sorted(set(true))
    if not probabilities.size:
        scorers = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
        return {name: score(true, predicted.astype(float), sample_weight=weights) for name, score in scorers.items()}
    average = "binary" if len(classes) == 2 else "macro"
    by_class = metrics.precision_recall_fscore_support(true, predicted, average=average, pos_label=classes[1])
    scores = dict(zip(("precision", "recall", "f1"), by_class, strict=False))
    scores |= {"accuracy": metrics.accuracy_score(true, predicted), "loss": metrics.log_loss(true, probabilities)}
    if len(classes) == 2:
        scores["auc"] = metrics.roc_auc_score(true, probabilities[:, 1])
        scores["pr_auc"] = metrics.average_precision_score(true == classes[1], probabilities[:, 1])
    return scores


def assert_close(scores, wanted):
    assert wanted and {name: scores[name] for name in wanted} == pytest.approx(wanted, rel=1e-6, abs=1e-6)


def table(rows, seed):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows)).round(6)
    shop = random.integers(1, 5, rows)
    signal = x + z + (shop == 2) + noise / 2
    return pandas.DataFrame(
        {
            "x": x,
            "z": z,
            "shop": shop,
            "town": random.choice(["Oslo", "Köln", "Lima"], rows),
            "part": np.resize(["train"] * 3 + ["eval", "test"], rows),
            "day": pandas.Timestamp("2024-01-01") + pandas.to_timedelta(np.arange(rows) // 4, "D"),
            "churn": np.where(signal > 0, "yes", "no"),
            "grade": np.digitize(signal, [-1, 0, 1]) * 10,
            "price": (1000 + 100 * signal).round(2),
            "claims": random.poisson(np.exp(signal / 3)),
            "years": random.uniform(0.5, 2, rows).round(3),
        }
    )


TRAINING = table(2000, seed=0)
NEW = table(3000, seed=1)
RUNS = {  # The columns beside the inputs, and the settings.
    "churn": (["churn"], {}),
    "blind": (["churn"], {"data.label": "churn", "features.exclude": ["z"]}),
    "grade": (["grade"], {"model.task": "classification"}),
    "price": (["price", "years"], {"evaluate.weight": "years", "features.exclude": ["years"]}),
    "both": (["price", "churn"], {"data.label": ["price", "churn"]}),
    "pair": (["price", "years"], {"data.pack": {"pair": {"columns": ["price", "years"]}}}),
    "claims": (
        ["claims", "years"],
        {"train.loss": "poisson", "model.offset": "years", "model.quantiles": [0.1, 0.9], "model.task": "regression"},
    ),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluate") / "root"


@pytest.fixture(scope="module")
def trained(root):
    """Gives the run of a name in `RUNS`, which is trained when it is first asked for."""

    @functools.cache
    def train(name):
        columns, settings = RUNS[name]
        path = saved(TRAINING[[*INPUTS, "part", *columns]], root.parent / f"{name}.csv")
        return linear_run(root, {"name": name, "data": {"path": path, "label": name}}, settings)

    return train


def linear_run(root, config, settings):
    defaults = {"split": {"column": "part"}, "model": {"type": "linear"}, "train": {"epochs": 5}}
    return pipeline.run(defaults | config, root, overrides={"evaluate.gates": "warn", **settings})


def saved(frame, path):
    frame.to_csv(path, index=False)
    return str(path)


def scores_of(run, data, **options):
    return pipeline.evaluate(run, data, **options)["runs"][0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["churn", "grade", "price"])
def test_it_equals_scikit_learn_on_the_predictions(trained, name, tmp_path):
    run = trained(name)
    scores = scores_of(run, saved(NEW, tmp_path / "new.csv"))
    weights = NEW["years"] if name == "price" else None
    assert_close(scores["metrics"], expected(NEW[name], pipeline.predict(run, NEW), weights))
    assert all(low <= scores["metrics"][metric] <= high for metric, (low, high) in scores["intervals"].items())
    assert (scores["rows"], scores["trained_rows"]) == (3000, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_on_a_runs_test_rows_it_gives_the_runs_figures(trained, name, tmp_path):
    run = trained(name)
    scores = scores_of(run, saved(TRAINING[TRAINING["part"] == "test"], tmp_path / "test.csv"))
    assert scores["metrics"].keys() == run.metrics["test"].keys() and scores["trained_rows"] == 0
    assert_close(scores["metrics"], run.metrics["test"])
    assert_close(scores["baseline"], run.baseline["test"])
    for metric, interval in run.intervals["test"].items():
        assert scores["intervals"][metric] == pytest.approx(interval, rel=1e-5)
    stored = json.loads((Path(run.paths["evaluation"]) / "evaluation.json").read_text())["splits"]["test"]["slices"]
    assert stored and slice_sizes(scores["slices"]) == slice_sizes(stored)


def slice_sizes(slices):
    return {column: {part["value"]: part["rows"] for part in parts} for column, parts in slices.items()}


@pytest.mark.slow
def test_every_format_gives_the_same_scores_and_finds_the_training_rows(trained, tmp_path):
    run = trained("churn")
    mixed = pandas.concat([NEW[:700], TRAINING[:500]], ignore_index=True).drop(columns="day")
    mixed.to_parquet(tmp_path / "rows.parquet")
    mixed.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    mixed.to_csv(tmp_path / "rows.csv.gz", index=False, sep=";", decimal=",")
    rowmill_here("convert", tmp_path / "rows.parquet", tmp_path / "records")
    results = [
        pipeline.evaluate(run, data) for data in (mixed, polars.DataFrame(mixed.to_dict("list")), *tmp_path.iterdir())
    ]
    trained_parts = ["train", "eval"] if run.training["folds"] else ["train"]
    count = TRAINING[:500]["part"].isin(trained_parts).sum()
    for result in results:
        assert_close(result["runs"][0]["metrics"], results[0]["runs"][0]["metrics"])
        assert result["runs"][0]["trained_rows"] == count
        assert f"was trained on {count} of these 1,200 rows" in result["warnings"][-1]
    for model in (run, run.paths["pushed"]):
        assert scores_of(model, run.config["data"]["path"])["trained_rows"] == count * 4


@pytest.mark.slow
def test_later_runs_are_compared_with_the_first_on_the_same_rows(trained, root, tmp_path):
    """The table has several shards, and more rows than the intervals are drawn from."""
    rows = table(150_000, seed=2)
    runs = [trained(name) for name in ("blind", "churn", "blind", "price")]
    result = pipeline.evaluate([run.run_id for run in runs], saved(rows, tmp_path / "new.csv"), root)
    first, better, same, other = result["runs"]
    assert first["difference"] is None and better["compared_with"] == runs[0].run_id
    assert same["difference"]["intervals"]["auc"] == [0, 0]
    assert other["difference"] is None and "they predict different things" in result["warnings"][-1]

    is_right = [pipeline.predict(run, rows)["prediction"] == rows["churn"] for run in runs[:2]]
    gains = is_right[1].astype(int) - is_right[0]
    low, high = better["difference"]["intervals"]["accuracy"]
    assert better["difference"]["metrics"]["accuracy"] == pytest.approx(gains.mean()) and low > 0
    assert (high - low) / 2 == pytest.approx(1.96 * gains.sem(), rel=0.3)


@pytest.mark.slow
def test_missing_labels_are_left_out_and_unknown_classes_are_mistakes(trained):
    run = trained("churn")
    labels = [None] * 100 + ["maybe"] * 300 + [f"{label.title()}." for label in NEW["churn"][400:]]
    result = pipeline.evaluate(run, NEW.assign(churn=labels))
    (scores,) = result["runs"]
    assert (scores["rows"], scores["unlabelled_rows"], scores["unknown_class_rows"]) == (2900, 100, 300)
    right = (pipeline.predict(run, NEW)["prediction"] == NEW["churn"])[400:].sum()
    assert scores["metrics"]["accuracy"] == pytest.approx(right / 2900)
    assert "such as 'maybe'. It knows 'no', 'yes'. Those rows count as mistakes" in result["warnings"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rows", "said"),
    [
        ("churn", NEW.drop(columns="churn"), "DataFrame lacks the label, 'churn'"),
        ("churn", NEW.drop(columns="x"), "has no column 'x', which the model needs"),
        ("churn", NEW.assign(churn=None), "has no row with a value in 'churn'"),
        ("churn", NEW.assign(churn=1), "Write the classes as in training"),
        ("churn", NEW[:0], "has no row"),
        ("pair", NEW.drop(columns="years"), "lacks the label, 'price', 'years'"),
        ("price", NEW.drop(columns="years"), "give --set evaluate.weight=null"),
        ("price", NEW.assign(years=0), "'years' is 0 in every row"),
        ("price", NEW.assign(price=["high", *NEW["price"][1:].astype(str)]), "max_bad_rows=N to leave such rows out"),
        ("claims", NEW.assign(claims=-1), "a log link cannot give a negative value"),
    ],
)
def test_what_cannot_be_scored_is_refused(trained, name, rows, said):
    message = refusal(pipeline.evaluate, trained(name), rows)
    assert said in message and "rowmill-" not in message


@pytest.mark.slow
def test_slices_a_baseline_and_weights_may_be_any_columns(trained):
    rows = NEW.assign(
        subject=np.resize(["ann", "bo"], 3000), town=np.resize(["Oslo", "NULL"], 3000), forecast=NEW["price"] + 7
    )
    overrides = {
        "evaluate": {"slices": ["subject", "shop", "x", "town", "absent"], "baseline": "forecast", "weight": None}
    }
    result = pipeline.evaluate(trained("price"), rows, overrides=overrides)
    (scores,) = result["runs"]
    sizes = slice_sizes(scores["slices"])
    assert sizes["subject"] == {"ann": 1500, "bo": 1500} and list(sizes["shop"]) == ["1", "2", "3", "4"]
    assert sizes["town"] == {"Oslo": 1500, "(missing)": 1500}
    assert list(sizes["x"].values()) == [600] * 5 and "no column 'absent'" in "".join(result["warnings"])
    ann = rows[rows["subject"] == "ann"]
    predictions = pipeline.predict(trained("price"), ann)
    assert_close(scores["slices"]["subject"][0]["metrics"], expected(ann["price"], predictions))
    assert scores["baseline_name"] == "the column 'forecast'" and scores["baseline"]["mae"] == pytest.approx(7)


@pytest.mark.slow
def test_a_setting_that_cannot_apply_is_named(trained):
    run = trained("churn")
    message = refusal(functools.partial(pipeline.evaluate, overrides={"evaluate.decision": 0.3}), run, NEW)
    assert "evaluate.decision applies only to a run" in message
    result = pipeline.evaluate(run, NEW, overrides={"evaluate.metric": "acc"})
    assert "there is no 'acc' among loss, accuracy" in result["warnings"][-1]

    rows = NEW.assign(old=np.where(NEW["x"] > 0, 0.8, 0.2))
    result = pipeline.evaluate(run, rows, overrides={"evaluate.baseline": "old"})
    assert "If it holds probabilities, set its type to float" in result["warnings"][-1]
    scores = scores_of(run, rows, overrides={"evaluate.baseline": "old", "data.columns.old.type": "float"})
    assert scores["baseline"]["auc"] == pytest.approx(metrics.roc_auc_score(rows["churn"], rows["old"]))


@pytest.mark.slow
def test_a_baseline_of_integer_classes_is_not_taken_for_probabilities(root, tmp_path):
    rows = TRAINING[["x", "part"]].assign(old=1 + (TRAINING["z"] > 0), y=1 + (TRAINING["churn"] == "yes"))
    config = {"name": "classes", "data": {"path": saved(rows, tmp_path / "rows.csv"), "label": "y"}}
    run = linear_run(root, config, {"evaluate.baseline": "old"})
    scores = scores_of(run, saved(rows[rows["part"] == "test"], tmp_path / "test.csv"))
    assert_close(scores["baseline"], run.baseline["test"])

    result = pipeline.evaluate(run, rows[["x", "y"]], overrides={"evaluate": {"baseline": None, "key": "old"}})
    assert "evaluate.key: DataFrame has no column 'old', so the baseline is a constant." in result["warnings"]


@pytest.mark.slow
def test_a_forecast_is_set_against_the_mean_of_each_series(root, tmp_path):
    rows = TRAINING.assign(shop=np.resize([1, 2, 3, 4], 2000))[["day", "shop", "x", "price"]]
    config = {"name": "days", "data": {"path": saved(rows, tmp_path / "days.csv"), "label": "price"}}
    run = linear_run(
        root, config | {"split": {"time": "day", "eval_from": "2025-01-01", "test_from": "2025-03-01"}}, {}
    )
    scores = scores_of(run, saved(rows[rows["day"] >= "2025-03-01"], tmp_path / "test.csv"))
    assert scores["baseline_name"] == "the mean of each shop"
    assert_close(scores["baseline"], run.baseline["test"])
    assert scores["intervals"]["rmse"] == pytest.approx(run.intervals["test"]["rmse"], rel=1e-5)


@pytest.mark.slow
def test_a_runs_query_gives_the_rows_and_their_labels(root, tmp_path):
    tables = {"sales": saved(TRAINING, tmp_path / "sales.csv")}
    tables["shops"] = str(write(tmp_path / "shops.csv", "shop,size\n1,5.5\n2,9.5\n3,4.5\n4,5\n"))
    query = "SELECT x, z, size, part, ln(price) AS y FROM sales JOIN shops USING (shop)"
    config = {"name": "joined", "data": {"tables": tables, "query": f"{query} WHERE claims < 3", "label": "y"}}
    run = linear_run(root, config, {})
    result = pipeline.evaluate(run, TRAINING[TRAINING["part"] == "test"])
    assert_close(result["runs"][0]["metrics"], run.metrics["test"])
    assert f"takes 400 rows of DataFrame, and gives only {run.rows['test']}" in result["warnings"][0]
    assert scores_of(run, tables["sales"])["trained_rows"] >= run.rows["train"]

    scores = scores_of(run, NEW, overrides={"data.query": query})
    assert_close(scores["metrics"], expected(np.log(NEW["price"]), pipeline.predict(run, NEW)))
    joined = NEW.merge(pandas.read_csv(tables["shops"])).assign(y=lambda rows: np.log(rows["price"]))
    assert_close(scores_of(run, joined)["metrics"], scores["metrics"])
    assert "has no column 'price'" in refusal(pipeline.evaluate, run, NEW.drop(columns="price"))


@pytest.mark.slow
def test_the_command_prints_the_scores_and_lineage_and_the_report_show_them(trained, root, tmp_path):
    blind, run = trained("blind"), trained("churn")
    data = saved(table(900, seed=3), tmp_path / "<b>late.csv")
    with open(data, "a") as file:
        file.write("1,2\n")
    arguments = "evaluate", "blind:serving", run.run_id, data, "--root", root
    assert f"Run {blind.run_id}: {data}, line 902" in rowmill_here(*arguments, status=2).stderr
    printed = rowmill(*arguments, "--set", "data.max_bad_rows=1").stdout
    assert f"its auc is better than that of run {blind.run_id}" in printed and "0 of these rows" in printed
    scores = json.loads(rowmill_here(*arguments, "--set=data.max_bad_rows=1", "--json").stdout)["runs"][1]
    assert (scores["rows"], scores["rejected_rows"]) == (900, 1)

    summary = f"auc {scores['metrics']['auc']:.4f} on 900 rows"
    backward = rowmill_here("lineage", run.run_id, "--root", root).stdout
    assert backward.count(summary) == 1 and scores["inputs"][0]["sha256"] in backward
    forward = rowmill_here("lineage", shutil.copy(data, tmp_path / "copy.csv"), "--root", root).stdout
    assert summary in forward and blind.run_id in forward
    for _ in ("as evaluate left it", "written again after the run has lost files"):
        page = Path(run.paths["report"]).read_text()
        assert "&lt;b&gt;late.csv" in page and f"{scores['metrics']['auc']:.4f}" in page and "<b>late" not in page
        shutil.rmtree(run.paths["statistics"], ignore_errors=True)
        rowmill_here("report", run.run_id, "--root", root)
