"""Devices and precision, as far as a machine with no GPU can show them."""

import json
import os
import subprocess
import sys

import pytest

from rowmill import pipeline
from rowmill.components.system import devices
from rowmill.components.transform import isolation
from support import PENGUINS, refusal, rowmill, write

CONFIG = {
    "data": {"path": str(PENGUINS), "label": "species"},
    "model": {"members": 2, "dropout": 0},  # Each device would draw its own dropout.
    "train": {"epochs": 4, "batch_size": 40, "device": "cpu"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("devices")


@pytest.fixture(scope="module")
def plain(root):
    return pipeline.run(CONFIG, root)


def test_a_run_records_its_device_rate_and_bottleneck(plain):
    facts = plain.training
    assert facts["device"] == "CPU" and facts["rows_per_second"] > 0 and facts["input_rows_per_second"] > 0
    assert facts["bottleneck"] == (
        "input" if facts["input_rows_per_second"] < 1.25 * facts["rows_per_second"] else "model"
    )


MIRRORED = """
import json, sys, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from rowmill import pipeline
runs = [pipeline.run(config, sys.argv[1]) for config in json.loads(sys.argv[2])]
print(json.dumps([[run.training["device"], run.metrics["test"]["loss"]] for run in runs]))
"""


@pytest.mark.slow
def test_two_logical_devices_train_the_same_model_as_one(plain, root):
    assert plain.rows["train"] % 39 == 1  # In such batches, one device gets no row of the last.
    configs = [{**CONFIG, "train": {**CONFIG["train"], "deterministic": True, "batch_size": size}} for size in (40, 39)]
    done = subprocess.run([sys.executable, "-c", MIRRORED, root, json.dumps(configs)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    even, uneven = json.loads(done.stdout)
    assert even == ["2 × CPU", pytest.approx(plain.metrics["test"]["loss"], rel=1e-3)]
    assert uneven[1] < 0.1


@pytest.mark.slow
def test_mixed_precision_and_xla(plain, root):
    run = pipeline.run({**CONFIG, "train": {**CONFIG["train"], "mixed_precision": True, "xla": True}}, root)
    assert (run.training["precision"], run.training["xla"]) == ("mixed_bfloat16", True)
    assert run.metrics["test"]["loss"] != plain.metrics["test"]["loss"]
    assert run.metrics["test"]["loss"] == pytest.approx(plain.metrics["test"]["loss"], abs=0.02)


@pytest.mark.slow
def test_where_there_is_a_gpu_transform_runs_in_a_process_that_sees_none(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "physical_gpus", lambda: ["one"])
    assert isolation.without_gpu(os.getenv, "CUDA_VISIBLE_DEVICES") == "-1"
    config = {
        "data": {"path": write(tmp_path / "rows.csv", "x,same,y\n1,1,0\n2,1,1\n"), "label": "y"},
        "split": {"train": 1},
    }
    run = pipeline.run(config, tmp_path, until="Transform")
    assert "same value in 'same'" in run.warnings[0] and os.listdir(run.paths["blocks"])
    assert "no column 'z'" in refusal(pipeline.run, {**config, "features": {"exclude": "z"}}, tmp_path)


def test_the_solver_that_the_gpu_extra_installs_is_found_by_its_name(tmp_path):
    (library := tmp_path / "nvidia" / "cusolver" / "lib" / "libcusolver.so.0").parent.mkdir(parents=True)
    subprocess.run(["g++", "-shared", f"-Wl,-soname,{library.name}", "-xc++", os.devnull, "-o", library], check=True)
    about = tmp_path / "nvidia_cusolver_cu12-1.dist-info"
    write(about / "METADATA", "Name: nvidia-cusolver-cu12\nVersion: 1\n")
    write(about / "RECORD", f"{library.relative_to(tmp_path)},,\n")
    for first, status in (("pass", 1), ("devices.load_cuda_solver()", 0)):
        code = f"import ctypes, {devices.__name__} as devices; {first}; ctypes.CDLL({library.name!r})"
        assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).returncode == status


def test_doctor_explains_a_gpu_that_only_the_driver_sees(tmp_path):
    write(tmp_path / "nvidia-smi", "#!/bin/sh\necho 'NVIDIA L4, 550.54'\n").chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "-1"}
    found = json.loads(rowmill("doctor", "--json", status=1, env=environment, cwd=tmp_path).stdout)
    assert found["problems"] == [
        "The driver sees NVIDIA L4, and TensorFlow does not. CUDA_VISIBLE_DEVICES is '-1', which hides it. "
        "Unset that variable."
    ]
    assert found["versions"]["tfx"].startswith("1.")


@pytest.mark.parametrize(
    ("driver", "cuda", "said"),
    [("550.54", True, "gpu extra"), ("470.1", True, "Upgrade the driver"), ("550.54", False, "no CUDA support")],
)
def test_doctors_other_explanations(monkeypatch, driver, cuda, said):
    from rowmill.pipeline.commands import doctor

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(doctor, "version", lambda package: None)
    assert said in doctor._why_unseen(f"NVIDIA L4, {driver}", cuda)
