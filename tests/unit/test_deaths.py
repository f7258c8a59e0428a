"""A run that dies of a signal is named as such by the next command."""

import json
import subprocess
import sys

import pytest

from rowmill.components.system import events
from rowmill.components.system.errors import MachineError
from rowmill.pipeline import load_config
from rowmill.pipeline.running import lifecycle
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import runs
from rowmill.pipeline.store.model_runs import find_model_run
from rowmill.pipeline.store.root import Store
from support import refusal, rowmill_here

STATUSES = {
    **dict.fromkeys(["SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE"], "failed"),
    **dict.fromkeys(["SIGKILL", "SIGTERM", "SIGHUP", "SIGUSR1"], "interrupted"),
}
# Each case dies in a process of its own, in a root named for it.
DYING = """
import os, resource, signal, sys
import ml_metadata
from rowmill.pipeline import load_config
from rowmill.pipeline.running import lifecycle
from rowmill.pipeline.running.start import start_run
from rowmill.pipeline.store import crashes, runs
from rowmill.pipeline.store.root import Store

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
config = load_config({"name": "n"})
for case in sys.argv[2:]:
    if os.fork():
        os.wait()
        continue
    place, _, name = case.rpartition("-")
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if place in ("command", "pod"):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    store = Store(os.path.join(sys.argv[1], case))
    run = start_run(config, store, "r1").run
    try:
        with lifecycle.active_run(run, store, 1000 if place == "pod" else None):
            run.unfinished_step = "Trainer"
            runs.save_run(run, store)
            if case == "pod-SIGTERM":  # The pod is torn down before Python's handler has done anything.
                signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGKILL))
                with crashes.noting_sigterm(run.folder):
                    signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(getattr(signal, name))
    finally:
        os._exit(0)
"""


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deaths")
    cases = [*STATUSES, "command-SIGTERM", "pod-SIGSEGV", "pod-SIGTERM", "pod-SIGKILL"]
    subprocess.run([sys.executable, "-c", DYING, folder, *cases], check=True)
    return folder


@pytest.mark.parametrize("case", [*STATUSES, "command-SIGTERM"])
def test_the_next_command_names_the_signal_and_the_step(roots, case):
    root, name = roots / case, case.rpartition("-")[2]
    said = f"died of {name} in Trainer"
    for command in (["runs"], ["show", "r1"]):
        done = rowmill_here(*command, "--root", root)
        assert said in done.stdout and f"Run r1 {said}" in done.stderr
    shown = json.loads(rowmill_here("show", "r1", "--json", "--root", root).stdout)
    assert (shown["status"], shown["signal"]) == (STATUSES[name], name)
    assert f"died of {name}" in refusal(find_model_run, "latest", root)

    with events.gathered_notes() as notes:
        following = start_run(load_config({"name": "n"}), Store(root)).run
    assert [note.text for note in notes] == following.warnings == [shown["error"]]
    assert runs.stored_run("r1", Store(root)).error == shown["error"]
    if shown["status"] == "failed":
        assert "most recent call first" in (root / "n" / "runs" / "r1" / "crash.log").read_text()


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("SIGSEGV", "failed", "died of SIGSEGV in Trainer"),
        ("SIGTERM", "interrupted", "died of SIGTERM in Trainer"),
        ("SIGKILL", "failed", "The pod was stopped."),
    ],
)
def test_the_task_that_ends_a_dead_pods_run_names_the_signal_and_blames_no_memory(roots, name, status, said):
    store = Store(roots / f"pod-{name}")
    lifecycle.finish(runs.stored_run("r1", store), store, MachineError("The pod was stopped."))
    run = runs.load_run("r1", store)
    assert (run.status, run.signal) == (status, name.replace("SIGKILL", ""))
    assert said in run.error and "memory" not in run.error


def test_ctrl_c_is_no_death_and_leaves_no_logs(tmp_path):
    store = Store(tmp_path)
    run = start_run(load_config({"name": "n"}), store, "r1").run
    with pytest.raises(KeyboardInterrupt), lifecycle.active_run(run, store):
        raise KeyboardInterrupt
    assert (run.status, run.signal, runs.last_crash_message(store)) == ("interrupted", "", "")
    assert not list(tmp_path.rglob("*.log"))
