"""Rowmill deletes or replaces only what it can prove that it wrote."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ml_metadata.proto import metadata_store_pb2

from rowmill.components.executors import properties
from rowmill.components.executors.manifests import ArtifactManifest
from rowmill.components.storage import files
from rowmill.components.storage.scratch import scratch_folder
from rowmill.components.system import events
from rowmill.pipeline import load_config, write_report
from rowmill.pipeline.commands.gc import free_runs
from rowmill.pipeline.commands.init.command import write_config
from rowmill.pipeline.running import lifecycle, recovery
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import runs
from rowmill.pipeline.store.executions import RUN_CONTEXT
from rowmill.pipeline.store.root import Store
from steps import with_warnings
from support import PENGUINS, convert, refusal, write

NOT_CONVERTED = "is not a conversion's file as Rowmill wrote it"
GOOD, ONE_BAD = "a,b\n1,2\n3,4\n5,6\n", "a,b\n1,2\n3\n5,6\n7,8\n"
SHARD = "data_tfrecord-00000-of-00001"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_table(out, change):
    change(table := json.loads((out / "table.json").read_text()))
    (out / "table.json").write_text(json.dumps(table))


@pytest.fixture
def out(tmp_path):
    """An earlier conversion, with a rejected row."""
    convert(write(tmp_path / "bad.csv", ONE_BAD), out := tmp_path / "out", max_bad_rows=1)
    return out


def test_a_conversion_without_hashes_is_not_replaced(out, tmp_path):
    edit_table(out, lambda table: table.pop("written"))
    before = contents(out)
    assert NOT_CONVERTED in refusal(convert, tmp_path / "bad.csv", out, max_bad_rows=1)
    assert contents(out) == before


def test_an_earlier_conversion_is_replaced_whole(out, tmp_path):
    write(out / "mine.txt", "mine")
    done = convert(write(tmp_path / "good.csv", GOOD), out, {"train": 1})
    assert sorted(contents(out)) == [f"Split-train/{SHARD}", "mine.txt", "schema.pbtxt", "table.json"]
    assert done.report["rows"] == 3
    convert(tmp_path / "good.csv", out)
    assert sorted(os.listdir(out)) == [SHARD, "mine.txt", "schema.pbtxt", "table.json"]


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("schema.pbtxt", "\n# Checked by hand.\n"),
        ("schema.pbtxt", '\nfeature { name: "c" }\n'),
        ("rejects.csv", "mine.csv,9,why,text\r\n"),
        ("table.json", "mine"),
        ("data_tfrecord-00003-of-00009", "mine"),
    ],
)
def test_an_edited_or_foreign_file_stops_a_conversion(out, tmp_path, name, added):
    with open(out / name, "a", newline="") as file:
        file.write(added)
    before = contents(out)
    assert NOT_CONVERTED in refusal(convert, tmp_path / "bad.csv", out, max_bad_rows=1)
    assert contents(out) == before


def test_an_empty_file_is_replaced_but_not_deleted_for_nothing(tmp_path):
    write(tmp_path / "out" / "schema.pbtxt", "")
    rejects = write(tmp_path / "out" / "rejects.csv", "")
    convert(write(tmp_path / "good.csv", GOOD), tmp_path / "out")
    assert (tmp_path / "out" / "schema.pbtxt").read_text() and rejects.exists()


def test_rejects_that_are_the_input_stay(out):
    before = (out / "rejects.csv").read_bytes()
    assert "holds the input" in refusal(convert, out / "rejects.csv", out, max_bad_rows=1)
    for _ in range(2):
        assert convert(out / "rejects.csv", out).column("line") == [3]
    assert (out / "rejects.csv").read_bytes() == before


@pytest.mark.parametrize("path", ["../victim", "{}/victim", "."])
def test_a_table_cannot_name_what_to_remove(out, tmp_path, path):
    kept = write(tmp_path / "victim" / "thesis.txt", "years of work")
    edit_table(out, lambda table: table["splits"]["all"]["shards"].append({"path": path.format(tmp_path), "rows": 1}))
    assert NOT_CONVERTED in refusal(convert, tmp_path / "bad.csv", out, max_bad_rows=1)
    assert kept.read_text() == "years of work"


@pytest.mark.parametrize("name", ["schema.pbtxt", "Split-train"])
def test_a_conversion_follows_no_link_out_of_its_folder(tmp_path, name):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).symlink_to(tmp_path / "elsewhere" / ("" if "Split" in name else "new"))
    assert name in refusal(convert, write(tmp_path / "a.csv", GOOD), tmp_path / "out", {"train": 1})
    assert not os.listdir(tmp_path / "elsewhere")


def test_a_failed_conversion_leaves_what_others_wrote_and_nothing_else(tmp_path):
    data = write(tmp_path / "bad.csv", ONE_BAD)
    with events.listening(lambda _: write(tmp_path / "out" / "theirs.txt", "theirs")):
        refusal(convert, data, tmp_path / "out")
    refusal(convert, data, tmp_path / "new" / "out")
    assert os.listdir(tmp_path / "out") == ["theirs.txt"] and not (tmp_path / "new").exists()


def test_the_folder_is_checked_before_the_data_is_read(tmp_path):
    data = write(tmp_path / "bad.csv", ONE_BAD)
    assert refusal(convert, data, data / "out") == f"{data} is a file. Give a folder for the TFRecords."


def test_a_conversion_returns_its_warnings(tmp_path):
    done = convert(write(tmp_path / "bad.csv", ONE_BAD), tmp_path / "out", max_bad_rows=1)
    assert done.report["warnings"] == [f"Rejected 1 bad row, listed in {tmp_path}/out/rejects.csv"]


def test_scratch_is_cleared_after_a_kill_and_not_before(tmp_path):
    script = (
        "import sys; from rowmill.components.storage import files\n"
        "from rowmill.components.storage.atomic import atomic_writer\n"
        "from rowmill.components.storage.scratch import scratch_folder\n"
        "with scratch_folder(sys.argv[1]) as folder, atomic_writer(sys.argv[1] + '/a.csv'):\n"
        "    files.write(folder + '/part', b'1'); print(flush=True); input()"
    )
    data, out = write(tmp_path / "a.csv", GOOD), tmp_path / "out"
    write(out / ".scratch-0123456789ab" / "mine", "mine")
    with subprocess.Popen([sys.executable, "-c", script, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        before = contents(out)
        convert(data, out)
        assert len(before) == 5 and before.items() <= contents(out).items()
        other.kill()
    convert(data, out)
    assert sorted(contents(out)) == [".scratch-0123456789ab/mine", SHARD, "schema.pbtxt", "table.json"]


def test_many_make_and_clear_scratch_in_one_folder_at_once(tmp_path):
    def use(number):
        with scratch_folder(str(tmp_path / "out")) as folder:
            files.write(f"{folder}/part", content := str(number).encode())
            return files.read(f"{folder}/part") == content

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(400)))
    assert not list(tmp_path.glob("out/*"))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "root")


@pytest.fixture
def run(store):
    run = start_run(load_config({"name": "p"}), store).run
    lifecycle.finish(run, store)
    return run


def test_a_page_replaces_only_a_page_that_nobody_edited(run, tmp_path):
    page = Path(write_report(run, tmp_path / "page.html"))
    written = page.read_bytes()
    for earlier in (written, b""):
        write(page, earlier).chmod(0o600)
        write_report(run, page)
        assert page.read_bytes() == written and page.stat().st_mode & 0o777 == 0o600
    edited, without_hash = written.replace(b"<h1>", b"<h1>Draft "), written[: written.index(b"</html>") + 7]
    for mine in (GOOD.encode(), b"<!doctype html>\n<title>Mine</title>", edited, without_hash):
        assert "is not a page as Rowmill wrote it" in refusal(write_report, run, write(page, mine))
        assert page.read_bytes() == mine


def test_a_page_goes_through_a_link_or_a_pipe(run, tmp_path):
    (link := tmp_path / "link").symlink_to("page.html")
    write_report(run, link)
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_bytes)
        write_report(run, pipe)
    assert link.is_symlink() and pipe.is_fifo() and read.result() == (tmp_path / "page.html").read_bytes()


def test_init_writes_over_nothing(tmp_path):
    config, new = load_config({"data": {"path": PENGUINS, "label": "sex"}}), str(tmp_path / "new")
    (link := tmp_path / "link").symlink_to("absent")
    assert "link exists" in refusal(write_config, config, str(link))
    assert "both name" in refusal(write_config, config, new, new)
    assert "penguins.csv is a file" in refusal(write_config, config, f"{PENGUINS}/a.yaml", new)
    assert os.listdir(tmp_path) == ["link"]


def add_output(run, store, key, folder):
    kind = store.client.put_artifact_type(metadata_store_pb2.ArtifactType(name="Thing"))
    artifact = metadata_store_pb2.Artifact(type_id=kind, uri=str(folder), state="LIVE")
    artifact.custom_properties[properties.MANIFEST].string_value = ArtifactManifest.of(str(folder)).text()
    (number,) = store.client.put_artifacts([artifact])
    run.outputs[key] = {"step": "Step", "artifact_id": number, "uri": str(folder), "content_hash": ""}
    runs.save_run(run, store)


def test_gc_frees_only_the_files_that_a_step_wrote(run, store, tmp_path):
    root, outside = Path(store.root), write(tmp_path / "outside" / "big", "outside")
    for name in ("p/Step/a/1/made", "p/Step/a/1/edited", "p/Step/b/1/deep/made", "data/rows.csv"):
        write(root / name, "made")
    (root / "p/Step/b/1/link").symlink_to(outside.parent)
    for key, folder in (("a", "p/Step/a/1"), ("b", "p/Step/b/1"), ("c", "data")):
        add_output(run, store, key, root / folder)
    write(root / "p/Step/a/1/edited", "mine")
    write(root / "p/Step/a/1/notes", "mine")
    freed, warnings = with_warnings(free_runs, store, 0, None, None, False)
    assert contents(root / "p/Step") == {"a/1/edited": b"mine", "a/1/notes": b"mine"} and freed["bytes"] == 8
    assert warnings == [f"Kept what was added to or changed in {root}/p/Step/a/1: edited, notes."]
    assert outside.exists() and (root / "data/rows.csv").exists() and not (root / "p/Step/b/1").exists()


def test_recovery_removes_only_the_folders_of_steps(run, store):
    half_written = ["p/Trainer/model/7", "p/Trainer/.system/executor_execution/7"]
    others = ["p/serving/1", "data", "../outside"]
    made = {name: write(Path(store.path(name, "file")), "x") for name in (*half_written, *others)}
    kind = store.client.put_execution_type(metadata_store_pb2.ExecutionType(name="Trainer"))
    execution = metadata_store_pb2.Execution(type_id=kind, last_known_state="RUNNING")
    execution.custom_properties[recovery.FOLDERS].string_value = json.dumps([*made, "p", "."])
    store.client.put_execution(execution, [], [store.context(RUN_CONTEXT, run.run_id)])
    recovery.discard_unfinished(run, store)
    assert [name for name, path in made.items() if path.exists()] == others


def test_removing_a_link_leaves_what_it_points_at(tmp_path):
    kept = write(tmp_path / "folder" / "file", "x")
    (tmp_path / "link").symlink_to(kept.parent)
    files.remove(str(tmp_path / "link"))
    assert os.listdir(tmp_path) == ["folder"] and kept.exists()
