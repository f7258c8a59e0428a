"""A query over a window through the whole graph, and a stretch of a real feed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest

from rowmill import pipeline
from rowmill.components.executors.span_cache import SpanCache
from support import REPOSITORY, cached, examples, public_file, read_csv, read_records, rowmill_here, write

CONFIG = """
name: shops
data:
  path: days
  window: 4
  tables: {shops: shops.csv}
  query: |
    SELECT span_date AS day, size, price, total - lag(total) OVER days AS sold, lag(total) OVER days AS before
    FROM spans JOIN shops USING (shop)
    WINDOW days AS (PARTITION BY shop ORDER BY span) QUALIFY sold >= 0
  label: sold
split: {time: day, test_last: 1d}
features: {exclude: [day]}
model: {type: linear, task: regression}
train: {epochs: 2}
"""
SHOPS = 200


def day_frame(day):
    shops = np.arange(SHOPS)
    prices = np.random.default_rng(day).uniform(1, 2, SHOPS).round(2)
    return pandas.DataFrame({"shop": shops, "price": prices, "total": 1000 + day * (shops % 7), "unread": prices * 3})


def write_day(folder, day, frame=None):
    if frame is None:
        frame = day_frame(day)
    return write(folder / f"2026-03-{day:02d}.csv", frame.to_csv(index=False))


def write_shops(folder, step):
    write(folder / "shops.csv", "shop,size\n" + "".join(f"{shop},{shop % 7 * step}\n" for shop in range(SHOPS)))


@pytest.fixture
def config(tmp_path):
    for day in range(1, 5):
        write_day(tmp_path / "days", day)
    write_shops(tmp_path, 1.5)
    return write(tmp_path / "shops.yaml", CONFIG)


def converted(run):
    return [span["name"][-2:] for span in run.spans if not span["cached"]]


def command(folder, *arguments):
    return json.loads(rowmill_here(*arguments, "--root", folder / "root", "--json").stdout)


@pytest.mark.slow
def test_spans_are_converted_once_and_checked_in_the_columns_that_the_query_uses(config, tmp_path):
    def run(*settings):
        return pipeline.run(pipeline.load_config(config, settings), tmp_path / "root", "ExampleValidator")

    first = run()
    assert converted(first) == ["01", "02", "03", "04"] and first.rows == {"train": 2 * SHOPS, "test": SHOPS}
    assert first.query["tables"]["spans"]["rows"] == 4 * SHOPS and "ExampleGen" in cached(run())
    write_shops(tmp_path, 2.5)
    other_table = run()
    other_query = run(f"data.query={first.config['data']['query'].replace('>= 0', '> 0')}".replace("\n", " "))
    assert converted(other_table) == converted(other_query) == []
    assert len({result.hashes["examples"] for result in (first, other_table, other_query)}) == 3

    write_day(tmp_path / "days", 5, day_frame(5).drop(columns="unread"))
    passed = run()
    assert converted(passed) == ["05"] and passed.status != "rejected" and not passed.warnings
    write_day(tmp_path / "days", 6, day_frame(6).eval("total = total * 1000"))
    refused = run()
    assert refused.status == "rejected" and "In span 2026-03-06, 'total'" in refused.reasons[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* values of 'before' are far outside")
def test_a_run_predicts_a_new_day_and_is_reproduced_and_freed(config, tmp_path, monkeypatch):
    settings = pipeline.load_config(config, ["evaluate.gates=warn"])
    first = pipeline.run(settings, tmp_path / "root")

    tomorrow = day_frame(5).drop(columns=["total", "unread"])[::-1]
    inputs = tomorrow.assign(size=tomorrow["shop"] % 7 * 1.5, before=day_frame(4)["total"])
    expected = pipeline.predict(first, inputs, query=False)["prediction"].tolist()
    with monkeypatch.context() as patch:
        patch.setattr(SpanCache, "get_or_build", None)  # The past spans are the run's own conversions.
        assert pipeline.predict(first, tomorrow)["prediction"].tolist() == expected
    path = write_day(tmp_path / "new", 5, tomorrow)
    command(tmp_path, "predict", "latest", path, "-o", tmp_path / "out.csv", "--keep", "shop", "--keep", "before")
    predicted = read_csv(tmp_path / "out.csv")
    assert [float(row["prediction"]) for row in predicted] == pytest.approx(expected)
    assert (predicted[0]["shop"], predicted[0]["before"]) == ("199", "1012")
    assert command(tmp_path, "evaluate", "latest", write_day(tmp_path / "labelled", 5))["rows"] == SHOPS

    write_day(tmp_path / "days", 5)
    second = pipeline.run(settings, tmp_path / "root")
    assert converted(second) == ["05"] and second.evaluation["previous"]
    a_day_later = pipeline.predict(first, inputs.assign(before=day_frame(5)["total"]), query=False)
    assert pipeline.predict(first, tomorrow).equals(a_day_later)  # The older model gets the newest lags.
    lineage = rowmill_here("lineage", "latest", "--root", tmp_path / "root").stdout
    assert "shops.csv" in lineage and "2026-03-02" in lineage

    (tmp_path / "moved").mkdir()
    for name in ("days", "shops.csv"):
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    command(tmp_path, "gc", "--keep", "1")
    assert len(list((tmp_path / "root" / "shops" / "ExampleGen" / "span").glob("*/copy.json"))) == 4
    assert command(tmp_path, "reproduce", first.run_id, "--data", tmp_path / "moved")["identical"]
    message = rowmill_here("predict", "latest", path, "-o", "-", "--root", tmp_path / "root", status=2).stderr
    assert "--table shops=PATH" in message
    tables = {"spans": tmp_path / "moved" / "days", "shops": tmp_path / "moved" / "shops.csv"}
    (tmp_path / "moved" / "days" / "2026-03-05.csv").unlink()
    assert pipeline.predict(first, tomorrow, tables=tables)["prediction"].tolist() == expected


@pytest.mark.slow
def test_convert_inspect_and_init_run_the_query_over_the_window(config, tmp_path):
    report = json.loads(rowmill_here("convert", config, tmp_path / "out", "--json").stdout)
    rows = read_records(report["splits"]["test"]["files"])
    assert [row["sold"] for row in rows] == [shop % 7 for shop in range(SHOPS)]
    assert json.loads(rowmill_here("inspect", config, "--json").stdout)["rows"] == 3 * SHOPS
    rowmill_here("init", config, "-o", tmp_path / "written.yaml")
    written = pipeline.load_config(tmp_path / "written.yaml").data
    assert (Path(written.path), written.window) == (tmp_path / "days", 4)
    assert written.query == pipeline.load_config(config).data.query


def test_the_manual_shows_the_config_that_is_replayed():
    _, config = (REPOSITORY / "configs" / "covid_deaths.yaml").read_text().split("\n", 1)
    assert config in examples("docs/daily.md", "yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "last", "needed"), [("2020-03-20", "2020-03-24", ["2020-03-22"]), ("2020-05-28", "2020-05-30", [])]
)
def test_a_real_feed_needs_a_person_only_where_it_changes(tmp_path, first, last, needed):
    data = public_file("covid_daily.tar.xz").parent
    replay = [sys.executable, "-m", "benchmarks.feed", data, tmp_path, "--first", first, "--last", last]
    done = subprocess.run(replay, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"A person was needed on {needed}." in done.stdout and f"{last}  pushed" in done.stdout
