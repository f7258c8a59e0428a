"""The whole Trainer step, as a plain function."""

import os
import tempfile
import time
from typing import Any

import keras
import tensorflow as tf

from ..formats.blocks import Blocks
from ..formats.preprocessing import OPERATIONS_FILE, Preprocessing
from ..formats.trainer_scores import TrainerScores
from ..formats.training import Training
from ..models.layers import layers_of
from ..models.operations import hash_operations
from ..models.signatures import SERVED
from ..models.transform_graph import TransformGraph
from ..system import events, files
from .held_out import Assessor
from .inputs import eval_fn
from .objective import plain_loss
from .options import ModelOptions, TrainOptions
from .repeats import why_flattered
from .saved_model import export
from .session import Places, TrainingSession

_COUNTED_VALUES = 1 << 20


def train(
    blocks_folder: str,
    graph_folder: str,
    model_folder: str,
    run_folder: str,
    shape_options: ModelOptions,
    options: TrainOptions,
    checkpoints: str | None = None,
) -> Training:
    """Trains, scores and exports a model. Returns what it also writes to `training.json`."""
    blocks = Blocks.load(blocks_folder)
    session = TrainingSession(blocks, fitted := Preprocessing.load(graph_folder), shape_options, options)
    history = session.run(Places(checkpoints, os.path.join(run_folder, "tensorboard")))
    if history.best_epoch < len(history.epochs):
        events.note(f"Kept the weights of epoch {history.best_epoch}, as the eval loss was higher after it.")
    served, optimizer = session.plain_model(), session.network.trained.optimizer
    with tf.device("/CPU:0"):
        is_same = served is session.network.model
        assessor = session.assessor if is_same else Assessor(served, blocks, fitted, options)
        has_last_weights = history.best_epoch == len(history.epochs) and not history.was_interrupted
        known = {"eval": assessor.validated} if assessor.validated and has_last_weights else {}
        scored = {name: known.get(name) or assessor.score(name) for name in assessor.held_out}
        for name in set(assessor.scorable) - set(scored):
            assessor.score(name)
        TrainerScores(splits={name: assessor.checksums(name) for name in assessor.scorable}).save(model_folder)
        for split, batches in list(assessor.held_out.items())[-1:]:
            sides = (
                batches.as_numpy_iterator(),
                eval_fn(blocks, "train", -(-_COUNTED_VALUES // sum(blocks.widths)), False).as_numpy_iterator(),
            )
            if warning := why_flattered(split, blocks.splits[split].rows, *sides, assessor.outputs, fitted):
                events.warn(warning)
        importance = assessor.importance()
        session.epoch.assign(0)
        input_rate = _input_rate(session.batches)
        export(served, TransformGraph(graph_folder), os.path.join(model_folder, SERVED))
    # It stands for the SavedModel in the artifact's content hash: the same weights may be exported in another way.
    exported = hash_operations(os.path.join(model_folder, SERVED), graph_folder)
    files.write(os.path.join(model_folder, "export.sha256"), f"{exported}\n".encode())
    layers, tensors = layers_of(served)
    layers.save_with(tensors, model_folder)
    if files.exists(operations := os.path.join(graph_folder, OPERATIONS_FILE)):  # Not in a graph from 0d98ac1.
        files.copy(operations, os.path.join(model_folder, OPERATIONS_FILE))
    with session.devices.scope():
        loss = None if fitted.further_labels else plain_loss(fitted.label, options)
        session.network.model.compile(optimizer, loss)
    _save_keras(session.network.model, os.path.join(model_folder, "model.keras"))
    metrics = {name: own for name, (own, _, _) in scored.items()}
    baseline = {name: own for name, (_, own, _) in scored.items()}
    report = Training(
        metrics=metrics,
        baseline=baseline,
        task=fitted.label.task,
        model=shape_options.kind,
        device=session.devices.description,
        precision=session.precision,
        xla=session.xla,
        batch_size=session.design.batch_size,
        steps=session.design.steps_after(len(history.epochs)),
        best_epoch=history.best_epoch,
        ended_by_user=history.was_interrupted,
        rows_per_second=history.rows_per_second,
        input_rows_per_second=input_rate,
        # The input runs beside the model, so it holds training back only if it is not clearly the faster.
        bottleneck="input" if input_rate < 1.25 * history.rows_per_second else "model",
        epochs=history.epochs,
        importance=importance,
    )
    report.save(run_folder)
    return report


def _input_rate(batches: tf.data.Dataset) -> float:
    """The rows a second that the input gives with no model behind it, over some hundred batches."""

    @tf.function(autograph=False)
    def count(iterator: Any, most: Any) -> Any:
        def step(rows: Any, _: Any, left: Any) -> Any:
            batch = iterator.get_next_as_optional()
            size = tf.cond(batch.has_value(), lambda: tf.shape(batch.get_value()[1])[0], lambda: 0)
            return rows + size, batch.has_value(), left - 1

        return tf.while_loop(lambda _, more, left: more & (left > 0), step, (0, True, most))[0]

    count(iter(batches), tf.constant(1))  # It traces.
    iterator = iter(batches)
    began = time.perf_counter()
    return int(count(iterator, tf.constant(200))) / (time.perf_counter() - began)


def _save_keras(model: keras.Model, path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:  # Keras writes only to local files.
        model.save(local := os.path.join(folder, "model.keras"))
        files.copy(local, path)
