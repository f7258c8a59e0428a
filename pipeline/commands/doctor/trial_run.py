"""`rowmill doctor --train`: trains one small model on the CPU and on the GPU, and compares them."""

import math
import os
import statistics

import numpy as np
from typing_extensions import TypedDict

from ....components.storage.scratch import temporary_folder
from ....components.system import events
from ....components.system.gpus import gpus_for
from ...config.loading import load_config
from ..run import run

_ROWS = 100_000  # Enough for a speed to mean something, and few enough for seconds.
_COLUMNS = 20
_LOSS_TOLERANCE = 0.02  # As a share of the CPU's loss. Devices round differently, so their losses differ a little.


class DeviceTrial(TypedDict):
    device: str
    loss: float | None  # On the test rows.
    rows_per_second: float


def train_briefly() -> list[DeviceTrial]:
    """Trains on generated rows: first on the CPU, and then on the GPU if there is one that works."""
    devices = ["cpu"]
    if gpus_for("auto").usable:
        devices.append("gpu")
    with temporary_folder() as folder:
        path = os.path.join(folder, "rows.csv")
        _write_table(path)
        return [_train_on(device, path, os.path.join(folder, "root")) for device in devices]


def _train_on(device: str, path: str, root: str) -> DeviceTrial:
    train = {"device": device, "epochs": 4, "patience": 0, "batch_size": 1024}
    config = load_config({"data": {"path": path, "label": "y"}, "model": {"type": "mlp"}, "train": train})
    emitted: list[events.Event] = []
    with events.listening(emitted.append):
        record = run(config, root, "Trainer")
    # The first epoch compiles the step, for a full batch and again for the last, shorter one.
    rates = [event.rows_per_second for event in emitted if isinstance(event, events.EpochFinished) and event.number > 1]
    return {
        "device": record.training["device"],
        "loss": record.metrics["test"]["loss"],
        "rows_per_second": statistics.median(rates),
    }


def disagreements(trials: list[DeviceTrial]) -> list[str]:
    """A message for each trial whose loss is not close to that of the first, which is the CPU's."""
    cpu_loss = _loss_of(trials[0])
    return [
        f"{trial['device']} reached a loss of {_loss_of(trial):.4g}, and the CPU {cpu_loss:.4g}. "
        "Check the driver, and until then set train.device to cpu."
        for trial in trials[1:]
        if not abs(_loss_of(trial) - cpu_loss) <= _LOSS_TOLERANCE * cpu_loss  # Also true for NaN.
    ]


def _loss_of(trial: DeviceTrial) -> float:
    if trial["loss"] is None:
        return math.nan
    return trial["loss"]


def _write_table(path: str) -> None:
    """Random numbers, and a label `y` that is a noisy function of three of them."""
    values = np.random.default_rng(0).normal(size=(_ROWS, _COLUMNS + 1))
    values[:, -1] += np.sin(values[:, 0]) + values[:, 1] * values[:, 2]
    header = ",".join([*(f"x{index}" for index in range(_COLUMNS)), "y"])
    np.savetxt(path, values, "%.4f", ",", header=header, comments="")
