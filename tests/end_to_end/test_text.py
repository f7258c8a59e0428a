"""A model of text and lists gives one answer however it is asked."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import tensorflow as tf

from rowmill import pipeline
from support import example, predict_with_numpy, read_csv, rowmill_here, write, write_rows

pytestmark = pytest.mark.slow
WORDS = ["Good", "bad", "très", "Straße", "=1+1", "很好", "不好吃", "😀", "it's", "ดีมาก", "хорошо", "and", "the", "'x"]
ANY_SCORE = {"evaluate": {"gates": "warn"}}
TAGS = ["red", "é😀", "=a", 'say "hi"', "a, b", "x\\y"]


def generated(count=300):
    random, rows = np.random.default_rng(0), []
    for _ in range(count):
        words = [word + "s" * random.geometric(0.9) for word in random.choice(WORDS, random.integers(4, 12))]
        row = {
            "x": round(random.random(), 3),
            "my review": " ".join(words),
            "tags": random.choice(TAGS, random.integers(4), False).tolist(),
            "place": random.random(3).round(2).tolist(),
            "prices": random.lognormal(size=random.integers(1, 6)).round(2).tolist(),
            "codes": (100_000_001 + random.integers(6, size=random.integers(1, 7))).tolist(),
        }
        label = row["x"] + 2 * ("bads" in words) + ("red" in row["tags"]) + row["place"][1] + len(row["prices"]) / 3
        rows.append({name: None if random.random() < 0.05 else cell for name, cell in row.items()} | {"y": label})
    rows[0]["my review"] = "很好 Goods " * 5000
    return rows


def spelled(row):
    return {name: json.dumps(cell) if isinstance(cell, list) else cell for name, cell in row.items()}


def saved(path, rows):
    if path.suffix == ".csv":
        return write_rows(path, [list(rows[0]), *(spelled(row).values() for row in rows)])
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
    return path


def asked(signature, rows):
    specs, cells = signature.structured_input_signature[1], [spelled(row) for row in rows]
    columns = {}
    for name in (name for name in rows[0] if name.replace(" ", "_") in specs):
        spec = specs[name.replace(" ", "_")]
        missing = "" if spec.dtype == tf.string else np.full(spec.shape[1:], np.nan).tolist()
        values = (row[name] for row in (cells if spec.dtype == tf.string else rows))
        columns[name] = tf.constant([missing if value is None else value for value in values], spec.dtype)
    return signature(**columns)["prediction"].numpy()


def predicted(run, path, root):
    done = rowmill_here("predict", run.run_id, path, "-o", out := f"{path}.out.csv", "--root", root, "--json")
    return [float(row["prediction"]) for row in read_csv(out)], "\n".join(json.loads(done.stdout)["warnings"])


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param("rows.csv", {"members": 2}, marks=pytest.mark.ci),
        ("rows.parquet", {"type": "linear"}),
    ],
)
def test_one_answer(tmp_path, name, model):
    rows = generated()
    path, root = saved(tmp_path / name, rows), tmp_path / "root"
    run = pipeline.run(
        {"data": {"path": path, "label": "y"}, "model": model, "train": {"epochs": 12}} | ANY_SCORE, root
    )
    training = json.loads(Path(run.paths["model_run"], "training.json").read_text())
    assert run.status == "succeeded" and run.metrics["test"] == pytest.approx(training["metrics"]["test"], rel=1e-4)
    assert set(training["importance"]) == set(rows[0]) - {"y"} and training["importance"]["my review"] > 0

    weights, is_csv = Path(run.paths["weights"]).parent, path.suffix == ".csv"
    wanted = predict_with_numpy(weights, rows)[:, 0]
    loaded = tf.saved_model.load(run.paths["pushed"])
    signatures = loaded.signatures
    records = [example({k: v for k, v in (spelled(row) if is_csv else row).items() if v is not None}) for row in rows]
    answers = {
        "default": asked(signatures["serving_default"], rows),
        "examples": signatures["serving_examples"](tf.constant(records))["prediction"].numpy(),
        "csv": predicted(run, saved(tmp_path / "new.csv", rows), root)[0],
        "parquet": predicted(run, saved(tmp_path / "new.parquet", rows), root)[0],
    }
    for way, found in answers.items():
        np.testing.assert_allclose(found, wanted, atol=1e-4, err_msg=way)

    fewer = saved(tmp_path / "fewer.csv", [{name: row[name] for name in row if name != "my review"} for row in rows])
    refused = rowmill_here("predict", run.run_id, fewer, "-o", tmp_path / "out.csv", "--root", root, status=2)
    assert "'my review'" in refused.stderr

    odd = [row | {"tags": ["green"]} for row in rows[:50]]
    assert "50 of 50 items of 'tags' are unknown" in predicted(run, saved(tmp_path / "odd.csv", odd), root)[1]
    malformed = saved(tmp_path / "malformed.csv", [row | {"prices": [1, "free"]} for row in rows[:50]])
    refused = rowmill_here("predict", run.run_id, malformed, "-o", tmp_path / "out.csv", "--root", root, status=2)
    assert "'prices' is no list of numbers in 50 cells" in " ".join(refused.stderr.split())
    if not is_csv:
        with open(weights / "coefficients.csv", encoding="utf-8") as file:
            red = next(one for one in csv.DictReader(file) if (one["column"], one["value"]) == ("tags", "red"))
        before, after = predict_with_numpy(weights, [rows[1] | {"tags": tags} for tags in ([], ["red"])])[:, 0]
        assert float(red["coefficient"]) == pytest.approx(after - before, abs=1e-5)


def test_reviews_alone_train_a_users_model_and_train_on(tmp_path):
    rows = [{"review": row["my review"], "y": "bads" in row["my review"]} for row in generated() if row["my review"]]
    function = write(tmp_path / "own.py", "import keras\nbuild_model = lambda given: keras.layers.Dense(1, 'sigmoid')")
    config = {"data": {"path": saved(tmp_path / "rows.csv", rows), "label": "y"}, "model": {"function": str(function)}}
    run = pipeline.run(config | {"train": {"tuner": {"trials": 2, "search": {"train.epochs": [20, 21]}}}}, tmp_path)
    assert run.metrics["test"]["auc"] > 0.95
    loaded = tf.saved_model.load(run.paths["pushed"])
    answer = loaded.signatures["serving_default"](review=tf.constant([b"the bads \xff", b"the Goods"]))
    assert answer["probabilities"][0, 1] > answer["probabilities"][1, 1]
    later = pipeline.run(config | {"train": {"start_from": run.run_id, "epochs": 1, "learning_rate": 1e-12}}, tmp_path)
    assert later.metrics["test"] == pytest.approx(run.metrics["test"], abs=1e-5)


def test_a_users_tokens_are_served(tmp_path):
    code = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocessing_fn(inputs):
    words = tf.strings.split(tf.sparse.to_dense(tf.sparse.reset_shape(inputs["my review"]), "")[:, 0])
    return {"words": tft.compute_and_apply_vocabulary(words), "tags": tft.compute_and_apply_vocabulary(inputs["tags"])}
"""
    features = {"preprocessing_fn": str(write(tmp_path / "own.py", code)), "per_row": True}
    data = {"path": saved(tmp_path / "rows.parquet", generated()), "label": "y"}
    run = pipeline.run({"data": data, "features": features}, tmp_path)
    trained = json.loads(Path(run.paths["model_run"], "training.json").read_text())["metrics"]["test"]
    assert run.metrics["test"] == pytest.approx(trained, rel=1e-4) and trained["r2"] > 0.4
