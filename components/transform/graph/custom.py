"""Runs a user's own `preprocessing_fn`, and works out which model inputs its outputs become."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...executors.user_code import UserFunction
from ...formats.preprocessing import (
    JSON_LIST,
    CategoricalInput,
    NumericInput,
    Preprocessing,
    TokenBag,
    assign_embedding_rows,
)
from ...preprocessing import lists
from ...preprocessing.transform_graph import LABEL, target_names, to_dense
from ...system import events
from ...system.errors import ConfigError, DataError
from ...system.private.tft_parts import pass_on_range
from ...system.wording import format_list
from ..fitting.vocabularies import fit_custom
from ..options import TransformOptions
from .builtin import encode_targets


def preprocess(function: UserFunction, fitted: Preprocessing, raw: Mapping[str, Any]) -> dict[str, Any]:
    """The function's outputs, and Rowmill's own label. Outputs computed from the label are left out.

    Tokens stay sparse, and all else is made dense.
    """
    loaded, given = function.load(), {feature.name: raw[feature.name] for feature in fitted.features}
    targets = [raw[feature.name] for feature in fitted.features[len(fitted.inputs) :]]
    try:
        outputs = dict(loaded(given))
    except Exception as error:
        raise function.as_config_error(error) from None
    kept = {}
    for name, tensor in outputs.items():
        if any(_depends_on(tensor, target) for target in targets):
            continue
        if _holds_tokens(tensor, fitted, raw):
            kept[name] = _tokens(tensor)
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


def _holds_tokens(tensor: Any, fitted: Preprocessing, raw: Mapping[str, Any]) -> bool:
    """A sparse output that only marks the rows with a gap does not. Its indices do not depend on any text."""
    if not isinstance(tensor, tf.SparseTensor):
        return isinstance(tensor, tf.RaggedTensor)
    return any(
        _depends_on(tensor if one.is_list else tensor.indices, raw[one.name])
        for one in fitted.inputs
        if one.slot_kind == "bytes"
    )


def _tokens(tensor: Any) -> Any:
    """Each row's integers or hashed texts as a sparse matrix, or the summaries of its floats with 0 for missing."""
    items = lists.to_ragged(tensor if isinstance(tensor, tf.SparseTensor) else tensor.to_sparse())
    if items.dtype.is_floating:
        summaries = lists.list_numbers(items, dataclasses.replace(JSON_LIST, has_numbers=True))
        return tf.cast(tf.where(tf.math.is_nan(summaries), np.float64(0), summaries), tf.float32)
    if items.dtype == tf.string:
        return items.with_values(tf.strings.to_hash_bucket_fast(items.values, 2**53)).to_sparse()
    return items.with_values(tf.cast(items.values, tf.int64)).to_sparse()


def _densified(tensor: tf.SparseTensor, size: int) -> Any:
    """A missing number becomes 0, and a missing index -1, which is unknown."""
    filled = to_dense(tensor, size, tf.constant(-1 if tensor.dtype.is_integer else 0, tensor.dtype))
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
    """Integer outputs whose range tensorflow-transform knows are categories, and other dense ones numbers.

    Sparse ones are bags, which are yet to be fitted.
    """
    numbers, categories, bags = [], [], []
    for feature in sorted(schema.feature, key=lambda feature: feature.name):
        elements = range(tf.TensorShape([dimension.size for dimension in feature.shape.dim]).num_elements())
        if feature.name in target_names(fitted):
            continue
        if not feature.HasField("shape"):
            bags.append(TokenBag(feature.name, "sum", [], []))
        elif feature.int_domain.is_categorical:
            categories += [
                CategoricalInput(feature.name, "custom", feature.int_domain.max + 1, element=at) for at in elements
            ]
        else:
            numbers += [NumericInput(feature.name, at, "custom") for at in elements]
    for kind, parts in (("numbers", numbers), ("categories", categories), ("bags", bags)):
        if names := dict.fromkeys(part.feature for part in parts):
            events.note(f"{kind} from features.preprocessing_fn: {format_list(names)}")
    return fitted.model_copy(update={"numbers": numbers, "categories": assign_embedding_rows(categories), "bags": bags})


def fit_bags(fitted: Preprocessing, outputs: Sequence[Mapping[str, Any]], options: TransformOptions) -> list[TokenBag]:
    """From the graph's `outputs` for some batches of training rows."""
    bags = []
    for name in (bag.feature for bag in fitted.bags):
        if any(batch[name].dense_shape[0] != len(batch[LABEL]) for batch in outputs):
            raise ConfigError(
                f"features.preprocessing_fn: the output {name!r} does not have a row for each row. "
                "Fill a sparse input's gaps with tf.sparse.to_dense before splitting it."
            )
        bags.append(fit_custom(name, tf.concat([lists.to_ragged(batch[name]) for batch in outputs], 0), options))
        if not bags[-1].values:
            raise DataError(f"features.preprocessing_fn: hardly any token repeats in {name!r}. Leave that output out.")
    return bags
