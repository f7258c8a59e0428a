"""Puts programs beside the weights that predict from them: in NumPy, and in Octave or MATLAB."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..formats.network import LayerDescription
from ..formats.preprocessing import Preprocessing
from ..storage import files
from ..system import events

# Fixed templates, so no text of the user's enters their code.
PROGRAMS = Path(__file__).with_name("programs")
_PREDICTING_PROGRAMS = ("predict.py", "rowmill_predict.m")
# These are needed only for a hashed column.
_HASHING_PROGRAMS = ("fingerprint.py", "rowmill_fingerprint.m")

# The programs compute every layer of these models.
_BUILT_IN_MODELS = ("ensemble", "mlp", "linear")
_ACTIVATIONS = (
    *("linear", "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu"),
    *("softplus", "tanh", "sigmoid", "softmax", "exponential"),
)
# The layer types that the programs know, each with the values that they know of some settings.
_KNOWN_LAYERS: dict[str, Mapping[str, Sequence[Any]]] = {
    "Activation": {"activation": _ACTIVATIONS},
    "Add": {},
    "AveragePooling2D": {},
    "BatchNormalization": {"axis": [-1]},
    "Concatenate": {"axis": [-1]},
    "Conv2D": {"activation": _ACTIVATIONS, "groups": [1]},
    "Dense": {"activation": _ACTIVATIONS},
    "Dropout": {},
    "Embedding": {},
    "Flatten": {},
    "GlobalAveragePooling1D": {},
    "GlobalAveragePooling2D": {},
    "GlobalMaxPooling2D": {},
    "Identity": {},
    "InputLayer": {},
    "Log": {},
    "MaxPooling2D": {},
    "Permute": {},
    "ReLU": {"max_value": [None], "negative_slope": [0], "threshold": [0]},
    "RepeatVector": {},
    "Reshape": {},
    "Softmax": {"axis": [-1]},
    "SpatialDropout2D": {},
}
# No layer may have these: they mark one with its channels first, and one that is called several times.
_UNSUPPORTED_SETTINGS = ("data_format", "calls")
# These types are known only as Rowmill uses them, under names that start so.
_OPERATIONS = ("Add", "Cast", "Clip", "Greater", "Multiply", "Reshape", "Sort", "Subtract", "Sum", "Take", "Transpose")
_ROWMILL_LAYER_NAMES = {
    "Dot": ("pooled",),
    "UnitNormalization": ("unit_weights",),
    **dict.fromkeys(_OPERATIONS, ("blend_", "link_", "second_class", "tree_")),
}


def unknown_layer(model_name: str, layers: list[LayerDescription]) -> str:
    """Describes the first layer that the programs cannot compute. Empty if they can compute all."""
    if model_name in _BUILT_IN_MODELS:
        return ""
    shapes = {layer["name"]: layer["shape"] for layer in layers if "shape" in layer}
    for layer in layers:
        settings: dict[str, Any] = dict(layer)
        is_rowmills = layer["name"].startswith(_ROWMILL_LAYER_NAMES.get(layer["type"], ()))
        if is_rowmills or _is_scalar_rescaling(settings):
            continue
        description = f"the layer {layer['name']!r} ({layer['type']})"
        if layer["type"] not in _KNOWN_LAYERS or not _has_usable_inputs(layer, shapes):
            return description
        unsupported = [key for key, known in _KNOWN_LAYERS[layer["type"]].items() if settings.get(key) not in known]
        unsupported += [key for key in _UNSUPPORTED_SETTINGS if settings.get(key) is not None]
        if unsupported:
            return f"{description}, with its {unsupported[0]}"
    return ""


def _is_scalar_rescaling(layer: Mapping[str, Any]) -> bool:
    return layer["type"] == "Rescaling" and all(isinstance(layer.get(key), int | float) for key in ("scale", "offset"))


def _has_usable_inputs(layer: LayerDescription, shapes: Mapping[str, Any]) -> bool:
    """Whether it is in the graph and all its inputs are layers, which for an Add must be several and of its shape."""
    if layer["name"] not in shapes or any(name not in shapes for name in layer["inputs"]):
        return False
    if layer["type"] != "Add":
        return True
    # An Add of one input may have a scalar, which is in no file.
    return len(layer["inputs"]) > 1 and all(shapes[name] == layer["shape"] for name in layer["inputs"])


def write_programs(model_name: str, layers: list[LayerDescription], fitted: Preprocessing, folder: str) -> None:
    """Copies the programs to `folder`, or says why they cannot compute this model."""
    if fitted.is_custom:
        obstacle = "your own preprocessing_fn"
    else:
        obstacle = unknown_layer(model_name, layers)
    if obstacle:
        events.note(f"{' and '.join(_PREDICTING_PROGRAMS)} are not written, as they cannot compute {obstacle}.")
        return
    names = list(_PREDICTING_PROGRAMS)
    if any(category.method == "hash" for category in fitted.categories):
        names += _HASHING_PROGRAMS
    for name in names:
        files.write(os.path.join(folder, name), (PROGRAMS / name).read_bytes())


def programs_hashes() -> list[str]:
    """The SHA-256 of each program."""
    return [files.sha256(str(PROGRAMS / name)) for name in _PREDICTING_PROGRAMS + _HASHING_PROGRAMS]
