"""Where there is a GPU, Transform runs in a process that sees none. These tests only say that there is one."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.components.system.errors import DataError, MachineError
from rowmill.components.transform import isolation
from support import refusal, write

pytestmark = [pytest.mark.slow, pytest.mark.ci]


@pytest.fixture(autouse=True)
def a_gpu(monkeypatch):
    monkeypatch.setattr(isolation, "physical_gpus", lambda: ["one"])


def test_only_the_child_has_its_gpus_hidden(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    child, visible = isolation.without_gpu(lambda: (os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]))
    assert (visible, os.environ["CUDA_VISIBLE_DEVICES"]) == ("-1", "0") and not psutil.pid_exists(child)


def test_notes_and_then_an_error_come_through():
    def work(text):
        events.warn(text)
        events.emit(events.TransientNote("Aside."))
        raise DataError("Mend it.")

    with events.gathered_notes() as notes:
        assert refusal(isolation.without_gpu, work, "Odd.") == "Mend it."
    assert notes == [events.Note("Odd.", warning=True), events.TransientNote("Aside.")]


def test_a_child_that_dies_is_reported():
    with pytest.raises(MachineError, match=r"^The Transform process died\. It may have run out of memory\.$"):
        isolation.without_gpu(os._exit, 9)


PARENT = """
import os, time
from rowmill.components.transform import isolation
isolation.physical_gpus = lambda: ["one"]
isolation.without_gpu(lambda: (print(os.getpid(), flush=True), time.sleep(600)))
"""


def test_the_child_ends_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert child.ppid() == parent.pid
        parent.kill()
        try:
            assert parent.communicate(timeout=60)[0] == b""  # The pipe stays open while any descendant lives.
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()


def test_transform_runs_there(tmp_path):
    data = {"path": write(tmp_path / "rows.csv", "x,y\n1,0\n2,1\n3,\n"), "label": "y"}
    own = "import os\ndef preprocessing_fn(inputs):\n    assert os.environ['CUDA_VISIBLE_DEVICES'] == '-1'\n"
    function = write(tmp_path / "own.py", own + "    return {'x': inputs['x'] / 2}\n")
    config = {"data": data, "split": {"train": 1}, "features": {"preprocessing_fn": function}}
    run = pipeline.run(config, tmp_path, until="Transform")
    assert "Left out 1 train row with no label." in run.warnings and os.listdir(run.paths["blocks"])
