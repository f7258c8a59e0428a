"""What runs again, and what does not."""

import json
import os
import shutil
from pathlib import Path

import pytest

from rowmill import pipeline
from rowmill.components.executors.code import StepCode
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.storage import files
from rowmill.components.system import events
from rowmill.components.tables import digests
from rowmill.pipeline.commands.lineage import trace
from rowmill.pipeline.commands.reproduce.command import reproduce_run
from rowmill.pipeline.config.steps import STEPS
from rowmill.pipeline.running import known_hashes
from rowmill.pipeline.store import provenance
from rowmill.pipeline.store.root import Store
from steps import Steps
from support import PENGUINS, REPOSITORY, cached, refusal, rowmill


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


def test_one_worker_gives_the_same_records_and_constants_as_two(messy, tmp_path):
    config = pipeline.load_config(changed(changed(messy.config, "beam", workers=1), "data", chunk_bytes=999))
    again = pipeline.run(config, tmp_path, "ExampleGen")
    assert again.hashes["examples"] == messy.run.hashes["examples"]
    shutil.copytree(again.paths["examples"], tmp_path / "examples")
    assert Steps(tmp_path, config).fit() == Preprocessing.load(messy.run.paths["transform_graph"])


@pytest.mark.slow
@pytest.mark.ci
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
    monkeypatch.setattr(StepCode, "sha256", "edited")
    monkeypatch.setattr(provenance, "code_hash", lambda: "edited")
    assert set(why(run()).values()) == {"Rowmill's code changed"}


def test_data_that_changes_between_its_hashing_and_its_conversion_is_refused(tmp_path):
    path = Path(shutil.copy(PENGUINS, tmp_path))

    def edit(event):
        if isinstance(event, events.Progress) and event.action == "Hashing" and "39.1" in path.read_text():
            path.write_text(path.read_text().replace("39.1", "39.25"))

    with events.listening(edit):
        said = refusal(pipeline.run, {"data": {"path": path, "label": "species"}}, tmp_path / "root", "ExampleGen")
    assert f"{path} changed while it was read" in said


def test_a_cached_step_repeats_its_notes_and_not_its_asides(tmp_path):
    config = {"data": {"path": PENGUINS, "label": "species"}}
    note, aside = events.Note("It is so.", warning=True), events.TransientNote("Resuming.")

    def speak(event):
        if "comma-separated" in getattr(event, "text", ""):  # The step says how it reads the file.
            events.emit(note)
            events.emit(aside)

    with events.gathered_notes() as first, events.listening(speak):
        pipeline.run(config, tmp_path, "ExampleGen")
    with events.gathered_notes() as second:
        assert cached(pipeline.run(config, tmp_path, "ExampleGen")) == ["ExampleGen"]
    assert {note, aside} < set(first) and set(second) == set(first) - {aside}


@pytest.mark.slow
def test_an_edit_to_the_source_runs_the_steps_that_import_it(tmp_path):
    source = tmp_path / "source" / "rowmill"
    for name in ("components", "pipeline"):
        shutil.copytree(REPOSITORY / name, source / name)
    command = ["run", PENGUINS, "--label=species", "--set=model.type=linear", "--set=train.epochs=1", "--until=Trainer"]

    def cached_after_editing(*paths):
        for path in paths:
            with open(source / "components" / path, "a") as file:
                file.write("# Edited.\n")
        done = rowmill(*command, "--json", cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(source.parent)})
        steps = {step["name"]: step["cached"] for step in json.loads(done.stdout)["steps"]}
        return [steps[name] for name in ("ExampleGen", "Transform", "Trainer")]

    assert cached_after_editing() == [False, False, False]
    assert cached_after_editing("trainer/networks/building.py") == [True, True, False]
    assert cached_after_editing("tables/csv/reader.py") == [False, True, True]  # It wrote the same records.


def test_a_large_file_is_read_again_only_if_it_was_touched_and_lineage_knows_it_by_either_hash(tmp_path, monkeypatch):
    def run():
        read.clear()
        return pipeline.run({"data": {"path": str(data), "label": "species"}}, tmp_path / "root", "ExampleGen")

    data, read, hash_of = Path(shutil.copy(PENGUINS, tmp_path)), [], files.sha256
    monkeypatch.setattr(
        files, "sha256", lambda path, *rest: (path == str(data) and read.append(rest)) or hash_of(path, *rest)
    )
    whole = run()  # As the first release hashed a file of any size.
    monkeypatch.setattr(known_hashes, "_MIN_AGE_SECONDS", 0)
    monkeypatch.setattr(digests, "_MAX_WHOLE_BYTES", 5000)
    monkeypatch.setattr(digests, "_RANGE_BYTES", 5000)
    os.utime(data)
    by_ranges = run()
    assert by_ranges.inputs[0]["sha256"].endswith(f"-{len(read)}") and len(read) > 1
    again = run()
    assert cached(again) == ["ExampleGen"] and not read
    store = Store(str(tmp_path / "root"))
    assert set(trace(str(data), store).runs) == {whole.run_id, by_ranges.run_id, again.run_id}
    for earlier in (whole, again):
        read.clear()
        assert reproduce_run(earlier.run_id, store)["identical"] and read
    before = data.stat()
    data.write_bytes(data.read_bytes().replace(b"3750", b"3751"))
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached(run()) == []
