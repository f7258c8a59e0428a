"""Runs and predictions on frames, from a script."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest

from rowmill import pipeline
from support import PENGUINS, REPOSITORY, cached, examples, read_records, refusal, rowmill_here


@pytest.fixture(scope="module")
def frame():
    random, count = np.random.default_rng(0), 400
    rows = pandas.DataFrame(
        {
            "shop": random.choice(["north", "south"], count),
            "size": pandas.Categorical(random.choice([10, 20, 30], count)),
            "gaps": np.where(random.random(count) < 0.1, np.nan, random.integers(0, 50, count)),
            "sold": pandas.to_datetime(random.integers(0, 10**8, count), unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "wait": pandas.to_timedelta(random.integers(0, 999, count), unit="s"),
            "vector": list(random.normal(size=(count, 3))),
            "tags": [random.choice(list("abcd"), random.integers(4), False).tolist() for _ in range(count)],
            "grade": random.choice(np.array([1, 2, "B"], object), count),
        }
    )
    return rows.assign(y=5 * (rows["shop"] == "north") + np.stack(rows["vector"])[:, 0]).set_index("shop")


@pytest.fixture(scope="module")
def trained(frame, tmp_path_factory):
    root = tmp_path_factory.mktemp("frames") / "root"
    settings = {"model.type": "linear", "train.epochs": 20, "train.learning_rate": 0.05}
    return SimpleNamespace(root=root, run=pipeline.run(frame, label="y", root=root, overrides=settings))


def test_a_frame_trains_with_its_index_and_its_types(trained, frame):
    assert trained.run.metrics["test"]["r2"] > 0.95
    assert [text for text in trained.run.warnings if "'grade' mixes int, str" in text]
    rows = read_records(Path(trained.run.paths["examples"]).glob("Split-*/*"))
    assert {row["size"] for row in rows} == {"10", "20", "30"} and {row["shop"] for row in rows} == {"north", "south"}
    assert sorted(row["wait"] for row in rows) == sorted(frame["wait"].dt.total_seconds())
    assert {type(row["gaps"]) for row in rows if "gaps" in row} == {int}


def test_predict_takes_each_kind_of_frame_and_gives_it_back(trained, frame):
    found = pipeline.predict(trained.run, frame[::-1].drop(columns="y").assign(odd=object()))
    assert found.index.equals(frame.index[::-1])
    assert np.corrcoef(found["prediction"], frame["y"][::-1])[0, 1] > 0.97
    table = pa.Table.from_pandas(frame.astype({"grade": str}))
    for given in table, polars.from_arrow(table):
        answers = pipeline.predict("latest", given, trained.root)
        assert type(answers) is type(given)
        assert answers["prediction"].to_numpy() == pytest.approx(found["prediction"].to_numpy()[::-1], abs=1e-5)
    assert list(pipeline.predict(trained.run, frame[:0])) == ["prediction"]
    assert "'gaps' cannot be stored" in refusal(pipeline.predict, trained.run, frame.assign(gaps=1j))
    with pytest.warns(UserWarning, match="gaps") as heard:
        pipeline.predict(trained.run, frame.assign(gaps=1e9))
    assert heard[0].filename == __file__


def test_the_same_frame_is_cached_an_edited_one_is_not_and_gc_frees_what_no_run_needs(frame, tmp_path, capfd):
    def converted(rows):
        return pipeline.run(rows, label="y", root=tmp_path / "root", until="ExampleGen")

    first, same, edited = converted(frame), converted(frame.copy()), converted(frame.assign(y=frame["y"].round(2)))
    assert (cached(same), cached(edited)) == (["ExampleGen"], []) and first.name == edited.name
    assert capfd.readouterr().out == ""
    root = shutil.move(tmp_path / "root", tmp_path / "moved")
    assert json.loads(rowmill_here("reproduce", first.run_id, "--root", root, "--json").stdout)["identical"]

    def left(*flags):
        rowmill_here("gc", *flags, "--root", root)
        return {path.name for path in root.glob("*/given/*")}

    names = [os.path.basename(run.inputs[0]["path"]) for run in (first, edited)]
    assert left("--keep=2") == left("--keep=0", "--dry-run") == set(names)
    pipeline.run(frame.assign(y=frame["y"].round(2)), label="y", root=root, until="ExampleGen")
    assert left("--keep=1") == {names[1]}
    (root / first.name / "given" / names[1]).write_text("somebody's own")
    assert left("--keep=0") == {names[1]}


@pytest.mark.slow
def test_the_manuals_page_shows_progress_in_a_terminal_and_leaves_standard_output_alone(tmp_path):
    shutil.copytree(PENGUINS.parent, tmp_path / PENGUINS.parent.relative_to(REPOSITORY))
    (script := tmp_path / "page.py").write_text("\n".join(examples("docs/notebooks.md", "python")))
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError), open(screen, "rb", 0) as file:  # Which is how a terminal ends.
            while True:
                shown += file.read(1 << 16)
        (printed,) = process.stdout.read().splitlines()
    assert process.returncode == 0 and printed.startswith(b"{'loss'")
    assert shown.count(b"succeeded") == 2 and b"model.function" in shown


@pytest.mark.slow
def test_frames_are_joined_by_a_query_in_training_and_in_prediction(tmp_path):
    shops = polars.DataFrame({"shop": range(40), "area": [shop * 7 % 40 + 0.5 for shop in range(40)]})
    sales = pandas.DataFrame({"shop": np.arange(600) % 40, "noise": np.arange(600) / 600})
    sales["y"] = shops["area"].to_numpy()[sales["shop"]] * 2
    data = {
        "tables": {"sales": sales, "shops": shops},
        "query": "SELECT noise, area, y FROM sales JOIN shops USING (shop)",
    }
    settings = {"model.type": "linear", "train.epochs": 30, "train.learning_rate": 0.05}
    run, new = pipeline.run({"data": data}, tmp_path, label="y", overrides=settings), sales[:3].drop(columns="y")
    assert pipeline.predict(run, new)["prediction"].tolist() == pytest.approx([1, 15, 29], abs=1)
    grown = shops.with_columns(polars.col("area") + 5)
    assert pipeline.predict(run, new, tables={"shops": grown})["prediction"].tolist() == pytest.approx(
        [11, 25, 39], abs=1
    )
    assert pipeline.predict(run, new.assign(area=10), query=False)["prediction"][0] == pytest.approx(20, abs=1)
    assert json.loads(rowmill_here("reproduce", "latest", "--root", tmp_path, "--json").stdout)["identical"]
