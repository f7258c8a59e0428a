"""The command, as a user types it."""

import errno
import itertools
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time
from importlib import metadata
from pathlib import Path

import pytest

from rowmill import pipeline
from rowmill.components.records import shards
from rowmill.components.system import events
from rowmill.pipeline.config.steps import STEPS
from rowmill.pipeline.display.screen import Screen
from support import PENGUINS, REPOSITORY, ROWMILL, convert, rowmill, rowmill_here, write


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, rowmill("run", REPOSITORY / "configs" / "penguins.yaml", cwd=folder)


def test_the_demo_shows_steps_guesses_epochs_and_a_summary_and_no_noise(demo):
    folder, done = demo
    headings = [line for line in done.stderr.splitlines() if not line.startswith("  ")]
    assert headings == [step for step in STEPS if step != "Tuner"]
    assert "Task: multi-class classification of 'species'" in done.stderr and "epoch 20/20" in done.stderr
    assert "tensorflow" not in (done.stderr + done.stdout).lower()
    assert re.search(r"test +loss [\d.]+ +accuracy (0\.9|1\.0)", done.stdout)
    assert (folder / done.stdout.split()[-1]).read_text().startswith("layer,weight,index,value\n")
    assert "tensorflow" in (folder / re.search(r"log +(\S+)", done.stdout)[1]).read_text().lower()


def test_a_rerun_does_not_claim_a_push_and_a_quiet_one_prints_nothing(demo):
    command = ("run", REPOSITORY / "configs" / "penguins.yaml")
    again = rowmill_here(*command, cwd=demo[0])
    assert "Pushed to" in demo[1].stderr and "pushed" not in (again.stdout + again.stderr).lower()
    assert "This model is serving already, as version 1." in again.stderr
    quiet = rowmill_here(*command, "--quiet", cwd=demo[0])
    assert (quiet.stdout, quiet.stderr) == ("", "")


def test_json_and_the_root_variable(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("ROWMILL_ROOT", str(demo[0] / "rowmill-runs"))
    done = rowmill_here("run", REPOSITORY / "configs" / "penguins.yaml", "--json", cwd=tmp_path)
    run = json.loads(done.stdout)
    assert run["status"] == "succeeded" and sum(run["rows"].values()) == 344 and set(run["metrics"]) == {"eval", "test"}
    assert [(step["name"], step["cached"], step["seconds"] > 0) for step in run["steps"]] == [
        (step, True, True) for step in STEPS if step != "Tuner"
    ]
    assert (
        Path(run["paths"]["model"], "saved_model.pb").exists() and Path(run["paths"]["weights"]).name == "weights.csv"
    )
    assert "Task: multi-class" in done.stderr


def test_the_version_is_the_installed_one():
    assert rowmill("--version").stdout == f"rowmill {metadata.version('rowmill')}\n"


def test_messages_are_shown_after_the_current_folder_is_deleted(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    screen = Screen()
    tmp_path.rmdir()
    screen.show(events.Note("Serving version 2."))
    screen.close()
    assert capfd.readouterr().err == "Serving version 2.\n"


def test_a_command_goes_on_when_nobody_reads_its_messages(tmp_path):
    command = [ROWMILL, "init", PENGUINS, "--label=species"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.close()
        assert process.stdout.read().startswith("Wrote rowmill.yaml") and process.wait() == 0


def imported_by(*arguments, status=0):
    done = rowmill(*arguments, status=status, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}, done


def test_convert_help_and_a_wrong_config_import_neither_tensorflow_nor_tfx(tmp_path):
    modules, done = imported_by("convert", PENGUINS, tmp_path / "out", "--json", "--verbose")
    assert "apache_beam" in modules and not modules & {"tensorflow", "tfx", "tfx_bsl", "keras"}
    report = json.loads(done.stdout)
    assert (report["rows"], report["rejected_rows"], report["features"]["species"]) == (344, 0, "bytes")
    modules, done = imported_by("run", PENGUINS, "--label=species", "--set=train.epoch=3", "--json", status=2)
    assert "pydantic" in modules and not modules & {"tensorflow", "tfx", "apache_beam"}
    assert "Did you mean train.epochs?" in json.loads(done.stdout)["error"]
    assert not imported_by("--help")[0] & {"numpy", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", PENGUINS], "--label COLUMN"),
        (["run", "nothing.csv", "--label=y"], "nothing.csv does not exist"),
        (["run", PENGUINS, "--label=species", "--until=Training"], "Did you mean Trainer?"),
        (["predict", "latest", PENGUINS, "-o", "out.csv"], "holds no run"),
        (["show", "latest"], "holds no run"),
        (["gc", "--older-than=soon"], "such as 30d"),
        (["gc", "--older-than="], "such as 30d"),
        (["init", PENGUINS, "--label=specis"], "Did you mean 'species'?"),
    ],
)
def test_wrong_usage_gets_one_line_and_leaves_nothing(tmp_path, arguments, said):
    done = rowmill(*arguments, status=2, cwd=tmp_path)
    assert said in done.stderr and len(done.stderr.splitlines()) == 1 and not list(tmp_path.iterdir())


def test_init_writes_every_guess_and_the_config_reads_the_same_rows(tmp_path):
    text = "Report\n\nno;Preis (€);Datum;y\n007;1.234,5;31/01/2024;1\n008;17,25;01/02/2024;0\n"
    path = write(tmp_path / "data" / "de.csv", text.encode("cp1252"))
    rowmill_here("init", "data/de.csv", "--label=Y", cwd=tmp_path)
    config = pipeline.load_config(tmp_path / "rowmill.yaml")
    data = config.data
    assert (data.path, data.label, data.encoding, data.delimiter, data.skip_lines) == (str(path), "y", "cp1252", ";", 2)
    assert (data.columns["no"].type, data.columns["Preis (€)"].decimal, data.columns["Datum"].date_order) == (
        "text",
        ",",
        "dmy",
    )
    assert (
        config.model.task == "classification" and "# The column to predict" in (tmp_path / "rowmill.yaml").read_text()
    )
    stated = convert(path, tmp_path / "stated", **data.model_dump(exclude={"path"}))
    assert stated.rows == convert(path, tmp_path / "detected").rows
    assert "rowmill.yaml exists" in rowmill_here("init", path, "--label=y", status=2, cwd=tmp_path).stderr


def test_inspect_shows_how_a_csv_would_be_read():
    shown = rowmill_here("inspect", PENGUINS, "-n", 4).stdout
    assert "comma-separated, with a header" in shown and re.search(
        r"bill_length_mm +float +39.1 +39.5 +40.3 +\(missing\)", shown
    )


def test_long_work_gets_a_bar_with_its_rate_and_the_time_left(monkeypatch):
    reading, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with monkeypatch.context() as patch:
        patch.setattr(os, "dup", lambda _, dup=os.dup: dup(terminal))
        screen = Screen()
    for second, done in ((0, 0), (2, 200e6)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda second=second: second)
            screen.show(events.Progress("Converting", done, 1e9, "bytes"))
    screen.clear()
    assert "20%  100.0 MB/s  8.0 s left" in os.read(reading, 10_000).decode()


def interruptible(command, **options):
    """A shell's background job ignores Ctrl-C, and its children would inherit that."""
    return subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options)


def test_verbose_shows_the_libraries_logs_and_ctrl_c_leaves_no_partial_artifact(demo):
    command = [
        ROWMILL,
        "run",
        REPOSITORY / "configs" / "penguins.yaml",
        "--set=train.epochs=9999",
        "--set=train.patience=0",
        "--json",
        "--verbose",
    ]
    models = demo[0] / "rowmill-runs" / "penguins" / "Trainer" / "model"
    before = list(models.iterdir())
    with interruptible(command, cwd=demo[0], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        said = "".join(itertools.takewhile(lambda line: "/9999" not in line, process.stderr))
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, json.loads(output)["status"]) == (130, "interrupted") and "Traceback" not in errors
    assert list(models.iterdir()) == before and "tensorflow" in said.lower()


def test_a_run_that_will_not_fit_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10**9, 0, 20_000))
    with pytest.raises(
        pipeline.RowmillError, match=r"This run needs about \d\d\.\d kB, and .* has 20.0 kB free"
    ) as caught:
        pipeline.run({"data": {"path": PENGUINS, "label": "species"}}, tmp_path)
    assert caught.value.exit_code == 1


def test_a_disk_that_fills_leaves_no_half_written_artifact(tmp_path, monkeypatch):
    put = shards.ShardWriter._put

    def until_full(writer, content):
        if "blocks-00001" in getattr(writer._file, "name", ""):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        put(writer, content)

    monkeypatch.setattr(shards.ShardWriter, "_put", until_full)
    path = write(tmp_path / "rows.csv", "x,y\n" + "1,0\n2,1\n" * 20)
    with pytest.raises(pipeline.RowmillError, match=r"The disk that holds .* is full"):
        pipeline.run({"name": "p", "data": {"path": path, "label": "y", "shards": 2}, "split": {"train": 1}}, tmp_path)
    assert not [
        path for name in ("blocks", "transform_graph") for path in (tmp_path / "p" / "Transform" / name).rglob("*")
    ]


def test_ctrl_c_stops_the_workers_and_leaves_no_folder(tmp_path):
    path = write(tmp_path / "rows.csv", "a,b\n" + "1,2\n" * 1000)
    command = [ROWMILL, "convert", path, tmp_path / "out", "--set=data.shards=2000", "--set=beam.workers=2"]
    with interruptible(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.glob("out/.scratch-*/shards/data*")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "Interrupted" in errors and not (tmp_path / "out").exists()


@pytest.mark.parametrize("is_large", [False, True], ids=["a header that starts with #", "a row that the sample misses"])
def test_a_config_from_init_reads_its_file_as_no_config_does(tmp_path, is_large):
    large = "t,v,padding\n" + "".join(f"{'00501' if at == 4960 else 7},1.5,{'p' * 1000}\n" for at in range(8000))
    path = write(tmp_path / "rows.csv", large if is_large else "# Logger 7\n# t,v\n0,1.5\n1,2.5\n2,3.5\n")
    rowmill_here("init", path, "--label=v", cwd=tmp_path)
    stated = pipeline.load_config(tmp_path / "rowmill.yaml").data.model_dump(exclude={"path"})
    assert convert(path, tmp_path / "stated", **stated).rows == convert(path, tmp_path / "detected").rows
