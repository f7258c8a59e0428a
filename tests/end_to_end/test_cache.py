"""What runs again, and what does not."""

import os
import shutil
from pathlib import Path

from rowmill import pipeline
from rowmill.components.executors.code import Code
from rowmill.components.system import events
from rowmill.pipeline.config.steps import STEPS
from support import PENGUINS, cached, refusal


def changed(config, section, **values):
    return {**config, section: {**config.get(section, {}), **values}}


def why(run):
    return {step["name"]: step["why"].partition(", ")[2] or step["why"] for step in run.steps}


def test_the_same_run_is_cached_whatever_the_workers_and_wherever_the_file(messy, tmp_path):
    elsewhere = shutil.copy(messy.config["data"]["path"], tmp_path / "messy.csv")
    again = pipeline.run(
        changed(changed(messy.config, "beam", workers=1), "data", path=elsewhere, chunk_bytes=999), messy.root
    )
    assert cached(again) == [step for step in STEPS if step != "Tuner"]
    assert (again.paths["weights"], again.metrics, again.warnings) == (
        messy.run.paths["weights"],
        messy.run.metrics,
        messy.run.warnings,
    )


def test_one_worker_gives_the_same_bytes_as_two(messy):
    again = pipeline.run(
        changed(changed(messy.config, "beam", workers=1), "data", chunk_bytes=999), messy.root.with_name("other")
    )
    assert cached(again) == []
    for name in ("weights.csv", "preprocessing.csv", "manifest.json"):
        assert (
            Path(again.paths["weights"]).with_name(name).read_bytes()
            == Path(messy.run.paths["weights"]).with_name(name).read_bytes()
        )


def test_a_new_learning_rate_runs_the_trainer_and_what_follows(messy):
    again = pipeline.run(changed(messy.config, "train", learning_rate=0.01, epochs=1), messy.root)
    assert cached(again) == list(STEPS[: STEPS.index("Transform") + 1])


def test_content_and_code_decide_and_file_times_do_not(tmp_path, monkeypatch):
    path = Path(shutil.copy(PENGUINS, tmp_path))

    def run(**options):
        return pipeline.run(
            {"data": {"path": path, "label": "species", "shards": 2}}, tmp_path / "root", "StatisticsGen", **options
        )

    first = run()
    assert [step["name"] for step in first.steps] == ["ExampleGen", "StatisticsGen"]
    os.utime(path, (1, 1))
    assert cached(run()) == ["ExampleGen", "StatisticsGen"]

    next(Path(first.paths["examples"], "Split-train").iterdir()).unlink()
    rebuilt = run()
    assert cached(rebuilt) == ["StatisticsGen"] and "deleted or changed" in rebuilt.steps[0]["why"]
    shard = next(Path(rebuilt.paths["examples"], "Split-train").iterdir())
    shard.write_bytes(shard.read_bytes()[::-1])
    rebuilt = run()
    assert cached(rebuilt) == ["StatisticsGen"]
    os.truncate(next(Path(rebuilt.paths["statistics"], "Split-train").iterdir()), 10)
    assert cached(run()) == ["ExampleGen"]

    path.write_text(path.read_text().replace("39.1", "39.2", 1))
    os.utime(path, (1, 1))
    assert why(run()) == {"ExampleGen": "the data changed", "StatisticsGen": "its input examples changed"}
    assert set(why(run(cache=False)).values()) == {"the cache was turned off"}
    monkeypatch.setattr(Code, "sha256", "edited")
    assert set(why(run()).values()) == {"Rowmill's code changed"}


def test_data_that_changes_between_its_hashing_and_its_conversion_is_refused(tmp_path):
    path = Path(shutil.copy(PENGUINS, tmp_path))

    def edit(event):
        if isinstance(event, events.Progress) and event.action == "Hashing" and "39.1" in path.read_text():
            path.write_text(path.read_text().replace("39.1", "39.25"))

    with events.listening(edit):
        said = refusal(pipeline.run, {"data": {"path": path, "label": "species"}}, tmp_path / "root", "ExampleGen")
    assert f"{path} changed while it was read" in said
