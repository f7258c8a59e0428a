"""A feed whose columns change, through the whole graph: what is refused, and what the serving model's clients see."""

import json
import tarfile

import numpy as np
import pandas
import pytest
import yaml

from rowmill import pipeline
from rowmill.components.formats.preprocessing import Preprocessing
from support import cached, public_file, rowmill_here

pytestmark = pytest.mark.slow


def inputs_of(run):
    return [feature.name for feature in Preprocessing.load(run.paths["transform_graph"]).inputs]


def converted(run):
    return [span["name"] for span in run.spans if not span["cached"]]


def proposed_rename(run):
    (advice,) = [reason for reason in run.reasons if "data.rename" in reason]
    return yaml.safe_load(advice.split("`")[1])["data.rename"]


def write_day(folder, day, names, leaks=False):
    random = np.random.default_rng(day)
    distance, wind = random.integers(100, 2000, 300), random.normal(20, 8, 300).round(1)
    hours = (distance / 500 + wind / 20 + random.normal(0, 0.2, 300)).round(2)
    rows = pandas.DataFrame({names[0]: distance, names[1]: wind, "hours": hours})
    if leaks:
        rows["pace"] = (hours / distance).round(6)
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / f"2026-03-{day:02}.csv", index=False)
    return rows


def test_the_inputs_stay_as_they_are_until_the_user_changes_them(tmp_path):
    days, root = tmp_path / "days", tmp_path / "root"
    config = {
        "data": {"path": days, "window": 2, "label": "hours"},
        "features": {"exclude": ["Active"]},
        "model": {"type": "linear"},
        "train": {"epochs": 6, "learning_rate": 0.03},
    }

    def run(*settings):
        return pipeline.run(pipeline.load_config(config, settings), root)

    for day in (1, 2):
        write_day(days, day, ["Distance", "Wind Speed"])
    first = run()
    assert first.status == "succeeded" and inputs_of(first) == ["Distance", "Wind Speed"]

    write_day(days, 3, ["dist", "wind_speed"], leaks=True)
    refused = run()
    assert refused.status == "rejected" and proposed_rename(refused) == {"dist": "Distance"}
    config["data"]["rename"] = proposed_rename(refused)
    mended = run()
    assert mended.status == "succeeded" and converted(mended) == ["2026-03-03"]
    assert inputs_of(mended) == inputs_of(first) and "no model input: 'pace'" in " ".join(mended.warnings)

    rows = write_day(days, 4, ["dist", "wind_speed"], leaks=True)
    rolled = run()  # No span of its window has the old names.
    assert rolled.status == "succeeded" and converted(rolled) == ["2026-03-04"]
    assert inputs_of(rolled) == inputs_of(first) and rolled.withheld == ["pace"]
    assert "pace" not in " ".join(rolled.warnings)
    assert {"ExampleGen", "Transform", "Trainer"} <= set(cached(run()))
    predictions = pipeline.predict(rolled.run_id, rows.drop(columns=["hours", "pace"]), root=root)
    assert (predictions["prediction"] - rows["hours"]).abs().mean() < 0.4

    listed = run("features.include=[Distance, gust, pace]", "data.rename={dist: Distance, wind_speed: gust}")
    assert listed.status == "succeeded" and listed.evaluation["previous"], listed.reasons
    diff = json.loads(rowmill_here("diff", rolled.run_id, listed.run_id, "--root", root, "--json").stdout)
    assert diff["inputs"] == {"removed": ["Wind Speed"], "added": ["gust", "pace"]}
    assert json.loads(rowmill_here("reproduce", rolled.run_id, "--root", root, "--json").stdout)["identical"]


def test_an_id_that_the_serving_model_left_out_stays_out_under_another_split(tmp_path):
    rows = write_day(tmp_path, 1, ["distance", "wind"])
    rows["plane_id"] = [f"N{row % 60}" for row in range(len(rows))]
    rows.to_csv(tmp_path / "flights.csv", index=False)
    config = {
        "data": {"path": tmp_path / "flights.csv", "label": "hours"},
        "model": {"type": "linear"},
        "train": {"epochs": 1},
        "evaluate": {"gates": "warn"},
    }
    root = tmp_path / "root"
    first = pipeline.run(config | {"split": {"key": "plane_id"}}, root)
    assert "pushed" in first.paths and inputs_of(first) == ["distance", "wind"]
    second = pipeline.run(config | {"split": {"key": "distance"}}, root, "Transform")
    assert second.dormant == ["plane_id"] and "plane_id" not in inputs_of(second)
    asked = pipeline.run(config | {"features": {"columns": {"plane_id": "vocabulary"}}}, root, "Transform")
    assert "plane_id" in inputs_of(asked)


def test_a_real_feed_is_refused_only_for_what_has_changed(tmp_path):
    with tarfile.open(public_file("covid_daily.tar.xz")) as archive:
        archive.extractall(tmp_path / "days", filter="data")
    config = {
        "data": {"path": tmp_path / "days", "window": 14, "label": "Deaths", "until": "2020-03-21"},
        "split": {"time": "Last Update", "test_last": "1d"},
    }
    first = pipeline.run(config, tmp_path / "root")
    assert "far worse" not in " ".join(first.reasons)

    config["data"]["until"] = "2020-03-22"
    changed = pipeline.run(config, tmp_path / "root")
    assert "changed units" not in " ".join(changed.reasons)
    assert proposed_rename(changed) == {
        "Province_State": "Province/State",
        "Country_Region": "Country/Region",
        "Lat": "Latitude",
        "Long_": "Longitude",
    }
