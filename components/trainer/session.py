"""Trains one model on the blocks. The Trainer and each of the Tuner's trials go through here."""

import itertools
import os
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..formats.blocks import Blocks
from ..formats.network import Tensors
from ..formats.preprocessing import Preprocessing
from ..formats.weights import Start
from ..models.layers import named_weights
from ..system import events
from ..system.errors import ConfigError, RowmillError
from ..system.private.keras_parts import build_from_batch
from ..system.wording import counted
from .checkpoints import restore_checkpoint, save_checkpoint
from .design import Shape, choose_design
from .devices import choose_devices
from .fit_loop import History, Hooks, compile_model, fit
from .held_out import Assessor
from .inputs import input_fn
from .keras_names import blame
from .networks import Network, build_network, place_bins
from .objective import losses
from .options import ModelOptions, TrainOptions

_QUANTILE_ROWS, _JOINED_STEPS = 50_000, 64


@dataclass(frozen=True)
class Places:
    checkpoints: str | None = None
    tensorboard: str | None = None


class TrainingSession:
    def __init__(self, blocks: Blocks, fitted: Preprocessing, model: ModelOptions, options: TrainOptions) -> None:
        self.blocks, self.fitted, self._model, self._options = blocks, fitted, model, options
        self.devices = devices = choose_devices(options.device)
        if options.deterministic:
            tf.config.experimental.enable_op_determinism()
        self._shape = Shape.of(fitted)
        self._earlier = Start(options.start_from).tensors() if options.start_from else {}
        self.design = design = choose_design(blocks.splits["train"].rows, self._shape, model, options, self._earlier)
        mixed = {"GPU": "mixed_float16", "CPU": "mixed_bfloat16"}[devices.kind]
        self.precision = mixed if options.mixed_precision else "float32"
        suits_xla = devices.kind == "GPU" and not devices.strategy and not options.deterministic
        self.xla = suits_xla if options.xla is None else options.xla
        with tf.device("/CPU:0"):
            self.epoch = tf.Variable(0, dtype=tf.int64, trainable=False)
            self.batches = input_fn(blocks, design.batch_size, options.seed, self.epoch, options.steps, options.cache)

    def _forget_names(self) -> None:
        """Keras numbers unnamed layers by what else the process has built, and the weights CSV must not."""
        if self._model.kind in ("layers", "function"):
            keras.utils.clear_session(free_memory=False)

    def run(self, places: Places, is_quiet: bool = False) -> History:
        design, options, devices, labels = self.design, self._options, self.devices, self.fitted.labels
        self._forget_names()
        keras.utils.set_random_seed(options.seed)
        count = len(labels)
        batches = self.batches.map(lambda inputs, targets: (inputs, (targets,) * count)) if count > 1 else self.batches
        with devices.scope():
            self.network: Network = build_network(self._shape, self._model, design, self.precision)
            model, trained = self.network.model, self.network.trained
            self._start(model)
            own_losses = losses(labels, bool(self.fitted.weight), options)
            # The loop that joins several steps into one call is slow to trace, and cannot hold a mirrored step.
            is_joined = not devices.strategy and design.steps_per_epoch >= _JOINED_STEPS
            compile_model(trained, own_losses, design, options, self.xla, _JOINED_STEPS if is_joined else 1)
            if devices.strategy:
                build_from_batch(trained, next(iter(batches)))
            history = restore_checkpoint(places.checkpoints, trained) if places.checkpoints else None
        self.assessor = Assessor(model, self.blocks, self.fitted, options)
        if not is_quiet:
            self._announce(model, history, places)
        boards = _Boards(places.tensorboard)

        def end_epoch(history: History) -> None:
            if places.checkpoints:
                save_checkpoint(places.checkpoints, trained, history)
            boards.write(history)

        try:
            hooks = Hooks(self.epoch.assign, self.assessor.validate, end_epoch, is_quiet)
            with tf.device(None if devices.strategy else f"/{devices.kind}:0"):
                history = fit(trained, batches, design, options, hooks, history)
            boards.write(history)
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            own = [f"model.{self._model.kind}"] if self._model.kind in ("layers", "function") else []
            own += [f"train.{key}" for key in ("loss", "optimizer", "schedule", "metrics") if getattr(options, key)]
            if own and not isinstance(error, RowmillError):
                raise blame(error, f"Keras cannot train with this {' or '.join(own)}") from None
            raise
        finally:
            boards.close()
        return history

    def plain_model(self) -> keras.Model:
        """The trained model in float32 and tied to no device, for scoring and serving."""
        if self.precision == "float32" and self.devices.kind == "CPU" and not self.devices.strategy:
            return self.network.model
        self._forget_names()
        with tf.device("/CPU:0"):
            model = build_network(self._shape, self._model, self.design).model
            model.set_weights(self.network.model.get_weights())
        return model

    def _start(self, model: keras.Model) -> None:
        if self._earlier:
            _take_weights(model, self._earlier, self._options.start_from or "")
        elif self.design.bins:
            some = itertools.islice(self.batches, -(-_QUANTILE_ROWS // self.design.batch_size))
            place_bins(model, np.concatenate([inputs["numbers"].numpy() for inputs, _ in some]))

    def _announce(self, model: keras.Model, resumed: History | None, places: Places) -> None:
        design = self.design
        kinds = {"ensemble": f"an ensemble of {design.members}", "layers": "model.layers", "function": "model.function"}
        kind = kinds.get(self._model.kind, self._model.kind)
        events.note(
            f"Training a model of {model.count_params():,} weights ({kind}) on {self.devices.description}: "
            f"{counted(design.rows, 'row')}, {counted(design.steps_per_epoch, 'step')} an epoch "
            f"in batches of {design.batch_size:,}."
        )
        if start := self._options.start_from:
            events.note(f"Starting from {start}")
            if self.fitted.is_custom or not Start(start).preprocessing():
                events.warn(
                    "The preprocessing was fitted anew, so those weights fit it only as far as the data is the same."
                )
        if not design.steps:
            events.note(f"Training until Ctrl-C, which exports the best weights. TensorBoard: {places.tensorboard}")
        if resumed:
            events.emit(events.Aside(f"Resuming after epoch {len(resumed.epochs)}."))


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


class _Boards:
    """Each epoch's metrics as TensorBoard scalars, in a `train` and a `validation` folder as Keras writes them."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._written = folder, 0
        self._writers: dict[str, Any] = {}

    def write(self, history: History) -> None:
        for step, metrics in list(enumerate(history.epochs, 1))[self._written :] if self._folder else ():
            for name, value in metrics.items():
                side = "validation" if name.startswith("eval_") else "train"
                if side not in self._writers:
                    self._writers[side] = tf.summary.create_file_writer(os.path.join(self._folder or "", side), 0)
                with self._writers[side].as_default():
                    tf.summary.scalar(f"epoch_{name.removeprefix('eval_')}", value, step)
        self._written = len(history.epochs)

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
