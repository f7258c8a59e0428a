"""`rowmill doctor --config` and `--train`."""

import json
import socket

import pytest

from rowmill.pipeline.commands.doctor.trial_run import disagreements
from support import PENGUINS, rowmill, rowmill_here, write


def checks(folder, status, **config):
    path = write(folder / "rowmill.yaml", json.dumps(config))
    found = json.loads(rowmill_here("doctor", "--config", path, "--json", status=status, cwd=folder).stdout)
    assert found["problems"] == [one["text"] for one in found["checks"] if not one["ok"]]
    return {one["name"]: one["text"] for one in found["checks"]}


def test_a_sound_deployment_passes_and_nothing_is_left(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as runner:
        beam = {"args": [f"--job_endpoint=127.0.0.1:{runner.getsockname()[1]}"]}
        found = checks(tmp_path, 0, data={"path": str(PENGUINS), "label": "species"}, beam=beam)
    assert list(found) == ["config", "store", "root", "data", "runner", "GPU"] and found["data"].startswith("1 file, 1")
    assert [path.name for path in tmp_path.iterdir()] == ["rowmill.yaml"]


def test_every_fault_is_named_at_once(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        found = checks(
            tmp_path,
            1,
            data={"path": "none.csv", "label": "y"},
            metadata={"host": "127.0.0.1", "port": port},
            beam={"args": [f"--job_endpoint=127.0.0.1:{port}"]},
            kubeflow={"image": "rowmill", "root": str(write(tmp_path / "file", "") / "runs")},
        )
    assert "Connection refused" in found["store"] and "The root cannot be reached" in found["root"]
    assert "none.csv does not exist" in found["data"] and "Start the job server" in found["runner"]
    assert "which in a pod is that pod" in found["Kubeflow"]


@pytest.mark.parametrize(("loss", "count"), [(0.505, 0), (0.52, 1), (0.48, 1), (None, 1)])
def test_a_gpu_must_reach_the_cpus_loss(loss, count):
    assert len(disagreements([{"device": "CPU", "loss": 0.5}, {"device": "GPU (L4)", "loss": loss}])) == count


@pytest.mark.slow
def test_training_briefly_learns_and_gives_a_speed(tmp_path):
    cpu = json.loads(rowmill("doctor", "--train", "--json", cwd=tmp_path).stdout)["trials"][0]
    assert cpu["device"] == "CPU" and cpu["loss"] < 0.5 and cpu["rows_per_second"] > 0 and not list(tmp_path.iterdir())


def test_what_a_run_would_refuse_is_refused_here(tmp_path):
    write(tmp_path / "rowmill-runs" / "metadata.sqlite", "")
    found = checks(tmp_path, 1, data={"path": str(PENGUINS)}, metadata={"path": "other.sqlite"})
    assert "has a store of its own" in found["store"] and "label" in found["data"]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"train": {"loss": "hubber"}}, "train.loss"),
        ({"train": {"optimizer": "adamm"}}, "train.optimizer"),
        ({"model": {"function": "none.py:build"}}, "model.function"),
        ({"evaluate": {"pinned_schema": "none.pbtxt"}}, "evaluate.pinned_schema"),
    ],
)
def test_a_name_or_a_file_that_does_not_exist_is_a_problem(tmp_path, section, cause):
    assert cause in checks(tmp_path, 1, data={"path": str(PENGUINS), "label": "species"}, **section)["config"]
