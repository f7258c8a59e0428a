"""Makes the Keras layers, optimizers, losses, metrics and schedules that a config names."""

import inspect
import re
from typing import Any

import keras

from ...metrics.registry import built_in_direction, keras_direction
from ...system.errors import ConfigError
from ...system.wording import nearest
from ..options import KerasConfig

_INNER = {"regularizer": keras.regularizers, "initializer": keras.initializers, "constraint": keras.constraints}
_SHORT = {"mse": "MeanSquaredError", "mae": "MeanAbsoluteError", "rmse": "RootMeanSquaredError", "f1": "F1Score"}
_SHORT |= {"mape": "MeanAbsolutePercentageError", "msle": "MeanSquaredLogarithmicError"}


def name_and_arguments(given: KerasConfig, key: str) -> tuple[str, Any]:
    """The class's name, and its arguments: a mapping, or the first one alone."""
    if isinstance(given, str):
        return given, {}
    if isinstance(given.get("type"), str):
        return given["type"], {name: value for name, value in given.items() if name != "type"}
    if len(given) != 1:
        raise ConfigError(f"{key} should be a name, or one name with its arguments, like {{Dense: {{units: 10}}}}.")
    ((name, arguments),) = given.items()
    return name, {} if arguments is None else arguments


def class_of(given: KerasConfig, module: Any, key: str) -> Any:
    """Letter case and underscores do not matter, so `mean_absolute_error` is `MeanAbsoluteError`."""
    name = name_and_arguments(given, key)[0]
    classes = {own.lower(): found for own, found in vars(module).items() if inspect.isclass(found)}
    if not (found := classes.get(_SHORT.get(name.lower(), name).replace("_", "").lower())):
        known = [own.__name__ for own in classes.values()]
        raise ConfigError(f"{key}: Keras has no {name!r}. Did you mean {nearest(name, known)}?")
    return found


def make(given: KerasConfig, module: Any, key: str, **defaults: Any) -> Any:
    """An object of the class in `module`. It gets `defaults` for the arguments that the config does not give."""
    found, arguments = class_of(given, module, key), name_and_arguments(given, key)[1]
    if not isinstance(arguments, dict):
        free = (name for name in inspect.signature(found).parameters if name not in defaults)
        arguments = {next(free, "value"): arguments}
    for name, value in arguments.items():
        if (inner := _INNER.get(name.rpartition("_")[2])) and isinstance(value, dict):
            arguments = {**arguments, name: make(value, inner, f"{key}.{name}")}
    try:
        return found(**{**defaults, **arguments})
    except (TypeError, ValueError) as error:
        raise as_config_error(error, f"{key} ({found.__name__})") from None


def make_metric(given: KerasConfig) -> Any:
    """Under the name that it is reported by. Keras numbers those that the config leaves unnamed."""
    metric, arguments = make(given, keras.metrics, "train.metrics"), name_and_arguments(given, "")[1]
    if not (isinstance(arguments, dict) and "name" in arguments):
        metric.name = metric.name.rstrip("0123456789").removesuffix("_")
    direction = built_in_direction(metric.name)
    if direction and direction != keras_direction(metric):
        raise ConfigError(
            f"train.metrics: {metric.name} is the name of a built-in metric that is better {direction}, "
            f"which {type(metric).__name__} is not. Give it another `name`."
        )
    return metric


def make_schedule(given: KerasConfig, rate: float) -> Any:
    named = given, keras.optimizers.schedules, "train.schedule"
    first: dict[str, Any] = {} if "Piecewise" in class_of(*named).__name__ else {"initial_learning_rate": rate}
    return make(*named, **first)


def as_config_error(error: Exception, key: str) -> ConfigError:
    """Keras's own explanation, without the call's arguments that follow it."""
    plain = re.sub(r"\x1b\[\d+m", "", str(error)).partition("Arguments received")[0]
    return ConfigError(f"{key}: {' '.join(plain.split())[:400].rstrip('.')}. Mend it in the config.")
