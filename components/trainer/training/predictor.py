"""Calls a Keras model on any number of rows, through a graph that is traced once."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ...feeding.blocks import Batch
from ..networks.final_layers import count_trees
from ..thresholds import TargetsAndOutputs

_CACHED_TREE_ROWS = 128_000  # Trees times rows whose comparisons stay in the processor's cache.


class KerasPredictor:
    """Calls the model through `function`, a `tf.function`, on `batch_size` rows at a time."""

    def __init__(self, model: keras.Model, batch_size: int) -> None:
        specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in model.input.items()}
        trees = count_trees(model)

        def predict(inputs: dict[str, Any]) -> Any:
            if trees:
                return _predict_in_batches(model, inputs, max(1, _CACHED_TREE_ROWS // trees))
            return model(inputs, training=False)

        self.function = tf.function(predict, input_signature=[specs], autograph=False)
        self._batch_size = batch_size

    def __call__(self, inputs: dict[str, Any]) -> np.ndarray:
        """The outputs for all the rows of `inputs`. If the model has several, they lie side by side."""
        row_count = len(next(iter(inputs.values())))
        outputs = []
        for start in range(0, row_count, self._batch_size):
            batch = {name: matrix[start : start + self._batch_size] for name, matrix in inputs.items()}
            outputs.append(np.concatenate(keras.tree.flatten(self.function(batch)), axis=-1))
        return np.concatenate(outputs)

    def predict_chunks(self, chunks: Iterable[Batch]) -> Iterator[TargetsAndOutputs]:
        """Each chunk's targets and outputs."""
        return ((targets, self(inputs)) for inputs, targets in chunks)


def _predict_in_batches(model: keras.Model, inputs: dict[str, Any], batch_size: int) -> Any:
    row_count = tf.shape(next(iter(inputs.values())))[0]
    batch_count = tf.maximum(1, (row_count + batch_size - 1) // batch_size)

    def step(index: Any, outputs: Any) -> tuple[Any, Any]:
        batch = {name: matrix[index * batch_size : (index + 1) * batch_size] for name, matrix in inputs.items()}
        return index + 1, outputs.write(index, model(batch, training=False))

    outputs = tf.TensorArray(tf.float32, batch_count, infer_shape=False, element_shape=[None, model.output.shape[1]])
    _, outputs = tf.while_loop(lambda index, _: index < batch_count, step, (0, outputs), parallel_iterations=2)
    return outputs.concat()
