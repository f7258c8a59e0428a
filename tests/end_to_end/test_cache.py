"""What runs again, and what does not."""

import os
import shutil
from pathlib import Path

from rowmill import pipeline
from rowmill.pipeline import launcher
from rowmill.pipeline.config import STEPS
from support import PENGUINS, cached


def changed(config, section, **values):
    return {**config, section: {**config.get(section, {}), **values}}


def test_the_same_run_is_cached_whatever_the_workers_and_wherever_the_file(messy, tmp_path):
    elsewhere = shutil.copy(messy.config["data"]["path"], tmp_path / "messy.csv")
    again = pipeline.run(
        changed(changed(messy.config, "beam", workers=1), "data", path=elsewhere, chunk_bytes=999), messy.root
    )
    assert cached(again) == list(STEPS)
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
    assert cached(again) == list(STEPS[:4])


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
    assert cached(rebuilt) == ["StatisticsGen"]
    shard = next(Path(rebuilt.paths["examples"], "Split-train").iterdir())
    shard.write_bytes(shard.read_bytes()[::-1])
    assert cached(run()) == ["StatisticsGen"]

    path.write_text(path.read_text().replace("39.1", "39.2", 1))
    os.utime(path, (1, 1))
    assert cached(run()) == []
    assert cached(run(cache=False)) == []
    monkeypatch.setattr(launcher, "_code_fingerprint", lambda: "edited")
    assert cached(run()) == []
