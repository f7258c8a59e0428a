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
    """The function's outputs, with Rowmill's own labels and weight in place of any that are computed from those.

    Tokens stay sparse. All other outputs become dense float32 or int64.
    """
    preprocessing_fn = function.load()
    features = {feature.name: raw[feature.name] for feature in fitted.features}
    targets = [raw[feature.name] for feature in fitted.features[len(fitted.inputs) :]]
    try:
        outputs = dict(preprocessing_fn(features))
    except Exception as error:
        raise function.as_config_error(error) from None
    inputs = {}
    for name, tensor in outputs.items():
        if any(_depends_on(tensor, target) for target in targets):
            continue
        if _holds_tokens(tensor, fitted, raw):
            inputs[name] = _as_tokens(tensor)
        elif isinstance(tensor, tf.Tensor | tf.SparseTensor) and (tensor.dtype.is_floating or tensor.dtype.is_integer):
            inputs[name] = _as_dense(tensor, fitted, raw)
        else:
            raise ConfigError(
                f"{function.key}: the output {name!r} is no tensor of numbers. Turn text into indexes with "
                "tft.compute_and_apply_vocabulary, or leave it out."
            )
    if not inputs:
        raise ConfigError(f"{function.key} returns nothing besides the label. Return a dict of tensors.")
    return inputs | encode_targets(fitted, raw)


def _holds_tokens(tensor: Any, fitted: Preprocessing, raw: Mapping[str, Any]) -> bool:
    """Whether an output has a varying number of values in a row: it is ragged, or comes from a list or split text.

    An output that is sparse only because some rows lack a value has indices that do not depend on any text.
    """
    if not isinstance(tensor, tf.SparseTensor):
        return isinstance(tensor, tf.RaggedTensor)
    for feature in fitted.inputs:
        if feature.is_list and _depends_on(tensor, raw[feature.name]):
            return True
        if feature.slot_kind == "bytes" and _depends_on(tensor.indices, raw[feature.name]):
            return True
    return False


def _as_tokens(tensor: Any) -> Any:
    """Each row's integers or hashed texts as a sparse matrix, or the summaries of its floats with 0 for missing."""
    if not isinstance(tensor, tf.SparseTensor):
        tensor = tensor.to_sparse()
    items = lists.to_ragged(tensor)
    if items.dtype.is_floating:
        summaries = lists.list_numbers(items, dataclasses.replace(JSON_LIST, has_numbers=True))
        return tf.cast(tf.where(tf.math.is_nan(summaries), np.float64(0), summaries), tf.float32)
    if items.dtype == tf.string:
        return items.with_values(tf.strings.to_hash_bucket_fast(items.values, 2**53)).to_sparse()
    return items.with_values(tf.cast(items.values, tf.int64)).to_sparse()


def _as_dense(tensor: Any, fitted: Preprocessing, raw: Mapping[str, Any]) -> Any:
    """A numeric output as dense float32 or int64. A missing number becomes 0, and a missing index -1 (unknown)."""
    if isinstance(tensor, tf.SparseTensor):
        source_sizes = [feature.size for feature in fitted.inputs if _depends_on(tensor, raw[feature.name])]
        missing = -1 if tensor.dtype.is_integer else 0
        dense = to_dense(tensor, max(source_sizes, default=1), tf.constant(missing, tensor.dtype))
        pass_on_range(tensor.values, dense)
        tensor = dense
    if tensor.dtype in (tf.float32, tf.int64):
        return tensor
    return tf.cast(tensor, tf.float32)


def _depends_on(output: Any, source: Any) -> bool:
    """Whether the graph computes any part of `output` from the values of the tensor `source`."""
    if isinstance(source, tf.SparseTensor):
        source = source.values
    tensors = tf.nest.flatten(output, expand_composites=True)
    waiting = [tensor.op for tensor in tensors if tf.is_symbolic_tensor(tensor)]
    seen = set(waiting)
    while waiting:
        operation = waiting.pop()
        if operation is source.op:
            return True
        upstream = {tensor.op for tensor in operation.inputs} - seen
        seen |= upstream
        waiting += upstream
    return False


def with_outputs(fitted: Preprocessing, schema: Any) -> Preprocessing:
    """Adds the model inputs that the graph's output `schema` describes, in the order of their names.

    Integer outputs whose range tensorflow-transform knows are categories, and other dense outputs are numbers. Sparse
    outputs are bags, which `fit_bags` fills in later.
    """
    numbers = []
    categories = []
    bags = []
    for feature in sorted(schema.feature, key=lambda feature: feature.name):
        name = feature.name
        if name in target_names(fitted):
            continue
        elements = range(tf.TensorShape([dimension.size for dimension in feature.shape.dim]).num_elements())
        if not feature.HasField("shape"):
            bags.append(TokenBag(name, "sum", [], []))
        elif feature.int_domain.is_categorical:
            size = feature.int_domain.max + 1
            categories += [CategoricalInput(name, "custom", size, element=element) for element in elements]
        else:
            numbers += [NumericInput(name, element, "custom") for element in elements]
    for kind, inputs in (("numbers", numbers), ("categories", categories), ("bags", bags)):
        if inputs:
            names = dict.fromkeys(model_input.feature for model_input in inputs)
            events.note(f"{kind} from features.preprocessing_fn: {format_list(names)}")
    return fitted.model_copy(update={"numbers": numbers, "categories": assign_embedding_rows(categories), "bags": bags})


def fit_bags(fitted: Preprocessing, outputs: Sequence[Mapping[str, Any]], options: TransformOptions) -> list[TokenBag]:
    """Fits the vocabulary of each bag in `fitted` on the graph's `outputs` for some batches of training rows."""
    bags = []
    for unfitted in fitted.bags:
        name = unfitted.feature
        if any(batch[name].dense_shape[0] != len(batch[LABEL]) for batch in outputs):
            raise ConfigError(
                f"features.preprocessing_fn: the output {name!r} does not have a row for each row. "
                "Fill a sparse input's gaps with tf.sparse.to_dense before splitting it."
            )
        bag = fit_custom(name, tf.concat([lists.to_ragged(batch[name]) for batch in outputs], 0), options)
        if not bag.values:
            raise DataError(f"features.preprocessing_fn: hardly any token repeats in {name!r}. Leave that output out.")
        bags.append(bag)
    return bags
