"""The whole WeightsExporter step: a Keras model's weights and preprocessing as CSV files."""

import os

from ..formats.network import NetworkDescription, Tensors
from ..formats.preprocessing import Preprocessing
from ..formats.trainer_scores import TrainerScores
from ..formats.weights import WeightsManifest, write_weights
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..storage import files
from ..storage.scratch import temporary_folder
from ..system.errors import DataError
from .coefficients import write_coefficients
from .portable import write_programs
from .preprocessing_tables import write_matching, write_missing, write_preprocessing, write_units


def export_weights(model_folder: str, folder: str) -> int:
    """Exports the Model artifact in `model_folder` to `folder`, and returns how many numbers its weights have."""
    network, tensors = _load_network(model_folder)
    write_weights(network.layers, tensors, folder)
    manifest = WeightsManifest(layers=network.layers, outputs=network.outputs, self_contained=False)

    assets = os.path.join(model_folder, SAVED_MODEL_FOLDER, "assets.extra")
    if Preprocessing.is_in(assets):  # Another Trainer's model has none.
        fitted = Preprocessing.load(assets)
        _write_beside_weights(network, tensors, fitted, folder)
        _describe_preprocessing(manifest, fitted)
    if not manifest.self_contained:
        manifest.note = "The model's inputs come from code of your own, so these files alone cannot prepare them."
    if TrainerScores.is_in(model_folder) and TrainerScores.load(model_folder).learned_from_eval:
        manifest.learned_from_eval = True
    manifest.save(folder)
    return sum(values.size for values in tensors.values())


def _write_beside_weights(network: NetworkDescription, tensors: Tensors, fitted: Preprocessing, folder: str) -> None:
    write_preprocessing(fitted, os.path.join(folder, "preprocessing.csv"))
    if not fitted.is_custom:
        if network.name == "linear":
            write_coefficients(fitted, tensors, os.path.join(folder, "coefficients.csv"))
        write_missing(fitted, os.path.join(folder, "missing.csv"))
        write_matching(fitted, folder)
        write_units(fitted, folder)
    write_programs(network.name, network.layers, fitted, folder)


def _describe_preprocessing(manifest: WeightsManifest, fitted: Preprocessing) -> None:
    manifest.self_contained = not fitted.is_custom
    manifest.task = fitted.label.task
    manifest.label = fitted.label.feature.name
    manifest.labels = [dict(name=label.feature.name, task=label.task, outputs=label.outputs) for label in fitted.labels]
    manifest.preprocessing = fitted.model_copy(update={"spellings": []})


def _load_network(folder: str) -> tuple[NetworkDescription, Tensors]:
    """Rowmill's Trainer leaves the layers as plain data. Any other must leave a `model.keras`."""
    if NetworkDescription.is_in(folder):
        network = NetworkDescription.load(folder)
        return network, network.tensors_in(folder)
    import keras

    from ..inference.keras_layers import layers_of

    path = os.path.join(folder, "model.keras")
    if not files.exists(path):
        raise DataError(f"{path} does not exist. Have the Trainer save its Keras 3 model there.")
    with temporary_folder() as scratch:  # Keras reads only local files.
        local_path = os.path.join(scratch, "model.keras")
        files.copy(path, local_path)
        return layers_of(keras.saving.load_model(local_path, compile=False))
