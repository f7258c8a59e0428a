"""What a run's page says. test_report_in_browser.py checks how it looks."""

import dataclasses
import errno
import json
import os
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pages import MARKUP, copied, edit, give_spans, number, read_page, score_classes
from rowmill import pipeline
from rowmill.pipeline.display.runs import run_summary, show_lines
from rowmill.pipeline.report import page as drawing
from rowmill.pipeline.report.writing import write_report
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.root import Store
from support import read_records, refusal, rowmill, write, write_rows

SECTIONS = [
    *("metrics", "errors", "slices", "importance", "training"),
    *("anomalies", "data", "columns", "steps", "reproduce"),
]


@pytest.fixture(scope="module")
def page(messy):
    return read_page(messy.run.paths["report"])


@pytest.fixture
def run(messy, tmp_path):
    return copied(messy.run, tmp_path)


def stored(run, key, name):
    return json.loads(Path(run.paths[key], name).read_text())


def test_a_run_leaves_a_page_that_needs_no_other_file_and_starts_with_the_verdict(messy, page):
    assert messy.run.paths["report"] == os.path.join(messy.run.folder, "report.html")
    assert page.sections == SECTIONS and not page.all(style="notice")
    assert page["verdict"].text.startswith("succeeded The model was blessed and pushed")
    assert all(" ".join(warning.split()) in page["warnings"].text for warning in messy.run.warnings)
    links = [value for one in page.all() for key, value in one.attributes.items() if key in ("href", "src")]
    assert {link.removeprefix("#") for link in links} == set(SECTIONS)
    assert not page.all("script") and "url(" not in page.all("style")[0].text
    command = ["rowmill", "reproduce", messy.run.run_id, "--root", str(messy.root)]
    assert shlex.split(page.all(style="command")[0].text) == command


def test_metrics_slices_and_importance_are_the_runs(messy, page):
    for split in ("eval", "test"):
        rows = page.titled(f"{split.capitalize()} split").rows[1:]
        assert [(row[0], row[-1]) for row in rows] == [
            (one, "outperforms baseline") for one in ("Loss", "RMSE", "MAE", "R²")
        ]
        for at, expected in ((1, messy.run.metrics[split]), (-2, messy.run.baseline[split])):
            assert [number(row[at]) for row in rows] == pytest.approx(list(expected.values()), rel=5e-3)
    low, high = map(number, rows[1][2].split(" to "))
    assert [low, high] == pytest.approx(messy.run.intervals["test"]["rmse"], rel=1e-2)
    slices = stored(messy.run, "evaluation", "evaluation.json")["splits"]["test"]["slices"]["kind"]
    assert [(row[0], number(row[1]), number(row[2])) for row in page["slices"].titled("kind").rows[2:]] == [
        (one["value"], one["rows"], pytest.approx(one["metrics"]["rmse"], rel=1e-3)) for one in slices
    ]
    rises = stored(messy.run, "model_run", "training.json")["importance"]
    assert {row[0]: number(row[1]) for row in page["importance"].all("table")[0].rows[1:]} == pytest.approx(
        rises, rel=1e-2, abs=1e-6
    )


def test_charts_read_back_to_the_data_by_their_own_axes(messy, page):
    epochs = stored(messy.run, "model_run", "training.json")["epochs"]
    for style, key in (("first", "loss"), ("second", "eval_loss")):
        expected = [(at, epoch[key]) for at, epoch in enumerate(epochs, 1)]
        np.testing.assert_allclose(page.titled("Loss by epoch").points(style), expected, rtol=0.01, atol=1e-3)
    pairs = np.array(stored(messy.run, "evaluation", "evaluation.json")["splits"]["test"]["details"]["Price"]["pairs"])
    residuals = np.c_[pairs[:, 1], pairs[:, 0] - pairs[:, 1]]
    for title, expected in (("Predicted against true", pairs), ("Residuals", residuals)):
        drawn = page.titled(title).points("dots")
        assert len(drawn) == len(expected) and np.abs(drawn[:, None] - expected).max(axis=2).min(axis=0).max() < 0.5
    assert page.titled("Sizes of the residuals").points("bins")[1::4, 1].round().sum() == len(pairs)


def test_the_data_and_its_columns(messy, page):
    assert messy.run.inputs[0]["sha256"] in page["data"].text and "comma-separated" in page["data"].text
    counts = {row[0]: number(row[1]) for row in page.titled("Where the rows went").rows[1:]}
    assert counts == messy.run.rows | {"rejected": 1, "read": 3001}
    assert "Line 3002 : 15 cells expected and 2 found All of them" in page.titled("Rejected rows").text
    column = page["columns"].titled
    assert column("Price").text.startswith("Price label float") and "missing 2.0%" in column("Price").text
    assert "unused" in column("constant").text and "always 5" in column("constant").text
    assert "missing 100%" in column("empty").text and "2023-11-14" in column("day").text
    assert not {"inf", "nan"} & set(column("raw").text.split())
    train = read_records(sorted(Path(messy.run.paths["examples"], "Split-train").iterdir()))
    kinds = Counter(row["kind"] for row in train if "kind" in row)
    shown = dict(share.text.split() for share in column("kind").all(style="share"))
    assert shown == {kind: f"{count / kinds.total():.1%}" for kind, count in kinds.items()}
    assert column("shop").all("path")[0].attributes["d"].count("M") == 3  # Of the integers from 3 to 9.


def test_the_command_loads_nothing_heavy_and_writes_the_same_page(messy, tmp_path):
    target = tmp_path / "new" / "page.html"
    arguments = ("report", messy.run.run_id[:-1], "-o", target, "--root", messy.root, "--json")
    done = rowmill(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout) == {"run_id": messy.run.run_id, "path": str(target)}
    assert target.read_bytes() == Path(messy.run.paths["report"]).read_bytes()
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "jinja2" in imported and not imported & {"tensorflow", "tfx", "apache_beam", "numpy", "pyarrow"}


def test_the_page_replaces_neither_a_folder_nor_the_data(messy, tmp_path):
    assert "is a folder. Give -o a file" in refusal(write_report, messy.run, tmp_path)
    (tmp_path / "link").symlink_to(messy.config["data"]["path"])
    assert "is not a page as Rowmill wrote it" in refusal(write_report, messy.run, tmp_path / "link")


def test_users_text_stays_text(run):
    for path in Path(run.root).rglob("*.json"):
        text = path.read_text().replace('"Price"', json.dumps(MARKUP)).replace('"=1+1"', json.dumps(MARKUP))
        path.write_text(text.replace('"kind"', json.dumps("<b>\u202e\0")))
    write_rows(Path(run.paths["examples"], "rejects.csv"), [["file", "line", "reason", "text"], [MARKUP] * 4])
    inputs = [run.inputs[0] | {"path": MARKUP + "\udcff"}]
    run = dataclasses.replace(run, name="<b>", inputs=inputs, warnings=[f"`rowmill {MARKUP}` ` {MARKUP}"])
    page = read_page(write_report(run))
    assert not [one.tag for one in page.all() if one.tag in ("script", "img", "b")]
    assert all(MARKUP in page[part].text for part in ("warnings", "slices", "data", "columns"))
    assert page["warnings"].text.endswith(f"` {MARKUP}") and r"<b>\u202e\x00" in page["importance"].text


def test_classes_get_a_confusion_matrix_and_two_a_roc_curve(run):
    score_classes(run, {"sick": ["no", MARKUP], "kind": list("abc"), "word": list(map(str, range(101)))})
    errors = read_page(write_report(run))["errors"]
    assert [heading.text for heading in errors.all("h3", "label")] == ["sick", "kind", "word"]
    assert errors.all("table")[1].rows[1:] == [
        ["True", "a", "b", "c", "Recall"],
        ["a", "2", "1", "0", "66.7%"],
        ["b", "0", "3", "1", "75.0%"],
        ["c", "1", "0", "4", "80.0%"],
        ["Precision", "66.7%", "75.0%", "80.0%", ""],
    ]
    roc = errors.titled("ROC curve")
    np.testing.assert_allclose(roc.points("first"), [[0, 0], [0.25, 0.75], [1, 1]], atol=1e-6)
    assert "AUC 0.7500" in roc.text and MARKUP in roc.text and "101 classes are too many" in errors.text


def test_of_many_classes_and_slices_the_worst_come_first(run):
    score_classes(run, {"kind": [f"c{at}" for at in range(100)]}, slices=500)
    page = read_page(write_report(run))
    assert sum(path.attributes["d"].count("M") for path in page.titled("Confusion matrix").all("path")) == 200
    mistakes, classes = page.titled("Commonest mistakes").all("table")
    assert mistakes.rows[1] == ["c0", "c1", "1", "33.3%"] and len(classes.rows) == 101
    worst, everything = page["slices"].all("table")
    assert [number(row[2]) for row in worst.rows[2:]] == [at / 500 for at in range(1, 11)]  # Not the one of 29 rows.
    assert len(everything.rows) == 502


def test_the_newest_spans_and_those_with_findings_are_shown_with_their_worst_check(run):
    give_spans(run, 30, {2: ("accepted", "It is small."), 30: ("refused", MARKUP)})
    page = read_page(write_report(run))
    shown, folded = page["spans"].all("table")
    assert shown.rows[1:5] == [
        ["2026-03-30", "3,000", "", "in this run", "refused"],
        [MARKUP],
        ["2026-03-29", "2,900", "", "earlier", "passed"],
        ["2026-03-28", "2,800", "", "earlier", "passed earlier"],
    ]
    assert shown.rows[-2:] == [["2026-03-02", "200", "", "earlier", "accepted"], ["It is small."]]
    assert len(folded.rows) == 23 and not page.all("script")
    assert "30, from 2026-03-01 to 2026-03-30; converted 2026-03-30" in "\n".join(run_summary(run))
    assert ["2026-03-02", "200", "rows"] in [line.split() for line in show_lines(run)]


def test_anomalies_drift_tuning_and_the_serving_model(run):
    anomaly = {"split": "train", "feature": "user", "kind": "SCHEMA_NEW_COLUMN", "text": MARKUP}
    edit(run, "anomalies", "anomalies.json", anomalies=[anomaly], drift={"shop": 0.25})
    trials = [{"values": {"rate": 0.5}, "eval_loss": None}, {"values": {"rate": 0.1}, "eval_loss": 2.0}]
    run.tuning, run.evaluation = {"best": {"rate": 0.1}, "trials": trials}, run.evaluation | {"previous": {"loss": 7.0}}
    page = read_page(write_report(run))
    assert MARKUP in page["anomalies"].text and page["anomalies"].rows[1][:2] == ["shop", "25.0%"]
    assert page["columns"].all("h3")[1].text == "user anomaly"
    assert page.titled("Tuning").rows[1:] == [["1", "0.500", "diverged"], ["2 best", "0.100", "2.000"]]
    assert page.titled("Test split").rows[1][4] == "7.000"


@pytest.mark.parametrize(
    "losses", [[0.0], [3.0, 3.0], [1e-9, 1e9], [1.0, float("nan"), 2.0], [1.0] * 4000 + [9.0, 1.0]]
)
def test_any_learning_curve_is_drawn_to_its_peak(run, losses):
    edit(run, "model_run", "training.json", epochs=[{"loss": loss} for loss in losses], best_epoch=1)
    points = read_page(write_report(run)).titled("Loss by epoch").points("first")
    assert len(points) < 700 and points[:, 1].max() == pytest.approx(np.nanmax(losses), rel=0.01, abs=1e-12)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"status": "rejected", "reasons": ["Too poor."]}, "rejected The model was not blessed Too poor."),
        ({"status": "rejected", "reasons": ["New."], "evaluation": {}}, "rejected The data was refused"),
        ({"status": "interrupted", "unfinished_step": "Tuner"}, "interrupted The run was interrupted in Tuner"),
        ({"signal": "SIGSEGV", "status": "failed", "unfinished_step": "Trainer"}, "failed The run died in Trainer"),
        ({"evaluation": {"waived": ["No skill."]}}, "succeeded The model failed a check, and was pushed all the same"),
        ({"status": "running", "finished": ""}, "running The run is still going"),
        ({"reproduction": {"of": "r1", "identical": True}}, "succeeded Reproduced run r1 bit for bit"),
        ({"reproduction": {"of": "r1", "identical": False}}, "succeeded Did not reproduce run r1"),
    ],
)
def test_the_verdict(messy, tmp_path, fields, said):
    page = read_page(write_report(dataclasses.replace(messy.run, **fields), tmp_path / "page.html"))
    assert page["verdict"].text.startswith(said)


def test_once_files_are_gone_the_stored_page_is_kept_or_each_part_says_why(run):
    before = read_page(path := write_report(run))
    write(Path(run.paths["model_run"], "training.json"), '{"version": 1, "epo')
    shutil.rmtree(run.paths["evaluation"])
    run.freed = run.finished
    for _ in range(2):
        after = read_page(write_report(run))
        assert after.all("main") == before.all("main") and len(after.all(style="notice")) == 1
    os.remove(path)
    for _ in range(2):
        page = read_page(write_report(run))
        assert "rowmill gc has freed" in page["errors"].text and "training.json is damaged" in page["training"].text
        assert page["metrics"] == before["metrics"] and not page.all("header")[0].all(style="notice")


def test_failed_stopped_and_cached_runs_leave_pages_and_a_fault_in_the_page_fails_no_run(tmp_path, monkeypatch):
    config = {"data": {"path": str(write(tmp_path / "a.csv", "x,y\n" + "1,2\n3,4\n" * 20 + "5\n")), "label": "y"}}
    store = Store(tmp_path / "root")
    said = refusal(pipeline.run, config, store.root)
    page = read_page(find_run("latest", store).paths["report"])
    assert page["verdict"].text == f"failed The run failed in ExampleGen {said}"
    assert page.sections == ["steps", "reproduce"] and not page.all(style="command")
    assert [node.text for node in page.all("g", "failed")] == ["ExampleGen failed"]

    def refuse(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    config["data"]["max_bad_rows"] = 1
    with monkeypatch.context() as patch:
        patch.setattr(drawing, "render", refuse)
        run = pipeline.run(config, store.root, "ExampleGen")
    assert find_run("latest", store).status == "succeeded" and "report" not in run.paths
    assert "page could not be written: No space left on device" in run.warnings[-1]
    page = read_page(pipeline.run(config, store.root, "ExampleGen").paths["report"])
    assert "stopped after ExampleGen" in page["verdict"].text and page.sections == ["history", *SECTIONS[-4:]]
    assert [node.text for node in page.all("g", "cached")] == ["ExampleGen cached"]
