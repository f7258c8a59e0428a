"""Beam's S3 file system, against moto's S3 server on loopback."""

import itertools
import json
import os
import subprocess
import sys
import urllib.request

import pytest

import cluster
from support import PENGUINS, REPOSITORY, program, read_csv, rowmill, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """With it a command has boto3, as with the aws extra, and an S3 whose bucket `rows` holds in/penguins.csv."""
    folder, port = tmp_path_factory.mktemp("s3"), cluster.free_port()
    pins = REPOSITORY / "constraints" / f"python{sys.version_info.major}.{sys.version_info.minor}.txt"
    install = [program("uv"), "pip", "install", "-q", "--python", sys.executable, "--target", folder, "-c", pins]
    subprocess.run([*install, "boto3", "moto[s3]>=5,<6", "flask", "flask-cors"], check=True)
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        "PYTHONPATH": str(folder),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    server = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with cluster.serving(server, port, folder / "log", environment):
        ask(environment, "rows", b"")
        ask(environment, "rows/in/penguins.csv", PENGUINS.read_bytes())
        yield environment


def ask(environment, path, content=None):
    """Reads an object, or with `content` writes it."""
    headers = {"Content-Type": "application/octet-stream", "Authorization": "AWS test:test"}
    url, method = f"{environment['AWS_ENDPOINT_URL']}/{path}", "GET" if content is None else "PUT"
    with urllib.request.urlopen(urllib.request.Request(url, content, headers, method=method)) as answer:
        return answer.read()


def test_converting_in_a_bucket_gives_the_local_shards_the_empty_ones_too(environment, tmp_path):
    def shards(*places):
        settings = ("--set=data.shards=10", "--set=split={train: 0.99, test: 0.01}", "--json")
        splits = json.loads(rowmill("convert", *places, *settings, env=environment).stdout)["splits"]
        return [path for split in splits.values() for path in split["files"]]

    local = [(tmp_path / path).read_bytes() for path in shards(PENGUINS, tmp_path / "out")]
    remote = [ask(environment, url.removeprefix("s3://")) for url in shards("s3://rows/in/*.csv", "s3://rows/out")]
    assert remote == local and b"" in local


def test_a_run_reads_a_bucket_and_predicts_into_it(environment, tmp_path):
    there = {"env": environment, "cwd": tmp_path}
    rowmill("run", "s3://rows/in", "--label=species", "--set=train.epochs=3", **there)
    rowmill("predict", "latest", "s3://rows/in/penguins.csv", "-o", "s3://rows/guesses.csv", "--keep=species", **there)
    rows = read_csv(write(tmp_path / "guesses.csv", ask(environment, "rows/guesses.csv")))
    assert len(rows) == 344 and sum(row["species"] == row["prediction"] for row in rows) > 300
    assert "does not exist" in rowmill("convert", "s3://rows/in/none.csv", "out", status=2, **there).stderr


def test_a_users_own_model_takes_its_rows_from_a_bucket_and_writes_its_weights_there(environment, tmp_path):
    source = """if True:
        import gc, keras
        from rowmill import pipeline
        config = {"data": {"path": "s3://rows/in", "label": "species", "compression": "gzip", "shards": 3}}
        config |= {"train": {"cache": False}, "metadata": {"path": "store.sqlite"}}
        run = pipeline.run(config, "s3://rows/root", "Transform")
        batches = iter(pipeline.dataset(run))
        gc.collect()
        assert sum(len(label) for _, label in batches) == run.rows["train"]
        assert sum(len(batch["island"]) for batch in pipeline.dataset(run.paths["examples"])) == run.rows["train"]
        for name in ("old", "new"):
            model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, name=name)])
            pipeline.write_weights(model, "s3://rows/own")"""
    subprocess.run([sys.executable, "-c", source], env=environment, cwd=tmp_path, check=True)
    assert ask(environment, "rows/own/weights.csv").endswith(b"new,bias,0,0\n")
    assert ask(environment, "rows?prefix=own/").count(b"<Key>") == 4


def test_processes_that_push_at_once_get_a_version_each(environment, tmp_path):
    source = """if True:
        import sys
        from rowmill.components.formats.pushed import PushMarker
        from rowmill.components.pusher.step import push
        from rowmill.components.storage import files
        print(files.exists("s3://rows/serving"), flush=True), input()
        print(push(sys.argv[1], PushMarker(model=sys.argv[1]), "s3://rows/serving")[0])"""
    names, parts = ["a", "b", "c"], ["saved_model.pb", "variables/variables.index"]
    for name, part in itertools.product(names, parts):
        write(tmp_path / name / part, name)
    there = {"env": environment, "cwd": tmp_path, "text": True, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, "-c", source, name], **there) for name in names]
    assert [one.stdout.readline() for one in started] == ["False\n"] * 3
    for one in started:
        print(file=one.stdin, flush=True)
    for name, one in zip(names, started, strict=True):
        number = int(one.communicate()[0])
        assert [ask(environment, f"rows/serving/{number}/{part}") for part in parts] == [name.encode()] * 2
    assert ask(environment, "rows?prefix=serving/").count(b"<Key>") == 9


def test_without_boto3_the_extra_is_named(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    write(tmp_path / "sitecustomize.py", "import sys; sys.modules['boto3'] = None")
    assert "its aws extra" in rowmill("convert", "s3://rows/a.csv", tmp_path / "out", status=2, env=environment).stderr
