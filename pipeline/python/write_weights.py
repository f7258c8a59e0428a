"""`pipeline.write_weights`."""

import os
import shutil
from typing import Any

import keras

from ...components.formats import weights
from ...components.formats.weights import MATRICES_FOLDER, WEIGHTS_FILE, WeightsManifest
from ...components.inference.keras_layers import nested_layers_of
from ...components.storage import files, outputs, ownership
from ...components.storage.ownership import FileProof
from ...components.storage.scratch import scratch_folder
from ...components.system.errors import ConfigError
from ...components.tables.frames import describe_type

_NOTE = "The model is your own, so these files say neither how its layers are joined nor what its inputs are."


class _Receipt(WeightsManifest):
    """The manifest.json that `write_weights` writes. A run's lacks `written`, so its weights are never replaced."""

    written: dict[str, str]  # The SHA-256 of each other file, by name.


def write_weights(model: Any, folder: str | os.PathLike[str]) -> str:
    """Writes any Keras 3 model's weights.csv, matrices and manifest.json, and returns the path of the first.

    A layer inside another is named by its path, such as `encoder/dense`. In `folder` it replaces only the files that it
    wrote earlier and that nobody has edited since. Raises `RowmillError`.
    """
    if not isinstance(model, keras.Layer):
        raise ConfigError(f"pipeline.write_weights: model should be a Keras 3 model, and is {describe_type(model)}.")
    folder = files.absolute(os.path.expanduser(folder))
    if folder.lower().endswith(".csv"):
        raise ConfigError(f"{folder} is the name of a file. Give the folder that is to hold {WEIGHTS_FILE}.")
    outputs.check_folder(folder, "Give a folder for the weights.")
    try:
        layers, tensors = nested_layers_of(model)
    except TypeError as error:
        raise ConfigError(f"pipeline.write_weights: {error}.") from error
    if not tensors:
        raise ConfigError(f"The model {model.name!r} has no weights yet. Train it, or call it on a batch, first.")

    with scratch_folder(folder) as drafts:
        weights.write_weights(layers, tensors, drafts)
        written = {name: files.sha256(path) for name, path in files.by_name(drafts).items()}
        _Receipt(layers=layers, outputs=[], self_contained=False, note=_NOTE, written=written).save(drafts)
        # The manifest goes last and comes first, so that after a kill it still proves every file that is there.
        # A folder that has weights.csv is complete.
        names = [WeightsManifest.FILE, *sorted(written, key=lambda name: name == WEIGHTS_FILE)]
        earlier = _replaceable_files(folder, names)
        for name in set(earlier).intersection(names):
            if files.is_local(folder):
                shutil.copymode(os.path.join(folder, name), os.path.join(drafts, name))
        for name in reversed(earlier):
            files.remove(os.path.join(folder, name))
        for name in names:
            files.rename(os.path.join(drafts, name), os.path.join(folder, name))
    return os.path.join(folder, WEIGHTS_FILE)


def _replaceable_files(folder: str, names: list[str]) -> list[str]:
    """The files of an earlier call, the manifest first. Raises `ConfigError` if any other has one of these `names`."""
    proofs = _read_proofs(folder)
    outputs.check_folder(os.path.join(folder, MATRICES_FOLDER), "Move it, or give another folder.")
    earlier = []
    for name in dict.fromkeys([*proofs, *names]):
        path = os.path.join(folder, name)
        if ownership.lies_inside(folder, name) and ownership.is_as_written(path, proofs.get(name, [])):
            earlier.append(name)
        elif name in names and (files.exists(path) or not ownership.lies_inside(folder, name)):
            raise ownership.not_replaceable_error(path, "a file of write_weights", "Move it, or give another folder.")
    return earlier


def _read_proofs(folder: str) -> dict[str, list[FileProof]]:
    """By name, what the manifest in `folder` says of each file. Empty unless `write_weights` wrote it."""
    if not files.is_file(os.path.join(folder, _Receipt.FILE)):
        return {}
    try:
        receipt = _Receipt.load(folder)
    except (ValueError, TypeError, AttributeError):  # JSON of another kind, or no JSON.
        return {}
    proofs = {_Receipt.FILE: [FileProof()]}  # A valid receipt is its own proof.
    for name, digest in receipt.written.items():
        if name == WEIGHTS_FILE or os.path.dirname(name) == MATRICES_FOLDER:
            proofs[name] = [FileProof(sha256=digest)]
    return proofs
