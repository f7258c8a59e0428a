"""What Rowmill does with the GPUs that it finds. The cards here are made up, and so is their trial where stated."""

import json
import os
import subprocess

import pytest
import tensorflow as tf

from rowmill.components.executors.base import as_parameter
from rowmill.components.system import events, gpu_probe, gpus
from rowmill.components.trainer.options import TrainOptions
from rowmill.components.trainer.parameters import cache_identity
from rowmill.components.trainer.training import devices
from rowmill.pipeline.cli import app
from rowmill.pipeline.commands.doctor import command as doctor
from rowmill.pipeline.commands.reproduce.command import recorded_config
from rowmill.pipeline.config.loading import load_config
from rowmill.pipeline.config.recorded import config_for_record
from rowmill.pipeline.running.parameters import resolve_effort
from rowmill.pipeline.store.record import Run
from support import refusal

WORKS = f"{gpu_probe.KERNELS_WORK}\n{gpu_probe.XLA_WORKS}\n"
PTX = "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'"


@pytest.fixture
def cards(monkeypatch):
    """Call it to get two cards whose trial prints `output`. It returns the list of the trials' cards."""

    def install(output, errors=""):
        trials = []
        visible = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(2)]

        def run(command, **_):
            trials.append(command[3:])
            return subprocess.CompletedProcess(command, 0, output, errors)

        monkeypatch.setattr(gpus, "subprocess", type("subprocess", (), {"run": run}))
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: list(visible))
        monkeypatch.setattr(tf.config, "set_visible_devices", lambda kept, kind: visible.clear())
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": "RTX"})
        gpus.examine_gpus.cache_clear()
        return trials

    yield install
    gpus.examine_gpus.cache_clear()


def said(**settings):
    with events.gathered_notes() as notes:
        devices.step_device(TrainOptions(**settings))
    return [note.text for note in notes]


@pytest.mark.slow
def test_the_trial_passes_on_a_device_that_works_and_names_the_cause_otherwise():
    assert gpus._probe(["/physical_device:CPU:0"])[0] == WORKS
    assert gpus._probe(["/physical_device:GPU:99"]) == ("", "A new process does not find it")


def test_auto_takes_one_card_with_xla_and_tries_it_once(cards):
    trials = cards(WORKS)
    chosen = devices.training_devices(TrainOptions(mixed_precision=True))
    assert chosen == devices.TrainingDevices("GPU", "GPU (RTX)", None, "mixed_float16", xla=True)
    assert said() == ["Training uses the first of 2 GPUs. Set train.mirror: true to use them all."]
    assert not devices.training_devices(TrainOptions(deterministic=True)).xla
    assert trials == [["/physical_device:GPU:0"]]
    assert gpus.gpus_for("auto", mirror=True).usable == len(trials[1]) == 2


def test_a_card_that_cannot_be_driven_is_hidden_and_reported(cards):
    cards("", f"Traceback:\ntensorflow.InternalError: Graph execution error:\n{PTX}\n\t [[node Relu]]\n")
    problem = f"TensorFlow {tf.__version__} cannot drive RTX: {PTX}."
    assert said() == [f"{problem} Training uses the CPU instead."]
    assert devices.training_devices(TrainOptions()).description == "CPU"
    assert gpus.visible_gpus() == []
    assert gpus.default_effort("auto") == "normal"
    assert refusal(gpus.gpus_for, "gpu").startswith(f"train.device is gpu, and {problem}")
    assert doctor._check_gpus()[1][0].startswith(problem)


def test_a_card_that_xla_cannot_compile_for_trains_without_it(cards):
    cards(f"{gpu_probe.KERNELS_WORK}\n", "ptxas fails.")
    chosen = devices.training_devices(TrainOptions(xla=True))
    assert (chosen.kind, chosen.xla) == ("GPU", False)
    assert said()[0] == "XLA cannot compile for RTX: ptxas fails. Training goes on without it, and is slower."


def test_the_cpu_takes_every_operation_of_a_step_that_asks_for_it(cards):
    trials = cards(WORKS)
    with tf.Graph().as_default(), devices.step_device(TrainOptions(device="cpu")):
        assert tf.constant(1).device == "/device:CPU:0"
    assert trials == []


def test_mixed_precision_is_refused_on_several_devices():
    config = {"data": {"path": "rows.csv"}, "train": {"mirror": True, "mixed_precision": True}}
    assert "train.mixed_precision diverges with train.mirror" in refusal(load_config, config)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["serve"], "-1"),
        (["predict", "latest", "absent.csv", "-o", "out.csv"], "-1"),
        (["run", "absent.csv", "--label", "y", "--set", "train.device=cpu"], "-1"),
        (["run", "absent.csv", "--label", "y"], "0"),
    ],
)
def test_a_command_that_needs_no_card_hides_them_all(tmp_path, monkeypatch, arguments, wanted):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        app(arguments)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == wanted


def new_run(**train):
    config = load_config({"data": {"path": "rows.csv", "label": "y"}, "train": train})
    resolved = config_for_record(config, with_defaults=True)
    return Run("id", "name", config=config_for_record(config), resolved_config=resolved, environment={"rowmill": "9"})


def launched(run):
    """The parameters that a training step of this run gets."""
    parameters = {"model_options": "{}", "train_options": as_parameter(TrainOptions, run.config.get("train"))}
    resolve_effort(parameters, run)
    return parameters


@pytest.mark.parametrize(
    ("train", "effort"), [({}, "best"), ({"device": "cpu"}, "normal"), ({"effort": "quick"}, "quick")]
)
def test_the_resolved_effort_is_recorded_and_reproduced(cards, train, effort):
    cards(WORKS)
    run = new_run(**train)
    assert json.loads(launched(run)["train_options"])["effort"] == effort
    assert run.resolved_config["train"]["effort"] == effort
    assert recorded_config(run).train.effort == effort


def test_a_users_own_loop_gets_no_effort_that_would_be_refused_when_it_is_reproduced():
    run = new_run(function="loop.py")
    assert json.loads(launched(run)["train_options"]).get("effort") is None
    assert run.resolved_config["train"].get("effort") is None


def test_the_cache_key_has_the_resolved_effort(cards):
    cards(WORKS)
    on_gpu = cache_identity(launched(new_run()))
    assert on_gpu == cache_identity(launched(new_run(effort="best")))
    cards("")
    assert on_gpu != cache_identity(launched(new_run())) == cache_identity(launched(new_run(effort="normal")))


def test_a_trainer_with_a_gpu_keeps_the_effort_of_a_tuner_without(cards):
    run = new_run()
    cards("")
    launched(run)
    cards(WORKS)
    assert json.loads(launched(run)["train_options"])["effort"] == "normal"
