"""What training minimises and how: the loss with its weights, the optimizer and the learning rate. Keras 3 alone."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ...formats.preprocessing import FittedLabel
from ...system.errors import ConfigError
from ...system.wording import format_list
from ..design import Hyperparameters
from ..networks import keras_names
from ..options import TrainOptions

_LOSSES = {
    "regression": "mean_squared_error",
    "binary": "binary_crossentropy",
    "multi-class": "sparse_categorical_crossentropy",
}
_RELATIVE = ("MeanAbsolutePercentageError", "MeanSquaredLogarithmicError", "Poisson")  # Meaningless on a z-score.
Loss = Callable[[Any, Any], Any]


def plain_loss(label: FittedLabel, options: TrainOptions) -> keras.losses.Loss:
    loss = keras_names.make(options.loss or _LOSSES[label.task], keras.losses, "train.loss")
    name, config = type(loss).__name__, loss.get_config()
    if config.get("from_logits"):
        raise ConfigError("train.loss: the model gives probabilities, and not logits. Remove from_logits.")
    needs = "multi-class" if "Categorical" in name else "binary" if "Binary" in name else label.task
    if needs != label.task:
        raise ConfigError(
            f"train.loss: {name} does not suit {label.feature.name!r}, whose task is {label.task}. "
            f"Use {_LOSSES[label.task]}, or set model.task."
        )
    return loss


def row_loss_functions(
    labels: Sequence[FittedLabel], is_weighted: bool, options: TrainOptions, folds: int = 0
) -> list[Loss]:
    """For each label, a function from all of a batch's targets and that label's outputs to each row's loss.

    The outputs may have an axis of ensemble members after the rows. Each member then learns on its own. With
    `folds`, the targets end in each row's fold, and member m does not learn from the fold m modulo their number.
    """
    starts = np.cumsum([0, *(label.feature.size for label in labels)]).tolist()
    tables = class_weights(labels, options)

    def loss_of(label: FittedLabel, start: int, table: np.ndarray | None) -> Loss:
        plain = plain_loss(label, options)
        is_one_hot = label.task == "multi-class" and "Sparse" not in type(plain).__name__
        needs_units = label.task == "regression" and type(plain).__name__ in _RELATIVE
        floor = -np.inf if "Percentage" in type(plain).__name__ else 0.0  # The others take a logarithm.

        def loss(targets: Any, outputs: Any) -> Any:
            truth = own = targets[:, start : start + label.feature.size]
            if needs_units:
                scales, means = (np.array(values, np.float32) for values in (label.scales, label.means))
                truth, outputs = truth * scales + means, ops.maximum(outputs * scales + means, floor)
            if is_one_hot:
                truth = ops.one_hot(ops.cast(own[:, 0], "int32"), len(label.classes))
            if len(outputs.shape) == 3:
                each = plain.call(ops.tile(truth[:, None], (1, outputs.shape[1], 1)), outputs)
                if folds:
                    left_out = (np.arange(outputs.shape[1]) % folds).astype(np.float32)
                    each *= ops.cast(ops.not_equal(targets[:, -1:], left_out), each.dtype) * (folds / (folds - 1))
                rows = ops.mean(each, axis=1)
            else:
                rows = plain.call(truth, outputs)
            if table is not None:
                rows = rows * ops.take(table, ops.cast(own[:, 0], "int32"))
            return rows * targets[:, starts[-1]] if is_weighted else rows

        return loss

    return [loss_of(*each) for each in zip(labels, starts, tables, strict=False)]


def class_weights(labels: Sequence[FittedLabel], options: TrainOptions) -> list[np.ndarray | None]:
    given = options.class_weights
    if not given:
        return [None] * len(labels)
    known = [name for label in labels for name in label.class_names]
    if not known:
        raise ConfigError("train.class_weights: a regression has no classes. Use train.sample_weight.")
    if unknown := [name for name in given if name not in known] if isinstance(given, dict) else []:
        raise ConfigError(
            f"train.class_weights: there is no class {unknown[0]!r}. The classes are {format_list(known)}."
        )

    def table(label: FittedLabel) -> list[float]:
        if isinstance(given, dict):
            return [given.get(name, 1.0) for name in label.class_names]
        return [1 / (share * np.count_nonzero(label.shares)) if share else 1.0 for share in label.shares]

    return [np.array(table(label), np.float32) if label.classes else None for label in labels]


def make_optimizer(design: Hyperparameters, options: TrainOptions) -> keras.optimizers.Optimizer:
    given = options.optimizer or ("AdamW" if design.weight_decay else "Adam")
    kind, arguments = (
        keras_names.class_of(given, keras.optimizers, "train.optimizer"),
        keras_names.name_and_arguments(given, "")[1],
    )
    if not isinstance(arguments, dict) or "learning_rate" in arguments:
        raise ConfigError("train.optimizer takes its arguments by name, and its rate from train.learning_rate.")
    rate: Any = options.learning_rate or design.learning_rate
    if not options.learning_rate and kind.__name__ not in ("Adam", "AdamW", "Nadam"):
        rate = float(kind().get_config()["learning_rate"])
    schedule = options.schedule or ("cosine" if design.steps else "constant")
    if schedule == "cosine":
        warm = int(design.steps * design.warm_up)
        rising = {"warmup_target": rate, "warmup_steps": warm} if warm else {}
        rate = keras.optimizers.schedules.CosineDecay(rate / 10 if warm else rate, design.steps - warm, **rising)
    elif schedule != "constant":
        rate = keras_names.make_schedule(schedule, rate)
    decay = {"weight_decay": design.weight_decay} if design.weight_decay and not options.optimizer else {}
    decay |= {"beta_2": 0.99} if decay and not design.is_shared else {}
    return keras_names.make(given, keras.optimizers, "train.optimizer", learning_rate=rate, **decay)
