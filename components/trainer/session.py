"""Trains one model on the blocks. The Trainer and each of the Tuner's trials go through here."""

import math
import os
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from ..executors.user_code import UserFunction
from ..feeding.blocks import input_fn, inputs_and_targets, large_sample, user_dataset
from ..formats.blocks import BlocksMetadata
from ..formats.preprocessing import Preprocessing
from ..metrics.decisions import DecisionOptions
from ..storage import staging
from ..system import events
from ..system.errors import ConfigError, RowmillError
from ..system.gpus import default_effort
from ..system.private.keras_parts import build_from_batch, look_up_in_place
from ..system.wording import counted, format_list
from .networks.building import Network, build_network
from .networks.keras_names import as_config_error
from .networks.plain import user_features
from .options import ModelOptions, TrainOptions, check_train_function
from .plan import plan_model
from .thresholds import with_thresholds
from .training.checkpoints import restore_checkpoint, save_checkpoint
from .training.devices import training_devices
from .training.fit_loop import FitHistory, FitHooks, compile_model, fit
from .training.folds import pooled_rows
from .training.held_out import HeldOutScorer
from .training.learning_curve import LearningCurve
from .training.objective import class_weights, make_optimizer, penalize_embeddings, row_loss_functions
from .training.predictor import KerasPredictor
from .training.tensorboard_logs import epoch_writer
from .training.user_loop import EpochLog, TrainingTask, run_user_loop
from .warm_start import load_warm_start

_JOINED_STEPS = 64  # So many steps run in one call, if an epoch has that many.
_FOLDED_BATCH = 512  # Rows for which all members' values stay in the processor's cache.
_MIN_VALIDATED_ROWS = 4000  # Out of fold, each epoch is scored on a fifth of the rows, or on so many.
_MAX_CURVE_ROWS = 100_000  # Of the eval rows on which the learning curve is measured.


class TrainingSession:
    """Plans the model and makes the datasets. `run` then builds and trains `network`."""

    def __init__(
        self,
        blocks: BlocksMetadata,
        fitted: Preprocessing,
        model: ModelOptions,
        options: TrainOptions,
        decision_options: DecisionOptions = DecisionOptions(),
        split_rows: Mapping[str, int] | None = None,  # As in `plan_model`.
    ) -> None:
        if model.offset and not fitted.offset:
            raise ConfigError(f"model.offset is no part of these blocks. Give Transform offset={model.offset!r}.")
        check_train_function(model, options)
        if options.function:  # To all that follows training, its model is like that of `model.function`.
            model = model.model_copy(update={"function": options.function})
        self.blocks = blocks
        self.fitted = fitted
        self.model_options = model
        self.decision_options = decision_options
        self.class_weights = class_weights(fitted.labels, options)
        if model.kind == "ensemble" and model.calibrate is not False:
            # Calibration would take them out again, so they only move the decision rule.
            options = options.model_copy(update={"class_weights": None})
        effort = options.effort or default_effort(options.device, options.mirror)
        self.options = options.model_copy(update={"effort": effort})
        self.devices = training_devices(options)
        if options.deterministic:
            tf.config.experimental.enable_op_determinism()

        self.scorer = HeldOutScorer(fitted, options, decision_options)
        self._start = load_warm_start(options.start_from, model, fitted)
        with tf.device("/CPU:0"):
            self.plan = plan_model(blocks, fitted, model, self.options, self._start, split_rows)
            self.input_spec = self.plan.spec
            self.hyperparameters = self.plan.sizes
            self.residual_offset = self.plan.residual_offset
            if not self.hyperparameters.folds:
                self._check_eval_rows()
            self._make_datasets()

    def _check_eval_rows(self) -> None:
        """A threshold needs eval rows. Those that the starting model may know must set neither it nor the score."""
        if not self.blocks.rows_in("eval") and self.decision_options.needs_rows:
            raise ConfigError(
                "evaluate.decision chooses its threshold on the eval rows, and there are none. Hold out some with "
                "split.eval, or give the threshold as a number."
            )
        if not (self.blocks.rows_in("eval") and self._start and self._start.learned_from_eval):
            return
        problem = "The model of train.start_from has learned from its eval rows, which may be eval rows here too"
        remedy = "Start from a model trained with train.use_eval: false."
        if self.decision_options.needs_rows:
            raise ConfigError(f"{problem}, so they cannot choose the threshold of evaluate.decision. {remedy}")
        if not self.blocks.rows_in("test"):
            raise ConfigError(f"{problem}, and there are no test rows to score this one on. {remedy}")
        events.warn(f"{problem}, so go by the test scores and not the eval scores.")

    def _make_datasets(self) -> None:
        options = self.options
        sizes = self.hyperparameters
        self.epoch = tf.Variable(0, dtype=tf.int64, trainable=False)
        folded = None
        # The rows that every epoch is scored on, laid out as in a block.
        self._validation_rows = np.empty((0, sum(self.blocks.widths)), np.float32)
        if sizes.folds:
            self._validation_rows, self.fold_keys = pooled_rows(self.blocks, bool(self.fitted.weight))
            folded = tf.constant(np.c_[self._validation_rows, (self.fold_keys % sizes.folds).astype(np.float32)])
        elif self.blocks.rows_in("eval"):
            self._validation_rows = large_sample(self.blocks, "eval", self.input_spec.outputs)
        steps = sizes.steps or None
        self.batches = input_fn(self.blocks, sizes.batch_size, options.seed, self.epoch, steps, options.cache, folded)
        self.held_out = []  # The names of the splits that have rows and are not learned from.
        for name, split in self.blocks.splits.items():
            is_learned = name == "train" or (name == "eval" and sizes.folds)
            if split.rows and not is_learned:
                self.held_out.append(name)

    def held_out_rows(self, max_folded: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows as the blocks hold them, and outputs for them from weights that they had no part in.

        With folds these are the train and eval rows. Otherwise they are the eval rows, or a large sample of those.
        """
        folds = self.hyperparameters.folds
        matrix = self._validation_rows
        if not len(matrix):
            return matrix, np.empty((0, self.input_spec.outputs))
        if not folds:
            return matrix, self.predictor(inputs_and_targets(matrix, self.blocks)[0])
        matrix = matrix[:max_folded]
        members = self.fold_keys[:max_folded] % folds  # Each leaves out the fold with its own index.
        outputs = []
        for start in range(0, len(matrix), _FOLDED_BATCH):
            batch = slice(start, start + _FOLDED_BATCH)
            by_member = self.predictor(inputs_and_targets(matrix[batch], self.blocks)[0])
            outputs.append(by_member[np.arange(len(by_member)), members[batch]])
        return matrix, np.concatenate(outputs)

    def validate(self) -> dict[str, float]:
        """The eval metrics as the model now stands, with the training's own loss as `loss`."""
        matrix, outputs = self.held_out_rows(max(_MIN_VALIDATED_ROWS, self.hyperparameters.rows // 5))
        if not len(matrix):
            return {}
        rows = (inputs_and_targets(matrix, self.blocks)[1], outputs)
        scores = self.scorer.score([rows], with_thresholds(self.fitted.labels, self.decision_options, rows))
        return {"loss": math.nan} | {name: value for name, value in scores.metrics.items() if "/" not in name}

    def _learning_curve(self) -> LearningCurve | None:
        """None unless training may end once the eval loss has levelled off."""
        if not (self.hyperparameters.may_level_off and "eval" in self.held_out):
            return None
        stride = math.ceil(len(self._validation_rows) / _MAX_CURVE_ROWS)
        inputs, targets = inputs_and_targets(self._validation_rows[::stride], self.blocks)
        baseline_loss = self.scorer.row_losses(targets, self.scorer.baseline_outputs(inputs, targets)).mean()
        return LearningCurve(lambda: self.scorer.row_losses(targets, self.predictor(inputs)), baseline_loss)

    def _reset_keras(self) -> None:
        if self.model_options.kind in ("layers", "function"):
            # Keras numbers unnamed layers by what else the process has built, and the weights CSV must not.
            keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(self.options.seed)

    def _build(self, precision: str) -> Network:
        self._reset_keras()
        plan = self.plan
        return build_network(plan.spec, self.model_options, plan.sizes, plan.bins, plan.residual_offset, precision)

    def _compile(self, batches: tf.data.Dataset) -> None:
        sizes = self.hyperparameters
        losses = row_loss_functions(self.fitted.labels, bool(self.fitted.weight), self.options, sizes.folds)
        # The loop that joins several steps into one call is slow to trace, and cannot hold a mirrored step.
        joined_steps = 1
        if sizes.steps_per_epoch >= _JOINED_STEPS and not self.devices.strategy:
            joined_steps = _JOINED_STEPS
        if self.model_options.kind == "ensemble" and self.options.optimizer:
            penalize_embeddings(self.network.trained, sizes)
        is_sparse = self.devices.is_plain_cpu and not self.devices.xla
        if is_sparse and self.model_options.kind == "ensemble":
            for layer in self.network.trained.layers:
                if isinstance(layer, keras.layers.Embedding):
                    look_up_in_place(layer)
        optimizer = make_optimizer(sizes, self.options, self.model_options.kind, is_sparse)
        compile_model(self.network, losses, optimizer, self.devices.xla, joined_steps)
        if self.devices.strategy:
            build_from_batch(self.network.trained, next(iter(batches)))

    def run(self, checkpoints: str | None = None, tensorboard: str | None = None, is_quiet: bool = False) -> FitHistory:
        """Builds and trains `network`, from what the folder `checkpoints` holds. `predictor` then calls it."""
        if self.options.user_function:
            return self._run_function(self.options.user_function, checkpoints, tensorboard)
        sizes = self.hyperparameters
        label_count = len(self.fitted.labels)
        batches = self.batches
        if label_count > 1:
            batches = batches.map(lambda inputs, targets: (inputs, (targets,) * label_count))
        history = FitHistory()
        with self.devices.scope():
            self.network = self._build(self.devices.precision)
            if self._start:
                self._start.assign_to(self.network.model)
            self._compile(batches)
            if checkpoints:
                history = restore_checkpoint(checkpoints, self.network.trained) or history
        if sizes.folds:
            self.predictor = KerasPredictor(self.network.trained, _FOLDED_BATCH)
        else:
            self.predictor = KerasPredictor(self.network.model, self.options.eval_batch_size)
        if not is_quiet:
            self._announce(history, tensorboard)
        device = None
        if not self.devices.strategy:
            device = f"/{self.devices.kind}:0"

        def end_epoch(history: FitHistory) -> None:
            if checkpoints:
                save_checkpoint(checkpoints, self.network.trained, history)
            write_epoch(len(history.epochs), history.epochs[-1])

        hooks = FitHooks(self.epoch.assign, self.validate, end_epoch, is_quiet, self._learning_curve())
        try:
            with epoch_writer(tensorboard) as write_epoch, tf.device(device):
                for number, metrics in enumerate(history.epochs, 1):
                    write_epoch(number, metrics)
                return fit(self.network.trained, batches, sizes, self.options, hooks, history)
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            keys = [f"model.{key}" for key in ("layers", "function") if getattr(self.model_options, key)]
            keys += [
                f"train.{key}" for key in ("loss", "optimizer", "schedule", "metrics") if getattr(self.options, key)
            ]
            if keys and not isinstance(error, RowmillError):
                raise as_config_error(error, f"Keras cannot train with this {' or '.join(keys)}") from None
            raise

    def _run_function(self, function: UserFunction, checkpoints: str | None, tensorboard: str | None) -> FitHistory:
        options = self.options
        sizes = self.hyperparameters
        events.note(
            f"Running train.function on {self.devices.description}: {counted(sizes.rows, 'row')} in batches of "
            f"{sizes.batch_size:,}. What it prints goes to the log, or with --verbose here."
        )
        with tf.device("/CPU:0"):
            train = user_dataset(self.blocks, self.fitted, "train", sizes.batch_size, options.seed, options.cache)
            held_out = None
            if "eval" in self.held_out:
                held_out = user_dataset(self.blocks, self.fitted, "eval", options.eval_batch_size)
        if checkpoints:
            checkpoints = os.path.join(checkpoints, "function")
        function.load()  # Its file runs once in a process, and so must draw no seeded numbers.
        self._reset_keras()
        with staging.for_resuming(checkpoints) as folder, epoch_writer(tensorboard) as write, self.devices.scope():
            inputs = self.input_spec.keras_inputs()
            features = user_features(inputs, self.input_spec, self.model_options, sizes)
            log = EpochLog(sizes.rows, write)
            given = TrainingTask(inputs, features, self.input_spec, train, held_out, folder, log)
            self.network = run_user_loop(function, given)
        self.predictor = KerasPredictor(self.network.model, options.eval_batch_size)
        return FitHistory(log.epochs)

    def plain_network(self) -> Network:
        """The trained network in float32 and tied to no device. That of `train.function` cannot be built again."""
        if self.devices.is_plain_cpu or self.options.function:
            return self.network
        with tf.device("/CPU:0"):
            network = self._build("float32")
            network.model.set_weights(self.network.model.get_weights())
        return network

    def _announce(self, resumed: FitHistory, tensorboard: str | None) -> None:
        sizes = self.hyperparameters
        kind = self.model_options.kind
        if kind == "ensemble":
            kind = f"an ensemble of {sizes.members}"
        elif kind in ("layers", "function"):
            kind = f"model.{kind}"
        weights = self.network.model.count_params()
        events.note(
            f"Training a model of {weights:,} weights ({kind}) on {self.devices.description}: "
            f"{counted(sizes.rows, 'row')}, {counted(sizes.steps_per_epoch, 'step')} an epoch "
            f"in batches of {sizes.batch_size:,}."
        )
        if sizes.rows_in(0) < sizes.rows:
            events.note(f"The {sizes.steps:,} steps take {sizes.rows_in(0):,} of the rows, drawn at random.")
        if sizes.folds:
            events.note(
                f"The members learn from the train and eval rows in {sizes.folds} folds, so the eval metrics are "
                "of each row by a member that left it out (train.use_eval)."
            )
        if self.input_spec.crosses:
            titles = [category.title for category in self.fitted.categories]
            pairs = [f"{titles[first]} × {titles[second]}" for first, second in self.input_spec.crosses]
            events.note(f"Feature crosses: {format_list(pairs)}")
        if self.residual_offset:
            name = self.fitted.numbers[self.residual_offset.column].feature
            events.note(f"{name!r} explains nearly all of the label, so the model learns the difference from it.")
        if self._start:
            events.note(f"Starting from {self._start.origin}")
            if self.fitted.is_custom or not self._start.has_preprocessing:
                events.warn(
                    "The preprocessing was fitted anew, so those weights fit it only as far as the data is the same."
                )
        if not sizes.steps:
            events.note(f"Training until Ctrl-C, which exports the best weights. TensorBoard: {tensorboard}")
        if resumed.epochs:
            events.emit(events.TransientNote(f"Resuming after epoch {len(resumed.epochs)}."))
