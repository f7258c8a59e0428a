"""The whole Trainer step, as a plain function."""

import os
import shutil
import tempfile
import time
from typing import Any

import keras
import tensorflow as tf

from .. import events, files
from ..blocks import Blocks
from ..errors import counted
from ..preprocessing import Label
from ..transform_graph import TransformGraph
from .devices import choose_devices
from .fitting import fit
from .inputs import eval_fn, input_fn
from .models import Schedule, Shape, build_model, compile_model
from .options import ModelOptions, TrainOptions
from .scoring import Scores
from .serving import export

VERSION = 1
_EVAL_BATCH = 4096


def train(
    blocks_folder: str,
    graph_folder: str,
    model_folder: str,
    run_folder: str,
    shape_options: ModelOptions,
    options: TrainOptions,
) -> dict[str, Any]:
    """Trains, scores and exports a model. Returns what it also writes to `training.json`."""
    devices = choose_devices(options.device)
    if options.deterministic:
        tf.config.experimental.enable_op_determinism()
    blocks = Blocks.load(blocks_folder)
    with tf.device("/CPU:0"):
        graph = TransformGraph(graph_folder)
    fitted, schedule = graph.preprocessing, Schedule.of(blocks.splits["train"].rows, options)
    shape = Shape(*fitted.widths[:2], fitted.embedding_rows, fitted.label.task, fitted.label.outputs)
    scored = [name for name, split in blocks.splits.items() if name != "train" and split.rows]
    with tf.device("/CPU:0"):
        epoch = tf.Variable(0, dtype=tf.int64, trainable=False)
        batches = input_fn(blocks, schedule.batch_size, options.seed, epoch, options.steps, options.cache)
        held_out = {name: eval_fn(blocks, name, _EVAL_BATCH, options.cache) for name in scored}
    keras.utils.set_random_seed(options.seed)
    precision = (
        {"GPU": "mixed_float16", "CPU": "mixed_bfloat16"}[devices.kind] if options.mixed_precision else "float32"
    )
    xla = (
        devices.kind == "GPU" and not devices.strategy and not options.deterministic
        if options.xla is None
        else options.xla
    )
    with devices.scope():
        model = build_model(shape, shape_options, precision)
        # A mirrored step cannot run inside the loop that joins several steps into one call.
        compile_model(model, shape.task, options, schedule, xla, 1 if devices.strategy else 64)
        devices.prepare(model, batches)
        events.note(
            f"Training a model of {model.count_params():,} weights ({shape_options.type}) on {devices.description}: "
            f"{counted(schedule.rows, 'row')}, "
            f"{counted(schedule.steps_per_epoch, 'step')} an epoch in batches of {schedule.batch_size:,}."
        )
        history = fit(model, batches, held_out.get("eval"), schedule, options.patience, epoch.assign)
    if history.best_epoch < len(history.epochs):
        events.note(f"Kept the weights of epoch {history.best_epoch}, which had the best eval loss.")
    with tf.device("/CPU:0"):  # What is scored and served is float32, and tied to no device.
        served = build_model(shape, shape_options)
        served.set_weights(model.get_weights())
        metrics = {name: _score(served, dataset, fitted.label) for name, dataset in held_out.items()}
        epoch.assign(0)
        input_rate = _input_rate(batches)
        export(served, graph, os.path.join(model_folder, "Format-Serving"))
    _save_keras(model, os.path.join(model_folder, "model.keras"))
    report = {
        "metrics": metrics,
        "task": shape.task,
        "device": devices.description,
        "precision": precision,
        "xla": xla,
        "batch_size": schedule.batch_size,
        "steps": int(keras.ops.convert_to_numpy(model.optimizer.iterations)),
        "best_epoch": history.best_epoch,
        "rows_per_second": history.rows_per_second,
        "input_rows_per_second": input_rate,
        # The input runs beside the model, so it holds training back only if it is not clearly the faster.
        "bottleneck": "input" if input_rate < 1.25 * history.rows_per_second else "model",
        "epochs": history.epochs,
    }
    files.write_json(os.path.join(run_folder, "training.json"), VERSION, report)
    return report


def _score(model: keras.Model, dataset: tf.data.Dataset, label: Label) -> dict[str, float]:
    scores = Scores(label)
    predict = tf.function(
        lambda inputs: model(inputs, training=False), input_signature=dataset.element_spec[:1], autograph=False
    )
    for inputs, targets in dataset:
        scores.add(targets.numpy(), predict(inputs).numpy())
    return scores.metrics()


def _input_rate(batches: tf.data.Dataset) -> float:
    """The rows a second that the input gives with no model behind it, over a few hundred batches."""

    @tf.function(autograph=False)
    def count(iterator: Any) -> Any:
        def step(rows: Any, _: Any, left: Any) -> Any:
            batch = iterator.get_next_as_optional()
            size = tf.cond(batch.has_value(), lambda: tf.shape(batch.get_value()[1])[0], lambda: 0)
            return rows + size, batch.has_value(), left - 1

        return tf.while_loop(lambda _, more, left: more & (left > 0), step, (0, True, 500))[0]

    iterator = iter(batches)
    traced = count.get_concrete_function(iterator)
    traced(iterator)
    iterator = iter(batches)
    began = time.perf_counter()
    return int(traced(iterator)) / (time.perf_counter() - began)


def _save_keras(model: keras.Model, path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:  # Keras writes only to local files.
        model.save(local := os.path.join(folder, "model.keras"))
        with open(local, "rb") as source, files.writer(path) as target:
            shutil.copyfileobj(source, target)
