"""The whole WeightsExporter step: a Keras model's weights and preprocessing as CSV files."""

import os
import tempfile

from ..formats.network import NetworkDescription, Tensors
from ..formats.preprocessing import Preprocessing
from ..formats.trainer_scores import TrainerScores
from ..formats.weights import WeightsManifest, write_weights
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..storage import files
from ..system.errors import DataError
from .portable import write_programs
from .preprocessing_tables import write_coefficients, write_matching, write_missing, write_preprocessing, write_units


def export_weights(model_folder: str, folder: str) -> int:
    """Exports the model in `model_folder`, and returns how many numbers it has."""
    model, tensors = _load(model_folder)
    beside = os.path.join(model_folder, SAVED_MODEL_FOLDER, "assets.extra")
    fitted = Preprocessing.load(beside) if Preprocessing.is_in(beside) else None
    write_weights(model.layers, tensors, folder)
    is_whole = bool(fitted and not fitted.is_custom)
    manifest = WeightsManifest(layers=model.layers, outputs=model.outputs, self_contained=is_whole)
    if not is_whole:
        manifest.note = "The model's inputs come from code of your own, so these files alone cannot prepare them."
    if fitted:
        write_preprocessing(fitted, os.path.join(folder, "preprocessing.csv"))
        manifest.task, manifest.label = fitted.label.task, fitted.label.feature.name
        manifest.labels = [dict(name=one.feature.name, task=one.task, outputs=one.outputs) for one in fitted.labels]
        manifest.preprocessing = fitted.model_copy(update={"spellings": []})
        if is_whole and model.name == "linear":
            write_coefficients(fitted, tensors, os.path.join(folder, "coefficients.csv"))
        if is_whole:
            write_missing(fitted, os.path.join(folder, "missing.csv"))
            write_matching(fitted, folder)
            write_units(fitted, folder)
        write_programs(model.name, model.layers, fitted, folder)
    if TrainerScores.is_in(model_folder):
        manifest.learned_from_eval = TrainerScores.load(model_folder).learned_from_eval or None
    manifest.save(folder)
    return sum(values.size for values in tensors.values())


def _load(folder: str) -> tuple[NetworkDescription, Tensors]:
    """Rowmill's Trainer leaves the layers as plain data. Any other must leave a `model.keras`."""
    if NetworkDescription.is_in(folder):
        return (model := NetworkDescription.load(folder)), model.tensors_in(folder)
    import keras

    from ..inference.keras_layers import layers_of

    if not files.exists(path := os.path.join(folder, "model.keras")):
        raise DataError(f"{path} does not exist. Have the Trainer save its Keras 3 model there.")
    with tempfile.TemporaryDirectory() as scratch:  # Keras reads only local files.
        files.copy(path, local := os.path.join(scratch, "model.keras"))
        return layers_of(keras.saving.load_model(local, compile=False))
