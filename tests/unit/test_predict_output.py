"""What `predict -o` may write to, and what it leaves alone."""

import os
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowmill.pipeline.commands.prediction.output import Output
from support import refusal, write

NEW = b"prediction\n2\n"


def written(path, outputs=("prediction",), meanwhile=int, kept=(), content=NEW):
    with Output(str(path)).writer(outputs, kept) as (file, _):
        file.write(content)
        meanwhile()


@pytest.mark.parametrize(
    "earlier",
    [
        "",
        "prediction\n1\n",
        'id,"two\nlines",prediction,probability_a,"probability_b,c",error\n',
        "prediction_0,prediction_1\n",
        "id,prediction_price,prediction_size\n",
    ],
)
def test_earlier_predictions_are_replaced_and_keep_their_mode(tmp_path, earlier):
    write(path := tmp_path / "out.csv", earlier).chmod(0o600)
    written(path, ["prediction_price", "prediction_size"], kept=["id", "two\nlines"])
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode), os.listdir(tmp_path)) == (NEW, 0o600, ["out.csv"])


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n",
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
        assert f"{given} exists, and is not predictions" in refusal(written, given)
    assert path.read_bytes() == content and sorted(os.listdir(tmp_path)) == ["link", "mine.csv"]


def test_an_output_is_known_by_its_hash_whatever_it_kept_until_it_is_edited(tmp_path):
    try:
        os.setxattr(tmp_path, "user.test", b"")
    except OSError:
        pytest.skip("The file system has no extended attributes.")
    written(path := tmp_path / "out.csv", kept=["id"], content=b"id,prediction\n1,2\n")
    written(path)
    with path.open("a") as file:
        file.write("3\n")
    assert "exists" in refusal(written, path) and path.read_bytes() == NEW + b"3\n"


def test_a_file_that_appears_during_the_work_is_left_alone(tmp_path):
    path = tmp_path / "out.csv"
    assert "exists" in refusal(written, path, meanwhile=lambda: write(path, "mine\n"))
    assert path.read_text() == "mine\n"


def test_a_failure_keeps_the_earlier_output(tmp_path):
    path = write(tmp_path / "out.csv", "prediction\n1\n")
    with pytest.raises(ZeroDivisionError):
        written(path, meanwhile=lambda: 1 / 0)
    assert (path.read_text(), os.listdir(tmp_path)) == ("prediction\n1\n", ["out.csv"])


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
        assert reason in refusal(Output, path)


def test_the_input_is_refused_under_any_name(tmp_path):
    os.link(data := write(tmp_path / "data.csv", "x,prediction\n"), tmp_path / "other.csv")
    assert "is the input" in refusal(Output(str(tmp_path / "other.csv")).refuse_inputs, [str(data)])


KILLED = """
import os, sys
from rowmill.pipeline.commands.prediction.output import Output
with Output(sys.argv[1]).writer(["prediction"]):
    os.kill(os.getpid(), 9)
"""


def test_what_a_kill_left_is_cleared_by_the_next(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out.csv"]).returncode == -9
    assert os.listdir(tmp_path) and not (tmp_path / "out.csv").exists()
    written(tmp_path / "out.csv")
    assert os.listdir(tmp_path) == ["out.csv"]


def written_as_parquet(path, *batches):
    output = Output(str(path))
    with output.writer(["prediction"], ["id"]) as (file, _), output.table(file, ["id", "prediction"], 1) as table:
        for ids, predictions in batches:
            table.write(pa.table({"id": ids, "prediction": predictions}))
    return pq.read_table(path).to_pydict()


def test_parquet_is_written_if_the_name_says_so_and_replaces_only_its_like(tmp_path):
    path = tmp_path / "out.parquet"
    assert written_as_parquet(path) == {"id": [], "prediction": []}
    found = written_as_parquet(path, (["=1+1"], pa.nulls(1)), (["b"], [2.5]))
    assert found == {"id": ["=1+1", "b"], "prediction": [None, 2.5]}
    unsealed = write(tmp_path / "copy.parquet", path.read_bytes())
    assert written_as_parquet(unsealed, (["c"], [1.0]))["id"] == ["c"]
    pq.write_table(pa.table({"id": ["a"], "prediction": [1.0]}), path)
    assert "is not predictions as Rowmill wrote them" in refusal(written_as_parquet, path)
