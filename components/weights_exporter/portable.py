"""Puts programs beside the weights that predict from them: in NumPy, and in Octave or MATLAB."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..formats.network import LayerDescription
from ..formats.preprocessing import Preprocessing
from ..storage import files
from ..system import events

PROGRAMS = Path(__file__).with_name("programs")  # Fixed templates, so no text of the user's enters their code.
_MAIN, _FOR_HASHES = ("predict.py", "rowmill_predict.m"), ("fingerprint.py", "rowmill_fingerprint.m")
_ACTIVATIONS = (
    *("linear", "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "softplus", "tanh", "sigmoid", "softmax"),
)
_ANY: Mapping[str, Any] = MappingProxyType({})
# The layers that the programs know, with the values that they know of each setting.
_KNOWN: dict[str, Mapping[str, Any]] = {
    **dict.fromkeys(("InputLayer", "Embedding", "Flatten", "Reshape", "Permute", "RepeatVector", "Identity"), _ANY),
    **dict.fromkeys(("Dropout", "SpatialDropout2D", "Log", "Add", "MaxPooling2D", "AveragePooling2D"), _ANY),
    **dict.fromkeys(("GlobalAveragePooling1D", "GlobalAveragePooling2D", "GlobalMaxPooling2D"), _ANY),
    **{name: {"activation": _ACTIVATIONS} for name in ("Dense", "Activation")},
    **{name: {"axis": (-1,)} for name in ("BatchNormalization", "Concatenate", "Softmax")},
    "Conv2D": {"activation": _ACTIVATIONS, "groups": (1,)},
    "ReLU": {"max_value": (None,), "negative_slope": (0,), "threshold": (0,)},
}
_BUILT_IN = ("ensemble", "mlp", "linear")
# These types are known only as Rowmill uses them, under names that start so.
_OWN_NAMES = {"Dot": ("pooled",), "UnitNormalization": ("unit_weights",), "EinsumDense": ("blend_", "tree_")}


def unknown_layer(model: str, layers: list[LayerDescription]) -> str:
    """Describes the first layer that the programs cannot compute, if there is one."""
    shapes = {layer["name"]: layer["shape"] for layer in layers}
    for layer in layers if model not in _BUILT_IN else ():
        settings: dict[str, Any] = dict(layer)
        named = f"the layer {layer['name']!r} ({layer['type']})"
        if layer["name"].startswith(_OWN_NAMES.get(layer["type"], ())):
            continue
        if layer["type"] == "Rescaling" and all(
            isinstance(settings.get(key), int | float) for key in ("scale", "offset")
        ):
            continue
        # An Add of one input has a constant, which is in no file.
        terms = [shapes.get(name) for name in layer["inputs"]]
        is_odd_sum = layer["type"] == "Add" and (len(terms) < 2 or any(shape != layer["shape"] for shape in terms))
        if layer["type"] not in _KNOWN or is_odd_sum or not set(layer["inputs"]) <= shapes.keys():
            return named
        for key, known in {**_KNOWN[layer["type"]], "data_format": (None,), "calls": (None,)}.items():
            if settings.get(key) not in known:
                return f"{named}, with its {key}"
    return ""


def write_programs(model: str, layers: list[LayerDescription], fitted: Preprocessing, folder: str) -> None:
    cause = "your own preprocessing_fn" if fitted.is_custom else unknown_layer(model, layers)
    if cause:
        events.note(f"{' and '.join(_MAIN)} are not written, as they cannot compute {cause}.")
        return
    has_hashes = any(category.method == "hash" for category in fitted.categories)
    for name in _MAIN + _FOR_HASHES * has_hashes:
        files.write(os.path.join(folder, name), (PROGRAMS / name).read_bytes())


def programs_hashes() -> list[str]:
    return [files.sha256(str(PROGRAMS / name)) for name in _MAIN + _FOR_HASHES]
