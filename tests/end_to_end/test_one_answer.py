"""Every way of asking a model gives the answer that the Trainer scored."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import tensorflow as tf

from rowmill import pipeline
from rowmill.components.inference.served import ServedModel
from rowmill.components.trainer.export import saved_model
from support import (
    PENGUINS,
    example,
    predict_with_numpy,
    public_file,
    read_csv,
    rowmill,
    rowmill_here,
    write,
    write_rows,
)

pytestmark = pytest.mark.slow
ROWS = 240
ANY_SCORE = {"evaluate": {"gates": "warn"}}  # A skewed export is refused even so.
NAMES = ["a b", "a_b", "class", "größe", "1st", "x/y", "numbers", "self", "=sum", "名前", "examples", "Mass (g)", "a.b"]
# Each makes a column, given a number from 0 to 3 for each row.
COLUMNS = {
    "small": lambda level, random: (level * 10 + random.integers(5, size=ROWS)).tolist(),
    "nine digits": lambda level, random: (100_000_001 + level).tolist(),
    "days": lambda level, random: (20_240_301 + 7 * level + random.integers(7, size=ROWS)).tolist(),
    "milliseconds": lambda level, random: (
        1_700_000_000_000 + 60_000 * level + 500 * random.integers(30, size=ROWS)
    ).tolist(),
    "beyond float64": lambda level, random: (-(2**60) + level).tolist(),
    "large and spread": lambda level, random: (
        30_000_001 + 10**7 * level + 100_001 * random.integers(30, size=ROWS)
    ).tolist(),
    "float": lambda level, random: np.float32(
        (level + random.random(ROWS)) * 10.0 ** random.integers(-20, 20)
    ).tolist(),
    "long tail": lambda level, random: np.float32(random.lognormal(level, 2)).tolist(),
    "text": lambda level, random: [["=1", "Köln", "a,b", "'"][one] for one in level],
    "boolean": lambda level, random: (level > 1).tolist(),
    "date": lambda level, random: (
        np.datetime64("1950-01-01T00:00:00") + 40_000_000 * level + random.integers(10**7, size=ROWS)
    ).tolist(),
}
LABELS = {
    "far from zero": lambda level, random: (1_700_000_000 + 12 * level + random.integers(9, size=ROWS)).tolist(),
    "long classes": lambda level, random: (2**53 + level % 2).tolist(),
    "words": lambda level, random: [["no", "yes", "vielleicht"][one % 3] for one in level],
    "ordinary": lambda level, random: (level + random.random(ROWS)).round(3).tolist(),
}


def generated(seed):
    """Rows with most kinds of column, under odd names and with gaps, and the config that learns `y` from them."""
    random = np.random.default_rng(seed)
    level, kinds = random.integers(4, size=ROWS), random.permutation(list(COLUMNS))[:9]
    names = dict(zip(kinds, random.permutation(NAMES).tolist(), strict=False))
    columns = {}
    for kind, name in names.items():
        gaps = random.random(ROWS) < random.choice([0, 0.1])
        columns[name] = [None if gap else one for gap, one in zip(gaps, COLUMNS[kind](level, random), strict=True)]
    columns["y"] = list(LABELS.values())[seed % len(LABELS)](level, random)
    methods = {"nine digits": "vocabulary", "large and spread": "vocabulary", "days": "buckets", "milliseconds": "log"}
    own = {names[kind]: method for kind, method in methods.items() if kind in names and seed % 2}
    config = {"features": {"columns": own}, "model": {"members": 2, "hidden": [8]}, "train": {"epochs": 12}}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)], config


def plain(value):
    return (
        int(pandas.Timestamp(value).timestamp())
        if hasattr(value, "year")
        else int(value)
        if value in (True, False)
        else value
    )


def by_signature(folder, name, rows):
    """As TF Serving would ask it: by the columns' exact names, each in the type that the signature states."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def
        feeds = {}
        for column, info in signatures[name].inputs.items():
            if name == "serving_examples":
                cells = [example({key: plain(one) for key, one in row.items() if one is not None}) for row in rows]
            elif info.dtype == tf.string:
                cells = ["" if row[column] is None else str(row[column]) for row in rows]
            else:
                cells = [np.nan if row[column] is None else row[column] for row in rows]
            feeds[info.name] = np.array(cells, tf.as_dtype(info.dtype).as_numpy_dtype)
        found = session.run({key: info.name for key, info in signatures[name].outputs.items()}, feeds)
    return found.get("probabilities", found["prediction"][:, None])


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.ci] * (seed < 2)) for seed in range(12)])
def test_on_generated_tables(tmp_path, seed):
    rows, config = generated(seed)
    path = write_rows(tmp_path / "rows.csv", [list(rows[0]), *(row.values() for row in rows)])
    run = pipeline.run({"data": {"path": path, "label": "y"}, **config, **ANY_SCORE}, tmp_path)
    trained = json.loads(Path(run.paths["model_run"], "training.json").read_text())["metrics"]
    assert run.status == "succeeded" and run.metrics["test"] == pytest.approx(trained["test"], rel=1e-4, abs=1e-5)

    wanted = predict_with_numpy(
        Path(run.paths["weights"]).parent, [{k: plain(v) for k, v in row.items()} for row in rows]
    )
    assert wanted.std(axis=0).min() > 1e-3
    frame = pipeline.predict(run, pandas.DataFrame(rows, dtype=object))
    if wanted.shape[1] > 1:
        assert set(frame["prediction"]) <= {row["y"] for row in rows} and frame["prediction"].nunique() > 1
    answers = {"predict": frame.to_numpy()[:, -wanted.shape[1] :].astype(float)}
    for name in ("serving_default", "serving_examples"):
        answers[name] = by_signature(run.paths["pushed"], name, rows)
    for name, found in answers.items():
        np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-3 * wanted.std(axis=0).max(), err_msg=name)


@pytest.mark.ci
def test_nine_digit_codes(tmp_path):
    path = public_file("../cases/nine-digit-codes.csv")
    run = pipeline.run({"data": {"path": path, "label": "y"}}, tmp_path)
    rowmill("predict", "latest", path, "-o", tmp_path / "out.csv", "--keep=plant", "--root", tmp_path)
    means = pandas.read_csv(tmp_path / "out.csv").groupby("plant")["prediction"].mean()
    assert means.tolist() == pytest.approx([10, 20, 80, 90], abs=5) and run.metrics["test"]["r2"] > 0.95
    assert "the exported model has 'plant' as float64" in str(run.steps) and run.status == "succeeded"
    trained = json.loads(Path(run.paths["model_run"], "training.json").read_text())["metrics"]["test"]
    evaluated = json.loads(Path(run.paths["evaluation"], "evaluation.json").read_text())["splits"]["test"]["metrics"]
    assert evaluated["r2"] == pytest.approx(trained["r2"], abs=1e-4)


def test_a_label_far_from_zero_is_written_in_full(tmp_path):
    rows = [(30_000_001 + 1_000_003 * (at % 41), 1_700_000_000 + at % 41 - 20) for at in range(400)]
    path = write_rows(tmp_path / "rows.csv", [("people", "y"), *rows])
    config = {"data": {"path": path, "label": "y"}, "model": {"type": "linear"}, "evaluate": {"tfma": True}}
    run = pipeline.run(config, tmp_path)
    rowmill("predict", "latest", path, "-o", tmp_path / "out.csv", "--root", tmp_path)
    wanted = pytest.approx([y for _, y in rows], abs=0.1)
    assert [float(row["prediction"]) for row in read_csv(tmp_path / "out.csv")] == wanted
    signature = tf.saved_model.load(run.paths["pushed"]).signatures["serving_default"]
    assert (
        signature(people=tf.constant([people for people, _ in rows], tf.float64))["prediction"].numpy().tolist()
        == wanted
    )


@pytest.mark.ci
def test_a_skewed_export_is_refused_and_a_mended_one_is_not_taken_for_it(tmp_path, monkeypatch):
    config = {"data": {"path": PENGUINS, "label": "body_mass_g"}, "model": {"type": "linear"}, "train": {"epochs": 5}}
    config |= ANY_SCORE
    sound = saved_model._decode_outputs
    with monkeypatch.context() as patch:
        patch.setattr(saved_model, "_decode_outputs", lambda outputs, *rest: sound(outputs + 3, *rest))
        skewed = pipeline.run(config, tmp_path)
    assert skewed.status == "rejected" and "pushed" not in skewed.paths
    assert skewed.reasons[0].startswith("The exported model is not the one that was trained: its test r2 is -")
    assert "does not outperform always predicting the mean" in "".join(skewed.warnings)
    Path(skewed.paths["model"], "saved_model.pb").unlink()  # So that the Trainer runs again, as after an upgrade.
    mended = pipeline.run(config, tmp_path)
    assert mended.hashes["weights"] == skewed.hashes["weights"] and mended.status == "succeeded"
    again = pipeline.run(config, tmp_path, cache=False)
    assert again.paths["pushed"] == mended.paths["pushed"]


def test_with_no_held_out_rows_the_training_rows_show_a_skew(tmp_path, monkeypatch):
    sound = saved_model._decode_outputs
    monkeypatch.setattr(saved_model, "_decode_outputs", lambda outputs, *rest: sound(outputs * 0.9, *rest))
    config = {"data": {"path": PENGUINS, "label": "sex"}, "split": {"train": 1}, "train": {"epochs": 1}}
    assert "trained: its train auc is" in pipeline.run(config | ANY_SCORE, tmp_path).reasons[0]


def test_rows_that_repeat_under_other_ids_do_not_flatter_the_score(tmp_path):
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=(300, 6)).round(3), random.integers(2, size=300)].tolist() * 10
    path = write_rows(tmp_path / "rows.csv", [["id", *"abcdef", "y"], *([at, *row] for at, row in enumerate(rows))])
    run = pipeline.run({"data": {"path": path, "label": "y"}}, tmp_path, "Trainer")
    assert run.metrics["test"]["auc"] < 0.8 and "equal a training row" not in "".join(run.warnings)


OWN = """
import tensorflow_transform as tft

def preprocessing_fn(raw):
    codes = {name: tft.compute_and_apply_vocabulary(raw[name]) for name in ("code", "hash")}
    return codes | {"people": tft.scale_to_z_score(raw["people"])}
"""


def test_a_users_function_gets_large_integers_exactly(tmp_path):
    rows = [
        {
            "id": 10**9 + at,
            "code": 123_456_789 * (1 + at % 4),
            "hash": 2**62 + at % 3,
            "people": 30_000_001 + 10**5 * at,
            "y": at % 4 + at % 3 + 0.5,
        }
        for at in range(200)
    ]
    path = write_rows(tmp_path / "rows.csv", [list(rows[0]), *(row.values() for row in rows)])
    config = {"data": {"path": path, "label": "y"}, "features": {"preprocessing_fn": write(tmp_path / "own.py", OWN)}}
    run = pipeline.run(config, tmp_path)
    specs = tf.saved_model.load(run.paths["pushed"]).signatures["serving_default"].structured_input_signature[1]
    assert {name: spec.dtype.name for name, spec in specs.items()} == {
        "code": "float64",
        "hash": "string",
        "people": "float64",
    }
    answers = by_signature(run.paths["pushed"], "serving_default", rows)[:, 0]
    assert answers == pytest.approx(pipeline.predict(run, pandas.DataFrame(rows))["prediction"].to_numpy(), abs=1e-4)
    assert run.metrics["test"]["r2"] > 0.9


def test_training_on_from_one_days_file_keeps_the_days_exact(tmp_path):
    def run(days, **train):
        path = write_rows(
            tmp_path / "rows.csv",
            [("day", "x", "y"), *((20_240_300 + day, at, day + at / 99) for at in range(40) for day in days)],
        )
        config = {"data": {"path": path, "label": "y"}, "train": {"epochs": 1, **train}}
        return pipeline.run(config | ANY_SCORE, tmp_path, "WeightsExporter")

    later = run([3], start_from=run(range(1, 20)).run_id)
    assert "the exported model has 'day' as float64" in str(later.steps)


def test_a_file_gets_the_same_answers_with_and_without_the_graph(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    table = pandas.DataFrame(
        {
            "mass": random.normal(size=ROWS).round(9),
            "income": random.lognormal(5, 2, ROWS).astype(int),
            "age": random.integers(80, size=ROWS),
            "code": random.choice([2, 5, 9], ROWS),
            "long": -(2**60) + random.integers(3, size=ROWS),
            "city": random.choice(["Köln", "007", "Paris"], ROWS),
            "day": (np.datetime64("2024-01-01") + random.integers(400, size=ROWS)).astype(str),
        }
    )
    table["y"] = table["mass"] + table["age"] / 20 + table["code"] + (table["city"] == "Köln")
    config = {"data": {"path": table, "label": "y"}, "split": {"train": 0.8}, "train": {"effort": "quick", "epochs": 3}}
    config |= {"features": {"columns": {"age": "buckets", "code": "vocabulary"}}} | ANY_SCORE
    run = pipeline.run(config, tmp_path)
    new = table.astype(str)
    odd_cells = {"mass": ["", "inf"], "income": ["NA", "2.5"], "age": ["", "34.6"], "code": ["", "5.5", "3", "9.0"]}
    odd_cells |= {"long": ["", "7"], "city": ["", " KÖLN ", "7.0", "Oslo"], "day": ["", "2025-01-31"]}
    for name, cells in odd_cells.items():
        new.loc[: len(cells) - 1, name] = cells
    new.to_csv(tmp_path / "new.csv", index=False)

    def predictions():
        rowmill_here("predict", run.run_id, tmp_path / "new.csv", "-o", tmp_path / "out.csv", "--root", tmp_path)
        return [float(row["prediction"]) for row in read_csv(tmp_path / "out.csv")]

    with monkeypatch.context() as patch:
        patch.setattr(ServedModel, "call_signature", None)
        directly = predictions()
    with monkeypatch.context() as patch:
        patch.setattr(ServedModel, "skips_graph", False)
        assert directly == pytest.approx(predictions(), abs=1e-5)

    from_columns = saved_model.from_columns
    monkeypatch.setattr(
        saved_model, "from_columns", lambda given, fitted: from_columns(given | {"age": given["age"] + 40}, fitted)
    )
    skewed = pipeline.run(config | {"train": {"effort": "quick", "epochs": 2}}, tmp_path)
    assert skewed.status == "rejected" and "its signature's outputs are" in skewed.reasons[0]
