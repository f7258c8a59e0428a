"""What cron would mail: nothing after a good night, and otherwise the reason."""

import json
import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest
import yaml

from rowmill.pipeline import load_config
from rowmill.pipeline.kubeflow import task
from rowmill.pipeline.running.graph import build_graph
from rowmill.pipeline.store.root import Store
from support import ROWMILL, examples, rowmill_here, write, write_rows

CONFIG = """
name: trips
data: {path: days, window: 3, label: y, max_age: 36h}
model: {type: linear}
train: {epochs: 6, learning_rate: 0.03, batch_size: 32}
"""


def write_span(folder, number, scale=1):
    random = np.random.default_rng(number)
    rows = [[x * scale, 1, 2 * x + random.normal()] for x in random.uniform(10, 100, 300).tolist()]
    (folder / "days").mkdir(exist_ok=True)
    return write_rows(folder / "days" / f"span-{number}.csv", [["x", "constant", "y"], *rows])


@pytest.mark.slow
def test_the_manuals_cron_line_mails_only_trouble(tmp_path):
    def run(*flags, status=0):
        return rowmill_here("run", "daily.yaml", *flags, status=status, cwd=tmp_path)

    write(tmp_path / "daily.yaml", CONFIG)
    *_, newest = [write_span(tmp_path, number) for number in (1, 2, 3)]
    (line,) = examples("docs/daily.md", "crontab")
    command = re.search("cd /srv/deliveries && (.*)", line)[1]
    environment = os.environ | {"PATH": str(ROWMILL.parent)}
    night = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (night.returncode, night.stdout, night.stderr) == (0, "", "")
    first = json.loads((tmp_path / "last-run.json").read_text())
    assert "pushed" in first["paths"] and not first["pushed_before"]

    no_span = f"warning: There is no new span. The newest is still span-3, as in run {first['run_id']}.\n"
    again = run("--quiet")
    assert (again.stdout, again.stderr) == ("", no_span)
    aloud = run("--set=data.max_age=2d")
    assert "serving already, as version 1" in aloud.stderr and "done in" not in aloud.stderr
    assert "pushed" not in (aloud.stdout + aloud.stderr).lower()

    os.utime(newest, (0, time.time() - 40 * 3600))
    stale = run("--json", "--set=evaluate.gates=warn", status=3)
    (reason,) = json.loads(stale.stdout)["reasons"]
    assert reason.startswith("The newest span, span-3, is 40.0 hours old")
    assert "refused: The newest span, span-3, is 40.0 hours old" in stale.stderr
    assert "reproduces" in rowmill_here("reproduce", first["run_id"], cwd=tmp_path).stdout

    write_span(tmp_path, 4, scale=1000)
    refused = run("--quiet", status=3)
    assert refused.stdout == "" and refused.stderr.startswith("refused: ") and "changed units" in refused.stderr
    assert refused.stderr.endswith("report.html\n") and len(refused.stderr.splitlines()) <= 4
    write_span(tmp_path, 4)
    mended = run("--quiet")
    assert (mended.stdout, mended.stderr) == ("", "")

    write_span(tmp_path, 5, scale=1000)
    waived = run("--quiet", "--set=evaluate.gates=warn").stderr
    assert "changed units" in waived and "in span span-5 far worse" in waived and "constant" not in waived


@pytest.mark.slow
def test_a_pod_refuses_a_dead_feed(tmp_path, capfd, monkeypatch):
    os.utime(write_span(tmp_path, 1), (0, time.time() - 40 * 3600))
    sections = yaml.safe_load(CONFIG) | {"metadata": {"path": str(tmp_path / "metadata.sqlite")}}
    sections["data"]["path"] = str(tmp_path / "days")
    sections["kubeflow"] = {"image": "rowmill", "root": str(tmp_path / "root"), "volumes": {"shared": str(tmp_path)}}
    config = load_config(sections)
    nodes = list(build_graph(config, Store(config.kubeflow.root, config.metadata)).nodes)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as ending:
        task.run_task("ExampleGen", task.KubeflowPlan.of(config, nodes, {}).text(), "{}", "night-1", "", [])
    assert ending.value.code == 3 and "The newest span, span-1, is 40.0 hours old" in capfd.readouterr().err
