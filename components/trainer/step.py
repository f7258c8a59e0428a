"""The whole Trainer step, as a plain function."""

import os
import tempfile
import time
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from ..feeding.blocks import Batch, inputs_and_targets, load_blocks, sample_matrix, stored_chunks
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
from .options import ModelOptions, TrainOptions
from .post_training.duplicate_leakage import find_duplicate_leakage
from .post_training.final_model import PostTraining, fit_post_training
from .post_training.importance import ModelInspector
from .post_training.quantiles import check_quantiles
from .preview import TrainingPreview, preview_training
from .session import TrainingSession
from .thresholds import why_target_missed
from .training.fit_loop import FitHistory
from .training.objective import plain_loss
from .training.predictor import KerasPredictor

__all__ = ["TrainingPreview", "preview_training", "train"]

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
    if history.has_levelled_off:
        steps = f"{history.steps:,} of {session.hyperparameters.steps:,} steps"
        events.note(f"Stopped after {steps}, as the eval loss had levelled off. Set train.epochs to train on.")
    post_training = fit_post_training(session)
    network = session.plain_network()
    fitted = session.fitted.with_labels(post_training.labels)
    saved_model_folder = os.path.join(model_folder, SAVED_MODEL_FOLDER)

    with tf.device("/CPU:0"):
        served = post_training.added_to(network)
        predictor = KerasPredictor(served, options.eval_batch_size)
        report = _report(session, history, post_training)
        _score(session, predictor, post_training, report).save(model_folder)

        inspector = ModelInspector(served, predictor, fitted)
        if session.held_out:
            sample = _shuffled_sample(blocks, session.held_out[0])
            report.importance, report.importance_errors = inspector.permutation_importance(session.scorer, *sample)
        train_sample, _ = _shuffled_sample(blocks, "train")
        report.profiles = inspector.partial_dependences(train_sample, list(report.importance))
        background = inspector.shapley_background(train_sample)

        graph = SavedTransform(graph_folder)
        export(served, predictor.function, graph, fitted, saved_model_folder)
    if background:
        background.save(os.path.join(saved_model_folder, "assets.extra"))
    description, tensors = layers_of(served, by_path=bool(options.function))
    description.save_with(tensors, model_folder)
    # It stands for the SavedModel in the artifact's content hash: the same weights may be exported in another way.
    export_hash = hash_operations(saved_model_folder, graph.loaded_from)
    files.write(os.path.join(model_folder, "export.sha256"), f"{export_hash}\n".encode())
    files.copy(os.path.join(graph.loaded_from, OPERATIONS_FILE), os.path.join(model_folder, OPERATIONS_FILE))
    _save_keras(session, served, post_training, model_folder)
    report.save(run_folder)
    return report


def _score(
    session: TrainingSession, predictor: KerasPredictor, post_training: PostTraining, report: TrainingReport
) -> TrainerScores:
    """Adds the final model's and the baseline's metrics to the `report`, and returns what the Evaluator needs."""
    scorer = session.scorer
    labels = post_training.labels
    scores = TrainerScores(
        learned_from_eval=bool(session.hyperparameters.folds and session.blocks.rows_in("eval")),
        own_metrics=scorer.replaced,
        directions=scorer.directions,
        leakage=_duplicate_leakage(session, predictor, session.fitted.with_labels(labels)),
        missed_aim=why_target_missed(labels, session.decision_options, post_training.held_out),
    )
    if scores.learned_from_eval and post_training.held_out:  # These are the out-of-fold predictions.
        report.metrics["eval"], checksums = scorer.score([post_training.held_out], labels)
        report.baseline["eval"], baseline = scorer.score_baseline(_learned_chunks(session), labels)
        scores.out_of_fold = (checksums["metrics"], baseline["metrics"])
    for name in session.held_out:
        predicted = predictor.predict_chunks(stored_chunks(session.blocks, name))
        report.metrics[name], scores.splits[name] = scorer.score(predicted, labels)
        report.baseline[name] = scorer.score_baseline(stored_chunks(session.blocks, name), labels).metrics
    if not session.held_out:  # The export is then checked on the training rows.
        predicted = predictor.predict_chunks(stored_chunks(session.blocks, "train"))
        scores.splits["train"] = scorer.score(predicted, labels).checksums
    return scores


def _learned_chunks(session: TrainingSession) -> Iterator[Batch]:
    """All the rows that the model has learned from."""
    for name in ("train", "eval"):
        if session.blocks.rows_in(name) and name not in session.held_out:
            yield from stored_chunks(session.blocks, name)


def _duplicate_leakage(session: TrainingSession, predictor: KerasPredictor, fitted: Preprocessing) -> str:
    """How copies of training rows inflate the score of the last held-out split, if it was drawn at random. Else empty.

    In any other split, such as the user's own or a later period, new rows will have such copies too. That is a warning.
    """
    if not session.held_out:
        return ""
    blocks = session.blocks
    split = session.held_out[-1]
    sample = _shuffled_sample(blocks, split, _MAX_COMPARED_ROWS)
    message = find_duplicate_leakage(split, blocks.rows_in(split), sample, _learned_chunks(session), predictor, fitted)
    if split in blocks.random_splits:
        return message
    if message:
        events.warn(message)
    return ""


def _shuffled_sample(blocks: BlocksMetadata, split: str, limit: int | None = None) -> Batch:
    """The inputs and targets of some of a split's rows, in random order, and no more than any `limit`."""
    rows = min(_MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_VALUES // sum(blocks.widths), _MIN_SAMPLE_ROWS))
    matrix = sample_matrix(blocks, split, rows)
    return inputs_and_targets(matrix[np.random.RandomState(0).permutation(len(matrix))[:limit]], blocks)


def _report(session: TrainingSession, history: FitHistory, post_training: PostTraining) -> TrainingReport:
    """The report of the training, as yet without scores and the columns' importance. It measures the input's speed."""
    label = post_training.labels[0]
    report = TrainingReport(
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
        report.steps = history.steps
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
    sizes = session.hyperparameters
    batches = min(_TIMED_BATCHES, sizes.steps_after(1))
    session.epoch.assign(0)
    iterator = iter(session.batches.skip(batches - 1))  # Skipping reads them, with no Python in between.
    start = time.perf_counter()
    next(iterator)
    return min(sizes.rows, batches * sizes.batch_size) / (time.perf_counter() - start)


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
            events.note("model.keras is not written, as a class of yours needs a get_config for its arguments.")
            return
        files.copy(local_path, os.path.join(model_folder, "model.keras"))
