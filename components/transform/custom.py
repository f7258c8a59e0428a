"""Runs a user's own `preprocessing_fn`, and works out which model inputs its outputs become."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..executors.user_code import UserFunction
from ..formats.preprocessing import Category, Number, Preprocessing, stacked
from ..models.transform_graph import dense, target_names
from ..system import events
from ..system.errors import ConfigError
from ..system.private.tft_parts import pass_on_range
from ..system.wording import listing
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
        is_tensor = isinstance(tensor, tf.Tensor | tf.SparseTensor)
        if not (is_tensor and (tensor.dtype.is_floating or tensor.dtype.is_integer)):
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
    filled = dense(tensor, size, tf.constant(-1 if tensor.dtype.is_integer else 0, tensor.dtype))
    pass_on_range(tensor.values, filled)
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
        if names := dict.fromkeys(part.feature for part in parts):
            events.note(f"{kind} from features.preprocessing_fn: {listing(names)}")
    return fitted.model_copy(update={"numbers": numbers, "categories": stacked(categories)})
