"""What `predict -o` may write to, and what it leaves alone."""

import errno
import os
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bucket
from rowmill.components.storage import files
from rowmill.pipeline.commands.predict.output import PredictionsOutput
from support import refusal, write

NEW = b"prediction\n2\n"


def written(path, meanwhile=int, content=NEW, force=False):
    with PredictionsOutput(str(path), force).writer() as (file, _):
        file.write(content)
        meanwhile()


@pytest.fixture(params=["attributes", "no attributes"])
def any_disk(request, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if request.param == "no attributes":
        monkeypatch.setattr(os, "setxattr", unsupported)
        monkeypatch.setattr(os, "getxattr", unsupported)


def test_an_empty_file_and_earlier_predictions_are_replaced_and_keep_their_mode(tmp_path, any_disk):
    write(path := tmp_path / "out.csv", "").chmod(0o600)
    written(path, content=b"id,prediction\n1,2\n")
    written(path)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (NEW, 0o600)


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n",
        b"prediction\n1\n",
        b"id,prediction,probability_a,probability_b\n",
        b"prediction,truth\n1,2\n",
        b"id,prediction_date\n",
        b"my_prediction\n",
        b"id,actual,prediction\n1,2,3\n",
        b"id,prediction\r\n1,2\r\n",
        b"\n",
        b"\x89PNG\r\n\x1a\n\0\0",
        b"x" * 200_000,
    ],
    ids=lambda content: repr(content[:20]),
)
def test_any_other_file_is_left_alone_even_through_a_link(tmp_path, content):
    (link := tmp_path / "link").symlink_to(path := write(tmp_path / "mine.csv", content))
    for given in (path, link):
        assert f"{given} exists, and is not a file of predictions" in refusal(written, given)
    assert path.read_bytes() == content and sorted(os.listdir(tmp_path)) == ["link", "mine.csv"]


def test_edited_predictions_are_replaced_only_by_force(tmp_path, any_disk):
    written(path := tmp_path / "out.csv")
    with path.open("a") as file:
        file.write("3\n")
    assert "--force" in refusal(written, path) and path.read_bytes() == NEW + b"3\n"
    written(path, force=True)
    written(path, content=b"prediction\n4\n")
    assert path.read_bytes() == b"prediction\n4\n"


def test_a_file_with_the_receipts_name_is_left_alone(tmp_path, any_disk):
    notes = write(tmp_path / ".out.csv.rowmill", "mine\n")
    written(tmp_path / "out.csv")
    assert notes.read_text() == "mine\n"


def test_a_bucket_has_the_same_rules(tmp_path):
    path = f"ram://{tmp_path.name}/out.csv"
    written(path, content=b"prediction\n1\n")
    written(path)
    assert files.read(path) == NEW
    bucket.put(path, b"prediction\n3\n")
    assert "--force" in refusal(written, path) and files.read(path) == b"prediction\n3\n"
    assert "is the input" in refusal(PredictionsOutput(path, force=True).refuse_inputs, [path])
    written(path, force=True)
    assert files.read(path) == NEW
    files.remove(os.path.dirname(path))


def test_a_file_that_appears_during_the_work_is_left_alone(tmp_path):
    path = tmp_path / "out.csv"
    assert "exists" in refusal(written, path, meanwhile=lambda: write(path, "mine\n"))
    assert path.read_text() == "mine\n"


def test_a_failure_keeps_the_earlier_output(tmp_path):
    written(path := tmp_path / "out.csv", content=b"prediction\n1\n")
    before = os.listdir(tmp_path)
    with pytest.raises(ZeroDivisionError):
        written(path, meanwhile=lambda: 1 / 0)
    assert (path.read_text(), os.listdir(tmp_path)) == ("prediction\n1\n", before)


def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "a [b]" / "out.csv")
    for _ in ("dangling", "whole"):
        written(link)
        assert link.is_symlink() and link.read_bytes() == NEW


def test_a_fifo_is_written_through(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(path.read_bytes)
        written(path)
    assert read.result() == NEW and path.is_fifo()


def test_a_device_is_written_through():
    controller, terminal = os.openpty()
    written(path := os.ttyname(terminal))
    assert os.read(controller, 10) == b"prediction" and stat.S_ISCHR(os.stat(path).st_mode)
    os.close(terminal)
    os.close(controller)


def test_a_descriptor_is_appended_to(tmp_path):
    with write(path := tmp_path / "log", "before\n").open("ab") as file:
        written(f"/dev/fd/{file.fileno()}")
    assert path.read_bytes() == b"before\n" + NEW


def test_what_is_no_file_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "folder" / "file", "x")
    (tmp_path / "loop").symlink_to("loop")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    said = {"folder": "is a folder", "new/": "is a folder", "": "is a folder", "socket": "a disk or a socket"}
    for path, reason in (said | {"folder/file/out.csv": "Not a directory", "loop": "symbolic links"}).items():
        assert reason in refusal(PredictionsOutput, path)


def test_the_input_is_refused_under_any_name_even_by_force(tmp_path):
    os.link(data := write(tmp_path / "data.csv", "x,prediction\n"), tmp_path / "other.csv")
    assert "is the input" in refusal(
        PredictionsOutput(str(tmp_path / "other.csv"), force=True).refuse_inputs, [str(data)]
    )


KILLED = """
import os, sys
from rowmill.pipeline.commands.predict.output import PredictionsOutput
with PredictionsOutput(sys.argv[1]).writer():
    os.kill(os.getpid(), 9)
"""


def test_what_a_kill_left_is_cleared_by_the_next(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out.csv"]).returncode == -9
    assert os.listdir(tmp_path) and not (tmp_path / "out.csv").exists()
    written(tmp_path / "out.csv")
    assert set(os.listdir(tmp_path)) - {".out.csv.rowmill"} == {"out.csv"}


def written_as_parquet(path, *batches):
    output = PredictionsOutput(str(path))
    with output.writer() as (file, _), output.table(file, ["id", "prediction"], 1) as table:
        for ids, predictions in batches:
            table.write(pa.table({"id": ids, "prediction": predictions}))
    return pq.read_table(path).to_pydict()


def test_parquet_is_written_if_the_name_says_so_and_replaces_only_its_like(tmp_path, any_disk):
    path = tmp_path / "out.parquet"
    assert written_as_parquet(path) == {"id": [], "prediction": []}
    found = written_as_parquet(path, (["=1+1"], pa.nulls(1)), (["b"], [2.5]))
    assert found == {"id": ["=1+1", "b"], "prediction": [None, 2.5]}
    pq.write_table(pq.read_table(path).slice(1), path)
    assert "is not a file of predictions as Rowmill wrote it" in refusal(written_as_parquet, path)


def test_predictions_are_no_more_readable_than_their_data(tmp_path):
    write(data := tmp_path / "data.csv", "x\n1\n").chmod(0o600)
    with PredictionsOutput(str(path := tmp_path / "out.csv")).writer([str(data)]) as (file, scratch):
        file.write(NEW)
        assert stat.S_IMODE(os.stat(scratch).st_mode) == 0o700
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
