"""Runs that are killed, run out of space, or share a root."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.pipeline.config.steps import STEPS
from rowmill.pipeline.running import checkpoints, lifecycle
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import runs
from rowmill.pipeline.store.root import Store
from support import PENGUINS, ROWMILL, cached, rowmill, write

EPOCHS = 30
SETTINGS = ["data.label=species", f"train.epochs={EPOCHS}", "train.patience=0", "model.hidden=[8]", "name=birds"]
CONFIG = pipeline.load_config({"data": {"path": PENGUINS}}, SETTINGS)


def start(root, *flags):
    command = [ROWMILL, "run", PENGUINS, "--root", root, "--json", *(f"--set={one}" for one in SETTINGS), *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def listed(root):
    return json.loads(rowmill("runs", "--json", "--root", root).stdout)["runs"]


def folders(root, step):
    return set(root.glob(f"birds/{step}/[!.]*/*"))


def kill_in(step, root, *flags):
    """Kills a run once `step` has begun to write, and returns what it has said. Nothing may outlive it."""
    before, said = folders(root, step), []
    with start(root, *flags) as process:
        for line in process.stderr:
            said.append(line)
            if (f"3/{EPOCHS}" in line) if step == "Trainer" else line.strip() == step:
                break
        while folders(root, step) == before and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        children = psutil.Process(process.pid).children(recursive=True)
        assert listed(root)[-1]["status"] == "running"
        process.kill()
    assert not psutil.wait_procs(children, timeout=30)[1]
    return "".join(said)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return pipeline.run(CONFIG, tmp_path_factory.mktemp("undisturbed"))


@pytest.mark.slow
def test_a_run_that_is_killed_in_each_step_in_turn_ends_with_the_same_weights(undisturbed, tmp_path):
    steps, said = [step["name"] for step in undisturbed.steps], ""
    for at, step in enumerate(steps):
        said += kill_in(step, tmp_path)
        killed = json.loads(rowmill("show", "latest", "--json", "--root", tmp_path).stdout)
        assert (killed["status"], killed["unfinished_step"]) == ("interrupted", step)
        # The step before was the one killed last time, and all before that are kept.
        assert [one["name"] for one in killed["steps"] if one["cached"]] == steps[: max(at - 1, 0)]
    final = pipeline.run(CONFIG, tmp_path)
    assert Path(final.paths["weights"]).read_bytes() == Path(undisturbed.paths["weights"]).read_bytes()
    assert "Resuming after epoch" in said and "Resuming" not in str(final.steps)
    assert {path for step in STEPS for path in folders(tmp_path, step)} == {
        Path(output["uri"]) for output in final.outputs.values()
    }
    assert not list(tmp_path.glob("birds/checkpoints/*")) and len(list(tmp_path.glob("birds/serving/[0-9]*"))) == 1
    assert [run["status"] for run in listed(tmp_path)] == ["interrupted"] * len(steps) + ["succeeded"]


def test_a_killed_run_shows_as_interrupted_and_the_next_clears_up_after_it(tmp_path):
    kill_in("StatisticsGen", tmp_path)
    (partial,) = folders(tmp_path, "StatisticsGen")
    (killed,) = listed(tmp_path)
    assert (killed["status"], killed["signal"], killed["unfinished_step"]) == (
        "interrupted",
        "SIGKILL",
        "StatisticsGen",
    )
    assert cached(pipeline.run(CONFIG, tmp_path, "StatisticsGen")) == ["ExampleGen"] and not partial.exists()
    states = [execution.last_known_state for execution in Store(tmp_path).client.get_executions()]
    assert states.count(6) == 1 and 2 not in states  # CANCELED and RUNNING.


@pytest.mark.slow
def test_runs_at_the_same_time_on_a_new_root_both_succeed(undisturbed, tmp_path):
    with start(tmp_path / "root") as one, start(tmp_path / "root") as other:
        said = [process.communicate() for process in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0), said
    assert {json.loads(output)["hashes"]["weights"] for output, _ in said} == {undisturbed.hashes["weights"]}
    assert [run["status"] for run in listed(tmp_path / "root")] == ["succeeded"] * 2


@pytest.mark.slow
@pytest.mark.ci
def test_training_resumes_after_ctrl_c_unless_the_cache_is_off(undisturbed, tmp_path):
    def interrupt(event):
        if isinstance(event, events.EpochFinished) and event.number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), events.listening(interrupt):
        pipeline.run(CONFIG, tmp_path)
    afresh = pipeline.run(CONFIG, tmp_path / "other", cache=False)
    resumed = pipeline.run(CONFIG, tmp_path)
    assert "Resuming after epoch" in str(resumed.steps) and "Resuming" not in str(afresh.steps)
    assert resumed.hashes["weights"] == afresh.hashes["weights"] == undisturbed.hashes["weights"]


def test_checkpoints_pass_only_from_a_dead_run_to_one_that_may_use_the_cache(tmp_path):
    store = Store(tmp_path)

    @contextlib.contextmanager
    def claiming(**fields):
        run = start_run(CONFIG, store, **fields).run
        with contextlib.suppress(KeyboardInterrupt), lifecycle.active_run(run, store):
            folder = checkpoints.claim("key", run, store)
            assert checkpoints.claim("key", run, store) == folder
            yield Path(folder)
            raise KeyboardInterrupt

    with claiming() as first:
        write(first / "epoch.npz", "3")
        with claiming() as second:
            assert second != first
    with claiming(cache=False) as afresh, claiming() as heir, claiming() as late:
        assert heir == first and first not in (afresh, late) and not afresh.exists()
    write(late / "epoch.npz", "3")
    write(late / "my-copy.npz", "3")
    rowmill("gc", "--keep=0", "--root", tmp_path)
    assert not first.exists() and [path.name for path in late.iterdir()] == ["my-copy.npz"]
    write(late / "trials.json", "3")
    checkpoints.clear(str(late))
    assert [path.name for path in late.iterdir()] == ["my-copy.npz"]


def test_a_run_with_no_lock_counts_as_alive_until_its_time_is_up(tmp_path, monkeypatch):
    store = Store(tmp_path)
    run = start_run(CONFIG, store).run
    with lifecycle.active_run(run, store, patience=100):
        pass
    assert runs.load_run(run.run_id, store).status == "running"
    later = time.time() + 101
    monkeypatch.setattr(time, "time", lambda: later)
    assert runs.load_run(run.run_id, store).status == "interrupted"


@pytest.mark.slow
def test_a_disk_that_really_fills_at_any_point_leaves_a_root_that_carries_on(undisturbed, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("This user cannot mount a small disk")

    def fill():
        with contextlib.suppress(OSError), open(disk / "ballast", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    try:
        for moment in ("ExampleGen", "StatisticsGen", "Transform", f"3/{EPOCHS}", "WeightsExporter"):
            with start(disk / "root") as process:
                next(line for line in process.stderr if moment in line)
                fill()
                output, errors = process.communicate()
            assert process.returncode == 1 and "Traceback" not in errors
            assert "Free some space" in json.loads(output)["error"]
            assert listed(disk / "root")[-1]["status"] in ("failed", "interrupted")
            os.remove(disk / "ballast")
        final = json.loads(start(disk / "root").communicate()[0])
        assert final["hashes"]["weights"] == undisturbed.hashes["weights"]
    finally:
        subprocess.run(["umount", disk], check=True)
