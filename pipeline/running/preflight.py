"""Refuses a wrong setting as soon as it can be known, and not when the step that reads it finally runs.

The config alone is checked before ExampleGen, the columns' names once it has read the header, their values after
StatisticsGen, and what depends on the task after Transform. Steps that this run will not reach are not asked.
"""

import ast
import contextlib
import re
from collections.abc import Collection, Iterator

from ...components.executors.user_code import UserFunction
from ...components.formats.examples import ExamplesMetadata
from ...components.formats.preprocessing import Preprocessing
from ...components.metrics.registry import Direction
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.tables import names
from ...components.transform.options import user_function
from ..config.sections import Config
from ..config.steps import STEPS
from ..store.record import Run


@contextlib.contextmanager
def checking_step(step: str, config: Config, run: Run, steps: Collection[str]) -> Iterator[None]:
    """Around the launch of `step`, in a run of `steps`."""

    def hear(event: events.Event) -> None:
        if isinstance(event, events.ColumnsFound):
            check_columns(config, event.names, steps)

    if step == "ExampleGen":
        _check_settings(config, steps)
    elif step == "StatisticsGen":  # ExampleGen may have been cached, or have read records, which have no header.
        check_columns(
            config, [feature.name for feature in ExamplesMetadata.load(run.paths["examples"]).features], steps
        )
    elif step == "SchemaGen" and "Evaluator" in steps:
        from ...components.evaluator.checks import check_slices, check_weight

        table = ExamplesMetadata.load(run.paths["examples"])
        check_weight(config.evaluate.weight, {feature.name: feature for feature in table.features})
        if config.evaluate.slices:
            check_slices(config.evaluate.slices, table, config.data.labels, run.paths["statistics"])
    elif step in ("Tuner", "Trainer") and "Evaluator" in steps:
        from ...components.evaluator.checks import check_forecast

        labels = Preprocessing.load(run.paths["transform_graph"]).labels
        if forecast := config.evaluate.baseline:
            check_forecast(
                forecast, {one.name: one for one in ExamplesMetadata.load(run.paths["examples"]).features}, labels
            )
        config.evaluate.check_metrics({one.feature.name: [one.task] for one in labels}, _keras_metrics(config))
    with events.listening(hear):
        yield


def check_columns(config: Config, columns: Collection[str], steps: Collection[str] = STEPS) -> None:
    features, named = config.features, dict[str, Collection[str]]()
    if "Transform" in steps:
        named["train.sample_weight"] = list(filter(None, [config.train.sample_weight]))
        if not config.train.start_from:  # Its preprocessing may take the place of these.
            named |= {"features.exclude": features.exclude, "features.columns": features.columns}
    if "Evaluator" in steps:
        evaluate = config.evaluate
        named |= {"evaluate.slices": evaluate.slices or (), "evaluate.key": evaluate.key or ()}
        named |= {f"evaluate.{key}": [name] for key in ("baseline", "weight") if (name := getattr(evaluate, key))}
    for key, given in named.items():
        for name in given:
            names.require(name, columns, key)


def _check_settings(config: Config, steps: Collection[str]) -> None:
    from ...components.evaluator.checks import check_compression
    from ...components.example_validator.checks import read_pinned_schema

    if "ExampleValidator" in steps and config.evaluate.pinned_schema:
        read_pinned_schema(config.evaluate.pinned_schema)
    for step, function in (("Transform", user_function(config.features)), ("Trainer", config.model.user_function)):
        if function and step in steps:
            _check_function(function)
    added = _keras_metrics(config) if "Trainer" in steps or "Tuner" in steps else {}
    if "Evaluator" in steps:
        config.check_metrics(added)
        if config.evaluate.tfma:
            check_compression(config.data.compression)


def _keras_metrics(config: Config) -> dict[str, Direction | None]:
    """Checks all that the config asks of Keras, which is loaded only if there is any."""
    train = config.train
    if not any((config.model.layers, train.loss, train.optimizer, train.schedule, train.metrics, train.tuner.search)):
        return {}
    from ...components.trainer.checks import check_keras_names

    return check_keras_names(config.model, train)


def _check_function(function: UserFunction) -> None:
    """The file is not run: that may settle the devices or draw random numbers, and its imports may be another pod's."""
    if not function.path.endswith(".py"):
        return
    try:
        source = ast.unparse(ast.parse(files.read(function.path), function.path))
    except (SyntaxError, ValueError) as error:
        raise function.as_config_error(error) from None
    if not re.search(rf"\b{re.escape(function.name)}\b|import \*|globals\(|__getattr__", source):
        raise ConfigError(f"{function.key}: {function.path} has no function {function.name}. Name it after a colon.")
