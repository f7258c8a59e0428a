"""The rows a second that the Trainer's input gives with no model behind it: `python -m benchmarks.feeding BLOCKS`."""

import statistics
import sys
import time

import tensorflow as tf

from rowmill.components.feeding.blocks import input_fn
from rowmill.components.formats.blocks import BlocksMetadata


def rows_per_second(batches: tf.data.Dataset) -> float:
    """The median of three epochs."""
    traced = tf.function(lambda: batches.reduce(0, lambda rows, batch: rows + tf.shape(batch[1])[0]))
    count, rates = traced.get_concrete_function(), []
    for _ in range(3):
        began = time.perf_counter()
        rates.append(int(count()) / (time.perf_counter() - began))
    return statistics.median(rates)


if __name__ == "__main__":
    print(rows_per_second(input_fn(BlocksMetadata.load(sys.argv[1]), 4096, cache=False)))
