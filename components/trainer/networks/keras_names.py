"""Makes the Keras layers, optimizers, losses, metrics and schedules that a config names.

In this file `key` is the config key that an error names, and `module` is a Keras module such as `keras.layers`.
"""

import inspect
import re
from typing import Any

import keras

from ...metrics.registry import built_in_direction, keras_direction
from ...system.errors import ConfigError
from ...system.wording import did_you_mean
from ..options import KerasConfig

# By task, the names in `train.metrics` that mean Rowmill's own metric, which is reported anyway, and not Keras's.
ALWAYS_REPORTED = {"regression": ("rmse", "mae", "r2"), "binary": ("accuracy", "auc"), "multi-class": ("accuracy",)}
# By the last word of its name, the module in which an argument such as `kernel_regularizer` names a class.
_ARGUMENT_MODULES = {
    "regularizer": keras.regularizers,
    "initializer": keras.initializers,
    "constraint": keras.constraints,
}
_ABBREVIATIONS = {
    "mse": "MeanSquaredError",
    "mae": "MeanAbsoluteError",
    "rmse": "RootMeanSquaredError",
    "f1": "F1Score",
    "mape": "MeanAbsolutePercentageError",
    "msle": "MeanSquaredLogarithmicError",
}


def name_and_arguments(config: KerasConfig, key: str) -> tuple[str, Any]:
    """The class's name, and its arguments: a mapping, which may be empty, or the value of the first one alone."""
    if isinstance(config, str):
        return config, {}
    if isinstance(config.get("type"), str):
        return config["type"], {name: value for name, value in config.items() if name != "type"}
    if len(config) != 1:
        raise ConfigError(f"{key} should be a name, or one name with its arguments, like {{Dense: {{units: 10}}}}.")
    ((name, arguments),) = config.items()
    if arguments is None:
        return name, {}
    return name, arguments


def class_of(config: KerasConfig, module: Any, key: str) -> Any:
    """The class that `config` names, ignoring case and underscores: `mean_absolute_error` is `MeanAbsoluteError`."""
    name, _ = name_and_arguments(config, key)
    classes = {attribute.lower(): value for attribute, value in vars(module).items() if inspect.isclass(value)}
    normalized = _ABBREVIATIONS.get(name.lower(), name).replace("_", "").lower()
    if normalized in classes:
        return classes[normalized]
    hint = did_you_mean(name, [keras_class.__name__ for keras_class in classes.values()])
    if not hint:
        hint = f" Name one of Keras's {module.__name__.rpartition('.')[2]}."
    raise ConfigError(f"{key}: Keras has no {name!r}.{hint}")


def make(config: KerasConfig, module: Any, key: str, **defaults: Any) -> Any:
    """An object of the class that `config` names, with `defaults` for the arguments that the config does not give."""
    keras_class = class_of(config, module, key)
    _, given = name_and_arguments(config, key)
    if not isinstance(given, dict):
        open_parameters = (name for name in inspect.signature(keras_class).parameters if name not in defaults)
        given = {next(open_parameters, "value"): given}
    arguments = dict(defaults)
    for name, value in given.items():
        argument_module = _ARGUMENT_MODULES.get(name.rpartition("_")[2])
        if argument_module and isinstance(value, dict):
            value = make(value, argument_module, f"{key}.{name}")
        arguments[name] = value
    try:
        return keras_class(**arguments)
    except (TypeError, ValueError) as error:
        raise as_config_error(error, f"{key} ({keras_class.__name__})") from None


def make_metric(config: KerasConfig) -> Any:
    """The metric for an entry of `train.metrics`, with the name that it is reported under."""
    metric = make(config, keras.metrics, "train.metrics")
    _, arguments = name_and_arguments(config, "train.metrics")
    is_named = isinstance(arguments, dict) and "name" in arguments
    if not is_named:  # Keras numbers such metrics: `recall_1`.
        metric.name = metric.name.rstrip("0123456789").removesuffix("_")
    direction = built_in_direction(metric.name)
    if direction and direction != keras_direction(metric):
        raise ConfigError(
            f"train.metrics: {metric.name} is the name of a built-in metric that is better {direction}, "
            f"which {type(metric).__name__} is not. Give it another `name`."
        )
    return metric


def make_schedule(config: KerasConfig, learning_rate: float) -> Any:
    """The schedule of `train.schedule`, starting at `learning_rate` unless it lists its rates itself."""
    if "Piecewise" in class_of(config, keras.optimizers.schedules, "train.schedule").__name__:
        return make(config, keras.optimizers.schedules, "train.schedule")
    return make(config, keras.optimizers.schedules, "train.schedule", initial_learning_rate=learning_rate)


def as_config_error(error: Exception, key: str) -> ConfigError:
    """Keras's own explanation on one line, without its colours and the call's arguments that follow it."""
    explanation = re.sub(r"\x1b\[\d+m", "", str(error)).partition("Arguments received")[0]
    explanation = " ".join(explanation.split())[:400].rstrip(".")
    return ConfigError(f"{key}: {explanation}. Fix it in the config.")
