"""Trains one model on the blocks. The Trainer and each of the Tuner's trials go through here."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from ..formats.blocks import BlocksMetadata
from ..formats.network import Tensors
from ..formats.preprocessing import FittedLabel, Preprocessing
from ..formats.weights import WarmStartWeights
from ..inference.keras_layers import named_weights
from ..metrics.decisions import DecisionOptions
from ..metrics.scores import perfect_outputs, split_by_label
from ..system import events
from ..system.errors import ConfigError, RowmillError
from ..system.private.keras_parts import build_from_batch
from ..system.wording import counted, format_list
from .design import Hyperparameters, InputSpec, choose_hyperparameters, max_crosses
from .feature_crosses import FeatureCross, choose_crosses, crosses_in
from .networks.building import Network, build_network
from .networks.final_layers import FINAL_PREFIXES
from .networks.keras_names import as_config_error
from .networks.parts import place_bins
from .options import ModelOptions, TrainOptions
from .residual_offset import ResidualOffset, choose_residual_offset
from .thresholds import with_thresholds
from .training.checkpoints import restore_checkpoint, save_checkpoint
from .training.devices import choose_devices
from .training.fit_loop import FitHistory, FitHooks, compile_model, fit
from .training.folds import out_of_fold, pooled_rows
from .training.held_out import HeldOutScorer, HeldOutScores, KerasPredictor
from .training.inputs import eval_fn, input_fn, inputs_and_targets, sample_matrix
from .training.objective import row_loss_functions
from .training.row_hashes import row_hashes
from .training.tensorboard_logs import epoch_writer

_QUANTILE_ROWS, _JOINED_STEPS, _FOLDED_BATCH = 50_000, 64, 512
_MOST_FOLDED_VALUES, _COMMON_SHARE = 40_000_000, 0.05
_MOST_HELD_ROWS, _MOST_HELD_VALUES, _LEAST_VALIDATED, _MOST_PAIRED_OUTPUTS = 400_000, 10_000_000, 4000, 12


@dataclass(frozen=True)
class TrainingFolders:
    checkpoints: str | None = None
    tensorboard: str | None = None


class TrainingSession:
    def __init__(
        self,
        blocks: BlocksMetadata,
        fitted: Preprocessing,
        model: ModelOptions,
        options: TrainOptions,
        decision_options: DecisionOptions = DecisionOptions(),
    ) -> None:
        self.blocks, self.fitted, self.decision_options = blocks, fitted, decision_options
        self.model_options, self.options = model, options
        self.devices = devices = choose_devices(options.device)
        if options.deterministic:
            tf.config.experimental.enable_op_determinism()
        self.input_spec, self.scorer = InputSpec.of(fitted), HeldOutScorer(fitted, options, decision_options)
        earlier = WarmStartWeights(options.start_from).tensors() if options.start_from else {}
        self._earlier = {name: values for name, values in earlier.items() if not name[0].startswith(FINAL_PREFIXES)}
        mixed = {"GPU": "mixed_float16", "CPU": "mixed_bfloat16"}[devices.kind]
        self.precision = mixed if options.mixed_precision else "float32"
        suits_xla = devices.kind == "GPU" and not devices.strategy and not options.deterministic
        self.xla = suits_xla if options.xla is None else options.xla and not devices.strategy
        if options.xla and devices.strategy:  # TensorFlow 2.16 would crash.
            events.warn("train.xla is ignored: a step that is mirrored on several devices cannot be compiled.")
        self.validated: HeldOutScores | None = None  # After the latest epoch.
        with tf.device("/CPU:0"):
            self.hyperparameters = design = self._choose_design()
            self.epoch, folded = tf.Variable(0, dtype=tf.int64, trainable=False), None
            if design.folds:
                self._pool, self.fold_keys = pooled_rows(blocks, bool(fitted.weight))
                folded = tf.constant(np.c_[self._pool, (self.fold_keys % design.folds).astype(np.float32)])
            self.batches = input_fn(
                blocks, design.batch_size, options.seed, self.epoch, options.steps, options.cache, folded
            )
            self.held_out = {
                name: eval_fn(blocks, name, options.eval_batch_size, options.cache)
                for name, split in blocks.splits.items()
                if name != "train" and split.rows and not (name == "eval" and design.folds)
            }

    def _choose_design(self) -> Hyperparameters:
        # Class weights hold a model to its first design so that it flags the same rows, which a decision overrules.
        options = (
            self.options.model_copy(update={"class_weights": None}) if self.decision_options.decision else self.options
        )
        blocks, fitted, sections = self.blocks, self.fitted, (self.input_spec, self.model_options, options)
        rows, pairs = blocks.rows_in("train"), tuple[FeatureCross, ...]()
        if self._earlier:
            pairs = crosses_in(self._earlier["pairs", "kernel"]) if ("pairs", "kernel") in self._earlier else ()
        elif most := max_crosses(rows, *sections):
            inputs, targets = self._sample
            outputs = perfect_outputs(fitted.label, targets[:, : fitted.label.feature.size])[:, :_MOST_PAIRED_OUTPUTS]
            pairs = choose_crosses(fitted.categories, inputs["categories"], outputs, most)
        # Something must be left to score the model on, unless nothing was held out to begin with.
        may_fold = self.options.use_eval and (blocks.rows_in("test") or not blocks.rows_in("eval"))
        width = max(sum(blocks.widths), sum(label.outputs for label in fitted.labels))
        may_fold = may_fold and (rows + blocks.rows_in("eval")) * width <= _MOST_FOLDED_VALUES
        # Earlier members must have left out the same folds, which follow from the transformed values.
        was_folded = (
            bool(self.options.start_from) and WarmStartWeights(self.options.start_from or "").learned_from_eval()
        )
        may_fold = may_fold and (not self._earlier or (was_folded and not fitted.is_custom))
        design = choose_hyperparameters(
            rows, *sections, self._earlier, pairs, blocks.rows_in("eval") if may_fold else None
        )
        if was_folded and not design.folds and blocks.rows_in("eval"):
            self._check_eval_rows_may_be_known()
        if self.decision_options.needs_rows and not (design.folds or blocks.rows_in("eval")):
            raise ConfigError(
                "evaluate.decision chooses its threshold on the eval rows, and there are none. Hold out some with "
                "split.eval, or give the threshold as a number."
            )
        if (kernel := self._earlier.get(("anchor", "kernel"))) is not None:
            return replace(design, residual_offset=ResidualOffset(int(np.abs(kernel).argmax()), float(kernel.sum())))
        is_one_value = [(label.task, label.outputs) for label in fitted.labels] == [("regression", 1)]
        if design.is_shared or self._earlier or not (is_one_value and fitted.numbers):
            return design
        inputs, targets = self._sample
        return replace(design, residual_offset=choose_residual_offset(fitted.numbers, inputs["numbers"], targets[:, 0]))

    def _check_eval_rows_may_be_known(self) -> None:
        """Rows that the starting model may have learned from must set neither the threshold nor the run's score."""
        problem = "The model of train.start_from has learned from its eval rows, which may be eval rows here too"
        remedy = "Start from a model trained with train.use_eval: false."
        if self.decision_options.needs_rows:
            raise ConfigError(f"{problem}, so they cannot choose the threshold of evaluate.decision. {remedy}")
        if not self.blocks.rows_in("test"):
            raise ConfigError(f"{problem}, and there are no test rows to score this one on. {remedy}")
        events.warn(f"{problem}, so go by the test scores and not the eval scores.")

    @cached_property
    def _sample(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        return inputs_and_targets(sample_matrix(self.blocks, "train", self._rows_to_hold).numpy(), self.blocks)

    def as_held_out(self, labels: list[FittedLabel]) -> list[FittedLabel]:
        """With the shares that their classes should have in the eval split, if it lacks training's common rows."""
        if self.hyperparameters.folds or not self.blocks.rows_in("eval"):
            return labels
        inputs, targets = self._sample
        with tf.device("/CPU:0"):
            held_inputs, held_targets = inputs_and_targets(
                sample_matrix(self.blocks, "eval", self._rows_to_hold).numpy(), self.blocks
            )
        held_out = row_hashes(*held_inputs.values(), held_targets)
        kinds, places, counts = np.unique(
            row_hashes(*inputs.values(), targets), return_inverse=True, return_counts=True
        )
        kept = ((counts < _COMMON_SHARE * len(targets)) | np.isin(kinds, held_out))[places]
        if kept.all() or kept.mean() < _COMMON_SHARE:
            return labels
        found = []
        for label, (own, _) in zip(labels, split_by_label(labels, targets[kept], targets[kept]), strict=True):
            if label.classes:
                shares = np.bincount(own[:, 0].astype(int), minlength=len(label.classes)) / len(own)
                label = replace(label, shares=shares.tolist())
            found.append(label)
        return found

    @property
    def _rows_to_hold(self) -> int:
        return min(_MOST_HELD_ROWS, _MOST_HELD_VALUES // max(sum(self.blocks.widths), self.fitted.label.outputs))

    def held_out_rows(self, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows as the blocks hold them, and outputs for them from weights that they had no part in.

        With folds these are the train and eval rows. Otherwise they are the eval rows, or a large sample of those.
        """
        if folds := self.hyperparameters.folds:
            matrix, own = self._pool[:most], self.fold_keys[:most] % folds
            parts = (slice(at, at + _FOLDED_BATCH) for at in range(0, len(matrix), _FOLDED_BATCH))
            by_member = (
                (self.predictor(inputs_and_targets(matrix[part], self.blocks)[0]), own[part]) for part in parts
            )
            return matrix, np.concatenate([out_of_fold(*part, folds) for part in by_member])
        if "eval" not in self.held_out:
            return np.empty((0, sum(self.blocks.widths))), np.empty((0, self.network.model.output.shape[1]))
        with tf.device("/CPU:0"):
            matrix = sample_matrix(self.blocks, "eval", self._rows_to_hold).numpy()
        return matrix, self.predictor(inputs_and_targets(matrix, self.blocks)[0])

    def score(self, split: str) -> HeldOutScores:
        """The network's, on a held-out split."""
        return self.scorer.score(self.predictor.predict_dataset(self.held_out[split]))

    def validate(self) -> dict[str, float]:
        """The eval metrics as the model now stands, with the training's own loss as `loss`."""
        if not (self.hyperparameters.folds or "eval" in self.held_out):
            return {}
        moves_threshold = self.decision_options.decision and self.options.monitor in (
            "accuracy",
            "precision",
            "recall",
            "f1",
        )
        if self.hyperparameters.folds or moves_threshold:
            matrix, outputs = self.held_out_rows(max(_LEAST_VALIDATED, self.hyperparameters.rows // 5))
            answers = inputs_and_targets(matrix, self.blocks)[1], outputs
            found = self.scorer.score([answers], with_thresholds(self.fitted.labels, self.decision_options, answers))
        else:
            found = self.score("eval")
        self.validated = found
        return {name: value for name, value in found.metrics.items() if "/" not in name} | {"loss": found.loss}

    def _forget_names(self) -> None:
        """Keras numbers unnamed layers by what else the process has built, and the weights CSV must not."""
        if self.model_options.kind in ("layers", "function"):
            keras.utils.clear_session(free_memory=False)

    def run(self, places: TrainingFolders, is_quiet: bool = False) -> FitHistory:
        design, options, devices, labels = self.hyperparameters, self.options, self.devices, self.fitted.labels
        self._forget_names()
        keras.utils.set_random_seed(options.seed)
        count = len(labels)
        batches = self.batches.map(lambda inputs, targets: (inputs, (targets,) * count)) if count > 1 else self.batches
        with devices.scope():
            self.network: Network = build_network(self.input_spec, self.model_options, design, self.precision)
            model, trained = self.network.model, self.network.trained
            self._start(model)
            own_losses = row_loss_functions(labels, bool(self.fitted.weight), options, design.folds)
            # The loop that joins several steps into one call is slow to trace, and cannot hold a mirrored step.
            is_joined = not devices.strategy and design.steps_per_epoch >= _JOINED_STEPS
            compile_model(trained, own_losses, design, options, self.xla, _JOINED_STEPS if is_joined else 1, model)
            if devices.strategy:
                build_from_batch(trained, next(iter(batches)))
            history = restore_checkpoint(places.checkpoints, trained) if places.checkpoints else None
        self.predictor = KerasPredictor(
            trained if design.folds else model, _FOLDED_BATCH if design.folds else options.eval_batch_size
        )
        if not is_quiet:
            self._announce(model, history, places)

        def end_epoch(history: FitHistory) -> None:
            if places.checkpoints:
                save_checkpoint(places.checkpoints, trained, history)
            write_epochs(history)

        try:
            hooks = FitHooks(self.epoch.assign, self.validate, end_epoch, is_quiet)
            with epoch_writer(places.tensorboard) as write_epochs:
                with tf.device(None if devices.strategy else f"/{devices.kind}:0"):
                    history = fit(trained, batches, design, options, hooks, history)
                write_epochs(history)
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            own = [f"model.{self.model_options.kind}"] if self.model_options.kind in ("layers", "function") else []
            own += [f"train.{key}" for key in ("loss", "optimizer", "schedule", "metrics") if getattr(options, key)]
            if own and not isinstance(error, RowmillError):
                raise as_config_error(error, f"Keras cannot train with this {' or '.join(own)}") from None
            raise
        return history

    def plain_network(self) -> Network:
        """The trained network in float32 and tied to no device, for scoring and serving."""
        if self.precision == "float32" and self.devices.kind == "CPU" and not self.devices.strategy:
            return self.network
        self._forget_names()
        with tf.device("/CPU:0"):
            network = build_network(self.input_spec, self.model_options, self.hyperparameters)
            network.model.set_weights(self.network.model.get_weights())
        return network

    def _start(self, model: keras.Model) -> None:
        if self._earlier:
            _take_weights(model, self._earlier, self.options.start_from or "")
        elif self.hyperparameters.bins:
            some = itertools.islice(self.batches, -(-_QUANTILE_ROWS // self.hyperparameters.batch_size))
            place_bins(model, np.concatenate([inputs["numbers"].numpy() for inputs, _ in some]))

    def _announce(self, model: keras.Model, resumed: FitHistory | None, places: TrainingFolders) -> None:
        design = self.hyperparameters
        kinds = {"ensemble": f"an ensemble of {design.members}", "layers": "model.layers", "function": "model.function"}
        kind = kinds.get(self.model_options.kind, self.model_options.kind)
        events.note(
            f"Training a model of {model.count_params():,} weights ({kind}) on {self.devices.description}: "
            f"{counted(design.rows, 'row')}, {counted(design.steps_per_epoch, 'step')} an epoch "
            f"in batches of {design.batch_size:,}."
        )
        if design.folds:
            events.note(
                f"The members learn from the train and eval rows in {design.folds} folds, so the eval metrics are "
                "of each row by a member that left it out (train.use_eval)."
            )
        if pairs := [" × ".join(self.fitted.categories[at].title for at in pair) for pair in design.crosses]:
            events.note(f"Feature crosses: {format_list(pairs)}")
        if self.model_options.shared is False and design.is_shared and self.model_options.kind == "ensemble":
            events.warn("model.shared: false is ignored, as it is for text, tags, an image or a start that shares.")
        if design.residual_offset:
            name = self.fitted.numbers[design.residual_offset.column].feature
            events.note(f"{name!r} explains nearly all of the label, so the model learns the difference from it.")
        if start := self.options.start_from:
            events.note(f"Starting from {start}")
            if self.fitted.is_custom or not WarmStartWeights(start).preprocessing():
                events.warn(
                    "The preprocessing was fitted anew, so those weights fit it only as far as the data is the same."
                )
        if not design.steps:
            events.note(f"Training until Ctrl-C, which exports the best weights. TensorBoard: {places.tensorboard}")
        if resumed:
            events.emit(events.TransientNote(f"Resuming after epoch {len(resumed.epochs)}."))


def _take_weights(model: keras.Model, tensors: Tensors, origin: str) -> None:
    weights = {(layer.name, name): own for layer in model.layers for name, own in named_weights(layer).items()}
    for name in weights | tensors:
        given, needed = (list(side[name].shape) or [1] if name in side else "nothing" for side in (tensors, weights))
        if given != needed:
            raise ConfigError(
                f"train.start_from: for {'.'.join(name)}, {origin} has {given} and this model has {needed}. "
                "Use the earlier run's model section and columns, and keep manifest.json beside weights.csv."
            )
    for name, weight in weights.items():
        weight.assign(tensors[name].reshape(weight.shape))
