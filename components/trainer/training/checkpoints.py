"""Saves all of training's state after an epoch, so that an attempt that dies can be resumed with the same result."""

import io
import json
import os
import zipfile
from typing import Any

import keras
import numpy as np

from ...storage import files
from ...storage.atomic import atomic_writer
from .fit_loop import FitHistory

_FILE = "epoch.npz"
_FACTS = ("epochs", "best_epoch", "rows_per_second", "steps", "has_levelled_off")  # Of the history, as JSON.


def _variables(model: keras.Model) -> list[Any]:
    """The weights, the dropout layers' random states, and the optimizer's variables."""
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]


def save_checkpoint(folder: str, model: keras.Model, history: FitHistory) -> None:
    """Atomically replaces the checkpoint in `folder` with the compiled model's state and the history."""
    state = [keras.ops.convert_to_numpy(variable) for variable in _variables(model)]
    facts = {name: getattr(history, name) for name in _FACTS}
    content = io.BytesIO()
    np.savez(content, *state, *history.best_weights, curve_losses=history.curve_losses, facts=json.dumps(facts))
    with atomic_writer(os.path.join(folder, _FILE)) as file:
        file.write(content.getvalue())


def restore_checkpoint(folder: str, model: keras.Model) -> FitHistory | None:
    """Gives the compiled `model` the saved state, and returns the history. None if it is absent or damaged."""
    path = os.path.join(folder, _FILE)
    if not files.exists(path):
        return None
    variables = _variables(model)
    try:
        with np.load(io.BytesIO(files.read(path))) as stored:
            facts = json.loads(str(stored["facts"]))
            curve_losses = stored["curve_losses"]
            arrays = [stored[f"arr_{index}"] for index in range(len(variables) + len(model.weights))]
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        return None
    for variable, values in zip(variables, arrays, strict=False):
        variable.assign(values)
    return FitHistory(**facts, best_weights=arrays[len(variables) :], curve_losses=curve_losses)
