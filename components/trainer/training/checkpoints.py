"""Saves all of training's state after an epoch, so that an attempt that dies can be taken up with the same result."""

import io
import os
import zipfile
from typing import Any

import keras
import numpy as np

from ...formats.document import Document
from ...storage import files
from ...storage.atomic import atomic_writer
from .fit_loop import FitHistory

_FILE = "epoch.npz"


class _Facts(Document):
    epochs: list[dict[str, float]]
    best: int
    rate: float


def _variables(model: keras.Model) -> list[Any]:
    """The weights, the dropout layers' random states, and the optimizer's."""
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]


def save_checkpoint(folder: str, model: keras.Model, history: FitHistory) -> None:
    state = [keras.ops.convert_to_numpy(variable) for variable in _variables(model)]
    facts = _Facts(epochs=history.epochs, best=history.best_epoch, rate=history.rows_per_second)
    np.savez(content := io.BytesIO(), *state, *history.best_weights, facts=facts.text())
    with atomic_writer(os.path.join(folder, _FILE)) as file:
        file.write(content.getvalue())


def restore_checkpoint(folder: str, model: keras.Model) -> FitHistory | None:
    """Gives `model` the saved state. A checkpoint that is absent or damaged means starting afresh."""
    if not files.exists(path := os.path.join(folder, _FILE)):
        return None
    variables = _variables(model)
    try:
        with np.load(io.BytesIO(files.read(path))) as stored:
            facts = _Facts.parse(str(stored["facts"]), path)
            arrays = [stored[f"arr_{at}"] for at in range(len(variables) + len(model.weights))]
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        return None
    for variable, values in zip(variables, arrays, strict=False):
        variable.assign(values)
    return FitHistory(facts.epochs, facts.best, arrays[len(variables) :], facts.rate)
