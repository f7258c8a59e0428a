"""The fit loop, in Keras 3 alone."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras

from .. import events
from ..errors import ConfigError
from .models import Schedule


@dataclass
class History:
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0  # Whose weights the model has, counted from 1.
    rows_per_second: float = 0.0


class _Reporter(keras.callbacks.Callback):
    def __init__(self, schedule: Schedule, start_epoch: Callable[[int], Any]) -> None:
        super().__init__()
        self.history = History()
        self._schedule, self._start_epoch = schedule, start_epoch
        self._timed_rows = self._timed_seconds = 0.0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start_epoch(epoch)
        self._epoch, self._done = epoch, 0
        self._began = self._mark = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        now, rows = time.perf_counter(), self._schedule.rows_in(self._epoch)
        done = min(rows, (batch + 1) * self._schedule.batch_size)
        if self._epoch or self._done:  # The first call traces and compiles the step.
            self._timed_rows += done - self._done
            self._timed_seconds += now - self._mark
        self._done, self._mark = max(done, self._done), now
        events.emit(events.Progress(f"Epoch {self._epoch + 1}", done, rows, "rows"))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = {name.replace("val_", "eval_"): float(value) for name, value in logs.items()}
        if not math.isfinite(metrics["loss"]):
            raise ConfigError(
                f"The loss became {metrics['loss']} in epoch {epoch + 1}. Lower train.learning_rate, "
                "or scale the features."
            )
        if self.model.steps_per_execution == 1:
            # Keras then counts the call that finds the data's end as a step, which would hurry the learning rate down.
            self.model.optimizer.iterations.assign(
                min(self._schedule.steps, (epoch + 1) * self._schedule.steps_per_epoch)
            )
        self.history.epochs.append(metrics)
        rate = self._schedule.rows_in(epoch) / max(self._mark - self._began, 1e-9)
        self.history.rows_per_second = self._timed_rows / self._timed_seconds if self._timed_rows else rate
        events.emit(events.Epoch(epoch + 1, self._schedule.epochs, metrics, rate))


def fit(
    model: keras.Model,
    train: Any,
    validation: Any,
    schedule: Schedule,
    patience: int,
    start_epoch: Callable[[int], Any] = int,
) -> History:
    """Trains on `train`, which gives one epoch's batches each time it is read, after `start_epoch` is told which.

    `train` may also be a pair of arrays in memory, inputs and labels. With `validation` and `patience`, the model ends
    with the weights of its best epoch.
    """
    reporter = _Reporter(schedule, start_epoch)
    stopping = keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)
    stops = validation is not None and patience > 0
    callbacks = [reporter, stopping] if stops else [reporter]
    data = (
        {"x": train[0], "y": train[1], "batch_size": schedule.batch_size} if isinstance(train, tuple) else {"x": train}
    )
    model.fit(**data, validation_data=validation, epochs=schedule.epochs, shuffle=False, verbose=0, callbacks=callbacks)
    reporter.history.best_epoch = stopping.best_epoch + 1 if stops else len(reporter.history.epochs)
    return reporter.history
