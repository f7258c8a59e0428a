"""The rows a second that each way of feeding a model gives from a run's training files, with no model behind it."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from rowmill import pipeline
from rowmill.components.feeding.blocks import input_fn
from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.pipeline.store.lookup import find_run
from rowmill.pipeline.store.root import Store

BATCH_SIZE = 4096
PASSES = 3
DEFAULTS = {"float": tf.constant(0.0), "int64": tf.constant(0, tf.int64), "bytes": tf.constant("")}


def trainer(run: pipeline.Run) -> tf.data.Dataset:
    return input_fn(BlocksMetadata.load(run.paths["blocks"]), BATCH_SIZE, cache=run.setting("train.cache"))


def dataset(run: pipeline.Run) -> tf.data.Dataset:
    return pipeline.dataset(run, batch_size=BATCH_SIZE)


def raw_columns(run: pipeline.Run) -> tf.data.Dataset:
    return pipeline.dataset(run.paths["examples"], batch_size=BATCH_SIZE)


def parse_example(run: pipeline.Run) -> tf.data.Dataset:
    """What TensorFlow's guide to tf.data would have one write for uncompressed records of single values."""
    table = ExamplesMetadata.load(run.paths["examples"])
    parsers = {}
    for feature in table.features:
        default = DEFAULTS[feature.kind]
        parsers[feature.name] = tf.io.FixedLenFeature([], default.dtype, default)
    records = tf.data.TFRecordDataset(table.splits["train"].paths(run.paths["examples"]))
    batches = records.shuffle(10_000).batch(BATCH_SIZE)
    parsed = batches.map(lambda batch: tf.io.parse_example(batch, parsers), num_parallel_calls=tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE)


WAYS = {way.__name__: way for way in (trainer, dataset, raw_columns, parse_example)}


def row_counter(batches: tf.data.Dataset) -> Callable[[], Any]:
    """A traced function that makes one pass."""
    count = tf.function(lambda: batches.reduce(0, lambda rows, batch: rows + tf.shape(tf.nest.flatten(batch)[0])[0]))
    return count.get_concrete_function()


def measure_rates(run: pipeline.Run, names: list[str]) -> dict[str, dict[str, float]]:
    """For each way, the medians of its passes. The ways take turns, so that a busy machine slows them alike."""
    counters = {name: row_counter(WAYS[name](run)) for name in names}
    rates: dict[str, dict[str, list[float]]] = {name: {"a second": [], "a CPU second": []} for name in names}
    for _ in range(PASSES):
        for name, count in counters.items():
            began = time.perf_counter()
            cpu_began = time.process_time()
            rows = int(count())
            rates[name]["a second"].append(rows / (time.perf_counter() - began))
            rates[name]["a CPU second"].append(rows / (time.process_time() - cpu_began))
    return {name: {unit: statistics.median(passes) for unit, passes in rates[name].items()} for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run that got as far as Transform")
    parser.add_argument("--root")
    parser.add_argument("--only", nargs="+", choices=list(WAYS), default=list(WAYS))
    arguments = parser.parse_args()
    print(json.dumps(measure_rates(find_run(arguments.run, Store(arguments.root)), arguments.only), indent=1))


if __name__ == "__main__":
    main()
