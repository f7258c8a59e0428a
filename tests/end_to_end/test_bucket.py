"""Data, root and outputs on a file system that is not local."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.options.pipeline_options import S3Options

import bucket
from rowmill import pipeline
from rowmill.components.storage import file_systems, files
from rowmill.components.tables.sources import find_files
from rowmill.pipeline.config.steps import STEPS
from rowmill.pipeline.running.foreign_executors import execute_with_plain_paths
from rowmill.pipeline.running.nodes import require_tensorflow
from support import PENGUINS, convert, read_records, refusal, rowmill_here, write

HEADER, *LINES = PENGUINS.read_bytes().splitlines(keepends=True)


@pytest.fixture
def place(tmp_path, monkeypatch):
    """A bucket of the test's own. Code that takes its URL for a path would make a folder `ram:` in the current one."""
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    yield f"ram://{tmp_path.name}"
    bucket.Bucket(None).delete([f"ram://{tmp_path.name}/"])
    files.configure([])
    assert list(here.iterdir()) == []


def command(*arguments, status=0):
    """`rowmill` in this process, which holds the bucket."""
    return json.loads(rowmill_here(*arguments, "--json", status=status).stdout)


def contents(folder):
    if "://" not in str(folder):
        return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
    return {url[len(folder) + 1 :]: bucket.get(url) for url in bucket.names(f"{folder}/") if not url.endswith("/")}


@pytest.mark.slow
def test_every_step_and_command_works_in_a_bucket(place, tmp_path):
    data, root = bucket.put(f"{place}/in/penguins.csv", PENGUINS.read_bytes()), f"{place}/root"
    settings = ["--label=species", "--set=data.shards=2", "--set=features.per_row=true", "--set=train.epochs=8"]
    settings += ["--set=train.tuner.trials=2", "--set=model.hidden=[16]", "--set=train.learning_rate=0.02"]
    remote = [*settings, "--root", root, f"--set=metadata.path={tmp_path / 'store.sqlite'}"]
    run = command("run", data, *remote)
    local = command("run", PENGUINS, *settings, "--root", tmp_path / "root")

    assert [step["name"] for step in run["steps"]] == list(STEPS) and run["metrics"] == local["metrics"]
    assert all(path.startswith(root + "/") for path in run["paths"].values())
    for output in ("examples", "statistics", "schema", "blocks", "transformed_examples"):
        assert contents(run["paths"][output]) == contents(local["paths"][output]) != {}
    assert bucket.get(run["paths"]["weights"]) == Path(local["paths"]["weights"]).read_bytes()
    assert contents(run["paths"]["pushed"]).keys() >= contents(run["paths"]["model"]).keys() >= {"saved_model.pb"}
    assert not [url for url in bucket.names(root) if "/.scratch-" in url or "/checkpoints/" in url]

    predicted = command("predict", "latest", data, "-o", f"{place}/out.csv", "--root", root)
    command("predict", "latest", PENGUINS, "-o", tmp_path / "out.csv", "--root", tmp_path / "root")
    assert bucket.get(predicted["path"]) == (tmp_path / "out.csv").read_bytes()
    assert "is the input" in command("predict", "latest", data, "-o", data, "--root", root, status=2)["error"]
    weights = pipeline.read_weights(local["paths"]["weights"])
    assert pipeline.read_weights(run["paths"]["weights"].rpartition("/")[0]).equals(weights)

    assert all(step["cached"] for step in command("run", data, *remote)["steps"])
    files.remove(files.walk(run["paths"]["blocks"])[0])
    again = command("run", data, *remote, "--until=Transform")
    assert [step["name"] for step in again["steps"] if not step["cached"]] == ["Transform"]

    # The second model is compared with the first, and starts from its weights.
    second = command("run", data, *remote, f"--set=train.start_from={run['run_id']}", "--set=train.tuner={}")
    assert second["paths"]["pushed"] == run["paths"]["pushed"][:-1] + "2"
    assert run["run_id"] in json.dumps(command("lineage", run["paths"]["weights"], "--root", root))
    assert run["run_id"] in json.dumps(command("lineage", f"{place}/in", "--root", root))
    command("diff", run["run_id"], second["run_id"], "--root", root)
    assert command("reproduce", second["run_id"], "--root", root)["identical"]
    freed = command("gc", "--keep=1", "--root", root)["freed"]
    assert freed and not [url for folder in freed for url in bucket.names(folder["path"] + "/")]


def test_convert_reads_and_writes_a_bucket(place, tmp_path):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("c.csv", b"".join([HEADER, *LINES[200:]]))
    parts = {
        "a.csv": b"".join([HEADER, *LINES[:100], b"bad,row\n"]),
        "more/b.csv.gz": gzip.compress(b"".join([HEADER, *LINES[100:200]])),
        "more/c.zip": zipped.getvalue(),
        "_SUCCESS": b"",
    }
    for name, content in parts.items():
        bucket.put(f"{place}/in/{name}", content)
    settings = ["--set=data.max_bad_rows=1", "--set=data.compression=gzip"]
    command("convert", f"{place}/in", f"{place}/out", *settings, "--set=data.shards=5")
    done = command("convert", f"{place}/in/", f"{place}/out/", *settings, "--set=data.shards=3")
    shards = done["splits"]["all"]["files"]
    rows = convert(PENGUINS, tmp_path / "local").rows
    assert read_records(shards) == rows and b"a.csv,102," in bucket.get(done["paths"]["rejects"])
    assert bucket.names(f"{place}/out") == sorted([*shards, *done["paths"].values(), f"{place}/out/table.json"])

    assert command("inspect", f"{place}/out")["rows"] == 344
    assert read_records(command("convert", f"{place}/out", tmp_path / "back")["splits"]["all"]["files"]) == rows


def test_a_failed_conversion_leaves_what_the_folder_held(place):
    data = bucket.put(f"{place}/mine/rows.csv", b"a,b\n" + b"1,2\n" * 30 + b"3\n" + b"1,2\n" * 30)
    assert "line 32" in command("convert", data, f"{place}/mine", status=2)["error"]
    assert bucket.names(place) == [data]


def test_a_rename_that_is_cut_short_leaves_no_table_that_looks_whole(place, monkeypatch):
    def cut_short(self, sources, targets):
        if targets[0] == f"{place}/out/data_tfrecord-00001-of-00002":
            bucket.put(targets[0], bucket.get(sources[0])[:100])
            raise ConnectionError("The connection was lost")
        whole(self, sources, targets)

    whole, arguments = bucket.Bucket.rename, ["convert", PENGUINS, f"{place}/out", "--set=data.shards=2"]
    command(*arguments)
    before = contents(f"{place}/out")
    with monkeypatch.context() as patch:
        patch.setattr(bucket.Bucket, "rename", cut_short)
        assert "The connection was lost" in command(*arguments, status=1)["error"]
    assert "table.json" not in contents(f"{place}/out")
    command(*arguments)
    assert contents(f"{place}/out") == before


@pytest.mark.parametrize("pattern", ["in", "in/", "in/*.csv", "in/day*", "in/**/*.csv", "in/*/b.csv", "in/[x].csv"])
def test_a_path_or_glob_names_the_same_files_as_on_a_disk(place, tmp_path, pattern):
    for name in ("in/a.csv", "in/[x].csv", "in/day1/b.csv", "in/day2/deep/c.csv", "in/day2/.d.csv", "inner/e.csv"):
        bucket.put(f"{place}/{name}", b"x\n1\n")
        files.write(f"{tmp_path}/{name}", b"x\n1\n")
    on_disk = [path.replace(str(tmp_path), place) for path in find_files(f"{tmp_path}/{pattern}")]
    assert find_files(f"{place}/{pattern}") == on_disk


def test_beam_args_reach_the_file_system_from_the_first_request(place, monkeypatch):
    data, seen, ask = bucket.put(f"{place}/rows.csv", b"a,b\n1,2\n"), [], bucket.Bucket.exists

    def exists(self, path):
        seen.append(self.options and self.options.view_as(S3Options).s3_region_name)
        return ask(self, path)

    monkeypatch.setattr(bucket.Bucket, "exists", exists)
    command("convert", data, f"{place}/out", "--set=beam.args=[--s3_region_name=mars]")
    assert set(seen) == {"mars"}


def test_what_is_not_there_is_refused(place, tmp_path):
    assert f"{place}/rows.csv does not exist" in refusal(convert, f"{place}/rows.csv", tmp_path / "out")
    assert "Beam has no file system for gopher://" in refusal(convert, "gopher://rows.csv", tmp_path / "out")
    assert "TensorFlow has no file system for gopher://" in refusal(require_tensorflow, "gopher://root")
    with pytest.raises(FileNotFoundError):
        files.read(f"{place}/rows.csv")


@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hunter2@rows/a",
        "s3://KEY:hunter2/+x@rows/a",
        "gs://hunter2@rows/a",
        "azfs://me/rows/a?sv=1&sig=hunter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url, tmp_path):
    for arguments in (
        ["run", url, "--label=species"],
        ["run", PENGUINS, "--label=species", f"--set=export.path={url}"],
        ["run", PENGUINS, "--label=species", "--root", url],
        ["run", PENGUINS, "--label=species", f"--set=kubeflow.root={url}"],
        ["run", PENGUINS, "--label=species", f"--set=split.files.test={url}"],
        ["convert", PENGUINS, url],
        ["inspect", url],
    ):
        said = rowmill_here(*arguments, status=2, cwd=tmp_path).stderr
        assert "URL holds credentials" in said and "hunter2" not in said and not list(tmp_path.iterdir())


def test_a_port_an_at_sign_or_a_glob_is_no_credential():
    for url in ("hdfs://host:8020/me@example.com/a", "s3://rows/at=12:00/me@example.com", "gs://rows/day=?/key=1/*"):
        assert files.absolute(url) == url


def test_an_added_step_gets_urls_in_gcs_which_it_may_hand_to_other_machines(monkeypatch):
    def execute(given):
        seen.extend([given.input_dict["model"][0].uri, given.output_dict["result"][0].uri, given.tmp_dir])
        return SimpleNamespace(output_artifacts={})

    monkeypatch.setattr(file_systems, "file_system_for", pytest.fail)
    seen, urls = [], [f"gs://rows/root/{name}" for name in ("model", "result", "tmp")]
    info = SimpleNamespace(tmp_dir=urls[2], stateful_working_dir=urls[2])
    info.input_dict = {"model": [SimpleNamespace(uri=urls[0])]}
    info.output_dict = {"result": [SimpleNamespace(uri=urls[1])]}
    execute_with_plain_paths(execute, info, "gs://rows/root")
    assert seen == urls


def test_a_failed_upload_names_its_url(place, monkeypatch):
    def refused(*_):
        raise bucket.ServiceError("Access denied")

    monkeypatch.setattr(bucket._Upload, "put", refused)
    said = rowmill_here("convert", PENGUINS, f"{place}/out", status=1).stderr
    assert f"{place}/out/" in said and "Access denied. Check the address" in said and "bug" not in said


LOCKED = """
from apache_beam.io.filesystem import BeamIOError
from apache_beam.io.localfilesystem import LocalFileSystem
from rowmill.pipeline.cli import main

class Locked(LocalFileSystem):
    def __init__(self, pipeline_options):
        assert pipeline_options is not None  # As S3's does.

    scheme = classmethod(lambda cls: "locked")

    def exists(self, path):
        raise BeamIOError("exists() failed", {path: RuntimeError("Access denied")})

main()
"""


def test_a_bucket_that_refuses_is_named(tmp_path):
    command = [sys.executable, "-c", LOCKED, "convert", "locked://bucket/rows.csv", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "locked://bucket/rows.csv: Access denied. Check the address" in done.stderr


@pytest.mark.slow
def test_a_window_in_a_bucket_converts_only_its_new_span(place, tmp_path):
    def run(root, data):
        settings = ["--label=species", "--set=data.window=2", f"--set=metadata.path={tmp_path / root[-4:]}.sqlite"]
        return command("run", data, *settings, "--root", root, "--until=StatisticsGen")

    for day in (1, 2, 3):
        content = b"".join([HEADER, *LINES[day - 1 :: 3]])
        bucket.put(f"{place}/in/dt=2026-03-0{day}/a.csv", content)
        write(tmp_path / "in" / f"dt=2026-03-0{day}" / "a.csv", content)
        found = run(f"{place}/root", f"{place}/in")
    assert [span["cached"] for span in found["spans"]] == [True, False]
    local = run(str(tmp_path / "disk"), tmp_path / "in")
    for output in ("examples", "statistics"):
        assert contents(found["paths"][output]) == contents(local["paths"][output]) != {}


def test_one_configs_beam_args_do_not_reach_the_next(place):
    for given, wanted in ((["--s3_region_name=mars"], "mars"), ([], None)):
        files.configure(given)
        assert file_systems.file_system_for(place).options.view_as(S3Options).s3_region_name == wanted
