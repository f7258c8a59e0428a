"""Runs a user's own `preprocessing_fn`, and works out which model inputs its outputs become."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from .. import events
from ..errors import ConfigError, listing
from ..preprocessing import Category, Number, Preprocessing, stacked
from ..transform_graph import dense, target_names
from ..user_code import UserFunction
from .builtin import encode_targets


def preprocess(function: UserFunction, fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """The function's outputs, made dense, and Rowmill's own label. Outputs computed from the label are left out."""
    loaded, given = function.load(), {feature.name: raw[feature.name] for feature in fitted.features}
    targets = [raw[feature.name] for feature in fitted.features[len(fitted.inputs) :]]
    try:
        outputs = dict(loaded(given))
    except Exception as error:
        raise function.blame(error) from None
    kept = {}
    for name, tensor in outputs.items():
        if any(_depends_on(tensor, target) for target in targets):
            continue
        if not isinstance(tensor, tf.Tensor | tf.SparseTensor) or not (
            tensor.dtype.is_floating or tensor.dtype.is_integer
        ):
            raise ConfigError(
                f"{function.key}: the output {name!r} is no tensor of numbers. Turn text into indexes with "
                "tft.compute_and_apply_vocabulary, or leave it out."
            )
        if isinstance(tensor, tf.SparseTensor):
            size = max((feature.size for feature in fitted.inputs if _depends_on(tensor, raw[feature.name])), default=1)
            tensor = _densified(tensor, size)
        kept[name] = tensor if tensor.dtype in (tf.float32, tf.int64) else tf.cast(tensor, tf.float32)
    if not kept:
        raise ConfigError(f"{function.key} returns nothing besides the label. Return a dict of tensors.")
    return kept | encode_targets(fitted, raw)


def _densified(tensor: tf.SparseTensor, size: int) -> Any:
    """A missing number becomes 0, and a missing index -1, which is unknown."""
    from tensorflow_transform import schema_inference

    filled = dense(tensor, size, tf.constant(-1 if tensor.dtype.is_integer else 0, tensor.dtype))
    tensors, lows, highs = (
        tf.compat.v1.get_collection(name)
        for name in (
            schema_inference._TF_METADATA_TENSOR_COLLECTION,
            schema_inference._TF_METADATA_TENSOR_MIN_COLLECTION,
            schema_inference._TF_METADATA_TENSOR_MAX_COLLECTION,
        )
    )
    for annotated, low, high in zip(tensors, lows, highs, strict=True):
        if annotated is tensor.values:  # The vocabulary's size is noted on the sparse values.
            schema_inference.set_tensor_schema_override(filled, low, high)
    return filled


def _depends_on(output: Any, source: Any) -> bool:
    wanted = (source.values if isinstance(source, tf.SparseTensor) else source).op
    waiting = [tensor.op for tensor in tf.nest.flatten(output, expand_composites=True) if tf.is_symbolic_tensor(tensor)]
    seen = set(waiting)
    while waiting:
        if (operation := waiting.pop()) is wanted:
            return True
        earlier = {tensor.op for tensor in operation.inputs} - seen
        seen |= earlier
        waiting += earlier
    return False


def with_outputs(fitted: Preprocessing, schema: Any) -> Preprocessing:
    """Integer outputs whose range tensorflow-transform knows are categories, and all others are numbers."""
    numbers, categories = [], []
    for feature in sorted(schema.feature, key=lambda feature: feature.name):
        elements = range(tf.TensorShape([dimension.size for dimension in feature.shape.dim]).num_elements())
        if feature.name in target_names(fitted):
            continue
        if feature.int_domain.is_categorical:
            categories += [Category(feature.name, "custom", feature.int_domain.max + 1, element=at) for at in elements]
        else:
            numbers += [Number(feature.name, at, "custom") for at in elements]
    for kind, parts in (("numbers", numbers), ("categories", categories)):
        if parts:
            events.note(
                f"{kind} from features.preprocessing_fn: {listing(dict.fromkeys(part.feature for part in parts))}"
            )
    return dataclasses.replace(fitted, numbers=numbers, categories=stacked(categories))
