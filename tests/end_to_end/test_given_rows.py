"""Rows that a program gives are read as `predict` reads the same rows from a file."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from fastapi.testclient import TestClient

from rowmill import pipeline
from rowmill.components.formats.preprocessing import FittedLabel, NumericInput, Preprocessing
from rowmill.components.inference.example_row import example_row
from rowmill.components.inference.given_rows import RowReader
from rowmill.components.records.features import Feature
from rowmill.pipeline.commands.serve import ServeTarget
from rowmill.pipeline.serving import versions
from rowmill.pipeline.serving.app import create_app
from support import refusal, write

ROW = {"day": "2020-03-04", "p1": 1.0, "p2": 2.0, "p3": 3.0, "town": "Köln", "release": "1.0"}
PARSING = """
import tensorflow as tf
def preprocessing_fn(inputs):
    return {"size": tf.strings.to_number(tf.strings.substr(inputs["code"], 1, 9))}
"""


def source_of(folder):
    (source := versions.ModelSource(ServeTarget("shop", str(folder), True))).start()
    return source


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    random, root = np.random.default_rng(0), tmp_path_factory.mktemp("given")
    table = pandas.DataFrame({"day": (np.datetime64("2020-01-01") + random.integers(300, size=400)).astype(str)})
    table[["p1", "p2", "p3"]] = random.normal(2, 1, (400, 3)).round(2)
    table = table.assign(town=random.choice(["Köln", "Bonn"], 400), release=random.choice(["1.0", "1.2.3"], 400))
    table["y"] = table["p2"] + table["p3"] + 3 * (table["town"] == "Köln") + 2 * (table["release"] == "1.0")
    table.to_csv(root / "rows.csv", index=False)
    data = {"path": root / "rows.csv", "label": "y", "pack": {"p": {"columns": ["p1", "p2", "p3"]}}}
    data["columns"] = {"day": {"missing": ["1900-01-01"]}, "p1": {"missing": ["0"]}, "p3": {"missing": ["-999"]}}
    return pipeline.run({"data": data, "model": {"type": "linear"}, "train": {"epochs": 5}}, root)


@pytest.fixture(scope="module")
def client(run):
    with TestClient(create_app(source_of(Path(run.paths["pushed"]).parent))) as started:
        yield started


def answers(reply):
    assert reply.status_code == 200, reply.text
    return [one["prediction"] for one in reply.json()["predictions"]]


def test_each_columns_own_markers_mean_missing_in_json_and_in_a_csv(run, client):
    rows = [ROW | change for change in ({}, {"day": "1900-01-01"}, {"p1": 0}, {"p2": 0}, {"p3": -999})]
    wanted = pytest.approx(pipeline.predict(run, pandas.DataFrame(rows))["prediction"].tolist(), abs=1e-4)
    assert answers(client.post("/predict", json={"rows": rows})) == wanted
    packed = [{"p": [row[f"p{at}"] for at in (1, 2, 3)]} | row for row in rows]
    assert answers(client.post("/predict", json={"rows": packed})) == wanted
    body = pandas.DataFrame(rows).to_csv(index=False).encode("cp850")
    assert answers(client.post("/predict", content=body, headers={"Content-Type": "text/csv; charset=cp850"})) == wanted
    assert client.post("/predict", content=body, headers={"Content-Type": "text/csv; charset=x"}).status_code == 415


def test_keys_may_differ_in_case_and_a_number_finds_its_category(client):
    rows = [ROW, {key.upper(): value for key, value in ROW.items()}, ROW | {"release": 1.0}, ROW | {"release": 2}]
    first, *others = answers(client.post("/predict", json={"rows": rows}))
    assert [one == pytest.approx(first) for one in others] == [True, True, False]


def test_a_long_run_of_digits_and_an_impossible_day_are_no_fault_of_the_servers(client):
    assert client.post("/predict", json={"rows": [ROW | {"p2": "1" * 2_000_000 + "x"}]}).status_code == 422
    instance = {"day": "2020-02-30", "p": [1, 2, 3], "town": "", "release": ""}
    assert client.post("/v1/models/shop:predict", json={"instances": [instance]}).status_code == 400


def test_a_version_that_does_not_load_is_passed_over_and_tried_five_more_times(run, tmp_path, monkeypatch):
    for number in (1, 2):
        shutil.copytree(run.paths["pushed"], tmp_path / str(number))
    write(tmp_path / "2" / "assets.extra" / "pushed.json", '{"version": 99}')
    source = source_of(tmp_path)
    assert (source.current.number, source.refresh(), source.failures) == (1, False, 1)
    monkeypatch.setattr(versions, "_RETRY_SECONDS", -1)
    assert not any(source.refresh() for _ in range(9)) and source.failures == 6


def test_the_example_row_of_extreme_means_can_be_read():
    inputs, label = (
        [Feature("depth", "float"), Feature("until", "date")],
        FittedLabel(Feature("y", "float"), "regression"),
    )
    numbers = [NumericInput("depth", 0, "none", fill=-3.4028235e38), NumericInput("until", 0, "none", fill=1e12)]
    fitted = Preprocessing(inputs=inputs, label=label, numbers=numbers, categories=[])
    assert RowReader(fitted).read([example_row(fitted)])[0]["until"].tolist() == [b"9999-12-31T00:00:00"]


@pytest.mark.slow
def test_a_function_that_refuses_made_up_rows_is_served_and_its_refusals_name_the_row(tmp_path):
    table = pandas.DataFrame({"code": [f"T{at % 50}" for at in range(300)], "y": np.arange(300) % 50 + 0.5})
    settings = {"features.preprocessing_fn": str(write(tmp_path / "own.py", PARSING)), "model.type": "linear"}
    run = pipeline.run(table, label="y", overrides=settings, root=tmp_path)
    assert "In row 1: the model cannot read it" in refusal(pipeline.load(run).predict, [{"code": "T1"}, {"code": "xy"}])
    with TestClient(create_app(source_of(Path(run.paths["pushed"]).parent))) as client:
        assert len(answers(client.post("/predict", json={"rows": [{"code": "T12"}]}))) == 1
        assert client.get("/openapi.json").status_code == 200
    assert not Path(run.paths["pushed"], "assets.extra", "tf_serving_warmup_requests").exists()
