"""The compile step and the fit loop, in Keras 3 alone."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from ...metrics.registry import BUILT_IN_METRICS, is_lower_better
from ...system import events
from ...system.errors import DivergedError
from ..interruption import deferred_interrupts
from ..networks.building import Network
from ..options import TrainOptions
from ..presets import Hyperparameters
from .learning_curve import MEASURED_SHARES, LearningCurve
from .objective import RowLossFunction
from .optimizer import averaged_weights

# An epoch's line on the screen has room for these built-in metrics, and for the monitored one.
_SHOWN_METRICS = ("loss", "accuracy", "auc", "r2")
_HIDDEN_METRICS = {f"eval_{name}" for name in BUILT_IN_METRICS if name not in _SHOWN_METRICS}


def monitored_loss(metrics: Mapping[str, float], monitor: str, prefix: str = "") -> float:
    """The metric `prefix + monitor`, negated if need be so that lower is better. Infinity if it is absent."""
    value = metrics.get(prefix + monitor)
    if value is None:
        return math.inf
    if is_lower_better(monitor):
        return value
    return -value


@dataclass
class FitHistory:
    """The epochs trained so far, and the weights of the best."""

    epochs: list[dict[str, float]] = field(default_factory=list)  # `loss`, and each eval metric as `eval_<name>`.
    best_epoch: int = 0  # The one whose weights the model ends with, counted from 1.
    best_weights: list[np.ndarray] = field(default_factory=list)
    rows_per_second: float = 0.0
    was_interrupted: bool = False
    steps: int = 0  # Of the optimizer, in those epochs.
    curve_losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # The `LearningCurve`'s latest.
    has_levelled_off: bool = False

    def has_stalled(self, patience: int, min_delta: float, monitor: str = "loss") -> bool:
        """Whether `patience` epochs have passed since the eval metric gained over `min_delta`. Never with 0."""
        best = math.inf
        waited = 0
        for metrics in self.epochs:
            if "eval_loss" not in metrics:
                continue
            loss = monitored_loss(metrics, monitor, "eval_")
            # A metric that is not yet defined, as precision is while nothing is flagged, uses up no patience.
            if loss < best - min_delta or best == math.inf:
                best = loss
                waited = 0
            else:
                waited += 1
        return 0 < patience <= waited


@dataclass(frozen=True)
class FitHooks:
    """What the fit loop calls around each epoch. By default nothing happens, and there are no eval metrics."""

    start_epoch: Callable[[int], Any] = lambda epoch: None  # It gets the epoch's index, from 0.
    validate: Callable[[], dict[str, float]] = dict  # It gives the eval split's metrics, `loss` among them.
    end_epoch: Callable[[FitHistory], Any] = lambda history: None
    is_quiet: bool = False  # Whether to show no line for each epoch.
    curve: LearningCurve | None = None


class _RowLoss(keras.losses.Loss):
    """Keras would squeeze the arguments of a plain function to one rank, and so lose the axis of members."""

    def __init__(self, function: RowLossFunction) -> None:
        super().__init__()
        self._function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self._function(y_true, y_pred)


def compile_model(
    network: Network, losses: Sequence[RowLossFunction], optimizer: Any, xla: bool, steps_per_execution: int
) -> None:
    """Compiles the model that trains, with a loss for each label, and builds its optimizer.

    The optimizer keeps its variables in the order of the served model's, with which it is saved.
    """
    model = network.trained
    if any(layer.compute_dtype == "float16" for layer in model.layers):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    keras_losses: Any = [_RowLoss(loss) for loss in losses]
    if len(keras_losses) == 1:
        keras_losses = keras_losses[0]
    model.compile(optimizer, keras_losses, jit_compile=xla, steps_per_execution=steps_per_execution)
    optimizer.build(network.model.trainable_variables)  # A step that has to make variables is traced twice.


class _Progress(keras.callbacks.Callback):
    """Reports and times the steps, and acts on Ctrl-C between them."""

    def __init__(self, sizes: Hyperparameters, check_interrupt: Callable[[], None]) -> None:
        super().__init__()
        self._sizes = sizes
        self._check_interrupt = check_interrupt

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch
        self._marks = [(0, time.perf_counter())]  # The rows done and the time, then after the first call and the last.

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._check_interrupt()
        epoch_rows = self._sizes.rows_in(self._epoch)
        rows = min(epoch_rows, (batch + 1) * self._sizes.batch_size)
        self._marks[2:] = [(rows, time.perf_counter())]
        events.emit(events.Progress(f"Epoch {self._epoch + 1}", rows, epoch_rows, "rows"))

    @property
    def rows_per_second(self) -> float:
        """In the last epoch. Its first call may have traced and compiled the step, so it counts only if alone."""
        (rows_before, start), (rows, end) = self._marks[-2:]
        return (rows - rows_before) / max(end - start, 1e-9)


class _LevellingOff(keras.callbacks.Callback):
    """Counts the steps, measures any learning curve along them, and stops training once that has levelled off."""

    def __init__(self, sizes: Hyperparameters, curve: LearningCurve | None, history: FitHistory) -> None:
        super().__init__()
        self._sizes = sizes
        self._curve = curve
        self._history = history
        self.steps = history.steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        history = self._history
        steps_before = self.steps
        self.steps = min(history.steps + batch + 1, self._sizes.steps_after(len(history.epochs) + 1))
        is_due = any(steps_before < share * self._sizes.steps <= self.steps for share in MEASURED_SHARES)
        if not (self._curve and is_due):
            return
        with averaged_weights(self.model):
            losses = self._curve.row_losses()
        if len(history.curve_losses) and self._curve.has_levelled_off(history.curve_losses, losses):
            history.has_levelled_off = self.model.stop_training = True
        history.curve_losses = losses


def fit(
    model: keras.Model,
    train: Any,
    sizes: Hyperparameters,
    options: TrainOptions,
    hooks: FitHooks = FitHooks(),
    history: FitHistory | None = None,
) -> FitHistory:
    """Trains a compiled model, going on from `history` if there is one.

    `train` is a dataset that gives one epoch's batches each time it is read, after `hooks.start_epoch` is told which
    epoch. It may also be a pair of arrays in memory, inputs and labels. Unless the patience is 0, the model ends with
    the weights of its best epoch. Ctrl-C ends endless training as if it had run its course.
    """
    history = history or FitHistory()
    last_epoch = min(sizes.epochs or sys.maxsize, options.stop_after_epochs or sys.maxsize)
    data = {"x": train}
    if isinstance(train, tuple):
        data = {"x": train[0], "y": train[1], "batch_size": sizes.batch_size}
    try:
        with deferred_interrupts() as check_interrupt:
            progress = _Progress(sizes, check_interrupt)
            levelling_off = _LevellingOff(sizes, hooks.curve, history)
            for epoch in range(len(history.epochs), last_epoch):
                if history.has_levelled_off or history.has_stalled(sizes.patience, options.min_delta, options.monitor):
                    break
                hooks.start_epoch(epoch)
                logs = model.fit(
                    **data,
                    initial_epoch=epoch,
                    epochs=epoch + 1,
                    # Left to find the data's end, Keras would run half a step, which counts and decays the weights.
                    steps_per_epoch=sizes.steps_after(epoch + 1) - sizes.steps_after(epoch),
                    shuffle=False,
                    verbose=0,
                    callbacks=[progress, levelling_off],
                )
                history.steps = levelling_off.steps
                history.rows_per_second = progress.rows_per_second
                _end_epoch(model, float(logs.history["loss"][0]), sizes, options.monitor, hooks, history)
    except KeyboardInterrupt:
        is_endless = not sizes.steps
        if not (is_endless and history.epochs):
            raise
        history.was_interrupted = True
    model.set_weights(history.best_weights)
    return history


def _end_epoch(
    model: keras.Model, loss: float, sizes: Hyperparameters, monitor: str, hooks: FitHooks, history: FitHistory
) -> None:
    """Validates the epoch, adds it to the `history` and shows it."""
    number = len(history.epochs) + 1
    if not math.isfinite(loss):
        raise DivergedError(
            f"The loss became {loss} in epoch {number}. Lower train.learning_rate, or scale the features."
        )
    best = (history.best_epoch, history.best_weights)
    with averaged_weights(model):
        metrics = {"loss": loss} | {f"eval_{name}": value for name, value in hooks.validate().items()}
        if _is_best(metrics, history, sizes, monitor):
            best = (number, model.get_weights())
    # One statement, so that Ctrl-C cannot come between its parts.
    history.epochs, history.best_epoch, history.best_weights = [*history.epochs, metrics], *best
    hooks.end_epoch(history)
    if not hooks.is_quiet:
        hidden = _HIDDEN_METRICS - {f"eval_{monitor}"}
        shown = {name: value for name, value in metrics.items() if name not in hidden}
        events.emit(events.EpochFinished(number, sizes.epochs, shown, history.rows_per_second))


def _is_best(metrics: dict[str, float], history: FitHistory, sizes: Hyperparameters, monitor: str) -> bool:
    """Whether the epoch with these metrics takes the best one's place. Without early stopping, the latest does."""
    is_endless = not sizes.steps
    if "eval_loss" not in metrics or not (sizes.patience or is_endless):
        return True
    limit = min((monitored_loss(earlier, monitor, "eval_") for earlier in history.epochs), default=math.inf)
    loss = monitored_loss(metrics, monitor, "eval_")
    if loss > 0:  # A negated metric, such as the AUC, gets no slack.
        limit *= 1 + sizes.slack
    return loss < limit or limit == math.inf
