"""`run --dry-run`: it stores nothing, and what it foretells is what the run then does."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pytest

from rowmill import pipeline
from support import PENGUINS, cached, refusal, rowmill_here, write, write_rows


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_it_knows_which_steps_of_an_earlier_run_are_cached(messy):
    run = messy.run
    plan = pipeline.run(messy.config, messy.root, dry_run=True)
    assert cached(plan) == [step["name"] for step in run.steps]
    assert (plan.rows, plan.sampled_share, plan.disk_bytes) == (run.rows, 1, 0)
    assert plan.model["batch_size"] == run.training["batch_size"] and plan.model["steps"] >= run.training["steps"]


def test_a_frames_plan_has_the_warnings_on_converting_it(tmp_path):
    frame = pandas.DataFrame({"mixed": [1, "a", 2.5, None] * 25, "y": range(100)})
    plan = pipeline.run(frame, tmp_path, until="ExampleGen", label="y", dry_run=True)
    assert "'mixed'" in plan.warnings[0]


@pytest.mark.slow
def test_a_new_runs_plan_has_each_steps_cost(tmp_path):
    plan = pipeline.run(PENGUINS, tmp_path, label="species", overrides={"model.type": "linear"}, dry_run=True)
    steps = {step["name"]: step for step in plan.steps}
    assert all(0 < step["seconds"] <= steps["Trainer"]["seconds"] for step in plan.steps)
    assert plan.seconds > sum(step["seconds"] for step in plan.steps)
    assert plan.disk_bytes > steps["Trainer"]["bytes"] > steps["ExampleGen"]["bytes"] > 0


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("train.loss=hubber", "train.loss"),
        ("features.include=[beak]", "features.include"),
        ("split.key=[nest]", "split.key"),
        ("evaluate.weight=island", "evaluate.weight"),
        ("train.start_from=latest", "train.start_from"),
    ],
)
def test_it_refuses_what_a_run_would(tmp_path, setting, cause):
    done = rowmill_here("run", PENGUINS, "--label=species", "--dry-run", "--set", setting, status=2, cwd=tmp_path)
    assert f"error: {cause}" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_it_refuses_what_only_the_task_or_a_first_step_shows(tmp_path):
    def why_refused(**overrides):
        return refusal(pipeline.run, PENGUINS, tmp_path / "root", label="species", overrides=overrides, dry_run=True)

    assert "rmse" in why_refused(evaluate={"thresholds": {"rmse": {"max": 1}}})
    assert "model.layers" in why_refused(model={"layers": [{"Conv2D": {"filters": 2, "kernel_size": 3}}]})
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_frames_plan_leaves_no_file_and_comes_true(tmp_path, monkeypatch):
    def run(dry_run=False, **train):
        overrides = {"train": {"epochs": 3, **train}, "evaluate.gates": "warn"}
        return pipeline.run(frame, tmp_path / "root", label="species", overrides=overrides, dry_run=dry_run)

    frame = pandas.read_csv(PENGUINS)
    plan = run(dry_run=True)
    assert not cached(plan) and not (tmp_path / "root").exists() and "Nothing was stored" in repr(plan)
    first = run()
    assert (plan.name, plan.rows) == (first.name, first.rows)
    assert (plan.model["steps"], plan.model["batch_size"]) == (first.training["steps"], first.training["batch_size"])
    assert 0.5 < plan.disk_bytes / sum(path.stat().st_size for path in (tmp_path / "root").rglob("*")) < 2

    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    before = contents(tmp_path / "root")
    changed = run(dry_run=True, seed=1)
    assert contents(tmp_path / "root") == before and not list((tmp_path / "temporary").glob("rowmill-*"))
    second = run(seed=1)
    assert cached(changed) == cached(second) and "Transform" in cached(changed)
    assert changed.steps[5]["why"] == second.steps[5]["why"] and "train.seed" in changed.steps[5]["why"]
    assert cached(run(dry_run=True)) == cached(run())

    next(Path(first.paths["blocks"]).rglob("*.json")).unlink()
    assert "deleted or changed" in run(dry_run=True).steps[4]["why"]


@pytest.mark.slow
def test_a_window_costs_only_its_new_span_and_a_dead_feed_is_refused(tmp_path):
    def write_day(day):
        values = np.random.default_rng(day).normal(size=(500, 2)).round(3).tolist()
        write_rows(tmp_path / "days" / f"2020-03-0{day}.csv", [["x", "y"], *values])

    def run(*flags, status=0):
        done = rowmill_here("run", "daily.yaml", "--until=ExampleGen", "--json", *flags, status=status, cwd=tmp_path)
        return json.loads(done.stdout), done.stderr

    os.mkdir(tmp_path / "days")
    write(tmp_path / "daily.yaml", "data: {path: days, window: 4, label: y}")
    for day in (1, 2, 3, 4):
        write_day(day)
    whole, _ = run("--dry-run")
    assert whole["rows"] == run()[0]["rows"] and not whole["model"]
    assert run("--dry-run")[0]["steps"][0]["cached"]
    write_day(5)
    assert run("--dry-run")[0]["disk_bytes"] == pytest.approx(whole["disk_bytes"] / 4, rel=0.05)
    stale, printed = run("--dry-run", "--set=data.max_age=36h", status=3)
    assert stale["status"] == "rejected" and "refused: The newest span, 2020-03-05" in printed


@pytest.mark.slow
def test_a_column_that_is_new_to_the_serving_model_is_left_out_of_the_plan_too(tmp_path):
    frame = pandas.read_csv(PENGUINS)
    config = {"data": {"path": tmp_path / "birds.csv", "label": "species"}, "model": {"type": "linear"}}
    config |= {"train": {"epochs": 1}, "evaluate": {"gates": "warn"}}
    frame.to_csv(tmp_path / "birds.csv", index=False)
    before = pipeline.run(config, tmp_path / "root", dry_run=True)
    pipeline.run(config, tmp_path / "root")
    frame.assign(wing=frame["bill_length_mm"] % 3).to_csv(tmp_path / "birds.csv", index=False)
    after = pipeline.run(config, tmp_path / "root", dry_run=True)
    assert after.model["weights"] == before.model["weights"] and any("'wing'" in text for text in after.warnings)
    assert not cached(after) and after.steps[0]["why"].endswith("the data changed")
