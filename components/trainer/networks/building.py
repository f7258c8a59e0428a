"""Builds the models, in Keras 3 alone, so that they run on any backend.

The built-in ones serve with only Keras's own layers and operations, so that `model.keras` loads anywhere. No index and
no comparison passes through a matrix product, which a recent GPU rounds to 10 bits.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from ...formats.preprocessing import numbered_name
from ..feature_crosses import CrossRows
from ..input_spec import InputSpec
from ..options import ModelOptions
from ..presets import Hyperparameters
from ..residual_offset import ResidualOffset
from .bins import Bins
from .ensemble import build_ensemble
from .parts import activated, concatenated, named, with_exposure
from .plain import build_mlp, plain_features, user_features
from .user_models import Blueprint, build_user_model


@dataclass(frozen=True)
class Network:
    """Two views of the same layers."""

    model: keras.Model  # What is served. It has one output: each label's values or probabilities, side by side.
    trained: keras.Model  # It has an output for each label. An ensemble's has an axis of members.
    outputs: list[Any]  # The served model's tensor for each label, for one unit of any exposure.
    inputs: dict[str, Any]  # The tensors that it learns from, with the feature crosses and without the exposure.
    exposure: Any  # With the shape (rows, 1), or None.


def build_network(
    spec: InputSpec,
    options: ModelOptions,
    sizes: Hyperparameters,
    bins: Bins | None = None,
    offset: ResidualOffset | None = None,
    precision: str = "float32",
) -> Network:
    """A network with its first weights. Only an ensemble has `bins` and an `offset`."""
    with dtype_policy(precision):
        given = spec.keras_inputs()
        inputs, exposure = _split_exposure(given, spec)
        if spec.crosses:
            inputs = inputs | {"categories": _with_crosses(inputs["categories"], spec.cross_rows)}
        if options.kind == "ensemble":
            served, trained = build_ensemble(inputs, spec, options, sizes, bins, offset)
        elif options.kind in ("layers", "function"):
            blueprint = Blueprint(inputs, user_features(inputs, spec, options, sizes), spec)
            served = trained = build_user_model(blueprint, options)
        else:
            served = trained = build_mlp(plain_features(inputs, spec, options, sizes), spec, options, sizes)
        if trained is served and spec.labels[0].power:
            names = [numbered_name("rate", index) for index in range(len(served))]
            served = trained = list(map(activated, names, served, spec.labels))
        outputs = concatenated("outputs", with_exposure(served, exposure), dtype="float32")
        model = keras.Model(given, outputs, name=options.kind)
        trained_model = model
        if len(trained) > 1:
            trained_model = keras.Model(given, with_exposure(trained, exposure))
        elif trained is not served:
            trained_model = keras.Model(given, with_exposure(trained, exposure)[0])
        return Network(model, trained_model, served, inputs, exposure)


@contextlib.contextmanager
def dtype_policy(precision: str) -> Iterator[None]:
    """Within this, new layers have that Keras dtype policy. Afterwards the earlier one holds again."""
    usual_precision = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(usual_precision)


def _split_exposure(given: dict[str, Any], spec: InputSpec) -> tuple[dict[str, Any], Any]:
    if not spec.exposure:
        return given, None
    inputs = dict(given)
    numbers = inputs.pop("numbers")
    columns = np.arange(numbers.shape[1], dtype=np.int32)
    if spec.numbers:
        inputs["numbers"] = named("link_numbers", ops.take(numbers, columns[:-1], 1))
    return inputs, named("link_exposure", ops.take(numbers, columns[-1:], 1))


def _with_crosses(categories: Any, crosses: CrossRows) -> Any:
    """`CrossRows.appended_to` as operations on integers."""
    rows = named("cross_firsts", ops.take(categories, crosses.firsts, 1))
    rows = named("cross_strides", ops.multiply(rows, crosses.strides))
    rows = named("cross_sums", ops.add(rows, named("cross_seconds", ops.take(categories, crosses.seconds, 1))))
    return concatenated("with_crosses", [categories, named("cross_shifts", ops.add(rows, crosses.shifts))])
