"""How fast the Trainer's input is, alone and under a model: `python -m benchmarks.feeding EXAMPLES BLOCKS`."""

import glob
import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf

from rowmill.components.formats.blocks import Blocks
from rowmill.components.formats.preprocessing import Label
from rowmill.components.records.features import Feature
from rowmill.components.system import events
from rowmill.components.trainer.design import Shape, choose_design
from rowmill.components.trainer.fit_loop import compile_model, fit
from rowmill.components.trainer.inputs import input_fn
from rowmill.components.trainer.networks import build_network
from rowmill.components.trainer.objective import losses
from rowmill.components.trainer.options import ModelOptions, TrainOptions

BATCH = 4096


def rows_per_second(batches: tf.data.Dataset) -> float:
    count = tf.function(
        lambda: batches.reduce(0, lambda rows, batch: rows + tf.shape(batch[1])[0])
    ).get_concrete_function()
    rates = []
    for _ in range(3):
        began = time.perf_counter()
        rates.append(int(count()) / (time.perf_counter() - began))
    return statistics.median(rates)


def per_record(examples: str, numbers: int) -> tf.data.Dataset:
    spec = {f"f{at}": tf.io.FixedLenFeature([], tf.float32) for at in range(numbers)}
    spec["label"] = tf.io.FixedLenFeature([], tf.int64)
    records = tf.data.TFRecordDataset(glob.glob(f"{examples}/Split-train/*")).take(100_000)
    return (
        records.map(lambda record: tf.io.parse_single_example(record, spec))
        .batch(BATCH)
        .map(lambda rows: (rows, rows["label"]))
    )


def fit_rate(blocks: Blocks, shape_options: ModelOptions, data: Any) -> float:
    """The median of three epochs, after one that traces the step."""
    options, rates = TrainOptions(epochs=4, batch_size=BATCH), []
    shape = Shape(blocks.widths[0], 0, 0, [Label(Feature("label", "integer"), "binary", [0, 1])])
    design = choose_design(blocks.splits["train"].rows, shape, shape_options, options)
    model = build_network(shape, shape_options, design).trained
    compile_model(model, losses(shape.labels, False, options), design, options, xla=False)
    with events.listening(
        lambda event: rates.append(event.rows_per_second) if isinstance(event, events.Epoch) else None
    ):
        fit(model, data, design, options)
    return statistics.median(rates[1:])


def main(examples: str, folder: str) -> None:
    blocks = Blocks.load(folder)
    ours = input_fn(blocks, BATCH, cache=False)
    rates = {"input_fn": rows_per_second(ours), "per_record": rows_per_second(per_record(examples, blocks.widths[0]))}
    numbers, labels = map(np.concatenate, zip(*((inputs["numbers"], label) for inputs, label in ours), strict=True))
    for name, model in (("64x64", ModelOptions(hidden=[64, 64])), ("default", ModelOptions())):
        rates[f"fit_input_fn_{name}"] = fit_rate(blocks, model, ours)
        rates[f"fit_arrays_{name}"] = fit_rate(blocks, model, ({"numbers": numbers}, labels))
    print(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
