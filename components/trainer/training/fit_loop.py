"""The compile step and the fit loop, in Keras 3 alone."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from ...metrics.registry import is_lower_better
from ...system import events
from ...system.errors import DivergedError
from ..design import Hyperparameters
from ..interruption import deferred_interrupts
from ..options import TrainOptions
from .objective import Loss, make_optimizer

_UNSHOWN = {f"eval_{name}" for name in ("mae", "rmse", "pr_auc", "precision", "recall", "f1", "calibration_error")}


def monitored_loss(metrics: Mapping[str, float], monitor: str, prefix: str = "") -> float:
    """The monitored metric, so that lower is better."""
    value = metrics.get(prefix + monitor)
    return math.inf if value is None else value if is_lower_better(monitor) else -value


@dataclass
class FitHistory:
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0  # Whose weights the model ends with, counted from 1.
    best_weights: list[np.ndarray] = field(default_factory=list)
    rows_per_second: float = 0.0
    was_interrupted: bool = False

    def has_stalled(self, patience: int, min_delta: float, monitor: str = "loss") -> bool:
        best, waited = math.inf, 0
        for loss in (monitored_loss(epoch, monitor, "eval_") for epoch in self.epochs if "eval_loss" in epoch):
            # A metric that is not yet defined, as precision is while nothing is flagged, uses up no patience.
            best, waited = (loss, 0) if loss < best - min_delta or best == math.inf else (best, waited + 1)
        return 0 < patience <= waited


@dataclass(frozen=True)
class FitHooks:
    start_epoch: Callable[[int], Any] = int
    validate: Callable[[], dict[str, float]] = dict  # The eval split's metrics, `loss` among them.
    end_epoch: Callable[[FitHistory], Any] = id
    is_quiet: bool = False


class _RowLoss(keras.losses.Loss):
    """Keras would squeeze the arguments of a plain function to one rank, and so lose the axis of members."""

    def __init__(self, function: Loss) -> None:
        super().__init__()
        self._function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self._function(y_true, y_pred)


def compile_model(
    model: keras.Model,
    losses: Sequence[Loss],
    design: Hyperparameters,
    options: TrainOptions,
    xla: bool,
    joined_steps: int = 64,
    served: keras.Model | None = None,
) -> None:
    """The optimizer keeps its variables in the order of the `served` model's, with which it is saved."""
    optimizer = make_optimizer(design, options)
    if any(layer.compute_dtype == "float16" for layer in model.layers):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    loss = list(map(_RowLoss, losses)) if losses[1:] else _RowLoss(losses[0])
    model.compile(optimizer, loss, jit_compile=xla, steps_per_execution=joined_steps)
    optimizer.build((served or model).trainable_variables)  # A step that has to make variables is traced twice.


class _Overseer(keras.callbacks.Callback):
    def __init__(
        self, design: Hyperparameters, hooks: FitHooks, history: FitHistory, check: Callable[[], None], monitor: str
    ) -> None:
        super().__init__()
        self._check_interrupt, self._monitor = check, monitor
        self._design, self._hooks, self._history = design, hooks, history
        self._timed_rows = self._timed_seconds = 0.0
        self._is_traced = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._hooks.start_epoch(epoch)
        self._epoch, self._done = epoch, 0
        self._began = self._mark = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._check_interrupt()
        now, rows = time.perf_counter(), self._design.rows_in(self._epoch)
        done = min(rows, (batch + 1) * self._design.batch_size)
        if self._is_traced:  # The first call traces and compiles the step.
            self._timed_rows += done - self._done
            self._timed_seconds += now - self._mark
        self._done, self._mark, self._is_traced = max(done, self._done), now, True
        events.emit(events.Progress(f"Epoch {self._epoch + 1}", done, rows, "rows"))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        design, history, loss = self._design, self._history, float(logs["loss"])
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss became {loss} in epoch {epoch + 1}. Lower train.learning_rate, or scale the features."
            )
        rate = design.rows_in(epoch) / max(self._mark - self._began, 1e-9)
        history.rows_per_second = self._timed_rows / self._timed_seconds if self._timed_rows else rate
        metrics = {"loss": loss} | {f"eval_{name}": value for name, value in self._hooks.validate().items()}
        keeps_best = "eval_loss" in metrics and history.epochs and (design.patience or not design.steps)
        own = monitored_loss(metrics, self._monitor, "eval_")
        least = min((monitored_loss(one, self._monitor, "eval_") for one in history.epochs), default=math.inf)
        is_best = not keeps_best or least == math.inf or own < least * (1 + design.slack * (own > 0))
        best, weights = (epoch + 1, self.model.get_weights()) if is_best else (history.best_epoch, history.best_weights)
        # One statement, so that Ctrl-C cannot come between its parts.
        history.epochs, history.best_epoch, history.best_weights = [*history.epochs, metrics], best, weights
        self._hooks.end_epoch(history)
        if not self._hooks.is_quiet:
            shown = {
                name: value
                for name, value in metrics.items()
                if name not in _UNSHOWN or name == f"eval_{self._monitor}"
            }
            events.emit(events.EpochFinished(epoch + 1, design.epochs, shown, rate))


def fit(
    model: keras.Model,
    train: Any,
    design: Hyperparameters,
    options: TrainOptions,
    hooks: FitHooks = FitHooks(),
    history: FitHistory | None = None,
) -> FitHistory:
    """Trains on `train`, which gives one epoch's batches each time it is read, after `start_epoch` is told which.

    `train` may also be a pair of arrays in memory, inputs and labels. It goes on from `history`. Unless the patience is
    0, the model ends with the weights of its best epoch. Ctrl-C ends endless training as if it had run its course.
    """
    history = history or FitHistory()
    last = min(design.epochs or sys.maxsize, options.stop_after_epochs or sys.maxsize)
    data = {"x": train[0], "y": train[1], "batch_size": design.batch_size} if isinstance(train, tuple) else {"x": train}
    try:
        with deferred_interrupts() as check:
            overseer = _Overseer(design, hooks, history, check, options.monitor)
            while (done := len(history.epochs)) < last and not history.has_stalled(
                design.patience, options.min_delta, options.monitor
            ):
                # Left to find the data's end, Keras would run half a step, which counts and decays the weights.
                steps = design.steps_after(done + 1) - design.steps_after(done)
                span = {"initial_epoch": done, "epochs": done + 1, "steps_per_epoch": steps}
                model.fit(**data, **span, shuffle=False, verbose=0, callbacks=[overseer])
    except KeyboardInterrupt:
        if design.steps or not history.epochs:
            raise
        history.was_interrupted = True
    model.set_weights(history.best_weights)
    return history
