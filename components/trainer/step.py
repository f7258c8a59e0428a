"""The whole Trainer step, as a plain function."""

import math
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..feeding.blocks import eval_fn, inputs_and_targets, load_blocks, sample_matrix
from ..formats.blocks import BlocksMetadata
from ..formats.preprocessing import OPERATIONS_FILE, Preprocessing
from ..formats.trainer_scores import TrainerScores
from ..formats.training import TrainingReport
from ..inference.graph_hash import hash_operations
from ..inference.keras_layers import layers_of
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..metrics.decisions import DecisionOptions, threshold_of
from ..preprocessing.transform_graph import SavedTransform
from ..storage import files
from ..system import events
from .export.saved_model import export
from .forecast import TrainingForecast, forecast_training
from .options import ModelOptions, TrainOptions
from .post_training.duplicate_leakage import Batch, find_duplicate_leakage
from .post_training.final_model import PostTraining, fit_post_training
from .post_training.importance import ModelInspector
from .post_training.quantiles import check_quantiles
from .session import TrainingSession
from .thresholds import why_target_missed
from .training.fit_loop import FitHistory
from .training.held_out import HeldOutScores, KerasPredictor
from .training.objective import plain_loss

__all__ = ["TrainingForecast", "forecast_training", "train"]

_BATCH_VALUES = 1 << 20  # In one batch of the rows that the baseline is scored on, or that are searched for duplicates.
# The samples that the model is inspected on are held in memory. Wide rows make them smaller, down to the minimum.
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_VALUES = 2_000_000
_MIN_SAMPLE_ROWS = 256
_MAX_COMPARED_ROWS = 20_000  # Of the held-out rows whose duplicates are looked for.
_TIMED_BATCHES = 200  # The input's speed is measured over so many.
# The input runs beside the model, so it holds training back unless it is clearly the faster, by this factor.
_INPUT_SPEED_MARGIN = 1.25


def train(
    blocks_folder: str,
    graph_folder: str,
    model_folder: str,
    run_folder: str,
    model_options: ModelOptions,
    options: TrainOptions,
    checkpoints: str | None = None,
    decision_options: DecisionOptions = DecisionOptions(),
) -> TrainingReport:
    """Trains, scores and exports a model. Returns what it also writes to `training.json` in `run_folder`.

    The first two folders are Transform's outputs. Training resumes from the folder `checkpoints` if that has one.
    """
    blocks = load_blocks(blocks_folder)
    session = TrainingSession(blocks, Preprocessing.load(graph_folder), model_options, options, decision_options)
    check_quantiles(session)
    history = session.run(checkpoints, os.path.join(run_folder, "tensorboard"))
    if 0 < history.best_epoch < len(history.epochs):
        events.note(
            f"Kept the weights of epoch {history.best_epoch}, as the eval {options.monitor} was worse after it."
        )
    post_training = fit_post_training(session)
    network = session.plain_network()
    fitted = session.fitted.with_labels(post_training.labels)
    saved_model_folder = os.path.join(model_folder, SAVED_MODEL_FOLDER)

    with tf.device("/CPU:0"):
        served = post_training.added_to(network)
        predictor = session.predictor
        if served is not session.network.model or session.hyperparameters.folds:
            predictor = KerasPredictor(served, options.eval_batch_size)
        scores, baselines = _score(session, predictor, post_training, model_folder)
        report = _report(session, history, post_training, scores, baselines)

        inspector = ModelInspector(served, predictor, fitted)
        if session.held_out:
            sample = _shuffled_sample(blocks, next(iter(session.held_out)))
            report.importance, report.importance_errors = inspector.permutation_importance(session.scorer, *sample)
        train_sample, _ = _shuffled_sample(blocks, "train")
        report.profiles = inspector.partial_dependences(train_sample, list(report.importance))
        background = inspector.shapley_background(train_sample)

        graph = SavedTransform(graph_folder)
        export(served, predictor.function, graph, fitted, saved_model_folder)
    if background:
        background.save(os.path.join(saved_model_folder, "assets.extra"))
    _save_weights_and_hashes(served, graph, model_folder)
    _save_keras(session, served, post_training, model_folder)
    report.save(run_folder)
    return report


def _score(
    session: TrainingSession, predictor: KerasPredictor, post_training: PostTraining, model_folder: str
) -> tuple[dict[str, HeldOutScores], dict[str, HeldOutScores]]:
    """The final model's and the baseline's scores by held-out split. Also saves those that the Evaluator needs."""
    scorer = session.scorer
    labels = post_training.labels
    leakage = _duplicate_leakage(session, predictor, session.fitted.with_labels(labels))
    datasets = session.held_out
    if not datasets:  # The export is then checked on the training rows.
        datasets = {"train": eval_fn(session.blocks, "train", session.options.eval_batch_size, session.options.cache)}
    scores = {name: scorer.score(predictor.predict_dataset(dataset), labels) for name, dataset in datasets.items()}

    learned_from_eval = bool(session.hyperparameters.folds and session.blocks.rows_in("eval"))
    reported = {}
    baselines = {}
    out_of_fold = None
    if learned_from_eval and post_training.held_out:  # These are the out-of-fold predictions.
        reported["eval"] = scorer.score([post_training.held_out], labels)
        baselines["eval"] = scorer.score_baseline(_batches(session.blocks, ["train", "eval"]), labels)
        out_of_fold = (reported["eval"].checksums["metrics"], baselines["eval"].checksums["metrics"])
    for name in session.held_out:
        reported[name] = scores[name]
        baselines[name] = scorer.score_baseline(_batches(session.blocks, [name]), labels)
    TrainerScores(
        splits={name: split_scores.checksums for name, split_scores in scores.items()},
        learned_from_eval=learned_from_eval,
        out_of_fold=out_of_fold,
        own_metrics=scorer.replaced,
        directions=scorer.directions,
        leakage=leakage,
        missed_aim=why_target_missed(labels, session.decision_options, post_training.held_out),
    ).save(model_folder)
    return reported, baselines


def _batches(blocks: BlocksMetadata, splits: list[str]) -> Iterator[Batch]:
    """The inputs and targets of all these splits' rows, in large batches."""
    for name in splits:
        yield from eval_fn(blocks, name, math.ceil(_BATCH_VALUES / sum(blocks.widths)), cache=False).as_numpy_iterator()


def _duplicate_leakage(session: TrainingSession, predictor: KerasPredictor, fitted: Preprocessing) -> str:
    """How copies of training rows inflate the score of the last held-out split, if it was drawn at random. Else empty.

    In any other split, such as the user's own or a later period, new rows will have such copies too. That is a warning.
    """
    if not session.held_out:
        return ""
    blocks = session.blocks
    trained_splits = [name for name in ("train", "eval") if blocks.rows_in(name) and name not in session.held_out]
    train_batches = _batches(blocks, trained_splits)
    split = list(session.held_out)[-1]
    sample = _shuffled_sample(blocks, split, _MAX_COMPARED_ROWS)
    message = find_duplicate_leakage(split, blocks.rows_in(split), sample, train_batches, predictor, fitted)
    if split in blocks.random_splits:
        return message
    if message:
        events.warn(message)
    return ""


def _shuffled_sample(blocks: BlocksMetadata, split: str, limit: int | None = None) -> Batch:
    """The inputs and targets of some of a split's rows, in random order, and no more than any `limit`."""
    rows = min(_MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_VALUES // sum(blocks.widths), _MIN_SAMPLE_ROWS))
    matrix = sample_matrix(blocks, split, rows).numpy()
    return inputs_and_targets(matrix[np.random.RandomState(0).permutation(len(matrix))[:limit]], blocks)


def _report(
    session: TrainingSession,
    history: FitHistory,
    post_training: PostTraining,
    scores: dict[str, HeldOutScores],
    baselines: dict[str, HeldOutScores],
) -> TrainingReport:
    """The report of the training, as yet without the columns' importance. It measures the input's speed."""
    label = post_training.labels[0]
    report = TrainingReport(
        metrics={name: split_scores.metrics for name, split_scores in scores.items()},
        baseline={name: split_scores.metrics for name, split_scores in baselines.items()},
        task=label.task,
        model=session.model_options.kind,
        device=session.devices.description,
        precision=session.devices.precision,
        xla=session.devices.xla,
        batch_size=session.hyperparameters.batch_size,
        ended_by_user=history.was_interrupted,
        epochs=history.epochs,
        folds=session.hyperparameters.folds,
    )
    if not session.options.function:
        report.steps = session.hyperparameters.steps_after(len(history.epochs))
        report.best_epoch = history.best_epoch
        report.rows_per_second = history.rows_per_second
        report.input_rows_per_second = _input_rate(session)
        is_input_slow = report.input_rows_per_second < _INPUT_SPEED_MARGIN * history.rows_per_second
        report.bottleneck = "input" if is_input_slow else "model"
    if post_training.forest:
        report.trees = len(post_training.forest.splits)
    if label.task == "binary" and len(post_training.labels) == 1:
        report.positive = label.class_names[label.positive]
        report.positive_share = label.shares[label.positive]
        report.threshold = threshold_of(label)
    return report


def _input_rate(session: TrainingSession) -> float:
    """The rows a second that the input gives with no model behind it."""

    @tf.function(autograph=False)
    def count_rows(iterator: Any, batches: Any) -> Any:
        def read(done: Any, rows: Any) -> Any:
            return done + 1, rows + tf.shape(iterator.get_next()[1])[0]

        return tf.while_loop(lambda done, _: done < batches, read, (0, 0))[1]

    session.epoch.assign(0)
    count_rows(iter(session.batches), tf.constant(1))  # Tracing is not timed.
    iterator = iter(session.batches)
    start = time.perf_counter()
    rows = int(count_rows(iterator, tf.constant(min(_TIMED_BATCHES, session.hyperparameters.steps_after(1)))))
    return rows / (time.perf_counter() - start)


def _save_weights_and_hashes(served: keras.Model, graph: SavedTransform, model_folder: str) -> None:
    """Saves the layers and weights as plain data, and the hashes of the exported model's and the transform's graphs."""
    # It stands for the SavedModel in the artifact's content hash: the same weights may be exported in another way.
    export_hash = hash_operations(os.path.join(model_folder, SAVED_MODEL_FOLDER), graph.loaded_from)
    files.write(os.path.join(model_folder, "export.sha256"), f"{export_hash}\n".encode())
    description, tensors = layers_of(served)
    description.save_with(tensors, model_folder)
    files.copy(os.path.join(graph.loaded_from, OPERATIONS_FILE), os.path.join(model_folder, OPERATIONS_FILE))


def _save_keras(session: TrainingSession, model: keras.Model, post_training: PostTraining, model_folder: str) -> None:
    """Saves the served `model` as `model.keras`, with the state of Rowmill's optimizer if that trained it."""
    options = session.options
    if not options.function:
        label, *further_labels = post_training.labels
        loss = None
        if not (further_labels or label.power or label.quantiles or options.loss_function):
            loss = plain_loss(label, options)
        with session.devices.scope():
            if not session.devices.is_plain_cpu:  # The optimizer belongs to the network as it was trained.
                model = post_training.added_to(session.network)
            optimizer = session.network.trained.optimizer
            if session.model_options.kind == "ensemble" and not options.optimizer:
                optimizer = keras.optimizers.Adam()  # The file must load without Rowmill, and so without its optimizer.
                optimizer.build(model.trainable_variables)  # Loading it would otherwise warn of missing variables.
            model.compile(optimizer, loss)
    with tempfile.TemporaryDirectory() as folder:  # Keras writes only to local files.
        local_path = os.path.join(folder, "model.keras")
        try:
            model.save(local_path)
        except (NotImplementedError, TypeError):
            if session.model_options.kind != "function":
                raise
            events.note("model.keras is not written, as Keras cannot store your class's arguments. See its get_config.")
            return
        files.copy(local_path, os.path.join(model_folder, "model.keras"))
