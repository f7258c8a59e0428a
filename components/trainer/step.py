"""The whole Trainer step, as a plain function."""

import itertools
import os
import tempfile
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..formats.blocks import BlocksMetadata
from ..formats.preprocessing import OPERATIONS_FILE, DecisionRule, Preprocessing
from ..formats.trainer_scores import TrainerScores
from ..formats.training import TrainingReport
from ..inference.graph_hash import hash_operations
from ..inference.keras_layers import layers_of
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..metrics.decisions import DecisionOptions
from ..preprocessing.transform_graph import SavedTransform
from ..storage import files
from ..system import events
from .export.saved_model import export
from .networks.final_layers import add_final_layers
from .options import ModelOptions, TrainOptions
from .post_training.duplicate_leakage import find_duplicate_leakage
from .post_training.final_model import PostTraining, fit_post_training
from .post_training.importance import ModelInspector
from .post_training.thresholds import why_target_missed
from .session import TrainingFolders, TrainingSession
from .training.held_out import HeldOutScores, KerasPredictor
from .training.inputs import eval_fn, inputs_and_targets, load_blocks, sample_matrix
from .training.objective import plain_loss

_COUNTED_VALUES, _SAMPLED_ROWS, _SAMPLED_VALUES = 1 << 20, 100_000, 2_000_000


def train(
    blocks_folder: str,
    graph_folder: str,
    model_folder: str,
    run_folder: str,
    shape_options: ModelOptions,
    options: TrainOptions,
    checkpoints: str | None = None,
    deciding: DecisionOptions = DecisionOptions(),
) -> TrainingReport:
    """Trains, scores and exports a model. Returns what it also writes to `training.json`."""
    blocks = load_blocks(blocks_folder)
    session = TrainingSession(blocks, Preprocessing.load(graph_folder), shape_options, options, deciding)
    history = session.run(TrainingFolders(checkpoints, os.path.join(run_folder, "tensorboard")))
    if history.best_epoch < len(history.epochs):
        events.note(
            f"Kept the weights of epoch {history.best_epoch}, as the eval {options.monitor} was worse after it."
        )
    finish, plain = fit_post_training(session), session.plain_network()
    fitted, parts = session.fitted.with_labels(finish.labels), (finish.labels, finish.blends, finish.forest)
    with tf.device("/CPU:0"):
        served = add_final_layers(plain, *parts)
        is_same = served is session.network.model and not session.design.folds
        asker = session.asker if is_same else KerasPredictor(served, options.eval_batch_size)
        has_last_weights = history.best_epoch == len(history.epochs) and not history.was_interrupted
        leakage = _leakage(session, asker, fitted)
        scored = _score(session, asker, finish, is_same and has_last_weights, leakage, model_folder)
        insights, sample = ModelInspector.of(served, asker, fitted), _shuffled_sample(blocks, "train")[0]
        importance, errors = dict[str, float](), dict[str, float]()
        for split in list(session.held_out)[:1]:
            importance, errors = insights.importance(session.assessor, *_shuffled_sample(blocks, split))
        profiles, explanation = insights.profiles(sample, list(importance)), insights.explanation(sample)
        session.epoch.assign(0)
        input_rate = _input_rate(session.batches)
        graph = SavedTransform(graph_folder)
        export(served, asker.function, graph, fitted, os.path.join(model_folder, SAVED_MODEL_FOLDER))
    if explanation:
        explanation.save(os.path.join(model_folder, SAVED_MODEL_FOLDER, "assets.extra"))
    _save_beside(served, graph, model_folder)
    with session.devices.scope():
        stored = served if plain is session.network else add_final_layers(session.network, *parts)
        stored.compile(
            session.network.trained.optimizer, None if fitted.further_labels else plain_loss(fitted.label, options)
        )
    _save_keras(stored, os.path.join(model_folder, "model.keras"))
    report = TrainingReport(
        metrics={name: own.metrics for name, own in scored.items()},
        baseline={name: own.baseline for name, own in scored.items()},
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
        importance_errors=errors,
        profiles=profiles,
        folds=session.design.folds,
        trees=len(finish.forest.splits) if finish.forest else 0,
    )
    if (label := fitted.label).task == "binary" and not fitted.further_labels:
        report.positive, report.positive_share = label.class_names[label.positive], label.shares[label.positive]
        report.threshold = (label.decision or DecisionRule()).threshold
    report.save(run_folder)
    return report


def _score(
    session: TrainingSession,
    asker: KerasPredictor,
    finish: PostTraining,
    is_as_validated: bool,
    leakage: str,
    folder: str,
) -> dict[str, HeldOutScores]:
    """Also stores what the Evaluator is to hold the exported model to."""
    assessor, blocks, options = session.assessor, session.blocks, session.options
    known = {"eval": session.validated} if session.validated and is_as_validated and not finish.answers else {}
    # With no held-out rows, the exported model is held to its answers on the training rows.
    scorable = session.held_out or {"train": eval_fn(blocks, "train", options.eval_batch_size, options.cache)}
    scored = {
        name: known.get(name) or assessor.score(asker.answers(own), finish.labels) for name, own in scorable.items()
    }
    learned_from_eval = bool(session.design.folds and blocks.rows_in("eval"))
    checksums = {name: own.checksums for name, own in scored.items()}
    TrainerScores(
        splits=checksums,
        learned_from_eval=learned_from_eval,
        own_metrics=assessor.replaced,
        directions=assessor.directions,
        leakage=leakage,
        missed_aim=why_target_missed(finish.labels, session.deciding, finish.answers),
    ).save(folder)
    folded = {"eval": assessor.score([finish.answers], finish.labels)} if finish.answers and learned_from_eval else {}
    return folded | {name: scored[name] for name in session.held_out}


def _leakage(session: TrainingSession, asker: KerasPredictor, fitted: Preprocessing) -> str:
    """How copies of training rows flatter the score of a split that was drawn at random, if they do.

    In any other split, such as the user's own or a later period, new rows will have such copies too. That is a warning.
    """
    if not session.held_out:
        return ""
    blocks, size = session.blocks, -(-_COUNTED_VALUES // sum(session.blocks.widths))
    names = [name for name in ("train", "eval") if blocks.rows_in(name) and name not in session.held_out]
    learned = itertools.chain.from_iterable(eval_fn(blocks, name, size, False).as_numpy_iterator() for name in names)
    split, batches = list(session.held_out.items())[-1]
    finding = find_duplicate_leakage(split, blocks.rows_in(split), batches.as_numpy_iterator(), learned, asker, fitted)
    if split in blocks.random_splits:
        return finding
    if finding:
        events.warn(finding)
    return ""


def _shuffled_sample(blocks: BlocksMetadata, split: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    matrix = sample_matrix(blocks, split, min(_SAMPLED_ROWS, max(_SAMPLED_VALUES // sum(blocks.widths), 256))).numpy()
    return inputs_and_targets(matrix[np.random.RandomState(0).permutation(len(matrix))], blocks)


def _save_beside(served: keras.Model, graph: SavedTransform, model_folder: str) -> None:
    # It stands for the SavedModel in the artifact's content hash: the same weights may be exported in another way.
    exported = hash_operations(os.path.join(model_folder, SAVED_MODEL_FOLDER), graph.loaded_from)
    files.write(os.path.join(model_folder, "export.sha256"), f"{exported}\n".encode())
    layers, tensors = layers_of(served)
    layers.save_with(tensors, model_folder)
    files.copy(os.path.join(graph.loaded_from, OPERATIONS_FILE), os.path.join(model_folder, OPERATIONS_FILE))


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
