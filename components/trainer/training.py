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
from ..metric_names import is_lower_better
from ..network import Layers
from ..preprocessing import OPERATIONS_FILE, Label, Preprocessing
from ..transform_graph import TransformGraph
from .assessment import Assessor
from .learning import Learning, Places
from .objective import plain_loss
from .options import ModelOptions, TrainOptions
from .serving import export

VERSION = 1


def train(
    blocks_folder: str,
    graph_folder: str,
    model_folder: str,
    run_folder: str,
    shape_options: ModelOptions,
    options: TrainOptions,
    checkpoints: str | None = None,
) -> dict[str, Any]:
    """Trains, scores and exports a model. Returns what it also writes to `training.json`."""
    blocks = Blocks.load(blocks_folder)
    learning = Learning(blocks, fitted := Preprocessing.load(graph_folder), shape_options, options)
    history = learning.run(Places(checkpoints, os.path.join(run_folder, "tensorboard")))
    if history.best_epoch < len(history.epochs):
        events.note(f"Kept the weights of epoch {history.best_epoch}, as the eval loss was higher after it.")
    served, optimizer = learning.plain_model(), learning.network.trained.optimizer
    with tf.device("/CPU:0"):
        is_same = served is learning.network.model
        assessor = learning.assessor if is_same else Assessor(served, blocks, fitted, options)
        scored = {name: assessor.score(name) for name in assessor.held_out}
        importance = assessor.importance()
        learning.epoch.assign(0)
        input_rate = _input_rate(learning.batches)
        export(served, TransformGraph(graph_folder), os.path.join(model_folder, "Format-Serving"))
    Layers.of(served).save(model_folder)
    if files.exists(operations := os.path.join(graph_folder, OPERATIONS_FILE)):
        files.write(os.path.join(model_folder, OPERATIONS_FILE), files.read(operations))
    with learning.devices.scope():
        loss = None if fitted.further_labels else plain_loss(fitted.label, options)
        learning.network.model.compile(optimizer, loss)
    _save_keras(learning.network.model, os.path.join(model_folder, "model.keras"))
    metrics, baseline = ({name: found[side] for name, found in scored.items()} for side in (0, 1))
    _warn_if_trivial(fitted.labels, metrics, baseline)
    report = {
        "metrics": metrics,
        "baseline": baseline,
        "task": fitted.label.task,
        "model": shape_options.kind,
        "device": learning.devices.description,
        "precision": learning.precision,
        "xla": learning.xla,
        "batch_size": learning.design.batch_size,
        "steps": learning.design.steps_after(len(history.epochs)),
        "best_epoch": history.best_epoch,
        "ended_by_user": history.was_interrupted,
        "rows_per_second": history.rows_per_second,
        "input_rows_per_second": input_rate,
        # The input runs beside the model, so it holds training back only if it is not clearly the faster.
        "bottleneck": "input" if input_rate < 1.25 * history.rows_per_second else "model",
        "epochs": history.epochs,
        "importance": importance,
    }
    files.write_json(os.path.join(run_folder, "training.json"), VERSION, report)
    return report


def _warn_if_trivial(labels: list[Label], metrics: dict[str, Any], baseline: dict[str, Any]) -> None:
    for split in list(metrics)[-1:]:
        for label in labels:
            suffix = f"/{label.feature.name}" if labels[1:] else ""
            name = ("accuracy" if label.classes else "rmse") + suffix
            ours, trivial = metrics[split][name], baseline[split][name]
            if (ours < trivial) if is_lower_better(name) else (ours > trivial):
                continue
            guess = "commonest class" if label.classes else "mean"
            auc = f", with an AUC of {found:.4g}" if (found := metrics[split].get("auc" + suffix)) else ""
            events.warn(
                f"The model does not beat always answering the {guess}: its {split} {name} is {ours:.4g} "
                f"against {trivial:.4g}{auc}. Check the label and the columns, or train for longer."
            )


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
