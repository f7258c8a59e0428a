"""Which pushed versions `gc` frees. The models are a few bytes each, and their runs need no pipeline."""

import os
import shutil
from pathlib import Path

import pytest

from rowmill.components.formats.pushed import ManualPush, PushMarker, version_folders
from rowmill.components.pusher.step import push, push_again
from rowmill.components.storage import files
from rowmill.components.system import events
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.gc import free_runs
from rowmill.pipeline.commands.tag import tag_run
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store.record import now
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.runs import save_run
from support import write


@pytest.fixture
def store(tmp_path):
    """The runs r1 to r6 have pushed the models m1 to m6, as the versions 1 to 6."""
    store = Store(tmp_path / "root")
    for number in range(1, 7):
        source = write(tmp_path / f"m{number}" / "saved_model.pb", f"graph {number}").parent
        weights = {"weights.csv": str(write(tmp_path / f"w{number}.csv", "weights"))}
        run = start_run(load_config({"name": "a"}), store, f"r{number}", status="succeeded").run
        run.paths["model"] = str(source)
        run.outputs["model"] = {"step": "Trainer", "artifact_id": 0, "uri": str(source), "content_hash": f"m{number}"}
        save_run(run, store)
        marker = PushMarker(model=f"m{number}", run_id=run.run_id, name="a")
        push(str(source), marker, store.path("a", "serving"), weights=weights)
    return store


def left_after_gc(store, count, older_than=None, dry_run=False):
    free_runs(store, 0, older_than, None, dry_run, count)
    return list(version_folders(store.path("a", "serving")))


def version(store, number):
    return Path(store.path("a", "serving", str(number)))


def test_versions_go_only_when_asked_and_one_to_roll_back_to_always_stays(store):
    assert left_after_gc(store, None) == left_after_gc(store, 0, dry_run=True) == [1, 2, 3, 4, 5, 6]
    assert left_after_gc(store, 0, older_than="1h") == [1, 2, 3, 4, 5, 6]
    size = sum(map(os.path.getsize, files.walk(str(version(store, 1)))))
    report = free_runs(store, 0, None, None, False, 5)
    assert (report["versions"], report["bytes"]) == ([str(version(store, 1))], size)
    assert left_after_gc(store, 3) == [4, 5, 6]
    assert left_after_gc(store, 0) == [5, 6] and sorted(os.listdir(version(store, 6).parent)) == ["5", "6"]


def test_a_tagged_runs_version_stays(store):
    tag_run("r2", "best", store)
    assert left_after_gc(store, 2) == [2, 5, 6]


def test_after_a_rollback_the_models_before_its_target_stay_and_so_does_its_marker(store, tmp_path):
    destination = store.path("a", "serving")
    decision = ManualPush(kind="rollback", run_id="r3", time=now(), withdrawn=["m4", "m5", "m6"])
    push_again(str(tmp_path / "m3"), PushMarker(model="m3", name="a", decision=decision), destination)
    assert left_after_gc(store, 2) == [2, 6, 7]
    for model in ("m1", "m3b"):
        push(str(tmp_path / "m1"), PushMarker(model=model, run_id="r1", name="a"), destination)
    assert left_after_gc(store, 2) == [7, 8, 9]
    assert push(str(tmp_path / "m5"), PushMarker(model="m5"), destination) == (None, False)


def test_the_serving_version_stays_below_newer_ones_that_are_not_whole(store):
    for number in (5, 6):
        os.remove(version(store, number) / "saved_model.pb")
    assert left_after_gc(store, 1) == [3, 4, 5, 6]


def test_a_version_stays_whole_unless_every_file_is_as_it_was_pushed(store, tmp_path):
    write(version(store, 1) / "notes.txt", "mine")
    write(version(store, 2) / "weights" / "weights.csv", "WEIGHTS")
    os.symlink(shutil.move(version(store, 3), tmp_path / "moved"), version(store, 3))
    os.remove(version(store, 4) / PushMarker.FILE)
    before = files.walk(store.path("a", "serving"))
    with events.gathered_notes() as notes:
        left_after_gc(store, 0)
    assert files.walk(store.path("a", "serving")) == before
    assert notes[0].text == f"Kept {version(store, 1)}, where this was added or changed: notes.txt."


def test_a_version_of_a_run_that_this_root_lacks_stays(store):
    marker = PushMarker.load(str(version(store, 1)))
    marker.model_copy(update={"run_id": "elsewhere"}).save(str(version(store, 1)))
    assert left_after_gc(store, 0) == [1, 5, 6]


def test_a_version_that_a_kept_run_started_from_stays(store):
    config = load_config({"name": "a", "train": {"start_from": str(version(store, 2))}})
    save_run(start_run(config, store, "r7", status="failed").run, store)
    free_runs(store, 1, None, None, False, 0)
    assert list(version_folders(store.path("a", "serving"))) == [2, 5, 6]
