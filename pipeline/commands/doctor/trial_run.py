"""`rowmill doctor --train`: trains one small model on the CPU and on the GPU, and compares them."""

import math
import os

import numpy as np
from typing_extensions import TypedDict

from ....components.storage import files
from ....components.system.gpus import physical_gpus
from ...config.loading import load_config
from ..run import run

_ROWS, _COLUMNS, _MOST_GAP = 100_000, 20, 0.02


class Trial(TypedDict):
    device: str
    loss: float | None  # On the test rows.
    rows_per_second: float


def train_briefly() -> list[Trial]:
    """The CPU's comes first."""
    with files.temporary() as folder:
        _write_table(path := os.path.join(folder, "rows.csv"))
        trials = []
        for device in ("cpu", "gpu") if physical_gpus() else ("cpu",):
            train = {"device": device, "epochs": 4, "patience": 0, "batch_size": 1024}
            config = load_config({"data": {"path": path, "label": "y"}, "model": {"type": "mlp"}, "train": train})
            done = run(config, os.path.join(folder, "root"), "Trainer")
            speed, loss = done.training["rows_per_second"], done.metrics["test"]["loss"]
            trials.append(Trial(device=done.training["device"], loss=loss, rows_per_second=speed))
    return trials


def disagreements(trials: list[Trial]) -> list[str]:
    """Devices round differently, and so their losses differ a little."""
    wanted, *others = (math.nan if trial["loss"] is None else trial["loss"] for trial in trials)
    return [
        f"{trial['device']} reached a loss of {loss:.4g}, and the CPU {wanted:.4g}. Check the driver, and until then "
        "set train.device to cpu."
        for trial, loss in zip(trials[1:], others, strict=True)
        if not abs(loss - wanted) <= _MOST_GAP * wanted
    ]


def _write_table(path: str) -> None:
    values = np.random.default_rng(0).normal(size=(_ROWS, _COLUMNS + 1))
    values[:, -1] += np.sin(values[:, 0]) + values[:, 1] * values[:, 2]
    header = ",".join([*(f"x{at}" for at in range(_COLUMNS)), "y"])
    np.savetxt(path, values, "%.4f", ",", header=header, comments="")
