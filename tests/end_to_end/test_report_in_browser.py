"""Opens pages in headless Chromium, as on a desk and on a phone, and measures what it has laid out."""

import dataclasses
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensorflow_metadata.proto.v0 import statistics_pb2

from pages import MARKUP, copied, give_spans, read_page, score_classes
from rowmill import pipeline
from rowmill.pipeline.report.writing import write_report
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import public_file, read_csv, rowmill, write, write_rows

pytestmark = [pytest.mark.slow, pytest.mark.ci]

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"),
)
# A frame has its own width and colour scheme, and this one may run no script.
FRAME = '<iframe sandbox="allow-same-origin" src="{}" style="width:{}px;height:800px;color-scheme:{}"></iframe>'
MEASURE = """
<script>
onload = () => {
  document.querySelector("pre").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const box = element => element.getBoundingClientRect(), style = frame.contentWindow.getComputedStyle(page.body);
    const folded = page.documentElement.scrollHeight;
    all("details").forEach(details => details.open = true);
    const leaves = (a, b) =>
      a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
    const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    const labels = all(".plot").map(plot => [...plot.querySelectorAll("text")]);
    return {
      folded,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      verdict: box(page.querySelector("#verdict h2")).bottom,
      colours: [style.backgroundColor, style.color].map(colour => +colour.match(/\\d+/)[0]),
      foreign: all("script, img, b, iframe").length,
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
      charts: all(".plot > svg").map(chart => Math.min(box(chart).width, box(chart).height)),
      scrolling: all(".scroll").filter(one => one.offsetWidth - one.clientWidth > 2).length,
      escaped: all("svg text").filter(text => box(text).width && leaves(box(text), box(text.closest(".card"))))
        .map(one => one.textContent),
      collided: labels.flatMap(own => own.filter(a => own.some(b => a !== b && meet(box(a), box(b)))))
        .map(one => one.textContent),
      text: page.body.innerText,
    };
  }));
};
</script><pre></pre>
"""


@pytest.fixture
def opened(tmp_path):
    """Checks a page's layout in both views, and returns what was measured on the desk."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")

    def check(path):
        shutil.copy(path, tmp_path / "page.html")  # Away from the run's other files.
        frames = FRAME.format("page.html", 1280, "light") + FRAME.format("page.html", 360, "dark")
        harness = write(tmp_path / "harness.html", '<!doctype html><meta charset="utf-8">' + frames + MEASURE)
        flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
        done = subprocess.run([chromium, *flags, harness.as_uri()], capture_output=True, text=True, timeout=300)
        found = re.search("<pre>(.+)</pre>", done.stdout, re.DOTALL)
        assert found, done.stderr
        desk, phone = json.loads(html.unescape(found[1]))
        for view in (desk, phone):
            assert (view["overflow"], view["foreign"], view["fetched"], view["scrolling"]) == (0, 0, 0, 0)
            assert (view["escaped"], view["collided"]) == ([], [])
            assert view["verdict"] < 400 and all(size > 170 for size in view["charts"])
        assert (
            desk["colours"][0] > 200 > 60 > desk["colours"][1] and phone["colours"][0] < 60 < 200 < phone["colours"][1]
        )
        return desk

    return check


def test_a_narrow_table(messy, opened):
    view = opened(messy.run.paths["report"])
    assert len(view["charts"]) == 7 and "größe" in view["text"]


def test_a_hundred_classes_and_five_hundred_slices(messy, opened, tmp_path):
    run = copied(messy.run, tmp_path / "run")
    labels = {"many": [f"a long class name {at}" for at in range(100)], "some": [MARKUP + str(at) for at in range(12)]}
    score_classes(run, labels, slices=500)
    view = opened(write_report(run))
    assert view["folded"] < 9500 and "shop 499" in view["text"] and "a long class name 99" in view["text"]


def test_a_month_of_runs_and_spans(messy, opened, tmp_path):
    run, store = copied(messy.run, tmp_path / "run"), Store(tmp_path / "run")
    give_spans(run, 30, {30: ("refused", MARKUP + "W" * 200)})
    for day in range(1, 32):
        fields = {"status": "rejected", "reasons": [MARKUP * 9]} if day % 5 == 0 else {}
        earlier = {"run_id": f"202503{day:02}-030000-beef", "started": f"2025-03-{day:02}T03:00:00+00:00"}
        save_run(dataclasses.replace(run, metrics={"test": {"r2": day % 7 / 10}}, **earlier, **fields), store)
    save_run(run, store)
    view = opened(write_report(run))
    assert len(view["charts"]) == 8 and "32 runs of this name" in view["text"] and "20250303-" in view["text"]
    assert view["folded"] < opened(messy.run.paths["report"])["folded"] + 1600


def test_785_columns(messy, opened, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(100, 785)).tolist()
    path = write_rows(tmp_path / "wide.csv", [[f"pixel{at}" for at in range(785)], *pixels])
    config = {"data": {"path": str(path), "label": "pixel784", "pack": "none"}}
    run = pipeline.run(config, tmp_path / "root", "ExampleGen")
    # TFDV takes minutes over this many features, so each gets the statistics of one real column of integers.
    stored = Path(messy.run.paths["statistics"], "Split-train", "FeatureStats.pb").read_bytes()
    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(stored)
    features = statistics.datasets[0].features
    real = next(one for one in features if one.path.step == ["a_b"])
    for at in range(785):
        features.append(real)
        features[-1].path.step[0] = f"pixel{at}"
    write(tmp_path / "Split-train" / "FeatureStats.pb", statistics.SerializeToString())
    run.paths["statistics"] = str(tmp_path)
    view = opened(write_report(run))
    assert view["text"].count("0 to 99") == 785
    assert view["folded"] < 4000 and len(set(re.findall(r"pixel\d+", view["text"]))) == 785
    assert read_page(run.paths["report"])["columns"].all("h3")[0].text == "pixel784 label"
    assert os.path.getsize(run.paths["report"]) < 1_000_000


def test_markup_in_a_classifiers_data_stays_text_through_reproduce_and_gc(opened, tmp_path):
    kinds = [row["kind"] for row in read_csv(public_file("../cases/formula-text.csv"))]
    rows = [[kinds[at % 3], at, ["<b>no", MARKUP][at % 3 == 1]] for at in range(300)]
    path = write_rows(tmp_path / "<img src=x>.csv", [[MARKUP, "W" * 200, "<b>y"], *rows, [MARKUP]])
    config = {
        "data": {"path": str(path), "label": "<b>y", "max_bad_rows": 1},
        "model": {"type": "linear"},
        "train": {"epochs": 2},
        "evaluate": {"thresholds": {"auc": 2}},
    }
    run = pipeline.run(config, root := tmp_path / "root")
    text = opened(run.paths["report"])["text"]
    assert all(part in text for part in (*kinds, MARKUP, path.name, "was not blessed", "Confusion matrix", "ROC curve"))
    again = json.loads(rowmill("reproduce", run.run_id, "--root", root, "--json").stdout)
    assert f"Reproduced run {run.run_id} bit for bit" in read_page(again["paths"]["report"])["verdict"].text
    rowmill("gc", "--keep", 0, "--root", root)
    assert run.paths["report"] in rowmill("report", run.run_id, "--root", root).stdout
    page = read_page(run.paths["report"])
    assert "Some have been freed since" in page.text and "ROC curve" in page["errors"].text
